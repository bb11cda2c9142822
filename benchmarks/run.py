"""Times whyso beside its peers, checks that they agree, and prints or writes Markdown tables."""

import argparse
import os
import platform
import re
import sys
import textwrap
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.metadata import distributions
from multiprocessing import active_children, get_context
from pathlib import Path

import page

PACKAGES = [
    *("shap", "shapiq", "woodelf-explainer", "lime", "PyALE", "effector", "dice-ml", "treecf"),
    *("fairlearn", "scikit-learn", "xgboost", "lightgbm", "catboost", "interpret-core"),
    *("optbinning", "numba", "numpy", "pandas"),
]


def describe_environment(threads):
    """Return the page's paragraph on the machine and the libraries' versions."""
    installed = {d.name.lower().replace("_", "-"): d.version for d in distributions()}
    versions = [f"{n} {installed[n.lower()]}" for n in PACKAGES if n.lower() in installed]
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor_name = processor[1] if processor else platform.machine()
    return textwrap.fill(
        f"Measured on {os.cpu_count()} cores ({processor_name}), "
        f"with {threads} threads offered to every library. Python {platform.python_version()}, "
        f"{', '.join(versions)}.",
        width=100,
        break_on_hyphens=False,
    )


def run_suite(suite, threads):
    """Print the suite's Markdown line by line, and return all of it."""
    lines = []
    try:
        for line in page.iter_markdown_lines(import_module(suite).run_benchmarks(threads)):
            print(line, flush=True)
            lines.append(line)
    finally:
        for child in active_children():  # joblib's idle workers would delay the exit by minutes
            child.terminate()
    return "\n".join(lines)


def parse_arguments(suites):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=suites, help=", ".join(suites))
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for every library")
    parser.add_argument("--data", type=Path, help="a directory with the Lending Club loans")
    parser.add_argument("--drift-python", help="a Python that has Evidently and NannyML")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="fewer cases, in some suites")
    mode.add_argument("--write", action="store_true", help=f"update {page.PAGE_PATH.name}")
    return parser.parse_args()


def main():
    blocks = page.read_blocks(page.PAGE_PATH.read_text(encoding="utf-8"))
    arguments = parse_arguments([name for name in blocks if name != page.ENVIRONMENT])
    for option in "quick", "data", "drift_python":
        if value := getattr(arguments, option):
            os.environ[f"WHYSO_BENCHMARK_{option.upper()}"] = str(value)
    for variable in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS":
        os.environ[variable] = str(arguments.threads)

    environment, failed_suites = describe_environment(arguments.threads), []
    print(environment)
    for suite in arguments.suites:
        print(f"\n## {suite}\n", flush=True)
        start = time.perf_counter()
        # In a process of its own, no suite inherits another's memory or thread pools.
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            future = executor.submit(run_suite, suite, arguments.threads)
        print(f"{suite} took {time.perf_counter() - start:.0f} s.", file=sys.stderr)
        if error := future.exception():
            print(error.__cause__ or error, file=sys.stderr)
            failed_suites.append(suite)
        elif arguments.write:
            text = page.PAGE_PATH.read_text(encoding="utf-8")
            text = page.replace_block(text, suite, future.result(), environment)
            page.PAGE_PATH.write_text(text, encoding="utf-8")
    if failed_suites:
        sys.exit(f"Failed suites: {', '.join(failed_suites)}.")


if __name__ == "__main__":
    main()
