"""Values at the limits of their dtypes, on which NumPy 1 and 2, or pandas 2 and 3, differ."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import whyso
from whyso.data.dates import parse_iso_dates
from whyso.data.validation import validate_table
from whyso.io import ReadOptions
from whyso.scale.streaming import explain_file
from whyso.stats.linear_dependence import find_weighted_sums
from whyso.text.format import format_list

pytestmark = pytest.mark.filterwarnings("error")
MATRIX = np.random.default_rng(0).normal(size=(60, 3))


def create_date_table(texts, unit):
    return pd.DataFrame({"day": np.array(texts, f"datetime64[{unit}]")})


def predict_years(rows):
    return rows["day"].to_numpy().astype("datetime64[Y]").astype(float) + 1970


def test_sampled_results_do_not_depend_on_the_unit_of_dates():
    days = np.datetime64("2020-01-01") + np.arange(60) * 100

    def predict(rows):
        return np.sin(predict_years(rows) * rows["a"]) * rows["b"] * rows["c"]

    results = []
    for unit in "us", "ns", "s":
        table = create_date_table(days, unit).assign(**dict(zip("abc", MATRIX.T, strict=True)))
        explainer = whyso.Explainer(predict, table)
        values = explainer.shap(table[:2], exact=False, budget=150)
        results.append(np.append(values.values, explainer.surrogate(leaves=3).values))
    assert values.stderr.any()
    assert_array_equal(results[1:], [results[0]] * 2)


def test_a_dates_hash_keeps_nanoseconds_and_is_the_same_in_any_batch():
    texts = ["2020-01-01", "2020-01-01T00:00:00.000000001", "NaT", "1960-01-01T00:00:00.000000001"]
    table = validate_table(create_date_table(texts, "ns"))
    hashes = table.hash_values([0])[0].tolist()
    assert len(set(hashes)) == 4
    assert hashes == [table.take(slice(k, k + 1)).hash_values([0]).item() for k in range(4)]


def test_nanosecond_dates_may_be_over_292_years_apart():
    table = create_date_table(["1900-01-01", "2020-01-01", "2250-01-01", "2260-01-01"], "ns")
    explainer = whyso.Explainer(predict_years, table)
    curve = explainer.ale("day", grid=["1900-01-01", "2260-01-01"])
    assert_allclose(curve.shares, [0.5, 0.5])
    assert_allclose(curve.values, np.array([1900, 2260]) - predict_years(table).mean(), atol=0.01)


def test_a_date_after_2262_is_accepted_in_grids_rows_and_bounds():
    table = create_date_table(["2020-01-01", "2021-01-01", "9999-12-31"] * 10, "us")
    explainer = whyso.Explainer(predict_years, table)
    assert explainer.pdp("day", [date(2020, 1, 1), "9999-12-31"]).values.tolist() == pytest.approx(
        [2020, 9999]
    )
    assert explainer.shap({"day": table["day"].max()}).prediction == 9999
    changeable = {"day": ("2020-01-01", "9999-12-31")}
    recourse = explainer.recourse(table[:1], adverse="low", cutoff=3000, changeable=changeable)
    assert len(recourse.to_frame()) == 1


def test_a_date_after_2262_is_parsed_from_text(tmp_path):
    texts = ["2020-01-01T00:00:00", "9999-12-31T00:00:00", None]
    assert_array_equal(parse_iso_dates(pd.Series(texts)), np.array(texts, "datetime64[us]"))
    assert parse_iso_dates(pd.Series(["2020-01-01", "9999-13-01"])) is None

    reference, rows, out = (tmp_path / name for name in ("r.parquet", "rows.csv", "out.parquet"))
    create_date_table(["2020-01-01", "2021-01-01"] * 15, "us").to_parquet(reference)
    rows.write_text("day\n31/12/9999\n")
    explain_file(predict_years, rows, reference, out, reading=ReadOptions(date_order="dmy"))
    assert pd.read_parquet(out)["_prediction"].tolist() == [9999]


def test_large_linear_terms_that_cancel_keep_their_differences():
    # Least squares gives such terms to collinear inputs, such as a complete one-hot encoding.
    table = pd.DataFrame({"a": 1e9 + MATRIX[:, 0], "b": MATRIX[:, 1]})
    target = MATRIX[:, 0] + MATRIX[:, 1]
    model = LinearRegression().fit(table, target)
    converted = whyso.Explainer(model, table, target)
    black_box = whyso.Explainer(lambda rows: model.predict(rows), table, target)
    assert converted.shap(table[:1]).route == "linear"
    for call in (
        lambda explainer: explainer.permutation_importance(),
        lambda explainer: explainer.what_if("a", by="quantile"),
        lambda explainer: explainer.ale("a"),
        lambda explainer: explainer.lime(table[:1], samples=200),
    ):
        assert_allclose(call(converted).values, call(black_box).values, atol=1e-4)


def test_scaling_beyond_float16_widens_the_column():
    table = pd.DataFrame({"amount": np.float16([20_000, 60_000])})
    explainer = whyso.Explainer(lambda rows: rows["amount"].to_numpy(float), table)
    assert_allclose(explainer.what_if("amount", steps=[1, 2], by="scale").values, [40_000, 80_000])


def test_narrow_integer_arguments_equal_python_integers():
    target = MATRIX.prod(axis=1)
    explainer = whyso.Explainer(lambda rows: rows.prod(axis=1), MATRIX, target)
    table, options = np.tile(MATRIX, (4, 1)), {"models": "linear", "sizes": [], "threads": 1}
    for call in (
        lambda cast: explainer.permutation_importance(repeats=cast(100)).stderr,
        lambda cast: explainer.lime(MATRIX[:1], samples=cast(100)).values,
        lambda cast: whyso.study(table, table[:, 0], parts=cast(2), top=1, **options).curves[
            "mean"
        ],
    ):
        assert_array_equal(call(np.int8), call(int))


def test_a_weighted_sum_is_found_without_a_warning():
    values = np.vstack([MATRIX.T, MATRIX.sum(axis=1)])
    assert find_weighted_sums(values, np.full(60, 1 / 60))[0][:2] == (3, [0, 1, 2])


def test_messages_show_numpy_scalars_as_plain_values():
    assert format_list([np.int8(3), np.float64(0.5), np.True_, np.str_("a")]) == "3, 0.5, True, 'a'"
