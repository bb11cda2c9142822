"""Creating the Explainer for the values of a command's model and data options."""

from __future__ import annotations

import shutil
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

import click

from whyso.cli import options as shared
from whyso.cli.model_options import get_option_flag
from whyso.cli.model_source import open_bundle, open_challenger
from whyso.io.read_options import STANDARD_INPUT, ReadOptions

if TYPE_CHECKING:
    from whyso.explainer import Explainer
    from whyso.io.side_columns import SideColumns

Direction = Literal["up", "down"]


@dataclass(frozen=True)
class ExplainerOptions:
    """The command-line options that define the model to explain and its data."""

    data: Path
    target: tuple[str, ...]
    model: Path | None
    trust_pickle: bool
    holdout: Path | None
    output: str | None
    groups: dict[str, Any] | None
    labels: dict[str, Any] | None
    seed: int
    threads: int | None
    reading: ReadOptions
    declared: dict[str, Any]
    fitting: dict[str, Any]  # further arguments of `default_explainer`
    weights: str | None = None
    holdout_weights: str | None = None
    expect: tuple[tuple[str, Direction], ...] = ()

    @property
    def input_paths(self) -> tuple[Path | None, ...]:
        return self.data, self.model, self.holdout

    def create_grouped_explainer(
        self, by: tuple[str, ...], side: SideColumns | None = None
    ) -> tuple[Explainer, list[str], Any]:
        """Return `create_explainer`, and the `by` argument for the columns of --by."""
        from whyso.io.names import NameMatcher, match_label
        from whyso.io.side_columns import SideColumns

        side = side or SideColumns(by, self.weights, self.holdout_weights)
        explainer, notes = self.create_explainer(side)
        names = explainer._context.reference.names
        if side.groups and None in map(NameMatcher(names).find_name, by):
            return explainer, notes, side.groups
        return explainer, notes, [match_label(name, names, "--by") for name in by] or None

    def load_challengers(self, paths: tuple[Path, ...]) -> dict[str, Any] | None:
        """Return the models of --challenger by their files' names; None if there are none."""
        has_same_names = len({path.name for path in paths}) < len(paths)
        return {
            str(path) if has_same_names else path.name: open_challenger(path, self.trust_pickle)
            for path in paths
        } or None

    def create_explainer(self, side: SideColumns | None = None) -> tuple[Explainer, list[str]]:
        """Return the Explainer, and the notes that it printed if it had to fit a default model."""
        if self.holdout_weights is not None and self.holdout is None:
            raise click.UsageError("--holdout-weights needs --holdout.")
        if self.holdout is not None and not self.target:
            raise click.UsageError("--holdout needs --target.")
        if self.weights is not None and self.model is None:
            raise click.UsageError("--weights needs --model.")
        arguments = {name: getattr(self, name) for name in ("groups", "labels", "seed", "threads")}
        if self.model is not None:
            for name in self.fitting:
                raise click.UsageError(f"{get_option_flag(name)} applies only without --model.")
            return self._load_explainer(self.model, arguments, side), []
        if not self.target:
            raise click.UsageError("Pass --model, or --target to fit one.")
        if self.holdout is not None or len(self.target) > 1:
            option = "--holdout" if self.holdout else "A second --target"
            raise click.UsageError(f"{option} needs --model.")
        for name in self.declared.keys() - {"special_values", "task"}:
            raise click.UsageError(f"{get_option_flag(name)} needs --model.")
        from whyso.default_model import default_explainer
        from whyso.io.declared_columns import match_special_values
        from whyso.io.names import match_label

        frame, target = shared.read_training_table(self.data, self.target[0], self.reading)
        arguments |= match_special_values(self.declared, frame.columns)
        arguments |= self.fitting
        for name in self.fitting.keys() & {"time_column", "entity_column"}:
            arguments[name] = match_label(self.fitting[name], frame.columns, get_option_flag(name))
        explainer, notes = default_explainer(frame, target, output=self.output, **arguments)
        if self.expect:
            from whyso.default_model.expectations import impose_supported_expectations

            expect = self.match_expectations(explainer)
            explainer, constraint_notes = impose_supported_expectations(explainer, expect)
            notes += constraint_notes
        for note in notes:
            shared.print_note(note)
        return explainer, notes

    def _load_explainer(
        self, model_path: Path, arguments: dict[str, Any], side: SideColumns | None
    ) -> Explainer:
        from whyso.explainer import Explainer
        from whyso.io.labelled_data import read_labelled_data
        from whyso.io.names import match_label
        from whyso.io.side_columns import SideColumns
        from whyso.models.adapters import create_adapter
        from whyso.models.files import load_model_file

        side = side or SideColumns((), self.weights, self.holdout_weights)
        policy = click.get_current_context().params.get("policy")
        options = {**arguments, **self.declared, "output": self.output, "policy": policy}
        if (bundle := open_bundle(model_path, self.trust_pickle, options)) is not None:
            return self._apply_bundle(bundle, side)
        model = load_model_file(model_path, self.trust_pickle)
        (frame, y), holdout, declared = read_labelled_data(
            model, self.data, self.target, self.reading, self.holdout, side, **self.declared
        )
        outputs = declared.get("classes") or create_adapter(model).classes or y.columns
        output = self.output and match_label(self.output, outputs, "--output")
        arguments |= {"output": output, "weights": side.weights.get("data")}
        weighted_holdout = holdout and (*holdout, side.weights.get("holdout"))
        target = y if self.target else None
        return Explainer(model, frame, target, holdout=weighted_holdout, **arguments, **declared)

    def _apply_bundle(self, bundle: Explainer, side: SideColumns) -> Explainer:
        """Return an Explainer with the bundle's model, settings and policy, on DATA's rows."""
        from whyso.io.labelled_data import read_labelled_data
        from whyso.models.building import replace_data

        context = bundle._context
        declared = {name: self.declared.get(name) for name in ("predictions", "trust_inputs")}
        declared["classes"], model = context.model.classes, context.model.estimator
        (frame, y), holdout, declared = read_labelled_data(
            model, self.data, self.target, self.reading, self.holdout, side, context, **declared
        )
        if "data" not in side.weights and context.weights.min() < context.weights.max():
            shared.print_note(
                f"The bundle's reference is weighted, and {self.data} is not. If its rows have "
                "weights, pass --weights."
            )
        context = replace_data(
            context,
            frame,
            y if self.target else None,
            holdout=holdout and (*holdout, side.weights.get("holdout")),
            weights=side.weights.get("data"),
            predictions=declared.get("predictions"),
        )
        return bundle._from_context(context, bundle.policy)

    def replace_model(self, path: Path) -> ExplainerOptions:
        """Return the options for another model, to which --predictions do not apply."""
        declared = {name: value for name, value in self.declared.items() if name != "predictions"}
        return replace(self, model=path, declared=declared)

    def match_expectations(self, explainer: Explainer) -> dict[Hashable, Direction]:
        """Return the directions of --expect, by the explainer's column names."""
        from whyso.io.names import match_label

        names = explainer._context.reference.names
        return {match_label(name, names, "--expect"): direction for name, direction in self.expect}


@contextmanager
def store_pipes(subject: ExplainerOptions) -> Iterator[ExplainerOptions]:
    """Yield `subject` with a file in place of each pipe, since both models read the tables."""
    stored: dict[Path | None, Path] = {}
    with TemporaryDirectory() as directory:
        for name, path in ("data", subject.data), ("holdout", subject.holdout):
            if path and path not in stored and (path == STANDARD_INPUT or path.is_fifo()):
                stored[path] = Path(directory, name)
                with click.open_file(str(path), "rb") as pipe, stored[path].open("wb") as file:
                    shutil.copyfileobj(pipe, file)
        data, holdout = subject.data, subject.holdout
        yield replace(subject, data=stored.get(data, data), holdout=stored.get(holdout, holdout))


def match_adverse(text: str | None, explainer: Explainer) -> Hashable | None:
    """Return the class, or the direction, that --adverse names."""
    return text and shared.match_class(text, explainer._context.model.classes, "--adverse")
