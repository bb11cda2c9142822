"""Comparing a champion with a challenger; see `whyso.compare`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.identifiers import mask_column_names
from whyso.diagnostics.comparison.compute import measure_agreement, require_common_feature
from whyso.diagnostics.comparison.result import Agreement
from whyso.evaluation.entities import get_identifier_detector
from whyso.evaluation.estimates import MIN_ROWS
from whyso.evaluation.holdout import find_repeated_rows
from whyso.evaluation.metrics.samples import OutputSample
from whyso.methods.shapley.compute import choose_max_rows
from whyso.methods.shapley.values import ShapleyValues
from whyso.models.context import Context
from whyso.models.reference_sample import subsample_reference
from whyso.models.response_direction import find_response_direction
from whyso.runtime.threads import open_background_queue
from whyso.stats.sampling import sample_row_weights
from whyso.text.format import format_count, format_list
from whyso.validation.model_comparison import crosstabs, difference, outcomes, reasons
from whyso.validation.model_comparison.decisions import Rule, RuleOptions, create_rules
from whyso.validation.model_comparison.explanations import Explanation
from whyso.validation.model_comparison.outputs import (
    Prediction,
    SharedOutputs,
    align_binary_outputs,
    choose_scale,
    has_different_target_units,
    has_opposite_directions,
    match_outputs,
    select_predictions,
)
from whyso.validation.model_comparison.pairing import (
    ROLES,
    ContextPair,
    Pairing,
    Sample,
    SampleName,
    require_same_coding,
)
from whyso.validation.model_comparison.result import DEFAULT_NAMES, ModelComparisonResult

MAX_LINKED_ROWS = 1_000  # by default; values through a link cost about 100 times as much


def compare_models(
    pairing: Pairing,
    names: tuple[str, str],
    top: int,
    max_rows: int | None,
    rule_options: RuleOptions | None,
    sample_name: SampleName | None,
    band_count: int,
) -> ModelComparisonResult:
    """Return the comparison of the champion's context with the challenger's."""
    require_same_coding(pairing, rule_options and rule_options.rules[0].adverse)
    pairing = align_binary_outputs(pairing)
    contexts = pairing.contexts
    sample = _select_sample(pairing, sample_name)
    rules = rule_options and create_rules(pairing.contexts, sample, rule_options)
    outputs = match_outputs(pairing)
    predictions = select_predictions(pairing, outputs, rules)
    builder = _Builder(pairing, rules, outputs, predictions, max_rows)
    limits = [choose_max_rows(context, max_rows) for context in contexts]
    explained = None if sample is None else _select_explained_rows(pairing, limits)
    is_cheap = all(context.model.is_cheap_to_call for context in contexts)
    # Shapley kernels release the GIL, so the work in Python runs beside them.
    with open_background_queue(min(c.threads for c in contexts) if is_cheap else 1) as submit:
        tables = submit(partial(builder.compare_predictions, sample, band_count))
        explanations, row_reasons = [], []
        for side, (context, limit) in enumerate(zip(contexts, limits, strict=True)):
            explanations.append(Explanation.compute(context, limit))
            if rules is not None and explained is not None:
                arguments = rules[side], explained.sample.tables[side], explained.row_indices
                find_reasons = partial(reasons.find_row_reasons, explanations[side], *arguments)
                row_reasons.append(submit(find_reasons))
        champion, challenger = explanations
        roles = ROLES if names == DEFAULT_NAMES else names
        notes = [*champion.describe_sample(roles[0]), *challenger.describe_sample(roles[1])]
        if sample is None:
            require_common_feature(champion.values, challenger.values)
        signs = [find_response_direction(context) or 1 for context in contexts]
        signs[1] *= -1 if has_opposite_directions(contexts) else 1
        agreement = measure_agreement(champion.values, challenger.values, top, names, notes, signs)
        tables.result()
        if explained is not None:
            builder.compare_explanations((champion, challenger), explained)
            if row_reasons:
                builder.compare_reasons([f.result() for f in row_reasons], explained, agreement)
    if pairing.different_columns:
        builder.details.append(
            f"The two tables differ only in {format_list(pairing.different_columns)}. If they hold "
            "the same cases, coded differently for each model, pass same_rows=True."
        )
    return ModelComparisonResult(
        **vars(replace(agreement, notes=(*agreement.notes, *builder.details))),
        **builder.fields,
        model_names=(contexts[0].model.name, contexts[1].model.name),
        explanations=(_detach_values(champion), _detach_values(challenger)),
        prediction_units=(predictions[0].unit, predictions[1].unit),
        is_probability=all(p.is_probability for p in predictions),
        rules=rules and (rules[0].decision.rule, rules[1].decision.rule),
        sample=None if sample is None else sample.name,
        caveats=tuple(builder.caveats),
    )


def _select_sample(pairing: Pairing, name: SampleName | None) -> Sample | None:
    if name is None:
        return pairing.holdout or pairing.data
    if (sample := pairing.holdout if name == "holdout" else pairing.data) is None:
        raise ValueError(
            f"`sample` is {name!r}, but the two Explainers do not have the same `{name}`. Build "
            "both with it, or drop `sample`."
        )
    return sample


class _ExplainedRows(NamedTuple):
    """The rows of `sample` that both models explain, against the reference of `contexts`."""

    sample: Sample
    contexts: ContextPair
    row_indices: Ints
    weights: Floats


def _select_explained_rows(pairing: Pairing, limits: list[int]) -> _ExplainedRows:
    """Return the draw of the model that has the lower of the `limits` on explained rows."""
    contexts, sample = pairing.contexts, pairing.data or pairing.holdout
    assert sample is not None
    if not pairing.has_same_weights:
        contexts = (
            _share_reference(contexts[0], sample, 0),
            _share_reference(contexts[1], sample, 1),
        )
    side = limits.index(min(limits))
    rows = subsample_reference(contexts[side], limits[side], "report rows")
    return _ExplainedRows(sample, contexts, *rows)


def _detach_values(explanation: Explanation) -> ShapleyValues:
    """Return the values with plain special values, so that they do not keep the model alive."""
    codes = explanation.values.special_values or {}
    return replace(explanation.values, special_values={j: c for j, c in codes.items() if c})


def _tabulate_populations(
    pairing: Pairing, predictions: list[Prediction], rules: tuple[Rule, Rule] | None
) -> pd.DataFrame:
    """Return each model's mean prediction and decline rate on its own `data` and `holdout`."""
    contexts, records = pairing.contexts, []
    samples = {"data": (pairing.has_same_weights, [(c.reference, c.weights) for c in contexts])}
    holdouts = [(c.holdout.rows, c.holdout.weights) for c in contexts if c.holdout is not None]
    if len(holdouts) == len(contexts):
        is_shared = pairing.holdout is not None and np.allclose(
            holdouts[0][1], holdouts[1][1], atol=0
        )
        samples["holdout"] = is_shared, holdouts
    for name, (is_shared, tables) in samples.items():
        for side, (table, weights) in enumerate(tables):
            mean = np.average(predictions[side].predict_rows(table), weights=weights)
            rate = np.nan if rules is None else weights[rules[side].classify_rows(table)[0]].sum()
            records.append((name, ROLES[side], is_shared, np.count_nonzero(weights), mean, rate))
    columns = ["sample", "model", "is_shared", "row_count", "mean_prediction", "decline_rate"]
    return pd.DataFrame(records, columns=columns)


