"""Reasons under a policy, against a scorecard's closed form."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from decision_cases import OUTCOME, POINTS, RISK, SCORECARD, TABLE, list_expected_reasons
from library_versions import create_prefit_calibrator
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from whyso import Explainer, ReasonPolicy
from whyso.decisions.decision import create_decision
from whyso.decisions.policy import DeclineRule
from whyso.decisions.reasons.contributions import get_adverse_scorer
from whyso.decisions.reasons.known import list_known_reasons
from whyso.decisions.reasons.references import draw_resample_weights

pytestmark = pytest.mark.filterwarnings("error")

EXPLAINER = Explainer(SCORECARD, TABLE)
CODES = {"a": "R1", "b": "R2", "c": "R1", "d": "R2", "e": "R3"}
POLICY = ReasonPolicy(adverse="bad", cutoff=0.6, codes=CODES, texts={"R1": "Debt", "R2": "Income"})
SCALE = {"pdo": 20, "base_points": 600, "base_odds": 50}


def sum_by_code(contributions):
    return contributions.T.groupby(lambda name: CODES.get(name, name)).sum().T


def assert_codes(frame, contributions, top=4):
    expected = list_expected_reasons(contributions, top)
    assert list(zip(frame.row, frame.code, strict=True)) == [reason[:2] for reason in expected]
    assert_allclose(frame.contribution, [reason[2] for reason in expected], atol=1e-9)


def test_a_policy_without_codes_gives_the_results_of_its_arguments():
    settings = {"against": "near_cutoff", "near": 0.3, "top": 2, "protected": ["b"]}
    settings |= {"adverse": "bad", "cutoff": 0.6, "wording": {"a": "Debt", "b": {"low": "Low"}}}
    frame = EXPLAINER.reasons(policy=ReasonPolicy(**settings)).to_frame()
    assert_array_equal(frame.pop("code"), frame.feature)
    assert_frame_equal(frame, EXPLAINER.reasons(**settings).to_frame())


def test_features_that_share_a_code_count_once_by_their_sum():
    frame = EXPLAINER.reasons(policy=replace(POLICY, protected=["c"])).to_frame()
    contributions = POINTS - POINTS.mean()
    assert_codes(frame, sum_by_code(contributions)[RISK >= 0.6])
    assert not frame.duplicated(["row", "text"]).any()
    debt = frame[frame.code == "R1"]
    assert_array_equal(debt.feature, contributions.loc[debt.row, ["a", "c"]].idxmax(axis=1))
    assert set(debt.text) == {"Debt"}
    assert_array_equal(frame.protected, frame.code == "R1")
    totals = frame.groupby("row").contribution.transform("sum") + frame.other_contribution
    assert_allclose(totals, contributions.sum(axis=1)[frame.row])


def test_min_contribution_drops_later_reasons_and_stability_follows_the_codes():
    frame = EXPLAINER.reasons(policy=replace(POLICY, min_contribution=1.5)).to_frame()

    def find_notices(weights):
        sums = sum_by_code(POINTS - weights @ POINTS)[RISK >= 0.6]
        return sums.where((sums >= 1.5) | sums.eq(sums.max(axis=1), axis=0), 0)

    assert_codes(frame, find_notices(np.full(len(TABLE), 1 / len(TABLE))))
    assert frame.contribution.min() < 1.5
    resampled = [find_notices(draw_resample_weights(EXPLAINER._context, k)) for k in range(20)]
    kept = sum(notices > 0 for notices in resampled).stack() / 20
    assert_allclose(frame.stability, kept.loc[list(zip(frame.row, frame.code, strict=True))])
    assert frame.stability.min() < 1


def test_missing_values_can_share_a_code_of_their_own():
    table = TABLE.mask(np.random.default_rng(0).random(TABLE.shape) < [0.4, 0.4, 0, 0, 0, 0])

    def compute_terms(rows):
        return rows.fillna({"a": 2, "b": -2}) * -SCORECARD.coef_[0]

    explainer = Explainer(lambda rows: compute_terms(rows).sum(axis=1), table)
    codes = {"a": {"other": "R1", "missing": "R9"}, "b": {"missing": "R9"}, "c": "R1"}
    texts = {"R1": "Debt", "R9": "No file"}
    policy = ReasonPolicy(adverse="high", cutoff=3, codes=codes, texts=texts)
    result = explainer.reasons(table[:60], policy=policy, resamples=0)
    terms = (compute_terms(table) - compute_terms(table).mean())[:60][result.declined]
    is_missing = table.isna().loc[terms.index]
    known, frame = terms.mask(is_missing, 0), result.to_frame()
    sums = known[list("bdef")].assign(R1=known.a + known.c, R9=(terms * is_missing).sum(axis=1))
    assert_codes(frame, sums)
    assert set(frame.text[frame.code == "R9"]) == {"No file"}


def test_a_best_value_adds_nothing_to_its_code():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"inquiries": rng.choice([0, 1, 2, np.nan], 80), "debt": rng.random(80)})
    explainer = Explainer(lambda rows: rows.inquiries.fillna(-6) + 9 * rows.debt, table)
    policy = ReasonPolicy(adverse="high", cutoff=6, codes={"inquiries": "R1", "debt": "R1"})
    (reason,) = (
        explainer.reasons({"inquiries": 0, "debt": 1}, policy=policy).to_frame().itertuples()
    )
    assert (reason.feature, reason.skipped) == ("debt", "inquiries")
    assert reason.contribution == pytest.approx(9 * (1 - table.debt.mean()))


@pytest.mark.parametrize("method", [None, "sigmoid", "isotonic"])
def test_points_follow_the_odds_of_the_deployed_probability(method):
    model = SCORECARD
    if method:
        model = create_prefit_calibrator(model, method=method)
        model.fit(TABLE[:150], OUTCOME[:150])
    result = Explainer(model, TABLE).reasons(policy=replace(POLICY, **SCALE), resamples=0)
    risk, frame = model.predict_proba(TABLE)[:, 0].clip(1e-15, 1 - 1e-15), result.to_frame()
    scores = 600 + 20 * np.log2((1 - risk) / risk / 50)
    assert_allclose(result.score, scores, atol=1e-4)
    if method == "isotonic":
        assert frame.points.isna().all()
    else:
        total_points = frame.points / frame.contribution * frame.total_contribution
        assert_allclose(total_points, scores.mean() - frame.score, atol=1e-4)


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_prediction_at_the_cutoff_follows_the_policy(is_approved):
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(TABLE, OUTCOME)
    cases = [(tree, "bad", tree.predict_proba(TABLE)[:, 0]), (SCORECARD, "good", None)]
    cases += [(lambda rows: (10 * rows.a).round(), "low", (10 * TABLE.a).round().to_numpy())]
    for model, adverse, predictions in cases:
        predictions = SCORECARD.predict_proba(TABLE)[:, 1] if predictions is None else predictions
        cutoff, sign = predictions[0], -1 if adverse == "low" else 1
        policy = ReasonPolicy(adverse=adverse, cutoff=cutoff, approve_at_cutoff=is_approved)
        explainer = Explainer(model, TABLE, policy=policy)
        result = explainer.reasons(resamples=0)
        is_beyond, is_at = sign * predictions > sign * cutoff, predictions == cutoff
        assert_array_equal(result.declined, is_beyond | (is_at & (not is_approved)))
        assert explainer.reasons(TABLE[:1], resamples=0).declined[0] != is_approved
        assert (" or " in result.rule) != is_approved


@pytest.mark.parametrize("against", ["all", "near_cutoff"])
def test_reasons_from_known_contributions_match_the_notices(against):
    policy = replace(POLICY, against=against, top=3, min_contribution=0.3)
    decision = create_decision(EXPLAINER._context, DeclineRule.from_policy(policy))
    rows = decision.context.reference.take(np.flatnonzero(RISK >= 0.6))
    contributions = get_adverse_scorer(decision).compute_contributions(rows)
    features, _ = list_known_reasons(decision, rows, contributions)
    expected = EXPLAINER.reasons(policy=policy, resamples=0).feature_indices
    assert_array_equal(features[features >= 0], expected)


def test_integer_names_and_numeric_keys_match_after_a_file(tmp_path):
    table = pd.DataFrame(TABLE.to_numpy().round())
    model = LinearRegression().fit(table, table[0])
    policy = ReasonPolicy(adverse="high", cutoff=0.9, codes={0: 7}, wording={0: {2: "Two"}})
    policy = ReasonPolicy.load(policy.save(tmp_path / "policy.toml"))
    frame = Explainer(model, table).reasons(policy=policy).to_frame().query("rank == 1")
    assert set(frame.code) == {"7"}
    assert_array_equal(frame.text == "Two", frame.value == 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"codes": {"aa": "R1"}}, "`codes` names 'aa'.*Did you mean 'a'"),
        ({"codes": {"e": "R1"}}, "part of the group 'g'"),
        ({"codes": {"a": "R1", "Age": "R2"}}, "names 'a' twice"),
        ({"protected": ["sex"]}, "`protected` names 'sex'"),
        ({"wording": {"a": {"hihg": "Old"}}}, "'hihg'"),
        ({"wording": {"a": "Debt", "b": {"high": "debt"}}}, "show it twice"),
        ({"codes": {"a": "R1"}, "texts": {"R1": "Debt"}, "wording": {"b": "Debt"}}, "it twice"),
        ({"adverse": "worse"}, "'worse'"),
    ],
)
def test_a_policy_that_does_not_suit_the_explainer_is_refused(settings, message):
    policy = ReasonPolicy(**{"adverse": "bad", "cutoff": 0.5} | settings)
    with pytest.raises(ValueError, match=message):
        Explainer(SCORECARD, TABLE, groups={"g": ["e", "f"]}, labels={"a": "Age"}, policy=policy)


def test_an_explainers_policy_is_the_default_and_refuses_other_arguments():
    explainer = Explainer(SCORECARD, TABLE, policy=POLICY)
    assert explainer.policy == POLICY and EXPLAINER.policy is None
    assert_array_equal(explainer.reasons(cutoff=0.6).declined, RISK >= 0.6)
    assert_array_equal(explainer.reasons(policy=replace(POLICY, cutoff=0.9)).declined, RISK >= 0.9)
    for arguments in {"cutoff": 0.5}, {"against": "near_cutoff"}, {"wording": {"a": "Age"}}:
        with pytest.raises(ValueError, match="but the policy has"):
            explainer.reasons(**arguments)


def test_a_narrative_shows_the_policys_codes_texts_and_points():
    policy, index = replace(POLICY, **SCALE), int(RISK.argmax())
    text = EXPLAINER.narrative(index, policy=policy)
    first = next(EXPLAINER.reasons(TABLE.iloc[index], policy=policy).to_frame().itertuples())
    assert f"1. {first.code}: {first.text} ({first.feature} at " in text
    assert f"costs {first.points:.1f} score" in text and f"gets {first.score:.1f} score" in text


def test_a_pickled_multiclass_explainer_gives_the_same_notices():
    model = LogisticRegression().fit(TABLE, TABLE[["a", "b", "c"]].idxmax(axis=1))
    explainer = Explainer(model, TABLE, policy=replace(POLICY, adverse="a", **SCALE))
    frame = explainer.reasons().to_frame()
    assert_frame_equal(pickle.loads(pickle.dumps(explainer)).reasons().to_frame(), frame)
    assert frame.points.notna().all()


def test_the_features_of_codes_do_not_depend_on_how_ranks_are_batched(monkeypatch):
    expected = EXPLAINER.reasons(policy=POLICY, resamples=0).to_frame()
    monkeypatch.setattr("whyso.decisions.reasons.ranking.MAX_MEMBER_VALUES", 1)
    assert_frame_equal(EXPLAINER.reasons(policy=POLICY, resamples=0).to_frame(), expected)
