"""A loaded bundle explains as the original Explainer does, and holds nothing that it need not."""

import datetime as dt
from dataclasses import replace
from decimal import Decimal

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from library_versions import create_prefit_calibrator
from model_file_cases import BINARY_TARGET, CLASS_LABELS, GRADE, NUMBERS, X, get_fitted_case
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier

import whyso
from whyso.evaluation.entities import get_entity_ids
from whyso.evaluation.estimators import create_boosting_pipeline
from whyso.models.adapters.mlflow import ModelWithSignature
from whyso.models.files import load_model_file, save_model_file
from whyso.models.settings import read_constraints

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set'")

EMAILS = [f"person{k:03}@bank.example" for k in range(len(X))]
ACCOUNTS = np.random.default_rng(1).permutation(len(X)) + 7_310_000
SMALL = {"n_estimators": 3, "max_depth": 2, "n_jobs": 1}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.whyso"


def assert_same_values(loaded, explainer, rows):
    """Assert equal Shapley values and units, where columns that the bundle lacks have 0."""
    actual, expected = loaded.shap(rows), explainer.shap(rows)
    assert (actual.unit, actual.route) == (expected.unit, expected.route)
    assert_array_equal(actual.base, expected.base)
    assert_array_equal(actual.prediction, expected.prediction)
    kept = [list(expected.features).index(name) for name in actual.features]
    assert_array_equal(actual.values, expected.values[:, kept])
    assert not np.delete(expected.values, kept, axis=1).any()


def round_trip(explainer, path, rows, **options):
    loaded = whyso.load_bundle(explainer.save_bundle(path, **options), "allow_pickle" in options)
    assert_same_values(loaded, explainer, rows)
    return loaded


@pytest.mark.parametrize(
    "name",
    [
        *(f"xgboost {kind}" for kind in ("stopped", "booster", "forest", "ranker", "linear")),
        *(f"lightgbm {kind}" for kind in ("stopped", "tweedie")),
        *(f"catboost {kind}" for kind in ("multiclass", "stopped", "poisson")),
        *(f"skops {kind}" for kind in ("pipeline", "forest", "histogram")),
    ],
)
def test_each_library_keeps_its_values_class_and_parameters(name, path):
    model, data = get_fitted_case(name)
    loaded = round_trip(whyso.Explainer(model, data[:60], threads=1), path, data[60:64])
    restored = loaded._context.model.estimator
    assert type(restored) is type(model)
    if hasattr(model, "get_params"):
        assert repr(restored.get_params()) == repr(model.get_params())
        assert_array_equal(restored.predict(data), model.predict(data))


def test_what_a_model_file_loses_survives(path):
    coded = NUMBERS.assign(income=X["income"].fillna(-999))
    model = xgboost.XGBClassifier(missing=-999, monotone_constraints=(1, 0, 0), **SMALL)
    loaded = round_trip(whyso.Explainer(model.fit(coded, BINARY_TARGET), coded), path, coded[:20])
    assert read_constraints(loaded._context.model.estimator) == read_constraints(model)

    model = lightgbm.LGBMClassifier(verbose=-1, **SMALL).fit(X, CLASS_LABELS)
    loaded = round_trip(whyso.Explainer(model, X, output="poor"), path, X[:3])
    assert_array_equal(loaded._context.model.estimator.predict(X), model.predict(X))
    labelled = whyso.Explainer(model.booster_, X, classes=["a", "b", "c"], output="c")
    assert "c" in round_trip(labelled, path, X[:3]).shap(X[:1]).unit.split()

    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, GRADE > 0), 4
    )
    booster.best_iteration = 2
    assert not round_trip(whyso.Explainer(booster, X), path, X[:3])._context.model.has_lost_classes

    unnamed = LogisticRegression().fit(NUMBERS.to_numpy(), BINARY_TARGET)
    signed = ModelWithSignature(unnamed, tuple(NUMBERS.columns))
    round_trip(whyso.Explainer(signed, NUMBERS.iloc[:, ::-1]), path, NUMBERS[:3])


@pytest.mark.parametrize("is_rate_model", [False, True])
def test_the_reading_of_an_offset_that_predictions_settled_survives(is_rate_model, path):
    data = NUMBERS.assign(years=np.linspace(0.2, 1, len(X)))
    model = xgboost.XGBRegressor(objective="count:poisson", **SMALL).fit(NUMBERS, GRADE * 3)
    margin = None if is_rate_model else np.log(data["years"])
    deployed = model.predict(NUMBERS, base_margin=margin) * (data["years"] if is_rate_model else 1)
    explainer = whyso.Explainer(model, data, exposure="years", predictions=deployed)
    values = round_trip(explainer, path, data[:5]).shap(data[:5])
    np.testing.assert_allclose(np.exp(values.prediction), deployed[:5], rtol=1e-5)


