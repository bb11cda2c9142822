"""Link functions: how a model's raw scores map to its responses, and the unit of those scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from whyso.data.arrays import Floats

FLOAT32_ERROR = 8 * float(np.finfo(np.float32).eps)  # relative, after a few operations


@dataclass(frozen=True)
class Link:
    """A score scale.

    Attributes:
        unit_template: The score's unit, with {} for the class or target.
        inverse_link: Maps raw scores (rows × scores) to responses (rows × classes or targets). It
            must be picklable, and is None if only the model itself can compute the mapping.
    """

    unit_template: str
    inverse_link: Callable[[Floats], Floats] | None

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle this module's constants by name, since they are compared by identity."""
        names = (name for name, value in globals().items() if value is self)
        return next(names, None) or (type(self), (self.unit_template, self.inverse_link))


def identity(raw: Floats) -> Floats:
    return raw


def sigmoid(raw: Floats) -> Floats:
    buffer = np.negative(raw, dtype=np.float64)
    with np.errstate(over="ignore"):
        np.exp(buffer, out=buffer)
    buffer += 1
    return np.reciprocal(buffer, out=buffer)


def compute_binary_probabilities(raw: Floats, slope: float = 1.0) -> Floats:
    """Return both classes' probabilities (rows × 2), from the second class's score (rows × 1)."""
    return sigmoid(np.array([[-slope], [slope]]) * raw.T).T


def softmax(raw: Floats) -> Floats:
    exponentials = np.exp(raw - raw.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def propagate_error(
    function: Callable[[Floats], Floats], raw: Floats, errors: Floats | float
) -> Floats:
    """Return a bound on the error of `function(raw)`, given bounds on the `errors` of `raw`.

    It includes rounding to float32, in which some libraries apply a link. That matters on the
    steep ramps of an isotonic calibrator.
    """
    values = function(raw)
    errors = errors + FLOAT32_ERROR * (1 + np.abs(raw))
    bound = FLOAT32_ERROR * (np.abs(values) + np.abs(values).max() / 8)
    if function is identity:
        return np.asarray(errors)
    for step in np.eye(raw.shape[1]):
        changes = [function(raw + sign * step * errors) - values for sign in (-1, 1)]
        bound += np.abs(changes).max(axis=0)
    return np.asarray(bound)


IDENTITY = Link("{}", identity)
PROBABILITY = Link("probability of {}", identity)  # a score for every class
LOGIT = Link("log-odds of {}", compute_binary_probabilities)  # one score for two classes
HALF_LOGIT = Link("half the log-odds of {}", partial(compute_binary_probabilities, slope=2.0))
MULTILABEL_LOGIT = Link("log-odds of {}", sigmoid)  # a score for each binary target
SOFTMAX = Link("softmax score of {}", softmax)
LOG = Link("log of {}", np.exp)
DECISION = Link("decision for {} (0 or 1)", identity)
MARGIN = Link("decision score for {}", None)
