"""Synthetic main effects and pairwise products, whose Shapley values have a closed form."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whyso.data.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class TermMatrix:
    """Design matrices (rows × terms). A term is a function of one feature, such as an indicator."""

    main_terms: Floats  # the terms as they enter main effects
    pair_terms: Floats  # and as they enter products of pairs

    def __len__(self) -> int:
        return len(self.main_terms)

    def take(self, rows: Ints | slice) -> TermMatrix:
        return TermMatrix(self.main_terms[rows], self.pair_terms[rows])


@dataclass(frozen=True, eq=False)
class SyntheticEffects:
    """A score: an intercept, main effects of the terms, and products of pairs of terms."""

    feature_count: int
    term_features: Ints  # each term's feature index
    main_effects: Floats  # a coefficient for each term
    pair_effects: Floats  # terms × terms: symmetric, and 0 between the terms of one feature
    intercept: float = 0.0

    def compute_scores(self, rows: TermMatrix) -> Floats:
        """Return each row's score."""
        products = np.einsum("it,it->i", rows.pair_terms @ self.pair_effects, rows.pair_terms)
        return np.asarray(self.intercept + rows.main_terms @ self.main_effects + products / 2)

    def compute_shapley_values(
        self, rows: TermMatrix, reference: TermMatrix, weights: Floats | None = None
    ) -> Floats:
        """Return exact interventional Shapley values (rows × features) against a finite reference.

        Of a product a·b, the feature of a gets ½(a·E[b] − E[a·b] + a·b − E[a]·b).
        """
        terms, background, pairs = rows.pair_terms, reference.pair_terms, self.pair_effects
        mean = np.average(background, 0, weights)
        mean_products = np.average(background * (background @ pairs), 0, weights)
        paired = terms * (mean @ pairs) - mean_products + (terms - mean) * (terms @ pairs)
        main = (rows.main_terms - np.average(reference.main_terms, 0, weights)) * self.main_effects
        term_to_feature = np.equal.outer(self.term_features, range(self.feature_count))
        return np.asarray((main + paired / 2) @ term_to_feature)

    def compute_masked_scores(
        self, rows: TermMatrix, reference: TermMatrix, keep_mask: Any
    ) -> Floats:
        """Return the score of each row combined with each reference row (rows × reference rows).

        The features in `keep_mask` come from the row, and the others from the reference row.
        """
        keep = np.asarray(keep_mask, bool)[self.term_features]
        kept = TermMatrix(rows.main_terms * keep, rows.pair_terms * keep)
        rest = TermMatrix(reference.main_terms * ~keep, reference.pair_terms * ~keep)
        # One matrix product gives the cross terms, and adds each side's score.
        cross_effects = (kept.pair_terms @ self.pair_effects)[:, ~keep]
        rest_scores = self.compute_scores(rest) - self.intercept
        left = [cross_effects, self.compute_scores(kept), np.ones(len(rows))]
        right = [rest.pair_terms[:, ~keep], np.ones(len(rest)), rest_scores]
        return np.asarray(np.column_stack(left) @ np.column_stack(right).T)

    def sum_terms(self, rows: TermMatrix, weights: Floats) -> Floats:
        """Return, for each of `coefficients`, the weighted sum over rows of its regressor."""
        products = (rows.pair_terms.T * weights) @ rows.pair_terms
        return np.append(weights @ rows.main_terms, products[self._pair_indices])

    @property
    def coefficients(self) -> Floats:
        """The main effects, then those of each pair of terms from different features."""
        return np.append(self.main_effects, self.pair_effects[self._pair_indices])

    def with_coefficients(self, coefficients: Floats, intercept: float = 0.0) -> SyntheticEffects:
        """Return the same structure with new values of `coefficients` and `intercept`."""
        pairs, main = np.zeros(self.pair_effects.shape), coefficients[: len(self.main_effects)]
        pairs[self._pair_indices] = coefficients[len(main) :]
        return replace(self, main_effects=main, pair_effects=pairs + pairs.T, intercept=intercept)

    @property
    def _pair_indices(self) -> tuple[Ints, ...]:
        return np.nonzero(np.less.outer(self.term_features, self.term_features))


def create_zero_effects(feature_count: int, term_features: Ints) -> SyntheticEffects:
    size = len(term_features)
    return SyntheticEffects(feature_count, term_features, np.zeros(size), np.zeros((size, size)))


def fit_scale_factor(values: Floats, truth: Floats) -> float:
    """Return the non-negative least-squares factor that scales `values` to `truth`."""
    return max(float(np.vdot(values, truth) / (np.vdot(values, values) or 1.0)), 0.0)
