"""Shapley values of linear and generalised linear models, in closed form."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Table
from whyso.models.additive import MAX_TERM_VALUES, AdditivePredictor
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.converted_model import ConvertedModel
from whyso.models.inputs import ModelInputs
from whyso.models.outputs import ExplainedOutputs
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import CacheKey, ReferenceContext
from whyso.models.representation import FLOAT32_EPSILON, LinearModelSpec, UnsupportedModelError
from whyso.runtime.progress import Progress
from whyso.runtime.threads import split_range
from whyso.text.format import format_list

NEAR_CONSTANT_RTOL = 1e-2


class LinearModel(ConvertedModel):
    """A feature's value is the sum of its terms, minus that sum's mean over the reference."""

    backend = "linear"
    is_additive = True

    def __init__(
        self, spec: LinearModelSpec, inputs: ModelInputs, outputs: ExplainedOutputs
    ) -> None:
        if len(spec.coefficients) != inputs.input_count:
            raise UnsupportedModelError("its coefficients do not match its columns")
        self._spec = spec
        self._used_inputs = np.flatnonzero(spec.coefficients.any(axis=1))
        self._coefficients = np.asarray(spec.coefficients[self._used_inputs], np.float64)
        self._feature_indices = inputs.get_feature_indices(self._used_inputs)
        super().__init__(inputs, self._used_inputs, outputs)
        has_columns = len(self._used_columns) > 0
        self._sources = inputs.get_single_source_columns(self._used_inputs) if has_columns else None

    def predict_raw(self, rows: Table) -> Floats:
        batches = (self._read_inputs(rows, row_slice) for row_slice in self._split_rows(rows))
        return (
            np.vstack([inputs.T @ self._coefficients for inputs in batches]) + self._spec.intercept
        )

    def create_perturbation_predictor(
        self, rows: Table, context: ReferenceContext
    ) -> PerturbationPredictor:
        # This choice must be the same for all rows, since their predictors work together.
        size = len(context.reference) * len(self._used_columns) * self.score_count
        is_dense = not context.reference.is_sparse and size <= MAX_TERM_VALUES
        if not is_dense or self._sources is None or self.outputs.link.inverse_link is None:
            return super().create_perturbation_predictor(rows, context)
        return AdditivePredictor(self, rows, context, self._compute_terms, self._spec.intercept)

    def _compute_terms(self, rows: Table) -> Floats:
        """Return each used column's part of the raw scores (scores × used columns × rows)."""
        assert self._sources is not None
        terms = np.empty((self.score_count, len(self._used_columns), len(rows)))
        # A constant input has no source, and may be added to any column's term.
        indices = np.searchsorted(self._used_columns[:-1], self._sources)
        matrices = [_build_sum_matrix(c, indices, terms.shape[1]) for c in self._coefficients.T]
        for row_slice in self._split_rows(rows):
            inputs = self._read_inputs(rows, row_slice)
            for out, matrix in zip(terms, matrices, strict=True):
                sums = matrix @ inputs
                out[:, row_slice] = sums.toarray() if sparse.issparse(sums) else sums
        return terms

    def find_inputs(self, column_index: int) -> Ints:
        """Return the used inputs that depend on one of the user's columns."""
        sources = (self.inputs.get_source_columns(np.array([i])) for i in self._used_inputs)
        return self._used_inputs[[column_index in columns for columns in sources]]

    def compute_input_terms(self, rows: Table, inputs: Ints, weights: Floats) -> Floats:
        """Return what each of `inputs` adds to the raw scores under `weights` (inputs × rows)."""
        values = self._read_inputs(rows, slice(0, len(rows)))[
            self._used_inputs.searchsorted(inputs)
        ]
        coefficients = self._spec.coefficients[inputs] @ weights
        return np.asarray(
            coefficients[:, None] * (values.toarray() if sparse.issparse(values) else values)
        )

    def compute_tolerance(self, rows: Table) -> Floats | float:
        # Even a float64 model may accumulate a Pipeline's float32 output in float32.
        batches = (self._read_inputs(rows, row_slice) for row_slice in self._split_rows(rows))
        magnitudes = np.vstack([abs(inputs).T @ np.abs(self._coefficients) for inputs in batches])
        return 16 * FLOAT32_EPSILON * (magnitudes + np.abs(self._spec.intercept))

    def compute_raw_attribution(
        self,
        rows: Table,
        context: ReferenceContext,
        options: AttributionOptions,
        projection: Floats,
    ) -> Attribution:
        coefficients = self._coefficients @ projection
        key = CacheKey("mean inputs", retain=True)
        means = context.get_cached(key, lambda: self._compute_input_means(context))
        # If each feature has one input, its values are computed in place, with no matrix product.
        feature_count = len(context.features)
        is_diagonal = np.array_equal(self._feature_indices, np.arange(feature_count))
        # Rows are the last axis, as in the inputs and in a pandas frame of the values.
        feature_shape = (feature_count,) * (2 if options.interactions else 1)
        allocate = np.zeros if options.interactions else np.empty
        values = allocate((coefficients.shape[1], *feature_shape, len(rows)))
        main_effects = np.einsum("kjji->kji", values) if options.interactions else values  # a view
        base = self._spec.intercept @ projection + means @ coefficients
        prediction = np.empty((len(base), len(rows)))

        def explain_batch(row_slice: slice) -> int:
            inputs = self._read_inputs(rows, row_slice)
            is_sparse = sparse.issparse(inputs)
            if not is_sparse and not is_diagonal:
                inputs = inputs - means[:, np.newaxis]
            for k, column in enumerate(coefficients.T):
                effects = main_effects[k, :, row_slice]
                if is_diagonal and not is_sparse:
                    np.subtract(inputs, means[:, np.newaxis], out=effects)
                    effects *= column[:, np.newaxis]
                else:
                    matrix = _build_sum_matrix(column, self._feature_indices, feature_count)
                    sums = matrix @ inputs
                    effects[:] = sums.toarray() - (matrix @ means)[:, None] if is_sparse else sums
                prediction[k, row_slice] = base[k] + effects.sum(axis=0)
            return int(inputs.shape[1])

        with Progress(options.title, len(rows)) as progress:
            for size in self.map_parallel(explain_batch, self._split_rows(rows), context.threads):
                progress.advance(size)
        return Attribution(np.moveaxis(values, -1, 1), None, base, prediction.T, "linear")

    def _compute_input_means(self, context: ReferenceContext) -> Floats:
        """Return the weighted mean of each used input over the reference.

        Differences from the first row are summed, so a constant input's mean is exactly its value.
        """
        rows = context.reference
        key = CacheKey("first inputs", depends_on_weights=False)
        first_row = context.get_cached(key, lambda: self._read_inputs(rows, slice(0, 1)).copy())
        origin = (first_row.toarray() if sparse.issparse(first_row) else first_row)[:, 0]

        def sum_differences(row_slice: slice) -> Floats:
            inputs, weights = self._read_inputs(rows, row_slice), context.weights[row_slice]
            if sparse.issparse(inputs):
                return np.asarray(inputs @ weights - weights.sum() * origin)
            sums = np.einsum("ir,r->i", inputs, weights) - weights.sum() * origin
            # Only where that cancels most digits is a pass for the differences needed.
            is_near = np.abs(sums) < NEAR_CONSTANT_RTOL * weights.sum() * np.abs(origin)
            sums[is_near] = np.einsum("ir,r->i", inputs[is_near] - origin[is_near, None], weights)
            return np.asarray(sums)

        differences = self.map_parallel(sum_differences, self._split_rows(rows), context.threads)
        return np.asarray(origin + sum(differences))

    def _split_rows(self, rows: Table) -> list[slice]:
        return split_range(len(rows), self.inputs.compute_batch_size(len(self.inputs.features)))

    def _read_inputs(self, rows: Table, row_slice: slice) -> Any:
        """Return the used inputs × rows, sparse if the inputs are. Callers must not write to it."""
        table = self.inputs.transform(rows, row_slice)
        if table.is_sparse:
            values = sparse.csr_array(
                table.select(self._used_inputs).to_native().T, dtype=np.float64
            )
            stored = values.data
        else:
            read = table.to_numbers if self._spec.missing_is_zero else table.view_numbers
            values = stored = read(self._used_inputs)
        if self._spec.missing_is_zero:
            stored[np.isnan(stored)] = 0
        if not np.isfinite(stored).all():
            is_invalid = ~np.isfinite(np.asarray(values.sum(axis=1)).ravel())
            names = (self.inputs.features.names[j] for j in self._feature_indices[is_invalid])
            raise ValueError(
                f"The rows have missing or infinite values in {format_list(dict.fromkeys(names))}, "
                "which this model cannot predict from. Fill them in, or drop those rows."
            )
        return values


def _build_sum_matrix(coefficients: Floats, groups: Ints, group_count: int) -> sparse.csr_array:
    """Return the matrix (groups × inputs) that sums each group's inputs times `coefficients`."""
    shape = group_count, len(coefficients)
    return sparse.csr_array((coefficients, (groups, np.arange(shape[1]))), shape)
