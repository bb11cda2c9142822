"""Adapters for CalibratedClassifierCV, with sigmoid, isotonic or temperature calibrators."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.models import links
from whyso.models.adapters import create_adapter
from whyso.models.adapters.base import Exposure, ModelAdapter
from whyso.models.adapters.classifiers import ClassifierAdapter
from whyso.models.adapters.introspection import contains_xgboost
from whyso.models.adapters.sklearn.versions import calibrates_logits
from whyso.models.adapters.weighted_sum import Member, WeightedSumSpec, get_inverse_link
from whyso.models.adapters.wrappers import DelegatingAdapter
from whyso.models.links import Link
from whyso.models.representation import FLOAT32_EPSILON, FLOAT64_EPSILON, UnsupportedModelError


def create_calibration_adapter(model: Any) -> ModelAdapter:
    """Return the adapter of one calibrated member, or of the mean of several."""
    folds = model.calibrated_classifiers_
    if len(folds) > 1:
        return CalibratedEnsembleAdapter(model)
    member = _create_member_adapter(folds[0])
    # A subclass that overrides `predict_proba` is scored by that, and calibrated by its margin.
    is_other_score = _takes_margin(folds[0]) and member.link is links.PROBABILITY
    if is_other_score or member.classes != tuple(model.classes_.tolist()):
        return CalibratedEnsembleAdapter(model)
    return CalibratedAdapter(model, member)


def _takes_margin(fold: Any) -> bool:
    """Return whether `fold` calibrates `decision_function`, which 1.10 takes only as a fallback."""
    prefers_probabilities = calibrates_logits() and hasattr(fold.estimator, "predict_proba")
    return hasattr(fold.estimator, "decision_function") and not prefers_probabilities


def _create_member_adapter(fold: Any) -> ModelAdapter:
    adapter = create_adapter(fold.estimator)
    return adapter.get_margin_adapter() if _takes_margin(fold) else adapter


class Calibrator:
    """Maps a member's raw scores to calibrated probabilities, as its fitted `fold` does."""

    def __init__(self, fold: Any, member: ModelAdapter) -> None:
        self._takes_logits, self._takes_margin = calibrates_logits(), _takes_margin(fold)
        self._is_logit, self._method = member.link is links.LOGIT, fold.method
        self._compute_inputs = links.identity if self._takes_margin else get_inverse_link(member)
        self._epsilon = FLOAT32_EPSILON if contains_xgboost(fold.estimator) else FLOAT64_EPSILON
        self.class_count = len(fold.classes)
        self._class_indices = np.searchsorted(fold.classes, fold.estimator.classes_)
        names = {"sigmoid": ("a_", "b_"), "isotonic": ("X_thresholds_", "y_thresholds_")}
        self._parameters = [
            [np.array(getattr(part, name), float) for name in names.get(fold.method, ("beta_",))]
            for part in fold.calibrators
        ]
        if fold.method == "isotonic" and self._epsilon == FLOAT32_EPSILON:
            self._parameters = [_widen_plateaus(*parameters) for parameters in self._parameters]

    def __call__(self, raw: Floats) -> Floats:
        """Return every class's probability (rows × classes)."""
        if self.class_count == 2:
            positive = self.compute_positive(raw)
            return np.concatenate([1 - positive.T, positive.T]).T
        inputs = self._compute_inputs(raw)
        if self._method == "temperature":
            logits = inputs if self._takes_margin else self._compute_logarithms(inputs)
            return links.softmax(self._parameters[0][0] * logits)
        probabilities = np.zeros((len(raw), self.class_count))
        for index, class_index in enumerate(self._class_indices[: len(self._parameters)]):
            probabilities[:, class_index] = self._calibrate_class(inputs[:, index], index)
        totals = probabilities.sum(axis=1, keepdims=True)
        uniform = np.full_like(probabilities, 1 / self.class_count)
        return np.divide(probabilities, totals, out=uniform, where=totals != 0)

    def compute_positive(self, raw: Floats) -> Floats:
        """Return the probability of the second of two classes (rows × 1)."""
        if self._is_logit and not self._takes_margin:  # skips the first class
            inputs = links.sigmoid(raw)
        else:
            inputs = self._compute_inputs(raw)[:, -1:]
        if self._method != "temperature":
            return self._calibrate_class(inputs, 0)
        if self._takes_margin:
            log_odds = 2 * inputs
        else:
            log_odds = self._compute_logarithms(inputs) - self._compute_logarithms(1 - inputs)
        return links.sigmoid(self._parameters[0][0] * log_odds)

    def _clip_probabilities(self, probabilities: Floats) -> Floats:
        return np.clip(probabilities, self._epsilon, 1 - self._epsilon)

    def _compute_logarithms(self, probabilities: Floats) -> Floats:
        if self._takes_logits:
            return np.log(self._clip_probabilities(probabilities))
        return np.log(np.maximum(probabilities, 0) + 1e-12)

    def _calibrate_class(self, inputs: Floats, index: int) -> Floats:
        if self._method == "isotonic":
            knots, levels = self._parameters[index]
            return np.interp(inputs, knots, levels)
        if self._takes_logits and not self._takes_margin:
            inputs = logit(self._clip_probabilities(inputs))
        slope, intercept = self._parameters[index]
        return links.sigmoid(-slope * inputs - intercept)


