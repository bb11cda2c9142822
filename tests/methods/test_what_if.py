"""What-if curves, against the model's own predictions on changed tables."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_allclose
from perturbation_cases import KINDS, create_mixed_table, fit_case, predict_mixed, predict_response
from plot_assertions import assert_valid_layout
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from whyso import Explainer
from whyso.datasets import load_ames, load_census
from whyso.diagnostics.sensitivity import (
    compute_permutation_sensitivity,
    compute_range_influence,
    compute_sensitivity_influence,
)


@pytest.mark.parametrize("kind", [*KINDS, "threshold"])
def test_scaling_gives_the_models_own_means_and_decisions(kind):
    model, table, _ = fit_case(kind)
    result = Explainer(model, table).what_if("e", by="scale")
    assert_allclose(result.steps, np.linspace(0.5, 1.5, 11))
    for k, step in enumerate(result.steps):
        rows = table.assign(e=table.e * step)
        assert_allclose(result.values[k], predict_response(model, rows).mean(axis=0), atol=1e-6)
        beyond = (rows.e < table.e.min()) | (rows.e > table.e.max())
        assert result.outside[k] == pytest.approx(beyond.mean())
        if kind in ("regression", "targets"):
            assert result.positive is None
        else:
            decided = model.predict(rows)
            if kind == "multiclass":
                decided = decided[:, None] == model.classes_
            decided = decided == "late" if decided.dtype.kind in "UO" else decided
            assert_allclose(result.positive[k], decided.mean(axis=0), atol=1e-12)
    assert_valid_layout(result.plot())
    assert len(result.to_frame()) == result.values.size and "×1.5" in repr(result)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", [("a", None, None, "quantile"), ("kind", "q")])
def test_converted_model_equals_the_black_box(kind, change):
    model, table, _ = fit_case(kind)
    result = Explainer(model, table).what_if(*change)
    black_box = Explainer(lambda rows: predict_response(model, rows), table).what_if(*change)
    assert_allclose(result.values, black_box.values, atol=1e-6)


def test_the_score_scale_is_the_models_margin():
    model, table, _ = fit_case("linear")
    result = Explainer(model, table, output="early").what_if("e", steps=[2], scale="score")
    rows = table.assign(e=table.e * 2)
    assert_allclose(result.values, -model.decision_function(rows).mean())
    assert_allclose(result.positive, np.mean(model.predict(rows) == "early"))
    assert result.unit == "log-odds of early"


def test_a_level_gives_the_mean_over_every_choice_of_rows_to_switch():
    table = pd.DataFrame({"kind": ["p", "p", "q", "q", "r", "r", "r", None], "x": np.arange(8.0)})

    def predict(rows):
        return (rows.x**2 * rows.kind.map({"p": 3, "q": 1, "r": -1}).fillna(9)).to_numpy(float)

    result = Explainer(predict, table).what_if("kind", "p", [0, 0.5, 1, 2.5, 4])
    for value, count in zip(result.values, [0, 1, 2, 5, 5], strict=True):
        choices = (table.index.isin(rows) for rows in combinations(range(2, 7), count))
        means = [predict(table.assign(kind=table.kind.mask(rows, "p"))).mean() for rows in choices]
        assert value == pytest.approx(np.mean(means))
    assert_allclose(result.switched, np.array([0, 1, 2, 5, 5]) / 8)
    assert_allclose(result.reached, [0, 0.5, 1, 2.5, 2.5])
    assert "only 250%" in repr(result)
    assert_valid_layout(result.plot())


def test_a_quantile_shift_moves_each_row_by_its_rank():
    x = np.random.default_rng(0).permutation(100).reshape(-1, 1) ** 2
    result = Explainer(lambda x: x[:, 0], x).what_if("x0", steps=[-0.1, 0, 0.3])
    ranks = np.clip(np.arange(100)[:, None] + [-10, 0, 30], 0, 98)
    ranks[99, 1:] = 99  # it is beyond the 99th percentile already
    assert result.by == "quantile" and not result.outside.any()
    assert_allclose(result.values, np.mean(ranks**2, axis=0))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_quantile_shift_spreads_no_outlier_but_sets_a_rare_flag(sign):
    table = pd.DataFrame({"count": [0, 1, 2, 3] * 50 + [10**6], "flag": [0] * 200 + [1]}) * sign
    for name, expected in ("count", (3 * 200 + 10**6) / 201), ("flag", 1):
        explainer = Explainer(lambda rows, name=name: rows[name], table)
        result = explainer.what_if(name, steps=[sign], by="quantile")
        assert_allclose(result.values, sign * expected)


CHANGES = [
    *(
        (name, None, None, by)
        for name in ("whole", "nullable", "single")
        for by in ("scale", "quantile")
    ),
    ("day",),
    ("flag",),
    ("text", "c"),
    ("kind", "q"),
]


@pytest.mark.parametrize("change", CHANGES)
def test_columns_keep_their_dtype_and_missing_values(change):
    table, seen = create_mixed_table().assign(row=np.arange(60)), []
    explainer = Explainer(lambda rows: seen.append(rows) or predict_mixed(rows), table)
    seen.clear()
    assert np.ptp(explainer.what_if(*change).values) > 0
    for rows in seen:
        assert rows.dtypes.equals(table.dtypes)
        assert (rows.isna().to_numpy() == table.isna().to_numpy()[rows.row]).all()


@pytest.mark.parametrize("change", CHANGES)
def test_integer_weights_equal_repeated_rows(change):
    table, counts = create_mixed_table(), np.random.default_rng(0).integers(0, 4, 60)
    result = Explainer(predict_mixed, table, weights=counts).what_if(*change)
    repeated = Explainer(predict_mixed, table.loc[table.index.repeat(counts)]).what_if(*change)
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(result)).to_frame(), repeated.to_frame()
    )


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array, polars.DataFrame])
def test_integers_are_rounded_without_overflow_in_any_container(wrap):
    x = np.array([[0, 1], [7, 1], [120, 1]], np.int8)

    def predict(rows):
        return (rows.toarray() if sparse.issparse(rows) else np.asarray(rows))[:, 0]

    assert_allclose(
        Explainer(predict, wrap(x)).what_if(0, steps=[0.6, 2]).values, [76 / 3, 254 / 3]
    )


def test_quantities_are_scaled_and_years_and_months_are_shifted():
    table, _ = load_ames()
    explainer = Explainer(lambda rows: rows.Garage_Area, table)
    modes = {"Year_Built": "quantile", "Mo_Sold": "quantile", "Latitude": "quantile"}
    for name, mode in (modes | {"Garage_Area": "scale", "Pool_Area": "scale"}).items():
        assert explainer.what_if(name).by == mode
    assert np.ptp(explainer.what_if("Mo_Sold").values) == 0


def test_census_age_follows_the_published_study():
    table, target = load_census()
    table = pd.get_dummies(table)
    model = GradientBoostingClassifier(random_state=0).fit(table[::2], target[::2])
    result = Explainer(model, table).what_if("age")
    assert result.by == "scale"
    assert_allclose(result.values[[0, 5, 10]], [0.14, 0.24, 0.26], atol=0.015)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("kind",), "Choose from 'p', 'q', 'r'"),
        (("kind", "z"), "No row has 'kind' = 'z'"),
        (("kind", "p", [-1]), "cannot be negative"),
        (("kind", "p", None, "scale"), "Drop `by`"),
        (("day", None, None, "scale"), "cannot be scaled"),
        (("whole", None, [2], "quantile"), "from −1 to 1"),
        (("whole", None, 5), "`steps` must be a list"),
        (("whole", None, [np.nan]), "finite"),
        (("whole", None, None, "add"), "`by` is 'add'"),
        (("wholle",), "Did you mean 'whole'"),
        (("both",), "'whole', 'flag'"),
    ],
)
def test_invalid_argument_raises_with_its_cause(change, message):
    explainer = Explainer(predict_mixed, create_mixed_table(), groups={"both": ["whole", "flag"]})
    with pytest.raises(ValueError, match=message):
        explainer.what_if(*change)


def test_a_shift_moves_a_matching_share_of_tied_rows():
    table = pd.DataFrame({"flag": np.repeat([0, 1], [80, 20]), "other": np.arange(100.0)})
    result = Explainer(lambda t: 10.0 * t["flag"], table).what_if("flag", steps=[-0.1, 0, 0.2])
    np.testing.assert_allclose(result.switched, [0.1, 0, 0.2], atol=1e-12)
    np.testing.assert_allclose(result.values, [1, 2, 4], atol=1e-12)


def test_numeric_codes_are_shifted_and_not_scaled():
    table = pd.DataFrame({"code": np.repeat([20, 60, 120, 190], [50, 30, 15, 5])})
    effects = {20: 1.0, 60: 5.0, 120: 2.0, 190: 3.0}
    result = Explainer(lambda t: [effects[code] for code in t["code"]], table).what_if("code")
    assert result.by == "quantile"


@pytest.mark.parametrize("steps", [[0.9, 0.95], [-50, 0, 50]])
def test_ambiguous_steps_raise(steps):
    table = pd.DataFrame({"score": np.arange(650, 850)})
    with pytest.raises(ValueError, match="unclear whether `steps` multiply 'score'"):
        Explainer(lambda t: t["score"], table).what_if("score", steps=steps)


@pytest.mark.parametrize("nonzero_fraction", [0.1, 1])
def test_influence_values_give_the_stderr_of_range_over_sensitivity(nonzero_fraction):
    ratios, errors = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        amounts = rng.lognormal(0, 0.4, 400) * (rng.random(400) < nonzero_fraction)
        table = np.column_stack([amounts, rng.normal(size=400)])
        explainer = Explainer(lambda x: x[:, 0] * (1 + 2 * (x[:, 1] > 0)), table, seed=seed)
        context, result = explainer._context, explainer.what_if(0, by="scale")
        swap = compute_permutation_sensitivity(context, 0).mean()
        ratios.append(np.ptp(result.values) / result.spread / swap)
        influence = compute_range_influence(context, 0, result)
        influence -= ratios[-1] * compute_sensitivity_influence(context, 0)
        errors.append(np.linalg.norm(influence) / 400 / swap)
    assert 0.75 < np.mean(errors) / np.std(ratios, ddof=1) < 1.35


@pytest.mark.parametrize("variant", ["stock", "subclass", "instance", "raw scores"])
def test_scaling_many_rows_gives_the_boosters_own_means_and_decisions(variant, monkeypatch):
    class CautiousClassifier(XGBClassifier):
        def predict(self, rows, **options):
            return super().predict(rows, **options) if options else predict_cautiously(rows)

    def predict_cautiously(rows):
        return (model.predict_proba(rows)[:, 1] > 0.8).astype(int)

    monkeypatch.setattr("whyso.methods.what_if.compute.CACHE_FLOATS", 1)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(0.8, 1, (5000, 3)), columns=list("abc"))
    target = table["a"] * table["b"] + rng.normal(size=len(table)) > 0.5
    table.loc[:200, "a"], table.loc[:100, "a"] = 0.0, np.nan
    objective = "binary:logitraw" if variant == "raw scores" else "binary:logistic"
    model = CautiousClassifier if variant == "subclass" else XGBClassifier
    model = model(n_estimators=10, max_depth=4, objective=objective).fit(table, target)
    if variant == "instance":
        stock = model.predict
        model.predict = lambda rows, **k: stock(rows, **k) if k else predict_cautiously(rows)
    factors = [1.5, -1, 1, 0, 0.9]
    scaled = [table.assign(a=table["a"] * factor) for factor in factors]
    result = Explainer(model, table, threads=2).what_if("a", steps=factors, by="scale")
    assert_allclose(result.positive, [model.predict(rows).mean() for rows in scaled], atol=1e-12)
    if variant != "raw scores":
        means = [model.predict_proba(rows)[:, 1].mean() for rows in scaled]
        assert_allclose(result.values, means, atol=1e-6)
    low, high = table["a"].min(), table["a"].max()
    assert_allclose(result.outside, [((r["a"] < low) | (r["a"] > high)).mean() for r in scaled])
    assert_allclose(result.switched, [(factor != 1) * (1 - 201 / 5000) for factor in factors])


@pytest.mark.parametrize("container", ["uint8", "UInt8", "uint8[pyarrow]", "polars", "matrix"])
def test_integers_stay_integers_when_a_factor_overflows_their_dtype(container):
    def count_characters(rows):
        values = rows[:, 0] if container == "matrix" else rows["hours"]
        return np.array([len(str(value)) for value in values], float)

    hours, factors = np.arange(0, 240, 2), [0.5, 1.5, -1]
    table = pd.DataFrame({"hours": hours}).astype("uint8" if container.isalpha() else container)
    converters = {"polars": polars.from_pandas, "matrix": np.asarray}
    explainer = Explainer(count_characters, converters.get(container, pd.DataFrame)(table))
    result = explainer.what_if(0 if container == "matrix" else "hours", steps=factors, by="scale")
    expected = [np.mean([len(str(int(value))) for value in hours * factor]) for factor in factors]
    assert_allclose(result.values, expected)


def test_two_classes_that_are_predicted_as_indicators_have_a_positive_rate():
    table = np.random.default_rng(0).normal(size=(200, 2))
    booster = XGBClassifier(n_estimators=3, objective="multi:softprob", num_class=2)
    model = make_pipeline(StandardScaler(), booster).fit(table, table.sum(axis=1) > 0.5)
    result = Explainer(model, table).what_if(0, steps=[1, 2], by="scale")
    expected = [model.predict(table * [factor, 1])[:, 1].mean() for factor in (1, 2)]
    assert_allclose(result.positive, expected)
