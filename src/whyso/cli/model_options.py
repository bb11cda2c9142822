"""The options that name a model file, and those that declare what the file does not record."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import click

from whyso.cli import options as shared
from whyso.models.tasks import TASK_NAMES

MODEL_PATH = click.Path(exists=True, path_type=Path)
CHALLENGER_OPTION = click.option(
    "--challenger",
    "challenger_paths",
    type=MODEL_PATH,
    multiple=True,
    help="Another model or bundle, to judge beside this one. Repeat for more.",
)
TRUST_PICKLE_OPTION = click.option(
    "--trust-pickle",
    is_flag=True,
    help="Load a pickle or joblib file, which runs any code that it holds.",
)


def create_model_options(required: bool) -> shared.Decorator:
    """Return a decorator that adds --model and --trust-pickle."""
    add_model = click.option(
        "--model",
        "--bundle",
        "model",
        type=MODEL_PATH,
        required=required,
        help="An XGBoost, LightGBM, CatBoost or skops file, an MLflow directory, or a bundle.",
    )
    return lambda command: add_model(TRUST_PICKLE_OPTION(command))


def _parse_classes(text: str) -> tuple[Hashable, ...]:
    try:
        return tuple(map(int, shared.split_commas(text)))
    except ValueError:
        return shared.split_commas(text)


def _read_special_values(path: str) -> dict[str, dict[float, str]]:
    content = shared.read_json_object(path)
    try:
        return {
            name: {float(code): label for code, label in codes.items()}
            for name, codes in content.items()
        }
    except (AttributeError, ValueError):
        example = '{"dti": {"-999": "no bureau file"}}'
        raise ValueError(f"{path} must map numeric codes to labels, as in {example}.") from None


def build_declaration(**options: Any) -> dict[str, Any]:
    """Return the options as keyword arguments of `Explainer`."""
    if "offset" in options:
        options["offset"] = list(options["offset"])
    if "missing_code" in options:
        options["missing"] = options.pop("missing_code")
    return options


def get_option_flag(argument: str) -> str:
    return "--missing-code" if argument == "missing" else f"--{argument.replace('_', '-')}"


DECLARATION_OPTIONS: shared.OptionTable = {
    "--offset": ("A column added to the score.", {"multiple": True, "metavar": "COLUMN"}),
    "--exposure": ("A column whose logarithm is the offset.", {"metavar": "COLUMN"}),
    "--classes": ("The model's classes, in order.", {"type": _parse_classes, "metavar": "A,B,..."}),
    "--missing-code": ("The number that meant missing in training.", {"type": float}),
    "--special-values": (
        "JSON with the labels of each column's codes.",
        {"type": _read_special_values, "metavar": "FILE"},
    ),
    "--task": ("What the model estimates.", {"type": click.Choice(TASK_NAMES)}),
    "--predictions": ("Deployed scores, which whyso's must match.", {"metavar": "COLUMN"}),
    "--trust-inputs": (
        "Take the column order and the category codes as given.",
        {"is_flag": True, "default": None},
    ),
}

add_declaration_options = shared.create_option_group(
    "declared", DECLARATION_OPTIONS, build_declaration
)
