"""LIME's neighbours of a row: copies of it in which some features come from a reference row."""

from __future__ import annotations

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.table import Table
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.models.probe import PerturbationPredictor
from whyso.runtime.threads import split_range
from whyso.stats.hashing import compute_row_seeds

_FIRST_STAGE_SIZE = 16
_SECOND_STAGE_FRACTION = 0.1
_MAX_MASK_SIZE = 2**24


class NeighbourSample:
    """Which features each neighbour changes, and to what. All explained rows share one sample.

    A neighbour with d changes has the kernel weight `width ** d`. Sampling in proportion to it
    gives the weighted fit without spending predictions on neighbours of negligible weight.
    """

    def __init__(self, context: Context, width: float, size: int) -> None:
        rng = context.create_rng("lime")
        self.context = context
        self.reference_indices = rng.choice(len(context.reference), size, p=context.weights)
        replacement_rows = context.reference.take(self.reference_indices)
        self.replacements = context.get_perturbation_predictor(replacement_rows)
        self.changed: Bools = rng.random((size, len(context.features))) < width / (1 + width)
        self.hashes = _hash_features(self.replacements)

    def __len__(self) -> int:
        return len(self.changed)


class Neighbourhoods:
    """The model's predictions for a batch of rows (rows × outputs), and for their neighbours."""

    def __init__(self, sample: NeighbourSample, rows: Table, scale: Scale) -> None:
        self.sample, self.rows, self._scale = sample, rows, scale
        self._predictor = sample.context.get_perturbation_predictor(rows)
        self._hashes = _hash_features(self._predictor)
        self.row_predictions: Floats = self._predictor.predict(scale)

        # Neighbours that the model cannot distinguish are predicted once.
        keys = np.einsum("rf,nf->rn", self._hashes, (~sample.changed).astype(np.uint64))
        keys += (sample.hashes * sample.changed).sum(axis=1)
        inverse, unique_keys = pd.factorize(keys.ravel())
        distinct = np.empty(len(unique_keys), np.intp)
        distinct[inverse] = np.arange(len(inverse))
        predictions = self._predict_neighbours(*np.divmod(distinct, len(sample)))[inverse]
        self.predictions: Floats = predictions.reshape(len(rows), len(sample), -1)

    def create_table(self, row_index: int) -> Table:
        """Return one row's neighbours, followed by the row itself."""
        sample = self.sample
        keep_mask = np.vstack([~sample.changed, np.ones_like(sample.changed[:1])])
        keep_mask = keep_mask[:, sample.context.features.column_to_feature]
        rows = np.full(len(keep_mask), row_index)
        neighbours = np.arange(len(keep_mask)) % len(sample)
        return self.rows.combine_rows(rows, sample.replacements.rows, neighbours, keep_mask)

    def find_used_features(self, significance: Floats) -> Bools:
        """Return whether changing a feature alone moved a prediction (rows × features × outputs).

        A fit would give an ignored feature a small noisy value. So all features not yet known to be
        used are restored at once; where that moves the prediction, they are restored one at a time.
        This is tried on a fraction of the neighbours, and on all of them for a feature whose
        `significance`, its fitted magnitude beyond noise, is positive.
        """
        is_used = np.zeros(significance.shape, bool)
        is_float32 = (self.predictions.astype(np.float32) == self.predictions).all(axis=1)
        tolerance = np.where(is_float32, 2.0**-22, 1e-12) * np.abs(self.predictions).max(axis=1)
        second_end = max(int(_SECOND_STAGE_FRACTION * len(self.sample)), 2 * _FIRST_STAGE_SIZE)
        stages = np.split(np.arange(len(self.sample)), [_FIRST_STAGE_SIZE, second_end])
        for k in range(significance.shape[2]):
            for stage, trials in enumerate(stages):
                is_candidate = significance[..., k] > tolerance[:, [k]] if stage == 2 else True
                undecided = np.flatnonzero((is_candidate & ~is_used[..., k]).any(axis=1))
                rows, neighbours = undecided.repeat(len(trials)), np.tile(trials, len(undecided))
                while len(rows):
                    mask = ~is_used[rows, :, k] & self.sample.changed[neighbours]
                    mask &= self._hashes[rows] != self.sample.hashes[neighbours]
                    differs = mask.any(axis=1)
                    rows, neighbours, mask = rows[differs], neighbours[differs], mask[differs]
                    restored = self._predict_neighbours(rows, neighbours, mask)
                    change = np.abs(restored - self.predictions[rows, neighbours])
                    moved = change[:, k] > tolerance[rows, k]
                    rows, neighbours, mask = rows[moved], neighbours[moved], mask[moved]
                    first = np.diff(rows, prepend=-1) != 0
                    self._mark_used(rows[first], neighbours[first], mask[first], tolerance, is_used)
                    rows, neighbours = rows[~first], neighbours[~first]
        return is_used

    def _mark_used(
        self, rows: Ints, neighbours: Ints, mask: Bools, tolerance: Floats, is_used: Bools
    ) -> None:
        """Restore the features in `mask` one by one, and set `is_used` where a prediction moves."""
        cases, features = np.nonzero(mask)
        rows, neighbours = rows[cases], neighbours[cases]
        prefix_mask = mask[cases] & (np.arange(mask.shape[1]) <= features[:, None])
        after = self._predict_neighbours(rows, neighbours, prefix_mask)
        is_start = np.diff(cases, prepend=-1)[:, None] != 0
        before = np.where(is_start, self.predictions[rows, neighbours], np.roll(after, 1, axis=0))
        is_used[rows, features] |= np.abs(after - before) > tolerance[rows]

    def _predict_neighbours(
        self, rows: Ints, neighbours: Ints, mask: Bools | None = None
    ) -> Floats:
        """Return predictions for (row, neighbour) pairs, with the features in `mask` restored."""
        sample, column_features = self.sample, self.sample.context.features.column_to_feature
        predictions = np.empty((len(rows), self.row_predictions.shape[1]))
        for batch in split_range(len(rows), max(_MAX_MASK_SIZE // len(column_features), 1)):
            keep_mask = ~sample.changed.take(neighbours[batch], axis=0)
            if mask is not None:
                keep_mask |= mask[batch]
            if keep_mask.shape[1] < len(column_features):
                keep_mask = keep_mask[:, column_features]
            predictions[batch] = self._predictor.predict_masked(
                rows[batch], sample.replacements, neighbours[batch], keep_mask, self._scale
            )
        return predictions


def _hash_features(predictor: PerturbationPredictor) -> Array:
    """Return hashes (rows × features) whose sum over features identifies a row to the model."""
    features = predictor.context.features
    hashes = np.empty((len(predictor), len(features)), np.uint64)
    for index in range(len(features)):
        content = predictor.hash_rows(features.get_columns(index)).astype(np.uint64)
        salt = np.full_like(content, index)
        hashes[:, index] = compute_row_seeds(np.vstack([content, salt, salt]), 0)
    return hashes
