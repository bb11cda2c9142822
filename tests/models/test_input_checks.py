"""Input is rejected if a model's covers show that it is encoded differently than in training."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

import whyso

RNG = np.random.default_rng(0)
ROW_COUNT = 3000
X = pd.DataFrame(
    {
        "income": RNG.normal(50, 15, ROW_COUNT).round(),
        "dti": RNG.uniform(0, 40, ROW_COUNT).round(),
        "inquiries": RNG.poisson(1, ROW_COUNT).astype(float),
    }
)
Y = 1 * (RNG.random(ROW_COUNT) < expit(-0.05 * X.income + 0.06 * X.dti + 0.5 * X.inquiries))
TRAIN, HOLDOUT = slice(2000), slice(2000, None)
TREE_METHODS = ["hist", "exact"]  # the exact one is the default before XGBoost 2.0
BOOSTERS = {
    "xgboost": lambda **options: xgboost.XGBClassifier(n_estimators=20, max_depth=3, **options),
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=20, verbose=-1),
}
MODELS = {
    **BOOSTERS,
    "catboost": lambda: CatBoostClassifier(20, depth=3, verbose=0, allow_writing_files=False),
    "forest": lambda: RandomForestClassifier(5, random_state=0),
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=20),
}


@pytest.mark.parametrize("name", MODELS)
def test_another_column_order_is_refused_and_the_training_order_is_named(name):
    model = MODELS[name]().fit(X[TRAIN].to_numpy(), Y[TRAIN])
    rotated = X[HOLDOUT][["dti", "inquiries", "income"]]
    with pytest.raises(ValueError, match="such as 'income', 'dti', 'inquiries'"):
        whyso.Explainer(model, rotated)
    assert whyso.Explainer(model, rotated, trust_inputs=True).shap().route == "trees"
    probabilities = model.predict_proba(X[HOLDOUT].to_numpy())[:, 1]
    for rows in (
        X[HOLDOUT],
        X[HOLDOUT][probabilities < 0.3],
        X[HOLDOUT][probabilities > 0.6],
        X[:40],
    ):
        expected = model.predict_proba(rows.to_numpy())[:, 1]
        np.testing.assert_allclose(
            whyso.Explainer(model, rows).shap().probability, expected, atol=1e-6
        )


def test_an_array_in_another_order_than_a_named_models_is_refused():
    model = BOOSTERS["xgboost"]().fit(X, Y)
    with pytest.raises(ValueError, match="another order"):
        whyso.Explainer(model, X.to_numpy()[:, [1, 0, 2]])


@pytest.mark.parametrize("code", [-999, -1, 9999])
@pytest.mark.parametrize("risk", [0, 1])
@pytest.mark.parametrize("method", TREE_METHODS)
def test_a_lost_missing_code_is_refused_until_it_is_given(code, risk, method):
    data, target = X.copy(), Y.copy()
    data.loc[::7, "dti"], target[::7] = code, risk
    model = BOOSTERS["xgboost"](missing=code, tree_method=method).fit(data[TRAIN], target[TRAIN])
    booster, rows = model.get_booster(), data[HOLDOUT]
    expected = model.predict(rows, output_margin=True)
    np.testing.assert_allclose(
        whyso.Explainer(booster, rows, missing=code).shap().prediction, expected, atol=1e-5
    )
    literal = booster.inplace_predict(rows, predict_type="margin")
    declared = whyso.Explainer(booster, rows, missing=np.nan).shap()
    np.testing.assert_allclose(declared.prediction, literal, atol=1e-5)
    if np.abs(literal - expected).max() > 0.2:
        with pytest.raises(ValueError, match=f"missing={code}"):
            whyso.Explainer(booster, rows)


@pytest.mark.parametrize("code", [-999, -1, 9999])
@pytest.mark.parametrize("method", TREE_METHODS)
def test_a_code_that_was_a_value_in_training_is_accepted(code, method):
    data, target = X.copy(), Y.copy()
    data.loc[::7, "dti"], target[::7] = code, 1
    data.loc[1::11, "dti"] = np.nan
    booster = BOOSTERS["xgboost"](tree_method=method).fit(data[TRAIN], target[TRAIN]).get_booster()
    result = whyso.Explainer(booster, data[HOLDOUT]).shap()
    np.testing.assert_allclose(
        result.probability, booster.inplace_predict(data[HOLDOUT]), atol=1e-6
    )


@pytest.mark.parametrize("method", TREE_METHODS)
def test_dense_data_for_a_model_fitted_on_a_sparse_matrix_is_refused(method):
    dense = np.column_stack([X, X.inquiries > 1])
    model = BOOSTERS["xgboost"](tree_method=method).fit(sparse.csr_matrix(dense), Y)
    with pytest.raises(ValueError, match="missing=0"):
        whyso.Explainer(model, dense)
    expected = model.predict_proba(sparse.csr_matrix(dense))[:, 1]
    result = whyso.Explainer(model, dense, missing=0).shap()
    np.testing.assert_allclose(result.probability, expected, atol=1e-6)


@pytest.mark.parametrize("is_reference_sparse", [False, True])
def test_sparse_and_dense_tables_are_mixed_only_if_the_model_reads_them_alike(is_reference_sparse):
    matrices = X.to_numpy(), sparse.csr_matrix(X.to_numpy())
    reference, rows = matrices[::-1] if is_reference_sparse else matrices
    model = BOOSTERS["xgboost"](tree_method="hist").fit(matrices[0], Y)
    with pytest.raises(ValueError, match="zeros of a sparse matrix"):
        whyso.Explainer(model, reference).shap(rows)
    with pytest.raises(ValueError, match="`holdout` is"):
        whyso.Explainer(model, reference, holdout=(rows, Y))
    model = BOOSTERS["lightgbm"]().fit(matrices[0], Y)
    result = whyso.Explainer(model, reference).shap(rows)
    np.testing.assert_allclose(result.prediction, model.predict(rows, raw_score=True))


@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.parametrize("edges", [[5, 15], [1, 3, 6, 10, 15, 22, 30]])
def test_category_codes_in_another_order_are_refused(name, edges):
    levels = list("qwertyui"[: len(edges) + 1])
    grades = pd.cut(X.dti, [-1, *edges, 41], labels=levels)
    codes = X.assign(dti=grades.cat.codes).to_numpy()
    options = {"categorical_feature": [1]} if name == "lightgbm" else {}
    settings = {"base_score": Y[TRAIN].mean()} if name == "xgboost" else {}  # as from XGBoost 3
    model = BOOSTERS[name](**settings).fit(codes[TRAIN], Y[TRAIN], **options)
    with pytest.raises(ValueError, match="only by code"):
        whyso.Explainer(model, X.assign(dti=grades.astype(str).astype("category"))[HOLDOUT])
    result = whyso.Explainer(model, X.assign(dti=grades)[HOLDOUT]).shap()
    np.testing.assert_allclose(result.probability, model.predict_proba(codes[HOLDOUT])[:, 1], 1e-5)


@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.parametrize("seed", range(2))
def test_rows_selected_by_a_dominant_column_are_accepted(name, seed):
    """The columns have one distribution, so any other one fits the dominant one's splits."""
    rng = np.random.default_rng(seed)
    rows = (rng.integers(-1, 4, (1500, 3)) if seed % 2 else rng.normal(size=(1500, 3))) * 1.0
    model = BOOSTERS[name]().fit(rows, rng.random(1500) < expit(3 * (rows[:, 0] - rows.mean())))
    scores = model.predict_proba(rows)[:, 1]
    low, middle, high = np.quantile(scores, [0.4, 0.7, 0.8])
    for mask in (scores <= low, scores <= middle, scores >= high):
        result = whyso.Explainer(model, pd.DataFrame(rows[mask], columns=list("abc"))).shap()
        np.testing.assert_allclose(result.probability, scores[mask], atol=1e-6)
