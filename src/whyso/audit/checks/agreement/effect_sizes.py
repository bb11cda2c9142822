"""Each method's effect sizes on one scale: the mean squared effect on the prediction."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.ranking import sample_explained_rows
from whyso.data.arrays import Floats, Ints
from whyso.diagnostics.sensitivity import compute_prediction_std
from whyso.evaluation.metrics.outcomes import (
    EvaluationSet,
    create_evaluation_set,
    select_known_outcomes,
)
from whyso.evaluation.predictions import encode_as_outputs, get_target_classes
from whyso.methods.lime.compute import compute_lime
from whyso.methods.lime.linear import SAMPLES_PER_TERM
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.stats.sampling import sample_row_indices

MAX_SHAPLEY_ROWS = 4000
MIN_LIME_ROWS, MAX_LIME_ROWS, MIN_LIME_SAMPLES = 10, 100, 600
LIME_PRIOR, MAX_LIME_FEATURES = 0.1, 1000
MAX_PERMUTED_ROWS, PERMUTATION_COUNT = 4000, 2
BLACK_BOX_DIVISOR = 3  # of the rows for LIME and permutation; the standard errors allow for it


class MeanSquares(NamedTuple):
    """One value for each feature; NaN where the method has no estimate."""

    mean: Floats
    stderr: Floats

    def compute_root(self, z_score: float = 0.0) -> Floats:
        """Return the square root of the mean plus `z_score` standard errors."""
        return np.asarray(np.sqrt(np.maximum(self.mean + z_score * self.stderr, 0.0)))


class _MethodNotApplicable(Exception):
    """The message is a clause that gives the reason."""


def measure_effect_sizes(
    analysis: Analysis, features: Ints
) -> tuple[dict[str, MeanSquares], dict[str, str]]:
    """Return the sizes by each method that applies, and the reason why each other one does not."""
    row_indices = sample_explained_rows(analysis, MAX_SHAPLEY_ROWS)
    shapley = _average_rows(_compute_shapley_squares(analysis, row_indices, features))
    methods: dict[str, Callable[[], MeanSquares]] = {
        "permutation": lambda: _measure_permutation(analysis, features, shapley),
        "ALE": lambda: _measure_ale(analysis, features),
        "LIME": lambda: _measure_lime(analysis, features, shapley),
    }
    sizes, reasons = {"Shapley": shapley}, {}
    for name, measure in methods.items():
        try:
            sizes[name] = measure()
        except _MethodNotApplicable as error:
            reasons[name] = str(error)
    return sizes, reasons


def _measure_lime(analysis: Analysis, features: Ints, shapley: MeanSquares) -> MeanSquares:
    """Return Shapley's mean over many rows, times LIME's ratio to it on a few of them."""
    context, feature_count = analysis.context, len(analysis.context.features)
    if feature_count > MAX_LIME_FEATURES:
        raise _MethodNotApplicable(f"there are over {MAX_LIME_FEATURES:,} features")
    sample_count = max(MIN_LIME_SAMPLES, 2 * SAMPLES_PER_TERM * feature_count)
    # The cost of LIME's feature selection grows with the number of features.
    max_rows = _limit_rows(context, MAX_LIME_ROWS) * min(20, feature_count) // feature_count
    row_indices = sample_explained_rows(analysis, max(max_rows, MIN_LIME_ROWS))
    rows, scale = analysis.shapley_values.rows.take(row_indices), _select_scale(context)
    lime = compute_lime(context, rows, feature_count, None, sample_count, "linear", scale)
    weights = _compute_output_weights(analysis)
    squares = lime.expand_outputs(lime.values)[:, features] ** 2 @ weights
    noise = lime.expand_outputs(lime.stderr)[:, features] ** 2 @ weights
    paired = _compute_shapley_squares(analysis, row_indices, features)
    # The prior holds the ratio near 1 for a rare effect that these few rows hardly show.
    prior = LIME_PRIOR * shapley.mean + np.finfo(float).tiny
    denominator = paired.mean(axis=0) + prior
    ratio = (np.maximum(squares.mean(axis=0) - noise.mean(axis=0), 0.0) + prior) / denominator
    # The rows share their neighbours' draws, so that error does not average out.
    shared_error = 2 * np.sqrt(squares.mean(axis=0) * noise.mean(axis=0))
    error = np.hypot(_average_rows(squares - ratio * paired).stderr, shared_error) / denominator
    return MeanSquares(ratio * shapley.mean, np.hypot(ratio * shapley.stderr, error * shapley.mean))


def _measure_ale(analysis: Analysis, features: Ints) -> MeanSquares:
    """Return each curve's mean square. Curves take columns, so a group has none."""
    sampled, weights = analysis.sampled, _compute_output_weights(analysis)
    estimates = np.full((2, len(features)), np.nan)
    for index, feature in enumerate(features):
        first, *others = sampled.context.features.get_columns(feature).tolist()
        if not others and np.isfinite(sampled.context.reference.get_column(first).values).any():
            curve = sampled.get_ale(first, _select_scale(sampled.context))
            if curve.exceeds_probability_range:
                continue
            mean = curve.shares @ curve.expand_outputs(curve.values) ** 2 @ weights
            noise = curve.shares @ curve.expand_outputs(curve.stderr) ** 2 @ weights
            estimates[:, index] = mean, 2 * np.sqrt(mean * noise)
    if np.isnan(estimates).all():
        raise _MethodNotApplicable("it has no usable curve for these features")
    return MeanSquares(*estimates)


