"""Importance as an average of contributions over rows, and its sampling error."""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from whyso.data.arrays import Floats, Ints, sum_by_group
from whyso.runtime.threads import split_range
from whyso.stats.quantiles import compute_quantiles

QUANTILE_LEVELS = (0.1, 0.9)
_BLOCK_VALUES = 2**21


def compute_mean_absolute(values: Floats, weights: Floats) -> Floats:
    """Return the weighted mean of |`values`| over the first axis."""
    total = np.zeros(values.shape[1:])
    for rows in _split_blocks(len(values), total.size):
        total += np.tensordot(weights[rows], np.abs(values[rows]), 1)
    return total


def compute_absolute_quantiles(values: Floats, weights: Floats) -> Floats:
    """Return the `QUANTILE_LEVELS` quantiles of |`values`| over rows (levels × the other axes)."""
    row_weights = None if np.ptp(weights) == 0 else weights
    quantiles = np.empty((len(QUANTILE_LEVELS), *values.shape[1:]))
    for features in _split_blocks(values.shape[1], values[:, 0].size):
        magnitudes = np.abs(values[:, features])
        quantiles[:, features] = compute_quantiles(magnitudes, QUANTILE_LEVELS, row_weights)
    return quantiles


def estimate_mean_absolute_stderr(values: Floats, stderr: Floats, weights: Floats) -> Floats:
    """Return the root-mean-square error of the mean of |`values`|, from its variance and bias.

    Noise with standard deviation s raises |value| by 0.8s on average where the true value is 0, and
    by less elsewhere. More rows do not reduce that bias. Each entry contributes 2s/√π · exp(−z²/2),
    where z is value/s: its expectation equals the bias at a true 0, and exceeds it elsewhere.
    """
    duplicate_ids = find_duplicate_ids(values, stderr)
    shared_weights = sum_by_group(duplicate_ids, weights)[duplicate_ids]
    variance, bias = np.zeros((2, *values.shape[1:]))
    for rows in _split_blocks(len(values), bias.size):
        noise = stderr[rows]
        variance += np.tensordot(weights[rows] * shared_weights[rows], noise**2, 1)
        with np.errstate(over="ignore"):
            z = np.divide(values[rows], noise, out=np.zeros(noise.shape), where=noise > 0)
            bias += np.tensordot(weights[rows], noise * np.exp(-(z**2) / 2), 1)
    return np.sqrt(variance + (2 / math.sqrt(math.pi) * bias) ** 2)


def find_duplicate_ids(values: Floats, stderr: Floats) -> Ints:
    """Return an id for each row, equal for rows that drew one sample and so have the same errors.

    They are identified by equal results, since the model may not distinguish inputs that differ.
    """
    projection = np.random.default_rng(0).normal(size=(2, *values.shape[1:]))
    keys = np.empty(len(values))
    for rows in _split_blocks(len(values), projection[0].size):
        keys[rows] = np.tensordot(values[rows], projection[0], projection[0].ndim)
        keys[rows] += np.tensordot(stderr[rows], projection[1], projection[1].ndim)
    order = np.argsort(keys)
    ids = np.empty(len(keys), np.intp)
    ids[order] = np.append(0, np.cumsum(np.diff(keys[order]) > 1e-12 * np.abs(keys).max()))
    return ids


def compute_level_importance(levels: Ints, values: Floats, weights: Floats) -> Floats:
    """Return each level's importance: 2p(1−p) times |its rows' mean value − the other rows'|.

    `levels` holds each row's level index, and p is the level's weight.
    """
    level_weights = sum_by_group(levels, weights)
    return 2 * np.abs(sum_by_group(levels, weights * values) - level_weights * (weights @ values))


def compute_level_stderr(
    levels: Ints, stderr: Floats, weights: Floats, duplicate_ids: Ints
) -> Floats:
    """Return the standard error of each level's importance."""
    level_weights = sum_by_group(levels, weights)
    within = sparse.csr_array((weights * stderr, (levels, duplicate_ids)))  # levels × ids
    overall = within.sum(axis=0)
    variance = (within * within).sum(axis=1) - 2 * level_weights * (within @ overall)
    return 2 * np.sqrt(np.maximum(variance + level_weights**2 * (overall @ overall), 0.0))


def _split_blocks(count: int, item_size: int) -> list[slice]:
    return split_range(count, _BLOCK_VALUES // max(item_size, 1))
