"""Every call and command that takes a policy applies its rule at the cutoff."""

import json
from dataclasses import replace

import joblib
import pytest
from click.testing import CliRunner
from decision_cases import OUTCOME, TABLE
from sklearn.tree import DecisionTreeClassifier

import whyso
from whyso.cli import main

TREE = DecisionTreeClassifier(max_depth=3, random_state=0).fit(TABLE, OUTCOME)
RISK = TREE.predict_proba(TABLE)[:, 0]
CUTOFF = sorted(set(RISK))[-3]
POLICY = whyso.ReasonPolicy(
    adverse="bad", cutoff=CUTOFF, approve_at_cutoff=True, codes={"a": "R1", "f": "R1"}
)
EXPLAINER = whyso.Explainer(TREE, TABLE, OUTCOME, policy=POLICY)
RATE = pytest.approx((RISK > CUTOFF).mean())


def test_calls_approve_the_rows_at_the_cutoff(tmp_path):
    at_cutoff = TABLE[RISK == CUTOFF]
    assert not EXPLAINER.recourse(at_cutoff, changeable=["a"]).declined.any()
    assert "approved: rows are declined only when" in EXPLAINER.narrative(at_cutoff[:1])
    drift = EXPLAINER.detect_drift(TABLE)
    assert " is above " in drift.rule
    cutoffs = EXPLAINER.evaluate_performance(challenger=False).cutoffs
    assert cutoffs.decline_rate[cutoffs.is_chosen].item() == RATE
    for result in drift, EXPLAINER.reasons():
        assert whyso.load_result(whyso.save_result(result, tmp_path / "r")).rule == result.rule


def test_compare_takes_each_models_policy():
    columns = list("abcde")
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(TABLE[columns], OUTCOME)
    challenger = whyso.Explainer(tree, TABLE[columns], OUTCOME)
    risk = tree.predict_proba(TABLE[columns])[:, 0]
    for policy, cutoff in (None, CUTOFF), ((POLICY, replace(POLICY, cutoff=0.5)), 0.5):
        rates = whyso.compare(EXPLAINER, challenger, policy=policy).approvals.decline_rate
        assert rates.tolist() == [RATE, pytest.approx((risk > cutoff).mean())]
    rates = whyso.compare(EXPLAINER, EXPLAINER, decline_rate="champion").approvals.decline_rate
    assert rates.tolist() == [RATE, RATE]
    with pytest.raises(ValueError, match="the policy sets"):
        whyso.compare(EXPLAINER, challenger, policy=POLICY, decline_rate=0.3)


@pytest.mark.parametrize("command", ["report", "monitor", "compare", "performance"])
def test_commands_take_a_policy_file(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.assign(y=OUTCOME).to_parquet("rows.parquet")
    joblib.dump(TREE, "model.joblib")
    POLICY.save("policy.toml")
    arguments = f"{command} rows.parquet --model model.joblib --trust-pickle --policy policy.toml "
    arguments += {
        "report": "--target y --out out.json --top 1",
        "monitor": "--reference rows.parquet --out out.json",
        "compare": "--target y --challenger model.joblib --out out.json",
        "performance": "--target y --json",
    }[command]
    result = CliRunner().invoke(main, arguments.split())
    assert result.exit_code == 0, result.output
    path = tmp_path / "out.json"
    text = path.read_text(encoding="utf-8") if path.exists() else result.output
    if command == "report":
        document = json.loads(text)
        assert document["decision"]["fraction"] == RATE
        assert "R1" in [reason["code"] for case in document["cases"] for reason in case["reasons"]]
    else:
        assert " is above " in text
    conflict = CliRunner().invoke(main, [*arguments.split(), "--cutoff", "0.01"])
    assert "but the policy has" in conflict.output
