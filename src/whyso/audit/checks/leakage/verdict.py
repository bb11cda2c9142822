"""Whether one or two columns predict the outcome too well, by two-fold cross-validation.

A legitimate feature can be strong, and its far tail can be all of one class. But it gets there
gradually, so the rows just short of that tail are nearly as pure. A leak has a sharp edge.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from whyso.audit.check import Thresholds
from whyso.audit.checks.leakage.sample import MIN_ROWS, Sample, compute_ranks
from whyso.audit.checks.leakage.trees import fit_tree
from whyso.data.arrays import Bools, Floats, Ints, sum_by_group
from whyso.stats.bootstrap import compute_normal_interval
from whyso.stats.r_squared import compute_r_squared

EDGE_FRACTION = 0.1  # of the class, in the rows next to a pure rule; or a third of what is left
MIN_LEAF_RECALL = 0.05
MIN_RANK_R2 = 0.9  # below it, a few large values could give a line its fit
MAX_COINCIDENCE = 1e-6  # the probability that all filled rows have one class by chance
# The second fold is skipped if the first stays under this fraction of a threshold, or this far
# under that of the accuracy.
_EARLY_STOP_FRACTION, _EARLY_STOP_MARGIN = 0.5, 0.03


@dataclass(frozen=True)
class Verdict:
    """The test of some columns: on all rows, by a pure rule, or by their being filled in."""

    columns: tuple[int, ...]
    kind: Literal["whole", "part", "filled"]
    score: float
    interval: tuple[float, float]
    threshold: float
    row_count: int
    label: Hashable | None = None  # the class

    @property
    def is_leak(self) -> bool:
        return self.score >= self.threshold


def evaluate_columns(sample: Sample, columns: tuple[int, ...], thresholds: Thresholds) -> Verdict:
    """Return the simplest leak, or else the best score on all the rows."""
    evaluate = _evaluate_classes if sample.classes else _evaluate_continuous
    verdicts = list(evaluate(sample, columns, thresholds))
    return max(reversed(verdicts), key=lambda v: (v.is_leak, v.kind == "whole", v.score))


def _compute_interval(hits: Bools, tail: float = 0.025) -> tuple[float, float]:
    """Return the Clopper–Pearson interval of a proportion."""
    from scipy.special import betaincinv

    hit_count, miss_count = int(hits.sum()), int((~hits).sum())
    low = betaincinv(hit_count, miss_count + 1, tail) if hit_count else 0.0
    return float(low), float(betaincinv(hit_count + 1, miss_count, 1 - tail) if miss_count else 1.0)


def _evaluate_classes(
    sample: Sample, columns: tuple[int, ...], thresholds: Thresholds
) -> Iterator[Verdict]:
    """Yield each class's verdict on all rows, and any partial leak, against the other classes."""
    assert sample.classes is not None
    max_accuracy, max_recall = thresholds["max_accuracy"], thresholds["max_rule_recall"]
    members = sample.outcomes == np.arange(len(sample.classes))[:, np.newaxis]
    rules, is_tested = np.zeros((3, *members.shape), bool), np.zeros(len(sample), bool)
    for is_training in (sample.fold_mask, ~sample.fold_mask):
        leaves, inputs = fit_tree(sample, columns, is_training)
        for k, is_member in enumerate(members):
            masks = _find_rules(leaves, inputs, is_member, is_training, thresholds["rule_purity"])
            rules[:, k, ~is_training] = masks[:, ~is_training]
        is_tested |= ~is_training
        recall, pure_recall = (rules[:2] & members).sum(axis=2) / (members & is_tested).sum(axis=1)
        false_rate = (rules[0] & ~members).sum(axis=1) / (~members & is_tested).sum(axis=1)
        is_inaccurate = (1 + recall - false_rate).max() / 2 < max_accuracy - _EARLY_STOP_MARGIN
        if is_inaccurate and pure_recall.max() < _EARLY_STOP_FRACTION * max_recall:
            break

    filled_rules = []
    if len(columns) == 1:
        is_missing = sample.rows.get_column(columns[0]).missing_mask
        filled_rules = [sample.get_filled_mask(columns[0]), is_missing]
    for k, (label, is_member) in enumerate(zip(sample.classes, members, strict=True)):
        positives, negatives = is_member & is_tested, ~is_member & is_tested
        is_predicted, is_pure, is_edge = rules[:, k]
        row_count = min(positives.sum(), negatives.sum())
        hits = is_predicted[positives], ~is_predicted[negatives]
        accuracy = float(hits[0].mean() + hits[1].mean()) / 2
        low, high = np.mean([_compute_interval(side) for side in hits], axis=0).tolist()
        yield Verdict(columns, "whole", accuracy, (low, high), max_accuracy, row_count, label)
        edge = is_edge[positives & ~is_pure], is_edge[negatives & ~is_pure]
        if _is_pure_rule(is_pure[positives], is_pure[negatives], thresholds) and (
            not len(edge[0]) or edge[0].mean() <= thresholds["edge_ratio"] * edge[1].mean()
        ):
            estimate = float(is_pure[positives].mean()), _compute_interval(is_pure[positives])
            yield Verdict(columns, "part", *estimate, max_recall, row_count, label)
            continue
        for rule in filled_rules:  # no rule is fitted here, so every row counts
            score, interval = float(rule[is_member].mean()), _compute_interval(rule[is_member])
            max_false_rate = _compute_interval(rule[~is_member], 0.05)[1]
            limit = thresholds["max_filled_recall"]
            is_pure_enough = score >= thresholds["filled_purity"] * max_false_rate
            # A small table cannot show that purity, but a rule with no exception can be as clear.
            # Its class must be the minority: a legitimate column can be empty for a small class.
            share = is_member.mean()
            is_exclusive = share <= 0.5 and score >= max_recall and not rule[~is_member].any()
            is_exclusive = is_exclusive and share ** rule.sum() < MAX_COINCIDENCE
            if (is_pure_enough and interval[0] >= limit) or is_exclusive:
                yield Verdict(columns, "filled", score, interval, limit, row_count, label)


