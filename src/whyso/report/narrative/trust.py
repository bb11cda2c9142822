"""Sentences about the audit: its verdict, and the caveats that it attaches to other claims."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from whyso.audit.parameters import Redacted, render_template
from whyso.audit.result import LABELS
from whyso.report.data import CURVE_CODES, ReportData
from whyso.report.effects import Effect
from whyso.report.findings import Feature, ReportFinding, sort_features
from whyso.text.format import format_count, format_percent, format_value, join_words
from whyso.text.prose import format_count_word

CAUSALITY_CAVEAT = (
    "All of this describes the model. It does not show that changing a feature would change what "
    "happens in the world."
)
_MAX_LABELS = 4
_LABEL_VERBS = ("failed", "raised a caution", "left a note", "passed", "did not run")  # as `LABELS`
# The heading for each kind of defect that is a warning. The first that applies is used.
_HEADLINES = {
    ("leak",): "Rule out a leak before relying on this model",
    ("identifier",): "Drop the identifier before relying on this model",
    ("lost_exposure",): "Apply the exposure before relying on this model",
    ("overfitting",): "This model is overfitted: simplify it before use",
    ("level_error", "class_weights", "coverage_error", "miscalibrated", "excess_loss"): (
        "Recalibrate this model before relying on its figures"
    ),
    ("seen_rows",): "Test this model on new rows before relying on it",
    (
        "small_holdout",
        "slight_skill",
        "below_minimum",
    ): "This model is not shown to predict well enough",
}
_TIMING_ADVICE = (
    "Before signing, confirm that each main feature is known when the decision is made. The data "
    "cannot show that."
)
_OVERLAP_CODES = ("collinear", "weighted_sum")
_ROWS_CODE = "rows_against_expectation"  # single rows break an expectation that the curve meets


def describe_tally(data: ReportData) -> str:
    """Return sentences that count the checks by status, those left out, and changed thresholds."""
    audit, counts = data.audit, Counter(data.audit.labels.values())
    pairs = zip(LABELS, _LABEL_VERBS, strict=True)
    parts = [f"{format_count_word(counts[s])} {verb}" for s, verb in pairs if counts[s]]
    text = f"Of {format_count(len(audit.questions), 'check')}, {join_words(parts)}."
    if count := len(audit.omitted_checks):
        verb = "was" if count == 1 else "were"
        text += f" Of the default checks, {format_count_word(count)} {verb} left out."
    if count := len(audit.changed_thresholds):
        subject = "threshold was" if count == 1 else "thresholds were"
        text += f" In these checks, {format_count_word(count)} {subject} changed from the default."
    return text


def describe_headline(data: ReportData) -> str:
    """Return the audit's verdict as a heading, from its most severe defect. Notes play no part."""
    audit = data.audit
    defects = _list_primary_defects(data)
    of_model = [finding for finding in defects if not finding.is_about_unused]
    if audit.find_failures("values", "explanation"):
        return "Do not rely on this explanation"
    if any(finding.status == "fail" for finding in of_model):
        return "Do not rely on this model as it stands"
    if audit.has_broken_holdout:
        return "Repair the held-out data, and test the model again"
    if data.formatter.level_error and defects and not audit.find_leaks():
        return "Do not rely on the level of these predictions"
    codes = {f.code for f in defects if not f.is_about_unused or f.code == "lost_exposure"}
    for headline_codes, headline in _HEADLINES.items():
        if codes.intersection(headline_codes):
            return headline
    if of_model:
        return "Resolve the audit’s cautions before relying on this model"
    if audit.is_untested:
        return "This model has not been tested against outcomes"
    if defects:
        return "The data has a fault that this model does not draw on"
    if audit.status == "skipped":
        return "None of the checks that were chosen could run"
    if audit.omitted_checks:
        return "The checks that were chosen found no defect"
    return "The audit found no defect"


def _list_primary_defects(data: ReportData) -> list[ReportFinding]:
    """Return the defects, without those of performance on a holdout whose columns are broken."""
    is_broken = data.audit.has_broken_holdout
    return [
        finding
        for finding in data.audit.find_flagged()
        if finding.is_defect
        and not (
            is_broken
            and finding.check == "model_quality"
            and finding.details.get("sample") != "data"
        )
    ]


