"""Declined rows' reasons, from Shapley values that are already known."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Bools, Ints
from whyso.data.table import Table
from whyso.decisions.decision import Decision
from whyso.decisions.policy import ReasonPolicy
from whyso.decisions.reasons.codes import assign_shared_codes, get_reason_codes
from whyso.decisions.reasons.compute import find_reasons
from whyso.decisions.reasons.contributions import Contributions, get_adverse_scorer
from whyso.decisions.reasons.ranking import drop_small_reasons, rank_known_contributions

REASON_COUNT = 4  # the default of `Explainer.reasons`


class FeatureCodes(NamedTuple):
    """Each feature's reason code in some rows. Without a policy, a feature is its own code."""

    indices: Ints  # rows × features, in `names`
    names: Sequence[Hashable]

    def get_reason_codes(self, reasons: Ints) -> Ints:
        """Return the index in `names` of each of `reasons` (rows × ranks), or -1 for none."""
        return np.where(reasons >= 0, np.take_along_axis(self.indices, reasons, 1), -1)

    def mark_cited_features(self, reasons: Ints) -> Bools:
        """Return which features (rows × features) have the code of one of the row's `reasons`."""
        is_cited = np.zeros(self.indices.shape, bool)
        for codes in self.get_reason_codes(reasons).T:
            is_cited |= self.indices == codes[:, np.newaxis]
        return is_cited


def assign_feature_codes(decision: Decision, rows: Table) -> FeatureCodes:
    """Return the code that the decision's policy gives each feature in each of `rows`."""
    context = decision.context
    if decision.policy is None:
        names = context.features.names
        return FeatureCodes(np.broadcast_to(np.arange(len(names)), (len(rows), len(names))), names)
    codes = get_reason_codes(context, decision.policy)
    return FeatureCodes(codes.assign_rows(context, rows).indices, codes.names)


def list_known_reasons(
    decision: Decision, rows: Table, contributions: Contributions
) -> tuple[Ints, Bools]:
    """Return the reasons (rows × `REASON_COUNT` features, or -1), and which rows' are uncertain.

    With a policy, these are the features of the first reasons that `find_reasons` gives.
    """
    context, policy = decision.context, decision.policy
    settings = policy or ReasonPolicy
    top = min(REASON_COUNT, settings.top, len(context.features))
    policy_codes = None if policy is None else get_reason_codes(context, policy)
    codes = assign_shared_codes(policy_codes, context, rows)
    ranked = rank_known_contributions(get_adverse_scorer(decision), contributions, rows, top, codes)
    drop_small_reasons(ranked, settings.min_contribution)
    if settings.against != "all":  # the known contributions are against another reference
        ranked.is_reason[:] = False
    reasons = np.full((len(rows), REASON_COUNT), -1)
    reasons[:, :top] = np.where(ranked.is_reason, ranked.features, -1)
    # A row with no adverse contribution is compared with the approved rows near the cutoff.
    if len(pending := np.flatnonzero(~ranked.is_reason[:, 0])):
        retried = find_reasons(
            context, rows.take(pending), decision.definition, top=top, resamples=0
        )
        ranks = np.maximum(retried.ranks - 1, 0)
        reasons[pending[retried.positions], ranks] = retried.feature_indices
    return reasons, np.asarray(ranked.is_uncertain.any(axis=1))
