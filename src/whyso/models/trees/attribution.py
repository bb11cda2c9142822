"""Shapley values or interaction values of a tree ensemble, computed batch by batch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Table
from whyso.kernels.accumulator import (
    Accumulator,
    add_to_slots,
    count_slots,
    create_accumulator,
    sum_slots,
    unpack_interactions,
)
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.reference_context import CacheKey, ReferenceContext
from whyso.models.trees.engine_selection import EngineSelector
from whyso.models.trees.execution_plan import ExecutionPlan, choose_budget
from whyso.models.trees.joint_features import JointFeatures
from whyso.models.trees.sampled import SampledEngine
from whyso.models.trees.scoring import Scorer
from whyso.models.trees.symmetric import SymmetricEngine
from whyso.runtime.progress import Progress
from whyso.runtime.threads import partition_by_cost, run_tasks

MAX_BATCH_VALUES = 2**22


def compute_tree_attribution(
    scorer: Scorer,
    selectors: list[EngineSelector],
    rows: Table,
    context: ReferenceContext,
    options: AttributionOptions,
) -> Attribution:
    """Return the attribution of `rows` on the score scale, with one output for each selector."""
    plans = [_create_plan(scorer, selector, rows, context, options) for selector in selectors]
    is_exact = all(plan.sampled is None or plan.sampled.is_exact for plan in plans)
    shape = len(plans), len(rows), len(context.features)
    arguments = shape, scorer.ensemble.used_features, options.interactions, context.threads
    values, stderr = _ResultArray(*arguments), None if is_exact else _ResultArray(*arguments)
    base = np.array([plan.base for plan in plans])
    prediction = np.repeat(base[:, np.newaxis], len(rows), axis=1)

    max_values = MAX_BATCH_VALUES * (4 if is_exact and not options.interactions else 1)
    max_rows = max(1, max_values // max(plans[0].slot_count, 1))
    with Progress(options.title, len(rows) * len(plans)) as progress:
        for row_slice, batch in scorer.binner.iter_batches(rows, context, max_rows):
            for output, plan in enumerate(plans):
                with values.open_accumulator(output, row_slice) as accumulator:
                    errors = plan.explain_batch(batch, context, progress, accumulator)
                    sum_slots(accumulator, prediction[output, row_slice])
                if stderr is not None and plan.sampled and errors is not None:
                    with stderr.open_accumulator(output, row_slice) as accumulator:
                        errors = np.hypot(errors, plan.sampled.stderr_floor)
                        add_to_slots(accumulator, np.ascontiguousarray(errors.T))
    is_slow = any(isinstance(engine, SymmetricEngine) for plan in plans for engine in plan.exact)
    arrays = values.array, None if stderr is None else stderr.array, base, prediction.T
    return Attribution(*arrays, "trees", is_slow_to_reweight=is_slow)


class _ResultArray:
    """Holds `array`: outputs × rows × all features, and × all features again for interactions."""

    def __init__(
        self, shape: tuple[int, int, int], used_features: Ints, interactions: bool, threads: int
    ) -> None:
        self._features = used_features.astype(np.int64)
        self._interactions, self._threads = interactions, threads
        if interactions:
            self.array: Floats = np.zeros((*shape, shape[2]))
        else:  # stored feature by feature, so that kernels can add to it directly
            self.array = np.zeros((shape[0], shape[2], shape[1])).swapaxes(1, 2)

    @contextmanager
    def open_accumulator(self, output: int, row_slice: slice) -> Iterator[Accumulator]:
        """Yield an accumulator for some rows of one output. Its values are in `array` on exit."""
        if not self._interactions:
            yield Accumulator(self.array[output].T, self._features, row_slice.start)
            return
        features, matrices = self._features, self.array[output, row_slice]
        accumulator = create_accumulator(count_slots(len(features), True), len(matrices))
        yield accumulator

        def unpack_rows(rows: slice) -> None:
            unpack_interactions(accumulator.skip_rows(rows.start), features, matrices[rows])

        row_seconds = 2e-9 * len(features) ** 2
        run_tasks(
            unpack_rows, partition_by_cost(len(matrices), row_seconds, self._threads), self._threads
        )


def _create_plan(
    scorer: Scorer,
    selector: EngineSelector,
    rows: Table,
    context: ReferenceContext,
    options: AttributionOptions,
) -> ExecutionPlan:
    """Return the plan for one output: its engines, with a budget for any that samples."""
    ensemble, interactions, slot_map = scorer.ensemble, options.interactions, None
    if options.method == "path" and ensemble.has_combinations.any():
        key = CacheKey("joint features")
        joint = context.get_cached(key, lambda: JointFeatures(scorer.ensemble))
        key = CacheKey("slot map", (interactions,))
        slot_map = context.get_cached(key, lambda: joint.create_slot_map(interactions))
        ensemble = joint.ensemble
    slot_count = count_slots(len(ensemble.used_features), interactions)
    if options.method == "path":
        exact = selector.get_path_engines(ensemble, context, interactions, len(rows))
        return ExecutionPlan(scorer, slot_count, selector.constant, exact, slot_map=slot_map)
    exact, deep = selector.get_interventional_engines(context, interactions, options.exact is False)
    plan = ExecutionPlan(scorer, slot_count, selector.constant, exact)
    if deep is None:
        return plan
    budget = choose_budget(plan, deep, rows, context, options)
    return replace(plan, sampled=SampledEngine(deep, budget, interactions))
