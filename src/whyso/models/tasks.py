"""What a model's predictions estimate, which decides the metrics that judge it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

TaskName: TypeAlias = Literal[
    "classification", "regression", "count", "quantile", "ranking", "survival"
]
TASK_NAMES: tuple[TaskName, ...] = get_args(TaskName)


@dataclass(frozen=True)
class Task:
    """A task, with the parameters that the model's objective gives it.

    Attributes:
        name: As in `Explainer(task=)`. "count" includes amounts fitted by a gamma or Tweedie loss.
        predicts_mean: Whether the response estimates the target's mean, unlike a robust loss's.
        variance_power: For "count", the Tweedie power: 1 for Poisson and 2 for gamma.
        quantiles: For "quantile", each output's level; empty if the model does not state it.
        predicts_hazard: For "survival", True for a hazard and False for a time; None if unknown.
    """

    name: TaskName
    predicts_mean: bool = True
    variance_power: float = 0.0
    quantiles: tuple[float, ...] = ()
    predicts_hazard: bool | None = None


def create_count_task(variance_power: float = 1.0) -> Task:
    """Return the task of a Tweedie loss, which is squared error at a power of 0 or less."""
    return Task("count", variance_power=variance_power) if variance_power > 0 else REGRESSION


def create_quantile_task(*quantiles: float) -> Task:
    """Return the task of a pinball loss with these levels, one for each output."""
    return Task("quantile", predicts_mean=False, quantiles=tuple(map(float, quantiles)))


CLASSIFICATION = Task("classification")
REGRESSION = Task("regression")
ROBUST_REGRESSION = Task("regression", predicts_mean=False)
RANKING = Task("ranking", predicts_mean=False)
HAZARD = Task("survival", predicts_mean=False, predicts_hazard=True)
SURVIVAL_TIME = Task("survival", predicts_mean=False, predicts_hazard=False)

DEFAULT_TASKS: dict[TaskName, Task] = {
    "classification": CLASSIFICATION,
    "regression": REGRESSION,
    "count": create_count_task(),
    "quantile": create_quantile_task(),
    "ranking": RANKING,
    "survival": Task("survival", predicts_mean=False),
}


def resolve_task(name: TaskName | None, objective_task: Task | None) -> Task | None:
    """Return the task that the user named, with the objective's parameters if it is the same."""
    if name is None or (objective_task is not None and objective_task.name == name):
        return objective_task
    return DEFAULT_TASKS[name]
