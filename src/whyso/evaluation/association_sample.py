"""The reference rows and columns on which pairwise associations are measured."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from whyso.data.arrays import Floats, Ints, sum_by_group
from whyso.data.table import Table
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.models.reference_sample import subsample_reference
from whyso.stats import bootstrap
from whyso.stats.association import BinnedColumn
from whyso.stats.ranking import rank_descending

MAX_ROWS = 5_000
MAX_COLUMNS = 1_000
RESAMPLE_COUNT = 40


def get_association_sample(context: Context) -> tuple[Table, Floats]:
    """Return a cached sample of at most `MAX_ROWS` reference rows, and its weights."""

    def draw_sample() -> tuple[Table, Floats]:
        row_indices, weights = subsample_reference(context, MAX_ROWS, "compared rows")
        return context.reference.take(row_indices), weights

    return context.get_cached(CacheKey("association sample"), draw_sample)


def select_association_columns(context: Context, importance: Floats) -> Ints:
    """Return up to `MAX_COLUMNS` input columns, by their features' descending `importance`."""
    inputs = context.model.input_columns
    order = rank_descending(importance[context.features.column_to_feature[inputs]])
    return inputs[order[:MAX_COLUMNS]]


def estimate_association_interval(
    context: Context,
    pair: tuple[BinnedColumn, BinnedColumn],
    statistic: Callable[[BinnedColumn, BinnedColumn, Floats], float],
) -> tuple[float, float]:
    """Return the 95% bootstrap interval of a `statistic` in [0, 1] of two binned columns."""
    weights, rng = get_association_sample(context)[1], context.create_rng("pair interval")

    def compute_resampled(resample: Floats) -> float:
        first, second = (
            replace(c, bin_weights=sum_by_group(c.bin_indices, resample)) for c in pair
        )
        return statistic(first, second, resample)

    draw_weights = partial(bootstrap.draw_bootstrap_weights, weights, rng)
    stderr = bootstrap.estimate_bootstrap_stderr(compute_resampled, draw_weights, RESAMPLE_COUNT)
    return bootstrap.compute_normal_interval(statistic(*pair, weights), float(stderr), 0.0, 1.0)
