"""Changing thresholds: their validation, their effect on each check, and their disclosure."""

import json
import re
from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner
from manual import PAGES
from planted import get_faults, sound
from report_cases import Page, create_loans
from sklearn.linear_model import LogisticRegression

from whyso import Check, Explainer, Finding
from whyso.audit.checks import CHECKS
from whyso.cli import main

RARE = {"max_rare_violation": 10}
ONLY_MEMORISING = {
    "max_calibration_gap": 1,
    "min_slope": 0,
    "max_shortfall": 0.99,
    "min_retained_behind": 0,
}


@cache
def create_sound_explainer():
    return sound.create_explainer(0, "logistic")


@cache
def create_fault_case(check, index):
    fault = get_faults(check)[index]
    return fault.build(0, fault.material[0])


@pytest.mark.parametrize(
    ("check", "values", "code"),
    [
        ("model_quality", {"min_gini": 0.95}, "below_minimum"),
        ("model_quality", {"max_level_ratio": 1, "level_significance": 1}, "level_error"),
        ("leakage", {"max_accuracy": 0.6}, "leak"),
        ("reference", {"max_changed_fraction": 0, "tie_tolerance": 0}, "unstable_reference"),
        ("refit", {"min_curve_similarity": 1}, "unstable_curve"),
        ("what_if", {"min_movement": 50}, "flat_what_if"),
        ("faithfulness", {"min_advantage": 50}, "unfaithful"),
        ("shared_credit", {"max_association": 0.05}, "collinear"),
        ("extrapolation", {"empty_cell_ratio": 0.99}, "extrapolation"),
        ("truth", {"min_recovery": 1}, "low_recovery"),
    ],
)
def test_stricter_threshold_flags_a_sound_model(check, values, code):
    options = {"checks": [check], "refit": check == "refit", "max_rows": 500}
    audit = create_sound_explainer().audit(thresholds={check: values}, **options)
    assert {finding.code for finding in audit.raised} == {code}
    assert {change.name: change.value for change in audit.changed_thresholds} == values


@pytest.mark.parametrize(
    ("check", "fault_index", "values"),
    [
        ("adds_up", 0, {"max_error": 1}),
        ("adds_up", 0, {"max_rounding_error": 1}),
        ("model_quality", 4, {"max_level_ratio": 3, "max_rare_class_gap": 5}),
        ("model_quality", 6, {"min_retained": 0, **ONLY_MEMORISING}),
        ("model_quality", 6, {"max_drop": 1, **ONLY_MEMORISING}),
        ("leakage", 1, {"max_rule_recall": 0.9}),
        ("leakage", 2, {"max_filled_recall": 0.9}),
        ("leakage", 5, {"max_r2": 1}),
        ("reference", 0, {"max_changed_fraction": 1}),
        ("sample_size", 0, {"tie_tolerance": 1}),
        ("sample_size", 0, {"min_tie_tolerance": 1}),
        ("refit", 0, {"max_importance_shift": 1, "min_importance": 1}),
        ("what_if", 0, {"min_movement_with_zeros": 0.01}),
        ("what_if", 6, {"max_minor_movement": 50}),
        ("what_if", 6, {"max_minor_importance": 0}),
        ("direction", 0, {"max_reversal": 5}),
        ("direction", 1, {"min_violation": 5, "max_curve_violation": 5, "row_violation": 5} | RARE),
        ("direction", 2, {"max_row_fraction": 1, "max_severe_row_fraction": 1} | RARE),
        ("agreement", 1, {"max_difference": 1}),
        ("agreement", 0, {"max_ratio": 1e9}),
        ("faithfulness", 0, {"min_advantage": 0}),
        ("shared_credit", 0, {"max_association": 0.999}),
        ("extrapolation", 0, {"max_unsupported_fraction": 0.99}),
    ],
)
def test_looser_threshold_passes_a_planted_fault(check, fault_index, values):
    case = create_fault_case(check, fault_index)
    assert case.explainer.audit(checks=[check], **case.options).raised
    audit = case.explainer.audit(checks=[check], thresholds={check: values}, **case.options)
    assert audit.status == "pass"


