"""Class labels, deployed predictions, and models that are not a function of a row's values."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from library_versions import create_prefit_calibrator
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import whyso
from whyso.evaluation.refitting import refit_model

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(600, 3)), columns=["annual income", "dti", "age"])
IS_BAD = RNG.random(len(X)) < expit(X.dti - X["annual income"])
YEARS = RNG.uniform(0.1, 1, len(X))
CLAIMS = RNG.poisson(YEARS * np.exp(-1 + 0.5 * X.age))


def create_lightgbm():
    return lightgbm.LGBMClassifier(n_estimators=10, verbose=-1)


@pytest.mark.parametrize(("bad", "good"), [(1, 2), (1, 0), (-1, 1), ("bad", "good")])
def test_a_lightgbm_booster_requires_class_labels_and_then_declines_the_expected_rows(bad, good):
    model = create_lightgbm().fit(X, np.where(IS_BAD, bad, good))
    expected = model.predict_proba(X)[:, list(model.classes_).index(bad)] >= 0.5
    for booster in (model.booster_, lightgbm.Booster(model_str=model.booster_.model_to_string())):
        explainer = whyso.Explainer(booster, X)
        assert explainer.shap().unit == "log-odds of the second class"
        with pytest.raises(ValueError, match="Pass `classes`"):
            explainer.reasons(adverse=bad, cutoff=0.5)
        with pytest.raises(ValueError, match="Pass `classes`"):
            whyso.Explainer(booster, X, output=bad)
        explainer = whyso.Explainer(booster, X, classes=model.classes_)
        declined = explainer.reasons(adverse=bad, cutoff=0.5, resamples=0).declined
        np.testing.assert_array_equal(declined, expected)


def test_labels_are_inferred_from_the_target_or_from_native_training():
    booster = create_lightgbm().fit(X, IS_BAD * 1).booster_
    native = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, IS_BAD), 5)
    for model, target in ((booster, IS_BAD * 1), (native, None)):
        reasons = whyso.Explainer(model, X, target).reasons(adverse=1, cutoff=0.5, resamples=0)
        np.testing.assert_array_equal(reasons.declined, model.predict(X) >= 0.5)


def test_labels_reach_metrics_and_refits_of_a_classifier_fitted_on_codes():
    model = xgboost.XGBClassifier(n_estimators=5).fit(X, IS_BAD * 1)
    labels = np.where(IS_BAD, "default", "repaid")
    explainer = whyso.Explainer(model, X, labels, classes=["repaid", "default"])
    assert explainer.shap().unit == "log-odds of default"
    accuracy = accuracy_score(IS_BAD, model.predict(X))
    for metric in ("accuracy", lambda estimator, X, y: estimator.score(X, y)):
        assert explainer.permutation_importance(metric, 2).baseline == pytest.approx(accuracy)
    context = explainer._context
    clone = refit_model(context, context.reference, context.target)
    np.testing.assert_allclose(clone.predict_proba(X), model.predict_proba(X))


def test_labels_make_a_classifier_of_a_model_that_returns_probabilities():
    regressor = xgboost.XGBRegressor(objective="reg:logistic", n_estimators=5).fit(X, IS_BAD)
    for model in (regressor, lambda rows: regressor.predict(rows)):
        explainer = whyso.Explainer(model, X[:50], classes=["good", "bad"], output="good")
        np.testing.assert_allclose(
            explainer.shap(X[:3]).probability, 1 - regressor.predict(X[:3]), atol=1e-6
        )


@pytest.mark.parametrize(
    ("model", "classes", "message"),
    [
        (LogisticRegression().fit(X, np.where(IS_BAD, "a", "b")), ["b", "a"], "has the classes"),
        (LogisticRegression().fit(X, IS_BAD * 1), ["a", "b", "c"], "one label for each"),
        (LinearRegression().fit(X, X.age), ["a", "b"], "needs probabilities"),
        (LogisticRegression().fit(X, IS_BAD * 1), ["a", "a"], "distinct"),
    ],
)
def test_invalid_class_labels_are_refused(model, classes, message):
    with pytest.raises(ValueError, match=message):
        whyso.Explainer(model, X, classes=classes)


def test_predictions_are_accepted_on_either_scale_and_a_mismatch_shows_the_worst_row():
    model = xgboost.XGBClassifier(n_estimators=5).fit(X, IS_BAD * 1)
    probabilities = model.predict_proba(X)
    for predictions in (
        probabilities,
        probabilities[:, 1],
        probabilities[:, 1].round(3),
        model.predict(X, output_margin=True),
    ):
        assert whyso.Explainer(model, X, predictions=predictions).shap().exact
    altered = probabilities[:, 1] + 0.002 * (np.arange(len(X)) == 417)
    for predictions, message in (
        (altered, r"1 of 600 rows.* row 417"),
        (probabilities[:, 0], "other class"),
        (model.predict(X), "class labels"),
        (np.where(IS_BAD, "bad", "good"), "finite number"),
        (probabilities[:5], "one for each row"),
    ):
        with pytest.raises(ValueError, match=message):
            whyso.Explainer(model, X, predictions=predictions)


def test_a_prediction_mismatch_names_the_omitted_exposure_column():
    model = xgboost.XGBRegressor(objective="count:poisson", n_estimators=5)
    model.fit(X, CLAIMS, base_margin=np.log(YEARS))
    deployed, data = model.predict(X, base_margin=np.log(YEARS)), X.assign(years=YEARS)
    with pytest.raises(ValueError, match="exposure='years'"):
        whyso.Explainer(model, data, predictions=deployed)
    assert whyso.Explainer(model, data, predictions=deployed, exposure="years").shap().exact


def test_the_target_or_predictions_determine_whether_xgboost_was_fitted_on_rates():
    model = xgboost.XGBRegressor(objective="count:poisson", base_score=0.5, n_estimators=40)
    model.fit(X, CLAIMS / YEARS, sample_weight=YEARS)
    deployed, data = model.predict(X) * YEARS, X.assign(years=YEARS)
    for evidence in ({"target": CLAIMS}, {"predictions": deployed}):
        result = whyso.Explainer(model, data, exposure="years", **evidence).shap()
        np.testing.assert_allclose(np.exp(result.prediction), deployed, rtol=1e-4)


@pytest.mark.parametrize(
    "predict",
    [
        lambda rows: rows.dti + rows.index.month,
        lambda rows: rows.dti + pd.to_datetime(rows.index).month,
    ],
)
def test_a_model_that_reads_the_index_is_refused(predict):
    with pytest.raises(ValueError, match="reset_index"):
        whyso.Explainer(predict, X.set_axis(pd.date_range("2024-01-01", periods=len(X))))


def test_a_step_that_looks_up_row_labels_is_refused():
    lookup = pd.Series(np.arange(len(X), dtype=float))
    step = FunctionTransformer(lambda rows: rows.assign(age=rows.age + lookup[rows.index]))
    with pytest.raises(ValueError, match="reset_index"):
        whyso.Explainer(make_pipeline(step, LogisticRegression()).fit(X, IS_BAD), X)


@pytest.mark.parametrize("is_in_reference", [False, True])
def test_a_model_that_is_random_on_few_rows_is_refused(is_in_reference):
    rng, data = np.random.default_rng(1), pd.concat([X] * 4, ignore_index=True)
    data["dti"] += rng.normal(0, 0.01, len(data))
    data.loc[[1, 2], "age"] = 100 if is_in_reference else 0

    def predict(rows):
        return np.where(rows.age > 50, rng.random(len(rows)), rows.dti)

    with pytest.raises(ValueError, match="on chance"):
        whyso.Explainer(predict, data).shap(X[:1].assign(age=0 if is_in_reference else 100))


def replace_after_an_error(rows):
    try:
        return rows.assign(age=rows.age.astype(int))
    except ValueError:
        return rows.assign(age=rows.dti)


def select_by_dtype(rows):
    return rows.assign(age=rows.age if rows.age.dtype == float else rows.dti)


@pytest.mark.parametrize("step", [replace_after_an_error, select_by_dtype])
def test_a_step_whose_columns_depend_on_an_error_or_a_dtype_is_a_black_box(step):
    model = make_pipeline(FunctionTransformer(step), LogisticRegression()).fit(X, IS_BAD)
    assert whyso.Explainer(model, X[:30]).shap(X[:1]).route == "black box"


WRAPPERS = {
    "calibrated": lambda: CalibratedClassifierCV(create_lightgbm(), cv=2),
    "frozen": lambda: create_prefit_calibrator(create_lightgbm().fit(X, IS_BAD)),
    "voting": lambda: VotingClassifier(
        [("trees", create_lightgbm()), ("linear", LogisticRegression())], voting="soft"
    ),
    "stacking": lambda: StackingClassifier([("trees", create_lightgbm())], cv=2),
    "one against rest": lambda: OneVsRestClassifier(create_lightgbm()),
    "pipeline": lambda: make_pipeline(
        FunctionTransformer(), CalibratedClassifierCV(create_lightgbm(), cv=2)
    ),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_lightgbm_names_with_spaces_are_matched_inside_any_wrapper(name):
    model = WRAPPERS[name]().fit(X, IS_BAD)
    result = whyso.Explainer(model, X[:20][X.columns[::-1]]).shap(X[:2], scale="response")
    np.testing.assert_allclose(result.prediction, model.predict_proba(X[:2])[:, 1])


@pytest.mark.parametrize(
    "fit",
    [
        lambda design: sm.OLS(CLAIMS, design).fit(),
        lambda design: sm.Logit(IS_BAD * 1, design).fit(disp=0),
        lambda design: sm.Probit(IS_BAD * 1, design).fit(disp=0),
        lambda design: sm.GLM(CLAIMS, design, sm.families.Poisson()).fit(),
    ],
)
def test_statsmodels_columns_are_matched_by_name(fit):
    results = fit(sm.add_constant(X))
    expected = results.predict(sm.add_constant(X))[:3]
    for data in (sm.add_constant(X).iloc[:, ::-1], X.iloc[:, ::-1]):
        result = whyso.Explainer(results, data[:30]).shap(data[:3], scale="response")
        np.testing.assert_allclose(result.prediction, expected)


def test_a_statsmodels_formula_takes_an_offset_on_its_link_scale():
    data = X.assign(log_years=np.log(YEARS))
    model = smf.glm("y ~ age", X.assign(y=CLAIMS), family=sm.families.Poisson(), exposure=YEARS)
    results = model.fit()
    result = whyso.Explainer(results, data[:30], offset="log_years").shap(
        data[:3], scale="response"
    )
    np.testing.assert_allclose(result.prediction, results.predict(X[:3], exposure=YEARS[:3]))


def test_a_reordered_target_is_refused_even_if_row_labels_repeat():
    data = X.set_axis(np.arange(len(X)) % 300)
    target, model = pd.Series(IS_BAD.to_numpy(), data.index), LogisticRegression().fit(X, IS_BAD)
    with pytest.raises(ValueError, match="another order"):
        whyso.Explainer(model, data, target.sort_index())
    for accepted in (target, target.reset_index(drop=True)):
        np.testing.assert_array_equal(
            whyso.Explainer(model, data, accepted)._context.target[0], IS_BAD
        )


@pytest.mark.parametrize("convert", [pl.from_pandas, pd.DataFrame.to_numpy, pd.DataFrame.copy])
def test_holdout_outcomes_are_checked_against_the_holdouts_own_row_labels(convert):
    model, shuffled = LogisticRegression().fit(X, IS_BAD), IS_BAD.sample(frac=1, random_state=0)
    data, rows = convert(X), X.loc[shuffled.index]
    for holdout in [(X, shuffled), (X, IS_BAD, shuffled + 1)]:
        with pytest.raises(ValueError, match="another order"):
            whyso.Explainer(model, data, holdout=holdout)
    with pytest.raises(ValueError, match="another order"):
        explainer = whyso.Explainer(model, data, holdout=(X, IS_BAD))
        explainer.evaluate_performance(by={"holdout": shuffled}, challenger=False)
    for holdout in [(pl.from_pandas(rows), shuffled), (rows, pl.from_pandas(shuffled))]:
        target = whyso.Explainer(model, data, holdout=holdout)._context.holdout.target
        np.testing.assert_array_equal(target.iloc[:, 0], shuffled)


@pytest.mark.parametrize("family", [sm.Logit, sm.Probit])
def test_a_statsmodels_array_gets_its_constant_and_gives_probabilities(family):
    results = family(IS_BAD.to_numpy(), sm.add_constant(X.to_numpy())).fit(disp=0)
    reasons = whyso.Explainer(results, X[:30]).reasons(adverse=1, cutoff=0.5).to_frame()
    assert set(reasons.row) == set(np.flatnonzero(results.predict()[:30] >= 0.5))


@pytest.mark.parametrize("seed", range(12))
def test_randomness_in_one_row_is_not_reported_as_index_dependence(seed):
    rng, data = np.random.default_rng(seed), X[:40]

    def predict(rows):
        return rows.dti + (rows.age == data.age.max()) * rng.integers(2, size=len(rows))

    with pytest.raises(ValueError, match="on chance"):
        for _ in range(20):  # each attempt can miss the random row
            whyso.Explainer(predict, data)
