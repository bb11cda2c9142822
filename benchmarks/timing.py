"""Timing whyso beside its peers."""

import contextlib
import io
import os
import statistics
import subprocess
import sys
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np

MIN_SECONDS = 1.5


def is_quick():
    """Return whether `--quick` asks the suites that support it for fewer cases."""
    return "WHYSO_BENCHMARK_QUICK" in os.environ


def get_loans_path():
    """Return the path of the Lending Club loans under `--data`, or None. They do not ship."""
    directory = os.environ.get("WHYSO_BENCHMARK_DATA")
    return directory and Path(directory, "lending_club_2007_2011.csv.gz")


def time_call(function, min_seconds=MIN_SECONDS):
    """Return the median seconds of `function`, repeated for `min_seconds`, and its result.

    The first call is a warm-up, unless it is the only one.
    """
    times = []
    with (
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        while not times or (sum(times) < min_seconds and len(times) < 200):
            start = time.perf_counter()
            result = function()
            times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times), result


def time_process(arguments, directory, **variables):
    """Return the seconds that a new Python process takes with these arguments, in `directory`."""
    command, start = [sys.executable, *arguments], time.perf_counter()
    process = subprocess.run(
        command, cwd=directory, env=os.environ | variables, capture_output=True
    )
    if process.returncode not in (0, 3):  # whyso exits with 3 for a finding
        raise RuntimeError(process.stderr.decode())
    return time.perf_counter() - start


def measure_peak_megabytes(function):
    """Return the peak of Python's and NumPy's allocations during `function`."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def compute_relative_error(values, expected):
    """Return the root mean squared error, relative to the root mean square of `expected`."""
    return float(np.sqrt(np.mean((np.asarray(values) - expected) ** 2) / np.mean(expected**2)))


def assert_agreement(subject, values, expected, tolerance=1e-4):
    if not (error := compute_relative_error(values, expected)) <= tolerance:
        raise AssertionError(f"{subject} differ by {error:.2g}")


def compare_with_peers(name, run_whyso, peers, target_ratio, tolerance=1e-4):
    """Return a result against the fastest of `peers`, after checking that all agree with whyso."""
    run_whyso()  # warm-up: loads the kernels
    seconds, values = time_call(run_whyso)
    times = {}
    for peer_name, run_peer in peers.items():
        times[peer_name], peer_values = time_call(run_peer)
        assert_agreement(f"{name}: whyso and {peer_name}", peer_values, values, tolerance)
    fastest = min(times, key=times.get)
    return create_row(name, seconds, times[fastest], fastest, target_ratio)


def create_limit_row(name, whyso_cost, limit, unit="s"):
    """Return a row for work that has no peer, and must stay within `limit`."""
    return create_row(name, whyso_cost, limit, "the limit", 1, unit)


def create_row(name, whyso_cost, peer_cost, peer_name, target_ratio, unit="s"):
    """Return a row of the results table. `target_ratio` is the goal for peer / whyso, or None."""
    return {
        "name": name,
        "whyso": whyso_cost,
        "peer": peer_cost,
        "peer_name": peer_name,
        "ratio": peer_cost / whyso_cost,
        "target_ratio": target_ratio,
        "unit": unit,
    }
