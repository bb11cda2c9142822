"""`whyso gap`, `whyso alternatives` and `--protected`, on columns that the model does not take."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression

from whyso.cli import main
from whyso.models.files import save_model_file

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"Sex": RNG.choice(["f", "m", "m"], 1200), "age": RNG.integers(18, 80, 1200)})
TABLE[["debt", "area"]] = RNG.normal(size=(1200, 2)).round(4)
TABLE["area"] += 2 * (TABLE["Sex"] == "f")
TABLE["bad"] = (TABLE["debt"] + TABLE["area"] / 2 + RNG.logistic(size=1200) > 1) * 1
MODEL = LogisticRegression().fit(TABLE[["debt", "area"]][:800], TABLE["bad"][:800])
IS_APPROVED = pd.Series(MODEL.predict_proba(TABLE[["debt", "area"]][:800])[:, 1] < 0.4)
FILES = "data.csv --model model.skops --target bad --holdout test.csv --adverse 1 --cutoff 0.4"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("files")
    TABLE[:800].to_csv(path / "data.csv", index=False)
    TABLE[800:].to_csv(path / "test.csv", index=False)
    save_model_file(MODEL, path / "model.skops")
    return path


@pytest.fixture
def run(directory, monkeypatch):
    monkeypatch.chdir(directory)

    def run_command(command, options, exit_code=0):
        result = CliRunner().invoke(main, f"{command} {FILES} {options}".split())
        assert result.exit_code == exit_code, result.output
        return result.stderr if exit_code else result.stdout

    return run_command


def test_gap_intersects_and_cuts_columns(run):
    document = json.loads(run("gap", "--by sex,age:62 --json"))
    rates = IS_APPROVED.groupby([TABLE["Sex"][:800], TABLE["age"][:800] >= 62]).mean()
    ratios = {group["group"]: group["adverse_impact_ratio"] for group in document["groups"]}
    assert ratios["f & 62 or more"] == pytest.approx(rates["f", True] / rates["m", False])
    assert document["judged_sample"] == "holdout" and document["proxies"] == ["area"]
    assert "false declines" in run("gap", "--by Sex --baseline f")
    assert "age:25:62" in run("gap", "--by age", 1)
    assert "not numeric" in run("gap", "--by Sex:3", 1)


def test_a_special_value_of_a_cut_column_is_in_no_band(run, directory):
    TABLE[:800].assign(debt=TABLE["debt"].mask(TABLE["age"] < 25, -9)).to_csv(
        "coded.csv", index=False
    )
    (directory / "codes.json").write_text('{"debt": {"-9": "no file"}}')
    command = "gap coded.csv --model model.skops --special-values codes.json --by debt:0 --json"
    document = json.loads(CliRunner().invoke(main, command.split()).stdout)
    assert {group["group"] for group in document["groups"]} == {"under 0", "0 or more", "no file"}


def test_alternatives_are_confirmed_on_the_holdout(run):
    document = json.loads(run("alternatives", "--by Sex --keep-feature debt --json"))
    assert document["row_counts"]["confirmation"] == 400 and document["group"] == "f"
    confirmed = [c["constraints"] for c in document["candidates"] if c["is_confirmed"]]
    assert confirmed == [{"drop": ["area"]}]


def test_report_takes_protected_columns(run, directory):
    run("report", "--protected Sex --by age --top 1 --no-cases --max-rows 50 --out r.json")
    document = json.loads((directory / "r.json").read_text(encoding="utf-8"))
    (attribute,) = document["fair_lending"]
    declined = [group["declined"] for group in attribute["comparison"]["groups"]]
    assert declined == pytest.approx((1 - IS_APPROVED.groupby(TABLE["Sex"][:800]).mean()).tolist())
