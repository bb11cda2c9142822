"""An input's parts as binary features, for the black-box Shapley and LIME estimators.

The explained row has every part present, and the reference is one row with every part masked.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from whyso.data.arguments import validate_choice, validate_integer
from whyso.data.arrays import Bools
from whyso.methods.lime.compute import compute_lime
from whyso.methods.shapley.compute import compute_shapley_values
from whyso.models.attribution import AttributionOptions
from whyso.models.building import build_context, validate_rows
from whyso.runtime.threads import split_range

PartMethod: TypeAlias = Literal["shap", "lime"]
Explanation = TypeVar("Explanation")
MAX_PARTS = 2_000
MIN_DEFAULT_BUDGET, BUDGET_PER_PART = 2_048, 32  # in masked inputs


class PartOptions(NamedTuple):
    method: PartMethod
    output: Hashable | None
    budget: int | None
    seed: int


def explain_parts(
    predict: Any,
    apply_masks: Callable[[Bools], Any],
    part_count: int,
    batch_size: int,
    options: PartOptions,
    create_result: Callable[..., Explanation],
) -> Explanation:
    """Return `create_result(**fields)`, with the fields of a `PartValues` apart from `features`.

    `apply_masks` returns the inputs for `predict`, given which parts each keeps (inputs × parts).
    """
    method, output, budget, seed = options
    validate_choice("method", method, ("shap", "lime"))
    if part_count > MAX_PARTS:
        raise ValueError(
            f"The input has {part_count:,} parts, and the limit is {MAX_PARTS:,}. Split it into "
            "fewer, with `pattern` for a text or `segments` for an image."
        )
    if budget is None:
        budget = max(MIN_DEFAULT_BUDGET, BUDGET_PER_PART * part_count)
    budget, (function, classes) = validate_integer("budget", budget, 1), _get_function(predict)

    def predict_masks(masks: Any) -> Any:
        batches = split_range(len(masks), batch_size)
        return np.concatenate([np.asarray(function(apply_masks(masks[b] > 0))) for b in batches])

    context = build_context(
        predict_masks,
        np.zeros((1, part_count), np.float32),
        output=output,
        classes=classes,
        seed=validate_integer("seed", seed, 0),
        threads=1,
    )
    row = validate_rows(np.ones((1, part_count), np.float32), context)
    result: Any
    if method == "shap":
        result = compute_shapley_values(
            context, row, AttributionOptions(scale="response", budget=budget)
        )
        base, fidelity = result.base, None
    else:
        result = compute_lime(context, row, part_count, None, budget, "linear", "response")
        base, fidelity = result.base[0], result.fidelity[0]
    return create_result(
        unit=result.unit,
        units=result.units,
        outputs=result.outputs,
        note=None,
        method=method,
        values=result.values[0],
        stderr=None if result.stderr is None else result.stderr[0],
        base=base,
        prediction=result.prediction[0],
        fidelity=fidelity,
    )


def _get_function(predict: Any) -> tuple[Callable[[Any], Any], list[Hashable] | None]:
    """Return the function to call, and the classes of its columns if it is a classifier's."""
    if getattr(predict, "__name__", None) == "predict_proba":
        predict = getattr(predict, "__self__", predict)
    if hasattr(predict, "classes_"):
        if not hasattr(predict, "predict_proba"):
            raise TypeError(
                f"`predict` is a {type(predict).__name__} that predicts labels, but has no "
                "`predict_proba`. Pass its `decision_function`."
            )
        return predict.predict_proba, list(predict.classes_)
    function = getattr(predict, "predict", predict)
    if not callable(function):
        raise TypeError(
            f"`predict` is a {type(predict).__name__}. Pass a fitted model, or a function from a "
            "batch of inputs to numbers."
        )
    return function, None
