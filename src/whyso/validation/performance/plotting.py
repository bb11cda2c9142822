"""The plots of a `PerformanceEvaluation`."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from whyso.data.arguments import validate_choice
from whyso.data.arrays import Floats
from whyso.models.outputs import find_output_index
from whyso.plots import performance as plots
from whyso.plots.canvas import draw_message
from whyso.plots.group_gap import draw_group_rates
from whyso.text.prose import capitalize_first, format_metric
from whyso.validation.performance.display import SAMPLE_LABELS, has_percent_levels, select_rows
from whyso.validation.performance.fields import PerformanceTables

MAX_PLOTTED_GROUPS = 30
_REQUIREMENTS = {
    "roc": ("roc", "a classifier"),
    "cutoffs": ("cutoffs", "`adverse`, and a model that gives probabilities or numbers"),
    "groups": ("group_calibration", "`by`"),
}


def plot_evaluation(
    result: PerformanceTables,
    kind: str,
    output: Hashable | None,
    metric: str | None,
    ax: Axes | None,
) -> Axes:
    """Return the axes of `PerformanceEvaluation.plot`."""
    validate_choice("kind", kind, ("calibration", "roc", "lift", "cutoffs", "groups"))
    if kind in _REQUIREMENTS and getattr(result, _REQUIREMENTS[kind][0]).empty:
        raise ValueError(f"`kind` is {kind!r}, which needs {_REQUIREMENTS[kind][1]}.")
    if metric is not None and kind != "groups":
        raise ValueError(f"`metric` is {metric!r}, but only kind='groups' takes one.")
    if output is not None and (result.outputs is None or kind == "cutoffs" or metric):
        raise ValueError(f"`output` is {output!r}, but this plot has only one. Leave it out.")
    index = 0 if output is None else find_output_index(output, result.outputs or ())
    output, unit = result.outputs and result.outputs[index], result.outcome_units[index]

    def split_samples(frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
        parts = {name: select_rows(frame, sample=name, output=output) for name in result.row_counts}
        return {name: part for name, part in parts.items() if len(part)}

    if kind == "roc":
        return _plot_roc(result, split_samples(result.roc), output, unit, ax)
    if kind == "cutoffs":
        return _plot_cutoffs(result, split_samples(result.cutoffs), unit, ax)
    if kind == "groups":
        return _plot_groups(result, output, metric, unit, ax)
    if kind == "lift" or result.level_kind == "untested":
        return _plot_lift(result, split_samples(result.lift), unit, ax)
    return _plot_calibration(result, split_samples(result.calibration), unit, ax)


def _to_arrays(frame: pd.DataFrame, *names: str) -> Floats:
    return np.asarray(frame[list(names)].to_numpy(float).T)


def _plot_roc(
    result: PerformanceTables,
    parts: dict[str, pd.DataFrame],
    output: Hashable,
    unit: str,
    ax: Axes | None,
) -> Axes:
    series, metrics = {}, result.output_metrics if result.outputs else result.metrics
    for name, part in parts.items():
        areas = select_rows(metrics, sample=name, output=output, metric="auc")["value"].dropna()
        label = SAMPLE_LABELS[name] + "".join(f", AUC {format_metric(area)}" for area in areas)
        series[label] = _to_arrays(part, "false_positive_rate", "true_positive_rate")
    return plots.draw_roc(series, unit.removeprefix("rate of "), ax)


def _plot_calibration(
    result: PerformanceTables, parts: dict[str, pd.DataFrame], unit: str, ax: Axes | None
) -> Axes:
    is_coverage = result.level_kind == "coverage"
    names = "band" if is_coverage else "predicted", "observed", "low", "high", "is_error"
    series = {SAMPLE_LABELS[name]: _to_arrays(part, *names) for name, part in parts.items()}
    if is_coverage:
        return plots.draw_coverage(series, parts[result.judged_sample]["predicted"].max(), ax)
    return plots.draw_calibration(series, unit, result.has_classes, ax)


def _plot_lift(
    result: PerformanceTables, parts: dict[str, pd.DataFrame], unit: str, ax: Axes | None
) -> Axes:
    series = {SAMPLE_LABELS[k]: _to_arrays(part, "band", "observed") for k, part in parts.items()}
    judged = parts[result.judged_sample]
    mean = float((judged["share"] * judged["observed"]).sum())
    has_lift = bool(judged["lift"].notna().any())
    return plots.draw_band_rates(series, mean, has_lift, unit, result.has_classes, ax)


def _plot_cutoffs(
    result: PerformanceTables, parts: dict[str, pd.DataFrame], unit: str, ax: Axes | None
) -> Axes:
    names = "decline_rate", "approved_outcome_rate", "cutoff", "is_chosen"
    series = {SAMPLE_LABELS[name]: _to_arrays(part, *names) for name, part in parts.items()}
    return plots.draw_cutoffs(series, unit, result.has_classes, ax)


def _plot_groups(
    result: PerformanceTables, output: Hashable, metric: str | None, unit: str, ax: Axes | None
) -> Axes:
    """Return a metric on each sample, or the levels on the last, for the largest groups."""
    if metric is None:
        table = select_rows(result.group_calibration, output=output)
        table = select_rows(table, sample=table["sample"].iloc[-1])
    else:
        validate_choice("metric", metric, list(result.metric_labels))
        table = select_rows(result.group_metrics, metric=metric).dropna(subset="value")
        if table.empty:
            return draw_message("Every group has too few rows or events for this metric.", ax=ax)
    prefixes = table["by"] + ": " if table["by"].nunique() > 1 else ""
    table = table.assign(label=prefixes + table["group"])
    sizes = table.groupby("label", sort=False)["row_count"].sum()
    labels = sizes.index[sizes.index.isin(sizes.nlargest(MAX_PLOTTED_GROUPS).index)]
    notes = [f"The {len(labels)} largest of {len(sizes)} groups."] * (len(labels) < len(sizes))

    def get_label_arrays(part: pd.DataFrame, *names: str) -> Floats:
        return _to_arrays(part.drop_duplicates("label").set_index("label").reindex(labels), *names)

    if metric is not None:
        parts = table.groupby("sample", sort=False)
        series = {
            SAMPLE_LABELS[str(k)]: get_label_arrays(part, "value", "low", "high")
            for k, part in [*parts][::-1]
        }
        label = capitalize_first(result.metric_labels[metric])
        return draw_group_rates(list(labels), series, label, False, notes=notes, ax=ax)
    series = {"Observed": get_label_arrays(table, "observed", "low", "high")}
    if result.level_kind != "untested":
        series["Predicted"] = get_label_arrays(table, "predicted", "predicted", "predicted")
    unit = "share of outcomes covered" if result.level_kind == "coverage" else unit
    label = f"{capitalize_first(unit)} ({SAMPLE_LABELS[table['sample'].iloc[0]].lower()})"
    return draw_group_rates(
        list(labels), series, label, has_percent_levels(result), notes=notes, ax=ax
    )
