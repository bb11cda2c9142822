"""Resolving the `checks` and `thresholds` arguments to the checks that run and their thresholds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import cast

from whyso.audit.analysis import Analysis
from whyso.audit.calibration_findings import get_level_tolerance
from whyso.audit.check import Check, Thresholds
from whyso.audit.checks import CHECKS, direction, model_quality
from whyso.audit.result import ThresholdChange
from whyso.data.arguments import validate_integer
from whyso.diagnostics.proofs.arguments import resolve_expectations
from whyso.evaluation.calibration import LevelTolerance
from whyso.text.format import suggest_name

DEFAULT_SET = "default"
DEFAULT_NAMES = tuple(name for name in CHECKS if name != "truth")


@dataclass(frozen=True, eq=False)
class AuditPlan:
    """The validated options of one audit.

    Attributes:
        checks: Those that run, by name, in order.
        thresholds: Every threshold of these checks and of all built-in ones, by check name.
        changed_thresholds: Those that differ from their defaults.
    """

    checks: Mapping[str, Check]
    thresholds: Mapping[str, Thresholds]
    changed_thresholds: tuple[ThresholdChange, ...]

    @property
    def omitted_names(self) -> list[str]:
        """The default checks that do not run."""
        return [name for name in DEFAULT_NAMES if name not in self.checks]

    @property
    def level_tolerance(self) -> LevelTolerance:
        return get_level_tolerance(self.thresholds[model_quality.CHECK.name])

    @property
    def direction_thresholds(self) -> Thresholds:
        return self.thresholds[direction.CHECK.name]


def create_plan(
    analysis: Analysis,
    checks: Iterable[str | Check] | None = None,
    thresholds: Mapping[str, Thresholds] | None = None,
) -> AuditPlan:
    """Return the plan for `Explainer.audit`'s arguments, all validated before any check runs."""
    resolve_expectations(analysis.context, analysis.expect)
    if analysis.max_rows is not None:
        validate_integer("max_rows", analysis.max_rows, 2)
    selected = _select_checks(analysis, DEFAULT_SET if checks is None else checks)
    known = {**CHECKS, **selected}
    changes = find_threshold_changes(known, {} if thresholds is None else thresholds)
    values = {
        check.name: {name: threshold.default for name, threshold in check.get_thresholds().items()}
        for check in known.values()
    }
    for change in changes:
        values[change.check][change.name] = change.value
    return AuditPlan(selected, values, changes)


def get_check_options(analysis: Analysis) -> dict[str, object]:
    """Return the option that each of some built-in checks reads, and that adds it to a plan."""
    return {"refit": analysis.refit, "truth": analysis.truth, "direction": analysis.expect}


def _select_checks(
    analysis: Analysis, checks: str | Check | Iterable[str | Check]
) -> dict[str, Check]:
    """Return the requested built-in checks in their standard order, and then the custom ones."""
    is_single = isinstance(checks, str) or not isinstance(checks, Iterable)
    requested: list[object] = [checks] if is_single else list(cast(Iterable[object], checks))
    if not requested:
        raise ValueError("`checks` is empty. Name some, or drop it to run them all.")
    known = dict(CHECKS)
    names = {name for name, value in get_check_options(analysis).items() if value}
    for item in requested:
        if isinstance(item, Check):
            if known.setdefault(item.name, item) is not item:
                raise ValueError(f"`checks` has a second check named {item.name!r}. Rename it.")
            names.add(item.name)
        elif not isinstance(item, str):
            raise TypeError(f"`checks` holds {item!r}. Pass names, or `whyso.Check` objects.")
        elif item in CHECKS or item == DEFAULT_SET:
            names.update(DEFAULT_NAMES if item == DEFAULT_SET else [item])
        else:
            choices = [DEFAULT_SET, *CHECKS]
            raise ValueError(f"There is no check {item!r}. {suggest_name(item, choices)}")
    return {name: check for name, check in known.items() if name in names}


def find_threshold_changes(
    checks: Mapping[str, Check], thresholds: Mapping[str, Thresholds]
) -> tuple[ThresholdChange, ...]:
    """Return the entries of `thresholds` that differ from the defaults, after validating all."""
    is_mapping = isinstance(thresholds, Mapping)
    if not is_mapping or not all(isinstance(values, Mapping) for values in thresholds.values()):
        raise ValueError(
            "`thresholds` maps each check's name to its thresholds, as in "
            '{"leakage": {"max_accuracy": 0.95}}.'
        )
    changes = []
    for check_name, values in thresholds.items():
        if check_name not in checks:
            raise ValueError(
                f"There is no check {check_name!r} to set a threshold of. "
                f"{suggest_name(check_name, checks)}"
            )
        definitions = checks[check_name].get_thresholds()
        for name, value in values.items():
            if name not in definitions:
                hint = suggest_name(name, definitions) if definitions else "It has none."
                raise ValueError(f"The check {check_name!r} has no threshold {name!r}. {hint}")
            default, description, *_ = definitions[name]
            value = definitions[name].validate_value(f"{check_name}.{name}", value)
            if value != default:
                changes.append(ThresholdChange(check_name, name, value, default, description))
    return tuple(changes)
