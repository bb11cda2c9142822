"""A main feature's effect curve and what-if response, over the values that enough rows have."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyso.audit import Analysis
from whyso.data.arrays import Floats, Ints
from whyso.data.grid import Grid
from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.data.special_values import MISSING_LABEL
from whyso.methods.shapley.display import find_representative_column
from whyso.methods.what_if.compute import WhatIf
from whyso.methods.what_if.perturbations import ColumnPerturber
from whyso.models.context import Context
from whyso.report.code_columns import holds_codes
from whyso.report.findings import Feature
from whyso.report.observed import ObservedOutcomes, measure_observed
from whyso.report.source import ReportSource
from whyso.stats.monotone_segments import MonotoneSegment, find_monotone_segments
from whyso.stats.ranking import rank_descending
from whyso.text.format import are_years
from whyso.text.prose import add_thousands_separators, format_name, quote_name

MAX_LEVELS = 10
RARE_FRACTION = 0.01  # of the rows, in a level or in a tail
MATERIAL_CHANGE = 0.2  # of a curve's range, for a rise or a fall to be described
MIN_TREND = 0.6  # of a curve's range, between its ends
MAJOR_SHARE = 0.25  # of a curve's mean absolute change, from which a rare value is still shown


class MissingContrast(NamedTuple):
    """The missing or special value whose rows differ most, in total, from the ordinary values."""

    point_index: int
    difference: float  # from the mean of the curve over the ordinary values
    share: float  # of the effect, that lies between such values and the ordinary ones


@dataclass(frozen=True, eq=False)
class Effect:
    """One column's curve, for the output that it changes most."""

    output: int
    grid: Grid  # numbers and dates ascend, then special and missing values; levels by effect
    changes: Floats  # from the mean prediction, at each point
    means: Floats | None  # the partial dependence; None for accumulated local effects
    hides_extremes: bool  # whether a level that is too rare to show lies well beyond the others
    what_if: WhatIf | None = None
    # For a what-if by quantile: the column's mean after the lowest shift, none, and the highest.
    shifted_means: tuple[Any, ...] = ()
    observed: ObservedOutcomes | None = None

    @property
    def label(self) -> str:
        return format_name(self.grid.label)

    @property
    def has_levels(self) -> bool:
        return self.grid.points.kind == "category"

    @property
    def omitted_fraction(self) -> float:
        """The fraction of rows whose values are not on the grid."""
        return max(round(1 - float(self.grid.fractions.sum()), 9), 0.0)

    @cached_property
    def point_labels(self) -> list[str]:
        """Each grid point, formatted for a sentence."""
        labels = self.grid.format_points()
        for index, label in enumerate(labels):
            if self.grid.is_special[index] and label != MISSING_LABEL:
                labels[index] = quote_name(label)
            elif not self.grid.points.missing_mask[index]:
                labels[index] = self.format_point(label)
        return labels

    def format_point(self, text: str) -> str:
        """Return a value of the column, from `format_value`, as it appears in a sentence."""
        if self.has_levels:
            return quote_name(text)
        is_quantity = self.grid.points.kind == "number" and not are_years(self.grid.points.values)
        return add_thousands_separators(text) if is_quantity else text

    @cached_property
    def missing_contrast(self) -> MissingContrast | None:
        """None unless the grid has both ordinary values and missing or special ones."""
        is_missing, fractions = self.grid.points.missing_mask, self.grid.fractions
        if not (fractions[is_missing].any() and fractions[~is_missing].any()):
            return None
        ordinary_mean = np.average(self.changes[~is_missing], weights=fractions[~is_missing])
        group_means = np.where(is_missing, self.changes, ordinary_mean)
        between = fractions @ np.abs(group_means - np.average(group_means, weights=fractions))
        within = fractions @ np.abs(self.changes - group_means)
        index = int(np.where(is_missing, fractions * abs(group_means - ordinary_mean), -1).argmax())
        share = between / ((between + within) or 1.0)
        return MissingContrast(index, float(self.changes[index] - ordinary_mean), float(share))

    @cached_property
    def raw_segments(self) -> list[MonotoneSegment]:
        """The material rises and falls, between grid indices. Levels have none."""
        indices = np.flatnonzero(~self.grid.points.missing_mask)
        if self.has_levels or not len(indices):
            return []
        min_change = MATERIAL_CHANGE * np.ptp(self.changes)
        return find_monotone_segments(indices, self.changes[indices], min_change)

    @cached_property
    def segments(self) -> list[MonotoneSegment]:
        """`raw_segments`, with the fluctuations around a strong trend merged into that trend."""
        if not (segments := list(self.raw_segments)):
            return []
        curve = self.changes[~self.grid.points.missing_mask]
        net_change = curve[-1] - curve[0]
        fluctuates = len(segments) > 2 or segments[0].change * net_change < 0
        if fluctuates and abs(net_change) >= MIN_TREND * np.ptp(curve):
            end = int(np.argmax(np.sign(net_change) * curve))
            return [MonotoneSegment(0, end, float(curve[end] - curve[0]), 0.0)]
        change_from_start = float(curve[segments[0].end] - curve[0])
        if change_from_start / segments[0].change > 1 - MATERIAL_CHANGE:
            segments[0] = replace(segments[0], start=0, change=change_from_start)
        return segments


