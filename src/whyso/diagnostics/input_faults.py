"""Finding broken input columns in other rows: missing, stuck, in another unit, or swapped.

Each column's distribution is compared with the reference's. A difference counts only if it is
beyond chance, and if giving the column the reference's values moves the predictions.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Column, Table
from whyso.models.context import Context
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import CacheKey
from whyso.stats.column_swaps import compute_distance, find_swapped_pairs
from whyso.stats.distribution_shift import compute_fraction_p_values
from whyso.stats.sampling import compute_effective_row_count, sample_row_indices
from whyso.stats.unit_change import count_magnitudes, find_unit_change

MIN_ROWS, MAX_ROWS = 20, 2_000
MAX_COLUMNS, MAX_PAIRED_COLUMNS = 500, 200
MAX_FAULTS = 20  # whose effect on the predictions is measured
SIGNIFICANCE = 0.001  # shared between the columns
COMMON_FRACTION = 0.05  # of the reference, from which a value is stuck only if nearly all have it
MIN_STUCK_VALUES = 20  # distinct ones in the reference, for a constant other than 0 to be a fault
MIN_STUCK_FRACTION = 0.99  # of the other values, that a common value or a level must replace
MAX_MODE_INCREASE = 0.5  # in the mode's fraction of the nonzero values, for a change of unit


class InputTolerance(NamedTuple):
    """The thresholds from which a difference in a column is a fault."""

    max_lost_fraction: float = 0.5  # of the values, that became missing or 0
    max_distance: float = 0.25  # between the two distributions, for a shift without a known cause
    min_movement: float = 0.05  # of the predictions, in their standard deviations


DEFAULT_INPUT_TOLERANCE = InputTolerance()


class InputFault(NamedTuple):
    """A column that differs from the reference's, or two that are swapped.

    Attributes:
        cause: "shift" is a difference that has none of the other patterns.
        columns: Their indices.
        fractions: For "missing" and "constant", that of the reference and that of the rows. For
            "unit", the second is that of the nonzero values that have the new unit.
        value: For "constant", the number, or NaN for a level; for "unit", the factor; for "shift",
            the distance.
        movement: The root mean square change in the predictions if the columns take the reference's
            values, in standard deviations of the reference's predictions. Both are per unit of
            exposure, unless the exposure is among the columns.
    """

    cause: Literal["missing", "constant", "unit", "swapped", "shift"]
    columns: tuple[int, ...]
    fractions: tuple[float, float] = (0.0, 0.0)
    value: float = 0.0
    movement: float = 0.0


@dataclass(frozen=True, eq=False)
class _Sample:
    """Rows drawn by weight, in a random order. `size` is their effective number."""

    rows: Table
    size: float
    column_indices: list[int]

    @cached_property
    def columns(self) -> dict[int, Column]:
        return {index: self.rows.get_column(index) for index in self.column_indices}


def find_input_faults(
    context: Context,
    rows: Table,
    weights: Floats | None = None,
    tolerance: InputTolerance = DEFAULT_INPUT_TOLERANCE,
) -> list[InputFault]:
    """Return the faults of `rows` that move the predictions, the largest movement first.

    It compares up to `MAX_ROWS` of `rows` and of the reference, and finds none in under `MIN_ROWS`.
    """
    context = context.get_deployed()
    reference = context.get_cached(
        CacheKey("input sample"), lambda: _draw_sample(context, context.reference, context.weights)
    )
    sample = _draw_sample(context, rows, np.ones(len(rows)) if weights is None else weights)
    if min(reference.size, sample.size) < MIN_ROWS:
        return []
    used = set(context.model.get_used_columns().tolist())
    faults = [f for f in _find_swaps(reference, sample) if used.intersection(f.columns)]
    swapped = {index for fault in faults for index in fault.columns}
    indices = [index for index in sample.column_indices if index in used - swapped]
    faults += filter(None, (_compare_column(reference, sample, j, tolerance) for j in indices))
    faults.sort(key=lambda fault: fault.cause == "shift")
    faults = list(_measure_movements(context, reference, sample, faults[:MAX_FAULTS]))
    faults = [fault for fault in faults if fault.movement > tolerance.min_movement]
    return sorted(faults, key=lambda fault: -fault.movement)


def _draw_sample(context: Context, rows: Table, weights: Floats) -> _Sample:
    count = min(int(np.count_nonzero(weights)), MAX_ROWS)
    rng = context.create_rng("input faults")
    indices = rng.permutation(sample_row_indices(weights, count, rng))
    is_unused = ~np.isin(np.arange(len(rows.names)), context.model.get_used_columns())
    order = np.argsort(is_unused, kind="stable")
    columns = order[~np.isin(order, context.placeholder_columns)][:MAX_COLUMNS].tolist()
    kish_size = compute_effective_row_count(weights)
    return _Sample(rows.take(indices), round(min(count, kish_size), 6), columns)


def _find_swaps(reference: _Sample, sample: _Sample) -> list[InputFault]:
    indices = [
        index
        for index, column in reference.columns.items()
        if column.kind == sample.columns[index].kind == "number"
    ][:MAX_PAIRED_COLUMNS]
    if len(indices) < 2:
        return []
    old, new = (np.array([part.columns[j].values for j in indices]) for part in (reference, sample))
    pairs = find_swapped_pairs(old, reference.size, new, sample.size)
    return [InputFault("swapped", (indices[first], indices[second])) for first, second in pairs]


def _compare_column(
    reference: _Sample, sample: _Sample, index: int, tolerance: InputTolerance
) -> InputFault | None:
    """Return the first pattern that fits the column's difference; None if there is none."""
    old, new = reference.columns[index], sample.columns[index]
    significance = SIGNIFICANCE / len(sample.column_indices)

    def has_risen(before: float, after: float, min_fraction: float) -> bool:
        """Return whether `min_fraction` of the other values were replaced, beyond chance."""
        return after > before + min_fraction * (1 - before) and bool(
            compute_fraction_p_values(before, reference.size, after, sample.size) < significance
        )

    fractions = float(old.missing_mask.mean()), float(new.missing_mask.mean())
    if has_risen(*fractions, tolerance.max_lost_fraction):
        return InputFault("missing", (index,), fractions)
    if old.kind != new.kind or old.kind == "date":  # later rows rightly have later dates
        return None
    old_values, new_values = _encode_values(old, new)
    if fractions[1] < 1:
        values, counts = np.unique(new_values[~new.missing_mask], return_counts=True)
        mode = float(values[counts.argmax()])
        fractions = float(np.mean(old_values == mode)), float(np.mean(new_values == mode))
        # A level that the reference lacks may name a later period, so it is only a shift.
        if old.kind == "category" and fractions[0] and has_risen(*fractions, MIN_STUCK_FRACTION):
            return InputFault("constant", (index,), fractions, np.nan)
        # One segment or period rightly has one value of a year, or more of a common value.
        is_common = fractions[0] >= COMMON_FRACTION
        min_fraction = MIN_STUCK_FRACTION if is_common else tolerance.max_lost_fraction
        may_be_stuck = mode == 0 or len(np.unique(old.values)) >= MIN_STUCK_VALUES
        if old.kind == "number" and may_be_stuck and has_risen(*fractions, min_fraction):
            # Another unit also moves a frequent code, such as -1.
            unit = _compare_units(reference, sample, index) if mode and len(values) > 1 else None
            return unit or InputFault("constant", (index,), fractions, mode)
    distance = compute_distance(old_values, new_values, old.kind == "number")
    # The Dvoretzky-Kiefer-Wolfowitz bound on the distance that chance gives.
    noise = np.sqrt(np.log(2 / significance) / 2 * (1 / reference.size + 1 / sample.size))
    is_suspect = old.kind == "number" and (distance > noise or np.mean(new.values == 0) > 0.5)
    if is_suspect and (unit := _compare_units(reference, sample, index)):
        return unit
    is_shifted = distance > max(noise, tolerance.max_distance)
    return InputFault("shift", (index,), value=distance) if is_shifted else None


