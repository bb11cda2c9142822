"""Bundles: an Explainer's model, reference, settings and policy in one file (docs/bundles.md)."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile, ZipInfo

import pandas as pd

from whyso.data.arrays import Floats
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.data.validation import validate_weights
from whyso.decisions.policy import ReasonPolicy
from whyso.evaluation.entities import get_entity_ids
from whyso.io.atomic_write import open_atomically, validate_output_path
from whyso.models.context import Context, Holdout
from whyso.runtime.threads import resolve_thread_count
from whyso.storage.bundle.archive import (
    build_archive,
    open_archive,
    require_signature,
    translate_errors,
)
from whyso.storage.bundle.arguments import apply_arguments, describe_arguments, restrict_policy
from whyso.storage.bundle.columns import ColumnSelection, require_no_identifiers, select_columns
from whyso.storage.bundle.model import (
    PICKLE_SUFFIX,
    StoredModel,
    describe_version_changes,
    read_library_versions,
    restore_model,
    store_model,
)
from whyso.storage.bundle.verification import compute_outputs, verify_outputs
from whyso.storage.encoding import UnstorableValueError, decode_value, encode_value
from whyso.text.format import get_first_line

EXPECTED_ROW_COUNT = 64  # whose outputs are stored, besides as many with a missing value
VERIFIED_ROW_COUNT = 10_000  # whose outputs are compared when saving
# The manifest's entries that are nodes of `encode_value`.
_ENCODED_KEYS = (
    *("model_settings", "arguments", "reference", "placeholders"),
    *("weights", "outcomes", "expected"),
)


class Bundle(NamedTuple):
    context: Context
    policy: ReasonPolicy | None
    file_hash: str  # the SHA-256 of the whole file, in hexadecimal


def write_bundle(
    context: Context,
    path: str | PathLike[str],
    policy: ReasonPolicy | None,
    *,
    include_outcomes: bool,
    allow_pickle: bool,
    allow_identifiers: bool,
) -> Path:
    """Write a bundle atomically, after loading it once. The arguments are `save_bundle`'s."""
    destination = validate_output_path(path)
    if include_outcomes and context.target is None and context.holdout is None:
        raise ValueError("`include_outcomes` needs an Explainer with a `target` or a `holdout`.")
    selection = select_columns(context, is_refittable=include_outcomes)
    kept = dict.fromkeys(selection.kept.tolist())
    names = context.reference.names
    excluded = [n for j, n in enumerate(names) if j not in kept or j in selection.identifiers]
    model = store_model(context.model.estimator, allow_pickle, excluded, allow_identifiers)
    if not allow_identifiers:
        require_no_identifiers(context, selection, model.content)
    policy = None if policy is None else restrict_policy(policy, context, kept)
    reference, outcomes = selection.redact_table(context.reference), None
    if include_outcomes:
        reference, outcomes = _collect_outcomes(context, selection, reference)
    placeholders = {*selection.placeholders, *context.placeholder_columns}
    values = {
        "model_settings": model.settings,
        "arguments": describe_arguments(context, kept),
        "reference": reference,
        "placeholders": [names[j] for j in sorted(placeholders)],
        "weights": context.weights,
        "outcomes": outcomes,
        "expected": compute_outputs(context, EXPECTED_ROW_COUNT),
    }

    def write_members(archive: ZipFile) -> dict[str, Any]:
        member = f"model{model.suffix}"
        archive.writestr(ZipInfo(member), model.content)
        entries = {key: _encode_entry(key, values[key], archive) for key in _ENCODED_KEYS}
        versions = read_library_versions(context.model.estimator)
        return {
            "libraries": versions,
            "policy": policy and policy.to_dict(),
            "model": member,
            "mean_weight": context.mean_weight,
        } | entries

    data = build_archive(write_members)
    name = "The new bundle, which was not saved,"
    loaded = parse_bundle(data, name, model.suffix == PICKLE_SUFFIX, context.threads)
    verify_outputs(loaded.context, compute_outputs(context, VERIFIED_ROW_COUNT), name)
    with open_atomically(destination) as file:
        file.write(data)
    return destination


