"""Extrapolation: partial dependence gives every row every value, even where no such row exists.

The joint histogram of a column with another shows how many of those synthetic rows fall in cells
that real rows leave almost empty.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.finding import CheckNotApplicable, Finding
from whyso.audit.phrases import quote_column
from whyso.data.arrays import Floats
from whyso.data.table import Column
from whyso.evaluation.association_sample import (
    estimate_association_interval,
    get_association_sample,
    select_association_columns,
)
from whyso.stats.association import BinnedColumn, bin_column
from whyso.stats.sampling import compute_effective_row_count

MIN_EXPECTED_ROWS = 5  # a smaller cell can be empty by chance
MIN_ROWS = 100
MAX_BINS, MAX_LEVELS = 12, 30
MAX_PAIRS = 20_000
ROWS_PER_PREDICTOR = 20

_NO_EXTRAPOLATION = (
    "In each curve tested, at most {max_fraction:percent} of the rows pair its value with another "
    "column's in a way that real rows hardly ever do."
)
_EXTRAPOLATION = (
    "For {features}, a curve that gives every row the same value (partial dependence) rests on "
    "rows unlike any in the data: {fraction:percent} of those behind the curve of {first} have a "
    "value that hardly ever goes with {constraint}. Read a curve built from small changes to real "
    "rows (ALE) instead."
)


@dataclass(frozen=True)
class _CurveSupport:
    column_index: int
    unsupported_fraction: float
    constraint_index: int | None  # the column that rules those rows out; None for several together
    pair: tuple[BinnedColumn, BinnedColumn]


def check_extrapolation(analysis: Analysis, thresholds: Thresholds) -> Finding:
    context, max_fraction = analysis.context, thresholds["max_unsupported_fraction"]
    names, (rows, weights) = context.reference.names, get_association_sample(context)
    row_count = compute_effective_row_count(weights)
    if len(names) < 2:
        message = "There is only one column, so its curve rests on real rows alone."
        raise CheckNotApplicable("one_feature", message)
    if round(row_count) < MIN_ROWS:
        template = "Telling which rows are unusual takes {min_rows} rows, not {rows:.0f}."
        raise CheckNotApplicable("too_few_rows", template, min_rows=MIN_ROWS, rows=row_count)
    measure = partial(_compute_unsupported_fraction, row_count, thresholds["empty_cell_ratio"])
    curves = _measure_support(analysis, row_count, measure, max_fraction)
    flagged = [curve for curve in curves if curve.unsupported_fraction > max_fraction]
    worst = max(curves, key=lambda curve: curve.unsupported_fraction, default=None)
    constraints = [curve.constraint_index for curve in flagged]
    parameters: dict[str, object] = {"max_fraction": max_fraction}
    if flagged:
        features, index = [quote_column(context, c.column_index) for c in flagged], constraints[0]
        parameters = {
            "features": features,
            "fraction": flagged[0].unsupported_fraction,
            "first": features[0],
            "constraint": "the other features" if index is None else quote_column(context, index),
        }
    return Finding(
        "warn" if flagged else "pass",
        _EXTRAPOLATION if flagged else _NO_EXTRAPOLATION,
        tuple(names[curve.column_index] for curve in flagged),
        "largest share of a curve's rows that are unlike the data",
        worst.unsupported_fraction if worst else 0.0,
        estimate_association_interval(context, worst.pair, measure) if worst else None,
        max_fraction,
        {
            "unlike": [curve.unsupported_fraction for curve in flagged],
            "given": [None if index is None else names[index] for index in constraints],
            "curves": len(curves),
            "rows": len(rows),
        },
        code="extrapolation" if flagged else "no_extrapolation",
        parameters=parameters,
    )


def _measure_support(
    analysis: Analysis,
    row_count: float,
    measure: Callable[[BinnedColumn, BinnedColumn, Floats], float],
    max_fraction: float,
) -> list[_CurveSupport]:
    """Return the support of each contributing column's curve, the most important first."""
    context, importance = analysis.context, analysis.relative_importance
    rows, weights = get_association_sample(context)
    columns = select_association_columns(context, importance).tolist()
    bin_count = min(int(np.sqrt(row_count / (2 * MIN_EXPECTED_ROWS))), MAX_BINS)
    binned = [bin_column(rows.get_column(j), weights, bin_count, MAX_LEVELS) for j in columns]
    column_importance = importance[context.features.column_to_feature[columns]]
    contributing_count = int(np.count_nonzero(column_importance))
    predicted = _predict_ranks(binned[: int(row_count) // ROWS_PER_PREDICTOR], weights)
    curves = []
    for index, column in enumerate(binned[: min(contributing_count, MAX_PAIRS // len(columns))]):
        others: list[tuple[int | None, BinnedColumn]] = [
            (j, other) for j, other in zip(columns, binned, strict=True) if other is not column
        ]
        if index < len(predicted) and column.ordered_count:
            prediction = Column("", "number", predicted[index])
            others.append((None, bin_column(prediction, weights, bin_count)))
        fractions = [measure(column, other, weights) for _, other in others]
        # One column is the simpler cause, so it is named wherever it is enough.
        if max(fractions[: len(columns) - 1], default=0.0) > max_fraction:
            del fractions[len(columns) - 1 :]
        if fractions:
            constraint, other = others[int(np.argmax(fractions))]
            support = _CurveSupport(columns[index], max(fractions), constraint, (column, other))
            curves.append(support)
    return curves


def _compute_unsupported_fraction(
    row_count: float, empty_ratio: float, first: BinnedColumn, second: BinnedColumn, weights: Floats
) -> float:
    """Return the mass that independent columns would put in cells that are almost empty."""
    expected = np.outer(first.bin_weights, second.bin_weights)
    is_empty = first.compute_crosstab(second, weights) <= empty_ratio * expected
    return float(expected[is_empty & (expected * row_count >= MIN_EXPECTED_ROWS)].sum())


def _predict_ranks(binned: list[BinnedColumn], weights: Floats) -> Floats:
    """Return the least-squares fit of each column's ranks on all the others' (columns × rows)."""
    ranks = np.array([column.ranks[column.bin_indices] for column in binned])
    precision = np.linalg.inv((ranks * weights) @ ranks.T + 1e-3 * np.eye(len(ranks)))
    slopes = -precision / np.diag(precision)[:, np.newaxis]
    np.fill_diagonal(slopes, 0.0)
    return np.asarray(slopes @ ranks)


CHECK = Check(
    "extrapolation",
    "Which curves rest on rows unlike any in the data?",
    check_extrapolation,
    thresholds={
        "max_unsupported_fraction": Threshold(0.25, "Share of a curve's rows in empty cells", 0, 1),
        "empty_cell_ratio": Threshold(0.1, "Real rows over the curve's, in an empty cell", 0, 1),
    },
    kind="note",
    summary="It is hard to separate {features} from related features.",
    trust_text=True,
)
