"""The engines of one explained output, their sampling budget, and their execution on a batch.

A budget is the number of (tree, reference row) pairs that each explained row is given.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.kernels.accumulator import Accumulator, add_to_slots, create_accumulator
from whyso.kernels.sampled_traversal import COVARIANCE, ESTIMATE, VARIANCE
from whyso.models.attribution import AttributionOptions
from whyso.models.reference_context import CacheKey, ReferenceContext
from whyso.models.sampling import compute_budget_factor, distribute_residual, sample_pilot_rows
from whyso.models.trees.engine import Batch, Costs, Engine, Task, plan_tasks
from whyso.models.trees.sampled import DeepTrees, SampledEngine
from whyso.models.trees.scoring import Scorer
from whyso.models.trees.tables import TableEngine
from whyso.runtime.progress import Progress
from whyso.runtime.threads import map_ordered
from whyso.stats.hashing import compute_row_seeds

MERGE_SECONDS = 8e-9  # to hold one value in a task's own accumulator, and add it to the result
MAX_SCALAR_ROWS = 4  # up to which cached tables are read one row at a time
PILOT_ROWS = 128
PILOT_BUDGET = 400
MIN_DEFAULT_BUDGET, MAX_DEFAULT_BUDGET = 512, 2**17
MAX_EXACT_COST = 10**9  # the budget times the explained rows


@dataclass(frozen=True)
class ExecutionPlan:
    """An output is the sum of a constant, trees that are explained exactly, and sampled trees."""

    scorer: Scorer
    slot_count: int
    constant: float
    exact: list[Engine]
    sampled: SampledEngine | None = None
    slot_map: sparse.csr_array | None = None  # the exact engines' slots × the result's slots

    @property
    def engines(self) -> list[Engine]:
        return [*self.exact, self.sampled] if self.sampled else self.exact

    @property
    def base(self) -> float:
        return self.constant + sum(engine.base for engine in self.engines)

    def explain_batch(
        self, batch: Batch, context: ReferenceContext, progress: Progress, out: Accumulator
    ) -> Floats | None:
        """Add the batch's values to `out`. Return standard errors (rows × slots), if it samples."""
        threads, row_count = context.threads, batch.row_count
        for engine in self.exact:
            engine.prepare_batch(int(self.scorer.cache_capacity * context.cache_fraction), threads)
        if row_count <= MAX_SCALAR_ROWS and self.slot_map is None:
            match self.engines:
                case [TableEngine(has_cache=True) as tables]:
                    tables.add_cached_values(batch, out)
                    return None
        costs = {engine: engine.estimate_costs(row_count) for engine in self.engines}
        total_seconds = sum(cost.seconds.sum() for cost in costs.values())

        def run_engine(engine: Engine, accumulator: Accumulator) -> None:
            for fraction in _run_tasks(engine, costs[engine], batch, accumulator, threads):
                progress.advance(row_count * fraction * costs[engine].seconds.sum() / total_seconds)

        exact = out if self.slot_map is None else create_accumulator(self.slot_count, row_count)
        for engine in self.exact:
            run_engine(engine, exact)
        if self.slot_map is not None:
            add_to_slots(out, self.slot_map.T @ exact.array)
        if self.sampled is None:
            return None

        columns = np.vstack([array[:, :row_count] for array in batch.rows])
        batch = batch._replace(seeds=compute_row_seeds(columns, context.seed))
        deep, sampled = self.sampled.deep, create_accumulator(3 * self.slot_count, row_count)
        run_engine(self.sampled, sampled)
        moments = sampled.array.reshape(3, self.slot_count, -1).swapaxes(1, 2)
        scores = self.scorer.sum_leaf_values(batch, deep.trees, deep.values, threads)
        residual = scores - deep.base - moments[ESTIMATE].sum(axis=1)
        estimates, stderr = distribute_residual(
            moments[ESTIMATE], moments[VARIANCE], moments[COVARIANCE], residual
        )
        add_to_slots(out, np.ascontiguousarray(estimates.T))
        return stderr


def _run_tasks(
    engine: Engine, costs: Costs, batch: Batch, out: Accumulator, threads: int
) -> Iterator[float]:
    """Add the engine's values to `out`, yielding each task's fraction of the work as it ends."""
    slot_count = len(out.slot_indices)

    def run_task(task: Task) -> Accumulator:
        # Of the tasks that share some rows, only the first may write to the result.
        if task.units.start == 0:
            accumulator = out.skip_rows(task.rows.start)
        else:
            accumulator = create_accumulator(slot_count, task.row_count)
        engine.add_values(batch, task, accumulator)
        return accumulator

    split_rows = costs.setup_seconds <= MERGE_SECONDS * slot_count * batch.row_count
    tasks = plan_tasks(costs.seconds, batch.row_count, threads, split_rows)
    for task, accumulator in zip(tasks, map_ordered(run_task, tasks, threads), strict=True):
        if accumulator.array is not out.array:
            add_to_slots(out.skip_rows(task.rows.start), accumulator.array)
        yield task.fraction


def choose_budget(
    plan: ExecutionPlan,
    deep: DeepTrees,
    rows: Table,
    context: ReferenceContext,
    options: AttributionOptions,
) -> int:
    """Return the budget for the `deep` trees, given the `plan` for all other trees."""
    if not options.exact:
        key = CacheKey("budget", (deep, options.interactions))
        return options.budget or context.get_cached(
            key, lambda: _estimate_budget(plan, deep, context, options)
        )
    if deep.exact_budget * len(rows) > MAX_EXACT_COST:
        raise ValueError(
            f"exact=True would traverse {len(deep.trees):,} deep trees against "
            f"{deep.reference.row_count:,} reference rows for each of {len(rows):,} rows, which "
            f"takes too long. Pass at most {MAX_EXACT_COST // deep.exact_budget:,} rows or a "
            "smaller reference, or leave `exact` out to get unbiased values with standard errors."
        )
    return deep.exact_budget


def _estimate_budget(
    plan: ExecutionPlan, deep: DeepTrees, context: ReferenceContext, options: AttributionOptions
) -> int:
    """Return the budget that meets the target error in a pilot run, or the exact one if near."""
    may_be_exact = options.exact is None
    if may_be_exact and deep.exact_budget <= 8 * MIN_DEFAULT_BUDGET:
        return deep.exact_budget
    pilot = SampledEngine(deep, min(PILOT_BUDGET, deep.exact_budget // 2), options.interactions)
    batch = plan.scorer.binner.bin_rows(sample_pilot_rows(context, PILOT_ROWS), context.threads)
    accumulator = create_accumulator(plan.slot_count, batch.row_count)
    with Progress("Sizing the sample", batch.row_count) as progress:
        stderr = replace(plan, sampled=pilot).explain_batch(batch, context, progress, accumulator)
    assert stderr is not None
    # Variance is proportional to 1/budget − 1/exact_budget, since sampling is without replacement.
    floor = 1 / deep.exact_budget
    excess = (1 / pilot.budget - floor) / max(
        compute_budget_factor(accumulator.array, stderr), 1e-9
    )
    budget = int(np.clip(1 / (floor + max(excess, 0.0)), MIN_DEFAULT_BUDGET, MAX_DEFAULT_BUDGET))
    return deep.exact_budget if may_be_exact and 3 * budget >= deep.exact_budget else budget
