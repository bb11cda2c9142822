"""A decision as a tree of sums under non-decreasing links, so that a search can bound it.

A row is approved only if the root's sum reaches a threshold. Each link and threshold has an upper
and a lower side, between which lies the result of the library's own rounding.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.special import expit, logit

from whyso.data.arrays import Floats, Ints
from whyso.decisions.decision import Decision
from whyso.models import links
from whyso.models.cells.linear_terms import UnprovableError
from whyso.models.cells.parts import PartCache, PiecewisePart, find_link_direction
from whyso.models.composite import WeightedSumModel
from whyso.models.linear import LinearModel
from whyso.models.lookup.model import LookupModel
from whyso.models.model import Model
from whyso.models.offsets import OffsetModel, OffsetTerm
from whyso.models.representation import FLOAT32_EPSILON
from whyso.models.trees.model import TreeEnsembleModel

Function: TypeAlias = Callable[[Floats], Floats]

LINK_POINTS = 2**16 + 1
MAX_COMPONENTS = 128
MAX_LINK_VALUE = 1e100  # stands for infinity, so that sums of links are never NaN
SIDE_SIGNS = 1, -1  # of the upper and the lower side
_PLAIN_LINKS = links.sigmoid, links.softmax, links.compute_binary_probabilities, np.exp


@dataclass(eq=False)
class ScoreComponent:
    """A sum of weighted raw scores, and of its children's links.

    Attributes:
        parent: The index of the component to which `link` of this sum is added.
        output_scale: The magnitude to which the link's absolute rounding error is proportional.
        rounds_probability: Whether the library may round the sum's sigmoid before the link.
    """

    parent: int = -1
    link: Function = links.identity
    output_scale: float = 0.0
    rounds_probability: bool = False
    constant: float = 0.0
    piecewise: list[tuple[PiecewisePart, Floats]] = field(default_factory=list)
    linear: list[tuple[LinearModel, Floats]] = field(default_factory=list)
    offsets: list[tuple[OffsetTerm, Floats]] = field(default_factory=list)

    def bound_link(self, totals: Floats, sign: int) -> Floats:
        """Return the link's upper side if `sign` is 1, and its lower side if that is -1."""
        with np.errstate(all="ignore"):
            shifted = totals + sign * links.FLOAT32_ERROR * (1 + np.abs(totals))
            if self.rounds_probability:
                rounded = logit(np.minimum(expit(sign * totals) + 2 * FLOAT32_EPSILON, 1))
                shifted = sign * np.maximum(sign * shifted, np.minimum(rounded, MAX_LINK_VALUE))
            values = np.clip(self.link(shifted), -MAX_LINK_VALUE, MAX_LINK_VALUE)
        values = np.nan_to_num(values, nan=sign * MAX_LINK_VALUE)
        return values + sign * links.FLOAT32_ERROR * (np.abs(values) + self.output_scale / 8)

    def invert_link(self, target: float, sign: int) -> float:
        """Return a total below which that side of the link is below `target`."""
        magnitudes = np.geomspace(1e-3, MAX_LINK_VALUE, 512)
        totals = np.concatenate([-magnitudes[::-1], magnitudes])
        for _ in range(5):
            is_reached = self.bound_link(totals, sign) >= target
            if is_reached[0] or not is_reached.any():
                break
            index = int(is_reached.argmax())
            totals = np.linspace(totals[index - 1], totals[index], 256)
        return float(totals[0] if is_reached.any() else totals[-1])


