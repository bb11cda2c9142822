"""The commands' options for what a model file does not record."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from click.testing import CliRunner
from library_versions import has_version
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from whyso.cli import main

RNG = np.random.default_rng(0)
X = pd.DataFrame({"income": RNG.normal(50, 15, 800), "dti": RNG.uniform(0, 40, 800)}).round(1)
IS_BAD = RNG.random(len(X)) < expit(0.1 * X.dti - 0.05 * X.income)
YEARS = RNG.uniform(0.1, 1, len(X)).round(2)
CLAIMS = RNG.poisson(YEARS * np.exp(-2 + 0.05 * X.dti))
EXPLAIN = "explain rows.csv --model model --reference reference.csv --out out.csv"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_tables(rows, reference=None):
    rows.to_csv("rows.csv", index=False)
    (rows if reference is None else reference).to_csv("reference.csv", index=False)


def run_command(command, exit_code=0):
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == exit_code, result.output
    return result


def save_xgboost(model):
    Path("model").write_bytes(model.get_booster().save_raw("ubj"))


@pytest.mark.parametrize("has_names", [False, True])
def test_exposure_and_predictions_are_read_from_columns(has_names):
    inputs = X if has_names else X.to_numpy()
    model = xgboost.XGBRegressor(objective="count:poisson", n_estimators=30, max_depth=2)
    save_xgboost(model.fit(inputs, CLAIMS, base_margin=np.log(YEARS)))
    deployed = model.predict(inputs, base_margin=np.log(YEARS))
    rows = X.assign(Years=YEARS, score=deployed)
    # Before 3.0, only the reference's predictions show that the model had a `base_margin`.
    write_tables(rows, rows.drop(columns="score") if has_version("xgboost", "3.0") else rows)
    run_command(f"{EXPLAIN} --exposure years --predictions score")
    output = pd.read_csv("out.csv")
    np.testing.assert_allclose(output._prediction, np.log(deployed), atol=1e-5)
    np.testing.assert_allclose(output.Years, np.log(YEARS) - np.log(YEARS).mean(), atol=1e-9)
    assert "differs" in run_command(f"{EXPLAIN} --predictions score --drop Years", 1).output

    write_tables(X.assign(years=YEARS, score=deployed, claims=CLAIMS))
    audit = "audit rows.csv --model model --target claims --holdout reference.csv --json"
    result = run_command(f"{audit} --exposure years --predictions score --check adds_up")
    assert json.loads(result.stdout)["status"] == "pass"


def test_a_lightgbm_file_needs_its_class_labels():
    labels = np.where(IS_BAD, 1, 2)
    model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1).fit(X, labels)
    model.booster_.save_model("model")
    write_tables(X.assign(status=labels))
    reasons = f"{EXPLAIN} --reasons --adverse 1 --cutoff 0.5 --resamples 0"
    assert "--classes" in run_command(reasons, 1).output
    run_command(f"{reasons} --classes 1,2")
    expected = np.flatnonzero(model.predict_proba(X)[:, 0] >= 0.5)
    np.testing.assert_array_equal(pd.read_csv("out.csv").row.unique(), expected)
    audit = "audit rows.csv --model model --target status --check model_quality --json"
    assert "--classes" in run_command(audit, 1).output
    assert json.loads(run_command(f"{audit} --classes 1,2").stdout)["findings"][0]["figure"] > 0.5


def test_a_missing_code_and_special_values_reach_the_reasons():
    data, target = X.copy(), IS_BAD * 1
    data.loc[::5, "dti"], target[::5] = -999, 1
    model = xgboost.XGBClassifier(n_estimators=10, missing=-999).fit(data, target)
    save_xgboost(model)
    write_tables(data)
    assert "--missing-code=-999" in run_command(EXPLAIN, 1).output
    run_command(f"{EXPLAIN} --missing-code=-999")
    margins = model.predict(data, output_margin=True)
    np.testing.assert_allclose(pd.read_csv("out.csv")._prediction, margins, atol=1e-5)
    pd.Series({"DTI": {"-999": "no bureau file"}}).to_json("codes.json")
    reasons = "--reasons --adverse 1 --cutoff 0.5 --special-values codes.json"
    run_command(f"{EXPLAIN} --missing-code=-999 {reasons}")
    assert "no bureau file" in pd.read_csv("out.csv").query("row == 0").text.iloc[0]


def test_conflicting_column_orders_raise_unless_covers_or_an_option_resolve_them():
    write_tables(X[["dti", "income"]], X)
    linear = LogisticRegression().fit(X.to_numpy(), IS_BAD)
    skops.io.dump(linear, "model")
    assert "--trust-inputs" in run_command(EXPLAIN, 1).output
    run_command(f"{EXPLAIN} --trust-inputs")
    expected = linear.decision_function(X.to_numpy())
    np.testing.assert_allclose(pd.read_csv("out.csv")._prediction, expected)

    trees = xgboost.XGBClassifier(n_estimators=10).fit(X.to_numpy(), IS_BAD)
    save_xgboost(trees)
    run_command(EXPLAIN)
    expected = trees.predict(X.to_numpy(), output_margin=True)
    np.testing.assert_allclose(pd.read_csv("out.csv")._prediction, expected, atol=1e-5)
    write_tables(X, X[["dti", "income"]])
    assert "training order" in run_command(EXPLAIN, 1).output


def test_declaration_options_require_a_model():
    write_tables(X.assign(years=YEARS, claims=CLAIMS))
    assert (
        "needs --model" in run_command("audit rows.csv --target claims --exposure years", 2).output
    )
