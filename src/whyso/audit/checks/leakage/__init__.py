"""Target leakage: a feature that records the outcome makes any model look good.

The search reads the data alone, so it finds a leak that the model has not used yet. An identifier,
which lets a model memorise outcomes, is flagged only if the model uses it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.checks.leakage.sample import (
    MIN_CLASS_ROWS,
    MIN_ROWS,
    Sample,
    iter_samples,
    select_searched_columns,
)
from whyso.audit.checks.leakage.screening import (
    compute_explained_variance,
    screen_columns,
    screen_pairs,
)
from whyso.audit.checks.leakage.verdict import Verdict, evaluate_columns
from whyso.audit.finding import CheckNotApplicable, Finding
from whyso.audit.phrases import quote_column
from whyso.data.arrays import Ints
from whyso.diagnostics.identifiers import affects_predictions
from whyso.evaluation.entities import get_identifier_detector
from whyso.models.context import Context
from whyso.text.format import format_value

MAX_IDENTIFIER_FINDINGS = 20
# The best of many pairs can separate a small class without any leak. So a pair is a leak only if
# its accuracy's interval starts within this margin of the threshold.
PAIR_MARGIN = 0.02
# One column that the model uses warns if its 1 - R² is within this multiple of 1 - `max_r2`: a
# noisy copy of the outcome is likelier than so strong a predictor.
SINGLE_COLUMN_RESIDUAL_RATIO = 2.5

_NO_LEAK = (
    " gives the outcome away, alone or with one other. Still make sure that each is known at the "
    "time of prediction, starting with {feature}, which is the most predictive alone."
)
_LEAK_ADVICE = " is recorded after the outcome, or computed from it, drop that column and refit."
_FOLLOWS = "{subject} follows {outcome} almost exactly (R² {score:number})"
_SEPARATES = (
    "{subject} tells the rows where {outcome} is {label} from the rest {score:percent} of the time"
)
_RULE_RECALL = (
    "{subject} picks out {score:percent} of the rows where {outcome} is {label}, and almost no "
    "others"
)
_IDENTIFIER = (
    "The model uses {feature}, which looks like an identifier. That lets it memorise outcomes, "
    "which is no help for a new customer. Drop that column, refit, and judge the model on "
    "customers that it never saw."
)
_TOO_FEW_ROWS = (
    "There is too little to search for leaks: that takes a column that varies, and "
    "{min_class_rows} rows in each of two classes or {min_rows} with varied outcomes."
)


def check_leakage(analysis: Analysis, thresholds: Thresholds) -> list[Finding]:
    context = analysis.context
    columns = select_searched_columns(context)
    identifiers = list(islice(_find_used_identifiers(context, columns), MAX_IDENTIFIER_FINDINGS))
    try:
        findings = _search_for_leaks(context, columns, thresholds)
    except CheckNotApplicable as error:
        findings = [error.finding]
    return [finding for finding in findings if finding.is_raised or not identifiers] + identifiers


def _find_used_identifiers(context: Context, columns: Ints) -> Iterator[Finding]:
    """Yield a warning for each identifier among `columns` that moves the predictions."""
    detector = get_identifier_detector(context)
    for index in np.intersect1d(columns, context.model.get_used_columns()).tolist():
        if detector.is_identifier(index) and affects_predictions(context, index):
            yield Finding(
                "warn",
                _IDENTIFIER,
                (context.reference.names[index],),
                "distinct values",
                float(detector.get_profile(index).distinct_count),
                details={"cause": "identifier"},
                code="identifier",
                parameters={"feature": quote_column(context, index)},
            )


def _search_for_leaks(context: Context, columns: Ints, thresholds: Thresholds) -> list[Finding]:
    """Return a finding for each leaking column, or else one that passes."""
    findings: dict[int, Finding] = {}
    evaluated: list[tuple[Sample, Verdict]] = []
    is_used = np.isin(columns, context.model.get_used_columns())  # an exposure is not
    single_r2 = max(1 - SINGLE_COLUMN_RESIDUAL_RATIO * (1 - thresholds["max_r2"]), 0.5)
    single_r2 = min(single_r2, thresholds["max_r2"])
    for sample in iter_samples(context, columns):
        verdicts = [evaluate_columns(sample, (j,), thresholds) for j in screen_columns(sample)]
        if sample.classes is None:
            verdicts = [
                replace(v, threshold=single_r2) if is_used[v.columns[0]] and not v.is_leak else v
                for v in verdicts
            ]
        leaking_columns = {verdict.columns[0] for verdict in verdicts if verdict.is_leak}
        pairs = screen_pairs(sample, leaking_columns)
        verdicts += [evaluate_columns(sample, pair, thresholds) for pair in pairs]
        evaluated += [(sample, verdict) for verdict in verdicts]
        for index, leaks in _group_leaks(sample, verdicts).items():
            involved = list(dict.fromkeys([index, *(j for leak in leaks for j in leak.columns)]))
            finding = _create_leak_finding(context, columns[involved], sample, leaks[0], thresholds)
            if index not in findings or findings[index].code == "separable" != finding.code:
                findings[index] = finding
    if not evaluated:
        raise CheckNotApplicable(
            "too_few_rows", _TOO_FEW_ROWS, min_class_rows=MIN_CLASS_ROWS, min_rows=MIN_ROWS
        )
    sample, best = max(evaluated, key=lambda pair: pair[1].score)
    singles = [
        verdict for other, verdict in evaluated if other is sample and len(verdict.columns) == 1
    ]
    strongest = max(singles, key=lambda verdict: verdict.score).columns[0]
    is_capped = len(columns) < len(context.reference.names)
    passed = Finding(
        "pass",
        ("None of the {columns:,} columns searched" if is_capped else "No feature") + _NO_LEAK,
        measure=f"best {_describe_metric(sample, best)}",
        figure=best.score,
        interval=best.interval,
        threshold=best.threshold,
        details={
            "strongest": [sample.rows.names[j] for j in best.columns],
            "rows": len(sample),
            "columns": len(columns),
        },
        code="no_leak",
        parameters={"columns": len(columns), "feature": quote_column(context, columns[strongest])},
    )
    return list(findings.values()) or [passed]


def _group_leaks(sample: Sample, verdicts: list[Verdict]) -> dict[int, list[Verdict]]:
    """Return the leaks by column, simplest first. A pair's goes to its more predictive column."""
    leaks = [verdict for verdict in verdicts if verdict.is_leak]
    leaks.sort(key=lambda leak: (len(leak.columns), leak.kind != "whole", -leak.score))
    grouped: dict[int, list[Verdict]] = {}
    for leak in leaks:
        index = max(
            leak.columns, key=lambda j: (j in grouped, compute_explained_variance(sample, j))
        )
        grouped.setdefault(index, []).append(leak)
    return grouped


