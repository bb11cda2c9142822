"""The backend for trees whose leaves hold linear models. `kernels.linear_leaves` has the method."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Floats, Ints, sum_by_group
from whyso.data.table import Table
from whyso.kernels import linear_leaves as kernels
from whyso.kernels.leaf_game import compute_shapley_weights
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.converted_model import ConvertedModel
from whyso.models.inputs import ModelInputs
from whyso.models.outputs import ExplainedOutputs
from whyso.models.reference_context import CacheKey, ReferenceContext
from whyso.models.representation import FLOAT32_EPSILON, LinearLeavesSpec, UnsupportedModelError
from whyso.runtime.progress import Progress
from whyso.runtime.threads import map_ordered, partition_by_cost, run_tasks, split_range
from whyso.stats.hashing import compute_row_seeds

MAX_CACHED_BYTES = 2**27
MAX_TASK_ROWS = 2048
SECONDS_PER_TREE = 2e-8  # to predict one row


class _Tree(NamedTuple):
    splits: Ints  # the indices in the model's `Splits` that its leaves' steps refer to
    leaves: list[kernels.Leaf]
    score_index: int


class LinearLeavesModel(ConvertedModel):
    backend = "composite"

    def __init__(
        self, spec: LinearLeavesSpec, inputs: ModelInputs, outputs: ExplainedOutputs, threads: int
    ) -> None:
        trees = spec.trees
        assert trees.inputs is not None
        super().__init__(inputs, trees.inputs, outputs)
        self._spec, self._inputs, self.threads = spec, inputs, threads
        self._features = inputs.get_feature_indices(trees.inputs)
        # After the nodes comes a split for each column, which sends only missing values right.
        count = len(trees.inputs)
        sets = np.full(len(trees.left), -1) if trees.category_set is None else trees.category_set
        self._splits = kernels.Splits(
            np.append(trees.column, np.arange(count)),
            np.append(trees.threshold, np.full(count, np.inf)),
            np.append(trees.missing_left, np.zeros(count, bool)),
            np.append(sets, np.full(count, -1)),
            trees.set_starts,
            trees.set_members,
        )
        self._children = np.column_stack([trees.right, trees.left])
        self._trees = [self._read_tree(index) for index in range(len(trees.first_score))]

    def _read_tree(self, index: int) -> _Tree:
        spec, trees = self._spec, self._spec.trees
        root = int(trees.starts[index])
        split_indices: dict[int, int] = {}
        leaves = []
        pending: list[tuple[int, list[tuple[int, bool]]]] = [(root, [])]
        while pending:
            node, path = pending.pop()
            if trees.left[node] >= 0:
                pending.append((root + trees.left[node], [*path, (node, True)]))
                pending.append((root + trees.right[node], [*path, (node, False)]))
                continue
            terms = slice(spec.term_starts[node], spec.term_starts[node + 1])
            columns = spec.term_columns[terms]
            path += [(len(trees.left) + column, True) for column in columns]
            splits = np.array([split for split, _ in path], np.int64)
            step_features = self._features[self._splits.column[splits]]
            features, players = np.unique(step_features, return_inverse=True)
            if len(features) > kernels.MAX_PLAYERS:
                raise UnsupportedModelError(f"a linear leaf depends on {len(features)} features")
            steps = [split_indices.setdefault(split, len(split_indices)) for split, _ in path]
            leaf = kernels.Leaf(
                features=features,
                step_splits=np.array(steps, np.int64),
                step_directions=np.array([is_left for _, is_left in path], bool),
                step_players=players,
                term_columns=columns,
                term_coefficients=spec.term_coefficients[terms],
                term_players=players[len(path) - len(columns) :],
                constant=float(spec.constants[node]),
            )
            if len(columns) or leaf.constant:
                leaves.append(leaf)
        return _Tree(np.array(list(split_indices), np.int64), leaves, trees.first_score[index])

    def _encode_rows(self, rows: Table, row_slice: slice) -> Floats:
        """Return the values of the spec's columns (columns × rows)."""
        table = self._inputs.transform(rows, row_slice)
        return np.ascontiguousarray(self._spec.trees.encode(table, np.arange(len(self._features))))

    def _split_rows(self, rows: Table) -> list[slice]:
        return split_range(len(rows), self._inputs.compute_batch_size(len(self._features)))

    def predict_raw(self, rows: Table) -> Floats:
        spec, trees = self._spec, self._spec.trees
        structure = self._splits, self._children, trees.starts[:-1], trees.first_score
        models = spec.constants, spec.term_starts, spec.term_columns, spec.term_coefficients
        scores = np.zeros((len(rows), spec.score_count))

        def add_scores(values: Floats, out: Floats, task: slice) -> None:
            for part in split_range(task.stop - task.start, MAX_TASK_ROWS):
                block = np.ascontiguousarray(values[task][part])
                kernels.add_scores(*structure, *models, block, out[task][part])

        for batch in self._split_rows(rows):
            values = self._encode_rows(rows, batch).T
            tasks = partition_by_cost(
                len(values), SECONDS_PER_TREE * len(self._trees), self.threads
            )
            run_tasks(partial(add_scores, values, scores[batch]), tasks, self.threads)
        return _require_finite(scores)

    def compute_tolerance(self, rows: Table) -> Floats | float:
        return FLOAT32_EPSILON * float(np.abs(self.predict_raw(rows)).max())

    def compute_raw_attribution(
        self,
        rows: Table,
        context: ReferenceContext,
        options: AttributionOptions,
        projection: Floats,
    ) -> Attribution:
        feature_count = len(context.features)
        shape = len(rows), feature_count, feature_count if options.interactions else 1
        score_indices = np.flatnonzero(projection.any(axis=1))
        values = np.zeros((len(score_indices), *shape))
        outs = dict(zip(score_indices.tolist(), values, strict=True))
        trees = [tree for tree in self._trees if tree.score_index in outs and tree.leaves]
        reference = context.get_cached(CacheKey("linear leaves"), lambda: _Reference(self, context))
        max_players = max((len(leaf.features) for t in trees for leaf in t.leaves), default=0)
        weights = compute_shapley_weights(max_players + 1, shape[2] > 1)
        with Progress(options.title, len(rows) * len(trees)) as progress:
            for batch in self._split_rows(rows):
                encoded = self._encode_rows(rows, batch)
                size = min(MAX_TASK_ROWS, max(-(-encoded.shape[1] // context.threads), 64))
                tasks = [(s, encoded[:, s].copy()) for s in split_range(encoded.shape[1], size)]
                summaries = map_ordered(reference.sum_patterns, trees, context.threads)
                for tree, summary in zip(trees, summaries, strict=True):
                    out = outs[tree.score_index][batch]
                    add_values = partial(self._add_tree_values, tree, summary, weights, out)
                    run_tasks(add_values, tasks, context.threads)
                    progress.advance(len(out))
        values = np.tensordot(projection[score_indices].T, _require_finite(values), 1)
        return Attribution(
            values if options.interactions else values[..., 0],
            None,
            reference.mean_scores @ projection,
            self.predict_raw(rows) @ projection,
            self.backend,
        )

    def compute_directions(self, tree: _Tree, values: Floats) -> Bools:
        """Return whether each row goes left at each of the tree's splits (splits × rows)."""
        directions = np.empty((len(tree.splits), values.shape[1]), bool)
        kernels.fill_directions(self._splits, tree.splits, values, directions)
        return directions

    def _add_tree_values(
        self,
        tree: _Tree,
        summary: list[tuple[Ints, Floats]],
        weights: Floats,
        out: Floats,
        task: tuple[slice, Floats],
    ) -> None:
        row_slice, values = task
        directions = self.compute_directions(tree, values)
        buffers = np.empty(values.shape[1], np.int64), np.empty(kernels.MAX_PLAYERS), out[row_slice]
        for leaf, (patterns, sums) in zip(tree.leaves, summary, strict=True):
            kernels.add_leaf_values(leaf, directions, values, patterns, sums, weights, *buffers)


class _Reference:
    """A context's reference rows, with the sums of as many trees as fit in the cache."""

    def __init__(self, model: LinearLeavesModel, context: ReferenceContext) -> None:
        is_weighted, rows = context.weights > 0, context.reference
        self._model, self._weights = model, context.weights[is_weighted]
        values = np.hstack([model._encode_rows(rows, batch) for batch in model._split_rows(rows)])
        self._values = np.ascontiguousarray(values[:, is_weighted])
        self.mean_scores = context.weights @ model.predict_raw(rows)
        self._summaries: dict[int, list[tuple[Ints, Floats]]] = {}
        # A stratum's fraction is 0, but these sums cost far more to compute than to read.
        self._free_bytes = MAX_CACHED_BYTES * max(context.cache_fraction, 0.25)

    def sum_patterns(self, tree: _Tree) -> list[tuple[Ints, Floats]]:
        """Return each leaf's `patterns` and `sums`, as `kernels.sum_reference` defines them."""
        if id(tree) in self._summaries:
            return self._summaries[id(tree)]
        directions, values, weights = self._merge_rows(tree)
        row_groups, summary = np.empty(len(weights), np.int64), []
        for leaf in tree.leaves:
            capacity = min(len(row_groups), 2 ** len(leaf.features))
            slots = np.empty(2 << capacity.bit_length(), np.int64)
            patterns, sums = (
                np.empty(capacity, np.int64),
                np.empty((capacity, len(leaf.features) + 1)),
            )
            arguments = values, weights, slots, row_groups, patterns, sums
            count = kernels.sum_reference(leaf, directions, *arguments)
            summary.append((patterns[:count].copy(), sums[:count].copy()))
        self._free_bytes -= sum(patterns.nbytes + sums.nbytes for patterns, sums in summary)
        if self._free_bytes >= 0:
            self._summaries[id(tree)] = summary
        return summary

    def _merge_rows(self, tree: _Tree) -> tuple[Bools, Floats, Floats]:
        """Return the directions, mean term columns and weight of each set of rows that go alike."""
        directions = self._model.compute_directions(tree, self._values)
        parts = np.split(directions.view(np.uint8), range(8, len(directions), 8))
        packed = [np.einsum("sr,s->r", p, 1 << np.arange(len(p), dtype=np.uint8)) for p in parts]
        ids = pd.factorize(compute_row_seeds(np.array(packed), 0))[0]
        weights = sum_by_group(ids, self._weights)
        indices, values = (
            np.empty(len(weights), np.intp),
            np.empty((len(self._values), len(weights))),
        )
        indices[ids] = np.arange(len(ids))
        for column in np.unique(np.concatenate([leaf.term_columns for leaf in tree.leaves])):
            values[column] = sum_by_group(ids, self._weights * self._values[column]) / weights
        return directions.take(indices, axis=1), values, weights


def _require_finite(values: Floats) -> Floats:
    """Return `values`, or raise ValueError unless all are finite."""
    if not np.isfinite(values).all():
        raise ValueError(
            "The rows have infinite values in a column that the model's linear leaves read, so "
            "its predictions are not finite. Correct or drop those rows."
        )
    return values
