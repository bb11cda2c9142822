"""The sections on the main features' effects, and on the segments that they define."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from whyso.data.arrays import Floats
from whyso.plots.changes import Limits, draw_change_curve, draw_level_changes, draw_step_changes
from whyso.plots.observed import draw_observed_curve, draw_observed_levels
from whyso.report.data import ReportData
from whyso.report.effects import RARE_FRACTION, Effect
from whyso.report.narrative import effects, structure, trust
from whyso.report.observed import MIN_ROWS
from whyso.report.page import Card, Chart, SectionContent, TableBlock
from whyso.report.structure import Segment
from whyso.report.workbook import Sheet
from whyso.text.format import format_percent, format_value, join_words
from whyso.text.layout import shorten_text
from whyso.text.prose import join_sentences

_EFFECT_NOTE = (
    "For each feature, the first chart shows how far its value takes the prediction above or below "
    "the average, when everything else stays as it is. Grey bars, and percentages in brackets, "
    "show how common each value is. These charts share a scale, unless a note says otherwise."
)
_OBSERVED_NOTE = (
    "The second chart groups {rows} by the feature, and sets each group’s outcome beside the "
    "model’s average for the same rows. Those rows differ in other features too, so it need not "
    "have the shape of the first. Groups of under {min_rows} rows are left out."
)
_WHAT_IF_NOTE = (
    "{subject} asks what would happen to the average prediction if the feature shifted across the "
    "whole table."
)
_OBSERVED_HEADERS = {
    "label": "Value",
    "row_count": "Rows",
    "predicted": "Predicted",
    "observed": "Observed",
    "low": "Observed, 95% low",
    "high": "Observed, 95% high",
    "is_error": "Material gap",
}
_MIN_FILL = 0.45  # of a shared axis, below which a curve gets a finer one


def build_features(data: ReportData) -> SectionContent | None:
    if not data.main_features:
        return None
    cards, remarks = [], []
    if data.audit.find_leaks(certain=True):
        remarks.append("The model appears to rest on a leak, which distorts every effect below.")
    for rank, feature in enumerate(data.main_features, 1):
        texts = effects.describe_feature(data, feature)
        caveats = trust.list_feature_caveats(data, feature)
        if (effect := data.effects[feature]) is None:
            remarks += [*texts, *caveats]
            continue
        alt = f"Chart of the prediction against {effect.label}. {texts[0]}"
        charts = [Chart(alt, partial(_plot_effect, data, effect))]
        if effect.observed is not None:
            alt = f"Chart of the outcome and the prediction, by {effect.label}. {texts[-1]}"
            charts.append(Chart(alt, partial(_plot_observed, data, effect)))
        elif effect.what_if is not None:
            alt = f"Line chart of the average prediction as {effect.label} shifts. {texts[-1]}"
            charts.append(Chart(alt, partial(_plot_what_if, data, effect)))
        cards.append(Card(f"{rank}. {feature.label}", [" ".join(texts)], charts, cautions=caveats))
    limitations = join_sentences(effects.describe_sample(data), trust.CAUSALITY_CAVEAT)
    paragraphs = [*_describe_charts(data), limitations, " ".join(remarks)]
    return SectionContent("The main features", paragraphs, cards, sheets=_build_sheets(data))


def _list_plotted(data: ReportData) -> list[Effect]:
    return list(filter(None, map(data.effects.get, data.main_features)))


def _describe_charts(data: ReportData) -> list[str]:
    """Return a paragraph on the first chart of each card, and one on the second."""
    if not (plotted := _list_plotted(data)):
        return []
    sentences, subject = [], "The second chart"
    if observed := next(filter(None, (effect.observed for effect in plotted)), None):
        rows = f"the {observed.row_count:,} held-out rows"
        if not observed.on_holdout:
            rows = f"the {observed.row_count:,} rows, which the model may have been fitted to,"
        sentences.append(_OBSERVED_NOTE.format(rows=rows, min_rows=MIN_ROWS))
        subject = "Where too few groups remain, it"
    if any(effect.what_if is not None and effect.observed is None for effect in plotted):
        sentences.append(_WHAT_IF_NOTE.format(subject=subject))
    return [_EFFECT_NOTE, " ".join(sentences)]


def _build_sheets(data: ReportData) -> list[Sheet]:
    """Return the data behind each kind of chart, for all the main features."""
    curves, outcomes, what_ifs = [], [], []
    for effect in _list_plotted(data):
        key = {"Feature": effect.label, "Output": data.formatter.names[effect.output]}
        curve = {
            "Value": pd.Series(_list_point_values(effect), dtype=object),
            "Share of rows": effect.grid.fractions,
            "Change from the average": effect.changes,
            "Prediction": None if data.formatter.level_error else effect.means,
        }
        curves.append(pd.DataFrame(key | curve))
        if effect.observed is not None:
            table = effect.observed.table.rename(columns=_OBSERVED_HEADERS)
            outcomes.append(pd.DataFrame(key | dict(table.items())))
        if (what_if := effect.what_if) is not None:
            steps = {
                "Step means": _format_step_axis(effect),
                "Step": what_if.reached,
                "Change in the average": (what_if.values - what_if.base) * (what_if.switched > 0),
            }
            what_ifs.append(pd.DataFrame(key | steps))
    tables = {
        ("Effects", "The prediction at each value, with the other features unchanged"): curves,
        ("Observed by feature", "The mean outcome beside the same rows’ mean prediction"): outcomes,
        ("What-if responses", "The average prediction as a feature shifts in every row"): what_ifs,
    }
    return [Sheet(*names, pd.concat(frames)) for names, frames in tables.items() if frames]


def _list_point_values(effect: Effect) -> list[object]:
    """Return each grid point's label, date, or number with the digits that the page gives it."""
    points, values = effect.grid.points, list[object]()
    for index, label in enumerate(effect.grid.format_points()):
        if effect.has_levels or points.missing_mask[index]:
            values.append(label)
        elif points.kind == "date":
            values.append(points.get_value(index))
        else:
            values.append(float(label.replace(",", "").replace("−", "-")))
    return values


