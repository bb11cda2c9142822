"""A comparison of two models as a page, as a section of the report, or as JSON.

All three show only totals: no row, no feature that neither model uses, and no outcome rate of fewer
than `MIN_GROUP_ROWS` rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from whyso.audit.finding import Status
from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.io.atomic_write import write_text_atomically
from whyso.report.page import (
    Bar,
    Card,
    Chart,
    Notice,
    SectionContent,
    TableBlock,
    write_page,
)
from whyso.report.page_path import validate_page_path
from whyso.report.workbook import Sheet
from whyso.results.json_values import format_json, to_json_value
from whyso.runtime.version import VERSION
from whyso.text.format import format_count, format_number, format_percent, format_rate
from whyso.text.layout import format_aligned_number
from whyso.text.prose import capitalize_first, format_name, join_sentences
from whyso.validation.model_comparison import plotting, summary
from whyso.validation.model_comparison.pairing import ROLES
from whyso.validation.model_comparison.result import ModelComparisonResult

JSON_VERSION = 1
MAX_BARS, MAX_TABLE_FEATURES = 6, 10
_TITLES = "What changes if the challenger replaces the champion", "Each model on its own rows"
_BADGES: dict[str, tuple[Status, str]] = {
    "better": ("pass", "Better"),
    "worse": ("fail", "Worse"),
    "mixed": ("warn", "Mixed"),
    "undecided": ("skipped", "Undecided"),
    "skipped": ("skipped", "Not compared"),
}


def write_comparison(
    result: ModelComparisonResult, path: str | PathLike[str], title: str | None
) -> Path:
    """Write the page atomically, or its data if `path` ends in .json, and return its path."""
    destination = validate_page_path(path)
    title = title or _TITLES[result.sample is None]
    if destination.suffix.lower() == ".json":
        document = {"version": JSON_VERSION, "title": title, **convert_comparison(result)}
        write_text_atomically(destination, format_json(document) + "\n")
        return destination
    subtitle = f"Comparison of {summary.format_title(result)}"
    return write_page(destination, subtitle, title, build_comparison_sections(result))


def convert_comparison(result: ModelComparisonResult) -> dict[str, Any]:
    """Return the page's data as JSON values. Fields are listed, so that none is added unseen."""
    changes, difference = result.reason_changes, result.score_difference
    fields = (
        "verdict skip_reason sample row_count is_holdout_repeated outcome_kind explained_sample"
    )
    fields += " explained_row_count caveats"
    tables = "populations performance swap_set approvals migration causes reason_frequencies"
    agreement_fields = "top top_overlap rank_agreement sign_agreement rank_correlation cosine"
    document: dict[str, Any] = {
        "headline": summary.get_headline(result),
        "models": {
            role: {
                "name": result.display_names[side],
                "type": result.model_names[side],
                "prediction_unit": result.prediction_units[side],
                "rule": result.rules and result.rules[side],
            }
            for side, role in enumerate(ROLES)
        },
        **{name: getattr(result, name) for name in fields.split()},
        **{name: _convert_table(_filter_table(result, name)) for name in tables.split()},
        "score_difference": None
        if difference is None
        else {
            name: getattr(difference, name)
            for name in ("unit", "scale", "outputs", "base", "exact")
        },
        "reason_changes": None
        if changes is None
        else {"row_count": len(changes), **summary.sum_reason_changes(changes)},
        "agreement": {name: getattr(result, name) for name in agreement_fields.split()}
        | {"importance": _convert_table(summary.tabulate_importance(result))},
    }
    return dict(to_json_value(document))


def _convert_table(table: pd.DataFrame | None) -> Any:
    return None if table is None else _flatten_index(table).to_dict("records")


