"""Adapter for XGBoost's Booster and its scikit-learn wrappers."""

import json
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import xgboost

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.data.validation import validate_table
from whyso.models.adapters.base import Exposure, ModelAdapter
from whyso.models.adapters.boosters import BoosterAdapter
from whyso.models.adapters.input_types import InputType, InputTypes, SourceColumns, assign_types
from whyso.models.adapters.introspection import get_predict_package
from whyso.models.adapters.xgboost import objectives
from whyso.models.adapters.xgboost.input import XGBoostCoder, XGBoostEncoder, is_corruptible
from whyso.models.adapters.xgboost.serialization import SerializedTrees, read_serialized_model
from whyso.models.adapters.xgboost.trees import convert_trees, get_tree_model
from whyso.models.adapters.xgboost.versions import HAS_STABLE_CATEGORY_SPLITS, has_mean_base_score
from whyso.models.links import IDENTITY, Link
from whyso.models.representation import (
    FLOAT32_EPSILON,
    LinearModelSpec,
    ModelSpec,
    UnsupportedModelError,
)
from whyso.models.tasks import CLASSIFICATION, Task

MIN_DISTINCT_RATE = 1.25  # a rate within this factor of 1 cannot be distinguished from 1


def create_xgboost_adapter(model: Any) -> ModelAdapter | None:
    """Return the adapter; None for a subclass that overrides prediction, as a black box."""
    is_xgboost = isinstance(model, xgboost.Booster | xgboost.XGBModel)
    return XGBoostAdapter(model) if is_xgboost and get_predict_package(model) == "xgboost" else None


