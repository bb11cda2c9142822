"""Feather files, Parquet files, and directories of Parquet files as Spark and Dask write them."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from whyso.io.arrow_arrays import TEXT_TYPES
from whyso.io.layout import require_unique_names
from whyso.io.source import RowBatch, TableSource
from whyso.text.format import format_list

CHUNK_VALUE_COUNT = 2**21

# What marks the root of a table whose files keep deleted and replaced rows.
_TABLE_MARKERS = {
    "_delta_log": "a Delta",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json": "an Iceberg",
}
_INTEGER = re.compile(r"0|-?[1-9]\d{0,8}")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_SAVED_INDEX = re.compile("__index_level_|__null_dask_index__")
_ENCODED_TEXT = pa.dictionary(pa.int32(), pa.string())


class _ArrowSource(TableSource):
    is_typed = True

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path, self._schema = path, schema
        self.column_names = tuple(name for name in schema.names if not _SAVED_INDEX.match(name))
        self.categorical_names = tuple(f.name for f in schema if pa.types.is_dictionary(f.type))

    def _build_chunk_schema(self, names: Sequence[str]) -> pa.Schema:
        """Return the schema of the columns `names`, with text dictionary-encoded."""
        return pa.schema({name: _to_encoded_type(self._schema.field(name).type) for name in names})


class FeatherSource(_ArrowSource):
    def __init__(self, path: Path) -> None:
        with _translate_errors(path, "Feather"), pa.OSFile(str(path)) as file:
            super().__init__(path, pa.ipc.open_file(file).schema)
        require_unique_names(self._schema.names, path)

    def iterate_chunks(self, names: Sequence[str]) -> Generator[RowBatch]:
        schema = self._build_chunk_schema(names)
        size, row_count = max(CHUNK_VALUE_COUNT // len(names), 1), 0
        with _translate_errors(self.path, "Feather"), pa.OSFile(str(self.path)) as file:
            reader = pa.ipc.open_file(file)
            for index in range(reader.num_record_batches):
                batch = reader.get_batch(index).select(names)
                batch.validate(full=True)  # the format has no checksums, and the reader no checks
                self.fraction_read = (index + 1) / reader.num_record_batches
                for start in range(0, len(batch), size):
                    table = _build_chunk(batch[start : start + size].columns, schema)
                    yield RowBatch(table, np.arange(len(table)) + row_count + 1)
                    row_count += len(table)


class ParquetSource(_ArrowSource):
    def __init__(self, path: Path) -> None:
        self._keys_by_file = _list_files(path) if path.is_dir() else {path: {}}
        _reject_versioned_table(path, {part.resolve().parent for part in self._keys_by_file})
        schemas, self._row_count = {}, 0
        for part in self._keys_by_file:
            with _translate_errors(part, "Parquet"), pq.ParquetFile(part) as file:
                schemas[part] = file.schema_arrow
                self._row_count += file.metadata.num_rows
            require_unique_names(schemas[part].names, part)
        schema = _unify_schemas(schemas, path)
        self._stored_names = set(schema.names)
        for name in dict.fromkeys(name for keys in self._keys_by_file.values() for name in keys):
            if name not in self._stored_names:
                values = {keys.get(name) for keys in self._keys_by_file.values()}
                is_integer = all(value is None or _INTEGER.fullmatch(value) for value in values)
                schema = schema.append(pa.field(name, pa.int32() if is_integer else pa.string()))
        super().__init__(path, schema)

    def iterate_chunks(self, names: Sequence[str]) -> Generator[RowBatch]:
        # Labels stay encoded as they are stored, and a large row group is never held in full.
        schema = self._build_chunk_schema(names)
        stored = [name for name in names if name in self._stored_names]
        text_names = [name for name in stored if schema.field(name).type == _ENCODED_TEXT]
        options = {"read_dictionary": text_names, "pre_buffer": False, "buffer_size": 2**16}
        size, row_count = max(CHUNK_VALUE_COUNT // len(names), 1), 0
        for part, keys in self._keys_by_file.items():
            with _translate_errors(part, "Parquet"), pq.ParquetFile(part, **options) as file:
                for batch in file.iter_batches(size, columns=stored, use_threads=False):
                    row_numbers = np.arange(len(batch)) + row_count + 1
                    row_count += len(batch)
                    self.fraction_read = row_count / self._row_count
                    columns = [
                        batch[name] if name in stored else pa.repeat(keys.get(name), len(batch))
                        for name in names
                    ]
                    yield RowBatch(_build_chunk(columns, schema), row_numbers)


def _build_chunk(columns: Sequence[pa.Array], schema: pa.Schema) -> pa.Table:
    """Return the table of `columns`, cast to `schema`."""
    # Arrow cannot cast string views to a dictionary, nor can its older releases cast plain strings.
    encoded = [
        column.cast(pa.string()).dictionary_encode()
        if field.type == _ENCODED_TEXT and not pa.types.is_dictionary(column.type)
        else column
        for column, field in zip(columns, schema, strict=True)
    ]
    return pa.table(encoded, names=schema.names).cast(schema)


def _to_encoded_type(data_type: pa.DataType) -> pa.DataType:
    is_encoded = pa.types.is_dictionary(data_type)
    if (data_type.value_type if is_encoded else data_type) in TEXT_TYPES:
        return _ENCODED_TEXT
    # Together, the files may have more labels than the index type of each can number.
    return pa.dictionary(pa.int32(), data_type.value_type) if is_encoded else data_type


def _list_files(directory: Path) -> dict[Path, dict[str, str | None]]:
    """Return each file's partition keys, with part.2 ordered before part.10."""
    from pyarrow import dataset

    _reject_versioned_table(directory, [directory])
    with _translate_errors(directory, "Parquet"):
        names = dataset.dataset(str(directory), format="parquet").files
    if not names:
        raise ValueError(f"{directory} is a directory without Parquet files. Name a file.")
    names = sorted(names, key=lambda name: re.sub(r"\d+", lambda match: match[0].zfill(20), name))
    return {path: _parse_partition_keys(path.relative_to(directory)) for path in map(Path, names)}


