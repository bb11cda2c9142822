"""LightGBM's input encoding: category codes, zeros and missing values."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whyso.data.array_table import DenseTable, SparseTable
from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.models.adapters.booster_input import UNSEEN_CODE, CategoryCoder, Labels
from whyso.models.adapters.column_lineage import Breakpoints
from whyso.text.format import format_list

ZERO_THRESHOLD = float(np.float32(1e-35))  # kZeroThreshold: magnitudes up to this are zero


@dataclass(frozen=True, eq=False)
class LightGBMCoder(CategoryCoder):
    """LightGBM stores the labels of its frame's category columns in order, without their names.

    It treats a new label as missing, which matters where an ordered category is split as a number.
    """

    stored: tuple[Labels, ...] | None

    def get_labels(self, table: FrameTable) -> Mapping[int, Labels] | None:
        if self.stored is None:
            return None
        if not self.stored:
            return {}
        dtypes = [array.dtype for array in table.arrays]
        indices = [j for j, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)]
        # String columns may replace categories. Object columns come last, as they may be numeric.
        if len(indices) < len(self.stored):
            indices = [j for j, dtype in enumerate(dtypes) if dtype.kind in "OU"]
        if len(indices) > len(self.stored):
            indices = [j for j in indices if dtypes[j] != np.object_]
        if len(indices) == len(self.stored):
            return dict(zip(indices, self.stored, strict=True))
        if not indices and not table.has_names:
            return None
        names = format_list(table.names[j] for j in indices) or "none"
        raise ValueError(
            f"The model was fitted on {len(self.stored)} columns of categories, which LightGBM "
            f"matches by position, but the table has {len(indices)} ({names}). Give the same "
            'columns as in training that dtype, with .astype("category").'
        )

    def encode_levels(self, table: FrameTable, j: int, levels: Labels, labels: Labels) -> Floats:
        codes = super().encode_levels(table, j, levels, labels)
        return np.where(codes == UNSEEN_CODE, np.nan, codes)


@dataclass(frozen=True, eq=False)
class LightGBMEncoder:
    """The input encoder of a converted model. Its arrays have one entry per encoded column."""

    coder: LightGBMCoder
    inputs: Ints
    is_category: Bools
    zero_is_missing: Bools

    def find_coded_inputs(self, table: Table) -> list[int]:
        return self.coder.find_coded_inputs(table)

    def list_breakpoints(self, column: int) -> Breakpoints:
        return (0.0,) if self.zero_is_missing[column] else ()

    def __call__(self, table: Table, columns: Ints) -> Floats:
        block = self.coder.encode_columns(table, self.inputs[columns])
        if isinstance(table, DenseTable) and table.matrix.dtype.kind != "f":
            block[:] = block.astype(np.float32)
        if not isinstance(table, SparseTable):
            block[_is_zero(block)] = 0.0
        for k in np.flatnonzero(self.zero_is_missing[columns]):
            block[k, _is_zero(block[k])] = np.nan
        for k in np.flatnonzero(self.is_category[columns]):
            np.trunc(block[k], out=block[k])
        return block


def _is_zero(values: Floats) -> Bools:
    return (values <= ZERO_THRESHOLD) & (values >= -ZERO_THRESHOLD)
