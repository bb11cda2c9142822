"""Whether Shapley values, permutation importance, ALE and LIME rank the features alike."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.checks.agreement.effect_sizes import MeanSquares, measure_effect_sizes
from whyso.audit.finding import CheckNotApplicable, Finding
from whyso.audit.parameters import Phrase
from whyso.audit.phrases import get_feature_names, quote_features
from whyso.audit.ranking import find_reordered, require_ranking, require_rows
from whyso.data.arrays import Floats
from whyso.stats.agreement import TIE_RTOL

MAX_FEATURES = 10
MIN_Z_SCORE = 2.0  # of each method's size, for two sizes to differ

_METHOD_LABELS = {
    "Shapley": "sharing out each prediction (Shapley values)",
    "permutation": "shuffling a feature's values (permutation)",
    "ALE": "averaging small changes to a feature (ALE)",
    "LIME": "fitting simple models near single rows (LIME)",
}
_DISAGREEMENT = "One measure of importance, {method}, gives {features} far {side} weight than the "
_AGREEMENT = (
    "No measure of importance reorders the top features by giving one over {ratio:g} times the "
    "weight that another does, minor features aside. The measures are {methods}."
)
_OMISSION = "The check left out {method}, because {reason}."
_OVERLAP = "That happens when features overlap or act together, so read them as a group."
_MEMORISED = (
    "On training rows, shuffling also undoes what a model has memorised, so pass a holdout."
)
_DEFAULT_ADVICE = "Do not rest a claim about this on one method alone."
_ADVICE = {
    ("ALE", "less"): "That happens when an effect depends on other features and averages out, so "
    "look at single rows' curves.",
    ("ALE", "more"): _OVERLAP,
    ("permutation", "less"): "The model leans on such a feature without predicting better "
    "for it, so check for overfitting or for a change in the data.",
    ("permutation", "more"): _OVERLAP,
}


def check_agreement(analysis: Analysis, thresholds: Thresholds) -> Iterator[Finding]:
    require_ranking(analysis)
    require_rows(analysis)
    context, features = analysis.context, analysis.importance.rank_features()[:MAX_FEATURES]
    methods, reasons = measure_effect_sizes(analysis, features)
    omissions = [
        Phrase(_OMISSION, {"method": _METHOD_LABELS[name], "reason": reason})
        for name, reason in reasons.items()
    ]
    suffix = " {omissions:sentences}" * bool(omissions)
    if len(methods) < 2:
        template = f"There is only one way to measure importance here.{suffix}"
        raise CheckNotApplicable("one_method", template, omissions=omissions)

    names, sizes = list(methods), np.array([each.compute_root() for each in methods.values()])
    pairs = combinations(methods.values(), 2)
    differences = np.max([_compute_differences(*pair, thresholds) for pair in pairs], axis=0)
    max_difference = thresholds["max_difference"]
    measure = "largest gap between methods that changes a top place, as a share of the top feature"
    details = {
        "methods": names,
        "on_holdout": context.holdout is not None,
        "sizes": dict(zip(names, sizes.tolist(), strict=True)),
    }
    outliers: dict[tuple[str, str], list[int]] = {}
    for index in np.flatnonzero(differences[0] > max_difference).tolist():
        outliers.setdefault(_find_outlier_method(names, sizes[:, index]), []).append(index)
    for (method, side), indices in outliers.items():
        difference, low, high = differences[:, indices[differences[0, indices].argmax()]].tolist()
        advice = _ADVICE.get((method, side), _DEFAULT_ADVICE)
        if (method, side) == ("permutation", "more") and context.holdout is None:
            advice = _MEMORISED
        yield Finding(
            "warn",
            f"{_DISAGREEMENT}{'others do' if len(names) > 2 else 'other does'}. {advice}{suffix}",
            get_feature_names(context, features[indices]),
            measure,
            difference,
            (low, high),
            max_difference,
            {**details, "apart": method, "gives": side},
            code="effect_averages_out" if (method, side) == ("ALE", "less") else "methods_disagree",
            parameters={
                "method": _METHOD_LABELS[method],
                "features": quote_features(context, features[indices]),
                "side": side,
                "omissions": omissions,
            },
        )
    if not outliers:
        if "permutation" in methods and context.holdout is None:
            suffix += " Shuffling was possibly measured on training data."
        difference, low, high = differences[:, differences[0].argmax()].tolist()
        yield Finding(
            "pass",
            _AGREEMENT + suffix,
            measure=measure,
            figure=difference,
            interval=(low, high) if difference else None,
            threshold=max_difference,
            details=details,
            code="methods_agree",
            parameters={
                "ratio": thresholds["max_ratio"],
                "methods": [_METHOD_LABELS[name] for name in names],
                "omissions": omissions,
            },
        )


def _compute_differences(first: MeanSquares, second: MeanSquares, thresholds: Thresholds) -> Floats:
    """Return each feature's difference in size, with its lower and upper bound (3 × features).

    It is relative to the top feature's size, and 0 unless it clearly changes a rank.
    """
    is_known = ~np.isnan(first.mean + second.mean)
    differences = np.zeros((3, len(is_known)))
    (a, a_low, a_high), (b, b_low, b_high) = (
        [side.compute_root(z_score)[is_known] for z_score in (0, -MIN_Z_SCORE, MIN_Z_SCORE)]
        for side in (first, second)
    )
    if top_size := max(a.max(initial=0), b.max(initial=0)):
        low = np.maximum(a_low - b_high, b_low - a_high)
        high = np.maximum(a_high - b_low, b_high - a_low)
        is_material = find_reordered(a, b, TIE_RTOL) & (low > 0)
        is_material &= np.maximum(a, b) > thresholds["max_ratio"] * np.minimum(a, b)
        estimates = np.array([np.abs(a - b), np.maximum(low, 0), high])
        differences[:, is_known] = is_material * estimates / top_size
    return differences


def _find_outlier_method(names: list[str], sizes: Floats) -> tuple[str, str]:
    """Return the method farthest from the median in log size, and "more" or "less".

    Of two methods, it is not Shapley.
    """
    log_sizes = np.log(sizes + 0.1 * np.nanmax(sizes))
    deviations = log_sizes - np.nanmedian(log_sizes)
    index = len(names) - 1 - int(np.nanargmax(np.abs(deviations).round(9)[::-1]))
    return names[index], "more" if deviations[index] > 0 else "less"


CHECK = Check(
    "agreement",
    "Do different ways of measuring importance tell the same story?",
    check_agreement,
    thresholds={
        "max_difference": Threshold(
            0.25, "Difference between two methods' sizes, relative to the top feature's", 0, 1
        ),
        "max_ratio": Threshold(2.0, "Ratio between those sizes", 1),
    },
    kind="note",
    affects=["ranking", "curve"],
    summary="The importance of {features} depends on how it is measured.",
    caveat="",
    trust_text=True,
)
