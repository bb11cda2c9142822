"""Preparation of the arrays and labels for each plot of Shapley values."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from whyso.data.arguments import resolve_top_count
from whyso.data.arrays import Ints
from whyso.data.bins import compute_bin_means
from whyso.data.special_values import CodeLabels, mask_codes
from whyso.data.table import Column
from whyso.methods.shapley.result import ShapleyResult
from whyso.plots.beeswarm import draw_beeswarm
from whyso.plots.dependence import MAX_PLOT_LEVELS, draw_dependence
from whyso.plots.points import sample_points
from whyso.plots.waterfall import draw_waterfall
from whyso.results.selection import format_omission_notes, resolve_column_label
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_count, format_list

MAX_WATERFALL_FEATURES = 10
MAX_BEESWARM_FEATURES = 12
_MAX_CANDIDATE_COLUMNS = 50
_OPTIONS_BY_KIND: dict[str, set[str]] = {
    "importance": {"by"},
    "waterfall": {"row"},
    "beeswarm": set(),
    "dependence": {"feature", "by"},
}


def resolve_plot_kind(result: ShapleyResult, ax: Any, kind: str | None, **options: Any) -> str:
    """Return `kind` or its default, after validating `ax` and the `options` that are not None."""
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(f"`ax` is {ax!r}. Pass matplotlib axes, and name a plot with kind=.")
    given = {name for name, value in options.items() if value is not None}
    if kind is None:
        is_one_row = "row" in given or (len(result) == 1 and not given)
        kind = "waterfall" if is_one_row else "dependence" if "feature" in given else "importance"
    if kind not in list(_OPTIONS_BY_KIND):
        raise ValueError(f"`kind` is {kind!r}. Choose from {format_list(_OPTIONS_BY_KIND)}.")
    if name := min(given - _OPTIONS_BY_KIND[kind], default=None):
        raise ValueError(f"`{name}` does not apply to the {kind} plot. Drop it, or change `kind`.")
    return kind


def plot_waterfall(result: ShapleyResult, ax: Axes | None, output: Any, top: int | None) -> Axes:
    """Draw the steps from the base to the prediction of a one-row result, and return the axes."""
    if len(result) > 1:
        raise ValueError(
            f"A waterfall shows one row, and there are {len(result):,}. Pass its position as `row`."
        )
    row, notes = result.select_plot_output(output, lambda: np.asarray(result.probability)[0])
    max_count, feature_count = (
        resolve_top_count(top, MAX_WATERFALL_FEATURES),
        len(row.feature_groups),
    )
    contributors = row.find_top_contributors(max_count + 1)
    has_rest = len(contributors) > max_count
    # A bar for "1 other feature" would take as much space as that feature's own bar.
    if top is not None or len(contributors) < feature_count:
        contributors = contributors[:max_count]
    shown = [index for index, _ in contributors]
    steps = [(row.feature_groups.labels[index], text) for index, text in contributors]
    values = row.values[0, shown]
    stderr = None if row.stderr is None else row.stderr[0, shown]
    if len(shown) < feature_count:
        steps.append((format_count(feature_count - len(shown), "other feature"), None))
        values = np.append(values, np.delete(row.values[0], shown).sum() if has_rest else 0.0)
        # The error of a sum needs covariances, which a result does not hold.
        stderr = None if stderr is None else np.append(stderr, np.nan if has_rest else 0.0)
    ends = row.base_probability, None if row.probability is None else float(row.probability[0])
    return draw_waterfall(
        steps, values, row.base, row.unit, stderr=stderr, probabilities=ends, notes=notes, ax=ax
    )


def plot_beeswarm(result: ShapleyResult, ax: Axes | None, output: Any, top: int | None) -> Axes:
    """Draw a point for each row and top feature, and return the axes."""
    result, notes = result.select_plot_output(
        output, lambda: result.compute_mean_magnitudes().sum(axis=0)
    )
    order = rank_descending(result.compute_mean_magnitudes())
    shown = order[: resolve_top_count(top, MAX_BEESWARM_FEATURES)]
    row_indices, sampling_notes = sample_points(result.shares)
    rows = result.rows.take(row_indices)
    columns = [
        None if index < 0 else mask_codes(rows.get_column(index), result.get_codes(index))
        for index in result.get_column_indices()[shown].tolist()
    ]
    omitted = format_omission_notes(len(shown), len(order))
    notes = [*omitted, *sampling_notes, *result.format_error_notes(), *notes]
    labels = [result.feature_groups.labels[j] for j in shown]
    values = result.values[np.ix_(row_indices, shown)]
    return draw_beeswarm(labels, values, columns, result.unit, notes=notes, ax=ax)


def plot_dependence(
    result: ShapleyResult, ax: Axes | None, output: Any, top: int | None, feature: Any, by: Any
) -> Axes:
    """Draw a feature's contributions against its values, coloured by `by`, and return the axes."""
    index, candidates = _locate_feature(result, feature)
    result, notes = result.select_plot_output(
        output, lambda: result.shares @ np.abs(result.values[:, index])
    )
    column, codes = _read_labelled_column(result, index, candidates)
    color_column, color_codes = (
        (None, {}) if by is None else _read_labelled_column(result, *_locate_feature(result, by))
    )
    if len(result.feature_groups.get_columns(index)) > 1:
        notes = [
            f"Contributions are those of all of {result.feature_groups.labels[index]}.",
            *notes,
        ]
    return draw_dependence(
        column,
        result.values[:, index],
        result.shares,
        result.unit,
        codes=codes,
        by=color_column,
        by_codes=color_codes,
        max_levels=resolve_top_count(top, MAX_PLOT_LEVELS, minimum=2),
        notes=[*result.format_error_notes(), *notes],
        ax=ax,
    )


def find_representative_column(
    result: ShapleyResult, feature_index: int, candidates: Ints | Sequence[int]
) -> Column:
    """Return the column among `candidates` that explains most variance of a group's values."""

    def compute_explained_variance(column_index: int) -> float:
        column = result.rows.get_column(column_index)
        bins = compute_bin_means(column, result.values[:, feature_index], result.shares, 12)
        return float(bins.fractions @ bins.means**2)

    best = max(candidates[:_MAX_CANDIDATE_COLUMNS], key=compute_explained_variance)
    return result.rows.get_column(best)


def _read_labelled_column(
    result: ShapleyResult, feature_index: int, candidates: Ints
) -> tuple[Column, CodeLabels]:
    """Return the column that represents a feature, named by its label, and its special values."""
    if len(candidates) == 1:
        column = result.rows.get_column(candidates[0])
    else:
        column = find_representative_column(result, feature_index, candidates)
    column_index = result.rows.names.index(column.name)
    label = resolve_column_label(result.feature_groups, column_index, column.name)
    return replace(column, name=label), result.get_codes(column_index)


def _locate_feature(result: ShapleyResult, name: Hashable) -> tuple[int, Ints]:
    """Return the feature index and column indices of a feature, or of one column in a group."""
    if name in result.rows.names and name not in result.feature_groups.names:
        column_index = result.rows.names.index(name)
        return int(result.feature_groups.column_to_feature[column_index]), np.array([column_index])
    feature_index = result.feature_groups.find_index(name)
    return feature_index, result.feature_groups.get_columns(feature_index)
