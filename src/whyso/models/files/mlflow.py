"""Loads an MLflow model directory. Only a model with custom code is loaded by MLflow itself."""

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from whyso.models.adapters.mlflow import attach_signature, is_native_flavour, read_signature
from whyso.text.format import get_first_line


def load_directory(
    directory: Path, trust_pickle: bool, load_file: Callable[[Path, bool], Any]
) -> Any:
    """Return the native model, which `load_file` loads and validates; or else the pyfunc.

    The directory's own list of trusted skops types is ignored, since it is not the user's consent.
    """
    name = repr(str(directory))
    if not (directory / "MLmodel").is_file():
        raise ValueError(
            f"{name} is a directory without an MLmodel file. Pass a model file, or the directory "
            "of an MLflow model."
        )
    yaml = _import_dependency("yaml", name)
    try:
        metadata = yaml.safe_load((directory / "MLmodel").read_bytes())
        pyfunc, is_native = metadata["flavors"]["python_function"], is_native_flavour(metadata)
        read_signature(metadata)
        path = Path(pyfunc.get("model_path") or pyfunc["data"]) if is_native else None
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{name} has an MLmodel file that is damaged, or describes no model that can predict "
            f"({type(error).__name__}: {get_first_line(error)}). Save or copy it again."
        ) from error
    # A pickle may need the modules that were saved with it, which MLflow puts on the import path.
    if path is not None and not (trust_pickle and pyfunc.get("code")):
        # The check is lexical, since caches of artifacts may use symbolic links.
        if path.anchor or ".." in path.parts:
            raise ValueError(f"{name} has an MLmodel file that names {str(path)!r}, outside it.")
        if not (directory / path).is_file():
            raise ValueError(f"{name} lacks its model file {path.name!r}. Copy it again.")
        if not _is_legacy_xgboost(directory / path):
            return attach_signature(load_file(directory / path, trust_pickle), metadata)
    if not trust_pickle:
        raise ValueError(
            f"{name} holds an MLflow model that only MLflow can load, which runs any code inside "
            "it. If you trust its source, pass --trust-pickle."
        )
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # whyso makes no network requests
    loader = _import_dependency("mlflow.pyfunc", name)
    try:
        return loader.load_model(str(directory.resolve()))
    except Exception as error:  # the model's own code may raise any type
        raise ValueError(f"MLflow cannot load {name}: {get_first_line(error)}") from error


def _is_legacy_xgboost(path: Path) -> bool:
    """Return whether `path` has XGBoost's binary format before 2.1, which cannot be validated."""
    with path.open("rb") as file:
        return path.suffix == ".xgb" and file.read(2) not in (b"{L", b'{"')


def _import_dependency(module_name: str, directory_name: str) -> Any:
    try:
        return import_module(module_name)
    except ModuleNotFoundError as error:
        raise ValueError(
            f"{directory_name} is an MLflow model, and needs the module {error.name!r}. Install it "
            "with `pip install mlflow-skinny`."
        ) from error
