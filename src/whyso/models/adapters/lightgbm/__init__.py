"""Adapter for LightGBM's Booster and its scikit-learn wrappers."""

from collections.abc import Hashable
from functools import cached_property, partial
from typing import Any

import lightgbm
import numpy as np

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.models import links, tasks
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.boosters import RANKING, UNKNOWN, BoosterAdapter, apply_softplus
from whyso.models.adapters.input_types import InputType, InputTypes, SourceColumns, assign_types
from whyso.models.adapters.introspection import get_predict_package
from whyso.models.adapters.lightgbm.input import LightGBMCoder
from whyso.models.adapters.lightgbm.linear_leaves import add_linear_leaves
from whyso.models.adapters.lightgbm.trees import ModelText, convert_trees
from whyso.models.links import Link
from whyso.models.representation import ModelSpec, UnsupportedModelError
from whyso.models.tasks import Task
from whyso.text.format import format_list


def _invert_signed_sqrt(raw: Floats) -> Floats:
    return raw * np.abs(raw)


def _apply_sigmoid(slope: float, raw: Floats) -> Floats:
    return links.sigmoid(slope * raw)


SQUARE_ROOT = Link("square root of {}", _invert_signed_sqrt)

LINKS = {
    "binary": links.MULTILABEL_LOGIT,
    "cross_entropy": links.MULTILABEL_LOGIT,
    "cross_entropy_lambda": Link("inverse softplus of {}", apply_softplus),
    "custom": Link("raw score of {}", links.identity),
    "fair": links.IDENTITY,
    "gamma": links.LOG,
    "huber": links.IDENTITY,
    "lambdarank": RANKING,
    "mape": links.IDENTITY,
    "multiclass": links.SOFTMAX,
    "multiclassova": links.MULTILABEL_LOGIT,
    "poisson": links.LOG,
    "quantile": links.IDENTITY,
    "rank_xendcg": RANKING,
    "regression": links.IDENTITY,
    "regression_l1": links.IDENTITY,
    "tweedie": links.LOG,
}
TASKS = {
    "cross_entropy": tasks.REGRESSION,
    "fair": tasks.ROBUST_REGRESSION,
    "gamma": tasks.create_count_task(2),
    "huber": tasks.ROBUST_REGRESSION,
    "lambdarank": tasks.RANKING,
    "mape": tasks.ROBUST_REGRESSION,
    "poisson": tasks.create_count_task(1),
    "rank_xendcg": tasks.RANKING,
    "regression": tasks.REGRESSION,
    "regression_l1": tasks.ROBUST_REGRESSION,
}


def create_lightgbm_adapter(model: Any) -> ModelAdapter | None:
    """Return the adapter; None for a subclass that overrides prediction, as a black box."""
    is_known = isinstance(model, lightgbm.Booster | lightgbm.LGBMModel)
    return LightGBMAdapter(model) if is_known and get_predict_package(model) == "lightgbm" else None


