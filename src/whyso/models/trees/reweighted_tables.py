"""How the Shapley values of a few rows shift under many weightings of one reference.

The values are linear in the reference's failure counts. So one pass over the leaves, with the
changes in those counts as vector lanes, gives the shifts for all weightings. The changes are
rounded to 16 bits, and the result has a bound on the error that this causes.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from whyso.data.arrays import Floats, Ints, allocate_aligned_zeros, concatenate_ranges
from whyso.data.table import Table
from whyso.kernels.table_counts import FailureCounts
from whyso.kernels.table_plan import MAX_LEAF_PLAYERS
from whyso.kernels.table_rows import FRACTION_STRIDE, WEIGHTING_LANES, add_reweighted_values
from whyso.models.model import ShiftEstimator
from whyso.models.reference_context import ReferenceContext
from whyso.models.trees.engine_selection import EngineSelector
from whyso.models.trees.scoring import Scorer
from whyso.models.trees.tables import TableEngine

MAX_CHANGE_COUNT = 2**24  # failure sets × weightings


def create_shift_estimator(
    scorer: Scorer,
    selector: EngineSelector,
    context: ReferenceContext,
    reweighted: Iterable[ReferenceContext],
    count: int,
) -> ShiftEstimator | None:
    """Return the function that `Model.create_shift_estimator` describes, for one output."""
    engine = _get_table_engine(selector, context)
    width = -(-count // WEIGHTING_LANES) * WEIGHTING_LANES
    if engine is None or len(engine.game.counts.fractions) * width > MAX_CHANGE_COUNT:
        return None
    others = (_get_table_engine(selector, other) for other in reweighted)
    changes = _subtract_counts(engine.game.counts, (e.game.counts for e in others if e), count)
    blocks, steps = _round_changes(changes, engine.game.counts.starts)
    node_values = engine.game.node_values.copy()
    node_values[engine.plan.leaves.records["node"][:-1]] *= steps
    plan, game = engine.plan, engine.game._replace(node_values=node_values)
    features, feature_count = scorer.ensemble.used_features, len(context.features)

    def estimate_shifts(rows: Table) -> tuple[Floats, Floats]:
        bins = scorer.binner.bin_rows(rows, 1).rows.bins
        shape = len(rows), len(blocks), len(features), WEIGHTING_LANES
        sums = allocate_aligned_zeros(len(rows) * len(features) * width, np.float64).reshape(shape)
        errors = np.empty(len(rows))
        for row, row_sums in enumerate(sums):
            for block, out in zip(blocks, row_sums, strict=True):
                errors[row] = add_reweighted_values(plan, game, block, bins, row, out) / 2
        shifts = np.zeros((feature_count, count, len(rows)))
        shifts[features] = sums.transpose(2, 1, 3, 0).reshape(len(features), width, -1)[:, :count]
        return shifts, errors

    return estimate_shifts


def _get_table_engine(selector: EngineSelector, context: ReferenceContext) -> TableEngine | None:
    """Return the engine that explains all trees by table lookup, or None if there is none."""
    match selector.get_interventional_engines(context, False, False):
        case [TableEngine() as engine], None:
            return engine
    return None


def _subtract_counts(counts: FailureCounts, others: Iterable[FailureCounts], count: int) -> Floats:
    """Return each of `others` minus `counts` (`count` × failure sets), in the order of `counts`."""
    keys, indices = _list_failure_sets(counts)
    order = np.argsort(keys)
    keys, indices, changes = keys[order], indices[order], np.tile(-counts.fractions, (count, 1))
    for change, other in zip(changes, others, strict=True):
        other_keys, sources = _list_failure_sets(other)
        change[indices[np.searchsorted(keys, other_keys)]] += other.fractions[sources]
    return changes


def _list_failure_sets(counts: FailureCounts) -> tuple[Ints, Ints]:
    """Return keys that each pack a leaf and a failure set, and their indices in `counts`."""
    indices = np.repeat(counts.starts[:-1], counts.lengths) + concatenate_ranges(counts.lengths)
    leaves = np.repeat(np.arange(len(counts.lengths), dtype=np.int64), counts.lengths)
    return leaves << MAX_LEAF_PLAYERS | counts.failure_sets[indices], indices


def _round_changes(changes: Floats, leaf_starts: Ints) -> tuple[list[Ints], Floats]:
    """Return `changes` as the kernel's blocks of integers, and what 1 stands for at each leaf."""
    magnitudes = np.maximum(changes.max(axis=0), -changes.min(axis=0))
    steps = np.maximum.reduceat(magnitudes, leaf_starts[:-1]) / np.iinfo(np.int16).max
    set_steps = np.repeat(np.where(steps > 0, steps, 1.0), np.diff(leaf_starts))
    blocks = []
    for start in range(0, len(changes), WEIGHTING_LANES):
        block = allocate_aligned_zeros(len(set_steps) * FRACTION_STRIDE, np.int16)
        blocks.append(block.reshape(-1, FRACTION_STRIDE))
        for lane, change in enumerate(changes[start : start + WEIGHTING_LANES]):
            blocks[-1][:, lane] = np.rint(change / set_steps)
    return blocks, steps
