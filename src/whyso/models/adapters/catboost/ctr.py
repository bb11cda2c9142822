"""CatBoost's CTRs (target statistics), computed over the training rows that share a key.

A key is a hash of a row's label, or of a combination of labels and binary tests. Field numbers
follow CatBoost's schemas, features.fbs and ctr_data.fbs.
"""

from __future__ import annotations

from functools import cache
from struct import unpack_from
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Floats
from whyso.models.adapters.catboost.serialization import HEADER_BYTES, FlatTable, SerializedModel
from whyso.models.representation import UnsupportedModelError

HASH_MULTIPLIER = 0x4906BA494954CB65
SLOT = np.dtype([("key", "<u8"), ("row", "<u4")])  # of a hash table
EMPTY_SLOT = 2**64 - 1
BORDERS, BUCKETS, COUNTER, FREQUENCY = 0, 1, 4, 5  # CTR types; 2 and 3 are target means


class CtrId(NamedTuple):
    """Identifies a CTR table: the components of its keys, in order, and the type of statistic."""

    categories: tuple[int, ...]
    number_tests: tuple[tuple[int, float], ...]  # (float feature, border)
    label_tests: tuple[tuple[int, int], ...]  # (categorical feature, label hash)
    kind: int
    target_index: int  # the index of the target's binarization

    @classmethod
    def from_table(cls, base: FlatTable) -> CtrId:
        components = base.read_table(0)
        return cls(
            tuple(category for (category,) in components.read_structs(0, "<i")),
            components.read_structs(1, "<if"),
            components.read_structs(2, "<ii"),
            base.read_scalar(1, "b"),
            base.read_scalar(2, "<i"),
        )

    @property
    def multipliers(self) -> Array:
        return _compute_multipliers(len(self.categories + self.number_tests + self.label_tests))


@cache
def _compute_multipliers(count: int) -> Array:
    """Return each component's coefficient in the hash key = M * (key + M * component), from 0."""
    return np.array([pow(HASH_MULTIPLIER, k, 2**64) for k in range(count + 1, 1, -1)], np.uint64)


class CtrTable:
    """The counts of the training rows, by key."""

    def __init__(self, table: FlatTable, kind: int) -> None:
        if not 0 <= kind <= FREQUENCY:
            raise UnsupportedModelError(f"it uses category statistics of the unknown kind {kind}")
        slots = table.read_array(1, "u1").view(SLOT)
        occupied = (slots["key"] != EMPTY_SLOT).nonzero()[0]
        self.keys = slots["key"][occupied]
        self._kind, self._denominator = kind, table.read_scalar(3, "<i")
        width = table.read_scalar(4, "<i") if kind <= BUCKETS else 2 if kind < COUNTER else 1
        # Shape (classes, keys + 1). The last column, of zeros, is for unseen keys.
        self._counts = np.zeros((width, len(occupied) + 1), np.int32)
        stored = table.read_array(2, "u1").view("<i4").reshape(-1, width)
        self._counts[:, :-1] = stored.take(slots["row"][occupied], axis=0).T

    def compute_statistics(self, ctr: FlatTable) -> Floats:
        """Return the CTR's value for each key, then for an unseen key: shape (keys + 1,)."""
        kind, counts, target_bin = self._kind, self._counts, ctr.read_scalar(1, "<i")
        if kind == BORDERS:
            numerator, denominator = counts[target_bin + 1 :].sum(axis=0), counts.sum(axis=0)
        elif kind == BUCKETS:
            numerator, denominator = counts[target_bin], counts.sum(axis=0)
        elif kind < COUNTER:
            numerator, denominator = counts[0].view(np.float32), counts[1]
        else:
            numerator, denominator = counts[0], self._denominator
        prior, prior_weight = ctr.read_scalar(2, "<f"), ctr.read_scalar(3, "<f", 1)
        shift, scale = ctr.read_scalar(4, "<f"), ctr.read_scalar(5, "<f", 1)
        # Every step is in float32, as in CatBoost: borders can be one ulp from actual values.
        ratio = (np.float32(numerator) + prior) / (np.float32(denominator) + prior_weight)
        return np.asarray((ratio + shift) * scale, np.float64)


def read_ctr_tables(serialized: SerializedModel) -> dict[CtrId, CtrTable]:
    """Return the CTR tables, stored after the trees: a count, then each length and FlatBuffer."""
    data, tables = serialized.core.data, {}
    if len(serialized.core.read_array(3, "<u4")):
        offset = HEADER_BYTES + unpack_from("<I", data, 4)[0] + 4
        for _ in range(unpack_from("<I", data, offset - 4)[0]):
            table = FlatTable.from_offset(data, offset + 4)
            ctr_id = CtrId.from_table(table.read_table(0))
            tables[ctr_id] = CtrTable(table, ctr_id.kind)
            offset += 4 + unpack_from("<I", data, offset)[0]
    return tables
