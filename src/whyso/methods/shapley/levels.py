"""Importance of each level of a categorical feature."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.frame_table import FrameTable
from whyso.data.special_values import MISSING_LABEL, locate_codes
from whyso.data.table import Column
from whyso.methods.shapley.result import ShapleyResult
from whyso.stats import averaging
from whyso.text.format import format_value


def split_by_level(result: ShapleyResult, means: Floats, errors: Floats | None) -> dict[str, Any]:
    """Return the fields of an `Importance` in which each level is an entry `(feature, level)`.

    Numbers, dates and groups keep their `means` and `errors`. Missing is the level None. A special
    value is the level `(feature, code)`, and its column's entry then covers only ordinary values.
    """
    weights, categories = result.shares, _find_categories(result)
    noise = result.stderr
    duplicate_ids = None if noise is None else averaging.find_duplicate_ids(result.values, noise)
    features: list[Hashable] = []
    labels: list[str] = []
    values, stderr = [], []
    for j, (name, label) in enumerate(
        zip(result.features, result.feature_groups.labels, strict=True)
    ):
        if j not in categories:
            features.append(name)
            labels.append(label)
            values.append(means[j : j + 1])
            stderr += [] if errors is None else [errors[j : j + 1]]
            continue
        column, level_labels = categories[j]
        levels = (*column.levels, None)
        codes, row_levels = np.unique(column.values % np.int64(len(levels)), return_inverse=True)
        features += [(name, levels[code]) for code in codes]
        labels += [f"{label} = {level_labels[code]}" for code in codes]
        # Each output is scored separately.
        score_levels = partial(averaging.compute_level_importance, row_levels)
        values.append(np.apply_along_axis(score_levels, 0, result.values[:, j], weights))
        if noise is not None:
            estimate = partial(averaging.compute_level_stderr, row_levels)
            stderr.append(np.apply_along_axis(estimate, 0, noise[:, j], weights, duplicate_ids))
        if column.kind == "number" and (is_ordinary := column.values < 0).any():
            features[-1], labels[-1] = name, label
            values[-1][-1], error = _score_ordinary_values(result, j, weights * is_ordinary)
            if error is not None:
                stderr[-1][-1] = error
    return {
        "features": features,
        "labels": tuple(labels),
        "values": np.concatenate(values),
        "stderr": np.concatenate(stderr) if stderr else None,
    }


def _score_ordinary_values(result: ShapleyResult, index: int, weights: Floats) -> tuple[Any, Any]:
    """Return the weighted sum of absolute deviations from the rows' mean value, and its error."""
    values = result.values[:, [index]]
    deviations = values - np.tensordot(weights, values, 1) / (weights.sum() or 1.0)
    score = averaging.compute_mean_absolute(deviations, weights)[0]
    if result.stderr is None:
        return score, None
    stderr = result.stderr[:, [index]]
    return score, averaging.estimate_mean_absolute_stderr(deviations, stderr, weights)[0]


def _find_categories(result: ShapleyResult) -> dict[int, tuple[Column, list[str]]]:
    """Return each feature that has levels, as level indices, with a label for each and for −1.

    A numeric column's levels are its special values, and −1 stands for all of its other values.
    """
    categories = {}
    for feature_index, column_index in enumerate(result.get_column_indices().tolist()):
        codes = {} if column_index < 0 else result.get_codes(column_index)
        codes = {code: label for code, label in codes.items() if label != MISSING_LABEL}
        # A matrix holds numbers only, and a sparse one is slow to read by column.
        if column_index < 0 or not (codes or isinstance(result.rows, FrameTable)):
            continue
        column = result.rows.get_column(column_index)
        if column.kind == "category":
            categories[feature_index] = column, [*map(format_value, column.levels), MISSING_LABEL]
        elif ((indices := locate_codes(column, codes)) >= 0).any():
            column = replace(column, values=indices, levels=tuple(codes))
            categories[feature_index] = column, [*codes.values(), MISSING_LABEL]
    return categories
