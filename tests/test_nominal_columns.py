"""Integer columns that the model reads as categories have no direction."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, TargetEncoder

import whyso

lightgbm = pytest.importorskip("lightgbm")
xgboost = pytest.importorskip("xgboost")
catboost = pytest.importorskip("catboost")

EFFECTS = np.array([0.0, 3.0, -1.0, 2.0, -2.0, 4.0, 0.5])
RNG = np.random.default_rng(0)
X = pd.DataFrame({"region": RNG.integers(0, 7, 600), "inquiries": RNG.integers(1, 9, 600)})
TARGET = EFFECTS[X.region] + 0.5 * X.inquiries


def fit_encoded(encoder):
    columns = make_column_transformer((encoder, ["region"]), remainder="passthrough")
    return make_pipeline(columns, Ridge()).fit(X, TARGET)


def fit_xgboost(step):
    return make_pipeline(FunctionTransformer(step), xgboost.XGBRegressor(n_estimators=10)).fit(
        X, TARGET
    )


NOMINAL_MODELS = {
    "strict one-hot": lambda: fit_encoded(OneHotEncoder()),
    "lenient one-hot": lambda: fit_encoded(OneHotEncoder(handle_unknown="ignore")),
    "target encoder": lambda: fit_encoded(TargetEncoder(target_type="continuous")),
    "histogram": lambda: HistGradientBoostingRegressor(
        max_iter=20, categorical_features=["region"]
    ).fit(X, TARGET),
    "lightgbm": lambda: lightgbm.LGBMRegressor(n_estimators=20, verbose=-1).fit(
        X, TARGET, categorical_feature=["region"]
    ),
    "xgboost": lambda: xgboost.XGBRegressor(
        n_estimators=10, feature_types=["c", "q"], enable_categorical=True, tree_method="hist"
    ).fit(X.to_numpy(), TARGET),
    "catboost": lambda: catboost.CatBoostRegressor(
        20, cat_features=["region"], verbose=0, allow_writing_files=False
    ).fit(X, TARGET),
    "function": lambda: lambda rows: rows.region.map(dict(enumerate(EFFECTS))) + rows.inquiries / 2,
}


def predict_within_range(rows):
    if not rows.inquiries.between(1, 8).all():
        raise ValueError("inquiries is out of range")
    return rows.inquiries * 1.0


ORDERED_MODELS = {
    "logarithm": lambda: fit_xgboost(lambda rows: rows.assign(inquiries=np.log(rows.inquiries))),
    "bins": lambda: fit_xgboost(
        lambda rows: rows.assign(inquiries=pd.cut(rows.inquiries, [0, 2, 5, 8], labels=False))
    ),
    "range check": lambda: predict_within_range,
}


def get_reasons(model, **options):
    cutoff = float(TARGET.mean())
    reasons = whyso.Explainer(model, X).reasons(
        X[:100], adverse="high", cutoff=cutoff, resamples=0, **options
    )
    return reasons.to_frame()


@pytest.mark.parametrize("name", NOMINAL_MODELS)
def test_reason_names_the_code_and_keeps_the_direction_of_a_count(name):
    frame = get_reasons(NOMINAL_MODELS[name]())
    regions = frame[frame.feature == "region"]
    assert set(regions.state) == {"other"}
    assert list(regions.text) == [f"region is {code}" for code in X.region[regions.row]]
    assert "high" in set(frame[frame.feature == "inquiries"].state)


@pytest.mark.parametrize("name", ORDERED_MODELS)
def test_transformed_count_keeps_its_direction(name):
    frame = get_reasons(ORDERED_MODELS[name]())
    assert "high" in set(frame[frame.feature == "inquiries"].state)


def test_wording_applies_to_codes():
    wording = {"region": {5: "Flood zone", "other": "Location"}}
    frame = get_reasons(NOMINAL_MODELS["lightgbm"](), wording=wording).query("feature == 'region'")
    assert list(frame.text) == list(np.where(frame.value == 5, "Flood zone", "Location"))


def test_narrative_compares_codes_as_levels():
    narrative = whyso.Explainer(NOMINAL_MODELS["lightgbm"](), X).narrative()
    assert "when region is “5” than when it is “4”" in narrative
    assert "share of rows with “" in narrative