class XGBoostAdapter(BoosterAdapter):
    may_lose_missing_code = True
    _uses_base_score = True

    @property
    def _is_wrapper(self) -> bool:
        return isinstance(self.model, xgboost.XGBModel)

    @property
    def _booster(self) -> Any:
        return self.model.get_booster() if self._is_wrapper else self.model

    @cached_property
    def _serialized(self) -> tuple[Any, SerializedTrees]:
        return read_serialized_model(bytes(self._booster.save_raw("ubj")))

    @property
    def _learner(self) -> Any:
        return self._serialized[0]

    @property
    def _objective(self) -> str:
        return str(self._learner["objective"]["name"])

    @property
    def _is_linear(self) -> bool:
        return bool(self._learner["gradient_booster"]["name"] == "gblinear")

    @property
    def _missing_value(self) -> float:
        missing = self.model.missing if self._is_wrapper else None
        return np.nan if missing is None else float(missing)

    @property
    def missing_code(self) -> float | None:
        return None if np.isnan(self._missing_value) else self._missing_value

    @cached_property
    def _coder(self) -> XGBoostCoder:
        categories = get_tree_model(self._learner["gradient_booster"]).get("cats", {})
        return XGBoostCoder.from_encodings(categories.get("enc", []), self._missing_value)

    @property
    def is_fitted(self) -> bool:
        try:
            return bool(self._booster.num_features())
        except ValueError:  # the base class of both NotFittedError and XGBoostError
            return False

    @cached_property
    def input_names(self) -> tuple[Hashable, ...] | None:
        return tuple(self._learner.get("feature_names", ())) or None

    @property
    def input_count(self) -> int:
        return int(self._learner["learner_model_param"]["num_feature"])

    def normalize_name(self, name: Hashable) -> str:
        return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)

    def get_input_types(self, columns: SourceColumns) -> InputTypes:
        categorical = {}
        for j, feature_type in enumerate(self._learner["feature_types"]):
            labels = self._coder.stored.get(j)
            if labels and not is_corruptible(labels):
                categorical[j] = InputType("label", labels)
            elif feature_type == "c" and self.input_names:  # a training array had only numbers
                categorical[j] = InputType("code")
        return assign_types(columns, categorical)

    @property
    def score_count(self) -> int:
        parameters = self._learner["learner_model_param"]
        return max(int(parameters["num_class"]), int(parameters.get("num_target", 1)))

    @property
    def has_probabilities(self) -> bool:
        if self._objective.startswith("multi:") or isinstance(self.model, xgboost.XGBClassifier):
            return True
        return not self._is_wrapper and self._objective.startswith("binary:")

    @cached_property
    def classes(self) -> tuple[Hashable, ...] | None:
        is_multilabel = self.score_count > 1 and not self._objective.startswith("multi:")
        if is_multilabel or not self.has_probabilities:
            return None
        return tuple(range(max(self.score_count, 2)))

    @property
    def task(self) -> Task | None:
        if self.has_probabilities:
            return CLASSIFICATION
        if callable(getattr(self.model, "objective", None)):  # saved under the default's name
            return None
        return objectives.read_task(self._learner["objective"])

    def prepare_for_offset(self, exposure: Exposure | None) -> None:
        """`base_margin` replaces `base_score`, which only a weighted model of rates still uses."""
        if exposure is None or self.objective_link is IDENTITY:
            self._uses_base_score = exposure is not None
        elif exposure.is_rate_model is None:
            self._uses_base_score = self._is_rate_model(exposure.mean)
        else:
            self._uses_base_score = exposure.is_rate_model

    def _is_rate_model(self, mean_exposure: float) -> bool:
        """Return whether the first tree's root shows that training started from `base_score`.

        XGBoost 3 estimates `base_score` as the mean target. From there, the root's weight is 0 but
        for subsampling. From a margin of log(exposure), it is about half the rate's excess over 1.

        Raises ValueError if that is near 0 too, as when the exposure is a GLM's expected count, or
        if `base_score` is a constant of the user or of an older XGBoost, since the root is then not
        0 in either case.
        """
        if not self._compute_offset().any():  # both cases give the same predictions
            return False
        rate = float(np.exp(self._compute_offset()[0])) / mean_exposure
        root_weights = self._serialized[1].read_field("base_weights", 1, np.float64)[0][:1]
        is_balanced = bool((np.abs(root_weights) < 1e-4 + abs(rate - 1) / max(rate, 1) / 4).any())
        is_ambiguous = is_balanced and abs(np.log(rate)) < np.log(MIN_DISTINCT_RATE)
        if is_ambiguous or not has_mean_base_score(self._learner):
            raise ValueError(
                "This XGBoost model does not show whether it was fitted with log(exposure) as its "
                "`base_margin`, or on rates. Pass `predictions` or `target`; or, if it was fitted "
                "with `base_margin`, pass that column as `offset` in place of `exposure`."
            )
        return is_balanced

    @property
    def offset_parameter(self) -> str | None:
        return None if self._uses_base_score else "base_margin"

    @property
    def objective_link(self) -> Link:
        if self._objective == "binary:logitraw" and not self.has_probabilities:
            return objectives.RAW_LOGIT
        return objectives.get_link(self._objective, self.score_count)

    def predict_raw(self, table: Table) -> Any:
        return self._call_booster(table, is_raw=True)

    def predict_native(self, table: Table) -> Any:
        if self._objective in ("multi:softmax", "binary:logitraw"):
            # These predict a label and a margin, so their probabilities come from the raw score.
            inverse = self.objective_link.inverse_link
            assert inverse is not None
            return inverse(self.predict_raw(table).astype(np.float64))
        return self._call_booster(table, is_raw=False)

    def _call_booster(self, table: Table, is_raw: bool) -> Any:
        # The columns are already matched, whether or not the table has the model's names.
        try:
            data = self._coder.to_library_input(table)
        except LookupError:  # the labels are stored in an unknown format, so it is a black box
            data = table.to_native()
        base_margin = None if self._uses_base_score else np.zeros((len(table), self.score_count))
        options = {"base_margin": base_margin, "validate_features": False}
        if self._is_wrapper:
            predict = xgboost.XGBModel.predict  # XGBClassifier.predict returns labels
            return predict(self.model, data, output_margin=is_raw, **options)
        if self._is_linear:
            matrix = xgboost.DMatrix(data, base_margin=base_margin)
            return self.model.predict(matrix, output_margin=is_raw, validate_features=False)
        predict_type = "margin" if is_raw else "value"
        return self.model.inplace_predict(data, predict_type=predict_type, **options)

    def convert(self) -> ModelSpec:
        if self._is_linear:
            return self._convert_linear()
        if any(len(set(labels)) < len(labels) for labels in self._coder.stored.values()):
            raise UnsupportedModelError(
                "XGBoost before 3.4 confuses some of its labels outside ASCII"
            )
        # A wrapper predicts with the rounds up to `best_iteration`, and a Booster with all rounds.
        best_round = self._learner["attributes"].get("best_iteration") if self._is_wrapper else None
        is_category = np.zeros(self.input_count, bool)
        is_category[[j for j, t in enumerate(self._learner["feature_types"]) if t == "c"]] = True
        if is_category.any() and not HAS_STABLE_CATEGORY_SPLITS:
            raise UnsupportedModelError("whyso reads categorical splits only from XGBoost 1.7.3")
        trees = convert_trees(
            self._learner["gradient_booster"],
            self._serialized[1],
            None if best_round is None else int(best_round) + 1,
            self._compute_offset(),
            XGBoostEncoder(self._coder, is_category),
        )
        hessian = objectives.HESSIANS.get(self._objective) if self.score_count == 1 else None
        return replace(trees, compute_hessian=hessian)

    def _convert_linear(self) -> LinearModelSpec:
        if self._missing_value != 0 and not np.isnan(self._missing_value):
            raise UnsupportedModelError(
                f"it is not linear where it reads {self._missing_value:g} as missing"
            )
        weights = np.array(self._learner["gradient_booster"]["model"]["weights"], np.float64)
        slopes = weights.reshape(-1, self.score_count)[:-1]  # the last row is the bias
        # Predicted, not computed: XGBoost adds the first output's base score to all outputs.
        offset = (
            self.predict_raw(validate_table(np.zeros((1, self.input_count))))
            .astype(np.float64)
            .ravel()
        )
        return LinearModelSpec(slopes, offset, FLOAT32_EPSILON, missing_is_zero=True)

    def _compute_offset(self) -> Floats:
        """Return the raw score before the first tree, with shape (scores,)."""
        if not self._uses_base_score:
            return np.zeros(self.score_count)
        stored = json.loads(self._learner["learner_model_param"]["base_score"])  # scalar before 3.1
        base_score = np.broadcast_to(np.array(stored, np.float32), self.score_count)
        return objectives.compute_initial_score(self._objective, base_score).astype(np.float64)
