"""The intrinsics that filter index lists, against NumPy."""

import numba
import numpy as np
from numpy.testing import assert_array_equal

from whyso.kernels.index_lists import GROUP_SIZE, append_selected, compare_gathered


def test_append_selected_copies_the_lanes_of_every_mask():
    append = numba.njit(lambda indices, mask, end: append_selected(indices, 3, mask, end))
    original = np.random.default_rng(0).integers(2**16, size=24).astype(np.uint16)
    for mask in range(1 << GROUP_SIZE):
        expected = original[3:11][mask >> np.arange(GROUP_SIZE) & 1 == 1]
        for end in 1, 13:  # the first overlaps the source, as when a list is filtered in place
            indices = original.copy()
            assert_array_equal(indices[end : append(indices, mask, end)], expected)


def test_compare_gathered_compares_unsigned_values():
    compare = numba.njit(
        lambda array, indices, low, high: compare_gathered(array, indices, 2, low, high)
    )
    rng = np.random.default_rng(0)
    values = rng.choice([0, 1, 2, 2**15 - 1, 2**15, 65_000, 65_001], 2**16).astype(np.uint16)
    for low, high in [(0, 1), (1, 1), (0, 2**15), (1, 65_000)] * 5:
        indices = rng.integers(len(values) - 1, size=10).astype(np.uint16)
        items = values[indices[2:] + np.arange(2)[:, None]]
        expected = ((low <= items) & (items <= high)) @ (1 << np.arange(GROUP_SIZE))
        assert_array_equal(compare(values, indices, low, high), expected)
