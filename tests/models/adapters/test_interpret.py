"""interpret's EBMs, against their own predictions."""

import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from lookup_cases import (
    assert_command_predictions,
    assert_exact_values,
    assert_response_values,
    create_applicants,
    create_boundary_rows,
)
from sklearn.ensemble import VotingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import whyso
from whyso.data.validation import validate_table

TABLE, TARGET = create_applicants()
OPTIONS = {
    **{"outer_bags": 1, "n_jobs": 1, "max_rounds": 20, "learning_rate": 0.2},
    **{"smoothing_rounds": 0, "interaction_smoothing_rounds": 0, "validation_size": 0},
    "interactions": [(0, 2), (1, 3), (0, 1)],
}
KINDS = ["binary", "multiclass", "rmse", "poisson_deviance"]


@cache
def fit_model(kind):
    """Return an EBM, and functions for its own raw scores and responses."""
    if kind == "binary":
        model = ExplainableBoostingClassifier(**OPTIONS)
        model.fit(TABLE, np.where(TARGET > 0.5, "default", "current"))
        return model, model.decision_function, lambda rows: model.predict_proba(rows)[:, 1]
    if kind == "multiclass":
        model = ExplainableBoostingClassifier(**OPTIONS).fit(TABLE, np.digitize(TARGET, [-1, 1]))
        return model, model.decision_function, model.predict_proba
    model = ExplainableBoostingRegressor(objective=kind, **OPTIONS)
    if kind == "rmse":
        return model.fit(TABLE, TARGET), model.predict, model.predict
    model.fit(TABLE, np.exp(TARGET / 3))
    return model, lambda rows: np.log(model.predict(rows)), model.predict


