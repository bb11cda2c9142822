"""Three disjoint sets of rows: to fit candidates, to guide the search, and to confirm it."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from whyso.data.arrays import Ints
from whyso.decisions.group_gap.groups import Groups
from whyso.decisions.group_gap.membership import Membership
from whyso.evaluation.holdout import find_repeated_rows
from whyso.evaluation.row_splits import split_reference
from whyso.models.context import Context, Holdout, mark_known_outcomes

FRACTIONS, FRACTIONS_WITH_HOLDOUT = (0.5, 0.2, 0.3), (0.7, 0.3)
MIN_LABELLED_ROWS = 200
MIN_HOLDOUT_ROWS, MIN_HOLDOUT_FRACTION = 100, 0.05  # the latter of the labelled rows of `data`


class Sample(NamedTuple):
    """Rows of `data` or of the holdout, with their groups."""

    source: Literal["data", "holdout"]
    row_indices: Ints
    labelled: Holdout
    groups: Groups


class Samples(NamedTuple):
    training: Sample
    search: Sample
    confirmation: Sample


def split_samples(context: Context, membership: Membership) -> Samples:
    """Return the three samples. The holdout confirms if its groups are known, and it is not tiny.

    Raises ValueError if `data` has too few outcomes.
    """
    if context.target is None:
        raise ValueError("The search refits the model, so pass `target` to the Explainer.")
    data = Holdout(context.reference, context.target, context.weights)
    is_labelled = mark_known_outcomes(data.target, data.weights)
    if (labelled_count := int(is_labelled.sum())) < MIN_LABELLED_ROWS:
        raise ValueError(
            f"`data` has {labelled_count:,} rows with an outcome, and splitting them to fit, "
            f"search and confirm takes at least {MIN_LABELLED_ROWS}."
        )

    def create_sample(
        source: Literal["data", "holdout"], labelled: Holdout, indices: Ints
    ) -> Sample:
        part = labelled.take(indices)
        return Sample(
            source, indices, part, membership.create_groups(part.weights, source, indices)
        )

    confirmations = []
    if context.holdout is not None and "holdout" in membership.values:
        is_new = ~find_repeated_rows(context) & (context.holdout.weights > 0)
        new_count = (is_new & mark_known_outcomes(context.holdout.target)).sum()
        if new_count >= max(MIN_HOLDOUT_ROWS, MIN_HOLDOUT_FRACTION * labelled_count):
            confirmations = [create_sample("holdout", context.holdout, np.flatnonzero(is_new))]
    fractions = FRACTIONS_WITH_HOLDOUT if confirmations else FRACTIONS
    values = membership.values["data"]
    codes = values.argmax(axis=1) if membership.has_probabilities else values
    rng = context.create_rng("alternatives")
    parts = split_reference(context, is_labelled, fractions, rng, codes)
    return Samples(*(create_sample("data", data, indices) for indices in parts), *confirmations)
