"""`whyso performance`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import click

from whyso.cli import options as shared
from whyso.cli.explainer_options import add_explainer_options
from whyso.cli.explaining import ExplainerOptions, match_adverse
from whyso.cli.model_options import CHALLENGER_OPTION


@click.command("performance")
@click.option("--json", "as_json", is_flag=True, help="Print every table as JSON.")
@shared.BY_OPTION
@shared.FREQUENCY_OPTION
@shared.ADVERSE_OPTION
@shared.CUTOFF_OPTION
@shared.POLICY_OPTION
@shared.create_count_option("--bands", "Score bands; 10 by default.")
@CHALLENGER_OPTION
@partial(add_explainer_options, takes_expect=False)
def command(
    subject: ExplainerOptions,
    as_json: bool,
    by: tuple[str, ...],
    adverse: str | None,
    challenger_paths: tuple[Path, ...],
    **options: Any,
) -> None:
    """Measure how well a model predicts, and where it is wrong.

    Without --model, whyso fits one on DATA and holds out rows to judge it.
    """
    from whyso.validation.performance.text_tables import format_tables

    if adverse is None and options["policy"] is None and options["cutoff"] is not None:
        raise click.UsageError("--cutoff needs --adverse.")
    challengers = subject.load_challengers(challenger_paths)
    explainer, _, groups = subject.create_grouped_explainer(by)
    result = explainer.evaluate_performance(
        groups,
        match_adverse(adverse, explainer),
        challenger=challengers,
        **shared.omit_unset(options),
    )
    click.echo(result.to_json() if as_json else "\n\n".join([repr(result), *format_tables(result)]))
