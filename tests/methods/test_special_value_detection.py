"""Which values are special codes."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from special_value_cases import APPLICANTS, create_explainer

import whyso
from whyso import Explainer
from whyso.data.code_detection import find_candidates
from whyso.datasets import load_ames, load_census
from whyso.methods.special_values import find_special_values, get_detector
from whyso.models.reference_sample import get_subsampled_context

pytestmark = pytest.mark.filterwarnings("error", "ignore::FutureWarning:xgboost")

RNG = np.random.default_rng(0)
AMOUNTS = {
    "ratio": RNG.uniform(0, 40, 500).round(1),
    "count": RNG.poisson(1.5, 500),
    "months": RNG.integers(0, 120, 500),
    "income": RNG.lognormal(11, 0.5, 500).round() * (RNG.random(500) < 0.9),
    "signed": RNG.normal(0, 20, 500).round(),
    "days": -RNG.integers(0, 15_000, 500),
    "year": RNG.integers(1950, 2020, 500),
    "flag": RNG.integers(0, 2, 500),
}


def detect_codes(name, values, model=lambda x: x[:, 0], dtype=float):
    """Return the codes of a column that holds some amounts, and each of `values` 20 times."""
    column = np.append(AMOUNTS[name], np.repeat(values, 20)).astype(dtype)
    return list(find_special_values(Explainer(model, column[:, None])._context, 0))


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        *((name, [-999]) for name in AMOUNTS if name != "days"),
        *((name, [99_999_999]) for name in AMOUNTS),
        *((name, [-9, -8, -7]) for name in ("ratio", "count", "months", "income", "flag")),
        *((name, [-1]) for name in ("ratio", "months", "income", "year")),
        ("months", [9996, 9997, 9998, 9999]),
        ("ratio", [-999.9, -1, 9999]),
        ("ratio", [-1000]),
        ("year", [9999]),
        ("days", [365_243]),
    ],
    ids=str,
)
def test_an_isolated_code_is_detected_even_if_the_model_reads_it_as_an_amount(name, codes):
    assert detect_codes(name, codes) == codes


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, []) for name in AMOUNTS),
        ("year", [0]),
        ("ratio", [40]),
        ("months", [99]),
        ("income", [999_999]),
        ("count", [-2, -1]),
        ("flag", [-1]),
        ("signed", [-1]),
        ("months", [-5, -4, -3, -2, -1]),
    ],
    ids=str,
)
def test_an_ordinary_point_mass_is_no_code(name, values):
    assert detect_codes(name, values) == []


@pytest.mark.parametrize(("name", "value"), [("months", 999), ("count", 99), ("count", -1)])
def test_an_ambiguous_value_is_a_code_only_if_it_breaks_the_models_trend(name, value):
    middle = AMOUNTS[name].max() / 2
    assert detect_codes(name, [value], lambda x: np.clip(x[:, 0], -1, 2 * middle)) == []
    assert detect_codes(name, [value], lambda x: np.where(x == value, middle, x)[:, 0]) == [value]


def test_float32_rounding_does_not_hide_a_code():
    assert detect_codes("ratio", [-999.9, 99_999_999], dtype=np.float32) == [-999.9, 99_999_999]
    column = np.append(AMOUNTS["ratio"], 99_999_999).astype(np.float32)[:, None]
    curve = Explainer(lambda x: x[:, 0], column).pdp(0)
    assert curve.grid[-2:].tolist() == [column[:-1].max(), 99_999_999]


def test_random_columns_have_no_certain_code():
    rng = np.random.default_rng(1)
    for _ in range(300):
        size, scale = rng.integers(30, 2000), 10 ** rng.uniform(0, 3)
        normal = rng.normal(rng.uniform(0, 4), 1, size)
        for values in normal, rng.lognormal(0, 1, size), rng.standard_t(3, size):
            assert not find_candidates((scale * values).round()).certain


@pytest.mark.parametrize("load", [load_census, load_ames])
def test_the_bundled_tables_have_no_code(load):
    table, _ = load()
    detector = get_detector(Explainer(lambda rows: np.zeros(len(rows)), table)._context)
    assert not any(detector.values())


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        RandomForestClassifier(20, max_depth=8, random_state=0),
        xgboost.XGBClassifier(n_estimators=30, max_depth=4, n_jobs=1),
    ],
    ids=["linear", "forest", "booster"],
)
def test_the_top_coded_capital_gain_stays_high_in_a_small_reference(model):
    table, target = load_census()
    table = table.select_dtypes("number")
    model.fit(table[:8000], target[:8000])
    rows = table[table.capital_gain == 99_999][:3]
    reference = pd.concat([table[table.capital_gain < 20_000][:500], rows])
    assert find_candidates(reference.capital_gain.to_numpy(float)).ambiguous == [99_999]
    frame = Explainer(model, reference).reasons(rows, 1, 0.5, top=1, resamples=0).to_frame()
    assert frame.text.tolist() == ["capital_gain is high"] * 3


def test_a_declaration_replaces_detection_in_its_column_only():
    context = create_explainer(special_values={"dti": {0: "no debt"}, "income": {}})._context
    assert find_special_values(context, 1) == {0: "no debt"}
    assert find_special_values(context, 3) == {-9: "code −9", -8: "code −8", -7: "code −7"}
    assert create_explainer(special_values={"dti": {}}).pdp("dti").grid[0] == -999


@pytest.mark.parametrize("codes", [{"x": "label"}, {np.nan: "label"}])
def test_an_invalid_code_is_named(codes):
    with pytest.raises(ValueError, match=r"`special_values\['dti'\]`"):
        create_explainer(special_values={"dti": codes})


def test_a_subsample_has_the_codes_of_the_whole_reference():
    context = create_explainer()._context
    assert find_special_values(get_subsampled_context(context, 8), 3) == find_special_values(
        context, 3
    )


def test_the_models_missing_value_code_reads_missing():
    table = APPLICANTS.fillna(17).assign(dti=APPLICANTS.dti.replace(-999, 17))
    model = xgboost.XGBRegressor(n_estimators=5, missing=17, n_jobs=1).fit(table, table.dti == 17)
    rows = table[table.dti == 17]
    for explainer in Explainer(model, table), Explainer(model.get_booster(), table, missing=17):
        assert explainer.pdp("dti").special_values == {17: "missing"}
        frame = explainer.reasons(rows, "high", 0.5, top=1, resamples=0).to_frame()
        assert set(zip(frame.state, frame.text, strict=True)) == {("missing", "dti is missing")}


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array])
def test_a_matrix_has_codes_and_they_pickle_without_the_model(wrap):
    matrix = wrap(APPLICANTS[["income", "dti"]].to_numpy())
    detector = get_detector(Explainer(lambda x: x @ np.ones(2), matrix)._context)
    assert pickle.loads(pickle.dumps(detector)) == {1: {-999: "code −999"}}


@pytest.mark.parametrize(
    ("code", "amount_count"), [(-2, 6), (-10, 80), (-100, 80), (2**31 - 1, 80)]
)
def test_a_lone_negative_or_an_overflow_value_that_raises_the_score_is_a_code(code, amount_count):
    X = pd.DataFrame({"x": np.append(np.arange(400) % amount_count, [code] * 40)})
    explainer = whyso.Explainer(lambda rows: np.where(rows.x == code, 100.0, rows.x), X)
    assert list(explainer.pdp("x").special_values) == [code]
