"""Finding the bin of each value of a column."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Floats
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.kernels.lookup import build_search_tree, fill_interval_bins
from whyso.models.lookup.spec import Binning, IntervalBinning, LevelBinning


class BinEncoder:
    """Applies one binning to its column of a model's inputs."""

    def __init__(self, binning: Binning) -> None:
        self._binning, self._special_bins = binning, binning.special_bins
        self._missing_bin, self._unknown_bin = binning.missing_bin, binning.unknown_bin
        if isinstance(binning, IntervalBinning):
            self._tree = build_search_tree(binning.cuts)

    def fill_bins(self, inputs: Table, out: Array) -> None:
        """Write each row's bin to `out` (uint32). Raise ValueError if the model rejects a value."""
        binning, index = self._binning, self._binning.input_index
        is_frame = isinstance(inputs, FrameTable)
        if isinstance(binning, IntervalBinning) and (
            not is_frame or _get_array(inputs, index).dtype.kind in "biuf"
        ):
            self._fill_number_bins(inputs.to_numbers([index])[0], out)
            return
        codes, values = _factorize_array(_get_array(inputs, index))
        if isinstance(binning, LevelBinning):
            bins = [
                self._special_bins.get(level, binning.level_bins.get(level, self._unknown_bin))
                for level in binning.to_levels(values)
            ]
        else:
            bins = self._parse_numbers(values)
        np.array([*bins, self._missing_bin], np.uint32).take(codes, out=out, mode="wrap")
        is_strict = isinstance(binning, IntervalBinning) and not binning.accepts_text
        if is_strict and (is_unknown := out == self._unknown_bin).any():
            raise ValueError(
                f"Column {inputs.names[index]!r} holds {values[codes[is_unknown][0]]!r}, but the "
                "model reads it as numbers. Pass the table in the form that it was fitted on."
            )

    def _fill_number_bins(self, numbers: Floats, out: Array) -> None:
        fill_interval_bins(numbers, self._tree, self._missing_bin, out)
        for value, special_bin in self._special_bins.items():
            if not isinstance(value, str):
                np.copyto(out, special_bin, where=numbers == value)

    def _parse_numbers(self, values: pd.Index) -> list[int]:
        """Return the interval bins of values of any type, such as numbers that are text."""
        numbers, other_bins = np.zeros(len(values)), {}
        for index, value in enumerate(values):
            try:
                numbers[index] = float(value)
            except (TypeError, ValueError):
                other_bins[index] = self._unknown_bin
            if value in self._special_bins:
                other_bins[index] = self._special_bins[value]
        bins = np.empty(len(values), np.uint32)
        self._fill_number_bins(numbers, bins)
        return [other_bins.get(index, number_bin) for index, number_bin in enumerate(bins.tolist())]


def _get_array(inputs: Table, index: int) -> Any:
    """Return a column in its own dtype, since a level's text may depend on that."""
    if isinstance(inputs, FrameTable):
        return inputs.arrays[index]
    return inputs.select([index]).to_pandas().to_numpy()[:, 0]


def _factorize_array(array: Any) -> tuple[Array, pd.Index]:
    """Return each value's index among the distinct values, or -1 if it is missing; and those."""
    if isinstance(array, pd.Categorical):
        levels = array.categories
        if levels.dtype == object:
            levels = pd.CategoricalIndex(levels, levels)
        return array.codes, levels
    codes, values = pd.factorize(array)
    return codes, pd.Index(values, tupleize_cols=False)
