"""Adapters for ensembles of any members: voting, stacking, bagging, AdaBoost and one per output."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.models import links
from whyso.models.adapters import create_adapter
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.classifiers import ClassifierAdapter
from whyso.models.adapters.sklearn.linear import ONE_VS_REST, LinearAdapter
from whyso.models.adapters.sklearn.trees import convert_bagged_trees, convert_votes, get_trees
from whyso.models.adapters.weighted_sum import (
    Member,
    SpecAdapter,
    WeightedSumSpec,
    apply_function,
    sum_members,
    weigh_response,
)
from whyso.models.links import Link
from whyso.models.representation import LinearModelSpec, ModelSpec, UnsupportedModelError
from whyso.models.tasks import CLASSIFICATION, Task


class EnsembleAdapter(ModelAdapter):
    """Base adapter for a model whose fitted members are its `estimators_`."""

    @cached_property
    def members(self) -> list[ModelAdapter]:
        return [create_adapter(member) for member in self.model.estimators_]

    @property
    def task(self) -> Task | None:
        """A regressor's task is that of its members, if they all have the same."""
        if hasattr(self.model, "classes_"):
            return CLASSIFICATION
        task = self.members[0].task
        return task if all(member.task == task for member in self.members) else None


class VotingAdapter(EnsembleAdapter):
    def convert(self) -> ModelSpec:
        model = self.model
        if getattr(model, "voting", "soft") != "soft":
            raise UnsupportedModelError("it counts its members' votes")
        weights = np.ones(len(model.estimators)) if model.weights is None else model.weights
        weights = np.compress([member != "drop" for _, member in model.estimators], weights)
        identity = np.eye(len(self.classes or [None]))
        pairs = zip(self.members, weights / weights.sum(), strict=True)
        return sum_members([weigh_response(member, weight * identity) for member, weight in pairs])


class VotingClassifierAdapter(VotingAdapter, ClassifierAdapter):
    pass


class StackingAdapter(EnsembleAdapter):
    """Adapter for a stack, which is a weighted sum if its final estimator is linear."""

    @cached_property
    def _final(self) -> ModelAdapter:
        return create_adapter(self.model.final_estimator_)

    @property
    def task(self) -> Task | None:
        return self._final.task

    def convert(self) -> ModelSpec:
        model, final = self.model, self._final.resolve_delegate()
        is_additive = self.classes is not None or final.link.inverse_link is links.identity
        if not (isinstance(final, LinearAdapter) and is_additive):
            raise UnsupportedModelError(f"its final estimator ({final.name}) is not linear")
        spec, terms = final.convert(), []
        *blocks, passed = np.split(spec.coefficients, np.cumsum(model._n_feature_outs))
        methods = [method for method in model.stack_method_ if method is not None]
        for member, method, weights in zip(self.members, methods, blocks, strict=True):
            if method == "decision_function":
                terms.append((Member(member.get_margin_adapter(), weights), 0 * weights[0]))
            elif method == "predict" and member.classes is not None:
                raise UnsupportedModelError(f"it stacks the labels of its {member.name}")
            else:  # the first of two classes is not stacked
                padding = np.zeros((int(len(member.classes or ()) == 2), weights.shape[1]))
                terms.append(weigh_response(member, np.vstack([padding, weights])))
        if model.passthrough:
            columns = SpecAdapter(replace(spec, coefficients=passed, intercept=0 * spec.intercept))
            terms.append((Member(columns, np.eye(spec.score_count)), 0 * spec.intercept))
        return sum_members(terms, spec.intercept)


class StackingClassifierAdapter(StackingAdapter, ClassifierAdapter):
    """Its margin has the link of its final estimator."""

    @cached_property
    def link(self) -> Link:
        default_link = super().link
        if default_link != links.MARGIN or self.is_multilabel:
            return default_link
        final_link = self._final.link
        return final_link if final_link in (links.LOGIT, links.SOFTMAX) else default_link


def create_bagging_adapter(model: Any) -> ModelAdapter | None:
    """Return the adapter of the members' mean response; None if whyso cannot compute one."""
    adapter = BaggingAdapter(model)
    member = adapter.members[0]
    is_known = member.link.inverse_link is not None and member.link is not links.DECISION
    return adapter if is_known else None


class BaggingAdapter(EnsembleAdapter):
    def get_margin_adapter(self) -> ModelAdapter:
        has_margin = hasattr(self.model, "decision_function")
        return BaggingMarginAdapter(self.model) if has_margin else self

    def convert(self) -> ModelSpec:
        model, terms = self.model, []
        if trees := get_trees(self.members):
            return convert_bagged_trees(model, trees)
        identity = np.eye(len(self.classes or [None])) / len(self.members)
        for member, columns in zip(self.members, model.estimators_features_, strict=True):
            # A member may have seen only some classes, and knows them by their indices.
            weights = identity if member.classes is None else identity[np.array(member.classes)]
            terms.append(weigh_response(member, weights, columns))
        return sum_members(terms)


