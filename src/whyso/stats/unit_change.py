"""Detecting a change of unit, such as amounts in thousands, from histograms of magnitudes.

A change of unit translates the distribution of log |value| and keeps its shape. So the new
histogram is fitted as a mixture of the reference's, and of the reference's translated by about a
customary factor.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.stats.row_groups import SINGLE_GROUP, RowGroups

BINS_PER_DECADE, MIN_EXPONENT, MAX_EXPONENT = 32, -12, 16
BIN_COUNT = BINS_PER_DECADE * (MAX_EXPONENT - MIN_EXPONENT)
_PHASE = 0.382  # of a bin; keeps round numbers off the edges
_KEY_SHIFT = 48  # keeps a float64's sign, its exponent and 4 bits, which span less than one bin
FACTORS = (10, 12, 100, 1_000, 10_000, 1_000_000)  # and their inverses; 12 is years to months
MAX_INFLATION_BINS = 4  # a factor of 1.33, by which values may also have really moved
MIN_ROWS = 10  # in the new unit
MIN_FULL_FRACTION = 0.85  # of rows, from which all of them count as converted
MIN_PARTIAL_FRACTION, MIN_PARTIAL_FACTOR = 0.02, 100
# The fit's error in decades may be this much, plus a fraction of the reference's dispersion.
SHAPE_ATOL, SHAPE_RTOL = 0.04, 0.3
MAX_SIGN_CHANGE = 0.2  # in the fraction of negative values


class UnitChange(NamedTuple):
    factor: float  # new values over the reference's, such as 0.001 for amounts in thousands
    fraction: float  # of the nonzero values that have the new unit


def count_magnitudes(values: Floats, weights: Floats | None = None) -> Floats:
    """Return the weight in each bin of log |value|, then that of negative values (bins + 1).

    Zero and non-finite values are left out. The counts of several batches can be added.
    """
    return np.asarray(count_group_magnitudes(values, weights, SINGLE_GROUP)[0])


def count_group_magnitudes(values: Floats, weights: Floats | None, groups: RowGroups) -> Floats:
    """Return `count_magnitudes` of each group's rows (groups × (bins + 1))."""
    values, (first_indices, edges) = np.asarray(values, np.float64), _create_bin_lookup()
    keys = (values.view(np.uint64) >> np.uint64(_KEY_SHIFT)).view(np.int64)
    indices = first_indices.take(keys)
    indices += np.abs(values) >= edges.take(keys)
    counts = groups.count_indices(indices, 2 * (BIN_COUNT + 1), weights)
    positive, negative = counts[:, 1 : BIN_COUNT + 1], counts[:, BIN_COUNT + 2 :]
    return np.column_stack([positive + negative, negative.sum(axis=1)]).astype(np.float64)


@cache
def _create_bin_lookup() -> tuple[Ints, Floats]:
    """Return, for each key, the index of its smallest magnitude, and where the next index starts.

    An index is 1 plus the bin, or 0 for a value that is left out; plus `BIN_COUNT + 1` if the value
    is negative. The lookup is several times faster than a logarithm.
    """
    edges = 10 ** ((np.arange(BIN_COUNT + 1) - _PHASE) / BINS_PER_DECADE + MIN_EXPONENT)
    edges[0], edges[-1] = np.finfo(np.float64).smallest_subnormal, np.nan
    lows = (np.arange(2 ** (63 - _KEY_SHIFT)) << _KEY_SHIFT).view(np.float64)
    is_finite = np.isfinite(lows)
    indices = np.searchsorted(edges[:-1], lows, "right") * is_finite
    next_edges = np.where(is_finite, edges[indices], np.nan)
    return np.append(indices, indices + BIN_COUNT + 1), np.tile(next_edges, 2)


def find_unit_change(reference: Floats, new: Floats, reference_size: float) -> UnitChange | None:
    """Return the change of unit that turns `reference` into `new`, or None if there is none.

    Both are from `count_magnitudes`, and `new` counts rows. `reference_size` is the effective
    number of rows that `reference` counts.
    """
    reference_total, new_size = reference[:-1].sum(), new[:-1].sum()
    if min(reference_size, new_size) < MIN_ROWS or not reference_total:
        return None
    noise = np.sqrt(1 / reference_size + 1 / new_size)
    if abs(new[-1] / new_size - reference[-1] / reference_total) > MAX_SIGN_CHANGE + noise:
        return None
    cumulative = np.cumsum(reference[:-1]) / reference_total
    difference = np.cumsum(new[:-1]) / new_size - cumulative
    dispersion = np.minimum(cumulative, 1 - cumulative).sum() / BINS_PER_DECADE  # about the median

    exponents = np.log10(FACTORS)
    exponents = np.append(exponents, -exponents) * BINS_PER_DECADE
    steps = np.arange(-MAX_INFLATION_BINS, MAX_INFLATION_BINS + 1)
    shifts = np.unique(np.round(exponents).astype(np.intp)[:, np.newaxis] + steps)
    sources = (np.arange(BIN_COUNT) - shifts[:, np.newaxis]).clip(0, BIN_COUNT - 1)
    directions = cumulative[sources] - cumulative  # shifts × bins
    norms = np.maximum(np.einsum("ij,ij->i", directions, directions), np.finfo(float).tiny)
    fractions = (directions @ difference / norms).clip(0, 1)
    errors = np.abs(difference - fractions[:, np.newaxis] * directions).sum(axis=1)
    best = int(errors.argmin())
    nearest = int(np.abs(exponents - shifts[best]).argmin())
    magnitude, fraction = FACTORS[nearest % len(FACTORS)], float(fractions[best])

    is_partial = fraction < MIN_FULL_FRACTION
    is_plausible = magnitude >= MIN_PARTIAL_FACTOR and fraction >= MIN_PARTIAL_FRACTION
    if (is_partial and not is_plausible) or fraction * new_size < MIN_ROWS - 0.5:
        return None
    # The unconverted rows may have drifted too, but by far less than the factor explains.
    tolerance = SHAPE_ATOL + (SHAPE_RTOL + 2 * noise) * dispersion
    explained = fraction * abs(shifts[best]) / BINS_PER_DECADE
    if errors[best] / BINS_PER_DECADE > min(tolerance, explained / 3):
        return None
    factor = float(magnitude) if nearest < len(FACTORS) else 1 / magnitude
    return UnitChange(factor, fraction if is_partial else 1.0)
