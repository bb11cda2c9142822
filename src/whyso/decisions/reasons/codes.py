"""A policy's codes and texts, matched with an Explainer's features."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from whyso.data.arrays import Bools, Ints, take_by_row
from whyso.data.table import Table
from whyso.decisions.policy import CODE_STATES, ReasonPolicy, list_entry_values, normalize_text
from whyso.decisions.reasons import texts
from whyso.decisions.reasons.contributions import Contributions
from whyso.methods.special_values import find_special_values
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.text.format import format_list

# The index in `CODE_STATES` of each of `texts.STATES`.
_CODE_STATE_INDICES = np.array(
    [CODE_STATES.index(state if state in CODE_STATES else "other") for state in texts.STATES]
)


@dataclass(frozen=True, eq=False)
class ReasonCodes:
    """The settings of a policy that name features, by feature index.

    Attributes:
        names: The codes, in the order of their first features.
        indices: Each feature's index in `names`, for each of `CODE_STATES` (features × 3).
        wording: Each feature's texts, with those of its codes filled in.
        is_protected: A mask of the protected features.
    """

    names: tuple[str, ...]
    indices: Ints
    wording: texts.Wording
    is_protected: Bools

    @cached_property
    def is_trivial(self) -> bool:
        """Whether each feature has one code, and shares it with no other."""
        return bool((np.arange(len(self.indices)) == self.indices.T).all())

    @cached_property
    def _varying_features(self) -> list[int]:
        """The features whose code depends on the row."""
        return list(np.flatnonzero(np.ptp(self.indices, axis=1)).tolist())

    def assign_rows(self, context: Context, rows: Table) -> RowCodes:
        """Return each feature's code in each of `rows`."""
        varying = self._varying_features
        indices = self.indices[np.newaxis, :, 0].repeat(len(rows) if varying else 1, axis=0)
        for feature in varying:
            members = rows.select(context.features.get_columns(feature))
            states = texts.find_unknown_states(context, feature, members)
            indices[:, feature] = self.indices[feature, _CODE_STATE_INDICES[states]]
        if len(indices) != len(rows):
            indices = np.broadcast_to(indices, (len(rows), len(self.indices)))
        return RowCodes(indices, len(self.names))


@dataclass(frozen=True, eq=False)
class RowCodes:
    """The code of each feature in some rows, as `indices` (rows × features) below `count`."""

    indices: Ints
    count: int

    def take(self, row_indices: Ints | slice) -> RowCodes:
        return RowCodes(self.indices[row_indices], self.count)

    def get_codes(self, features: Ints) -> Ints:
        """Return the codes of `features` (rows × ranks)."""
        return take_by_row(self.indices, features)

    def sum_contributions(self, contributions: Contributions) -> Contributions:
        """Return each code's contribution. Errors add linearly, since they are correlated."""
        row_count = len(self.indices)
        slots = (self.indices + self.count * np.arange(row_count)[:, np.newaxis]).ravel()

        def sum_by_code(values: Any) -> Any:
            sums = np.bincount(slots, values.ravel(), row_count * self.count)
            return sums.reshape(row_count, self.count)

        stderr = None if contributions.stderr is None else sum_by_code(contributions.stderr)
        return Contributions(sum_by_code(contributions.values), stderr, contributions.base)

    def match_features(self, codes: Ints) -> Bools:
        """Return which features have the row's entry of `codes` (rows × features)."""
        return np.asarray(self.indices == codes[:, np.newaxis])


def assign_shared_codes(
    codes: ReasonCodes | None, context: Context, rows: Table
) -> RowCodes | None:
    """Return the codes by which the contributions of `rows` are summed; None if none are."""
    return None if codes is None or codes.is_trivial else codes.assign_rows(context, rows)


def describe_codes(
    codes: ReasonCodes, row_codes: RowCodes, row_indices: Ints, features: Ints
) -> tuple[Ints, Bools]:
    """Return each reason's index in `codes.names`, and whether a protected feature has that code.

    `row_indices` and `features` give each reason's row and feature. A feature of −1 has code −1.
    """
    indices = row_codes.indices
    reason_codes = np.where(features >= 0, indices[row_indices, features], -1)
    is_protected = np.zeros(len(features), bool)
    for feature in codes.is_protected.nonzero()[0]:
        is_protected |= indices[row_indices, feature] == reason_codes
    return reason_codes, is_protected


def get_reason_codes(context: Context, policy: ReasonPolicy) -> ReasonCodes:
    """Return the policy's cached codes. Raises ValueError if they do not suit the features."""
    key = CacheKey("reason codes", (policy.feature_settings_key,))
    return context.get_cached(key, lambda: _match_policy(context, policy))


