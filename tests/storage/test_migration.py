"""Files that whyso 0.1.0 wrote, against the output that it printed."""

import bz2
import gzip
import json
import lzma
import pickle
import re
import shutil
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from library_versions import requires
from numpy.testing import assert_allclose
from storage_assertions import assert_identical, describe_plot
from storage_cases import create_pipeline_data

import whyso
from whyso.experiments.trials import Trials
from whyso.models.files import load_model_file
from whyso.storage.registry import DATACLASSES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

DIRECTORY = Path(__file__).parents[1] / "fixtures" / "release-0.1.0"
PICKLES = pickle.loads(gzip.decompress((DIRECTORY / "pickles.gz").read_bytes()))
EXPECTED = json.loads(gzip.decompress((DIRECTORY / "expected.json.gz").read_bytes()))
NUMBER = re.compile(r"[-−]?\d+(?:[.,]\d+)*")  # the wording of a repr may change
RESULT_NAMES = [name for name in PICKLES if name in EXPECTED]
# 0.1.0 required NumPy 2. It wrote these pickles with pandas 3, whose arrays pandas 2 cannot read.
requires_pandas = requires("pandas", "3.0")


@pytest.fixture
def load(tmp_path):
    def load_bytes(data):
        (tmp_path / "old.pickle").write_bytes(data)
        return whyso.load_result(tmp_path / "old.pickle", trust_pickle=True)

    return load_bytes


def assert_complete(value):
    """Assert that every dataclass in `value` is one of today's, with exactly today's fields."""
    if is_dataclass(value):
        assert type(value) in DATACLASSES.values()
        assert set(vars(value)) == {field.name for field in fields(value)}
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            assert_complete(item)


def assert_expected_frame(result, name):
    frame = result.to_frame()
    if isinstance(result, whyso.Audit):
        frame = frame.drop(columns=["code", "parameters", "kind"])
    if name.endswith("recourse"):
        frame = frame.drop(columns=["optimal", "infeasible"])
    assert frame.to_csv() == EXPECTED[name]["frame"]


@pytest.mark.parametrize("name", RESULT_NAMES)
@requires_pandas
def test_pickled_result_opens_whole(name, load, tmp_path):
    result = load(PICKLES[name])
    assert_complete(result)
    assert_expected_frame(result, name)
    assert set(NUMBER.findall(EXPECTED[name]["repr"])) <= set(NUMBER.findall(repr(result)))
    assert result._repr_html_()
    if not name.startswith("container"):
        assert describe_plot(result)
    if name.startswith("multiclass") and hasattr(result, "select"):
        assert "fair" in repr(result.select(output="fair"))
    stored = whyso.load_result(whyso.save_result(result, tmp_path / "new.whyso"))
    if name == "model-study":
        result = replace(result, models={"linear": None})
    assert_identical(stored, result)


@requires_pandas
def test_other_methods_of_pickled_results_work(load, tmp_path):
    shap, audit, study, trials = (
        load(PICKLES[name]) for name in ("mixed-shap", "model-audit", "model-study", "model-trials")
    )
    assert_identical(shap.importance(), load(PICKLES["mixed-importance"]))
    assert all(shap.plot(feature=feature).figure for feature in ("price", "wait", "opened"))
    assert json.loads(audit.to_json())["status"] == audit.status == "fail"
    assert study.models["linear"].predict(pd.DataFrame({"a": [9], "b": [0], "c": [0]})) > 5
    assert study.report(tmp_path / "study.html").stat().st_size
    assert trials.report(tmp_path / "trials.html").stat().st_size
    rows = load(PICKLES["container-polars_recourse"]).changed_rows()
    assert rows["level"].dtype == pl.Enum(["z", "y", "x"]) and rows["x0"].max() < 0.3
    assert load(PICKLES["container-objects_recourse"]).changed_rows().dtype == object


@requires_pandas
def test_containers_and_compressed_files_open(load):
    for name, result in load((DIRECTORY / "dict.joblib").read_bytes()).items():
        assert_expected_frame(result, name)
    (curve,) = load((DIRECTORY / "list-protocol-0.pickle").read_bytes())
    assert_expected_frame(curve, "mixed-pdp")
    for library in gzip, bz2, lzma:
        assert_identical(load(library.compress(PICKLES["mixed-pdp"])), curve)
    with pytest.raises(ValueError, match="damaged pickle"):
        load(PICKLES["mixed-pdp"][:-50])


@pytest.mark.parametrize("name", [*RESULT_NAMES, "finding", "grid", "rows"])
@requires_pandas
def test_plain_unpickling_fails_and_load_result_succeeds(name, load):
    expected = r"No module named 'whyso\.|load_result\(path, trust_pickle=True"
    with pytest.raises((ValueError, ModuleNotFoundError), match=expected):
        pickle.loads(PICKLES[name])
    assert_complete(load(PICKLES[name]))


@requires_pandas
def test_pickled_explainer_is_refused_with_advice(load):
    data = (DIRECTORY / "explainer.pickle").read_bytes()
    with pytest.raises(TypeError, match=r"0\.1\.0.*Explainer must be created again"):
        pickle.loads(data)
    with pytest.raises(ValueError, match="create it again"):
        load(data)


@pytest.mark.parametrize("suffix", ["pickle", "joblib", "skops"])
@requires("sklearn", "1.9")  # which saved them; an older one is refused
def test_saved_default_pipeline_predicts_the_same(suffix):
    path, (X, _) = DIRECTORY / f"pipeline.{suffix}", create_pipeline_data()
    pipelines = [load_model_file(path, trust_pickle=True)]
    pipelines += [] if suffix == "skops" else [joblib.load(path)]
    for pipeline in pipelines:
        assert_allclose(pipeline.predict(X), EXPECTED["pipeline"], rtol=1e-12)
        values = whyso.Explainer(pipeline, X).shap(X[:3])
        assert_allclose(values.base + np.sum(values.values, axis=1), EXPECTED["pipeline"][:3])


def test_trials_file_opens_and_resumes(tmp_path):
    path = shutil.copy(DIRECTORY / "trials.jsonl", tmp_path)
    assert_expected_frame(Trials.open(path), "model-trials")
    sizes = {"rows": 800, "explained_rows": 20, "reference_rows": 110, "categorical": 1}
    assert len(whyso.trials(3, models=["lasso"], workers=1, save=path, **sizes)) == 3
    assert Path(path).read_bytes().startswith((DIRECTORY / "trials.jsonl").read_bytes())
