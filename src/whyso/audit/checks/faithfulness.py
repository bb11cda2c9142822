"""Faithfulness, by a deletion test: resetting top features must matter more than random ones."""

from __future__ import annotations

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.finding import CheckNotApplicable, Finding, Status
from whyso.audit.parameters import Quantity
from whyso.audit.ranking import require_ranking, sample_explained_rows
from whyso.data.arrays import Bools, Floats, Ints
from whyso.stats.ranking import rank_descending
from whyso.stats.sampling import sample_systematic
from whyso.text.format import format_number

MAX_RESET_FEATURES = 3
MIN_RIVAL_IMPORTANCE = 0.05  # relative to the top feature; resetting a lesser one proves nothing
MIN_RIVALS = 3
MIN_ROWS, MAX_ROWS, REPLACEMENT_COUNT = 10, 500, 16
RESAMPLE_COUNT = 200
MAX_TIED_ADVANTAGE = 1.25  # beyond this, features do not count equally
_MAX_VALUE_COUNT = 2**23
_MAX_ADVANTAGE = 100

_UNDECIDED = (
    "With {rows:,} rows it is unclear whether the top features move a prediction more than random "
    "ones. Explain more rows."
)
_COMPARISON = " as far as resetting {reset:count leading feature} at random"
_CONCLUSIONS = {
    "unfaithful": ". The model's features act together, so do not present a few of them as the "
    "reasons for a prediction: group them, or use a simpler model.",
    "faithful": ", so on average the top reasons matter more than the rest.",
    "features_tie": ", as expected where features count about equally.",
}