def _measure_permutation(analysis: Analysis, features: Ints, shapley: MeanSquares) -> MeanSquares:
    """Return half the increase in squared error, which for a sound model is the effect's variance.

    The increase is kept for each row, so that its standard error covers the choice of rows.
    """
    context, outcomes = analysis.context, _require_outcomes(analysis.context)
    rng = context.create_rng("agreement")
    predictor, row_weights = outcomes.predictor, outcomes.weights
    exposure = np.ones(len(predictor))
    if context.model.deployed_model is not None and outcomes.exposure is not None:
        # The other methods measure rates, and a rate's precision is proportional to its exposure.
        predictor, exposure = context.get_perturbation_predictor(predictor.rows), outcomes.exposure
        row_weights = row_weights * exposure
    row_count = min(_limit_rows(context, MAX_PERMUTED_ROWS), len(predictor))
    rows = sample_row_indices(row_weights, row_count, rng)
    targets = encode_as_outputs(context, outcomes.y_true[rows], outcomes.classes)
    targets = targets / exposure[rows, np.newaxis]
    weights = _compute_output_weights(analysis)
    base_loss = (predictor.predict("response")[rows] - targets) ** 2 @ weights
    repeated_rows = np.tile(rows, PERMUTATION_COUNT)
    permuted_rows = np.concatenate([rng.permutation(rows) for _ in range(PERMUTATION_COUNT)])
    increases = np.empty((len(rows), len(features)))
    for index, feature in enumerate(features):
        keep_mask = context.features.column_to_feature[np.newaxis] != feature
        permuted = predictor.predict_masked(
            repeated_rows, predictor, permuted_rows, keep_mask, "response"
        )
        loss = (permuted.reshape(PERMUTATION_COUNT, *targets.shape) - targets) ** 2 @ weights
        increases[:, index] = (loss.mean(axis=0) - base_loss) / 2
    sizes = _average_rows(increases)
    if outcomes.on_holdout:
        return sizes
    # Memorisation inflates every feature's increase alike, which is no disagreement.
    inflation = max(sizes.mean.sum() / (shapley.mean.sum() or np.inf), 1.0)
    return MeanSquares(sizes.mean / inflation, sizes.stderr / inflation)


def _limit_rows(context: Context, max_rows: int) -> int:
    return max_rows // BLACK_BOX_DIVISOR if context.model.backend == "black box" else max_rows


def _require_outcomes(context: Context) -> EvaluationSet:
    """Return the outcomes, if the model's predictions estimate their mean."""
    if context.target is None and context.holdout is None:
        raise _MethodNotApplicable("there are no outcomes")
    try:
        outcomes = create_evaluation_set(select_known_outcomes(context).context)
    except ValueError as error:
        raise _MethodNotApplicable("the outcomes do not match the model's outputs") from error
    if outcomes.classes is not None and not outcomes.has_probabilities:
        raise _MethodNotApplicable("the model gives no probabilities")
    if outcomes.task and outcomes.task.name in ("quantile", "ranking", "survival"):
        raise _MethodNotApplicable("the predictions do not estimate the outcomes' mean")
    return outcomes


def _compute_shapley_squares(analysis: Analysis, row_indices: Ints, features: Ints) -> Floats:
    """Return the squared change in the prediction without each contribution (rows × features)."""
    outputs, shapley = analysis.context.model.outputs, analysis.shapley_values
    values = shapley.expand_outputs(shapley.values)[np.ix_(row_indices, features)]
    scores = shapley.expand_outputs(shapley.prediction)[row_indices]
    responses = analysis.explained.responses[row_indices]
    if outputs.has_identity_link or _select_scale(analysis.context) == "score":
        effects = values
    elif outputs.is_response_recoverable and outputs.link.inverse_link is not None:
        reduced_scores = (scores[:, np.newaxis] - values).reshape(-1, len(outputs))
        reduced = outputs.compute_responses(reduced_scores)
        effects = responses[:, np.newaxis] - reduced.reshape(values.shape)
    else:  # the scores alone do not give the response, so the link is interpolated from the rows
        effects = np.empty(values.shape)
        for k in range(len(outputs)):
            link_points = np.sort(scores[:, k]), np.sort(responses[:, k])
            reduced = np.interp(scores[:, [k]] - values[..., k], *link_points)
            effects[..., k] = np.interp(scores[:, [k]], *link_points) - reduced
    return np.asarray(effects**2 @ _compute_output_weights(analysis))


def _select_scale(context: Context) -> Scale:
    """Return "score" for hard class labels, a step function that each method sizes differently."""
    is_label = get_target_classes(context) is not None and not context.model.outputs.is_probability
    return "score" if is_label else "response"


def _compute_output_weights(analysis: Analysis) -> Floats:
    """Return a weight for each output's squares. Classes share a unit, and targets do not."""
    context = analysis.sampled.context
    if context.model.outputs.is_probability:
        return np.ones(len(context.model.outputs))
    return 1 / compute_prediction_std(context, _select_scale(context)) ** 2


def _average_rows(squares: Floats) -> MeanSquares:
    stderr = squares.std(axis=0) / np.sqrt(max(len(squares) - 1, 1))
    return MeanSquares(squares.mean(axis=0), stderr)
