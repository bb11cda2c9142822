"""Explaining a file of any length in batches, and writing the results to another file."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whyso.decisions.reasons.result import Reasons
from whyso.io.atomic_write import validate_output_path
from whyso.io.read_options import ReadOptions
from whyso.io.source import RowBatch
from whyso.io.table_file import TableFile
from whyso.io.writing import get_extension, write_tables
from whyso.runtime.threads import resolve_thread_count
from whyso.scale.file_explainer import DECLARED_ARGUMENTS, FileExplainer, create_file_explainer
from whyso.scale.frames import reserve_name
from whyso.scale.outputs import BatchOutput, OutputSpec, append_constants
from whyso.scale.rejects import drop_rows, explain_valid_rows
from whyso.scale.rejects_file import RejectedRows
from whyso.scale.row_source import RowSource, open_files
from whyso.text.format import format_count, join_words


@dataclass(frozen=True)
class OutputSummary:
    """What `explain_file` wrote. Its `str` is the summary that the command prints."""

    path: Path
    row_count: int  # that were read, rejected ones included
    declined_count: int | None  # None for Shapley values
    metadata: Mapping[str, Any]  # unit, exact, note and reference; Parquet stores a copy
    rejects_path: Path | None = None
    rejected_count: int = 0

    def __str__(self) -> str:
        explained_count = self.row_count - self.rejected_count
        metadata, rows = self.metadata, format_count(explained_count, "row")
        title = f"{'Exact' if metadata['exact'] else 'Sampled'} Shapley values of {rows}"
        if self.declined_count is not None:
            title = f"Reasons for {self.declined_count:,} declined of {rows}"
        lines = [f"{title}, in {metadata['unit']}.", f"Compared with {metadata['reference']}."]
        if metadata["note"]:
            lines.append(f"The model is explained as a black box, because {metadata['note']}.")
        if self.rejects_path is not None:
            counts = {"explained": explained_count}
            if self.declined_count is not None:
                approved_count = explained_count - self.declined_count
                counts = {"approved": approved_count, "declined": self.declined_count}
            counts["rejected"] = self.rejected_count
            parts = join_words([f"{count:,} {name}" for name, count in counts.items()])
            lines.append(f"Read {format_count(self.row_count, 'row')}: {parts}.")
        if self.rejects_path is not None and self.rejected_count:
            lines.append(f"Rejected rows: {self.rejects_path.absolute()}")
        return "\n".join([*lines, str(self.path.absolute())])


def explain_file(
    model: Any,
    data: str | PathLike[str],
    reference: str | PathLike[str] | None,
    out: str | PathLike[str],
    *,
    ids: str | Sequence[str] = (),
    reasons: bool = False,
    decisions: bool = False,
    rejects: str | PathLike[str] | None = None,
    reading: ReadOptions | None = None,
    baseline: bool = False,
    reference_rows: int | None = None,
    batch_rows: int | None = None,
    output: Hashable | None = None,
    groups: Mapping[Hashable, Sequence[Hashable]] | None = None,
    seed: int = 0,
    threads: int | None = None,
    **options: Any,
) -> OutputSummary:
    """Write the Shapley values, reasons or decision of each row of the file `data` to `out`.

    Rows are processed in batches, so memory does not grow with the length of `data`.

    Args:
        model: The fitted model or prediction function, as for `Explainer`; or an `Explainer`, such
            as a loaded bundle.
        data: The file to explain, or "-" for delimited text on standard input.
        reference: The file of background data that each row is compared with, or "-". None if
            `model` is an `Explainer`, which has its own.
        out: The file to write: `.parquet`, `.csv`, `.csv.gz`, `.tsv`, `.json` or `.jsonl`.
        ids: Columns of `data` to copy to the output.
        reasons: Write the reasons for each declined row instead of Shapley values.
        decisions: Write one line for each row, approved ones too, with its decision and reasons.
        rejects: A file for the rows that cannot be read or scored, with each one's cause. The
            other rows are then explained. By default such a row is an error.
        reading: A `whyso.io.ReadOptions`, for what cannot be inferred from the files.
        baseline: Accept a reference of fewer than 30 rows.
        reference_rows: The maximum number of reference rows. A longer file is sampled.
        batch_rows: The number of rows to explain at a time. No result depends on it.
        output: The class or target to explain, as for `Explainer`.
        groups: Columns to treat as one feature, as for `Explainer`.
        seed: The seed of the reference sample and of sampled values.
        threads: The number of threads that explain; one per core by default. With more than one,
            an additional thread writes Parquet output.
        options: Arguments of `Explainer.shap`, or with `reasons` or `decisions` those of
            `Explainer.reasons`, such as `policy`. Also `Explainer`'s arguments from `task` to
            `trust_inputs`; `predictions` then names a column, checked in each file that has it.

    Returns:
        A summary with `path`, `row_count` (of all rows read), `rejected_count`, `declined_count`
        (None for Shapley values) and `metadata` (the unit, whether values are exact, a description
        of the reference, and any policy and hashes).

    Example:
        >>> from whyso.io import ReadOptions
        >>> from whyso.scale.streaming import explain_file
        >>> X[:100].to_csv("rows.csv", sep=";", index=False)
        >>> reading = ReadOptions(separator=";")
        >>> explain_file(model, "rows.csv", "rows.csv", "out.parquet", reading=reading).row_count
        100
    """
    destination = validate_output_path(out, data, reference)
    stores_metadata = get_extension(destination) == ".parquet"
    rejects_path = (
        None if rejects is None else _validate_rejects(rejects, destination, data, reference)
    )
    file, reference_file = open_files(data, reference, reading, rejects is not None)
    ids = [ids] if isinstance(ids, str) else ids
    id_columns = {name: file.require_column(name, "--id") for name in ids}
    declared = {name: options.pop(name) for name in DECLARED_ARGUMENTS if name in options}
    spec = OutputSpec.from_flags(reasons, decisions, options)
    arguments = {"output": output, "groups": groups, "seed": seed, "threads": threads, **declared}
    setup = create_file_explainer(
        model, file, reference_file, list(id_columns.values()), reference_rows, baseline, arguments
    )
    source = RowSource(setup)
    batch_rows = source.resolve_batch_rows(batch_rows, counts_outputs=spec.kind == "values")

    run = _BatchRun(setup, source, file, spec, id_columns, rejects_path)
    tables = run.iterate_tables(batch_rows)
    constants = spec.list_checksums(setup.explainer)
    if (sample := setup.reference).is_partial and not stores_metadata:
        constants["_reference"] = (
            f"random {sample.row_count} of {sample.total_count} rows (seed {seed})"
        )
    with closing(tables):
        in_background = resolve_thread_count(threads) > 1
        completed = (append_constants(table, constants) for table in tables)
        write_tables(destination, completed, run.metadata, in_background)
    declined_count = None if spec.kind == "values" else run.declined_count
    row_count = run.explained_count + run.rejected_count
    fields = declined_count, run.metadata, rejects_path, run.rejected_count
    return OutputSummary(destination, row_count, *fields)


def _validate_rejects(
    rejects: str | PathLike[str], destination: Path, *inputs: str | PathLike[str] | None
) -> Path:
    path = validate_output_path(rejects, *inputs)
    get_extension(path)
    if path.resolve() == destination.resolve():
        raise ValueError(f"--rejects and --out are both {path}. Name two files.")
    return path


@dataclass
class _BatchRun:
    """Converts batches of input rows to output tables, and updates the counts and `metadata`."""

    setup: FileExplainer
    source: RowSource
    file: TableFile
    spec: OutputSpec
    id_columns: Mapping[str, str]  # from the user's spelling to the file's
    rejects_path: Path | None
    explained_count: int = 0
    declined_count: int = 0
    rejected_count: int = 0

    def __post_init__(self) -> None:
        self.metadata: dict[str, Any] = {"reference": self.setup.reference.describe_rows()}
        self.metadata |= self.spec.list_checksums(self.setup.explainer)
        if (policy := self.spec.get_policy(self.setup.explainer)) is not None:
            self.metadata["policy"] = policy.to_dict()

    def iterate_tables(self, batch_rows: int) -> Generator[pa.Table]:
        """Yield at least one table. The rejects file is written before the last step returns."""
        explainer, names, path = self.setup.explainer, list(self.id_columns), self.rejects_path
        with ExitStack() as stack:
            rejected = None
            if path is not None:
                # An error in the options must be raised before it is taken for an error in a row.
                template = self.spec.compute_template(explainer, names)
                spool = stack.enter_context(TemporaryFile(dir=path.resolve().parent))
                rejected = RejectedRows(self.file, spool)
            frames = self.source.iterate_frames(batch_rows, "Explaining", rejected)
            explain_rows = partial(self.spec.compute_batch, explainer, ids=names)
            for batch, frame in stack.enter_context(closing(frames)):
                if rejected is None:
                    output: BatchOutput | None = explain_rows(frame)
                else:
                    output, causes = explain_valid_rows(explain_rows, frame)
                    rejected.add_rows(batch, frame.index, causes)
                    rejected.finish_batch()
                    batch, frame = batch.drop_rows(causes), drop_rows(frame, causes)
                if output is not None:
                    self.explained_count += len(frame)
                    if isinstance(output.result, Reasons):
                        self.declined_count += int(output.result.declined.sum())
                else:  # every row of the batch was rejected
                    output = template._replace(table=template.table[:0], row_indices=None)
                is_exact = self.metadata.get("exact", True) and output.result.exact
                self.metadata.update(
                    unit=output.result.unit, note=output.result.note, exact=is_exact
                )
                yield self._prepend_ids(output, batch, frame.index)
            if path is not None and rejected is not None:
                rejected.write_file(path)
                self.rejected_count = rejected.row_count

    def _prepend_ids(self, output: BatchOutput, batch: RowBatch, index: pd.Index) -> pa.Table:
        # Ids bypass pandas, which turns long integers into floats if one is missing.
        columns = [self.file.read_ids(batch, name) for name in self.id_columns.values()]
        names = list(output.id_names)
        # Values otherwise have a line for each row, and so need no row number.
        if self.spec.kind != "values" or self.rejects_path is not None:
            name = "_row" if self.spec.kind == "values" else "row"
            names.append(reserve_name(name, {*names, *output.table.column_names}))
            columns.append(pa.array(index.to_numpy(np.int64)))
        if output.row_indices is not None:
            columns = [column.take(output.row_indices) for column in columns]
        return pa.table([*columns, *output.table.columns], [*names, *output.table.column_names])
