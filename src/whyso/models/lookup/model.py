"""The backend for a sum of lookup tables, whose Shapley values have a closed form."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from whyso.data.arrays import Array, Floats
from whyso.data.table import Table
from whyso.kernels.lookup import add_weights
from whyso.models.additive import MAX_TERM_VALUES
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.converted_model import ConvertedModel
from whyso.models.inputs import ModelInputs
from whyso.models.lookup.decomposition import decompose_tables
from whyso.models.lookup.encoding import BinEncoder
from whyso.models.lookup.packing import PackedTables
from whyso.models.lookup.predictor import ColumnTables, LookupPredictor
from whyso.models.lookup.spec import LookupSpec, LookupTable
from whyso.models.outputs import ExplainedOutputs
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import CacheKey, ReferenceContext
from whyso.models.representation import UnsupportedModelError
from whyso.runtime.progress import Progress
from whyso.runtime.threads import split_range
from whyso.text.format import get_first_line


class LookupModel(ConvertedModel):
    """A row's values are lookups in tables that depend only on the reference's bin weights."""

    backend = "additive"

    def __init__(self, spec: LookupSpec, inputs: ModelInputs, outputs: ExplainedOutputs) -> None:
        _validate_spec(spec)
        self.spec = spec = _drop_unused_tables(spec)
        used_inputs = np.array([binning.input_index for binning in spec.binnings], np.intp)
        self._inputs, self._feature_indices = inputs, inputs.get_feature_indices(used_inputs)
        super().__init__(inputs, used_inputs, outputs)
        self._encoders = [BinEncoder(binning) for binning in spec.binnings]
        self._tables = PackedTables(spec.tables, spec.score_count)
        features = (self._feature_indices[list(table.binnings)] for table in spec.tables)
        self.is_additive = all(indices[0] == indices[-1] for indices in features)
        self._column_tables = None
        sources = inputs.get_single_source_columns(used_inputs)
        if sources is not None and len(self._used_columns):
            singles, pairs = (
                PackedTables([t for t in spec.tables if len(t.binnings) == k], spec.score_count)
                for k in (1, 2)
            )
            # A constant input has no source, and may be assigned to any used column.
            sources = np.where(np.isin(sources, self._used_columns), sources, self._used_columns[0])
            self._column_tables = ColumnTables(singles, pairs, spec.intercept, sources)

    def verify_conversion(self, rows: Table, raw: Floats) -> None:
        try:
            super().verify_conversion(rows, raw)
        except ValueError as error:  # the library itself has just predicted these rows
            reason = f"whyso cannot bin its inputs ({get_first_line(error)})"
            raise UnsupportedModelError(reason) from error

    def compute_tolerance(self, rows: Table) -> Floats | float:
        spec = self.spec
        magnitude = sum(np.abs(t.entries).max() for t in spec.tables) + np.abs(spec.intercept).max()
        return float(16 * (len(spec.tables) + 1) * spec.precision * (magnitude + 1))

    def predict_raw(self, rows: Table) -> Floats:
        sums = [self._tables.sum_entries(self.encode_rows(rows, s)) for s in self._split_rows(rows)]
        return np.hstack(sums).T + self.spec.intercept

    def create_perturbation_predictor(
        self, rows: Table, context: ReferenceContext
    ) -> PerturbationPredictor:
        # This choice must be the same for all rows, since their predictors work together.
        size = len(context.reference) * len(self._used_columns) * self.score_count
        has_link = self.outputs.link.inverse_link is not None
        if self._column_tables is None or size > MAX_TERM_VALUES or not has_link:
            return super().create_perturbation_predictor(rows, context)
        bins = np.hstack([self._get_bins(rows, s, context) for s in self._split_rows(rows)])
        return LookupPredictor(self, rows, context, self._column_tables, bins)

    def compute_raw_attribution(
        self,
        rows: Table,
        context: ReferenceContext,
        options: AttributionOptions,
        projection: Floats,
    ) -> Attribution:
        key = CacheKey("decomposed tables", (projection.tobytes(),))
        tables, base = context.get_cached(key, lambda: self._decompose(context, projection))
        feature_count, slots = len(context.features), self._feature_indices[tables.binnings]
        if options.interactions:
            slots = slots * feature_count + slots[:, ::-1]
        # Rows are the last axis, as in the bins and in a pandas frame of the values.
        feature_shape = (feature_count,) * (2 if options.interactions else 1)
        values = np.zeros((len(base), *feature_shape, len(rows)))
        by_slot = values.reshape(len(base), -1, len(rows))
        slots, prediction = np.ascontiguousarray(slots, np.int64), np.empty((len(base), len(rows)))

        def explain_batch(row_slice: slice) -> int:
            bins = self._get_bins(rows, row_slice, context)
            tables.add_to_slots(bins, slots, by_slot, row_slice.start)
            prediction[:, row_slice] = base[:, None] + by_slot[:, :, row_slice].sum(axis=1)
            return int(bins.shape[1])

        with Progress(options.title, len(rows)) as progress:
            for size in self.map_parallel(explain_batch, self._split_rows(rows), context.threads):
                progress.advance(size)
        values = np.moveaxis(values, -1, 1)
        return Attribution(values, None, base.copy(), prediction.T, self.backend)

    def _decompose(
        self, context: ReferenceContext, projection: Floats
    ) -> tuple[PackedTables, Floats]:
        """Return the tables of `decompose_tables` for the projected scores, and their base."""
        weights, rows = np.zeros(self._tables.entries.shape[1]), context.reference
        for row_slice in self._split_rows(rows):
            bins, row_weights = self._get_bins(rows, row_slice, context), context.weights[row_slice]
            add_weights(bins, self._tables.records, np.array(row_weights, np.float64), weights)
        projected = [
            LookupTable(binnings, np.einsum("k...,ko->o...", entries, projection, order="C"))
            for binnings, entries in self.spec.tables
        ]
        base = self.spec.intercept @ projection
        tables, mean = decompose_tables(projected, self._tables.unpack(weights), len(base))
        return PackedTables(tables, len(base)), base + mean

    def _split_rows(self, rows: Table) -> list[slice]:
        width = max(len(self._encoders), len(self._inputs.features))
        return split_range(len(rows), self._inputs.compute_batch_size(width))

    def _get_bins(self, rows: Table, row_slice: slice, context: ReferenceContext) -> Array:
        """Return `encode_rows(rows, row_slice)`. That of a small enough reference is cached."""
        if rows is not context.reference or len(rows) * len(self._encoders) > MAX_TERM_VALUES:
            return self.encode_rows(rows, row_slice)
        key = CacheKey("reference bins", (row_slice.start,), depends_on_weights=False)
        return context.get_cached(key, lambda: self.encode_rows(rows, row_slice))

    def encode_rows(self, rows: Table, row_slice: slice) -> Array:
        """Return the bins (binnings × rows) of a slice of `rows`."""
        inputs = self._inputs.transform(rows, row_slice)
        bins = np.empty((len(self._encoders), len(inputs)), np.uint32)
        with self._inputs.name_rejected_column(rows):
            for encoder, out in zip(self._encoders, bins, strict=True):
                encoder.fill_bins(inputs, out)
        return bins


def _validate_spec(spec: LookupSpec) -> None:
    """Raise `UnsupportedModelError` unless kernels, which check no bounds, can read `spec`."""
    for binnings, entries in spec.tables:
        shape = (spec.score_count, *(spec.binnings[index].bin_count for index in binnings))
        if entries.shape != shape or len(binnings) not in (1, 2):
            raise UnsupportedModelError("its tables do not match its bins")
        if not np.isfinite(entries).all():
            raise UnsupportedModelError("its tables hold missing or infinite scores")


def _drop_unused_tables(spec: LookupSpec) -> LookupSpec:
    """Return `spec` without tables of zeros, and without binnings that no table uses."""
    tables = [table for table in spec.tables if table.entries.any()]
    used = sorted({index for table in tables for index in table.binnings})
    tables = [t._replace(binnings=tuple(map(used.index, t.binnings))) for t in tables]
    return replace(spec, binnings=[spec.binnings[index] for index in used], tables=tables)
