"""The targets that a leak could predict, and the rows on which to search for one."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from whyso.audit.finding import CheckNotApplicable
from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.table import Table
from whyso.evaluation.predictions import get_target_classes
from whyso.models.context import Context
from whyso.stats.association import BinnedColumn, bin_column
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_value

MAX_ROWS, MAX_COLUMNS, MAX_VALUE_COUNT = 8_000, 2_000, 4_000_000
MAX_TARGETS, MAX_CLASSES = 5, 20
MIN_CLASS_ROWS, MIN_ROWS = 20, 50
MIN_LEVEL_ROWS = 20  # rarer levels are pooled, so that an identifier cannot memorise outcomes
MAX_PARTITIONS, MIN_PARTITION_DIFFERENCE = 3, 0.1
MIN_MODE_FRACTION = 0.2  # from which a continuous target's mode, such as no loss, is a class too
MAX_DISCRETE_VALUES = 10  # up to which each value of a numeric target, such as a rating, is one


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in a seeded order, with one target."""

    rows: Table
    target: Hashable
    outcomes: Array  # indices into `classes`, or continuous values if that is None
    classes: tuple[Hashable, ...] | None

    def __len__(self) -> int:
        return len(self.outcomes)

    @cached_property
    def fold_mask(self) -> Bools:
        """The first of two stratified folds."""
        mask = np.zeros(len(self), bool)
        order = np.argsort(self.outcomes, kind="stable") if self.classes else np.arange(len(self))
        mask[order[::2]] = True
        return mask

    @cached_property
    def encoded_outcomes(self) -> Floats:
        """Rows × codes: the outcome's rank, or an indicator of each class."""
        if self.classes is None:
            return compute_ranks(self.outcomes)[:, np.newaxis]
        indicators = np.eye(len(self.classes))[self.outcomes]
        return np.asarray(indicators[:, 1:] if len(self.classes) == 2 else indicators)

    @property
    def numeric_outcomes(self) -> Floats:
        """The target of a linear fit: the continuous value, or one class's indicator."""
        return self.encoded_outcomes[:, 0] if self.classes else self.outcomes

    @cached_property
    def binned(self) -> list[BinnedColumn]:
        weights = np.ones(len(self))
        columns = map(self.rows.get_column, range(len(self.rows.names)))
        return [bin_column(column, weights, min_level_rows=MIN_LEVEL_ROWS) for column in columns]

    @cached_property
    def varying_indices(self) -> list[int]:
        return [index for index, column in enumerate(self.binned) if len(column.bin_weights) > 1]

    def get_numbers(self, column_index: int) -> Floats | None:
        """Return a column's numbers, or its dates in days, with NaN if missing; None for levels."""
        column = self.rows.get_column(column_index)
        if column.kind == "category":
            return None
        if column.kind == "date":
            return np.asarray((column.values - np.datetime64(0, "s")) / np.timedelta64(1, "D"))
        return np.clip(column.values, -1e30, 1e30)

    def get_filled_mask(self, column_index: int) -> Bools:
        """Return which rows differ from the column's mode, which may be the missing value."""
        codes, _ = pd.factorize(self.rows.get_column(column_index).values, use_na_sentinel=False)
        return np.asarray(codes != np.bincount(codes).argmax())


def compute_ranks(values: Floats) -> Floats:
    """Return percentile ranks from 0 to 1, and NaN where a value is missing."""
    return np.asarray(pd.Series(values).rank(pct=True))


def select_searched_columns(context: Context) -> Ints:
    """Return up to `MAX_COLUMNS` sorted column indices. Those that the model uses have priority."""
    is_unused = ~np.isin(np.arange(len(context.reference.names)), context.model.get_used_columns())
    return np.sort(np.argsort(is_unused, kind="stable")[:MAX_COLUMNS])


