"""Assigning each tree to an engine. Whether values are exact never depends on the batch."""

from __future__ import annotations

from itertools import starmap

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.kernels.table_counts import FailureCounts
from whyso.kernels.table_entries import MAX_BATCH_ROWS
from whyso.kernels.table_plan import MAX_LEAF_PLAYERS
from whyso.models.reference_context import CacheKey, ReferenceContext
from whyso.models.trees.engine import Batch, Engine
from whyso.models.trees.ensemble import Ensemble
from whyso.models.trees.path import TRAVERSAL_SECONDS, PathEngine
from whyso.models.trees.sampled import DeepTrees, shuffle_reference
from whyso.models.trees.scoring import Scorer
from whyso.models.trees.symmetric import SymmetricEngine, get_summary
from whyso.models.trees.tables import Layout, TableEngine, estimate_fill_time, select_table_trees

MAX_PATH_FEATURES = 14  # path-dependent counts list every subset of a leaf's features
COVER_SECONDS = 12e-9  # for each of those subsets
LOOKUP_SECONDS = 2.5e-9  # for one leaf and one row
MIN_PATH_TABLE_ROWS = 256  # for fewer, planning the tables costs more than it saves


class EngineSelector:
    """Creates the engines for the trees of one explained output, and caches them in the context.

    Attributes:
        constant: The output's offset, plus its trees that have no split.
    """

    def __init__(self, scorer: Scorer, score_weights: Floats) -> None:
        """`score_weights` projects the raw scores on the output."""
        self._scorer, self._output, self._path_call_count = scorer, score_weights.tobytes(), 0
        ensemble = self._ensemble = scorer.ensemble
        self._values = ensemble.project_values(score_weights)
        has_split = ensemble.node_counts > 1
        lone_leaves = ensemble.forest.tree_starts[:-1][~has_split]
        self.constant = float(ensemble.offset @ score_weights + self._values[lone_leaves].sum())
        is_nonzero = ensemble.reduce_by_tree(np.logical_or, self._values != 0)
        self._trees = np.flatnonzero(is_nonzero & has_split)

    def get_path_engines(
        self, ensemble: Ensemble, context: ReferenceContext, interactions: bool, row_count: int
    ) -> list[Engine]:
        """Return the fastest engines for path-dependent values of about `row_count` rows.

        `ensemble` is the model's, with any combinations replaced by joint features.
        """
        self._path_call_count += 1
        size = 0
        if self._path_call_count > 2 and self._can_cache_tables(ensemble, context, interactions):
            size = MAX_BATCH_ROWS  # repeated calls share their tables, as one large batch does
        elif row_count >= MIN_PATH_TABLE_ROWS:  # a power of two, so similar calls share engines
            size = 1 << min(row_count, MAX_BATCH_ROWS).bit_length() - 1

        def create_engines() -> list[Engine]:
            table_trees = _select_path_tables(ensemble, self._trees, size)
            engines: list[Engine] = []
            if len(table_trees):
                layout = _get_layout(ensemble, context, table_trees)
                counts = context.get_cached(CacheKey("covers", (layout,)), layout.count_covers)
                engines.append(TableEngine(layout, counts, self._values, interactions))
            if len(other_trees := np.setdiff1d(self._trees, table_trees)):
                engines.append(PathEngine(ensemble, other_trees, self._values, interactions))
            return engines

        key = CacheKey("path", (self._output, interactions, size))
        return context.get_cached(key, create_engines)

    def _can_cache_tables(
        self, ensemble: Ensemble, context: ReferenceContext, interactions: bool
    ) -> bool:
        def check_capacity() -> bool:
            trees = _select_path_tables(ensemble, self._trees, MAX_BATCH_ROWS)
            if not len(trees):
                return False
            panels = _get_layout(ensemble, context, trees).get_panels(interactions)
            return panels.can_cache(self._scorer.cache_capacity)

        key = CacheKey("can cache path tables", (self._output, interactions))
        return context.get_cached(key, check_capacity)

    def can_use_only_tables(self, reference_size: int) -> bool:
        """Return whether lookup tables can explain every tree against so many reference rows."""
        trees = select_table_trees(self._ensemble, self._trees, reference_size, MAX_LEAF_PLAYERS)
        return len(trees) == len(self._trees)

    def get_interventional_engines(
        self, context: ReferenceContext, interactions: bool, sample_all: bool
    ) -> tuple[list[Engine], DeepTrees | None]:
        """Return the exact engines, and any trees that remain to be sampled."""

        def create_engines() -> tuple[list[Engine], DeepTrees | None]:
            size, max_features = len(context.reference), 0 if sample_all else MAX_LEAF_PLAYERS
            table_trees = select_table_trees(self._ensemble, self._trees, size, max_features)
            deep_trees = np.setdiff1d(self._trees, table_trees)
            engines: list[Engine] = []
            if len(table_trees):
                layout = _get_layout(self._ensemble, context, table_trees)
                key = CacheKey("counts", (table_trees.tobytes(),), retain=True)
                counts = context.get_cached(key, lambda: self._count_reference(context, layout))
                engines.append(TableEngine(layout, counts, self._values, interactions))
            if not sample_all and (summary := get_summary(self._scorer, context, deep_trees)):
                engines.append(SymmetricEngine(self._ensemble, summary, self._values, interactions))
                deep_trees = np.setdiff1d(deep_trees, summary.layout.indices)
            return engines, self._prepare_sampling(context, deep_trees) if len(deep_trees) else None

        parameters = self._output, interactions, sample_all
        key = CacheKey("interventional", parameters, retain=True)
        return context.get_cached(key, create_engines)

    def _count_reference(self, context: ReferenceContext, layout: Layout) -> FailureCounts:
        binner = self._scorer.binner

        def select_weighted(row_slice: slice, batch: Batch) -> tuple[Batch, Floats]:
            weights = context.weights[row_slice].copy()
            if 0 < 2 * np.count_nonzero(weights) <= len(weights):
                return binner.take_rows(batch, np.flatnonzero(weights)), weights[weights != 0]
            return batch, weights

        weighted = starmap(select_weighted, binner.iter_batches(context.reference, context))
        return layout.count_reference(weighted, len(context.reference), context.threads)

    def _prepare_sampling(self, context: ReferenceContext, trees: Ints) -> DeepTrees:
        key, scorer = CacheKey("shuffled reference"), self._scorer
        reference = context.get_cached(key, lambda: shuffle_reference(scorer, context))
        batch = Batch(reference.rows, reference.row_count)
        scores = scorer.sum_leaf_values(batch, trees, self._values, context.threads)
        base = float(np.mean(scores * reference.weights[: reference.row_count]))
        return DeepTrees(self._ensemble, trees, self._values, reference, base)


def _get_layout(ensemble: Ensemble, context: ReferenceContext, trees: Ints) -> Layout:
    key = CacheKey("layout", (ensemble, trees.tobytes()), depends_on_weights=False)
    return context.get_cached(key, lambda: Layout(ensemble, trees))


def _select_path_tables(ensemble: Ensemble, trees: Ints, row_count: int) -> Ints:
    """Return those of `trees` whose tables fit in memory and cost less than `PathEngine`."""
    if not row_count:
        return trees[:0]
    feature_counts = np.minimum(ensemble.path_feature_counts, MAX_LEAF_PLAYERS)
    set_counts = 2.0**feature_counts
    fill_seconds = estimate_fill_time(feature_counts, set_counts, row_count, interactions=False)
    leaf_seconds = COVER_SECONDS * set_counts + fill_seconds + LOOKUP_SECONDS * row_count
    table_seconds = ensemble.reduce_by_tree(np.add, leaf_seconds * ensemble.is_leaf)
    cheaper = trees[(table_seconds < TRAVERSAL_SECONDS * ensemble.node_counts * row_count)[trees]]
    return select_table_trees(ensemble, cheaper, 2**MAX_PATH_FEATURES, MAX_PATH_FEATURES)