@dataclass(eq=False)
class _Builder:
    """Accumulates the row-paired `fields`, the `caveats`, and `details` that may quote data."""

    pairing: Pairing
    rules: tuple[Rule, Rule] | None
    outputs: SharedOutputs | None
    predictions: list[Prediction]
    max_rows: int | None
    fields: dict[str, Any] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)

    def compare_predictions(self, sample: Sample | None, band_count: int) -> None:
        """Add the fields that need no Shapley values. Most describe the shared `sample`."""
        first, second = map(get_identifier_detector, self.pairing.contexts)
        self.fields["masked_names"] = mask_column_names(first) | mask_column_names(second)
        self.fields["populations"] = _tabulate_populations(
            self.pairing, self.predictions, self.rules
        )
        if sample is None:
            return
        counter = self._compare_performance(sample)
        self.fields["row_count"] = int(np.count_nonzero(sample.weights))
        if self.rules is not None:
            declined = [
                r.classify_rows(t)[0] for r, t in zip(self.rules, sample.tables, strict=True)
            ]
            cutoffs = [rule.decision.cutoff for rule in self.rules]
            self.fields["swap_set"] = crosstabs.tabulate_swap_set(counter, declined)
            self.fields["approvals"] = crosstabs.tabulate_approvals(counter, declined, cutoffs)
        if self.rules is not None or self.outputs is not None:
            migration = crosstabs.tabulate_migration(counter, self.predictions, band_count)
            self.fields["migration"] = migration

    def _compare_performance(self, sample: Sample) -> crosstabs.GroupCounter:
        """Add the performance, and return the counter of the sample's rows and outcomes."""
        counter, is_new = crosstabs.GroupCounter(sample), ~self._find_repeated_rows(sample)
        try:
            known = outcomes.create_outcomes(self.pairing.contexts, sample, is_new)
            if (observed := outcomes.find_outcome_sample(known, self.predictions)) is not None:
                counter = crosstabs.GroupCounter(sample, observed, known.row_indices)
                self.fields["outcome_kind"] = _get_outcome_kind(observed)
            self.fields["performance"] = outcomes.tabulate_performance(known, sample)
        except outcomes.IncomparableOutcomesError as error:
            self.fields["skip_reason"] = str(error)
            self.details += [] if error.__cause__ is None else [str(error.__cause__)]
            return counter
        if count := int(np.count_nonzero(sample.weights[is_new])) - known.scored[0].row_count:
            self.caveats.append(
                f"Metrics and outcome rates leave out {format_count(count, 'row')} without an "
                "outcome. If those were declined, the rest do not represent all applicants."
            )
        return counter

    def _find_repeated_rows(self, sample: Sample) -> Bools:
        """Return a mask of the holdout rows to leave out, because a model may have seen them."""
        no_rows = np.zeros(len(sample.weights), bool)
        if sample.name == "data":
            return no_rows
        contexts = self.pairing.contexts[: 1 if self.pairing.data else 2]
        is_repeated: Bools = np.any([find_repeated_rows(context) for context in contexts], axis=0)
        if not (count := int(np.count_nonzero(sample.weights[is_repeated]))):
            return no_rows
        rows = f"{format_count(count, 'holdout row')} that the data also has"
        if np.count_nonzero(sample.weights) - count < MIN_ROWS:
            self.fields["is_holdout_repeated"] = True
            self.caveats.append(f"Metrics and outcome rates include {rows}.")
            return no_rows
        self.caveats.append(f"Metrics and outcome rates leave out {rows}.")
        return is_repeated

    def compare_explanations(
        self, explanations: tuple[Explanation, Explanation], explained: _ExplainedRows
    ) -> None:
        """Add the Shapley values of the difference."""
        pairing = self.pairing
        if not pairing.has_same_weights:
            reference = "shared holdout" if pairing.data is None else "champion’s weighted data"
            self.caveats.append(
                f"The two references differ, so the difference in score is explained against the "
                f"{reference}."
            )
        self.fields["explained_sample"] = explained.sample.name
        self.fields["explained_row_count"] = len(explained.row_indices)
        self._explain_difference(explanations, explained)

    def compare_reasons(
        self, row_reasons: list[reasons.RowReasons], explained: _ExplainedRows, agreement: Agreement
    ) -> None:
        """Add the frequency of each model's reasons, and the rows whose reasons change."""
        sample, _, row_indices, weights = explained
        row_reasons = [side.map_features(agreement.features) for side in row_reasons]
        index = pd.Index(agreement.features, name="feature", tupleize_cols=False)
        self.fields["reason_frequencies"] = reasons.tabulate_frequencies(
            row_reasons, weights, index, agreement.labels
        )
        self.fields["reason_changes"] = reasons.tabulate_changes(
            row_reasons, sample.tables[0].index, row_indices, weights, index
        )

    def _explain_difference(
        self, explanations: tuple[Explanation, Explanation], explained: _ExplainedRows
    ) -> None:
        sample, contexts, row_indices, weights = explained
        if self.outputs is None:
            self.caveats.append(
                "The difference in score is not explained, because the models explain no common "
                "output. Build both Explainers with the same output and classes."
            )
            return
        scale = choose_scale(contexts, self.outputs)
        if scale is None or has_different_target_units(contexts, sample):
            self.caveats.append(
                "The difference in score is not explained, because the two models' scores have no "
                "common unit, and neither have their predictions."
            )
            return
        has_link = scale == "response" and not all(
            c.model.outputs.has_identity_link for c in contexts
        )
        if has_link and self.max_rows is None and len(row_indices) > MAX_LINKED_ROWS:
            weights = sample_row_weights(
                weights, MAX_LINKED_ROWS, contexts[0].create_rng("compare")
            )
            row_indices, weights = row_indices[weights > 0], weights[weights > 0]
            self.caveats.append(
                f"The difference in score is explained for a sample of {len(weights):,} rows."
            )
        values, score_sums = difference.compute_score_difference(
            contexts, explanations, row_indices, weights, self.outputs, scale
        )
        if has_link:
            first, second = (context.model.outputs.format_unit("score") for context in contexts)
            scales = f"The scores are the {first} and the {second}"
            scales = scales if first != second else f"The {first} is not comparable between models"
            self.caveats.append(f"{scales}, so their difference is explained as the {values.unit}.")
        causes, averaged = difference.tabulate_causes(contexts, values, np.abs(score_sums).mean())
        if self.rules is not None and (output := self._find_rule_output()) is not None:
            decisions = [r.classify_rows(t) for r, t in zip(self.rules, sample.tables, strict=True)]
            declined = decisions[0][0][row_indices], decisions[1][0][row_indices]
            # The explained score may rise or fall with the adverse prediction.
            excess = self.rules[0].decision.sign * (decisions[0][1] + decisions[1][1])[row_indices]
            sign = -1 if np.cov(excess, score_sums[:, output], ddof=0)[0, 1] < 0 else 1
            means = difference.average_swapped_rows(averaged[..., output], weights, declined)
            causes = causes.assign(**{name: sign * mean + 0.0 for name, mean in means.items()})
        self.fields |= {"score_difference": values, "causes": difference.sort_causes(causes)}

    def _find_rule_output(self) -> int | None:
        """Return the index of the shared output that the rule reads, or that is its complement."""
        assert self.outputs is not None
        outputs = self.pairing.contexts[0].model.outputs
        indices = outputs.response_indices[self.outputs.champion].tolist()
        if (index := self.predictions[0].response_index) in indices:
            return int(indices.index(index))
        return 0 if outputs.response_count == 2 and outputs.is_probability else None


def _share_reference(context: Context, sample: Sample, side: int) -> Context:
    """Return the context whose reference is `sample`, with its weights."""
    if sample.tables[side] is context.reference and sample.weights is context.weights:
        return context
    return context.replace_fields(
        reference=sample.tables[side], weights=sample.weights, target=None, holdout=None
    )


def _get_outcome_kind(sample: OutputSample) -> str:
    if sample.eval_set.classes is not None:
        return "rate"
    if sample.event_bounds is not None:
        return "event rate"
    return "mean" if sample.eval_set.exposure is None else "mean per unit"
