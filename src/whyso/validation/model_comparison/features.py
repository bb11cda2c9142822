"""One set of features for two models, whose columns and groups may differ."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from whyso.data.arrays import Ints
from whyso.data.features import FeatureGroups
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.models.building import replace_model
from whyso.models.context import Context
from whyso.validation.model_comparison.pairing import ContextPair


@dataclass(frozen=True, eq=False)
class SharedFeatures:
    """The finest features that keep each model's groups whole.

    Attributes:
        rows: The reference rows, with the columns of both models.
        groups: The features of `rows`.
        contexts: Each model's context. Features that share a feature of `groups` are merged.
        indices: For each context, the index in `groups` of each of its features.
    """

    rows: Table
    groups: FeatureGroups
    contexts: ContextPair
    indices: tuple[Ints, Ints]


def merge_features(contexts: ContextPair) -> SharedFeatures:
    """Return features in which those with the same name or a common column are one.

    A group's Shapley value is not the sum of its columns' values, so both models need the same
    players.
    """
    rows = _join_columns(contexts[0].reference, contexts[1].reference)
    index_by_column = {name: index for index, name in enumerate(rows.names)}
    columns = [np.array([index_by_column[n] for n in c.reference.names]) for c in contexts]
    members: dict[Hashable, set[int]] = {}
    labels: dict[Hashable, str] = {}
    components = DisjointSet(range(len(rows.names)))
    for context, column_indices in zip(contexts, columns, strict=True):
        features = context.features
        labels = dict(zip(features.names, features.labels, strict=True)) | labels
        for column, feature in zip(
            column_indices.tolist(), features.column_to_feature, strict=True
        ):
            member_columns = members.setdefault(features.names[feature], set())
            components.merge(column, next(iter(member_columns), column))
            member_columns.add(column)
    column_to_feature = pd.factorize(np.array([components[j] for j in range(len(rows.names))]))[0]

    parts: list[list[Hashable]] = [[] for _ in range(components.n_subsets)]
    for name, member_columns in members.items():
        parts[column_to_feature[min(member_columns)]].append(name)
    parts = [_select_largest_features(part, members) for part in parts]
    groups = FeatureGroups(
        tuple(part[0] if len(part) == 1 else " + ".join(map(str, part)) for part in parts),
        tuple(" + ".join(labels[name] for name in part) for part in parts),
        column_to_feature.astype(np.int32),
        {**contexts[1].features.grouped_labels, **contexts[0].features.grouped_labels},
    )
    (champion, indices), (challenger, other_indices) = (
        _regroup_context(context, groups, column_to_feature[column_indices])
        for context, column_indices in zip(contexts, columns, strict=True)
    )
    return SharedFeatures(rows, groups, (champion, challenger), (indices, other_indices))


def _select_largest_features(
    names: Sequence[Hashable], members: dict[Hashable, set[int]]
) -> list[Hashable]:
    """Return the `names` whose columns no other contains; of equal ones, the first."""
    selected: list[Hashable] = []
    for name in sorted(names, key=lambda name: -len(members[name])):
        if not any(members[name] <= members[other] for other in selected):
            selected.append(name)
    return selected


def _regroup_context(
    context: Context, groups: FeatureGroups, column_to_shared: Ints
) -> tuple[Context, Ints]:
    """Return the context with one feature for each of `groups` that it has, and their indices."""
    column_to_feature, indices = pd.factorize(column_to_shared)
    if len(indices) == len(context.features):
        return context, indices
    features = FeatureGroups(
        tuple(groups.names[j] for j in indices),
        tuple(groups.labels[j] for j in indices),
        column_to_feature.astype(np.int32),
        groups.grouped_labels,
    )
    regrouped = context.replace_fields(features=features)
    return replace_model(regrouped, context.model.estimator), indices


def _join_columns(first: Table, second: Table) -> Table:
    """Return the same rows with the columns of both tables."""
    names = set(first.names)
    extra = [index for index, name in enumerate(second.names) if name not in names]
    if not extra:
        return first
    if second.is_sparse and names <= set(second.names):
        return second
    frames = [first.to_pandas(), second.select(extra).to_pandas()]
    joined = pd.concat([frame.reset_index(drop=True) for frame in frames], axis=1)
    return FrameTable.from_pandas(joined.set_axis(first.index))
