"""The backend for sums of products of inputs, such as a regression's interaction terms.

A product has few factors, so its coalitions are enumerated. A coalition's value needs only the
reference's mean of the outer product of the factors outside it.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress, permutations

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.table import Table
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.converted_model import ConvertedModel
from whyso.models.inputs import ModelInputs
from whyso.models.outputs import ExplainedOutputs, OutputView
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import CacheKey, ReferenceContext
from whyso.models.representation import FLOAT32_EPSILON, Product, ProductSumSpec
from whyso.runtime.threads import split_range

MAX_STORED_VALUES = 2**26  # reference rows × inputs; a larger table has its rows rebuilt instead


def _contract(tensor: Floats, factors: Sequence[Floats], row_count: int) -> Floats:
    """Return rows × scores, given a `tensor` with an axis for each factor (columns × rows)."""
    if not factors:
        return np.broadcast_to(tensor, (row_count, len(tensor)))
    result = np.tensordot(tensor, factors[0], (0, 0))
    for factor in factors[1:]:
        result = np.einsum("c...r,cr->...r", result, factor)
    return result.T


class ProductSumModel(ConvertedModel):
    backend = "composite"

    def __init__(
        self, spec: ProductSumSpec, inputs: ModelInputs, outputs: ExplainedOutputs
    ) -> None:
        self._products, self._inputs = spec.products, inputs
        factors = {int(f[0]): f for product in spec.products for f in product.factors}
        first_inputs = np.array(list(factors))
        super().__init__(inputs, first_inputs, outputs)
        # These are keyed by a factor's first input. All of its inputs have the same sources.
        self.factors = factors
        self._features = dict(zip(factors, inputs.get_feature_indices(first_inputs), strict=True))
        self.is_additive = all(len(self._list_coalitions(p)[0]) <= 1 for p in spec.products)
        sources = inputs.get_single_source_columns(first_inputs)
        self.sources = None if sources is None else dict(zip(factors, sources, strict=True))
        self._width = max(
            sum(map(len, factors.values())), *(p.coefficients[0].size for p in spec.products)
        )

    def split_rows(self, row_count: int) -> list[slice]:
        return split_range(row_count, self._inputs.compute_batch_size(self._width))

    def read_factors(self, rows: Table, row_slice: slice) -> dict[int, Floats]:
        """Return each factor's values (columns × rows)."""
        table = self._inputs.transform(rows, row_slice)
        return {key: table.to_numbers(columns) for key, columns in self.factors.items()}

    def sum_products(self, factors: dict[int, Floats]) -> Floats:
        """Return the raw scores (rows × scores), given the result of `read_factors`."""
        values = (
            _contract(coefficients, [factors[f[0]] for f in columns], 0)
            for columns, coefficients in self._products
        )
        return sum(values, np.zeros(1))

    def predict_raw(self, rows: Table) -> Floats:
        batches = (self.read_factors(rows, batch) for batch in self.split_rows(len(rows)))
        return np.vstack([self.sum_products(factors) for factors in batches])

    def compute_tolerance(self, rows: Table) -> Floats | float:
        return FLOAT32_EPSILON * float(np.abs(self.predict_raw(rows)).max())

    def create_perturbation_predictor(
        self, rows: Table, context: ReferenceContext
    ) -> PerturbationPredictor:
        if self.sources is None or len(context.reference) * self._width > MAX_STORED_VALUES:
            return super().create_perturbation_predictor(rows, context)
        return ProductPredictor(self, rows, context)

    def _list_coalitions(self, product: Product) -> tuple[Ints, Bools]:
        """Return the features, and the factors in each coalition of them (bit mask × factors)."""
        features = [self._features[columns[0]] for columns in product.factors]
        distinct, players = np.unique(features, return_inverse=True)
        return distinct, np.arange(2 ** len(distinct))[:, np.newaxis] >> players & 1 > 0

    def _average_coefficients(self, context: ReferenceContext) -> list[list[Floats]]:
        """Return each product's and coalition's coefficients, averaged over the absent factors."""
        totals = [[np.zeros(1) for _ in self._list_coalitions(p)[1]] for p in self._products]
        for batch in self.split_rows(len(context.reference)):
            factors, weights = self.read_factors(context.reference, batch), context.weights[batch]
            for product, tensors in zip(self._products, totals, strict=True):
                for index, is_present in enumerate(self._list_coalitions(product)[1]):
                    absent = np.flatnonzero(~is_present).tolist()
                    values = [factors[product.factors[k][0]] for k in absent]
                    tensor = np.moveaxis(product.coefficients, absent, range(len(absent)))
                    # The present factors' axes are merged with that of the scores.
                    flat = tensor.reshape(*tensor.shape[: len(absent)], -1)
                    mean = np.zeros(flat.shape[-1])
                    for rows in split_range(len(weights), MAX_STORED_VALUES // 16 // flat[0].size):
                        parts = [factor[:, rows] for factor in values]
                        mean += weights[rows] @ _contract(flat, parts, len(weights[rows]))
                    tensors[index] = tensors[index] + mean.reshape(tensor.shape[len(absent) :])
        return totals

    def compute_raw_attribution(
        self,
        rows: Table,
        context: ReferenceContext,
        options: AttributionOptions,
        projection: Floats,
    ) -> Attribution:
        key = CacheKey("averaged coefficients", retain=True)
        averaged = context.get_cached(key, lambda: self._average_coefficients(context))
        feature_shape = (len(context.features),) * (2 if options.interactions else 1)
        values = np.zeros((*feature_shape, len(rows), projection.shape[1]))
        prediction = np.empty(values.shape[-2:])
        for batch in self.split_rows(len(rows)):
            factors, row_count = self.read_factors(rows, batch), batch.stop - batch.start
            prediction[batch] = self.sum_products(factors) @ projection
            for product, tensors in zip(self._products, averaged, strict=True):
                features, masks = self._list_coalitions(product)
                game = []
                for tensor, is_present in zip(tensors, masks, strict=True):
                    present = [factors[f[0]] for f in compress(product.factors, is_present)]
                    game.append(_contract(tensor @ projection, present, row_count))
                _add_game_values(np.array(game), features, values[..., batch, :])
        base = np.sum([tensors[0] for tensors in averaged], axis=0) @ projection
        values = np.moveaxis(values, (-1, -2), (0, 1))
        return Attribution(values, None, base, prediction, self.backend)


def _add_game_values(game: Floats, features: Ints, out: Floats) -> None:
    """Add the Shapley values or interactions of `game` (bit mask × rows × outputs) to `out`.

    Each coalition's Harsanyi dividend is shared equally by its members, or by its ordered pairs.
    """
    for player in range(len(features)):
        halves = game.reshape(-1, 2, 2**player, *game.shape[1:])
        halves[:, 1] -= halves[:, 0]
    for mask, dividend in enumerate(game):
        members = features[mask >> np.arange(len(features)) & 1 > 0]
        if out.ndim == game.ndim:
            out[members] += dividend / max(len(members), 1)
            continue
        out[members, members] += dividend / max(len(members), 1)
        for first, second in permutations(members, 2):
            out[first, second] += dividend / (2 * len(members) - 2)
            out[first, first] -= dividend / (2 * len(members) - 2)


class ProductPredictor(PerturbationPredictor):
    """Stores the rows' factors, so that the model's steps run once."""

    model: ProductSumModel

    def __init__(self, model: ProductSumModel, rows: Table, context: ReferenceContext) -> None:
        super().__init__(model, rows, context)
        self.is_thread_safe = True
        batches = [model.read_factors(rows, batch) for batch in model.split_rows(len(rows))]
        self._factors = {key: np.hstack([b[key] for b in batches]) for key in model.factors}

    def _predict(self, view: OutputView) -> Floats:
        indices = np.arange(len(self))
        return self.predict_masked(indices, self, indices, self.rows.create_keep_mask([]), view)

    def predict_masked(
        self,
        row_indices: Ints,
        replacement_rows: PerturbationPredictor,
        replacement_indices: Ints,
        keep_mask: Bools,
        view: OutputView,
    ) -> Floats:
        model = self.model
        assert isinstance(replacement_rows, ProductPredictor) and model.sources is not None
        mask = np.broadcast_to(keep_mask, (len(row_indices), keep_mask.shape[1]))
        raw = np.empty((len(row_indices), model.score_count))
        for batch in model.split_rows(len(row_indices)):
            factors = {
                key: np.where(
                    mask[batch, source],
                    self._factors[key].take(row_indices[batch], axis=1),
                    replacement_rows._factors[key].take(replacement_indices[batch], axis=1),
                )
                for key, source in model.sources.items()
            }
            raw[batch] = model.sum_products(factors)
        return model.outputs.compute_view(raw, view)
