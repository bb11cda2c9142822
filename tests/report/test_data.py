"""The figures in `ReportData`, against the model's own predictions or a closed form."""

import dataclasses
import gc
from types import FunctionType, ModuleType

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report_cases import (
    compute_data,
    create_houses,
    create_loans,
    create_logistic_model,
    create_normal_table,
    predict_price,
)
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from whyso import Explainer
from whyso.models.reference_context import ReferenceContext

CLASSES = np.array(["apple", "berry", "cherry"])
X_TRAIN, Y_TRAIN = create_loans()
X_TEST, Y_TEST = create_loans(800, seed=1)
DECISION = {"adverse": 1, "cutoff": 0.5}


@pytest.fixture(scope="module")
def model():
    return HistGradientBoostingClassifier(max_iter=30, max_depth=2).fit(X_TRAIN, Y_TRAIN)


@pytest.fixture(scope="module")
def explainer(model):
    return Explainer(model, X_TRAIN, Y_TRAIN, holdout=(X_TEST, Y_TEST), threads=1)


def predict_default(model, rows):
    return model.predict_proba(rows)[:, 1]


def get_effects(data):
    return {feature.name: effect for feature, effect in data.effects.items()}


def get_flagged_codes(data):
    return [finding.code for finding in data.audit.raised]


def test_known_formula_gives_exact_figures():
    # Rooms contribute 100 × (rooms − 3), with a mean magnitude of 120; the town contributes ±25.
    data = compute_data(Explainer(predict_price, create_houses()), rows=create_houses().iloc[1])
    assert {f.name: f.share for f in data.features} == pytest.approx(
        {"rooms": 120 / 145, "town": 25 / 145}
    )
    assert (data.rows.reference, data.feature_count, data.contributing_count) == (40, 3, 2)
    assert_allclose(data.mean_predictions, [1325])
    assert_allclose(get_effects(data)["rooms"].means, [1125, 1225, 1325, 1425, 1525])
    assert_allclose(get_effects(data)["town"].changes, [25, -25])
    case = data.cases[0]
    assert (case.base, *case.predictions, case.higher_fraction) == pytest.approx((1325, 1100, 0.9))
    assert {c.value: c.change for c in case.contributions} == pytest.approx(
        {"1": -200, "south": -25}
    )


def test_data_is_frozen_and_cannot_reach_the_model(explainer, model):
    data = compute_data(explainer, expect={"debt": "up"}, **DECISION)
    with pytest.raises(dataclasses.FrozenInstanceError):
        data.top = 1
    pending, visited = [data], {}
    while pending:
        item = pending.pop()
        if id(item) not in visited and not isinstance(item, type | ModuleType | FunctionType):
            visited[id(item)] = item
            pending += gc.get_referents(item)
    assert id(data.cases[0]) in visited and id(model) not in visited
    assert not any(isinstance(item, ReferenceContext) for item in visited.values())


def test_performance_matches_scikit_learn_on_the_holdout(explainer, model):
    data, y_true = compute_data(explainer), Y_TEST.to_numpy()
    quality = data.quality
    (challenger,) = (result for result in quality.challengers if result.kind == "linear")
    scores = predict_default(model, X_TEST)
    challenger_scores = predict_default(create_logistic_model().fit(X_TRAIN, Y_TRAIN), X_TEST)
    gini, challenger_gini = (2 * roc_auc_score(y_true, s) - 1 for s in (scores, challenger_scores))
    assert_allclose(data.mean_predictions, predict_default(model, X_TRAIN).mean())
    assert (quality.performance.row_count, quality.is_unseen) == (800, True)
    assert (quality.primary.value, challenger.value) == pytest.approx(
        (gini, challenger_gini), abs=5e-4
    )
    assert challenger.difference == pytest.approx(gini - challenger_gini, abs=6e-4)

    differences = [
        2 * (roc_auc_score(y_true[i], scores[i]) - roc_auc_score(y_true[i], challenger_scores[i]))
        for i in np.random.default_rng(0).integers(800, size=(200, 800))
    ]
    assert np.ptp(challenger.interval) == pytest.approx(2 * 1.96 * np.std(differences), rel=0.25)
    assert challenger.interval[0] < 0  # the true model is logistic


def test_effects_are_the_models_mean_predictions(explainer, model):
    effects = get_effects(compute_data(explainer))
    for name, effect in effects.items():
        tables = (X_TRAIN.assign(**{name: value}) for value in effect.grid.get_values())
        assert_allclose(effect.means, [predict_default(model, table).mean() for table in tables])
    assert [effects[name].segments[0].direction for name in ("debt", "income")] == ["up", "down"]


def test_scaling_what_if_is_the_change_in_the_mean_prediction():
    X = np.exp(create_normal_table(200, "ab"))
    data = compute_data(Explainer(LinearRegression().fit(X, 40 * X["a"] + X["b"]), X))
    what_if = get_effects(data)["a"].what_if
    assert what_if.by == "scale"
    assert_allclose(what_if.values[[0, -1]] - what_if.base, np.array([-20, 20]) * X["a"].mean())


