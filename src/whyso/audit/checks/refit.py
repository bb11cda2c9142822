"""Whether ranks and curves survive refitting the model on disjoint parts of the data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.finding import CheckNotApplicable, Finding
from whyso.audit.parameters import ErrorText
from whyso.audit.phrases import get_feature_names, quote_column, quote_features
from whyso.audit.ranking import find_reordered, require_effects, select_leading_columns
from whyso.data.arrays import Floats, Ints
from whyso.diagnostics.sensitivity import compute_prediction_std
from whyso.evaluation.predictions import get_target_classes
from whyso.evaluation.refitting import RefitError, refit_model
from whyso.models.building import replace_model
from whyso.models.context import Context, mark_known_outcomes
from whyso.models.reference_sample import get_subsampled_context
from whyso.runtime.progress import Progress
from whyso.stats import bootstrap
from whyso.stats.agreement import compute_cosine_similarity
from whyso.stats.ranking import rank_descending
from whyso.stats.sampling import sample_row_indices
from whyso.stats.splitting import assign_strata, draw_stratified_order
from whyso.text.format import get_first_line

PART_COUNT, MIN_PART_ROWS = 4, 20
MAX_CURVES = 5
MAX_ROWS = 2000  # that the fits are compared on
RESAMPLE_COUNT = 100

_OPENING = "Refitted on {parts} separate parts of about {part_rows:,} rows, the model "
_STABLE_RANKS = (
    "reorders no top feature by a shift of over {max_shift:percent} of the leader's importance."
)
_STABLE_CURVES = (
    " The {curves:count curve} compared kept a likeness of {similarity:.2f} or more, where 1 is "
    "the same shape."
)
_UNSTABLE_RANKS = (
    "gives {feature} anywhere from {min_importance:percent} to {max_importance:percent} of all "
    "importance (places {best_rank} to {worst_rank})"
)
_RANKS_ADVICE = (
    ". The order belongs to this one fit: group features that overlap, simplify the model, or fit "
    "on more rows."
)
_UNSTABLE_CURVE = (
    "does not keep the shape of its response to {feature}. Do not read that curve as a pattern in "
    "the data: simplify the model, or fit on more rows."
)
_TOO_FEW_ROWS = (
    "Refitting on {parts} parts needs at least {min_rows} rows with outcomes, and the data has "
    "{rows:,}. Pass more."
)
_OTHER_OUTPUTS = (
    "A clone fitted on {rows:,} rows has other classes or outputs than the model. Pass the "
    "outcomes that it was fitted on, with at least {parts} rows of each class."
)


def check_refit(analysis: Analysis, thresholds: Thresholds) -> list[Finding]:
    if not analysis.refit:
        message = "Refitting takes time, so it runs only if you turn on the refit option."
        raise CheckNotApplicable("not_requested", message)
    require_effects(analysis)
    context = analysis.context
    parts = _split_rows(context)
    sample = get_subsampled_context(_drop_rare_levels(context, parts), MAX_ROWS)
    # A fifth of the usual rows for each of five fits costs as much as one explanation.
    max_rows = int(np.clip(analysis.explained.max_rows // (PART_COUNT + 1), 2, MAX_ROWS))
    fits = [Analysis(sample, max_rows)]
    with Progress("Refitting", PART_COUNT) as progress:
        for part in parts:
            fits.append(replace(fits[0], context=_fit_part(context, part, sample)))
            progress.advance(1)

    shared = {"parts": PART_COUNT, "part_rows": len(parts[0])}
    ranks = _check_ranks(fits, thresholds, shared)
    curves = list(_check_curves(analysis, fits, thresholds, shared))
    if flagged := [finding for finding in (ranks, *curves) if finding.is_raised]:
        return flagged
    similarity = min((finding.figure or 0.0 for finding in curves), default=None)
    finding = ranks.with_message(
        _OPENING + _STABLE_RANKS + _STABLE_CURVES * bool(curves),
        {**shared, "max_shift": ranks.threshold, "curves": len(curves), "similarity": similarity},
        details={**ranks.details, "least_curve_likeness": similarity},
        code="stable_refit",
    )
    return [finding]


def convert_refit_error(error: RefitError) -> CheckNotApplicable:
    """Return the reason to skip a check. An error with a cause quotes a library's message."""
    summary = "A clone of the model could not be fitted or applied."
    reason = ErrorText(str(error), summary) if error.__cause__ else str(error)
    return CheckNotApplicable("refit_error", "{reason}", reason=reason)


