"""Exact path-dependent values of trees of any depth (see `kernels.path_traversal`)."""

from __future__ import annotations

from functools import cache

import numpy as np

from whyso.data.arrays import Array, Floats, Ints
from whyso.kernels.accumulator import Accumulator, add_to_slots, count_slots
from whyso.kernels.path_traversal import PASS, Game, allocate_workspace, compute_path_values
from whyso.kernels.vectors import FLOAT_LANES
from whyso.models.trees.engine import Batch, Costs, Engine, Task
from whyso.models.trees.ensemble import Ensemble

TRAVERSAL_SECONDS = 5e-9  # for one node and one row
NODE_SECONDS = 40e-9  # for one node and one block of rows
MAX_SHORT_PLAYERS = 2 * FLOAT_LANES  # n quadrature points are exact for a path of 2n players


def _create_passes(min_players: int, max_players: int) -> Array:
    """Return the passes of a Gauss–Legendre rule on [0, 1] that is exact for these terms."""
    passes = np.zeros(-(-max_players // MAX_SHORT_PLAYERS), PASS)
    points, weights = np.polynomial.legendre.leggauss(len(passes) * FLOAT_LANES)
    passes["points"] = (points.reshape(-1, FLOAT_LANES) + 1) / 2
    passes["weights"] = weights.reshape(-1, FLOAT_LANES) / 2
    passes["min_players"], passes["max_players"] = min_players, max_players
    return passes


@cache
def _plan_passes(max_players: int) -> Array:
    """Return one pass for the short paths, which are usually most, and more for any longer ones."""
    passes = _create_passes(1, MAX_SHORT_PLAYERS)
    if max_players <= MAX_SHORT_PLAYERS:
        return passes
    return np.concatenate([passes, _create_passes(MAX_SHORT_PLAYERS + 1, max_players)])


class PathEngine(Engine):
    def __init__(self, ensemble: Ensemble, trees: Ints, values: Floats, interactions: bool) -> None:
        self._ensemble, self._trees, self._values = ensemble, trees, values
        self._interactions = interactions
        weighted_values = ensemble.compute_node_probabilities() * values
        self.base = float(ensemble.reduce_by_tree(np.add, weighted_values)[trees].sum())

        feature_counts, node_counts = (
            ensemble.max_feature_counts[trees],
            ensemble.node_counts[trees],
        )
        self._passes = _plan_passes(int(feature_counts.max()))
        visits = node_counts * -(-feature_counts // MAX_SHORT_PLAYERS)
        seconds = TRAVERSAL_SECONDS * visits * (feature_counts / 2 if interactions else 1)
        self._costs = Costs(seconds, NODE_SECONDS * int(visits.sum()))
        self._max_nodes = int(node_counts.max())

    def estimate_costs(self, row_count: int) -> Costs:
        return self._costs

    def add_values(self, batch: Batch, task: Task, accumulator: Accumulator) -> None:
        ensemble, interactions = self._ensemble, self._interactions
        feature_count, counts = len(ensemble.used_features), ensemble.path_feature_counts
        out = np.zeros((count_slots(feature_count, interactions), task.row_count))
        compute_path_values(
            Game(ensemble.forest, self._values, ensemble.cover_fractions, counts, interactions),
            self._trees[task.units],
            self._passes,
            batch.rows.bins,
            task.rows.start,
            allocate_workspace(
                ensemble.max_depth, self._max_nodes, feature_count, task.row_count, interactions
            ),
            out,
        )
        add_to_slots(accumulator, out)
