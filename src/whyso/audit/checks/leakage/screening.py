"""Selecting the columns and pairs that get a full test. These scores decide no verdict."""

from __future__ import annotations

import numpy as np

from whyso.audit.checks.leakage.sample import Sample, compute_ranks
from whyso.data.arrays import Floats, sum_by_group
from whyso.stats.ranking import rank_descending

COLUMNS_PER_SCORE, PAIRS_PER_SCORE = 12, 4
MAX_PAIRED_COLUMNS, MAX_PAIRED_CLASSES = 1_000, 5
_MIN_PURITY = 30  # a bin's fraction of one class over its fraction of the rest


def screen_columns(sample: Sample) -> list[int]:
    """Return the columns that explain the most variance, or have the most rows in pure bins."""
    indices = np.array(sample.varying_indices, np.intp)
    scores = [
        [compute_score(sample, index) for index in indices]
        for compute_score in (compute_explained_variance, _compute_pure_fraction)
    ]
    best = rank_descending(scores).T[:COLUMNS_PER_SCORE]
    return list(dict.fromkeys(indices[best.ravel()].tolist()))


def _compute_bin_means(sample: Sample, column_index: int) -> Floats:
    """Return the mean of the encoded outcomes in each of a column's bins (bins × codes)."""
    bin_ids = sample.binned[column_index].bin_indices
    sums = np.column_stack([sum_by_group(bin_ids, codes) for codes in sample.encoded_outcomes.T])
    return np.asarray(sums / np.bincount(bin_ids)[:, np.newaxis])


def compute_explained_variance(sample: Sample, column_index: int) -> float:
    """Return the fraction of the outcome's variance that a column's bins explain beyond chance."""
    counts = np.bincount(sample.binned[column_index].bin_indices)[:, np.newaxis]
    outcomes, means = sample.encoded_outcomes, _compute_bin_means(sample, column_index)
    between = (counts * (means - outcomes.mean(axis=0)) ** 2).sum(axis=0)
    return float(((between / outcomes.var(axis=0)).max() - len(counts) + 1) / len(sample))


def _compute_pure_fraction(sample: Sample, column_index: int) -> float:
    """Return the fraction of the rows, or of a class, in bins that nearly determine the outcome."""
    column = sample.binned[column_index]
    if sample.classes is None:
        ranks, means = sample.encoded_outcomes[:, 0], _compute_bin_means(sample, column_index)[:, 0]
        squares = sum_by_group(column.bin_indices, ranks**2)
        variances = squares / np.bincount(column.bin_indices) - means**2
        return float(column.bin_weights[variances < 0.1 * ranks.var()].sum())
    class_count = len(sample.classes)
    keys = column.bin_indices * class_count + sample.outcomes
    counts = np.bincount(keys, minlength=len(column.bin_weights) * class_count)
    counts = counts.reshape(-1, class_count)
    rest = counts.sum(axis=1, keepdims=True) - counts
    recall, false_rate = counts / counts.sum(axis=0), rest / rest.sum(axis=0)
    return float((recall * (recall >= _MIN_PURITY * false_rate)).sum(axis=0).max())


def screen_pairs(sample: Sample, excluded: set[int]) -> list[tuple[int, int]]:
    """Return the best pairs of columns by joint R², by its gain over each alone, and by product.

    Each score takes one matrix product, which keeps half a million pairs affordable.
    """
    columns = [index for index in sample.varying_indices if index not in excluded]
    if len(columns) > MAX_PAIRED_COLUMNS:
        columns.sort(key=lambda index: -compute_explained_variance(sample, index))
        del columns[MAX_PAIRED_COLUMNS:]
    if len(columns) < 2:
        return []
    encodings = zip(*(_encode_column(sample, index) for index in columns), strict=True)
    values, ranks = (_standardize_rows(np.array(encoding)) for encoding in encodings)
    targets = _standardize_rows(sample.encoded_outcomes.T[:MAX_PAIRED_CLASSES])
    raw_targets = targets if sample.classes else _standardize_rows(sample.outcomes[np.newaxis])
    r_squared, gain = _compute_joint_fits(ranks, targets)
    products = np.max([np.abs((ranks * target) @ ranks.T) for target in targets], axis=0)
    firsts, seconds = np.triu_indices(len(columns), 1)
    pairs = []
    for scores in (gain, _compute_joint_fits(values, raw_targets)[1], r_squared, products):
        best = rank_descending(scores[firsts, seconds])[:PAIRS_PER_SCORE]
        pairs += [(columns[firsts[k]], columns[seconds[k]]) for k in best]
    return list(dict.fromkeys((min(pair), max(pair)) for pair in pairs))


def _encode_column(sample: Sample, column_index: int) -> tuple[Floats, Floats]:
    """Return a column's values and their ranks. Levels, and missingness, are target-encoded."""
    values, column = sample.get_numbers(column_index), sample.binned[column_index]
    if values is None or column.ordered_count < 2:
        encoded = _compute_bin_means(sample, column_index)[column.bin_indices, 0]
        return encoded, compute_ranks(encoded)
    mean = float(np.nanmean(values))
    return np.nan_to_num(values, nan=mean), np.nan_to_num(compute_ranks(values), nan=0.5)


def _standardize_rows(values: Floats) -> Floats:
    """Return each row centred and of unit norm, so that dot products are correlations."""
    centred = values - values.mean(axis=1, keepdims=True)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300))


def _compute_joint_fits(columns: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Return each pair's least-squares R², and its excess over the sum of the two single ones."""
    correlations = columns @ columns.T
    r_squared, gain = np.zeros((2, *correlations.shape))
    for with_target in targets @ columns.T:
        separate = np.add.outer(with_target**2, with_target**2)
        joint = separate - 2 * correlations * np.outer(with_target, with_target)
        joint /= np.maximum(1 - correlations**2, 1e-9)
        r_squared, gain = np.maximum(r_squared, joint), np.maximum(gain, joint - separate)
    return r_squared, gain
