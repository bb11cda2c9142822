"""Each reason's state (low, high, missing, special or other) and its text."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from whyso.data.arrays import Array, Bools, Ints
from whyso.data.cells import MixedValueColumn, encode_as_floats, has_only_numbers
from whyso.data.frame_table import FrameTable
from whyso.data.special_values import MISSING_LABEL, CodeLabels, locate_codes, mask_codes
from whyso.data.table import Column, Table
from whyso.decisions.reasons.adverse_curve import find_adverse_directions
from whyso.decisions.reasons.best_values import BestValues
from whyso.decisions.reasons.contributions import AdverseScorer
from whyso.methods.nominal_columns import is_nominal
from whyso.methods.special_values import find_special_values, read_ordinary_values
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.text.format import format_list, format_value, suggest_name

FeatureWording: TypeAlias = str | Mapping[Hashable, str]
Wording: TypeAlias = dict[int, FeatureWording]

# A value's relation to the reference. The state of a group or a level is "other".
STATES = ("other", "low", "high", "missing", "special")
OTHER, LOW, HIGH, MISSING, SPECIAL = range(5)
NO_REASON_TEXT = (
    "No reason found: no reference row is approved, and this one is no worse than the best."
)
MISSING_SUFFIX = " (value missing)"
_STATE_PHRASES = {
    "number": ("is unfavourable", "is low", "is high", "is missing", "has a special value"),
    "date": ("is unfavourable", "is early", "is late", "is missing", "has a special value"),
}


@dataclass(frozen=True, eq=False)
class Descriptions:
    """The state, text and value of each reason.

    Attributes:
        states: Each reason's index in `STATES`.
        text_indices: Each reason's index in `texts`.
        texts: The candidate texts.
        values: Each reason's value in the user's table.
    """

    states: Ints
    text_indices: Ints
    texts: tuple[str, ...]
    values: MixedValueColumn

    def get_text(self, reason_index: int) -> str:
        return self.texts[self.text_indices[reason_index]]


def parse_wording(context: Context, wording: Any) -> Wording:
    """Return the validated `wording` argument, keyed by feature index."""
    if wording is None:
        return {}
    if not isinstance(wording, Mapping):
        raise TypeError('`wording` maps features to texts, as in {"dti": "Too much debt"}.')
    parsed = {}
    for feature, texts in wording.items():
        index = find_feature(context, "wording", feature)
        entries = list(texts.values()) if isinstance(texts, Mapping) else [texts]
        if not all(isinstance(text, str) and text.strip() for text in entries):
            raise ValueError(
                f"`wording[{feature!r}]` is {texts!r}. Pass a text, or a mapping to texts from "
                '"low", "high", "missing", "special" or levels.'
            )
        parsed[index] = texts
        if isinstance(texts, Mapping):
            _validate_keys(context, feature, texts)
    return parsed


def find_feature(context: Context, argument: str, feature: Hashable) -> int:
    """Return the index of the feature with this name or label, which `argument` names."""
    features = context.features
    if feature not in features.names and feature not in features.labels:
        remedy = suggest_name(feature, features.names)
        if feature in context.reference.names:
            column_index = context.reference.names.index(feature)
            group = features.names[features.column_to_feature[column_index]]
            remedy = f"It is part of the group {group!r}, so use that name."
        raise ValueError(f"`{argument}` names {feature!r}, which is not a feature. {remedy}")
    return features.find_index(feature)


def _validate_keys(context: Context, feature: Hashable, keys: Collection[Any]) -> None:
    """Raise ValueError unless each of `keys` is a state, level or value of `feature`."""
    columns = context.features.get_columns(context.features.find_index(feature))
    known: tuple[Hashable, ...] = ("missing", "special", "other")
    if len(columns) == 1:
        column = context.reference.get_column(int(columns[0]))
        known = ("missing", "other", *column.levels) if column.kind == "category" else STATES
        if column.kind == "number":
            known += tuple(find_special_values(context, int(columns[0])).values())
            keys = [key for key in keys if not isinstance(key, Real)]
        elif any(key in column.levels for key in keys):
            # If one key is a level of the reference, other keys may be levels of future rows.
            keys = [key for key in keys if key in STATES]
    if unknown := [key for key in keys if key not in known]:
        raise ValueError(
            f"`wording[{feature!r}]` has the keys {format_list(unknown)}, which match no state or "
            f"value of that feature in `data`. Choose from {format_list(known)}."
        )


def find_protected(context: Context, protected: Any) -> Array:
    """Return a mask of the features that are protected, or are groups with a protected column."""
    features, names = context.features, context.reference.names
    labelled = [*enumerate(features.labels)] + [
        (features.column_to_feature[names.index(name)], label)
        for name, label in features.grouped_labels.items()
    ]
    flags = np.zeros(len(features), bool)
    is_single = isinstance(protected, str) or not isinstance(protected, Iterable)
    for feature in [] if protected is None else [protected] if is_single else protected:
        if feature in names:
            flags[features.column_to_feature[names.index(feature)]] = True
        elif feature in features.names:
            flags[features.find_index(feature)] = True
        elif indices := [index for index, label in labelled if label == feature]:
            flags[indices] = True
        else:
            raise ValueError(
                f"`protected` names {feature!r}, which is not a column or group of `data`. "
                + suggest_name(feature, names)
            )
    return flags


def find_unknown_states(context: Context, feature: int, members: Table) -> Ints:
    """Return `MISSING`, `SPECIAL` or `OTHER` for each row of `members`, the feature's columns."""
    is_unknown, is_missing = np.ones((2, len(members)), bool)
    for member, column_index in enumerate(context.features.get_columns(feature).tolist()):
        column = members.get_column(member)
        codes = _find_codes(context, column_index, column)
        missing_codes = {code: label for code, label in codes.items() if label == MISSING_LABEL}
        is_unknown &= mask_codes(column, codes).missing_mask
        is_missing &= mask_codes(column, missing_codes).missing_mask
    return np.where(is_missing, MISSING, np.where(is_unknown, SPECIAL, OTHER))


