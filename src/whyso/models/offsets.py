"""Models whose deployed score includes an offset or an exposure, taken from a column."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Table
from whyso.models import links
from whyso.models.additive import AdditivePredictor
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.composite import Term, WeightedSumModel
from whyso.models.converted_model import ConvertedModel
from whyso.models.declaration import Declaration
from whyso.models.model import Model
from whyso.models.outputs import ExplainedOutputs, create_raw_outputs
from whyso.models.predictor import NativePredictor
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import ReferenceContext


class OffsetTerm:
    """The term that `offset=` or `exposure=` adds to a model's raw scores.

    An exposure under an identity link has no additive form: it multiplies the prediction.
    """

    def __init__(self, declaration: Declaration, names: Sequence[Hashable], model: Model) -> None:
        self.columns = np.array(declaration.offset_columns, np.intp)
        self.names = [names[column] for column in declaration.offset_columns]
        self.is_exposure = declaration.is_exposure
        self.argument = "exposure" if self.is_exposure else "offset"
        outputs = model.outputs
        self.is_multiplier = self.is_exposure and outputs.has_identity_link
        self._validate_link(outputs, model.name)
        score_count = len(outputs.projection)
        # The coefficient of each column in each raw score (columns × raw scores).
        self.loadings = np.ones((1, score_count)) if len(self.columns) == 1 else np.eye(score_count)
        self.loadings *= model.predictor.adapter.offset_sign

    def _validate_link(self, outputs: ExplainedOutputs, model_name: str) -> None:
        if outputs.link.inverse_link is None or outputs.is_probability_on("score"):
            raise ValueError(
                f"`{self.argument}` is added to a raw score, such as log-odds, and whyso does not "
                f"know one for this model ({model_name}). Pass a function that applies the "
                f"{self.argument} column itself, and drop `{self.argument}`."
            )
        score_count = len(outputs.projection)
        is_shared = len(self.columns) == 1 and outputs.link is not links.SOFTMAX
        if not is_shared and len(self.columns) != score_count:
            raise ValueError(
                f"`{self.argument}` names {len(self.columns)} columns, but the model has "
                f"{score_count} raw scores. Pass a list with one column for each, in its order."
            )

    def read_values(self, rows: Table) -> Floats:
        """Return the columns' validated values (rows × columns)."""
        values = rows.to_numbers(self.columns).T
        is_valid = np.isfinite(values) & ((values > 0) | (not self.is_exposure))
        if not is_valid.all():
            row, column = np.argwhere(~is_valid)[0]
            raise ValueError(
                f"`{self.argument}` column {self.names[column]!r} holds {values[row, column]:g}. "
                f"It must be {'positive and ' if self.is_exposure else ''}finite in every row, so "
                "correct or drop those rows."
            )
        return values

    def compute_offsets(self, rows: Table) -> Floats:
        """Return the offsets on the score scale (rows × columns); an exposure's logarithm."""
        values = self.read_values(rows)
        return np.log(values) if self.is_exposure else values

    def compute_operands(self, rows: Table) -> Floats:
        """Return the values that are added to the scores, or multiply them (rows × columns)."""
        return self.read_values(rows) if self.is_multiplier else self.compute_offsets(rows)

    def apply_to_scores(self, raw: Floats, rows: Table) -> Floats:
        """Return the deployed raw scores, given those without the term (rows × scores)."""
        operands = self.compute_operands(rows) @ self.loadings
        return raw * operands if self.is_multiplier else raw + operands

    def add_values(
        self, attribution: Attribution, rows: Table, context: ReferenceContext, projection: Floats
    ) -> Attribution:
        """Return `attribution` plus the term's difference from its reference mean."""
        offsets, reference_offsets = map(self.compute_operands, (rows, context.reference))
        first = reference_offsets[0]  # subtracted first, so a constant offset gets exactly 0
        means = first + context.weights @ (reference_offsets - first)
        slopes = self.loadings @ projection
        for index, feature in enumerate(context.features.column_to_feature[self.columns]):
            slot = (..., *[feature] * (attribution.values.ndim - 2))
            attribution.values[slot] += np.outer(slopes[index], offsets[:, index] - means[index])
        return replace(
            attribution,
            base=attribution.base + means @ slopes,
            prediction=attribution.prediction + offsets @ slopes,
        )


class OffsetPredictor(NativePredictor):
    """The user's own model, with the term applied to its own raw scores."""

    is_estimator_output = False

    def __init__(self, base: NativePredictor, term: OffsetTerm, outputs: ExplainedOutputs) -> None:
        vars(self).update(vars(base))
        self._base, self._term, self._link = base, term, outputs.link

    def predict_raw(self, rows: Table) -> Floats:
        return self._term.apply_to_scores(self._base.predict_raw(rows), rows)

    def predict_response(self, rows: Table) -> Floats:
        assert self._link.inverse_link is not None
        return self._link.inverse_link(self.predict_raw(rows))

    def fit_estimator(self, estimator: Any, rows: Table, target: Any, **options: Any) -> None:
        term, prefix = self._term, self.adapter.parameter_prefix
        name = None if term.is_multiplier else self.adapter.offset_parameter
        if name is not None:
            offsets = term.compute_offsets(rows) @ term.loadings
            options[prefix + name] = offsets[:, 0] if offsets.shape[1] == 1 else offsets
        elif term.is_multiplier or self._link.inverse_link is np.exp:
            # For a Poisson loss, rates weighted by exposure have the likelihood of an offset.
            exposure = np.exp(term.compute_offsets(rows)[:, 0])
            target = (np.asarray(target, np.float64).T / exposure).T
            options[prefix + "sample_weight"] = exposure
        elif self.has_identity_link:
            target = target - (term.compute_offsets(rows) @ term.loadings).reshape(target.shape)
        else:
            raise ValueError("its fit() takes no offset")
        self._base.fit_estimator(estimator, rows, target, **options)


