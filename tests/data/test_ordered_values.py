"""Decimals, durations and dates give the results of the plain numbers that they represent."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from library_versions import requires
from numpy.testing import assert_allclose
from ordered_cases import OBJECTS, PLAIN, TABLES, create_strict_model, predict_plain
from sklearn.ensemble import HistGradientBoostingRegressor
from xgboost import XGBRegressor

from whyso import Explainer
from whyso.data.validation import align_rows, validate_table

CALLS = {
    "shap": lambda ex, rows: ex.shap(rows).values,
    **{f"pdp {name}": lambda ex, _, name=name: ex.pdp(name).values for name in PLAIN},
    **{f"ale {name}": lambda ex, _, name=name: ex.ale(name).values for name in PLAIN},
    "grid": lambda ex, _: ex.pdp("tenure", grid=[1.5, 30]).values,
    "what_if tenure": lambda ex, _: ex.what_if("tenure", by="scale", steps=[0.5, 1.1]).values,
    "what_if income": lambda ex, _: ex.what_if("income", by="scale", steps=[0.5, 1.1]).values,
    "what_if opened": lambda ex, _: ex.what_if("opened").values,
}


@pytest.fixture(scope="module")
def plain_results():
    explainer = Explainer(predict_plain, PLAIN)
    results = {name: call(explainer, PLAIN[:3]) for name, call in CALLS.items()}
    return results, explainer.reasons(PLAIN[:20], "low", 60).to_frame()


@pytest.mark.parametrize("container", TABLES)
def test_each_method_gives_the_results_of_plain_columns(container, plain_results):
    table = TABLES[container]
    actual, (expected, plain_reasons) = Explainer(create_strict_model(table), table), plain_results
    for name, call in CALLS.items():
        tolerance = 0.01 if name == "what_if income" else 1e-9  # scaled amounts round to cents
        assert_allclose(call(actual, table[:3]), expected[name], 0, tolerance, err_msg=name)
    reasons = actual.reasons(table[:20], "low", 60).to_frame()
    assert reasons.state.tolist() == plain_reasons.state.tolist()
    assert {"high", "low"} <= set(reasons.state)
    is_tenure = (reasons.feature == "tenure") & reasons.value.notna()
    assert (reasons.value == plain_reasons.value + " days")[is_tenure].all() and is_tenure.any()


@pytest.mark.parametrize("container", TABLES)
@pytest.mark.parametrize("source", ["objects", "pandas on Arrow", "polars", "plain"])
def test_rows_of_any_container_take_the_types_of_the_reference(container, source):
    table = TABLES[container]
    rows = TABLES.get(source, PLAIN.assign(tenure=pd.to_timedelta(PLAIN.tenure, "D")))
    for row_count in 1, 5:  # the first row is all missing
        aligned = align_rows(rows[:row_count], validate_table(table))
        assert [aligned.get_column(j).kind for j in range(3)] == ["number", "number", "date"]
        predictions = create_strict_model(table)(aligned.to_native())
        assert_allclose(predictions, predict_plain(PLAIN[:row_count]))


@pytest.mark.parametrize("container", TABLES)
def test_a_bare_number_is_refused_as_a_duration(container):
    with pytest.raises(ValueError, match=r"'tenure' holds numbers in `rows` but durations"):
        align_rows(PLAIN[:3], validate_table(TABLES[container]))


def test_decimals_keep_digits_that_a_float_or_the_reference_lacks():
    table = validate_table(pd.DataFrame({"id": [Decimal(10**20), Decimal(10**20 + 1), 0]}))
    assert len(set(table.hash_values([0])[0])) == 3
    for reference in TABLES.values():
        rows = align_rows(OBJECTS[1:2].assign(income=Decimal("1.23456")), validate_table(reference))
        assert rows.get_column(0).values.tolist() == [1.23456]


def test_arguments_take_decimals_and_durations():
    explainer = Explainer(create_strict_model(OBJECTS), OBJECTS)
    curve = explainer.pdp("tenure", grid=np.array([36, 48], "timedelta64[h]"))
    assert_allclose(curve.values, explainer.pdp("tenure", grid=[1.5, 2]).values)
    assert "tenure (days)" in repr(curve)
    typed, plain = (
        explainer.recourse(
            OBJECTS[1:9], adverse="low", cutoff=80, changeable=constraints
        ).to_frame()
        for constraints in (
            {"income": (Decimal(20), Decimal(70)), "tenure": (pd.Timedelta(days=30), None)},
            {"income": (20, 70), "tenure": (30, None)},
        )
    )
    pd.testing.assert_frame_equal(typed, plain)


def test_a_missing_code_is_matched_in_a_decimal_column():
    floats = pd.DataFrame({"dti": [-999, 1.5, 2.5, 3.5] * 10})
    model = XGBRegressor(n_estimators=3, missing=-999).fit(floats, [3, 0, 1, 3] * 10)
    decimals = floats.map(Decimal)
    actual = Explainer(model.get_booster(), decimals, missing=-999).shap().prediction
    assert_allclose(actual, model.predict(floats), atol=1e-5)


@requires("sklearn", "1.4")  # which encodes categories itself
@pytest.mark.parametrize("name", PLAIN)
def test_a_model_may_treat_ordered_values_as_categories(name):
    rows = pd.concat([OBJECTS[[name]][1:5]] * 30, ignore_index=True)
    model = HistGradientBoostingRegressor(max_iter=5, categorical_features=[name])
    result = Explainer(model.fit(rows, np.arange(120) % 4), rows).shap()
    assert result.route == "trees"
    assert_allclose(result.prediction, model.predict(rows))
