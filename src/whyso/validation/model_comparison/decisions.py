"""Each model's decline rule, from one cutoff, two cutoffs or a decline rate."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from whyso.data.arguments import is_real_number
from whyso.data.arrays import Bools, Floats, sum_by_group
from whyso.data.table import Table
from whyso.decisions.decision import Decision, create_decision, orient_decision
from whyso.decisions.policy import DeclineRule
from whyso.models.context import Context
from whyso.stats.ranking import round_predictions
from whyso.validation.model_comparison.pairing import ContextPair, Sample

DeclineRate: TypeAlias = float | Literal["champion"]


class RuleOptions(NamedTuple):
    """The arguments of `whyso.compare` that define the decline rules."""

    rules: tuple[DeclineRule, DeclineRule]
    decline_rate: DeclineRate | None


def validate_rule_options(adverse: Any, cutoff: Any, decline_rate: Any) -> RuleOptions | None:
    """Return the options, or None if none is given. Raises ValueError if they conflict."""
    if adverse is None and cutoff is None and decline_rate is None:
        return None
    is_pair = isinstance(cutoff, tuple | list)
    if is_pair and len(cutoff) != 2:
        raise ValueError(f"`cutoff` is {cutoff!r}. Pass one number, or one for each model.")
    if isinstance(decline_rate, str) and decline_rate == "champion":
        if cutoff is None or is_pair:
            raise ValueError(
                f'`decline_rate` is "champion" and `cutoff` is {cutoff!r}. Pass one number, the '
                "champion's cutoff."
            )
    elif decline_rate is not None:
        if not is_real_number(decline_rate) or not 0 < decline_rate < 1:
            raise ValueError(
                f'`decline_rate` is {decline_rate!r}. Pass a fraction such as 0.3, or "champion".'
            )
        if cutoff is not None:
            raise ValueError(
                f"`decline_rate` is {decline_rate!r}, which sets both cutoffs. Drop `cutoff`, or "
                'pass decline_rate="champion" to match the rate at the champion\'s cutoff.'
            )
    first, second = cutoff if is_pair else (cutoff, cutoff)
    return RuleOptions((DeclineRule(adverse, first), DeclineRule(adverse, second)), decline_rate)


@dataclass(frozen=True, eq=False)
class Rule:
    """One model's decision, which classifies each table once."""

    decision: Decision
    _results: dict[int, tuple[Table, Bools, Floats]] = field(default_factory=dict)

    def classify_rows(self, table: Table) -> tuple[Bools, Floats]:
        """Return a mask of the declined rows, and each row's prediction."""
        if id(table) not in self._results:
            decision = self.decision
            responses = decision.context.get_perturbation_predictor(table).predict("all")
            predictions = decision.resolve_borderline(responses, table.take)
            self._results[id(table)] = table, decision.compute_excess(predictions) >= 0, predictions
        return self._results[id(table)][1:]


def create_rules(
    contexts: ContextPair, sample: Sample | None, options: RuleOptions
) -> tuple[Rule, Rule]:
    """Return each model's rule. A decline rate is met on `sample`, as closely as ties allow."""
    rules, rate = options
    adverse = rules[0].adverse

    def create_rule(side: int, cutoff: float | None = None) -> Rule:
        rule = rules[side] if cutoff is None else rules[side].replace_cutoff(cutoff)
        return Rule(create_decision(contexts[side], rule))

    if rate is None:
        return create_rule(0), create_rule(1)
    if sample is None:
        raise ValueError(
            "`decline_rate` needs rows that both models score, but the Explainers share none. "
            "Build both with the same `data` or the same `holdout`, or pass `cutoff` alone."
        )
    tables, weights = sample.tables, sample.weights
    if rate == "champion":
        champion = create_rule(0)
        rate = float(weights[champion.classify_rows(tables[0])[0]].sum())
    else:
        champion = create_rule(0, _find_cutoff(contexts[0], adverse, tables[0], weights, rate))
    return champion, create_rule(1, _find_cutoff(contexts[1], adverse, tables[1], weights, rate))


def _find_cutoff(
    context: Context, adverse: Hashable | None, table: Table, weights: Floats, rate: float
) -> np.float64:
    """Return the cutoff, midway between two predictions, that declines nearest to `rate`."""
    decision = orient_decision(context, adverse)
    responses = context.get_perturbation_predictor(table).predict("all")
    signed_predictions = -decision.sign * round_predictions(decision.select_predictions(responses))
    distinct, inverse = np.unique(signed_predictions[weights > 0], return_inverse=True)
    rates = np.cumsum(np.append(0, sum_by_group(inverse, weights[weights > 0])))
    margin = 0.01 * (np.abs(distinct).max() or 1.0)
    bounds = np.concatenate([[distinct[0] - margin], distinct, [distinct[-1] + margin]])
    index = np.abs(rates - rate).argmin()
    cutoff = -decision.sign * bounds[index : index + 2].mean()
    return np.float64(np.clip(cutoff, 0, 1) if decision.is_probability else cutoff)
