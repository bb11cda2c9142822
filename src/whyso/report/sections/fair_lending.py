"""The section on protected attributes: direct use, impact ratios, errors and proxies."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import astuple
from functools import partial

import numpy as np
import pandas as pd

from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.decisions.group_gap import findings
from whyso.plots import group_gap as plots
from whyso.report.data import ReportData
from whyso.report.fair_lending import Comparison, Contribution, ProtectedAttribute
from whyso.report.narrative import fair_lending as sentences
from whyso.report.page import BADGES, Card, Chart, Notice, SectionContent, TableBlock
from whyso.report.workbook import Sheet
from whyso.text.format import format_number, format_rate


def build_fair_lending(data: ReportData) -> SectionContent | None:
    """Return a notice, charts and tables for each protected attribute; None without any."""
    if not data.protected:
        return None
    notices, cards, tables, sheets = [], list[Card](), list[TableBlock](), []
    for attribute in data.protected:
        heading, *details = sentences.describe_inputs(attribute)
        paragraphs = list(filter(None, [" ".join(details), sentences.describe_groups(attribute)]))
        if attribute.inputs:
            notices.append(Notice("warn", BADGES["warn"], heading.removesuffix("."), paragraphs))
        else:
            notices.append(Notice("skipped", "Note", heading.removesuffix("."), paragraphs))
        if (comparison := attribute.comparison) is not None:
            cards += _build_cards(data, attribute, comparison)
            tables += _build_tables(data, attribute, comparison)
            parts = pd.DataFrame(list(comparison.contributions), columns=list(Contribution._fields))
            description = f"The largest parts of the gap of {comparison.names[comparison.focus]}"
            if not data.audit.find_failures("values"):
                sheets.append(Sheet(f"Gap by {attribute.label}", description, parts))
    paragraphs = [f"{sentences.introduce_section(data)} {sentences.describe_limits(data)}"]
    return SectionContent("Fair lending", paragraphs, cards, (), tables, notices, sheets=sheets)


def _build_cards(
    data: ReportData, attribute: ProtectedAttribute, comparison: Comparison
) -> Iterator[Card]:
    names, baseline = comparison.names, comparison.names[comparison.baseline]
    stacked = {key: np.array(astuple(rates)) for key, rates in comparison.rates.items()}
    if text := sentences.describe_impact(comparison):
        ratios = stacked["adverse_impact_ratio"]
        plot = partial(plots.draw_impact_ratios, names, ratios, baseline, findings.CUSTOMARY_RATIO)
        plot = partial(plot, weighted_ratios=comparison.weighted_impact_ratio)
        chart = Chart(f"Each group’s adverse impact ratio. {text}", plot)
        yield Card(f"Approvals by {attribute.label}", [text], [chart])
    if text := sentences.describe_errors(data, attribute, comparison):
        charts = []
        if "false_declines" in stacked:
            errors = stacked["false_declines"], stacked["false_approvals"]
            notes = [plots.PROBABILITY_NOTE] * attribute.has_probabilities
            plot = partial(plots.draw_error_rates, names, *errors, notes=notes)
            charts = [Chart(f"Each group’s error rates. {text}", plot)]
        yield Card(f"Errors by {attribute.label}", [text], charts)
    text, charts = sentences.describe_gap(data, attribute, comparison), []
    if comparison.contributions and not data.audit.find_failures("values"):
        labels, values, stderr, is_proxy = zip(*comparison.contributions, strict=True)
        plot = partial(
            plots.draw_gap_decomposition,
            labels,
            np.array(values),
            None if None in stderr else np.array(stderr),
            np.array(is_proxy, bool),
            comparison.other_contributions,
            f"Gap of {names[comparison.focus]} from {baseline}, in {attribute.unit}",
            ["± is one standard error."] * (None not in stderr),
            has_probabilities=attribute.has_probabilities,
        )
        charts = [Chart(f"The gap in score, by feature. {text}", plot)]
    paragraphs = [text, sentences.describe_proxies(attribute, comparison)]
    yield Card(f"What accounts for the gap by {attribute.label}", paragraphs, charts)


def _build_tables(
    data: ReportData, attribute: ProtectedAttribute, comparison: Comparison
) -> Iterator[TableBlock]:
    frame = comparison.to_frame()

    def format_error(error: float) -> str:
        return format_number(error * (100 if data.formatter.is_percent else 1), 2, signed=True)

    def format_cells(key: str, format_value: Callable[[float], str]) -> list[str]:
        cells = []
        for code, (value, low, high) in enumerate(
            zip(*astuple(comparison.rates[key]), strict=True)
        ):
            if code == comparison.baseline and key in ("adverse_impact_ratio", "predictability"):
                cells.append("baseline")
            elif np.isfinite(low + high) and key != "declined":
                cells.append(f"{format_value(value)} ({format_value(low)} to {format_value(high)})")
            else:
                cells.append(format_value(value) if np.isfinite(value) else "–")
        return cells

    def build_table(
        caption: str,
        leading: dict[str, list[str]],
        columns: dict[str, tuple[str, Callable[[float], str]]],
    ) -> TableBlock:
        keys = [key for key in columns if key in comparison.rates]
        named = [(attribute.label, comparison.names), *leading.items()]
        named += [(columns[key][0], format_cells(key, columns[key][1])) for key in keys]
        header, values = zip(*named, strict=True)
        numbers = [f"{key}{suffix}" for key in keys for suffix in ("", "_low", "_high")]
        numbers = ["group", *(["rows", "gap"] if leading else []), *numbers]
        return TableBlock(caption, header, list(zip(*values, strict=True)), frame=frame[numbers])

    yield build_table(
        f"Groups by {attribute.label}, with 95% intervals",
        {
            "Rows": [f"{count:,}" for count in comparison.row_counts],
            "Gap in score": [format_number(gap, signed=True) for gap in comparison.gaps],
        },
        {
            "declined": ("Declined", format_rate),
            "adverse_impact_ratio": ("Adverse impact ratio", findings.format_ratio),
            "predictability": ("Told from the baseline (AUC)", "{:.2f}".format),
        },
    )
    errors: dict[str, tuple[str, Callable[[float], str]]] = {
        "false_declines": (plots.ERROR_LABELS[0], format_rate),
        "false_approvals": (plots.ERROR_LABELS[1], format_rate),
        "calibration_error": (
            f"Predicted minus observed{data.formatter.exposure_suffix}"
            + " (points)" * data.formatter.is_percent,
            format_error,
        ),
    }
    if errors.keys() & comparison.rates.keys():
        sample = "the holdout" if comparison.judged_sample == "holdout" else "the reference rows"
        caption = f"Errors by {attribute.label} on {sample}, with 95% intervals"
        has_dash = frame.filter(items=list(errors)).isna().any(axis=None)
        legend = f"; a dash is for under {MIN_GROUP_ROWS} rows" if has_dash else ""
        yield build_table(caption + legend, {}, errors)
