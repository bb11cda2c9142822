"""Backend selection: a converted model if it reproduces the predictions, or else a black box."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import singledispatch

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.features import FeatureGroups
from whyso.data.table import Table
from whyso.models import consistency, links
from whyso.models.adapters.base import Exposure, ModelAdapter, read_spec
from whyso.models.adapters.class_labels import apply_class_labels
from whyso.models.adapters.introspection import get_nested_estimators, is_custom_code
from whyso.models.adapters.weighted_sum import WeightedSumSpec
from whyso.models.composite import Term, WeightedSumModel
from whyso.models.converted_model import ConvertedModel
from whyso.models.declaration import Declaration, require_declared_offset
from whyso.models.input_checks import check_inputs
from whyso.models.inputs import ModelInputs
from whyso.models.linear import LinearModel
from whyso.models.lookup.spec import LookupSpec
from whyso.models.model import Model
from whyso.models.offsets import OffsetModel, OffsetTerm
from whyso.models.outputs import ExplainedOutputs, choose_outputs, create_raw_outputs
from whyso.models.predictor import NativePredictor
from whyso.models.products import ProductSumModel
from whyso.models.representation import (
    LinearLeavesSpec,
    LinearModelSpec,
    ModelSpec,
    ProductSumSpec,
    TreeEnsembleSpec,
    UnsupportedModelError,
)
from whyso.text.format import get_first_line

VERIFIED_ROW_COUNT = 256


def load_model(
    adapter: ModelAdapter,
    reference: Table,
    features: FeatureGroups,
    output: Hashable | None,
    target_labels: Mapping[Hashable, str],
    threads: int,
    declaration: Declaration,
) -> Model:
    """Return the fastest backend that reproduces the model on a sample of `reference`."""
    adapter = apply_class_labels(adapter, declaration.classes)
    require_declared_offset(adapter, declaration, reference)
    if declaration.offset_columns:
        mean = float(reference.to_numbers(declaration.offset_columns).mean())
        is_exposure = declaration.is_exposure or declaration.is_rate_model
        exposure = Exposure(mean, declaration.is_rate_model) if is_exposure else None
        adapter.prepare_for_offset(exposure)
    predictor = NativePredictor(adapter, reference, declaration)
    row_indices, in_snapshot = _select_verified_rows(reference)
    sample = reference.take(row_indices)
    response = predictor.predict_response(sample)
    raw = response if predictor.has_identity_link else predictor.predict_raw(sample)
    outputs = choose_outputs(adapter, raw.shape[1], response.shape[1], output, target_labels)
    outputs = _verify_link(outputs, raw, response)
    model: Model
    try:
        spec = read_spec(adapter)
        inputs = ModelInputs(predictor, features, sample)
        model = create_model(spec, inputs, outputs, threads)
        model.verify_conversion(sample, raw)
        if not declaration.trust_inputs:
            check_inputs(spec, model, reference)
    except UnsupportedModelError as reason:
        model = Model(predictor, outputs, str(reason))
    # Only the user's own objects, or a reference too large to copy, can change later.
    if not model.is_cheap_to_call or reference.is_large:
        model.snapshot = consistency.PredictionSnapshot(
            row_indices[in_snapshot], raw[in_snapshot], consistency.compute_batch_tolerance(raw)
        )
        if drift := model.snapshot.compute_drift(model.predict_raw, reference):
            raise consistency.create_inconsistency_error(adapter.name, drift)
    if model.backend == "black box" or any(
        map(is_custom_code, get_nested_estimators(adapter.model))
    ):
        consistency.require_row_function(predictor.predict_raw, sample, raw, adapter.name, raw)
    if declaration.offset_columns:
        term = OffsetTerm(declaration, reference.names, model)
        term.read_values(reference)  # validates every row
        return OffsetModel(model, term)
    return model


@singledispatch
def create_model(
    spec: ModelSpec, inputs: ModelInputs, outputs: ExplainedOutputs, threads: int
) -> ConvertedModel:
    """Return the backend for a representation. Each model family registers a factory here."""
    raise NotImplementedError(f"No backend is registered for {type(spec).__name__}.")


@create_model.register(TreeEnsembleSpec)
def _create_tree_model(
    spec: TreeEnsembleSpec, inputs: ModelInputs, outputs: ExplainedOutputs, threads: int
) -> ConvertedModel:
    from whyso.models.trees.model import (
        TreeEnsembleModel,  # imports numba, which other models do not need
    )

    return TreeEnsembleModel(spec, inputs, outputs, threads)


@create_model.register(LinearLeavesSpec)
def _create_linear_leaves_model(
    spec: LinearLeavesSpec, inputs: ModelInputs, outputs: ExplainedOutputs, threads: int
) -> ConvertedModel:
    from whyso.models.linear_leaves import LinearLeavesModel  # imports numba

    return LinearLeavesModel(spec, inputs, outputs, threads)


@create_model.register(LinearModelSpec)
def _create_linear_model(
    spec: LinearModelSpec, inputs: ModelInputs, outputs: ExplainedOutputs, _: int
) -> ConvertedModel:
    return LinearModel(spec, inputs, outputs)


@create_model.register(LookupSpec)
def _create_lookup_model(
    spec: LookupSpec, inputs: ModelInputs, outputs: ExplainedOutputs, _: int
) -> ConvertedModel:
    from whyso.models.lookup.model import LookupModel  # imports numba

    return LookupModel(spec, inputs, outputs)


@create_model.register(ProductSumSpec)
def _create_product_sum(
    spec: ProductSumSpec, inputs: ModelInputs, outputs: ExplainedOutputs, _: int
) -> ConvertedModel:
    return ProductSumModel(spec, inputs, outputs)


@create_model.register(WeightedSumSpec)
def _create_weighted_sum(
    spec: WeightedSumSpec, inputs: ModelInputs, outputs: ExplainedOutputs, threads: int
) -> ConvertedModel:
    terms = []
    for member, member_spec in zip(spec.members, spec.member_specs, strict=True):
        member_outputs = create_raw_outputs(member_spec.score_count)
        try:
            model = create_model(member_spec, inputs.add_member(member), member_outputs, threads)
            terms.append(Term(model, member.function, member.weights))
            terms[-1].evaluate(model.predict_raw(inputs.sample))
        except ValueError as error:  # the ensemble itself has just predicted these rows
            reason = f"whyso cannot follow its {member.adapter.name} ({get_first_line(error)})"
            raise UnsupportedModelError(reason) from error
    return WeightedSumModel(terms, spec.intercept, inputs, outputs)


def _verify_link(outputs: ExplainedOutputs, raw: Floats, response: Floats) -> ExplainedOutputs:
    """Return `outputs`, without its inverse link unless that reproduces `response`."""
    inverse_link = outputs.link.inverse_link
    if inverse_link is None or outputs.has_identity_link:
        return outputs
    actual = inverse_link(raw)
    if actual.shape == response.shape:
        errors = np.abs(actual - response) - 1e-5 * np.abs(response) - 1e-6 * np.abs(response).max()
        if (errors <= 0).all() or (errors <= links.propagate_error(inverse_link, raw, 0.0)).all():
            return outputs
    return replace(outputs, link=replace(outputs.link, inverse_link=None))


def _select_verified_rows(reference: Table) -> tuple[Ints, Ints]:
    """Return evenly spaced row indices, with each column's first missing value, however rare.

    Also return the indices among them for the snapshot: 3 regular rows, and up to 32 incomplete.
    """
    row_count = min(VERIFIED_ROW_COUNT, len(reference))
    regular = np.linspace(0, len(reference) - 1, row_count).astype(np.intp)
    incomplete = reference.find_first_missing_rows()[:VERIFIED_ROW_COUNT]
    row_indices = np.union1d(regular, incomplete)
    return row_indices, np.searchsorted(row_indices, np.union1d(regular[-3:], incomplete[:32]))
