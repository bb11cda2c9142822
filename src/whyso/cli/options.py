"""The options that several commands share, and helpers to define and resolve options."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Mapping
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from whyso.io.atomic_write import validate_output_path
from whyso.io.read_options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

    from whyso.decisions.policy import ReasonPolicy

Command: TypeAlias = Callable[..., Any]
Decorator: TypeAlias = Callable[[Command], Command]
OptionTable: TypeAlias = dict[str, tuple[str, dict[str, Any]]]  # by flag: help text and settings

RAISED_EXIT = 3  # 1 is an error, and 2 a wrong option
TABLE_PATH = click.Path(exists=True, allow_dash=True, path_type=Path)  # "-" is standard input
OUTPUT_PATH = click.Path(path_type=Path)
FREQUENCY_CHOICE = click.Choice(["day", "week", "month", "quarter", "year"])


def print_note(message: str) -> None:
    click.echo(f"Note: {message}", err=True)


def split_commas(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def omit_unset(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that were given, so that the others take the library's defaults."""
    return {name: value for name, value in options.items() if value not in (None, ())}


def _get_option_paths() -> list[Path]:
    """Return the list of the files that the current command's options have read."""
    paths: list[Path] = click.get_current_context().meta.setdefault("whyso.option_paths", [])
    return paths


def read_json_object(path: str) -> dict[str, Any]:
    """Return the object in a JSON file, whose keys are column names."""
    try:
        content = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} cannot be read as JSON: {error}") from error
    if not isinstance(content, dict):
        raise ValueError(f"{path} must hold one JSON object, with column names as its keys.")
    _get_option_paths().append(Path(path))
    return content


def read_policy(path: str) -> ReasonPolicy:
    from whyso.decisions.policy import ReasonPolicy

    _get_option_paths().append(Path(path))
    return ReasonPolicy.load(path)


def _parse_parameter(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise ValueError(f"{text!r} is not NAME=VALUE, such as max_depth=4.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def is_json_range(value: Any) -> bool:
    """Return whether `value` is an object with "low", "high" or both. JSON has no tuples."""
    return isinstance(value, dict) and value.keys() <= {"low", "high"}


def convert_json_range(value: Any) -> Any:
    """Return a range object as `(low, high)`, with None for an open end; any other value as is."""
    return (value.get("low"), value.get("high")) if is_json_range(value) else value


def create_count_option(flag: str, help_text: str, minimum: int = 1) -> Decorator:
    return click.option(flag, type=click.IntRange(minimum), metavar="N", help=help_text)


def create_json_option(flag: str, help_text: str) -> Decorator:
    return click.option(flag, type=read_json_object, metavar="FILE", help=help_text)


def create_page_option(default: str, *, allow_json: bool = True) -> Decorator:
    def validate_format(_context: click.Context, _option: click.Parameter, path: Path) -> Path:
        from whyso.report.page_path import validate_page_path

        return validate_page_path(path, allow_json=allow_json)

    return click.option(
        "--out",
        type=OUTPUT_PATH,
        callback=validate_format,
        default=default,
        show_default=True,
        metavar="FILE",
        help="Where to write the page. A name that ends in .xlsx gets its tables, as a workbook.",
    )


def create_option_group(parameter: str, table: OptionTable, build: Callable[..., Any]) -> Decorator:
    """Return a decorator that adds the options in `table` to a command.

    The command receives `build(**given_options)` as `parameter`, in place of those options.
    """
    names = [click.Option([flag]).name or "" for flag in table]

    def add_options(command: Command) -> Command:
        @wraps(command)
        def call_command(**options: Any) -> Any:
            given = omit_unset({name: options.pop(name) for name in names})
            return command(**{parameter: build(**given)}, **options)

        for flag, (help_text, settings) in reversed(table.items()):
            click.option(flag, help=help_text, **settings)(call_command)
        return call_command

    return add_options


OUTPUT_OPTION = click.option("--output", metavar="CLASS", help="The class or target to explain.")
ADVERSE_OPTION = click.option(
    "--adverse", metavar="CLASS", help="The bad outcome: a class, high or low."
)
CUTOFF_OPTION = click.option(
    "--cutoff", type=float, help="The probability or prediction that declines a row."
)
POLICY_OPTION = click.option(
    "--policy", type=read_policy, metavar="FILE", help="TOML with the cutoff and the reason codes."
)
GROUPS_OPTION = create_json_option("--groups", "JSON with the columns of each feature group.")
LABELS_OPTION = create_json_option("--labels", "JSON with the display name of each column.")
SEED_OPTION = click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="The random seed."
)
MAX_ROWS_OPTION = create_count_option(
    "--max-rows", "The maximum number of rows to explain.", minimum=2
)
BY_OPTION = click.option(
    "--by", multiple=True, metavar="COLUMN", help="Split the performance by this. Repeat for more."
)
FREQUENCY_OPTION = click.option(
    "--frequency",
    type=FREQUENCY_CHOICE,
    help="The calendar period for dates in --by.",
)
THREADS_OPTION = create_count_option("--threads", "Threads to use; one per core by default.")
PARAMETER_OPTION = click.option(
    "--param",
    "parameters",
    type=_parse_parameter,
    multiple=True,
    metavar="NAME=VALUE",
    help="A hyperparameter to change, or that an XGBoost file lacks. Repeat for more.",
)
OUT_TABLE_OPTION = click.option(
    "--out",
    type=OUTPUT_PATH,
    required=True,
    metavar="FILE",
    help="A .parquet, .csv or .json file to write.",
)
ID_OPTION = click.option(
    "--id", "ids", multiple=True, metavar="COLUMN", help="A column to copy to --out."
)
SMALL_REFERENCE_OPTION = click.option(
    "--baseline", is_flag=True, help="Accept a reference of fewer than 30 rows."
)
REFERENCE_ROWS_OPTION = create_count_option(
    "--reference-rows", "Sample a longer reference down to this many rows."
)


def validate_rule_options(*, is_required: bool = False) -> None:
    """Raise UsageError if the current command has only one of --adverse and --cutoff.

    With `is_required`, it also raises if it has neither. --policy stands for both.
    """
    given = omit_unset(click.get_current_context().params).keys()
    count = 2 if "policy" in given else len(given & {"adverse", "cutoff"})
    if is_required and count < 2:
        raise click.UsageError("Pass --adverse and --cutoff, or --policy, to say who is declined.")
    if count == 1:
        raise click.UsageError("--adverse and --cutoff go together.")


def validate_out_option(out: Path, *inputs: Path | None) -> Path:
    """Return `out`, unless it is not writable, or is one of `inputs` or an option's file."""
    return validate_output_path(out, *inputs, *_get_option_paths())


def match_class(text: str, classes: tuple[Hashable, ...] | None, option: str) -> Hashable:
    """Return the class that `text` names. Without `classes`, it is an index, "high" or "low"."""
    from whyso.io.names import match_label

    if classes is None:
        return int(text) if text.isdecimal() else text.lower()
    return match_label(text, classes, option)


def read_training_table(path: Path, target: str, options: ReadOptions) -> tuple[pd.DataFrame, str]:
    """Return the file's table, and its spelling of the column name `target`."""
    from whyso.io.frame_parser import read_table
    from whyso.io.table_file import TableFile

    file = TableFile(path, options)
    file.validate_options()
    target = file.require_column(target, "--target")
    return read_table(file), target
