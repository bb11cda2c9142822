"""Parsing a file's outcomes and weights together with the model's inputs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import pandas as pd

from whyso.data.arrays import Floats
from whyso.io.frame_parser import FrameParser
from whyso.io.labelled_data import create_target_schemas
from whyso.io.model_columns import NUMBER_SCHEMA, ModelColumns
from whyso.io.side_columns import require_valid_weights
from whyso.io.source import RowBatch
from whyso.io.table_file import TableFile


@dataclass(frozen=True)
class _TargetKey:
    """Names a target among a parsed frame's columns, where no input can have the same name."""

    name: str


_WEIGHT_KEY = object()  # names the weights likewise


@dataclass(frozen=True)
class TargetColumns:
    """The `names` of any columns of outcomes, the model's `classes`, and any column of weights."""

    names: Sequence[str] = ()
    classes: tuple[Hashable, ...] | None = None
    weight_name: str | None = None

    def list_names(self, columns: ModelColumns) -> list[str]:
        """Return the file's names of the inputs, and then of the targets and the weights."""
        names = *self._match_names(columns), *self._match_weights(columns).values()
        return list(dict.fromkeys([*columns.file_names.values(), *names]))

    def create_parser(self, columns: ModelColumns, sample: RowBatch) -> FrameParser:
        """Return one parser of inputs and targets, which so share the inferred decimal mark."""
        names = self._match_names(columns)
        schemas = create_target_schemas(self.classes, columns.file, sample, names)
        keys: dict[Hashable, str] = {_TargetKey(name): name for name in names}
        expected = columns.expected | {key: schemas[name] for key, name in keys.items()}
        weight_keys = self._match_weights(columns)
        expected |= dict.fromkeys(weight_keys, NUMBER_SCHEMA)
        return FrameParser(columns.file, sample, columns.file_names | keys | weight_keys, expected)

    def read_holdout(
        self, columns: ModelColumns
    ) -> tuple[pd.DataFrame, pd.DataFrame, Floats | None]:
        """Return the inputs, the targets and any weights of all the file's rows."""
        batch = columns.file.read_all(self.list_names(columns))
        frame = self.create_parser(columns, batch).parse_batch(batch)
        weights = pop_weights(frame, columns.file, batch)
        if (target := pop_target(frame)) is None:
            raise ValueError("--holdout needs --target, which names its outcomes.")
        return frame, target, weights

    def _match_names(self, columns: ModelColumns) -> list[str]:
        return [columns.file.require_column(name, "--target") for name in self.names]

    def _match_weights(self, columns: ModelColumns) -> dict[Hashable, str]:
        name = self.weight_name
        return {} if name is None else {_WEIGHT_KEY: columns.file.require_column(name, "--weights")}


def pop_weights(frame: pd.DataFrame, file: TableFile, batch: RowBatch) -> Floats | None:
    """Remove the weights from the frame of `batch`, and return them; None if it has none."""
    if _WEIGHT_KEY not in frame.columns.tolist():
        return None
    weights = frame.pop(_WEIGHT_KEY)
    frame.columns = pd.Index(frame.columns.tolist())  # restores the dtype of the names
    require_valid_weights(weights, file, batch)
    return weights.to_numpy(float)


def pop_target(frame: pd.DataFrame) -> pd.DataFrame | None:
    """Remove the targets from a parsed frame, and return them; None if it has none."""
    keys = [key for key in frame.columns if isinstance(key, _TargetKey)]
    if not keys:
        return None
    target = pd.DataFrame({key.name: frame.pop(key) for key in keys})
    frame.columns = pd.Index(frame.columns.tolist())  # restores the dtype of the names
    return target
