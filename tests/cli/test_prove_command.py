"""`whyso prove`, against the model's own predictions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from click.testing import CliRunner

from whyso.cli import main

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.integers(0, 8, (400, 2)), columns=["Income", "age"])
TARGET = TABLE["Income"] - (TABLE["age"] - 4) ** 2 + RNG.normal(size=400)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = xgboost.XGBRegressor(n_estimators=10, max_depth=3, monotone_constraints=(1, 0))
    model.fit(TABLE, TARGET).get_booster().save_model("model.json")
    TABLE.to_csv("data.csv", index=False)
    return model


def run_command(options):
    return CliRunner().invoke(main, f"prove data.csv --model model.json {options}".split())


def test_only_a_proof_gives_exit_status_zero(model):
    proved = run_command("--expect income=up")
    assert (proved.exit_code, "proved" in proved.stdout) == (0, True)
    assert "Counterexample for age" in run_command("--expect age=up").stdout
    violated = run_command("--expect income=up --expect age=up --json")
    income, age = json.loads(violated.stdout)["monotonicity"]
    assert (violated.exit_code, income["status"], age["status"]) == (3, "proved", "violated")
    before, after = model.predict(pd.DataFrame(age["counterexample"]))
    assert before > after


def test_the_range_and_a_change_match_enumeration_within_bounds(model):
    Path("bounds.json").write_text('{"AGE": {"low": 2, "high": 5}, "income": [1, 2, 3]}')
    result = run_command("--range --change income --bounds bounds.json --json")
    grid = pd.DataFrame([(i, a) for i in (1, 2, 3) for a in range(2, 6)], columns=TABLE.columns)
    scores, document = model.predict(grid).reshape(3, 4), json.loads(result.stdout)
    extremes = document["range"]["lowest"], document["range"]["highest"], document["changes"][0]
    expected = scores.min(), scores.max(), np.ptp(scores, axis=0).max()
    assert [extreme["value"] for extreme in extremes] == pytest.approx(expected, abs=1e-5)
    assert run_command("--range --change age=1").stdout.count("The rows found") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "to say what to prove"),
        ("--change agee", "'agee' is not among"),
        ("--range --bounds bounds.json", "Give a range"),
        ("--range --holdout data.csv", "--holdout needs --target"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    Path("bounds.json").write_text('{"age": {"min": 2}}')
    result = run_command(options)
    assert result.exit_code in (1, 2) and message in result.stderr
