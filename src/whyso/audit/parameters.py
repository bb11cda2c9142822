"""The typed parameters of a finding, and the rendering of a template from them.

A parameter's type says what it would disclose, so the report can redact it and render again.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from string import Formatter
from typing import Any, ClassVar

import numpy as np

from whyso.models.outputs import Scale
from whyso.results.json_values import to_json_value
from whyso.text.format import (
    format_count,
    format_number,
    format_percent,
    format_probability_change,
    join_words,
)
from whyso.text.prose import capitalize_first


@dataclass(frozen=True)
class Parameter:
    """A value that is rendered as `text`. `kind` names its type in JSON."""

    kind: ClassVar[str]
    text: str


@dataclass(frozen=True)
class FeatureReference(Parameter):
    """A feature or a column. `describes_values` says that the message is about its values."""

    kind = "feature"
    name: Hashable
    describes_values: bool = False


@dataclass(frozen=True)
class DataValue(Parameter):
    """One value of a column of the user's table."""

    kind = "value"
    column: Hashable
    value: Any


@dataclass(frozen=True)
class ErrorText(Parameter):
    """A library's error, which may quote any value. `summary` is a sentence that quotes none."""

    kind = "error"
    summary: str


@dataclass(frozen=True)
class Quantity(Parameter):
    """A number whose format depends on the model, such as a metric."""

    kind = "quantity"
    value: float


@dataclass(frozen=True)
class OutputReference(Parameter):
    """An explained output's unit on `scale`. The report renders it with its own class names."""

    kind = "output"
    output_index: int
    scale: Scale = "response"


@dataclass(frozen=True)
class OutputValue(Quantity):
    """An explained output's response, or a change in it. The report rounds it like its own."""

    kind = "output_value"
    output_index: int
    is_change: bool


@dataclass(frozen=True)
class Redacted(Parameter):
    """A placeholder for a parameter that the report must not show."""

    kind = "redacted"


@dataclass(frozen=True)
class Phrase:
    """A part of a message, with its own template and parameters."""

    kind: ClassVar[str] = "phrase"
    template: str
    parameters: Mapping[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return render_template(self.template, self.parameters)


class _TemplateFormatter(Formatter):
    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Look up whole names only, since `{feature.name}` would bypass redaction."""
        if field_name not in kwargs:
            raise ValueError(f"The template has {{{field_name}}}, which is not in `parameters`.")
        return kwargs[field_name], field_name

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, Parameter | Phrase):
            return value.text
        if isinstance(value, list | tuple):
            if format_spec.isdecimal():
                return join_words([self.format_field(item, "") for item in value], int(format_spec))
            if format_spec == "sentences":
                return " ".join(self.format_field(item, "") for item in value)
            return join_words([self.format_field(item, format_spec) for item in value])
        if format_spec.startswith("count "):
            return format_count(value, format_spec.removeprefix("count "))
        formatters = {
            "percent": format_percent,
            "number": format_number,
            "points": format_probability_change,
        }
        formatter: Any = formatters.get(format_spec)
        return formatter(value) if formatter else format(value, format_spec)


def render_template(template: str, parameters: Mapping[str, Any]) -> str:
    """Return `template` with each `{name}` replaced by that parameter's text.

    Besides Python's format specifications, a number takes `percent`, `number`, `points` (of
    probability) and `count NOUN`. A sequence is rendered as "a, b and c"; it takes a maximum length
    such as `3`, or `sentences` to join its items with spaces.
    """
    formatter = _TemplateFormatter()
    text = formatter.vformat(template, (), parameters)
    prefix, first_name, *_ = next(iter(formatter.parse(template)), ("", None))
    first = next(iter_parameters(parameters[first_name]), None) if first_name else None
    return capitalize_first(text) if not prefix and isinstance(first, Redacted) else text


def iter_parameters(value: Any) -> Iterator[Any]:
    """Yield each single parameter in a mapping, a sequence or a phrase, at any depth."""
    if isinstance(value, Phrase):
        value = value.parameters
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from iter_parameters(item)
    else:
        yield value


def map_parameters(convert: Callable[[Any], Any], value: Any) -> Any:
    """Return a mapping, a sequence or a phrase with each single parameter converted."""
    if isinstance(value, Phrase):
        return Phrase(value.template, map_parameters(convert, value.parameters))
    if isinstance(value, Mapping):
        return {name: map_parameters(convert, item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_parameters(convert, item) for item in value]
    return convert(value)


def validate_parameters(parameters: Mapping[str, Any]) -> None:
    """Raise TypeError unless every parameter is plain data."""
    for name, value in parameters.items():
        for item in iter_parameters(value):
            if not isinstance(item, Parameter | str | int | float | np.number | np.bool_ | None):
                raise TypeError(
                    f"`parameters[{name!r}]` holds a {type(item).__name__}. Pass a number, a "
                    "string, the result of `quote_feature` or `quote_value`, or a list of those."
                )


def serialize_parameter(value: Any) -> Any:
    """Return the JSON value of a typed parameter, or of any other object that JSON lacks."""
    if isinstance(value, Parameter | Phrase):
        return to_json_value({"type": value.kind, **vars(value)}, serialize_parameter)
    return to_json_value(value)
