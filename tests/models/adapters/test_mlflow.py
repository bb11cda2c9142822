"""MLflow models, loaded as a pyfunc or from their directory, against the native model."""

import os
import sys

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xgboost as xgb
from click.testing import CliRunner
from library_versions import has_version
from oracles import enumerate_shapley_values
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from whyso import Explainer
from whyso.cli import main
from whyso.models.files import load_model_file

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # read on import

import mlflow
from mlflow.models import infer_signature

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:mlflow.*")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.integers(1, 20, (300, 3)).astype(float), columns=["age", "debt", "years"])
SIGNAL = X.age * X.debt / 50 - X.years / 4 + RNG.normal(size=len(X))
Y = (SIGNAL > 0).astype(int)
LABELS = np.where(Y, "late", "early")
SHUFFLED = X.assign(unused=1.0).iloc[:, ::-1]
LGB = {"verbose": -1, "n_jobs": 1}
SAVES_LEGACY_XGBOOST = not (has_version("xgboost", "2.1") or has_version("mlflow", "3.0"))

# The flavour, the model, the options of `save_model`, and whether it needs `trust_pickle`.
CASES = {
    "skops": (
        "sklearn",
        lambda: LogisticRegression().fit(X, LABELS),
        {"serialization_format": "skops"},
        False,
    ),
    "pickle": (
        "sklearn",
        lambda: Ridge().fit(X, SIGNAL),
        {"serialization_format": "cloudpickle"},
        True,
    ),
    "xgboost": (
        "xgboost",
        lambda: xgb.XGBClassifier(n_estimators=3).fit(X, Y),
        {},
        SAVES_LEGACY_XGBOOST,
    ),
    "booster": ("lightgbm", lambda: lgb.train(LGB, lgb.Dataset(X, SIGNAL), 3), {}, False),
    "lightgbm": (
        "lightgbm",
        lambda: lgb.LGBMClassifier(n_estimators=3, **LGB).fit(X, LABELS),
        {"serialization_format": "cloudpickle"} if has_version("mlflow", "3.9") else {},
        True,
    ),
    "catboost": (
        "catboost",
        lambda: catboost.CatBoostClassifier(3, verbose=0, allow_writing_files=False).fit(X, LABELS),
        {},
        False,
    ),
    "statsmodels": (
        "statsmodels",
        lambda: smf.logit("y ~ np.log(age) + debt + years", X.assign(y=Y)).fit(disp=0),
        {},
        True,
    ),
}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def save_model(flavour, model, **options):
    """Return the directory. Stating the requirements stops MLflow from inferring them."""
    options = {"signature": infer_signature(X), "pip_requirements": []} | options
    if options.get("serialization_format") == "skops" and not has_version("mlflow", "3.9"):
        pytest.skip("needs mlflow 3.9")
    getattr(mlflow, flavour).save_model(model, "model", **options)
    return "model"


@pytest.mark.parametrize("name", CASES)
def test_a_native_flavour_is_explained_as_its_model(name):
    flavour, fit_model, options, needs_trust = CASES[name]
    model = fit_model()
    directory = save_model(flavour, model, **options)
    expected = Explainer(model, SHUFFLED).shap(X[:5].assign(unused=1.0))
    if needs_trust:
        with pytest.raises(ValueError, match="--trust-pickle"):
            load_model_file(directory)
    for loaded in (mlflow.pyfunc.load_model(directory), load_model_file(directory, needs_trust)):
        result = Explainer(loaded, SHUFFLED).shap(SHUFFLED[:5])
        assert (result.route, result.unit) == (expected.route, expected.unit)
        assert result.route != "black box"
        np.testing.assert_allclose(result.values, expected.values)