def test_settings_and_policy_give_the_same_reasons(path):
    data = X.assign(
        age=X["age"].mask(X["age"] > 75, -1), sex=np.resize(["f", "m"], len(X)), race="a"
    )
    model = xgboost.XGBClassifier(
        enable_categorical=True, tree_method="hist", n_estimators=20, max_depth=3
    )
    explainer = whyso.Explainer(
        model.fit(data[X.columns], BINARY_TARGET),
        data,
        BINARY_TARGET.rename("default"),
        groups={"household": ["sex", "home"], "money": ["income", "debt ratio"]},
        labels={"money": "Finances", "income": "Pay", "sex": "Sex", "default": "a default"},
        weights=np.arange(len(X)) % 3,
        special_values={"age": {-1: "not stated"}},
        classes=["good", "bad"],
        task="classification",
        output="good",
        seed=7,
    )
    policy = whyso.ReasonPolicy(
        adverse="bad",
        cutoff=0.4,
        protected=["sex", "race"],
        codes={"age": "R1"},
        texts={"R1": "Age"},
    )
    loaded = round_trip(explainer, path, data[:9], policy=policy)
    assert loaded.policy == replace(policy, protected=["sex"]) and explainer.policy is None
    actual, expected = loaded.reasons(data[:40]), explainer.reasons(data[:40], policy=policy)
    frames = [reasons.to_frame().drop(columns="stability") for reasons in (actual, expected)]
    assert_frame_equal(*frames, check_exact=True)
    context = loaded._context
    assert context.seed == 7 and context.features.grouped_labels == {"income": "Pay", "sex": "Sex"}
    assert context.reference.to_pandas()["sex"].isna().all()
    assert loaded.detect_drift(data, max_rows=20).feature_psi.max() < 0.3  # without "sex"
    assert whyso.load_bundle(loaded.save_bundle(path)).policy == loaded.policy
    with pytest.raises(ValueError, match="'wage', which is not a feature"):
        explainer.save_bundle(path, replace(policy, wording={"wage": "Pay"}))


def test_calibrators_and_pipelines_that_end_in_a_booster_need_no_trust(path):
    booster = catboost.CatBoostClassifier(iterations=3, verbose=0, allow_writing_files=False)
    fitted = get_fitted_case("xgboost binary")[0]
    for model, data in [
        (make_pipeline(StandardScaler(), booster), NUMBERS),
        (create_prefit_calibrator(fitted, method="isotonic"), X),
        (CalibratedClassifierCV(lightgbm.LGBMClassifier(verbose=-1, **SMALL), cv=2), X),
    ]:
        round_trip(whyso.Explainer(model.fit(data, BINARY_TARGET), data[:40]), path, data[40:43])


def test_the_default_model_keeps_every_dtype(path):
    frame = X.assign(
        grade=pd.Categorical(GRADE.map({0: "z", 1: "y", 2: "x"}), ["z", "y", "x", "w"], True),
        count=pd.array(np.where(X["income"].isna(), None, GRADE), "Int16"),
        single=X["debt ratio"].astype("float32"),
        flag=X["age"] > 40,
        text=X["home"].astype(object).where(X["age"] < 70, None),
        opened=pd.date_range("2020", periods=len(X), tz="Europe/Paris"),
        day=[dt.date(2020, 1, 1 + k % 28) for k in range(len(X))],
        term=pd.to_timedelta(X["age"], "D"),
        fee=[Decimal(k % 17) / 4 for k in range(len(X))],
        outcome=np.random.default_rng(0).normal(size=len(X)),
    )
    rows, target = frame.iloc[:, :-1], frame["outcome"]
    model = create_boosting_pipeline(rows, False, 0).set_params(model__max_iter=8)
    explainer = whyso.Explainer(model.fit(rows, target), rows)
    loaded = round_trip(explainer, path, frame[:3])
    original, stored = (e._context.reference.to_pandas() for e in (explainer, loaded))
    used = explainer._context.model.get_used_columns()
    assert stored.dtypes.equals(original.dtypes) and len(used) > 8
    assert_frame_equal(stored.iloc[:, used], original.iloc[:, used].reset_index(drop=True))


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: pl.from_pandas(frame).with_columns(pl.col("email").cast(pl.Enum(EMAILS))),
        pa.Table.from_pandas,
        lambda frame: frame.set_axis(EMAILS),
    ],
    ids=["polars", "arrow", "pandas"],
)
def test_a_frame_keeps_its_container_and_loses_row_labels_and_other_columns(convert, path):
    data = convert(X.assign(email=EMAILS, religion="sample creed"))
    explainer = whyso.Explainer(get_fitted_case("lightgbm binary")[0], data)
    loaded = round_trip(explainer, path, data[:3])
    native = loaded._context.reference.to_native()
    assert type(native) is type(data) and native.shape == X.shape
    assert not any(
        text in path.read_bytes() for text in (b"@bank", b"email", b"religion", b"creed")
    )


