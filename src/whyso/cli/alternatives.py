"""`whyso alternatives`."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from whyso.cli import groups
from whyso.cli import options as shared
from whyso.cli.explainer_options import add_explainer_options
from whyso.cli.explaining import ExplainerOptions


@click.command("alternatives")
@groups.GROUP_OPTION
@shared.ADVERSE_OPTION
@shared.CUTOFF_OPTION
@shared.POLICY_OPTION
@click.option("--group", metavar="GROUP", help="The group whose impact ratio to raise.")
@groups.BASELINE_OPTION
@click.option(
    "--keep-feature",
    "keep",
    multiple=True,
    metavar="NAME",
    help="A feature never to drop. Repeat for more.",
)
@shared.create_count_option("--max-candidates", "The maximum number of refits; 20 by default.")
@shared.PARAMETER_OPTION
@click.option("--json", "as_json", is_flag=True, help="Print every candidate as JSON.")
@partial(add_explainer_options, takes_expect=False)
def command(
    subject: ExplainerOptions,
    by: tuple[groups.GroupColumn, ...],
    keep: tuple[str, ...],
    parameters: tuple[tuple[str, Any], ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Search for refits of a model that treat a group better at the same approval rate.

    DATA must be the model's training rows. `whyso repair` fits and saves a chosen candidate.
    """
    from whyso.io.names import match_label

    explainer, arguments = groups.create_group_arguments(subject, by, options)
    if explainer.policy is None:
        shared.validate_rule_options(is_required=True)
    names = explainer._context.features.names
    result = explainer.search_alternatives(
        keep=[match_label(name, names, "--keep-feature") for name in keep],
        parameters=dict(parameters) or None,
        **arguments,
    )
    for note in result.notes:
        shared.print_note(note)
    if as_json:
        click.echo(result.to_json())
        return
    frame = result.to_frame()
    changes = [
        f"  {index}: {text}" for index, text in frame["change"][frame["is_frontier"]].items()
    ]
    click.echo("\n".join([repr(result), "", "The frontier in full:", *changes]))
