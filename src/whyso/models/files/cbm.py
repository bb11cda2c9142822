"""Validates CatBoost's binary format. Field numbers follow its FlatBuffers schemas (*.fbs)."""

import json
from collections.abc import Hashable, Sequence
from struct import unpack_from

import numpy as np

from whyso.models.adapters.catboost import ctr
from whyso.models.adapters.catboost.serialization import HEADER_BYTES, FlatTable, SerializedModel
from whyso.models.files.validation import (
    MAX_SCORES,
    require,
    require_finite,
    require_in_range,
    require_tree,
)

MAX_DEPTH = 16
FeatureIndices = Sequence[tuple[int, int]]


def has_text_features(data: bytes) -> bool:
    """Return whether the model has text, embedding or estimated features."""
    require(len(data) >= _read_core_end(data), "it is truncated")
    trees = FlatTable.from_offset(data, HEADER_BYTES).read_table(1)
    return any(len(trees.read_array(field, "<u4")) for field in (12, 13, 18))


def _read_core_end(data: bytes) -> int:
    return int(HEADER_BYTES + unpack_from("<I", data, 4)[0])


def check_binary(data: bytes) -> None:
    """Raise ValueError unless all indices, lengths and values in the model are consistent."""
    model = SerializedModel(data)
    trees = model.core.read_table(1)
    require(0 < model.width <= MAX_SCORES, "its output count is out of range")
    categorical = trees.read_tables(4)
    check_columns(
        [(feature.read_index(1), feature.read_index(2)) for feature in trees.read_tables(5)],
        [(feature.read_index(0), feature.read_index(1)) for feature in categorical],
    )
    used = {k for k, feature in enumerate(categorical) if feature.read_scalar(3, "?", True)}

    borders = [feature.borders for feature in model.float_features]
    splits = {(k, border) for k, values in enumerate(borders) for border in values}
    tests = []
    for one_hot in trees.read_tables(6):
        category, values = one_hot.read_index(0), one_hot.read_array(1, "<i4")
        require(category in used and len(values), "it refers to a column that does not exist")
        tests += [(category, value) for value in values]
    tables = _check_tables(data, model.core)
    for statistic in (feature.read_table(0) for feature in model.ctrs):
        key = ctr.CtrId.from_table(statistic.read_table(0))
        is_known = set(key.categories) <= used and set(key.number_tests) <= splits
        require(is_known and set(key.label_tests) <= set(tests), "a combination has unknown parts")
        require(key in tables, "it lacks a table of category statistics")
        if key.kind <= ctr.BUCKETS:
            bin_count = tables[key] - (key.kind == ctr.BORDERS)
            require_in_range(statistic.read_scalar(1, "<i"), bin_count, "a class")
        require_finite([statistic.read_scalar(field, "<f") for field in range(2, 6)])
    borders += [feature.read_array(1, "<f4") for feature in model.ctrs]
    require(all((array[1:] > array[:-1]).all() for array in borders), "its borders are not sorted")
    require_finite(*borders)

    _check_trees(model, sum(map(len, borders)) + len(tests))
    bias = trees.read_array(16, "<f8")
    require(len(bias) in (0, model.width), "its bias does not match its outputs")
    require_finite(model.leaf_values, model.leaf_weights, bias, trees.read_scalar(14, "<d"))
    _check_classes(model)


def check_columns(floats: FeatureIndices, categories: FeatureIndices) -> None:
    """Validate each feature's (index among the features of its type, index among all features)."""
    flat = sorted(column for _, column in (*floats, *categories))
    for indices in (flat, [k for k, _ in floats], [k for k, _ in categories]):
        require(flat and indices == list(range(len(indices))), "its columns are misnumbered")


def _check_trees(model: SerializedModel, split_count: int) -> None:
    sizes, leaf_count = model.sizes.astype(np.int64), len(model.leaf_values)
    ends = np.cumsum(sizes)
    is_contiguous = len(sizes) and sizes.min() >= 0 and ends[-1] == len(model.splits)
    require(is_contiguous and np.array_equal(model.starts, ends - sizes), "it lacks some trees")
    require(len(model.leaf_weights) in (0, leaf_count), "its weights do not match its leaves")
    require((model.leaf_weights >= 0).all(), "some of its leaves have negative weights")
    if not len(model.steps):
        require_in_range(model.splits, split_count, "a split")
        is_complete = sizes.max() <= MAX_DEPTH and (1 << sizes).sum() == leaf_count
        require(is_complete and not len(model.value_starts), "a tree lacks some leaves")
        return
    require(len(model.steps) == len(model.value_starts) == ends[-1], "it lacks some nodes")
    require_in_range(model.splits, max(split_count, 1), "a split")
    for steps in np.split(model.steps.astype(np.int64), ends[:-1]):
        children = (np.arange(len(steps))[:, np.newaxis] + steps)[steps > 0]
        require_tree(children, len(steps))
        require(len(children) == len(steps) - 1, "its nodes do not form a tree")
    starts = np.sort(model.value_starts[(model.steps == 0).any(axis=1)])
    require(np.array_equal(starts, np.arange(leaf_count) * model.width), "a tree lacks some leaves")


def _check_tables(data: bytes, core: FlatTable) -> dict[Hashable, int]:
    """Validate the CTR tables, which follow the trees, and return the class count of each."""
    offset, class_counts = _read_core_end(data), dict[Hashable, int]()
    if len(core.read_array(3, "<u4")):
        count, offset = unpack_from("<I", data, offset)[0], offset + 4
        for _ in range(count):
            start, offset = offset + 4, offset + 4 + unpack_from("<I", data, offset)[0]
            require(offset <= len(data), "it is truncated")
            table = FlatTable.from_offset(data[start:offset], 0)
            class_counts[ctr.CtrId.from_table(table.read_table(0))] = _check_table(table)
        require(len(class_counts) == count, "it repeats a table of category statistics")
    require(offset == len(data), "its length differs from the declared length")
    return class_counts


def _check_table(table: FlatTable) -> int:
    """Validate one CTR table, and return its class count."""
    kind, class_count = table.read_table(0).read_scalar(1, "b"), table.read_scalar(4, "<i")
    message = "a CTR table is malformed"
    require(0 <= kind <= ctr.FREQUENCY and (kind > ctr.BUCKETS or class_count > 0), message)
    row_bytes = 4 * class_count if kind <= ctr.BUCKETS else 8 if kind < ctr.COUNTER else 4
    slots = table.read_array(1, "u1").view(ctr.SLOT)
    is_empty = slots["key"] == ctr.EMPTY_SLOT
    # Linear probing wraps around with a bit mask, and ends only at its key or at an empty slot.
    require(len(slots).bit_count() == 1 and is_empty.any(), message)
    row_count, remainder = divmod(len(table.read_array(2, "u1")), row_bytes)
    require(row_count and not remainder, message)
    require_in_range(slots["row"], row_count, "a row of statistics")
    return class_count


def _check_classes(model: SerializedModel) -> None:
    pairs = model.core.read_tables(2)
    entries = {bytes(pair.read_array(0, "u1")): bytes(pair.read_array(1, "u1")) for pair in pairs}
    if b"class_params" in entries:
        classes = json.loads(entries[b"class_params"])
        labels, names = classes["class_to_label"], classes["class_names"]
        require_in_range(classes["classes_count"], MAX_SCORES, "a class")
        require_in_range(labels, max(len(names), classes["classes_count"]) or MAX_SCORES, "a class")
        is_valid = len(set(labels)) == len(labels) and model.width in (1, len(labels))
        require(is_valid, "its classes do not match its outputs")
