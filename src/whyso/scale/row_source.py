"""A file's rows in batches, parsed like the reference of an Explainer."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from os import PathLike

import pandas as pd

from whyso.data.arguments import validate_integer
from whyso.io.frame_parser import CellParseError
from whyso.io.read_options import ReadOptions
from whyso.io.source import RowBatch
from whyso.io.table_file import TableFile
from whyso.models.building import validate_rows
from whyso.models.reconciliation import describe_mismatch, validate_predictions
from whyso.runtime.progress import Progress
from whyso.scale.file_explainer import FileExplainer, compute_max_rows
from whyso.scale.rejects import SCORING_CAUSE, find_rejection_causes
from whyso.scale.rejects_file import RejectedRows

BATCH_VALUE_COUNT = 2**21


def open_files(
    data: str | PathLike[str],
    reference: str | PathLike[str] | None,
    reading: ReadOptions | None,
    keeps_invalid_rows: bool = False,
) -> tuple[TableFile, TableFile | None]:
    """Return the two files, which are one object if the paths name one file."""
    file = reference_file = TableFile(data, reading, keeps_invalid_rows)
    if reference is None:
        file.validate_options()
        return file, None
    if not file.is_read_from(reference):
        reference_file = TableFile(reference, (reading or ReadOptions()).to_second_file())
    file.validate_options(reference_file)
    return file, reference_file


class RowSource:
    """Reads the inputs, the targets and the other columns that `setup` names in its file."""

    def __init__(self, setup: FileExplainer) -> None:
        self._explainer, self._file = setup.explainer, setup.columns.file
        self._other_names, self._prediction_name = setup.other_names, setup.prediction_name
        self._names = setup.targets.list_names(setup.columns)
        self._parser = setup.targets.create_parser(setup.columns, self._file.read_head(self._names))

    def resolve_batch_rows(self, batch_rows: int | None, counts_outputs: bool = True) -> int:
        """Return the validated `batch_rows`, or a default that follows the table's width."""
        if batch_rows is None:
            output_count = len(self._explainer._state.model.outputs) if counts_outputs else 1
            return compute_max_rows(BATCH_VALUE_COUNT // output_count, len(self._names))
        return validate_integer("batch_rows", batch_rows, 1)

    def iterate_frames(
        self, batch_rows: int, action: str, rejected: RejectedRows | None = None
    ) -> Generator[tuple[RowBatch, pd.DataFrame]]:
        """Yield each batch of the file, unparsed and parsed. `action` heads the progress bar.

        A frame's index counts the file's rows from 0. With `rejected`, a row that cannot be parsed
        or scored goes there and is no error, so a batch may be empty. The caller may reject more
        rows of the current batch.
        """
        file, row_count, fraction_reported = self._file, 0, 0.0
        batches = file.iterate_batches(
            list(dict.fromkeys([*self._names, *self._other_names])), batch_rows
        )
        with closing(batches), Progress(f"{action} {file.path.name}", 1.0) as progress:
            for batch in batches:
                index = pd.RangeIndex(row_count, row_count + len(batch))
                row_count += len(batch)
                if rejected is None:
                    frame = self._parser.parse_batch(batch).set_axis(index)
                else:
                    batch, frame = self._reject_rows(batch, index, rejected)
                if len(frame) and self._prediction_name is not None:
                    self._verify_predictions(frame, frame.pop(self._prediction_name))
                yield batch, frame
                progress.advance(file.source.fraction_read - fraction_reported)
                fraction_reported = file.source.fraction_read

    def _reject_rows(
        self, batch: RowBatch, index: pd.Index, rejected: RejectedRows
    ) -> tuple[RowBatch, pd.DataFrame]:
        """Move the invalid rows to `rejected`, and return the others, unparsed and parsed."""
        context, causes = self._explainer._context, self._file.source.find_invalid_rows(batch)

        def parse_valid_rows() -> tuple[RowBatch, pd.DataFrame]:
            rows = batch.drop_rows(causes)
            frame = self._parser.parse_batch(rows) if len(rows) else pd.DataFrame()
            return rows, frame.set_axis(index.delete(list(causes)))

        try:
            valid, frame = parse_valid_rows()
        except CellParseError:
            causes = self._parser.find_invalid_rows(batch) | causes
            valid, frame = parse_valid_rows()

        def score_rows(rows: pd.DataFrame) -> None:
            name = self._prediction_name
            table = validate_rows(rows if name is None else rows.drop(columns=name), context)
            context.model.predict(table, "all")
            if name is not None:
                validate_predictions(rows[name], table)

        if refused := find_rejection_causes(score_rows, frame, SCORING_CAUSE):
            causes |= {frame.index[k] - index[0]: cause for k, cause in refused.items()}
            valid, frame = parse_valid_rows()
        rejected.add_rows(batch, index, causes)
        return valid, frame

    def _verify_predictions(self, frame: pd.DataFrame, predictions: pd.Series) -> None:
        context = self._explainer._context
        rows = validate_rows(frame, context)
        if mismatch := describe_mismatch(
            context, rows, validate_predictions(predictions, rows), frame.index.to_numpy()
        ):
            raise ValueError(mismatch)
