"""The interface of the Shapley algorithms for trees, and the division of work into short tasks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Floats
from whyso.kernels.accumulator import Accumulator
from whyso.kernels.splits import BinnedRows
from whyso.kernels.vectors import LANES
from whyso.runtime.threads import MIN_PARALLEL_SECONDS, get_usable_threads, split_range

TASK_SECONDS = 0.4  # Ctrl-C and the progress bar wait for the current task


class Batch(NamedTuple):
    rows: BinnedRows
    row_count: int  # without the padding of `rows`
    seeds: Array | None = None  # one for each row, if an engine samples


class Task(NamedTuple):
    rows: slice
    units: slice
    fraction: float  # of the engine's work on the batch

    @property
    def row_count(self) -> int:
        return int(self.rows.stop - self.rows.start)


class Costs(NamedTuple):
    seconds: Floats  # estimated, for each unit and one row
    setup_seconds: float = 0.0  # the part of the total that is repeated if the rows are divided


class Engine(ABC):
    """Computes the Shapley values of some trees, as a sum over independent units (trees or panels).

    Attributes:
        base: The expected sum of its trees' values.
    """

    base: float

    @abstractmethod
    def estimate_costs(self, row_count: int) -> Costs: ...

    def prepare_batch(self, cache_capacity: int, threads: int) -> None:  # noqa: B027
        """Run before each batch. The engine may cache `cache_capacity` floats for later batches."""

    @abstractmethod
    def add_values(self, batch: Batch, task: Task, accumulator: Accumulator) -> None:
        """Add the task's Shapley values to `accumulator`, which starts at the task's first row."""


def plan_tasks(seconds: Floats, row_count: int, threads: int, split_rows: bool) -> list[Task]:
    """Return tasks that cover all rows and units, each short, and enough to occupy the threads.

    `seconds` is each unit's estimated time for one row. With `split_rows` the work is divided by
    rows first. Otherwise it is divided by units, and by rows only to keep within `TASK_SECONDS`.
    """
    cumulative_seconds = np.cumsum(seconds)
    row_seconds = float(cumulative_seconds[-1])
    if row_seconds * row_count < MIN_PARALLEL_SECONDS:
        return [Task(slice(0, row_count), slice(0, len(seconds)), 1.0)]
    threads = get_usable_threads(threads)
    task_count = threads * int(np.ceil(row_seconds * row_count / TASK_SECONDS / threads))
    max_rows = max(1, int(TASK_SECONDS / seconds.max()))
    if split_rows:
        max_rows = min(max_rows, LANES * -(-row_count // (task_count * LANES)))
    row_slices = split_range(row_count, max_rows)
    cuts = np.linspace(0, row_seconds, -(-task_count // len(row_slices)) + 1)[1:-1]
    edges = np.unique([0, *np.searchsorted(cumulative_seconds, cuts), len(seconds)]).tolist()
    fractions = seconds / row_seconds / row_count
    return [
        Task(rows, slice(start, stop), fractions[start:stop].sum() * (rows.stop - rows.start))
        for rows in row_slices
        for start, stop in pairwise(edges)
    ]