class LightGBMAdapter(BoosterAdapter):
    @property
    def offset_parameter(self) -> str | None:
        # `init_score` would turn off `boost_from_average`, which marks the first tree's shrinkage.
        starts_at_mean = self._text.get_values("shrinkage")[:1] == ["1"]
        return None if starts_at_mean and not self.has_probabilities else "init_score"

    @property
    def _is_wrapper(self) -> bool:
        return isinstance(self.model, lightgbm.LGBMModel)

    @property
    def _booster(self) -> Any:
        return self.model.booster_ if self._is_wrapper else self.model

    @cached_property
    def _text(self) -> ModelText:
        return ModelText(self._booster)

    @property
    def _objective(self) -> list[str]:
        """The objective's name, followed by options such as "sqrt" and "sigmoid:2"."""
        return "".join(self._text.get_values("objective")).split() or ["custom"]

    @cached_property
    def _coder(self) -> LightGBMCoder:
        stored = self._booster.pandas_categorical
        return LightGBMCoder(None if stored is None else tuple(map(tuple, stored)))

    @cached_property
    def _predict_options(self) -> dict[str, Any]:
        """The wrapper's parameters that affect prediction."""
        parameters = self.model.get_params() if self._is_wrapper else {}
        options = {
            key: value for key, value in parameters.items() if key.startswith("pred_early_stop")
        }
        return options | {"num_threads": max(parameters.get("n_jobs") or 0, 0)}

    @cached_property
    def input_names(self) -> tuple[Hashable, ...] | None:
        names = tuple(self._text.get_values("feature_names")[0].split(" "))
        is_generated = all(name == f"Column_{j}" for j, name in enumerate(names))
        return None if is_generated else names

    @property
    def input_count(self) -> int:
        return int(self._booster.num_feature())

    def normalize_name(self, name: Hashable) -> str:
        return str(name).replace(" ", "_")

    def get_input_types(self, columns: SourceColumns) -> InputTypes:
        """LightGBM stores a frame's label lists in column order, without the columns' names."""
        stored = self._coder.stored
        if not stored:
            return assign_types(columns, {})
        infos = self._text.get_values("feature_infos")[0].split()
        categorical = {j for j, info in enumerate(infos) if info != "none" and info[0] != "["}
        # Ordered and constant categories look like numbers in the model, but are text in the file.
        textual = {j for j, column in enumerate(columns) if column and column.has_text()}
        for indices in (categorical | textual, categorical, textual):
            if len(indices) == len(stored):
                types = [InputType("label", labels) for labels in stored]
                return assign_types(columns, dict(zip(sorted(indices), types, strict=True)))
        names = self.input_names or range(self.input_count)
        raise ValueError(
            f"The model has {len(stored)} lists of categories, which LightGBM keeps without "
            f"names, but the file has labels in {len(textual)} columns: "
            f"{format_list(names[j] for j in sorted(textual))}. Check those, or use the library "
            "with the frame's own dtypes."
        )

    @property
    def score_count(self) -> int:
        return self._text.score_count

    @property
    def has_probabilities(self) -> bool:
        # With a custom objective LightGBM predicts raw scores, even in `predict_proba`.
        return self.classes is not None and self._objective[0] != "custom"

    @cached_property
    def classes(self) -> tuple[Hashable, ...] | None:
        name = self._objective[0]
        if isinstance(self.model, lightgbm.LGBMClassifier):
            return tuple(self.model.classes_.tolist())
        if name.startswith("multiclass") or (name == "binary" and not self._is_wrapper):
            return tuple(range(max(self.score_count, 2)))
        return None

    @property
    def has_lost_classes(self) -> bool:
        """The wrapper encodes labels as 0, 1, ..., and a Booster or file stores only those."""
        if self._is_wrapper or self.classes is None:
            return False
        is_trained_in_process = getattr(self.model, "train_set_version", 0) > 0
        return not is_trained_in_process or "subsample_for_bin" in self.model.params

    @property
    def task(self) -> Task | None:
        name, *options = self._objective
        if self.classes is not None:
            return tasks.CLASSIFICATION
        if name == "quantile":
            alpha = self._text.get_parameter("alpha")
            return tasks.create_quantile_task(*([] if alpha is None else [float(alpha)]))
        if name == "tweedie":
            power = self._text.get_parameter("tweedie_variance_power")
            return tasks.create_count_task(float(power or 1.5))
        return tasks.ROBUST_REGRESSION if "sqrt" in options else TASKS.get(name)

    @property
    def objective_link(self) -> Link:
        name, *options = self._objective
        link = LINKS.get(name, UNKNOWN)
        if "sqrt" in options and link is links.IDENTITY:
            return SQUARE_ROOT
        slope = float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
        if slope != 1:
            return Link(
                f"{link.unit_template}, divided by {slope:g}", partial(_apply_sigmoid, slope)
            )
        return link

    def predict_raw(self, table: Table) -> Any:
        return self._call_booster(table, is_raw=True) / self._text.divisor

    def predict_native(self, table: Table) -> Any:
        return self._call_booster(table, is_raw=False)

    def _call_booster(self, table: Table, is_raw: bool) -> Any:
        # The wrapper is bypassed, because it warns about arrays if it was fitted on a frame.
        data = self._coder.to_library_input(table)
        return self._booster.predict(data, raw_score=is_raw, **self._predict_options)

    def convert(self) -> ModelSpec:
        if self._predict_options.get("pred_early_stop"):
            raise UnsupportedModelError("`pred_early_stop` gives each row its own number of trees")
        return add_linear_leaves(self._text, convert_trees(self._text, self._coder))
