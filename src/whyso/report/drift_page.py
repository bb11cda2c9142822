"""Drift as one HTML page, with the verdict first, or as a section of another page."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whyso.audit.finding import Finding
from whyso.io.atomic_write import write_text_atomically
from whyso.monitoring import plotting
from whyso.monitoring.compute import SIGNIFICANCE
from whyso.monitoring.input_findings import FAULT_EFFECTS, SHIFT_EFFECTS
from whyso.monitoring.output_findings import PSI_LIMITS
from whyso.monitoring.result import DriftResult
from whyso.report.drift_blocks import (
    FAULT_LABELS,
    INPUT_LABELS,
    MAX_FEATURE_ROWS,
    create_signed_format,
    create_table,
    list_input_findings,
    select_finding_period,
    select_main_output,
)
from whyso.report.drift_document import (
    build_drift_document,
    find_named_features,
    get_public_labels,
    is_describable,
    redact_drift,
)
from whyso.report.drift_sections import build_declines, build_outcomes, build_periods
from whyso.report.page import (
    BADGES,
    Card,
    Chart,
    Notice,
    SectionContent,
    TableBlock,
    write_page,
)
from whyso.report.page_path import validate_page_path
from whyso.results.json_values import format_json
from whyso.stats.bootstrap import Z_95
from whyso.text.format import format_count, format_number, format_percent, join_words
from whyso.text.prose import format_metric, format_name

MAX_FINDINGS, MAX_FEATURE_CARDS = 8, 6
_VERDICTS = (
    (
        FAULT_LABELS,
        "Some inputs no longer arrive as they did. Check their feed before using scores.",
    ),
    (
        ("performance_drop", "no_skill", "calibration_drift"),
        "Outcomes depart from the predictions. Review the model.",
    ),
    (("feature_shift",), "The population has moved. Confirm that the model still suits it."),
    (("score_shift", "decline_rate", "reason_shift"), "The model’s results have changed."),
)


def write_drift(drift: DriftResult, path: str | PathLike[str], title: str | None) -> Path:
    """Write the page, or JSON if `path` ends in ".json", and return its path."""
    destination = validate_page_path(path)
    if destination.suffix.lower() == ".json":
        document = format_json(build_drift_document(drift))
        write_text_atomically(destination, document + "\n")
        return destination
    shown = redact_drift(drift)
    sections = [SectionContent("Verdict", _describe_scope(drift), notices=_build_verdict(drift))]
    if is_describable(drift):
        builders = _build_scores, _build_features, build_declines, build_outcomes, build_periods
        sections += filter(None, (build(shown) for build in builders))
    sections.append(_build_method(drift))
    return write_page(destination, "Model monitoring", title or "Have the rows drifted?", sections)


def build_drift_section(drift: DriftResult) -> SectionContent:
    """Return one section for another page: the verdict, the shift by feature and the tables."""
    section = SectionContent("Drift", _describe_scope(drift), notices=_build_verdict(drift))
    if not is_describable(drift):
        return section
    shown = redact_drift(drift)
    scores, features, periods = _build_scores(shown), _build_features(shown), build_periods(shown)
    return section._replace(
        cards=[*(scores.cards[:1] if scores else []), *features.cards[:2]],
        tables=[*features.tables, *(periods.tables if periods else [])],
    )


def _describe_scope(drift: DriftResult) -> list[str]:
    rows = format_count(drift.row_count, "new row")
    text = f"This compares {rows} with {format_count(drift.reference_rows, 'reference row')}."
    if len(drift.by_period) > 1:
        labels = [format_name(key) for key, part in drift.by_period.items() if is_describable(part)]
        span = f", from {labels[0]} to {labels[-1]}" if len(labels) == len(drift.by_period) else ""
        text += (
            f" They fall in {len(drift.by_period)} periods{span}, and each period is judged alone. "
            f"The last one {_describe_status(list(drift.by_period.values())[-1])}."
        )
    return [text]


def _describe_status(drift: DriftResult) -> str:
    statuses = {"fail": "fails", "warn": "calls for caution", "pass": "passes"}
    return statuses.get(drift.status, "has too few rows to be judged")


def _build_verdict(drift: DriftResult) -> list[Notice]:
    """Return a notice for each kind of raised finding, the most severe first; else one notice."""
    ranked, last_period = [], next(reversed(list(drift.by_period)), None)
    for codes, heading in _VERDICTS:
        if findings := [finding for finding in drift.raised if finding.code in codes]:
            items = [finding.message for finding in findings]
            if (excess := len(items) - MAX_FINDINGS) > 0:
                items[MAX_FINDINGS:] = [f"The JSON report has {excess:,} more."]
            status = findings[0].status
            is_past = all(
                last_period not in f.details.get("periods", [last_period]) for f in findings
            )
            rank = status != "fail", is_past
            ranked.append((rank, Notice(status, BADGES[status], heading, items=items)))
    notices = [notice for _, notice in sorted(ranked, key=itemgetter(0))]
    for finding in (finding for finding in drift.findings if not finding.is_raised):
        heading = "No material drift was found." if finding.status == "pass" else "Not judged."
        notices.append(Notice(finding.status, BADGES[finding.status], heading, [finding.message]))
    return notices


def _build_scores(drift: DriftResult) -> SectionContent | None:
    if not drift.scored_rows:
        return None
    main, note = select_main_output(drift)
    cards = []
    if len(main.by_period) > 1:
        label, last = list(main.by_period.items())[-1]
        summary = (
            "The shift in mean score from the reference, with the parts of the features that "
            f"account for most of it. In {format_name(label)} the score’s PSI is "
            f"{last.score_psi:.2f}."
        )
        chart = Chart(summary, partial(plotting.plot_period_shifts, main))
        cards.append(Card("The shift in each period", [summary], [chart]))
        if last.scored_rows:
            cards.append(_build_shift_card(last, f"Why the scores moved in {format_name(label)}"))
    heading = "Why the scores moved" + ", in all periods together" * (len(main.by_period) > 1)
    cards.append(_build_shift_card(main, heading))
    summary = (
        f"The PSI is {main.score_psi:.3f}, where chance alone gives about {main.chance_psi:.3f}. "
        f"The customary limits are {PSI_LIMITS[0]:g} and {PSI_LIMITS[1]:g}."
    )
    heading = "The scores’ distribution" + ", in all periods together" * (len(main.by_period) > 1)
    cards.append(Card(heading, [summary], [Chart(summary, partial(plotting.plot_scores, main))]))
    return SectionContent("Scores", [note], cards)


def _build_shift_card(drift: DriftResult, heading: str) -> Card:
    before, shift = drift.reference_score, drift.score_shift
    digits = 3 + (abs(shift) < 0.01 * abs(before))
    summary = (
        f"The mean {drift.unit} went from {format_number(before, digits)} to "
        f"{format_number(before + shift, digits)}. The change is "
        f"{abs(shift) / drift.score_std:.2f} of the scores’ standard deviation."
    )
    if abs(shift) < Z_95 * drift.score_shift_stderr:
        summary += " That is within chance."
    method = (
        "Each bar is the change in a feature’s mean Shapley value, and the bars add up to the "
        "whole."
    )
    if drift.stderr is not None:
        method += f" They are estimated from {format_count(drift.explained_rows, 'row')}."
    plot = partial(
        plotting.plot_shift, drift, plotting.MAX_FEATURES, is_named=find_named_features(drift)
    )
    return Card(heading, [summary, method], [Chart(summary, plot)])


def _build_features(drift: DriftResult) -> SectionContent:
    findings, labels = list_input_findings(drift), get_public_labels(drift)
    is_named = find_named_features(drift)
    ranks = {name: rank for rank, name in enumerate(findings)}
    order = [int(j) for j in drift.rank_features() if is_named[j]]
    order.sort(key=lambda j: ranks.get(drift.features[j], len(ranks)))
    shown = order[: max(MAX_FEATURE_ROWS, len(findings))]
    paragraphs = [
        "A feature’s PSI says how much its values changed. Its effect says how much that matters: "
        "how far its contributions moved, up or down, in standard deviations of the score."
    ]
    is_harmless = (drift.feature_psi >= PSI_LIMITS[1]) & (drift.effects < FAULT_EFFECTS[0])
    if harmless := [format_name(labels[j]) for j in order[len(findings) :] if is_harmless[j]]:
        paragraphs[0] += (
            f" A large PSI with little effect is harmless, as for {join_words(harmless)}."
        )
    if omitted_count := len(labels) - len(shown):
        omitted = format_count(omitted_count, "feature")
        paragraphs[0] += f" The table leaves out {omitted} with little or no effect."
    cards = list(_iter_feature_cards(drift, findings))[:MAX_FEATURE_CARDS]
    return SectionContent("Features", paragraphs, cards, tables=[_tabulate_features(drift, shown)])


def _tabulate_features(drift: DriftResult, indices: list[int]) -> TableBlock:
    findings, labels = list_input_findings(drift), get_public_labels(drift)
    names, values = [drift.features[j] for j in indices], select_main_output(drift)[0].values
    columns: dict[str, Any] = {"Feature": [labels[j] for j in indices]}
    columns |= {"Effect": drift.effects[indices], "PSI": drift.feature_psi[indices]}
    columns["Part of the shift"] = values[indices]
    missing = drift.bins[drift.bins["kind"] == "missing"]
    for heading, key in (("Missing before", "reference"), ("Missing now", "new"))[
        : 2 * len(missing)
    ]:
        rates = dict(sorted(zip(missing["feature"], missing[key], strict=True), key=itemgetter(1)))
        columns[heading] = [rates.get(name, np.nan) for name in names]
    caption = "Features, by their findings and their effect on the scores"
    if len(drift.by_period) > 1:
        label, last = list(drift.by_period.items())[-1]
        columns |= {"Last effect": last.effects[indices], "Last PSI": last.feature_psi[indices]}
        caption += f": all periods together, and last {format_name(label)}"
    columns["Finding"] = [
        ", ".join(dict.fromkeys(INPUT_LABELS[f.code] for f in findings.get(name, ()))) or None
        for name in names
    ]
    formats: dict[str, Any] = dict.fromkeys(
        ["Effect", "PSI", "Last effect", "Last PSI"], format_metric
    )
    formats |= dict.fromkeys(["Missing before", "Missing now"], format_percent)
    formats["Part of the shift"] = create_signed_format(values)
    return create_table(caption, pd.DataFrame(columns), formats)


def _iter_feature_cards(
    drift: DriftResult, findings: Mapping[Hashable, Sequence[Finding]]
) -> Iterator[Card]:
    labels = dict(zip(drift.features, get_public_labels(drift), strict=True))
    for name, (finding, *others) in findings.items():
        source, when = select_finding_period(drift, finding)
        bins = source.bins[[feature == name for feature in source.bins["feature"]]]
        if len(bins):
            plot = partial(
                plotting.plot_bins, plotting.select_shifted_column(bins), plotting.MAX_BINS
            )
            heading = format_name(labels[name]) + when
            messages = [f.message for f in (finding, *others)]
            yield Card(heading, messages, [Chart(finding.message, plot)])


def _build_method(drift: DriftResult) -> SectionContent:
    explained = (
        "all" if drift.explained_rows == drift.scored_rows else f"a random {drift.explained_rows:,}"
    )
    facts = {
        "Rows": (
            f"Every row is counted in the features’ PSI, and {drift.scored_rows:,} have a score. "
            f"Shapley values are of {explained} of those."
        ),
        "PSI": (
            "Σ (new − old) · ln(new / old), over the reference’s deciles or levels, with special "
            "codes, new levels and missing values as further bins. An empty bin counts as 0.01%."
        ),
        "Findings": (
            "A feature is raised if its values changed beyond chance and its effect, less what "
            f"chance gives, is at least {SHIFT_EFFECTS[0]:g}; or {FAULT_EFFECTS[0]:g} for a fault "
            f"in its feed. It fails from {SHIFT_EFFECTS[1]:g}, or {FAULT_EFFECTS[1]:g} for a "
            "fault."
        ),
        "Chance": (
            f"Each kind of test has a false alarm rate of at most {SIGNIFICANCE:.1%} over all "
            "features and periods, if rows are independent."
        ),
        "Privacy": (
            "An unused column is named only if it is swapped with a used one. Identifiers’ values "
            "are not shown, and nor is a value or a period that has under "
            f"{drift.disclosure.min_group_rows} rows."
        ),
    }
    return SectionContent("Method", facts=list(facts.items()))
