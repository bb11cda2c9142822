"""A model that stores no category labels refuses a table whose codes are not those of training."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import xgboost
from library_versions import has_version
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyso

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*is deprecated")

LEVELS = {
    "grade": dict(zip("ABCDEF", [0.3, 0.35, 0.18, 0.09, 0.05, 0.03], strict=True)),
    "home": {"rent": 0.6, "own": 0.1, "mortgage": 0.3},
    "branch": {f"{k:02}": 1 / (k + 2) for k in np.random.default_rng(0).permutation(80)},
}


def create_rows(row_count):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["income", "dti"])
    score = rows.dti - rows.income - 1
    for name, frequencies in LEVELS.items():
        probabilities = np.array(list(frequencies.values())) / sum(frequencies.values())
        codes = rng.choice(len(frequencies), row_count, p=probabilities)
        rows[name] = pd.Categorical.from_codes(codes, list(frequencies))
        score += rng.permutation(np.linspace(-1, 1, len(frequencies)))[codes]
    return rows, 1 * (rng.random(row_count) < expit(score))


X, Y = create_rows(3000)
TRAINING, HOLDOUT = X[:2400], X[2400:]


def remove_labels(model):
    """Return a fitted wrapper without its category labels, as XGBoost before 3.1 saves it."""
    if has_version("xgboost", "3.1"):
        document = json.loads(model.get_booster().save_raw("json"))
        del document["learner"]["gradient_booster"]["model"]["cats"]
        model.get_booster().load_model(bytearray(json.dumps(document).encode()))
    return model


def create_classifier(**options):
    return xgboost.XGBClassifier(
        n_estimators=10, max_depth=4, tree_method="hist", enable_categorical=True, **options
    )


@cache
def fit_model(positive_weight=1):
    return remove_labels(
        create_classifier(scale_pos_weight=positive_weight).fit(TRAINING, Y[:2400])
    )


def set_levels(rows, **levels):
    return rows.assign(**{name: rows[name].cat.set_categories(new) for name, new in levels.items()})


def assert_accepted(model, rows):
    expected = model.predict_proba(rows.astype(X.dtypes))[:, 1]
    result = whyso.Explainer(model, rows).shap(rows[:50])
    np.testing.assert_allclose(result.probability, expected[:50], atol=1e-6)


@pytest.mark.parametrize("positive_weight", [1, 5])
@pytest.mark.parametrize(
    "levels",
    [
        {"home": sorted(LEVELS["home"])},
        {"branch": sorted(LEVELS["branch"])},
        {"grade": list("ADCBEF")},
        {name: list(levels)[::-1] for name, levels in LEVELS.items()},
    ],
    ids=["sorted", "many levels", "two swapped", "every column"],
)
def test_another_order_is_refused(levels, positive_weight):
    rows = set_levels(HOLDOUT, **levels)
    with pytest.raises(ValueError, match=f"'({'|'.join(levels)})' only by code.*show other codes"):
        whyso.Explainer(fit_model(positive_weight), rows)
    whyso.Explainer(fit_model(positive_weight), rows, trust_inputs=True)


@pytest.mark.parametrize("positive_weight", [1, 5])
def test_other_populations_with_the_training_categories_are_accepted(positive_weight):
    model = fit_model(positive_weight)
    ranks = pd.Series(model.predict_proba(X)[:, 1]).rank(pct=True)
    masks = ranks < 0.7, ranks > 0.8, X.home == "own", X.home != "rent", X.grade.isin(list("CDE"))
    for rows in (TRAINING, HOLDOUT, HOLDOUT[:40], HOLDOUT[:1], *(X[mask] for mask in masks)):
        assert_accepted(model, rows)


@pytest.mark.parametrize(
    ("name", "kept", "row_count"),
    [("grade", "ACDEF", 600), ("grade", "BDF", 600), ("grade", "BC", 3), ("home", ["own"], 600)],
)
def test_a_list_without_some_training_levels_is_refused(name, kept, row_count):
    rows = set_levels(HOLDOUT[HOLDOUT[name].isin(list(kept))][:row_count], **{name: list(kept)})
    with pytest.raises(ValueError, match=f"{name!r} only by code"):
        whyso.Explainer(fit_model(), rows)


@pytest.mark.parametrize("levels", ["ABCDE", "ABCDEFG"])
def test_a_list_that_differs_only_at_its_end_is_accepted(levels):
    rows = X[X.grade.isin(list(levels))]
    assert_accepted(fit_model(), set_levels(rows, grade=list(levels)))


def test_the_check_follows_the_steps_of_a_pipeline_into_an_ensemble():
    steps = make_column_transformer((StandardScaler(), ["income"]), remainder="passthrough")
    ensemble = VotingClassifier([("booster", create_classifier())], voting="soft")
    model = make_pipeline(steps.set_output(transform="pandas"), ensemble).fit(TRAINING, Y[:2400])
    remove_labels(ensemble.estimators_[0])
    assert_accepted(model, HOLDOUT)
    with pytest.raises(ValueError, match="home' only by code"):
        whyso.Explainer(model, set_levels(HOLDOUT, home=sorted(LEVELS["home"])))
