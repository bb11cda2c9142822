"""`whyso recourse`, against `Explainer.recourse`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from click.testing import CliRunner

from whyso import Explainer
from whyso.cli import main
from whyso.scale import recourse_file

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.integers(0, 8, (60, 3)), columns=["Income", "debt", "age"])
TABLE = TABLE.sort_values("age", ascending=False, ignore_index=True)  # the first rows are approved
MODEL = xgboost.XGBRegressor(n_estimators=10, max_depth=3, n_jobs=1)
MODEL.fit(TABLE, TABLE["Income"] - TABLE["debt"] + 3 * TABLE["age"])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODEL.get_booster().save_model("model.json")
    TABLE.assign(loan=[f"L{k}" for k in range(60)]).to_csv("data.csv", index=False)


def run_command(changeable, options="--adverse low --cutoff 9 --out out.parquet"):
    Path("changeable.json").write_text(json.dumps(changeable))
    files = "data.csv --model model.json --reference data.csv --changeable changeable.json"
    return CliRunner().invoke(main, f"recourse {files} --id loan {options}".split())


def test_batches_give_the_frame_of_the_library(monkeypatch):
    monkeypatch.setattr(recourse_file, "MAX_DECLINED_ROWS", 8)
    run = run_command({"income": {"direction": "up", "high": 6}, "debt": {"values": [1, 2]}})
    changeable = {"Income": ("up", (None, 6)), "debt": [1, 2]}
    result = Explainer(MODEL, TABLE).recourse(TABLE, adverse="low", cutoff=9, changeable=changeable)
    assert run.exit_code == 0, run.output
    assert result.optimal.any() and result.infeasible.any() and not result.declined[:8].any()
    assert f"{result.optimal.sum()} proved optimal" in run.stdout
    assert f"{result.infeasible.sum()} proved infeasible" in run.stdout
    written, expected = pd.read_parquet("out.parquet"), result.to_frame()
    assert written.loan.tolist() == [f"L{k}" for k in expected.row]
    columns = ["row", "suggestion", "text", "optimal", "infeasible"]
    assert written[columns].values.tolist() == expected[columns].values.tolist()


@pytest.mark.parametrize(
    ("changeable", "options", "message"),
    [
        ({"debt": {"max": 3}}, "--adverse low --cutoff 9 --out out.csv", '"low" and "high"'),
        ({"dept": None}, "--adverse low --cutoff 9 --out out.csv", "'dept' is not among"),
        ({"debt": "lower"}, "--adverse low --cutoff 9 --out out.csv", "'lower'"),
        ({"debt": None}, "--cutoff 9 --out out.csv", "--adverse and --cutoff"),
        ({"debt": None}, "--adverse low --cutoff 9 --out changeable.json", "changeable.json"),
    ],
)
def test_bad_input_is_an_error_and_writes_nothing(changeable, options, message):
    run = run_command(changeable, options)
    assert run.exit_code and message in run.stderr
    assert not Path("out.csv").exists()
    assert json.loads(Path("changeable.json").read_text()) == changeable
