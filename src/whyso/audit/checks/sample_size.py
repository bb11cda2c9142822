"""The sample size at which a sample of rows reproduces the ranking of the top features."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.audit import ranking
from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.finding import Finding
from whyso.audit.parameters import Phrase
from whyso.audit.phrases import get_feature_names, quote_features
from whyso.data.arrays import Bools, Floats, Ints
from whyso.stats.agreement import find_top_features
from whyso.stats.bootstrap import draw_bootstrap_weights
from whyso.stats.sampling import compute_effective_row_count

MAX_RIVALS = 20  # the features that might take a top rank
MIN_RESAMPLES, MAX_RESAMPLES, _MAX_RESAMPLED_ROWS = 40, 200, 500_000
_BISECTION_COUNT = 24

_OPENING = "It takes about {required_rows:count row} for {confidence:percent} of samples to put "


class FeaturePairs(NamedTuple):
    """The pairs that include a top feature."""

    features: Ints  # pairs × 2, among the rivals
    is_tie: Bools
    noise: Floats  # one row's standard deviation of the lead, over the loss that misorders the pair

    def compute_risks(self, row_count: float) -> Floats:
        """Return each pair's probability of being misordered, by a normal approximation."""
        from scipy.special import ndtr

        return np.asarray(ndtr(-np.sqrt(row_count) / np.maximum(self.noise, 1e-9)))

    def find_required_rows(self, max_risk: float) -> int:
        """Return the sample size at which the summed risks, a union bound, fall to `max_risk`."""
        low, high = 0.0, 25 * float(self.noise.max()) ** 2
        for _ in range(_BISECTION_COUNT):
            middle = (low + high) / 2
            is_enough = self.compute_risks(middle).sum() <= max_risk
            low, high = (low, middle) if is_enough else (middle, high)
        return max(int(np.ceil(high)), 1)


def check_sample_size(analysis: Analysis, thresholds: Thresholds) -> Finding:
    ranking.require_ranking(analysis)
    ranking.require_rows(analysis)
    context, explained, max_risk = analysis.context, analysis.explained, thresholds["max_risk"]
    weights, rivals = explained.values.shares, analysis.importance.rank_features()[:MAX_RIVALS]
    magnitudes = analysis.compute_magnitudes(explained.values.values[:, rivals])
    pairs = _compare_pairs(magnitudes, weights, thresholds)
    required = pairs.find_required_rows(max_risk)

    rng = context.create_rng("sample size")
    resample_count = int(np.clip(_MAX_RESAMPLED_ROWS // len(weights), MIN_RESAMPLES, MAX_RESAMPLES))
    resampled = []
    for _ in range(resample_count):
        redrawn = _compare_pairs(magnitudes, draw_bootstrap_weights(weights, rng), thresholds)
        resampled.append(redrawn.find_required_rows(max_risk))
    low, high = np.quantile(resampled, [0.025, 0.975])

    available = round(compute_effective_row_count(context.weights))
    supply, remedy = "The data has {available_rows:,}", "Pass more rows"
    if np.ptp(context.weights):
        supply = "With its weights the data is worth {available_rows:,}"
    if explained.is_sampled and explained.max_rows < min(required, available):
        available = explained.max_rows
        supply, remedy = "Only {available_rows:,} were explained", "Explain more rows"
    unsettled = []
    if required > available:
        risks = pairs.compute_risks(available)
        is_risky = risks >= min(max_risk, risks.max() / 2)
        unsettled = rivals[np.unique(pairs.features[is_risky])].tolist()
        supply += f". {remedy}" + ", or do not rely on the order of {features}"
    importance, ties = analysis.relative_importance, rivals[pairs.features[pairs.is_tie]]
    ties = ties[(importance[ties] > 1e-9 * importance.max()).all(axis=1)]
    top_count = len(explained.find_top_features(ranking.TOP_RANK_COUNT))
    subject = "the top {top} features in this order" if top_count > 1 else "one feature first"
    exceptions = ", apart from near-ties ({ties:3})" if len(ties) else ""
    return Finding(
        "warn" if unsettled else "pass",
        f"{_OPENING}{subject}{exceptions}. {supply}.",
        get_feature_names(context, unsettled),
        "rows needed for a settled ranking",
        float(required),
        (float(min(np.ceil(low), required)), float(max(np.ceil(high), required))),
        float(available),
        {"rows": len(weights), "ties": [get_feature_names(context, pair) for pair in ties]},
        code="unsettled_ranking" if unsettled else "settled_ranking",
        parameters={
            "required_rows": required,
            "available_rows": available,
            "confidence": 1 - max_risk,
            "top": top_count,
            "features": quote_features(context, unsettled),
            "ties": [
                Phrase("{first} with {second}", {"first": first, "second": second})
                for first, second in (quote_features(context, pair) for pair in ties)
            ],
        },
    )


def _compare_pairs(magnitudes: Floats, weights: Floats, thresholds: Thresholds) -> FeaturePairs:
    """Return the pairs' noise.

    A clear lead is lost at 0. A near-tie may swap, but must not move by twice its tolerance.
    """
    means = weights @ magnitudes
    covariance = (magnitudes.T * weights) @ magnitudes - np.outer(means, means)
    is_top = find_top_features(means, ranking.TOP_RANK_COUNT, 0.0)[1]
    first, second = np.nonzero(np.triu(is_top | is_top[:, np.newaxis], 1))
    variances = covariance[first, first] + covariance[second, second]
    stds = np.sqrt(np.maximum(variances - 2 * covariance[first, second], 0.0))
    leads = np.abs(means[first] - means[second])
    tolerances = thresholds["tie_tolerance"] * np.maximum(means[first], means[second])
    tolerances = np.maximum(tolerances, thresholds["min_tie_tolerance"] * means.max())
    is_tie = leads < tolerances
    noise = stds / np.where(is_tie, 2 * tolerances, leads)
    return FeaturePairs(np.column_stack([first, second]), is_tie, noise)


CHECK = Check(
    "sample_size",
    "How many rows does it take before the ranking settles?",
    check_sample_size,
    thresholds={
        "max_risk": Threshold(0.05, "Probability that a sample misorders any pair", 0.001, 0.5),
        "tie_tolerance": Threshold(0.1, "Near-tie, relative to a pair's greater importance", 0, 1),
        "min_tie_tolerance": Threshold(0.01, "Near-tie, relative to the top feature", 1e-6, 1),
    },
    kind="note",
    affects=["ranking"],
    summary="There are too few rows to settle the order of {features}.",
    trust_text=True,
)
