"""Comparing the model with challengers: a linear one, an additive one, and the user's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from whyso.data.arrays import Floats, Ints
from whyso.evaluation.calibration import get_data_context
from whyso.evaluation.challengers.additive import create_additive_solver
from whyso.evaluation.challengers.linear import create_linear_solver, name_linear_regression
from whyso.evaluation.challengers.problems import predict_targets
from whyso.evaluation.estimates import estimate_metric
from whyso.evaluation.metrics.outcomes import EvaluationSet, create_evaluation_set
from whyso.evaluation.metrics.samples import get_scores, score_rows
from whyso.evaluation.metrics.task_metrics import SkillMetric
from whyso.evaluation.performance import get_scored_rows
from whyso.models.building import load_other_model, replace_model, validate_rows
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.models.reference_sample import get_subsampled_context
from whyso.runtime.forked_map import map_forked
from whyso.stats.sampling import select_spaced_indices

MAX_TRAINING_ROWS = 50_000
MAX_CHALLENGER_COLUMNS = 200
MAX_COMPARED_ROWS = 2_000
SIMPLE_BACKENDS = ("linear", "additive")

ChallengerKind: TypeAlias = Literal["linear", "additive", "custom"]


@dataclass(frozen=True)
class ChallengerResult:
    """A challenger's performance, in the model's main metric, on the rows that judge the model."""

    name: str
    kind: ChallengerKind
    is_simple: bool  # whether it is a linear model or a scorecard
    value: float
    difference: float  # the model's value minus the challenger's
    interval: tuple[float, float]  # the 95% interval of that difference
    training_row_count: int | None = None  # unknown for a custom challenger
    column_count: int | None = None


def evaluate_default_challengers(
    context: Context, metric: SkillMetric, columns: Ints
) -> list[ChallengerResult]:
    """Fit the linear and the additive challenger on `columns` of the reference, and compare them.

    `columns` are in descending order of importance. If nothing can be fitted, raises ValueError
    with a clause that completes a sentence in the report.
    """
    train, test, columns, key = _prepare_default_fit(context, columns)
    sizes = int(np.count_nonzero(train.weights)), len(columns)
    names = {"linear": f"plain {name_linear_regression(train)}", "additive": "additive scorecard"}
    fit = partial(predict_default_challengers, train, test, columns)
    predictions = test.context.get_cached(key, fit)
    return [
        ChallengerResult(
            names[kind], kind, True, *_compare_with_model(test, metric, scores), *sizes
        )
        for kind, scores in predictions.items()
    ]


def prefetch_default_challengers(context: Context, columns: Ints, job: Callable[[], Any]) -> None:
    """Call `job`, while a forked process fits the challengers for the cache, if they can be fitted.

    `evaluate_default_challengers` reports why they cannot.
    """
    try:
        train, test, columns, key = _prepare_default_fit(context, columns)
    except ValueError:
        job()
        return

    def fit_challengers() -> Any:
        with suppress(ValueError):
            return predict_default_challengers(train, test, columns)

    if predictions := map_forked(lambda task: task(), [job, fit_challengers])[1]:
        test.context.get_cached(key, lambda: predictions)


def _prepare_default_fit(
    context: Context, columns: Ints
) -> tuple[EvaluationSet, EvaluationSet, Ints, CacheKey]:
    """Return the training set, the test set, the sorted columns and the predictions' cache key."""
    if context.target is None:
        raise ValueError("the reference rows came without their outcomes")
    test, columns = get_scored_rows(context).eval_set, np.sort(columns[:MAX_CHALLENGER_COLUMNS])
    try:
        subsampled = get_subsampled_context(context, MAX_TRAINING_ROWS)
        train = create_evaluation_set(get_data_context(subsampled))
    except ValueError as error:
        raise ValueError("some outcomes of the reference rows are missing or unusable") from error
    return train, test, columns, CacheKey("default challengers", tuple(columns.tolist()))


def predict_default_challengers(
    train: EvaluationSet, test: EvaluationSet, columns: Ints
) -> dict[ChallengerKind, list[Floats]]:
    """Fit on `train`, and return each kind's predictions for `test` in the form of `get_scores`."""
    context = train.context
    rows = train.predictor.rows.select(columns).take(np.flatnonzero(train.weights))
    test_rows = test.predictor.rows.select(columns)
    codes = [context.special_values.get(index, {}) for index in columns.tolist()]
    with threadpool_limits(1):  # so that results do not depend on the thread count
        linear = create_linear_solver(rows, test_rows, test.classes is not None, context.seed)
        additive = create_additive_solver(rows, test_rows, codes)
        return {
            "linear": predict_targets(linear, train, test),
            "additive": predict_targets(additive, train, test),
        }


