"""Which rows two Explainers have in common. Row-paired figures use only those."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Column, Table
from whyso.models.context import Context

ROLES = ("champion", "challenger")
SampleName: TypeAlias = Literal["data", "holdout"]
ContextPair: TypeAlias = tuple[Context, Context]


@dataclass(frozen=True, eq=False)
class Sample:
    """The same cases in the same order, in each model's own columns.

    Attributes:
        weights: The champion's weights of the rows, which sum to 1.
        targets: Each Explainer's outcomes; the other's, if it has none.
    """

    name: SampleName
    tables: tuple[Table, Table]
    weights: Floats
    targets: tuple[pd.DataFrame, pd.DataFrame] | None


@dataclass(frozen=True, eq=False)
class Pairing:
    """Two contexts, and the samples that they share.

    Attributes:
        contexts: The champion's, and the challenger's with shared rows in the champion's order.
        data, holdout: None if the two differ in those rows, or lack them.
        different_columns: The columns whose values differ, if all others in `data` are equal.
    """

    contexts: ContextPair
    data: Sample | None
    holdout: Sample | None
    different_columns: tuple[Hashable, ...]

    @property
    def has_same_weights(self) -> bool:
        """Whether the two references have the same rows with the same weights."""
        weights, other_weights = (context.weights for context in self.contexts)
        return self.data is not None and np.allclose(weights, other_weights, rtol=1e-12, atol=0)


def pair_contexts(champion: Context, challenger: Context, same_rows: bool) -> Pairing:
    """Return the rows that both contexts hold. One's holdout serves both if `data` is the same.

    With `same_rows`, tables are paired by position without a comparison of their values.
    """
    data, holdout = None, None
    order, different_columns = match_rows(champion.reference, challenger.reference)
    has_equal_data = order is not None
    if same_rows:
        order = _match_positions(champion.reference, challenger.reference, "data")
        different_columns = ()
    if order is not None:
        if not _is_identity(order):
            challenger = challenger.replace_fields(
                reference=challenger.reference.take(order),
                weights=challenger.weights[order],
                target=None if challenger.target is None else challenger.target.iloc[order],
            )
        targets = [c.target for c in (champion, challenger) if c.target is not None]
        tables = champion.reference, challenger.reference
        data = Sample(
            "data", tables, champion.weights, (targets[0], targets[-1]) if targets else None
        )
    if has_equal_data:
        champion = _copy_holdout(challenger, champion)
        challenger = _copy_holdout(champion, challenger)
    if (first := champion.holdout) is not None and (second := challenger.holdout) is not None:
        tables = first.rows, second.rows
        order = _match_positions(*tables, "holdout") if same_rows else match_rows(*tables)[0]
        if order is not None:
            if not _is_identity(order):
                second = second.take(order)
                challenger = challenger.replace_fields(holdout=second)
            tables = first.rows, second.rows
            holdout = Sample("holdout", tables, first.weights, (first.target, second.target))
    return Pairing((champion, challenger), data, holdout, different_columns)


def require_same_coding(pairing: Pairing, adverse: Hashable | None) -> None:
    """Raise if the two targets give one label to different classes, and that would be misread."""
    sample = pairing.holdout or pairing.data
    if sample is None or sample.targets is None:
        return
    first, second = (target.iloc[:, 0].to_numpy() for target in sample.targets)
    pairs = pd.DataFrame({"first": first, "second": second}).dropna().drop_duplicates()
    has_classes = len(pairs) == 2 or all(c.model.classes is not None for c in pairing.contexts)
    if not (has_classes and pairs["first"].is_unique and pairs["second"].is_unique):
        return
    labels, other_labels = pairs["first"].tolist(), pairs["second"].tolist()
    is_same_set = set(labels) == set(other_labels)
    for label, other in zip(labels, other_labels, strict=True):
        if label != other and (is_same_set or (label == adverse and label in other_labels)):
            raise ValueError(
                f"The rows of class {label!r} in the champion's target are of class {other!r} in "
                "the challenger's, so one label means different outcomes. Give both one coding: "
                "refit a model, or pass a function that reverses its probability."
            )


def _match_positions(first: Table, second: Table, argument: str) -> Ints:
    if len(first) != len(second):
        raise ValueError(
            f"`same_rows` is True, but the champion's `{argument}` has {len(first):,} rows and the "
            f"challenger's has {len(second):,}. Pass the same cases to both, or drop `same_rows`."
        )
    return np.arange(len(first))


def match_rows(first: Table, second: Table) -> tuple[Ints | None, tuple[Hashable, ...]]:
    """Return the index in `second` of each row of `first`, or None if the rows differ.

    Rows are matched by position, or else by label, and every common column must then agree. Also
    returns the columns that do not, if some others do.
    """
    index_by_name = {name: index for index, name in enumerate(second.names)}
    common = [(j, index_by_name[n]) for j, n in enumerate(first.names) if n in index_by_name]
    if len(first) != len(second) or not common:
        return None, ()

    def find_different_columns(other: Table) -> tuple[Hashable, ...]:
        return tuple(
            first.names[j]
            for j, k in common
            if not has_equal_values(first.get_column(j), other.get_column(k))
        )

    order: Ints = np.arange(len(first))
    different = find_different_columns(second)
    if different and not first.index.equals(second.index) and second.index.is_unique:
        order = second.index.get_indexer(first.index)
        if first.index.is_unique and order.min() >= 0:
            different = find_different_columns(second.take(order))
    if not different:
        return order, ()
    return None, different if 2 * len(different) <= len(common) else ()


def has_equal_values(first: Column, second: Column) -> bool:
    """Return whether two columns agree in each row, in single precision or as labels and codes."""
    if first.kind != second.kind:
        return "category" in (first.kind, second.kind) and is_recoding(first.values, second.values)
    if first.kind == "category":
        if first.levels == second.levels:
            return np.array_equal(first.values, second.values)
        labels = pd.factorize(np.array([*map(str, first.levels + second.levels)], object))[0]
        codes, other_codes = (np.append(part, -1) for part in np.split(labels, [len(first.levels)]))
        return np.array_equal(codes[first.values], other_codes[second.values])
    is_unequal = first.values != second.values
    values, other_values = first.values[is_unequal], second.values[is_unequal]
    if first.kind == "date":
        return bool((np.isnat(values) & np.isnat(other_values)).all())
    with np.errstate(over="ignore"):  # one side may have been stored as float32
        is_rounded = (values.astype(np.float32) == other_values) | (
            values == other_values.astype(np.float32)
        )
    return bool((is_rounded | (np.isnan(values) & np.isnan(other_values))).all())


def is_recoding(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether the values of two arrays correspond one to one."""
    codes = (pd.factorize(values, use_na_sentinel=False)[0] for values in (first, second))
    return np.array_equal(*codes)  # both number their values in the order of first occurrence


def _is_identity(order: Ints) -> bool:
    return bool((np.diff(order) == 1).all())


def _copy_holdout(source: Context, destination: Context) -> Context:
    """Return `destination` with the holdout of `source`, if it has none and can read that one."""
    if source.holdout is None or destination.holdout is not None:
        return destination
    reference, names = destination.reference, source.reference.names
    if not set(reference.names) <= set(names):
        return destination
    indices = pd.Index(names, tupleize_cols=False).get_indexer(
        pd.Index(reference.names, tupleize_cols=False)
    )
    rows = source.reference.take(slice(1))
    if any(rows.get_column(k).kind != reference.get_column(j).kind for j, k in enumerate(indices)):
        return destination
    table = reference.align_table(source.holdout.rows.select(indices), "holdout")
    return destination.replace_fields(holdout=source.holdout._replace(rows=table))
