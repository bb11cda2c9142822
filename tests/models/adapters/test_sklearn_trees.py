import pickle

import numpy as np
import pandas as pd
import pytest
from library_versions import has_version, requires
from oracles import enumerate_shapley_values, predict_from_spec
from scipy import sparse
from sklearn import ensemble as en
from sklearn import tree as tr
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression

from whyso import Explainer
from whyso.data.validation import validate_table
from whyso.models.adapters import create_adapter
from whyso.models.adapters.sklearn.factory import create_sklearn_adapter
from whyso.models.representation import UnsupportedModelError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 5))
SIGNAL = X[:, 0] * X[:, 1] * X[:, 2] + X[:, 3] + 0.3 * RNG.normal(size=len(X))
X_WITH_NAN = np.where(RNG.random(X.shape) < 0.15, np.nan, X)
X_WITH_NAN[SIGNAL > 1, 4] = np.nan  # so that some splits test only whether a value is missing
TARGETS = {
    "number": SIGNAL,
    "positive": np.exp(SIGNAL / 2),
    "numbers": np.c_[SIGNAL, X[:, 1]],
    "binary": np.where(SIGNAL > 0, "yes", "no"),
    "classes": np.digitize(SIGNAL, [-1, 0, 1]) * 10,
}
SMALL_ENSEMBLE = {"n_estimators": 5, "random_state": 0}
SMALL_BOOSTING = {"max_iter": 6, "min_samples_leaf": 5}

WITH_MISSING = [
    (tr.DecisionTreeRegressor(), "number"),
    (tr.DecisionTreeRegressor(min_samples_leaf=300), "number"),
    (tr.DecisionTreeRegressor(ccp_alpha=0.01), "numbers"),
    (tr.DecisionTreeClassifier(max_leaf_nodes=20, class_weight="balanced"), "classes"),
    (tr.ExtraTreeRegressor(random_state=0), "number"),
    (tr.ExtraTreeClassifier(random_state=0), "binary"),
    (en.RandomForestRegressor(**SMALL_ENSEMBLE), "numbers"),
    (en.RandomForestRegressor(criterion="poisson", **SMALL_ENSEMBLE), "positive"),
    (en.RandomForestClassifier(**SMALL_ENSEMBLE), "binary"),
    (en.RandomForestClassifier(max_samples=4, **SMALL_ENSEMBLE), "classes"),
    (en.ExtraTreesRegressor(**SMALL_ENSEMBLE), "number"),
    (en.ExtraTreesClassifier(**SMALL_ENSEMBLE), "classes"),
    (en.BaggingRegressor(max_features=3, **SMALL_ENSEMBLE), "number"),
    (en.BaggingClassifier(bootstrap_features=True, **SMALL_ENSEMBLE), "binary"),
    (en.BaggingClassifier(tr.ExtraTreeClassifier(), max_features=2, **SMALL_ENSEMBLE), "classes"),
    (en.IsolationForest(**SMALL_ENSEMBLE), "number"),
    (
        en.IsolationForest(max_features=3, contamination=0.1, max_samples=40, **SMALL_ENSEMBLE),
        "number",
    ),
    (en.HistGradientBoostingRegressor(**SMALL_BOOSTING), "number"),
    (en.HistGradientBoostingRegressor(loss="quantile", quantile=0.8, **SMALL_BOOSTING), "number"),
    (en.HistGradientBoostingRegressor(loss="poisson", **SMALL_BOOSTING), "positive"),
    (en.HistGradientBoostingRegressor(loss="gamma", **SMALL_BOOSTING), "positive"),
    (en.HistGradientBoostingClassifier(**SMALL_BOOSTING), "binary"),
    (
        en.HistGradientBoostingClassifier(early_stopping=True, random_state=0, **SMALL_BOOSTING),
        "classes",
    ),
]
WITHOUT_MISSING = [
    (en.GradientBoostingRegressor(subsample=0.5, **SMALL_ENSEMBLE), "number"),
    (en.GradientBoostingRegressor(loss="huber", init="zero", **SMALL_ENSEMBLE), "number"),
    (
        en.GradientBoostingRegressor(init=DummyRegressor(strategy="median"), **SMALL_ENSEMBLE),
        "number",
    ),
    (en.GradientBoostingRegressor(n_iter_no_change=1, tol=1, **SMALL_ENSEMBLE), "number"),
    (en.GradientBoostingClassifier(**SMALL_ENSEMBLE), "binary"),
    (en.GradientBoostingClassifier(loss="exponential", **SMALL_ENSEMBLE), "binary"),
    (en.GradientBoostingClassifier(**SMALL_ENSEMBLE), "classes"),
]
if has_version("sklearn", "1.4"):
    WITHOUT_MISSING.append(
        (en.RandomForestClassifier(monotonic_cst=[0, 0, 0, 1, 0], **SMALL_ENSEMBLE), "binary")
    )


