"""The report's sections for a comparison and for drift."""

import json

import pytest
from drift_cases import RULE, create_accounts, get_explainer
from report_cases import Page

import whyso


def test_a_report_takes_a_comparison_and_drift(tmp_path):
    explainer, rows = get_explainer(), create_accounts(2000, 5)[0]
    drift = explainer.detect_drift(rows.assign(limit=rows["limit"] / 1000), **RULE)
    comparison = whyso.compare(explainer, explainer, **RULE, max_rows=200)
    options = {"top": 1, "cases": False, "max_rows": 200, "checks": ["model_quality"]}
    options |= {"drift": drift, "comparison": comparison}
    path = explainer.report(tmp_path / "page.html", **options)
    first_screen, _, others = Page(path).text.partition("What drives it")
    assert "The new rows fail monitoring" in first_screen
    assert drift.raised[0].message in others and "The swap set" in others
    document = json.loads(explainer.report(tmp_path / "a.json", **options).read_text("utf-8"))
    assert document["drift"] == json.loads(drift.report(tmp_path / "b.json").read_text("utf-8"))
    assert document["comparison"]["verdict"] == comparison.verdict


@pytest.mark.parametrize("argument", ["comparison", "drift"])
def test_another_kind_of_result_is_refused(argument, tmp_path):
    with pytest.raises(TypeError, match=f"`{argument}` must be the result"):
        get_explainer().report(tmp_path / "page.html", **{argument: get_explainer()})
