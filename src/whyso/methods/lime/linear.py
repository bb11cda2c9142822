"""LIME's linear surrogate.

Each changed feature has an indicator term, for leaving the row's own value, and linear terms in the
value that it takes. Neither depends on the row, so one factorisation serves every row. A feature's
contribution is the surrogate's mean loss when that feature alone is changed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Bools, Floats, sum_by_group
from whyso.data.cells import encode_as_floats
from whyso.data.special_values import locate_codes
from whyso.methods.lime.neighbours import NeighbourSample
from whyso.methods.special_values import find_special_values
from whyso.stats.ranking import rank_descending

MAX_VALUE_TERMS = 600
SAMPLES_PER_TERM = 4


class LinearFit(NamedTuple):
    """Least-squares fits to several sets of predictions, which the first axis indexes."""

    coefficients: Floats
    values: Floats
    stderr: Floats
    base: Floats


class _Term(NamedTuple):
    feature: int
    priority: float  # the lowest are kept when there are too many terms
    values: Floats | Bools  # its value in each neighbour that changes the feature
    mean: float  # over the reference
    unseen: float = 0.0  # for a level: the weight of its column's levels that were never sampled


class LinearFitter:
    """The design matrix of a neighbour sample, and its pseudoinverse."""

    def __init__(self, sample: NeighbourSample) -> None:
        size, feature_count = sample.changed.shape
        max_terms = min(MAX_VALUE_TERMS, size // SAMPLES_PER_TERM - feature_count)
        terms: list[_Term] = []
        for column_index in range(len(sample.context.reference.names)):
            terms += _create_terms(sample, column_index, max_terms)
            terms = sorted(terms, key=lambda term: term.priority)[:max_terms]

        self._term_features = np.array([*range(feature_count), *(term.feature for term in terms)])
        design = np.zeros((len(self._term_features), size))
        design[:feature_count] = sample.changed.T
        # Contributions are these linear combinations of the coefficients.
        self._readout = -np.eye(feature_count, len(design))
        self._unseen = np.zeros_like(self._readout)
        for k, term in enumerate(terms, feature_count):
            mean, std = term.values.mean(), term.values.std()
            design[k, sample.changed[:, term.feature]] = (term.values - mean) / std
            self._readout[term.feature, k] = (mean - term.mean) / std
            self._unseen[term.feature, k] = (term.unseen / std) ** 2
        self._unseen /= np.maximum(np.count_nonzero(self._unseen, axis=1), 1)[:, None]
        self._means = design.mean(axis=1)
        self._design = design - self._means[:, None]
        self._gram = self._design @ self._design.T
        self._solver = np.linalg.pinv(self._gram, 1e-11, hermitian=True) @ self._design
        # Leave-one-out residuals times each neighbour's influence give the errors (HC3).
        leverage = np.einsum("tn,tn->n", self._solver, self._design) + 1 / size
        self._influence = (self._readout @ self._solver / np.maximum(1 - leverage, 0.05)) ** 2

    def fit(self, predictions: Floats) -> LinearFit:
        """Return a fit to each row of `predictions` (sets × neighbours)."""
        mean = predictions.mean(axis=1)
        centred = predictions - mean[:, None]
        coefficients = centred @ self._solver.T
        values = coefficients @ self._readout.T
        centred -= coefficients @ self._design
        variance = np.square(centred, out=centred) @ self._influence.T
        variance += coefficients**2 @ self._unseen.T
        base = mean - coefficients @ self._means - values.sum(axis=1)
        return LinearFit(coefficients, values, np.sqrt(variance), base)

    def compute_fidelity(self, predictions: Floats, fit: LinearFit, selected: Bools) -> Floats:
        """Return each set's adjusted R², using only the terms of the `selected` features."""
        size, is_selected = predictions.shape[1], selected[:, self._term_features]
        total = predictions.var(axis=1) * size
        dropped = np.where(is_selected, 0.0, fit.coefficients)
        explained, omitted = (((c @ self._gram) * c).sum(1) for c in (fit.coefficients, dropped))
        residual = (total - explained + omitted) * (size - 1) / (size - 1 - is_selected.sum(1))
        varies = total > size * (1e-12 * np.abs(predictions).max(axis=1)) ** 2
        return 1 - np.divide(residual, total, out=np.zeros_like(total), where=varies).clip(0)


def _create_terms(sample: NeighbourSample, column_index: int, max_terms: int) -> Iterator[_Term]:
    """Yield a column's terms: for levels, or for its number, missingness and special values."""
    context = sample.context
    feature, weights = int(context.features.column_to_feature[column_index]), context.weights
    column = context.reference.get_column(column_index)
    indices = sample.reference_indices[sample.changed[:, feature]]
    if column.kind == "category":
        codes = column.values.astype(np.intp) + 1
        level_weights = sum_by_group(codes, weights)
        counts = np.bincount(codes[indices], minlength=len(level_weights))
        unseen = float(level_weights[counts == 0].sum())
        # The most frequent level is the baseline, and has no term.
        for code in rank_descending(counts)[1 : min(np.count_nonzero(counts), max_terms + 1)]:
            priority, mean = -counts[code] / len(indices), float(level_weights[code])
            yield _Term(feature, priority, codes[indices] == code, mean, unseen)
        return
    numbers = encode_as_floats(column)
    is_known = np.isfinite(numbers)
    # A special value has its own term, like a level. One that is never sampled has none.
    special_values = find_special_values(context, column_index) if column.kind == "number" else {}
    code_indices = locate_codes(column, special_values)
    indicators = [code_indices == index for index in np.unique(code_indices[indices]) if index >= 0]
    is_ordinary = is_known & ~np.any(indicators, axis=0)
    sampled = numbers[indices][is_ordinary[indices]]
    filled = np.where(is_ordinary, numbers - (sampled[0] if len(sampled) else 0.0), 0.0)
    for values in (filled, is_known, *indicators):
        if (values[indices] != values[indices[0]]).any():
            yield _Term(feature, -1.0, values[indices], float(weights @ values))
