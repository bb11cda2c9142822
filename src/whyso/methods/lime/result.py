"""LIME explanations, as a result."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from whyso.data.arguments import resolve_top_count
from whyso.data.arrays import Floats, Ints
from whyso.methods.lime.tree import LocalTree
from whyso.methods.rules.tree import draw_tree
from whyso.results.explanation import RowValues
from whyso.results.importance import MAX_BARS
from whyso.results.output_axis import format_accuracy, format_outputs
from whyso.results.result import MAX_SUMMARY_ROWS, Summary, format_black_box_facts
from whyso.results.selection import format_omission_notes, resolve_row_indices
from whyso.stats.averaging import compute_mean_absolute
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_count, format_number, format_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Lime(RowValues):
    """The result of `Explainer.lime`. `base + values.sum(axis=1) + remainder` equals `prediction`.

    Attributes:
        values: Each feature's contribution to each row (rows × features); 0 beyond the `top`.
        stderr: Their standard errors, from the sampling of neighbours.
        fidelity: For each row, the surrogate's R² among the neighbours.
        stability: For each row, the fraction of its features that another sample of neighbours
            would select with the same sign.
        base: For each row, the surrogate's mean with every feature changed.
        remainder: For each row, the part of the prediction that the surrogate leaves out.
        trees: The tree surrogates by row and then by output, each with `nodes` and the row's
            `leaf`; None for the linear surrogate.
        surrogate, top, width, samples: The arguments that were used.
        is_probability: Whether the model's response is a probability.
        features, prediction, rows, weights, shares, special_values: As in `RowValues`.
        exact, unit, units, outputs, note: As in `OutputResult`.
    """

    OUTPUT_FIELDS = ("values", "stderr", "prediction", "fidelity", "stability", "base")

    stderr: Floats
    fidelity: Floats
    stability: Floats
    base: Floats
    trees: tuple[tuple[LocalTree, ...], ...] | None
    surrogate: str
    top: int
    width: float
    samples: int
    is_probability: bool

    @property
    def remainder(self) -> Floats:
        return self.prediction - self.base - self.values.sum(axis=1)

    def to_frame(self) -> pd.DataFrame:
        """Convert the contributions to a frame.

        Returns:
            Rows × features. With several outputs, `frame[output]` is that table for one of them.

        Example:
            >>> ex.lime(X[:2], samples=1000).to_frame().shape
            (2, 14)
        """
        return self._create_feature_frame(self.rows.index)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        row: int | None = None,
        output: Hashable | None = None,
        top: int | None = None,
    ) -> Axes:
        """Draw one row's contributions or tree, or several rows' mean absolute contributions.

        Args:
            ax: The axes to draw on; by default, those of a new figure.
            row: The position of the one row to draw; by default, all rows.
            output: The class or target; by default the predicted class, or the first target.
            top: The number of bars; 15 by default.

        Returns:
            The matplotlib axes.

        Example:
            >>> ax = ex.lime(X[:2], samples=1000).plot(row=0)
        """
        from whyso.plots.bars import draw_bars, draw_signed_bars

        rows = np.arange(len(self))
        rows = rows if row is None else rows[resolve_row_indices(row, self.rows.index)]
        weights = self.shares if row is None else np.full(len(rows), 1 / len(rows))
        predicted_class = int((weights @ self.expand_outputs(self.prediction)[rows]).argmax())
        result, notes = self._select_for_plot(output, predicted_class if self.is_probability else 0)
        notes = [result._format_quality(rows), self._format_neighbourhood(), *notes]
        magnitudes = weights @ np.abs(result.values[rows])
        shown = _rank_nonzero(magnitudes, resolve_top_count(top, MAX_BARS))
        omitted = format_omission_notes(len(shown), len(self.feature_groups))
        # Rows share their neighbour sample, so their errors need not cancel in a mean.
        errors = weights @ result.stderr[np.ix_(rows, shown)]
        if len(rows) > 1:
            labels = [self.feature_groups.labels[j] for j in shown]
            notes = [*omitted, *notes, "Sampled: ± is the rows' mean standard error."]
            title = f"Mean absolute contribution to {result.unit}"
            return draw_bars(labels, magnitudes[shown], title, stderr=errors, notes=notes, ax=ax)
        notes = [f"The model predicts {format_number(result.prediction[rows[0]])}.", *notes]
        if result.trees is not None:
            (tree,) = result.trees[rows[0]]
            return draw_tree(tree.nodes, result.unit, notes, ax, marked=tree.leaf)
        cells, values = self.format_cells(rows[0], shown), result.values[rows[0], shown]
        title = f"Contribution to {result.unit}"
        return draw_signed_bars(cells, values, errors, title, notes=[*omitted, *notes], ax=ax)

    def take_output(self, index: int) -> Self:
        trees = self.trees and tuple((row_trees[index],) for row_trees in self.trees)
        return self if self.outputs is None else replace(super().take_output(index), trees=trees)

    def _format_quality(self, rows: Ints | slice) -> str:
        fidelity, stability = self.fidelity[rows], self.stability[rows]
        medians = f"R² {np.median(fidelity):.2f}, stability {np.median(stability):.0%}"
        if fidelity.size == 1:
            return f"Fidelity {medians}."
        return f"Median fidelity {medians}; lowest R² {fidelity.min():.2f}."

    def _format_neighbourhood(self) -> str:
        changed = f"{format_percent(self.width / (1 + self.width))} of the features"
        return f"Width {self.width:g}: {self.samples:,} neighbours change {changed}."

    def _build_summary(self) -> Summary:
        is_one_row = len(self) == 1
        values = self.values[0] if is_one_row else compute_mean_absolute(self.values, self.shares)
        shown = _rank_nonzero(np.abs(self.expand_outputs(values)).sum(axis=1), MAX_SUMMARY_ROWS)
        facts = [
            f"A {self.surrogate} surrogate with at most {format_count(self.top, 'feature')} for "
            "each row.",
            self._format_neighbourhood(),
            self._format_quality(slice(None)),
            format_accuracy(self.stderr),
            *format_black_box_facts(self.note),
        ]
        if is_one_row and self.trees is not None and self.outputs is None:
            facts.append(f"The row's leaf: {self.trees[0][0].leaf.rule}")
        headers = self._format_headers("contribution" if is_one_row else "mean |contribution|")
        table = [["feature", *headers]]
        for index, name in zip(shown, self._format_row_names(shown), strict=True):
            table.append([name, *format_outputs(values[index], signed=is_one_row)])
        title = f"LIME of {self._format_shape()}, in {self.unit}"
        return Summary(title, facts, table, len(values) - len(shown))


def _rank_nonzero(magnitudes: Floats, max_count: int) -> Ints:
    """Return the indices of up to `max_count` nonzero magnitudes, descending, and at least one."""
    return rank_descending(magnitudes)[: min(max_count, max(np.count_nonzero(magnitudes), 1))]
