"""`ReasonPolicy`: the settings of a decline notice, their TOML file, and how calls receive them."""

from __future__ import annotations

import hashlib
import json
import math
import tomllib
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from whyso.data.arguments import validate_integer
from whyso.decisions.policy_parsers import (
    create_number_parser,
    parse_adverse,
    parse_choice,
    parse_feature_codes,
    parse_feature_wording,
    parse_flag,
    parse_mapping,
    parse_names,
    parse_text,
)
from whyso.io.atomic_write import validate_output_path, write_text_atomically
from whyso.text.format import suggest_name

FORMAT_VERSION = 1
REFERENCES = ("all", "near_cutoff")
CODE_STATES = ("other", "missing", "special")  # the states that can have a code of their own
_POINTS_FIELDS = ("pdo", "base_points", "base_odds")


@dataclass(frozen=True, kw_only=True, repr=False)
class ReasonPolicy:
    """All settings of a decline notice. It is frozen: `dataclasses.replace` gives a changed copy.

    Feature names, codes and the keys of `wording` are stored as strings, as in the policy's file.

    Args:
        adverse: The bad outcome's class, or for a regression "high" or "low".
        cutoff: The probability of `adverse`, or the prediction, beyond which a row is declined.
        approve_at_cutoff: Whether a row exactly at `cutoff` is approved.
        against, near, top, wording, protected: As in `Explainer.reasons`.
        min_contribution: The smallest contribution that counts as a reason, in the result's `unit`.
            A declined row always keeps its first reason.
        codes: Each feature's reason code, or its codes for "missing", "special" and "other"
            values. Features that share a code count once, by their summed contribution. A feature
            that is not listed has its own name as its code.
        texts: Each code's text. A feature's `wording` takes precedence.
        pdo: The score points that double the odds of the good outcome.
        base_points, base_odds: A score, and the good-to-bad odds at it. Required with `pdo`.

    Example:
        >>> policy = whyso.ReasonPolicy(
        ...     adverse=0,
        ...     cutoff=0.8,
        ...     codes={"capital_gain": "R1", "capital_loss": "R1"},
        ...     texts={"R1": "Investment income"},
        ... )
        >>> whyso.ReasonPolicy.load(policy.save("policy.toml")) == policy
        True
    """

    adverse: Hashable
    cutoff: float
    approve_at_cutoff: bool = False
    against: Literal["all", "near_cutoff"] = "all"
    near: float = 0.1
    top: int = 4
    min_contribution: float = 0.0
    protected: Iterable[Hashable] = ()
    pdo: float | None = None
    base_points: float | None = None
    base_odds: float | None = None
    codes: Mapping[Any, Any] = field(default_factory=dict)
    texts: Mapping[Any, str] = field(default_factory=dict)
    wording: Mapping[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, parse in _PARSERS.items():
            object.__setattr__(self, name, parse(name, getattr(self, name)))
        if 0 < len(unset := [name for name in _POINTS_FIELDS if getattr(self, name) is None]) < 3:
            raise ValueError(
                f"`{unset[0]}` is not set. Score points need `pdo`, `base_points` and `base_odds`: "
                "20, 600 and 50 give 600 points at odds of 50 to 1, and 20 more at twice the odds."
            )
        self._validate_texts()

    def _validate_texts(self) -> None:
        """Raise ValueError if a text has no feature's code, or two codes have one text."""
        known = [code for entry in self.codes.values() for code in list_entry_values(entry)]
        code_by_text: dict[str, str] = {}
        for code, text in self.texts.items():
            if code not in known:
                remedy = suggest_name(code, known) if known else "Add it to `codes`."
                raise ValueError(f"`texts` has the code {code!r}, which no feature has. {remedy}")
            if (other := code_by_text.setdefault(normalize_text(text), code)) != code:
                raise ValueError(
                    f"`texts` gives the codes {other!r} and {code!r} the same text, {text!r}, so a "
                    "notice could show it twice. Use one code, or different texts."
                )

    def to_dict(self) -> dict[str, Any]:
        """Return `format_version` and the settings as plain JSON values, without unset ones."""
        settings = {item.name: _convert_to_json(getattr(self, item.name)) for item in fields(self)}
        settings = {name: value for name, value in settings.items() if value is not None}
        return {"format_version": FORMAT_VERSION, **settings}

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """Return the policy that `to_dict` describes. An unknown key raises ValueError."""
        arguments = dict(settings)
        version = arguments.pop("format_version", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise ValueError(
                f"`format_version` is {version!r}, and this whyso reads version {FORMAT_VERSION}. "
                "If a later whyso wrote the policy, upgrade."
            )
        for name in arguments:
            if name not in _PARSERS:
                raise ValueError(f"{name!r} is not a setting. {suggest_name(name, _PARSERS)}")
        for name in "adverse", "cutoff":
            if name not in arguments:
                raise ValueError(f"`{name}` is required, before the first table such as [codes].")
        return cls(**arguments)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the policy to a TOML file atomically, and return its path."""
        import tomli_w

        destination = validate_output_path(path)
        write_text_atomically(destination, tomli_w.dumps(self.to_dict()))
        return destination

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Return the policy in a UTF-8 TOML file. An invalid or repeated key raises ValueError."""
        try:
            return cls.from_dict(tomllib.loads(Path(path).expanduser().read_text("utf-8-sig")))
        except tomllib.TOMLDecodeError as error:
            raise ValueError(
                f"The policy {path} is not valid TOML: {error}. Each key may appear only once, and "
                "texts need quotation marks."
            ) from error
        except ValueError as error:
            raise ValueError(f"The policy {path} is not valid. {error}") from error

    @cached_property
    def feature_settings_key(self) -> str:
        """A cache key for the settings that name features."""
        return json.dumps(_convert_to_json((self.codes, self.texts, self.wording, self.protected)))

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of the settings. A file's comments, layout and key order do not change it."""
        return hashlib.sha256(json.dumps(self.to_dict(), sort_keys=True).encode()).hexdigest()

    def __hash__(self) -> int:
        return hash((self.adverse, self.cutoff))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_dict, (self.to_dict(),)

    def __repr__(self) -> str:
        defaults = ReasonPolicy(adverse=self.adverse, cutoff=self.cutoff).to_dict()
        shown = {"adverse": self.adverse, "cutoff": self.cutoff}
        shown |= {k: v for k, v in self.to_dict().items() if v != defaults.get(k)}
        return f"ReasonPolicy({', '.join(f'{k}={v!r}' for k, v in shown.items())})"


class DeclineRule(NamedTuple):
    """A call's `adverse`, `cutoff` and policy, which `create_decision` validates for a model."""

    adverse: Hashable | None = None
    cutoff: Any = None  # a number, whose type sets the precision of the comparison
    policy: ReasonPolicy | None = None

    @classmethod
    def from_policy(cls, policy: ReasonPolicy) -> DeclineRule:
        return cls(policy.adverse, policy.cutoff, policy)

    @property
    def is_given(self) -> bool:
        return self.adverse is not None or self.cutoff is not None

    def replace_cutoff(self, cutoff: float) -> DeclineRule:
        """Return the rule with another `cutoff`, in its policy too."""
        if self.policy is None:
            return DeclineRule(self.adverse, cutoff)
        return self.from_policy(replace(self.policy, cutoff=cutoff))


def validate_policy(policy: Any) -> ReasonPolicy | None:
    """Return `policy`, or raise TypeError unless it is a `ReasonPolicy` or None."""
    if policy is None or isinstance(policy, ReasonPolicy):
        return policy
    raise TypeError(
        f"`policy` is of type {type(policy).__name__}. Pass a whyso.ReasonPolicy, such as "
        'whyso.ReasonPolicy.load("policy.toml").'
    )


def resolve_rule(policy: Any, adverse: Any, cutoff: Any, **settings: Any) -> DeclineRule:
    """Return the rule of `policy`, or without one that of `adverse` and `cutoff`.

    Raises ValueError if either, or one of `settings`, is neither None nor the policy's own value.
    """
    if (policy := validate_policy(policy)) is None:
        return DeclineRule(adverse, cutoff)
    for name, value in {"adverse": adverse, "cutoff": cutoff, **settings}.items():
        if value is not None and _PARSERS[name](name, value) != getattr(policy, name):
            raise ValueError(
                f"`{name}` is {value!r}, but the policy has "
                f"{_convert_to_json(getattr(policy, name))!r}. Drop `{name}`, or change the "
                f"policy: policy=dataclasses.replace(policy, {name}=...)."
            )
    return DeclineRule.from_policy(policy)


def list_entry_values(entry: str | Mapping[Any, str]) -> list[str]:
    """Return the codes or texts in one feature's entry of `codes` or `wording`."""
    return [entry] if isinstance(entry, str) else list(entry.values())


def normalize_text(text: str) -> str:
    """Return `text` without the differences in case and spacing that a reader would not notice."""
    return " ".join(text.casefold().split())


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _convert_to_json(item) for key, item in value.items()}
    return list(map(_convert_to_json, value)) if isinstance(value, tuple) else value


_parse_positive = create_number_parser("a number above 0", lambda x: 0 < x < math.inf, True)
# For each setting, a function of its name and value that returns the value to store.
_PARSERS: dict[str, Callable[[str, Any], Any]] = {
    "adverse": parse_adverse,
    "cutoff": create_number_parser("the probability or prediction that declines a row"),
    "approve_at_cutoff": parse_flag,
    "against": partial(parse_choice, choices=REFERENCES),
    "near": create_number_parser("a fraction of the approved rows", lambda x: 0 < x <= 1),
    "top": lambda name, value: validate_integer(name, value, 1),
    "min_contribution": create_number_parser("a number from 0 up", lambda x: 0 <= x < math.inf),
    "protected": parse_names,
    "pdo": _parse_positive,
    "base_points": create_number_parser("a number", is_optional=True),
    "base_odds": _parse_positive,
    "codes": partial(parse_mapping, parse=partial(parse_feature_codes, states=CODE_STATES)),
    "texts": partial(parse_mapping, parse=parse_text),
    "wording": partial(parse_mapping, parse=parse_feature_wording),
}
