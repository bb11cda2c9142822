"""Stratified random splits, of rows or of entities whose rows stay together."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats, Ints, sum_by_group

MAX_DRAW_COUNT = 50
MAX_DRAWN_ROWS = 2_000_000  # over all draws; a large table is balanced by its first
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def draw_stratified_order(strata: Ints | Floats, rng: np.random.Generator) -> Ints:
    """Return shuffled row indices, in which every contiguous run has the strata's proportions.

    So a prefix is a stratified sample, and `np.array_split` gives disjoint stratified parts.
    """
    shuffled = rng.permutation(len(strata))
    grouped = shuffled[np.argsort(strata[shuffled], kind="stable")]
    sizes = np.unique(strata, return_counts=True)[1]
    quantiles = np.concatenate([(np.arange(size) + rng.random()) / size for size in sizes])
    return grouped[np.argsort(quantiles, kind="stable")]


def assign_strata(target: pd.Series, has_classes: bool) -> Ints:
    """Return each row's stratum: its class, or for a continuous `target` its decile."""
    if has_classes:
        return np.asarray(pd.factorize(target)[0])
    return np.asarray(10 * (target.rank().to_numpy() - 1) // len(target), np.intp)


def split_by_entity(
    entity_ids: Ints,
    strata: Ints,
    has_classes: bool,
    fractions: Sequence[float],
    rng: np.random.Generator,
) -> list[Ints]:
    """Return the row indices of disjoint parts that hold about `fractions` of the rows each.

    No entity is in two parts. Of several systematic draws, the one whose parts come closest to
    their proportion of each stratum is kept. Any prefix of a part is roughly stratified too.
    """
    entity_ids = np.unique(entity_ids, return_inverse=True)[1]
    strata = np.unique(strata, return_inverse=True)[1]
    sizes, stratum_sizes = np.bincount(entity_ids), np.bincount(strata)
    # A class counts by its rarity. A decile of a continuous target counts by its rank.
    row_scores = 1 / stratum_sizes[strata] if has_classes else strata
    scores = sum_by_group(entity_ids, row_scores) / sizes
    expected = np.outer(fractions, stratum_sizes)

    def draw_parts() -> list[Ints]:
        order = _order_entities(scores, sizes, rng)
        row_order = np.argsort(np.argsort(order)[entity_ids], kind="stable")
        return np.split(row_order, _find_boundaries(sizes[order], fractions))

    def compute_imbalance(parts: list[Ints]) -> tuple[int, float]:
        counts = np.array([np.bincount(strata[p], minlength=len(stratum_sizes)) for p in parts])
        absent_count = int((counts == 0).sum()) if has_classes else 0
        return absent_count, float((np.square(counts - expected) / expected).sum())

    draw_count = int(np.clip(MAX_DRAWN_ROWS // len(strata), 1, MAX_DRAW_COUNT))
    return min((draw_parts() for _ in range(draw_count)), key=compute_imbalance)


def _order_entities(scores: Floats, sizes: Ints, rng: np.random.Generator) -> Ints:
    """Return a random order in which every run is spread evenly over the scores and sizes."""
    ranked = np.lexsort([rng.random(len(sizes)), sizes, scores.round(12)])
    low_discrepancy = (rng.random() + _GOLDEN_RATIO * np.arange(len(sizes))) % 1
    return np.asarray(ranked[np.argsort(low_discrepancy)])


def _find_boundaries(sizes: Ints, fractions: Sequence[float]) -> Ints:
    """Return the row offsets between entities that are nearest to the cumulative `fractions`."""
    ends = np.cumsum(sizes)
    inner_ends = ends[:-1] if len(ends) > 1 else ends
    targets = np.cumsum(fractions)[:-1] * ends[-1]
    return np.array([inner_ends[np.abs(inner_ends - target).argmin()] for target in targets])
