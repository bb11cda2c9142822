"""The constraints of one refit, and their translation to an estimator's own inputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from math import comb
from typing import Any

from whyso.data.arrays import Ints
from whyso.data.table import Table
from whyso.data.validation import validate_table
from whyso.evaluation.refitting.cloning import RefitError
from whyso.evaluation.refitting.input_mapping import InputMapping

MAX_INTERACTION_GROUPS = 20_000  # libraries scan every group at every split


@dataclass(frozen=True)
class Requirements:
    """What a refitted model must satisfy, by the indices of the reference's columns.

    Attributes:
        signs: 1 where the raw score must not fall as the column rises, and -1 for the reverse.
        ordered_rows: For each of those columns, reference rows with ascending values of it.
        parameters: The user's hyperparameters for the final estimator.
    """

    signs: Mapping[int, int] = field(default_factory=dict)
    ordered_rows: Mapping[int, Ints] = field(default_factory=dict)
    dropped_columns: frozenset[int] = frozenset()
    max_interaction_order: int | None = None
    parameters: Mapping[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class InputConstraints:
    """The `requirements`, by the indices of a clone's inputs.

    The sample of `mapping.trace` starts with the requirements' `ordered_rows`.
    """

    requirements: Requirements
    mapping: InputMapping

    @cached_property
    def dropped_inputs(self) -> list[int]:
        """The inputs that depend on a dropped column."""
        dropped, lineage = self.requirements.dropped_columns, self.mapping.trace.lineage
        inputs = [j for j, entry in enumerate(lineage) if entry.columns & dropped]
        if len(inputs) == len(lineage):
            raise RefitError(
                f"`drop` leaves the model's {self.mapping.estimator_name} no input. Drop fewer "
                "features."
            )
        return inputs

    @cached_property
    def directions(self) -> dict[int, int]:
        """The sign of the constraint on each input that moves with a column in `expect`."""
        if not self.requirements.signs:
            return {}
        sample, directions, start = validate_table(self.mapping.trace.sample), {}, 0
        for column, row_indices in self.requirements.ordered_rows.items():
            rows, start = slice(start, start + len(row_indices)), start + len(row_indices)
            for j, entry in enumerate(self.mapping.trace.lineage):
                if column in entry.columns and j not in self.dropped_inputs:
                    sign = self._measure_direction(sample, rows, j, column)
                    directions[j] = sign * self.requirements.signs[column]
        return {j: sign for j, sign in directions.items() if sign}

    def _measure_direction(self, sample: Table, rows: slice, input_index: int, column: int) -> int:
        """Return 1 if an input rises with its column, -1 if it falls, and 0 if it is constant."""
        subject = f"`expect` names {self.mapping.column_names[column]!r}, but"
        if len(self.mapping.trace.lineage[input_index].columns) > 1:
            raise RefitError(
                f"{subject} the model's preprocessing combines "
                f"{self.mapping.format_inputs([input_index])} in one input. Compute that input as "
                "a column of `data`, and name it in `expect`."
            )
        encoded = sample.get_column(input_index)
        values = encoded.values[rows][~encoded.missing_mask[rows]]
        rises, falls = (values[1:] > values[:-1]).any(), (values[1:] < values[:-1]).any()
        if rises and falls:
            raise RefitError(
                f"{subject} the model's preprocessing turns it into an input that both rises and "
                "falls with it, as one-hot encoding, splines or alphabetical codes do. Pass it to "
                f"the {self.mapping.estimator_name} as one number in its own order."
            )
        return int(rises) - int(falls)

    def require_numeric_inputs(self, categorical_inputs: Collection[int]) -> None:
        """Raise `RefitError` if an input that needs a direction is split as a category."""
        if inputs := [j for j in self.directions if j in categorical_inputs]:
            raise RefitError(
                f"`expect` names {self.mapping.format_inputs(inputs)}, which the "
                f"{self.mapping.estimator_name} reads as categories, and its monotone constraints "
                "apply only to numbers. Fit it with ordered numbers there."
            )

    def merge_directions(self, existing: Mapping[int, int]) -> list[int] | None:
        """Return each input's requested sign, or else its `existing` one; None if all are 0."""
        signs = self.mapping.map_settings(existing) | self.directions
        return [signs.get(j, 0) for j in range(self.mapping.input_count)] if signs else None

    def limit_interactions(
        self, existing: Iterable[Iterable[int]], max_depth: int | None
    ) -> tuple[list[list[int]], int | None]:
        """Return the groups of inputs that may share a path, and the depth of the trees.

        A path must lie within one group, and no groups mean no limit. The depth is lowered only
        where the order would need more than `MAX_INTERACTION_GROUPS`.
        """
        groups = [self.mapping.map_group(set(group)) for group in existing]
        order = self.requirements.max_interaction_order
        if order is None or (max_depth is not None and 0 < max_depth <= order):
            return list(filter(None, groups)), max_depth
        partitions = list(
            map(self._split_by_feature, groups or [list(range(self.mapping.input_count))])
        )
        if order > 1 and sum(comb(len(p), order) for p in partitions) > MAX_INTERACTION_GROUPS:
            return list(filter(None, groups)), order
        subsets = {
            tuple(sorted(j for inputs in subset for j in inputs))
            for partition in partitions
            for subset in combinations(partition, min(order, len(partition)))
        }
        return [list(subset) for subset in sorted(subsets) if subset], max_depth

    def _split_by_feature(self, inputs: Iterable[int]) -> list[list[int]]:
        by_feature = defaultdict[int, list[int]](list)
        for j in inputs:
            by_feature[self.mapping.get_input_feature(j)].append(j)
        return list(by_feature.values())
