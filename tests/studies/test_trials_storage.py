"""An interrupted run resumes to the same table, and no run corrupts a file."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pytest
from click.testing import CliRunner
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import whyso
from whyso.cli import main
from whyso.experiments.trials import Trials
from whyso.studies.trials.storage import resume_run

VERSION_1_FILE = Path(__file__).parents[1] / "fixtures" / "trials-version-1.jsonl"
SIZES = {"rows": (800, 1200), "explained_rows": 20, "reference_rows": 110, "categorical": 1}
FLAGS = ["--rows=800:1200", "--explained-rows=20", "--reference-rows=110", "--categorical=1"]


def run_trials(n, save=None, **options):
    return whyso.trials(n, save=save, **{**SIZES, "models": ["lasso"], "workers": 1, **options})


def assert_same_trials(first, second):
    assert_frame_equal(first.to_frame(), second.to_frame(), check_exact=True)


def read_trial_indices(path):
    return [json.loads(line)["trial"] for line in path.read_bytes().splitlines()[1:]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_lock_excludes_other_runs_until_the_process_is_killed(path):
    command = [sys.executable, "-m", "whyso", "trials", "5000", f"--save={path}", *FLAGS]
    child = subprocess.Popen([*command, "--models=lasso", "--workers=2"], start_new_session=True)
    try:
        while not path.exists() or path.read_bytes().count(b"\n") < 4:
            assert child.poll() is None
            time.sleep(0.02)
        with pytest.raises(ValueError, match="Another run is saving"):
            run_trials(3, path)
        assert len(Trials.open(path)) >= 3
    finally:
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    complete_lines = path.read_bytes().rpartition(b"\n")[0]
    n = complete_lines.count(b"\n") + 6
    assert_same_trials(run_trials(n, path), run_trials(n))
    assert path.read_bytes().startswith(complete_lines)
    assert len(read_trial_indices(path)) == len(set(read_trial_indices(path)))


def test_truncated_file_resumes_to_the_same_bytes(path):
    uninterrupted, content = run_trials(3, path), path.read_bytes()
    header = content.index(b"\n")
    for length in (0, 5, header, header + 1, header + 40, len(content) - 1):
        path.write_bytes(content[:length])
        assert_same_trials(run_trials(3, path), uninterrupted)
        assert path.read_bytes() == content


def test_a_larger_n_adds_trials_and_a_smaller_one_removes_none(path):
    first = run_trials(2, path)
    assert_same_trials(run_trials(4, path), run_trials(4))
    assert_same_trials(run_trials(2, path), first)
    assert read_trial_indices(path) == [0, 1, 2, 3]
    assert_same_trials(Trials.open(path), run_trials(4))


def test_a_dask_cluster_gives_the_same_table(path):
    distributed = pytest.importorskip("distributed")
    models = ["lasso", "forest", "xgboost"]
    cluster = distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client, joblib.parallel_config("dask"):
        result = run_trials(3, path, models=models, workers=None)
        assert all(client.run(lambda: "whyso.studies.trials.trial" in sys.modules).values())
    assert_same_trials(result, run_trials(3, models=models))
    assert sorted(read_trial_indices(path)) == [0, 1, 2]


def create_pipelines(function=lambda table: table * 2, **parameters):
    return [make_pipeline(FunctionTransformer(function), LogisticRegression(**parameters))]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1}, "`seed` is 0 there and 1 here"),
        ({"noise": 1}, r"`noise` is \[0.0, 2.0\] there"),
        ({"explainers": ["lime"]}, "`explainers`"),
        ({"models": ["lasso"]}, r"`models` is \['Pipeline'\] there"),
        (
            {"models": create_pipelines(max_iter=99)},
            r"1\.1\.parameters\.max_iter` is 100 there and 99",
        ),
        ({"models": create_pipelines(lambda table: table * 3)}, r"parameters\.func"),
    ],
)
def test_different_settings_raise_and_leave_the_file_unchanged(path, changes, message):
    first = run_trials(1, path, models=create_pipelines())
    content = path.read_bytes() + b'{"trial": 1, "par'
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        run_trials(2, path, **{"models": create_pipelines(), **changes})
    assert path.read_bytes() == content
    assert_same_trials(run_trials(1, path, models=create_pipelines()), first)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id,amount\n1,2\n", "not a file of whyso trials"),
        (b"no line end", "not a file of whyso trials"),
        (b'{"format": "other"}\n', "not a file of whyso trials"),
        (b"\xff\xfe\x00", "not a file of whyso trials"),
        (b'{"format": "whyso-trials", "version": 2}\n', "Upgrade whyso"),
        (b'{"format": "whyso-trials", "version": 1}\n', "Line 1 of .* is damaged"),
        (b'{"format": "whyso-trials", "version": 1, "settings": {}}\n[]\n', "Line 2 of"),
    ],
    ids=range(7),
)
def test_foreign_or_corrupt_file_raises_and_is_unchanged(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        run_trials(1, path)
    assert path.read_bytes() == content


def test_lock_is_shared_with_a_symbolic_link_to_the_file(path):
    link = path.with_name("link.jsonl")
    link.symlink_to(path)
    with resume_run(path, {}), pytest.raises(ValueError, match="Another run is saving"):
        run_trials(1, link)


def test_array_and_infinite_parameters_keep_their_version_1_encoding(path):
    weights = np.array([1.0, 2.0])
    (model,) = create_pipelines(C=np.inf)
    model[0].set_params(inv_kw_args={"weights": [weights]})
    run_trials(1, path, models=[model])
    steps = Trials.open(path).settings["models"]["Pipeline"]["parameters"]["steps"]
    transformer, classifier = (step["parameters"] for _, step in steps)
    assert transformer["inv_kw_args"] == {"weights": [f"ndarray {joblib.hash(weights)}"]}
    assert classifier["C"] == "inf"


def test_a_version_1_file_opens():
    trials = Trials.open(VERSION_1_FILE)
    last = json.loads(VERSION_1_FILE.read_bytes().splitlines()[-1])
    row = {"trial": last["trial"], **last["parameters"], **last["results"][-1]}
    assert len(trials) == 5
    assert trials.to_frame().iloc[-1].to_dict() == row
    assert "For forest" in trials.answers()["Does SHAP explain the model?"]


def test_command_matches_the_library_and_never_overwrites_the_trials_file(path):
    command = ["trials", "2", f"--save={path}", "--models=lasso", "--workers=1", *FLAGS]
    assert "2 known-truth trials" in CliRunner().invoke(main, command).output
    assert "same file" in CliRunner().invoke(main, [*command, f"--out={path}"]).output
    assert "`noise` is" in CliRunner().invoke(main, [*command, "--noise=1:2:3"]).output
    with pytest.raises(ValueError, match="holds the trials"):
        Trials.open(path).report(path)
    assert_same_trials(Trials.open(path), run_trials(2))
