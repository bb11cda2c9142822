"""A workaround for GNU OpenMP, which hangs in a forked child process.

GNU OpenMP keeps a pool of workers for each calling thread. A child inherits the forking thread's
pool without its workers, so a parallel region on that thread waits forever. A new thread has no
pool yet, and starts its own.
"""

from __future__ import annotations

import contextvars
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial, wraps
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_thread_state = threading.local()  # has `child_executor` only on the thread that forked


def make_fork_safe(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Return a wrapper of `function`, which may use OpenMP, that a forked child can call."""

    @wraps(function)
    def call_function(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        executor = getattr(_thread_state, "child_executor", None)
        if executor is None:
            return function(*args, **kwargs)
        task: Callable[[], Result] = partial(function, *args, **kwargs)
        if sklearn := sys.modules.get("sklearn"):  # its configuration is thread-local
            task = sklearn.config_context(**sklearn.get_config())(task)
        future: Future[Result] = executor.submit(contextvars.copy_context().run, task)
        return future.result()

    return call_function


def _create_child_executor() -> None:
    _thread_state.child_executor = ThreadPoolExecutor(1, "whyso")  # starts its thread on first use


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_create_child_executor)
