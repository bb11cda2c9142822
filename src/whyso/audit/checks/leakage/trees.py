"""A small decision tree on one or two columns, fitted on half of the rows and applied to all."""

from __future__ import annotations

import numpy as np

from whyso.audit.checks.leakage.sample import MIN_LEVEL_ROWS, Sample
from whyso.data.arrays import Bools, Floats, Ints, sum_by_group

CLASSIFIER_LEAVES, REGRESSOR_LEAVES = 12, 48
MIN_LEAF_ROWS = 3


def fit_tree(sample: Sample, columns: tuple[int, ...], is_training: Bools) -> tuple[Ints, Floats]:
    """Return each row's leaf, and the tree's inputs as ranks (rows × inputs)."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    with np.errstate(all="ignore"):
        raw_inputs = _build_inputs(sample, columns, is_training)
        inputs = np.column_stack([_rank_densely(values) for values in raw_inputs])
    options = {"min_samples_leaf": MIN_LEAF_ROWS, "random_state": 0}
    if sample.classes is None:
        tree = DecisionTreeRegressor(max_leaf_nodes=REGRESSOR_LEAVES, **options)
        tree.fit(inputs[is_training], sample.encoded_outcomes[is_training, 0])
    else:
        leaf_count = max(CLASSIFIER_LEAVES, 2 * len(sample.classes))
        tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=leaf_count, **options)
        labels = sample.outcomes[is_training]
        balanced_weights = len(labels) / np.bincount(labels)[labels]
        tree.fit(inputs[is_training], labels, sample_weight=balanced_weights)
    return np.asarray(tree.apply(inputs)), inputs


def _rank_densely(values: Floats) -> Floats:
    """Return dense ranks, with -1 for missing. They stay distinct in single precision."""
    is_known, ranks = ~np.isnan(values), np.full(len(values), -1.0)
    ranks[is_known] = np.unique(values[is_known], return_inverse=True)[1]
    return ranks


def _build_inputs(sample: Sample, columns: tuple[int, ...], is_training: Bools) -> list[Floats]:
    """Return the columns as numbers, and for a pair their common combinations."""

    def compute_means(codes: Ints, values: Floats) -> Floats:
        """Return, for each row, the mean over the training rows of its level; NaN if none."""
        is_known, level_count = is_training & ~np.isnan(values), int(codes.max()) + 1
        sums = sum_by_group(codes[is_known], values[is_known], level_count)
        return np.asarray(sums / np.bincount(codes[is_known], minlength=level_count))[codes]

    numeric = [values for j in columns if (values := sample.get_numbers(j)) is not None]
    categorical = [sample.binned[j].bin_indices for j in columns if sample.get_numbers(j) is None]
    if len(categorical) == 2:
        keys = categorical[0] * (categorical[1].max() + 1) + categorical[1]
        _, crossed, counts = np.unique(keys, return_inverse=True, return_counts=True)
        categorical.append(np.where(counts[crossed] >= MIN_LEVEL_ROWS, crossed, len(counts)))
    targets, outcomes = sample.encoded_outcomes.T, sample.numeric_outcomes
    inputs = numeric + [compute_means(codes, target) for codes in categorical for target in targets]
    if len(numeric) == 2:
        a, b = numeric
        product = _subtract_median(a) * _subtract_median(b)
        inputs += [a - b, a / b, a * b, product, _fit_weighted_sum(a, b, outcomes, is_training)]
    elif numeric and categorical:  # a regression line for each level
        (values,), (codes,) = numeric, categorical
        centred, intercepts = values - compute_means(codes, values), compute_means(codes, outcomes)
        slopes = compute_means(codes, centred * (outcomes - intercepts))
        slopes /= compute_means(codes, centred**2)
        inputs.append(intercepts + np.nan_to_num(slopes) * centred)
    return inputs


def _subtract_median(values: Floats) -> Floats:
    """Return the values less their median, or less the midpoint of a binary column."""
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    return np.asarray(values - (distinct.mean() if len(distinct) == 2 else np.median(known)))


def _fit_weighted_sum(a: Floats, b: Floats, outcomes: Floats, is_training: Bools) -> Floats:
    """Return the least-squares prediction of `outcomes` from two columns."""
    design = np.column_stack([a, b])
    is_known = is_training & ~np.isnan(design).any(axis=1)
    if is_known.sum() < 3:
        return a + b
    design = (design - design[is_known].mean(axis=0)) / np.maximum(design[is_known].std(0), 1e-30)
    return np.asarray(design @ np.linalg.lstsq(design[is_known], outcomes[is_known], rcond=None)[0])
