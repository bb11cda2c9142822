"""The results of `Explainer.verify_monotonicity`."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from math import isclose, isinf
from typing import TYPE_CHECKING, Literal, TypeAlias

import pandas as pd

from whyso.data.arrays import Floats
from whyso.data.table import Column
from whyso.diagnostics.proofs.text import format_pair
from whyso.results.result import Result, Summary
from whyso.text.format import (
    format_count,
    format_number,
    format_percent,
    format_value,
    suggest_name,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Status: TypeAlias = Literal["proved", "violated", "undecided"]
MAX_DECIMALS = 300  # shows the smallest positive number, where a logarithm starts, as 0
_BY_SEVERITY: tuple[Status, ...] = ("violated", "undecided", "proved")
_FRAME_COLUMNS = "direction status max_violation violation_bound is_exact violation_share reason"


@dataclass(frozen=True, eq=False, repr=False)
class ColumnMonotonicity(Result):
    """Whether the score ever moves against `direction` as one column rises.

    Attributes:
        feature: The column's name.
        label: Its display name.
        direction: "up" or "down", as expected.
        status: "proved" for every input, "violated", or "undecided".
        reason: Why it is undecided, as a clause; otherwise None.
        unit: Of the scores and the violations.
        tested_range: Of a number. It ends where `bounds` do, or where special codes begin.
        max_violation: The size of the largest violation that was found; 0 if there was none.
        violation_bound: No violation is larger. It is infinite if nothing is known.
        violation_share: The weighted share of the scanned reference rows that have a violation.
        row_count: The number of those rows.
        counterexample: Two rows that differ only in this column, the lower value first; None
            unless it is violated.
        counterexample_scores: What the user's own model gives those two rows.
        is_real_row: Whether their other columns are those of a reference row.
        worst_case: Two such rows that reach `max_violation`, however unusual they are.
        grid: Ascending values of the column.
        mean_scores: The mean score of some reference rows at each of those.
        row_scores: The same for the counterexample.
        pair: The counterexample's two values.
    """

    feature: Hashable
    label: str
    direction: str
    status: Status
    reason: str | None
    unit: str
    tested_range: tuple[float, float] | None
    max_violation: float
    violation_bound: float
    violation_share: float
    row_count: int
    counterexample: pd.DataFrame | None
    counterexample_scores: Floats | None
    is_real_row: bool
    worst_case: pd.DataFrame | None
    grid: Column
    mean_scores: Floats
    row_scores: Floats | None
    pair: Column | None

    @property
    def is_exact(self) -> bool:
        """Whether `max_violation` is the largest of all."""
        return isclose(self.max_violation, self.violation_bound, rel_tol=1e-6)

    def to_frame(self) -> pd.DataFrame:
        """Return the status and the figures, as one row."""
        record = {name: getattr(self, name) for name in _FRAME_COLUMNS.split()}
        return pd.DataFrame([record], pd.Index([self.feature], name="feature", tupleize_cols=False))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the mean score and the counterexample's along the column, and return the axes."""
        from whyso.plots.counterexample import draw_counterexample

        curves = self.mean_scores, self.row_scores
        marked = self.pair, self.counterexample_scores
        return draw_counterexample(
            self.grid, self.label, self.unit, curves, marked, self.verdict, ax
        )

    @property
    def verdict(self) -> str:
        """One sentence that states the result."""
        verb = "falls" if self.direction == "up" else "rises"
        if self.status == "proved":
            return (
                f"Proved: the {self.unit} never {verb} as {self.label} rises{self._format_range()}."
            )
        if self.status == "undecided":
            return f"Undecided, because {self.reason}."
        assert self.pair is not None and self.counterexample_scores is not None
        before, after = format_pair(*map(self.pair.get_value, (0, 1)))
        change = format_number(abs(self.counterexample_scores[1] - self.counterexample_scores[0]))
        row = "a reference row" if self.is_real_row else "a possible row"
        return (
            f"Violated: for {row}, the {self.unit} {verb} by {change} as {self.label} goes from "
            f"{before} to {after}."
        )

    def _format_range(self) -> str:
        ends = zip(("from", "up to"), self.tested_range or (), strict=False)
        return "".join(
            f" {word} {format_value(round(end, MAX_DECIMALS) + 0.0)}"
            for word, end in ends
            if not isinf(end)
        )

    def _format_cells(self) -> list[str]:
        bound = "no bound" if isinf(self.violation_bound) else format_number(self.violation_bound)
        scores = self.counterexample_scores if self.is_real_row else None
        real = 0.0 if scores is None else abs(scores[1] - scores[0])
        figures = [
            format_percent(self.violation_share),
            *map(format_number, (real, self.max_violation)),
            bound,
        ]
        figures = [""] * len(figures) if self.status == "proved" else figures
        return [self.label, self.direction, self.status, *figures]

    def _build_summary(self) -> Summary:
        return _summarize_columns(f"Monotonicity of {self.label}", [self.verdict], (self,))


@dataclass(frozen=True, eq=False, repr=False)
class Monotonicity(Result, Mapping[Hashable, ColumnMonotonicity]):
    """A mapping from each tested column to its `ColumnMonotonicity`.

    Attributes:
        columns: The results, in the order of `expect`.
        is_bounded: Whether `bounds` restricted the inputs.
    """

    columns: tuple[ColumnMonotonicity, ...]
    is_bounded: bool

    def __getitem__(self, feature: Hashable) -> ColumnMonotonicity:
        for column in self.columns:
            if feature in (column.feature, column.label):
                return column
        raise KeyError(f"{feature!r} was not in `expect`. {suggest_name(feature, list(self))}")

    def __iter__(self) -> Iterator[Hashable]:
        return (column.feature for column in self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def status(self) -> Status:
        """The worst status of any column."""
        return self._get_worst().status

    def _get_worst(self) -> ColumnMonotonicity:
        return min(self.columns, key=lambda c: (_BY_SEVERITY.index(c.status), -c.max_violation))

    def to_frame(self) -> pd.DataFrame:
        """Return each column's status and figures."""
        return pd.concat([column.to_frame() for column in self.columns])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the column with the largest violation, and return the axes."""
        return self._get_worst().plot(ax)

    def _build_summary(self) -> Summary:
        scope = "every input within `bounds`" if self.is_bounded else "every possible input"
        worst = self._get_worst()
        facts = [worst.verdict] * (worst.status == "violated")
        facts += [c.verdict for c in self.columns if c.status == "proved" and c._format_range()]
        facts += [f"{c.label}: {c.verdict}" for c in self.columns if c.status == "undecided"]
        return _summarize_columns(f"Monotonicity over {scope}", facts, self.columns)


def _summarize_columns(
    title: str, facts: list[str], columns: tuple[ColumnMonotonicity, ...]
) -> Summary:
    rows = format_count(columns[0].row_count, "reference row")
    note = (
        f"Violations are in {columns[0].unit}: the largest among {rows}, the largest found for "
        "any input, and a bound on all."
    )
    header = ["column", "expected", "status", "rows affected", "worst row", "any input", "bound"]
    if all(column.status == "proved" for column in columns):
        return Summary(title, facts, [header[:3], *(c._format_cells()[:3] for c in columns)], 0)
    return Summary(title, [*facts, note], [header, *(c._format_cells() for c in columns)], 0)
