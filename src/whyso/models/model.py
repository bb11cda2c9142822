"""The operations that every model offers, with their black-box implementations."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.blackbox import compute_black_box_attribution
from whyso.models.predictive_model import PredictiveModel
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import CacheKey, ReferenceContext

# Returns the changes in the values (features × weightings × rows), and each row's error bound.
ShiftEstimator: TypeAlias = Callable[[Table], tuple[Floats, Floats]]


class Model(PredictiveModel):
    """A black box, which needs only predictions. Other backends override what they do faster."""

    deployed_model: Model | None = None  # of a per-unit model: the model with its exposure

    def create_per_unit_model(self) -> Model:
        """Return the model at an exposure of 1; this one if it has no exposure."""
        return self

    def compute_exposure(self, rows: Table) -> Floats | None:
        """Return the factor to which each row's response is proportional; None if there is none."""
        return None

    def create_perturbation_predictor(
        self, rows: Table, context: ReferenceContext
    ) -> PerturbationPredictor:
        """Return a new predictor of perturbed `rows`."""
        return PerturbationPredictor(self, rows, context)

    def get_perturbation_predictor(
        self, rows: Table, context: ReferenceContext
    ) -> PerturbationPredictor:
        """Return a predictor of perturbed `rows`. That of the reference is cached in `context`."""
        create_predictor = partial(self.create_perturbation_predictor, rows, context)
        if rows is context.reference:
            return context.get_cached(CacheKey("perturbation"), create_predictor)
        return create_predictor()

    def create_shift_estimator(
        self, context: ReferenceContext, reweighted: Iterable[ReferenceContext], count: int
    ) -> ShiftEstimator | None:
        """Return a function that compares a few rows' Shapley values under `count` other weights.

        The values are of the only output's score. `reweighted` may give weight only to rows that
        have weight in `context`. It is None unless it beats `compute_attribution` for each of them.
        """
        return None

    def compute_attribution(
        self, rows: Table, context: ReferenceContext, options: AttributionOptions
    ) -> Attribution:
        """Return the Shapley values or interactions of `rows`, against the context's reference."""
        if options.method == "path":
            raise ValueError(
                f'method="path" follows the splits of trees on the score scale, but '
                f"{self.fallback_reason or 'these values need the black-box estimator'}. "
                'Use method="interventional".'
            )
        return compute_black_box_attribution(self, rows, context, options)
