"""The two models' decline rules, from one or two policies."""

from __future__ import annotations

from typing import Any

from whyso.decisions.policy import ReasonPolicy, resolve_rule, validate_policy
from whyso.decisions.reasons.codes import drop_features, get_reason_codes
from whyso.models.context import Context
from whyso.validation.model_comparison.decisions import RuleOptions
from whyso.validation.model_comparison.pairing import ContextPair


def select_policies(
    policy: Any, defaults: tuple[Any, Any], cutoff: Any, decline_rate: Any
) -> tuple[ReasonPolicy, ReasonPolicy] | None:
    """Return each model's policy, or None. A model without one takes the other's.

    `defaults` are the Explainers' own, which apply unless other arguments set the cutoffs.
    """
    if policy is None:
        if cutoff is not None or decline_rate not in (None, "champion"):
            return None
        policy = defaults
    is_pair = isinstance(policy, tuple | list) and len(policy) == 2
    first, second = map(validate_policy, policy if is_pair else (policy, policy))
    first, second = first or second, second or first
    return None if first is None or second is None else (first, second)


def create_policy_options(
    contexts: ContextPair,
    policies: tuple[ReasonPolicy, ReasonPolicy],
    adverse: Any,
    cutoff: Any,
    decline_rate: Any,
) -> RuleOptions:
    """Return the options that `policies` set. Raises ValueError if an argument conflicts."""
    if decline_rate not in (None, "champion"):
        raise ValueError(
            f"`decline_rate` is {decline_rate!r}, but the policy sets the champion's cutoff. Drop "
            'one, or pass decline_rate="champion".'
        )
    if policies[0].adverse != policies[1].adverse:
        raise ValueError(
            f"One policy has adverse={policies[0].adverse!r}, and the other "
            f"{policies[1].adverse!r}. Pass policies that decline the same outcome."
        )
    names, rules = [_list_names(context) for context in contexts], []
    given_cutoffs = cutoff if isinstance(cutoff, tuple | list) else (cutoff, cutoff)
    for side, (policy, given) in enumerate(zip(policies, given_cutoffs, strict=True)):
        # A policy may name a feature that only the other model has.
        policy = drop_features(policy, names[1 - side] - names[side])
        get_reason_codes(contexts[side], policy)  # validates the remaining names
        rules.append(resolve_rule(policy, adverse, given))
    return RuleOptions((rules[0], rules[1]), decline_rate)


def _list_names(context: Context) -> set[Any]:
    return {*context.reference.names, *context.features.names, *context.features.labels}
