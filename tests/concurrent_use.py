"""Scenarios for test_concurrency.py. Each runs in a new process, so that it starts cold.

    python tests/concurrent_use.py FUNCTION FILE

FILE holds the rows, and for each model its pickled explainer and the expected results.
"""

import faulthandler
import os
import pickle
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

CALLS = {
    "score": lambda ex, rows: ex.shap(rows).values,
    "response": lambda ex, rows: ex.shap(rows[:1], scale="response", budget=300).values,
    "curve": lambda ex, rows: ex.ice("age", rows, grid=3).values,
    "lime": lambda ex, rows: ex.lime(rows[:1], samples=200).values,
}
THREAD_COUNT = 6


def assert_results_match(explainer, rows, expected, rotation=0):
    for name in np.roll(list(CALLS), -rotation):
        np.testing.assert_allclose(CALLS[name](explainer, rows), expected[name], atol=1e-6)


def run_in_child(function, *arguments):
    """Call `function` in a forked process, and assert that it succeeds."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child_pid = os.fork()
    if not child_pid:
        faulthandler.register(signal.SIGALRM, chain=True)
        signal.alarm(200)
        try:
            function(*arguments)
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    assert os.waitpid(child_pid, 0)[1] == 0


def run_on_threads(explainer, rows, expected):
    sys.setswitchinterval(1e-5)
    barrier = threading.Barrier(THREAD_COUNT)

    def run_thread(thread_index):
        barrier.wait()
        assert_results_match(explainer, rows, expected, thread_index)

    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        list(executor.map(run_thread, range(THREAD_COUNT)))


def run_after_fork(explainer, rows, expected):
    def run_and_fork_again():
        assert_results_match(explainer, rows, expected)
        assert len(explainer.segments(count=2, max_rows=20).to_frame())  # k-means uses OpenMP
        run_in_child(explainer.shap, rows[:1])

    assert_results_match(explainer, rows, expected)
    run_in_child(run_and_fork_again)


if __name__ == "__main__":
    rows, cases = pickle.loads(Path(sys.argv[2]).read_bytes())
    for pickled_explainer, expected in cases:
        globals()[sys.argv[1]](pickle.loads(pickled_explainer), rows, expected)
