"""The cases that a visitor starts from: made-up examples, or on request rows of the reference."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from whyso.audit import Analysis
from whyso.data.arrays import Floats, Ints
from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.data.table import Table
from whyso.server.explorer.fields import Field
from whyso.server.rows import get_json_value

MAX_CASES, MAX_VALUES = 128, 2**20  # the second limit is on cases × columns
MIN_EXAMPLE_ROWS = 2 * MIN_GROUP_ROWS


def select_real_cases(analysis: Analysis) -> list[dict[str, Any]]:
    """Return a random sample of the explained rows, as JSON rows."""
    row_indices = analysis.explained.row_indices[_sample_explained(analysis, 1)]
    return _list_rows(analysis.context.reference.take(row_indices))


def create_examples(analysis: Analysis, fields: Sequence[Field]) -> list[dict[str, Any]]:
    """Return a JSON row for each of some disjoint groups of rows with similar Shapley values.

    Each field has the group's typical value, among its `public_values`, of which it must have one.
    Other columns, which the page never shows, have the values of the group's first row.
    """
    explained, sample = analysis.explained, _sample_explained(analysis, MIN_EXAMPLE_ROWS)
    points = explained.values.values[sample].reshape(len(sample), -1)
    groups = list(_split_rows(explained.row_indices[sample], points))
    first_rows = analysis.context.reference.take(np.array([group[0] for group in groups]))
    rows = _list_rows(first_rows)
    for field in fields:
        values = field.public_values
        for row, group in zip(rows, groups, strict=True):
            row.update(field.encode_value(values[_find_typical_value(field, group)]))
    distinct = {tuple(field.read_value(row) for field in fields): row for row in rows}
    return list(distinct.values())


def _sample_explained(analysis: Analysis, rows_per_case: int) -> Ints:
    """Return random indices among the explained rows that have weight."""
    context = analysis.context
    case_count = np.clip(MAX_VALUES // len(context.reference.names), 1, MAX_CASES)
    indices = np.flatnonzero(analysis.explained.values.shares)
    return context.create_rng("explorer cases").permutation(indices)[: case_count * rows_per_case]


def _list_rows(table: Table) -> list[dict[str, Any]]:
    columns = list(map(table.get_column, range(len(table.names))))
    return [{str(c.name): get_json_value(c, k) for c in columns} for k in range(len(table))]


def _split_rows(row_indices: Ints, points: Floats) -> Iterator[Ints]:
    """Yield the leaves of a k-d tree of `points`. No split leaves under `MIN_EXAMPLE_ROWS` rows."""
    if len(row_indices) < 2 * MIN_EXAMPLE_ROWS:
        yield row_indices
        return
    order = np.argsort(points[:, points.var(axis=0).argmax()], kind="stable")
    for half in np.array_split(order, 2):
        yield from _split_rows(row_indices[half], points[half])


def _find_typical_value(field: Field, row_indices: Ints) -> int:
    """Return the index in `public_values` of the rows' median, or of a more frequent level."""
    indices = field.value_indices[row_indices]
    if indices.max() < 0:
        indices = field.value_indices
    points = np.sort(indices[(indices >= 0) & (indices < len(field.grid))])
    counts = np.bincount(indices[indices >= len(field.grid)], minlength=1)
    return int(counts.argmax() if counts.max() > len(points) else points[len(points) // 2])
