"""A progress bar that appears only on long runs, and a countdown that also works in a pipe."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from whyso.runtime.threads import is_worker_thread

if TYPE_CHECKING:
    import rich.progress

DELAY_SECONDS = 1.5
LINE_INTERVAL_SECONDS = 4.0  # between a countdown's lines, if stderr is not a terminal
_POLL_SECONDS = 0.25
_countdown_lock = threading.Lock()  # held while a countdown replaces all other bars


class Progress(ExitStack):
    """A context manager that shows the completed fraction of `total` after `DELAY_SECONDS`."""

    def __init__(self, description: str, total: float) -> None:
        super().__init__()
        self._description, self._total = description, total
        self._completed = 0.0
        self._show_time = time.monotonic() + DELAY_SECONDS
        self._bar: rich.progress.Progress | None = None
        self._notebook_output: Any = None

    def advance(self, amount: float) -> None:
        """Add `amount` to the completed work. A worker thread may call this, but never draws."""
        self._completed += amount
        if is_worker_thread() or time.monotonic() < self._show_time:
            return
        if bar := self._bar or self._start_bar():
            task = bar.tasks[0]
            previous_percent = int(task.percentage)
            bar.update(task.id, completed=self._completed)
            if self._notebook_output and int(task.percentage) != previous_percent:
                self._notebook_output.update(bar.make_tasks_table([task]))

    def _start_bar(self) -> rich.progress.Progress | None:
        """Return the new bar, or None if there is no terminal or notebook to show it in."""
        is_notebook = "ipykernel" in sys.modules
        if _countdown_lock.locked() or not (is_notebook or _is_terminal()):
            return None
        from rich.console import Console
        from rich.progress import Progress as Bar

        bar = self._bar = Bar(console=Console(stderr=True), transient=True, redirect_stdout=False)
        bar.add_task(self._description, total=self._total)
        if not is_notebook:
            return self.enter_context(bar)
        from IPython.display import display  # rich's live display would need ipywidgets

        if output := display(bar.make_tasks_table(bar.tasks), display_id=True):
            self._notebook_output = output
            self.callback(output.update, {"text/html": "", "text/plain": ""}, raw=True)
        return bar


@contextmanager
def show_countdown(description: str, estimate: Callable[[], float | None]) -> Iterator[None]:
    """Show the progress and the time left on stderr until exit: as a bar, or else as lines.

    Another thread polls `estimate`, which returns the seconds left, or None if they are unknown.
    """
    start_time, stopped = time.monotonic(), threading.Event()

    def poll_estimate(show: Callable[[float, str], object], interval: float) -> None:
        timeout = _POLL_SECONDS
        while not stopped.wait(timeout):
            if (seconds := estimate()) is not None:
                elapsed, timeout = time.monotonic() - start_time, interval
                text = (
                    f"about {seconds:.0f} seconds left" if seconds >= 1.5 else "about 1 second left"
                )
                show(min(elapsed / (elapsed + seconds), 0.99), text)

    def print_line(fraction: float, text: str) -> None:
        print(f"whyso: {fraction:.0%} done, {text}.", file=sys.stderr, flush=True)

    with _countdown_lock, ExitStack() as stack:
        arguments: tuple[Any, float] = print_line, LINE_INTERVAL_SECONDS
        if _is_terminal():
            arguments = stack.enter_context(_open_countdown_bar(description)), _POLL_SECONDS
        thread = threading.Thread(target=poll_estimate, args=arguments, daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stopped.set)
        yield


@contextmanager
def _open_countdown_bar(description: str) -> Iterator[Callable[[float, str], object]]:
    """Yield a function that sets the bar's completed fraction and the text after it."""
    from rich.console import Console
    from rich.progress import BarColumn, TaskProgressColumn
    from rich.progress import Progress as Bar

    columns = description, BarColumn(), TaskProgressColumn(), "{task.description}"
    options: dict[str, Any] = {"transient": True, "redirect_stdout": False, "refresh_per_second": 4}
    with Bar(*columns, console=Console(stderr=True), **options) as bar:
        task = bar.add_task("estimating the time", total=None)
        yield lambda fraction, text: bar.update(task, total=1, completed=fraction, description=text)


def _is_terminal() -> bool:
    return bool(sys.stderr and sys.stderr.isatty())