def _split_rows(context: Context) -> list[Ints]:
    """Return the row indices of `PART_COUNT` disjoint, stratified parts."""
    if context.target is None:
        message = "Refitting needs the outcomes of the data. Pass a target."
        raise CheckNotApplicable("no_outcomes", message)
    rows = np.flatnonzero(mark_known_outcomes(context.target, context.weights))
    if len(rows) < (min_rows := PART_COUNT * MIN_PART_ROWS):
        raise CheckNotApplicable(
            "too_few_rows", _TOO_FEW_ROWS, parts=PART_COUNT, min_rows=min_rows, rows=len(rows)
        )
    strata = assign_strata(context.target.iloc[rows, 0], get_target_classes(context) is not None)
    order = rows[draw_stratified_order(strata, context.create_rng("refit"))]
    return [np.sort(part) for part in np.array_split(order, PART_COUNT)]


def _drop_rare_levels(context: Context, parts: list[Ints]) -> Context:
    """Return the context without rows whose level some part lacks, which a clone may refuse."""
    is_known = context.weights > 0
    for index in [] if context.reference.is_sparse else context.model.input_columns:
        column = context.reference.get_column(int(index))
        if column.kind == "category":
            is_shared = np.all([np.isin(column.values, column.values[p]) for p in parts], axis=0)
            is_known &= is_shared | (is_shared.mean() < 0.5)  # a model of IDs takes new ones
    rows = np.flatnonzero(is_known if is_known.any() else context.weights)
    reference, weights = context.reference.take(rows), context.weights[rows]
    return context.replace_fields(reference=reference, weights=weights / weights.sum(), target=None)


def _fit_part(context: Context, part: Ints, sample: Context) -> Context:
    """Return `sample` with a clone of the model that is fitted on the rows `part`."""
    assert context.target is not None
    if np.ptp(weights := context.weights[part]):  # as repeated rows, which any `fit` takes
        part = part[sample_row_indices(weights, len(part), context.create_rng("refit weights"))]
    try:
        clone = refit_model(context, context.reference.take(part), context.target.iloc[part])
        refitted = replace_model(sample, clone)
        refitted.get_perturbation_predictor(refitted.reference).predict("response")
    except RefitError as error:
        raise convert_refit_error(error) from error
    except Exception as error:  # each library has its own error types
        summary = f"A clone fitted on {len(part):,} rows cannot predict the others"
        reason = ErrorText(f"{summary}: {get_first_line(error)}", f"{summary}.")
        raise CheckNotApplicable("refit_error", "{reason}", reason=reason) from error
    if refitted.model.outputs.names != context.model.outputs.names:
        raise CheckNotApplicable("other_outputs", _OTHER_OUTPUTS, rows=len(part), parts=PART_COUNT)
    return refitted


def _check_ranks(fits: list[Analysis], thresholds: Thresholds, shared: dict[str, int]) -> Finding:
    """Return the finding for the largest shift in importance between two fits."""
    context, max_shift = fits[0].context, thresholds["max_importance_shift"]
    importance = np.array([fit.relative_importance for fit in fits])
    stderr = np.array([_compute_importance_stderr(fit) for fit in fits])
    pairs = list(combinations(range(len(fits)), 2))
    pair_shifts = np.zeros((len(pairs), importance.shape[1]))
    for index, (a, b) in enumerate(pairs):
        differences = np.abs(importance[a] - importance[b])
        is_moved = find_reordered(importance[a], importance[b], thresholds["tie_tolerance"])
        is_moved &= differences > bootstrap.Z_95 * np.hypot(stderr[a], stderr[b])
        pair_shifts[index] = is_moved * differences / (importance[[a, b]].max() or 1.0)
    shifts = pair_shifts.max(axis=0)
    moved = [j for j in rank_descending(shifts) if shifts[j] > max_shift]
    worst, shift = int(shifts.argmax()), float(shifts.max())
    ranks = (importance > importance[:, [worst]]).sum(axis=1) + 1
    pair = [fits[k] for k in pairs[pair_shifts[:, worst].argmax()]]
    return Finding(
        "warn" if moved else "pass",
        _OPENING + _UNSTABLE_RANKS + "; {others} also shifted" * (len(moved) > 1) + _RANKS_ADVICE,
        get_feature_names(context, moved),
        "largest shift in importance that changes a top place, as a share of the top feature's",
        shift,
        _compute_shift_interval(pair, worst, shift) if shift else None,
        max_shift,
        {"of": "ranks", "parts": PART_COUNT, "rows": len(fits[0].shapley_values)},
        code="unstable_ranking",
        parameters={
            **shared,
            "feature": quote_features(context, [worst])[0],
            "min_importance": float(importance[:, worst].min()),
            "max_importance": float(importance[:, worst].max()),
            "best_rank": int(ranks.min()),
            "worst_rank": int(ranks.max()),
            "others": quote_features(context, moved[1:]),
        },
    )


