"""Detecting drift in a file of any length, in batches."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd

from whyso.data.periods import Frequency
from whyso.decisions.policy import ReasonPolicy
from whyso.experiments.drift import Drift, create_drift
from whyso.io.columns.parser import NA_MARKERS
from whyso.io.frame_parser import FrameParser
from whyso.io.read_options import ReadOptions
from whyso.io.source import RowBatch
from whyso.io.table_file import TableFile
from whyso.models.building import validate_rows
from whyso.monitoring.accumulator import DriftAccumulator
from whyso.scale.file_explainer import create_file_explainer
from whyso.scale.row_source import RowSource, open_files
from whyso.scale.targets import pop_target, pop_weights

SERIAL_DATE_RANGE = 32_874, 54_789  # the years 1990 to 2049


def monitor_file(
    model: Any,
    data: str | PathLike[str],
    reference: str | PathLike[str] | None,
    *,
    target: str | Sequence[str] = (),
    period: str | None = None,
    holdout: str | PathLike[str] | None = None,
    weights: str | None = None,
    adverse: Hashable | None = None,
    cutoff: float | None = None,
    policy: ReasonPolicy | None = None,
    frequency: Frequency = "month",
    max_rows: int | None = None,
    reading: ReadOptions | None = None,
    baseline: bool = False,
    reference_rows: int | None = None,
    batch_rows: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Drift:
    """Detect drift in the rows of the file `data`, in memory that does not grow with its length.

    Args:
        model: The fitted model or prediction function; or an `Explainer`, such as a loaded bundle.
        data: The file of new rows, or "-" for delimited text on standard input.
        reference: The file that they are compared with; None for an `Explainer`.
        target: The column or columns of outcomes. An empty cell is an outcome that is not yet
            known. If the reference has them too, its performance is shown for comparison.
        period: The column of periods or dates.
        holdout: A file of rows and outcomes that the model never saw, to compare performance with.
        weights: The column of weights, which each of the files must have.
        adverse, cutoff, policy, frequency, max_rows: As in `Explainer.detect_drift`.
        reading, baseline, reference_rows, seed: As in `explain_file`. Unseen labels are accepted.
        batch_rows: The number of rows to read at a time. Up to rounding, no result depends on it.
        options: Further arguments of `Explainer`; `predictions` then names a column.

    Returns:
        The `Drift` that `Explainer.detect_drift` gives for the same rows.

    Example:
        >>> from whyso.scale.monitoring import monitor_file
        >>> X[:500].to_parquet("reference.parquet")
        >>> X[500:700].to_parquet("new.parquet")
        >>> monitor_file(model, "new.parquet", "reference.parquet").status
        'pass'
    """
    reading = reading or ReadOptions()
    file, reference_file = open_files(data, reference, reading)
    file.options = replace(file.options, allow_unseen=True)  # they are drift, and no error
    period_names = [] if period is None else [file.require_column(period, "--period")]
    weight_names = [] if weights is None else [file.require_column(weights, "--weights")]
    targets = [target] if isinstance(target, str) else list(target)
    setup = create_file_explainer(
        model,
        file,
        reference_file,
        [*period_names, *weight_names],
        reference_rows,
        baseline,
        {"seed": seed, **options},
        targets,
        None if holdout is None else TableFile(holdout, reading.to_second_file()),
        weights,
    )
    source = RowSource(setup)
    if setup.reference.is_partial:
        reading.on_warning(f"The reference is {setup.reference.describe_rows()}.")
    context = setup.explainer._context
    rule = setup.explainer._resolve_rule(policy, adverse, cutoff)
    accumulator = DriftAccumulator(
        context, rule, frequency=frequency, max_rows=max_rows, has_weights=weights is not None
    )
    read_periods = _create_period_reader(file, *period_names) if period_names else None
    batch_rows = source.resolve_batch_rows(batch_rows)
    with closing(source.iterate_frames(batch_rows, "Monitoring")) as frames:
        for batch, frame in frames:
            outcomes, periods = pop_target(frame), read_periods and read_periods(batch)
            row_weights = pop_weights(frame, file, batch)
            accumulator.add_rows(validate_rows(frame, context), outcomes, periods, row_weights)
    return create_drift(accumulator)


def _create_period_reader(file: TableFile, name: str) -> Callable[[RowBatch], pd.Series]:
    """Return a reader of dates or numbers if the first rows hold those, and else of labels."""
    head = file.read_head([name])
    parser = FrameParser(file.create_silent_view(), head, {name: name}, {})
    first = parser.parse_batch(head)[name]
    if first.dtype.kind in "iuf" and first.between(*SERIAL_DATE_RANGE).any():
        raise ValueError(
            f"{file.path}: --period {name!r} holds numbers such as {first.max():.0f}, which look "
            f"like a spreadsheet's serial dates. Format them as dates, or pass --text {name!r} if "
            "they are labels."
        )
    if first.dtype.kind in "Miuf" and first.notna().any():
        return lambda batch: parser.parse_batch(batch)[name]
    markers = list({"", *NA_MARKERS, *file.options.missing} - set(file.options.not_missing))

    def read_labels(batch: RowBatch) -> pd.Series:
        labels: pd.Series = file.read_ids(batch, name).to_pandas()
        return labels.mask(labels.isin(markers))

    return read_labels