def test_lower_minimum_accepts_slight_skill():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20_000, 1))
    target = 0.07 * rows[:, 0] + rng.normal(size=20_000)
    explainer = Explainer(lambda x: x[:, 0], rows[:50] + 1, holdout=(rows, target), task="ranking")
    codes = [
        explainer.audit(checks=["model_quality"], thresholds={"model_quality": values})
        .findings[0]
        .code
        for values in ({}, {"min_concordance": 0.5})
    ]
    assert codes == ["slight_skill", "beats_chance"]


@pytest.mark.parametrize(
    ("thresholds", "phrase"),
    [
        ({"leakge": {}}, "Did you mean 'leakage'"),
        ({"leakage": {"max_acuracy": 0.9}}, "Did you mean 'max_accuracy'"),
        ({"leakage": {"max_accuracy": 95}}, "leakage.max_accuracy is 95.*from 0.5 to 1"),
        ({"direction": {"max_reversal": -1}}, "from 0 up"),
        ({"leakage": {"max_r2": float("nan")}}, "finite number"),
        ({"leakage": {"max_r2": "0.9"}}, "finite number"),
        ({"leakage": 0.9}, "maps each check's name"),
        ([], "maps each check's name"),
    ],
)
def test_invalid_threshold_is_refused(thresholds, phrase):
    with pytest.raises(ValueError, match=phrase):
        create_sound_explainer().audit(checks=["adds_up"], thresholds=thresholds)


def test_audit_states_only_the_thresholds_that_differ():
    def check_limits(analysis, thresholds):
        return Finding("pass", "Text.", figure=thresholds["low"], threshold=thresholds["high"])

    check = Check("policy", "Is it met?", check_limits, thresholds={"low": 1, "high": 2})
    audit = create_sound_explainer().audit(
        checks=[check], thresholds={"policy": {"low": 1, "high": 3}}
    )
    assert (audit.findings[0].figure, audit.findings[0].threshold) == (1, 3)
    expected = {"check": "policy", "name": "high", "value": 3, "default": 2, "description": ""}
    assert json.loads(audit.to_json())["changed_thresholds"] == [expected]
    for text in repr(audit), audit._repr_html_():
        assert "policy.high was changed from 2 to 3" in text and "policy.low" not in text


def test_page_states_and_follows_changed_thresholds(tmp_path):
    table, target = create_loans(600)
    model = LogisticRegression(class_weight={0: 1, 1: 3}, max_iter=500).fit(table, target)
    explainer, options = Explainer(model, table, target), {"top": 1, "cases": False}
    thresholds = {"model_quality": {"max_level_ratio": 9}}
    changed = Page(explainer.report(tmp_path / "page.html", thresholds=thresholds, **options)).text
    assert "one threshold was changed from the default" in changed.partition("Gini")[0]
    assert re.search(r"model_quality.max_level_ratio Error of the mean [^.]* 1\.2 9 ", changed)
    assert "predicts too high" not in changed and "its average prediction is" in changed
    default = explainer.narrative()
    assert "predicts too high" in default and "threshold" not in default


def test_commands_take_thresholds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, target = create_loans(400)
    table.assign(default=target).to_csv("loans.csv", index=False)

    def run_command(line):
        command, *options = line.split()
        return CliRunner().invoke(main, [command, "loans.csv", "--target", "default", *options])

    audit = "audit --check leakage --json --fail-on warn"
    assert run_command(audit).exit_code == 0
    result = run_command(f"{audit} --threshold leakage.max_accuracy=0.55")
    assert (result.exit_code, json.loads(result.stdout)["findings"][0]["threshold"]) == (3, 0.55)
    assert run_command("report --top 1 --no-cases --threshold leakage.max_r2=0.9").exit_code == 0
    assert "leakage.max_r2" in Page("whyso-report.html").text
    for text, phrase in ("max_r2=0.9", "CHECK.NAME=VALUE"), ("leakage.r2=1", "no threshold 'r2'"):
        result = run_command(f"report --threshold {text}")
        assert result.exit_code == 2 and phrase in result.output


def test_manual_lists_every_threshold_with_its_default():
    rows = re.findall(
        r"^\| `(\w+)\.(\w+)` \| ([^ ]+) \|", PAGES["audit.md"].read_text("utf-8"), re.M
    )
    assert {(check, name): float(default) for check, name, default in rows} == {
        (check.name, name): threshold.default
        for check in CHECKS.values()
        for name, threshold in check.get_thresholds().items()
    }
