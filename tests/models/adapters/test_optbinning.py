"""optbinning's Scorecard and BinningProcess, against their own predictions and points."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from lookup_cases import (
    assert_command_predictions,
    assert_exact_values,
    assert_response_values,
    create_applicants,
    create_boundary_rows,
)
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LinearRegression, LogisticRegression

import whyso
from whyso.evaluation.refitting import refit_model

TABLE, TARGET = create_applicants()
LABELS = (TARGET > 0.5).astype(int)
PDO = 20
CATEGORICAL = ["region", "grade"]
KINDS = ["default", "empirical", "options", "continuous"]


def create_process(kind):
    fit_options = {name: {"max_n_prebins": 6} for name in TABLE}
    fit_options["region"] |= {"cat_cutoff": 0.05}
    if kind != "options":
        return BinningProcess(
            list(TABLE),
            categorical_variables=CATEGORICAL,
            special_codes=[-9, -8],
            binning_fit_params=fit_options,
        )
    fit_options["months"] = {
        "special_codes": {"no file": -9, "refused": [-8, 4]},
        "user_splits": [4, 8],
        "monotonic_trend": None,
    }
    fit_options["region"] |= {"special_codes": ["east"], "cat_unknown": 0.7}
    return BinningProcess(
        list(TABLE),
        categorical_variables=CATEGORICAL,
        selection_criteria={"iv": {"min": 0.1}},
        binning_fit_params=fit_options,
        binning_transform_params={
            "months": {"metric": "event_rate", "metric_special": "empirical"},
            "income": {"metric_missing": -0.4},
        },
    )


@cache
def fit_model(kind):
    """Return a Scorecard, and the function for its own raw scores."""
    if kind == "continuous":
        model = Scorecard(create_process(kind), LinearRegression())
        return model.fit(TABLE, TARGET, metric_missing="empirical"), model.predict
    scaling = {"pdo": PDO, "odds": 50, "scorecard_points": 600}
    model = Scorecard(create_process(kind), LogisticRegression(), "pdo_odds", scaling)
    metric = {"default": 0, "empirical": "empirical", "options": 0.25}[kind]
    model.fit(TABLE, LABELS, metric_special=metric, metric_missing=metric)
    return model, model.decision_function


@pytest.mark.parametrize("kind", KINDS)
def test_boundary_missing_special_and_unseen_values(kind):
    model, predict_raw = fit_model(kind)
    process = model.binning_process_
    cuts = {name: process.get_binned_variable(name).splits for name in ("income", "months")}
    rows = create_boundary_rows(TABLE, cuts)
    result = whyso.Explainer(model, TABLE).shap(rows)
    assert result.route == "additive"
    np.testing.assert_allclose(result.prediction, predict_raw(rows), atol=1e-12)


@pytest.mark.parametrize("kind", ["options", "continuous"])
def test_exact_values_match_enumeration(kind):
    assert_exact_values(*fit_model(kind), TABLE)


def test_probability_values_match_enumeration():
    model = fit_model("empirical")[0]
    assert_response_values(model, lambda rows: model.predict_proba(rows)[:, 1], TABLE)


def test_dropped_variable_has_values_of_zero():
    model = fit_model("options")[0]
    assert "noise" not in model.binning_process_.get_support(names=True)
    result = whyso.Explainer(model, TABLE, pd.Series(LABELS, name="bad")).shap(TABLE)
    assert result.unit == "log-odds of bad = 1"
    assert not result.values[:, -1].any()


def compute_points(model, rows):
    """Return each variable's points, from the scorecard's own table."""
    bins = model.binning_process_.transform(rows, "indices", "empirical", "empirical")
    points = model.table().groupby("Variable").Points
    return pd.DataFrame({name: points.get_group(name).to_numpy()[bins[name]] for name in bins})


@pytest.mark.parametrize("kind", ["default", "empirical"])
def test_values_are_points_below_the_mean(kind):
    model = fit_model(kind)[0]
    points = compute_points(model, TABLE)
    np.testing.assert_allclose(points.sum(axis=1), model.score(TABLE))
    values = whyso.Explainer(model, TABLE).shap(TABLE).values
    np.testing.assert_allclose(values * PDO / np.log(2), points.mean() - points, atol=1e-9)


def test_reasons_are_points_below_the_mean():
    model = fit_model("empirical")[0]
    points = compute_points(model, TABLE)
    shortfalls = points.mean() - points
    reasons = whyso.Explainer(model, TABLE).reasons(TABLE, adverse=1, cutoff=0.6, resamples=0)
    first = reasons.to_frame().query("rank == 1")
    declined = shortfalls[model.predict_proba(TABLE)[:, 1] >= 0.6]
    assert first.feature.tolist() == declined.idxmax(axis=1).tolist()
    np.testing.assert_allclose(first.contribution * PDO / np.log(2), declined.max(axis=1))


def test_refit_repeats_the_metrics():
    model = fit_model("empirical")[0]
    context = whyso.Explainer(model, TABLE)._context
    clone = refit_model(context, context.reference, pd.DataFrame(LABELS))
    np.testing.assert_allclose(clone.predict_proba(TABLE), model.predict_proba(TABLE))


def test_text_in_a_numeric_column_is_refused():
    table = TABLE.astype({"months": object})
    explainer = whyso.Explainer(fit_model("default")[0], table)
    with pytest.raises(ValueError, match="'months' holds 'twelve'"):
        explainer.shap(table[:2].assign(months=[3, "twelve"]))


def test_unfitted_scorecard_is_refused():
    with pytest.raises(ValueError, match="not fitted"):
        whyso.Explainer(Scorecard(create_process("default"), LogisticRegression()), TABLE)


def test_command_reads_a_file_with_an_unseen_level(tmp_path):
    model, predict_raw = fit_model("options")
    rows = TABLE[:60].assign(region=["overseas", *TABLE.region[1:60]])
    assert_command_predictions(model, rows, predict_raw(rows), tmp_path)
