"""Descending order, against Python's stable sort."""

import numpy as np

from whyso.stats.ranking import rank_descending


def test_order_matches_a_stable_sort_in_every_row():
    values = np.random.default_rng(0).integers(-3, 4, (20, 40))
    expected = [sorted(range(40), key=row.__getitem__, reverse=True) for row in values.tolist()]
    assert rank_descending(values).tolist() == expected


def test_nan_is_last_and_infinities_are_ordered():
    assert rank_descending([np.nan, -np.inf, 1, np.inf]).tolist() == [3, 2, 1, 0]


def test_unsigned_and_boolean_values_are_ordered():
    assert rank_descending(np.array([0, 255, 1], np.uint8)).tolist() == [1, 2, 0]
    assert rank_descending([False, True]).tolist() == [1, 0]


def test_tolerance_ties_values_that_differ_by_a_rounding_error():
    values = [0.3, 0.1 + 0.2, 0.4]
    assert rank_descending(values).tolist() == [2, 1, 0]
    assert rank_descending(values, 1e-9).tolist() == [2, 0, 1]