@pytest.mark.parametrize(
    "convert",
    [np.float32, sparse.csr_matrix, sparse.csr_array, lambda array: array.astype(object)],
    ids=["dense", "csr_matrix", "csr_array", "object"],
)
def test_an_array_keeps_its_type_and_loses_the_values_that_no_tree_reads(convert, path):
    array = np.c_[NUMBERS.clip(lower=0), np.full(len(X), 1234.5)]
    data = convert(array)
    model = xgboost.XGBClassifier(**SMALL).fit(data if sparse.issparse(data) else array, GRADE)
    loaded = round_trip(whyso.Explainer(model, data), path, data[:5])
    assert np.isnan(loaded.detect_drift(data, max_rows=20).feature_psi).tolist() == [0, 0, 0, 1]
    native = loaded._context.reference.to_native()
    assert (type(native), native.dtype, native.shape) == (type(data), data.dtype, data.shape)
    assert native[:, [3]].sum() == 0 and (native[:, [0]] != data[:, [0]]).sum() == 0


def assert_no_identifiers(path):
    content = path.read_bytes()
    assert b"@bank" not in content
    assert not any(np.array(ACCOUNTS[0], dtype).tobytes() in content for dtype in ("<i8", "<f8"))


def test_identifiers_that_a_model_takes_and_ignores_are_not_stored(path):
    data = NUMBERS.assign(account_id=ACCOUNTS, email=EMAILS)
    target = NUMBERS["income"] > 0
    stump = DecisionTreeClassifier(max_depth=1).fit(data.iloc[:, :4], target)
    by_position = make_column_transformer((StandardScaler(), [0, 1]))
    logarithm = make_pipeline(FunctionTransformer(np.log), DecisionTreeClassifier(max_depth=1))
    hashed = catboost.CatBoostClassifier(
        iterations=1, depth=1, cat_features=["email"], verbose=0, allow_writing_files=False
    )
    positive = data[["age", "account_id"]]
    for model, table in [
        (stump, data),
        (make_pipeline(clone(by_position), SVR()).fit(data, target), data),
        (make_pipeline(by_position, SVR()).fit(data.to_numpy()[:, :4], target), data.iloc[:, :4]),
        (logarithm.fit(positive, data["age"] > 40), positive),
        (hashed.fit(data, target), data),
    ]:
        round_trip(whyso.Explainer(model, table[:120]), path, table[-2:])
        assert_no_identifiers(path)
    function = whyso.Explainer(predict_from_age, data[:120])
    round_trip(function, path, data[-2:], allow_pickle=True)
    assert_no_identifiers(path)


def test_a_model_that_needs_or_stores_an_identifier_is_refused(path):
    data, target = NUMBERS.assign(account_id=ACCOUNTS, email=EMAILS), NUMBERS["income"] > 0
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["email"]), remainder="passthrough"
    )
    for model, message in [
        (DecisionTreeClassifier().fit(data[["account_id"]], target), "depends on 'account_id'"),
        (
            make_pipeline(encoder, DecisionTreeClassifier(max_depth=1)).fit(data, target),
            "stores values of 'email'",
        ),
    ]:
        explainer = whyso.Explainer(model, data)
        with pytest.raises(ValueError, match=f"{message}.*allow_identifiers=True"):
            explainer.save_bundle(path)
        assert not path.exists()
    round_trip(explainer, path, data[:2], allow_identifiers=True)


def test_outcomes_are_stored_only_on_request(path):
    model, holdout = get_fitted_case("xgboost binary")[0], X[120:].assign(email=EMAILS[:40] * 3)
    explainer = whyso.Explainer(
        model,
        X[:120].assign(email=EMAILS[120:]),
        BINARY_TARGET[:120],
        holdout=(holdout, BINARY_TARGET[120:], np.arange(120)),
    )
    context = round_trip(explainer, path, holdout[:2])._context
    assert context.target is None and context.holdout is None
    loaded = round_trip(explainer, path, holdout[:2], include_outcomes=True)
    assert_no_identifiers(path)
    assert_array_equal(get_entity_ids(loaded._context), np.arange(120) % 40)
    actual, expected = (e.permutation_importance(repeats=1).values for e in (loaded, explainer))
    assert_array_equal(actual, expected[:-1])
    with pytest.raises(ValueError, match="`include_outcomes` needs"):
        whyso.Explainer(model, X).save_bundle(path, include_outcomes=True)


