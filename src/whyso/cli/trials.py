"""`whyso trials`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from whyso.cli.options import OUTPUT_PATH, Decorator, omit_unset, split_commas


def _add_range(flag: str, value_type: Callable[[str], Any], help_text: str) -> Decorator:
    """Return a decorator that adds an option whose value is a number, or LOW:HIGH."""

    def parse_range(text: str) -> Any:
        bounds = tuple(map(value_type, text.split(":")))
        return bounds[0] if len(bounds) == 1 else bounds

    return click.option(flag, type=parse_range, metavar="RANGE", help=help_text)


def _add_names(flag: str, help_text: str) -> Decorator:
    return click.option(flag, type=split_commas, metavar="NAMES", help=help_text)


@click.command("trials")
@click.argument("n", type=int)
@click.option(
    "--save",
    type=OUTPUT_PATH,
    default="whyso-trials.jsonl",
    show_default=True,
    metavar="FILE",
    help="Where each finished trial goes. The same command resumes from it.",
)
@click.option("--out", type=OUTPUT_PATH, metavar="FILE", help="Also write an HTML page.")
@_add_range("--rows", int, "Rows in a trial.  [default: 10000:250000]")
@click.option("--seed", type=int, help="The random seed.  [default: 0]")
@_add_names("--models", "Of lasso,forest,xgboost,monotone.  [default: the first three]")
@_add_names(
    "--explainers", "Of interventional,path,small_reference,lime.  [default: the first three]"
)
@click.option("--workers", type=int, help="Parallel trials.  [default: one per core]")
@_add_range("--continuous", int, "Normal features.  [default: 1:5]")
@_add_range("--categorical", int, "Categorical features.  [default: 1:5]")
@_add_range("--main-sd", float, "Std. deviation of the main effects.  [default: 2]")
@_add_range("--interaction-sd", float, "Std. deviation of the interactions.  [default: 0.5]")
@_add_range("--noise", float, "Std. deviation of the log-odds noise.  [default: 0:2]")
@_add_range("--default-rate", float, "Fraction of rows that default.  [default: 0.05:0.4]")
@_add_range("--correlation", float, "Between each two true features.  [default: 0]")
@_add_range("--proxy", float, "A proxy feature's correlation with a true one.  [default: none]")
@_add_range("--irrelevant", int, "Further features with no effect.  [default: 0]")
@_add_range("--nonlinear", float, "Weight of a curve in each main effect.  [default: 0]")
@_add_range("--monotone", int, "1 makes the truth monotone in each number.  [default: 0]")
@click.option("--explained-rows", type=int, help="Held-out rows to explain.  [default: 200]")
@click.option("--reference-rows", type=int, help="Rows in the reference.  [default: 500]")
def command(n: int, save: Path, out: Path | None, **options: Any) -> None:
    """Measure, in N trials, how well explanations recover a known truth.

    A RANGE is one value, or LOW:HIGH for each trial to draw from. NAMES are joined by commas.
    """
    from whyso.report.page_path import validate_page_path

    page_path = out and validate_page_path(out, allow_json=False)
    if page_path is not None and page_path.resolve() == save.expanduser().resolve():
        raise click.UsageError("--out and --save name the same file. Give the page its own.")
    from whyso.experiments.trials import trials

    result = trials(n, save=save, **omit_unset(options))
    findings = [f"{question}\n{answer}" for question, answer in result.answers().items()]
    click.echo("\n\n".join([repr(result), *findings, f"Saved in {save}"]))
    if out is not None:
        click.echo(result.report(out).absolute())
