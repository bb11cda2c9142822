"""`register_adapter` adds a model library, without importing it or the built-in ones."""

import subprocess
import sys

import numpy as np
import pytest
from oracles import enumerate_shapley_values

from whyso import Explainer
from whyso.models import adapters
from whyso.models.adapters.base import ModelAdapter
from whyso.models.representation import LinearModelSpec

X = np.random.default_rng(0).normal(size=(20, 3))


class Scorecard:
    """A model of another library, without scikit-learn's methods."""

    __module__ = "scorecards.models"
    points = np.array([2.0, 0.0, -1.0])

    def score_rows(self, rows):
        return 600 + rows @ self.points


class ScorecardAdapter(ModelAdapter):
    def predict_response(self, table):
        return self.model.score_rows(self.to_estimator_input(table))

    def convert(self):
        return LinearModelSpec(self.model.points[:, np.newaxis], np.array([600.0]))


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(adapters, "_FACTORIES", {})


@pytest.mark.parametrize("factory", [ScorecardAdapter, f"{__name__}:ScorecardAdapter"])
def test_a_registered_adapter_enables_exact_values_for_a_class_and_its_subclasses(factory):
    with pytest.raises(TypeError, match="no predict method"):
        Explainer(Scorecard(), X)
    adapters.register_adapter("scorecards", factory)
    for model in (Scorecard(), type("Subclass", (Scorecard,), {})()):
        result = Explainer(model, X).shap(X[:3])
        assert result.route == "linear"
        np.testing.assert_allclose(
            result.values, enumerate_shapley_values(model.score_rows, X[:3], X), atol=1e-9
        )


def test_the_first_factory_that_accepts_the_model_is_used():
    for factory in (lambda model: None, ScorecardAdapter, ModelAdapter):
        adapters.register_adapter("scorecards", factory)
    assert type(adapters.create_adapter(Scorecard())) is ScorecardAdapter


def test_the_registry_and_type_inference_import_no_model_library():
    code = "import sys, whyso.io.model_columns; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "whyso.models.adapters" in modules
    assert not {"sklearn", "xgboost", "lightgbm", "catboost", "statsmodels"} & set(modules)
