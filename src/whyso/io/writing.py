"""Writing a table atomically, in batches, to Parquet, CSV or JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv as arrow_csv

from whyso.io.arrow_arrays import is_text
from whyso.io.arrow_versions import open_descriptor
from whyso.io.atomic_write import open_atomically

EXTENSIONS = (".parquet", ".csv", ".csv.gz", ".tsv", ".json", ".jsonl")
METADATA_VERSION = 1
JSON_BATCH_ROWS = 4096  # converted to Python objects at a time

_FORMULA = r"^(\s*[-=+@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|[\t\r\n])"  # full-width signs too
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?([eE][-+]?\d+)?$"


def write_tables(
    destination: Path,
    tables: Iterator[pa.Table],
    metadata: Mapping[str, object] | None = None,
    in_background: bool = False,
) -> None:
    """Write one or more tables with the same columns as one file.

    Parquet also stores `metadata`, as it stands after the first table is computed. With
    `in_background`, another thread writes each Parquet table while the next one is computed.
    """
    extension = get_extension(destination)
    first = next(tables)
    # Before pandas 3, a text column without values has no type.
    fields = [f.with_type(pa.string()) if f.type == pa.null() else f for f in first.schema]
    document = {"version": METADATA_VERSION, **(metadata or {})}
    schema = pa.schema(fields, {"whyso": json.dumps(document)})
    tables = (t if t.schema.equals(schema) else t.cast(schema) for t in chain([first], tables))
    del first
    with open_atomically(destination) as file:
        if extension == ".parquet":
            _write_parquet(file, schema, tables, in_background)
        elif extension in (".json", ".jsonl"):
            _write_json(file, tables, as_lines=extension == ".jsonl")
        else:
            _write_delimited(file, tables, extension)


def get_extension(destination: Path) -> str:
    """Return the one of `EXTENSIONS` that `destination` has, or raise ValueError."""
    for extension in EXTENSIONS:
        if destination.name.lower().endswith(extension):
            return extension
    raise ValueError(
        f"Cannot write {destination}: its extension must be {' or '.join(EXTENSIONS)}."
    )


def _write_parquet(
    file: IO[bytes], schema: pa.Schema, tables: Iterator[pa.Table], in_background: bool
) -> None:
    # Encoding or compressing floats takes about as long as computing them, and saves little.
    encoded = [field.name for field in schema if not pa.types.is_floating(field.type)]
    compression = {name: "snappy" if name in encoded else "none" for name in schema.names}
    options = {"use_dictionary": encoded, "write_statistics": encoded, "compression": compression}
    with (
        open_descriptor(file, "wb") as stream,
        pq.ParquetWriter(stream, schema, **options) as writer,
        ThreadPoolExecutor(1) as executor,  # it starts its thread at the first task
    ):
        pending: Future[None] | None = None
        for table in filter(len, tables):
            if pending:
                pending.result()
            if in_background:
                pending = executor.submit(writer.write_table, table)
            else:
                writer.write_table(table)
        if pending:
            pending.result()


def _write_delimited(file: IO[bytes], tables: Iterator[pa.Table], extension: str) -> None:
    separator = "\t" if extension == ".tsv" else ","
    compression = "gzip" if extension == ".csv.gz" else None
    with pa.output_stream(open_descriptor(file, "wb"), compression) as stream:
        for index, table in enumerate(tables):
            names = _escape_formulas(pa.array(table.column_names)).to_pylist()
            columns = [_escape_formulas(c) if is_text(c) else c for c in table.columns]
            options = arrow_csv.WriteOptions(include_header=index == 0, delimiter=separator)
            arrow_csv.write_csv(pa.table(columns, names=names), stream, options)


def _escape_formulas(column: pa.Array) -> pa.Array:
    """Return strings with an apostrophe before each that a spreadsheet would run as a formula."""
    text = column.cast(pa.string())
    is_number = pc.match_substring_regex(text, _NEGATIVE_NUMBER)
    is_formula = pc.and_not(pc.match_substring_regex(text, _FORMULA), is_number)
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)


def _write_json(file: IO[bytes], tables: Iterator[pa.Table], as_lines: bool) -> None:
    """Write one record for each row, as JSON Lines or as a list."""
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str).encode
    opening, separator, closing = ("", "\n", "\n") if as_lines else ("[\n", ",\n", "\n]\n")
    file.write(opening.encode())
    prefix = ""
    for table in tables:
        for batch in filter(len, _replace_nonfinite(table).to_batches(JSON_BATCH_ROWS)):
            file.write((prefix + separator.join(map(encode, batch.to_pylist()))).encode())
            prefix = separator
    file.write(closing.encode() if prefix or opening else b"")


def _replace_nonfinite(table: pa.Table) -> pa.Table:
    """Return `table` with null for NaN and infinity, which JSON lacks."""
    columns = [
        pc.if_else(pc.is_finite(c), c, None) if pa.types.is_floating(c.type) else c
        for c in table.columns
    ]
    return pa.table(columns, names=table.column_names)
