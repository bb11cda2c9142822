"""Matching a categorical column's labels to the levels of a model or a reference."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whyso.data.arrays import Ints
from whyso.io.column_schema import ColumnSchema, InvalidValueError
from whyso.io.names import NameMatcher, casefold_name, list_spellings, normalize_text
from whyso.text.format import format_list, suggest_name

MAX_COMPARISONS = 200_000  # pairs of a new label and a level, in the search for misspellings
MISSING, UNSEEN = -1, -2  # codes


def factorize_column(column: pa.Array) -> tuple[list[Any], Ints, Ints]:
    """Return the distinct values with None last, their counts, and each cell's index into them."""
    encoded = column if pa.types.is_dictionary(column.type) else pc.dictionary_encode(column)
    size, codes = len(encoded.dictionary), encoded.indices
    codes = (codes.cast(pa.int32()).fill_null(size) if codes.null_count else codes).to_numpy()
    counts = np.bincount(codes, minlength=size + 1)
    used = np.flatnonzero(counts[:size])
    if len(used) < size:  # a Parquet dictionary covers more rows than these
        codes = (np.cumsum(np.append(counts[:size] > 0, True)) - 1)[codes]
    return [*encoded.dictionary.take(used).to_pylist(), None], counts[[*used, size]], codes


def infer_levels(
    column: pa.Array,
    missing_markers: Collection[str],
    keeps_spelling: bool,
    keeps_padding: bool,
    on_warning: Callable[[str], object],
) -> tuple[Hashable, ...]:
    """Return a column's sorted levels. The spellings of a word merge into the most frequent one."""
    values, counts, _ = factorize_column(column)
    present = [(v, n) for v, n in zip(values, counts, strict=True) if v is not None and v == v]
    levels: dict[Hashable, Hashable] = {}
    merges = []
    for value, _ in sorted(present, key=lambda pair: (-pair[1], pair[0])):
        if not isinstance(value, str):
            levels[value] = value
            continue
        label = value.strip() if keeps_spelling else normalize_text(value)
        if label and label not in missing_markers:
            label = value if keeps_padding else label
            # Single letters, as in grades a and A, often differ by their case alone.
            key = label if keeps_spelling or len(label) == 1 else casefold_name(label)
            if levels.setdefault(key, label) != label:
                merges.append(f"{label!r} counts as {levels[key]!r}")
    if merges:
        more = f", and so on for {len(merges) - 1:,} more" * (len(merges) > 1)
        on_warning(f"{merges[0]}{more}. Pass --text to keep them apart.")
    return tuple(sorted(levels.values()))  # type: ignore[type-var]


