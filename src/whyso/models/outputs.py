"""Which of a model's outputs are explained, with their names and units."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from whyso.data.arguments import find_name_index
from whyso.data.arrays import Floats, Ints
from whyso.models import links
from whyso.models.adapters.base import ModelAdapter
from whyso.models.links import Link
from whyso.text.format import format_list

Scale: TypeAlias = Literal["score", "response"]
# "all" is the response for every class or target, explained or not, which metrics need, and
# "raw" is every raw score.
OutputView: TypeAlias = Literal["score", "response", "all", "raw"]


@dataclass(frozen=True, eq=False)
class ExplainedOutputs:
    """The explained classes or targets, and their relation to the model's raw scores."""

    names: tuple[Hashable, ...]
    display_names: tuple[str, ...]  # as they appear in a sentence
    projection: Floats  # raw scores × outputs: an explained score is a signed sum of raw scores
    response_indices: Ints  # the explained columns of the model's response
    response_count: int
    score_unit_template: str
    response_unit_template: str
    link: Link
    is_probability: bool  # of the response
    is_response_recoverable: bool  # whether the explained scores alone determine their responses

    def __len__(self) -> int:
        return len(self.names)

    @property
    def has_identity_link(self) -> bool:
        return self.link.inverse_link is links.identity

    def is_probability_on(self, scale: Scale) -> bool:
        return self.is_probability and (scale == "response" or self.has_identity_link)

    def format_units(self, scale: Scale) -> tuple[str, ...]:
        """Return the unit of each output, such as "log-odds of default"."""
        template = self.score_unit_template if scale == "score" else self.response_unit_template
        return tuple(map(template.format, self.display_names))

    def format_unit(self, scale: Scale) -> str:
        """Return one unit for all outputs, such as "probability of each class"."""
        template = self.score_unit_template if scale == "score" else self.response_unit_template
        generic_name = "each class" if self.is_probability else "each output"
        return template.format(self.display_names[0] if len(self) == 1 else generic_name)

    def get_width(self, view: OutputView) -> int:
        """Return the number of columns in predictions of this `view`."""
        return {"all": self.response_count, "raw": len(self.projection)}.get(view, len(self))

    def compute_view(self, raw: Floats, view: OutputView) -> Floats:
        """Return a `view` of raw scores (rows × scores). A response needs an inverse link."""
        if view == "raw":
            return raw
        if view == "score" or (view == "response" and self.link is links.LOGIT):
            # With one raw score, broadcasting is much faster than a matrix product.
            scores = raw * self.projection if len(self.projection) == 1 else raw @ self.projection
            return scores if view == "score" else links.sigmoid(scores)
        assert self.link.inverse_link is not None
        responses = self.link.inverse_link(raw)
        return responses if view == "all" else responses[:, self.response_indices]

    def compute_responses(self, scores: Floats) -> Floats:
        """Return the responses of explained scores (both rows × outputs), if recoverable."""
        assert self.link.inverse_link is not None
        return self.link.inverse_link(scores @ self._inverse_projection)[:, self.response_indices]

    @cached_property
    def _inverse_projection(self) -> Floats:
        return np.asarray(np.linalg.pinv(self.projection), np.float64)


def create_raw_outputs(score_count: int) -> ExplainedOutputs:
    """Return the outputs of an ensemble's member, which are its raw scores unchanged."""
    indices = np.arange(score_count)
    return ExplainedOutputs(
        names=tuple(indices.tolist()),
        display_names=tuple(map(str, indices)),
        projection=np.eye(score_count),
        response_indices=indices,
        response_count=score_count,
        score_unit_template="{}",
        response_unit_template="{}",
        link=links.IDENTITY,
        is_probability=False,
        is_response_recoverable=True,
    )


def choose_outputs(
    adapter: ModelAdapter,
    score_count: int,
    response_count: int,
    output: Hashable | None,
    target_labels: Mapping[Hashable, str],
) -> ExplainedOutputs:
    """Return `output` if given; else a binary model's second class, or all of another model's.

    `target_labels` maps the name of each named target to its display name.
    """
    classes, link = adapter.classes, adapter.link
    names, display_names = _get_output_names(adapter, response_count, target_labels)
    is_binary = classes is not None and len(classes) == 2
    if output is not None:
        indices = [find_output_index(output, names)]
    else:
        indices = [1] if is_binary else list(range(len(names)))

    score_template, is_recoverable = link.unit_template, True
    if is_binary and score_count == 1:
        projection = np.array([[-1.0, 1.0]])
    elif is_binary and link is links.SOFTMAX:
        projection, score_template = np.array([[1.0, -1.0], [-1.0, 1.0]]), links.LOGIT.unit_template
    elif score_count == len(names):
        projection, is_recoverable = np.eye(score_count), len(indices) == score_count
    else:
        raise ValueError(
            f"`model` ({adapter.name}) gives {score_count} scores for {len(names)} outputs. "
            "Pass a function that returns the numbers to explain."
        )
    if link.inverse_link is links.identity:
        response_template = score_template
    elif adapter.has_probabilities:
        response_template = links.PROBABILITY.unit_template
    elif classes is not None:  # the response is a label, or else the unchanged scores
        response_template = (
            links.DECISION.unit_template if link.inverse_link is None else score_template
        )
    else:
        response_template = "{}"
    return ExplainedOutputs(
        names=tuple(names[k] for k in indices),
        display_names=tuple(display_names[k] for k in indices),
        projection=projection[:, indices],
        response_indices=np.array(indices),
        response_count=response_count,
        score_unit_template=score_template,
        response_unit_template=response_template,
        link=link,
        is_probability=adapter.has_probabilities,
        is_response_recoverable=is_recoverable,
    )


def _get_output_names(
    adapter: ModelAdapter, width: int, target_labels: Mapping[Hashable, str]
) -> tuple[Sequence[Hashable], list[str]]:
    """Return the name and the display name of each of the response's `width` columns."""
    names, labels, classes = list(target_labels), list(target_labels.values()), adapter.classes
    if classes is not None:
        if len(classes) != width:
            raise ValueError(
                f"`model` ({adapter.name}) has {len(classes)} classes but returns {width} "
                "numbers for each row. It must return one for each class."
            )
        if adapter.has_lost_classes and width == 2:
            return classes, ["the first class", "the second class"]
        if adapter.has_lost_classes:
            return classes, [f"the class at index {k}" for k in range(width)]
        prefix = f"{labels[0]} = " if len(labels) == 1 else "class "
        is_descriptive = all(isinstance(c, str) and len(c) > 3 for c in classes)
        return classes, [f"{'' if is_descriptive else prefix}{c}" for c in classes]
    task = adapter.task
    if task is not None and task.predicts_hazard and width == 1:
        return names[:1] or range(1), ["hazard ratio"]
    if task is not None and len(task.quantiles) == width and len(labels) <= 1:
        suffix = f" of {labels[0]}" if labels else ""
        quantile_labels = [f"{level:g} quantile{suffix}" for level in task.quantiles]
        return names if len(names) == width else range(width), quantile_labels
    if len(names) == width:
        return names, labels
    return range(width), ["prediction"] if width == 1 else [f"output {k}" for k in range(width)]


def find_output_index(output: Hashable, names: Sequence[Hashable]) -> int:
    """Return the index of `output`: a name, or an index if all `names` are strings."""
    if (index := find_name_index(output, names)) is None:
        raise ValueError(
            f"`output` is {output!r}, which is not among the outputs. Choose from "
            f"{format_list(names)}."
        )
    return index
