"""`whyso bundle`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from whyso.cli import options as shared
from whyso.cli.explainer_options import add_explainer_options
from whyso.cli.explaining import ExplainerOptions

if TYPE_CHECKING:
    from whyso.decisions.policy import ReasonPolicy


@click.command("bundle")
@click.option(
    "--out", type=shared.OUTPUT_PATH, required=True, metavar="FILE", help="The bundle to write."
)
# Under another name than `policy`, since it replaces that of a bundle in --model.
@click.option(
    "--policy",
    "new_policy",
    type=shared.read_policy,
    metavar="FILE",
    help="TOML with the cutoff and the reason codes.",
)
@click.option("--include-outcomes", is_flag=True, help="Also store --target and --holdout.")
@click.option("--allow-pickle", is_flag=True, help="Pickle a model that has no format of its own.")
@click.option(
    "--allow-identifiers", is_flag=True, help="Accept a model that uses or stores an identifier."
)
@partial(add_explainer_options, requires_target=False)
def command(
    subject: ExplainerOptions, out: Path, new_policy: ReasonPolicy | None, **options: bool
) -> None:
    """Write a model, its reference DATA, its settings and a policy to one file.

    Other commands take that file in place of --model and --reference. It prints the file's SHA-256
    and its path.

    Without --model, whyso fits one on DATA.
    """
    import hashlib

    destination = shared.validate_out_option(out, *subject.input_paths)
    if subject.expect and subject.model is not None:
        raise click.UsageError(
            "--expect applies only without --model, to the model that is fitted."
        )
    if subject.holdout is not None and not options["include_outcomes"]:
        raise click.UsageError("--holdout needs --include-outcomes.")
    subject.create_explainer()[0].save_bundle(destination, new_policy, **options)
    with destination.open("rb") as file:
        click.echo(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {destination.absolute()}")
