"""The link, task, hessian and initial raw score of each XGBoost objective."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from whyso.data.arrays import Array, Floats
from whyso.models import links, tasks
from whyso.models.adapters.boosters import RANKING, UNKNOWN, apply_softplus
from whyso.models.adapters.xgboost.versions import SORTS_QUANTILES
from whyso.models.links import Link
from whyso.models.tasks import Task

EPSILON = 1e-6  # XGBoost's kRtEps


def _apply_hinge(raw: Floats) -> Floats:
    return (raw > 0).astype(np.float64)


def _accumulate_increments(raw: Floats) -> Floats:
    return np.cumsum(np.column_stack([raw[:, 0], apply_softplus(raw[:, 1:]) + EPSILON]), axis=1)


HINGE = Link(links.MARGIN.unit_template, _apply_hinge)
RAW_LOGIT = Link(links.LOGIT.unit_template, links.identity)
# XGBoost orders several outputs by sorting them, or by adding positive increments to the first.
QUANTILES = Link("{}, before the quantiles are sorted", np.sort)
EXPECTILES = Link("raw score of {}", _accumulate_increments)

LINKS = {
    "binary:hinge": HINGE,
    "binary:logistic": links.MULTILABEL_LOGIT,
    "binary:logitraw": links.MULTILABEL_LOGIT,
    "count:poisson": links.LOG,
    "multi:softmax": links.SOFTMAX,
    "multi:softprob": links.SOFTMAX,
    "rank:map": RANKING,
    "rank:ndcg": RANKING,
    "rank:pairwise": RANKING,
    "reg:absoluteerror": links.IDENTITY,
    "reg:expectileerror": links.IDENTITY,
    "reg:gamma": links.LOG,
    "reg:logistic": links.MULTILABEL_LOGIT,
    "reg:pseudohubererror": links.IDENTITY,
    "reg:quantileerror": links.IDENTITY,
    "reg:squarederror": links.IDENTITY,
    "reg:squaredlogerror": links.IDENTITY,
    "reg:tweedie": links.LOG,
    "survival:aft": links.LOG,
    "survival:cox": links.LOG,
}


def _compute_logistic_hessian(raw: Floats) -> Floats:
    return links.sigmoid(raw) * links.sigmoid(-raw)


# Up to a constant factor. Other objectives' hessians are constant, or depend on the target.
HESSIANS: dict[str, Callable[[Floats], Floats]] = {
    "binary:logistic": _compute_logistic_hessian,
    "binary:logitraw": _compute_logistic_hessian,
    "reg:logistic": _compute_logistic_hessian,
    "count:poisson": np.exp,
}
TASKS = {
    "count:poisson": tasks.create_count_task(1),
    "rank:map": tasks.RANKING,
    "rank:ndcg": tasks.RANKING,
    "rank:pairwise": tasks.RANKING,
    "reg:absoluteerror": tasks.ROBUST_REGRESSION,
    "reg:expectileerror": tasks.ROBUST_REGRESSION,
    "reg:gamma": tasks.create_count_task(2),
    "reg:logistic": tasks.REGRESSION,
    "reg:pseudohubererror": tasks.ROBUST_REGRESSION,
    "reg:squarederror": tasks.REGRESSION,
    "reg:squaredlogerror": tasks.ROBUST_REGRESSION,
    "survival:aft": tasks.SURVIVAL_TIME,
    "survival:cox": tasks.HAZARD,
}


def read_task(objective: dict[str, Any]) -> Task | None:
    """Return the task of a serialized `objective` that is not a classifier's; None if unknown."""
    if objective["name"] == "reg:tweedie":
        power = objective["tweedie_regression_param"]["tweedie_variance_power"]
        return tasks.create_count_task(float(power))
    if objective["name"] == "reg:quantileerror":
        levels = objective["quantile_loss_param"]["quantile_alpha"]
        return tasks.create_quantile_task(*json.loads(f"[{levels.strip('[]()')}]"))
    return TASKS.get(objective["name"])


def get_link(objective: str, score_count: int) -> Link:
    if score_count > 1 and objective == "reg:expectileerror":
        return EXPECTILES
    if score_count > 1 and objective == "reg:quantileerror" and SORTS_QUANTILES:
        return QUANTILES
    return LINKS.get(objective, UNKNOWN)


def compute_initial_score(objective: str, base_score: Array) -> Array:
    """Return the raw score of `base_score`, which most objectives store as a float32 response."""
    if LINKS.get(objective) is links.LOG:
        return np.log(base_score)
    if objective in ("binary:logistic", "reg:logistic"):
        return -np.log(1 / np.clip(base_score, EPSILON, 1 - EPSILON) - 1)
    if objective == "reg:expectileerror":
        increments = np.maximum(np.diff(base_score) - EPSILON, EPSILON)
        return np.append(base_score[0], increments + np.log(-np.expm1(-increments)))
    return base_score
