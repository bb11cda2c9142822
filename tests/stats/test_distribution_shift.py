import numpy as np
import pytest
from scipy.stats import fisher_exact

from whyso.stats.distribution_shift import (
    compute_fraction_p_values,
    compute_psi,
    compute_shift_p_value,
)
from whyso.stats.row_groups import RowGroups
from whyso.stats.unit_change import count_group_magnitudes, count_magnitudes, find_unit_change


def test_psi_matches_the_formula_and_floors_empty_bins():
    expected = 0.3 * np.log(0.8 / 0.5) - 0.3 * np.log(0.2 / 0.5)
    assert compute_psi(np.array([0.5, 0.5, 0]), np.array([0.8, 0.2, 0])) == pytest.approx(expected)
    floored = compute_psi(np.array([1.0, 0]), np.array([0.9, 0.1]))
    assert floored == pytest.approx(-0.1 * np.log(0.9) + (0.1 - 1e-4) * np.log(0.1 / 1e-4))


@pytest.mark.parametrize(
    "counts", [(0, 5000, 2, 30), (500, 5000, 12, 30), (3, 40, 30, 100), (0, 200, 40, 1000)]
)
def test_fraction_p_values_follow_fishers_exact_test(counts):
    old, old_size, new, new_size = counts
    table = [[old, old_size - old], [new, new_size - new]]
    expected = 2 * fisher_exact(table, "less").pvalue
    actual = compute_fraction_p_values(old / old_size, old_size, new / new_size, new_size)
    assert expected / 2 < actual < expected * 5


@pytest.mark.parametrize("size", [10, 30, 1000])
def test_the_shift_test_holds_its_level_with_rare_bins(size):
    rng, population = np.random.default_rng(0), np.array([0.5, 0.3, 0.19, 0.007, 0.002, 0.001])
    samples = (rng.multinomial(count, population, 400) / count for count in (500, size))
    p_values = [compute_shift_p_value(a, 500, b, size, 6) for a, b in zip(*samples, strict=True)]
    assert np.mean(np.array(p_values) < 0.05) < 0.05


def find_change(convert, size=500, sigma=0.8):
    rng = np.random.default_rng(1)
    reference, new = rng.lognormal(10, sigma, 3000), rng.lognormal(10, sigma, size)
    return find_unit_change(count_magnitudes(reference), count_magnitudes(convert(new)), 3000)


@pytest.mark.parametrize("size", [30, 5000])
@pytest.mark.parametrize("factor", [1e-3, 1e-2, 100, 1e3, 1e-6])
def test_a_factor_is_named_despite_inflation(factor, size):
    assert find_change(lambda v: 1.08 * factor * v, size) == (factor, 1.0)


def test_a_change_in_some_rows_is_found_with_their_fraction():
    change = find_change(lambda v: np.where(np.arange(len(v)) % 4, v, np.round(v / 1000)))
    assert change == (1e-3, pytest.approx(0.25, abs=0.02))


@pytest.mark.parametrize(
    "convert",
    [
        lambda v: v,
        lambda v: 1.3 * v,
        lambda v: 3 * v,
        lambda v: 30 * v,
        lambda v: v + 9 * np.median(v),
        lambda v: np.full(len(v), np.median(v) / 1000),
        lambda v: -100 * v,
        lambda v: 0 * v,
    ],
)
def test_other_shifts_are_no_change_of_unit(convert):
    assert find_change(convert) is None


def test_magnitudes_are_the_bins_of_the_logarithm_in_each_group():
    rng = np.random.default_rng(0)
    special = [0.0, -0.0, np.nan, np.inf, -np.inf, 5e-324, -1e308, 1, 10, 1000]
    values = np.append(10 ** rng.uniform(-14, 18, 20_000) * rng.choice([-1, 1], 20_000), special)
    weights, groups = rng.random(len(values)), RowGroups(rng.integers(3, size=len(values)), 3)
    for group, counts in enumerate(count_group_magnitudes(values, weights, groups)):
        mask = (groups.group_indices == group) & np.isfinite(values) & (values != 0)
        bins = (32 * (np.log10(np.abs(values[mask])) + 12) + 0.382).clip(0, 895).astype(int)
        np.testing.assert_allclose(counts[:-1], np.bincount(bins, weights[mask], 896))
        assert counts[-1] == pytest.approx(weights[mask & (values < 0)].sum())
