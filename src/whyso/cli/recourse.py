"""`whyso recourse`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from whyso.cli import options as shared
from whyso.cli.model_options import add_declaration_options, create_model_options
from whyso.cli.model_source import open_streamed_model
from whyso.cli.table_options import add_table_options

_SEARCH_OPTIONS = ("adverse", "cutoff", "policy", "count", "max_changes")


@click.command("recourse")
@click.argument("data", type=shared.TABLE_PATH)
@create_model_options(required=True)
@click.option("--reference", type=shared.TABLE_PATH, help="The rows whose values may be taken.")
@shared.OUT_TABLE_OPTION
@click.option(
    "--changeable",
    type=shared.read_json_object,
    required=True,
    metavar="FILE",
    help='JSON such as {"dti": "down", "income": {"direction": "up", "high": 9e4}, "home": null}.',
)
@shared.ADVERSE_OPTION
@shared.CUTOFF_OPTION
@shared.POLICY_OPTION
@shared.create_count_option("--count", "The maximum number of suggestions for a row; 3 by default.")
@shared.create_count_option("--max-changes", "The maximum in one suggestion; 3 by default.")
@shared.ID_OPTION
@shared.OUTPUT_OPTION
@shared.GROUPS_OPTION
@shared.LABELS_OPTION
@add_declaration_options
@shared.SMALL_REFERENCE_OPTION
@shared.REFERENCE_ROWS_OPTION
@shared.SEED_OPTION
@shared.THREADS_OPTION
@add_table_options
def command(
    model: Path,
    trust_pickle: bool,
    declared: dict[str, Any],
    changeable: dict[str, Any],
    **options: Any,
) -> None:
    """Write the nearest changes that would approve each declined row."""
    options = shared.omit_unset(options)
    shared.validate_out_option(options["out"], options["data"], model, options.get("reference"))
    constraints = {name: _convert_constraint(name, spec) for name, spec in changeable.items()}
    from whyso.scale.recourse_file import write_recourse_file

    options |= declared
    estimator = open_streamed_model(model, trust_pickle, options)
    if options["reference"] is not None or estimator.policy is None:  # else a bundle has the rule
        shared.validate_rule_options(is_required=True)
    search_options = {name: options.pop(name) for name in _SEARCH_OPTIONS if name in options}
    options |= {"changeable": constraints, "search_options": search_options}
    click.echo(write_recourse_file(estimator, **options))


def _convert_constraint(name: str, spec: Any) -> Any:
    """Return a column's entry in `changeable`. JSON has no tuples, so those are objects."""
    if not isinstance(spec, dict):
        return spec
    rest = dict(spec)
    direction = rest.pop("direction", None)
    is_list = rest.keys() == {"values"} and isinstance(rest["values"], list)
    if not (is_list or shared.is_json_range(rest)) or direction not in (None, "up", "down"):
        raise ValueError(
            f'--changeable gives {name!r} {spec!r}. An object may have "direction" ("up" or '
            '"down"), and either "low" and "high", or a list of "values".'
        )
    allowed = spec["values"] if is_list else shared.convert_json_range(rest)
    return (direction, allowed) if direction else allowed