def _is_pure_rule(positives: Bools, negatives: Bools, thresholds: Thresholds) -> bool:
    """Return whether a rule clearly covers enough of a class, and almost none of the rest."""
    return bool(
        positives.mean() >= thresholds["rule_purity"] * negatives.mean()
        and _compute_interval(negatives, 0.05)[1] <= thresholds["rule_false_positive_rate"]
        and _compute_interval(positives)[0] >= thresholds["max_rule_recall"]
    )


def _find_rules(
    leaves: Ints, inputs: Floats, is_member: Bools, is_training: Bools, purity: float
) -> Bools:
    """Return masks (3 × rows): predicted as a class, in its pure leaves, and next to those."""
    positives, negatives = is_member & is_training, ~is_member & is_training
    recall = sum_by_group(leaves, positives) / positives.sum()
    false_rate = sum_by_group(leaves, negatives) / negatives.sum()
    is_pure_leaf = (recall >= 2 * purity * false_rate) & (recall >= MIN_LEAF_RECALL)
    is_pure, distances = is_pure_leaf[leaves], np.full(len(leaves), np.inf)
    for leaf in np.flatnonzero(is_pure_leaf):
        box = inputs[(leaves == leaf) & is_training]
        box_distances = np.maximum(box.min(axis=0) - inputs, inputs - box.max(axis=0)).max(axis=1)
        distances = np.minimum(distances, box_distances)
    nearest = np.append(np.sort(distances[positives & ~is_pure]), np.inf)
    radius = nearest[min(int(EDGE_FRACTION * positives.sum()), len(nearest) // 3)]
    return np.array([(recall > false_rate)[leaves], is_pure, ~is_pure & (distances <= radius)])


def _evaluate_continuous(
    sample: Sample, columns: tuple[int, ...], thresholds: Thresholds
) -> Iterator[Verdict]:
    """Yield the verdict on all rows, and for one column that on the rows where it is filled in."""
    targets, predictions = sample.encoded_outcomes[:, 0], np.full(len(sample), np.nan)
    max_r2 = thresholds["max_r2"]
    for is_training in (sample.fold_mask, ~sample.fold_mask):
        leaves, _ = fit_tree(sample, columns, is_training)
        counts = np.bincount(leaves[is_training], minlength=leaves.max() + 1)
        sums = sum_by_group(leaves[is_training], targets[is_training], len(counts))
        means = sums / np.maximum(counts, 1)
        predictions[~is_training] = means[leaves[~is_training]]
        is_tested = ~np.isnan(predictions)
        estimate = _estimate_r_squared(targets[is_tested], predictions[is_tested])
        if estimate[0] < _EARLY_STOP_FRACTION * max_r2:
            break
    values = sample.get_numbers(columns[0]) if len(columns) == 1 else None
    if values is not None and not np.isnan(values).any():
        estimate = max(estimate, _estimate_monotone_fit(values, sample.outcomes))
    yield Verdict(columns, "whole", *estimate, max_r2, len(sample))
    if values is not None:
        is_filled = sample.get_filled_mask(columns[0]) & ~np.isnan(values)
        values, targets = values[is_filled], sample.outcomes[is_filled]
        if len(values) >= max(MIN_ROWS, thresholds["max_filled_recall"] * len(sample)):
            estimate = _estimate_line_fit(compute_ranks(values), compute_ranks(targets))
            yield Verdict(columns, "filled", *estimate, max_r2, len(values))


def _estimate_monotone_fit(values: Floats, targets: Floats) -> tuple[float, tuple[float, float]]:
    """Return the R² of a line through the ranks, or through the values if the ranks fit closely.

    On few rows a tree's steps lose much of a noisy copy's R², as do ranks where outcomes cluster.
    """
    estimate = _estimate_line_fit(compute_ranks(values), compute_ranks(targets))
    if estimate[0] < MIN_RANK_R2:
        return estimate
    return max(estimate, _estimate_line_fit(values, targets))


def _estimate_line_fit(values: Floats, targets: Floats) -> tuple[float, tuple[float, float]]:
    """Return the leave-one-out R² of a least-squares line, and its 95% interval."""
    inputs, centred = (values - values.mean()) / (values.std() or 1.0), targets - targets.mean()
    residuals = centred - inputs * np.mean(inputs * centred)
    leverages = (1 + inputs**2) / len(inputs)
    return _estimate_r_squared(targets, targets - residuals / np.maximum(1 - leverages, 1e-9))


def _estimate_r_squared(targets: Floats, predictions: Floats) -> tuple[float, tuple[float, float]]:
    """Return R² and its 95% interval. It is 0 for constant targets, which show no leak."""
    value, influences = compute_r_squared(targets, predictions, np.ones(len(targets)))
    score = float(value) if np.ptp(targets) else 0.0
    return score, compute_normal_interval(score, influences.std() / np.sqrt(len(targets)), high=1.0)