def list_actions(data: ReportData) -> list[str]:
    """Return each kind of defect with what to do; with none, what was and was not ruled out."""
    audit = data.audit
    # Overfitting can cause an error of level, so it is dealt with first.
    defects = sorted(_list_primary_defects(data), key=lambda f: (f.status, f.code != "overfitting"))
    actions = _summarize_findings(data, defects)
    if audit.has_broken_holdout:
        actions.append("Until then, its performance on the held-out rows says little of the model.")
    elif audit.is_untested:
        actions.append(
            "Nothing here shows that its predictions are right. Pass held-out rows with usable "
            "outcomes, and run the report again."
        )
    if actions or audit.status != "pass":
        return actions
    passed = {finding.code: finding for finding in audit if finding.status == "pass"}
    if quality := passed.get("beats_chance"):
        level = ", and no error of level was found" * ("level" in quality.parameters)
        actions.append(f"On held-out rows the model beats chance{level}.")
    if "no_leak" in passed:
        actions.append("No column gives the outcome away outright, but a weaker leak can pass.")
    return [*filter(None, [" ".join(actions)]), _TIMING_ADVICE]


def list_concerns(data: ReportData) -> list[str]:
    """Return `list_actions`, followed by a sentence for each kind of note."""
    notes = _summarize_findings(data, [f for f in data.audit.find_flagged() if f.is_note])
    return [*list_actions(data), *(f"Note: {note}" for note in notes)]


def _summarize_findings(data: ReportData, findings: list[ReportFinding]) -> list[str]:
    """Return the summary of each kind of finding, with the features of all of that kind."""
    by_template: dict[str, list[ReportFinding]] = {}
    later_overlaps = data.audit.find_by_code(*_OVERLAP_CODES)[1:]
    for finding in findings:
        if not any(finding is overlap for overlap in later_overlaps):
            by_template.setdefault(_get_summary(data, finding), []).append(finding)
    return [_render_features(data, *item) for item in by_template.items()]


def _get_summary(data: ReportData, finding: ReportFinding) -> str:
    """Return the template that the check declares, or else one that suits the finding's code."""
    if finding.summary:
        return finding.summary
    if finding.code in ("level_error", "coverage_error") and finding.figure is not None:
        side = "high" if finding.figure > 0 else "low"
        if finding.code == "coverage_error":
            return f"The predicted quantile is too {side}. Refit the model on recent rows."
        if finding.details.get("sample") == "holdout":
            return f"The model predicts too {side} on held-out rows. Recalibrate it on recent rows."
        return f"The model predicts too {side} on its own data. Find the cause, or recalibrate it."
    if finding.code == "leak" and finding.is_about_unused:
        return "A column that the model does not use gives away the outcome. Keep it out of refits."
    if finding.code == "leak":
        return (
            "The outcome may be leaking into the model through {features}. Drop whatever is "
            "recorded after the outcome, and refit."
        )
    if finding.code == "collinear":
        names = "{features} and an unused column" if len(finding.features) == 1 else "{features}"
        if len(data.audit.find_by_code(*_OVERLAP_CODES)) > 1:
            return f"Several sets of features say much the same thing, such as {names}."
        return f"Some features say much the same thing: {names}."
    return f"The check of {finding.check} raised a finding."


def render_caveats(data: ReportData, findings: list[ReportFinding]) -> list[str]:
    """Return the distinct caveats that the findings' checks declare for them."""
    caveats = (
        _render_features(data, _get_summary(data, f) if f.caveat is None else f.caveat, [f])
        for f in findings
    )
    return list(dict.fromkeys(filter(None, caveats)))


def _render_features(data: ReportData, template: str, findings: list[ReportFinding]) -> str:
    """Return `template` with the findings' used features, without those that only assist a leak."""
    groups = (data.audit.find_leaks() if f.code == "leak" else f.used_features for f in findings)
    if features := [feature for group in groups for feature in group]:
        return render_template(template, {"features": join_labels(features)})
    is_unused = any(finding.is_about_unused for finding in findings)
    placeholder = Redacted("an unused column" if is_unused else "some features")
    return render_template(template, {"features": placeholder})