class ComponentTree:
    """The components of a decision. Raises `UnprovableError` if its model has no such form.

    Attributes:
        components: The root, then the others, each after its parent.
        thresholds: The root's sum from which a row may be approved, and from which it surely is.
        link_tables: As in `RowScore`.
    """

    def __init__(self, decision: Decision) -> None:
        model = decision.context.model
        if model.backend == "black box" or model.outputs.link.inverse_link is None:
            raise UnprovableError("the model is a black box")
        self.components, self._parts = [ScoreComponent()], PartCache()
        self._is_probability = decision.is_probability
        # The root is the negated excess, which is affine in the response.
        responses = np.outer([0.0, 1.0], np.ones(model.outputs.response_count))
        at_zero, at_one = decision.select_predictions(responses)
        weights = np.zeros(model.outputs.response_count)
        weights[decision.response_index] = -decision.sign * (at_one - at_zero)
        self._add_link(model, model.outputs.link.inverse_link, weights, 0)
        threshold = float(decision.compute_excess(np.array([at_zero]))[0])
        slack = links.FLOAT32_ERROR * (abs(decision.threshold) + decision.is_probability / 8)
        self.thresholds = threshold - slack * np.array(SIDE_SIGNS)
        while self._is_root_redundant():
            self._remove_root()
        self.link_tables = self._tabulate_links()

    @property
    def parts(self) -> list[PiecewisePart]:
        return list(self._parts.values())

    @property
    def parents(self) -> Ints:
        return np.array([component.parent for component in self.components], np.int64)

    def _add_component(self, component: ScoreComponent) -> int:
        if len(self.components) == MAX_COMPONENTS:
            raise UnprovableError("the model has too many links")
        self.components.append(component)
        return len(self.components) - 1

    def _add_model(self, model: Model, weights: Floats, index: int) -> None:
        """Add the model's raw scores times `weights` to the component at `index`."""
        component = self.components[index]
        if not weights.any():
            return
        if isinstance(model, TreeEnsembleModel | LookupModel):
            component.piecewise.append((self._parts[model], weights))
            component.constant += float(self._parts[model].intercept @ weights)
        elif isinstance(model, LinearModel):
            component.linear.append((model, weights))
        elif isinstance(model, OffsetModel) and not model.term.is_multiplier:
            self._add_model(model.base, weights, index)
            component.offsets.append((model.term, model.term.loadings @ weights))
        elif isinstance(model, WeightedSumModel):
            component.constant += float(model.intercept @ weights)
            for term in model.terms:
                self._add_link(term.model, term.function, term.weights @ weights, index)
        else:
            raise UnprovableError("whyso has no proof for this kind of model")

    def _add_link(self, model: Model, function: Function, weights: Floats, index: int) -> None:
        """Add `function(raw) @ weights` to the component at `index`."""
        score_count = len(model.outputs.projection)
        if function is links.identity or not weights.any():
            self._add_model(model, weights, index)
        elif function is links.softmax and score_count > 2:
            for class_index in np.flatnonzero(weights).tolist():
                self._add_softmax(model, class_index, float(weights[class_index]), index)
        else:
            direction = _find_input_direction(function, weights, score_count)
            sign = find_link_direction(partial(_apply_link, function, weights, direction))
            if not sign:
                raise UnprovableError("one of its links is not monotone")
            link = partial(_apply_link, function, weights, sign * direction)
            scale = 0.0 if function is np.exp else float(np.abs(weights).sum())
            is_calibrator = self._is_probability and function not in _PLAIN_LINKS
            rounds = is_calibrator and isinstance(model, TreeEnsembleModel)
            child = self._add_component(ScoreComponent(index, link, scale, rounds))
            self._add_model(model, sign * direction, child)

    def _add_softmax(self, model: Model, class_index: int, weight: float, index: int) -> None:
        """Add `weight / (1 + Σ exp(lead))`, over each other class's lead on `class_index`."""
        sign, identity = -np.sign(weight), np.eye(len(model.outputs.projection))
        parent = self._add_component(
            ScoreComponent(index, lambda t: weight / (1 + np.maximum(sign * t, 0)), abs(weight))
        )
        for lead in np.delete(identity - identity[class_index], class_index, axis=0):
            child = self._add_component(ScoreComponent(parent, lambda t: sign * np.exp(sign * t)))
            self._add_model(model, sign * lead, child)

    def _is_root_redundant(self) -> bool:
        root = self.components[0]
        return (self.parents == 0).sum() == 1 and not (
            root.piecewise or root.linear or root.offsets
        )

    def _remove_root(self) -> None:
        """Make the root's only child the root. An inverted link is more precise than its table."""
        targets = self.thresholds - self.components.pop(0).constant
        self.thresholds = np.array(list(map(self.components[0].invert_link, targets, SIDE_SIGNS)))
        for component in self.components:
            component.parent -= 1

    def _tabulate_links(self) -> Floats:
        tables = np.empty((2, len(self.components) - 1, LINK_POINTS))
        if tables.size:
            points = np.linspace(-1, 1, LINK_POINTS)
            totals = points / np.maximum(1 - np.abs(points), 1 / MAX_LINK_VALUE)
            for side_tables, sign in zip(tables, SIDE_SIGNS, strict=True):
                side_tables[:] = [child.bound_link(totals, sign) for child in self.components[1:]]
        return tables


def _apply_link(function: Function, weights: Floats, direction: Floats, totals: Floats) -> Floats:
    """Return `function(raw) @ weights`, for raw scores whose product with `direction` is given."""
    return _evaluate_link(function, weights, np.outer(totals, direction / (direction @ direction)))


def _evaluate_link(function: Function, weights: Floats, raw: Floats) -> Floats:
    """Return `function(raw) @ weights`."""
    try:
        with np.errstate(all="ignore"):
            return np.asarray(function(raw)[:, weights != 0] @ weights[weights != 0])
    except ValueError as error:
        raise UnprovableError("one of its links is undefined for some scores") from error


def _find_input_direction(function: Function, weights: Floats, score_count: int) -> Floats:
    """Return the one raw score, or the difference of two, that `function(raw) @ weights` reads."""
    if score_count == 1:
        return np.ones(1)
    rng = np.random.default_rng(0)
    raw = np.vstack([rng.random((2048, score_count)), rng.normal(0, 4, (2048, score_count))])
    expected = _evaluate_link(function, weights, raw)
    for direction in [*np.eye(score_count), *[np.array([-1.0, 1.0])] * (score_count == 2)]:
        actual = _apply_link(function, weights, direction, raw @ direction)
        if np.ptp(expected) > 0 and np.allclose(actual, expected, rtol=1e-7, atol=1e-10):
            return direction
    raise UnprovableError("its classes share a link that whyso cannot bound")
