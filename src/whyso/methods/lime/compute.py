"""LIME: a surrogate model fitted to the predictions in each row's neighbourhood."""

from __future__ import annotations

from typing import Any

import numpy as np

from whyso.data.arguments import (
    is_real_number,
    resolve_top_count,
    validate_choice,
    validate_integer,
)
from whyso.data.arrays import Bools, Floats
from whyso.data.table import Table
from whyso.methods.lime.linear import MAX_VALUE_TERMS, SAMPLES_PER_TERM, LinearFitter
from whyso.methods.lime.neighbours import Neighbourhoods, NeighbourSample
from whyso.methods.lime.result import Lime
from whyso.methods.lime.tree import LocalTree, fit_tree
from whyso.methods.shapley.compute import get_row_fields
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.results.output_axis import get_unit_fields, squeeze_output_axis
from whyso.results.selection import check_scale
from whyso.runtime.progress import Progress
from whyso.stats.ranking import rank_descending

DEFAULT_TOP, DEFAULT_WIDTH = 10, 1.0
MIN_SAMPLES = 50
MIN_SAMPLES_PER_STATE = 20  # of neighbours that keep a feature, and of those that change it
MAX_DESIGN_SIZE = 2**26
_BATCH_PREDICTIONS = 2**18
_RESAMPLE_COUNT = 64
_SIGNIFICANT_Z = 3


def compute_lime(
    context: Context,
    rows: Table,
    top: int | None,
    width: float | None,
    samples: int,
    surrogate: str,
    scale: Scale,
    *,
    is_reference: bool = False,
) -> Lime:
    """Return the LIME explanations of `rows`. The options are those of `Explainer.lime`.

    `is_reference` states that `rows` are the context's reference, whose weights the result keeps.
    """
    top, width = resolve_top_count(top, DEFAULT_TOP), DEFAULT_WIDTH if width is None else width
    check_scale(scale)
    validate_choice("surrogate", surrogate, ("linear", "tree"))
    feature_count, output_count = len(context.features), len(context.model.outputs)
    samples = validate_integer("samples", samples, MIN_SAMPLES)
    _validate_sampling(width, samples, feature_count)
    sample = NeighbourSample(context, float(width), samples)
    fitter = LinearFitter(sample)

    batch_arrays, trees = [], []
    size = max(_BATCH_PREDICTIONS // (samples * max(output_count, feature_count // 100)), 1)
    with Progress("LIME", len(rows)) as progress:
        for _, batch in rows.iter_batches(size if surrogate == "linear" else 1):
            neighbourhoods = Neighbourhoods(sample, batch, scale)
            arrays, row_trees = _explain_batch(neighbourhoods, fitter, top, surrogate)
            batch_arrays.append(arrays)
            trees += [tuple(row_trees)] if row_trees else []
            progress.advance(len(batch))

    def concatenate_batches(name: str) -> Any:
        cases = np.concatenate([arrays[name] for arrays in batch_arrays])
        by_row = cases.reshape(len(rows), output_count, *cases.shape[1:])
        return squeeze_output_axis(np.moveaxis(by_row, 1, -1))

    return Lime(
        trees=tuple(trees) or None,
        surrogate=surrogate,
        top=top,
        width=float(width),
        samples=samples,
        is_probability=context.model.outputs.is_probability,
        **{name: concatenate_batches(name) for name in batch_arrays[0]},
        **get_unit_fields(context, scale),
        **get_row_fields(context, rows, is_reference),
    )


def _explain_batch(
    neighbourhoods: Neighbourhoods, fitter: LinearFitter, top: int, surrogate: str
) -> tuple[dict[str, Floats], list[LocalTree]]:
    """Return a `Lime`'s arrays by name, and any trees. The first axis is (row, output) pairs."""
    context, row_predictions = neighbourhoods.sample.context, neighbourhoods.row_predictions
    predictions = neighbourhoods.predictions.swapaxes(1, 2).reshape(row_predictions.size, -1)
    fit = fitter.fit(predictions)
    significance = np.abs(fit.values) - _SIGNIFICANT_Z * fit.stderr
    significance = significance.reshape(*row_predictions.shape, -1).swapaxes(1, 2)
    used = neighbourhoods.find_used_features(significance).swapaxes(1, 2).reshape(fit.values.shape)
    values, stderr = np.where(used, fit.values, 0.0), fit.stderr
    selected, trees = used & _mark_largest(values, top), []
    if surrogate == "linear":
        rng = context.create_rng("lime redraws")
        resampled = values + rng.normal(size=(_RESAMPLE_COUNT, 1, values.shape[1])) * stderr * used
        resampled *= _mark_largest(resampled, top)
        # A feature that was never seen to be used keeps its error: a rare effect may be missed.
        values, stderr = np.where(selected, values, 0.0), np.where(used & ~selected, 0.0, stderr)
        # Near the `top` cutoff, another sample may select a feature that this one dropped.
        flipped = ((resampled != 0) != selected) & used
        stderr = np.sqrt(stderr**2 + np.mean(flipped * (resampled - values) ** 2, axis=0))
        base, fidelity = fit.base, fitter.compute_fidelity(predictions, fit, selected)
    else:
        table, cases = neighbourhoods.create_table(0), zip(predictions, selected, strict=True)
        fits = [fit_tree(context, table, *case, fitter) for case in cases]
        trees = [tree_fit.tree for tree_fit in fits]
        _, values, resampled, base, fidelity = map(np.array, zip(*fits, strict=True))
        resampled = resampled.swapaxes(0, 1)
        stderr = np.sqrt(np.mean((resampled - values) ** 2, axis=0))
    counts = np.count_nonzero(values, axis=1)
    stable = ((values != 0) & (np.sign(resampled) == np.sign(values))).mean(axis=0).sum(axis=1)
    return {
        "values": values,
        "stderr": stderr,
        "base": base,
        "prediction": row_predictions.ravel(),
        "fidelity": fidelity,
        "stability": np.where(counts > 0, stable / np.maximum(counts, 1), 1.0),
    }, trees


def _mark_largest(values: Floats, top: int) -> Bools:
    """Return a mask of the `top` largest magnitudes along the last axis. Ties go to the first."""
    magnitudes = np.abs(values)
    magnitudes /= magnitudes.max(axis=-1, keepdims=True) + np.finfo(float).tiny
    mask = np.zeros(values.shape, bool)
    np.put_along_axis(mask, rank_descending(magnitudes, 1e-12)[..., :top], True, axis=-1)
    return mask


def _validate_sampling(width: float, samples: int, feature_count: int) -> None:
    if not is_real_number(width) or not 0 < width < np.inf:
        raise ValueError(
            f"`width` is {width!r}. Pass a number above 0: the odds that a neighbour changes each "
            "feature."
        )
    minimum = MIN_SAMPLES_PER_STATE * (1 + width) / min(width, 1)
    if samples < (minimum := max(SAMPLES_PER_TERM * feature_count, minimum)):
        raise ValueError(
            f"`samples` is {samples:,}, too few for {feature_count:,} features at `width` "
            f"{width:g}. Pass at least {np.ceil(minimum):,.0f}, bring `width` nearer to 1, or "
            "merge features with `groups`."
        )
    if samples > (maximum := MAX_DESIGN_SIZE // (feature_count + MAX_VALUE_TERMS)):
        raise ValueError(
            f"`samples` is {samples:,}, and with {feature_count:,} features the limit is "
            f"{maximum:,}. Pass fewer, or merge features with `groups`."
        )
