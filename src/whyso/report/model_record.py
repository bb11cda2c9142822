"""The record that identifies a model: its hash, hyperparameters, constraints and training date."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyso.models import settings
from whyso.models.adapters import create_adapter
from whyso.models.adapters.introspection import get_package
from whyso.models.fingerprint import LIBRARY_PACKAGES, UnhashableModelError, compute_model_hash
from whyso.models.inputs import ModelInputs
from whyso.models.predictor import NativePredictor
from whyso.models.reference_context import CacheKey
from whyso.models.representation import UnsupportedModelError
from whyso.report.source import ReportSource
from whyso.results.selection import get_column_label
from whyso.text.prose import format_name

WITHHELD = "(not shown)"
UNUSED_COLUMN = "an unused column"
_SAMPLE_ROWS = 256
_MAX_ITEMS = 12  # of a hyperparameter that is a list or a mapping
# Settings of a run, which change no prediction.
_RUN_NAME = re.compile(
    r"n_?jobs|n(um)?_?threads?|thread_count|verbos|silent|logging|memory|callbacks|copy|cache_size"
    r"|transform_input|allow_writing|train_dir|machines|_port|time_out|gpu|snapshot"
)
# Text and lists can hold paths, column names and data, so they are shown only for these names.
_OPTION_NAME = re.compile(
    r"(^|_)(activation|algorithm|booster|boosting|class_weights?|criterion|distribution|encode"
    r"|family|function|gamma|init|kernel|learner|learning_rate|link|loss|max_features|method|metric"
    r"|mode|norm|objective|penalty|policy|remainder|selection|solver|strategy|type|voting|weights)$"
    r"|^handle_|^(hidden_layer_sizes|quantile_alpha|quantile_range|feature_range|alphas|Cs)$"
)
_OPTION_TEXT = re.compile(r"[\w:;=.,+-]{1,60}")
_OPTION_WORDS = {"auto", "concat", "deprecated", "from_dtype", "first", "if_binary", "warn"}
_DATA_NAMES = {"fill_value", "constant"}  # whose numbers are values of the data


@dataclass(frozen=True)
class Hyperparameter:
    name: str
    value: Any  # a JSON value, or `WITHHELD`
    is_default: bool | None  # None if the default is unknown


@dataclass(frozen=True)
class ModelPart:
    """The final estimator, or a wrapper, a step or a member."""

    type: str
    is_final: bool
    hyperparameters: list[Hyperparameter]  # those that differ from their defaults first


@dataclass(frozen=True)
class MonotoneConstraint:
    columns: list[str]  # the user's columns behind one input of the final estimator
    direction: str  # "up" or "down", as that input rises


@dataclass(frozen=True, eq=False)
class ModelRecord:
    """Plain values only. Each field is also a key in the JSON document."""

    sha256: str | None
    no_hash_reason: str | None
    parts: list[ModelPart]  # the final estimator first
    # These two are None if the model does not record its constraints.
    monotone_constraints: list[MonotoneConstraint] | None
    interaction_constraints: list[list[str]] | str | None
    has_preprocessing: bool  # whether constraints apply to transformed columns
    training_date: str | None


def record_model(source: ReportSource) -> ModelRecord:
    """Return the model's record, without paths, data values or the names of unused columns."""
    context, model = source.context, source.context.model
    final, wrappers = settings.find_final_estimator(model.estimator)
    parts = [_record_part(part, part is final) for part in settings.iter_parts(model.estimator)]
    parts = sorted(
        (p for p in parts if p.is_final or p.hyperparameters), key=lambda p: not p.is_final
    )
    transformers = [w for w in wrappers if type(w).__name__ in settings.TRANSFORMING_WRAPPERS]
    has_preprocessing = any(len(getattr(w, "steps", ())) != 1 for w in transformers)
    monotone, groups = None, None
    if (constraints := settings.read_constraints(final)) is not None:
        labels = _label_inputs(source, constraints, transformers[0] if has_preprocessing else None)
        directions = constraints.directions.items()
        entries = dict.fromkeys((labels[j], "up" if sign > 0 else "down") for j, sign in directions)
        monotone = [MonotoneConstraint(list(columns), direction) for columns, direction in entries]
        groups = (
            constraints.groups
            if isinstance(constraints.groups, str)
            else [
                list(dict.fromkeys(label for j in group for label in labels[j]))
                for group in constraints.groups
            ]
        )
    digest, reason = context.get_cached(CacheKey("model hash"), lambda: _hash_model(source))
    date = settings.read_training_date(final)
    return ModelRecord(digest, reason, parts, monotone, groups, has_preprocessing, date)