def _choose_scale(
    data: ReportData, effect: Effect, curves: dict[Effect, Floats]
) -> tuple[Limits, list[str]]:
    """Return the axis limits for the curve of `effect`, and a note if the first curve has others.

    From the largest down, `curves` of one unit share limits until one would fill too little of
    them. That one starts a finer scale, unless it is flat.
    """
    formatter = data.formatter
    is_comparable = {e: formatter.is_percent or e.output == effect.output for e in curves}
    spans = {e: np.ptp(np.append(curve, 0.0)) for e, curve in curves.items() if is_comparable[e]}
    flat_span = effects.MAX_FLAT_RANGE * formatter.stds[effect.output]
    groups: list[list[Effect]] = []
    for other in sorted(spans, key=spans.__getitem__, reverse=True):
        if not groups or flat_span < spans[other] < _MIN_FILL * spans[groups[-1][0]]:
            groups.append([])
        groups[-1].append(other)
    group = next(group for group in groups if effect in group)
    values = formatter.factor * np.concatenate([[0.0], *(curves[other] for other in group)])
    margin = 0.06 * np.ptp(values) or 1.0
    limits = float(values.min() - margin), float(values.max() + margin)
    first = next(iter(spans))
    comparison = "finer" if spans[effect] < spans[first] else "wider"
    return limits, [] if first in group else [
        f"Note the scale: {comparison} than the first feature’s."
    ]


def _plot_effect(data: ReportData, effect: Effect) -> Axes:
    limits, notes = _choose_scale(data, effect, {e: e.changes for e in _list_plotted(data)})
    notes += ["Measured among similar rows."] if effect.means is None else []
    if effect.has_levels and effect.omitted_fraction >= RARE_FRACTION:
        notes.append(f"Other values hold {format_percent(effect.omitted_fraction)} of rows.")
    draw = draw_level_changes if effect.has_levels else draw_change_curve
    axis_label = data.formatter.format_change_axis(effect.output)
    return draw(effect.grid, data.formatter.factor * effect.changes, axis_label, limits, notes)


