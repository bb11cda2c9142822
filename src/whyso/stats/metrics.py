"""Metric formulas for one target, with `weights` that sum to 1.

They skip scikit-learn's input validation, which would dominate permutation importance.
For a classifier, `y_true` holds class indices, and scores are rows × classes.
"""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints, sum_by_group
from whyso.kernels.concordance import count_concordant_pairs
from whyso.stats.ranking import round_predictions

MIN_PROBABILITY = float(np.finfo(np.float64).eps)
MIN_RELATIVE_PREDICTION = 1e-9  # as a fraction of the mean outcome


def compute_mean(values: Floats, weights: Floats) -> float:
    """Return the weighted mean, or with other `weights` the dot product."""
    # `@` would start BLAS threads, which costs more than the sum.
    return float(np.einsum("r,r->", values, weights))


def compute_mse(y_true: Floats, y_pred: Floats, weights: Floats) -> float:
    return compute_mean((y_true - y_pred) ** 2, weights)


def compute_rmse(y_true: Floats, y_pred: Floats, weights: Floats) -> float:
    return float(np.sqrt(compute_mse(y_true, y_pred, weights)))


def compute_mae(y_true: Floats, y_pred: Floats, weights: Floats) -> float:
    return compute_mean(np.abs(y_true - y_pred), weights)


def compute_r2_score(y_true: Floats, y_pred: Floats, weights: Floats) -> float:
    """Return R². Raises ValueError if `y_true` is constant.

    `compute_r_squared` also computes influence values, which is too slow for each shuffle.
    """
    if np.ptp(y_true[weights > 0]) == 0:
        raise ValueError(
            "R² is undefined, because all outcomes are equal. Choose another `metric`."
        )
    variance = compute_mean((y_true - compute_mean(y_true, weights)) ** 2, weights)
    return 1 - compute_mse(y_true, y_pred, weights) / variance


def compute_tweedie_deviance(
    y_true: Floats, y_pred: Floats, weights: Floats, power: float
) -> float:
    """Return the mean deviance: squared error at `power` 0, Poisson at 1, and gamma at 2."""
    return compute_mean(compute_unit_deviances(y_true, y_pred, power), weights)


def compute_unit_deviances(y_true: Floats, y_pred: Floats, power: float) -> Floats:
    """Return each row's Tweedie deviance."""
    if power == 0:
        return (y_true - y_pred) ** 2
    # A model without a log link can predict 0 or less, where the deviance is infinite.
    mean = np.maximum(y_pred, MIN_RELATIVE_PREDICTION * (y_true.mean() or 1.0))
    if power == 1:
        half_deviances = y_true * np.log(np.where(y_true > 0, y_true / mean, 1.0)) - y_true + mean
    elif power == 2:
        half_deviances = np.log(mean / y_true) + y_true / mean - 1
    else:
        half_deviances = y_true ** (2 - power) / ((1 - power) * (2 - power))
        half_deviances += mean ** (1 - power) * (mean / (2 - power) - y_true / (1 - power))
    return np.asarray(2 * half_deviances)


def compute_pinball_loss(y_true: Floats, y_pred: Floats, weights: Floats, quantile: float) -> float:
    return compute_mean(compute_pinball_losses(y_true, y_pred, quantile), weights)


def compute_pinball_losses(y_true: Floats, y_pred: Floats, quantile: float) -> Floats:
    """Return each row's pinball loss."""
    errors = y_true - y_pred
    return np.maximum(quantile * errors, (quantile - 1) * errors)


def compute_log_loss(y_true: Ints, probabilities: Floats, weights: Floats) -> float:
    return compute_mean(compute_log_losses(y_true, probabilities), weights)


def compute_log_losses(y_true: Ints, probabilities: Floats) -> Floats:
    """Return each row's log loss."""
    flat_indices = np.arange(0, probabilities.size, probabilities.shape[1]) + y_true
    return -np.log(np.maximum(probabilities.ravel().take(flat_indices), MIN_PROBABILITY))


def compute_brier_score(y_true: Ints, probabilities: Floats, weights: Floats) -> float:
    return compute_mean(compute_brier_losses(y_true, probabilities), weights)


def compute_brier_losses(y_true: Ints, probabilities: Floats) -> Floats:
    """Return each row's squared error, summed over classes; for two classes, that of one class."""
    class_count = probabilities.shape[1]
    errors = probabilities - (y_true[:, np.newaxis] == np.arange(class_count))
    summed: Floats = np.einsum("rk,rk->r", errors, errors)
    return summed / 2 if class_count == 2 else summed


def compute_auc(y_true: Ints, scores: Floats, weights: Floats) -> float:
    """Return the ROC AUC; for over two classes, the one-vs-rest mean over those that occur."""
    classes = [1] if scores.shape[1] == 2 else np.flatnonzero(sum_by_group(y_true, weights))
    areas = [compute_roc_area(y_true == k, compute_ranks(scores[:, k]), weights) for k in classes]
    return float(np.mean(areas))


def compute_gini(y_true: Ints, scores: Floats, weights: Floats) -> float:
    return 2 * compute_auc(y_true, scores, weights) - 1