def _parse_partition_keys(relative_path: Path) -> dict[str, str | None]:
    """Return the text of each directory such as year=2024. Arrow would turn the id 007 into 7."""
    pairs = (map(unquote, name.split("=", 1)) for name in relative_path.parent.parts if "=" in name)
    return {name: None if text == _NULL_PARTITION else text for name, text in pairs}


def _reject_versioned_table(path: Path, directories: Iterable[Path]) -> None:
    """Raise ValueError if any of `directories` lies in a Delta, Hudi or Iceberg table."""
    resolved = map(Path.resolve, directories)
    for directory in {ancestor for start in resolved for ancestor in (start, *start.parents)}:
        for pattern, table_format in _TABLE_MARKERS.items():
            with suppress(OSError):  # a parent directory need not be readable
                if any(directory.glob(pattern)):
                    raise ValueError(
                        f"{path} has files of {table_format} table ({directory}), which keep "
                        "deleted and replaced rows. Export the table or its partition."
                    )


def _unify_schemas(schemas: dict[Path, pa.Schema], path: Path) -> pa.Schema:
    (first, first_schema), *others = schemas.items()
    for part, schema in others:
        difference = set(first_schema.names) ^ set(schema.names)
        if names := sorted(name for name in difference if not _SAVED_INDEX.match(name)):
            raise ValueError(
                f"Only one of {first} and {part} has {format_list(names)}. Give every file in the "
                "directory the same columns."
            )
    try:
        return pa.unify_schemas(list(schemas.values()), promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"The files in {path} differ in a column's type: {error}") from error


@contextmanager
def _translate_errors(path: Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, OSError) as error:
        raise ValueError(f"{path} is not {format_name}, or is truncated: {error}") from error