def read_bundle(path: str | PathLike[str], trust_pickle: bool, threads: int | None) -> Bundle:
    """Return the content of a bundle file. The arguments are those of `load_bundle`."""
    source = Path(path).expanduser()
    with source.open("rb") as file:
        require_signature(file.peek(), str(source))
        data = file.read()
    return parse_bundle(data, str(source), trust_pickle, resolve_thread_count(threads))


def parse_bundle(data: bytes, name: str, trust_pickle: bool, threads: int) -> Bundle:
    """Return the content of a bundle's bytes, after verifying it. Errors start with `name`."""
    archive, manifest = open_archive(data, name)
    with translate_errors(name):
        values = {key: decode_value(manifest[key], archive) for key in _ENCODED_KEYS}
        member, reference = manifest["model"], values["reference"]
        stored = StoredModel(Path(member).suffix, archive.read(member), values["model_settings"])
        policy = manifest["policy"] and ReasonPolicy.from_dict(manifest["policy"])
        mean_weight = float(manifest["mean_weight"])
        outcomes = values["outcomes"] or {"target": None, "holdout": None}
        holdout = outcomes["holdout"] and Holdout(*outcomes["holdout"])
        _check_shapes(reference, values["weights"])
        if holdout:
            _check_shapes(holdout.rows, holdout.weights)
    if stored.suffix == PICKLE_SUFFIX and not trust_pickle:
        raise ValueError(
            f"{name} holds its model as a pickle, and loading one runs any code inside it. If you "
            "trust its source, pass `trust_pickle=True` (--trust-pickle)."
        )
    try:
        context = apply_arguments(
            restore_model(stored, f"{name} has a model that", trust_pickle),
            reference,
            values["arguments"],
            placeholder_columns=tuple(map(reference.names.index, values["placeholders"])),
            weights=values["weights"],
            mean_weight=mean_weight,
            target=outcomes["target"],
            holdout=holdout,
            threads=threads,
        )
        verify_outputs(context, values["expected"], name)
    except MemoryError:
        raise
    except Exception as error:  # a model from another version of its library may raise any type
        changes = describe_version_changes(manifest["libraries"])
        if isinstance(error, ValueError):
            raise ValueError(f"{error}{changes}") from error
        if not changes:
            raise
        cause = f"{type(error).__name__}: {get_first_line(error)}"
        raise ValueError(f"{name} has a model that cannot predict ({cause}).{changes}") from error
    return Bundle(context, policy, hashlib.sha256(data).hexdigest())


def _collect_outcomes(
    context: Context, selection: ColumnSelection, reference: Table
) -> tuple[Table, dict[str, Any]]:
    """Return the reference to store, and the target and the holdout.

    If the evaluated rows form a panel, they are indexed by entity numbers, which intervals need.
    """
    holdout = context.holdout
    rows = reference if holdout is None else selection.redact_table(holdout.rows)
    if (entity_ids := get_entity_ids(context)) is not None:
        assert isinstance(rows, FrameTable)
        rows = replace(rows, row_labels=pd.Index(pd.factorize(entity_ids)[0], name="entity_id"))
    if holdout is None:
        return rows, {"target": context.target, "holdout": None}
    return reference, {"target": context.target, "holdout": (rows, holdout.target, holdout.weights)}


def _encode_entry(key: str, value: Any, archive: ZipFile) -> Any:
    try:
        return encode_value(value, archive)
    except UnstorableValueError as error:
        raise TypeError(
            f"A bundle cannot store a value of type {type(error.args[0]).__name__}, at "
            f"`{key}{error.location}`. Convert it to plain data, such as a number or a string."
        ) from error


def _check_shapes(table: Table, weights: Floats) -> None:
    """Raise ValueError unless the table's size agrees with its arrays and with `weights`."""
    validate_weights(weights, table)
    if isinstance(table, FrameTable):
        shapes = {(len(array), len(table.arrays)) for array in table.arrays}
    else:
        shapes = {table.matrix.shape}  # type: ignore[attr-defined]
    if shapes != {(len(table), len(table.names))}:
        raise ValueError("its columns do not match its shape")
