"""An Explainer's settings as plain data, by the names of its arguments and of its columns."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

from whyso.data.features import create_feature_groups
from whyso.data.table import Table
from whyso.decisions.policy import ReasonPolicy
from whyso.decisions.reasons.codes import drop_features
from whyso.models.adapters import create_adapter
from whyso.models.building import assemble_context
from whyso.models.context import Context
from whyso.models.declaration import validate_declaration

_DECLARED_NAMES = ("task", "offset", "exposure", "missing", "classes", "trust_inputs")


def describe_arguments(context: Context, column_indices: Collection[int]) -> dict[str, Any]:
    """Return the settings that concern these columns. The keys belong to the file format.

    Besides the arguments of `Explainer`, `target_labels` has the label of each target, and
    `is_rate_model` is what `predictions` or `target` settled about XGBoost's `base_score`.
    """
    names, features, declaration = context.reference.names, context.features, context.declaration
    members: dict[int, list[Hashable]] = {}
    for j in column_indices:
        members.setdefault(int(features.column_to_feature[j]), []).append(names[j])
    groups = {features.names[k]: cols for k, cols in members.items() if cols != [features.names[k]]}
    grouped = {name for columns in groups.values() for name in columns}
    labels = {name: label for name, label in features.grouped_labels.items() if name in grouped}
    labels |= {features.names[k]: features.labels[k] for k in members}
    offset = [names[j] for j in declaration.offset_columns] or None
    return {
        "output": context.output,
        "groups": groups,
        "labels": {n: label for n, label in labels.items() if n in grouped or label != str(n)},
        "target_labels": dict(context.target_labels),
        "task": declaration.task,
        "offset": None if declaration.is_exposure else offset,
        "exposure": offset if declaration.is_exposure else None,
        "is_rate_model": declaration.is_rate_model,
        "missing": declaration.missing,
        "special_values": {
            names[j]: dict(codes)
            for j, codes in context.special_values.items()
            if j in column_indices
        },
        "classes": declaration.classes,
        "trust_inputs": declaration.trust_inputs,
        "seed": context.seed,
    }


def apply_arguments(model: Any, reference: Table, arguments: Any, **fields: Any) -> Context:
    """Return the context with the settings from `describe_arguments`, and the other `fields`."""
    declared = {name: arguments[name] for name in _DECLARED_NAMES}
    declaration = validate_declaration(reference.names, **declared)
    return assemble_context(
        create_adapter(model),
        reference,
        create_feature_groups(reference.names, arguments["groups"], arguments["labels"]),
        replace(declaration, is_rate_model=arguments["is_rate_model"]),
        is_input_checked=True,  # when the original Explainer was built
        **{name: arguments[name] for name in ("output", "target_labels", "special_values", "seed")},
        **fields,
    )


def restrict_policy(
    policy: ReasonPolicy, context: Context, column_indices: Collection[int]
) -> ReasonPolicy:
    """Return `policy` without its settings for features that have none of these columns."""
    names, features = context.reference.names, context.features
    kept_features = {int(features.column_to_feature[j]) for j in column_indices}
    kept_columns = {names[j] for j in column_indices}
    kept = {text for k in kept_features for text in (features.names[k], features.labels[k])}
    kept |= kept_columns | {features.grouped_labels.get(name) for name in kept_columns}
    dropped = {*names, *features.names, *features.labels, *features.grouped_labels.values()} - kept
    return drop_features(policy, dropped)
