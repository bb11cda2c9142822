"""Base classes and links that the XGBoost, LightGBM and CatBoost adapters share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.frame_table import locate_columns
from whyso.data.table import Table
from whyso.models import links
from whyso.models.adapters.base import ModelAdapter
from whyso.models.links import Link

RANKING = Link("ranking score", links.identity)
UNKNOWN = Link("raw score of {}", None)


class StringNamesAdapter(ModelAdapter):
    """Base adapter for a model that stores column names as strings, so that two may collide."""

    def normalize_name(self, name: Hashable) -> str:
        return str(name)

    def locate_inputs(self, table: Table) -> Sequence[int]:
        if self.input_names is None or not table.has_names:
            return super().locate_inputs(table)
        stored_names = [self.normalize_name(name) for name in table.names]
        indices = locate_columns(self.input_names, stored_names, "data", "the model was fitted on")
        matched = set(indices)
        for j, name in enumerate(stored_names):
            if name in self._input_name_set and j not in matched:
                duplicate = table.names[indices[self.input_names.index(name)]]
                raise ValueError(
                    f"Columns {table.names[j]!r} and {duplicate!r} of `data` both match the "
                    f"model's {name!r}. Drop the one that it was not fitted on."
                )
        return indices


class BoosterAdapter(StringNamesAdapter, ABC):
    """Base adapter for an XGBoost or LightGBM Booster, or its scikit-learn wrapper."""

    is_batch_invariant = True  # both add each row's leaves in the order of the trees

    @abstractmethod
    def predict_native(self, table: Table) -> Any:
        """Return the library's predictions, with shape (rows,) for a binary model."""

    @property
    @abstractmethod
    def objective_link(self) -> Link:
        """The link from `predict_raw` to `predict_native`."""

    @property
    @abstractmethod
    def score_count(self) -> int: ...

    @property
    def _is_binary(self) -> bool:
        return self.classes is not None and self.score_count == 1

    @property
    def link(self) -> Link:
        link = self.objective_link
        if not self._is_binary or link.inverse_link is None:
            return link
        if link is links.MULTILABEL_LOGIT:
            return links.LOGIT
        return Link(
            link.unit_template, partial(_invert_binary, link.inverse_link, self.has_probabilities)
        )

    def predict_response(self, table: Table) -> Any:
        values = np.asarray(self.predict_native(table), np.float64)
        return _expand_binary(values, self.has_probabilities) if self._is_binary else values


def _invert_binary(inverse: Callable[..., Floats], is_probability: bool, raw: Floats) -> Floats:
    return _expand_binary(inverse(raw), is_probability)


def _expand_binary(positive: Floats, is_probability: bool) -> Floats:
    """Return both classes' outputs, with shape (rows, 2), from those of the positive class."""
    return np.column_stack([1 - positive if is_probability else -positive, positive])


def apply_softplus(raw: Floats) -> Floats:
    return np.logaddexp(0, raw)