def iter_samples(context: Context, columns: Ints) -> Iterator[Sample]:
    """Yield the samples of each explained target; from the holdout if `data` has no outcomes."""
    if context.target is not None:
        table, targets, has_weight = context.reference, context.target, context.weights > 0
    elif context.holdout is not None:
        (table, targets, _), has_weight = context.holdout, context.holdout.weights > 0
    else:
        message = "There are no outcomes for a feature to give away. Pass a target."
        raise CheckNotApplicable("no_outcomes", message)
    outputs, max_rows = context.model.outputs, min(MAX_ROWS, MAX_VALUE_COUNT // len(columns))
    has_output_targets = targets.shape[1] == outputs.response_count
    order = context.create_rng("leakage").permutation(np.flatnonzero(has_weight))
    target_indices = outputs.response_indices if has_output_targets else range(targets.shape[1])
    for k in target_indices[:MAX_TARGETS]:
        target = targets.iloc[:, k]
        known = order[target.notna().to_numpy()[order]]
        for indices, outcomes, classes in _encode_target(context, target.iloc[known], max_rows):
            rows = table.take(known[indices]).select(columns)
            yield (sample := Sample(rows, target.name, outcomes, classes))
            yield from _merge_classes(sample)


def _merge_classes(sample: Sample) -> Iterator[Sample]:
    """Yield samples of two sets of classes, split where some column's mean rank differs most.

    A leak can mark several classes, such as two statuses of default, and so no one of them alone.
    """
    if sample.classes is None or len(sample.classes) < 3:
        return
    class_sizes, differences = np.bincount(sample.outcomes), dict[tuple[bool, ...], float]()
    for index in sample.varying_indices:
        ranks = compute_ranks(sample.binned[index].bin_indices.astype(float))
        for values in (ranks, sample.get_filled_mask(index)):
            means = np.bincount(sample.outcomes, values) / class_sizes
            steps = np.diff(ordered := np.sort(means))
            is_above = means > ordered[steps.argmax()]
            partition = tuple((is_above != is_above[0]).tolist())
            differences[partition] = max(differences.get(partition, 0.0), float(steps.max()))
    for partition in sorted(differences, key=lambda key: -differences[key])[:MAX_PARTITIONS]:
        if differences[partition] >= MIN_PARTITION_DIFFERENCE:
            labels = np.array(list(map(format_value, sample.classes)))
            sides = np.array(partition, np.intp)
            classes = tuple(" or ".join(labels[sides == side]) for side in (0, 1))
            yield replace(sample, outcomes=sides[sample.outcomes], classes=classes)


def _encode_target(
    context: Context, target: pd.Series, max_rows: int
) -> Iterator[tuple[Ints, Array, tuple[Hashable, ...] | None]]:
    """Yield row indices with `Sample.outcomes` and `classes`, for each encoding that applies."""
    is_continuous = get_target_classes(context) is None and pd.api.types.is_numeric_dtype(target)
    if is_continuous and target.nunique() > 2:
        values = target.to_numpy(np.float64)
        indices = np.flatnonzero(np.isfinite(values))[:max_rows]
        if len(indices) >= MIN_ROWS and np.ptp(values[indices]):
            yield indices, values[indices], None
        if (labels := _classify_values(context, values)) is not None:
            yield from _encode_classes(pd.Series(labels), max_rows)
        if target.nunique() > MAX_DISCRETE_VALUES:
            return
    yield from _encode_classes(target, max_rows)


def _encode_classes(
    target: pd.Series, max_rows: int
) -> Iterator[tuple[Ints, Array, tuple[Hashable, ...]]]:
    """Yield the encoding of `target` as classes, if two of them have `MIN_CLASS_ROWS`."""
    codes, classes = pd.factorize(target)
    counts = np.bincount(codes)
    kept = rank_descending(counts)[:MAX_CLASSES]
    kept = kept[counts[kept] >= MIN_CLASS_ROWS]
    if len(kept) >= 2:
        # Every score is a fraction of one class, so a rare class can keep all of its rows.
        class_rows = [np.flatnonzero(codes == code)[: max_rows // len(kept)] for code in kept]
        outcomes = np.repeat(np.arange(len(kept)), [len(rows) for rows in class_rows])
        order = np.argsort(indices := np.concatenate(class_rows))
        yield indices[order], outcomes[order], tuple(classes[kept].tolist())


def _classify_values(context: Context, values: Floats) -> Array | None:
    """Return each outcome's label, if censoring or a common mode gives two classes."""
    if context.task is not None and context.task.name == "survival" and values.min() < 0:
        return np.where(values > 0, "an event", "censored")
    fractions = pd.Series(values).value_counts(normalize=True)
    if fractions.iloc[0] < MIN_MODE_FRACTION:
        return None
    label = format_value(mode := float(fractions.index[0]))
    return np.where(values == mode, label, f"other than {label}")
