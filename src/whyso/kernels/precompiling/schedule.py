"""The estimate of when a job ends, from the compilations that its workers have completed."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from whyso.kernels.precompiling.manifest import ManifestEntry

_MIN_MEASURED_FRACTION = 0.04  # of the total cost; less does not show the machine's speed
_RECENT_FRACTION = 0.15  # of the total cost; earlier compilations may have had another system load


@dataclass
class Compilation:
    """The state of one manifest entry. Times are from `time.monotonic`."""

    index: int
    entry: ManifestEntry
    start_time: float | None = None
    end_time: float | None = None
    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0
    job_cpu_seconds: float = 0.0  # that the job's own process used meanwhile


def estimate_seconds_left(
    compilations: Sequence[Compilation], now: float, worker_count: int, cpu_count: int
) -> float | None:
    """Return the seconds until the job ends, or None if too little has been measured."""
    total_cost = sum(c.entry.cost for c in compilations)
    completed = sorted((c for c in compilations if c.end_time), key=lambda c: c.end_time or 0.0)
    recent, recent_cost = [], 0.0
    while completed and recent_cost < _RECENT_FRACTION * total_cost:
        recent.append(completed.pop())
        recent_cost += recent[-1].entry.cost
    if not recent_cost or recent_cost < _MIN_MEASURED_FRACTION * total_cost:
        return None
    wall_seconds = sum(c.wall_seconds for c in recent)
    # Once the job waits for a kernel, all other runnable processes divide its share of the CPUs.
    job_share = sum(c.job_cpu_seconds for c in recent) / max(wall_seconds * cpu_count, 1e-9)
    cpu_seconds = sum(c.cpu_seconds for c in recent)
    seconds_per_cost = max(cpu_seconds, wall_seconds * max(1 - job_share, 0.5)) / recent_cost

    # Workers take entries in order, so those that have started precede those that have not.
    idle_times, job_end_time = [now] * worker_count, now
    for compilation in compilations:
        entry, end_time = compilation.entry, compilation.end_time
        if end_time is None:
            start_time = compilation.start_time or idle_times[0]
            end_time = max(now, start_time + entry.cost * seconds_per_cost)
            heapq.heapreplace(idle_times, end_time)
        job_end_time = max(job_end_time, end_time + entry.remaining_cost * seconds_per_cost)
    return job_end_time - now
