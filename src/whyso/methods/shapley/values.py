"""Shapley values, as a result."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from whyso.data.arguments import validate_choice
from whyso.data.arrays import Ints
from whyso.methods.shapley.export import to_shap_explanation
from whyso.methods.shapley.levels import split_by_level
from whyso.methods.shapley.result import ShapleyResult
from whyso.results.importance import Importance
from whyso.results.output_axis import format_outputs
from whyso.results.result import MAX_SUMMARY_ROWS, Summary
from whyso.stats.averaging import compute_absolute_quantiles
from whyso.stats.ranking import rank_descending

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class ShapleyValues(ShapleyResult):
    """The result of `Explainer.shap`. `base + values.sum(axis=1)` equals `prediction`.

    Attributes:
        values: Each feature's contribution to each row (rows × features).
        base, base_probability, probability, relative_error, scale, method, route: As in
            `ShapleyResult`.
        features, prediction, rows, weights, shares, special_values: As in `RowValues`.
        stderr, exact, unit, units, outputs, note: As in `OutputResult`.
    """

    def to_frame(self) -> pd.DataFrame:
        """Convert the values to a frame.

        Returns:
            Rows × features, with the rows' own index. With several outputs, `frame[output]` is
            that table for one of them.

        Example:
            >>> ex.shap(X[:100]).to_frame().shape
            (100, 14)
        """
        return self._create_feature_frame(self.rows.index)

    def importance(self, by: Literal["feature", "level"] = "feature") -> Importance:
        """Compute global importance: the mean absolute value over the rows, using their weights.

        Args:
            by: "level" replaces each categorical feature with its levels, named
                `(feature, level)`. A level that a fraction p of the rows have scores 2p(1−p) times
                the absolute difference between its rows' mean value and the other rows' mean.

        Returns:
            An `Importance`.

        Example:
            >>> importance = ex.shap(X[:100]).importance(by="level")
            >>> ("sex", "Female") in importance
            True
        """
        validate_choice("by", by, ("feature", "level"))
        means, errors = self.compute_mean_magnitudes(), self._estimate_magnitude_errors()
        if by == "level":
            return self._create_importance(**split_by_level(self, means, errors), entry_noun="term")
        has_spread = len(self) > 1
        return self._create_importance(
            features=self.features,
            labels=self.feature_groups.labels,
            values=means,
            stderr=errors,
            spread=compute_absolute_quantiles(self.values, self.shares) if has_spread else None,
        )

    def plot(
        self,
        ax: Axes | None = None,
        *,
        kind: Literal["importance", "waterfall", "beeswarm", "dependence"] | None = None,
        row: int | None = None,
        feature: Hashable | None = None,
        by: Hashable | None = None,
        output: Hashable | None = None,
        top: int | None = None,
    ) -> Axes:
        """Draw the values as importance bars, a waterfall, a beeswarm or a dependence plot.

        Args:
            ax: The axes to draw on; by default, those of a new figure outside pyplot.
            kind: By default "waterfall" for one row or if `row` is given, "dependence" if
                `feature` is given, and otherwise "importance". Also "beeswarm".
            row: The position of the waterfall's row.
            feature: The dependence plot's feature, or a column of a group; by default the most
                important feature.
            by: A column that colours a dependence plot, or "level" for importance bars.
            output: The class or target to draw. By default, importance bars stack them all, a
                waterfall takes the predicted class, and the others the class that varies most.
            top: The number of features to show, or of levels in a dependence plot.

        Returns:
            The matplotlib axes.

        Example:
            >>> values = ex.shap(X[:100])
            >>> waterfall_ax = values.plot(row=0)
            >>> dependence_ax = values.plot(feature="age", by="sex")
        """
        from whyso.methods.shapley import display

        kind_name = display.resolve_plot_kind(self, ax, kind, row=row, feature=feature, by=by)
        if kind_name == "importance":
            grouping: Any = "feature" if by is None else by
            return self.select(output=output).importance(grouping).plot(ax, top=top)
        if kind_name == "waterfall":
            return display.plot_waterfall(self.select(row), ax, output, top)
        if kind_name == "beeswarm":
            return display.plot_beeswarm(self, ax, output, top)
        if feature is None:
            feature = self.features[self.select(output=output).importance().rank_features()[0]]
        return display.plot_dependence(self, ax, output, top, feature, by)

    def to_shap(self, output: Hashable | None = None) -> Any:
        """Convert the values for the plots of the shap package, which must be installed.

        Args:
            output: The class or target to keep; by default, all. shap draws one at a time.

        Returns:
            A `shap.Explanation`.

        Example:
            >>> explanation = ex.shap(X[:100]).to_shap()  # doctest: +SKIP
        """
        return to_shap_explanation(self.select(output=output))

    def _build_summary(self) -> Summary:
        if len(self) == 1:
            header, values = "contribution", self.values[0]
            contributors = self.find_top_contributors(MAX_SUMMARY_ROWS)
            shown: Ints = np.array([index for index, _ in contributors], np.intp)
        else:
            header, values = "mean |contribution|", self.compute_mean_magnitudes()
            shown = rank_descending(self.expand_outputs(values).sum(axis=1))[:MAX_SUMMARY_ROWS]
        table = [["feature" if self.outputs is None else header, *self._format_headers(header)]]
        for index, name in zip(shown, self._format_row_names(shown), strict=True):
            table.append([name, *format_outputs(values[index], signed=len(self) == 1)])
        return Summary(*self._format_heading("Shapley values"), table, len(values) - len(shown))
