"""Adapters for scikit-learn's linear and generalised linear models."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.models import links
from whyso.models.adapters.classifiers import ClassifierAdapter
from whyso.models.adapters.introspection import get_sklearn_class_names
from whyso.models.adapters.sklearn.base import ArrayInputAdapter
from whyso.models.adapters.sklearn.versions import get_class_strategy
from whyso.models.links import Link
from whyso.models.representation import FLOAT32_EPSILON, FLOAT64_EPSILON, LinearModelSpec


def _normalize_sigmoids(raw: Floats) -> Floats:
    """Return each class's one-vs-rest probability, normalised to sum to 1 in each row."""
    return links.softmax(-np.logaddexp(0.0, -raw))


ONE_VS_REST = Link("log-odds of {} against the rest", _normalize_sigmoids)


class LinearAdapter(ArrayInputAdapter):
    """Adapter for a model whose raw score is given by `coef_` and `intercept_`."""

    def convert(self) -> LinearModelSpec:
        model = self.model
        stored = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
        slopes = np.array(np.atleast_2d(stored).T, np.float64, order="C")
        offset = np.zeros(slopes.shape[1]) + np.ravel(model.intercept_)
        return LinearModelSpec(
            slopes, offset, FLOAT32_EPSILON if stored.dtype == np.float32 else FLOAT64_EPSILON
        )


class GLMAdapter(LinearAdapter):
    """Adapter for Poisson, gamma and Tweedie regression."""

    @property
    def link(self) -> Link:
        link_name = getattr(self.model, "link", "log")
        is_log = self.model.power > 0 if link_name == "auto" else link_name == "log"
        return links.LOG if is_log else links.IDENTITY

    def predict_raw(self, table: Table) -> Any:
        response = self.predict_response(table)
        return np.log(response) if self.link == links.LOG else response


class LinearClassifierAdapter(LinearAdapter, ClassifierAdapter):
    @cached_property
    def link(self) -> Link:
        model, is_binary = self.model, len(self.classes or ()) == 2
        is_sgd = "SGDClassifier" in get_sklearn_class_names(model)
        if not self.has_probabilities or (is_sgd and model.loss != "log_loss"):
            return links.MARGIN
        strategy = get_class_strategy(model)
        if is_binary:
            return links.HALF_LOGIT if strategy == "multinomial" else links.LOGIT
        return ONE_VS_REST if is_sgd or strategy == "ovr" else links.SOFTMAX
