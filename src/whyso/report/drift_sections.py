"""The drift page's sections on declines, on outcomes, and on each period."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from whyso.evaluation.estimates import MIN_ROWS
from whyso.monitoring.result import DriftResult
from whyso.plots.drift import draw_fraction_pairs, draw_series
from whyso.report.drift_blocks import (
    MAX_FEATURE_ROWS,
    create_signed_format,
    create_table,
    list_input_findings,
    select_finding_period,
    select_main_output,
)
from whyso.report.drift_document import (
    find_named_features,
    get_public_labels,
)
from whyso.report.page import (
    BADGES,
    Card,
    Chart,
    SectionContent,
    TableBlock,
)
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_count, format_rate, join_words
from whyso.text.prose import capitalize_first, format_metric
from whyso.validation.performance.display import format_estimate

MAX_REASONS = 8


def _create_series_chart(
    drift: DriftResult, alt: str, series: Mapping[str, Any], axis_label: str, **options: Any
) -> Chart:
    arrays = {name: np.array(values, np.float64) for name, values in series.items()}
    return Chart(
        alt, partial(draw_series, list(map(str, drift.by_period)), arrays, axis_label, **options)
    )


def build_declines(drift: DriftResult) -> SectionContent | None:
    before, after, reasons = drift.reference_decline_rate, drift.decline_rate, drift.reasons
    if reasons is None or before is None or after is None or not drift.scored_rows:
        return None
    summary = (
        f"A row is declined when {drift.rule}. That holds for {format_rate(after)} of the new "
        f"rows, and for {format_rate(before)} of the reference."
    )
    cards = []
    if len(drift.by_period) > 1:
        rates = {"New rows": [part.decline_rate for part in drift.by_period.values()]}
        text = "The fraction of rows that the rule declines."
        options = {"level": before, "level_label": "Reference", "as_percent": True}
        cards.append(
            Card(
                "Declines in each period",
                [text],
                [_create_series_chart(drift, text, rates, "Declined", **options)],
            )
        )
    finding = next((f for f in drift.findings if f.code == "reason_shift"), None)
    source, when = select_finding_period(drift, finding)
    assert source.reasons is not None and source.decline_rate is not None
    frame = source.reasons.set_axis(get_public_labels(drift))[find_named_features(drift)]
    frame = frame[frame[["reference", "new"]].max(axis=1) > 0]
    if (
        frame.empty
        or frame["change"].isna().any()
        or source.decline_rate * source.scored_rows < drift.disclosure.min_group_rows
    ):
        return SectionContent("Declines", [summary], cards)
    frame = frame.iloc[rank_descending(frame["change"].abs(), 1e-12)]
    top = frame[:MAX_REASONS]
    text = (
        "The fraction of declined rows that have each feature among their main reasons, up to "
        "four, for the features where that changed most."
    )
    plot = partial(
        draw_fraction_pairs,
        top.index.tolist(),
        top[["reference", "new"]].to_numpy().T,
        "Declined rows that cite it",
    )
    cards.append(Card(f"Reasons{when}", [text], [Chart(text, plot)]))
    header = ["Feature", "Reference", "New rows", "Change"]
    formats = dict.fromkeys(header[1:3], format_rate) | {
        "Change": lambda v: f"{100 * v:+z.1f} points".replace("-", "−")
    }
    table = frame[:MAX_FEATURE_ROWS].reset_index().set_axis(header, axis=1)
    return SectionContent(
        "Declines",
        [summary],
        cards,
        tables=[create_table(f"How often each reason is given{when}", table, formats)],
    )


def _get_level(drift: DriftResult, output: str, name: str) -> float:
    """Return a column of `calibration` for one output; NaN if too few outcomes are known."""
    table = drift.calibration
    return np.nan if table is None else next(iter(table[name][table["output"] == output]), np.nan)


def build_outcomes(drift: DriftResult) -> SectionContent | None:
    if (performance := drift.performance) is None or drift.outcome_rows is None:
        return None
    evaluated_count = int(performance["row_count"].iloc[-1])
    summary = (
        f"The outcome is known for {drift.outcome_rows:,} of "
        f"{format_count(drift.scored_rows, 'scored row')}."
    )
    if drift.outcome_rows < drift.scored_rows:
        summary += (
            " The others are left out of this section alone. If bad outcomes become known sooner "
            "than good ones, recent periods look worse than they are."
        )
    if evaluated_count < drift.outcome_rows:
        summary += f" The figures come from a random {evaluated_count:,} of them."
    if "data" in set(performance["sample"]):
        summary += (
            " There is no holdout, and the model may have been fitted on the reference, so some "
            "fall from its figures is normal."
        )
    samples = {"data": "Reference", "holdout": "Holdout", "rows": "New rows"}
    frame = performance.assign(
        sample=performance["sample"].map(samples),
        metric=performance["metric"].map(drift.metric_labels),
    )
    cells = frame.assign(
        text=[
            format_estimate(*row)
            for row in performance[["metric", "value", "low", "high"]].to_numpy()
        ]
    )
    rows = [
        [capitalize_first(str(name)), *part["text"]]
        for name, part in cells.groupby("metric", sort=False)
    ]
    header = ["Metric", *frame["sample"].unique()]
    tables = [TableBlock("Performance, with 95% intervals", header, rows, frame=frame)]
    if (output := drift.find_worst_output()) is not None:
        tables.append(_tabulate_bands(drift, output))
    cards = list(_iter_outcome_cards(drift, output)) if len(drift.by_period) > 1 else []
    return SectionContent("Outcomes", [summary], cards, tables=tables)


def _tabulate_bands(drift: DriftResult, output: str) -> TableBlock:
    assert drift.bands is not None
    bands = drift.bands[drift.bands["output"] == output]
    header = ["Score band", "Rows", "Predicted", "Observed", "95% interval from", "to"]
    frame = bands[["band", "row_count", "predicted", "observed", "low", "high"]].set_axis(
        header, axis=1
    )
    is_too_low = (bands["difference"] > 0) == (drift.level_kind != "coverage")
    verdicts = np.where(is_too_low, "Too low", "Too high")
    others = np.where(bands["row_count"] < MIN_ROWS, "Too few rows", "No")
    frame = frame.assign(Miscalibrated=np.where(bands["is_error"], verdicts, others))
    formats = {"Rows": "{:,}".format} | dict.fromkeys(header[2:6], drift.get_level_format())
    return create_table(f"Predicted against observed: {output}", frame, formats)


def _iter_outcome_cards(drift: DriftResult, output: str | None) -> Iterator[Card]:
    assert drift.performance is not None
    parts, (metric, label) = drift.by_period.values(), next(iter(drift.metric_labels.items()))
    values, *interval = np.array([part.get_metric(metric) for part in parts]).T
    options: dict[str, Any] = {"interval": np.array(interval)}
    first = drift.performance[drift.performance["metric"] == metric].iloc[0]
    if first["sample"] != "rows" and np.isfinite(first["value"]):
        options |= {
            "level": first["value"],
            "level_label": "Holdout" if first["sample"] == "holdout" else "Reference",
        }
    text = f"The {label} of each period that has enough known outcomes. Higher is better."
    if np.isfinite(values).any():
        yield Card(
            "Performance in each period",
            [text],
            [
                _create_series_chart(
                    drift, text, {"New rows": values}, capitalize_first(label), **options
                )
            ],
        )
    if output is not None:
        observed, predicted, *bounds = (
            [_get_level(part, output, name) for part in parts]
            for name in ("observed", "predicted", "low", "high")
        )
        text = "The mean outcome beside the mean prediction. They should move together."
        options = {
            "interval": np.array(bounds),
            "as_percent": drift.get_level_format() is format_rate,
        }
        series = {"Observed": observed, "Predicted": predicted}
        yield Card(
            "Calibration in each period",
            [text],
            [_create_series_chart(drift, text, series, capitalize_first(output), **options)],
        )


def build_periods(drift: DriftResult) -> SectionContent | None:
    if not drift.by_period:
        return None
    main, output = select_main_output(drift)[0], drift.find_worst_output()
    table, parts = main.to_frame("period"), drift.by_period.values()
    columns: dict[str, Any] = {
        "Period": list(map(str, table.index)),
        "Result": table["status"].map(BADGES).tolist(),
        "Rows": table["row_count"].tolist(),
        "Score PSI": table["score_psi"].tolist(),
        "Shift": table["score_shift"].tolist(),
    }
    formats: dict[str, Callable[[Any], str]] = {
        "Rows": "{:,}".format,
        "Score PSI": format_metric,
        "Declined": format_rate,
    }
    formats["Shift"] = create_signed_format(columns["Shift"])
    if drift.rule is not None:
        columns["Declined"] = table["decline_rate"].tolist()
    for metric, label in list(drift.metric_labels.items())[:1]:
        columns[capitalize_first(label)], formats[capitalize_first(label)] = (
            table[metric].tolist(),
            format_metric,
        )
    for name in ("predicted", "observed") if output is not None else ():
        columns[name.title()] = [_get_level(part, str(output), name) for part in parts]
        formats[name.title()] = drift.get_level_format()
    labels = dict(zip(drift.features, get_public_labels(drift), strict=True))
    columns["Features raised"] = [
        join_words([labels[name] for name in list_input_findings(part)], 2) or None
        for part in parts
    ]
    caption = "Each period against the reference"
    caption += "" if output is None else f"; predicted and observed are of {output}"
    return SectionContent("Periods", tables=[create_table(caption, pd.DataFrame(columns), formats)])
