"""`whyso audit`."""

from __future__ import annotations

import click

from whyso.cli import options as shared
from whyso.cli.audit_options import REFIT_OPTION, THRESHOLDS_OPTION
from whyso.cli.explainer_options import add_explainer_options
from whyso.cli.explaining import ExplainerOptions
from whyso.runtime.garbage import defer_garbage_collection


@click.command("audit")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")
@click.option(
    "--fail-on",
    type=click.Choice(["fail", "warn", "note"]),
    default="fail",
    show_default=True,
    help=f"The mildest finding that gives exit status {shared.RAISED_EXIT}: a failure, any "
    "defect, or a note too. The last two include a model that could not be tested against "
    "outcomes.",
)
@click.option(
    "--check",
    multiple=True,
    metavar="NAME",
    help="Run only this check, and any that other options ask for. Repeat for more.",
)
@THRESHOLDS_OPTION
@click.option("--truth", is_flag=True, help="Also plant known effects, and refit.")
@REFIT_OPTION
@shared.MAX_ROWS_OPTION
@add_explainer_options
@defer_garbage_collection()
def command(
    subject: ExplainerOptions,
    as_json: bool,
    fail_on: str,
    check: tuple[str, ...],
    thresholds: dict[str, dict[str, float]],
    truth: bool,
    refit: bool,
    max_rows: int | None,
) -> None:
    """Test whether a model's explanation can be trusted.

    Without --model, whyso fits one on DATA and holds out rows to judge it.
    """
    explainer, _ = subject.create_explainer()
    expect = subject.match_expectations(explainer)
    audit = explainer.audit(
        refit, truth, expect, checks=check or None, thresholds=thresholds, max_rows=max_rows
    )
    click.echo(audit.to_json() if as_json else repr(audit))
    findings = audit.raised if fail_on == "note" else audit.defects
    if audit.status == "fail" or (fail_on != "fail" and (findings or audit.is_untested)):
        raise click.exceptions.Exit(shared.RAISED_EXIT)