class LabelParser:
    """Converts each batch of a column to the levels in `schema`."""

    def __init__(
        self,
        schema: ColumnSchema,
        missing_markers: Collection[str],
        allow_unseen: bool,
        on_warning: Callable[[str], object],
    ) -> None:
        self._schema, self._missing_markers, self._on_warning = schema, missing_markers, on_warning
        self._allow_unseen = (allow_unseen or schema.is_unused) and not schema.is_known_by_code
        self._set_levels(schema.levels or ())
        self._codes: dict[Hashable, int] = {}
        self._comparison_count = 0
        self._warned_codes: set[int] = set()

    def parse_labels(self, column: pa.Array) -> Any:
        """Return a Categorical, or the codes or plain values if the schema requires those."""
        values, _, indices = factorize_column(column)
        new_texts = [v for v in values if isinstance(v, str) and v not in self._codes]
        self._add_model_spellings(new_texts)
        codes = np.array([self._encode_value(value) for value in values], np.int32)
        dtype, unseen = self._dtype, np.flatnonzero(codes == UNSEEN)
        if len(unseen):
            for k in unseen:
                if message := self._describe_unseen_error(values[k]):
                    raise InvalidValueError(indices == k, message)
            labels = [values[k] for k in unseen]
            if not self._schema.is_verbatim:
                labels = [label.strip() if isinstance(label, str) else label for label in labels]
            self._warn_once(UNSEEN, f"there are new labels, such as {format_list(labels[:3])}.")
            new_codes, new_levels = pd.factorize(pd.Index(labels))
            codes[unseen] = len(dtype.categories) + new_codes
            dtype = pd.CategoricalDtype([*dtype.categories, *self._cast_like_levels(new_levels)])
        parsed = pd.Categorical.from_codes(codes[indices], dtype=dtype, validate=False)
        if self._schema.as_codes:
            return np.where(parsed.codes == MISSING, np.nan, parsed.codes)
        if self._schema.as_category:
            return parsed
        if self._schema.missing_as_none:
            objects = np.array([*dtype.categories, None], object)
            return pd.Series(objects[parsed.codes], dtype=object)
        return dtype.categories.array.take(parsed.codes, allow_fill=True)

    def _set_levels(self, levels: Iterable[Hashable]) -> None:
        self._matcher = NameMatcher(levels)
        self._dtype = pd.CategoricalDtype(list(self._matcher.names))

    def _add_model_spellings(self, texts: Sequence[str]) -> None:
        """Map each string to the model's spelling of it, even if the reference lacks that label."""
        find_known, levels = self._schema.find_known_labels, self._matcher.names
        if not (find_known and texts and all(isinstance(level, str) for level in levels)):
            return
        known = find_known(texts)
        spellings = {text: list_spellings(text) for text in texts if text not in known}
        known |= find_known({spelling for forms in spellings.values() for spelling in forms})
        labels = {
            text: label
            for text in texts
            for label in [form for form in spellings.get(text, [text]) if form in known][:1]
        }
        if not set(labels.values()) <= set(levels):
            self._set_levels(dict.fromkeys([*levels, *labels.values()]))
        level_codes = {level: code for code, level in enumerate(self._matcher.names)}
        self._codes.update({text: level_codes[label] for text, label in labels.items()})
        # Strings that are not levels either are handled later, as unseen labels.
        unknown_levels = [text for text in texts if text in level_codes and text not in labels]
        if unknown_levels and self._schema.finds_all_labels:
            self._warn_once(UNSEEN, f"the model never saw {format_list(unknown_levels, 3)}.")

    def _cast_like_levels(self, labels: pd.Index) -> Any:
        if self._dtype.categories.dtype.kind in "iuf":
            numbers = pd.to_numeric(labels, errors="coerce")
            return numbers if numbers.is_unique and numbers.notna().all() else labels
        return labels

    def _encode_value(self, value: Any) -> int:
        """Return the index of the value's level, or `MISSING` or `UNSEEN`."""
        if value in self._codes:
            return self._codes[value]
        if value is None or value != value:
            return MISSING
        is_blank = isinstance(value, str) and not value.strip()
        is_marker = isinstance(value, str) and value.strip() in self._missing_markers
        code = self._matcher.find_index(value, exact=is_blank)
        if code is None and not (is_blank or is_marker):
            return UNSEEN  # not cached, as there may be millions
        if code is None and is_marker:
            self._warn_once(MISSING, f"{value.strip()!r} counts as missing (see --not-missing).")
        return self._codes.setdefault(value, MISSING if code is None else code)

    def _describe_unseen_error(self, value: Any) -> str | None:
        """Return why an unseen label is an error, or None if it is accepted as a new level."""
        levels, levels_source = self._matcher.names, self._schema.levels_source
        if self._allow_unseen:
            return None
        remedy = "Correct it, or pass --allow-unseen."
        if self._schema.is_known_by_code:
            remedy = "Correct it."
        if levels_source:
            return f"which {levels_source} does not know. {suggest_name(value, levels)} {remedy}"
        self._comparison_count += len(levels)
        if self._comparison_count < MAX_COMPARISONS and isinstance(value, str):
            by_key = {casefold_name(level): level for level in levels}
            for key in get_close_matches(casefold_name(value), by_key, n=1, cutoff=0.8):
                if re.findall(r"\d+", key) == re.findall(r"\d+", value):  # B12 is not a typo of B13
                    return f"which is new, and may be {by_key[key]!r} misspelt. {remedy}"
        return None

    def _warn_once(self, code: int, message: str) -> None:
        is_silent = self._schema.is_unused and not self._schema.levels  # every label is new
        if code not in self._warned_codes and not is_silent:
            self._warned_codes.add(code)
            self._on_warning(message)
