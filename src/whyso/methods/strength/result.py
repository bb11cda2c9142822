"""Interaction strength, as a result."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from whyso.data.arguments import resolve_top_count, validate_choice
from whyso.data.arrays import Floats
from whyso.results.output_axis import MAX_SUMMARY_OUTPUTS, OutputResult
from whyso.results.result import MAX_SUMMARY_ROWS, Summary, format_black_box_facts
from whyso.results.selection import format_omission_notes
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_count, format_number
from whyso.text.layout import format_estimates, shorten_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Kind = Literal["features", "pairs"]
MAX_BARS = 10


@dataclass(frozen=True, eq=False, repr=False)
class InteractionStrength(OutputResult):
    """The result of `Explainer.interaction_strength`: Friedman's H² statistics.

    Attributes:
        total: The share of the predictions' variance that the main effects leave unexplained.
        features: The feature names.
        labels: Their display labels.
        values: For each feature, the share of that variance due to all of its interactions.
        pairs: The pairs of features that were measured.
        pair_values: For each pair, the share of its joint effect's variance that is interaction.
        pair_sizes: For each pair, the standard deviation of that interaction, in `unit`.
        total_stderr, stderr, pair_stderr, pair_size_stderr: The standard errors of those four
            statistics; None if all rows were used.
        rows: The number of rows that were used.
        reference_rows: The number of reference rows with any weight.
        exact, unit, units, outputs, note: As in `OutputResult`.
    """

    OUTPUT_FIELDS = (
        *("total", "total_stderr", "values", "stderr"),
        *("pair_values", "pair_stderr", "pair_sizes", "pair_size_stderr"),
    )

    features: list[Hashable]
    labels: tuple[str, ...]
    total: Any
    total_stderr: Any
    pairs: list[tuple[Hashable, Hashable]]
    pair_values: Floats
    pair_stderr: Floats | None
    pair_sizes: Floats
    pair_size_stderr: Floats | None
    rows: int
    reference_rows: int

    def to_frame(self, kind: Kind = "features") -> pd.DataFrame:
        """Convert the statistics to a frame.

        Args:
            kind: "features" or "pairs".

        Returns:
            The columns `h2` and `stderr` (0 if exact), and for pairs `size` and `size_stderr`.
            Several outputs form a second column level.

        Example:
            >>> ex.interaction_strength(max_rows=30).to_frame("pairs").columns.tolist()
            ['h2', 'stderr', 'size', 'size_stderr']
        """
        if not _is_pairs(kind):
            index = pd.Index(self.features, name="feature", tupleize_cols=False)
            return self._create_frame({"h2": self.values, "stderr": self.stderr}, index)
        index = pd.MultiIndex.from_tuples(self.pairs, names=["feature", "other"])
        arrays = {"h2": self.pair_values, "stderr": self.pair_stderr, "size": self.pair_sizes}
        return self._create_frame(arrays | {"size_stderr": self.pair_size_stderr}, index)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        kind: Kind = "features",
        output: Hashable | None = None,
        top: int | None = None,
    ) -> Axes:
        """Draw a bar for each feature's H², or for each pair's size.

        Args:
            ax: The axes to draw on; by default, those of a new figure.
            kind: "features" or "pairs".
            output: The class or target to draw; by default, the first.
            top: The number of bars; 10 by default.

        Returns:
            The matplotlib axes.

        Example:
            >>> ax = ex.interaction_strength(max_rows=30).plot()
        """
        from whyso.plots.bars import draw_estimates

        if (result := self._select_for_plot(output)[0]) is not self:
            return result.plot(ax, kind=kind, top=top)
        if _is_pairs(kind):
            if not self.pairs:
                raise ValueError("No two features interact, so there are no pairs to draw.")
            labels, values, stderr = self._format_pairs(), self.pair_sizes, self.pair_size_stderr
            axis_label = f"Size of the interaction (standard deviation) in {self.unit}"
            noun = "pair"
        else:
            labels, values, stderr = list(self.labels), self.values, self.stderr
            axis_label = f"H²: share of the variance in {self.unit} due to its interactions"
            noun = "feature"
        shown = rank_descending(values)[: resolve_top_count(top, MAX_BARS)]
        notes = [*format_omission_notes(len(shown), len(values), noun), *self._format_facts()]
        values, interval = values[shown], None
        if stderr is not None:
            stderr = stderr[shown]
            interval = np.maximum(values + np.multiply.outer([-2, 2], stderr), 0)
            notes.append("Lines: two standard errors each way.")
        labels = [labels[j] for j in shown]
        return draw_estimates(labels, values, stderr, interval, axis_label, notes=notes, ax=ax)

    def _format_pairs(self) -> list[str]:
        labels = dict(zip(self.features, self.labels, strict=True))
        short = {name: shorten_text(label, 24) for name, label in labels.items()}
        return [f"{short[a]} × {short[b]}" for a, b in self.pairs]

    def _format_facts(self) -> list[str]:
        errors = None if self.exact else np.atleast_1d(self.total_stderr)[:MAX_SUMMARY_OUTPUTS]
        values = np.atleast_1d(self.total)[:MAX_SUMMARY_OUTPUTS]
        totals = ", ".join(format_estimates(values, errors))
        rows = format_count(self.reference_rows, "row")
        source = f"Exact, on all {rows}." if self.exact else f"Sampled: {self.rows:,} of {rows}."
        return [f"Total H²: {totals}. {source}"]

    def _build_summary(self) -> Summary:
        values = self.expand_outputs(self.values)
        shown = rank_descending(values.sum(axis=1))[:MAX_SUMMARY_ROWS]
        facts = self._format_facts()
        if self.outputs is None and self.pair_sizes.any():
            k = int(self.pair_sizes.argmax())
            facts.append(
                f"Largest pair: {self._format_pairs()[k]}, of size "
                f"{format_number(self.pair_sizes[k])} (H² {format_number(self.pair_values[k], 2)})."
            )
        errors = None if self.stderr is None else self.expand_outputs(self.stderr)[shown]
        columns = [
            [header, *format_estimates(values[shown, k], None if errors is None else errors[:, k])]
            for k, header in enumerate(self._format_headers("H²"))
        ]
        table = list(zip(["feature", *(self.labels[j] for j in shown)], *columns, strict=True))
        facts += format_black_box_facts(self.note)
        title = f"Interaction strength in {self.unit}"
        return Summary(title, facts, table, len(values) - len(shown))


def _is_pairs(kind: Kind) -> bool:
    validate_choice("kind", kind, ("features", "pairs"))
    return kind == "pairs"
