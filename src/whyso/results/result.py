"""The base class of all results, and the summary that they show in a terminal or a notebook."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.features import FeatureGroups
from whyso.runtime.pickling import VersionedPickle
from whyso.text.format import replace_control_characters
from whyso.text.layout import measure_width, shorten_text

MAX_SUMMARY_ROWS = 8
MAX_CELL_WIDTH = 44


@dataclass(frozen=True)
class Summary:
    """The content of a result's repr.

    Attributes:
        title: The first line.
        facts: Sentences to show under the title.
        table: A header row, then rows of a name and its formatted values.
        omitted_count: The number of rows that `table` leaves out.
    """

    title: str
    facts: Sequence[str]
    table: Sequence[Sequence[str]]
    omitted_count: int

    def to_text(self) -> str:
        """Return plain text, with the table's names aligned left and its values right."""
        table = [[shorten_text(cell, MAX_CELL_WIDTH) for cell in row] for row in self.table]
        widths = [max(map(measure_width, column)) for column in zip(*table, strict=True)]
        lines = [replace_control_characters(line) for line in (self.title, *self.facts)]
        for name, *values in table:
            cells = (
                " " * (w - measure_width(v)) + v for v, w in zip(values, widths[1:], strict=True)
            )
            lines.append("  ".join(["", name + " " * (widths[0] - measure_width(name)), *cells]))
        return "\n".join(
            lines + [f"  … and {self.omitted_count:,} more"] * (self.omitted_count > 0)
        )

    def to_html(self) -> str:
        """Return an HTML fragment in which all text is escaped."""
        header = _format_html_row("th", self.table[0])
        body = "".join(_format_html_row("td", cells) for cells in self.table[1:])
        table = f"<table><thead>{header}</thead><tbody>{body}</tbody></table>"
        footer = f"<p>… and {self.omitted_count:,} more</p>" if self.omitted_count else ""
        return format_notebook_block(self.title, self.facts, table + footer)


def _format_html_row(tag: str, cells: Sequence[str]) -> str:
    name, *values = map(escape, cells)
    value_cells = "".join(f'<{tag} style="text-align:right">{value}</{tag}>' for value in values)
    return f'<tr><{tag} style="text-align:left">{name}</{tag}>{value_cells}</tr>'


def format_notebook_block(title: str, facts: Sequence[str], markup: str) -> str:
    """Return a `<div>` with the escaped `title` and `facts`, followed by `markup` unescaped."""
    lines = "".join(f"<br>{escape(fact)}" for fact in facts)
    # These classes keep a notebook's MathJax from reading "$1 to $2" as a formula.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{escape(title)}</strong>{lines}</p>{markup}</div>"
    )


class Result(VersionedPickle):
    """The base of every result: its arrays are read-only, and one `Summary` gives both reprs."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def _build_summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._build_summary().to_text()

    def _repr_html_(self) -> str:
        return self._build_summary().to_html()


@dataclass(frozen=True, eq=False, repr=False)
class FeatureEstimate(Result):
    """A result with a value for each feature, whose `stderr` is None if the values are exact."""

    stderr: Floats | None
    feature_groups: FeatureGroups

    @property
    def exact(self) -> bool:
        return self.stderr is None

    @property
    def features(self) -> list[Hashable]:
        return list(self.feature_groups.names)


def format_black_box_facts(note: str | None) -> list[str]:
    """Return a sentence on why the model was explained as a black box; none if `note` is None."""
    return [] if note is None else [f"Explained as a black box, because {note}."]
