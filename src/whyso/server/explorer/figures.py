"""The figures of the explorer, as JSON values that have passed the report's privacy filter."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np

from whyso.audit import Analysis
from whyso.data.arrays import Bools, Floats
from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.data.table import Table
from whyso.decisions.decision import Decision, create_decision
from whyso.decisions.policy import DeclineRule, ReasonPolicy
from whyso.decisions.reasons.codes import get_reason_codes
from whyso.decisions.reasons.compute import find_reasons
from whyso.methods.shapley.compute import compute_shapley_values
from whyso.models.attribution import AttributionOptions
from whyso.models.context import Context
from whyso.report.cases import MAX_CONTRIBUTIONS, MIN_STABILITY
from whyso.report.privacy import PrivacyFilter
from whyso.server.explorer import recourse
from whyso.server.explorer.cases import create_examples, select_real_cases
from whyso.server.explorer.field_creation import iter_fields
from whyso.server.explorer.fields import Field, OneHotField
from whyso.server.explorer.view import View
from whyso.server.rows import InputError, RowParser
from whyso.server.serialization import list_decisions
from whyso.stats.ranking import rank_descending

MAX_FIELDS, MAX_DRIVERS = 200, 8
MIN_DIRECTION_FRACTION = 0.5
Json = dict[str, Any]


class Explorer:
    """Computes each panel of the page for a `View`. It keeps no visitor's values."""

    def __init__(
        self, context: Context, policy: ReasonPolicy | None, parser: RowParser, real_cases: bool
    ) -> None:
        self._context, self._policy, self._parser = context, policy, parser
        self._has_real_cases, analysis = real_cases, Analysis(context)
        self._explained = analysis.explained
        self._select_fields(PrivacyFilter(analysis))
        self._orient_outputs()
        responses = context.get_perturbation_predictor(context.reference).predict("response")
        self._predictions = self._orient_responses(responses)
        self._mask_declined = lru_cache(maxsize=8)(self._classify_reference)

        fields = list(self._fields.values())
        cases = select_real_cases(analysis) if real_cases else create_examples(analysis, fields)
        table = parser.parse_rows(cases)
        predictions = self._predict_responses(table)
        order = np.argsort(predictions[:, self._cutoff_output or 0], kind="stable")
        self._cases, self._case_table = [cases[k] for k in order], table.take(order)
        self._case_predictions = predictions[order]

    def _select_fields(self, privacy: PrivacyFilter) -> None:
        """Set the labels of the features that the model uses, and the fields of their columns."""
        features, names = self._context.features, self._context.reference.names
        self._labels = {
            int(j): privacy.mask_label(features.names[j], features.labels[j])
            for j in rank_descending(privacy.analysis.relative_importance)
            if privacy.contributes[j]
        }
        public = [
            index
            for j in self._labels
            for index in privacy.find_public_columns(j)
            if names[index] not in privacy.masked_names
        ]
        fields = islice(iter_fields(self._context, self._parser, public), MAX_FIELDS)
        self._fields = {f.key: f for f in fields if self._has_real_cases or f.public_values}
        by_column = {index: field for field in self._fields.values() for index in field.indices}
        self._feature_fields = {
            j: {
                by_column[index] for index in features.get_columns(j).tolist() if index in by_column
            }
            for j in self._labels
        }
        self._has_hidden_inputs = not (
            all(self._feature_fields.values()) and by_column.keys() >= set(public)
        )

    def _orient_outputs(self) -> None:
        """Show a binary model by its adverse class, so that the cutoff is on every axis."""
        model = self._context.model
        outputs, self._is_flipped = model.outputs, False
        self._cutoff_output: int | None = None
        self._units = list(outputs.format_units("response"))
        self._is_probability = outputs.is_probability
        if decision := self._create_decision(None):
            indices = outputs.response_indices.tolist()
            is_binary = len(outputs) == 1 and len(model.classes or ()) == 2
            is_explained = decision.response_index in indices
            if is_explained or is_binary:
                self._cutoff_output = indices.index(decision.response_index) if is_explained else 0
                self._is_flipped = decision.is_complement or not is_explained
                self._units[self._cutoff_output] = decision.unit
                self._is_probability |= decision.is_probability

    def describe_model(self, changeable: Mapping[str, str]) -> Json:
        """Return what the page needs once: its fields, its cases and its initial view."""
        rule, first_case = None, len(self._cases) // 2
        if decision := self._create_decision(None):
            is_declined, predictions = decision.classify_rows(self._case_table)
            declined = np.flatnonzero(is_declined)
            if len(declined):  # a clear decline, yet one that recourse can usually reverse
                by_excess = np.argsort(
                    decision.compute_excess(predictions[declined]), kind="stable"
                )
                first_case = int(declined[by_excess[len(declined) // 8]])
            bounds = [*predictions, decision.cutoff]
            rule = {
                "cutoff": decision.cutoff,
                "output": self._cutoff_output,
                "unit": decision.unit,
                "sign": decision.sign,
                "approves_at_cutoff": decision.approves_at_cutoff,
                "is_probability": decision.is_probability,
                "range": [0, 1] if decision.is_probability else [min(bounds), max(bounds)],
            }
        return {
            "fields": [
                field.to_json() | {"is_protected": self._is_protected(field)}
                for field in self._fields.values()
            ],
            "has_hidden_inputs": self._has_hidden_inputs,
            "has_real_cases": self._has_real_cases,
            "units": self._units,
            "is_probability": self._is_probability,
            "cases": self._case_predictions,
            "first_case": first_case,
            "changeable": {key: {"direction": value} for key, value in changeable.items()},
            "rule": rule,
        }

    def decide_case(self, view: View) -> Json:
        """Return the applicant's values and prediction, and under a policy decision and reasons."""
        row, output = self._create_row(view), self._get_output(view)
        decision = self._create_decision(view.cutoff)

        def compute_figures(table: Table) -> Json:
            return {
                "prediction": self._predict_responses(table)[0, output],
                "decision": decision and self._find_reasons(table, decision),
            }

        values = {key: field.read_value(row) for key, field in self._fields.items()}
        return self._parser.compute_rows(compute_figures, [row]) | {"values": values}

    def compute_waterfall(self, view: View) -> Json:
        """Return the applicant's largest Shapley values on the response scale, and the rest."""
        row, options = self._create_row(view), AttributionOptions(scale="response")
        result = self._parser.compute_rows(
            lambda table: compute_shapley_values(self._context, table, options), [row]
        ).take_output(self._get_output(view))
        values = -result.values[0] if self._is_flipped else result.values[0]
        shown = [j for j in rank_descending(np.abs(values)) if j in self._labels and values[j]]
        shown = shown[:MAX_CONTRIBUTIONS]
        steps = [self._describe_feature(j, row) | {"change": values[j]} for j in shown]
        if (others := np.delete(values, shown)).any():
            steps.append({"label": "All other inputs", "change": others.sum()})
        return {
            "base": self._orient_responses(result.base),
            "prediction": self._orient_responses(result.prediction[0]),
            "steps": steps,
            "max_stderr": 0.0 if result.stderr is None else result.stderr.max(),
        }

    def compute_curve(self, view: View) -> Json:
        """Return the applicant's prediction as it is, and at a field's `grid` and `levels`."""
        if view.curve is None:
            return {}
        row, field = self._create_row(view), self._get_field(view.curve)
        rows = [row, *(row | field.encode_value(value) for value in field.public_values)]
        predictions = self._parser.compute_rows(self._predict_responses, rows)
        predictions = predictions[:, self._get_output(view)]
        current, grid, levels = np.split(predictions, [1, 1 + len(field.grid)])
        value = field.read_value(row)
        return {"value": value, "prediction": current[0], "grid": grid, "levels": levels}

    def suggest_changes(self, view: View) -> Json:
        """Return the applicant's recourse, among the values that the page may name."""
        if (decision := self._create_decision(view.cutoff)) is None:
            raise InputError("Recourse needs a policy.")
        changes = {self._get_field(key): change for key, change in view.changeable.items()}
        if field := next(filter(self._is_protected, changes), None):
            return {"message": f"The policy protects {field.label}, so it may not change."}
        return recourse.suggest_changes(decision, self._parser, self._create_row(view), changes)

    def summarize_cohort(self, view: View) -> Json:
        """Return the filtered rows' count, mean prediction, decline rate, drivers and cases."""
        context, output = self._context, self._get_output(view)
        mask, has_case = context.weights > 0, np.ones(len(self._cases), bool)
        for cohort_filter in view.filters:
            field = self._get_field(cohort_filter.column)
            mask &= field.filter_reference(cohort_filter)
            has_case &= field.filter_rows(cohort_filter, self._cases)
        if mask.sum() < MIN_GROUP_ROWS:
            return {"row_count": None, "min_row_count": MIN_GROUP_ROWS}
        weights = context.weights * mask / (context.weights @ mask)
        is_explained = mask[self._explained.row_indices]
        has_drivers = is_explained.sum() >= MIN_GROUP_ROWS
        is_declined = self._mask_declined(view.cutoff)
        return {
            "row_count": mask.sum(),
            "prediction": weights @ self._predictions[:, output],
            "decline_rate": None if is_declined is None else weights @ is_declined,
            "explained_count": is_explained.sum() if has_drivers else 0,
            "drivers": self._compute_drivers(is_explained, output) if has_drivers else [],
            "cases": np.flatnonzero(has_case),
        }

    def _orient_responses(self, responses: Any) -> Any:
        return 1 - responses if self._is_flipped else responses

    def _predict_responses(self, table: Table) -> Floats:
        return np.asarray(self._orient_responses(self._context.model.predict(table, "response")))

    def _get_field(self, key: str) -> Field:
        if key not in self._fields:
            raise InputError("The view names a column that the explorer does not have.")
        return self._fields[key]

    def _get_output(self, view: View) -> int:
        if view.output >= len(self._units):
            raise InputError(f"`output` must be below {len(self._units)}.")
        return view.output

    def _is_protected(self, field: Field) -> bool:
        if self._policy is None:
            return False
        feature_indices = self._context.features.column_to_feature[list(field.indices)]
        return bool(
            get_reason_codes(self._context, self._policy).is_protected[feature_indices].any()
        )

    def _create_decision(self, cutoff: float | None) -> Decision | None:
        """Return the policy's rule, at `cutoff` if one is given; None without a policy."""
        if (policy := self._policy) is None:
            return None
        rule = DeclineRule.from_policy(policy)
        try:
            if cutoff is not None and cutoff != policy.cutoff:
                rule = rule.replace_cutoff(cutoff)
            return create_decision(self._context, rule)
        except ValueError as error:
            raise InputError(str(error)) from None

    def _classify_reference(self, cutoff: float | None) -> Bools | None:
        decision = self._create_decision(cutoff)
        return None if decision is None else decision.classify_rows(self._context.reference)[0]

    def _create_row(self, view: View) -> Json:
        if view.case >= len(self._cases):
            raise InputError(f"`case` must be below {len(self._cases)}.")
        row = dict(self._cases[view.case])
        for key, value in view.values.items():
            row |= self._get_field(key).encode_value(value)
        return row

    def _describe_feature(self, feature_index: int, row: Json) -> Json:
        """Return a feature's `label`, and any one public `value` with its field's `key`."""
        label, fields = self._labels[feature_index], self._feature_fields[feature_index]
        if len(fields) != 1:
            return {"label": label}
        (field,), indices = fields, self._context.features.get_columns(feature_index).tolist()
        if set(indices) == set(field.indices):
            return {"label": label, "key": field.key, "value": field.read_value(row)}
        if isinstance(field, OneHotField) and len(indices) == 1:
            is_set = row[self._parser.columns[indices[0]].key]
            return {"label": label, "value": "yes" if is_set else "no"}
        return {"label": label}

    def _find_reasons(self, table: Table, decision: Decision) -> Json:
        policy = decision.policy
        assert policy is not None
        find, has_stability = partial(find_reasons, rule=decision.definition), True
        if policy.against == "near_cutoff" and policy is not self._policy:
            if not self._context.weights[~np.asarray(self._mask_declined(policy.cutoff))].any():
                raise InputError("This cutoff declines everyone, so reasons are undefined.")
            # Each cutoff has its own reference, whose resamples would take most of the time.
            find, has_stability = partial(find, resamples=0), False
        result = find(self._context, table)
        (row,) = list_decisions(result)
        for k, (reason, j) in enumerate(zip(row["reasons"], result.feature_indices, strict=True)):
            if reason.pop("feature") is not None and not self._feature_fields.get(j):
                reason["text"] = f"{self._labels.get(j, 'Another input')} is unfavourable"
            reason["code"] = result.get_code(k)
            reason["is_unstable"] = result.stability[k] < MIN_STABILITY
        return row | {"has_stability": has_stability}

    def _compute_drivers(self, mask: Bools, output: int) -> list[Json]:
        """Return the largest shares of mean absolute Shapley value, and each one's mean sign."""
        result = self._explained.values
        values = result.values.reshape(len(result), len(result.features), -1)[:, :, output]
        weights = result.shares * mask / (result.shares @ mask)
        cohort, overall = np.stack([weights, result.shares]) @ np.abs(values)
        means = weights @ values * (-1 if self._is_flipped else 1)
        # A mean that is small beside the mean magnitude is no common direction.
        directions = np.sign(means) * (np.abs(means) >= MIN_DIRECTION_FRACTION * cohort)
        return [
            {
                "label": self._labels[j],
                "share": cohort[j] / cohort.sum(),
                "overall_share": overall[j] / overall.sum(),
                "direction": directions[j],
            }
            for j in rank_descending(cohort)[:MAX_DRIVERS]
            if j in self._labels and cohort[j] > 0
        ]
