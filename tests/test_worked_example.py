"""The manual's worked example runs, and what its text says of the results is true."""

import shlex
from contextlib import chdir
from types import SimpleNamespace

import pandas as pd
import pytest
from click.testing import CliRunner
from library_versions import requires
from manual import WORKED_EXAMPLE, read_code_blocks

from whyso.cli import main


@requires("sklearn", "1.6")
def test_the_text_agrees_with_the_results(tmp_path):
    namespace = {}
    with chdir(tmp_path):
        for block in read_code_blocks(WORKED_EXAMPLE):
            exec(compile(block, WORKED_EXAMPLE, "exec"), namespace)
        explain, monitor = (
            CliRunner().invoke(main, shlex.split(block)[1:])
            for block in read_code_blocks(WORKED_EXAMPLE, "sh")
        )
    example = SimpleNamespace(**namespace)
    assert example.importance.features[example.importance.values.argmax()] == "utilisation"
    check_validation(example)
    check_repair(example)

    assert explain.exit_code == 0, explain.output
    decisions = pd.read_csv(tmp_path / "decisions.csv", index_col="loan_id")
    probabilities = example.repaired.model.predict_proba(example.applicants[example.features])[:, 1]
    declined = example.applicants.index[probabilities >= example.rule["cutoff"]]
    assert decisions.index[decisions["decision"] == "declined"].equals(declined)
    first_codes = example.notices.query("rank == 1").set_index("row")["code"]
    assert decisions["code_1"].dropna().to_dict() == first_codes.to_dict()
    texts = example.notices["text"].str.removesuffix(" (value missing)")
    assert texts.tolist() == example.notices["code"].map(example.policy.texts).tolist()
    assert example.advice.found.any()

    drift = example.drift
    assert (drift.status, monitor.exit_code) == ("fail", 3)
    assert drift.findings[0].message[:40] in monitor.output
    shift = drift.values[drift.features.index("utilisation")]
    assert shift == pytest.approx(drift.score_shift, rel=0.1)


def check_validation(example):
    gini = example.performance.metrics.query("metric == 'gini'").set_index("sample")["value"]
    assert gini["holdout"] == pytest.approx(0.5, abs=0.05)
    assert gini["data"] > gini["holdout"] + 0.1
    assert "(additive scorecard)" in repr(example.performance)
    assert "the model differs by −0.0" in repr(example.performance)
    assert example.audit.status == "warn"
    assert {proof.status for proof in example.proofs.values()} == {"violated"}
    pair = example.proofs["income"].counterexample
    poorer, richer = example.model.predict_proba(pair[example.features])[:, 1]
    assert pair["income"].is_monotonic_increasing and richer > poorer

    declines = example.model.predict_proba(example.loans[example.features])[:, 1] >= 0.25
    rates = pd.Series(declines)[example.is_train].groupby(example.loans["group"], observed=True)
    assert rates.mean()["B"] / rates.mean()["A"] == pytest.approx(2, abs=0.25)
    assert min(example.gap.adverse_impact_ratio) == pytest.approx(0.9, abs=0.03)
    assert "Proxies: area_index." in repr(example.gap)


def check_repair(example):
    assert example.repaired.verify_monotonicity(example.expect).status == "proved"
    assert "Neither model is better beyond chance" in repr(example.comparison)
    assert min(example.repaired_gap.adverse_impact_ratio) > 0.95