def measure_effect(source: ReportSource, feature: Feature, main_count: int) -> Effect | None:
    """Return the feature's effect; None if its values identify rows, or are too rare to show.

    `main_count` is the number of main features if this is one, and else 0. Only those have a
    what-if and observed outcomes.
    """
    if not (columns := source.privacy.find_public_columns(feature.index)):
        return None
    context, explained = source.context, source.analysis.explained
    output = int(np.argmax(explained.importance.compute_by_output()[feature.index]))
    column_index = columns[0]
    if len(columns) > 1:
        shapley = explained.values.take_output(output)
        name = find_representative_column(shapley, feature.index, columns).name
        column_index = context.reference.names.index(name)
    has_codes = holds_codes(source.analysis, column_index)
    has_levels = has_codes or context.reference.get_column(column_index).kind == "category"
    # Local effects do not extrapolate, but levels have no order to accumulate them along.
    is_local = not has_levels and bool(source.audit.find_by_code("extrapolation", feature=feature))
    sampled, sample = source.analysis.sampled, source.analysis.sampled.context
    curve = sampled.get_ale(column_index) if is_local else sampled.get_pdp(column_index)
    grid = _convert_to_levels(curve.grids[0], sample, column_index) if has_codes else curve.grids[0]
    curves = curve.values.reshape(len(grid), -1)
    if explained.values.has_classes:  # a rare class's score can vary while its probability does not
        deviations = grid.fractions @ np.abs(curves - np.average(curves, 0, grid.fractions))
        output = int(np.argmax(deviations.round(12))) if deviations.max() > 1e-9 else output
    responses = sample.get_perturbation_predictor(sample.reference).predict("response")
    changes = curves[:, output] - (0.0 if is_local else sample.weights @ responses[:, output])
    shown = (_select_levels if has_levels else _trim_tails)(grid, changes, len(responses))
    if len(shown) < 2:
        return None
    is_wider = bool(np.ptp(changes) > (1 + MATERIAL_CHANGE / 2) * np.ptp(changes[shown]))
    means = None if is_local else curves[shown, output]
    effect = Effect(output, grid.take(shown), changes[shown], means, has_levels and is_wider)
    if not main_count:
        return effect
    observed = measure_observed(
        source, column_index, output, curve.grids[0].take(shown), has_levels, main_count
    )
    effect = replace(effect, observed=observed)
    if effect.grid.points.missing_mask.all():
        return effect
    what_if = _select_what_if(sampled, column_index, effect).take_output(output)
    if what_if.by == "quantile":
        effect = replace(
            effect, shifted_means=_compute_shifted_means(sample, column_index, what_if)
        )
    return replace(effect, what_if=what_if)


def _compute_shifted_means(context: Context, column_index: int, what_if: WhatIf) -> tuple[Any, ...]:
    """Return the mean of a column's ordinary values after the first step, none, and the last."""
    perturber = ColumnPerturber(context, column_index)
    column, is_finite = perturber.column, np.isfinite(perturber.column.values)
    origin = column.values[is_finite][0]
    unit = np.timedelta64(1, "D") if column.kind == "date" else 1.0
    weights, means = np.where(is_finite, context.weights, 0.0), []
    offsets = np.where(is_finite, (column.values - origin) / unit, 0.0)
    for step in what_if.steps[0], 0.0, what_if.steps[-1]:
        rows, values, moved_weights = perturber.shift_ranks(step)
        changes = np.nan_to_num((values - column.values[rows]) / unit, posinf=0, neginf=0)
        mean = (weights @ offsets + moved_weights @ changes) / weights.sum()
        if column.kind == "date":
            means.append(pd.Timestamp(origin + round(mean) * unit).normalize())
        else:
            means.append(float(origin + mean))
    return tuple(means)


