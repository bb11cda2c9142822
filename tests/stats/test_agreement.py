"""The agreement metrics, against SciPy and enumeration."""

from itertools import combinations

import numpy as np
import pytest
from scipy import spatial, stats

from whyso.stats.agreement import (
    compute_cosine_similarity,
    compute_rank_agreement,
    compute_rank_correlation,
    compute_sign_agreement,
    compute_top_overlap,
    find_displaced_features,
)

FIRST, SECOND = np.random.default_rng(0).normal(size=(2, 200, 7))


def compute_metrics(first, second, **tolerances):
    return np.array(
        [
            compute_top_overlap(first, second, 3, **tolerances),
            compute_rank_agreement(first, second, 3, **tolerances),
            compute_sign_agreement(first, second, 3, **tolerances),
            compute_rank_correlation(first, second, **tolerances),
        ]
    )


@pytest.mark.parametrize("decimals", [0, 9])
def test_rank_correlation_without_a_margin_matches_spearman(decimals):
    first, second = (2 * FIRST).round(decimals), (2 * SECOND).round(decimals)
    expected = [stats.spearmanr(a, b).statistic for a, b in zip(first, second, strict=True)]
    assert compute_rank_correlation(first, second, tie=0) == pytest.approx(expected)


@pytest.mark.parametrize("tie", [0.05, 0.4])
def test_rank_correlation_ignores_near_ties_in_either_array(tie):
    for pair in zip(FIRST[:40] ** 3, SECOND[:40].round(), strict=True):
        differences = np.array([np.subtract.outer(values, values) for values in pair])
        is_clear = (abs(differences) >= tie * np.abs(pair).max(axis=1)[:, None, None]).all(axis=0)
        expected = compute_cosine_similarity(*(np.sign(differences) * is_clear).sum(axis=2))
        assert compute_rank_correlation(*pair, tie) == pytest.approx(expected)


def test_cosine_matches_scipy_and_handles_zero_vectors():
    expected = [1 - spatial.distance.cosine(a, b) for a, b in zip(FIRST, SECOND, strict=True)]
    assert compute_cosine_similarity(FIRST, SECOND) == pytest.approx(expected)
    assert compute_cosine_similarity(np.zeros(7), np.array([np.zeros(7), FIRST[0]])).tolist() == [
        1,
        0,
    ]


def test_rank_and_sign_agreement_without_a_margin_match_direct_counts():
    rank_matches, signs = [], []
    for a, b in zip(FIRST, SECOND, strict=True):
        rank_matches.append(np.mean(np.argsort(-a)[:3] == np.argsort(-b)[:3]))
        either = np.union1d(np.argsort(-abs(a))[:3], np.argsort(-abs(b))[:3])
        signs.append(np.mean(a[either] * b[either] > 0))
    assert compute_rank_agreement(FIRST, SECOND, 3, tie=0) == pytest.approx(rank_matches)
    assert compute_sign_agreement(FIRST, SECOND, 3, tie=0) == pytest.approx(signs)


@pytest.mark.parametrize("tie", [0, 0.1, 0.4])
def test_top_overlap_is_the_maximum_that_near_ties_allow(tie):
    def list_possible_tops(values):
        ranked, margin = np.sort(values)[::-1], tie * abs(values).max()
        needed = set(np.flatnonzero(values > ranked[3] + margin))
        allowed = np.flatnonzero(values >= ranked[2] - margin)
        return [set(top) for top in combinations(allowed, 3) if needed <= set(top)]

    expected = [
        max(len(one & other) for one in list_possible_tops(a) for other in list_possible_tops(b))
        / 3
        for a, b in zip(FIRST, SECOND, strict=True)
    ]
    assert compute_top_overlap(FIRST, SECOND, 3, tie) == pytest.approx(expected)


def test_swapped_near_tie_is_agreement_and_a_large_swap_is_not():
    first = np.array([1.0, 0.6, 0.31, 0.30, 0.01])
    nearly, clearly = np.array([1.0, 0.6, 0.30, 0.31, -0.01]), np.array([0.01, 0.6, 0.3, -0.9, 1])
    assert compute_metrics(first, nearly) == pytest.approx(1)
    assert compute_metrics(first, nearly, tie=0)[[0, 1, 3]].max() < 1
    assert compute_metrics(first, nearly, tie=0, noise=0.02) == pytest.approx(1)
    assert compute_metrics(first, clearly).max() < 1
    assert np.flatnonzero(find_displaced_features(first, clearly, 3)).tolist() == [0, 4]


def test_metrics_are_symmetric_and_scale_invariant():
    expected = compute_metrics(FIRST, SECOND)
    assert compute_metrics(1000 * SECOND, FIRST) == pytest.approx(expected)
    assert compute_metrics(FIRST, FIRST) == pytest.approx(1)
