"""The privacy filter. A report is shared widely, so it omits what could identify a person."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from whyso.audit import Analysis, Finding
from whyso.audit.parameters import (
    DataValue,
    ErrorText,
    FeatureReference,
    Redacted,
    iter_parameters,
    map_parameters,
)
from whyso.data.arrays import Bools
from whyso.data.identifiers import MIN_GROUP_ROWS, mask_column_names, mask_label
from whyso.diagnostics.identifiers import affects_predictions
from whyso.evaluation.entities import get_identifier_detector

MIN_SEARCHED_LENGTH = 5  # a shorter value occurs in ordinary text by coincidence
MAX_GROUP_COLUMNS = 50  # of one feature, that are considered for display
_WITHHELD = "This finding {}, so its details stay out of the report. Run the audit to read it."
_PRIVATE_COLUMN = "is about a column that the model does not use, or that identifies rows"
_PRIVATE_TEXT = "appears to quote an unused column, an identifier or a rare value"


@dataclass(frozen=True, eq=False)
class PrivacyFilter:
    """An unused column is never named. A used identifier is named, without its values."""

    analysis: Analysis

    @cached_property
    def contributes(self) -> Bools:
        """A mask of the features whose importance is more than a rounding error."""
        importance = self.analysis.relative_importance
        return np.asarray(importance > 1e-9 * importance.max())

    @cached_property
    def masked_names(self) -> dict[Hashable, str]:
        """A neutral name for each one-hot column whose own name holds an identifier's value."""
        return mask_column_names(get_identifier_detector(self.analysis.context))

    def mask_label(self, name: Hashable, label: str) -> str:
        """Return the label to display: `label`, unless it is a name that must be masked."""
        return mask_label(self.masked_names, name, label)

    def find_public_label(self, name: Hashable, label: str) -> str | None:
        """Return `mask_label` of a feature or a column; None if the model does not use it."""
        return None if self.find_used_feature(name) is None else self.mask_label(name, label)

    def is_identifier(self, column_index: int) -> bool:
        return get_identifier_detector(self.analysis.context).is_identifier(column_index)

    def find_public_columns(self, feature_index: int) -> list[int]:
        """Return the indices of a feature's columns whose values may be shown."""
        context = self.analysis.context
        columns = context.features.get_columns(feature_index)
        used = np.intersect1d(columns, context.model.get_used_columns())
        return list(filter(self._is_public, used[:MAX_GROUP_COLUMNS].tolist()))

    def find_used_feature(self, name: Hashable) -> int | None:
        """Return the feature index for a feature's or a column's name; None if it is unused."""
        features, columns = self.analysis.context.features, self.analysis.context.reference.names
        if name in features.names:
            index = features.names.index(name)
        elif name in columns and self._is_used(columns.index(name)):
            index = int(features.column_to_feature[columns.index(name)])
        else:
            return None
        return index if self.contributes[index] else None

    def redact_finding(self, finding: Finding, trust_text: bool) -> Finding:
        """Return the finding with private parameters redacted, and its message rendered again.

        The message and the figure are withheld if they describe private values. Without
        `trust_text` the message may hold untyped names and values, so it is searched for them.
        """
        described, references = [] if finding.template else list(finding.features), []
        for parameter in iter_parameters(finding.parameters):
            if isinstance(parameter, DataValue):
                described.append(parameter.column)
            elif isinstance(parameter, FeatureReference):
                described += [parameter.name] * parameter.describes_values
                references.append(parameter.name)
        references = [name for name in references if self.find_used_feature(name) is None]
        unused = [name for name in finding.features if self.find_used_feature(name) is None]
        features = tuple(self.masked_names.get(n, n) for n in finding.features if n not in unused)
        finding = replace(finding, features=features)
        is_repeated = len(set(references)) < len(references)  # a placeholder cannot refer back
        if is_repeated or not all(map(self._is_describable, described)):
            return _withhold_finding(finding, _PRIVATE_COLUMN)
        if finding.template:
            redact = partial(self.redact_parameter, unused_names=unused + references)
            parameters = map_parameters(redact, finding.parameters)
            redacted = {key: None for key, v in parameters.items() if isinstance(v, Redacted)}
            details = {**finding.details, **redacted}
            finding = finding.with_message(finding.template, parameters, details=details)
        if not trust_text and self._has_private_text(finding.message):
            return _withhold_finding(finding, _PRIVATE_TEXT)
        return finding

    def redact_parameter(self, parameter: Any, unused_names: Sequence[Hashable] = ()) -> Any:
        """Return a placeholder for a private parameter, and any other as it is."""
        if isinstance(parameter, FeatureReference):
            name = parameter.name
            if name in unused_names:
                return Redacted("another" if unused_names.index(name) else "an unused column")
            label = self.mask_label(name, parameter.text)
            return replace(parameter, text=label, name=self.masked_names.get(name, name))
        if isinstance(parameter, ErrorText):
            return Redacted(f"{parameter.summary} Run the audit to read the error.")
        if isinstance(parameter, DataValue):
            column_index = self.analysis.context.reference.names.index(parameter.column)
            return self._redact_value(column_index, parameter.value) or parameter
        return parameter

    def _redact_value(self, column_index: int, value: Any) -> Redacted | None:
        """Return a placeholder for a level, minimum or maximum that too few rows have."""
        column = self.analysis.context.reference.get_column(column_index)
        if pd.isna(value) is True:
            return None
        if column.kind == "category":
            has_value = value in column.levels and column.values == column.levels.index(value)
            return None if np.sum(has_value) >= MIN_GROUP_ROWS else Redacted("a rare value")
        if isinstance(value, str):  # it cannot be compared with the column's numbers or dates
            return Redacted("a value")
        sampled = self.analysis.sampled  # the rows that the audit's curves use
        values = sampled.context.reference.get_column(column_index).values
        values = values[sampled.get_valid_mask(column_index)]
        if column.kind == "date":
            value = pd.Timestamp(value).tz_localize(None).to_datetime64()
        value = column.to_number(value)
        for extreme, compare in ("lowest", np.less), ("highest", np.greater):
            if not compare(values, value).any() and np.sum(values == value) < MIN_GROUP_ROWS:
                return Redacted(f"its {extreme} value")
        return None

    def _has_private_text(self, text: str) -> bool:
        """Return whether `text` has a private column's name, a private value or an index label."""
        context, features = self.analysis.context, self.analysis.context.features
        spellings = [(name, str(name)) for name in (*context.reference.names, *features.names)]
        spellings += [*zip(features.names, features.labels, strict=True)]
        tokens, numbers = _normalize_text(text), _parse_numbers(text)
        for name, label in (*spellings, *features.grouped_labels.items()):
            if _normalize_text(label) in tokens and self.find_public_label(name, label) != label:
                return True
        for table in (context.reference, *(context.holdout or ())[:1]):
            levels = [table.index.unique(level) for level in range(table.index.nlevels)]
            if not isinstance(table.index, pd.RangeIndex) and _find_quoted(chain(*levels), text):
                return True
            for index in range(0 if table.is_sparse else len(table.names)):
                column = table.get_column(index)
                values = _find_quoted(column.levels, text)
                if column.kind == "number":
                    values += [number for number in numbers if number in column.values]
                if any(not self._is_public(index) or self._redact_value(index, v) for v in values):
                    return True
        return False

    def _is_describable(self, name: Hashable) -> bool:
        """Return whether a message may describe the values of a column, or of a group."""
        if name in (columns := self.analysis.context.reference.names):
            return self._is_public(columns.index(name))
        return self.find_used_feature(name) is not None

    def _is_public(self, column_index: int) -> bool:
        return self._is_used(column_index) and not self.is_identifier(column_index)

    def _is_used(self, column_index: int) -> bool:
        """Return whether the column itself changes predictions, and not only its group."""
        context, features = self.analysis.context, self.analysis.context.features
        index = features.column_to_feature[column_index]
        if not self.contributes[index] or column_index not in context.model.get_used_columns():
            return False
        return len(features.get_columns(index)) == 1 or affects_predictions(context, column_index)


def _withhold_finding(finding: Finding, reason: str) -> Finding:
    return finding.with_message(_WITHHELD.format(reason), {}, figure=None)


def _normalize_text(text: str) -> str:
    """Return the tokens of `text` between single spaces, so that `in` matches whole tokens."""
    letters = "".join(letter if letter.isalnum() or letter == "_" else " " for letter in text)
    return f" {' '.join(letters.split())} "


def _parse_numbers(text: str) -> list[float]:
    """Return the numbers in `text` that have at least `MIN_SEARCHED_LENGTH` digits."""
    digits = "".join(c if c.isdecimal() or c == "." else " " for c in text if c != ",")
    tokens = [t for t in digits.split() if sum(map(str.isdecimal, t)) >= MIN_SEARCHED_LENGTH]
    numbers = pd.to_numeric([token.strip(".") for token in tokens], errors="coerce")
    return [float(number) for number in numbers]


def _find_quoted(values: Iterable[Any], text: str) -> list[Any]:
    """Return the values of at least `MIN_SEARCHED_LENGTH` characters that occur in `text`."""
    return [v for v in values if len(str(v)) >= MIN_SEARCHED_LENGTH and str(v) in text]
