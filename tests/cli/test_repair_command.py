"""`whyso repair`, against the predictions of the file that it writes."""

import json
from functools import cache
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from library_versions import has_version
from repair_cases import (
    FRAME,
    LABELS,
    NUMERIC,
    SCORE,
    assert_directions,
    assert_ignored,
    predict_output,
)
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

from whyso.cli import main
from whyso.models.files import load_model_file, save_model_file
from whyso.models.settings import read_constraints

CONSTRAINTS = "--expect Income=up --expect debt=down --drop-feature tenure"


@pytest.fixture(autouse=True)
def write_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.assign(late=LABELS).to_csv("data.csv", index=False)


def run_repair(options):
    command = f"repair data.csv --target late --threads 1 --max-rows 20 {options}"
    return CliRunner().invoke(main, command.split())


@cache
def fit_xgboost():
    return XGBClassifier(n_estimators=10, max_depth=3, tree_method="hist").fit(NUMERIC, LABELS)


def test_lightgbm_file_is_repaired_with_its_own_hyperparameters():
    model = lightgbm.LGBMClassifier(n_estimators=10, num_leaves=6, learning_rate=0.4, verbose=-1)
    save_model_file(model.fit(FRAME, LABELS), "model.txt")
    result = run_repair(f"--model model.txt --out new.txt {CONSTRAINTS} --max-interaction-order 2")
    assert "never falls as income rises" in result.stdout, result.output
    assert "AUC" in result.stdout
    repaired = lightgbm.Booster(model_file="new.txt")
    assert (repaired.params["learning_rate"], repaired.params["num_leaves"]) == (0.4, 6)
    assert repaired.num_trees() == 10
    assert read_constraints(load_model_file("new.txt")).directions == {1: 1, 3: -1}
    assert_directions(repaired, FRAME)
    assert_ignored(repaired, FRAME, "tenure")


def test_pipeline_in_a_skops_file_keeps_its_constraints():
    encoder = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")
    final = XGBClassifier(n_estimators=10, max_depth=3, monotone_constraints=(0, 0, 0, 1))
    save_model_file(make_pipeline(encoder, final).fit(FRAME, LABELS), "model.skops")
    result = run_repair(f"--model model.skops --out new.skops {CONSTRAINTS}")
    assert result.exit_code == 0, result.output
    repaired = load_model_file("new.skops")
    assert repaired[-1].monotone_constraints == (0, 0, 0, 1, 1, -1, 0)
    assert_directions(repaired, FRAME)
    assert_ignored(repaired, FRAME, "tenure")


def test_xgboost_file_is_repaired_only_with_its_hyperparameters():
    save_model_file(model := fit_xgboost(), "model.json")
    options = "--model model.json --out new.json --expect income=up"
    if has_version("xgboost", "2.0"):  # an earlier one stores them in its file
        assert "--param" in run_repair(options).stderr
        assert not Path("new.json").exists()
        options += " --param max_depth=3"
    assert run_repair(options).exit_code == 0
    parameters = model.get_params() | {"monotone_constraints": {"income": 1}}
    expected = XGBClassifier(**parameters).fit(NUMERIC, LABELS)
    np.testing.assert_array_equal(
        *(predict_output(m, NUMERIC) for m in (load_model_file("new.json"), expected))
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out new.json --expect income=up", "Pass --model"),
        ("--model model.json --out new.json", "Pass --expect, --drop-feature"),
        ("--model model.json --out new.txt --expect income=up", "'.ubj', '.json'"),
        ("--model model.json --out new.pkl --expect income=up", "--allow-pickle"),
        ("--model model.json --out model.json --expect income=up", "model.json"),
        ("--model model.json --out new.json --drop-feature tenur", "'tenure'"),
    ],
)
def test_invalid_options_write_nothing(options, message):
    content = save_model_file(fit_xgboost(), "model.json").read_bytes()
    assert message in run_repair(options).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "model.json"]
    assert Path("model.json").read_bytes() == content


def test_default_model_obeys_the_expectations_that_it_can():
    opened = pd.date_range("2020-01-01", periods=20).repeat(20)
    FRAME.assign(opened=opened, score=SCORE).to_csv("data.csv", index=False)
    command = "prove data.csv --target score --expect income=up --expect opened=up --json"
    result = CliRunner().invoke(main, [*command.split(), "--max-rows", "20", "--budget", "0"])
    assert "never fall as income rises" in result.stderr
    assert "and so not opened" in result.stderr
    assert '"proved"' in json.dumps(json.loads(result.stdout))


def test_report_cannot_overwrite_the_repaired_model():
    save_model_file(fit_xgboost(), "model.json")
    options = "--model model.json --expect income=up --param max_depth=3"
    result = run_repair(f"{options} --out new.json --report ./new.json")
    assert result.exit_code == 2 and "Name two files" in result.stderr
    assert not Path("new.json").exists()