def join_labels(features: Iterable[Feature]) -> str:
    """Return the features' labels as a phrase, the most important first."""
    return join_words([f.label for f in sort_features(features)], _MAX_LABELS) or "an unused column"


def is_averaged_out(data: ReportData, feature: Feature) -> bool:
    """Return whether the feature raises some rows' predictions as much as it lowers others'."""
    effect = data.effects[feature]
    if effect is None or np.ptp(effect.changes) > data.formatter.stds[effect.output] / 2:
        return False
    return bool(data.audit.find_by_code("effect_averages_out", feature=feature))


def list_feature_caveats(data: ReportData, feature: Feature) -> list[str]:
    """Return a sentence for each flagged finding that affects the claims about one feature."""
    audit, effect, caveats = data.audit, data.effects[feature], []
    if feature in audit.find_leaks():
        caveats.append(
            "The audit suspects that this feature gives away the outcome: confirm that it is "
            "known at the time of the decision."
        )
    if audit.find_by_code("identifier", feature=feature):
        caveats.append("Drop this identifier and refit the model.")
    if correlated := audit.find_correlated(feature):
        caveats.append(
            f"It says much the same thing as {join_labels(correlated)}, so the model could as "
            "well have leaned on one as on another; read them together."
        )
    for finding in audit.find_by_code("weighted_sum", feature=feature):
        labels = join_labels(set(finding.used_features) - {feature})
        caveats.append(f"It overlaps with {labels}; read them together.")
    if effect and audit.find_by_code("extrapolation", feature=feature):
        subject = "these figures are" if effect.means is not None else "the what-if is"
        caveats.append(f"Real rows seldom differ in this feature alone, so {subject} only rough.")
    if is_averaged_out(data, feature):
        caveats.append("Its effect depends on other features, which these averages can hide.")
    if effect:
        findings = _find_direction_findings(data, feature)
        caveats += dict.fromkeys(_describe_direction_finding(data, effect, f) for f in findings)
    caveats += render_caveats(data, audit.find_by_aspect("curve", feature=feature))
    if audit.find_by_aspect("ranking", feature=feature):
        caveats.append("Its place in the ranking is not firm.")
    return caveats


def has_direction_finding(data: ReportData, effect: Effect) -> bool:
    """Return whether a finding concerns the direction of this column's curve for this output."""
    output_name = data.formatter.outputs.names[effect.output]
    return any(
        f.code != _ROWS_CODE and f.details["output"] == output_name
        for f in _find_direction_findings(data)
        if effect.grid.feature in f.features
    )


def _find_direction_findings(
    data: ReportData, feature: Feature | None = None
) -> list[ReportFinding]:
    """Return the reversals and broken expectations that give their output and their location."""
    findings = data.audit.find_by_code(*CURVE_CODES, _ROWS_CODE, feature=feature)
    return [f for f in findings if {"at", "until", "output"} <= f.details.keys()]


def _describe_direction_finding(data: ReportData, effect: Effect, finding: ReportFinding) -> str:
    if effect.grid.feature not in finding.features:
        return "The audit questions the direction of another column in this group."
    if finding.code == _ROWS_CODE:
        fraction = format_percent(finding.details["row_fraction"])
        return f"For {fraction} of rows, the response goes against what was expected."
    start, end = (
        effect.format_point(format_value(value))
        if (value := finding.details[key]) is not None
        else ("a rare value" if effect.has_levels else f"the {extreme} value")
        for key, extreme in (("at", "lowest"), ("until", "highest"))
    )
    if finding.code == "curve_against_expectation":
        return f"Between {start} and {end} the response goes against what was expected."
    output = data.formatter.outputs.names.index(finding.details["output"])
    if output == effect.output and len(effect.segments) == 2:
        return "Check that this change of direction makes sense."
    subject = "effect" if output == effect.output else data.formatter.format_noun(output)
    return f"The {subject} changes direction near {start}; check that this makes sense."