def drop_features(policy: ReasonPolicy, names: Collection[Hashable]) -> ReasonPolicy:
    """Return `policy` without its settings for the features or columns with these `names`."""
    dropped = set(map(str, names))
    codes = {name: entry for name, entry in policy.codes.items() if name not in dropped}
    kept = {code for entry in codes.values() for code in list_entry_values(entry)}
    return replace(
        policy,
        codes=codes,
        texts={code: text for code, text in policy.texts.items() if code in kept},
        wording={name: entry for name, entry in policy.wording.items() if name not in dropped},
        protected=[name for name in policy.protected if name not in dropped],
    )


def _match_policy(context: Context, policy: ReasonPolicy) -> ReasonCodes:
    features = context.features
    name_by_text = {str(name): name for name in (*context.reference.names, *features.names)}

    def index_entries(setting: str, entries: Mapping[str, Any]) -> dict[int, Any]:
        indexed: dict[int, Any] = {}
        for text, entry in entries.items():
            index = texts.find_feature(context, setting, name_by_text.get(text, text))
            if index in indexed:
                raise ValueError(
                    f"`{setting}` names {features.names[index]!r} twice, by its name and by its "
                    "label. Drop one."
                )
            indexed[index] = entry
        return indexed

    code_entries = index_entries("codes", policy.codes)
    text_entries = index_entries("wording", policy.wording)
    state_codes, wording = [], {}
    for index, name in enumerate(features.names):
        entry = code_entries.get(index, {})
        codes = {"other": entry} if isinstance(entry, str) else {"other": str(name), **entry}
        state_codes.append([codes.get(state, codes["other"]) for state in CODE_STATES])
        overrides = text_entries.get(index, {})
        if not isinstance(overrides, str):
            overrides = dict(
                zip(_restore_keys(context, index, overrides), overrides.values(), strict=True)
            )
        code_texts = {state: policy.texts[c] for state, c in codes.items() if c in policy.texts}
        if merged := _merge_wording(code_texts, overrides):
            wording[name] = merged

    names = tuple(dict.fromkeys(code for codes in state_codes for code in codes))
    index_by_code = {code: index for index, code in enumerate(names)}
    indices = np.array([[index_by_code[code] for code in codes] for codes in state_codes], np.int32)
    parsed = texts.parse_wording(context, wording)
    _require_distinct_texts(context, parsed, state_codes)
    protected = [name_by_text.get(str(name), name) for name in policy.protected]
    return ReasonCodes(names, indices, parsed, texts.find_protected(context, protected))


def _restore_keys(context: Context, feature: int, keys: Collection[str]) -> Iterable[Hashable]:
    """Yield the level or number that each key of a feature's wording spells, or else the key."""
    columns = context.features.get_columns(feature).tolist()
    if not keys or len(columns) > 1:
        yield from keys
        return
    column = context.reference.get_column(columns[0])
    known = [*texts.STATES, *column.levels, *find_special_values(context, columns[0]).values()]
    value_by_text: dict[str, Hashable] = {str(value): value for value in known}
    # TOML spells booleans in lower case.
    value_by_text |= {str(v).lower(): v for v in column.levels if isinstance(v, bool | np.bool_)}
    is_numeric = not any(isinstance(level, str) for level in column.levels)
    for key in keys:
        if is_numeric and key not in value_by_text:
            with suppress(ValueError):
                value_by_text[key] = float(key)
        yield value_by_text.get(key, key)


def _merge_wording(
    code_texts: Mapping[str, str], overrides: texts.FeatureWording
) -> texts.FeatureWording:
    """Return a feature's wording, from its codes' texts by state and its `overrides`."""
    merged: dict[Any, str] = dict(code_texts)
    single_text = overrides if isinstance(overrides, str) else code_texts.get("other")
    if single_text is not None:
        merged = {"missing": single_text + texts.MISSING_SUFFIX, **merged, "other": single_text}
    return merged if isinstance(overrides, str) else {**merged, **overrides}


def _require_distinct_texts(
    context: Context, wording: texts.Wording, state_codes: list[list[str]]
) -> None:
    """Raise ValueError if two features with different codes can have one text."""
    uses: dict[str, list[tuple[int, str, str]]] = defaultdict(list)
    for feature, (other, missing, special) in enumerate(state_codes):
        entry = wording.get(feature, {})
        assert not isinstance(entry, str)
        code_by_state: dict[Hashable, str] = dict.fromkeys(texts.STATES, other)
        code_by_state |= {"missing": missing, "special": special}
        # Features with one label have the same default texts.
        for state, text in {"other": f"{context.features.labels[feature]} is …", **entry}.items():
            codes = [code_by_state[state]] if state in code_by_state else [other, special]
            uses[normalize_text(text)] += [(feature, code, text) for code in codes]
    for entries in uses.values():
        features, codes, spellings = (
            list(dict.fromkeys(part)) for part in zip(*entries, strict=True)
        )
        if len(features) > 1 and len(codes) > 1:
            names = format_list([context.features.names[feature] for feature in features])
            raise ValueError(
                f"The policy gives {names} the text {spellings[0]!r} under different codes "
                f"({format_list(codes)}), so a notice could show it twice. Give them one code in "
                "`codes`, so that they count once, or give them different texts."
            )
