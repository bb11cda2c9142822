"""Columns of weights and of groups, which are read beside a model's inputs and targets."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import pandas as pd

from whyso.io.frame_parser import parse_frame
from whyso.io.model_columns import NUMBER_SCHEMA
from whyso.io.source import RowBatch
from whyso.io.table_file import TableFile

_WEIGHT_OPTIONS = {"data": "--weights", "holdout": "--holdout-weights"}


def require_valid_weights(weights: pd.Series, file: TableFile, batch: RowBatch) -> None:
    """Raise ValueError, which names the row, if a weight of `batch` is missing or negative."""
    if (is_invalid := ~(weights >= 0).to_numpy(bool, na_value=False)).any():
        row_number = batch.row_numbers[is_invalid][0]
        raise ValueError(f"{file.path}, row {row_number:,}: the weight is missing or negative.")


class SideColumns:
    """The columns to read, and their values by sample ("data", "holdout") once they are parsed."""

    def __init__(
        self,
        by: Sequence[str] = (),
        weights: str | None = None,
        holdout_weights: str | None = None,
        protected: Mapping[str, str] | None = None,
    ) -> None:
        self._protected_options = dict(protected or {})  # the option that names each column
        self.protected: dict[str, pd.DataFrame] = {}
        self._by, self._weight_names = by, {"data": weights, "holdout": holdout_weights}
        self.weights: dict[str, pd.Series] = {}
        self.groups: dict[str, pd.DataFrame] = {}

    def require_columns(self, file: TableFile, sample: str) -> list[str]:
        """Return the file's spellings of the sample's columns; ValueError if one is absent."""
        groups = *self._match_groups(file).values(), *self._match_protected(file).values()
        return [*self.require_weight_columns(file, sample), *groups]

    def require_weight_columns(self, file: TableFile, sample: str) -> list[str]:
        """Return the file's spelling of the sample's weight column, or nothing."""
        return list(self._match_weights(file, sample).values())

    def parse_columns(self, file: TableFile, batch: RowBatch, sample: str) -> None:
        """Store the sample's values from `batch`, which has the columns of `require_columns`."""
        if names := self._match_weights(file, sample):
            weights = parse_frame(file, batch, names, dict.fromkeys(names, NUMBER_SCHEMA)).iloc[
                :, 0
            ]
            require_valid_weights(weights, file, batch)
            self.weights[sample] = weights
        if names := self._match_groups(file):
            self.groups[sample] = parse_frame(file, batch, names, {})
        if names := self._match_protected(file):
            self.protected[sample] = parse_frame(file, batch, names, {})

    def _match_weights(self, file: TableFile, sample: str) -> dict[Hashable, str]:
        name, option = self._weight_names[sample], _WEIGHT_OPTIONS[sample]
        if name is None and (data_name := self._weight_names["data"]) is not None:
            name = file.find_column(data_name)  # the holdout's default
        return {} if not name else {option: file.require_column(name, option)}

    def _match_protected(self, file: TableFile) -> dict[Hashable, str]:
        options = self._protected_options.items()
        return {name: file.require_column(name, option) for name, option in options}

    def _match_groups(self, file: TableFile) -> dict[Hashable, str]:
        return {name: file.require_column(name, "--by") for name in self._by}