def _flatten_index(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index(drop=table.index.name is None)


def _filter_table(result: ModelComparisonResult, name: str) -> Any:
    """Return the result's table `name` without what is private; None if it has none."""
    table = getattr(result, name)
    if table is None:
        return None
    if name in ("causes", "reason_frequencies"):
        table = summary.mask_features(
            result, table[table["share"] > 0] if name == "causes" else table
        )
    if "outcome_rate" in table:
        table = table.copy()
        table.loc[table["outcome_count"] < MIN_GROUP_ROWS, ["outcome_rate", "low", "high"]] = np.nan
    return table


def build_comparison_sections(result: ModelComparisonResult) -> list[SectionContent]:
    """Return the sections of the comparison's own page, of which the first has the verdict."""
    builders = {
        "summary": _build_summary,
        "rows": _build_populations,
        "performance": _build_performance,
        "decisions": _build_decisions,
        "bands": _build_migration,
        "causes": _build_causes,
        "reasons": _build_reasons,
        "importance": _build_importance,
        "method": _build_method,
    }
    sections = ((name, build(result)) for name, build in builders.items())
    return [section._replace(anchor=name) for name, section in sections if section]


def build_comparison_section(result: ModelComparisonResult, role_text: str = "") -> SectionContent:
    """Return the whole comparison as one section, for a page that has its own verdict.

    `role_text` says which of the two models that page describes.
    """
    _, *sections, method = build_comparison_sections(result)
    notice = _build_verdict(result)
    return SectionContent(
        "Champion and challenger",
        [
            join_sentences(f"This compares {summary.format_title(result)}.", role_text),
            *result.caveats,
        ],
        cards=[card for section in sections for card in section.cards],
        tables=[table for section in sections for table in section.tables],
        facts=[fact for fact in method.facts if fact[0] != "Written by"],
        notices=[notice._replace(items=[*notice.items, *summary.describe_populations(result)])],
        anchor="comparison",
        sheets=[sheet for section in sections for sheet in section.sheets],
    )


def _build_verdict(result: ModelComparisonResult) -> Notice:
    status, badge = _BADGES[result.verdict]
    if result.sample is None:
        return Notice(
            "warn", badge, summary.get_headline(result), [summary.describe_verdict(result)]
        )
    evidence = f"{capitalize_first(summary.describe_evidence(result))}."
    if caution := summary.describe_seen_rows(result):
        status, badge = "warn", "No holdout"
    return Notice(status, badge, summary.get_headline(result), [join_sentences(evidence, caution)])


def _build_summary(result: ModelComparisonResult) -> SectionContent:
    paragraphs = [
        join_sentences(*summary.describe_populations(result)),
        join_sentences(summary.describe_decisions(result), summary.describe_swap_outcomes(result)),
        summary.describe_causes(result),
        summary.describe_reason_changes(result) or summary.describe_migration(result),
    ]
    causes = _filter_table(result, "causes")
    shares = [] if causes is None else causes[["label", "share"]][:MAX_BARS].to_numpy().tolist()
    return SectionContent(
        "Summary",
        list(filter(None, paragraphs)),
        verdict=_build_verdict(result),
        bars=[Bar(format_name(n), s / shares[0][1], format_percent(s)) for n, s in shares],
        bar_heading="What causes the difference",
        bar_caption="Each feature’s share of the difference in score",
    )


def _build_populations(result: ModelComparisonResult) -> SectionContent | None:
    if result.populations["is_shared"].all():
        return None
    header, *rows = (list(map(capitalize_first, row)) for row in summary.format_populations(result))
    table = TableBlock("Each model on its own rows", header, rows, frame=result.populations)
    return SectionContent("Different rows", tables=[table])


def _build_performance(result: ModelComparisonResult) -> SectionContent | None:
    if (performance := result.performance) is None:
        return None
    header = ["Metric", "Champion", "Challenger", "Difference", "95% interval", "Better"]
    rows = [summary.format_metric_cells(row) for row in performance.itertuples()]
    rows = [[capitalize_first(label), *cells, better] for label, *cells, better in rows]
    row_text = summary.format_rows(int(performance["row_count"].iloc[0]), result.sample)
    text = (
        "Both models are measured on the same rows, and the difference is the challenger’s value "
        "minus the champion’s. A model is better if the interval of that difference excludes 0."
    )
    table = TableBlock(f"Performance on {row_text}", header, rows, frame=performance)
    return SectionContent("Performance", [text], tables=[table])


def _build_decisions(result: ModelComparisonResult) -> SectionContent | None:
    if result.rules is None or result.swap_set is None:
        return None
    swap_set, approvals = _filter_table(result, "swap_set"), _filter_table(result, "approvals")
    has_outcomes = result.outcome_kind is not None
    noun = summary.get_outcome_noun(result) if has_outcomes else "share"
    outcome_header = [capitalize_first(noun), "95% interval"] * has_outcomes

    def format_outcomes(row: Any) -> list[str]:
        if not has_outcomes or np.isnan(row.outcome_rate):
            return ["–", "–"] * has_outcomes
        rate, low, high = (
            summary.format_outcome(result, v) for v in (row.outcome_rate, row.low, row.high)
        )
        return [rate, f"{low} to {high}"]

    cells = [
        [label, f"{row.row_count:,}", format_rate(row.share), *format_outcomes(row)]
        for label, row in zip(plotting.CELL_LABELS, swap_set.itertuples(), strict=True)
    ]
    models = [
        [
            row.Index.capitalize(),
            format_number(row.cutoff, 4),
            format_rate(row.decline_rate),
            f"{row.row_count:,}",
            *format_outcomes(row),
        ]
        for row in approvals.itertuples()
    ]
    rows = summary.format_rows(result.row_count, result.sample)
    headers = ["Decision", "Rows", "Share"], ["Model", "Cutoff", "Decline rate", "Approved rows"]
    tables = [
        TableBlock(f"The swap set, in {rows}", headers[0] + outcome_header, cells, frame=swap_set),
        TableBlock(
            "The rows that each model approves",
            headers[1] + outcome_header,
            models,
            frame=_flatten_index(approvals),
        ),
    ]
    first, second = result.rules
    rule = f"The champion declines a row when {first}, and the challenger when {second}."
    rule = f"Each model declines a row when {first}." if first == second else rule
    definition = (
        "A row is newly declined if only the challenger declines it, and newly approved if only "
        "the champion does."
    )
    alt = f"Bar chart of the {noun} for each pair of decisions."
    chart = _create_chart(result, plotting.plot_swap_set, alt)
    card = Card("The swap set", [rule, definition, _describe_unequal_rates(result)], [chart])
    return SectionContent("Decisions", cards=[card], tables=tables)


def _describe_unequal_rates(result: ModelComparisonResult) -> str:
    assert result.approvals is not None
    if result.outcome_kind is None or np.ptp(result.approvals["decline_rate"].to_numpy()) < 0.005:
        return ""
    return (
        "The decline rates differ, and a stricter cutoff alone improves the approved rows’ "
        "outcomes. Only equal decline rates show which model selects better."
    )


def _create_chart(result: ModelComparisonResult, plot: Callable[..., Axes], alt: str) -> Chart:
    return Chart(alt, partial(plot, result, None, None))


def _build_migration(result: ModelComparisonResult) -> SectionContent | None:
    if result.migration is None:
        return None
    units = " and ".join(dict.fromkeys(result.prediction_units))
    text = f"Each model divides the rows into about equal bands, by its predicted {units}."
    sentence = summary.describe_migration(result)
    chart = _create_chart(result, plotting.plot_migration, f"Heat map of the bands. {sentence}")
    card = Card("Migration between score bands", [text, sentence], [chart])
    sheet = Sheet("Migration", "Rows by both score bands", _filter_table(result, "migration"))
    return SectionContent("Score bands", cards=[card], sheets=[sheet])


def _build_causes(result: ModelComparisonResult) -> SectionContent | None:
    if (causes := _filter_table(result, "causes")) is None or not len(causes):
        return None
    text = (
        "Shapley values split each row’s difference in score among the features. A bar shows how "
        "far a feature moves that difference on average, whether up or down."
    )
    alt = f"Bar chart of each feature’s part in the difference, led by {causes['label'].iloc[0]}."
    chart = _create_chart(result, plotting.plot_causes, alt)
    card = Card("Why the scores differ", [text, summary.describe_shift(result)], [chart])
    return SectionContent("Causes", cards=[card], tables=[_tabulate_causes(result, causes)])


def _build_importance(result: ModelComparisonResult) -> SectionContent:
    text = (
        f"{summary.describe_overlap(result)} A feature can keep its share of importance and still "
        "move rows differently."
    )
    if result.sample is None:
        text = "Shares of importance can agree even where predictions shift."
    description = "Each feature’s share of importance in both models"
    chart = _create_chart(result, plotting.plot_importance, f"{description}.")
    sheet = Sheet("Importance", description, _flatten_index(summary.tabulate_importance(result)))
    card = Card("What each model relies on", [text], [chart])
    return SectionContent("Importance", cards=[card], sheets=[sheet])


def _tabulate_causes(result: ModelComparisonResult, causes: pd.DataFrame) -> TableBlock:
    swapped = [name for name in ("newly_declined", "newly_approved") if name in causes]
    swapped = [name for name in swapped if causes[name].notna().any()]
    largest = float(causes[["mean_absolute", *swapped]].abs().max(axis=None))
    rows = [
        [
            format_name(row["label"]),
            format_percent(row["share"]),
            format_aligned_number(row["mean_absolute"], largest),
            *(format_aligned_number(row[name], largest, signed=True) for name in swapped),
        ]
        for _, row in causes[:MAX_TABLE_FEATURES].iterrows()
    ]
    header = ["Feature", "Share", "Mean size", *(f"Mean if {n.replace('_', ' ')}" for n in swapped)]
    caption = "Each feature’s part in the difference" + " (+ is towards a decline)" * bool(swapped)
    return TableBlock(caption, header, rows, frame=_flatten_index(causes))


def _build_reasons(result: ModelComparisonResult) -> SectionContent | None:
    if (frequencies := _filter_table(result, "reason_frequencies")) is None or not len(frequencies):
        return None
    text = "A row’s principal reasons are the features, up to four, that count most against it."
    alt = f"How often each model gives each reason, led by {frequencies['label'].iloc[0]}."
    chart = _create_chart(result, plotting.plot_reasons, alt)
    card = Card("Whose reasons change", [text, summary.describe_reason_changes(result)], [chart])
    rows = [
        [format_name(label), *map(format_rate, shares)]
        for label, *shares in frequencies[:MAX_TABLE_FEATURES].itertuples(index=False)
    ]
    header = ["Reason", "Champion", "Challenger", "Champion, as first", "Challenger, as first"]
    table = TableBlock(
        "The share of declines that cite each reason",
        header,
        rows,
        frame=_flatten_index(frequencies),
    )
    return SectionContent("Reasons", cards=[card], tables=[table])


def _build_method(result: ModelComparisonResult) -> SectionContent:
    return SectionContent("Method", result.caveats, facts=list(_iter_facts(result)))


def _iter_facts(result: ModelComparisonResult) -> Iterator[tuple[str, str]]:
    for role, name, model in zip(ROLES, result.display_names, result.model_names, strict=True):
        yield role.capitalize(), model if name == model else f"{name} ({model})"
    if result.sample is not None:
        rows = summary.format_rows(result.row_count, result.sample)
        yield "Rows compared", f"{rows}, for performance, decisions and bands."
        rows = summary.format_rows(result.explained_row_count, result.explained_sample)
        is_sampled = result.explained_row_count < summary.count_rows(
            result, result.explained_sample
        )
        yield "Rows explained", f"{rows}{', drawn at random' * is_sampled}, for causes and reasons."
    if (difference := result.score_difference) is not None:
        accuracy = difference.format_error_notes() or ["Exact."]
        text = (
            f"Shapley values of the {difference.unit}, for {format_count(len(difference), 'row')}."
        )
        yield "Difference in score", f"{text} {accuracy[0]}"
    if result.performance is not None:
        yield "Intervals", "They allow for the choice of rows, and not for refitting a model."
    yield "Written by", f"whyso {VERSION}"