def accepts_nan(model, target):
    try:
        clone(model).fit(X_WITH_NAN, TARGETS[target])
    except ValueError:
        return False
    return True


if not has_version("sklearn", "1.6"):  # forests accept NaN from 1.4, and extra trees from 1.6
    WITHOUT_MISSING += [case for case in WITH_MISSING if not accepts_nan(*case)]
    WITH_MISSING = [case for case in WITH_MISSING if case not in WITHOUT_MISSING]
TREES_SUPPORT_CATEGORIES = "categorical_features" in tr.DecisionTreeRegressor().get_params()


def format_test_id(value):
    return value if isinstance(value, str) else type(value).__name__


def assert_adapter_matches(model, rows):
    adapter, table = create_adapter(model), validate_table(rows)
    spec, link = pickle.loads(pickle.dumps((adapter.convert(), adapter.link)))
    scores = predict_from_spec(spec, table)
    native = next(
        getattr(model, method)
        for method in ("predict_proba", "decision_function", "predict")
        if hasattr(model, method)
    )(rows).reshape(len(table), -1)
    tolerances = {"rtol": 1e-10, "atol": 1e-12}
    np.testing.assert_allclose(
        scores, np.reshape(adapter.predict_raw(table), scores.shape), **tolerances
    )
    np.testing.assert_allclose(link.inverse_link(scores), native, **tolerances)
    np.testing.assert_allclose(
        np.reshape(adapter.predict_response(table), native.shape), native, **tolerances
    )


def create_boundary_rows(model, rows):
    """Return rows with one value on a threshold, or one float32 or float64 ulp from it."""
    spec = create_adapter(model).convert()
    nodes = np.flatnonzero((spec.left >= 0) & np.isfinite(spec.threshold))[:200]
    blocks = [rows]
    for dtype in (np.float32, np.float64):
        on = spec.threshold[nodes].astype(dtype)
        for values in (on, np.nextafter(on, dtype(-np.inf)), np.nextafter(on, dtype(np.inf))):
            block = rows[: len(nodes)].copy()
            block[np.arange(len(nodes)), spec.column[nodes]] = values
            blocks.append(block)
    return np.vstack(blocks)


@pytest.mark.parametrize(("model", "target"), WITH_MISSING + WITHOUT_MISSING, ids=format_test_id)
def test_converted_trees_predict_like_the_model_on_and_beside_thresholds(model, target):
    model = clone(model).fit(X, TARGETS[target])
    assert_adapter_matches(model, create_boundary_rows(model, X))


@pytest.mark.parametrize(("model", "target"), WITH_MISSING, ids=format_test_id)
def test_missing_values_agree_whether_or_not_training_had_any(model, target):
    for training in (X_WITH_NAN, X):
        assert_adapter_matches(clone(model).fit(training, TARGETS[target]), X_WITH_NAN)


