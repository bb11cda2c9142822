"""`whyso prove`."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from whyso.cli import options as shared
from whyso.cli.explainer_options import add_explainer_options
from whyso.cli.explaining import ExplainerOptions

if TYPE_CHECKING:
    from whyso.data.table import Table


def _parse_change(text: str) -> tuple[str, float | None]:
    column, separator, step = text.rpartition("=")
    return (column, float(step)) if separator else (text, None)


@click.command("prove")
@click.option("--range", "has_range", is_flag=True, help="Find the lowest and the highest score.")
@click.option(
    "--change",
    "changes",
    type=_parse_change,
    multiple=True,
    metavar="COLUMN[=STEP]",
    help="Find the most that this column alone, or a step in it, can do. Repeat for more.",
)
@shared.create_json_option(
    "--bounds", 'JSON that restricts the inputs, such as {"age": {"low": 18}, "home": ["RENT"]}.'
)
@shared.create_count_option("--budget", "Each search's limit, in millions of operations.", 0)
@shared.create_count_option("--max-rows", "The maximum number of rows of DATA to scan.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
@partial(add_explainer_options, requires_target=False)
def command(
    subject: ExplainerOptions,
    has_range: bool,
    changes: tuple[tuple[str, float | None], ...],
    bounds: dict[str, Any] | None,
    as_json: bool,
    **limits: Any,
) -> None:
    """Prove, for every possible input, the directions in --expect; or bound the score.

    The exit status is 3 unless every direction is proved.
    """
    if not (subject.expect or has_range or changes):
        raise click.UsageError("Pass --expect, --range or --change, to say what to prove.")
    from whyso.cli.proof_output import format_document, format_text
    from whyso.io.names import match_label

    explainer, _ = subject.create_explainer()
    reference = explainer._context.reference
    options = {"bounds": bounds and _convert_bounds(bounds, reference), **limits}
    steps = [(match_label(name, reference.names, "--change"), step) for name, step in changes]
    expect = subject.match_expectations(explainer)
    monotonicity = explainer.verify_monotonicity(expect, **options) if expect else None
    results = (
        monotonicity,
        explainer.find_prediction_range(**options) if has_range else None,
        [explainer.find_largest_change(name, step, **options) for name, step in steps],
    )
    click.echo(format_document(*results) if as_json else format_text(*results))
    if monotonicity is not None and monotonicity.status != "proved":
        raise click.exceptions.Exit(shared.RAISED_EXIT)


def _convert_bounds(bounds: dict[str, Any], reference: Table) -> dict[Hashable, Any]:
    """Return the `bounds` argument."""
    from whyso.io.names import match_label

    converted = {}
    for name, allowed in bounds.items():
        if not (shared.is_json_range(allowed) or isinstance(allowed, list)):
            raise ValueError(
                f'--bounds gives {name!r} {allowed!r}. Give a range, as in {{"low": 0, "high": 9}},'
                " or a list of values."
            )
        column = match_label(name, reference.names, "--bounds")
        converted[column] = shared.convert_json_range(allowed)
    return converted
