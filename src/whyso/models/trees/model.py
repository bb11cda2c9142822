"""The `Model` for a tree ensemble that was converted from its library."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

import numpy as np

from whyso.data.arrays import Floats, sum_by_group
from whyso.data.table import Table
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.converted_model import ConvertedModel
from whyso.models.inputs import ModelInputs
from whyso.models.model import ShiftEstimator
from whyso.models.outputs import ExplainedOutputs
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import ReferenceContext
from whyso.models.representation import TreeEnsembleSpec
from whyso.models.trees.attribution import compute_tree_attribution
from whyso.models.trees.binning import Binner
from whyso.models.trees.engine_selection import EngineSelector
from whyso.models.trees.ensemble import Ensemble
from whyso.models.trees.perturbation import TreePerturbationPredictor
from whyso.models.trees.reweighted_tables import create_shift_estimator
from whyso.models.trees.scoring import Scorer


class TreeEnsembleModel(ConvertedModel):
    """A single tree, a forest or a boosted ensemble, predicted and explained by the kernels."""

    backend = "trees"
    has_paths = True

    def __init__(
        self, spec: TreeEnsembleSpec, inputs: ModelInputs, outputs: ExplainedOutputs, threads: int
    ) -> None:
        ensemble = Ensemble(spec, inputs.get_feature_indices)
        super().__init__(inputs, ensemble.used_inputs, outputs)
        self.scorer = Scorer(ensemble, Binner(ensemble.binning, inputs), len(outputs))
        self.threads = threads
        self._selectors: dict[bytes, EngineSelector] = {}
        self._sources = inputs.get_single_source_columns(ensemble.used_inputs)
        # Each addition in the library's sum may round by its precision times the partial sum.
        max_values = ensemble.reduce_by_tree(np.maximum, np.abs(ensemble.values)).max(axis=1)
        max_score = (
            np.abs(ensemble.offset).max() + sum_by_group(ensemble.first_score, max_values).max()
        )
        self._tolerance = spec.precision * max_score * (8 + np.sqrt(len(max_values)))

    def predict_raw(self, rows: Table) -> Floats:
        scorer, binner, threads = self.scorer, self.scorer.binner, self.threads
        scores = np.empty((len(rows), len(scorer.ensemble.offset)))
        for row_slice, part in rows.iter_batches(binner.max_batch_rows):
            scores[row_slice] = scorer.predict_raw(binner.bin_rows(part, threads), threads).T
        return scores

    def create_perturbation_predictor(
        self, rows: Table, context: ReferenceContext
    ) -> PerturbationPredictor:
        if self._sources is None or self.outputs.link.inverse_link is None:
            return super().create_perturbation_predictor(rows, context)
        selectors = partial(self._get_selectors, self.outputs.projection)
        return TreePerturbationPredictor(self, rows, context, self.scorer, selectors, self._sources)

    def _get_selectors(self, projection: Floats) -> list[EngineSelector]:
        for weights in projection.T:
            if weights.tobytes() not in self._selectors:
                self._selectors[weights.tobytes()] = EngineSelector(self.scorer, weights)
        return [self._selectors[weights.tobytes()] for weights in projection.T]

    def create_shift_estimator(
        self, context: ReferenceContext, reweighted: Iterable[ReferenceContext], count: int
    ) -> ShiftEstimator | None:
        selector, *others = self._get_selectors(self.outputs.projection)
        if others:
            return None
        return create_shift_estimator(self.scorer, selector, context, reweighted, count)

    def compute_tolerance(self, rows: Table) -> Floats | float:
        return self._tolerance

    def compute_raw_attribution(
        self,
        rows: Table,
        context: ReferenceContext,
        options: AttributionOptions,
        projection: Floats,
    ) -> Attribution:
        selectors = self._get_selectors(projection)
        return compute_tree_attribution(self.scorer, selectors, rows, context, options)