@pytest.mark.parametrize(
    "model",
    [
        en.RandomForestRegressor(**SMALL_ENSEMBLE),
        en.GradientBoostingRegressor(**SMALL_ENSEMBLE),
        en.BaggingRegressor(max_features=3, **SMALL_ENSEMBLE),
        en.IsolationForest(**SMALL_ENSEMBLE),
    ],
    ids=format_test_id,
)
def test_implicit_sparse_entries_are_zero(model):
    rows = sparse.csr_matrix(np.where(np.abs(X) < 0.6, 0, X))
    assert_adapter_matches(model.fit(rows, SIGNAL), rows)


def create_mixed_frame(count=600):
    rng = np.random.default_rng(1)
    towns = [f"városka {k}" for k in range(70)]
    frame = pd.DataFrame(
        {
            "size": pd.array(rng.integers(0, 9, count), dtype="Int64"),
            "város": pd.Categorical(rng.choice(towns, count), categories=towns[::-1]),
            "flag": rng.random(count) < 0.5,
            "grade": pd.Categorical(rng.choice([30, -2, 7, 1000], count)),
            "x": rng.normal(size=count).astype(np.float32),
        }
    )
    effect = rng.normal(size=70)[frame["város"].cat.codes] * np.where(frame.flag, 1, 2)
    y = effect + (frame.grade == 7) * frame.x + frame["size"].to_numpy(float) / 4
    for name in ("size", "város", "grade"):
        frame.loc[rng.random(count) < 0.1, name] = None
    return frame, y.to_numpy()


def create_categorical_models():
    if not has_version("sklearn", "1.4"):
        return
    yield en.HistGradientBoostingRegressor(categorical_features="from_dtype", **SMALL_BOOSTING)
    yield en.HistGradientBoostingRegressor(
        categorical_features=["grade", "város", "flag"], **SMALL_BOOSTING
    )
    if TREES_SUPPORT_CATEGORIES:
        yield tr.DecisionTreeRegressor(categorical_features="from_dtype", random_state=0)
        yield tr.ExtraTreeRegressor(categorical_features="from_dtype", random_state=0)
        yield en.RandomForestRegressor(categorical_features="from_dtype", **SMALL_ENSEMBLE)
        yield en.ExtraTreesRegressor(
            categorical_features=["város", "grade", "flag"], **SMALL_ENSEMBLE
        )


# scikit-learn 1.10's forests warn about the array that they make while they fit.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("model", list(create_categorical_models()), ids=format_test_id)
def test_categories_are_matched_by_label(model):
    frame, y = create_mixed_frame()
    model.fit(frame, y)
    towns = frame["város"]
    assert_adapter_matches(model, frame)
    for changed in (
        towns.cat.reorder_categories(sorted(towns.cat.categories)),
        towns.cat.rename_categories({"városka 3": "未知"}),
        towns.astype(object),
    ):
        assert_adapter_matches(model, frame.assign(város=changed))
    assert_adapter_matches(model, frame.assign(grade=frame.grade.astype(float).replace(7, 8)))
    single_row = frame[5:6].assign(város=lambda row: row["város"].cat.remove_unused_categories())
    assert_adapter_matches(model, single_row)


def test_category_codes_agree_even_if_unseen_negative_fractional_or_over_255():
    rows = X_WITH_NAN.copy()
    rows[:, 3] = np.round(np.abs(rows[:, 3]) * 3) * 5
    model = en.HistGradientBoostingClassifier(categorical_features=[3], **SMALL_BOOSTING)
    model.fit(rows, TARGETS["classes"])
    rows[:80, 3] = np.tile([1, -1, -0.5, 5.5, 261, 999, 1e6, 250], 10)
    assert_adapter_matches(model, rows)
    assert_explains_exactly(model, rows[:8], rows[-25:])


@requires("sklearn", "1.4")
def test_numeric_array_columns_can_be_categorical():
    rows = X_WITH_NAN.copy()
    rows[:, 3] = np.round(rows[:, 3] * 2) * 2.5
    model = en.HistGradientBoostingClassifier(categorical_features=[3], **SMALL_BOOSTING)
    model.fit(rows, TARGETS["classes"])
    rows[::7, 3] = 0.1
    assert_adapter_matches(model, rows)


