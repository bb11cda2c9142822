"""Each method gives the same result on each library's model as on its bare predictions."""

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from library_versions import requires
from numpy.testing import assert_allclose
from random_models import create_dataset
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import recall_score

from whyso import Explainer

TABLE, CONTINUOUS_TARGET = create_dataset(0, row_count=120)
QUIET = {"verbose": 0, "allow_writing_files": False, "cat_features": ["kind"]}
MODELS = [
    catboost.CatBoostRegressor(8, **QUIET),
    catboost.CatBoostClassifier(8, **QUIET),
    lightgbm.LGBMRegressor(n_estimators=5, verbose=-1),
    lightgbm.LGBMClassifier(n_estimators=5, verbose=-1),
    xgboost.XGBRegressor(n_estimators=5, enable_categorical=True, tree_method="hist"),
    xgboost.XGBClassifier(n_estimators=5, enable_categorical=True, tree_method="hist"),
    *(  # scikit-learn 1.3 takes only category codes
        pytest.param(family(max_iter=5, categorical_features=[5]), marks=requires("sklearn", "1.4"))
        for family in (HistGradientBoostingRegressor, HistGradientBoostingClassifier)
    ),
]
CALLS = [
    lambda ex: ex.pdp(("a", "kind"), grid=4),
    lambda ex: ex.ice("kind"),
    lambda ex: ex.ale("a"),
    lambda ex: ex.permutation_importance(repeats=2),
    lambda ex: ex.what_if("b"),
    lambda ex: ex.what_if("kind", "q"),
    lambda ex: ex.lime(TABLE[:1], samples=500),
    lambda ex: ex.interaction_strength(),
    lambda ex: ex.surrogate(leaves=3),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_converted_model_equals_its_predict_function(model):
    is_classifier = "Classifier" in type(model).__name__
    target = (CONTINUOUS_TARGET > 0).astype(int) if is_classifier else CONTINUOUS_TARGET
    model.fit(TABLE, target)
    predict = (lambda rows: model.predict_proba(rows)[:, 1]) if is_classifier else model.predict
    converted, black_box = Explainer(model, TABLE, target), Explainer(predict, TABLE, target)
    assert converted.shap(TABLE[:1]).route == "trees"
    for call in CALLS:
        assert_allclose(call(converted).values, call(black_box).values, atol=1e-5)


@pytest.mark.parametrize("explained", ["bad", "good"])
def test_scorer_uses_the_explained_class_as_positive_label(explained):
    target = np.where(CONTINUOUS_TARGET > 0.5, "bad", "good")
    table = TABLE.drop(columns="kind")
    model = HistGradientBoostingClassifier(max_iter=10).fit(table, target)
    result = Explainer(model, table, target, output=explained).permutation_importance("recall")
    assert result.baseline == recall_score(target, model.predict(table), pos_label=explained)


def test_weights_do_not_leak_training_rows_into_the_surrogate_test_set():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(400, 4))
    explainer = Explainer(lambda x: np.sin(1e6 * x[:, 0]), table, weights=rng.integers(1, 50, 400))
    result = explainer.surrogate(leaves=32)
    assert result.fidelity < 0
    assert result.rows_held_out == 100


def test_lime_stderr_includes_feature_selection_variance():
    table = np.random.default_rng(0).normal(size=(300, 3))

    def predict(x):
        return x[:, 0] + x[:, 1] + 3 * x[:, 0] * x[:, 1] * x[:, 2]

    table -= table.mean(axis=0)
    table = np.vstack([table, table[:, [1, 0, 2]]])  # the first two features tie
    runs = [Explainer(predict, table, seed=seed).lime([1.0, 1.0, 0.0], top=1) for seed in range(20)]
    std = np.std([run.values[0, 0] for run in runs])
    assert std > 0.3
    assert 0.5 < np.mean([run.stderr[0, 0] for run in runs]) / std < 1.5
