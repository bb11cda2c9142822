"""Validation of the arguments of `Explainer`, and construction of its `Context`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.array_table import DenseTable, SparseTable
from whyso.data.arrays import Floats
from whyso.data.features import FeatureGroups, create_feature_groups
from whyso.data.special_values import validate_special_values
from whyso.data.table import Table
from whyso.data.validation import (
    get_row_labels,
    validate_table,
    validate_target,
    validate_weights,
    wrap_rows,
)
from whyso.models.adapters import create_adapter
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.class_labels import (
    are_class_indices,
    infer_class_labels,
    require_known_class,
)
from whyso.models.adapters.introspection import contains_xgboost
from whyso.models.context import Context, Holdout
from whyso.models.declaration import Declaration, validate_declaration
from whyso.models.loading import load_model
from whyso.models.reconciliation import describe_mismatch, validate_predictions
from whyso.runtime.threads import resolve_thread_count


def build_context(
    model: Any,
    data: Any,
    target: Any = None,
    *,
    holdout: tuple[Any, ...] | None = None,
    output: Hashable | None = None,
    groups: Mapping[Hashable, Iterable[Hashable]] | None = None,
    weights: Any = None,
    labels: Mapping[Hashable, str] | None = None,
    seed: int = 0,
    threads: int | None = None,
    special_values: Any = None,
    predictions: Any = None,
    **declared: Any,
) -> Context:
    """Return the context for the arguments of `Explainer`; `declared` are a `Declaration`'s."""
    adapter = create_adapter(model)
    reference = validate_table(data).copy_unless_large()
    if not reference.has_names and len(adapter.input_names or ()) == len(reference.names):
        reference = replace(reference, names=adapter.input_names)  # type: ignore[type-var]
    target_frame = None if target is None else validate_target(target, reference)
    labels = dict(labels or {})
    target_labels: dict[Hashable, str] = {
        name: labels.pop(name, adapter.format_target_name(name))
        for name in ([] if target_frame is None else target_frame.columns)
        if isinstance(name, str)
    }
    for index, name in enumerate(reference.names):
        if reference.get_value_type(index) == "duration":
            labels.setdefault(name, f"{name} (days)")
    features = create_feature_groups(reference.names, groups, labels)
    threads = resolve_thread_count(threads)
    declaration = validate_declaration(reference.names, **declared)
    if declaration.classes is None:
        declaration = replace(declaration, classes=infer_class_labels(adapter, target_frame))
    if declaration.classes is None and output is not None:
        require_known_class(adapter, "output", output)
    deployed = None if predictions is None else validate_predictions(predictions, reference)
    if deployed is not None:
        declaration = replace(declaration, trust_inputs=True)
    is_offset_ambiguous = _is_offset_ambiguous(declaration, model)
    if is_offset_ambiguous:
        declaration = replace(declaration, is_rate_model=False)
    context = assemble_context(
        adapter,
        reference,
        features,
        declaration,
        **_validate_weight_fields(weights, reference),
        threads=threads,
        seed=seed,
        target=target_frame,
        output=output,
        target_labels=target_labels,
        special_values=special_values,
    )
    if is_offset_ambiguous:
        context = _resolve_rate_model(context, deployed)
    if deployed is not None and (mismatch := describe_mismatch(context, reference, deployed)):
        raise ValueError(mismatch)
    return attach_holdout(context, holdout)


def assemble_context(
    adapter: ModelAdapter,
    reference: Table,
    features: FeatureGroups,
    declaration: Declaration,
    *,
    special_values: Any,
    is_input_checked: bool = False,
    **fields: Any,
) -> Context:
    """Return the context of validated parts; `fields` are its others, with `threads` and `output`.

    `is_input_checked` skips the test that `trust_inputs` skips, without declaring that.
    """
    options = fields["output"], fields["target_labels"], fields["threads"]
    trusted = replace(declaration, trust_inputs=True) if is_input_checked else declaration
    return Context(
        model=load_model(adapter, reference, features, *options, trusted),
        reference=reference,
        features=features,
        declaration=declaration,
        special_values=validate_special_values(special_values, reference),
        **fields,
    )


def replace_data(
    context: Context,
    data: Any,
    target: Any = None,
    *,
    holdout: tuple[Any, ...] | None = None,
    weights: Any = None,
    predictions: Any = None,
    trust_inputs: bool = True,
) -> Context:
    """Return a context with the same model and settings, and other rows as its reference.

    The arguments are those of `Explainer`. `data` takes the columns and dtypes of the reference.
    """
    adapter, reference = (
        create_adapter(context.model.estimator),
        validate_rows(data, context, "data"),
    )
    target_frame, labels = None, context.target_labels
    if target is not None:
        target_frame = validate_target(target, reference)
        names = [name for name in target_frame.columns if isinstance(name, str)]
        labels = {name: labels.get(name, adapter.format_target_name(name)) for name in names}
    replaced = assemble_context(
        adapter,
        reference,
        context.features,
        replace(context.declaration, trust_inputs=trust_inputs),
        **_validate_weight_fields(weights, reference),
        threads=context.threads,
        seed=context.seed,
        target=target_frame,
        output=context.output,
        target_labels=labels,
        special_values={reference.names[j]: codes for j, codes in context.special_values.items()},
    )
    if predictions is not None:
        deployed = validate_predictions(predictions, reference)
        if mismatch := describe_mismatch(replaced, reference, deployed):
            raise ValueError(mismatch)
    return attach_holdout(replaced, holdout)


