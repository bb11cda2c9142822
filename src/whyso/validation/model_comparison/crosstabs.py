"""Rows counted by both models' decisions, or by both models' score bands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Ints, sum_by_group
from whyso.evaluation.metrics.samples import OutputSample
from whyso.stats.bands import assign_bands, compute_band_edges
from whyso.validation.model_comparison.outcomes import tabulate_outcome_rates
from whyso.validation.model_comparison.outputs import Prediction, has_opposite_directions
from whyso.validation.model_comparison.pairing import ROLES, Sample


@dataclass(frozen=True, eq=False)
class GroupCounter:
    """Counts the rows of `sample`. `outcomes` are those of its rows at `known_indices`."""

    sample: Sample
    outcomes: OutputSample | None = None
    known_indices: Ints | None = None

    def tabulate_groups(self, group_indices: Ints, group_count: int) -> pd.DataFrame:
        """Return each group's `row_count`, its `share` of the weight, and any outcome rate."""
        weights = self.sample.weights
        table = pd.DataFrame(
            {
                "row_count": np.bincount(group_indices[weights > 0], minlength=group_count),
                "share": sum_by_group(group_indices, weights, group_count),
            }
        )
        if self.outcomes is None:
            return table
        known_groups = group_indices[self.known_indices]
        return table.join(tabulate_outcome_rates(self.outcomes, known_groups, group_count))


def tabulate_swap_set(counter: GroupCounter, declined: Sequence[Bools]) -> pd.DataFrame:
    """Return a row for each of the four pairs of decisions."""
    table = counter.tabulate_groups(2 * declined[0] + declined[1], 4)
    table.insert(0, "champion_declined", [False, False, True, True])
    table.insert(1, "challenger_declined", [False, True, False, True])
    return table


def tabulate_approvals(
    counter: GroupCounter, declined: Sequence[Bools], cutoffs: Sequence[float]
) -> pd.DataFrame:
    """Return each model's cutoff and decline rate, and the counts of the rows that it approves."""
    tables = [counter.tabulate_groups(mask.astype(np.intp), 2) for mask in declined]
    table = pd.concat([groups[:1] for groups in tables]).set_axis(pd.Index(ROLES, name="model"))
    table.insert(0, "cutoff", cutoffs)
    table.insert(1, "decline_rate", [groups["share"].iloc[1] for groups in tables])
    return table.drop(columns="share")


def tabulate_migration(
    counter: GroupCounter, predictions: Sequence[Prediction], band_count: int
) -> pd.DataFrame:
    """Return a row for each pair of bands. Each model's bands divide its own predictions."""
    sample, contexts = counter.sample, (predictions[0].context, predictions[1].context)
    exposures = [c.model.compute_exposure(t) for c, t in zip(contexts, sample.tables, strict=True)]
    exposure = next((values for values in exposures if values is not None), 1.0)
    signs = 1, -1 if has_opposite_directions(contexts) else 1
    bands, counts = [], []
    for prediction, table, sign in zip(predictions, sample.tables, signs, strict=True):
        scores = sign * prediction.predict_rows(table) / exposure
        edges = compute_band_edges(scores, sample.weights * exposure, band_count)
        bands.append(assign_bands(scores, edges))
        counts.append(len(edges) + 1)
    cells = counter.tabulate_groups(bands[0] * counts[1] + bands[1], counts[0] * counts[1])
    champion_bands, challenger_bands = np.divmod(np.arange(len(cells)), counts[1])
    cells.insert(0, "champion_band", champion_bands + 1)
    cells.insert(1, "challenger_band", challenger_bands + 1)
    return cells
