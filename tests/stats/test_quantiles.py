import numpy as np
import pytest

from whyso.stats.quantiles import compute_quantiles


@pytest.mark.parametrize("shape", [(40,), (40, 3), (40, 3, 2)])
@pytest.mark.parametrize("levels", [0.3, [0, 0.125, 0.5, 0.93, 1]])
def test_integer_weights_equal_repeated_rows(shape, levels):
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=shape).round(1), rng.integers(0, 4, shape[0])
    expected = np.quantile(values.repeat(weights, 0), levels, 0, method="inverted_cdf")
    actual = compute_quantiles(values, levels, weights)
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(actual, expected)
