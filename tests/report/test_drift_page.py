"""The drift page and its JSON: what they show, and what they must not."""

import json

import numpy as np
import pandas as pd
import pytest
from drift_cases import RULE, create_accounts, get_explainer
from plot_assertions import assert_valid_layout, get_plot_text
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whyso
from whyso.report import drift_page


@pytest.fixture(scope="module")
def drift():
    rows, target = create_accounts(1200, 3)
    rows.loc[900:, "limit"] /= 1000
    return get_explainer().detect_drift(rows, target, rows.index // 300 + 1, **RULE)


def collect_sections(drift, monkeypatch, tmp_path):
    sections = []
    monkeypatch.setattr(drift_page, "write_page", lambda *arguments: sections.extend(arguments[-1]))
    drift.report(tmp_path / "drift.html")
    return sections


def test_charts_are_legible_and_every_table_has_its_frame(drift, monkeypatch, tmp_path):
    sections = collect_sections(drift, monkeypatch, tmp_path)
    headings = ["Verdict", "Scores", "Features", "Declines", "Outcomes", "Periods", "Method"]
    assert [section.heading for section in sections] == headings
    assert sections[0].notices[0].status == "fail"
    assert all(table.frame is not None for section in sections for table in section.tables)
    for card in (
        sections[1].cards[0],
        sections[1].cards[1],
        sections[2].cards[0],
    ):  # one of each kind
        assert_valid_layout(card.charts[0].plot())
    assert drift_page.build_drift_section(drift).tables[0].rows[0][0] == "limit"


def test_plots_show_the_results_figures(drift):
    widths = [bar.get_width() for bar in drift.plot(top=2).patches]
    assert widths[0] == drift.values[0] and widths[-1] == pytest.approx(drift.score_shift)
    assert "10% → 100%" in get_plot_text(drift.by_period[4].plot(feature="limit"))
    with pytest.raises(ValueError, match="Did you mean 'limit'"):
        drift.plot(feature="limt")


def test_json_holds_the_results_figures(drift, tmp_path):
    document = json.loads(drift.report(tmp_path / "drift.json").read_text("utf-8"))
    assert sum(feature["value"] for feature in document["features"]) == pytest.approx(
        drift.score_shift
    )
    assert [period["status"] for period in document["periods"]] == ["pass"] * 3 + ["fail"]
    assert document["periods"][3]["decline_rate"] == drift.by_period[4].decline_rate


def test_no_identifier_unused_column_rare_value_or_tiny_period_is_shown(monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "email": [f"user{k % 40 + k // 200 * 100}@bank.example" for k in range(400)],
            "town": ["Rarehamlet"] * 2
            + ["Oslo", "Köln"] * 99
            + ["Newtown"] * 198
            + ["Tinyville"] * 2,
            "diagnosis": np.repeat(["secret-a", "secret-b"], 200),
        }
    )
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["email", "town"]))
    target = rng.normal(size=40)[np.arange(200) % 40] + (frame["town"][:200] == "Oslo")
    model = make_pipeline(encoder, Ridge()).fit(frame[:200], target)
    periods = np.array(["alone"] + ["rest"] * 199)
    drift = whyso.Explainer(model, frame[:200], threads=1).detect_drift(frame[200:], period=periods)
    assert {finding.features[0] for finding in drift.raised} >= {"email", "town"}
    sections = collect_sections(drift, monkeypatch, tmp_path)
    texts = [get_plot_text(card.charts[0].plot()) for section in sections for card in section.cards]
    texts += [str(table.rows) for section in sections for table in section.tables]
    texts += [str(sections[0].notices), drift.report(tmp_path / "drift.json").read_text("utf-8")]
    text = " ".join(texts)
    assert "Newtown" in text and "Oslo" in text
    for secret in "@bank", "diagnosis", "secret", "Rarehamlet", "Tinyville", "alone":
        assert secret not in text
