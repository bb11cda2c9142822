"""The task of a scikit-learn regressor, from its class and its loss."""

from typing import Any

from whyso.models import tasks
from whyso.models.adapters.introspection import get_sklearn_class_names
from whyso.models.tasks import Task

# By the value of `loss`, or of `criterion` where there is no `loss`.
LOSS_TASKS = {
    "squared_error": tasks.REGRESSION,
    "friedman_mse": tasks.REGRESSION,
    "poisson": tasks.create_count_task(1),
    "gamma": tasks.create_count_task(2),
    "absolute_error": tasks.ROBUST_REGRESSION,
    "huber": tasks.ROBUST_REGRESSION,
    "epsilon_insensitive": tasks.ROBUST_REGRESSION,
    "squared_epsilon_insensitive": tasks.ROBUST_REGRESSION,
}
CLASS_TASKS = {
    "PoissonRegressor": tasks.create_count_task(1),
    "GammaRegressor": tasks.create_count_task(2),
    "HuberRegressor": tasks.ROBUST_REGRESSION,
    "TheilSenRegressor": tasks.ROBUST_REGRESSION,
    "RANSACRegressor": tasks.ROBUST_REGRESSION,
    "BaseLibSVM": tasks.ROBUST_REGRESSION,
    "AdaBoostRegressor": tasks.ROBUST_REGRESSION,
    "LinearModel": tasks.REGRESSION,  # last, because it is also a base of some of the others
}


def read_sklearn_task(model: Any) -> Task | None:
    """Return a built-in regressor's task; None if its class and its loss do not determine one."""
    class_names = get_sklearn_class_names(model)
    if "RegressorMixin" not in class_names:
        return None
    loss = getattr(model, "loss", getattr(model, "criterion", None))
    if loss == "quantile" or "QuantileRegressor" in class_names:
        return tasks.create_quantile_task(getattr(model, "quantile", None) or model.alpha)
    if "TweedieRegressor" in class_names:
        return tasks.create_count_task(model.power)
    if isinstance(loss, str) and loss in LOSS_TASKS:
        return LOSS_TASKS[loss]
    return next((task for name, task in CLASS_TASKS.items() if name in class_names), None)