class OffsetModel(Model):
    """A model plus an `OffsetTerm`, whose column is one more feature."""

    def __init__(self, base: Model, term: OffsetTerm) -> None:
        predictor = OffsetPredictor(base.predictor, term, base.outputs)
        super().__init__(predictor, base.outputs, base.fallback_reason)
        self.base, self.term, self.threads = base, term, base.threads
        self._sum = _create_sum(base, term) if isinstance(base, ConvertedModel) else None
        self.backend = "composite" if self._sum is not None and term.is_multiplier else base.backend

    @property
    def has_exposure(self) -> bool:
        """Whether the response is proportional to the exponential of the offset."""
        return self.term.is_multiplier or self.outputs.link.inverse_link is np.exp

    def create_per_unit_model(self) -> Model:
        if not self.has_exposure:
            return self
        name = self.term.names[0]
        suffix = f" per unit of {name if self.term.is_exposure else f'exp({name})'}"
        names = tuple(display_name + suffix for display_name in self.outputs.display_names)
        model = copy(self.base)
        model.outputs, model.deployed_model = replace(self.outputs, display_names=names), self
        return model

    def compute_exposure(self, rows: Table) -> Floats | None:
        return np.exp(self.term.compute_offsets(rows)[:, 0]) if self.has_exposure else None

    def set_threads(self, threads: int) -> None:
        super().set_threads(threads)
        self.base.set_threads(threads)
        if self._sum is not None:
            self._sum.set_threads(threads)

    def require_unchanged(self, reference: Table) -> None:
        self.base.require_unchanged(reference)

    @property
    def is_cheap_to_call(self) -> bool:
        return self.base.is_cheap_to_call

    def predict_raw(self, rows: Table) -> Floats:
        return self.term.apply_to_scores(self.base.predict_raw(rows), rows)

    def predict_response(self, rows: Table) -> Floats:
        assert self.outputs.link.inverse_link is not None
        return self.outputs.link.inverse_link(self.predict_raw(rows))

    def get_used_columns(self) -> Ints:
        return np.union1d(self.base.get_used_columns(), self.term.columns)

    def create_perturbation_predictor(
        self, rows: Table, context: ReferenceContext
    ) -> PerturbationPredictor:
        if self._sum is None:
            return super().create_perturbation_predictor(rows, context)
        return self._sum.create_perturbation_predictor(rows, context)

    def compute_attribution(
        self, rows: Table, context: ReferenceContext, options: AttributionOptions
    ) -> Attribution:
        if self._sum is not None:
            return self._sum.compute_attribution(rows, context, options)
        is_score = options.scale == "score" or self.outputs.has_identity_link
        if self.term.is_multiplier or not is_score:
            return super().compute_attribution(rows, context, options)
        attribution = self.base.compute_attribution(rows, context.create_scope(self, 1.0), options)
        return self.term.add_values(attribution, rows, context, self.outputs.projection)


class _TermModel(ConvertedModel):
    """The operands of an `OffsetTerm` alone, as a member of a weighted sum."""

    is_additive = has_paths = True  # its values are the same by either method

    def __init__(self, term: OffsetTerm, base: ConvertedModel) -> None:
        super().__init__(base.inputs, np.zeros(0, np.intp), base.outputs)
        self._term, self._used_columns, self.has_steps = term, np.sort(term.columns), False

    def predict_raw(self, rows: Table) -> Floats:
        return self._term.compute_operands(rows) @ self._term.loadings

    def compute_tolerance(self, rows: Table) -> float:
        return 0.0

    def create_perturbation_predictor(
        self, rows: Table, context: ReferenceContext
    ) -> PerturbationPredictor:
        def compute_terms(rows: Table) -> Floats:
            terms = self._term.loadings.T[..., np.newaxis] * self._term.compute_operands(rows).T
            return terms[:, np.argsort(self._term.columns)]

        return AdditivePredictor(self, rows, context, compute_terms, np.zeros(self.score_count))

    def compute_raw_attribution(
        self,
        rows: Table,
        context: ReferenceContext,
        options: AttributionOptions,
        projection: Floats,
    ) -> Attribution:
        shape = projection.shape[1], len(rows)
        values = np.zeros((*shape, *[len(context.features)] * (1 + options.interactions)))
        zeros = Attribution(values, None, np.zeros(shape[0]), np.zeros(shape[::-1]), "linear")
        return self._term.add_values(zeros, rows, context, projection)


def _create_sum(base: ConvertedModel, term: OffsetTerm) -> WeightedSumModel:
    """Return the deployed model. A multiplier is a link on the scores and the exposures."""
    member, count = copy(base), base.score_count
    member.outputs = create_raw_outputs(count)
    members, weights = (member, _TermModel(term, member)), np.eye(count)
    terms = [Term(model, links.identity, weights) for model in members]
    if term.is_multiplier:
        blocks = zip(members, np.split(np.eye(2 * count), 2), strict=True)
        terms = [Term(model, links.identity, block) for model, block in blocks]
        outputs = create_raw_outputs(2 * count)
        factors = WeightedSumModel(terms, np.zeros(2 * count), base.inputs, outputs)
        terms = [Term(factors, _multiply_halves, weights)]
    return WeightedSumModel(terms, np.zeros(count), base.inputs, base.outputs)


def _multiply_halves(raw: Floats) -> Floats:
    scores, exposures = np.split(raw, 2, axis=1)
    return scores * exposures
