"""Loads a model from a file, whose format is detected from its content, and saves one."""

import re
import sys
from importlib import import_module
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from whyso.models.adapters import create_adapter
from whyso.models.files.mlflow import load_directory
from whyso.models.files.saving import PICKLE_SUFFIXES, PickleRequiredError, dump_model
from whyso.models.files.validation import UntrustedModelFileError, check_serialized_versions
from whyso.runtime.atomic_file import open_atomically, validate_destination
from whyso.text.format import get_first_line


class FileFormat(NamedTuple):
    description: str
    library: str  # also the name of the extra, and of the module here that loads the format
    signature: bytes  # a regular expression that matches at the start of the file


FORMATS = (
    FileFormat("a CatBoost model", "catboost", rb"CBM1"),
    FileFormat("a LightGBM model", "lightgbm", rb"tree\r?\n"),
    FileFormat("a skops file", "skops", rb"PK\x03\x04"),
    FileFormat("an XGBoost model", "xgboost", rb'\{L\x00|\s*\{\s*"(learner|version|Config)"'),
    FileFormat(
        "a CatBoost model",
        "catboost",
        rb'\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees|scale_and_bias|trees)"',
    ),
)
BUNDLE_MARKER = "whyso-bundle"  # the name of a bundle's first ZIP member, which is empty
BUNDLE_SIGNATURE = rb"(?s)PK\x03\x04.{26}" + BUNDLE_MARKER.encode()
# Pickle's protocols 2 and up, then 0 and 1, then joblib's zlib, gzip, bz2, xz, lzma and lz4.
PICKLE_SIGNATURE = (
    rb"\x80[\x02-\x05]|c[\w.]+\n\w+\n|"
    rb"\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\x00|\x04\x22\x4d\x18"
)


def load_model_file(path: str | PathLike[str], trust_pickle: bool = False) -> Any:
    """Load a model from an XGBoost, LightGBM, CatBoost or skops file, or an MLflow directory.

    The format is detected from the content, and the file is validated before the library's native
    code predicts with it. A file that is damaged, untrusted or from a newer version of its library
    raises ValueError.

    Args:
        path: The model file, whose suffix is ignored, or the directory of an MLflow model.
        trust_pickle: Whether to also load content that can run code or cannot be validated: pickle
            and joblib files, any type in a skops file, CatBoost's text and embedding features,
            and MLflow models with custom code.

    Returns:
        The fitted model, to pass to `Explainer`.

    Example:
        >>> import joblib
        >>> from whyso.models.files import load_model_file
        >>> _ = joblib.dump(model, "model.joblib")
        >>> loaded = load_model_file("model.joblib", trust_pickle=True)
        >>> values = whyso.Explainer(loaded, X).shap(X[:3])
    """
    if Path(path).is_dir():
        return load_directory(Path(path), trust_pickle, load_model_file)
    return load_model_bytes(Path(path).read_bytes(), repr(str(path)), trust_pickle)


def save_model_file(model: Any, path: str | PathLike[str], *, allow_pickle: bool = False) -> Path:
    """Save a model in its library's own format, which `load_model_file` opens without trust.

    The file is loaded once before it replaces `path`, atomically. A suffix that does not fit the
    model, or a model that only a pickle can hold, raises ValueError.

    Args:
        model: A fitted model or Pipeline.
        path: The file, whose suffix selects the format: `.json` or `.ubj` for XGBoost, `.txt` for
            LightGBM, `.cbm` or `.json` for CatBoost, and `.skops` for any of these and for
            scikit-learn.
        allow_pickle: Whether to accept the suffixes `.pkl`, `.pickle` and `.joblib`, which write a
            pickle. Loading one runs any code inside it.

    Returns:
        The path of the file.

    Example:
        >>> from sklearn.linear_model import LogisticRegression
        >>> from whyso.models.files import save_model_file
        >>> path = save_model_file(LogisticRegression().fit(X[["age"]], y), "model.skops")
    """
    destination = validate_destination(path)
    if destination.suffix.lower() in PICKLE_SUFFIXES and not allow_pickle:
        raise ValueError(
            f"`path` has the suffix {destination.suffix!r} of a pickle, and loading one runs any "
            "code inside it. Choose a suffix of the model's library, or pass `allow_pickle=True`."
        )
    try:
        data = dump_model(model, destination.suffix.lower())
    except PickleRequiredError as error:
        raise ValueError(
            f"{error} To write a pickle, pass `allow_pickle=True` and the suffix '.pkl'."
        ) from error
    load_model_bytes(data, "The saved model", allow_pickle)
    with open_atomically(destination) as file:
        file.write(data)
    return destination


def load_model_bytes(data: bytes, name: str, trust_pickle: bool) -> Any:
    """Return the model in a file's content, as `load_model_file` does. Errors start with `name`."""
    if re.match(BUNDLE_SIGNATURE, data):
        raise ValueError(f"{name} is a bundle, not a model file. Open it with `whyso.load_bundle`.")
    file_format = next((entry for entry in FORMATS if re.match(entry.signature, data)), None)
    if file_format is None and not re.match(PICKLE_SIGNATURE, data):
        raise ValueError(
            f"{name} is {'not a model file that whyso knows' if data else 'empty'}. Save the model "
            "with XGBoost (.json or .ubj), LightGBM (text), CatBoost (.cbm or .json) or skops."
        )
    if file_format is None and not trust_pickle:
        raise ValueError(
            f"{name} looks like a pickle or joblib file, and loading one runs any code inside it. "
            "If you trust its source, pass --trust-pickle; or save the model with skops or in its "
            "library's own format."
        )
    try:
        if file_format is None:
            with check_serialized_versions():
                model = import_module("joblib").load(BytesIO(data))
        else:
            loader = import_module(f"{__name__}.{file_format.library}")
            model = loader.load_model(data, trust_pickle)
        if not (callable(model) or hasattr(model, "predict") or hasattr(model, "predict_proba")):
            raise UntrustedModelFileError(
                f"holds a {type(model).__name__}, which cannot predict. Save the model."
            )
        if file_format:
            _read_metadata(model)
        return model
    except UntrustedModelFileError as error:
        raise ValueError(f"{name} {error}") from None
    except ModuleNotFoundError as error:
        library = str(error.name).partition(".")[0]
        if library != error.name and sys.modules.get(library) is not None:
            raise ValueError(
                f"{name} needs the module {error.name!r}, which the installed version of "
                f"{library!r} lacks. Install the version that saved it."
            ) from error
        is_extra = file_format and library == file_format.library
        raise ValueError(
            f"{name} needs the module {library!r}, which is not installed. Install it"
            + (f" with `pip install {library}`." if is_extra else ".")
        ) from error
    except Exception as error:  # each parser and library has its own exception types
        raise ValueError(
            f"{name} starts like {file_format.description if file_format else 'a pickle'}, but is "
            f"damaged or from an unknown version: {_format_cause(error)}. Save or copy it again."
        ) from error


def is_bundle(path: Path) -> bool:
    """Return whether `path` is a regular file that starts like a bundle."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(BUNDLE_SIGNATURE, file.read(64)))


def _read_metadata(model: Any) -> object:
    """Return metadata that libraries parse lazily, so that its errors are raised during loading."""
    adapter = create_adapter(model)
    return adapter.input_names, adapter.input_count, adapter.classes, adapter.link


def _format_cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"it lacks {error}"
    return get_first_line(error)[:200].rstrip(".") or type(error).__name__