def _select_what_if(sampled: Analysis, column_index: int, effect: Effect) -> WhatIf:
    """Return the what-if that suits the column; for levels, the one that moves the mean most."""
    points, fractions = effect.grid.points, effect.grid.fractions
    if effect.has_levels:
        growth = np.minimum(fractions, 1 - fractions)  # a level can double, up to all rows
        shifts = np.where(points.missing_mask, -1, growth * abs(effect.changes) / (1 - fractions))
        return sampled.get_what_if(column_index, points.get_value(int(shifts.round(12).argmax())))
    is_number = points.kind == "number"
    if is_number and np.sum(~points.missing_mask) == 2 and not effect.omitted_fraction:  # a flag
        return sampled.get_what_if(column_index, points.get_value(1))
    # Scaling values of both signs changes their variance, and not their mean.
    has_both_signs = is_number and fractions[points.values < 0].sum() > 0.1
    mode = ColumnPerturber(sampled.context, column_index).choose_mode()
    try:
        return sampled.get_what_if(column_index, by="quantile" if has_both_signs else mode)
    except ValueError:  # the model refuses values that it has not seen
        return sampled.get_what_if(column_index, by="quantile")


def _convert_to_levels(grid: Grid, context: Context, column_index: int) -> Grid:
    """Return a grid of integer codes as one of nominal levels, each with its own rows' fraction."""
    column, codes = context.reference.get_column(column_index), grid.get_values()
    is_present = ~np.isnan(codes)
    levels = tuple(grid.special_values.get(code) or int(code) for code in codes[is_present])
    fractions = grid.fractions.copy()
    for index in np.flatnonzero(~grid.points.missing_mask):
        fractions[index] = context.weights[column.values == codes[index]].sum()
    indices = np.where(is_present, np.cumsum(is_present) - 1, -1)
    points = replace(grid.points, kind="category", values=indices, levels=levels)
    return Grid(grid.feature, points, fractions, grid.quantiles[:0], False, 1 - fractions.sum())


def _select_levels(grid: Grid, changes: Floats, row_count: int) -> Ints:
    """Return the indices of up to `MAX_LEVELS` common levels, in descending order of effect."""
    impacts = grid.fractions * np.abs(changes)
    is_shown = (
        (grid.fractions >= RARE_FRACTION)
        | (impacts > MAJOR_SHARE * impacts.sum())
        | (len(grid) == 2)
    )
    if is_shown.sum() < 2:
        is_shown[:] = True
    is_shown &= grid.fractions * row_count > min(MIN_GROUP_ROWS, row_count / 10) - 1e-9
    priorities = grid.fractions + impacts / (impacts.sum() or 1.0)
    if len(common := np.flatnonzero(is_shown)):  # always keep the highest and the lowest
        priorities[common[[changes[common].argmax(), changes[common].argmin()]]] = np.inf
    shown = common[rank_descending(priorities[common])[:MAX_LEVELS]]
    return shown[rank_descending(changes[shown])]


def _trim_tails(grid: Grid, changes: Floats, row_count: int) -> Ints:
    """Return the sorted indices of the points in the middle 98% of rows, if that has two.

    A missing or special value follows them, unless it is rare and has a minor part of the effect.
    """
    order, is_missing = grid.get_sort_order(), grid.points.missing_mask
    is_shown = ~is_missing
    if len(grid.quantiles):
        tail_length = round(RARE_FRACTION * (len(grid.quantiles) - 1))
        low, high = grid.quantiles[[tail_length, -1 - tail_length]]
        is_inside = (grid.points.values >= low) & (grid.points.values <= high)
        is_shown = is_inside if is_inside.sum() > 1 else is_shown
    impacts = grid.fractions * np.abs(changes)
    is_major = impacts > MAJOR_SHARE / 2 * impacts.sum()  # the other rows balance its change
    is_major &= grid.fractions * row_count > MIN_GROUP_ROWS - 1e-9
    is_shown |= is_missing & ((grid.fractions >= RARE_FRACTION) | is_major | (is_shown.sum() < 2))
    return order[is_shown[order]]
