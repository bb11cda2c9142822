"""`whyso repair`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whyso.cli import options as shared
from whyso.cli.explainer_options import add_explainer_options
from whyso.cli.explaining import ExplainerOptions, match_adverse

if TYPE_CHECKING:
    from whyso.explainer import Explainer


@click.command("repair")
@click.option(
    "--out",
    type=shared.OUTPUT_PATH,
    required=True,
    metavar="FILE",
    help="Where to write the repaired model, in the format that its suffix names.",
)
@click.option(
    "--drop-feature",
    "dropped",
    multiple=True,
    metavar="NAME",
    help="A feature or group that the model must ignore. Repeat for more.",
)
@shared.create_count_option("--max-interaction-order", "Features on one path; 1 is additive.")
@shared.PARAMETER_OPTION
@click.option("--allow-pickle", is_flag=True, help="Let --out be a .pkl or .joblib file.")
@click.option("--report", "page", type=shared.OUTPUT_PATH, help="Also write the comparison's page.")
@shared.ADVERSE_OPTION
@shared.CUTOFF_OPTION
@shared.POLICY_OPTION
@shared.MAX_ROWS_OPTION
@add_explainer_options
def command(
    subject: ExplainerOptions,
    out: Path,
    dropped: tuple[str, ...],
    max_interaction_order: int | None,
    parameters: tuple[tuple[str, Any], ...],
    allow_pickle: bool,
    page: Path | None,
    adverse: str | None,
    **options: Any,
) -> None:
    """Refit a model on DATA under constraints, prove them, and compare it with the original.

    DATA must be the model's training rows. Nothing is written unless every constraint is proved.
    """
    if subject.model is None:
        raise click.UsageError("Pass --model, the file of the model to repair.")
    if not (subject.expect or dropped or max_interaction_order):
        raise click.UsageError("Pass --expect, --drop-feature or --max-interaction-order.")
    shared.validate_rule_options()
    from whyso.experiments.compare import ModelComparison, compare
    from whyso.io.names import match_label
    from whyso.models.adapters.mlflow import detach_signature
    from whyso.models.files import save_model_file
    from whyso.report.page_path import validate_page_path

    out = shared.validate_out_option(out, *subject.input_paths)
    if page is not None:
        page = shared.validate_out_option(validate_page_path(page), *subject.input_paths)
        if page.resolve() == out.resolve():
            raise click.UsageError(f"--report and --out are both {out}. Name two files.")
    explainer, _ = subject.create_explainer()
    _validate_suffix(explainer.model, out, allow_pickle)
    context, expect = explainer._context, subject.match_expectations(explainer)
    names = list(dict.fromkeys([*context.features.names, *context.reference.names]))
    drop = [match_label(name, names, "--drop-feature") for name in dropped]
    adverse_class = match_adverse(adverse, explainer)
    repaired = explainer.refit_with_constraints(
        expect=expect,
        drop=drop,
        max_interaction_order=max_interaction_order,
        parameters=dict(parameters) or None,
    )
    comparison = compare(
        explainer, repaired, adverse=adverse_class, names=("original", "repaired"), **options
    )
    assert isinstance(comparison, ModelComparison)
    paths = [save_model_file(detach_signature(repaired.model), out, allow_pickle=allow_pickle)]
    paths += [] if page is None else [comparison.report(page)]
    click.echo(_format_proof(repaired, expect, drop, max_interaction_order))
    click.echo(f"\n{comparison!r}")
    for path in paths:
        click.echo(path.absolute())


def _validate_suffix(model: Any, out: Path, allow_pickle: bool) -> None:
    """Raise a UsageError, before the refit, unless `out` names a format that fits the model."""
    from whyso.models.adapters.mlflow import detach_signature
    from whyso.models.files.saving import PICKLE_SUFFIXES, PickleRequiredError, get_model_suffixes
    from whyso.text.format import format_list

    try:
        suffixes = get_model_suffixes(detach_signature(model))
    except PickleRequiredError:
        suffixes = ()
    if out.suffix.lower() not in (*suffixes, *PICKLE_SUFFIXES * allow_pickle):
        native = f"one of {format_list(suffixes)}, or " if suffixes else ""
        raise click.UsageError(
            f"--out has the suffix {out.suffix!r}. For this model ({type(model).__name__}), use "
            f"{native}'.pkl' with --allow-pickle."
        )


def _format_proof(repaired: Explainer, expect: Any, drop: list[Any], order: int | None) -> str:
    """Return a line for each constraint, all of which the refit has verified."""
    from whyso.methods.special_values import find_special_values

    context, lines = repaired._context.get_per_unit(), []
    unit = context.model.outputs.format_unit("response")
    for name, direction in expect.items():
        has_codes = find_special_values(context, context.reference.names.index(name))
        scope = " within its regular values" if has_codes else ""
        verb = "falls" if direction == "up" else "rises"
        lines.append(f"the {unit} never {verb} as {name} rises{scope}")
    lines += [f"{name} has no effect" for name in drop]
    if order is not None:
        lines.append(f"at most {order} features interact" if order > 1 else "no features interact")
    return "\n  ".join(["Proved of the repaired model, for every possible input:", *lines])