def _create_leak_finding(
    context: Context, column_indices: Ints, sample: Sample, leak: Verdict, thresholds: Thresholds
) -> Finding:
    """Return the finding for a leaking column, which its partners follow in `column_indices`."""
    feature, *partners = (quote_column(context, index) for index in column_indices)
    opening = "Beside {partner}" + " (and likewise {others})" * (len(partners) > 1) + ", "
    if sample.classes is None:
        evidence = "where it is filled in, " * (leak.kind == "filled") + _FOLLOWS
    else:
        evidence = _SEPARATES if leak.kind == "whole" else _RULE_RECALL
    is_pair = len(leak.columns) > 1 and sample.classes is not None and leak.kind == "whole"
    is_uncertain = is_pair and leak.interval[0] < leak.threshold - PAIR_MARGIN
    is_noisy = sample.classes is None and leak.score < thresholds["max_r2"]
    claim = "may give" if is_uncertain or is_noisy else "gives"
    return Finding(
        "warn"
        if is_uncertain or is_noisy or leak.row_count < thresholds["min_failing_rows"]
        else "fail",
        opening * bool(partners)
        + f"{{feature}} {claim} the outcome away: {evidence}. "
        + "So few rows can be told apart without any leak. " * is_uncertain
        + f"If {'either' if partners else 'it'}{_LEAK_ADVICE}",
        tuple(reference.name for reference in (feature, *partners)),
        _describe_metric(sample, leak),
        leak.score,
        leak.interval,
        leak.threshold,
        {"cause": leak.kind, "target": sample.target, "class": leak.label, "rows": len(sample)},
        code="separable" if is_uncertain else "leak",
        parameters={
            "feature": feature,
            "partner": partners[0] if partners else None,
            "others": partners[1:],
            "subject": "it" if len(leak.columns) == 1 else "the pair",
            "outcome": context.target_labels.get(sample.target, "the outcome"),
            "label": None if sample.classes is None else format_value(leak.label),
            "score": leak.score,
        },
    )


def _describe_metric(sample: Sample, verdict: Verdict) -> str:
    if sample.classes is None:
        return "R², out of sample"
    if verdict.kind == "whole":
        return "balanced accuracy, out of sample"
    return "share of a class given away, out of sample"


CHECK = Check(
    "leakage",
    "Does a feature give the outcome away, alone or with one other?",
    check_leakage,
    thresholds={
        "max_accuracy": Threshold(0.98, "Balanced accuracy of one or two columns", 0.5, 1),
        "max_r2": Threshold(0.98, "R² of one or two columns", 0, 1),
        "max_rule_recall": Threshold(0.25, "Share of a class that a pure rule picks out", 0, 1),
        "rule_purity": Threshold(100, "A pure rule's share of a class over that of the rest", 1),
        "rule_false_positive_rate": Threshold(0.008, "A pure rule's share of the rest", 0, 1),
        "edge_ratio": Threshold(6, "Odds next to a rule with an edge, over those elsewhere", 1),
        "max_filled_recall": Threshold(0.1, "Share picked out by a column's being filled in", 0, 1),
        "filled_purity": Threshold(50, "That share of a class over that of the rest", 1),
        # Fewer rows can be separated without any leak, so they give a warning.
        "min_failing_rows": Threshold(100, "Rows on each side from which a leak is a failure", 0),
    },
    kind={"separable": "note"},
    affects=["cases"],
    summary={
        "separable": "In this small sample, {features} nearly determine a class.",
        "identifier": "The model uses {features}, which identifies customers or rows. Drop it, and "
        "refit.",
    },
    caveat="",
    trust_text=True,
)