def _compute_shift_interval(
    pair: list[Analysis], feature: int, shift: float
) -> tuple[float, float]:
    """Return the 95% interval of `shift`, over the choice of the rows that both fits explain."""
    magnitudes = np.array([fit.compute_magnitudes(fit.shapley_values.values) for fit in pair])
    weights, rng = pair[0].shapley_values.shares, pair[0].context.create_rng("refit interval")

    def compute_shift(resampled_weights: Floats) -> float:
        means = resampled_weights @ magnitudes
        importance = means / np.maximum(means.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        return float((importance[0, feature] - importance[1, feature]) / importance.max())

    draw_weights = partial(bootstrap.draw_bootstrap_weights, weights, rng)
    stderr = bootstrap.estimate_bootstrap_stderr(compute_shift, draw_weights, RESAMPLE_COUNT)
    return bootstrap.compute_normal_interval(shift, float(stderr), 0.0, 1.0)


def _compute_importance_stderr(fit: Analysis) -> Floats:
    """Return the standard error of each feature's relative importance."""
    importance = fit.importance
    if importance.stderr is None:
        return np.zeros(len(importance))
    stderr = fit.compute_magnitudes(importance.stderr[np.newaxis])[0]
    return np.asarray(stderr / (importance.sum_outputs().sum() or 1))


def _check_curves(
    analysis: Analysis, fits: list[Analysis], thresholds: Thresholds, shared: dict[str, int]
) -> Iterator[Finding]:
    """Yield a finding for each leading column, with the lowest cosine similarity of its curves."""
    context = fits[0].context
    for index in select_leading_columns(analysis, thresholds["min_importance"], MAX_CURVES):
        if not np.isfinite(context.reference.get_column(index).values).any():
            continue
        curves = [fit.get_ale(index) for fit in fits]
        weights = np.sqrt(curves[0].shares)[:, np.newaxis] / compute_prediction_std(context)
        vectors = np.array([(c.expand_outputs(c.values) * weights).ravel() for c in curves])
        norms = np.linalg.norm(vectors, axis=1)
        errors = [np.linalg.norm(c.expand_outputs(c.stderr) * weights) for c in curves]
        if not norms[0] > 3 * errors[0]:
            continue  # a curve that is all sampling error has no shape to keep
        similarities = compute_cosine_similarity(vectors[0], vectors)
        worst, similarity = int(similarities.argmin()), float(similarities.min())
        # An error rotates a curve by at most its ratio to the curve's norm, in radians.
        angle = bootstrap.Z_95 * np.hypot(*(errors[k] / (norms[k] or 1.0) for k in (0, worst)))
        low, high = np.cos(np.clip(np.arccos(similarity) + np.array([angle, -angle]), 0, np.pi))
        yield Finding(
            "warn" if similarity < thresholds["min_curve_similarity"] else "pass",
            _OPENING + _UNSTABLE_CURVE,
            (context.reference.names[index],),
            "likeness of the least like clone's curve, where 1 is the same shape",
            similarity,
            (float(min(low, similarity)), float(max(high, similarity))),
            thresholds["min_curve_similarity"],
            {"of": "curve", "parts": PART_COUNT, "rows": len(context.reference)},
            code="unstable_curve",
            parameters={**shared, "feature": quote_column(context, index)},
        )


CHECK = Check(
    "refit",
    "Do ranks and curves survive refitting the model on separate parts of the data?",
    check_refit,
    thresholds={
        "max_importance_shift": Threshold(
            0.3, "Shift in a feature's importance, relative to the top feature's", 0, 1
        ),
        # Wider than elsewhere, since each clone sees only a part of the rows.
        "tie_tolerance": Threshold(0.1, "Near-tie, relative to the top feature", 0, 1),
        "min_curve_similarity": Threshold(0.5, "Cosine similarity of two fits' curves", -1, 1),
        "min_importance": Threshold(0.1, "Share of importance from which a curve is tested", 0, 1),
    },
    kind="note",
    affects={"unstable_ranking": ["ranking", "curve"], "unstable_curve": ["curve"]},
    summary="Fitted on other rows, the model treats {features} differently.",
    caveat={"unstable_curve": "This shape does not survive refitting the model on other rows."},
    trust_text=True,
)
