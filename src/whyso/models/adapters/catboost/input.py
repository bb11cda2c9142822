"""CatBoost's input encoding: numbers as float32, and labels as the hash of their string."""

import json
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.table import Table
from whyso.models.adapters.column_lineage import Breakpoints

# The smallest model that has a categorical feature.
STUMP = {
    "features_info": {
        "categorical_features": [{"feature_index": 0, "flat_feature_index": 0, "values": [0]}]
    },
    "oblivious_trees": [{"leaf_values": [0, 0], "splits": [{"split_index": 0}]}],
}


@dataclass(frozen=True, eq=False)
class CatBoostEncoder:
    """The input encoder. Each encoded column is an input's value or hash, or a function of that."""

    inputs: Ints
    is_category: Bools  # by encoded column
    derived: Mapping[int, Callable[[Floats], Array]]
    hashes: dict[Hashable, int] = field(default_factory=dict)  # a cache, by label

    def find_coded_inputs(self, table: Table) -> list[int]:
        return []

    def list_breakpoints(self, column: int) -> Breakpoints:
        return None if self.is_category[column] or column in self.derived else ()

    def __call__(self, table: Table, columns: Ints) -> Floats:
        if not self.derived and not self.is_category.any():
            return _round_to_float32(table.to_numbers(columns))
        inputs, is_category = self.inputs[columns], self.is_category[columns]
        numeric = np.unique(inputs[~is_category])
        rounded = _round_to_float32(table.to_numbers(numeric))
        numbers = dict(zip(numeric.tolist(), rounded, strict=True))
        hashed = self._hash_columns(table, np.unique(inputs[is_category]).tolist())
        block = np.empty((len(columns), len(table)))
        for output, column, j in zip(block, columns.tolist(), inputs.tolist(), strict=True):
            values, codes = hashed[j] if j in hashed else (numbers[j], slice(None))
            derive = self.derived.get(column)
            output[:] = (derive(values) if derive else values)[codes]
        return block

    def _hash_columns(self, table: Table, indices: list[int]) -> dict[int, tuple[Floats, Ints]]:
        """Return, by column, the hashes of its distinct labels and each row's index among them."""
        distinct = {j: _factorize_labels(table, j) for j in indices}
        uncached = {
            label: _format_label(label, table.names[j])
            for j, (labels, _) in distinct.items()
            for label in labels
            if label not in self.hashes
        }
        by_text = hash_strings(uncached.values())
        self.hashes.update({label: by_text[text] for label, text in uncached.items()})
        return {
            j: (np.array([self.hashes[label] for label in labels], np.float64), codes)
            for j, (labels, codes) in distinct.items()
        }


def _round_to_float32(block: Floats) -> Floats:
    with np.errstate(over="ignore"):
        block[:] = block.astype(np.float32)
    return block


def _factorize_labels(table: Table, index: int) -> tuple[list[Any], Ints]:
    """Return a column's distinct labels, and each row's index among them."""
    column = table.get_column(index)
    if column.missing_mask.any():
        raise ValueError(
            f"Column {column.name!r} has missing values, which CatBoost does not accept in a "
            "category. Replace them with a label, as was done for training."
        )
    values = column.values
    if column.kind == "number" and np.abs(values).max(initial=0) >= 2**53:
        values = table.select([index]).to_pandas().to_numpy()[:, 0]  # float64 loses digits here
    codes, distinct = pd.factorize(values)
    if column.kind == "category":
        return [column.levels[code] for code in distinct.tolist()], codes
    return list(distinct), codes


def _format_label(label: Any, name: Hashable) -> str:
    if isinstance(label, str):
        return label
    if isinstance(label, bytes):
        return label.decode()
    if isinstance(label, int | float | np.number | np.bool_) and float(label).is_integer():
        return str(int(label))
    raise ValueError(
        f"Column {name!r} holds {label}, but CatBoost's categories must be strings or integers. "
        "Convert it, as was done for training."
    )


def hash_strings(texts: Iterable[str]) -> dict[str, int]:
    """Return CatBoost's signed 32-bit hash of each string. Only a saved model exposes them."""
    from catboost import CatBoost, Pool

    hashes: dict[str, int] = {}
    pending = set(texts)
    while pending:  # CatBoost lists only one of the strings that share a hash
        pool = Pool([[text] for text in pending], cat_features=[0], thread_count=1)
        with TemporaryDirectory() as directory:
            path = Path(directory, "stump.json")
            path.write_text(json.dumps(STUMP))
            stump = CatBoost().load_model(str(path), format="json")
            stump.save_model(str(path), format="json", pool=pool)
            document = json.loads(path.read_bytes())
        for entry in document["features_info"]["cat_features_hash"]:
            pending.remove(entry["value"])
            hashes[entry["value"]] = (entry["hash"] + 2**31) % 2**32 - 2**31
    return hashes
