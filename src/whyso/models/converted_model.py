"""The base class of models that are evaluated from a representation, without their library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.table import Table
from whyso.models import links
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.blackbox.compute import compute_black_box_attribution, is_enumerated
from whyso.models.blackbox.designs import compute_enumeration_cost
from whyso.models.blackbox.exact import MAX_WORST_COST
from whyso.models.inputs import ModelInputs
from whyso.models.model import Model
from whyso.models.outputs import ExplainedOutputs, OutputView
from whyso.models.reference_context import CacheKey, ReferenceContext
from whyso.models.representation import UnsupportedModelError
from whyso.text.format import format_number

MAX_ENUMERATION_COST = 2**16  # model rows for each row, beyond which the link sampler is far faster
MAX_PRODUCT_VALUES = 2**26  # reference rows × features × outputs
MAX_PRODUCT_PLAYERS = 512  # the cost of a product game grows with their square


class ConvertedModel(Model, ABC):
    """A subclass implements `predict_raw` and the Shapley values on the score scale."""

    is_linear = True  # False if the raw scores apply a nonlinear function to a member's
    is_additive = False  # True if the raw scores are a sum of one exact term for each feature
    has_paths = False  # True if the raw scores are a sum of trees with constant leaves

    def __init__(self, inputs: ModelInputs, used_inputs: Ints, outputs: ExplainedOutputs) -> None:
        super().__init__(inputs.predictor, outputs)
        self.inputs, self.has_steps = inputs, inputs.has_steps
        self._used_columns = inputs.get_source_columns(used_inputs)

    @abstractmethod
    def compute_tolerance(self, rows: Table) -> Floats | float:
        """Return a bound on the library's rounding error in the rows' raw scores."""

    @abstractmethod
    def compute_raw_attribution(
        self,
        rows: Table,
        context: ReferenceContext,
        options: AttributionOptions,
        projection: Floats,
    ) -> Attribution:
        """Return Shapley values or interactions of the raw scores times `projection`."""

    def verify_conversion(self, rows: Table, raw: Floats) -> None:
        """Raise `UnsupportedModelError` unless this model reproduces the library's `raw` scores."""
        converted = self.predict_raw(rows)
        if converted.shape != raw.shape:
            raise UnsupportedModelError(
                "our reading of it gives another number of outputs than it does"
            )
        errors = np.abs(converted - raw)
        if not (errors <= self.compute_tolerance(rows)).all():
            error = format_number(errors.max())
            raise UnsupportedModelError(
                f"our reading of it differs from its own predictions by up to {error}"
            )

    @property
    def is_cheap_to_call(self) -> bool:
        return not self.has_steps and self.outputs.link.inverse_link is not None

    @property
    def has_additive_probabilities(self) -> bool:
        return self.outputs.is_probability_on("score")

    def predict_response(self, rows: Table) -> Floats:
        inverse_link = self.outputs.link.inverse_link
        return (
            inverse_link(self.predict_raw(rows)) if inverse_link else super().predict_response(rows)
        )

    def bound_errors(self, rows: Table, view: OutputView) -> Floats:
        if view != "score" and self.outputs.link.inverse_link is None:
            return super().bound_errors(rows, view)
        function = partial(self.outputs.compute_view, view=view)
        return links.propagate_error(function, self.predict_raw(rows), self.compute_tolerance(rows))

    def get_used_columns(self) -> Ints:
        return self._used_columns

    @property
    def score_count(self) -> int:
        return len(self.outputs.projection)

    @property
    def sampled_term_count(self) -> int:
        """The number of terms of the raw scores that are nonlinear, and so share a budget."""
        return 0

    @property
    def linearization(self) -> tuple[ConvertedModel, Callable[[Floats], Floats]]:
        """A model that `is_linear`, and the function from its raw scores to this model's."""
        return self, links.identity

    def compute_attribution(
        self, rows: Table, context: ReferenceContext, options: AttributionOptions
    ) -> Attribution:
        outputs = self.outputs
        is_score = options.scale == "score" or outputs.has_identity_link
        if options.method == "path":
            self._require_paths(is_score)
        if is_score and self.is_linear:
            return self.compute_raw_attribution(rows, context, options, outputs.projection)
        if options.interactions and options.exact:
            return self._run_black_box(rows, context, options)
        can_sample = self._can_sample_link(context, options, is_score)
        single = replace(options, interactions=False)
        if self._is_product(context, is_score) and (can_sample or not options.interactions):
            attribution = self._compute_product_attribution(rows, context, single, can_sample)
        elif not can_sample:
            return self._run_black_box(rows, context, options)
        elif is_score:
            attribution = self.compute_raw_attribution(rows, context, single, outputs.projection)
        else:
            function = partial(outputs.compute_view, view="response")
            attribution = self.estimate_attribution(rows, context, single, function, "response")
        if options.interactions:
            return self._run_black_box(rows, context, options, attribution)
        return attribution

    def _run_black_box(
        self,
        rows: Table,
        context: ReferenceContext,
        options: AttributionOptions,
        shapley: Attribution | None = None,
    ) -> Attribution:
        """Return the black-box estimator's values, without running Pipeline steps on coalitions."""
        if not self.has_steps or self.outputs.link.inverse_link is None:
            return compute_black_box_attribution(self, rows, context, options, shapley)
        predictor = self.get_perturbation_predictor(rows, context)
        reference = self.get_perturbation_predictor(context.reference, context)

        def predict_mixed(row_indices: Ints, indices: Ints, keep_mask: Bools) -> Floats:
            return predictor.predict_masked(
                row_indices, reference, indices, keep_mask, options.scale
            )

        return compute_black_box_attribution(self, rows, context, options, shapley, predict_mixed)

    def _require_paths(self, is_score: bool) -> None:
        """Raise ValueError unless method="path" applies, on the score scale if `is_score`."""
        if not (self.has_paths and is_score):
            reason = (
                'scale="response" applies a link to it. Use scale="score", or'
                if self.has_paths
                else f"this model ({self.name}) is not such a sum. Use"
            )
            raise ValueError(
                'method="path" follows the splits in a sum of trees with constant leaves, and '
                f'{reason} method="interventional".'
            )

    def _get_players(self, context: ReferenceContext) -> Ints:
        return np.unique(context.features.column_to_feature[self.get_used_columns()])

    def _is_product(self, context: ReferenceContext, is_score: bool) -> bool:
        """Return whether the values are of a product of factors whose table fits in memory."""
        if is_score or not self.is_additive or self.outputs.link.inverse_link is not np.exp:
            return False
        value_count = len(context.reference) * len(context.features) * len(self.outputs)
        player_count = len(self._get_players(context))
        return value_count <= MAX_PRODUCT_VALUES and 0 < player_count <= MAX_PRODUCT_PLAYERS

    def _compute_product_attribution(
        self, rows: Table, context: ReferenceContext, options: AttributionOptions, can_sample: bool
    ) -> Attribution:
        from whyso.models.product_games import ProductGames  # imports numba

        def explain_scores(table: Table) -> Attribution:
            projection = self.outputs.projection
            return self.compute_raw_attribution(table, context, AttributionOptions(), projection)

        games = context.get_cached(
            CacheKey("product games"),
            lambda: ProductGames(explain_scores, self._get_players(context), context),
        )
        is_exact = options.exact
        if is_exact is None:
            is_exact = games.is_cheap or not can_sample
        return games.compute_attribution(rows, options, is_exact)

    def _can_sample_link(
        self, context: ReferenceContext, options: AttributionOptions, is_score: bool
    ) -> bool:
        """Return False if only the black-box estimator applies, or if it would be exact."""
        from whyso.models.link_sampler import can_sample  # imports numba

        has_link = is_score or self.outputs.link.inverse_link is not None
        if options.exact or not has_link or context.reference.is_sparse:
            return False
        columns, budget = self.get_used_columns(), options.budget
        player_count = len(self._get_players(context))
        term_budget = budget and budget // max(is_score * self.sampled_term_count, 1)
        score_count = self.linearization[0].score_count
        if not can_sample(player_count, score_count, len(context.reference), term_budget):
            return False
        if options.exact is False:
            return True

        def count_distinct_rows() -> int:
            hashes = self.get_perturbation_predictor(context.reference, context).hash_rows(columns)
            return len(pd.unique(hashes[context.weights > 0]))

        # This lower bound on the cost of enumeration saves the black box's pass over the reference.
        row_count = context.get_cached(CacheKey("distinct rows"), count_distinct_rows)
        is_costly = row_count * compute_enumeration_cost(player_count) > (budget or MAX_WORST_COST)
        return bool(is_costly) or not is_enumerated(self, context, options, MAX_ENUMERATION_COST)

    def estimate_attribution(
        self,
        rows: Table,
        context: ReferenceContext,
        options: AttributionOptions,
        function: Callable[[Floats], Floats],
        name: Hashable,
    ) -> Attribution:
        """Return sampled Shapley values of a `function` of the raw scores; `name` identifies it."""
        from whyso.models.link_sampler import LinkSampler

        def create_sampler() -> LinkSampler:
            model, to_raw = self.linearization
            scope = context if model is self else context.create_scope(model, 1)
            return LinkSampler(model, lambda scores: function(to_raw(scores)), scope)

        sampler = context.get_cached(CacheKey("link sampler", (name,)), create_sampler)
        return sampler.compute_attribution(rows, options)
