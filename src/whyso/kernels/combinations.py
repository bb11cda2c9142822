"""Splits on a value that is looked up from several columns, as in CatBoost's feature combinations.

Each *part* of a combination is a column of integer codes. A row's key is the sum of each part's
code times its multiplier, and a hash table with linear probing maps the key to a bin.

The parts may belong to different players, so a coalition can take some parts from the explained row
and others from a reference row. Such a *mixed* row has a key that neither row has, and needs its
own lookup.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.compiling import create_record_dtype, helper, kernel, shared_helper

COMBINATION = create_record_dtype("first_part", "end_part", "first_bucket", "bits", "default_bin")
PART = create_record_dtype("code_column", "player", "multiplier")
BUCKET = create_record_dtype("key", "bin")  # bin 0 (missing) never occurs, so it marks an empty one
MAX_PARTS = 32


class Combinations(NamedTuple):
    records: Array  # of COMBINATION; its hash table has 2**bits buckets
    parts: Array  # of PART
    buckets: Array  # of BUCKET


@shared_helper
def get_part_range(combinations: Combinations, index: int) -> slice:
    """Return the range of `combinations.parts` that belongs to combination `index`."""
    return slice(combinations.records[index]["first_part"], combinations.records[index]["end_part"])


@helper
def hash_key(key: int, bits: int) -> int:
    """Return a hash of `key` below 2**`bits`, by Fibonacci hashing."""
    return (key * -0x61C8864680B583EB >> (63 - bits) >> 1) & ((1 << bits) - 1)


@helper
def get_hash_table(combinations: Combinations, index: int) -> tuple[int, int, int]:
    """Return the `table` of combination `index`, for `lookup_bin`."""
    record = combinations.records[index]
    return record.first_bucket, record.bits, record.default_bin


@helper
def _find_bucket(buckets: Array, first_bucket: int, bits: int, key: int) -> int:
    """Return the index of the bucket that holds `key`, or of the empty one where it belongs."""
    offset = hash_key(key, bits)
    while True:
        bucket = buckets[np.uint64(first_bucket + offset)]
        if (bucket.bin == 0) | (bucket.key == key):  # one branch, which is nearly always taken
            return first_bucket + offset
        offset = (offset + 1) & ((1 << bits) - 1)


@helper
def lookup_bin(buckets: Array, table: tuple[int, int, int], key: int) -> int:
    first_bucket, bits, default_bin = table
    stored_bin = buckets[np.uint64(_find_bucket(buckets, first_bucket, bits, key))].bin
    return stored_bin + default_bin * (stored_bin == 0)


@kernel
def insert_keys(combinations: Combinations, index: int, keys: Array, bins: Array) -> None:
    """Store `keys` with their `bins` in the hash table of combination `index`."""
    buckets = combinations.buckets
    first_bucket, bits, _ = get_hash_table(combinations, index)
    for i in range(len(keys)):
        bucket = buckets[_find_bucket(buckets, first_bucket, bits, keys[i])]
        bucket.key, bucket.bin = keys[i], bins[i]


@kernel
def bin_combinations(
    combinations: Combinations, codes: Array, start: int, keys: Array, columns: Array, bins: Array
) -> None:
    """Fill `bins[columns[i]]` for each combination i, from row `start` on.

    `keys` is a working array whose length is the number of rows.
    """
    for index in range(len(combinations.records)):
        for row in range(len(keys)):
            keys[row] = 0
        for part in combinations.parts[get_part_range(combinations, index)]:
            part_codes, multiplier = codes[part.code_column, start:], part.multiplier
            for row in range(len(keys)):
                keys[row] += multiplier * part_codes[row]
        table, out = get_hash_table(combinations, index), bins[columns[index], start:]
        for row in range(len(keys)):
            out[row] = lookup_bin(combinations.buckets, table, keys[row])
