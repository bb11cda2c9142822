"""`whyso study`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from whyso.cli import options as shared
from whyso.cli.table_options import add_table_options
from whyso.io.read_options import ReadOptions


@click.command("study")
@click.argument("data", type=shared.TABLE_PATH)
@click.option("--target", required=True, metavar="COLUMN", help="The outcome.")
@shared.create_page_option("whyso-study.html", allow_json=False)
@click.option(
    "--fit",
    "models",
    multiple=True,
    type=click.Choice(["linear", "forest", "boosting"]),
    help="Fit only this model. Repeat for more.",
)
@click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    help="By default, a target of text or of a few integers is classified.",
)
@shared.create_count_option("--parts", "Disjoint subsamples to fit.  [default: 4]")
@shared.create_count_option("--top", "Leading features to compare.  [default: 5]")
@shared.create_count_option("--max-rows", "The maximum number of rows to fit on.  [default: 80000]")
@shared.OUTPUT_OPTION
@shared.LABELS_OPTION
@shared.SEED_OPTION
@shared.THREADS_OPTION
@add_table_options
def command(
    data: Path,
    target: str,
    out: Path,
    models: tuple[str, ...],
    output: str | None,
    reading: ReadOptions,
    **options: Any,
) -> None:
    """Refit models on samples of DATA, and see whether their explanations hold up."""
    destination = shared.validate_out_option(out, data)
    from whyso.default_model import omit_columns, prepare_training_data
    from whyso.experiments.study import study
    from whyso.io.names import match_label

    table, target = shared.read_training_table(data, target, reading)
    frame, y, notes = prepare_training_data(table, target)
    options = shared.omit_unset(
        omit_columns(options, set(table.columns) - {*frame.columns, target})
    )
    for note in notes:
        shared.print_note(note)
    output = output and match_label(output, y.unique().tolist(), "--output")
    result = study(frame, y, models=list(models) or None, output=output, **options)
    click.echo(f"{result.verdict}\n\n{result.report(destination).absolute()}")
