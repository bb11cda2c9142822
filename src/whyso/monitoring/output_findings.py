"""Findings on what the model returns: its scores, declines and reasons, and their outcomes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr, ndtri

from whyso.audit.finding import Finding
from whyso.audit.parameters import Phrase
from whyso.evaluation.estimates import MIN_ROWS
from whyso.monitoring.comparison import Comparison
from whyso.monitoring.declines import DeclineCounter
from whyso.monitoring.input_findings import CHECK, InputReview
from whyso.monitoring.outcomes import OutcomeReview, Outcomes
from whyso.stats.bootstrap import compute_normal_interval
from whyso.stats.distribution_shift import compute_fraction_p_values
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_number, format_percent
from whyso.text.prose import format_metric, format_name

PSI_LIMITS = 0.1, 0.25  # the customary ones, for "warn" and "fail"
MIN_MEAN_SHIFT = 0.3  # in standard deviations of the reference's score
MIN_TOTAL_EFFECT = 0.1  # of the changed columns, for them to explain a change in the outputs
MIN_DECLINE_CHANGE, MIN_RELATIVE_DECLINE_CHANGE = 0.01, 0.15  # the latter, of the rarer decision
MIN_REASON_CHANGE = 0.1  # in the fraction of declined rows
FAILING_LEVEL_RATIO = 1.5
# The fraction of the benchmark's skill that is lost, for "warn" and "fail".
SKILL_LOSSES, IN_SAMPLE_SKILL_LOSSES = (0.15, 0.5), (0.5, 0.9)
MAX_NAMED_FEATURES = 3

_create_finding = partial(Finding, check=CHECK)


@dataclass(frozen=True, eq=False)
class OutputReview:
    """The outputs for the rows of `inputs`, of which at least one has a score.

    A model that fits its training rows closely spreads their scores further than any others'. So a
    change in the outputs counts only if the inputs or the mean score moved too, or if the holdout
    also shows it.
    """

    inputs: InputReview
    declines: DeclineCounter | None

    def list_findings(self) -> list[Finding]:
        return [*self._report_scores(), *self._report_declines(), *self._report_reasons()]

    @property
    def _comparison(self) -> Comparison:
        return self.inputs.comparison

    @cached_property
    def _score_significance(self) -> float:
        return self.inputs.significance / 2 / len(self._comparison.score_shift)

    @cached_property
    def _has_mean_shift(self) -> np.ndarray:
        comparison = self._comparison
        is_material = (
            np.abs(comparison.score_shift) >= MIN_MEAN_SHIFT * comparison.baseline.score_stds
        )
        return np.asarray(is_material & (comparison.test_score_mean() < self._score_significance))

    @cached_property
    def _is_corroborated(self) -> bool:
        return self.inputs.total_effect >= MIN_TOTAL_EFFECT or bool(self._has_mean_shift.any())

    def _get_labels(self, indices: list[int]) -> list[str]:
        features = self._comparison.baseline.context.features
        mask_label = self.inputs.disclosure.mask_label
        return [format_name(mask_label(features.names[j], features.labels[j])) for j in indices]

    def _report_scores(self) -> Iterator[Finding]:
        comparison, baseline = self._comparison, self._comparison.baseline
        excess = comparison.score_psi - comparison.chance_psi
        p_values = comparison.test_score_deciles(baseline.scores, baseline.size)
        is_shifted = (excess >= PSI_LIMITS[0]) & (p_values < self._score_significance)
        if is_shifted.any() and not self._is_corroborated:
            if baseline.holdout_scores is None:
                yield _create_finding(
                    "skipped",
                    "The scores are distributed unlike the reference’s (PSI {psi:.2f}), though no "
                    "column accounts for that. A model that fits its training rows closely always "
                    "gives this. Pass a holdout, or a reference that the model never saw, to tell "
                    "it from a change in how the columns relate.",
                    code="unexplained_scores",
                    parameters={"psi": float(comparison.score_psi.max())},
                )
                return
            p_values = comparison.test_score_deciles(*baseline.holdout_scores)
            is_shifted &= p_values < self._score_significance
        if not (is_raised := is_shifted | self._has_mean_shift).any():
            return
        output = int(np.where(is_raised, excess, -np.inf).argmax())
        shift, values = float(comparison.score_shift[output]), comparison.values[output]
        order = rank_descending(np.abs(values))[:MAX_NAMED_FEATURES].tolist()
        indices = [j for j in order if abs(values[j]) > 0.2 * np.abs(values).max()]
        parts = [
            f"{label} ({format_number(values[j], 2, signed=True)})"
            for j, label in zip(indices, self._get_labels(indices), strict=True)
        ]
        psi = float(comparison.score_psi[output])
        yield _create_finding(
            "fail" if is_shifted[output] and excess[output] >= PSI_LIMITS[1] else "warn",
            "The scores have shifted, with a PSI of {psi:.2f}. The mean {unit} changed by {shift}"
            + (", in which the largest parts are {parts}." if len(parts) > 1 else "")
            + (", in which the largest part is {parts}." if len(parts) == 1 else "")
            + ("" if parts else "."),
            tuple(baseline.context.features.names[j] for j in indices),
            "PSI of the score",
            psi,
            threshold=PSI_LIMITS[0],
            details={"shift": shift, "stderr": float(comparison.score_stderr[output])},
            code="score_shift",
            parameters={
                "psi": psi,
                "unit": baseline.context.model.outputs.format_units("score")[output],
                "shift": format_number(shift, 2, signed=True),
                "parts": parts,
            },
        )

    def _report_declines(self) -> Iterator[Finding]:
        if (declines := self.declines) is None:
            return
        comparison, baseline = self._comparison, self._comparison.baseline
        before, count = declines.reference_rate, comparison.scored_count
        after = float(comparison.divide_by_scored_count(comparison.totals.declined_count))

        def has_changed_from(rate: float, size: float) -> bool:
            minimum = max(MIN_DECLINE_CHANGE, MIN_RELATIVE_DECLINE_CHANGE * min(rate, 1 - rate))
            p_value = compute_fraction_p_values(rate, size, after, count)
            return abs(after - rate) >= minimum and bool(p_value < self.inputs.significance)

        if not has_changed_from(before, baseline.size):
            return
        if not self._is_corroborated:
            rate, holdout = declines.holdout_rate, baseline.holdout_scores
            if rate is None or holdout is None or not has_changed_from(rate, holdout[1]):
                return
        yield _create_finding(
            "warn",
            "{after:percent} of rows are declined, against {before:percent} in the reference.",
            measure="decline rate",
            figure=after,
            interval=compute_normal_interval(after, np.sqrt(after * (1 - after) / count), 0, 1),
            details={"before": before, "after": after},
            code="decline_rate",
            parameters={"before": before, "after": after},
        )

    def _report_reasons(self) -> Iterator[Finding]:
        if self.declines is None or self.inputs.total_effect < MIN_TOTAL_EFFECT:
            return
        old, new = self.declines.reference_reasons, self._comparison.totals.reasons
        if not (old.weight and new.weight):
            return
        p_values = compute_fraction_p_values(old.means, old.size, new.means, new.size)
        changes = np.abs(new.means - old.means) * (
            p_values < self.inputs.significance / len(p_values)
        )
        changed = [j for j in rank_descending(changes, 1e-12) if changes[j] >= MIN_REASON_CHANGE]
        if not changed:
            return
        groups, parts = self.declines.group_features(changed)[:MAX_NAMED_FEATURES], []
        for group in groups:
            subject = "the code of {labels}" if len(group) > 1 else "{labels}"
            rates = {"before": old.means[group[0]], "after": new.means[group[0]]}
            template = subject + " in {after:percent} (from {before:percent})"
            parts.append(Phrase(template, {"labels": self._get_labels(group), **rates}))
        indices = [index for group in groups for index in group]
        yield _create_finding(
            "warn",
            "Declined rows get other reasons than before. The notices now cite {parts}.",
            tuple(self._comparison.baseline.context.features.names[j] for j in indices),
            "change in the share of declines that cite it",
            float(new.means[indices[0]] - old.means[indices[0]]),
            threshold=MIN_REASON_CHANGE,
            code="reason_shift",
            parameters={"parts": parts},
        )


def list_outcome_findings(
    review: OutcomeReview, outcomes: Outcomes, scored_count: int, significance: float
) -> list[Finding]:
    """Return findings on the skill and the level of predictions for `scored_count` rows."""
    unknown = 1 - outcomes.known_count / scored_count
    caveat = Phrase("")
    if unknown >= 0.05:
        template = " {unknown:percent} of rows have no outcome yet, and may differ from the rest."
        caveat = Phrase(template, {"unknown": unknown})
    report_skill = _report_skill if review.has_benchmark else _report_no_skill
    findings = report_skill(review, outcomes, significance, caveat)
    return [*findings, *_report_level(review, outcomes, caveat)]


def _report_skill(
    review: OutcomeReview, outcomes: Outcomes, significance: float, caveat: Phrase
) -> Iterator[Finding]:
    metric, benchmark = review.skill_metric, review.benchmark
    assert benchmark is not None
    old, new = benchmark.estimates[metric.name], outcomes.estimates[metric.name]
    skill, drop = old.value - metric.chance_level, old.value - new.value
    if not (new.has_enough_rows and skill > 0):
        return
    # A small sample's own standard error is unreliable, so the benchmark's bounds it from below.
    stderr = max(new.stderr, old.stderr * np.sqrt(benchmark.row_count / outcomes.evaluated_count))
    stderr = max(np.hypot(stderr, old.stderr), np.finfo(float).eps)
    limits = IN_SAMPLE_SKILL_LOSSES if benchmark.may_be_optimistic else SKILL_LOSSES
    if drop < limits[0] * skill or ndtr(-drop / stderr) >= significance / 2:
        return
    where = "the holdout" if benchmark.sample == "holdout" else "the reference"
    yield _create_finding(
        "fail" if drop >= limits[1] * skill else "warn",
        "The model predicts worse: its {metric} is {new} on {count:count row}, against {old} on "
        f"{where}"
        + (", to which it may have been fitted." if benchmark.may_be_optimistic else ".")
        + "{caveat}",
        measure=metric.label,
        figure=new.value,
        interval=new.interval,
        threshold=old.value - limits[0] * skill,
        details={"before": old.value, "after": new.value},
        code="performance_drop",
        parameters={
            "metric": metric.label,
            "new": format_metric(new.value),
            "old": format_metric(old.value),
            "count": outcomes.evaluated_count,
            "caveat": caveat,
        },
    )


def _report_no_skill(
    review: OutcomeReview, outcomes: Outcomes, significance: float, caveat: Phrase
) -> Iterator[Finding]:
    """Yield a failure if the metric does not beat chance, and even a weak skill is ruled out."""
    metric, new = review.skill_metric, outcomes.estimates[review.skill_metric.name]
    weak_skill = (metric.chance_level + metric.max_chance) / 2
    limit = weak_skill if metric.is_rank_based else metric.min_useful
    upper_bound = new.value - ndtri(significance / 2) * new.stderr
    if new.has_enough_rows and new.interval[0] <= metric.chance_level and upper_bound < limit:
        yield _create_finding(
            "fail",
            "The model predicts no better than chance: its {metric} is {new} on {count:count row}."
            "{caveat} Check how the outcomes are coded and joined; if they are right, refit it.",
            measure=metric.label,
            figure=new.value,
            interval=new.interval,
            threshold=limit,
            code="no_skill",
            parameters={
                "metric": metric.label,
                "new": format_metric(new.value),
                "count": outcomes.evaluated_count,
                "caveat": caveat,
            },
        )


def _report_level(review: OutcomeReview, outcomes: Outcomes, caveat: Phrase) -> Iterator[Finding]:
    errors = outcomes.levels[outcomes.levels["is_error"]]
    if errors.empty or outcomes.evaluated_count < MIN_ROWS:
        return
    level = errors.loc[errors["p_value"].idxmin()]
    is_rate = review.level_kind in ("probability", "coverage")
    size = max(abs(level["observed"]), abs(level["predicted"]))
    digits = max(2 + int(np.log10(size / abs(level["difference"])) + 1), 3)  # shows the difference
    format_level = format_percent if is_rate else partial(format_number, digits=digits)
    template = {
        "probability": (
            "The observed rate of {output} is {observed}, and the model predicts {predicted}."
        ),
        "coverage": (
            "The predicted {output} covers {observed} of outcomes, and should cover {predicted}."
        ),
    }.get(
        review.level_kind,
        "Outcomes average {observed}"
        + " per unit of exposure" * review.is_per_unit
        + ", and the model predicts {predicted} ({output}).",
    )
    ratio = float(level["ratio"])
    if is_rate and level["predicted"] > 0.5:  # the rarer outcome decides, whichever is named
        ratio = float(np.float64(1 - level["observed"]) / max(1 - level["predicted"], 1e-300))
    yield _create_finding(
        "fail" if ratio >= FAILING_LEVEL_RATIO or ratio <= 1 / FAILING_LEVEL_RATIO else "warn",
        template + "{caveat} If the inputs are sound, recalibrate the model.",
        measure="observed mean",
        figure=float(level["observed"]),
        interval=(float(level["low"]), float(level["high"])),
        details={name: float(level[name]) for name in ("predicted", "observed", "ratio")},
        code="calibration_drift",
        parameters={
            "output": level["output"],
            "observed": format_level(level["observed"]),
            "predicted": format_level(level["predicted"]),
            "caveat": caveat,
        },
    )
