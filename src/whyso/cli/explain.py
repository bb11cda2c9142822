"""`whyso explain`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from whyso.cli import options as shared
from whyso.cli.model_options import add_declaration_options, create_model_options
from whyso.cli.model_source import open_streamed_model
from whyso.cli.table_options import add_table_options

_VALUES_ONLY = ("scale", "method", "exact", "budget")
_REASONS_ONLY = (
    *("adverse", "cutoff", "policy", "against", "near", "top", "wording", "protected"),
    "resamples",
)


@click.command("explain")
@click.argument("data", type=shared.TABLE_PATH)
@create_model_options(required=True)
@click.option("--reference", type=shared.TABLE_PATH, help="The background data.")
@shared.OUT_TABLE_OPTION
@click.option(
    "--rejects",
    type=shared.OUTPUT_PATH,
    metavar="FILE",
    help=f"Write bad rows here and go on. Any gives the exit status {shared.RAISED_EXIT}.",
)
@shared.ID_OPTION
@shared.OUTPUT_OPTION
@shared.GROUPS_OPTION
@add_declaration_options
@click.option("--scale", type=click.Choice(["score", "response"]), help="By default, score.")
@click.option(
    "--method", type=click.Choice(["interventional", "path"]), help="By default, interventional."
)
@click.option("--exact", is_flag=True, default=None, help="Fail if values cannot be exact.")
@shared.create_count_option("--budget", "The sampling effort for each row.")
@click.option("--reasons", is_flag=True, help="Write the reasons for each declined row instead.")
@click.option("--decisions", is_flag=True, help="Write every row's decision and codes instead.")
@shared.POLICY_OPTION
@shared.ADVERSE_OPTION
@shared.CUTOFF_OPTION
@click.option("--against", type=click.Choice(["all", "near_cutoff"]), help="By default, all.")
@click.option("--near", type=float, help="The fraction of approved rows that are near the cutoff.")
@shared.create_count_option("--top", "The maximum number of reasons for a row; 4 by default.")
@shared.create_json_option("--wording", "JSON with each feature's text.")
@click.option("--protected", multiple=True, metavar="COLUMN", help="Flag it among the reasons.")
@shared.create_count_option(
    "--resamples", "Resamples for the reasons' stability; 0 skips it.", minimum=0
)
@shared.SMALL_REFERENCE_OPTION
@shared.REFERENCE_ROWS_OPTION
@shared.SEED_OPTION
@shared.THREADS_OPTION
@add_table_options
def command(model: Path, trust_pickle: bool, declared: dict[str, Any], **options: Any) -> None:
    """Write each row's Shapley values, reasons or decision to a file."""
    options = shared.omit_unset(options)
    _validate_mode(options)
    options.setdefault("reference", None)
    for name in options.keys() & {"out", "rejects"}:
        shared.validate_out_option(options[name], options["data"], model, options["reference"])
    from whyso.scale.streaming import explain_file

    options |= declared
    summary = explain_file(open_streamed_model(model, trust_pickle, options), **options)
    click.echo(summary)
    if summary.rejected_count:
        raise click.exceptions.Exit(shared.RAISED_EXIT)


def _validate_mode(options: dict[str, Any]) -> None:
    """Raise UsageError if options for Shapley values and for reasons are mixed."""
    flag = "--decisions" if options["decisions"] else "--reasons" if options["reasons"] else None
    if flag is None:
        for name in options.keys() & _REASONS_ONLY:
            raise click.UsageError(f"--{name} needs --reasons or --decisions.")
        return
    excluded = (*_VALUES_ONLY, "reasons", "resamples") if options["decisions"] else _VALUES_ONLY
    for name in excluded:
        if options.get(name, False) is not False:
            raise click.UsageError(f"--{name} cannot be used with {flag}.")
    if "reference" in options:  # else the model is a bundle, which may have a policy
        shared.validate_rule_options(is_required=True)
