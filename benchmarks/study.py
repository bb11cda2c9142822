"""The whole subsample study of Census, with its page, against a limit of five minutes."""

from pathlib import Path
from tempfile import TemporaryDirectory

from timing import create_row, time_call

import whyso
from whyso.datasets import load_census

LIMIT_SECONDS = 300


def run_benchmarks(threads):
    X, y = load_census()
    with TemporaryDirectory() as directory:
        seconds, _ = time_call(
            lambda: whyso.study(X, y, threads=threads).report(Path(directory, "s.html"))
        )
    yield create_row(
        "Subsample study of Census, with its page", seconds, LIMIT_SECONDS, "the limit", 1
    )
