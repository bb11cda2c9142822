"""The fields and operations that `ShapleyValues` and `Interactions` share."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from whyso.data.arrays import Floats
from whyso.models.attribution import Backend, Method
from whyso.models.outputs import Scale
from whyso.results.explanation import RowValues
from whyso.results.importance import Importance
from whyso.results.result import format_black_box_facts
from whyso.results.selection import resolve_row_indices
from whyso.stats import averaging
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_number, format_percent

_ROW_FIELDS = ("values", "stderr", "prediction", "probability")
_ROUNDING_RTOL = 1e-12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShapleyResult(RowValues):
    """The base of `ShapleyValues` and `Interactions`. `result[rows]` is `result.select(rows)`.

    Attributes:
        base: The mean output over the reference (the expected value), for each output.
        base_probability: For a classifier, `base` as a probability if that is known; else None.
        probability: For a classifier, each row's predicted probability; else None.
        relative_error: The root mean square of `stderr` over that of `values`; 0 if exact.
        scale, method: The arguments that were used.
        route: The backend: "trees", "linear", "additive", "composite" or "black box".
        features, prediction, rows, weights, shares, special_values: As in `RowValues`.
    """

    OUTPUT_FIELDS = (*_ROW_FIELDS, "base", "base_probability")

    base: Any
    base_probability: Any
    probability: Floats | None
    scale: Scale
    method: Method
    route: Backend

    @property
    def has_classes(self) -> bool:
        """Whether there are several outputs and they are one target's classes."""
        if self.outputs is None or self.probability is None:
            return False
        return bool(np.allclose(self.probability[:100].sum(axis=1), 1, atol=1e-4))

    @property
    def relative_error(self) -> float:
        if self.stderr is None:
            return 0.0
        axes = "rfgk"[: self.values.ndim]
        noise, signal = (np.einsum(f"{axes},{axes}->", a, a) for a in (self.stderr, self.values))
        return float(np.sqrt(noise / signal)) if signal else float(noise > 0)

    def __getitem__(self, rows: Any) -> Self:
        indices = resolve_row_indices(rows, self.rows.index)
        weights = None if self.weights is None else self.weights[indices]
        if weights is not None:
            weights = weights / weights.sum() if weights.any() else None
        arrays = {name: getattr(self, name) for name in _ROW_FIELDS}
        arrays = {name: array[indices] for name, array in arrays.items() if array is not None}
        return replace(self, rows=self.rows.take(indices), weights=weights, **arrays)

    def select(self, rows: Any = None, *, output: Hashable | None = None) -> Self:
        """Select some rows, one output, or both.

        Args:
            rows: A position, a list of positions, a slice or a Boolean mask; by default, all rows.
            output: One class or target from `outputs`; by default, all outputs.

        Returns:
            A result of the same class. A single row keeps its row axis.

        Example:
            >>> ex.shap(X[:100]).select([0, 5]).values.shape
            (2, 14)
        """
        if rows is not None:
            return self[rows].select(output=output)
        return self if output is None else super().select(output=output)

    def find_top_contributors(self, max_count: int) -> list[tuple[int, str | None]]:
        """Return the first row's largest contributors, each as its index and its value as text.

        A group's text is None. A feature whose contribution is only rounding error is left out.
        """
        magnitudes = np.abs(self.values[0]).reshape(len(self.feature_groups), -1).sum(axis=1)
        tolerance = _ROUNDING_RTOL * (magnitudes.max() + np.abs(self.base).max())
        order = rank_descending(magnitudes)[:max_count]
        order = order[magnitudes[order] > tolerance]
        texts = [text for _, text in self.format_cells(0, order)]
        return list(zip(order.tolist(), texts, strict=True))

    def select_plot_output(
        self, output: Hashable | None, score_classes: Callable[[], Floats]
    ) -> tuple[Self, list[str]]:
        """Return the result for the one output to draw, and a note if `output` is None.

        The default is the class with the highest `score_classes()`. Separate targets have no common
        unit, so their default is the first.
        """
        needs_scores = output is None and self.has_classes
        return self._select_for_plot(output, int(np.argmax(score_classes())) if needs_scores else 0)

    def format_error_notes(self) -> list[str]:
        """Return a sentence that gives `relative_error`; none if the values are exact."""
        error = format_percent(self.relative_error)
        return [] if self.exact else [f"Sampled: standard error {error} of the values' size."]

    def compute_mean_magnitudes(self) -> Floats:
        """Return the weighted mean of the absolute values over rows."""
        return averaging.compute_mean_absolute(self.values, self.shares)

    def _estimate_magnitude_errors(self) -> Floats | None:
        """Return the root-mean-square error of each mean magnitude; None if exact."""
        if self.stderr is None:
            return None
        return averaging.estimate_mean_absolute_stderr(self.values, self.stderr, self.shares)

    def _create_importance(self, **fields: Any) -> Importance:
        fields |= {name: getattr(self, name) for name in ("unit", "units", "outputs", "note")}
        return Importance(has_common_unit=self.has_classes, **fields)

    def _format_heading(self, title: str) -> tuple[str, list[str]]:
        """Return a summary's title and its facts."""
        shape = self._format_shape()
        facts = [*(self.format_error_notes() or ["Exact."]), *format_black_box_facts(self.note)]
        if self.method == "path":
            facts.append("Path-dependent: against the training rows counted in the trees.")
        if self.outputs is None:
            suffix = (
                f", prediction {format_number(self.prediction[0], 4)}" if len(self) == 1 else ""
            )
            facts.append(f"Base {format_number(self.base, 4)}{suffix}.")
        else:
            shape += f" × {len(self.outputs)} outputs"
        return f"{title} of {shape}, in {self.unit}", facts
