"""Adapter for CatBoost's classifiers, regressors and rankers, and its general `CatBoost` class."""

import json
import re
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from catboost import CatBoost, CatBoostRanker, CatBoostRegressor

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.models import links, tasks
from whyso.models.adapters.base import ModelAdapter, is_numeric_frame
from whyso.models.adapters.boosters import RANKING, StringNamesAdapter
from whyso.models.adapters.catboost.labels import read_label_types
from whyso.models.adapters.catboost.serialization import SerializedModel, serialize_model
from whyso.models.adapters.catboost.trees import convert_trees
from whyso.models.adapters.input_types import InputType, InputTypes, SourceColumns, assign_types
from whyso.models.adapters.introspection import get_predict_package
from whyso.models.links import Link
from whyso.models.representation import TreeEnsembleSpec, UnsupportedModelError
from whyso.models.tasks import Task


def _to_mean_and_variance(raw: Floats) -> Floats:
    return np.column_stack([raw[:, 0], np.exp(2 * raw[:, 1])])


UNCERTAINTY = Link("{} (the mean, then the log of the standard deviation)", _to_mean_and_variance)
UNINVERTED_LOG = Link("log of {}", links.identity)  # CatBoost's predict does not invert these logs

MULTI_LABEL_LOSSES = ("MultiLogloss", "MultiCrossEntropy")
REGRESSION_LINKS = {
    "Poisson": links.LOG,
    "Tweedie": links.LOG,
    "RMSEWithUncertainty": UNCERTAINTY,
    "LogLinQuantile": UNINVERTED_LOG,
    "SurvivalAft": UNINVERTED_LOG,
    "Cox": Link("log of the hazard ratio", links.identity),
}
PREDICTION_TYPES = {links.LOG: "Exponent", UNCERTAINTY: "RMSEWithUncertainty"}
TASKS = {
    "Poisson": tasks.create_count_task(1),
    "Cox": tasks.HAZARD,
    "SurvivalAft": tasks.SURVIVAL_TIME,
    **dict.fromkeys(("RMSE", "MultiRMSE", "MultiRMSEWithMissingValues"), tasks.REGRESSION),
    **dict.fromkeys(
        ("MAE", "MAPE", "Huber", "Lq", "Expectile", "LogCosh"), tasks.ROBUST_REGRESSION
    ),
}
RANKING_LOSS = re.compile("PairLogit|Yeti|Query|Stochastic|LambdaMart|GroupQuantile")