def check_faithfulness(analysis: Analysis, thresholds: Thresholds) -> Finding:
    require_ranking(analysis)
    context, is_rival = analysis.context, _select_rivals(analysis)
    max_rows = _MAX_VALUE_COUNT // (REPLACEMENT_COUNT * len(context.reference.names))
    row_indices = sample_explained_rows(analysis, int(np.clip(max_rows, MIN_ROWS, MAX_ROWS)))
    if len(row_indices) < MIN_ROWS:
        template = "This takes at least {min_rows} explained rows. Pass more rows."
        raise CheckNotApplicable("too_few_rows", template, min_rows=MIN_ROWS)
    shapley, rng = analysis.shapley_values[row_indices], context.create_rng("faithfulness")
    values = shapley.expand_outputs(shapley.values) * analysis.output_weights
    # Each row is judged on the output that is farthest from its base, and toward that base.
    totals, rows = values.sum(axis=1), np.arange(len(row_indices))
    outputs, signs = np.abs(totals).argmax(axis=1), np.zeros(totals.shape)
    signs[rows, outputs] = np.sign(totals[rows, outputs])
    contributions = np.einsum("rfk,rk->rf", values, signs)

    reset_count = int(np.clip(is_rival.sum() // 3, 1, MAX_RESET_FEATURES))
    repeated = rows.repeat(REPLACEMENT_COUNT)
    replacement_indices = rng.permutation(sample_systematic(context.weights, len(repeated), rng))
    predictor = context.get_perturbation_predictor(shapley.rows)
    replacements = context.get_perturbation_predictor(context.reference.take(replacement_indices))

    def reset_features(is_reset: Bools) -> Floats:
        """Return each row's movement toward the base: measured, and by its values (2 × rows)."""
        keep_mask = ~is_reset[:, context.features.column_to_feature]
        changes = predictor.predict("score")[repeated] - predictor.predict_masked(
            repeated, replacements, np.arange(len(repeated)), keep_mask, "score"
        )
        measured = (changes * analysis.output_weights * signs[repeated]).sum(axis=1)
        expected = (contributions[repeated] * is_reset).sum(axis=1)
        return np.reshape([measured, expected], (2, -1, REPLACEMENT_COUNT)).mean(axis=2)

    top_moves, _ = reset_features(_mask_largest(contributions, reset_count)[repeated])
    random_keys = rng.random((len(repeated), len(is_rival))) + is_rival
    random_moves, expected_moves = reset_features(_mask_largest(random_keys, reset_count))
    resamples = rng.integers(len(rows), size=(RESAMPLE_COUNT, len(rows)))
    advantage = float(_compute_advantage(top_moves, random_moves, rows))
    resampled = _compute_advantage(top_moves, random_moves, resamples)
    low, high = np.quantile(resampled, [0.025, 0.975]).tolist()

    # Where the top features only tie with the rest, resets that match their values are no fault.
    expected_top = np.sort(contributions, axis=1)[:, -reset_count:].sum(axis=1).mean()
    means = [top_moves.mean(), random_moves.mean()], [expected_top, expected_moves.mean()]
    is_tie = advantage < MAX_TIED_ADVANTAGE and np.allclose(*means, thresholds["tie_tolerance"], 0)
    min_advantage = thresholds["min_advantage"]
    status: Status = "pass"
    code = "faithful" if advantage >= min_advantage else "features_tie"
    if high < min_advantage and not is_tie:
        status, code = "warn" if high > thresholds["fail_advantage"] else "fail", "unfaithful"
    elif advantage < min_advantage and not is_tie:
        raise CheckNotApplicable("undecided", _UNDECIDED, rows=len(rows))
    text = f"over {_MAX_ADVANTAGE}" if advantage >= _MAX_ADVANTAGE else format_number(advantage, 2)
    subject = "top feature" if reset_count == 1 else "top {reset} features"
    extent = "about" if text == "1" else "only " * (status != "pass") + "{advantage} times"
    return Finding(
        status,
        f"Resetting a row's {subject} moves its prediction {extent}{_COMPARISON}"
        + _CONCLUSIONS[code],
        measure=f"movement from the top features over that from random ones, on {len(rows):,} rows",
        figure=advantage,
        interval=(low, high),
        threshold=min_advantage,
        details={"reset": reset_count, "rows": len(rows)},
        code=code,
        parameters={"reset": reset_count, "advantage": Quantity(text, advantage)},
    )


def _select_rivals(analysis: Analysis) -> Bools:
    """Return a mask of the features that random resets draw from: the important ones."""
    importance = analysis.relative_importance
    rival_count = int(np.sum(importance >= MIN_RIVAL_IMPORTANCE * importance.max()))
    rival_count = min(max(rival_count, MIN_RIVALS), len(importance))
    return _mask_largest(importance[np.newaxis], rival_count)[0]


def _mask_largest(values: Floats, top_count: int) -> Bools:
    """Return a mask of the `top_count` largest values in each row."""
    mask = np.zeros(values.shape, bool)
    np.put_along_axis(mask, rank_descending(values)[:, :top_count], True, axis=1)
    return mask


def _compute_advantage(top_moves: Floats, random_moves: Floats, row_indices: Ints) -> Floats:
    """Return the ratio of the two means. It is capped, since random features may move nothing."""
    top, baseline = top_moves[row_indices].mean(axis=-1), random_moves[row_indices].mean(axis=-1)
    floor = np.abs(top) / _MAX_ADVANTAGE + np.finfo(float).tiny
    return np.asarray(top / np.maximum(baseline, floor))


CHECK = Check(
    "faithfulness",
    "Does resetting a row's top features move its prediction more than resetting random ones?",
    check_faithfulness,
    thresholds={
        "min_advantage": Threshold(
            1.25, "Movement from top features over that from random ones", 0
        ),
        "fail_advantage": Threshold(1.0, "That ratio, at which a warning becomes a failure", 0),
        "tie_tolerance": Threshold(0.25, "Relative error of resets where features tie", 0, 1),
    },
    kind="note",
    affects=["explanation"],
    summary="A few top features do not account for a single prediction.",
    caveat="This model’s features act together, so a few of them are not the whole story.",
    trust_text=True,
)
