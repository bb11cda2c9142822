"""Score bands and segments in which predictions miss the holdout's outcomes.

These are notes. With enough rows nearly every model has one, and an error that is large overall is
a defect of `model_quality`.
"""

from __future__ import annotations

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Thresholds
from whyso.audit.finding import CheckNotApplicable, Finding
from whyso.evaluation.holdout import review_holdout
from whyso.validation.performance.calibration import assess_calibration
from whyso.validation.performance.segments import WeakSegment, find_weak_segments

_PROBLEMS = {"too_low": "too low", "too_high": "too high", "overconfident": "too extreme"}
_BANDS = (
    "In {count:,} of {total:count score band}, predictions miss the held-out outcomes clearly "
    "and materially. Read the calibration table before quoting predictions in those bands."
)
_SEGMENT = (
    "Predictions are {problem} for {share:percent} of the held-out rows, a segment defined by "
    "{features}. Read the table of weak segments before relying on them there."
)


def check_weak_spots(analysis: Analysis, thresholds: Thresholds) -> list[Finding]:
    try:
        review = review_holdout(analysis.context)
        calibration = None if review.caveat else assess_calibration(review.context)
    except ValueError as error:
        message = "The holdout's outcomes cannot be used."
        raise CheckNotApplicable("unusable_outcomes", message) from error
    if calibration is None:
        raise CheckNotApplicable("no_holdout", "This takes rows that the model never saw.")
    if calibration.kind == "untested":
        raise CheckNotApplicable("no_level", "The predictions are not known to claim a level.")
    segments, errors = find_weak_segments(review.context), calibration.bands["is_error"]
    findings = [_describe_segment(analysis, segment) for segment in segments or ()]
    count, scope = int(errors.sum()), "band or segment" if segments is not None else "band"
    if count or not findings:
        finding = Finding(
            "warn" if count else "pass",
            _BANDS if count else "No {scope} is shown to miss the held-out outcomes materially.",
            measure="score bands with an error",
            figure=float(count),
            threshold=1.0,
            code="band_error" if count else "no_weak_spot",
            parameters={"count": count, "total": len(errors), "scope": f"score {scope}"},
        )
        findings.insert(0, finding)
    return findings


def _describe_segment(analysis: Analysis, segment: WeakSegment) -> Finding:
    names = tuple(dict.fromkeys(condition.column for condition in segment.conditions))
    return Finding(
        "warn",
        _SEGMENT,
        names,
        "share of rows",
        segment.share,
        threshold=0.0,
        details={"cause": segment.problem, "rule": segment.rule},
        code="weak_segment",
        parameters={
            "problem": _PROBLEMS[segment.problem],
            "share": segment.share,
            "features": list(map(analysis.quote_feature, names)),
        },
    )


CHECK = Check(
    "weak_spots",
    "Do predictions match the outcomes in every score band and segment?",
    check_weak_spots,
    kind="note",
    summary={
        "band_error": "Predictions miss the outcomes in some score bands.",
        "weak_segment": "Predictions miss the outcomes in segments defined by {features}.",
    },
    trust_text=True,
)
