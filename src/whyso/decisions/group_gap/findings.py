"""Sentences on a `GroupGap`, which its repr and the report share.

`names` holds every group's display name, `base` is the baseline's index, and `codes` are the
indices of the groups to describe.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from whyso.data.arrays import Floats
from whyso.decisions.group_gap.groups import Rates
from whyso.text.format import join_words

CUSTOMARY_RATIO = 0.8
# One normal feature with an association of 0.3, which makes it a proxy, has about this AUC.
MIN_PROXY_AUC = 0.67
MIN_PROXY_AUC_LOW = 0.55
MAX_NAMED_GROUPS = 4
CAVEAT = "A gap describes the model and these rows. It shows neither a cause nor unfairness."
PROBABILITY_NOTE = (
    "Groups are known only as probabilities, so every figure is an estimate, by regression, which "
    "may overstate a gap. Each interval also covers the probability-weighted estimate, which "
    "usually understates it."
)
HIDDEN_PROXY_NOTE = "Probabilities in place of labels can hide a proxy, so none is ruled out."


def format_ratio(ratio: float) -> str:
    """Return two decimals, or as many as keep a ratio on its side of `CUSTOMARY_RATIO`."""
    if not np.isfinite(ratio):
        return "unknown"
    is_below = round(ratio, 12) < CUSTOMARY_RATIO
    texts = (f"{ratio:.{decimal_count}f}" for decimal_count in range(2, 14))
    return next(text for text in texts if (float(text) < CUSTOMARY_RATIO) == is_below)


def format_ratio_interval(low: float, high: float) -> str:
    return f"{format_ratio(low)} to {format_ratio(high)}" if np.isfinite(low + high) else "unknown"


def describe_impact(
    rates: Rates | None, names: Sequence[str], base: int, codes: Sequence[int]
) -> list[str]:
    """Return sentences on the adverse impact ratios `rates`; none without any."""
    if rates is None or not codes:
        return []
    baseline, ratios, low, high = names[base], rates.values, rates.low, rates.high
    if np.isnan(ratios[base]):
        return [f"No row of {baseline} is approved, so there is no adverse impact ratio."]

    def list_groups(selected: Sequence[int]) -> str:
        ordered = sorted(selected, key=lambda k: np.nan_to_num(ratios[k], nan=np.inf))
        texts = [f"{names[k]} ({format_ratio(ratios[k])})" for k in ordered]
        return join_words(texts, MAX_NAMED_GROUPS)

    subject, sentences = f"The adverse impact ratio against {baseline}", []
    if below := [k for k in codes if high[k] < CUSTOMARY_RATIO]:
        sentences.append(f"{subject} is below the customary 0.8 for {list_groups(below)}.")
    elif above := [k for k in codes if low[k] >= CUSTOMARY_RATIO]:
        sentences.append(f"{subject} is above the customary 0.8 for {list_groups(above)}.")
    if undecided := [k for k in codes if k not in below and not low[k] >= CUSTOMARY_RATIO]:
        subject = "It" if sentences else subject
        sentences.append(
            f"{subject} may be on either side of 0.8 for {list_groups(undecided)}, given its 95% "
            "interval."
        )
    if favoured := [k for k in codes if ratios[k] > 1 / CUSTOMARY_RATIO and low[k] > 1]:
        listed = join_words([names[k] for k in favoured], MAX_NAMED_GROUPS)
        sentences.append(f"{baseline} itself is approved at under 0.8 of the rate of {listed}.")
    return sentences


def describe_weighted_impact(
    ratios: Floats | None, names: Sequence[str], codes: Sequence[int]
) -> list[str]:
    """Return a sentence on the probability-weighted impact `ratios`; none without any."""
    if ratios is None or not np.isfinite(ratios).any():
        return []
    ordered = sorted(codes, key=lambda k: np.nan_to_num(ratios[k], nan=np.inf))
    texts = [f"{format_ratio(ratios[k])} for {names[k]}" for k in ordered]
    return [f"Weighted by probability, the ratio is {join_words(texts, MAX_NAMED_GROUPS)}."]


def describe_proxies(
    labels: Sequence[str],
    areas: Rates | None,
    names: Sequence[str],
    base: int,
    codes: Sequence[int],
    is_input: bool,
    has_probabilities: bool,
) -> list[str]:
    """Return sentences on the proxies `labels`, and on the features' joint AUC `areas`.

    `is_input` is whether the model takes the group itself, which `areas` leave out.
    """
    measured = [] if areas is None else [k for k in codes if np.isfinite(areas.values[k])]
    joint, is_joint_proxy = "The features were not tested together.", False
    if areas is not None and measured:
        code = max(measured, key=lambda k: areas.low[k])
        value, low, high = areas.values[code], areas.low[code], areas.high[code]
        min_low = 0.5 if has_probabilities else MIN_PROXY_AUC_LOW  # its interval spans estimators
        is_joint_proxy = value >= MIN_PROXY_AUC and low >= min_low
        joint = (
            f"Together the {'other ' * is_input}features tell {names[code]} from {names[base]} "
            f"with a held-out AUC of {value:.2f} (95% interval {low:.2f} to {high:.2f}), where 0.5 "
            "is chance."
        )
    scope = ", each for at least one group" * (len(codes) > 1)
    if has_probabilities:
        verdicts = ["The features may be a proxy together."] * bool(is_joint_proxy)
        verdicts = [f"Possible proxies{scope}: {join_words(labels)}."] if labels else verdicts
        return [*verdicts, joint, HIDDEN_PROXY_NOTE]
    if labels:
        return [f"Proxies{scope}: {join_words(labels)}.", joint]
    if is_joint_proxy:
        return ["The features are a proxy together, though none is alone.", joint]
    return ["No one feature is a proxy.", joint]