def test_a_loaded_pipeline_can_be_refitted_as_the_original(path):
    data, weights = NUMBERS.assign(email=EMAILS), 1 + np.arange(len(X)) % 3
    steps = make_column_transformer(("drop", ["email"]), remainder="passthrough")
    model = make_pipeline(steps, xgboost.XGBClassifier(**SMALL)).fit(data, BINARY_TARGET)
    explainer = whyso.Explainer(model, data, BINARY_TARGET, weights=weights)
    loaded = round_trip(explainer, path, data[:2], include_outcomes=True)
    assert_no_identifiers(path)
    refitted = [e.refit_with_constraints(expect={"age": "up"}) for e in (loaded, explainer)]
    assert_same_values(*refitted, data[:5])
    assert refitted[0].bundle_hash is None


def predict_from_age(rows):
    return rows["age"] * SLOPES[0]


def compute_gradients(y_true, scores):
    return scores - y_true, np.ones(len(scores))


SLOPES = [2.0]


def test_a_pickle_is_written_on_request_and_loaded_on_trust(path, monkeypatch):
    custom = xgboost.XGBRegressor(objective=compute_gradients, **SMALL).fit(NUMBERS, GRADE)
    for model in custom, predict_from_age:
        explainer = whyso.Explainer(model, NUMBERS[:30])
        with pytest.raises(ValueError, match=r"without a pickle.*allow_pickle=True"):
            explainer.save_bundle(path)
        round_trip(explainer, path, NUMBERS[:2], allow_pickle=True)
        with pytest.raises(ValueError, match=r"runs any code.*trust_pickle=True"):
            whyso.load_bundle(path)
    monkeypatch.setitem(globals(), "SLOPES", [2.001])
    with pytest.raises(ValueError, match=r"not reproduce.*reference row \d+"):
        whyso.load_bundle(path, trust_pickle=True)
    native = whyso.Explainer(get_fitted_case("xgboost binary")[0], X)
    assert whyso.load_bundle(native.save_bundle(path, allow_pickle=True)).policy is None


def test_a_model_that_a_newer_library_cannot_run_is_refused_with_both_versions(path, monkeypatch):
    whyso.Explainer(LogisticRegression().fit(NUMBERS, BINARY_TARGET), NUMBERS).save_bundle(path)
    monkeypatch.setattr("sklearn.__version__", "99.0")
    monkeypatch.setattr(LogisticRegression, "decision_function", lambda self, rows: self.added_)
    with pytest.raises(ValueError, match=r"added_.*saved with sklearn 1.*installed: 99\.0"):
        whyso.load_bundle(path)


class ForgetfulModel:
    slope = 1.0

    def predict(self, rows):
        return rows["age"] * self.slope

    def __getstate__(self):
        return {}


def test_a_model_that_does_not_survive_leaves_the_old_file(path):
    model = ForgetfulModel()
    model.slope = 2.0
    path.write_text("old")
    with pytest.raises(ValueError, match="not saved, does not reproduce"):
        whyso.Explainer(model, NUMBERS).save_bundle(path, allow_pickle=True)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("objective", ["regression", "quantile"])
def test_a_lightgbm_file_keeps_its_hyperparameters_in_a_bundle(tmp_path, objective):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
    target = rows.sum(axis=1)
    options = {"objective": objective, "learning_rate": 0.3, "extra_trees": True, "verbose": -1}
    lightgbm.LGBMRegressor(**SMALL, **options).fit(rows, target).booster_.save_model(
        tmp_path / "m.txt"
    )
    explainer = whyso.Explainer(load_model_file(tmp_path / "m.txt"), rows, target)
    explainer.save_bundle(tmp_path / "m.whyso", include_outcomes=True)
    loaded = whyso.load_bundle(tmp_path / "m.whyso")
    refits = [e.refit_with_constraints(drop=["c"]).model for e in (explainer, loaded)]
    assert_array_equal(*(refit.predict(rows) for refit in refits))
    save_model_file(loaded.model, tmp_path / "copy.txt")
    assert lightgbm.Booster(model_file=tmp_path / "copy.txt").params["learning_rate"] == 0.3
