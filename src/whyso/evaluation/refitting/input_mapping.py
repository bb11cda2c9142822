"""An estimator's inputs before and after its preprocessing is refitted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from whyso.data.arrays import Ints
from whyso.evaluation.refitting.cloning import RefitError
from whyso.models.adapters.column_lineage import ColumnLineage, compose_lineage
from whyso.text.format import format_list


class InputTrace(NamedTuple):
    """A few rows as an estimator receives them, and the reference columns behind each input."""

    sample: Any
    lineage: Sequence[ColumnLineage]

    def apply_steps(self, steps: Sequence[Any]) -> InputTrace:
        """Return the trace of the output of fitted Pipeline `steps`."""
        from whyso.models.adapters.sklearn.lineage import compute_sequence_lineage

        sample = deepcopy(self.sample)  # a step may modify its input
        for step in steps:
            sample = step.transform(sample)
        lineage = compute_sequence_lineage(steps, self.sample, None)
        return InputTrace(sample, compose_lineage(self.lineage, lineage))


@dataclass(frozen=True, eq=False)
class InputMapping:
    """Maps a fitted estimator's inputs to its clone's, and those to the user's columns.

    Attributes:
        old_trace: The inputs of the fitted estimator, by which its settings are indexed.
        trace: The inputs of its clone, whose layout differs if a refitted step found other levels
            or missing values.
    """

    estimator_name: str
    old_trace: InputTrace
    trace: InputTrace
    column_names: Sequence[Hashable]
    column_to_feature: Ints

    @property
    def input_count(self) -> int:
        return len(self.trace.lineage)

    def format_inputs(self, inputs: Iterable[int]) -> str:
        """Return the names of the user's columns behind `inputs`."""
        columns = set[int]().union(*(self.trace.lineage[j].columns for j in inputs))
        return format_list(self.column_names[j] for j in sorted(columns))

    @cached_property
    def _input_blocks(self) -> list[tuple[list[int], list[int]]]:
        """The old and the new inputs of each set of source columns."""
        blocks = defaultdict[frozenset[int], tuple[list[int], list[int]]](lambda: ([], []))
        for side, trace in enumerate((self.old_trace, self.trace)):
            for j, entry in enumerate(trace.lineage):
                blocks[entry.columns][side].append(j)
        return list(blocks.values())

    def map_settings(self, settings: Mapping[int, Any]) -> dict[int, Any]:
        """Return a setting of some old inputs by the index of the corresponding new input."""
        mapped: dict[int, Any] = {}
        for old, new in self._input_blocks:
            entries = [self.old_trace.lineage[j] for j in old]
            entries += [self.trace.lineage[j] for j in new]
            values = [settings.get(j) for j in old]
            # An imputer appends its indicator, so the earlier inputs still correspond.
            if len(old) == len(new) or all(entry.breakpoints == () for entry in entries):
                mapped |= zip(new, values, strict=False)
            elif len(set(values)) == 1:
                mapped |= dict.fromkeys(new, values[0])
            elif new and any(values):
                raise RefitError(
                    f"The {self.estimator_name} has settings for single levels of "
                    f"{self.format_inputs(new)}, whose encoding changes when it is refitted on "
                    "`data`. Pass the training rows as `data`."
                )
        return {j: value for j, value in mapped.items() if value}

    def map_inputs(self, old_inputs: Iterable[int]) -> list[int]:
        """Return the new inputs that correspond to `old_inputs`."""
        return sorted(self.map_settings(dict.fromkeys(old_inputs, True)))

    def map_group(self, group: set[int]) -> list[int]:
        """Return the new inputs of a group, with any new input of a column that is wholly in it."""
        covered = {j for old, new in self._input_blocks if old and group >= set(old) for j in new}
        return sorted(covered.union(self.map_inputs(group)))

    def get_input_feature(self, input_index: int) -> int:
        """Return the index of the user's feature behind an input."""
        return int(self.column_to_feature[min(self.trace.lineage[input_index].columns, default=0)])
