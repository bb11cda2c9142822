"""`whyso monitor`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from whyso.cli import options as shared
from whyso.cli.model_options import add_declaration_options, create_model_options
from whyso.cli.model_source import open_streamed_model
from whyso.cli.table_options import add_table_options


@click.command("monitor")
@click.argument("data", type=shared.TABLE_PATH)
@create_model_options(required=True)
@click.option("--reference", type=shared.TABLE_PATH, help="The rows to compare DATA with.")
@click.option(
    "--out",
    "destinations",
    type=shared.OUTPUT_PATH,
    multiple=True,
    default=["drift.html"],
    show_default=True,
    metavar="FILE",
    help="A page, or a .json or .xlsx file, to write. Repeat for more.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the summary.")
@click.option(
    "--fail-on",
    type=click.Choice(["fail", "warn"]),
    default="fail",
    show_default=True,
    help=f"The mildest finding that gives exit status {shared.RAISED_EXIT}.",
)
@click.option("--target", multiple=True, metavar="COLUMN", help="The outcome; empty if not known.")
@click.option("--holdout", type=shared.TABLE_PATH, help="Rows that the model never saw.")
@click.option("--weights", metavar="COLUMN", help="The sample weights, in each of the files.")
@click.option("--period", metavar="COLUMN", help="Each row's period or date.")
@click.option(
    "--frequency",
    type=shared.FREQUENCY_CHOICE,
    help="The period by which dates are grouped. By default, month.",
)
@shared.ADVERSE_OPTION
@shared.CUTOFF_OPTION
@shared.POLICY_OPTION
@click.option("--title", help="The page's heading.")
@shared.OUTPUT_OPTION
@shared.GROUPS_OPTION
@shared.LABELS_OPTION
@add_declaration_options
@shared.MAX_ROWS_OPTION
@shared.SMALL_REFERENCE_OPTION
@shared.REFERENCE_ROWS_OPTION
@shared.SEED_OPTION
@shared.THREADS_OPTION
@add_table_options
def command(
    model: Path,
    trust_pickle: bool,
    declared: dict[str, Any],
    destinations: tuple[Path, ...],
    as_json: bool,
    fail_on: str,
    title: str | None,
    **options: Any,
) -> None:
    """Find the drift in new rows that moves a model's predictions."""
    options = shared.omit_unset(options)
    shared.validate_rule_options()
    for name, required in ("frequency", "period"), ("holdout", "target"):
        if name in options and required not in options:
            raise click.UsageError(f"--{name} needs --{required}.")
    from whyso.report.drift_document import build_drift_document
    from whyso.report.page_path import validate_page_path
    from whyso.results.json_values import format_json
    from whyso.scale.monitoring import monitor_file

    inputs = options["data"], model, options.get("reference"), options.get("holdout")
    for destination in destinations:
        shared.validate_out_option(validate_page_path(destination), *inputs)
    options |= declared
    drift = monitor_file(open_streamed_model(model, trust_pickle, options), **options)
    paths = [str(drift.report(path, title=title).absolute()) for path in destinations]
    if as_json:
        click.echo(format_json(build_drift_document(drift)))
    else:
        click.echo("\n".join([repr(drift), *paths]))
    if drift.status in ("fail", fail_on):
        raise click.exceptions.Exit(shared.RAISED_EXIT)
