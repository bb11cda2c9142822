"""Splitting the reference into rows on which a clone is fitted, and rows that judge it."""

from __future__ import annotations

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Ints
from whyso.evaluation.calibration import get_data_context
from whyso.evaluation.entities import get_entity_ids
from whyso.evaluation.predictions import get_target_classes
from whyso.models.context import Context
from whyso.stats.hashing import hash_rows
from whyso.stats.sampling import select_spaced_indices
from whyso.stats.splitting import assign_strata, split_by_entity

MAX_HASHED_COLUMNS = 200
MIN_DISTINCT_FRACTION = 0.2  # of the rows; below it, equal rows are a coincidence of coarse columns
MIN_DISTINCT_ROWS = 100
MAX_LEVEL_FRACTION = 0.1  # of the rows, for a column's distinct values to count as levels


def find_unit_ids(context: Context, row_indices: Ints) -> Ints:
    """Return an id from 0 for each of these reference rows, which a split must not separate.

    Rows share an id if they are of one entity, or else if they are copies in the model's inputs.
    """
    ids = get_entity_ids(get_data_context(context))
    if ids is not None:
        return np.unique(ids[row_indices], return_inverse=True)[1]
    inputs = context.model.input_columns
    hashed_columns = inputs[select_spaced_indices(len(inputs), MAX_HASHED_COLUMNS)].tolist()
    hashes = hash_rows(context.reference.take(row_indices), hashed_columns)
    distinct, ids = np.unique(hashes, return_inverse=True)
    is_coarse = len(distinct) < max(MIN_DISTINCT_FRACTION * len(ids), MIN_DISTINCT_ROWS)
    return np.arange(len(ids)) if is_coarse else ids


def split_reference(
    context: Context,
    is_labelled: Bools,
    fractions: tuple[float, ...],
    rng: np.random.Generator,
    group_codes: Ints | None = None,
) -> list[Ints]:
    """Return ascending row indices for each of `fractions`, the training rows first.

    They are stratified by outcome, and by each reference row's entry in `group_codes`. Raises
    ValueError if a part would have no row in `is_labelled`.
    """
    assert context.target is not None
    row_indices = np.flatnonzero(context.weights)
    unit_ids, is_labelled = find_unit_ids(context, row_indices), is_labelled[row_indices]
    target = context.target.iloc[row_indices[is_labelled], 0]
    strata = np.zeros(len(row_indices), np.intp)
    strata[is_labelled] = 1 + assign_strata(target, get_target_classes(context) is not None)
    if group_codes is not None:
        strata = strata * (group_codes.max() + 1) + group_codes[row_indices]
    parts = split_by_entity(unit_ids, strata, True, fractions, rng)
    is_training = np.isin(np.arange(len(row_indices)), parts[0])
    # An encoder may reject a level that it was not fitted on, so each needs a training row.
    for index in [] if context.reference.is_sparse else context.model.input_columns.tolist():
        values = context.reference.get_column(index).values[row_indices]
        levels, distinct = pd.factorize(values, use_na_sentinel=False)
        if len(distinct) <= MAX_LEVEL_FRACTION * len(levels):
            is_seen = np.bincount(levels[is_training & is_labelled], minlength=len(distinct)) > 0
            unseen = np.flatnonzero(is_labelled & ~is_seen[levels])
            examples = unseen[np.unique(levels[unseen], return_index=True)[1]]
            is_training |= np.isin(unit_ids, unit_ids[examples])
    others = [np.sort(part[~is_training[part]]) for part in parts[1:]]
    if not all(is_labelled[part].any() for part in others):
        raise ValueError(
            f"`data` has {unit_ids.max() + 1:,} customers or distinct rows, which cannot be split "
            "into rows that fit a model and rows that judge it. Pass more."
        )
    return [row_indices[is_training], *(row_indices[part] for part in others)]
