"""Shapley interaction values, as a result."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whyso.data.arguments import resolve_top_count
from whyso.data.arrays import Floats
from whyso.methods.shapley.result import ShapleyResult
from whyso.results.importance import Importance
from whyso.results.output_axis import format_outputs
from whyso.results.result import MAX_SUMMARY_ROWS, Summary
from whyso.results.selection import format_omission_notes
from whyso.stats.ranking import rank_descending

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_HEATMAP_FEATURES = 10
_STATISTIC = "Mean absolute joint contribution"


@dataclass(frozen=True, eq=False, repr=False)
class Interactions(ShapleyResult):
    """The result of `Explainer.interactions`.

    Attributes:
        values: Rows × features × features. Each of a pair's two entries holds half of its
            interaction, and the diagonal holds the rest of each feature's Shapley value.
        base, base_probability, probability, relative_error, scale, method, route: As in
            `ShapleyResult`.
        features, prediction, rows, weights, shares, special_values: As in `RowValues`.
        stderr, exact, unit, units, outputs, note: As in `OutputResult`.
    """

    def to_frame(self) -> pd.DataFrame:
        """Convert the values to a frame.

        Returns:
            (Row, feature) × features. With several outputs, `frame[output]` is that table for one.

        Example:
            >>> ex.interactions(X[:2]).to_frame().shape
            (28, 14)
        """
        row_labels = self.rows.index
        levels = [row_labels.to_flat_index(), pd.Index(self.features, tupleize_cols=False)]
        names = [row_labels.name or "row", "feature"]
        return self._create_feature_frame(pd.MultiIndex.from_product(levels, names=names))

    def importance(self) -> Importance:
        """Compute each pair's mean absolute interaction, with both of its halves added.

        Returns:
            An `Importance` whose entries are named `(feature, feature)`.

        Example:
            >>> ex.interactions(X[:20]).importance().features[0]
            ('age', 'workclass')
        """
        errors = self._estimate_magnitude_errors()
        first, second = np.triu_indices(len(self.feature_groups), 1)
        pairs = list(zip(first.tolist(), second.tolist(), strict=True))
        names, labels = self.feature_groups.names, self.feature_groups.labels
        return self._create_importance(
            features=[(names[i], names[j]) for i, j in pairs],
            labels=tuple(f"{labels[i]} × {labels[j]}" for i, j in pairs),
            values=self._compute_pair_magnitudes()[first, second],
            stderr=None if errors is None else 2 * errors[first, second],
            statistic=_STATISTIC,
            entry_noun="pair",
        )

    def plot(
        self,
        ax: Axes | None = None,
        *,
        row: int | None = None,
        output: Hashable | None = None,
        top: int | None = None,
    ) -> Axes:
        """Draw a heat map of pairs: one row's signed interactions, or several rows' mean magnitude.

        Args:
            ax: The axes to draw on; by default, those of a new figure.
            row: The position of the one row to draw; by default, all rows.
            output: The class or target; by default the class that interacts most, or the first
                target.
            top: The number of features, from those that interact most; 10 by default.

        Returns:
            The matplotlib axes.

        Example:
            >>> ax = ex.interactions(X[:20]).plot(top=6)
        """
        from whyso.plots.heatmap import draw_heatmap

        if len(self.feature_groups) < 2:
            raise ValueError("There is only one feature, so there is no pair to draw.")
        selection = self.select(row)
        result, notes = selection.select_plot_output(
            output, lambda: selection._compute_pair_magnitudes().sum(axis=(0, 1))
        )
        magnitudes, signed = result._compute_pair_magnitudes(), len(result) == 1
        order = np.lexsort((-magnitudes.sum(axis=1), -magnitudes.max(axis=1)))
        shown = order[: resolve_top_count(top, MAX_HEATMAP_FEATURES, minimum=2)]
        values = (2 * result.values[0] if signed else magnitudes)[np.ix_(shown, shown)]
        title = f"{'Joint contribution' if signed else _STATISTIC} to {result.unit}"
        omitted = format_omission_notes(len(shown), len(order))
        notes = [*omitted, *result.format_error_notes(), *notes]
        labels = [self.feature_groups.labels[j] for j in shown]
        return draw_heatmap(labels, values, title, signed=signed, notes=notes, ax=ax)

    def _compute_pair_magnitudes(self) -> Floats:
        """Return mean absolute interactions with both halves added, and zeros on the diagonal."""
        magnitudes = 2 * self.compute_mean_magnitudes()
        magnitudes[np.diag_indices(len(magnitudes))] = 0.0
        return magnitudes

    def _build_summary(self) -> Summary:
        labels, header = self.feature_groups.labels, "mean |joint contribution|"
        first, second = np.triu_indices(len(labels), 1)
        magnitudes = self.expand_outputs(self._compute_pair_magnitudes())[first, second]
        shown = rank_descending(magnitudes.sum(axis=1))[:MAX_SUMMARY_ROWS]
        table = [["pair" if self.outputs is None else header, *self._format_headers(header)]]
        for index in shown:
            pair = f"{labels[first[index]]} × {labels[second[index]]}"
            table.append([pair, *format_outputs(magnitudes[index])])
        return Summary(*self._format_heading("Interactions"), table, len(first) - len(shown))