def _find_codes(context: Context, column_index: int, column: Column) -> CodeLabels:
    if column.kind != "number":
        return {}
    return find_special_values(context, column_index, column.values)


def describe_reasons(
    scorers: list[AdverseScorer],
    best: BestValues,
    rows: Table,
    row_indices: Ints,
    features: Ints,
    scorer_indices: Ints,
    wording: Wording,
) -> Descriptions:
    """Return each reason's state, text and value.

    The three integer arrays give each reason's index in `rows`, its feature or −1 for none, and the
    index in `scorers` of the reference that it was found against.
    """
    context, texts = scorers[0].context, [NO_REASON_TEXT]
    feature_count = len(context.features)
    states, text_indices = np.zeros(len(features), np.int8), np.zeros(len(features), np.int32)
    values = MixedValueColumn(has_numeric_values(context), len(features))
    order = np.argsort(features.astype(np.min_scalar_type(-feature_count)), kind="stable")
    ends = np.cumsum(np.bincount(features + 1, minlength=feature_count + 1))
    for feature in np.flatnonzero(np.diff(ends)).tolist():
        reasons = order[ends[feature] : ends[feature + 1]]
        members, cited_rows = context.features.get_columns(feature), row_indices[reasons]
        table = rows.select(members)
        table = table if len(reasons) == len(rows) else table.take(cited_rows)
        describer = _FeatureDescriber(best, feature, table, wording.get(feature))
        if len(members) > 1:
            states[reasons], indices, new_texts = describer.describe_group()
        else:
            column = table.get_column(0)
            values.set_values(reasons, column, get_frame_dtype(table, 0))
            find = partial(_find_states, scorers, scorer_indices[reasons], rows, cited_rows)
            states[reasons], indices, new_texts = describer.describe_column(column, find)
        text_indices[reasons] = indices + len(texts)
        texts += new_texts
    return Descriptions(states, text_indices, tuple(texts), values)


def describe_values(
    scorer: AdverseScorer,
    best: BestValues,
    feature: int,
    members: Table,
    wording: FeatureWording | None,
) -> list[tuple[int, str]]:
    """Return the state and text of each value in `members`, the feature's only column.

    An ordered column's curve must not be flat, since only whole rows then show a direction.
    """
    find = partial(
        _find_states, [scorer], np.zeros(len(members), np.int8), members, np.arange(len(members))
    )
    describer = _FeatureDescriber(best, feature, members, wording)
    states, indices, texts = describer.describe_column(members.get_column(0), find)
    return list(zip(states.tolist(), (texts[index] for index in indices), strict=True))


def has_numeric_values(context: Context) -> bool:
    """Return whether the `value` column of reasons holds numbers, and not text."""
    key = CacheKey("has only numbers")
    return context.get_cached(key, lambda: has_only_numbers(context.reference))


def get_frame_dtype(table: Table, column_index: int) -> Any:
    """Return a frame column's dtype; None for a matrix, whose values stay numbers."""
    return table.get_dtype(column_index) if isinstance(table, FrameTable) else None


def describe_as_best(
    descriptions: Descriptions, labels: Iterable[str], reasons: Ints, features: Ints
) -> Descriptions:
    """Return `descriptions`, with the texts of `reasons` stating why a best value is adverse."""
    states, indices = descriptions.states.copy(), descriptions.text_indices.copy()
    states[reasons], indices[reasons] = OTHER, len(descriptions.texts) + features
    added = [f"{label} has a value, and rows without one score better" for label in labels]
    return Descriptions(states, indices, (*descriptions.texts, *added), descriptions.values)


