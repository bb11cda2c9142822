"""`whyso compare`."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
from click.testing import CliRunner
from comparison_cases import HOLDOUT, X, Y, compare_on_holdout, fit_model
from sklearn.linear_model import PoissonRegressor

from whyso.cli import main

COMMAND = "compare loans.csv --champion old.skops --challenger new.txt --target default"


@pytest.fixture(autouse=True)
def write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.join(Y).to_csv("loans.csv", index=False)
    HOLDOUT[0].join(HOLDOUT[1]).to_csv("later.csv", index=False)
    skops.io.dump(fit_model("linear"), "old.skops")
    fit_model("booster").booster_.save_model("new.txt")


def run_command(command, exit_code=0, **options):
    result = CliRunner().invoke(main, command.split(), **options)
    assert result.exit_code == exit_code, result.output
    return result


def read_table(name):
    return pd.DataFrame(json.loads(Path("out.json").read_text("utf-8"))[name])


@pytest.mark.parametrize("data", ["loans.csv", "-"])
def test_command_gives_the_librarys_figures(data):
    options = "--holdout later.csv --adverse 1 --cutoff 0.4 --out out.json"
    command = f"{COMMAND.replace('loans.csv', data)} {options}"
    output = run_command(command, input=Path("loans.csv").read_bytes()).stdout
    assert "champion (old.skops)" in output and "The challenger is better" in output
    for name in "performance", "swap_set":
        pd.testing.assert_frame_equal(read_table(name), getattr(compare_on_holdout(), name))


def test_each_model_takes_its_own_cutoff_or_a_common_decline_rate():
    run_command(f"{COMMAND} --adverse 1 --cutoff 0.4 --challenger-cutoff 0.3 --out out.json")
    assert read_table("approvals")["cutoff"].tolist() == [0.4, 0.3]
    run_command(f"{COMMAND} --adverse 1 --decline-rate 0.2 --out out.json")
    assert read_table("approvals")["decline_rate"].tolist() == pytest.approx([0.2, 0.2])


def test_one_model_takes_an_exposure_and_other_columns():
    rng = np.random.default_rng(0)
    years = rng.uniform(0.2, 1, len(X))
    claims = rng.poisson(years * np.exp(X.a))
    X.assign(years=years, default=claims).to_csv("loans.csv", index=False)
    glm = PoissonRegressor().fit(X[["a"]], claims / years, years)
    booster = lightgbm.LGBMRegressor(objective="poisson", n_estimators=5, verbose=-1, n_jobs=1)
    skops.io.dump(glm, "old.skops")
    booster.fit(X[["b", "c"]], claims).booster_.save_model("new.txt")
    result = run_command(f"{COMMAND} --champion-exposure years --out out.json")
    expected = np.mean(glm.predict(X[["a"]]) * years), booster.predict(X[["b", "c"]]).mean()
    assert read_table("populations")["mean_prediction"].tolist() == pytest.approx(expected)
    assert "With the challenger, loans.csv: the model does not take 'a'" in result.stderr


@pytest.mark.parametrize(
    ("options", "exit_code", "message"),
    [
        ("--cutoff 0.4", 2, "--adverse goes together"),
        ("--adverse 1 --decline-rate 30", 2, "neither a fraction"),
        ("--adverse 1 --decline-rate champion", 2, "with --cutoff"),
        ("--challenger-cutoff 0.4", 2, "needs --cutoff"),
        ("--out new.txt", 1, "new.txt"),
        ("--challenger-drop a", 1, "With the challenger, new.txt"),
    ],
)
def test_invalid_options_write_nothing(options, exit_code, message):
    model = Path("new.txt").read_bytes()
    assert message in run_command(f"{COMMAND} {options}", exit_code).stderr
    assert Path("new.txt").read_bytes() == model and not Path("whyso-comparison.html").exists()
