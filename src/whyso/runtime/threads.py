"""Running short tasks on threads. Kernels release the GIL, and Ctrl-C is handled between tasks."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

MIN_PARALLEL_SECONDS = 0.002  # in seconds: shorter work does not repay the cost of starting threads


class _ThreadState(threading.local):
    max_threads = sys.maxsize  # available to the nested tasks of this thread's task
    cancel_events: tuple[threading.Event, ...] = ()  # one for each enclosing `map_ordered` call

    def raise_if_cancelled(self) -> None:
        if any(event.is_set() for event in self.cancel_events):
            raise CancelledError


_thread_state = _ThreadState()


def resolve_thread_count(threads: int | None) -> int:
    """Return the validated `threads`; for None or -1, the CPUs that affinity and quota allow."""
    if threads is None or threads == -1:
        from joblib import cpu_count

        return int(cpu_count())
    if not hasattr(threads, "__index__") or threads < 1:
        raise ValueError(f"`threads` is {threads!r}. Pass a whole number from 1 up, or None.")
    return int(threads)


def get_usable_threads(threads: int) -> int:
    """Return `threads`, capped at the number that is allotted to the calling task."""
    return min(threads, _thread_state.max_threads)


def raise_if_cancelled() -> None:
    """Raise CancelledError if the calling task's enclosing `map_ordered` has been closed."""
    _thread_state.raise_if_cancelled()


def is_worker_thread() -> bool:
    return bool(_thread_state.cancel_events)


def map_ordered(
    function: Callable[[Task], Result], tasks: Sequence[Task], threads: int, max_concurrent: int = 0
) -> Iterator[Result]:
    """Yield `function(task)` for each task in order, computing few ahead to bound the memory.

    At most `max_concurrent` tasks run at once; 0 means `threads`. Nested calls divide `threads`
    between them, and raise CancelledError once the enclosing iterator is closed.
    """
    threads, outer_events = get_usable_threads(threads), _thread_state.cancel_events
    worker_count = min(threads, len(tasks), max_concurrent or threads)
    if worker_count <= 1:
        for task in tasks:
            _thread_state.raise_if_cancelled()
            yield function(task)
        return

    cancelled = threading.Event()
    allotments = [part.stop - part.start for part in _split_evenly(threads, worker_count)]

    def initialize_worker() -> None:
        _thread_state.max_threads = allotments.pop()
        _thread_state.cancel_events = (*outer_events, cancelled)

    # A pool for each call leaves no idle threads that a forked child would lack.
    executor = ThreadPoolExecutor(worker_count, "whyso", initialize_worker)
    pending: deque[Future[Result]] = deque()
    try:
        # With one task for each thread, the latency of waking one more thread is significant.
        if len(tasks) == threads == worker_count:
            pending.extend(executor.submit(function, task) for task in tasks[1:])
            yield _run_single_threaded(function, tasks[0])
            tasks = ()
        for task in tasks:
            _thread_state.raise_if_cancelled()
            pending.append(executor.submit(function, task))
            if len(pending) > 2 * worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        cancelled.set()
        executor.shutdown(wait=not pending, cancel_futures=True)


@contextmanager
def open_background_queue(threads: int) -> Iterator[Callable[[Callable[[], Any]], Future[Any]]]:
    """Yield a function that queues a task, and returns its future. Tasks run in order.

    They run on one other thread beside the caller's own work, or at once if `threads` is 1. On
    exit, tasks that have not finished are cancelled.
    """
    threads, cancelled = get_usable_threads(threads), threading.Event()
    if threads == 1:
        yield _run_immediately
        return
    cancel_events = (*_thread_state.cancel_events, cancelled)

    def initialize_worker() -> None:
        _thread_state.max_threads, _thread_state.cancel_events = threads, cancel_events

    executor, is_complete = ThreadPoolExecutor(1, "whyso", initialize_worker), False
    try:
        yield executor.submit
        is_complete = True
    finally:
        cancelled.set()
        executor.shutdown(wait=is_complete, cancel_futures=True)


def _run_immediately(function: Callable[[], Result]) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_result(function())
    return future


def _run_single_threaded(function: Callable[[Task], Result], task: Task) -> Result:
    """Return `function(task)`, computed on the calling thread with no threads for nested tasks."""
    _thread_state.raise_if_cancelled()
    max_threads, _thread_state.max_threads = _thread_state.max_threads, 1
    try:
        return function(task)
    finally:
        _thread_state.max_threads = max_threads


def run_tasks(function: Callable[[Task], object], tasks: Sequence[Task], threads: int) -> None:
    """Call `function` on each task for its side effects."""
    deque(map_ordered(function, tasks, threads), maxlen=0)


def partition_by_cost(item_count: int, seconds_per_item: float, threads: int) -> list[slice]:
    """Return a slice of the items for each thread, or one slice if the total cost is small."""
    is_cheap = item_count * seconds_per_item < MIN_PARALLEL_SECONDS
    max_size = item_count if is_cheap else -(-item_count // get_usable_threads(threads))
    return split_range(item_count, max_size)


def split_range(item_count: int, max_size: int) -> list[slice]:
    """Return near-equal slices of at most `max_size` that cover `range(item_count)`."""
    return _split_evenly(item_count, -(-item_count // max(max_size, 1)))


def _split_evenly(total: int, part_count: int) -> list[slice]:
    bounds = (total * index // max(part_count, 1) for index in range(part_count + 1))
    return [slice(start, stop) for start, stop in pairwise(bounds)]
