"""A bundle's model: a file in its library's own format, and the settings that the file omits."""

from __future__ import annotations

import json
import sys
from collections.abc import Collection, Hashable
from importlib import import_module
from io import BytesIO
from typing import Any, NamedTuple
from zipfile import ZipFile

from whyso.models.adapters.introspection import get_package
from whyso.models.adapters.mlflow import ModelWithSignature, detach_signature
from whyso.models.files import load_model_bytes
from whyso.models.files.saving import (
    PICKLE_SUFFIXES,
    SKOPS_SUFFIX,
    PickleRequiredError,
    dump_model,
    get_model_suffixes,
)
from whyso.models.files.skops_types import find_loaders
from whyso.models.fingerprint import LIBRARY_PACKAGES
from whyso.models.settings import iter_parts
from whyso.storage.bundle.archive import require_stored, translate_errors
from whyso.storage.bundle.redaction import redact_pickle
from whyso.storage.encoding import UnstorableValueError, encode_value
from whyso.text.format import join_words

PICKLE_SUFFIX = PICKLE_SUFFIXES[0]
# A wrapper's attributes that are in its model file, or are derived, or only record its training.
_OMITTED_ATTRIBUTES = frozenset(
    {"_Booster", "_le", "_evals_result", "_best_score", "evals_result_", "callbacks"}
)
# Omitted if they are not plain data. Neither changes what the model estimates.
_OPTIONAL_ATTRIBUTES = ("eval_metric", "random_state")


class StoredModel(NamedTuple):
    """The keys of `settings` belong to the file format.

    Attributes:
        settings: For a booster, its "class", the "attributes" of its scikit-learn wrapper, and
            those of its "booster". For a model from MLflow, the "input_names" of its signature.
    """

    suffix: str
    content: bytes
    settings: dict[str, Any]


def store_model(
    model: Any, allow_pickle: bool, excluded_names: Collection[Hashable], allow_identifiers: bool
) -> StoredModel:
    """Return the model in its library's format; as a pickle only if required and allowed.

    `excluded_names` and `allow_identifiers` are as for `redact_pickle`.
    """
    if isinstance(model, ModelWithSignature):
        stored = store_model(model.model, allow_pickle, excluded_names, allow_identifiers)
        return stored._replace(settings=stored.settings | {"input_names": model.names})
    try:
        return _store_natively(model)
    except PickleRequiredError as error:
        if not allow_pickle:
            raise ValueError(
                f"{error} To store a pickle, pass `allow_pickle=True` (--allow-pickle); the bundle "
                "then loads only with `trust_pickle=True`."
            ) from error
    dump_model(model, PICKLE_SUFFIX)  # raises a clear error if `model` cannot be pickled
    return StoredModel(PICKLE_SUFFIX, redact_pickle(model, excluded_names, allow_identifiers), {})


def read_library_versions(model: Any) -> dict[str, str]:
    """Return the installed version of each known library that defines a part of `model`."""
    parts = iter_parts(detach_signature(model))
    packages = {get_package(type(part)) for part in parts} & LIBRARY_PACKAGES
    return {package: str(import_module(package).__version__) for package in sorted(packages)}


def describe_version_changes(saved_versions: dict[str, str]) -> str:
    """Return a sentence on the libraries that differ from `read_library_versions`, or nothing."""
    changes = [
        f"{package} {saved} (installed: {installed})"
        for package, saved in saved_versions.items()
        if (installed := getattr(sys.modules.get(package), "__version__", saved)) != saved
    ]
    if not changes:
        return ""
    return f" It was saved with {join_words(changes)}, so load it with the same version."


def _store_natively(model: Any) -> StoredModel:
    suffix = get_model_suffixes(model)[0]
    settings = {} if suffix == SKOPS_SUFFIX else _read_settings(model)
    stored = StoredModel(suffix, dump_model(model, suffix), settings)
    try:
        restore_model(stored, "its file", trust_pickle=False)
    except ValueError as error:
        cause = str(error).partition(". ")[0]
        raise PickleRequiredError(model, cause) from error
    return stored


def _read_settings(model: Any) -> dict[str, Any]:
    """Return the `settings` of an XGBoost, LightGBM or CatBoost model."""
    library = get_package(type(model))
    files = import_module(f"whyso.models.files.{library}")
    booster = getattr(model, "_Booster", model)
    attributes = {} if booster is model else vars(model)
    if library == "xgboost":
        booster_settings = files.read_constraints(json.loads(booster.save_config()))
    elif library == "lightgbm":
        booster_settings = {k: v for k, v in vars(booster).items() if k in files.BOOSTER_ATTRIBUTES}
    else:
        attributes, booster_settings = model.get_params(), {}
    return {
        "class": type(model).__name__,
        "attributes": _select_storable(model, attributes),
        "booster": _select_storable(model, booster_settings),
    }


def _select_storable(model: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes to store. Raises `PickleRequiredError` if one is not plain data."""
    selected = {}
    for name, value in attributes.items():
        if name in _OMITTED_ATTRIBUTES:
            continue
        try:
            with ZipFile(BytesIO(), "w") as scratch:
                encode_value(value, scratch)
            selected[name] = value
        except UnstorableValueError as error:
            if name not in _OPTIONAL_ATTRIBUTES:
                cause = f"its `{name}` holds a {type(error.args[0]).__name__}"
                raise PickleRequiredError(model, cause) from error
    return selected


def restore_model(stored: StoredModel, name: str, trust_pickle: bool) -> Any:
    """Return the model, after the validation of `load_model_file`. Errors start with `name`."""
    if stored.content.startswith(b"PK"):
        with translate_errors(name), ZipFile(BytesIO(stored.content)) as archive:
            require_stored(archive.infolist(), len(stored.content))
    model = load_model_bytes(stored.content, name, trust_pickle)
    with translate_errors(name):
        if "class" in stored.settings:
            model = _apply_settings(model, stored)
        names = stored.settings.get("input_names")
        return model if names is None else ModelWithSignature(model, tuple(names))


def _apply_settings(loaded: Any, stored: StoredModel) -> Any:
    """Return the model of the stored class, given the one that its file alone gives."""
    library, class_name = get_package(type(loaded)), stored.settings["class"]
    files, attributes = (
        import_module(f"whyso.models.files.{library}"),
        stored.settings["attributes"],
    )
    module_name = f"{library}.{'core' if library == 'catboost' else 'sklearn'}"
    if class_name != "Booster" and not find_loaders(f"{module_name}.{class_name}"):
        raise ValueError(f"its model has the unknown class {class_name!r}")
    if library == "catboost":
        return files.restore_state(attributes | {"__model": stored.content}, class_name, False)
    if library == "xgboost":
        booster = getattr(loaded, "_Booster", loaded)
        files.apply_constraints(booster, stored.settings["booster"])
    else:
        booster = files.apply_attributes(loaded, stored.settings["booster"])
    if class_name == "Booster":
        return booster
    wrapper = getattr(import_module(module_name), class_name)()  # with any newer version's defaults
    if shadowed := [key for key in attributes if callable(getattr(type(wrapper), key, None))]:
        raise ValueError(f"an attribute shadows the method {shadowed[0]!r}")
    vars(wrapper).update(attributes, _Booster=booster)
    if class_name == "LGBMClassifier":
        from sklearn.preprocessing import LabelEncoder

        wrapper._le = LabelEncoder().fit(wrapper._classes)
    return wrapper
