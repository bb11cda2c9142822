"""Supported input tables, and the errors for invalid ones."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_models import fit_random_model
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler
from xgboost import XGBRegressor

from whyso import Explainer
from whyso.data.validation import validate_table
from whyso.datasets import load_ames, load_census

MODEL, TABLE = fit_random_model(4)
NUMBERS = TABLE[["a", "b", "c"]].fillna(0.5)
FOREST = RandomForestRegressor(3, random_state=0).fit(NUMBERS, NUMBERS.prod(axis=1))


def test_rows_are_matched_by_name_and_label():
    explainer = Explainer(MODEL, TABLE)
    expected = explainer.shap(TABLE[5:6]).values
    row = TABLE[5:6]
    for equivalent_rows in [
        row.iloc[:, ::-1].assign(extra="x"),
        row.assign(kind=row["kind"].astype(str).astype("category")),
        row.assign(kind=row["kind"].cat.reorder_categories(list("vutsrqp"))),
        row.astype({"kind": str, "a": "Float64"}),
        row.astype(object),
        TABLE.iloc[5],
        TABLE.iloc[5].to_dict(),
        row.to_dict("records"),
        pl.from_pandas(row),
        pa.table(row),
    ]:
        assert_allclose(explainer.shap(equivalent_rows).values, expected, atol=1e-12)


def test_features_follow_the_column_order_of_the_reference():
    shuffled = TABLE.iloc[:, ::-1]
    result = Explainer(MODEL, shuffled).shap(TABLE[:3])
    assert result.features == list(shuffled)
    assert_allclose(
        result.values[:, ::-1], Explainer(MODEL, TABLE).shap(TABLE[:3]).values, atol=1e-12
    )


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.table,
        np.asarray,
        np.asfortranarray,
        lambda t: t.to_numpy().tolist(),
        lambda t: t.to_numpy(object),
        lambda t: sparse.csc_array(t.to_numpy()),
        lambda t: sparse.coo_matrix(t.to_numpy()),
        lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_every_container_gives_the_same_result(convert):
    result = Explainer(FOREST, convert(NUMBERS)).shap(convert(NUMBERS[:4]))
    assert (result.route, result.features) == ("trees", ["a", "b", "c"])
    assert_allclose(result.values, Explainer(FOREST, NUMBERS).shap(NUMBERS[:4]).values, atol=1e-12)


def test_a_fraction_or_a_missing_value_in_an_integer_column_is_kept():
    explainer = Explainer(lambda t: t["n"].fillna(-1) * 2.0, pd.DataFrame({"n": [0, 0]}))
    assert_allclose(explainer.shap(pd.DataFrame({"n": [2.5, np.nan]})).values, [[5], [-2]])


def test_inputs_are_not_changed_and_later_edits_do_not_reach_the_explainer():
    array = NUMBERS.to_numpy(copy=True)

    def overwrite_and_predict(rows):
        rows *= 2
        return rows.sum(axis=1)

    explainer = Explainer(overwrite_and_predict, array)
    before = explainer.shap(array[:2]).values
    assert_array_equal(array, NUMBERS)
    array[2:] = 0
    assert_array_equal(explainer.shap(array[:2]).values, before)


@pytest.mark.parametrize("dtypes", [(np.float64, np.float32), (np.float32, np.float64)])
def test_rows_keep_their_own_precision(dtypes):
    table = (NUMBERS * 1.1).astype(np.float32)
    reference, rows = (table.astype(dtype) for dtype in dtypes)
    model = make_pipeline(StandardScaler(), XGBRegressor(n_estimators=20, tree_method="hist")).fit(
        reference, table.prod(axis=1)
    )
    assert not np.allclose(model.predict(rows), model.predict(reference))
    assert_allclose(
        Explainer(model, reference).shap(rows).prediction, model.predict(rows), atol=1e-5
    )


@pytest.mark.parametrize("final", [Ridge(), RandomForestRegressor(3), KNeighborsRegressor()])
def test_a_model_refitted_after_the_explainer_was_built_is_refused(final):
    model = make_pipeline(StandardScaler(), final).fit(NUMBERS, NUMBERS.sum(axis=1))
    explainer = Explainer(model, NUMBERS)
    model.fit(NUMBERS * 3 + 1, NUMBERS["a"])
    with pytest.raises(ValueError, match="Build a new Explainer"):
        explainer.shap(NUMBERS[:1])


def test_an_edit_to_a_reference_too_large_to_copy_is_detected():
    table = np.zeros((2**23, 3), np.float32)
    explainer = Explainer(FOREST, table)
    table += 1
    with pytest.raises(ValueError, match="Build a new Explainer"):
        explainer.shap(table[:1])


def test_data_passed_again_keeps_its_weights_in_averages():
    explainer = Explainer(FOREST, NUMBERS, weights=NUMBERS["a"].abs())
    weighted = np.average(np.abs(explainer.shap().values), 0, NUMBERS["a"].abs())
    assert_allclose(explainer.shap(NUMBERS.copy()).importance().values, weighted)
    other_result = explainer.shap(NUMBERS + 1)
    assert_allclose(other_result.importance().values, np.abs(other_result.values).mean(axis=0))


def test_an_explainer_pickles():
    explainer = Explainer(MODEL, TABLE)
    expected = explainer.shap().values
    assert_array_equal(pickle.loads(pickle.dumps(explainer)).shap().values, expected)


def test_a_constant_term_is_attributed_to_no_feature():
    steps = make_column_transformer((PolynomialFeatures(), ["b"]), ("passthrough", ["c"]))
    model = make_pipeline(steps, Ridge(fit_intercept=False)).fit(NUMBERS, NUMBERS["b"] + 3)
    assert not Explainer(model, NUMBERS).shap().values[:, 0].any()


def fit_batch_centring_model():
    steps = make_column_transformer((FunctionTransformer(lambda t: t - t.mean()), ["a"]))
    return make_pipeline(steps, Ridge()).fit(NUMBERS, NUMBERS["a"])


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (RandomForestClassifier(), NUMBERS, {}, "not fitted"),
        (RandomForestClassifier, NUMBERS, {}, "Pass a fitted instance"),
        ("model.pkl", NUMBERS, {}, "no predict method"),
        (FOREST, "data.csv", {}, "`data` is a str"),
        (FOREST, NUMBERS[["a", "c"]], {}, "lacks 1 of the columns .*'b'"),
        (FOREST, NUMBERS[["a", "b", "c", "a"]], {}, "duplicated column names: 'a'"),
        (FOREST, NUMBERS[:0], {}, "empty: it has no rows"),
        (FOREST, NUMBERS[[]], {}, "empty: it has no columns"),
        (FOREST, np.zeros((4, 2)), {}, "has 2 columns, but the model was fitted on 3"),
        (FOREST, np.zeros(3), {}, "two-dimensional"),
        (lambda t: np.full(len(t), np.nan), NUMBERS, {}, "returned NaN"),
        (lambda t: np.zeros(len(t) + 1), NUMBERS, {}, "returned shape"),
        (lambda t: np.zeros((len(t), 2, 2)), NUMBERS, {}, "returned shape"),
        (lambda t: np.zeros((len(t), min(len(t), 5))), NUMBERS, {}, "3 numbers .* but 5 before"),
        (lambda t: ["yes"] * len(t), NUMBERS, {}, "other than numbers"),
        (lambda t: np.random.default_rng().random(len(t)), NUMBERS, {}, "two predictions"),
        (lambda t: t["e"].fillna(t["e"].mean()), TABLE, {}, "two predictions"),
        (FOREST, NUMBERS, {"weights": ["heavy"] * 300}, "`weights` must be"),
        (fit_batch_centring_model(), NUMBERS, {}, "two predictions"),
        (FOREST, NUMBERS, {"target": [1, 2]}, "`target` has 2 values for 300 rows"),
        (FOREST, NUMBERS, {"weights": np.zeros(300)}, "not all zero"),
        (FOREST, NUMBERS, {"weights": NUMBERS["a"]}, "none negative"),
        (FOREST, NUMBERS, {"weights": NUMBERS["a"].abs()[::-1]}, "another order"),
        (FOREST, NUMBERS, {"groups": {"g": ["a", "B"]}}, "Did you mean 'b'"),
        (FOREST, NUMBERS, {"groups": {"g": ["a"], "h": ["a"]}}, "in both"),
        (FOREST, NUMBERS, {"groups": {"c": ["a", "b"]}}, "reuses the name"),
        (FOREST, NUMBERS, {"labels": {"z": "Zed"}}, "`labels` names 'z'"),
        (FOREST, NUMBERS, {"output": "yes"}, "`output` is 'yes'"),
        (FOREST, NUMBERS, {"holdout": NUMBERS}, "`holdout` is a pair"),
        (FOREST, NUMBERS, {"threads": 0}, "`threads` is 0"),
        (FOREST, NUMBERS, {"seed": None}, "`seed` is None"),
    ],
)
def test_an_invalid_model_or_reference_raises_an_error_with_its_cause(
    model, data, options, message
):
    with pytest.raises((ValueError, TypeError), match=message):
        Explainer(model, data, **options)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (NUMBERS[["a", "c"]], {}, "`rows` lacks 1 of the columns .*'b'"),
        (NUMBERS[["a", "b", "c", "c"]], {}, "`rows` has duplicated column names: 'c'"),
        (NUMBERS[:0], {}, "`rows` is empty"),
        ([], {}, "`rows` is empty"),
        (np.zeros((1, 4)), {}, "`rows` has 4 columns"),
        (NUMBERS.astype({"b": str}), {}, "'b' holds text in `rows` but numbers in `data`"),
        (NUMBERS.assign(c=np.inf), {}, "'c'"),
        (None, {"scale": "probability"}, "`scale` is 'probability'"),
        (None, {"method": "kernel"}, "`method` is 'kernel'"),
        (None, {"budget": 0}, "`budget` is 0"),
        (None, {"budget": 10, "exact": True}, "Drop one"),
    ],
)
def test_invalid_rows_or_options_raise_an_error_with_their_cause(rows, options, message):
    with pytest.raises(ValueError, match=message):
        Explainer(FOREST, NUMBERS).shap(rows, **options)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"a": [2**53, 2**53 + 1]}),
        pd.DataFrame({"a": pd.to_datetime([1, 2], unit="ns")}),
        pd.DataFrame({"a": pd.Series([None, np.nan], dtype=object)}),
        sparse.csr_array(([0.0], [0], [0, 1, 1]), shape=(2, 1)),
    ],
)
def test_values_that_a_model_can_distinguish_have_different_hashes(table):
    first, second = validate_table(table).hash_values([0])[0]
    assert first != second


def test_interactions_too_large_for_memory_are_refused():
    with pytest.raises(ValueError, match="the limit is 8 GB"):
        Explainer(lambda x: x[:, 0], np.zeros((2000, 1000))).interactions()


def test_the_bundled_data_match_their_published_statistics():
    people, income = load_census()
    assert (people.shape, income.sum()) == ((32_561, 14), 7_841)
    assert people["workclass"].isna().sum() == 1_836
    houses, price = load_ames()
    assert (houses.shape, price.median()) == ((2_930, 73), 160_000)
    assert not houses.isna().any(axis=None)
    assert "None" in houses["Mas_Vnr_Type"].cat.categories


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_a_frame_of_one_dtype_behaves_like_separate_columns(dtype):
    frame = pd.DataFrame(np.arange(24).reshape(6, 4), columns=list("abcd"), dtype=dtype)
    if dtype is not np.int64:
        frame.iloc[3, 1] = np.nan
    table = validate_table(frame).copy()
    separate, indices = table.select(range(4)), np.array([5, -3, 0])
    for rows in indices, slice(1, 5), np.arange(6) > 2:
        expected = separate.take(rows).to_numbers([3, 1])
        assert_array_equal(table.take(rows).to_numbers([3, 1]), expected)
    assert table.find_first_missing_rows().tolist() == separate.find_first_missing_rows().tolist()
    edited = table.with_column(0, table.get_column(2))
    table.to_numbers(range(4))[:] = -1
    assert_array_equal(table.view_numbers(np.arange(4)), frame.T)
    assert_array_equal(edited.view_numbers(np.arange(4)), frame[list("cbcd")].T)
    assert len(pickle.dumps(table)) <= len(pickle.dumps(separate)) + 16


def test_a_level_that_the_reference_lacks_keeps_its_code_in_any_batch():
    reference = pd.DataFrame({"grade": pd.Categorical(list("ABC"))})
    rows = pd.DataFrame({"grade": pd.Categorical(list("EDA"), list("ABCDE"))})
    explainer = Explainer(lambda table: table["grade"].cat.codes.to_numpy(float), reference)
    assert explainer.shap(rows).prediction.tolist() == [4, 3, 0]
    assert explainer.shap(rows[:1]).prediction.tolist() == [4]


@pytest.mark.parametrize("groups", [None, {"first": ["a"], "second": ["b"]}])
def test_a_shared_label_protects_all_its_features_and_selects_none(groups):
    target = NUMBERS.sum(axis=1)
    model, labels = Ridge().fit(NUMBERS, target), {"a": "Race", "b": "Race"}
    explainer = Explainer(model, NUMBERS, target, groups=groups, labels=labels)
    reasons = explainer.reasons(NUMBERS, "high", 0, protected="Race", resamples=0).to_frame()
    assert reasons["feature"].nunique() == 3
    assert_array_equal(reasons["protected"], reasons["feature"] != "c")
    with pytest.raises(ValueError, match="'Race' is the label of each of 'a', 'b'"):
        explainer.refit_with_constraints(drop=["Race"])


@pytest.mark.parametrize("types_mapper", [None, pd.ArrowDtype])
def test_dates_keep_their_time_zone_in_pandas_and_arrow_dtypes(types_mapper):
    frame = pd.DataFrame({"opened": pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo")})
    data = pa.table(frame).to_pandas(types_mapper=types_mapper)
    explainer = Explainer(lambda rows: rows["opened"].dt.hour.to_numpy(float), data)
    grid = ["2020-01-02 05:00", "2020-01-02 05:00+00:00"]
    assert_allclose(explainer.pdp("opened", grid).values, [5, 14])
    with pytest.raises(ValueError, match=r"'opened'.* only one has a time zone"):
        explainer.shap(frame.assign(opened=frame["opened"].dt.tz_localize(None)))
