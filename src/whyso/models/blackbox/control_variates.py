"""Two control variates that reduce the error from sampling only some of the reference rows.

Both are cross-fitted: each replicate of the sample is adjusted with coefficients estimated from the
other, which leaves it exactly unbiased. Arrays of values are 2 × strata × players × outputs.
"""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Floats, Ints, sum_by_group
from whyso.models.blackbox.reference import CodedReference

BIN_COUNT = 16
SHRINKAGE = 3.0  # the ridge penalty of a bin's fit, in games
TINY = np.finfo(float).tiny


class ControlVariates:
    """Predicts a player's value in a game from the reference row's output and value of the player.

    The prediction is linear in the output, within each bin of the player's values. Its mean over
    the whole reference is known, so only the residual has to be sampled.
    """

    def __init__(self, reference: CodedReference) -> None:
        weights, player_count = reference.weights, len(reference.players)
        centred = reference.outputs - reference.base
        self._z_scores = centred / np.maximum(np.sqrt(weights @ centred**2), TINY)
        self._bins = np.empty((len(reference), player_count), np.uint8)
        self._bin_weights = np.empty((player_count, BIN_COUNT, 1))
        self._bin_means = np.empty((player_count, BIN_COUNT, len(reference.base)))
        for player in range(player_count):
            bins = self._bins[:, player] = reference.bin_player(player, BIN_COUNT)
            self._bin_weights[player, :, 0] = sum_by_group(bins, weights, BIN_COUNT)
            for output, z_scores in enumerate(self._z_scores.T):
                self._bin_means[player, :, output] = sum_by_group(
                    bins, weights * z_scores, BIN_COUNT
                )
        self._bin_means /= np.maximum(self._bin_weights, TINY)

    def adjust_values(self, values: Floats, reference_indices: Ints) -> tuple[Floats, Floats]:
        """Return `values` with less variance, twice: cross-fitted, and then self-fitted.

        Cross-fitting keeps each replicate's expectation. Self-fitting keeps it independent of the
        other replicate. `reference_indices` (2 × strata) gives each game's reference row.
        """
        player_count, output_count = values.shape[2:]
        z_scores = self._z_scores[reference_indices][:, :, None, :]
        groups = self._bins[reference_indices] + np.arange(player_count) * BIN_COUNT
        groups = groups[..., None] * output_count + np.arange(output_count)
        offsets = z_scores - self._bin_means.ravel()[groups]

        def sum_groups(replicate: int, terms: Floats) -> Floats:
            return sum_by_group(groups[replicate].ravel(), terms.ravel(), self._bin_means.size)

        adjusted = np.empty((2, *values.shape))
        for i, z in enumerate(z_scores):
            # The overall trend is left to the stratification and to `enforce_efficiency`.
            residuals = values[i] - values[i].mean(axis=0)
            residuals -= (residuals * z).sum(axis=0) / ((z**2).sum(axis=0) + SHRINKAGE) * z
            levels = sum_groups(i, residuals) / (sum_groups(i, np.ones_like(residuals)) + SHRINKAGE)
            residuals -= levels[groups[i]]
            slopes = sum_groups(i, residuals * offsets[i])
            slopes /= sum_groups(i, offsets[i] ** 2) + SHRINKAGE
            known_mean = (levels.reshape(self._bin_means.shape) * self._bin_weights).sum(axis=1)
            adjusted[i] = values - levels[groups] - slopes[groups] * offsets + known_mean
        return adjusted[[1, 0], [0, 1]], adjusted[[0, 1], [0, 1]]


def enforce_efficiency(
    values: Floats, self_fitted: Floats, total: Floats, importance: Floats
) -> tuple[Floats, Floats]:
    """Return `values` adjusted so that their means sum to `total`, and an additional variance.

    A replicate's residual is divided in proportion to each player's covariance with the sum, in the
    other replicate of `self_fitted`. `importance` (players × outputs) is the prior for those
    proportions. An ignored player never gets any of it.
    """
    differences = np.diff(self_fitted, axis=1)  # adjacent strata estimate the variance within one
    prior_weight = 0.05 * (differences**2).sum(axis=(1, 2))[:, None] + 1e-30 * total**2 + 1e-300
    covariances = (differences * differences.sum(axis=2, keepdims=True)).sum(axis=1)
    covariances += prior_weight * importance
    sums = covariances.sum(axis=1, keepdims=True)
    slopes = np.divide(covariances, sums, out=np.zeros_like(covariances), where=sums > 0)[::-1]
    residuals = total - values.sum(axis=2)

    # A residual beyond what the replicates' differences explain comes from rows that both missed.
    explained = ((residuals[0] - residuals[1]) ** 2).sum(axis=0) / (2 * values.shape[1]) ** 2
    unexplained = np.maximum(residuals.mean(axis=(0, 1)) ** 2 - 4 * explained, 0)
    # Around their means both replicates use the same slopes, so that they stay comparable.
    mean = residuals.mean(axis=1, keepdims=True)[:, :, None]
    corrections = slopes[:, None] * mean + slopes.mean(axis=0) * (residuals[:, :, None] - mean)
    return values + corrections, unexplained * importance
