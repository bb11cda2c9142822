"""Plots of a drift result."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from whyso.data.arrays import Bools
from whyso.monitoring.result import DriftResult
from whyso.plots import canvas
from whyso.plots.drift import draw_fraction_pairs, draw_series, draw_shift_parts
from whyso.stats.bootstrap import Z_95
from whyso.stats.distribution_shift import compute_psi
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_count, suggest_name

MAX_FEATURES, MAX_BINS = 8, 13
_NO_SCORES = "The model refuses every row, so there are no scores."


def plot_shift(
    result: DriftResult,
    top: int,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
    is_named: Bools | None = None,
) -> Axes:
    """Draw each feature's part of one output's shift. Those outside `is_named` are only summed."""
    if not result.scored_rows:
        return canvas.draw_message(_NO_SCORES, ax=ax)
    features = result.feature_groups
    order = rank_descending(np.abs(result.values))
    shown = (order if is_named is None else order[is_named[order]])[:top]
    labels = [result.disclosure.mask_label(features.names[j], features.labels[j]) for j in shown]
    values, stderr = result.values[shown], result.chance_stderr[shown]
    if other_count := len(order) - len(shown):
        labels.append(format_count(other_count, "other feature"))
        values = np.append(values, result.values.sum() - values.sum())
        stderr = np.append(stderr, np.nan)
    stderr = np.append(stderr, result.score_shift_stderr)
    return draw_shift_parts(labels, values, stderr, f"Change in the mean {result.unit}", notes, ax)


def plot_scores(result: DriftResult, notes: Sequence[str] = (), ax: Axes | None = None) -> Axes:
    """Draw the fraction of rows in each decile of one output's reference scores."""
    if not result.scored_rows:
        return canvas.draw_message(_NO_SCORES, ax=ax)
    bins = result.score_bins[result.score_bins["unit"] == result.unit]
    fractions = bins[["reference", "new"]].to_numpy().T
    return draw_fraction_pairs(bins["bin"].tolist(), fractions, f"Rows by {result.unit}", notes, ax)


def select_bins(result: DriftResult, feature: Hashable) -> pd.DataFrame:
    """Return the bins of a column, or of the column of a feature that has the largest PSI."""
    for key in "column", "feature", "label":
        if len(bins := result.bins[[value == feature for value in result.bins[key]]]):
            return select_shifted_column(bins)
    raise ValueError(f"There is no feature {feature!r}. {suggest_name(feature, result.features)}")


def select_shifted_column(bins: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `bins` for the column that has the largest PSI."""
    columns = [part for _, part in bins.groupby(pd.factorize(bins["column"])[0])]
    return max(columns, key=lambda part: compute_psi(*part[["reference", "new"]].to_numpy().T))


def plot_bins(bins: pd.DataFrame, top: int, ax: Axes | None = None) -> Axes:
    """Draw one column's bins. Of more than `top`, those that changed least are summed."""
    labels, fractions = bins["bin"].tolist(), bins[["reference", "new"]].to_numpy().T
    if len(labels) > top:
        order = rank_descending(np.abs(fractions[1] - fractions[0]), 1e-12)
        shown, pooled = np.sort(order[: top - 1]), order[top - 1 :]
        labels = [*(labels[k] for k in shown), f"{len(pooled):,} others"]
        fractions = np.column_stack([fractions[:, shown], fractions[:, pooled].sum(axis=1)])
    return draw_fraction_pairs(labels, fractions, f"Rows by {bins['label'].iloc[0]}", (), ax)


def plot_period_shifts(
    result: DriftResult, notes: Sequence[str] = (), ax: Axes | None = None
) -> Axes:
    """Draw one output's shift in each period, with the features that have the largest parts."""
    if not result.by_period:
        raise ValueError('kind="periods" needs periods. Pass `period` to `detect_drift`.')
    parts, features = list(result.by_period.values()), result.feature_groups
    values = np.array([part.values for part in parts])
    # The weights keep a few rows' noise from choosing the features.
    sizes = np.sqrt([part.scored_rows for part in parts]) @ np.nan_to_num(values) ** 2
    series = {"Whole shift": np.array([part.score_shift for part in parts])}
    for j in rank_descending(sizes)[:3]:
        if sizes[j] > 1e-18 * sizes.max():
            label = result.disclosure.mask_label(features.names[j], features.labels[j])
            series[label] = values[:, j]
    margins = Z_95 * np.array([part.score_shift_stderr for part in parts])
    interval = series["Whole shift"] + np.array([-margins, margins])
    labels, axis_label = list(map(str, result.by_period)), f"Change in the mean {result.unit}"
    return draw_series(labels, series, axis_label, interval=interval, level=0.0, notes=notes, ax=ax)
