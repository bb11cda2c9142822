"""The best split of a regression tree's node by squared error, from histograms of binned inputs.

Each distinct value has its own bin, so the search is exact, and no node sorts its rows. Weights and
weighted targets are whole numbers, so their sums are exact, and equal partitions get equal gains.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.compiling import helper, kernel, to_int64


class SearchBuffers(NamedTuple):
    """Working arrays, with an item for each bin."""

    histogram: Array  # zero between calls
    occupied_bins: Array  # those that the node's rows have, in ascending order
    left_weights: Array  # up to and including each occupied bin
    scores: Array  # 2 × bins: with missing values on the right, and on the left


def allocate_buffers(max_bin_count: int) -> SearchBuffers:
    size = max_bin_count + 1
    return SearchBuffers(
        np.zeros(size), np.empty(size, np.uint32), np.empty(size), np.empty((2, size))
    )


@kernel
def find_best_split(
    bins: Array,
    bin_counts: Array,
    rows: Array,
    weights: Array,
    weighted_targets: Array,
    min_weight: float,
    buffers: SearchBuffers,
) -> tuple[float, int, int, bool]:
    """Return the fall in squared error, the input, the last left bin, and if missing goes left.

    `bins` is inputs × all rows, and the bin of a missing value is its input's `bin_counts`.
    `weights`, which are positive, and `weighted_targets` (targets × rows) are those of `rows`.
    The fall is 0 if no split leaves `min_weight` on each side. The first of tied splits wins.
    """
    histogram, occupied_bins, left_weights, scores = buffers
    best_gain, best_input, best_bin, is_missing_left = 0.0, 0, 0, False
    for index in range(len(bins)):
        missing_bin = bin_counts[index]
        _add_to_histogram(bins[index], rows, weights, histogram)
        count = 0
        for bin_ in range(missing_bin):
            occupied_bins[np.uint64(count)] = bin_
            count += histogram[bin_] > 0
        present_weight = 0.0
        for i in range(count):
            present_weight += histogram[occupied_bins[i]]
            left_weights[i], histogram[occupied_bins[i]] = present_weight, 0.0
        missing_weight, histogram[missing_bin] = histogram[missing_bin], 0.0
        total_weight, side_count = present_weight + missing_weight, 1 + (missing_weight > 0)

        for side in range(side_count):
            for i in range(count):
                scores[side, i] = 0.0
        for k in range(len(weighted_targets)):
            total = _add_to_histogram(bins[index], rows, weighted_targets[k], histogram)
            missing_sum, histogram[missing_bin] = histogram[missing_bin], 0.0
            left_sum = 0.0
            for i in range(count):
                left_sum += histogram[occupied_bins[i]]
                histogram[occupied_bins[i]] = 0.0
                scores[0, i] += _score_split(left_sum, left_weights[i], total, total_weight)
                if side_count == 2:
                    scores[1, i] += _score_split(
                        left_sum + missing_sum,
                        left_weights[i] + missing_weight,
                        total,
                        total_weight,
                    )

        for side in range(side_count):
            for i in range(count):
                left = left_weights[i] + side * missing_weight
                right = total_weight - left
                gain = scores[side, i] / (left * right * total_weight)
                if gain > best_gain and min(left, right) >= min_weight and right > 0:
                    best_gain, best_input, best_bin = gain, index, missing_bin - 1
                    if i + 1 < count:  # bins that the node lacks are divided in the middle
                        best_bin = (to_int64(occupied_bins[i]) + occupied_bins[i + 1]) // 2
                    is_missing_left = side == 1 if side_count == 2 else left > right
    return best_gain, best_input, best_bin, is_missing_left


@helper
def _add_to_histogram(bins: Array, rows: Array, values: Array, histogram: Array) -> float:
    """Add each of `values` to the bin of its row. Return their sum."""
    total = 0.0
    for i in range(len(rows)):
        histogram[bins[rows[i]]] += values[i]
        total += values[i]
    return total


@helper
def _score_split(left_sum: float, left_weight: float, total: float, total_weight: float) -> float:
    """Return the squared difference of the sides' means, times the square of both weights."""
    difference = left_sum * (total_weight - left_weight) - (total - left_sum) * left_weight
    return difference * difference
