"""What a library's refit function receives."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from whyso.data.arrays import Ints
from whyso.data.validation import validate_table
from whyso.evaluation.refitting.cloning import RefitError, clone_estimator
from whyso.evaluation.refitting.constraints import InputConstraints, Requirements
from whyso.evaluation.refitting.input_mapping import InputMapping, InputTrace


class TrainingSet(NamedTuple):
    """The arguments of one call of `fit`. `options` hold the weights and the offset."""

    inputs: Any
    target: Any
    options: dict[str, Any]

    def blank_inputs(self, indices: Collection[int]) -> Any:
        """Return `inputs` with a constant at `indices`, on which no tree can split.

        A number becomes 0, which also keeps a linear model's coefficient at 0.
        """
        if not indices:
            return self.inputs
        table = validate_table(self.inputs)
        rows, keep_mask = np.arange(len(table)), table.create_keep_mask(list(indices))
        if table.is_sparse:
            matrix = table.to_native().multiply(keep_mask).tocsr()
            matrix.eliminate_zeros()
            return matrix
        constants = table.take(slice(1))
        for j in indices:
            column = table.get_column(j)
            present = column.values[~column.missing_mask][:1]
            values = np.zeros(1) if column.kind == "number" else present
            if len(values):
                constants = constants.with_column(j, replace(column, values=values))
        return table.combine_rows(rows, constants, 0 * rows, keep_mask).to_native()


@dataclass(frozen=True, eq=False)
class RefitRequest:
    """The refit of one fitted `estimator`, which may be a part of the user's model.

    Attributes:
        old_trace, trace: As in `InputMapping`.
        caveats: Collects sentences on why a library may not honour a constraint.
    """

    estimator: Any
    data: TrainingSet
    requirements: Requirements
    old_trace: InputTrace
    trace: InputTrace
    column_names: Sequence[Hashable]
    column_to_feature: Ints
    seed: int
    caveats: list[str]

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    @cached_property
    def mapping(self) -> InputMapping:
        return InputMapping(
            self.name, self.old_trace, self.trace, self.column_names, self.column_to_feature
        )

    @cached_property
    def constraints(self) -> InputConstraints:
        return InputConstraints(self.requirements, self.mapping)

    def replace_fields(self, **fields: Any) -> RefitRequest:
        return replace(self, **fields)

    def create_clone(self) -> Any:
        """Return a seeded clone of the estimator, with the user's `parameters`."""
        clone = clone_estimator(self.estimator, self.seed)
        clone.set_params(**self.requirements.parameters or {})
        return clone

    def reject_argument(self, argument: str, cause: str) -> NoReturn:
        """Raise `RefitError` for an `argument` that the estimator cannot take."""
        raise RefitError(
            f"`{argument}` cannot be imposed, because the {self.name} {cause}. Fit XGBoost, "
            f"LightGBM or HistGradientBoosting with constant leaves, or omit `{argument}`."
        )


Refit = Callable[[RefitRequest], Any]  # returns the fitted clone
