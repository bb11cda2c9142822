"""The goodness of fit of some rows to the training weights ("covers") stored in a model's trees.

Each split stores the fraction of its training weight that went left. Rows that are read as they
were in training split in about the same fractions. The misfit is a chi-square statistic on the
arcsine scale, where a fraction's variance depends only on its number of rows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.models.representation import TreeEnsembleSpec

MAX_DEPTH = 16
SCORE_BIN_COUNT, MAX_REWEIGHTING = 8, 4.0


class Misfit(NamedTuple):
    chi_square: float
    node_count: float  # the expected `chi_square`, for rows drawn like the training rows
    visit_count: float

    @property
    def effect_size(self) -> float:
        """The mean squared angle beyond sampling error, which is independent of the row count."""
        return max(self.chi_square - self.node_count, 0.0) / max(self.visit_count, 1.0)


@dataclass(frozen=True, eq=False)
class NodeVisits:
    """One entry for each split that a row passes."""

    nodes: Ints
    rows: Ints
    weights: Floats
    goes_left: Bools
    weight_scales: Floats  # by tree: from a weight to a fraction of the first tree's total

    def select_entries(self, mask: Bools) -> NodeVisits:
        entries = self.nodes[mask], self.rows[mask], self.weights[mask], self.goes_left[mask]
        return NodeVisits(*entries, self.weight_scales)


class CoverModel:
    """The first `tree_count` trees of a representation without combinations."""

    def __init__(self, trees: TreeEnsembleSpec, tree_count: int) -> None:
        self.trees = trees
        self._roots = trees.starts[:-1][:tree_count].astype(np.intp)
        sizes = np.diff(trees.starts[: len(self._roots) + 1])
        roots = np.repeat(self._roots, sizes)
        self.columns = trees.column[: len(roots)]
        self.is_split = trees.left[: len(roots)] >= 0
        self._left = np.where(self.is_split, roots + trees.left[: len(roots)], 0)
        self._right = np.where(self.is_split, roots + trees.right[: len(roots)], 0)
        left_cover, right_cover = trees.cover[self._left], trees.cover[self._right]
        self._has_cover = left_cover + right_cover > 0
        self.left_fractions = left_cover / np.where(self._has_cover, left_cover + right_cover, 1)
        set_indices = np.repeat(np.arange(len(trees.set_starts) - 1), np.diff(trees.set_starts))
        self._set_keys = set_indices * 2.0**32 + trees.set_members

    def compute_directions(self, nodes: Ints, values: Floats) -> Bools:
        """Return whether each value goes left at its node."""
        trees = self.trees
        goes_left = values <= trees.threshold[nodes]
        if trees.category_set is not None:
            sets = trees.category_set[nodes]
            is_set = sets >= 0
            goes_left[is_set] = np.isin(sets[is_set] * 2.0**32 + values[is_set], self._set_keys)
        return np.where(np.isnan(values), trees.missing_left[nodes], goes_left)

    def route_rows(self, values: Floats) -> NodeVisits:
        """Return the visits of rows whose encoded `values` are spec columns × rows."""
        row_count = values.shape[1]
        current = np.repeat(self._roots, row_count)  # by tree, then by row
        active = np.flatnonzero(self.is_split[current])
        parts = []
        for _ in range(MAX_DEPTH):
            nodes = current[active]
            goes_left = self.compute_directions(
                nodes, values[self.columns[nodes], active % row_count]
            )
            parts.append((nodes, active, goes_left))
            current[active] = np.where(goes_left, self._left[nodes], self._right[nodes])
            active = active[self.is_split[current[active]]]
            if not len(active):
                break
        nodes, paths, goes_left = map(np.concatenate, zip(*parts, strict=True))
        weights = self._compute_weights(current.reshape(-1, row_count))
        means = weights.mean(axis=1)
        weights = (weights / means[:, np.newaxis]).ravel()[paths]
        return NodeVisits(
            nodes, paths % row_count, weights, goes_left, means / means[0] / row_count
        )

    def _compute_weights(self, leaves: Ints) -> Floats:
        """Return each row's weight in each tree (trees × rows)."""
        trees = self.trees
        if trees.compute_hessian is None:
            return np.ones(leaves.shape)
        steps = trees.value[leaves, 0]
        return trees.compute_hessian(trees.offset[0] + np.cumsum(steps, axis=0) - steps) + 1e-16

    def reweight_by_score(self, visits: NodeVisits) -> NodeVisits:
        """Return `visits` with the weights of the score's quantile bins that fit the covers best.

        That undoes class weights and resampling in training, and part of a selection by score.
        """
        trees, node_count = self.trees, len(self.columns)
        sizes = np.diff(trees.starts[: len(self._roots) + 1])
        is_counted = ~self.is_split & np.repeat(trees.first_score[: len(sizes)] == 0, sizes)
        children = np.where(visits.goes_left, self._left[visits.nodes], self._right[visits.nodes])
        scores = np.bincount(visits.rows, (trees.value[:node_count, 0] * is_counted)[children], 1)
        edges = np.quantile(scores, np.arange(1, SCORE_BIN_COUNT) / SCORE_BIN_COUNT)
        bins = np.searchsorted(edges, scores)
        # A split's residual is linear in the bins' weights, so ridge regression minimises it.
        fractions = self.left_fractions
        residuals = np.bincount(
            visits.nodes * SCORE_BIN_COUNT + bins[visits.rows],
            visits.weights * (visits.goes_left - fractions[visits.nodes]),
            node_count * SCORE_BIN_COUNT,
        ).reshape(node_count, -1)
        totals = np.bincount(visits.nodes, visits.weights, node_count)
        gram = residuals.T @ (residuals / (1 + totals * fractions * (1 - fractions))[:, np.newaxis])
        ridge = 1e-3 * np.trace(gram) + (1 + np.count_nonzero(totals)) / SCORE_BIN_COUNT
        counts = np.bincount(bins, minlength=SCORE_BIN_COUNT)
        weights = np.linalg.solve(gram + ridge * np.eye(SCORE_BIN_COUNT), counts)[bins]
        weights = np.clip(weights / weights.mean(), 1 / MAX_REWEIGHTING, MAX_REWEIGHTING)
        weights *= weights.sum() / (weights @ weights)  # they sum to the effective row count
        return replace(visits, weights=visits.weights * weights[visits.rows])

    def compute_excess_fraction(self, visits: NodeVisits, max_ratio: float) -> float:
        """Return the largest fraction of rows in a node, beyond `max_ratio` times that in training.

        It is at most 0 for any subset that holds 1 / `max_ratio` of the training rows or more.
        """
        children = np.where(visits.goes_left, self._left[visits.nodes], self._right[visits.nodes])
        weights = np.bincount(children, visits.weights)
        nodes = np.flatnonzero(weights)
        scales = visits.weight_scales[np.searchsorted(self._roots, nodes, "right") - 1]
        covers = self.trees.cover[nodes] / max(self.trees.cover[0], 1e-300)
        return float(np.max(weights[nodes] * scales - max_ratio * covers, initial=0.0))

    def compute_chi_squares(self, nodes: Ints, left_weights: Array, weights: Array) -> Floats:
        """Return each node's statistic; `left_weights` may have leading axes of alternatives."""
        fractions = np.clip(left_weights / np.maximum(weights, 1e-300), 0, 1)
        angles = np.arcsin(np.sqrt(fractions)) - np.arcsin(np.sqrt(self.left_fractions[nodes]))
        return np.asarray(4 * weights * angles**2 * self._has_cover[nodes])

    def compute_column_misfits(self, visits: NodeVisits) -> Floats:
        """Return the fields of `Misfit` for the splits on each spec column (columns × 3)."""
        weights = np.bincount(visits.nodes, visits.weights)
        left_weights = np.bincount(visits.nodes, visits.weights * visits.goes_left)
        nodes = np.flatnonzero(weights)
        chi_squares = self.compute_chi_squares(nodes, left_weights[nodes], weights[nodes])
        terms, column_count = (chi_squares, None, weights[nodes]), int(self.columns.max()) + 1
        return np.column_stack(
            [np.bincount(self.columns[nodes], term, column_count) for term in terms]
        )

    def compute_misfit(self, visits: NodeVisits, columns: Ints | None = None) -> Misfit:
        """Return the misfit at the splits on these spec columns, or at all splits."""
        misfits = self.compute_column_misfits(visits)
        selected = misfits if columns is None else misfits[columns[columns < len(misfits)]]
        return Misfit(*selected.sum(axis=0).tolist())

    def compute_importance_fraction(self, columns: Ints) -> float:
        """Return the fraction of the trees' variance in training that splits on `columns` cause."""
        covers = self.trees.cover[: len(self.columns)]
        means, fractions = self.trees.value[: len(covers), 0], self.left_fractions
        for _ in range(MAX_DEPTH):
            differences = means[self._left] - means[self._right]
            means = np.where(self.is_split, means[self._right] + fractions * differences, means)
        gains = covers * fractions * (1 - fractions) * differences**2 * self.is_split
        return float(gains[np.isin(self.columns, columns)].sum() / max(gains.sum(), 1e-300))

    def find_topmost_splits(self, columns: Ints) -> Bools:
        """Return which nodes have no split on these spec columns above them."""
        is_topmost, nodes = np.zeros(len(self.columns), bool), self._roots
        while len(nodes):
            is_topmost[nodes] = True
            nodes = nodes[self.is_split[nodes] & ~np.isin(self.columns[nodes], columns)]
            nodes = np.concatenate([self._left[nodes], self._right[nodes]])
        return is_topmost
