"""The features that a prediction is attributed to: single columns, or groups of columns."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from whyso.data.arrays import Ints
from whyso.text.format import format_list, suggest_name


@dataclass(frozen=True, eq=False)
class FeatureGroups:
    """A partition of a table's columns into features, ordered by each feature's first column."""

    names: tuple[Hashable, ...]
    labels: tuple[str, ...]  # the display name of each feature
    column_to_feature: Ints  # the feature index of each column
    grouped_labels: Mapping[Hashable, str]  # the user's labels of columns that are in a group

    def __len__(self) -> int:
        return len(self.names)

    def get_columns(self, feature_index: int) -> Ints:
        """Return the indices of one feature's columns."""
        return np.flatnonzero(self.column_to_feature == feature_index)

    def find_index(self, feature: Hashable) -> int:
        """Return the index of the feature with this name or label, or raise ValueError."""
        if feature in self.names:
            return self.names.index(feature)
        if feature in self.labels:
            return find_label_index(feature, self.names, self.labels)
        raise ValueError(f"There is no feature {feature!r}. {suggest_name(feature, self.names)}")


def find_label_index(label: Hashable, names: Sequence[Hashable], labels: Sequence[str]) -> int:
    """Return the index of a `label` that is in `labels`. Raises ValueError if it is there twice."""
    indices = [index for index, text in enumerate(labels) if text == label]
    if len(indices) > 1:
        shared = format_list(names[index] for index in indices)
        raise ValueError(f"{label!r} is the label of each of {shared}. Pass a name in its place.")
    return indices[0]


def create_feature_groups(
    columns: Sequence[Hashable],
    groups: Mapping[Hashable, Iterable[Hashable]] | None = None,
    labels: Mapping[Hashable, str] | None = None,
) -> FeatureGroups:
    """Return the features of these column names, given `Explainer(groups=, labels=)`."""
    group_by_column, labels = _validate_groups(columns, groups or {}), labels or {}
    index_by_name: dict[Hashable, int] = {}
    column_to_feature = [
        index_by_name.setdefault(group_by_column.get(column, column), len(index_by_name))
        for column in columns
    ]
    for name in labels:
        if name not in index_by_name and name not in group_by_column:
            raise ValueError(
                f"`labels` names {name!r}, which is no column or group. "
                + suggest_name(name, index_by_name)
            )
    return FeatureGroups(
        tuple(index_by_name),
        tuple(str(labels.get(name, name)) for name in index_by_name),
        np.array(column_to_feature, np.int32),
        {name: str(label) for name, label in labels.items() if name in group_by_column},
    )


def _validate_groups(
    columns: Sequence[Hashable], groups: Mapping[Hashable, Iterable[Hashable]]
) -> dict[Hashable, Hashable]:
    """Return the group name of each grouped column. A member may be a column's name or index."""
    if not isinstance(groups, Mapping):
        raise TypeError('`groups` maps each name to its columns, as in {"debt": ["dti", "loan"]}.')
    column_set = set(columns)
    group_by_column: dict[Hashable, Hashable] = {}
    for group, members in groups.items():
        members = [members] if isinstance(members, str) else list(members)
        if not members:
            raise ValueError(f"`groups` gives {group!r} no columns. List some, or drop the group.")
        for member in members:
            if member not in column_set and isinstance(member, int | np.integer):
                member = columns[int(member)] if 0 <= member < len(columns) else member
            if member not in column_set:
                raise ValueError(
                    f"`groups` puts {member!r} in {group!r}, but `data` has no such column. "
                    + suggest_name(member, columns)
                )
            if group_by_column.setdefault(member, group) != group:
                raise ValueError(
                    f"`groups` puts {member!r} in both {group_by_column[member]!r} and {group!r}. "
                    "A column can be in one group only."
                )
    if conflicts := [name for name in groups if name in column_set and name not in group_by_column]:
        raise ValueError(
            f"`groups` reuses the name of a column that stays ungrouped: {format_list(conflicts)}. "
            "Rename the group."
        )
    return group_by_column
