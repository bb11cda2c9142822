"""Linear models' coefficients and links against their native predictions."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.svm import LinearSVC, LinearSVR

from whyso.data.validation import validate_table
from whyso.models.adapters import create_adapter
from whyso.models.adapters.base import ModelAdapter
from whyso.models.representation import FLOAT32_EPSILON, UnsupportedModelError

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 4))
SIGNALS = X @ rng.normal(size=(4, 3)) + rng.normal(size=(120, 3))
TARGETS = {
    "amount": np.exp(SIGNALS[:, 0] / 3),
    "column": SIGNALS[:, :1],
    "amounts": np.exp(SIGNALS / 3),
    "binary": np.where(SIGNALS[:, 0] > 0.5, "yes", "no"),
    "classes": np.array(["low", "mid", "high"])[SIGNALS.argmax(axis=1)],
    "labels": (SIGNALS[:, :2] > 0).astype(int),
}
VALUE, LOG, ODDS, MARGIN = "{}", "log of {}", "log-odds of {}", "decision score for {}"
SOFTMAX, REST = "softmax score of {}", "log-odds of {} against the rest"

IDENTITY_LINK = [
    *(lm.LinearRegression(), lm.LinearRegression(fit_intercept=False), lm.Ridge(), lm.RidgeCV()),
    *(lm.Lasso(0.01), lm.LassoCV(cv=2), lm.ElasticNet(0.01), lm.ElasticNetCV(cv=2), lm.Lars()),
    *(
        lm.BayesianRidge(),
        lm.ARDRegression(),
        lm.HuberRegressor(),
        lm.QuantileRegressor(alpha=0, solver="highs"),
    ),
    *(lm.SGDRegressor(), lm.SGDRegressor(average=True), lm.OrthogonalMatchingPursuit()),
    *(LinearSVR(), lm.TweedieRegressor(), lm.TweedieRegressor(power=1.5, link="identity")),
]
LOG_LINK = [
    *(lm.PoissonRegressor(), lm.GammaRegressor()),
    *(lm.TweedieRegressor(power=1.5), lm.TweedieRegressor(link="log")),
]
LOGISTIC = [
    lm.LogisticRegression(),
    lm.LogisticRegression(fit_intercept=False),
    lm.LogisticRegressionCV(Cs=2, cv=2),
    LinearDiscriminantAnalysis(),
]
ONE_VS_REST = [lm.SGDClassifier("log_loss"), OneVsRestClassifier(lm.LogisticRegression())]
MARGINS = [
    *(LinearSVC(), lm.RidgeClassifier(), lm.RidgeClassifierCV(), lm.Perceptron()),
    *(lm.SGDClassifier(), lm.SGDClassifier("modified_huber"), OneVsRestClassifier(LinearSVC())),
]
CASES = [
    *((model, "amount", VALUE) for model in IDENTITY_LINK),
    *((model, "amount", LOG) for model in LOG_LINK),
    *((model, target, VALUE) for model in IDENTITY_LINK[:3] for target in ("column", "amounts")),
    (lm.MultiTaskLasso(0.01), "amounts", VALUE),
    (MultiOutputRegressor(lm.PoissonRegressor()), "amounts", LOG),
    *((model, "binary", ODDS) for model in LOGISTIC + ONE_VS_REST),
    *((model, "classes", SOFTMAX) for model in LOGISTIC),
    *((model, "classes", REST) for model in ONE_VS_REST),
    *((model, target, MARGIN) for model in MARGINS for target in ("binary", "classes")),
    (lm.RidgeClassifier(), "labels", MARGIN),
    (OneVsRestClassifier(lm.LogisticRegression()), "labels", ODDS),
    (MultiOutputClassifier(lm.LogisticRegression()), "labels", ODDS),
]


def predict_native(model, target):
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X)
        return (
            np.column_stack([p[:, 1] for p in probabilities])
            if isinstance(probabilities, list)
            else probabilities
        )
    if target in ("binary", "classes"):
        return model.predict(X)[:, None] == model.classes_
    return model.predict(X).reshape(len(X), -1)


@pytest.mark.parametrize(("model", "target", "unit"), CASES, ids=str)
def test_coefficients_and_link_reproduce_native_predictions(model, target, unit):
    model = clone(model).fit(X, TARGETS[target])
    adapter: ModelAdapter = pickle.loads(pickle.dumps(create_adapter(model)))
    table = validate_table(X)
    spec, expected = adapter.convert(), predict_native(model, target)
    scores = X @ spec.coefficients + spec.intercept

    assert adapter.link.unit_template == unit
    assert scores.shape[1] == (1 if target == "binary" else expected.shape[1])
    np.testing.assert_allclose(
        np.reshape(adapter.predict_raw(table), scores.shape), scores, atol=1e-10
    )
    np.testing.assert_array_equal(
        np.reshape(adapter.predict_response(table), expected.shape), expected
    )
    if unit == MARGIN:
        np.testing.assert_allclose(scores.squeeze(), model.decision_function(X), atol=1e-10)
    else:
        np.testing.assert_allclose(adapter.link.inverse_link(scores), expected, atol=1e-10)
    assert (adapter.classes is None) == (target not in ("binary", "classes"))


def test_sparse_coefficients_are_converted():
    model = lm.SGDClassifier(penalty="l1", alpha=0.05, random_state=0)
    model.fit(sparse.csr_matrix(X), TARGETS["classes"]).sparsify()
    spec = create_adapter(model).convert()
    np.testing.assert_allclose(X @ spec.coefficients + spec.intercept, model.decision_function(X))


def test_float32_coefficients_set_the_precision():
    model = lm.Ridge().fit(X.astype(np.float32), TARGETS["amount"].astype(np.float32))
    assert create_adapter(model).convert().precision == FLOAT32_EPSILON


def test_converted_coefficients_share_no_memory_with_the_model():
    model = lm.LinearRegression().fit(X, TARGETS["amount"])
    assert not np.shares_memory(create_adapter(model).convert().coefficients, model.coef_)


class Clipped(lm.LinearRegression):
    def predict(self, X):
        return super().predict(X).clip(0, 1)


class Tempered(lm.LogisticRegression):
    def predict_proba(self, X):
        return 0.25 + super().predict_proba(X) / 2


@pytest.mark.parametrize(("model", "target"), [(Clipped(), "amount"), (Tempered(), "binary")])
def test_a_subclass_that_overrides_prediction_is_not_converted(model, target):
    adapter = create_adapter(model.fit(X, TARGETS[target]))
    np.testing.assert_array_equal(
        adapter.predict_raw(validate_table(X)), predict_native(model, target).squeeze()
    )
    with pytest.raises(UnsupportedModelError):
        adapter.convert()