def _validate_weight_fields(weights: Any, reference: Table) -> dict[str, Any]:
    """Return a context's `weights` and `mean_weight`."""
    normalized = validate_weights(weights, reference)
    mean_weight = 1.0 if weights is None else float(np.asarray(weights, np.float64).mean())
    return {"weights": normalized, "mean_weight": mean_weight}


def _is_offset_ambiguous(declaration: Declaration, model: Any) -> bool:
    """Return whether `_resolve_rate_model` must decide how the offset enters the score."""
    return len(declaration.offset_columns) == 1 and contains_xgboost(model)


def _resolve_rate_model(context: Context, deployed: Floats | None) -> Context:
    """Return the context whose `is_rate_model` matches `deployed`, or else the target's mean.

    XGBoost's `base_score` is part of a model that was fitted without `base_margin`, such as a model
    of rates, and not of one that was fitted with it. `context` assumes the latter.
    """

    def create_candidate(is_rate_model: bool | None) -> Context:
        declaration = replace(context.declaration, is_rate_model=is_rate_model)
        return replace_model(
            context.replace_fields(declaration=declaration), context.model.estimator
        )

    if deployed is not None:
        if not describe_mismatch(context, context.reference, deployed):
            return context
        other = create_candidate(True)
        return context if describe_mismatch(other, other.reference, deployed) else other
    target = pd.DataFrame(context.target).select_dtypes("number")
    if target.shape[1] == 1 and context.task is not None and context.task.name == "count":
        candidates = [context, create_candidate(True)]
        outcomes = target.to_numpy(np.float64, na_value=np.nan)[:, 0]
        weights = context.weights * ~np.isnan(outcomes)
        observed = float(weights @ np.nan_to_num(outcomes))
        means = [weights @ c.model.predict(c.reference, "response")[:, 0] for c in candidates]
        nearest = int(np.abs(np.array(means) - observed).argmin())
        # A mean far below a rare count's is still near it by difference, so ratios must agree too.
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.log(np.array(means) / observed)
            is_near_by_ratio = abs(errors[nearest]) < 0.15 * np.ptp(errors)
        if is_near_by_ratio and abs(means[nearest] - observed) < 0.1 * np.ptp(means):
            return candidates[nearest]
    return create_candidate(None) if context.declaration.is_exposure else context


def validate_rows(rows: Any, context: Context, argument: str = "rows") -> Table:
    """Return `rows` aligned to the reference; raise ValueError if that changes predictions."""
    return _align_to_reference(wrap_rows(rows, argument), context, argument)


def _align_to_reference(unaligned: Table, context: Context, argument: str) -> Table:
    reference = context.reference
    table = reference.align_table(unaligned, argument)
    if unaligned.is_sparse != reference.is_sparse and contains_xgboost(context.model.estimator):
        implicit = unaligned if unaligned.is_sparse else table
        assert isinstance(implicit, SparseTable)
        dense = DenseTable(implicit.names, implicit.matrix.toarray())
        if not np.array_equal(
            context.model.predict_raw(implicit), context.model.predict_raw(dense)
        ):
            formats = ("sparse", "dense") if unaligned.is_sparse else ("dense", "sparse")
            raise ValueError(
                f"`{argument}` is {formats[0]} and `data` is {formats[1]}, and XGBoost reads the "
                "zeros of a sparse matrix as missing. Pass both in the model's training format."
            )
    return table


def replace_model(context: Context, model: Any) -> Context:
    """Return a context with the same reference, features and output, for another fitted model."""
    options = context.features, context.output, context.target_labels, context.threads
    loaded = load_model(create_adapter(model), context.reference, *options, context.declaration)
    is_per_unit = context.model.deployed_model is not None
    return context.replace_fields(model=loaded.create_per_unit_model() if is_per_unit else loaded)


def load_other_model(context: Context, model: Any) -> Context:
    """Return `replace_model` of an unrelated model, whose class order and intercept are its own."""
    declaration, adapter = replace(context.declaration, is_rate_model=None), create_adapter(model)
    if adapter.classes is not None and not are_class_indices(adapter.classes):
        declaration = replace(declaration, classes=None)
    is_offset_ambiguous = _is_offset_ambiguous(declaration, model)
    if is_offset_ambiguous:
        declaration = replace(declaration, is_rate_model=False)
    other = replace_model(context.replace_fields(declaration=declaration), model)
    return _resolve_rate_model(other, None) if is_offset_ambiguous else other


def attach_holdout(context: Context, holdout: Any) -> Context:
    """Return `context` with the holdout `(X, y)` or `(X, y, weights)`, aligned to the reference."""
    if holdout is None:
        return context
    if not isinstance(holdout, tuple | list) or len(holdout) not in (2, 3):
        raise TypeError(
            "`holdout` is a pair (X, y) of rows that the model never saw, or (X, y, weights)."
        )
    unaligned = wrap_rows(holdout[0], "holdout")  # it keeps row labels that `rows` can lose
    rows = _align_to_reference(unaligned, context, "holdout").copy_unless_large()
    target = validate_target(holdout[1], unaligned, "holdout")
    weights = validate_weights(holdout[2] if len(holdout) == 3 else None, unaligned, "holdout[2]")
    labels = get_row_labels(unaligned)
    return replace(context, holdout=Holdout(rows, target, weights), holdout_labels=labels)
