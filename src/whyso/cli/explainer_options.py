"""The options that define a model and its data, which a command receives as one value."""

from __future__ import annotations

from dataclasses import fields
from functools import wraps
from typing import Any, cast

import click

from whyso.cli import options as shared
from whyso.cli.explaining import Direction, ExplainerOptions
from whyso.cli.model_options import add_declaration_options, create_model_options
from whyso.cli.table_options import add_table_options


def _parse_expectation(text: str) -> tuple[str, Direction]:
    column, _, direction = text.rpartition("=")
    if not column or direction.lower() not in ("up", "down"):
        raise ValueError(f"{text!r} is neither COLUMN=up nor COLUMN=down.")
    return column, cast(Direction, direction.lower())


WEIGHTS_OPTION = click.option("--weights", metavar="COLUMN", help="The sample weights in DATA.")
HOLDOUT_WEIGHTS_OPTION = click.option(
    "--holdout-weights",
    metavar="COLUMN",
    help="The sample weights in --holdout. By default --weights, if it is there; '' for none.",
)
_EXPECT_OPTION = click.option(
    "--expect",
    type=_parse_expectation,
    multiple=True,
    metavar="COLUMN=up|down",
    help="How the output should move as a column rises.",
)

_STATUSES = {"multiple": True, "metavar": "STATUS"}
_FITTING_OPTIONS: shared.OptionTable = {
    "--bad": ("Without --model: a status that is the bad outcome. Repeat for more.", _STATUSES),
    "--good": ("The same for the good outcome; by default, every other status.", _STATUSES),
    "--time-column": ("Without --model: hold out the latest rows by this.", {"metavar": "COLUMN"}),
    "--holdout-start": ("The first time to hold out, such as 2024-07-01.", {"metavar": "TIME"}),
    "--entity-column": ("Without --model: hold out whole customers.", {"metavar": "COLUMN"}),
}


def add_explainer_options(
    command: shared.Command, requires_target: bool = True, takes_expect: bool = True
) -> shared.Command:
    """Add the options for the model and its data, which the command receives as `subject`."""

    @click.argument("data", type=shared.TABLE_PATH)
    @click.option(
        "--target", multiple=True, required=requires_target, metavar="COLUMN", help="The outcome."
    )
    @create_model_options(required=False)
    @click.option("--holdout", type=shared.TABLE_PATH, help="Rows that the model never saw.")
    @WEIGHTS_OPTION
    @HOLDOUT_WEIGHTS_OPTION
    @shared.OUTPUT_OPTION
    @(_EXPECT_OPTION if takes_expect else lambda command: command)
    @shared.GROUPS_OPTION
    @shared.LABELS_OPTION
    @shared.SEED_OPTION
    @shared.THREADS_OPTION
    @shared.create_option_group("fitting", _FITTING_OPTIONS, dict)
    @add_declaration_options
    @add_table_options
    @wraps(command)
    def call_command(**options: Any) -> Any:
        names = options.keys() & {field.name for field in fields(ExplainerOptions)}
        values = {name: options.pop(name) for name in names}
        return command(subject=ExplainerOptions(**values), **options)

    return call_command
