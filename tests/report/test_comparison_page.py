"""The page and the JSON of a comparison of two models."""

import base64
import json
import re

import numpy as np
import pandas as pd
import pytest
from comparison_cases import RULE, X, Y, compare_on_holdout, create_explainer
from sklearn.linear_model import LogisticRegression

import whyso
from whyso.report.comparison_page import build_comparison_section, build_comparison_sections


def read_page(path):
    """Return the page's text, with that of its charts."""
    decode = lambda match: base64.b64decode(match[1]).decode()  # noqa: E731
    return re.sub(r"base64,([\w+/=]+)", decode, path.read_text("utf-8"))


def test_json_holds_the_results_figures_and_a_stored_result_writes_the_same(tmp_path):
    result = compare_on_holdout()
    text = result.report(tmp_path / "a.json").read_text("utf-8")
    document = json.loads(text)
    assert (document["version"], document["verdict"], document["sample"]) == (
        1,
        "better",
        "holdout",
    )
    for name in "performance", "swap_set":
        pd.testing.assert_frame_equal(pd.DataFrame(document[name]), getattr(result, name))
    assert [cause["feature"] for cause in document["causes"]] == result.causes.index.tolist()
    assert document["reason_changes"]["changed"] == pytest.approx(
        result.reason_changes["changed"].mean()
    )
    stored = whyso.load_result(whyso.save_result(result, tmp_path / "a.whyso"))
    assert stored.report(tmp_path / "b.json").read_text("utf-8") == text
    assert repr(stored) == repr(result) and stored.by_row.equals(result.by_row)


def test_one_section_holds_every_table_with_its_frame():
    result = compare_on_holdout()
    section, sections = build_comparison_section(result), build_comparison_sections(result)
    assert len(section.tables) == sum(len(s.tables) for s in sections) == 5
    assert all(len(table.frame) == len(table.rows) for table in section.tables)
    assert section.notices[0].status == sections[0].verdict.status == "pass"


def test_nothing_private_is_written_and_text_stays_text(tmp_path):
    table = X.assign(**{"unused_secret": 0.0, "email_ann@bank.example": (X.d > 1) * 1.0})
    table = table.rename(columns={"a": "<b>a</b>"}).set_axis([f"LOAN{k}" for k in X.index])
    models = [LogisticRegression(C=strength).fit(table, Y) for strength in (0.3, 1)]
    explainers = whyso.Explainer(models[0], table, Y.to_numpy()), whyso.Explainer(models[1], table)
    result = whyso.compare(*explainers, **RULE, names=("<i>old", "new"))
    assert 0 < result.swap_set["row_count"][1:3].min() < 5
    page, document = (read_page(result.report(tmp_path / name)) for name in ("a.html", "a.json"))
    for text in page, document:
        assert (
            not re.search("unused_secret|bank.example|LOAN", text) and "identifier flag 1" in text
        )
    assert "&lt;b&gt;a" in page and "<b>" not in page and "<i>" not in page
    for name in "swap_set", "migration":
        cells = pd.DataFrame(json.loads(document)[name])
        assert np.array_equal(cells["outcome_rate"].isna(), cells["row_count"] < 5)


def test_different_rows_get_a_warning_and_no_paired_section(tmp_path):
    later = create_explainer("linear", data=X.assign(a=X.a + 1))
    result = whyso.compare(create_explainer("linear"), later, **RULE)
    sections = build_comparison_sections(result)
    assert [section.anchor for section in sections] == ["summary", "rows", "importance", "method"]
    assert sections[0].verdict.status == "warn"
    assert "detect_drift" in read_page(result.report(tmp_path / "a.html"))
    with pytest.raises(ValueError, match="needs `swap_set`"):
        result.plot(kind="swap_set")


@pytest.mark.parametrize("cutoff", [0, 1])
def test_a_model_against_itself_without_outcomes_is_drawn(cutoff, tmp_path):
    explainer = create_explainer("linear", target=None)
    result = whyso.compare(explainer, explainer, adverse=1, cutoff=cutoff)
    assert "No decision changes" in repr(result) and "the same scores" in repr(result)
    assert result.report(tmp_path / "a.xlsx").exists()
    assert all(result.plot(kind=kind).figure for kind in ("causes", "swap_set", "reasons"))
