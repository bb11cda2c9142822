"""Sharing pure Python work, such as drawing, with forked processes. Only commands enable it."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from threading import Thread
from typing import Any, NoReturn, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

MAX_PROCESSES = 4
_process_count = ContextVar("process_count", default=1)


@contextmanager
def allow_forking(process_count: int) -> Iterator[None]:
    """Let `map_forked` use up to `process_count` processes, including this one, on Linux.

    A library call must not enable it, since other threads of the user's program may be running.
    """
    token = _process_count.set(min(process_count, MAX_PROCESSES) if sys.platform == "linux" else 1)
    try:
        yield
    finally:
        _process_count.reset(token)


def is_forking_allowed() -> bool:
    return _process_count.get() > 1


def map_forked(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Return `function(task)` for each task. A child's side effects are lost.

    This process computes the first task, and then each one that no child has returned yet.
    Children compute them from the last. No result is awaited, so a child that fails or deadlocks
    has no effect.
    """
    results: dict[int, Result] = {}
    child_count = min(_process_count.get(), len(tasks)) - 1
    with ExitStack() as stack:
        with suppress(OSError):  # a limit on processes, memory or file descriptors
            for offset in range(1, child_count + 1):
                indices = range(len(tasks) - offset, 0, -child_count)
                items = ((index, function(tasks[index])) for index in indices)
                stack.enter_context(_run_child(items, results))
        return [results[i] if i in results else function(task) for i, task in enumerate(tasks)]


@contextmanager
def _run_child(items: Iterator[tuple[int, Any]], results: dict[int, Any]) -> Iterator[None]:
    """Iterate over `items` in a child process, and add each to `results`, until exit."""
    read_descriptor, write_descriptor = os.pipe()
    with ExitStack() as stack:
        reader = stack.enter_context(os.fdopen(read_descriptor, "rb"))
        with os.fdopen(write_descriptor, "wb") as writer:
            # Python 3.12 warns that idle BLAS threads could deadlock the child.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                process_id = os.fork()
            if not process_id:
                _send_items(items, reader, writer)
        thread = Thread(target=_receive_items, args=(reader, results), daemon=True)
        thread.start()
        try:
            yield
        finally:
            with suppress(ProcessLookupError, ChildProcessError):  # SIGCHLD is ignored
                os.kill(process_id, signal.SIGKILL)
                os.waitpid(process_id, 0)
            thread.join()


def _send_items(items: Iterator[tuple[int, Any]], reader: Any, writer: Any) -> NoReturn:
    try:
        reader.close()  # so that a write fails if the parent has been killed
        for item in items:
            pickle.dump(item, writer)
            writer.flush()
    finally:
        os._exit(0)  # without the parent's cleanup; the parent raises any error itself


def _receive_items(reader: Any, results: dict[int, Any]) -> None:
    with suppress(EOFError, pickle.UnpicklingError):  # the child has exited, or was killed
        while True:
            results.update([pickle.load(reader)])
