"""`whyso report`."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from whyso.cli import options as shared
from whyso.cli.audit_options import REFIT_OPTION, THRESHOLDS_OPTION
from whyso.cli.explainer_options import add_explainer_options
from whyso.cli.explaining import ExplainerOptions, match_adverse, store_pipes
from whyso.cli.groups import PROTECTED_OPTION, GroupColumn, create_side_columns, read_groups
from whyso.cli.model_options import CHALLENGER_OPTION, MODEL_PATH
from whyso.runtime.forked_map import allow_forking
from whyso.runtime.garbage import defer_garbage_collection


@click.command("report")
@shared.create_page_option("whyso-report.html")
@click.option("--title", help="The page's heading.")
@shared.create_count_option("--top", "Features that get their own plot.")
@click.option("--cases/--no-cases", default=True, help="Whether to show some single rows.")
@shared.ADVERSE_OPTION
@shared.CUTOFF_OPTION
@shared.POLICY_OPTION
@shared.BY_OPTION
@shared.FREQUENCY_OPTION
@PROTECTED_OPTION
@CHALLENGER_OPTION
@click.option("--champion", type=MODEL_PATH, help="The model in use, to compare --model with.")
@click.option("--new-rows", type=shared.TABLE_PATH, help="Later rows, to show their drift.")
@THRESHOLDS_OPTION
@REFIT_OPTION
@shared.MAX_ROWS_OPTION
@add_explainer_options
@defer_garbage_collection()
def command(
    subject: ExplainerOptions,
    out: Path,
    adverse: str | None,
    by: tuple[str, ...],
    protected: tuple[tuple[GroupColumn, ...], ...],
    challenger_paths: tuple[Path, ...],
    champion: Path | None,
    new_rows: Path | None,
    **options: Any,
) -> None:
    """Write one HTML page that explains and audits a model.

    If --out ends in .json, it gets the page's data as JSON instead; if in .xlsx, its tables.

    Without --model, whyso fits one on DATA and holds out rows to judge it.
    """
    inputs = *subject.input_paths, *challenger_paths, champion, new_rows
    destination = shared.validate_out_option(out, *inputs)
    shared.validate_rule_options()
    if champion is not None and subject.model is None:
        raise click.UsageError("--champion needs --model.")
    challengers = subject.load_challengers(challenger_paths)
    side = create_side_columns(subject, by, protected, "--protected")
    with store_pipes(subject) if champion else nullcontext(subject) as subject:
        explainer, notes, groups = subject.create_grouped_explainer(by, side)
        other = champion and subject.replace_model(champion).create_explainer()[0]
    rule = {name: options.pop(name) for name in ("cutoff", "policy")}
    rule["adverse"] = match_adverse(adverse, explainer)
    if other is not None:
        from whyso.experiments.compare import compare

        options["comparison"] = compare(other, explainer, same_rows=True, **rule)
    if new_rows is not None:
        from whyso.io.table_file import TableFile
        from whyso.scale.monitoring import monitor_file

        weights = None
        if subject.weights and new_rows.is_file():  # a pipe can be opened only once
            weights = TableFile(new_rows, subject.reading).find_column(subject.weights)
        options["drift"] = monitor_file(
            explainer, new_rows, None, weights=weights, reading=subject.reading, **rule
        )
    attributes = [read_groups(explainer, side, columns, "--protected") for columns in protected]
    with allow_forking(explainer._context.threads):
        page = explainer.report(
            destination,
            expect=subject.match_expectations(explainer),
            notes=notes,
            challenger=challengers,
            by=groups,
            protected=attributes,
            **rule,
            **options,
        )
    click.echo(page.absolute())