def _plot_observed(data: ReportData, effect: Effect) -> Axes:
    formatter, observed = data.formatter, effect.observed
    assert observed is not None
    label = formatter.format_outcome_axis(effect.output)
    if effect.has_levels:
        return draw_observed_levels(observed.table, label, formatter.is_percent)
    grid, centers = effect.grid, observed.centers
    return draw_observed_curve(grid, centers, observed.table, label, formatter.is_percent)


def _format_step_axis(effect: Effect) -> str:
    what_if, label = effect.what_if, shorten_text(effect.label, 40)
    assert what_if is not None
    return {
        "scale": f"{label} multiplied by",
        "quantile": f"{label} shifted, in percentiles",
        "level": f"More rows with “{shorten_text(format_value(what_if.level), 40)}”",
    }[what_if.by]


def _plot_what_if(data: ReportData, effect: Effect) -> Axes:
    formatter, what_if = data.formatter, effect.what_if
    assert what_if is not None
    curves = {
        other: other.what_if.values - other.what_if.base
        for other in _list_plotted(data)
        if other.what_if is not None and other.observed is None
    }
    limits, notes = _choose_scale(data, effect, curves)
    suffix = formatter.format_suffix(effect.output, "for") + formatter.change_unit
    labels = _format_step_axis(effect), f"Change in the average{suffix}"
    steps, changes = what_if.reached, formatter.factor * curves[effect]
    return draw_step_changes(steps, changes, what_if.outside, what_if.by, labels, limits, notes)


def build_segments(data: ReportData) -> SectionContent | None:
    if data.structure is None or not data.structure.segments:
        return None
    formatter, rows = data.formatter, data.rows
    average = f"Average {formatter.format_noun(0)}"
    if formatter.level_error or len(formatter.names) > 1:
        average = "Difference from the average" if formatter.level_error else "Most unusual average"
    scope = f"each of {rows.explained:,} sampled rows" if rows.is_sampled else "every row"
    table = TableBlock(
        f"Segments whose predictions have a similar explanation; {scope} is in one",
        ["Rows where", "Share", average, "What sets them apart"],
        [_format_segment(data, segment) for segment in data.structure.segments],
        has_long_text=True,
        frame=pd.DataFrame(_tabulate_segment(data, s) for s in data.structure.segments),
    )
    paragraphs = [structure.describe_contrast(data), structure.describe_interactions(data)]
    return SectionContent("Segments", paragraphs, tables=[table])


def _tabulate_segment(data: ReportData, segment: Segment) -> dict[str, object]:
    formatter, (leaf, k, _) = data.formatter, segment
    rule, *_, drivers = _format_segment(data, segment)
    return {
        "Rows where": rule,
        "Share": leaf.share,
        "Output": formatter.names[k],
        "Average prediction": None if formatter.level_error else leaf.predictions[k],
        "Difference from the average": leaf.predictions[k] - data.mean_predictions[k],
        "What sets them apart": drivers,
    }


def _format_segment(data: ReportData, segment: Segment) -> list[str]:
    formatter, (leaf, k, drivers) = data.formatter, segment
    mean, overall = leaf.predictions[k], data.mean_predictions[k]
    average, suffix = formatter.format_prediction(mean, k), formatter.format_suffix(k, "for")
    if formatter.level_error:
        average = formatter.format_change(mean - overall, k, brief=True, signed=True) + suffix
    elif suffix:
        average += f"{suffix}, against {formatter.format_prediction(overall, k)} overall"
    sentences = [
        f"{verb} by {join_words(labels)}."
        for verb, sign in (("Raised", 1), ("Lowered", -1))
        if (labels := [feature.label for feature, change in drivers.items() if sign * change > 0])
    ]
    rule = "\nand ".join(structure.format_conditions(leaf))
    return [rule, format_percent(leaf.share), average, " ".join(sentences)]
