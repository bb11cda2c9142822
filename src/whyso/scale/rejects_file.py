"""The file that lists the rejected rows with their causes."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from whyso.io.source import RowBatch
from whyso.io.table_file import TableFile
from whyso.io.writing import write_tables
from whyso.scale.frames import reserve_name


class RejectedRows:
    """Collects rejected rows of `file` in `spool`, a temporary file, so that memory is bounded."""

    def __init__(self, file: TableFile, spool: IO[bytes]) -> None:
        self._file, self._spool, self._table_count = file, spool, 0
        self._pending: list[pa.Table] = []  # of the current batch
        self._row_name = ""
        self.row_count = 0

    def add_rows(self, batch: RowBatch, index: pd.Index, causes: Mapping[int, str]) -> None:
        """Record the rows whose indices in `batch` are the keys of `causes`, if there are any.

        `index` has the number of each row of `batch`, which counts the file's rows from 0.
        """
        indices = np.fromiter(causes, np.int64)
        rows = batch.take_rows(indices)
        names = [name for name in self._file.column_names if name in rows.table.column_names]
        columns = {name: self._file.read_ids(rows, name) for name in names}
        used_names = set(names)
        self._row_name = reserve_name("row", used_names)
        columns[self._row_name] = index.to_numpy()[indices]
        columns[reserve_name("file_row", used_names)] = rows.row_numbers
        columns[reserve_name("cause", used_names)] = pa.array(list(causes.values()), pa.string())
        if (lines := self._file.source.read_malformed_lines(rows)) is not None:
            columns[reserve_name("line", used_names)] = lines
        self._pending.append(pa.table(columns))
        self.row_count += len(rows)

    def finish_batch(self) -> None:
        """Spool the current batch's rows, in the file's order."""
        table, self._pending = pa.concat_tables(self._pending).sort_by(self._row_name), []
        if len(table) or not self._table_count:
            with pa.ipc.new_stream(self._spool, table.schema) as writer:
                writer.write_table(table)
            self._table_count += 1

    def write_file(self, destination: Path) -> None:
        """Write the rows atomically; only their header if there are none."""
        self._spool.seek(0)
        tables = (pa.ipc.open_stream(self._spool).read_all() for _ in range(self._table_count))
        write_tables(destination, tables)