@pytest.mark.parametrize("flavour", ["sklearn", "xgboost"])
def test_a_signature_names_the_columns_of_a_model_fitted_on_an_array(flavour):
    model = LogisticRegression() if flavour == "sklearn" else xgb.XGBClassifier(n_estimators=3)
    options = {"serialization_format": "skops"} if flavour == "sklearn" else {"model_format": "ubj"}
    directory = save_model(flavour, model.fit(X.to_numpy(), Y), **options)
    probabilities = model.predict_proba(X.to_numpy())
    for loaded in (mlflow.pyfunc.load_model(directory), load_model_file(directory)):
        explainer = Explainer(loaded, SHUFFLED)
        assert explainer.shap(SHUFFLED[:5]).route != "black box"
        reasons = explainer.reasons(adverse=0, cutoff=0.5).to_frame()
        assert set(reasons.row) == set(np.flatnonzero(probabilities[:, 0] >= 0.5))
    SHUFFLED.to_csv("rows.csv", index=False)
    result = CliRunner().invoke(
        main,
        [
            "explain",
            "rows.csv",
            "--reference",
            "rows.csv",
            "--model",
            directory,
            "--out",
            "out.csv",
        ],
    )
    assert result.exit_code == 0, result.output
    expected = np.log(probabilities[:, 1] / probabilities[:, 0])
    np.testing.assert_allclose(pd.read_csv("out.csv")["_prediction"], expected, atol=1e-4)


def test_a_python_model_is_a_black_box_that_needs_trust():
    class CappedModel(mlflow.pyfunc.PythonModel):
        def __init__(self, model):
            self.model = model

        def predict(self, context, model_input, params=None):
            return self.model.predict(model_input).clip(max=0.5)

    model = CappedModel(Ridge().fit(X, SIGNAL))
    options = {"signature": infer_signature(X), "pip_requirements": []}
    mlflow.pyfunc.save_model("model", python_model=model, **options)
    with pytest.raises(ValueError, match="--trust-pickle"):
        load_model_file("model")
    data = SHUFFLED.astype(int)
    result = Explainer(load_model_file("model", trust_pickle=True), data[:20]).shap(data[20:23])
    assert result.route == "black box"
    expected = enumerate_shapley_values(lambda t: model.predict(None, t), X[20:23], X[:20])
    np.testing.assert_allclose(result.values[:, :0:-1], expected, atol=1e-9)


def test_parameters_of_an_xgboost_signature_are_applied():
    model = xgb.train({}, xgb.DMatrix(X, SIGNAL), 5)
    signature = infer_signature(X, params={"iteration_range": [0, 2]})
    pyfunc = mlflow.pyfunc.load_model(save_model("xgboost", model, signature=signature))
    result = Explainer(pyfunc, X[:20]).shap(X[:3])
    expected = model.predict(xgb.DMatrix(X[:3]), iteration_range=(0, 2))
    np.testing.assert_allclose(result.prediction, expected, atol=1e-6)


def test_a_directory_cannot_declare_its_own_types_as_trusted():
    model = make_pipeline(FunctionTransformer(abs), Ridge()).fit(X, SIGNAL)
    options = {"serialization_format": "skops", "skops_trusted_types": ["builtins.abs"]}
    with pytest.raises(ValueError, match=r"builtins\.abs.*--trust-pickle"):
        load_model_file(save_model("sklearn", model, **options))


def test_saved_code_is_imported_only_with_trust(tmp_path, monkeypatch):
    (tmp_path / "source").mkdir()
    module = tmp_path / "source" / "saved_steps.py"
    module.write_text("def double(values):\n    return 2 * values\n")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(module.parent)
        step = FunctionTransformer(__import__("saved_steps").double)
        model = make_pipeline(step, Ridge()).fit(X, SIGNAL)
        save_model("sklearn", model, serialization_format="pickle", code_paths=[str(module)])
    del sys.modules["saved_steps"]
    with pytest.raises(ValueError, match="--trust-pickle"):
        load_model_file("model")
    assert "saved_steps" not in sys.modules
    result = Explainer(load_model_file("model", trust_pickle=True), X).shap(X[:3])
    np.testing.assert_allclose(result.prediction, model.predict(X[:3]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "without an MLmodel"),
        ("", "damaged"),
        ("flavors: [", "damaged"),
        ("flavors: {sklearn: {}}", "damaged"),
        ("flavors: {python_function: {loader_module: mlflow.xgboost, data: a.ubj}}", "lacks"),
        ("flavors: {python_function: {loader_module: mlflow.xgboost, data: ../a}}", "outside"),
    ],
)
def test_a_damaged_directory_is_refused(tmp_path, content, message):
    if content is not None:
        (tmp_path / "MLmodel").write_text(content)
    with pytest.raises(ValueError, match=message):
        load_model_file(tmp_path)
