"""Which rows belong to one entity, such as a customer in a monthly panel."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whyso.data.arrays import Ints
from whyso.data.frame_table import FrameTable
from whyso.data.identifiers import IdentifierDetector
from whyso.data.identifiers.formats import contains_personal_data
from whyso.data.identifiers.names import refers_to_person
from whyso.data.identifiers.panel import encode_column
from whyso.data.table import Column

MIN_ENTITY_COUNT = 4  # fewer cannot be split into training rows and a holdout
MIN_MERGED_COUNT = 20  # of the entities that must remain when a further key links some
MAX_MERGED_FRACTION = 0.1  # of the rows, in one entity that a further key creates
MAX_KEY_COLUMNS = 2_000
MAX_ATTRIBUTE_COLUMNS = 100
_PLACEHOLDER = re.compile(r"\W*|-\d+|[0\W]+|[9\W]+|(n/?a|none|null|missing|unknown|no-?\w*@).*")


@dataclass(frozen=True, eq=False)
class Entities:
    ids: Ints  # each row's entity, numbered from 0
    key_names: tuple[Hashable, ...]  # the columns and index levels that link the rows

    @property
    def count(self) -> int:
        return int(self.ids.max()) + 1


def group_by_key(key: Column) -> Entities:
    """Return the entities that a user's key defines. Raises ValueError if there are too few."""
    ids = _merge_entities(np.arange(len(key.values)), _encode_key(key))
    entities = Entities(pd.factorize(ids)[0], (key.name,))
    if entities.count < MIN_ENTITY_COUNT:
        raise ValueError(
            f"`entity_column` {key.name!r} has {entities.count} different values. Holding some out "
            f"takes at least {MIN_ENTITY_COUNT}."
        )
    return entities


def find_entities(detector: IdentifierDetector) -> Entities | None:
    """Return the entities of `detector.table`, or None if no key links its rows.

    Rows that share any repeated identifier, in a column or in the index, are one entity. A key
    that would merge most entities, as a merchant's does with card holders, is ignored.
    """
    detector = _include_index(detector)
    table = detector.table
    ids: Ints = np.arange(len(table))
    key_names: list[Hashable] = []
    for index in _find_key_indices(detector):
        merged = _merge_entities(ids, _encode_key(table.get_column(index)))
        sizes = np.bincount(merged)
        if key_names:
            max_size = max(np.bincount(ids).max(), MAX_MERGED_FRACTION * len(table))
            is_usable = len(sizes) >= MIN_MERGED_COUNT and sizes.max() <= max_size
        else:
            is_usable = len(sizes) >= MIN_ENTITY_COUNT
        if is_usable and len(sizes) <= ids.max():
            ids = merged
            key_names.append(table.names[index])
    return Entities(pd.factorize(ids)[0], tuple(key_names)) if key_names else None


def _include_index(detector: IdentifierDetector) -> IdentifierDetector:
    """Add the index levels as columns. Unnamed integers are row numbers, even if they repeat."""
    table = detector.table
    levels = [table.index.get_level_values(k) for k in range(table.index.nlevels)]
    levels = [level for level in levels if level.name is not None or level.dtype.kind not in "iu"]
    if not levels or not isinstance(table, FrameTable):
        return detector
    index_table = FrameTable.from_pandas(pd.DataFrame(dict(enumerate(levels))))
    names = tuple("the index" if level.name is None else level.name for level in levels)
    arrays = (*index_table.arrays, *table.arrays)
    value_types = (*index_table.value_types, *map(table.get_value_type, range(len(table.names))))
    return IdentifierDetector(
        FrameTable((*names, *table.names), arrays, index_table.row_labels, value_types=value_types)
    )


def _find_key_indices(detector: IdentifierDetector) -> list[int]:
    """Return the repeated identifiers, with those of people first, and the finest of those first.

    Without any, a static attribute that is unique to each entity, such as an exact income, serves.
    """
    table = detector.table
    indices = range(0 if table.is_sparse else min(len(table.names), MAX_KEY_COLUMNS))
    keys = [
        index
        for index in filter(detector.is_identifier, indices)
        if index not in detector.one_hot_indices
        and (profile := detector.get_profile(index)).distinct_fraction < 1
        and (not profile.is_free_text or detector.is_panel_key(index))
    ]

    def get_priority(index: int) -> tuple[bool, bool, int]:
        profile = detector.get_profile(index)
        is_personal = refers_to_person(table.names[index]) or any(
            "@" in text and contains_personal_data(text) for text in profile.texts
        )
        return not is_personal, not detector.is_panel_key(index), -profile.distinct_count

    if not keys:
        candidates = filter(detector.is_panel_key, indices[:MAX_ATTRIBUTE_COLUMNS])
        keys = [index for index in candidates if _is_balanced(table.get_column(index))]
    return sorted(keys, key=get_priority)


def _is_balanced(column: Column) -> bool:
    """Return False for an amount whose round values are far more frequent than its others."""
    counts = np.unique(column.values[~column.missing_mask], return_counts=True)[1]
    return bool(np.median(counts) >= 2 and counts.max() <= 10 * np.median(counts))


def _encode_key(column: Column) -> Ints:
    """Return each row's code, with -1 for missing values and for frequent placeholders."""
    codes = encode_column(column)
    counts = np.bincount(codes[codes >= 0], minlength=1)
    for code in np.flatnonzero(counts > 5 * np.median(counts)):
        value = column.get_value(int(np.argmax(codes == code)))
        # Among serial numbers, 0 and 99 are ordinary keys.
        is_serial = column.kind == "number" and value >= 0 and value + 1 in column.values
        if not is_serial and _PLACEHOLDER.fullmatch(str(value).removesuffix(".0").lower()):
            codes[codes == code] = -1
    return codes


def _merge_entities(ids: Ints, key_codes: Ints) -> Ints:
    """Return new entity ids: the connected components of the graph of `ids` and `key_codes`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    has_key, entity_count = key_codes >= 0, int(ids.max()) + 1
    node_count = entity_count + int(key_codes.max()) + 1
    edges = ids[has_key], entity_count + key_codes[has_key]
    graph = coo_array((np.ones(has_key.sum()), edges), shape=(node_count, node_count))
    return np.asarray(pd.factorize(connected_components(graph, directed=False)[1][ids])[0])
