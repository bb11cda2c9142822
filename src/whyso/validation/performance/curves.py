"""The ROC curve, lift by score band, and the rates of declines and outcomes over cutoffs."""

from __future__ import annotations

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Floats, sum_by_group
from whyso.decisions.decision import Decision
from whyso.evaluation.group_levels import get_outcome_totals
from whyso.evaluation.metrics.samples import OutputSample
from whyso.stats.bands import assign_bands, compute_band_edges
from whyso.stats.metrics import compute_mean
from whyso.stats.ranking import round_predictions

MAX_ROC_POINTS = 400
CUTOFF_BAND_COUNT = 20


def compute_roc(sample: OutputSample) -> pd.DataFrame:
    """Return up to about `MAX_ROC_POINTS` points of a class's ROC curve, from (0, 0) to (1, 1)."""
    ranks = sample.predicted_ranks
    thresholds = np.empty(ranks.max() + 1)
    thresholds[ranks] = sample.predicted
    rates = []
    for mask in (1 - sample.observed, sample.observed):
        totals = np.append(0, np.cumsum(sum_by_group(ranks, sample.weights * mask)[::-1]))
        rates.append(totals / (totals[-1] or np.nan))
    steps = np.floor(np.nansum(rates, axis=0) * MAX_ROC_POINTS / 2)
    is_kept = np.diff(steps, prepend=-1) > 0
    is_kept[:-1] |= np.diff(steps) > 1  # the start of a long, straight stretch of tied scores
    is_kept[-1] = True
    return pd.DataFrame(
        {
            "threshold": np.append(np.inf, thresholds[::-1])[is_kept],
            "false_positive_rate": rates[0][is_kept],
            "true_positive_rate": rates[1][is_kept],
        }
    )


def compute_lift(sample: OutputSample, edges: Floats, sign: int) -> pd.DataFrame:
    """Return each band's outcome rate and lift, from the highest band, or if `sign` < 0 the lowest.

    Lift and the share of outcomes are NaN if an outcome is negative, or all are 0.
    """
    bands, count = assign_bands(sample.predicted / sample.exposure, edges), len(edges) + 1
    outcomes, exposure = get_outcome_totals(sample)
    totals, exposures = (
        sum_by_group(bands, sample.weights * v, count) for v in (outcomes, exposure)
    )
    total = totals.sum() if outcomes.min() >= 0 else np.nan
    frame = pd.DataFrame({"band": np.arange(1, count + 1), "share": exposures / exposures.sum()})
    with np.errstate(divide="ignore", invalid="ignore"):
        frame["observed"], captured = totals / exposures, pd.Series(totals / total)
    frame["lift"] = captured / frame["share"]
    frame = frame.iloc[::-sign].copy()
    frame["cumulative_share"] = frame["share"].cumsum()
    frame["captured_share"] = captured.iloc[::-sign].cumsum()
    frame["cumulative_lift"] = frame["captured_share"] / frame["cumulative_share"]
    return frame.reset_index(drop=True)


def select_cutoffs(rule: Decision, sample: OutputSample) -> list[float]:
    """Return round cutoffs near every 5th percentile of the predictions that `rule` reads."""
    predictions = rule.select_predictions(sample.eval_set.predictions.responses)
    edges = compute_band_edges(predictions, sample.weights, CUTOFF_BAND_COUNT)
    gaps = np.gradient(edges) if len(edges) > 1 else np.abs(edges) / 10 + np.finfo(float).tiny
    # Two significant digits, or as many as keep a cutoff apart from its neighbours.
    units = np.minimum(gaps, np.where(edges == 0, gaps, np.abs(edges) / 10))
    decimals = -np.floor(np.log10(units)).astype(int)
    return sorted(
        {round(edge, n) for edge, n in zip(edges.tolist(), decimals.tolist(), strict=True)}
    )


def classify_without_rescoring(rule: Decision, sample: OutputSample) -> Bools:
    """Return the declined rows, without asking the estimator about those at the cutoff."""
    predictions = rule.select_predictions(sample.eval_set.predictions.responses)
    excess = round_predictions(predictions) - round_predictions(np.array(rule.threshold))
    return np.asarray(rule.sign * excess >= 0)


def summarize_declines(sample: OutputSample, is_declined: Bools) -> dict[str, float]:
    """Return the decline rate, and the outcomes among the approved and the declined rows."""
    outcomes, exposure = get_outcome_totals(sample)
    weights, is_approved = sample.weights, ~is_declined

    def compute_ratio(numerators: Floats, denominators: Floats) -> float:
        return compute_mean(numerators, weights) / (compute_mean(denominators, weights) or np.nan)

    counted = outcomes if outcomes.min() >= 0 else np.full(len(outcomes), np.nan)
    rates = {
        "decline_rate": float((weights * is_declined).sum()),
        "approved_outcome_rate": compute_ratio(outcomes * is_approved, exposure * is_approved),
        "declined_outcome_rate": compute_ratio(outcomes * is_declined, exposure * is_declined),
        "captured_share": compute_ratio(counted * is_declined, counted),
    }
    if sample.eval_set.classes is not None:
        rates["false_decline_rate"] = compute_ratio((1 - outcomes) * is_declined, 1 - outcomes)
    return rates
