"""Each model's Shapley values, which the agreement, the difference and the reasons all share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Table
from whyso.methods.shapley.reference_values import compute_reference_values, plan_reference_values
from whyso.methods.shapley.values import ShapleyValues
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.context import Context
from whyso.models.outputs import Scale


@dataclass(frozen=True, eq=False)
class Explanation:
    """The Shapley values on the score scale of the reference rows at `row_indices`, ascending."""

    context: Context
    row_indices: Ints
    values: ShapleyValues
    options: AttributionOptions
    is_sampled: bool

    @classmethod
    def compute(cls, context: Context, max_rows: int | None) -> Self:
        """Return the explanation of the context's reference, or of `max_rows` draws from it."""
        max_rows, is_sampled, options = plan_reference_values(context, max_rows)
        row_indices, values = compute_reference_values(context, max_rows, options)
        return cls(context, row_indices, values, options, is_sampled)

    def describe_sample(self, name: str) -> list[str]:
        """Return a note on the number of explained rows; none if all were explained."""
        return [f"{name}: a sample of {len(self.values):,} rows."] * self.is_sampled

    def get_attribution(
        self, context: Context, table: Table, row_indices: Ints, scale: Scale
    ) -> Attribution:
        """Return the Shapley values in `context` of some rows; computed only if not known."""
        is_score = scale == "score" or context.model.outputs.has_identity_link
        if context is self.context and table is context.reference and is_score:
            if np.array_equal(row_indices, self.row_indices):
                return self._take_rows(slice(None))
            indices = np.searchsorted(self.row_indices[:-1], row_indices)
            if np.array_equal(self.row_indices[indices], row_indices):
                return self._take_rows(indices)
        rows = table if len(row_indices) == len(table) else table.take(row_indices)
        return context.model.compute_attribution(rows, context, replace(self.options, scale=scale))

    def _take_rows(self, indices: Ints | slice) -> Attribution:
        result = self.values

        def take_values(array: Floats) -> Floats:
            return np.moveaxis(result.expand_outputs(array[indices]), -1, 0)

        return Attribution(
            take_values(result.values),
            None if result.stderr is None else take_values(result.stderr),
            result.expand_outputs(result.base),
            result.expand_outputs(result.prediction[indices]),
            result.route,
        )
