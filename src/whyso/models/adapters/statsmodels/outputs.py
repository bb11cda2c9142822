"""What a statsmodels model predicts: its link, its classes and its task."""

import re
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from whyso.data.arrays import Floats
from whyso.models import links, tasks
from whyso.models.adapters.statsmodels.terms import find_source_columns, list_training_columns
from whyso.models.links import Link

# By exact class name, since subclasses such as GLMGam predict in other ways.
LINEAR_MODELS = {"OLS", "WLS", "GLS", "GLSAR", "QuantReg", "RLM"}
COUNT_MODELS = {"Poisson", "NegativeBinomial", "NegativeBinomialP", "GeneralizedPoisson"}
LINKED_MODELS = {"GLM", "GEE", "Logit", "Probit", "MNLogit", *COUNT_MODELS}

VARIANCE_POWERS = {"Gaussian": 0, "Poisson": 1, "Gamma": 2, "InverseGaussian": 3}
# By the class name of a GLM's link, in lower case and without underscores. For a decreasing link,
# the score is the negated linear predictor, so that it rises with the response.
SCORE_UNITS = {
    "probit": "probit of {}",
    "cloglog": "complementary log-log score for {}",
    "loglog": "log-log score for {}",
    "cauchy": "cauchit of {}",
    "sqrt": "square root of {}",
    "inversepower": "negated inverse of {}",
    "inversesquared": "negated inverse square of {}",
}
# A formula's left-hand side that takes a column's values as they are.
PLAIN_RESPONSE = re.compile(r"""(C\(\s*)?(\w+|`[^`]*`|Q\(('[^']*'|"[^"]*")\))(?(1)\s*(,.*)?\))""")
# An indicator column's code and level. A call's arguments and a level may have brackets too.
INDICATOR_NAME = re.compile(r"([^(\[]+|.+?\)|.+?)\[(.*)\]", re.DOTALL)


def _get_family_name(model: Any) -> str:
    return type(getattr(model, "family", model)).__name__


def predicts_probability(model: Any) -> bool:
    return _get_family_name(model) in {"Binomial", "Logit", "Probit", "MNLogit"}


def read_link(model: Any, has_classes: bool) -> tuple[Link, float]:
    """Return the model's link, and the factor, 1 or -1, from its linear predictor to its score."""
    name = type(model).__name__
    if name not in LINKED_MODELS:
        return links.PROBABILITY if predicts_probability(model) else links.IDENTITY, 1.0
    if name == "MNLogit":
        return links.SOFTMAX, 1.0
    if name in COUNT_MODELS:
        return links.LOG, 1.0
    link = model.family.link if hasattr(model, "family") else model.link
    link_name = type(link).__name__.lower().replace("_", "")
    if link_name == "logit":
        return links.LOGIT if has_classes else links.MULTILABEL_LOGIT, 1.0
    if link_name in ("log", "identity") and not has_classes:
        return links.LOG if link_name == "log" else links.IDENTITY, 1.0
    sign = float(np.sign(link.deriv(np.array([0.5]))[0]))
    default_unit = f"{'negated ' if sign < 0 else ''}linear predictor for {{}}"
    inverse = ndtr if link_name == "probit" else link.inverse
    function = partial(_compute_responses, inverse, sign, has_classes)
    return Link(SCORE_UNITS.get(link_name, default_unit), function), sign


def _compute_responses(
    inverse: Callable[[Floats], Floats], sign: float, has_classes: bool, raw: Floats
) -> Floats:
    """Return the means (rows × 1), or both classes' probabilities (rows × 2)."""
    with np.errstate(all="ignore"):
        means = inverse(sign * raw[:, 0])
    if not np.isfinite(means).all():
        value = sign * raw[~np.isfinite(means)][0, 0]
        raise ValueError(
            f"The model's link gives no finite prediction for a linear predictor of {value:.3g}, "
            'which occurs in a row, or in a mix of two rows\' values. Use scale="score".'
        )
    return np.array([1 - means, means] if has_classes else [means]).T


def format_response_name(model: Any, column: str) -> str:
    """Return the formula's left-hand side if it transforms `column`, and otherwise `column`."""
    formula = getattr(model, "formula", None)
    code = formula.partition("~")[0].strip() if isinstance(formula, str) else column
    if code == column or PLAIN_RESPONSE.fullmatch(code):
        return column
    sources = find_source_columns(code, list_training_columns(model.data))
    return code if sources == {column} else column


def read_classes(model: Any) -> tuple[Hashable, ...] | None:
    """Return the classes in output order; None unless the model was fitted on class labels."""
    if type(model).__name__ not in LINKED_MODELS or not predicts_probability(model):
        return None
    if type(model).__name__ == "MNLogit":
        return _read_multinomial_classes(model)
    names = getattr(model.data, "ynames", None)
    if isinstance(names, list) and (levels := _find_levels(model.data, names)):
        return levels[::-1]  # a binomial GLM predicts the first of two indicator columns
    if model.endog is None:  # after `remove_data`; two columns are successes and failures
        return None if isinstance(names, list) else (0, 1)
    is_single_trial = np.all(getattr(model, "n_trials", 1) == 1)
    return (0, 1) if is_single_trial and np.isin(model.endog, (0, 1)).all() else None


def _find_levels(data: Any, names: list[Any]) -> tuple[Hashable, ...] | None:
    """Return the labels behind a formula's indicator columns, such as "y[no]"; else None."""
    matches = [INDICATOR_NAME.fullmatch(str(name)) for name in names]
    if not all(matches) or not hasattr(data, "frame"):
        return None
    code, texts = next(m[1] for m in matches if m), [m[2] for m in matches if m]
    for column in list_training_columns(data):
        if str(column) in code:
            labels = {str(v): v for v in pd.Series(data.frame[column]).drop_duplicates().tolist()}
            if set(texts) <= set(labels):
                return tuple(labels[text] for text in texts)
    return tuple({"False": False, "True": True}.get(text, text) for text in texts)


def _read_multinomial_classes(model: Any) -> tuple[Hashable, ...]:
    """Return the labels, which statsmodels stores as text, in their original type."""
    target = model.data.orig_endog
    values = [] if target is None else pd.unique(np.ravel(target)).tolist()
    labels = {str(int(v) if isinstance(v, bool) else v): v for v in values}
    texts = map(str, model._ynames_map.values())
    return tuple(labels.get(t, int(t) if re.fullmatch(r"-?\d+", t) else t) for t in texts)


def read_task(results: Any) -> tasks.Task | None:
    """Return the task of a model without classes; None if it is unknown."""
    name = _get_family_name(results.model)
    if name == "QuantReg":
        return tasks.create_quantile_task(results.q)
    if name in LINEAR_MODELS:
        return tasks.ROBUST_REGRESSION if name == "RLM" else tasks.REGRESSION
    power = 1 if name in COUNT_MODELS else VARIANCE_POWERS.get(name)
    power = getattr(getattr(results.model, "family", None), "var_power", power)
    return None if power is None else tasks.create_count_task(power)
