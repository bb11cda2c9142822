"""Models with a known fault, and sound ones, to measure the audit's checks as detectors.

Each module is named after a check and lists its `FAULTS`. The tests try a few seeds, and
`benchmarks/detectors.py` tries others.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module

import whyso


@dataclass(frozen=True)
class Case:
    explainer: whyso.Explainer
    features: tuple = ()  # a raised finding must name all of these
    options: dict = field(default_factory=dict)  # for the audit


@dataclass(frozen=True)
class Fault:
    name: str
    size_description: str
    build: Callable  # (seed, size) -> Case
    clean: float  # the size that gives the control case, without the fault
    slight: tuple  # sizes that a check may miss
    material: tuple  # sizes that it must find, the mildest first


def get_faults(check):
    return import_module(f"planted.{check}").FAULTS


def is_detected(check, case, requires_features=True):
    """Return whether `check` raises a finding. For a control, pass `requires_features=False`."""
    raised = case.explainer.audit(checks=[check], **case.options).raised
    named = {feature for finding in raised for feature in finding.features}
    return bool(raised) and (not requires_features or named >= set(case.features))