class _FeatureDescriber:
    """Describes one feature's reasons. `members` holds their rows' values of its columns.

    Each `describe_` method returns their states, their indices in a list of texts, and that list.
    """

    def __init__(
        self, best: BestValues, feature: int, members: Table, wording: FeatureWording | None
    ) -> None:
        self._best, self._feature, self._members, self._wording = best, feature, members, wording
        self._context = best.scorer.context
        self._label = self._context.features.labels[feature]
        self._columns = self._context.features.get_columns(feature).tolist()
        self._overrides = wording if isinstance(wording, Mapping) else {}
        self._general_text = wording if isinstance(wording, str) else self._overrides.get("other")

    def describe_group(self) -> tuple[Ints, Ints, list[str]]:
        states = find_unknown_states(self._context, self._feature, self._members)
        texts, indices = self._format_states("number"), states.copy()
        if self._general_text is not None:
            indices[self._match_best()] = len(texts)
            texts.append(f"{self._label} {_STATE_PHRASES['number'][OTHER]}")
        return states, indices, texts

    def describe_column(
        self, column: Column, find_states: Callable[[int, Column], Ints]
    ) -> tuple[Ints, Ints, list[str]]:
        if column.kind == "category":
            return self._describe_levels(column)
        return self._describe_ordered(column, find_states)

    def _describe_levels(self, column: Column) -> tuple[Ints, Ints, list[str]]:
        texts, indices = [self._format_states("number")[MISSING]], column.values.astype(int) + 1
        defaults = {level: f"{self._label} is {format_value(level)}" for level in column.levels}
        if self._general_text is not None:
            texts += [self._overrides.get(level, self._general_text) for level in column.levels]
            indices += len(column.levels) * (~column.missing_mask & self._match_best())
        texts += [self._overrides.get(level, default) for level, default in defaults.items()]
        return np.where(column.missing_mask, MISSING, OTHER), indices, texts

    def _describe_ordered(
        self, column: Column, find_states: Callable[[int, Column], Ints]
    ) -> tuple[Ints, Ints, list[str]]:
        codes = _find_codes(self._context, self._columns[0], column)
        ordinary = mask_codes(column, codes)
        if has_levels := is_nominal(self._context, self._columns[0]):
            states = np.where(ordinary.missing_mask, MISSING, OTHER)
        else:
            states = find_states(self._columns[0], ordinary)
        texts, indices = self._format_states(column.kind), states.copy()

        def add_text(is_match: Bools, text: str) -> None:
            indices[is_match] = len(texts)
            texts.append(text)

        is_best = self._match_best()
        states[is_best] = OTHER
        add_text(is_best, f"{self._label} {_STATE_PHRASES[column.kind][OTHER]}")
        if self._wording is None and self._is_flag():  # neither low nor high
            for value in 0, 1:
                is_match = (column.values == value) & (states != MISSING)
                add_text(is_match, f"{self._label} is {value}")
        if has_levels:
            has_default_text = ~ordinary.missing_mask & (is_best | (self._general_text is None))
            levels, level_indices = np.unique(column.values[has_default_text], return_inverse=True)
            indices[has_default_text] = len(texts) + level_indices
            texts += [f"{self._label} is {level:z.0f}" for level in levels]
        code_indices = locate_codes(column, codes)
        for code_index, (code, label) in enumerate(codes.items()):
            is_code, text = code_indices == code_index, texts[MISSING]
            if label != MISSING_LABEL:
                states[is_code] = SPECIAL
                default = self._overrides.get("special", f"{self._label}: {label}")
                text = self._overrides.get(label, default)
            add_text(is_code, self._overrides.get(code, text))
        for number, text in self._overrides.items():
            if not isinstance(number, str):
                add_text(column.values == number, text)
        return states, indices, texts

    def _match_best(self) -> Bools:
        """Return which rows have the best value on average, so that only an interaction harms them.

        A direction, or a text such as "Too many inquiries", would be false of them.
        """
        is_best = self._best.match_rows(self._feature, self._members)
        return is_best & (bool(is_best.any()) and self._best.has_effect(self._feature))

    def _format_states(self, kind: str) -> list[str]:
        """Return a text for each of `STATES`."""
        defaults = [f"{self._label} {phrase}" for phrase in _STATE_PHRASES[kind]]
        if self._general_text is not None:
            defaults[:MISSING] = [self._general_text] * MISSING
        if isinstance(self._wording, str):
            # A text such as "Income too low" is false of a missing income.
            defaults[MISSING] = self._wording + MISSING_SUFFIX
        return [self._overrides.get(state, defaults[k]) for k, state in enumerate(STATES)]

    def _is_flag(self) -> bool:
        def test_values() -> bool:
            values = encode_as_floats(read_ordinary_values(self._context, self._columns[0]))
            return bool(((values == 0) | (values == 1) | np.isnan(values)).all())

        return self._context.get_cached(CacheKey("is flag", (self._columns[0],)), test_values)


def _find_states(
    scorers: list[AdverseScorer],
    scorer_indices: Ints,
    rows: Table,
    row_indices: Ints,
    column: int,
    ordinary: Column,
) -> Ints:
    """Return the state of each of the `ordinary` values, which `rows` hold at `row_indices`."""
    values = encode_as_floats(ordinary)
    states = np.full(len(values), MISSING)
    for scorer_index, scorer in enumerate(scorers):
        indices = np.flatnonzero((scorer_indices == scorer_index) & ~ordinary.missing_mask)
        if len(indices):
            directions = find_adverse_directions(
                scorer, column, values[indices], rows, row_indices[indices]
            )
            states[indices] = np.array([OTHER, HIGH, LOW])[directions]
    return states
