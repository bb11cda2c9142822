"""`whyso compare`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whyso.cli import options as shared
from whyso.cli.explainer_options import HOLDOUT_WEIGHTS_OPTION, WEIGHTS_OPTION
from whyso.cli.explaining import ExplainerOptions, store_pipes
from whyso.cli.model_options import (
    DECLARATION_OPTIONS,
    MODEL_PATH,
    TRUST_PICKLE_OPTION,
    add_declaration_options,
    build_declaration,
)
from whyso.cli.table_options import TABLE_OPTIONS, add_table_options

if TYPE_CHECKING:
    from whyso.decisions.policy import ReasonPolicy
    from whyso.explainer import Explainer

ROLES = ("champion", "challenger")
_READING_NAMES = ("drop", "categories")
# The options that each model can have for itself, as in --challenger-offset.
_MODEL_OPTIONS: shared.OptionTable = {
    **DECLARATION_OPTIONS,
    **{f"--{name}": TABLE_OPTIONS[f"--{name}"] for name in _READING_NAMES},
    "--groups": ("", {"type": shared.read_json_object}),
}


def _create_role_options(role: str) -> shared.Decorator:
    """Return a decorator that adds one model's options, which the command's docstring lists."""
    table = {
        f"--{role}-{flag[2:]}": (help_text, settings | {"hidden": True})
        for flag, (help_text, settings) in _MODEL_OPTIONS.items()
    }

    def remove_prefixes(**options: Any) -> dict[str, Any]:
        return {name.removeprefix(f"{role}_"): value for name, value in options.items()}

    return shared.create_option_group(f"{role}_options", table, remove_prefixes)


def _parse_decline_rate(text: str) -> float | str:
    if text == "champion":
        return text
    if not 0 < float(text) < 1:
        raise ValueError(f"{text!r} is neither a fraction, such as 0.3, nor champion.")
    return float(text)


@click.command("compare")
@click.argument("data", type=shared.TABLE_PATH)
@click.option("--champion", "--model", type=MODEL_PATH, required=True, help="The model in use.")
@click.option("--challenger", type=MODEL_PATH, required=True, help="The model to judge against it.")
@TRUST_PICKLE_OPTION
@click.option("--target", multiple=True, required=True, metavar="COLUMN", help="The outcome.")
@click.option("--holdout", type=shared.TABLE_PATH, help="Rows that neither model saw.")
@shared.create_page_option("whyso-comparison.html")
@click.option("--title", help="The page's heading.")
@shared.ADVERSE_OPTION
@shared.CUTOFF_OPTION
@shared.POLICY_OPTION
@click.option("--challenger-cutoff", type=float, help="The challenger's own cutoff.")
@click.option(
    "--decline-rate",
    type=_parse_decline_rate,
    metavar="RATE|champion",
    help="The fraction that both decline; or that of the champion at --cutoff.",
)
@click.option(
    "--sample", type=click.Choice(["holdout", "data"]), help="The rows to judge the models on."
)
@shared.create_count_option("--bands", "The number of score bands.", minimum=2)
@WEIGHTS_OPTION
@HOLDOUT_WEIGHTS_OPTION
@shared.MAX_ROWS_OPTION
@shared.OUTPUT_OPTION
@shared.GROUPS_OPTION
@shared.LABELS_OPTION
@shared.SEED_OPTION
@shared.THREADS_OPTION
@add_declaration_options
@add_table_options
@_create_role_options("champion")
@_create_role_options("challenger")
def command(
    champion: Path,
    challenger: Path,
    champion_options: dict[str, Any],
    challenger_options: dict[str, Any],
    out: Path,
    title: str | None,
    adverse: str | None,
    challenger_cutoff: float | None,
    **options: Any,
) -> None:
    """Compare a champion model with a challenger, on the same rows.

    It prints a summary and writes a page. If --out ends in .json, it gets the page's data instead.

    --groups, --drop, --categories, and the options from --offset to --trust-inputs apply to both
    models, except that --predictions are the champion's. To give one to a single model, put its
    role in front, as in --challenger-offset or --champion-groups.
    """
    from whyso.experiments.compare import ModelComparison, compare
    from whyso.models.files import is_bundle

    names = "cutoff", "policy", "decline_rate", "sample", "bands", "max_rows"
    arguments = {name: options.pop(name) for name in names}
    if not (is_bundle(champion) or is_bundle(challenger)):  # a bundle may have the rule
        _resolve_rule(arguments, adverse, challenger_cutoff, None, None)
    subject = ExplainerOptions(model=champion, fitting={}, **options)
    destination = shared.validate_out_option(out, *subject.input_paths, challenger)
    with store_pipes(subject) as subject:
        first, second = _create_explainers(
            _apply_role_options(subject, champion_options),
            _apply_role_options(subject.replace_model(challenger), challenger_options),
        )
    arguments = _resolve_rule(arguments, adverse, challenger_cutoff, first.policy, second.policy)
    labels = (champion.name, challenger.name)
    classes = first._context.model.classes or second._context.model.classes
    result = compare(
        first,
        second,
        adverse=adverse and shared.match_class(adverse, classes, "--adverse"),
        same_rows=True,
        names=labels if labels[0] != labels[1] else ("first", "second"),
        **arguments,
    )
    assert isinstance(result, ModelComparison)
    page = result.report(destination, title=title)
    click.echo(repr(result))
    click.echo(page.absolute())


def _resolve_rule(
    arguments: dict[str, Any],
    adverse: str | None,
    challenger_cutoff: float | None,
    champion_policy: ReasonPolicy | None,
    challenger_policy: ReasonPolicy | None,
) -> dict[str, Any]:
    """Return `arguments` with the challenger's cutoff. The two policies are those of bundles."""
    policy, cutoff, rate = (arguments[name] for name in ("policy", "cutoff", "decline_rate"))
    if policy is None and cutoff is None and rate in (None, "champion"):
        policy = champion_policy or challenger_policy
    if policy is None:
        _validate_rule_options(adverse, cutoff, challenger_cutoff, rate)
    if challenger_cutoff is None:
        return arguments
    if policy is None:
        return arguments | {"cutoff": (cutoff, challenger_cutoff)}
    pair = policy, replace(challenger_policy or policy, cutoff=challenger_cutoff)
    return arguments | {"policy": pair}


