"""Pipelines from end to end, against brute force on the original columns."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from library_versions import requires
from lightgbm import LGBMRegressor
from oracles import enumerate_shapley_values
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, TweedieRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    SplineTransformer,
    StandardScaler,
)
from xgboost import XGBClassifier, XGBRegressor

from whyso import Explainer

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names, but LGBM")

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "job": rng.choice(["clerk", "cook", "nurse", "smith"], 300),
        "age": rng.normal(size=300),
        "debt": rng.choice([0.0, 0.0, -1.0, 2.0, np.nan], 300),
        "unused": rng.normal(size=300),
        "town": rng.choice(["Köln", "Oslo", "Rome"], 300),
    }
)
y = (
    X.job.isin(["cook", "smith"]) * (X.age > 0) * (1 + 2 * (X.town == "Oslo"))
    + X.debt.fillna(3) * (X.job == "nurse")
    + 2 * (X.debt == 0)
    + X.age
).to_numpy()
REFERENCE, ROWS = X[:20], X[20:26]
TEXT, NUMBERS = ["job", "town"], ["age", "debt"]

MODELS = {
    "xgboost": XGBRegressor(n_estimators=8, max_depth=4),
    "lightgbm": LGBMRegressor(n_estimators=8, min_child_samples=5, verbose=-1),
    "catboost": CatBoostRegressor(8, depth=4, verbose=0, allow_writing_files=False),
    "forest": RandomForestRegressor(4, max_depth=5, random_state=0),
    "histogram": HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=5),
    "linear": Ridge(),
}


def create_encoder(sparse_output=False, numbers=None):
    numbers = numbers or make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    return make_column_transformer(
        (OneHotEncoder(sparse_output=sparse_output), TEXT),
        (numbers, NUMBERS),
        sparse_threshold=1.0,
    )


def fit_pipeline(*steps, target=y):
    return clone(make_pipeline(*steps)).fit(X, target)


def assert_exact(model, route, predict=None, column_groups=None, **options):
    result = Explainer(model, REFERENCE, **options).shap(ROWS)
    predict = predict or model.predict
    expected = enumerate_shapley_values(
        predict, ROWS, REFERENCE, column_groups, options.get("weights")
    )
    assert (result.route, result.exact) == (route, True)
    np.testing.assert_allclose(result.values, expected, atol=1e-5)
    np.testing.assert_allclose(result.base + result.values.sum(axis=1), predict(ROWS), atol=1e-5)
    return result


def get_route(name):
    return "linear" if name == "linear" else "trees"


@pytest.mark.parametrize(
    "container", ["default", "pandas", pytest.param("polars", marks=requires("sklearn", "1.4"))]
)
@pytest.mark.parametrize("name", MODELS)
def test_encoded_columns_have_one_exact_value_each(name, container):
    model = fit_pipeline(create_encoder().set_output(transform=container), MODELS[name])
    result = assert_exact(model, get_route(name))
    assert list(result.features) == list(X.columns)
    assert not result.values[:, 3].any()


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost", "forest", "linear"])
def test_sparse_output_is_read_as_the_model_reads_it(name):
    model = fit_pipeline(create_encoder(True, SimpleImputer(strategy="median")), MODELS[name])
    encoded = model[0].transform(ROWS)
    assert sparse.issparse(encoded)
    if name == "xgboost":  # it reads implicit entries as missing, not as zero
        assert not np.allclose(model[-1].predict(encoded.toarray()), model.predict(ROWS))
    assert_exact(model, get_route(name))


@pytest.mark.parametrize("name", ["xgboost", "linear"])
def test_groups_and_weights_apply_to_the_original_columns_and_rows(name):
    model = fit_pipeline(create_encoder(), SelectKBest(f_regression, k=8), MODELS[name])
    options = {"groups": {"life": ["job", "debt"]}, "weights": np.arange(20) % 4}
    assert_exact(model, get_route(name), column_groups=[[0, 2], [1], [3], [4]], **options)


@pytest.mark.parametrize("name", ["lightgbm", "linear"])
def test_interactions_are_between_the_original_columns(name):
    model = fit_pipeline(
        create_encoder(numbers=make_pipeline(SimpleImputer(), SplineTransformer())), MODELS[name]
    )
    result = Explainer(model, REFERENCE).interactions(ROWS)
    assert result.route == get_route(name)
    expected = enumerate_shapley_values(model.predict, ROWS, REFERENCE, interactions=True)
    np.testing.assert_allclose(result.values, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["xgboost", "linear"])
def test_pca_needs_the_black_box_unless_its_columns_are_one_group(name):
    model = fit_pipeline(
        create_encoder(numbers=make_pipeline(SimpleImputer(), PCA())), MODELS[name]
    )
    note = assert_exact(model, "black box").note
    assert all(word in note for word in ("mix", "'age'", "'debt'"))
    groups = {"means": NUMBERS}
    assert_exact(model, get_route(name), column_groups=[[0], [1, 2], [3], [4]], groups=groups)


def as_categories(frame):
    return frame.astype(dict.fromkeys(TEXT, "category")).fillna({"debt": -5})


@pytest.mark.parametrize(
    "name", ["lightgbm", pytest.param("histogram", marks=requires("sklearn", "1.6"))]
)
def test_a_custom_columnwise_function_stays_on_the_tree_route(name):
    assert_exact(fit_pipeline(FunctionTransformer(as_categories), MODELS[name]), "trees")


def test_an_unused_mixed_column_stays_on_the_tree_route():
    noise = FunctionTransformer(lambda d: d.assign(nothing=0 * d.age * d.unused))
    columns = make_column_transformer((OrdinalEncoder(), TEXT), remainder="passthrough")
    assert_exact(fit_pipeline(noise, columns, MODELS["xgboost"]), "trees")


def test_a_text_column_has_one_value_for_all_its_words():
    columns = make_column_transformer(
        (CountVectorizer(analyzer="char"), "job"), ("passthrough", ["age"]), sparse_threshold=1.0
    )
    assert_exact(fit_pipeline(columns, MODELS["xgboost"]), "trees")


@requires("sklearn", "1.4")
def test_a_polars_table_gives_the_values_of_a_pandas_one():
    model = clone(make_pipeline(create_encoder(), MODELS["xgboost"])).fit(pl.from_pandas(X), y)
    result = Explainer(model, pl.from_pandas(REFERENCE)).shap(pl.from_pandas(ROWS))
    assert result.route == "trees"
    expected = enumerate_shapley_values(model.predict, ROWS, REFERENCE)
    np.testing.assert_allclose(result.values, expected, atol=1e-5)


@pytest.mark.parametrize("class_count", [2, 3])
def test_a_searched_classifier_is_exact_on_its_margin(class_count):
    labels = pd.qcut(y, class_count, labels=False)
    pipeline = make_pipeline(create_encoder(True), XGBClassifier(n_estimators=4))
    search = GridSearchCV(pipeline, {"xgbclassifier__max_depth": [2, 4]}, cv=2).fit(X, labels)
    assert_exact(search, "trees", lambda x: search.best_estimator_.predict(x, output_margin=True))
    logistic = fit_pipeline(create_encoder(True), LogisticRegression(), target=labels)
    assert_exact(logistic, "linear", logistic.decision_function)


@pytest.mark.parametrize(
    ("model", "route"),
    [
        (PoissonRegressor(alpha=0.01), "linear"),
        (TweedieRegressor(power=1.5, alpha=0.01), "linear"),
        (LGBMRegressor(objective="tweedie", n_estimators=8, verbose=-1), "trees"),
        (TransformedTargetRegressor(MODELS["xgboost"], func=np.log, inverse_func=np.exp), "trees"),
    ],
)
def test_a_log_link_sets_the_unit_and_both_scales_are_additive(model, route):
    model = fit_pipeline(create_encoder(), model, target=np.exp(y / 4))
    scores = assert_exact(model, route, lambda rows: np.log(model.predict(rows)))
    responses = Explainer(model, REFERENCE).shap(ROWS, scale="response")
    assert (scores.unit, responses.unit) == ("log of prediction", "prediction")
    expected = enumerate_shapley_values(model.predict, ROWS, REFERENCE)
    np.testing.assert_allclose(responses.values, expected, atol=1e-5)


def test_a_pickled_explainer_works_and_holds_none_of_the_explained_rows():
    model = make_pipeline(StandardScaler(with_mean=False, with_std=False), Ridge())
    explainer = Explainer(model.fit(X[["age", "unused"]], y), REFERENCE[["age", "unused"]])
    rows = pd.DataFrame({"age": [0.123456789], "unused": [1.0]})
    result = explainer.shap(rows)
    stored = pickle.dumps(explainer)
    assert rows.age.to_numpy().tobytes() not in stored
    np.testing.assert_array_equal(pickle.loads(stored).shap(rows).values, result.values)