def _hash_model(source: ReportSource) -> tuple[str | None, str | None]:
    """Return the hash, or else None and a clause that says why there is none."""
    model = source.context.model
    if model.is_function:
        return None, "it was given as a function, whose result can depend on any code and state"
    try:
        return compute_model_hash(model.predictor.adapter, model.backend != "black box"), None
    except UnhashableModelError as reason:
        return None, str(reason)


def _record_part(estimator: Any, is_final: bool) -> ModelPart:
    is_library = get_package(type(estimator)) in LIBRARY_PACKAGES
    hyperparameters = [
        Hyperparameter(format_name(name), _filter_value(name, value, is_library), is_default)
        for name, value, is_default in settings.list_parameters(estimator)
        if not _RUN_NAME.search(name) and not (is_final and name in settings.CONSTRAINT_NAMES)
    ]
    hyperparameters.sort(key=lambda parameter: bool(parameter.is_default))
    owner = estimator.model if get_package(type(estimator)) == "statsmodels" else estimator
    return ModelPart(type(owner).__name__, is_final, hyperparameters)


def _filter_value(name: str, value: Any, is_library: bool) -> Any:
    """Return `value` as a JSON value if it is a number or a library's option, else `WITHHELD`."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    is_option = is_library and bool(_OPTION_NAME.search(name))
    if value is None or (isinstance(value, int | float) and name not in _DATA_NAMES):
        return str(value) if isinstance(value, float) and not np.isfinite(value) else value
    if isinstance(value, str):
        is_public = value in _OPTION_WORDS or (is_option and _OPTION_TEXT.fullmatch(value))
        return value if is_public else WITHHELD
    if is_library and isinstance(value, np.ufunc | type):
        return value.__name__
    if is_option and isinstance(value, list | tuple) and len(value) <= _MAX_ITEMS:
        return [_filter_value(name, item, is_library) for item in value]
    if (
        is_option
        and "class_weight" in name
        and isinstance(value, dict)
        and len(value) <= _MAX_ITEMS
    ):
        return {format_name(k): _filter_value(name, v, is_library) for k, v in value.items()}
    return WITHHELD


def _label_inputs(
    source: ReportSource, constraints: settings.Constraints, transformer: Any
) -> dict[int, tuple[str, ...]]:
    """Return the public labels of the user's columns behind each constrained input.

    `transformer` is the outermost wrapper that changes the inputs, such as a Pipeline, or None.
    """
    context, predictor = source.context, source.context.model.predictor
    groups = [] if isinstance(constraints.groups, str) else constraints.groups
    if not (indices := set(constraints.directions).union(*groups)):
        return {}
    reference, inputs = context.reference, None
    with suppress(UnsupportedModelError, ValueError):  # the steps' columns cannot be traced
        if transformer is not None:
            predictor = NativePredictor(create_adapter(transformer), reference, context.declaration)
        inputs = ModelInputs(predictor, context.features, reference.take(slice(_SAMPLE_ROWS)))
    is_traced = inputs is not None and (transformer is None or inputs.has_steps)
    if inputs is None or not is_traced or max(indices) >= inputs.input_count:
        return {index: (f"input {index + 1} of the final estimator",) for index in indices}

    def label_column(column_index: int) -> str:
        name, label = context.reference.names[column_index], get_column_label(context, column_index)
        return format_name(source.privacy.find_public_label(name, label) or UNUSED_COLUMN)

    columns = {index: inputs.get_source_columns(np.array([index])).tolist() for index in indices}
    return {index: tuple(dict.fromkeys(map(label_column, js))) for index, js in columns.items()}
