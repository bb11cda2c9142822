"""Pipelines, wrappers and black-box classifiers, against their native predictions."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from library_versions import has_version, requires
from lightgbm import LGBMClassifier
from oracles import enumerate_shapley_values
from scipy import sparse
from sklearn import ensemble
from sklearn import model_selection as selection
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from whyso import Explainer

pytestmark = [
    pytest.mark.filterwarnings("error:X .* feature names"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(150, 3)), columns=["a", "b", "c"])
SIGNAL = (X.a + X.b * X.c + X.a * X.b * X.c + rng.normal(size=150) / 2).to_numpy()
AMOUNT = pd.Series(np.exp(SIGNAL / 4), name="price")
BINARY = np.where(SIGNAL > 0, "good", "poor")
CLASSES = np.array(["east", "north", "west"])[np.digitize(SIGNAL, [-0.5, 0.5])]
LABELS = np.column_stack([SIGNAL > 0, X.b > 0]).astype(int)
REFERENCE, ROWS = X[:12], X[20:23]


def assert_explains(model, predict, unit, *, route=None, scale="score", data=REFERENCE, **options):
    """Assert that the values and the base equal those computed by brute force from `predict`."""
    explainer = pickle.loads(pickle.dumps(Explainer(model, data, **options)))
    result = explainer.shap(data[:3], scale=scale)
    assert result.exact
    assert result.unit == unit
    assert route in (None, result.route)
    np.testing.assert_allclose(
        result.values, enumerate_shapley_values(predict, data[:3], data), atol=1e-5
    )
    np.testing.assert_allclose(result.base, np.mean(predict(data), axis=0), atol=1e-5)


def select_positive_class(predict):
    return lambda rows: predict(rows)[:, 1]


def to_log_odds(predict):
    return lambda rows: np.diff(np.log(predict(rows)))[:, 0]


def to_one_hot_predictor(model):
    return lambda rows: model.predict(rows)[:, None] == model.classes_


MEMBERS = [("line", LogisticRegression()), ("tree", DecisionTreeClassifier(max_depth=3))]
NO_MARGIN = [
    CalibratedClassifierCV(LinearSVC(), cv=2, method="isotonic"),
    ensemble.VotingClassifier(MEMBERS, voting="soft"),
    ensemble.StackingClassifier(MEMBERS, GaussianNB(), cv=2),
    OneVsRestClassifier(GaussianNB()),
    MLPClassifier(4, max_iter=20),
    KNeighborsClassifier(1),  # its probabilities are all 0 or 1
    GaussianNB(),
]
LOGISTIC = [
    ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), n_estimators=5),
    ensemble.StackingClassifier(MEMBERS, cv=2),
    OneVsRestClassifier(XGBClassifier(n_estimators=3)),
    QuadraticDiscriminantAnalysis(),
]


@pytest.mark.parametrize("model", NO_MARGIN, ids=lambda model: type(model).__name__)
def test_a_classifier_without_a_margin_is_explained_in_probability(model):
    binary, multiclass = clone(model).fit(X, BINARY), clone(model).fit(X, CLASSES)
    assert_explains(binary, select_positive_class(binary.predict_proba), "probability of poor")
    assert_explains(multiclass, multiclass.predict_proba, "probability of each class")


@pytest.mark.parametrize("model", LOGISTIC, ids=lambda model: type(model).__name__)
def test_a_boosted_or_logistic_black_box_is_explained_in_log_odds(model):
    model = clone(model).fit(X, BINARY)
    assert_explains(model, to_log_odds(model.predict_proba), "log-odds of poor")
    assert_explains(
        model, select_positive_class(model.predict_proba), "probability of poor", scale="response"
    )


@pytest.mark.parametrize(
    ("model", "unit"),
    [
        (LOGISTIC[0], "decision score for west"),
        (LOGISTIC[1], "softmax score of west"),
        (LOGISTIC[3], "softmax score of west"),
        (SVC(), "decision score for west"),
        (OneVsOneClassifier(LinearSVC()), "decision score for west"),
    ],
)
def test_a_multiclass_margin_is_the_decision_function(model, unit):
    model = clone(model).fit(X, CLASSES)
    assert_explains(model, lambda rows: model.decision_function(rows)[:, 2], unit, output="west")


def test_an_svm_is_explained_on_its_margin_with_or_without_probabilities():
    plain, calibrated = SVC().fit(X, BINARY), SVC(probability=True).fit(X, BINARY)
    for model in (plain, calibrated):
        assert_explains(model, plain.decision_function, "decision score for poor")
    assert_explains(
        plain,
        select_positive_class(to_one_hot_predictor(plain)),
        "decision for poor (0 or 1)",
        scale="response",
    )
    probability = select_positive_class(calibrated.predict_proba)
    assert_explains(calibrated, probability, "probability of poor", scale="response")


def test_one_vs_one_margins_are_not_used_as_class_margins():
    pairs = SVC(decision_function_shape="ovo").fit(X, CLASSES)
    by_class = SVC().fit(X, CLASSES).decision_function
    assert_explains(pairs, lambda x: by_class(x)[:, 0], "decision score for east", output="east")
    assert pairs.decision_function_shape == "ovo"
    bag = ensemble.BaggingClassifier(pairs, n_estimators=2).fit(X, CLASSES)
    assert_explains(bag, bag.predict_proba, "probability of each class")


class RuleClassifier(ClassifierMixin, BaseEstimator):
    classes_ = ("poor", "good")

    def predict(self, X):
        return np.where(X["a"] * X["b"] > X["c"], "good", "poor")


def test_a_classifier_with_only_labels_is_explained_by_its_decisions():
    voting = ensemble.VotingClassifier(MEMBERS).fit(X, BINARY)
    scaled = make_pipeline(StandardScaler(), clone(voting)).fit(X, BINARY)
    for model in (voting, scaled):
        assert_explains(
            model, select_positive_class(to_one_hot_predictor(model)), "decision for poor (0 or 1)"
        )
    assert_explains(
        RuleClassifier(),
        lambda x: RuleClassifier().predict(x) == "good",
        "decision for good (0 or 1)",
    )


def test_a_label_outside_the_classes_is_an_error():
    rule = RuleClassifier()
    rule.classes_ = ("poor", "fair")
    with pytest.raises(ValueError, match=r"predicted 'good', which is not in its `classes_`"):
        Explainer(rule, X)


@pytest.mark.parametrize(
    "model",
    [
        MultiOutputClassifier(GaussianNB()),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        ClassifierChain(GaussianNB()),
        MLPClassifier(4, max_iter=20),
    ],
)
def test_each_binary_target_has_one_output(model):
    def predict_positive(rows):
        probabilities = model.predict_proba(rows)
        return (
            np.array(probabilities)[..., 1].T if isinstance(probabilities, list) else probabilities
        )

    model = clone(model).fit(X, LABELS)
    assert_explains(model, predict_positive, "probability of each class")


def test_targets_with_more_classes_have_an_output_for_each():
    model = MultiOutputClassifier(GaussianNB()).fit(X, np.column_stack([BINARY, CLASSES]))
    north, name = lambda rows: model.predict_proba(rows)[1][:, 1], "output 1 = north"
    assert_explains(model, north, f"probability of {name}", output=name)


def test_a_bound_method_is_a_plain_function():
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, BINARY)
    assert_explains(model.predict_proba, model.predict_proba, "each output", route="black box")
    assert_explains(model.decision_function, model.decision_function, "prediction")


SCALED = make_pipeline(StandardScaler(), LogisticRegression())
GRID = {"logisticregression__C": [0.1, 1.0]}
WRAPPERS = [
    selection.GridSearchCV(SCALED, GRID, cv=2),
    selection.RandomizedSearchCV(SCALED, GRID, n_iter=2, cv=2),
    selection.HalvingGridSearchCV(SCALED, GRID, cv=2, min_resources=60),
    RFE(LogisticRegression(), n_features_to_select=2),
    RFECV(LogisticRegression(), cv=2),
    make_pipeline("passthrough", SCALED),
    make_pipeline(StandardScaler(), selection.GridSearchCV(SCALED, GRID, cv=2)),
    make_pipeline(make_union("passthrough", PowerTransformer()), LogisticRegression()),
]
if has_version("sklearn", "1.5"):
    WRAPPERS += [
        selection.FixedThresholdClassifier(SCALED, threshold=0.8),
        selection.TunedThresholdClassifierCV(SCALED, cv=2),
    ]


def list_frozen(model):
    """Return a list of the frozen `model`; an empty one where scikit-learn cannot freeze it."""
    if not has_version("sklearn", "1.6"):
        return []
    from sklearn.frozen import FrozenEstimator

    return [FrozenEstimator(model)]


@pytest.mark.parametrize("model", WRAPPERS, ids=lambda model: type(model).__name__)
def test_a_wrapped_linear_model_stays_linear(model):
    model = clone(model).fit(X, BINARY)
    for variant in (model, *list_frozen(model)):
        assert_explains(variant, model.decision_function, "log-odds of poor", route="linear")
    assert_explains(
        model, select_positive_class(model.predict_proba), "probability of poor", scale="response"
    )


@pytest.mark.parametrize("fitted_on", [X, X.to_numpy()], ids=["frame", "array"])
def test_elimination_around_trees_stays_on_the_tree_route(fitted_on):
    model = RFE(LGBMClassifier(n_estimators=4, verbose=-1), n_features_to_select=2)
    model.fit(fitted_on, BINARY)
    result = Explainer(model, REFERENCE).shap(ROWS)
    final, kept = model.estimator_.booster_, model.support_
    margin = lambda rows: final.predict(rows.to_numpy()[:, kept], raw_score=True)  # noqa: E731
    assert result.route == "trees"
    np.testing.assert_allclose(
        result.values, enumerate_shapley_values(margin, ROWS, REFERENCE), atol=1e-9
    )


@requires("sklearn", "1.5")
def test_a_threshold_changes_the_decisions_of_a_margin_classifier():
    model = selection.FixedThresholdClassifier(LinearSVC(), threshold=0.4).fit(X, BINARY)
    assert (model.predict(REFERENCE) != model.estimator_.predict(REFERENCE)).any()
    assert_explains(
        model,
        select_positive_class(to_one_hot_predictor(model)),
        "decision for poor (0 or 1)",
        scale="response",
    )


@pytest.mark.parametrize(
    ("inner", "options", "unit"),
    [
        (Ridge(), {"func": np.log, "inverse_func": np.exp}, "log of price"),
        (Ridge(), {"func": np.log1p, "inverse_func": np.expm1}, "log of (1 + price)"),
        (Ridge(), {"transformer": PowerTransformer()}, "transformed price"),
        (Ridge(), {}, "price"),
        (KNeighborsRegressor(), {"func": np.log, "inverse_func": np.exp}, "log of price"),
    ],
)
def test_a_transformed_target_sets_the_unit_and_is_additive_on_both_scales(inner, options, unit):
    inner = make_pipeline(StandardScaler(), inner)
    model = TransformedTargetRegressor(inner, **options).fit(X, AMOUNT)
    route = "linear" if isinstance(inner[-1], Ridge) else "black box"
    assert_explains(model, model.regressor_.predict, unit, route=route, target=AMOUNT[:12])
    assert_explains(model, model.predict, "price", scale="response", target=AMOUNT[:12])


def test_a_log_link_inside_a_transformed_target_names_both():
    model = TransformedTargetRegressor(PoissonRegressor(), func=np.sqrt, inverse_func=np.square)
    model.fit(X, AMOUNT)
    unit = "log of square root of prediction"
    assert_explains(model, lambda x: np.log(np.sqrt(model.predict(x))), unit, route="linear")
    assert_explains(model, model.predict, "prediction", scale="response")


def test_samplers_are_skipped():
    imblearn = pytest.importorskip("imblearn", exc_type=ImportError)
    sampler = imblearn.over_sampling.SMOTE(random_state=0)
    for steps in ([sampler], [sampler, StandardScaler()], [StandardScaler(), sampler]):
        model = clone(imblearn.pipeline.make_pipeline(*steps, LogisticRegression())).fit(X, BINARY)
        assert_explains(model, model.decision_function, "log-odds of poor", route="linear")


@pytest.mark.parametrize(
    "model",
    [*WRAPPERS, *NO_MARGIN, Ridge(), TransformedTargetRegressor(), *list_frozen(Ridge())],
    ids=lambda model: type(model).__name__,
)
def test_an_unfitted_estimator_is_an_error(model):
    with pytest.raises(ValueError, match=rf"`model` \({type(model).__name__}\) is not fitted"):
        Explainer(model, X)


def test_a_search_without_refit_is_an_error():
    search = selection.GridSearchCV(SCALED, GRID, cv=2, refit=False).fit(X, BINARY)
    with pytest.raises(ValueError, match="refit=False"):
        Explainer(search, X)


def test_a_pipeline_without_a_model_is_an_error():
    with pytest.raises(TypeError, match="Pipeline, which has no predict method"):
        Explainer(make_pipeline(StandardScaler()).fit(X), X)


class FormulaRegressor(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return X["a"] * X["b"]


class ColumnCountRegressor(FormulaRegressor):
    def fit(self, X, y):
        self.n_features_in_ = X.shape[1]
        return self


def test_a_custom_estimator_needs_no_fitted_attributes_and_receives_frames():
    counting = ColumnCountRegressor().fit(X, AMOUNT)
    voting = ensemble.VotingRegressor([("own", counting)]).fit(X, AMOUNT)
    for model in (FormulaRegressor(), counting, voting):
        assert_explains(model, model.predict, "prediction")


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), GaussianNB(), NO_MARGIN[1], *WRAPPERS],
    ids=lambda model: type(model).__name__,
)
def test_frames_and_arrays_are_interchangeable_without_warnings(model):
    array = REFERENCE.to_numpy()
    for fitted_on, same, others in [
        (X, REFERENCE, [array, sparse.csr_array(array), REFERENCE[["c", "a", "b"]]]),
        (X.to_numpy(), array, [REFERENCE, REFERENCE.astype("Float64"), pl.from_pandas(REFERENCE)]),
    ]:
        model = clone(model).fit(fitted_on, BINARY)
        expected = enumerate_shapley_values(
            select_positive_class(model.predict_proba), same[:1], same
        )
        for data in others:
            result = Explainer(model, data).shap(data[:1], scale="response")
            order = np.argsort(result.features)
            np.testing.assert_allclose(result.values[:, order], expected, atol=1e-9)


class ColumnSelector(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X[["c", "a"]]


def test_a_first_step_without_names_receives_the_frame_unchanged():
    model = make_pipeline(ColumnSelector(), Ridge()).fit(X, AMOUNT)
    data = REFERENCE[["b", "c", "a"]].assign(extra=1.0)
    assert_explains(model, model.predict, "prediction", route="linear", data=data)


def test_a_column_transformer_needs_only_the_columns_that_it_uses():
    columns = make_column_transformer((StandardScaler(), [2]), (OneHotEncoder(), ["kind"]))
    data = X.assign(kind=CLASSES)
    model = make_pipeline(columns, Ridge()).fit(data, AMOUNT)
    fewer = data[:12][["kind", "c"]].assign(extra="x")
    assert_explains(model, model.predict, "prediction", route="linear", data=fewer)
    with pytest.raises(ValueError, match=r"lacks 1 of the columns .* 'kind'"):
        Explainer(model, X)


def test_a_text_pipeline_takes_a_table_of_one_column():
    texts = pd.DataFrame({"text": np.char.add(np.char.add(BINARY, " "), CLASSES)})
    model = make_pipeline(TfidfVectorizer(), Ridge()).fit(texts["text"], AMOUNT)
    assert_explains(model, lambda x: model.predict(x["text"]), "prediction", data=texts[:12])


def test_inplace_steps_change_neither_the_data_nor_the_values():
    model = make_pipeline(StandardScaler(copy=False), Ridge()).fit(X.to_numpy() + 3, AMOUNT)
    data = REFERENCE.to_numpy().copy()
    assert_explains(model, lambda x: model.predict(x.copy()), "prediction", data=data)
    np.testing.assert_array_equal(data, REFERENCE)
