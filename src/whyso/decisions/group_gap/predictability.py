"""Joint proxies: how well the features together predict the group, on held-out rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
from threadpoolctl import threadpool_limits

from whyso.data.arrays import Bools, Floats, Ints
from whyso.decisions.group_gap.groups import Groups, Rates
from whyso.evaluation.row_splits import find_unit_ids
from whyso.models.context import Context
from whyso.runtime.progress import Progress
from whyso.stats.association import BinnedColumn, bin_column
from whyso.stats.metrics import compute_ranks
from whyso.stats.ranking import rank_descending

MIN_PREDICTED_ROWS = 20
MAX_COLUMNS, MAX_LEVELS = 100, 60
# Scaling the weights sets the L2 penalty, whose parameter was renamed in scikit-learn 1.10.
LINEAR_SCALE = 0.1


def compute_predictability(context: Context, groups: Groups, baseline: int, columns: Ints) -> Rates:
    """Return the cross-validated AUC with which `columns` tell each group from `baseline`.

    It is NaN for the baseline, for a group of under `MIN_PREDICTED_ROWS` rows, and without columns.
    """
    estimates = np.full((3, len(groups)), np.nan)
    is_large = groups.count_rows() >= MIN_PREDICTED_ROWS
    codes = np.flatnonzero(is_large).tolist()
    if not len(columns) or not is_large[baseline] or len(codes) < 2:
        return Rates(*estimates)
    rng = context.create_rng("predictability")
    row_indices, sample = groups.sample_rows(codes, rng)
    rows, unit_ids = context.reference.take(row_indices), find_unit_ids(context, row_indices)
    uniform = np.full(len(rows), 1 / len(rows))
    binned = [bin_column(rows.get_column(j), uniform, max_levels=MAX_LEVELS) for j in columns]
    is_first_fold = rng.permutation(unit_ids.max() + 1)[unit_ids] % 2 == 0
    with threadpool_limits(1), Progress("Joint proxies", len(codes) - 1) as progress:
        for code in sorted(set(codes) - {baseline}):
            indices, is_member, weights = sample.stack_pair(code, baseline)
            scores = _cross_predict(binned, indices, is_member, weights, is_first_fold[indices])
            if scores is not None:
                ranks = np.zeros(len(rows), np.intp)
                ranks[indices] = compute_ranks(scores)
                estimates[:, code] = astuple(
                    sample.compute_roc_area(ranks, code, baseline, unit_ids)
                )
            progress.advance(1)
    return Rates(*estimates)


def _cross_predict(
    binned: Sequence[BinnedColumn], indices: Ints, is_member: Bools, weights: Floats, fold: Bools
) -> Floats | None:
    """Return a score for each row at `indices`, from the other fold; None if one lacks a group.

    Logistic regression finds a signal that is spread over many columns, and boosted trees find
    interactions and non-monotone ones. The score is the sum of their log-odds.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression

    scores = np.zeros(len(indices))
    for is_training in fold, ~fold:
        labels = is_member[is_training]
        totals = np.bincount(labels, weights[is_training], 2)
        if not totals.all():
            return None
        minority_count = (totals**2 / np.bincount(labels, weights[is_training] ** 2)).min()  # Kish
        balanced = minority_count * weights[is_training] / totals[labels.astype(np.intp)]
        columns = _select_columns(binned, indices[is_training], np.where(labels, 1, -1) * balanced)
        bins = np.column_stack([column.bin_indices[indices] for column in columns])
        linear_inputs = np.hstack(list(map(_encode_linear, columns, bins.T)))
        trees = HistGradientBoostingClassifier(
            learning_rate=0.3,
            max_iter=int(np.clip(minority_count // 20, 3, 25)),
            max_leaf_nodes=8,
            l2_regularization=10.0,
            categorical_features=[not column.ordered_count for column in columns],
            early_stopping=False,
            random_state=0,
        )
        linear = LogisticRegression(tol=1e-3, max_iter=1000)
        for classifier, inputs, scale in (trees, bins, 1), (linear, linear_inputs, LINEAR_SCALE):
            classifier.fit(inputs[is_training], labels, sample_weight=scale * balanced)
            scores[~is_training] += classifier.decision_function(inputs[~is_training])
    return scores


def _select_columns(
    binned: Sequence[BinnedColumn], indices: Ints, signed_weights: Floats
) -> Sequence[BinnedColumn]:
    """Return at most `MAX_COLUMNS`, by the chi-square statistic of the training rows alone."""
    if len(binned) <= MAX_COLUMNS:
        return binned

    def compute_z_score(column: BinnedColumn) -> float:
        bins = column.bin_indices[indices]
        differences, variances = (
            np.bincount(bins, signed_weights),
            np.bincount(bins, signed_weights**2),
        )
        terms = differences[variances > 0] ** 2 / variances[variances > 0]
        return float((terms - 1).sum() / np.sqrt(len(terms)))

    order = rank_descending(np.array(list(map(compute_z_score, binned))))
    return [binned[index] for index in order[:MAX_COLUMNS]]


def _encode_linear(column: BinnedColumn, bins: Ints) -> Floats:
    """Return the standardised rank of the ordered bins, and an indicator for each other bin."""
    indicators = bins[:, np.newaxis] == np.arange(column.ordered_count, len(column.bin_weights))
    return np.column_stack([column.ranks[bins], indicators])
