"""The values of a column at which its effect is evaluated."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.special_values import CodeLabels, format_code
from whyso.data.table import Column
from whyso.runtime.pickling import VersionedPickle
from whyso.text.format import format_number, format_value


@dataclass(frozen=True, eq=False)
class Grid(VersionedPickle):
    """Grid points, and the distribution of the reference over them.

    A special value is NaN in `points`, like a missing one, so no arithmetic can use its code.
    """

    feature: Hashable
    points: Column  # its name is the feature's display label
    fractions: Floats  # of the reference weight that is nearest to each point
    quantiles: Array  # evenly spaced, of the reference's numbers or dates; empty for a category
    is_ordered: bool  # False for nominal levels
    uncovered_fraction: float  # of the reference weight that no point represents
    # The code and label of each point, or None for a point that is no special value.
    special_points: tuple[tuple[float, str] | None, ...] = ()

    def __len__(self) -> int:
        return len(self.points.values)

    @property
    def label(self) -> str:
        return str(self.points.name)

    @property
    def special_values(self) -> CodeLabels:
        return dict(filter(None, self.special_points))

    @property
    def is_special(self) -> Bools:
        return np.array([point is not None for point in self.special_points or [None] * len(self)])

    def take(self, indices: Ints) -> Grid:
        """Return the grid of the points at `indices`, in that order."""
        points = replace(self.points, values=self.points.values[indices])
        special = tuple(self.special_points[i] for i in indices) if self.special_points else ()
        fractions = self.fractions[indices]
        return replace(self, points=points, fractions=fractions, special_points=special)

    def get_values(self) -> Array:
        """Return each point's number, special code, date or level; NaN, NaT or None if missing."""
        if self.special_points:
            pairs = zip(self.points.values, self.special_points, strict=True)
            return np.array([value if point is None else point[0] for value, point in pairs])
        if self.points.kind != "category":
            return self.points.values.copy()
        return np.fromiter(map(self.points.get_value, range(len(self))), object, len(self))

    def to_index(self) -> pd.Index:
        values = self.get_values()
        return pd.Index(values, values.dtype, name=self.feature, tupleize_cols=False)

    def format_points(self) -> list[str]:
        """Return a label for each point, with enough digits to make distinct points differ."""
        values = [self.points.get_value(index) for index in range(len(self))]
        texts = [format_value(value) for value in values]
        if self.points.kind != "number":
            return texts
        for digits in range(5, 18):
            if len(set(texts)) == len(set(values)):
                break
            texts = [
                format_value(value) if value is None else format_number(value, digits)
                for value in values
            ]
        labels = [point[1] if point else texts[i] for i, point in enumerate(self.special_points)]
        for index, point in enumerate(self.special_points):
            if point is not None:
                is_unique = labels.count(point[1]) == self.special_points.count(point)
                texts[index] = point[1] if is_unique else f"{point[1]} ({format_code(point[0])})"
        return texts

    def get_sort_order(self, key: Floats | None = None) -> Ints:
        """Return the indices that sort the points, with missing and special values last.

        Numbers and dates ascend. Levels keep their order, unless they are nominal and have a `key`.
        """
        if key is not None and not self.is_ordered:
            return np.lexsort((key, self.points.missing_mask))
        keys = self.points.missing_mask if self.points.kind == "category" else self.points.values
        return np.argsort(keys, kind="stable")
