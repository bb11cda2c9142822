"""Serializes a model in its library's own format."""

import pickle
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from whyso.models.adapters import create_adapter
from whyso.models.adapters.introspection import get_package
from whyso.text.format import format_list, get_first_line

SKOPS_SUFFIX = ".skops"
PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
# The suffixes of each library's own formats. The first is the default.
LIBRARY_SUFFIXES = {
    "xgboost": (".ubj", ".json", SKOPS_SUFFIX),
    "lightgbm": (".txt", SKOPS_SUFFIX),
    "catboost": (".cbm", ".json", SKOPS_SUFFIX),
    "sklearn": (SKOPS_SUFFIX,),
    "imblearn": (SKOPS_SUFFIX,),
}


class PickleRequiredError(ValueError):
    """A model has no format that loads without running code."""

    def __init__(self, model: Any, cause: str) -> None:
        name = type(model).__name__
        super().__init__(f"`model` ({name}) cannot be saved without a pickle: {cause}.")


def get_model_suffixes(model: Any) -> tuple[str, ...]:
    """Return the suffixes of the model's own formats, the default first.

    Raises `PickleRequiredError` if it has none. A subclass has none, as it may override prediction.
    """
    if suffixes := LIBRARY_SUFFIXES.get(get_package(type(model))):
        return suffixes
    raise PickleRequiredError(
        model, "it is not a model of XGBoost, LightGBM, CatBoost or scikit-learn"
    )


def dump_model(model: Any, suffix: str) -> bytes:
    """Return the content of a model file with the lower-case `suffix`."""
    create_adapter(model)  # raises unless it is a fitted model
    if suffix in PICKLE_SUFFIXES:
        return _dump_pickle(model)
    if suffix not in (suffixes := get_model_suffixes(model)):
        raise ValueError(
            f"`path` has the suffix {suffix!r}, which does not fit `model` "
            f"({type(model).__name__}). Choose from {format_list(suffixes)}."
        )
    if suffix == SKOPS_SUFFIX:
        return _dump_skops(model)
    with TemporaryDirectory() as directory:
        path = Path(directory, f"model{suffix}")
        options = {"format": suffix[1:]} if get_package(type(model)) == "catboost" else {}
        booster = getattr(model, "booster_", model)
        booster.save_model(str(path), **options)
        content = path.read_bytes()
    if get_package(type(model)) == "lightgbm":
        from whyso.models.adapters.lightgbm.parameters import restore_training_parameters

        return restore_training_parameters(content.decode(), booster).encode()
    return content


def _dump_pickle(model: Any) -> bytes:
    try:
        return pickle.dumps(model, protocol=5)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise ValueError(
            f"`model` ({type(model).__name__}) cannot be pickled: {get_first_line(error)}. Define "
            "its functions and classes at the top level of a module."
        ) from error


def _dump_skops(model: Any) -> bytes:
    try:
        skops_file = import_module(f"{__package__}.skops")
    except ModuleNotFoundError as error:
        raise ValueError(
            f"Saving `model` ({type(model).__name__}) needs the module 'skops', which is not "
            "installed. Install it with `pip install skops`."
        ) from error
    try:
        data: bytes = skops_file.dump_model(model)
    except (TypeError, ValueError, RecursionError) as error:
        cause = f"skops cannot store it ({get_first_line(error)})"
        raise PickleRequiredError(model, cause) from error
    if rejected := skops_file.list_rejected_types(data):
        cause = f"it holds {format_list(rejected)}, which could run code when loaded"
        raise PickleRequiredError(model, cause)
    return data
