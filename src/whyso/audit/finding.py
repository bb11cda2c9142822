"""The result of a check: a status, a code, figures, and a message rendered from parameters."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

from whyso.audit.parameters import render_template, validate_parameters
from whyso.data.arguments import validate_choice
from whyso.runtime.pickling import VersionedPickle

Status: TypeAlias = Literal["pass", "warn", "fail", "skipped"]
STATUSES_BY_SEVERITY: tuple[Status, ...] = ("fail", "warn", "pass", "skipped")
Kind: TypeAlias = Literal["defect", "note"]
KINDS: tuple[Kind, ...] = ("defect", "note")


@dataclass(frozen=True)
class Finding(VersionedPickle):
    """One check's verdict on the model, or on some of its features. It holds plain data only.

    Args:
        status: "pass", "warn", "fail" or "skipped".
        message: What the finding means and what to do, or why the check was skipped. With
            `parameters`, pass a template such as "{feature} holds {share:.0%}."; it is rendered.
        features: The names of the features or columns concerned, the main one first.
        measure: What `figure` measures.
        figure: The measured value.
        interval: The 95% interval of `figure`, where that is sampled.
        threshold: The value of `figure` at which the check raises the finding.
        details: Further plain data.
        check: The check's name, which the audit fills in.
        code: A stable identifier of the kind of finding, such as "leak".
        parameters: The template's values: numbers, strings, the results of `quote_feature` and
            `quote_value`, or lists of those.
        template: The template that `message` was rendered from, which is filled in.
        kind: "defect" for a fault of the model, its data or its evaluation; "note" for a warning
            about how to read a result, which affects no verdict. A failure is always a defect. The
            audit fills it in from the check, and leaves None if the finding is not raised.

    Example:
        >>> whyso.Finding("warn", "{share:.0%} are missing.", parameters={"share": 0.3}).message
        '30% are missing.'
    """

    status: Status
    message: str
    features: tuple[Hashable, ...] = ()
    measure: str = ""
    figure: float | None = None
    interval: tuple[float, float] | None = None
    threshold: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    check: str = ""
    code: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    template: str = field(default="", repr=False)
    kind: Kind | None = None

    def __post_init__(self) -> None:
        validate_choice("status", self.status, STATUSES_BY_SEVERITY)
        if self.kind is not None:
            validate_choice("kind", self.kind, KINDS)
        if self.kind == "note" and self.status == "fail":
            raise ValueError('`kind` is "note" and `status` is "fail". A note must be a "warn".')
        if not isinstance(self.message, str):
            raise TypeError(f"`message` is {self.message!r}. Pass a string.")
        given: Any = self.features
        features = (given,) if isinstance(given, str) else tuple(given)
        object.__setattr__(self, "features", features)
        if self.parameters and not self.template:
            validate_parameters(self.parameters)
            object.__setattr__(self, "template", self.message)
            object.__setattr__(self, "message", render_template(self.template, self.parameters))

    @property
    def is_raised(self) -> bool:
        """Whether the status is "warn" or "fail"."""
        return self.status in ("warn", "fail")

    @property
    def is_defect(self) -> bool:
        """Whether it is raised and no note. A stored finding without a `kind` is a defect."""
        return self.is_raised and self.kind != "note"

    @property
    def is_note(self) -> bool:
        """Whether it is a warning about how to read a result."""
        return self.is_raised and self.kind == "note"

    def with_message(self, template: str, parameters: Mapping[str, Any], /, **fields: Any) -> Self:
        """Return a copy whose message is rendered anew, with any other `fields` replaced."""
        return replace(self, message=template, parameters=parameters, template="", **fields)


class CheckNotApplicable(Exception):
    """Raised by a check that cannot run. The audit records its `finding`, which is "skipped"."""

    def __init__(self, code: str, template: str, **parameters: Any) -> None:
        self.finding = Finding("skipped", template, code=code, parameters=parameters)
        super().__init__(self.finding.message)