def test_segments_hold_the_rows_that_their_conditions_select(explainer, model):
    segments = compute_data(explainer).structure.segments
    assert len(segments) == 5
    for leaf, _, _ in segments:
        rows = X_TRAIN
        for condition in leaf.conditions:
            low = -np.inf if condition.above is None else condition.above
            high = np.inf if condition.at_most is None else condition.at_most
            rows = rows[rows[condition.column].between(low, high, inclusive="right")]
        assert leaf.share == pytest.approx(len(rows) / len(X_TRAIN))
        assert_allclose(leaf.predictions, predict_default(model, rows).mean())
    means = [segment.leaf.predictions[0] for segment in segments]
    assert means == sorted(means, reverse=True)


def test_cases_match_the_explainers_reasons_and_shapley_values(explainer, model):
    probabilities = predict_default(model, X_TRAIN)
    rows = X_TRAIN.iloc[[probabilities.argmax(), probabilities.argmin()]]
    data = compute_data(explainer, rows=rows, **DECISION)
    declined, approved = data.cases[:2]
    assert data.declined_fraction == pytest.approx(np.mean(probabilities >= 0.5))
    assert_allclose(declined.predictions, probabilities.max())
    assert (declined.decision.is_declined, approved.decision.is_declined) == (True, False)
    expected = explainer.reasons(rows[:1], **DECISION).to_frame()
    assert [(reason.text, reason.value) for reason in declined.decision.reasons] == [
        (row.text, f"{row.value:,.0f}") for row in expected.itertuples()
    ]
    shapley = explainer.shap(rows[:1], scale="response").to_frame().iloc[0].to_dict()
    assert {c.feature.name: c.change for c in declined.contributions} == pytest.approx(shapley)