class CatBoostAdapter(StringNamesAdapter):
    @property
    def offset_parameter(self) -> str | None:
        # `baseline` would turn off `boost_from_average`, which sets the bias.
        starts_at_mean = np.any(self.model.get_scale_and_bias()[1])
        return None if starts_at_mean and not self.has_probabilities else "baseline"

    @property
    def is_fitted(self) -> bool:
        return bool(self.model.is_fitted())

    @cached_property
    def input_names(self) -> tuple[Hashable, ...] | None:
        names = tuple(self.model.feature_names_)
        # Indices replace absent names, but a frame's columns may also be named 0, 1, 2, ...
        are_indices = all(name == str(j) for j, name in enumerate(names))
        return (
            None
            if are_indices and not SerializedModel(serialize_model(self.model)).has_names
            else names
        )

    @property
    def input_count(self) -> int:
        return len(self.model.feature_names_)  # `n_features_in_` is 0 in a model from a file

    def get_input_types(self, columns: SourceColumns) -> InputTypes:
        categorical = self.model.get_cat_feature_indices()
        textual = self.model.get_text_feature_indices()
        types = dict.fromkeys([*categorical, *textual], InputType("hashed"))
        if categorical and not textual and not self.model.get_embedding_feature_indices():
            types |= read_label_types(SerializedModel(serialize_model(self.model)))
        return assign_types(columns, types)

    def to_estimator_input(self, table: Table) -> Any:
        return table.to_pandas() if table.has_names else table.to_native()

    @cached_property
    def _loss(self) -> str:
        return str(self.model._object._get_loss_function_name())

    @cached_property
    def _score_count(self) -> int:
        return len(self.model.get_leaf_values()) // int(self.model.get_tree_leaf_counts().sum())

    @cached_property
    def _has_custom_predict(self) -> bool:
        return get_predict_package(self.model) != "catboost"

    @cached_property
    def _trained_classes(self) -> slice | list[int]:
        """The indices of the classes with training rows. The others have a score of -inf."""
        if self.has_probabilities and 1 < self._score_count < len(self.model.classes_):
            indices = json.loads(self.model.get_metadata()["class_params"])["class_to_label"]
            return [int(index) for index in indices]
        return slice(None)

    @cached_property
    def classes(self) -> tuple[Hashable, ...] | None:
        if not self.has_probabilities or self._loss in MULTI_LABEL_LOSSES:
            return None
        return tuple(np.asarray(self.model.classes_)[self._trained_classes].tolist()) or (0, 1)

    @cached_property
    def has_probabilities(self) -> bool:
        if isinstance(self.model, CatBoostRegressor | CatBoostRanker):
            return False
        return hasattr(self.model, "predict_proba") or len(self.model.classes_) > 0

    @property
    def task(self) -> Task | None:
        if self.has_probabilities:
            return tasks.CLASSIFICATION
        if isinstance(self.model, CatBoostRanker) or RANKING_LOSS.match(self._loss):
            return tasks.RANKING
        if self._loss in ("Quantile", "MultiQuantile"):
            return tasks.create_quantile_task(*self._get_loss_parameter("alpha") or [0.5])
        if self._loss == "Tweedie":
            return tasks.create_count_task(*self._get_loss_parameter("variance_power"))
        return TASKS.get(self._loss)

    def _get_loss_parameter(self, name: str) -> list[float]:
        """Return the values of a parameter in a loss such as "MultiQuantile:alpha=0.1,0.9"."""
        loss = json.loads(self.model.get_metadata()["params"])["loss_function"]
        return [float(value) for value in loss["params"].get(name, "").split(",") if value]

    @property
    def link(self) -> Link:
        if self._has_custom_predict:
            return super().link
        if isinstance(self.model, CatBoostRanker):
            return RANKING
        if not self.has_probabilities:
            return REGRESSION_LINKS.get(self._loss, links.IDENTITY)
        if self._loss in (*MULTI_LABEL_LOSSES, "MultiClassOneVsAll"):
            return links.MULTILABEL_LOGIT
        return links.LOGIT if self._score_count == 1 else links.SOFTMAX

    def predict_raw(self, table: Table) -> Any:
        if self._has_custom_predict:
            return self.predict_response(table)
        return self._call_predict(table, "RawFormulaVal")

    def predict_response(self, table: Table) -> Any:
        if self._has_custom_predict:
            return np.asarray(super().predict_response(table))[..., self._trained_classes]
        if self.has_probabilities:
            return self._call_predict(table, "Probability")
        return self._call_predict(table, PREDICTION_TYPES.get(self.link, "RawFormulaVal"))

    def _call_predict(self, table: Table, prediction_type: str) -> Any:
        if is_numeric_frame(table) and not self.model.get_cat_feature_indices():
            data = table.to_numbers(range(len(table.names))).T  # far faster than a frame
        else:
            data = self.to_estimator_input(table)
        return CatBoost.predict(self.model, data, prediction_type)[..., self._trained_classes]

    def convert(self) -> TreeEnsembleSpec:
        model = self.model
        if self._has_custom_predict:
            raise UnsupportedModelError(f"{self.name} overrides CatBoost's prediction method")
        if model.get_text_feature_indices() or model.get_embedding_feature_indices():
            raise UnsupportedModelError("it has text or embedding features")
        scale, bias = model.get_scale_and_bias()
        return convert_trees(SerializedModel(serialize_model(model)), self.input_count, scale, bias)


def create_catboost_adapter(model: Any) -> ModelAdapter | None:
    return CatBoostAdapter(model) if isinstance(model, CatBoost) else None
