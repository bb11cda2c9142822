"""`search_alternatives`: its figures against the candidates' own predictions, and its samples."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plot_assertions import assert_valid_layout
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import whyso
from whyso import Explainer
from whyso.decisions.group_gap.encodings import find_group_columns
from whyso.decisions.group_gap.membership import resolve_membership

pytestmark = pytest.mark.filterwarnings("error")

RNG, ROW_COUNT = np.random.default_rng(3), 3000
IS_FEMALE = RNG.random(ROW_COUNT) < 0.4
SEX = np.where(IS_FEMALE, "f", "m")
X = pd.DataFrame(RNG.normal(size=(ROW_COUNT, 3)), columns=["debt", "late", "area"])
X["area"] += 2.0 * IS_FEMALE
X["flag"] = IS_FEMALE * 1.0
Y = (1.5 * X.debt + X.late + 0.5 * X.area + RNG.logistic(size=ROW_COUNT) > 1).to_numpy() * 1
MODEL = LogisticRegression().fit(X, Y)
EXPLAINER = Explainer(MODEL, X, Y, threads=1)
RULE = {"adverse": 1, "cutoff": 0.4}


@pytest.fixture(scope="module")
def result():
    return EXPLAINER.search_alternatives(SEX, **RULE)


def test_figures_match_each_candidates_own_predictions(result):
    rows, frame = result.row_indices["confirmation"], result.to_frame()
    assert result.approval_rate == pytest.approx(np.mean(MODEL.predict_proba(X)[:, 1] < 0.4))
    records = [result.original, *frame.to_dict("records")]
    explainers = [result.original_explainer, *result.explainers]
    for record, explainer in zip(records, explainers, strict=True):
        risks = explainer.model.predict_proba(X.iloc[rows])[:, 1]
        rates = pd.Series(risks < record["cutoff"]).groupby(SEX[rows]).mean()
        assert record["adverse_impact_ratio"] == pytest.approx(rates["f"] / rates["m"])
        assert record["performance"] == pytest.approx(roc_auc_score(Y[rows], risks))
        assert np.mean(risks < record["cutoff"]) == pytest.approx(result.approval_rate, abs=2e-3)
    assert_allclose(frame.performance_change, frame.performance - result.original["performance"])


def test_the_planted_proxy_is_dropped_and_no_candidate_takes_the_group(result):
    frame = result.to_frame()
    best = frame[frame.is_confirmed].performance.idxmax()
    assert result.constraints[best] == {"drop": ["area", "flag"]}
    assert result.original["adverse_impact_ratio"] < 0.8 < frame.adverse_impact_ratio[best]
    for explainer in result.explainers:
        flipped = explainer.model.predict_proba(X.assign(flag=1 - X.flag))
        assert np.array_equal(flipped, explainer.model.predict_proba(X))
    assert "No candidate uses flag" in repr(result)
    assert json.loads(result.to_json())["candidates"][best]["is_confirmed"]
    assert_valid_layout(result.plot())


def test_confirmation_rows_neither_fit_nor_guide(result):
    indices = result.row_indices
    assert sorted(np.concatenate(list(indices.values()))) == list(range(ROW_COUNT))
    refit = LogisticRegression().fit(X.iloc[indices["training"]], Y[indices["training"]])
    assert_allclose(result.original_explainer.model.coef_, refit.coef_, atol=1e-8)

    # The holdout's first 100 rows are training rows, and its outcomes are then reversed.
    frames = []
    for outcomes in Y[1900:], 1 - Y[1900:]:
        explainer = Explainer(MODEL, X[:2000], Y[:2000], holdout=(X[1900:], outcomes), threads=1)
        held_out = explainer.search_alternatives("flag", **RULE, max_candidates=3)
        frames.append(held_out.to_frame()[["change", "is_frontier", "search_performance"]])
        assert held_out.row_indices["confirmation"].tolist() == list(range(100, 1100))
    assert held_out.confirmation_sample == "holdout" and frames[0].equals(frames[1])


def test_paired_error_matches_a_bootstrap_that_resets_the_cutoffs(result):
    rows, rng = result.row_indices["confirmation"], np.random.default_rng(0)
    explainers, changes = (result.original_explainer, result.explainers[1]), []
    risks = np.array([e.model.predict_proba(X.iloc[rows])[:, 1] for e in explainers])
    for draw in rng.integers(len(rows), size=(400, len(rows))):
        approved = risks[:, draw] < np.quantile(risks[:, draw], result.approval_rate, 1)[:, None]
        is_female = IS_FEMALE[rows][draw]
        changes.append(np.diff(approved[:, is_female].mean(1) / approved[:, ~is_female].mean(1)))
    row = result.to_frame().loc[1]
    assert (row.ratio_change_high - row.ratio_change) / 1.96 == pytest.approx(np.std(changes), 0.15)


def test_ties_are_split_to_keep_the_approval_rate():
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, Y)
    tied = Explainer(tree, X, Y, threads=1).search_alternatives(SEX, **RULE, max_candidates=2)
    assert tied.to_frame().tied_share.min() > 0 and "tie at a cutoff" in repr(tied)
    assert_allclose(tied.to_frame().approval_rate, tied.approval_rate)


def test_weights_exposure_unknown_outcomes_and_probabilities():
    rng = np.random.default_rng(0)
    table = X[["debt", "area"]].assign(years=rng.uniform(0.5, 2, ROW_COUNT))
    counts = pd.Series(rng.poisson(table.years * np.exp((table.debt + table.area) / 3)))
    model = PoissonRegressor(alpha=0).fit(
        table[["debt", "area"]], counts / table.years, table.years
    )
    weights, female = rng.random(ROW_COUNT), np.where(IS_FEMALE, 0.9, 0.07)
    explainer = Explainer(model, table, counts.mask(X.late > 1), exposure="years", weights=weights)
    by = pd.DataFrame({"f": female, "m": 1 - female})
    searched = explainer.search_alternatives(by, adverse="high", cutoff=2, keep="debt")
    rows, best = searched.row_indices["confirmation"], searched.to_frame().loc[1]
    assert searched.constraints[1:] == ({"drop": ["area"]},) and best.is_confirmed
    predicted = searched.explainers[1].model.predict(table[["debt", "area"]]) * table.years
    rate = np.average(predicted[rows] < best.cutoff, weights=weights[rows])
    assert rate == pytest.approx(searched.approval_rate, abs=3e-3)


def test_rare_levels_are_fitted_and_a_policy_gets_each_cutoff():
    table = X[["debt", "area"]].assign(kind=[*"abcdefgh", *["common"] * (ROW_COUNT - 8)])
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression()).fit(table, Y)
    explainer = Explainer(model, table, Y, policy=whyso.ReasonPolicy(**RULE), threads=1)
    searched = explainer.search_alternatives(SEX, max_candidates=1)
    assert [e.policy.cutoff for e in searched.explainers] == searched.to_frame().cutoff.tolist()


def test_a_candidate_does_not_claim_the_original_bundles_hash(tmp_path):
    loaded = whyso.load_bundle(EXPLAINER.save_bundle(tmp_path / "a.whyso", include_outcomes=True))
    searched = loaded.search_alternatives(SEX, **RULE, max_candidates=1)
    assert loaded.bundle_hash and {e.bundle_hash for e in searched.explainers} == {None}


def test_a_gain_that_harms_another_group_is_not_confirmed():
    by = np.where(IS_FEMALE, "f", np.where((X.debt > 0) & (X.area < -0.3), "other", "m"))
    frame = EXPLAINER.search_alternatives(by, **RULE, group="f", max_candidates=2).to_frame()
    assert frame.ratio_change_low[1] > 0 and frame.harmed_groups[1] == "other"
    assert not frame.is_confirmed[1]


def test_columns_that_encode_the_group_are_found():
    age = RNG.integers(18, 90, ROW_COUNT)
    band = pd.cut(age, [0, 25, 62, 99])
    table = X.assign(age=age, old=age > 62, serial=np.arange(ROW_COUNT).astype(str), constant=1)
    context = Explainer(lambda rows: rows.debt, table)._context
    for by, expected in (band, ["age", "old"]), (pd.DataFrame({0: SEX, 1: X.late > 9}), ["flag"]):
        columns = find_group_columns(context, resolve_membership(context, by))
        assert list(table.columns[columns]) == expected


@pytest.mark.parametrize(
    ("by", "options", "message"),
    [
        (SEX, {"cutoff": 1.0}, "approves all of `data`"),
        (SEX, {"keep": ["flag"]}, "holds the group"),
        (SEX, {"keep": ["dbet"]}, "Did you mean 'debt'"),
        (SEX, {"group": "m"}, "is the baseline"),
        (np.arange(ROW_COUNT) < 30, {}, "rows to guide or to confirm"),
    ],
)
def test_invalid_arguments_raise(by, options, message):
    with pytest.raises(ValueError, match=message):
        EXPLAINER.search_alternatives(by, **RULE | options)


def test_monotone_candidates_follow_the_prediction_under_a_decreasing_link():
    table = X[["debt", "area"]][:600]
    target = table.debt + table.area
    booster = HistGradientBoostingRegressor(max_iter=5, max_depth=1, learning_rate=0.8)
    model = TransformedTargetRegressor(booster, func=np.negative, inverse_func=np.negative)
    explainer = Explainer(model.fit(table, target), table, target, threads=1)
    result = explainer.search_alternatives(SEX[:600], adverse="high", cutoff=1.5, keep=list(table))
    assert result.constraints[-1]["expect"]["area"] == "up"