def load_challengers(context: Context, challenger: Any) -> dict[str, Context]:
    """Return a context by name for `challenger`: None, a model, an Explainer, or a mapping.

    Each has the reference, the holdout and, unless it is an Explainer, the declarations of
    `context`. It is validated by predicting the rows that `context` judges, and keeps those
    predictions.
    """
    if challenger is None:
        return {}
    if context.target is None and context.holdout is None:
        raise ValueError("`challenger` is judged on outcomes. Pass `target`, or better, `holdout`.")
    loaded = {}
    for name, model in (
        challenger.items() if isinstance(challenger, Mapping) else [("", challenger)]
    ):
        try:
            if isinstance(getattr(model, "_state", None), Context):
                other = _adopt_explainer(context.get_deployed(), model._context.get_deployed())
            else:
                other = load_other_model(context.get_deployed(), model)
            _get_custom_scores(get_scored_rows(context).eval_set, other)
        except (TypeError, ValueError) as error:
            subject = f"`challenger[{name!r}]`" if name else "`challenger`"
            raise ValueError(f"{subject} cannot replace the model: {error}") from error
        loaded[str(name) or other.model.name] = other
    return loaded


def _adopt_explainer(context: Context, source: Context) -> Context:
    """Return `context` with the model and the declarations of `source`, another Explainer's."""
    rows = context.reference.take(select_spaced_indices(len(context.reference), MAX_COMPARED_ROWS))
    expected = source.model.predict(validate_rows(rows.to_native(), source, "data"), "all")
    offset_names = [source.reference.names[j] for j in source.declaration.offset_columns]
    offset_columns = tuple(map(context.reference.names.index, offset_names))
    declaration = replace(source.declaration, offset_columns=offset_columns)
    adopted = replace_model(context.replace_fields(declaration=declaration), source.model.estimator)
    if not np.allclose(adopted.model.predict(rows, "all"), expected):
        raise ValueError(
            "its reference has another order of columns or of categories than `data`. Use "
            "whyso.compare (`whyso compare`), which reads the rows for each model."
        )
    return adopted


def evaluate_custom_challengers(
    context: Context, metric: SkillMetric, challengers: Mapping[str, Context]
) -> list[ChallengerResult]:
    """Return the comparison with each of `load_challengers`, on the rows that `context` judges."""
    test, results = get_scored_rows(context).eval_set, []
    for name, other in challengers.items():
        is_simple = other.model.backend in SIMPLE_BACKENDS
        figures = _compare_with_model(test, metric, _get_custom_scores(test, other))
        results.append(ChallengerResult(name, "custom", is_simple, *figures))
    return results


def _get_custom_scores(test: EvaluationSet, challenger: Context) -> list[Floats]:
    """Return `_predict_custom_challenger`, cached in the challenger's context."""
    key = CacheKey("challenger scores", (test,))
    return challenger.get_cached(key, lambda: _predict_custom_challenger(test, challenger))


def _predict_custom_challenger(test: EvaluationSet, challenger: Context) -> list[Floats]:
    """Return the challenger's `get_scores` for the rows of `test`, in the model's terms."""
    challenger_set = create_evaluation_set(test.context.replace_fields(model=challenger.model))
    scores = list(get_scores(challenger_set, challenger_set.predictions))
    if challenger_set.classes is not None and test.classes is not None:
        if list(map(set, challenger_set.classes)) != list(map(set, test.classes)):
            raise ValueError("their classes differ.")
        triples = zip(scores, challenger_set.classes, test.classes, strict=True)
        return [score[:, list(map(order.index, classes))] for score, order, classes in triples]
    if challenger_set.classes is not None or test.classes is not None:
        raise ValueError("one predicts classes, and the other numbers.")
    if (
        challenger_set.task
        and test.task
        and challenger_set.task.predicts_hazard != test.task.predicts_hazard
    ):
        return [-score for score in scores]  # survival is judged by ranks alone
    return scores


def _compare_with_model(
    test: EvaluationSet, metric: SkillMetric, scores: Sequence[Floats]
) -> tuple[float, float, tuple[float, float]]:
    """Return a challenger's value, the model's lead, and the paired 95% interval of that lead."""
    rows = score_rows(test, scores)
    lead = estimate_metric(get_scored_rows(test.context), metric, baseline=rows)
    return estimate_metric(rows, metric).value, lead.value, lead.interval
