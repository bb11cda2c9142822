"""The outputs that two models share, and the scale on which their scores can be subtracted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Table
from whyso.models import links
from whyso.models.building import replace_model
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.models.tasks import DEFAULT_TASKS, HAZARD
from whyso.validation.model_comparison.decisions import Rule
from whyso.validation.model_comparison.pairing import ContextPair, Pairing, Sample, is_recoding

# Each model's score is in an arbitrary unit of its own.
_ARBITRARY_UNIT_PREFIXES = ("raw score", "uncalibrated", "decision", "ranking score")
# These name no particular link, so two models' scores can have one name and different units.
_UNSPECIFIC_UNITS = ("transformed {}", "linear predictor for {}")


class SharedOutputs(NamedTuple):
    """For each model, the indices of the shared outputs among its explained ones."""

    champion: Ints
    challenger: Ints


def match_outputs(pairing: Pairing) -> SharedOutputs | None:
    """Return the outputs that both models explain, by class label or else by position."""
    models = [context.model for context in pairing.contexts]
    keys: list[list[object]] = [model.outputs.response_indices.tolist() for model in models]
    widths = [model.outputs.response_count for model in models]
    classes, other_classes = (model.classes for model in models)
    if classes is not None and other_classes is not None:
        labels = {label: label for label in classes}
        if set(classes) != set(other_classes):
            labels = _match_labels(pairing)
        keys = [[labels.get(n) for n in models[0].outputs.names], list(models[1].outputs.names)]
    elif sorted(widths) == [1, 2]:  # a single response describes the second of two classes
        keys[widths.index(1)] = [1]
    elif widths[0] != widths[1]:
        return None
    pairs = [(j, keys[1].index(key)) for j, key in enumerate(keys[0]) if key in keys[1]]
    return SharedOutputs(*np.array(pairs).T) if pairs else None


def explain_other_class(context: Context) -> Context:
    """Return the context that explains the other class of a binary classifier."""
    model = context.model
    label = next(label for label in model.classes or () if label not in model.outputs.names)
    return replace_model(context.replace_fields(output=label), model.estimator)


def align_binary_outputs(pairing: Pairing) -> Pairing:
    """Return `pairing` with one class explained by both, if they explain opposite ones of two.

    The challenger changes its class, unless only its own was chosen with `output`.
    """
    champion, challenger = pairing.contexts
    are_binary = all(len(context.model.classes or ()) == 2 for context in pairing.contexts)
    if not are_binary or match_outputs(pairing) is not None:
        return pairing
    if champion.output is None and challenger.output is not None:
        aligned = replace(pairing, contexts=(explain_other_class(champion), challenger))
    else:
        aligned = replace(pairing, contexts=(champion, explain_other_class(challenger)))
    return pairing if match_outputs(aligned) is None else aligned


def _match_labels(pairing: Pairing) -> dict[object, object]:
    """Return the challenger's label for each of the champion's, as their outcomes pair them."""
    sample = pairing.holdout or pairing.data
    if sample is None or sample.targets is None:
        return {}
    labels, other_labels = (target.iloc[:, 0].to_numpy() for target in sample.targets)
    return dict(zip(labels, other_labels, strict=True)) if is_recoding(labels, other_labels) else {}


def choose_scale(contexts: ContextPair, outputs: SharedOutputs) -> Scale | None:
    """Return "score" if both scores have one unit, else "response" if both responses do."""
    first, second = (context.model.outputs for context in contexts)
    tasks = [c.task for c in contexts if c.task not in (None, DEFAULT_TASKS["survival"])]
    if len(tasks) == 2 and tasks.count(HAZARD) == 1:
        return None  # a hazard ratio has no unit in common with any other prediction
    is_unspecific = any(unit in first.score_unit_template for unit in _UNSPECIFIC_UNITS)
    if first.score_unit_template == second.score_unit_template and not is_unspecific:
        has_arbitrary_unit = first.score_unit_template.startswith(_ARBITRARY_UNIT_PREFIXES)
        # One class's softmax score means nothing without the other classes' scores.
        is_partial = first.link is links.SOFTMAX and first.response_count > max(len(outputs[0]), 2)
        if not (
            first.is_probability and second.is_probability and (has_arbitrary_unit or is_partial)
        ):
            return "score"
    is_shared = first.response_unit_template == second.response_unit_template
    return "response" if is_shared or all(map(_predicts_probability, contexts)) else None


def has_different_target_units(contexts: ContextPair, sample: Sample) -> bool:
    """Return whether two regressions' targets differ in most rows, as a price and its log do."""
    if sample.targets is None or any(
        c.model.classes is not None or (c.task and c.task.name == "survival") for c in contexts
    ):
        return False
    first, second = (t.select_dtypes("number").to_numpy(np.float64) for t in sample.targets)
    if first.shape != second.shape:
        return False
    is_known = ~np.isnan(first) & ~np.isnan(second)
    is_equal = np.isclose(first[is_known], second[is_known], 1e-6, 0)
    return bool(2 * np.count_nonzero(is_equal) < len(is_equal))


