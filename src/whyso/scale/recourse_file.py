"""Finding recourse for a file of any length in batches, and writing it to another file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from whyso.decisions.recourse.compute import MAX_DECLINED_ROWS
from whyso.decisions.recourse.result import CAVEAT
from whyso.io.names import match_label
from whyso.io.read_options import ReadOptions
from whyso.io.writing import get_extension, write_tables
from whyso.scale.file_explainer import create_file_explainer
from whyso.scale.frames import reserve_name
from whyso.scale.row_source import RowSource, open_files
from whyso.text.format import format_count

_ROW_FLAGS = "declined", "found", "optimal", "infeasible"  # attributes of `Recourse`


@dataclass(frozen=True)
class RecourseSummary:
    """What `write_recourse_file` wrote. Its `str` is the summary that the command prints."""

    path: Path
    reference: str  # a description of its rows
    row_count: int
    declined_count: int
    found_count: int  # the declined rows that have a suggestion
    optimal_count: int
    infeasible_count: int

    def __str__(self) -> str:
        undecided_count = self.declined_count - self.found_count - self.infeasible_count
        rows = format_count(self.row_count, "row")
        lines = [
            f"Recourse for {self.declined_count:,} declined of {rows}.",
            f"With a suggestion: {self.found_count:,}, of which {self.optimal_count:,} proved "
            "optimal.",
            f"Without: {self.infeasible_count:,} proved infeasible, {undecided_count:,} not "
            "proved.",
            f"Values come from {self.reference}.",
        ]
        return "\n".join([*lines, CAVEAT, str(self.path.absolute())])


def write_recourse_file(
    model: Any,
    data: Path,
    reference: Path | None,
    out: Path,
    changeable: Mapping[str, Any],
    search_options: Mapping[str, Any],
    *,
    reading: ReadOptions,
    ids: Sequence[str] = (),
    baseline: bool = False,
    reference_rows: int | None = None,
    **arguments: Any,
) -> RecourseSummary:
    """Write `Recourse.to_frame` for the rows of `data` to `out`, and return a summary.

    `search_options` are arguments of `Explainer.recourse`, and `arguments` those of `Explainer`.
    The others are as in `explain_file`.
    """
    get_extension(out)  # raises before any file is read
    file, reference_file = open_files(data, reference, reading)
    id_columns = {name: file.require_column(name, "--id") for name in ids}
    setup = create_file_explainer(
        model, file, reference_file, list(id_columns.values()), reference_rows, baseline, arguments
    )
    source, context, counts = RowSource(setup), setup.explainer._context, Counter[str]()
    names = dict.fromkeys([*context.reference.names, *context.features.names])
    constraints: dict[Hashable, Any] = {
        match_label(name, names, "--changeable"): spec for name, spec in changeable.items()
    }
    frames = source.iterate_frames(
        min(source.resolve_batch_rows(None), MAX_DECLINED_ROWS), "Reading"
    )

    def iterate_tables() -> Iterator[pa.Table]:
        for batch, frame in frames:
            result = setup.explainer.recourse(frame, changeable=constraints, **search_options)
            counts["rows"] += len(frame)
            for flag in _ROW_FLAGS:
                counts[flag] += int(getattr(result, flag).sum())
            flat = result.to_frame()
            row_indices = flat.pop("position").to_numpy()
            table = pa.Table.from_pandas(flat, preserve_index=False, nthreads=1)
            for index, (name, column) in enumerate(id_columns.items()):
                values = file.read_ids(batch, column).take(row_indices)
                table = table.add_column(index, reserve_name(name, set(table.column_names)), values)
            yield table

    description = setup.reference.describe_rows()
    with closing(frames):
        write_tables(out, iterate_tables(), {"reference": description})
    return RecourseSummary(out, description, counts["rows"], *(counts[flag] for flag in _ROW_FLAGS))
