"""The examples run as their docstrings say."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from library_versions import requires

EXAMPLES = Path(__file__).parent.parent / "examples"


def run_example(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    return runpy.run_path(str(EXAMPLES / name))


def test_ames_example_ranks_garage_area_above_month_sold(tmp_path, monkeypatch):
    explainer = run_example("ames.py", monkeypatch, "--out", tmp_path, "--trees", 20)["ex"]
    assert len(list(tmp_path.glob("*.png"))) == 6
    assert explainer.pdp("Garage_Area").spread > 5 * explainer.pdp("Mo_Sold").spread


@requires("sklearn", "1.6")
def test_bank_marketing_example_recovers_a_synthetic_effect(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "job": rng.choice(["admin.", "retired", "unknown"], 1000),
            "balance": rng.integers(-500, 9000, 1000),
            "duration": rng.choice([60, 900], 1000),
        }
    )
    table["y"] = np.where(rng.random(1000) < table["duration"] / 1000, "yes", "no")
    table.to_csv(tmp_path / "bank.csv", sep=";", index=False)
    namespace = run_example(
        "bank_marketing.py", monkeypatch, tmp_path / "bank.csv", "--out", tmp_path
    )
    assert len(list(tmp_path.glob("*.png"))) == 3
    assert namespace["comparison"].abs().idxmax().tolist() == ["duration", "duration"]
