"""Fewer runs of the cyclic garbage collector, in code that creates many long-lived objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

DEFERRED_THRESHOLD = 200_000  # net allocations of containers; Python's default is 700 or 2,000


@contextmanager
def defer_garbage_collection(threshold: int = DEFERRED_THRESHOLD) -> Iterator[None]:
    """Raise the youngest generation's threshold to `threshold` until exit, unless it is 0.

    Imports, compilation and drawing otherwise trigger repeated scans of the whole heap.
    """
    previous_threshold = gc.get_threshold()[0]
    if not 0 < previous_threshold < threshold:
        yield
        return
    gc.set_threshold(threshold)
    try:
        yield
    finally:
        gc.set_threshold(previous_threshold)