def compute_ranks(values: Floats) -> Ints:
    """Return dense ranks from 0. Values that differ only by rounding share one."""
    return np.unique(round_predictions(values), return_inverse=True)[1]


def compute_roc_area(is_positive: Bools, ranks: Ints, weights: Floats) -> float:
    """Return the area under the ROC curve, from the scores' dense `ranks`. A tie counts half."""
    return integrate_roc_curve(*sum_class_weights(is_positive, ranks, weights))


def sum_class_weights(is_positive: Bools, ranks: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weight of the positive rows at each rank, and that of the negative rows."""
    return sum_by_group(ranks, weights * is_positive), sum_by_group(ranks, weights * ~is_positive)


def integrate_roc_curve(positive: Floats, negative: Floats) -> float:
    """Return the area under the ROC curve, from the result of `sum_class_weights`."""
    if not (positive.any() and negative.any()):
        raise ValueError(
            "AUC is undefined, because all outcomes are of one class. Choose another `metric`."
        )
    negative_below = np.cumsum(negative) - negative / 2
    return compute_mean(negative_below, positive / positive.sum()) / float(negative.sum())


def compute_lorenz_area(y_true: Floats, exposure: Floats, ranks: Ints, weights: Floats) -> float:
    """Return the area between the diagonal and the Lorenz curve, times the mean outcome.

    The curve plots cumulative outcomes against cumulative exposure, in the order of `ranks`.
    """
    widths = sum_by_group(ranks, weights * exposure)
    midpoints = (np.cumsum(widths) - widths / 2) / widths.sum()
    return compute_mean(midpoints - 0.5, sum_by_group(ranks, weights * y_true))


def compute_accuracy(y_true: Ints, y_pred: Ints, weights: Floats) -> float:
    """Return the subset accuracy: a row of `y_pred` (rows × targets) must match in full."""
    return float(weights[(y_true == y_pred).all(axis=1)].sum())


class ComparablePairs:
    """The pairs of rows whose outcomes are in a known order, sorted once for many sets of scores.

    Each outcome lies between `lower` and `upper`. As in Harrell's C, a row censored at a time
    outlives an event at that time.
    """

    def __init__(self, lower: Floats, upper: Floats) -> None:
        lower = np.where(upper > lower, np.nextafter(lower, np.inf), lower)
        self._by_lower, self._by_upper = np.argsort(lower), np.argsort(upper)
        self._preceding_counts = np.searchsorted(upper[self._by_upper], lower[self._by_lower])

    def compute_concordance(self, ranks: Ints, weights: Floats) -> float:
        """Return the weighted fraction of pairs in which the higher outcome has the higher rank."""
        orders = self._by_lower, self._by_upper, self._preceding_counts
        workspace = np.zeros(ranks.max() + 2)
        pair_weights = count_concordant_pairs(*orders, ranks, np.array(weights), workspace)
        return divide_pair_weights(*pair_weights)

    def sum_partner_weights(self, ranks: Ints, weights: Floats) -> tuple[Floats, Floats]:
        """Return the weight of each row's concordant partners, and of all its comparable ones."""
        concordant, comparable = np.zeros((2, len(ranks)))
        following = np.searchsorted(self._preceding_counts, np.arange(len(ranks)), "right")
        for rows, partners, counts, keys in (
            (self._by_lower, self._by_upper, self._preceding_counts, ranks),
            (self._by_upper, self._by_lower[::-1], len(ranks) - following, ranks.max() - ranks),
        ):
            concordant[rows] += _sum_lower_keys(
                keys[partners], weights[partners], keys[rows], counts
            )
            comparable[rows] += _accumulate(weights[partners])[counts]
        return concordant, comparable


def _accumulate(values: Array) -> Array:
    return np.concatenate([[0], np.cumsum(values)])


def _sum_lower_keys(keys: Ints, weights: Floats, queries: Ints, stops: Ints) -> Floats:
    """Return, for each query, the weight of `keys[:stop]` that are below it. A tie counts half.

    This is a wavelet matrix: the keys are stably partitioned by each bit, from the highest, and
    each query follows the range of the keys that match its bits so far.
    """
    starts, totals = np.zeros_like(stops), np.zeros(len(queries))
    for bit in reversed(range(int(keys.max()).bit_length())):
        is_zero, has_bit = (keys >> bit) & 1 == 0, (queries >> bit) & 1 == 1
        zero_counts, zero_weights = _accumulate(is_zero), _accumulate(weights * is_zero)
        totals += has_bit * (zero_weights[stops] - zero_weights[starts])
        starts, stops = (
            np.where(has_bit, zero_counts[-1] + bounds - zero_counts[bounds], zero_counts[bounds])
            for bounds in (starts, stops)
        )
        order = np.argsort(~is_zero, kind="stable")
        keys, weights = keys[order], weights[order]
    cumulative = _accumulate(weights)
    return np.asarray(totals + (cumulative[stops] - cumulative[starts]) / 2)


def divide_pair_weights(concordant: float, comparable: float) -> float:
    """Return the concordance. Raises ValueError if no pair is comparable."""
    if not comparable:
        raise ValueError(
            "Concordance is undefined, because no two outcomes are in a known order. Choose "
            "another `metric`."
        )
    return float(concordant / comparable)
