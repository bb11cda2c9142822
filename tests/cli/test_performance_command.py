"""`whyso performance`, and the columns of weights and groups that are no inputs of the model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from whyso.cli import main

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "w": RNG.integers(1, 5, 600),
        "a": RNG.normal(size=600).round(3),
        "Issued": pd.date_range("2020-01-01", periods=600).to_numpy()[RNG.permutation(600)],
        "b": RNG.normal(size=600).round(3),
    }
)
TABLE["bad"] = (TABLE["a"] + RNG.logistic(size=600) > 0) * 1
COMMAND = "performance data.csv --target bad --model model.json --holdout test.csv"


def write_files(has_names):
    """Write the two tables and the model, and return its holdout probabilities."""
    inputs = TABLE[["a", "b"]] if has_names else TABLE[["a", "b"]].to_numpy()
    model = xgboost.XGBClassifier(n_estimators=5, max_depth=2, n_jobs=1)
    model.fit(inputs[:300], TABLE["bad"][:300]).get_booster().save_model("model.json")
    TABLE[:300].to_csv("data.csv", index=False)
    TABLE[300:].to_csv("test.csv", index=False)
    return model.predict_proba(inputs[300:])[:, 1]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("has_names", [False, True])
def test_weights_and_groups_are_read_from_the_files(has_names):
    risks, holdout = write_files(has_names), TABLE[300:]
    options = (
        "--weights w --holdout-weights w --by issued --frequency year --adverse 1 --cutoff 0.5"
    )
    result = CliRunner().invoke(main, f"{COMMAND} {options} --json".split())
    assert result.exit_code == 0, result.output
    document = json.loads(result.stdout)
    areas = pd.DataFrame(document["group_metrics"]).query("metric == 'auc' and sample == 'holdout'")
    weights = holdout["w"] * (holdout["Issued"].dt.year == 2021)
    expected = roc_auc_score(holdout["bad"], risks, sample_weight=weights)
    assert areas.set_index("group")["value"]["2021"] == pytest.approx(expected)
    chosen = [row for row in document["cutoffs"] if row["is_chosen"]][-1]
    assert chosen["decline_rate"] == pytest.approx(np.average(risks >= 0.5, weights=holdout["w"]))


@pytest.mark.parametrize(
    ("options", "exit_code", "text"),
    [
        ("--by a", 0, "by score band"),
        ("--by town", 1, "--by"),
        ("--weights a", 1, "missing or negative"),
        ("--cutoff 0.5", 2, "needs --adverse"),
    ],
)
def test_tables_and_errors_are_printed(options, exit_code, text):
    write_files(has_names=True)
    result = CliRunner().invoke(main, f"{COMMAND} {options}".split())
    assert (result.exit_code, text in result.output) == (exit_code, True), result.output


def test_the_report_takes_a_champion_and_new_rows():
    risks = write_files(has_names=True)
    champion = xgboost.XGBClassifier(n_estimators=1, max_depth=1, n_jobs=1)
    champion.fit(TABLE[["a", "b"]], TABLE["bad"]).get_booster().save_model("old.json")
    TABLE[300:].assign(a=1000 * TABLE["a"]).to_csv("new.csv", index=False)
    options = "--champion old.json --new-rows new.csv --adverse 1 --cutoff 0.5 --out page.json"
    command = f"{COMMAND.replace('performance', 'report')} {options} --top 1 --no-cases"
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 0, result.output
    document = json.loads(Path("page.json").read_text())
    assert document["drift"]["findings"][0]["code"] == "unit_change"
    (auc,) = [row for row in document["comparison"]["performance"] if row["metric"] == "auc"]
    assert auc["challenger"] == pytest.approx(roc_auc_score(TABLE["bad"][300:], risks))


def test_the_report_finds_no_drift_in_its_own_weighted_rows():
    write_files(has_names=True)
    TABLE[:300].assign(w=np.where(TABLE["a"][:300] > 0, 9, 1)).to_csv("data.csv", index=False)
    options = "--weights w --new-rows data.csv --out page.html --top 1 --no-cases"
    result = CliRunner().invoke(
        main, f"{COMMAND.replace('performance', 'report')} {options}".split()
    )
    assert result.exit_code == 0, result.output
    page = Path("page.html").read_text(encoding="utf-8")
    assert "no column has a change" in page and "another model" not in page


@pytest.mark.parametrize("option", ["", "--holdout-weights="])
def test_the_holdout_has_the_weight_column_of_the_data_by_default(option):
    risks, holdout = write_files(has_names=True), TABLE[300:]
    result = CliRunner().invoke(main, f"{COMMAND} --weights w {option} --json".split())
    metrics = pd.DataFrame(json.loads(result.stdout)["metrics"]).set_index(["sample", "metric"])
    expected = roc_auc_score(holdout["bad"], risks, sample_weight=None if option else holdout["w"])
    assert metrics["value"]["holdout", "auc"] == pytest.approx(expected)
