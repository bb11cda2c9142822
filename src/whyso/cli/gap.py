"""`whyso gap`."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from whyso.cli import groups
from whyso.cli import options as shared
from whyso.cli.explainer_options import add_explainer_options
from whyso.cli.explaining import ExplainerOptions


@click.command("gap")
@groups.GROUP_OPTION
@shared.ADVERSE_OPTION
@shared.CUTOFF_OPTION
@shared.POLICY_OPTION
@groups.BASELINE_OPTION
@shared.MAX_ROWS_OPTION
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
@partial(add_explainer_options, requires_target=False, takes_expect=False)
def command(
    subject: ExplainerOptions, by: tuple[groups.GroupColumn, ...], as_json: bool, **options: Any
) -> None:
    """Compare scores, approvals and errors between groups, and find proxies.

    The model need not take the columns in --by.
    """
    explainer, arguments = groups.create_group_arguments(subject, by, options)
    result = explainer.group_gap(**arguments)
    click.echo(
        result.to_json() if as_json else "\n\n".join([repr(result), *result.format_errors()])
    )
