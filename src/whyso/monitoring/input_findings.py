"""Findings on the input columns: faults in their feed, and shifts that move the predictions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from whyso.audit.finding import Finding, Status
from whyso.audit.parameters import Phrase
from whyso.data.table import Table
from whyso.diagnostics.input_faults import InputFault, find_input_faults
from whyso.monitoring.associations import find_lost_associations
from whyso.monitoring.comparison import Comparison
from whyso.monitoring.disclosure import Disclosure
from whyso.results.selection import get_column_label
from whyso.stats.unit_change import UnitChange
from whyso.text.format import format_value
from whyso.text.prose import format_name, quote_name

CHECK = "drift"
# Effects are in standard deviations of the reference's score. Each pair is for "warn" and "fail".
FAULT_EFFECTS, SHIFT_EFFECTS = (0.05, 0.1), (0.1, 0.5)
MIN_SHIFT_PSI = 0.02  # below it, another feature moved this one's values through an interaction
MIN_FAULT_ODDS_RATIO = 2.0  # for the rate of missing values, a special code or new levels
# Such a rate also warns if it changes by this much, in a feature of this mean absolute effect.
MIN_FAULT_FRACTION, MIN_FAULT_IMPORTANCE = 0.02, 0.1
MAX_STABLE_PSI = 0.1  # from which a column's own shift may explain a change in its associations
MIN_FAILING_REFUSALS = 0.01  # of the rows
MAX_QUOTED_VALUES = 3

_EFFECT = " That moves scores by {effect:.2f} of their standard deviation."
_RATE = "{after:percent} of rows, against {before:percent} in the reference."
_FEED = " Check how the column is fed."
_UNIT_EXAMPLES = {
    1e-6: "amounts in millions",
    1e-3: "amounts in thousands",
    1e-2: "a percentage as a fraction, or cents as whole units",
    1 / 12: "months as years, or a yearly amount as a monthly one",
    12.0: "years as months, or a monthly amount as a yearly one",
    100.0: "amounts in cents, or a fraction as a percentage",
    1e3: "thousands as single units",
}


@dataclass(frozen=True, eq=False)
class InputReview:
    """The columns of one period, or of all. `significance` is shared between the used columns."""

    comparison: Comparison
    sample: Table | None  # of the scored rows
    disclosure: Disclosure
    significance: float

    @cached_property
    def column_significance(self) -> float:
        return self.significance / max(len(self.comparison.baseline.used_columns), 1)

    @cached_property
    def changed_columns(self) -> list[int]:
        """The used columns that differ beyond chance, in descending order of PSI."""
        comparison = self.comparison
        changed = [
            index
            for index in comparison.baseline.used_columns
            if comparison.test_column(index) < self.column_significance or self._has_outliers(index)
        ]
        return sorted(changed, key=lambda index: -comparison.column_psi[index])

    @cached_property
    def total_effect(self) -> float:
        """The sum of the excess effects of the features that have a changed column."""
        features = np.unique([self._get_feature(index) for index in self.changed_columns])
        return float(self.comparison.excess_effects[features.astype(np.intp)].sum())

    def list_findings(self) -> list[Finding]:
        """Return refusals, and then the other findings in descending order of effect."""
        refused = np.flatnonzero(self.comparison.totals.refused_counts).tolist()
        findings = [*self._report_swaps(), *self._report_lost_associations()]
        shifted_features = set()
        for index in dict.fromkeys([*self.changed_columns, *self._sample_unit_changes]):
            if index in self._swapped_columns or index in refused:
                continue
            faults, is_explained = self._report_faults(index)
            findings += faults
            if not is_explained and (feature := self._get_feature(index)) not in shifted_features:
                findings += self._report_shift(index)
                shifted_features.add(feature)
        findings.sort(key=lambda finding: -finding.details["effect"])
        return [*map(self._report_refusal, refused), *findings]

    def _get_feature(self, column_index: int) -> int:
        return int(self.comparison.baseline.context.features.column_to_feature[column_index])

    def _get_excess_effect(self, column_index: int) -> float:
        return float(self.comparison.excess_effects[self._get_feature(column_index)])

    def _has_outliers(self, column_index: int) -> bool:
        fraction = self.comparison.measure_outliers(column_index)
        return bool(
            fraction and self.comparison.test_fraction(0.0, fraction) < self.column_significance
        )

    @cached_property
    def _faults(self) -> dict[str, list[InputFault]]:
        """The faults in the sample of whole rows, by cause. A swap can leave every PSI at 0."""
        faults = []
        if self.sample is not None:
            faults = find_input_faults(self.comparison.baseline.context, self.sample)
        causes = "swapped", "constant", "unit"
        return {cause: [fault for fault in faults if fault.cause == cause] for cause in causes}

    @cached_property
    def _swapped_columns(self) -> list[int]:
        return [index for fault in self._faults["swapped"] for index in fault.columns]

    @cached_property
    def _sample_unit_changes(self) -> dict[int, UnitChange]:
        """The changes of a whole column's unit, by column index.

        The totals miss these where a special code is converted too, or most values are 0.
        """
        faults = [fault for fault in self._faults["unit"] if fault.fractions[1] == 1]
        return {fault.columns[0]: UnitChange(fault.value, 1.0) for fault in faults}

    def _create_finding(
        self,
        code: str,
        status: Status,
        columns: tuple[int, ...],
        template: str,
        measure: str,
        figure: float | None = None,
        **parameters: Any,
    ) -> Finding:
        """Return a finding whose `template` can use `{column}`, `{other}` and `{effect}`."""
        comparison, context = self.comparison, self.comparison.baseline.context
        features = [self._get_feature(index) for index in columns]
        effect = parameters.pop("effect", float(comparison.effects[features].max()))
        labels = dict(zip(("column", "other"), map(self._quote_column, columns), strict=False))
        numbers = {name: value for name, value in parameters.items() if isinstance(value, float)}
        return Finding(
            status,
            template,
            tuple(dict.fromkeys(context.features.names[index] for index in features)),
            measure,
            effect if figure is None else figure,
            details={"effect": effect, "psi": float(comparison.column_psi[columns[0]]), **numbers},
            check=CHECK,
            code=code,
            parameters={**labels, "effect": effect, **parameters},
        )

    def _quote_column(self, index: int) -> str:
        """Return a column's label, or its group's if the column may not be shown."""
        context, feature = self.comparison.baseline.context, self._get_feature(index)
        name, label = context.features.names[feature], context.features.labels[feature]
        if index in self.disclosure.public_columns:
            name, label = context.reference.names[index], get_column_label(context, index)
        return format_name(self.disclosure.mask_label(name, label))

    def _quote_new_values(self, index: int) -> Phrase:
        """Return ", such as …" with the commonest new values that may be shown, or nothing."""
        counts = self.comparison.totals.columns.new_values.get(index, Counter())
        values = [value for value, n in counts.items() if n >= self.disclosure.min_group_rows]
        if not values or index not in self.disclosure.public_columns:
            return Phrase("")
        values = sorted(values, key=lambda value: -counts[value])[:MAX_QUOTED_VALUES]
        return Phrase(
            ", such as {values}", {"values": [quote_name(format_value(v)) for v in values]}
        )

    def _report_refusal(self, index: int) -> Finding:
        comparison = self.comparison
        count = int(comparison.totals.refused_counts[index])
        reference, new = comparison.get_fractions(index)
        is_missing = not reference[-1] and round(new[-1] * comparison.row_count) == count
        cause = Phrase("is missing in them")
        if not is_missing:
            examples = {"examples": self._quote_new_values(index)}
            cause = Phrase("holds values that the reference lacks{examples}", examples)
        fraction = count / comparison.row_count
        return self._create_finding(
            "refused_rows",
            "fail" if fraction >= MIN_FAILING_REFUSALS else "warn",
            (index,),
            "The model raises an error for {count:count row} ({fraction:percent}), because "
            "{column} {cause}. They have no score, and count only in the columns’ distributions. "
            "Correct the feed, or refit the model to accept them.",
            "share of rows refused",
            fraction,
            count=count,
            fraction=fraction,
            cause=cause,
            effect=np.nan,
        )

    def _report_swaps(self) -> Iterator[Finding]:
        for fault in self._faults["swapped"]:
            template = (
                "{column} and {other} appear to be swapped: each has the other’s distribution."
            )
            status = (
                _grade_effect(max(map(self._get_excess_effect, fault.columns)), FAULT_EFFECTS)
                or "warn"
            )
            template += _EFFECT + " Check the order of the columns."
            yield self._create_finding("swapped_columns", status, fault.columns, template, "effect")

    def _report_lost_associations(self) -> Iterator[Finding]:
        if self.sample is None:
            return
        comparison, baseline = self.comparison, self.comparison.baseline
        shifted = [j for j in self.changed_columns if comparison.column_psi[j] >= MAX_STABLE_PSI]
        stable = np.setdiff1d(list(baseline.used_columns), shifted + self._swapped_columns)
        for lost in find_lost_associations(baseline, self.sample, stable, self.significance):
            columns = (lost.column, lost.partner)[: 1 + lost.is_ambiguous]
            importance = min(baseline.importance[self._get_feature(j)] for j in columns)
            if importance < MIN_FAULT_IMPORTANCE:
                continue
            yield self._create_finding(
                "lost_association",
                "warn",
                columns,
                "{column} has lost its association with {partner}: their correlation fell from "
                "{before:.2f} to {after:z.2f}, while each kept its distribution. Check that "
                + ("both columns’" if lost.is_ambiguous else "its")
                + " values are joined to the right rows.",
                "correlation",
                lost.after,
                partner=self._quote_column(lost.partner),
                before=lost.before,
                after=lost.after,
                effect=float(importance),
            )

    def _report_faults(self, index: int) -> tuple[list[Finding], bool]:
        """Return the column's faults, and whether they account for most of its change."""
        status = _grade_effect(self._get_excess_effect(index), FAULT_EFFECTS)
        if status and (change := self.comparison.find_unit_change(index)):
            return [self._report_unit_change(index, status, change)], True
        if change := self._sample_unit_changes.get(index):
            return [self._report_unit_change(index, status or "warn", change)], True
        # A constant level (NaN) is left to `_report_shift`, which quotes it.
        constants = [fault for fault in self._faults["constant"] if not np.isnan(fault.value)]
        stuck = [fault for fault in constants if fault.columns == (index,)]
        if stuck and stuck[0].value == 0:  # it also displaces special codes, and can be a new value
            return [self._report_constant(index, status or "warn", stuck[0])], True
        reference, new = self.comparison.get_fractions(index)
        bins, distance = self.comparison.baseline.bins[index], np.abs(new - reference).sum() / 2
        findings, explained_share = [], 0.0
        for position, kind in enumerate(bins.kinds):
            if kind in ("code", "new", "missing"):
                share = abs(new[position] - reference[position]) / (distance or 1.0)
                if finding := self._report_rate(index, position, share):
                    findings.append(finding)
                    explained_share += share
        if status and stuck and explained_share < 0.5:
            return [self._report_constant(index, status, stuck[0])], True
        return findings, explained_share >= 0.5

    def _report_unit_change(self, index: int, status: Status, change: UnitChange) -> Finding:
        factor, fraction = change
        example = _UNIT_EXAMPLES.get(factor)
        template = (
            "{column} appears to have changed its unit"
            + ("" if fraction == 1 else " in {fraction:percent} of its values")
            + ": they are about {ratio:,} times {direction} than the reference’s"
            + (f", as with {example}." if example else ".")
        )
        if fraction == 1:
            template = template.replace(": they are", ": its values are")
        return self._create_finding(
            "unit_change",
            status,
            (index,),
            template + _EFFECT + " Convert the column before the scores are used.",
            "factor",
            factor,
            factor=factor,
            fraction=fraction,
            ratio=round(max(factor, 1 / factor)),
            direction="larger" if factor > 1 else "smaller",
        )

    def _report_constant(self, index: int, status: Status, fault: InputFault) -> Finding:
        is_public = index in self.disclosure.public_columns
        return self._create_finding(
            "constant_column",
            status,
            (index,),
            "{column} is stuck at {value} in " + _RATE + _EFFECT + _FEED,
            "share of rows",
            fault.fractions[1],
            value=format_value(fault.value) if is_public else "one value",
            before=fault.fractions[0],
            after=fault.fractions[1],
        )

    def _report_rate(self, index: int, position: int, share: float) -> Finding | None:
        """Return any finding on one bin, which has `share` of the column's change."""
        comparison, bins = self.comparison, self.comparison.baseline.bins[index]
        before, after = (float(part[position]) for part in comparison.get_fractions(index))
        expected = float(comparison.get_expected_fractions(index)[position])
        low, high = sorted([expected * (1 - after), after * (1 - expected)])
        if high < MIN_FAULT_ODDS_RATIO * low or before == after:
            return None
        if not comparison.test_fraction(expected, after) < self.column_significance:
            return None
        # These rows also lose what the column told about them, even if their scores look ordinary.
        feature, change = self._get_feature(index), abs(after - expected)
        importance = comparison.baseline.importance[feature]
        status = _grade_effect(
            max(share * self._get_excess_effect(index), change * importance), FAULT_EFFECTS
        )
        if not status and (change < MIN_FAULT_FRACTION or importance < MIN_FAULT_IMPORTANCE):
            return None
        parameters: dict[str, Any] = {"before": before, "after": after}
        parameters["effect"] = float(max(share * comparison.effects[feature], change * importance))
        if bins.kinds[position] == "missing":
            code, template = "missing_values", "{column} is missing in " + _RATE
        elif bins.kinds[position] == "code":
            code, template = "special_code", "{column} is {value} in " + _RATE
            is_public = index in self.disclosure.public_columns
            parameters["value"] = quote_name(bins.labels[position]) if is_public else "a code"
        else:
            code = "special_code" if "range" in bins.kinds else "new_level"
            template = (
                "{column} has, in {after:percent} of rows, values that the reference "
                "lacks{examples}."
            )
            parameters["examples"] = self._quote_new_values(index)
        advice = " Map them to known values, or refit the model." if code == "new_level" else _FEED
        template += _EFFECT + advice
        return self._create_finding(
            code, status or "warn", (index,), template, "share of rows", after, **parameters
        )

    def _report_shift(self, index: int) -> Iterator[Finding]:
        comparison = self.comparison
        status = _grade_effect(self._get_excess_effect(index), SHIFT_EFFECTS)
        psi, has_outliers = float(comparison.column_psi[index]), self._has_outliers(index)
        if not status or (psi < MIN_SHIFT_PSI and not has_outliers):
            return
        template = "{column} has shifted, with a PSI of {psi:.2f}{detail}." + _EFFECT
        detail = self._describe_shift(index)
        if has_outliers:
            fraction = {"fraction": comparison.measure_outliers(index)}
            detail = Phrase(
                ": {fraction:percent} of rows lie far outside its earlier range", fraction
            )
        yield self._create_finding(
            "feature_shift", status, (index,), template, "effect", psi=psi, detail=detail
        )

    def _describe_shift(self, index: int) -> Phrase:
        """Return the bin, or the values beyond an edge, whose fraction changed most."""
        comparison, bins = self.comparison, self.comparison.baseline.bins[index]
        reference, new = comparison.get_fractions(index)
        labels = [
            label if kind in ("range", "missing", "new") else quote_name(label)
            for label, kind in zip(bins.labels, bins.kinds, strict=True)
        ]
        if "range" in bins.kinds:
            count = bins.ordered_count
            labels += bins.cumulative_labels
            reference, new = (np.append(f, np.cumsum(f[: count - 1])) for f in (reference, new))
        best = int(np.abs(new - reference).round(12).argmax())
        row_count = reference[best] * comparison.baseline.size + new[best] * comparison.row_count
        if (
            index not in self.disclosure.public_columns
            or row_count < self.disclosure.min_group_rows
        ):
            return Phrase("")
        parameters = {"label": labels[best], "before": reference[best], "after": new[best]}
        return Phrase(": it is {label} in " + _RATE.removesuffix("."), parameters)


def _grade_effect(effect: float, thresholds: tuple[float, float]) -> Status | None:
    return "fail" if effect >= thresholds[1] else "warn" if effect >= thresholds[0] else None
