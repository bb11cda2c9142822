"""Tests whether a CatBoost model was trained on a label. It stores only the labels' hashes."""

from collections.abc import Collection, Mapping
from functools import partial
from math import prod

import numpy as np

from whyso.data.arrays import Array
from whyso.models.adapters.catboost.ctr import CtrId, read_ctr_tables
from whyso.models.adapters.catboost.input import hash_strings
from whyso.models.adapters.catboost.serialization import SerializedModel
from whyso.models.adapters.input_types import InputType

MAX_CANDIDATES = 2**22


def read_label_types(model: SerializedModel) -> dict[int, InputType]:
    """Return the input type of each categorical column about which the model has information.

    A CTR table has all of a column's labels, and one-hot splits only those that they test.
    """
    tables = read_ctr_tables(model)
    known: dict[int, Array] = {}
    for ctr_id in sorted(tables, key=lambda ctr_id: len(ctr_id.multipliers)):
        unknown = set(ctr_id.categories) - known.keys()
        if len(unknown) == 1 and len(hashes := recover_hashes(ctr_id, tables[ctr_id].keys, known)):
            known[unknown.pop()] = hashes
    types = {}
    for category, column in model.categories.items():
        is_complete = category in known
        if labels := (known[category].tolist() if is_complete else model.one_hot.get(category)):
            find = partial(_find_known_labels, set(labels))
            types[column] = InputType("hashed", find_known_labels=find, has_all_labels=is_complete)
        elif not any(category in ctr_id.categories for ctr_id in tables):
            types[column] = InputType("hashed", is_unused=True)
    return types


def recover_hashes(ctr_id: CtrId, keys: Array, known: Mapping[int, Array]) -> Array:
    """Return the label hashes of the one category of `ctr_id` that is not in `known`.

    The other components of `keys` are enumerated: a wrong value leaves a 64-bit remainder, and the
    right one a 32-bit hash. The result is empty past `MAX_CANDIDATES` combinations.
    """
    index = next(k for k, category in enumerate(ctr_id.categories) if category not in known)
    candidates = [known.get(category, np.zeros(1, np.int64)) for category in ctr_id.categories]
    candidates += [np.arange(2)] * (len(ctr_id.multipliers) - len(candidates))
    if len(keys) * prod(map(len, candidates)) > max(MAX_CANDIDATES, len(keys)):
        return np.zeros(0, np.int64)
    for values, multiplier in zip(candidates, ctr_id.multipliers, strict=True):
        keys = np.subtract.outer(keys, values.astype(np.uint64) * multiplier).ravel()
    hashes = (keys * np.uint64(pow(int(ctr_id.multipliers[index]), -1, 2**64))).view(np.int64)
    return np.unique(hashes[hashes == hashes.astype(np.int32)])


def _find_known_labels(known: set[int], texts: Collection[str]) -> set[str]:
    return {text for text, label_hash in hash_strings(texts).items() if label_hash in known}