@requires("sklearn", "1.4")
def test_none_is_a_label_and_nan_is_missing():
    labels = np.array(["a", "b", None, np.nan], dtype=object)[np.arange(200) % 4]
    frame = pd.DataFrame({"c": pd.Series(labels, dtype=object), "x": X[:200, 0]})
    model = en.HistGradientBoostingRegressor(categorical_features=["c"], **SMALL_BOOSTING)
    assert_adapter_matches(model.fit(frame, np.arange(200) % 4), frame)


def test_a_bagged_tree_that_saw_only_some_classes_votes_for_those():
    class Unweighted(tr.DecisionTreeClassifier):
        def fit(self, X, y):
            return super().fit(X, y)

    model = en.BaggingClassifier(Unweighted(), max_samples=4, **SMALL_ENSEMBLE).fit(
        X, TARGETS["classes"]
    )
    assert min(len(member.classes_) for member in model.estimators_) < 4
    assert_adapter_matches(model, X)


@pytest.mark.parametrize(
    "model", [tr.DecisionTreeClassifier(), en.ExtraTreesClassifier(**SMALL_ENSEMBLE)]
)
def test_binary_targets_have_one_output_and_others_one_per_class(model):
    table = validate_table(X + 0.3)

    def assert_outputs(expected):
        adapter = create_adapter(model)
        np.testing.assert_allclose(adapter.predict_response(table), expected, atol=1e-12)
        np.testing.assert_allclose(
            predict_from_spec(adapter.convert(), table), expected, atol=1e-12
        )

    native = model.fit(X, np.c_[SIGNAL > 0, X[:, 1] > 0]).predict_proba(X + 0.3)
    assert_outputs(np.c_[native[0][:, 1], native[1][:, 1]])
    model.fit(X, np.c_[SIGNAL > 0, TARGETS["classes"], np.zeros(len(X))])
    assert_outputs(np.hstack(model.predict_proba(X + 0.3)))


def test_the_isolation_forest_score_is_the_path_length():
    model = en.IsolationForest(max_samples=2, **SMALL_ENSEMBLE).fit(X)
    np.testing.assert_allclose(create_adapter(model).predict_raw(validate_table(X)), 1)


def test_cover_is_the_training_weight():
    weights = np.arange(len(X)) % 3 + 0.5
    spec = create_adapter(tr.DecisionTreeRegressor(max_depth=1).fit(X, SIGNAL, weights)).convert()
    left = X[:, spec.column[0]] <= spec.threshold[0]
    np.testing.assert_allclose(spec.cover, [weights.sum(), weights @ left, weights @ ~left])


