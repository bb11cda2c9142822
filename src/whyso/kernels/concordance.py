"""Weighted counts of concordant pairs, in O(n log n).

Each row's target lies in an interval, and a pair is comparable if one interval ends before the
other starts. Rows are visited by rising lower bound. A Fenwick tree, indexed by score rank, holds
the weights of the rows whose upper bounds have been passed.
"""

from __future__ import annotations

from whyso.data.arrays import Array
from whyso.kernels.compiling import helper, kernel


@helper
def _sum_prefix(tree: Array, rank_count: int) -> float:
    """Return the total weight of the lowest `rank_count` ranks in the Fenwick `tree`."""
    total = 0.0
    while rank_count > 0:
        total += tree[rank_count]
        rank_count -= rank_count & -rank_count
    return total


@kernel
def count_concordant_pairs(
    by_lower: Array,
    by_upper: Array,
    passed_counts: Array,
    ranks: Array,
    weights: Array,
    tree: Array,
) -> tuple[float, float]:
    """Return the weights of the concordant pairs (tied scores count half) and of all comparable.

    `by_lower` and `by_upper` are row indices sorted by each bound. The first `passed_counts[i]` of
    `by_upper` end before row `by_lower[i]` starts. `tree` holds `ranks.max() + 2` zeros.
    """
    concordant = comparable = passed_weight = 0.0
    passed_count = 0
    for index in range(len(by_lower)):
        while passed_count < passed_counts[index]:
            earlier = by_upper[passed_count]
            node = ranks[earlier] + 1
            while node < len(tree):
                tree[node] += weights[earlier]
                node += node & -node
            passed_weight += weights[earlier]
            passed_count += 1
        row = by_lower[index]
        below = (_sum_prefix(tree, ranks[row]) + _sum_prefix(tree, ranks[row] + 1)) / 2
        concordant += weights[row] * below
        comparable += weights[row] * passed_weight
    return concordant, comparable
