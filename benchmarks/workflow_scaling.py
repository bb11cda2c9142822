"""How the time and memory of each call in `workflow_calls.py` grow at ten times the rows."""

from pathlib import Path
from tempfile import TemporaryDirectory

from page import format_figure
from timing import measure_peak_megabytes, time_call
from workflow_calls import create_calls, create_portfolio

ROW_COUNT, FACTOR = 30_000, 10
MAX_GROWTH = 12.5
WARM_UP_ROWS = 1_000


def format_growth(small, large, unit):
    missed = " **missed**" if large > MAX_GROWTH * small else ""
    return f"{format_figure(small)} {unit} | {format_figure(large / small, 2)}×{missed}"


def run_benchmarks(threads):
    yield f"| Call | Time, {ROW_COUNT:,} rows | At {FACTOR} times | Memory | At {FACTOR} times |"
    yield "|---|---|---|---|---|"
    with TemporaryDirectory() as directory_name:
        sized_calls = []
        for row_count in WARM_UP_ROWS, ROW_COUNT, FACTOR * ROW_COUNT:
            (directory := Path(directory_name, str(row_count))).mkdir()
            portfolio = create_portfolio(row_count, threads)
            sized_calls.append(create_calls(portfolio, threads, directory))
        for name in sized_calls[0]:
            warm_up, *functions = (calls[name] for calls in sized_calls)
            time_call(warm_up, 0)
            seconds = [time_call(function, 0.3)[0] for function in functions]
            megabytes = map(measure_peak_megabytes, functions)
            cells = f"`{name}`", format_growth(*seconds, "s"), format_growth(*megabytes, "MB")
            yield f"| {' | '.join(cells)} |"
