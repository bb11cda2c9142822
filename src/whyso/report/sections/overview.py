"""The first screen."""

from __future__ import annotations

from whyso.report.data import SUMMARY_FEATURE_COUNT, ReportData
from whyso.report.findings import Feature
from whyso.report.narrative import effects, fair_lending, summary, trust
from whyso.report.page import BADGES, Bar, Notice, SectionContent
from whyso.text.format import format_count, format_percent
from whyso.text.layout import shorten_text
from whyso.text.prose import format_count_word

_MAX_CONCERNS = 4
_DRIFT_SENTENCES = {
    "warn": "The new rows call for caution: see Drift, below. The audit does not cover them.",
    "fail": "The new rows fail monitoring: see Drift, below. The audit does not cover them.",
}


def build_summary(data: ReportData) -> SectionContent:
    """Return the summary, a bar for each top feature, and the audit's verdict."""
    concerns, status = trust.list_actions(data), data.audit.status
    if len(concerns) > _MAX_CONCERNS:
        count = format_count_word(len(concerns) - _MAX_CONCERNS + 1)
        concerns[_MAX_CONCERNS - 1 :] = [f"The audit’s findings, below, list {count} more."]
    badge = "Audit: not tested" if status == "skipped" else f"Audit: {BADGES[status].lower()}"
    headline = trust.describe_headline(data)
    verdict = Notice(status, badge, headline, [trust.describe_tally(data)], concerns)
    top = [] if data.audit.find_failures("values") else data.features[:SUMMARY_FEATURE_COUNT]
    bars = [_build_bar(data, feature) for feature in top]
    if top and (other_count := data.contributing_count - len(top)):
        other_share = max(1 - sum(feature.share for feature in top), 1e-9)
        bars.append(Bar(format_count(other_count, "other feature"), 0, format_percent(other_share)))
    paragraphs = summary.summarize_model(data)
    paragraphs += filter(None, [fair_lending.summarize_attributes(data)])
    if data.drift is not None and data.drift.raised:  # the audit does not see the new rows
        paragraphs.append(_DRIFT_SENTENCES[data.drift.status])
    return SectionContent("In brief", paragraphs, verdict=verdict, bars=bars)


def _build_bar(data: ReportData, feature: Feature) -> Bar:
    remark = effects.describe_direction(data, feature)
    if feature in data.audit.find_leaks():
        remark = "May give away the outcome"
    elif data.audit.find_by_code("identifier", feature=feature):
        remark = "Identifies customers or rows"
    length = feature.share / data.features[0].share
    return Bar(shorten_text(feature.label, 48), length, format_percent(feature.share), remark)
