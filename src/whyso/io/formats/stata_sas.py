"""Stata and SAS files."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whyso.io.read_options import ReadOptions
from whyso.io.source import RowBatch, TableSource

READER_BY_SUFFIX = {".dta": "read_dta", ".sas7bdat": "read_sas7bdat", ".xpt": "read_xport"}


class StataSasSource(TableSource):
    """Holds the file in memory. Value labels are the displayed form of their codes."""

    is_typed = True
    fraction_read = 1.0

    def __init__(self, path: Path, options: ReadOptions) -> None:
        import pyreadstat

        read_file = getattr(pyreadstat, READER_BY_SUFFIX[path.suffix.lower()])
        encoding = None if options.encoding == "utf-8" else options.encoding  # None: the file's
        try:
            frame, metadata = read_file(path, encoding=encoding)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            message = f"{path} is damaged, in another format, or needs --encoding: {error}."
            raise ValueError(message) from error
        table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
        self._table = table.replace_schema_metadata()
        self._value_labels = metadata.variable_value_labels
        self.path, self.column_names = path, tuple(table.column_names)

    def iterate_chunks(self, names: Sequence[str]) -> Generator[RowBatch]:
        yield RowBatch(self._table, np.arange(len(self._table)) + 1)

    def read_displayed_text(self, batch: RowBatch, name: str) -> pa.Array | None:
        if name not in self._value_labels:
            return None
        codes = batch.get_column(name)
        labels = pa.array(map(self._value_labels[name].get, codes.to_pylist()), pa.string())
        return pc.coalesce(labels, codes.cast(pa.string()))

    def is_displayed_as_labels(self, name: str) -> bool:
        if name not in self._value_labels:
            return False
        codes = self._table[name].drop_null().unique().to_pylist()
        return all(code in self._value_labels[name] for code in codes)
