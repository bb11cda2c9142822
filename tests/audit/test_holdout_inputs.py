"""The check of the holdout's columns, and the statistics under it."""

import numpy as np
import pandas as pd
import pytest
from planted import holdout_inputs as planted
from scipy.stats import ks_2samp
from sklearn.linear_model import LinearRegression, PoissonRegressor

import whyso
from whyso.diagnostics.input_faults import find_input_faults
from whyso.stats.column_swaps import compute_distance, find_swapped_pairs

CODES = "missing_values", "constant_column", "unit_change", "swapped_columns"


def run_check(change, seed=0):
    return planted.create_case(change, (), seed, 1).explainer.audit(checks="holdout_inputs")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("fault", "code"), list(zip(planted.FAULTS, CODES, strict=True)))
def test_each_fault_is_named_with_its_columns(fault, code, seed):
    case = fault.build(seed, 1)
    (defect,) = case.explainer.audit(checks="holdout_inputs").findings
    assert (defect.code, defect.features, defect.kind) == (code, case.features, "defect")


@pytest.mark.parametrize("seed", range(3))
def test_a_sound_holdout_or_an_ignored_column_raises_nothing(seed):
    assert run_check(lambda rows: {}, seed).statuses == {"holdout_inputs": "pass"}
    assert run_check(lambda rows: {"f": 0.0}, seed).statuses == {"holdout_inputs": "pass"}


def test_another_population_is_a_note():
    audit = run_check(lambda rows: {"a": rows["a"] + 10})
    assert (audit.status, [(f.code, f.features) for f in audit.notes]) == (
        "pass",
        [("holdout_shift", ("a",))],
    )


def test_a_holdout_of_one_later_year_is_no_stuck_column():
    rng = np.random.default_rng(0)
    rows = np.column_stack([2010 + np.arange(600) // 100, rng.normal(size=600)])
    holdout = rows[500:], rows[500:].sum(axis=1)
    explainer = whyso.Explainer(lambda x: x.sum(axis=1), rows[:500], holdout=holdout)
    assert [f.code for f in explainer.audit(checks="holdout_inputs")] == ["holdout_shift"]


def test_another_unit_of_a_column_that_is_mostly_a_code_is_no_stuck_column():
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((900, 1)) < 0.8, -1.0, rng.integers(1, 400, (900, 1)))
    holdout = 12 * rows[500:], rows[500:, 0]
    explainer = whyso.Explainer(lambda x: x[:, 0], rows[:500], holdout=holdout)
    assert [f.code for f in explainer.audit(checks="holdout_inputs")] == ["unit_change"]


def test_rows_without_weight_are_ignored():
    rows = np.random.default_rng(0).normal(size=(600, 2))
    rows[400:, 0] = 0
    holdout = rows[300:], rows[300:, 1], np.arange(300) < 100
    explainer = whyso.Explainer(lambda x: x.sum(axis=1), rows[:300], holdout=holdout)
    assert explainer.audit(checks="holdout_inputs").statuses == {"holdout_inputs": "pass"}


def test_the_distance_is_that_of_kolmogorov_and_smirnov():
    first, second = np.random.default_rng(0).poisson([[3], [4]], (2, 200)).astype(float)
    assert compute_distance(first, second, True) == pytest.approx(ks_2samp(first, second).statistic)


@pytest.mark.parametrize("seed", range(5))
def test_correlations_reveal_a_swap_of_columns_with_one_distribution(seed):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(12, 12))
    old, new = (loadings / np.linalg.norm(loadings, axis=1)[:, None]) @ rng.normal(
        size=(2, 12, 500)
    )
    assert find_swapped_pairs(old, 500, new, 500) == []
    new[[2, 7]] = new[[7, 2]]
    assert find_swapped_pairs(old, 500, new, 500) == [(2, 7)]


@pytest.mark.parametrize(("level", "code"), [("b", "constant_column"), ("z", "holdout_shift")])
def test_a_constant_level_is_a_defect_unless_the_data_lacks_it(level, code):
    rows = pd.DataFrame({"grade": list("abc") * 100})
    holdout = rows.assign(grade=level), np.arange(300.0)
    explainer = whyso.Explainer(lambda x: 1.0 * (x["grade"] == "a"), rows, holdout=holdout)
    assert [f.code for f in explainer.audit(checks="holdout_inputs")] == [code]


def test_a_broken_column_is_listed_before_the_level_error_that_it_causes():
    rows, errors = np.split(np.random.default_rng(0).normal(5, 1, (600, 3)), [2], axis=1)
    target = rows.sum(axis=1) + errors[:, 0] - 5
    model = LinearRegression().fit(rows[:300], target[:300])
    holdout = rows[300:] * [0, 1], target[300:]
    explainer = whyso.Explainer(model, rows[:300], target[:300], holdout=holdout)
    audit = explainer.audit(checks=["model_quality", "holdout_inputs"])
    assert [f.code for f in audit.defects] == ["constant_column", "level_error"]


@pytest.mark.parametrize("seed", range(3))
def test_differences_reveal_a_swap_of_nearly_equal_columns_and_not_a_shift(seed):
    rng = np.random.default_rng(seed)
    values = rng.uniform(1.5, 8, 200) - 0.2 * np.arange(4)[:, np.newaxis]
    reference, new = np.split(values + rng.normal(0, 0.1, (4, 200)), [120], axis=1)
    assert find_swapped_pairs(reference, 120, new, 80) == []
    assert find_swapped_pairs(reference, 120, new[[0, 1, 3, 2]], 80) == [(2, 3)]
    new[3] += 0.4  # which also negates its difference from column 2
    assert find_swapped_pairs(reference, 120, new, 80) == []


@pytest.mark.parametrize(
    ("column", "factor", "cause"), [("a", 0, "constant"), ("size", 12, "unit")]
)
def test_movement_is_per_unit_of_exposure_unless_the_exposure_is_broken(column, factor, cause):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.normal(size=400), "size": rng.uniform(50, 100, 400)})
    rows.loc[0, "size"] = 1e5
    counts = rng.poisson(rows["size"] * np.exp(0.3 * rows["a"]))
    model = PoissonRegressor(alpha=0).fit(rows[["a"]], counts / rows["size"])
    holdout = rows[200:].assign(**{column: factor * rows[column]}), counts[200:]
    explainer = whyso.Explainer(model, rows[:200], counts[:200], holdout=holdout, exposure="size")
    faults = find_input_faults(explainer._context, explainer._context.holdout.rows)
    assert [(rows.columns[f.columns[0]], f.cause) for f in faults] == [(column, cause)]