def _compare_units(reference: _Sample, sample: _Sample, index: int) -> InputFault | None:
    old, new = (count_magnitudes(part.columns[index].values) for part in (reference, sample))
    change = find_unit_change(old, new, old[:-1].sum() * reference.size / len(reference.rows))
    if change is None:
        return None
    # A unit keeps ties as they are, whereas a special code such as 999 adds to them.
    before, after = (counts[:-1].max() / counts[:-1].sum() for counts in (old, new))
    if after > before + MAX_MODE_INCREASE:
        return None
    return InputFault("unit", (index,), (0.0, change.fraction), change.factor)


def _encode_values(old: Column, new: Column) -> tuple[Floats, Floats]:
    """Return both columns as numbers, with one code for each level and NaN for missing."""
    if old.kind != "category":
        return old.values, new.values
    codes = pd.factorize(np.fromiter((*old.levels, *new.levels), object))[0]
    old_codes, new_codes = np.split(codes, [len(old.levels)])
    return np.append(old_codes, np.nan)[old.values], np.append(new_codes, np.nan)[new.values]


def _measure_movements(
    context: Context, reference: _Sample, sample: _Sample, faults: list[InputFault]
) -> Iterator[InputFault]:
    """Yield each fault with its `movement`."""

    @cache
    def get_predictors(context: Context) -> list[PerturbationPredictor]:
        return [context.get_perturbation_predictor(part.rows) for part in (reference, sample)]

    for fault in faults:
        # One large exposure would otherwise set the variance, and hide any other column's effect.
        has_offset = not set(context.declaration.offset_columns).isdisjoint(fault.columns)
        old, new = get_predictors(context if has_offset else context.get_per_unit())
        variance = max(old.predict("response").var(axis=0).mean(), np.finfo(float).tiny)
        sources = _match_rows(reference, sample, fault)
        repaired = new.predict_replaced(fault.columns, old, sources, "response")
        with np.errstate(over="ignore"):  # a log link overflows on a value in another unit
            change = np.square(repaired - new.predict("response")).mean() / variance
        yield fault._replace(movement=float(np.sqrt(change)))


def _match_rows(reference: _Sample, sample: _Sample, fault: InputFault) -> Ints:
    """Return for each row the reference row of the same rank; for a swap, a random one."""
    row_count, reference_count = len(sample.rows), len(reference.rows)
    indices = np.arange(row_count) * reference_count // row_count
    if fault.cause == "swapped":
        return indices
    old, new = reference.columns[fault.columns[0]], sample.columns[fault.columns[0]]
    values = _encode_values(old, new) if old.kind == new.kind else (old.values, new.values)
    old_order, new_order = (np.argsort(part, kind="stable") for part in values)
    return old_order[indices][np.argsort(new_order)]