def test_peak_interaction_and_challenger_of_a_nonlinear_function():
    def predict(rows):
        return 100 - 3.0 * (rows["a"] - 6) ** 2 + 20.0 * rows["b"] * rows["c"]

    def create_sample(seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({name: rng.choice([-1.0, 1.0], 200) for name in "bc"})
        X["a"] = rng.integers(0, 11, 200)
        return X, (predict(X) + rng.normal(0, 8, 200)).rename("yield")

    (X, y), (X_test, y_test) = create_sample(0), create_sample(1)
    explainer = Explainer(predict, X, y, holdout=(X_test, y_test))
    data = compute_data(explainer)
    segments = [(s.start, s.end, s.change) for s in get_effects(data)["a"].segments]
    assert_allclose(segments, [(0, 6, 108), (6, 10, -48)])
    assert "reversal" in get_flagged_codes(data)
    assert [{feature.name for feature in pair} for pair in data.structure.pairs] == [{"b", "c"}]
    expected_share = np.var(20 * X["b"] * X["c"]) / np.var(predict(X))
    assert data.structure.interactions.total == pytest.approx(expected_share, abs=0.04)
    assert data.quality.primary.value == pytest.approx(r2_score(y_test, predict(X_test)))
    assert_allclose(data.quality.mean_absolute_error, mean_absolute_error(y_test, predict(X_test)))
    text = explainer.narrative()
    for snapshot in (
        "As a goes from 0 to 6, the predicted yield rises by 108",
        "from 6 to 10, it falls by 48",
        "this change of direction makes sense",
        f"accounts for {data.quality.primary.value:.0%} of the variation",
        f"misses by {data.quality.mean_absolute_error:.1f} on average",
        "so the extra complexity buys a clear gain",
    ):
        assert snapshot in text


def test_model_without_skill_has_no_effects_segments_or_cases():
    X, y = create_normal_table(3000), pd.Series(np.random.default_rng(5).normal(size=3000))
    model = DecisionTreeRegressor(max_depth=4, random_state=0).fit(X[:500], y[:500])
    explainer = Explainer(model, X[:500], y[:500], holdout=(X[500:], y[500:]))
    data, text = compute_data(explainer), explainer.narrative()
    assert "no_skill" in get_flagged_codes(data)
    assert (data.effects, data.structure, data.cases) == ({}, None, [])
    assert "Do not rely on this model" in text and "complexity" not in text


def test_multiclass_means_and_performance():
    X = create_normal_table(150)
    y = CLASSES[X.to_numpy().argmax(axis=1)]
    model = RandomForestClassifier(5, max_depth=3, random_state=0).fit(X, y)
    explainer, probabilities = Explainer(model, X, y), model.predict_proba(X)
    data, text = compute_data(explainer), explainer.narrative()
    auc = roc_auc_score(y, probabilities, multi_class="ovr")
    assert_allclose(data.mean_predictions, probabilities.mean(axis=0))
    assert data.quality.primary.value == pytest.approx(2 * auc - 1, abs=1e-3)
    assert data.quality.target_kind == "multiclass" and "belongs to a given class" in text
    assert {case.output: case.heading for case in data.cases[:3]} == {
        index: f"A typical case of “{name}”" for index, name in enumerate(CLASSES)
    }
    assert all(case.predictions.argmax() == case.output for case in data.cases)
    for name, mean in zip(CLASSES, data.mean_predictions, strict=True):
        assert f"{mean:.0%} for “{name}”" in text


def test_classifier_without_probabilities_uses_the_fraction_of_labels():
    X, y = create_loans(200)
    model = make_pipeline(StandardScaler(), RidgeClassifier()).fit(X, y)
    explainer, labels = Explainer(model, X, y), model.predict(X)
    effect, fraction = get_effects(compute_data(explainer))["income"], f"{labels.mean():.0%}"
    expected = [model.predict(X.assign(income=value)).mean() for value in effect.grid.get_values()]
    assert_allclose(effect.means, expected)
    text = explainer.narrative()
    assert f"it classes {fraction} of 200 rows as default." in text and "0 or 1" not in text
    assert "the share classed as default falls" in text
    assert f"row is classed as default, like {fraction} of" in explainer.narrative(labels.argmax())
    assert "row is not classed as default" in explainer.narrative(labels.argmin())


def test_effect_is_of_the_class_whose_probability_changes():
    X = create_normal_table(200, "a")
    model = LogisticRegression().fit(X, CLASSES[np.arange(200) % 3])
    model.coef_, model.intercept_ = np.array([[1.0], [-1], [2]]), np.array([0.0, 0, -14])
    assert get_effects(compute_data(Explainer(model, X)))["a"].output in (0, 1)


def test_wide_sparse_table_has_a_capped_challenger():
    X = sparse.random(60, 210, 0.2, "csr", random_state=0)
    y = X[:, [7]].toarray().ravel() * 50 + X @ np.ones(210)
    explainer = Explainer(LinearRegression().fit(X, y), X, y)
    data = compute_data(explainer)
    assert (data.features[0].label, data.quality.challenger.column_count) == ("x7", 200)
    assert "200 most important columns" in explainer.narrative()


class RecordingClassifier:
    """A black box with classes, which records each batch that it predicts."""

    classes_ = np.array([0, 1])

    def __init__(self):
        self.batches = []

    def predict_proba(self, rows):
        self.batches.append(rows.to_numpy(float))
        probability = (rows["debt"] / 60 + rows["years"] / 50 - rows["income"] / 2e6).to_numpy()
        return np.column_stack([1 - probability, probability])

    def predict(self, rows):
        return self.predict_proba(rows).argmax(axis=1)

    def pop_batches(self):
        batches, self.batches = self.batches, []
        return batches


def count_rows(batches):
    return sum(map(len, batches))


def create_recorded_explainer():
    model, (X, y) = RecordingClassifier(), create_loans(120)
    return model, Explainer(model, X, y, holdout=create_loans(100, seed=1), threads=1)


def test_narrative_and_report_recompute_nothing_after_an_audit(tmp_path):
    model, explainer = create_recorded_explainer()
    model.pop_batches()
    expected_text, narrative_row_count = explainer.narrative(), count_rows(model.pop_batches())

    model, explainer = create_recorded_explainer()
    model.pop_batches()
    explainer.audit()  # each call first predicts a few rows, to detect a refitted model
    snapshot, *audit_batches = model.pop_batches()
    assert explainer.narrative() == expected_text and "chance of default" in expected_text
    _, *extra_batches = model.pop_batches()
    assert not {b.tobytes() for b in audit_batches} & {b.tobytes() for b in extra_batches}
    extra_row_count = len(snapshot) + count_rows(extra_batches)
    assert count_rows(audit_batches) + extra_row_count == narrative_row_count
    assert extra_row_count < narrative_row_count / 10
    explainer.report(tmp_path / "page.html", cases=False, top=1)
    assert count_rows(model.pop_batches()) == len(snapshot)


def test_report_reuses_no_finding_of_other_options(explainer):
    strict = {"model_quality": {"min_gini": 0.99}}
    explainer.audit().findings[1].details["calibration_gap"] = -1
    explainer.audit(expect={"debt": "down"}, thresholds=strict)
    data = compute_data(explainer, checks=["default"])
    assert not {"below_minimum", "curve_against_expectation"} & set(get_flagged_codes(data))
    assert data.audit["model_quality"][0].details["calibration_gap"] > 0
    assert "below_minimum" in get_flagged_codes(compute_data(explainer, thresholds=strict))


def test_single_row_narrative_runs_fewer_checks_for_the_same_text():
    X, batch_sizes = create_normal_table(60, "ac"), []
    X["b"] = X["a"] + 0.02 * X["c"]

    def predict(rows):
        batch_sizes.append(len(rows))
        return rows @ [1, 0.3, 0.8]

    text, row_count = Explainer(predict, X).narrative(0), sum(batch_sizes)
    explainer = Explainer(predict, X)
    explainer.narrative()
    assert "say much the same thing" in text == explainer.narrative(0)
    assert row_count < sum(batch_sizes) - row_count