def _validate_rule_options(
    adverse: str | None, cutoff: float | None, challenger_cutoff: float | None, rate: Any
) -> None:
    """Raise a UsageError unless the options define one rule or none."""
    if (adverse is None) != (cutoff is None and rate is None):
        raise click.UsageError("--adverse goes together with --cutoff or --decline-rate.")
    if challenger_cutoff is not None and (cutoff is None or rate is not None):
        raise click.UsageError("--challenger-cutoff needs --cutoff, and no --decline-rate.")
    if rate is not None and (rate == "champion") == (cutoff is None):
        raise click.UsageError("Pass --decline-rate champion with --cutoff, or a fraction alone.")


def _apply_role_options(subject: ExplainerOptions, options: dict[str, Any]) -> ExplainerOptions:
    """Return `subject` with one model's own `options` in place of the shared ones."""
    options, reading = dict(options), subject.reading
    reading = replace(
        reading,
        drop=(*reading.drop, *options.pop("drop", ())),
        categories={**reading.categories, **options.pop("categories", {})},
    )
    groups = options.pop("groups", subject.groups)
    declared = subject.declared | build_declaration(**options)
    return replace(subject, reading=reading, groups=groups, declared=declared)


def _create_explainers(*subjects: ExplainerOptions) -> list[Explainer]:
    """Return each model's Explainer. Notes are printed once, and an error names its model."""
    explainers, notes = [], {}
    try:
        for role, subject in zip(ROLES, subjects, strict=True):
            notes[role] = list[str]()
            reading = replace(subject.reading, on_warning=notes[role].append)
            explainers.append(replace(subject, reading=reading).create_explainer()[0])
    except ValueError as error:
        raise ValueError(f"With the {role}, {subject.model}: {error}") from error
    finally:
        for note in dict.fromkeys(note for texts in notes.values() for note in texts):
            roles = [role for role, texts in notes.items() if note in texts]
            shared.print_note(note if len(roles) == len(notes) else f"With the {roles[0]}, {note}")
    return explainers