class BaggingMarginAdapter(EnsembleAdapter, ClassifierAdapter):
    """Adapter for the mean of the members' margins, which a calibrator or a stack may take."""

    def convert(self) -> ModelSpec:
        class_count = len(self.model.classes_)
        weights = np.eye(1 if class_count == 2 else class_count) / len(self.members)
        members = [
            Member(member.get_margin_adapter(), weights, columns=columns)
            for member, columns in zip(self.members, self.model.estimators_features_, strict=True)
        ]
        return WeightedSumSpec(members, np.zeros(len(weights)))


class AdaBoostClassifierAdapter(EnsembleAdapter, ClassifierAdapter):
    @cached_property
    def link(self) -> Link:
        class_count = len(self.model.classes_)
        if class_count == 2:
            return links.LOGIT
        return replace(links.MARGIN, inverse_link=partial(_scale_softmax, max(class_count - 1, 1)))

    def convert(self) -> ModelSpec:
        if not (trees := get_trees(self.members)):
            raise UnsupportedModelError(f"it counts the votes of its {self.members[0].name}")
        return convert_votes(self.model, trees)


def _scale_softmax(temperature: float, raw: Floats) -> Floats:
    return links.softmax(raw / temperature)


class AdaBoostRegressorAdapter(EnsembleAdapter):
    """Adapter for the weighted median of the members' predictions."""

    def convert(self) -> ModelSpec:
        if trees := get_trees(self.members):
            spec: ModelSpec = convert_bagged_trees(self.model, trees, is_averaged=False)
        else:
            rows = np.eye(len(self.members))[:, np.newaxis]
            spec = sum_members(list(map(weigh_response, self.members, rows)))
        weights = np.array(self.model.estimator_weights_[: len(self.members)])
        return apply_function(spec, partial(_compute_weighted_median, weights), 1)


def _compute_weighted_median(weights: Floats, predictions: Floats) -> Floats:
    order = np.argsort(predictions, axis=1)
    totals = np.cumsum(weights[order], axis=1)
    ranks = (totals >= totals[:, -1:] / 2).argmax(axis=1, keepdims=True)
    return np.take_along_axis(predictions, np.take_along_axis(order, ranks, axis=1), axis=1)


class PerOutputAdapter(EnsembleAdapter):
    """Adapter for an ensemble with one member for each raw score, all with the same link."""

    @property
    def link(self) -> Link:
        return self.members[0].link

    def predict_raw(self, table: Table) -> Any:
        scores = [member.predict_raw(member.select_inputs(table)) for member in self.members]
        return np.column_stack(scores)

    def convert(self) -> ModelSpec:
        specs = [member.convert() for member in self.members if isinstance(member, LinearAdapter)]
        if len(specs) < len(self.members):
            rows = np.eye(len(self.members))[:, np.newaxis]
            return WeightedSumSpec(list(map(Member, self.members, rows)), np.zeros(len(rows)))
        slopes, offsets = [spec.coefficients for spec in specs], [spec.intercept for spec in specs]
        precision = max(spec.precision for spec in specs)
        return LinearModelSpec(np.hstack(slopes), np.hstack(offsets), precision)


class PerOutputClassifierAdapter(PerOutputAdapter, ClassifierAdapter):
    """Adapter for one binary classifier with a margin for each class (one-vs-rest) or target."""

    @cached_property
    def link(self) -> Link:
        if self.members[0].link != links.LOGIT:
            return links.MARGIN
        if self.is_multilabel:
            return links.MULTILABEL_LOGIT
        return links.LOGIT if len(self.members) == 1 else ONE_VS_REST


class PerOutputProbabilityAdapter(EnsembleAdapter, ClassifierAdapter):
    """Adapter for one binary classifier for each output, such as a forest or a calibrated model."""

    def convert(self) -> ModelSpec:
        if len(self.members) == 1 and not self.is_multilabel:
            return sum_members([weigh_response(self.members[0], np.eye(2))])
        weights = [np.outer([0, 1], row) for row in np.eye(len(self.members))]
        spec = sum_members(list(map(weigh_response, self.members, weights)))
        return spec if self.is_multilabel else apply_function(spec, _normalize, len(self.members))


def _normalize(probabilities: Floats) -> Floats:
    totals = probabilities.sum(axis=1, keepdims=True)
    return probabilities / np.where(totals == 0, 1, totals)


def create_per_output_regressor_adapter(model: Any) -> ModelAdapter | None:
    """Return an adapter if all members share the identity link or the log link; otherwise None."""
    adapter = PerOutputAdapter(model)
    return adapter if _get_common_link(adapter.members) in (links.IDENTITY, links.LOG) else None


def create_per_output_classifier_adapter(model: Any) -> ModelAdapter | None:
    """Return an adapter if all members are binary, with one kind of score; otherwise None."""
    adapter = PerOutputClassifierAdapter(model)
    if any(len(member.classes or ()) != 2 for member in adapter.members):
        return None
    if _get_common_link(adapter.members) in (links.LOGIT, links.MARGIN):
        return adapter
    is_probability = adapter.has_probabilities and not hasattr(model, "decision_function")
    return PerOutputProbabilityAdapter(model) if is_probability else None


def _get_common_link(members: Sequence[ModelAdapter]) -> Link | None:
    return members[0].link if all(member.link == members[0].link for member in members) else None