@pytest.mark.parametrize(
    ("model", "value", "container", "message"),
    [
        (en.GradientBoostingRegressor(**SMALL_ENSEMBLE), np.nan, np.array, "missing values"),
        (en.RandomForestRegressor(**SMALL_ENSEMBLE), np.inf, np.array, "infinite"),
        (en.BaggingRegressor(**SMALL_ENSEMBLE), -1e39, np.array, "too large"),
        (tr.DecisionTreeRegressor(), np.nan, sparse.csr_array, "sparse"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_input_that_the_model_refuses_is_refused_by_column(model, value, container, message):
    rows = X.copy()
    rows[7, 3] = value
    model.fit(X, SIGNAL)
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        model.predict(container(rows))
    with pytest.raises(ValueError, match=f"'x3'.*{message}"):
        predict_from_spec(create_adapter(model).convert(), validate_table(container(rows)))


@pytest.mark.parametrize(
    "model",
    [
        en.HistGradientBoostingRegressor(**SMALL_BOOSTING),
        pytest.param(en.IsolationForest(**SMALL_ENSEMBLE), marks=requires("sklearn", "1.6")),
    ],
    ids=format_test_id,
)
def test_infinite_values_agree_where_the_model_accepts_them(model):
    rows = np.where(np.abs(X) > 1.5, X * np.inf, X_WITH_NAN)
    assert_adapter_matches(model.fit(X_WITH_NAN, SIGNAL), rows)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (en.GradientBoostingRegressor(init=LinearRegression(), **SMALL_ENSEMBLE), "number"),
        (en.GradientBoostingClassifier(init=DummyClassifier(strategy="stratified")), "binary"),
    ],
)
def test_boosting_with_a_non_constant_init_is_not_converted(model, target):
    with pytest.raises(UnsupportedModelError, match="not a constant"):
        create_adapter(model.fit(X, TARGETS[target])).convert()


def test_models_that_are_not_a_sum_of_trees_have_no_specific_adapter():
    class Clipped(en.RandomForestRegressor):
        def predict(self, X):
            return super().predict(X).clip(0)

    for model in (
        Clipped(**SMALL_ENSEMBLE),
        en.RandomTreesEmbedding(**SMALL_ENSEMBLE),
    ):
        assert create_sklearn_adapter(model.fit(X, SIGNAL)) is None
    bagging = en.BaggingRegressor(Clipped(**SMALL_ENSEMBLE), **SMALL_ENSEMBLE).fit(X, SIGNAL)
    assert "cannot convert Clipped" in Explainer(bagging, X[:5]).shap(X[:1]).note


@pytest.mark.parametrize(
    ("model", "target"), WITH_MISSING[::3] + WITHOUT_MISSING[:2], ids=format_test_id
)
def test_an_unfitted_model_is_refused(model, target):
    with pytest.raises(ValueError, match="not fitted"):
        create_adapter(model)


def get_score_function(model):
    """Return a function for the model's raw scores, restricted to the explained outputs."""
    if isinstance(model, en.IsolationForest):
        size = model.max_samples_
        mean_length = 2 * (np.log(size - 1) + np.euler_gamma) - 2 * (size - 1) / size
        return lambda rows: -mean_length * np.log2(-model.score_samples(rows))
    if getattr(model, "loss", None) in ("poisson", "gamma"):
        return lambda rows: np.log(model.predict(rows))
    if hasattr(model, "decision_function"):
        return model.decision_function
    if hasattr(model, "predict_proba"):
        explained = 1 if len(model.classes_) == 2 else slice(None)
        return lambda rows: model.predict_proba(rows)[:, explained]
    return model.predict


def assert_explains_exactly(model, rows, reference):
    result = Explainer(model, reference).shap(rows, exact=True)
    assert (result.route, result.exact) == ("trees", True)
    expected = enumerate_shapley_values(get_score_function(model), rows, reference)
    np.testing.assert_allclose(result.values, expected, atol=1e-9)


@pytest.mark.parametrize(("model", "target"), WITH_MISSING + WITHOUT_MISSING, ids=format_test_id)
def test_shapley_values_match_brute_force(model, target):
    data = X_WITH_NAN if (model, target) in WITH_MISSING else X
    model = clone(model).fit(data, TARGETS[target])
    rows = create_boundary_rows(model, data)
    assert_explains_exactly(model, rows[:: len(rows) // 6], data[-25:])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("model", list(create_categorical_models()), ids=format_test_id)
def test_shapley_values_of_categories_match_brute_force(model):
    frame, y = create_mixed_frame()
    model.fit(frame, y)
    frame["város"] = frame["város"].cat.rename_categories({frame["város"][0]: "未知"})
    assert_explains_exactly(model, frame[:4], frame[-25:])


def test_a_tree_of_depth_over_100_is_explained_exactly():
    rows = np.arange(130.0)[:, np.newaxis] * np.ones(3)
    model = tr.DecisionTreeRegressor(random_state=0).fit(rows, np.arange(130) % 2)
    assert model.get_depth() > 100
    assert_explains_exactly(model, rows[::31], rows[::5])
