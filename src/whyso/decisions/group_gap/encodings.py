"""The input columns that hold the group itself, under any name or encoding."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Ints
from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.decisions.group_gap.membership import PROBABILITY_SUM_ATOL, SEPARATOR, Membership
from whyso.models.context import Context
from whyso.stats.sampling import select_spaced_indices

MIN_ROWS_PER_LEVEL = 10  # on average; an identifier's levels determine every other column
SCREENED_ROWS = 512


def find_group_columns(context: Context, membership: Membership) -> list[int]:
    """Return the indices of the model's input columns that `by` names, or that encode it.

    A column encodes the group if one determines the other, on the rows where both are known: a
    renamed copy, a one-hot indicator, or the age from which an age band was cut.
    """
    encoding = set(membership.column_indices)
    inputs = context.model.input_columns.tolist()
    for codes in membership.parts:
        known = np.flatnonzero((codes >= 0) & (context.weights > 0))
        # A group of one row is an interval of every continuous column.
        known = known[np.bincount(codes[known])[codes[known]] >= MIN_GROUP_ROWS]
        for index in set(inputs) - encoding:
            column = context.reference.get_column(index)
            rows = known[~column.missing_mask[known]]
            if _is_encoding(column.values[rows], codes[rows], column.kind != "category"):
                encoding.add(index)
    if membership.has_probabilities:
        probabilities = membership.values["data"]
        for index in set(inputs) - encoding:
            column = context.reference.get_column(index)
            if column.kind == "number" and (is_known := ~column.missing_mask).any():
                values = column.values[is_known]
                distance = np.abs(probabilities[is_known].T - values).max(axis=1).min()
                if distance <= PROBABILITY_SUM_ATOL * np.ptp(values.clip(0, 1)):
                    encoding.add(index)  # a copy, up to the normalisation of rounded values
    return sorted(encoding.intersection(inputs))


def add_binned_columns(context: Context, membership: Membership) -> Membership:
    """Return `membership` with the columns that it has the name of and encodes, as by `pd.cut`."""
    labels, indices = membership.label.split(SEPARATOR), set(membership.column_indices)
    named = {j for j, name in enumerate(context.reference.names) if name in labels} - indices
    if not named:
        return membership
    indices |= named.intersection(find_group_columns(context, membership))
    return replace(membership, column_indices=tuple(sorted(indices)))


def _is_encoding(values: Array, codes: Ints, is_ordered: bool) -> bool:
    """Return whether `codes` determine `values`, or are a merger of their levels or intervals."""

    def check_rows(values: Array, codes: Ints) -> bool:
        ranks = pd.factorize(values, sort=True)[0]
        pairs = np.unique(ranks * (stride := int(codes.max()) + 1) + codes)
        value_count, group_count = int(ranks.max()) + 1, len(np.unique(codes))
        if len(pairs) == group_count:
            return True
        if len(pairs) > value_count:
            return False
        if is_ordered:  # a group may be a middle interval, which splits another in two
            return bool(np.count_nonzero(np.diff(pairs % stride)) <= group_count)
        return value_count * MIN_ROWS_PER_LEVEL <= row_count

    if not (row_count := len(values)) or (values == values[0]).all() or (codes == codes[0]).all():
        return False
    screened = select_spaced_indices(row_count, SCREENED_ROWS)
    return check_rows(values[screened], codes[screened]) and check_rows(values, codes)