def has_opposite_directions(contexts: ContextPair) -> bool:
    """Return whether one model predicts a hazard, and the other a survival time."""
    return {context.task and context.task.predicts_hazard for context in contexts} == {True, False}


def _predicts_probability(context: Context) -> bool:
    """Return whether the responses are probabilities. A function's are if they lie in [0, 1]."""
    if context.model.outputs.is_probability:
        return True
    if context.model.classes is not None or context.model.outputs.response_unit_template != "{}":
        return False
    responses = context.get_perturbation_predictor(context.reference).predict("all")
    return bool(responses.min() >= 0 and responses.max() <= 1)


class Prediction(NamedTuple):
    """The one prediction of a model that bands, means and outcome rates describe."""

    context: Context
    response_index: int
    is_complement: bool  # whether it is 1 minus that response
    unit: str
    sign: int = 1  # −1 if a rule declines its low values

    @property
    def is_probability(self) -> bool:
        return self.context.model.outputs.is_probability

    def predict_rows(self, table: Table) -> Floats:
        """Return each row's prediction; for a classifier without probabilities, its score."""
        predictor = self.context.get_perturbation_predictor(table)
        if _has_only_scores(self.context):
            indices = self.context.model.outputs.response_indices.tolist()
            return predictor.predict("score")[:, indices.index(self.response_index)]
        responses = predictor.predict("all")[:, self.response_index]
        return 1 - responses if self.is_complement else responses


def _has_only_scores(context: Context) -> bool:
    return context.model.classes is not None and not context.model.outputs.is_probability


def select_predictions(
    pairing: Pairing, outputs: SharedOutputs | None, rules: tuple[Rule, Rule] | None
) -> list[Prediction]:
    """Return each model's prediction that its rule reads, or else the one that differs most."""
    if rules is not None:
        decisions = (rule.decision for rule in rules)
        return [
            Prediction(d.context, d.response_index, d.is_complement, d.unit, d.sign)
            for d in decisions
        ]

    def create_predictions(indices: Sequence[int]) -> list[Prediction]:
        return [
            Prediction(
                context,
                int(context.model.outputs.response_indices[index]),
                False,
                context.model.outputs.format_units(
                    "score" if _has_only_scores(context) else "response"
                )[index],
            )
            for context, index in zip(pairing.contexts, indices, strict=True)
        ]

    def measure_difference(predictions: list[Prediction]) -> float:
        if (sample := pairing.holdout or pairing.data) is None:
            means = [p.context.weights @ p.predict_rows(p.context.reference) for p in predictions]
            return float(abs(means[1] - means[0]))
        first, second = map(Prediction.predict_rows, predictions, sample.tables)
        return float(sample.weights @ np.abs(second - first))

    candidates = list(
        map(create_predictions, [(0, 0)] if outputs is None else zip(*outputs, strict=True))
    )
    return candidates[0] if len(candidates) == 1 else max(candidates, key=measure_difference)