def _widen_plateaus(knots: Floats, levels: Floats) -> list[Floats]:
    """Return an isotonic curve that is flat within float32 rounding of each probability in `knots`.

    Each knot is a calibration row's own probability. Without this, the ramp beside it would amplify
    the difference between that and whyso's float64 value.
    """
    if len(knots) < 2:
        return [knots, levels]
    widths = np.diff(knots, prepend=-np.inf, append=np.inf)
    radii = FLOAT32_EPSILON * np.abs(knots) * (1 + 16 * np.abs(1 - knots))
    left, right = np.minimum(radii, widths[:-1] / 5), np.minimum(radii, widths[1:] / 5)
    points = np.column_stack([knots - 2 * left, knots - left, knots + right, knots + 2 * right])
    values = np.interp(points, knots, levels)
    values[:, 1:3] = levels[:, np.newaxis]
    return [points.ravel(), values.ravel()]


class CalibratedAdapter(DelegatingAdapter):
    """Adapter for one member, whose own score is the raw score. Its calibrator is the link."""

    @property
    def has_probabilities(self) -> bool:
        return True

    @cached_property
    def link(self) -> Link:
        unit = self.inner.link.unit_template.removeprefix("uncalibrated ")
        unit = f"uncalibrated {unit}" if self.inner.has_probabilities else unit
        try:
            return Link(unit, Calibrator(self.model.calibrated_classifiers_[0], self.inner))
        except UnsupportedModelError:
            return Link(unit, None)

    def predict_response(self, table: Table) -> Any:
        return self.call_method("predict_proba", table)

    def prepare_for_offset(self, exposure: Exposure | None) -> None:
        raise ValueError(
            f"`offset` and `exposure` are added to a raw score, but `model` ({self.name}) "
            "calibrates its member's score without one. Pass a function that applies the column "
            "itself, and drop the argument."
        )


class CalibratedEnsembleAdapter(ClassifierAdapter):
    """Adapter for the mean calibrated probability of the members of several folds."""

    def convert(self) -> WeightedSumSpec:
        folds, class_count = self.model.calibrated_classifiers_, len(self.model.classes_)
        members = []
        for fold in folds:
            adapter = _create_member_adapter(fold)
            calibrator = Calibrator(fold, adapter)
            if class_count == 2:
                weights = np.array([[-1.0, 1.0]]) / len(folds)
                members.append(Member(adapter, weights, calibrator.compute_positive))
            else:
                members.append(Member(adapter, np.eye(class_count) / len(folds), calibrator))
        return WeightedSumSpec(members, np.eye(class_count)[0] * (class_count == 2))
