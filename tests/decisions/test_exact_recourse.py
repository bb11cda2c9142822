"""`optimal` and `infeasible`, against enumeration with the model's own predictions."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from plot_assertions import get_plot_text
from proof_cases import NUMBERS, create_table
from recourse_cases import MODELS, assert_matches_enumeration, check_random_case
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import whyso
from whyso import Explainer
from whyso.decisions.recourse import action_states, exact_search, search

RNG = np.random.default_rng(0)
WIDE = pd.DataFrame(RNG.normal(size=(700, 3)), columns=NUMBERS)  # more values than a beam samples
BOOSTER = xgboost.XGBRegressor(n_estimators=20, max_depth=4, n_jobs=1)
BOOSTER.fit(WIDE, WIDE.a * WIDE.b + np.sin(3 * WIDE.c))
LOW = {"adverse": "low", "cutoff": 2.0}


@pytest.fixture
def no_beam(monkeypatch):
    """Fail if the beam search runs, since it could enumerate a small case too."""
    monkeypatch.setattr(search, "BeamSearch", None)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(MODELS)))
def test_flags_and_alternatives_match_enumeration(seed, name, no_beam):
    results = check_random_case(name, seed, rule_count=1, row_count=3)
    assert any(result.declined.any() for result in results)


def test_an_ebm_with_a_pair_matches_enumeration(no_beam):
    glassbox = pytest.importorskip("interpret.glassbox")
    table, target = create_table(2)
    model = glassbox.ExplainableBoostingRegressor(
        interactions=[(0, 2)], outer_bags=1, max_rounds=60, n_jobs=1, smoothing_rounds=0
    ).fit(table, target)
    options = {"changeable": {"a": "up", "c": None, "level": None}, "max_changes": 3}
    result = Explainer(model, table).recourse(table[:12], adverse="low", cutoff=6, **options)
    assert result.optimal.any()
    assert_matches_enumeration(result, lambda x: model.predict(x) > 6, table, table[:12], **options)


@pytest.mark.parametrize("model", [BOOSTER, LinearRegression().fit(WIDE, WIDE.a - WIDE.b)])
def test_every_value_of_wide_columns_is_covered(model, no_beam):
    options = {"changeable": {"a": None, "b": "down"}, "max_changes": 2}
    result = Explainer(model, WIDE).recourse(WIDE[:2], count=3, **LOW, **options)
    assert result.optimal.any()
    assert_matches_enumeration(result, lambda x: model.predict(x) > 2, WIDE, WIDE[:2], **options)


def test_the_only_approving_cell_is_found():
    # The cell holds one observed value of each column, which no row has together.
    planted = np.array([np.sort(WIDE[name])[300 + k] for k, name in enumerate(NUMBERS)])
    neighbours = planted + 1e-5 * np.vstack([np.eye(3), -np.eye(3)])
    training = pd.DataFrame([*[planted] * 2, *neighbours], columns=NUMBERS)
    model = DecisionTreeRegressor().fit(training, [9] * 2 + [0] * 6)
    explainer, options = Explainer(model, WIDE), {"changeable": NUMBERS, **LOW}
    result = explainer.recourse(WIDE[:3], **options)
    assert result.optimal.all()
    assert_array_equal(result.changed_rows(), [planted] * 3)
    assert explainer.recourse(WIDE[:3], max_changes=2, **options).infeasible.all()
    black_box = Explainer(lambda x: model.predict(x), WIDE).recourse(WIDE[:1], **options)
    assert not (black_box.optimal.any() or black_box.infeasible.any())
    assert result.fallback_reason is None and "because the model is a black box" in repr(black_box)


def test_plausibility_matches_the_enumeration_of_a_black_box():
    rng = np.random.default_rng(1)
    base = rng.integers(4, size=1500)
    table = pd.DataFrame({name: base + rng.integers(2, size=1500) for name in "abcd"})
    table = table.join(pd.get_dummies(rng.integers(3, size=1500), prefix="home", dtype=int))
    target = table @ rng.normal(size=7) + rng.normal(size=1500)
    model = xgboost.XGBRegressor(n_estimators=30, max_depth=4, n_jobs=1).fit(table, target)
    options = {"adverse": "low", "cutoff": target.quantile(0.8), "changeable": list(table)[1:]}
    result, expected = (
        Explainer(subject, table).recourse(table[:12], max_changes=4, **options)
        for subject in (model, lambda x: model.predict(x))
    )
    assert result.exhaustive.all() and expected.exhaustive.all() and result.met_clash.any()
    assert_array_equal(result.positions, expected.positions)
    assert_allclose(result.distances, expected.distances)


def test_infeasible_depends_on_the_plausibility_rules():
    table = pd.DataFrame({"term": np.resize([36, 60], 400), "rate": np.resize([5, 9], 400)})
    explainer = Explainer(LinearRegression().fit(table, table.term + table.rate), table)
    options = {"adverse": "high", "cutoff": 60}
    alone = explainer.recourse(table[1:2], changeable=["term"], **options)
    assert alone.infeasible[0] and alone.met_clash[0]
    both = explainer.recourse(table[1:2], changeable=["term", "rate"], **options)
    assert both.optimal[0] and both.changed_rows().values.tolist() == [[36, 5]]


@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "int8", "Int64", "int64[pyarrow]", "Sparse[int]"]
)
def test_a_row_that_crosses_within_its_bounds_is_not_infeasible(dtype):
    table = pd.DataFrame({"income": np.arange(10, 50), "debt": np.arange(40) % 2}).astype(dtype)
    explainer = Explainer(LinearRegression().fit(table, table.income - 30 * table.debt), table)
    for high, expected in (None, [True] * 2), (70, [False, True]), (1e6, [False] * 2):
        changeable = {"income": ("up", (0, high))}
        result = explainer.recourse(table[:2], adverse="low", cutoff=60, changeable=changeable)
        assert result.infeasible.tolist() == expected and not result.found.any()


def test_bounds_may_exceed_the_dtype():
    table = pd.DataFrame({"hours": np.arange(10, 50, dtype=np.int8)})
    explainer = Explainer(LinearRegression().fit(table, table.hours), table)
    options = {"adverse": "low", "cutoff": 150, "changeable": {"hours": (0, 168)}}
    assert not explainer.recourse(table[:1], **options).infeasible[0]


def test_bounds_may_include_numbers_that_the_model_rejects():
    table = pd.DataFrame({"term": np.resize([36, 60], 40)})
    model = make_pipeline(OneHotEncoder(), LinearRegression()).fit(table, table.term)
    options = {"adverse": "high", "cutoff": 30, "changeable": {"term": (0, 99)}}
    assert Explainer(model, table).recourse(table[:2], **options).infeasible.all()


def test_a_dummy_that_the_model_ignores_can_complete_an_encoding():
    table = pd.get_dummies(np.resize(["own", "rent", "other"], 300), dtype=int)
    model = DecisionTreeRegressor().fit(table, table.rent)
    options = {"adverse": "high", "cutoff": 0.5, "changeable": ["own", "rent"]}
    result = Explainer(model, table).recourse(table[1:2], **options)
    assert result.optimal[0] and result.changed_rows().values.tolist() == [[0, 1, 0]]


@pytest.mark.parametrize("changeable", [{"a": None, "b": None}, {"a": "up", "years": None}])
@pytest.mark.parametrize("argument", ["exposure", "offset"])
def test_an_offset_counts_whether_or_not_it_may_change(argument, changeable, no_beam):
    table, target = create_table(0, has_missing=False)
    model = PoissonRegressor().fit(table[NUMBERS], np.exp(target / 4))
    table = table[NUMBERS].assign(years=np.resize([0.25, 0.5, 1.0, 2.0], len(table)))
    result = Explainer(model, table, **{argument: "years"}).recourse(
        table[:12], adverse="high", cutoff=1.5, changeable=changeable
    )

    def is_approved(rows):
        exposure = rows.years if argument == "exposure" else np.exp(rows.years)
        return model.predict(rows[NUMBERS]) * exposure.to_numpy() < 1.5

    assert result.optimal.any()
    assert_matches_enumeration(result, is_approved, table, table[:12], changeable, 2)


@pytest.mark.filterwarnings("ignore:The InversePower link")
@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ a * b"])
def test_a_link_with_a_pole_or_an_interaction_is_enumerated(formula):
    api = pytest.importorskip("statsmodels.genmod.generalized_linear_model")
    table, target = create_table(1, has_missing=False)
    family = (
        api.families.Gamma(api.families.links.Log()) if "*" in formula else api.families.Gamma()
    )
    model = api.GLM.from_formula(formula, table.assign(y=np.exp(target / 9)), family=family).fit()
    options = {"changeable": {"a": None, "b": None}, "max_changes": 2}
    result = Explainer(model, table).recourse(table[:3], **LOW, **options)
    assert result.optimal.any()

    def is_approved(rows):
        return model.predict(rows).to_numpy() > 2

    assert_matches_enumeration(result, is_approved, table, table[:3], **options)


@pytest.mark.parametrize("approve_at_cutoff", [False, True])
def test_the_policy_decides_a_prediction_at_the_cutoff(approve_at_cutoff, no_beam):
    table = pd.DataFrame({"a": [0, 1, 2]})
    policy = whyso.ReasonPolicy(adverse="low", cutoff=2, approve_at_cutoff=approve_at_cutoff)
    explainer = Explainer(DecisionTreeRegressor().fit(table, table.a), table)
    result = explainer.recourse(table[:1], policy=policy, changeable="a")
    assert (result.optimal[0], result.infeasible[0]) == (approve_at_cutoff, not approve_at_cutoff)


@pytest.mark.parametrize("max_work", [100_000_000, 10_000])
def test_a_row_does_not_depend_on_its_batch_or_the_threads(max_work, monkeypatch):
    monkeypatch.setattr(exact_search, "NEAREST_PASSES", [(max_work, max_work)])
    monkeypatch.setattr(action_states, "BATCH_ROWS", 4)
    options = {"changeable": ["a", "b"], "count": 1, **LOW}
    together = Explainer(BOOSTER, WIDE, threads=2).recourse(WIDE[:7], **options).to_frame()
    apart = Explainer(BOOSTER, WIDE, threads=1).recourse(WIDE[3:7], **options).to_frame()
    together = together[together.row >= 3].reset_index(drop=True)
    assert_frame_equal(together.drop(columns="position"), apart.drop(columns="position"))


def test_a_search_at_its_work_limit_claims_nothing(monkeypatch):
    monkeypatch.setattr(exact_search, "NEAREST_PASSES", [(1, 1)])
    result = Explainer(BOOSTER, WIDE).recourse(WIDE[:2], changeable=NUMBERS, **LOW)
    assert result.found.all() and not (result.optimal.any() or result.infeasible.any())
    assert "a nearer one may exist" in repr(result)


def test_the_flags_are_printed_plotted_and_stored(tmp_path):
    table = pd.DataFrame({"a": [0, 1, 2, 0], "b": [0, 9, 4, 4]})
    explainer = Explainer(LinearRegression().fit(table, table.a + table.b), table)
    result = explainer.recourse(None, adverse="low", cutoff=4.5, changeable=["a"])
    result = whyso.load_result(whyso.save_result(result, tmp_path / "result.zip"))
    flags = result.to_frame()[["row", "optimal", "infeasible"]]
    assert flags.values.tolist() == [[0, False, True], [3, True, False]]
    for row, word in (0, "infeasible"), (3, "optimal"):
        assert word in repr(result) and word in get_plot_text(result.plot(row=row))