def assert_predictions(model, predict, reference, rows):
    result = whyso.Explainer(model, reference).shap(rows)
    assert result.route == "additive"
    np.testing.assert_allclose(result.prediction, predict(rows), atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_boundary_missing_and_unseen_values(kind):
    model, predict_raw, _ = fit_model(kind)
    cuts = {name: np.concatenate(model.bins_[j]) for j, name in enumerate(["income", "months"])}
    assert_predictions(model, predict_raw, TABLE, create_boundary_rows(TABLE, cuts))


@pytest.mark.parametrize("kind", KINDS)
def test_exact_values_match_enumeration(kind):
    model, predict_raw, _ = fit_model(kind)
    assert_exact_values(model, predict_raw, TABLE)


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_response_values_match_enumeration(kind):
    model, _, predict_response = fit_model(kind)
    assert_response_values(model, predict_response, TABLE)


def test_binary_model_is_a_classifier_in_log_odds():
    model = fit_model("binary")[0]
    explainer = pickle.loads(pickle.dumps(whyso.Explainer(model, TABLE, output="current")))
    result = explainer.shap(TABLE[:5])
    assert result.unit == "log-odds of current"
    np.testing.assert_allclose(result.prediction, -model.decision_function(TABLE[:5]))


@pytest.mark.parametrize(
    "dtype", ["int64", "float32", "Int64", "category", "str", "object", "bool"]
)
def test_levels_are_matched_as_text(dtype):
    """Unseen values get a score, so that they differ from a level that was not recognised."""
    table = TABLE[["months", "income"]]
    options = OPTIONS | {"interactions": [(0, 1)], "feature_types": ["nominal", "continuous"]}
    model = ExplainableBoostingRegressor(**options).fit(
        table[table.months != 3], TARGET[table.months != 3]
    )
    for scores in model.term_scores_:
        scores[-1] = 7.0
    rows = table.astype({"months": dtype})
    if dtype == "str":
        rows["income"] = rows.income.astype(object).where(rows.months != "4", "not a number")
    assert_predictions(model, model.predict, rows, rows)


def test_categories_that_are_objects_keep_their_own_text():
    levels = pd.Index([True, 2.0, "x"], dtype=object)
    table = pd.DataFrame({"level": pd.Categorical.from_codes(np.digitize(TARGET, [0, 1]), levels)})
    model = ExplainableBoostingRegressor(**OPTIONS | {"interactions": 0}).fit(table, TARGET)
    assert_predictions(model, model.predict, table, table)


@pytest.mark.parametrize("columns", [None, [0, 1], ["b", "a"]])
@pytest.mark.filterwarnings("error")
def test_names_of_training_columns(columns):
    array = TABLE[["income", "months"]].to_numpy()
    training = array if columns is None else pd.DataFrame(array, columns=columns)
    options = OPTIONS | {"interactions": [(0, 1)], "feature_types": ["continuous", "nominal"]}
    with warnings.catch_warnings(action="ignore"):
        model = ExplainableBoostingRegressor(**options).fit(training, TARGET)
    frame = pd.DataFrame(array, columns=["p", "q"]) if columns is None else training.iloc[:, ::-1]
    for table in (array, frame):
        assert_predictions(model, lambda _: model.predict(array), table, table)


def test_init_score_is_an_offset():
    model = fit_model("poisson_deviance")[0]
    table = TABLE.assign(years=np.linspace(0.1, 1, len(TABLE)))
    result = whyso.Explainer(model, table, exposure="years").shap(table[:5])
    expected = model.predict(TABLE[:5], np.log(table.years[:5]))
    np.testing.assert_allclose(np.exp(result.prediction), expected)


def test_term_of_three_columns_is_a_black_box():
    model = ExplainableBoostingRegressor(**OPTIONS | {"interactions": [(0, 2, 3)]})
    result = whyso.Explainer(model.fit(TABLE, TARGET), TABLE[:30]).shap(TABLE[:1])
    assert result.route == "black box"
    assert "term of 3 columns" in result.note


def test_model_without_terms_has_values_of_zero():
    model = fit_model("binary")[0].copy()
    model.remove_terms(model.term_names_)
    for scale in ("score", "response"):
        assert not whyso.Explainer(model, TABLE).shap(TABLE[:2], scale=scale).values.any()


def test_constant_column_has_values_of_exactly_zero():
    table = TABLE.assign(months=5)
    assert not whyso.Explainer(fit_model("binary")[0], table).shap(table).values[:, 1].any()


def test_member_of_a_pipeline_and_an_ensemble():
    ebm = ExplainableBoostingRegressor(**OPTIONS)
    reverse = FunctionTransformer(lambda table: table[table.columns[::-1]])
    model = VotingRegressor([("a", ebm), ("b", make_pipeline(reverse, ebm))]).fit(TABLE, TARGET)
    assert_exact_values(model, model.predict, TABLE, "composite")


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
@pytest.mark.parametrize("columns", [[0], [2], [0, 1], [3, 4]])
def test_perturbed_predictions(kind, columns):
    model, predict_raw, _ = fit_model(kind)
    rows, grid = TABLE[15:35], TABLE[100:107]
    explainer = whyso.Explainer(model, rows)
    context = explainer._context
    predictor = context.get_perturbation_predictor(context.reference)
    points = context.get_perturbation_predictor(validate_table(grid))
    mixed = rows.loc[rows.index.repeat(len(grid))].reset_index(drop=True)
    for name in TABLE.columns[columns]:
        mixed[name] = pd.concat([grid[name]] * len(rows), ignore_index=True)
    expected = predict_raw(mixed).reshape(len(rows), len(grid), -1)

    (_, on_grid), *_ = predictor.iter_grid_predictions(columns, points, "raw")
    np.testing.assert_allclose(on_grid, expected, atol=1e-12)
    indices = np.arange(len(grid)).repeat(len(rows)).reshape(len(grid), -1)
    replaced = predictor.predict_replaced(columns, points, indices, "raw")
    np.testing.assert_allclose(replaced.swapaxes(0, 1), expected, atol=1e-12)


def test_command_reads_a_file_with_an_unseen_level(tmp_path):
    model, predict_raw, _ = fit_model("binary")
    rows = TABLE[:60].assign(region=["overseas", *TABLE.region[1:60]])
    assert_command_predictions(model, rows, predict_raw(rows), tmp_path)
