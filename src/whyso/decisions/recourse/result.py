"""The result of a recourse search."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.cells import MixedValueColumn, take_labels, take_row_labels
from whyso.data.special_values import CodeLabels, SpecialValues, get_code_label
from whyso.data.table import Table
from whyso.results.result import MAX_SUMMARY_ROWS, Result, Summary
from whyso.results.selection import resolve_row_index
from whyso.text.format import format_count, format_number, format_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CAVEAT = "A better score need not mean a lower real risk."
SCOPE_TEXT = "among allowed values that occur in the data or were listed"
OPTIMAL_TEXT = f"The first suggestion is optimal {SCOPE_TEXT}."
UNPROVED_TEXT = "The first suggestion is the nearest found; a nearer one may exist."


@dataclass(frozen=True, eq=False, repr=False)
class Recourse(Result):
    """Suggested changes that would take each declined row across the cutoff.

    Attributes:
        index: The labels of the rows that were passed.
        declined: For each row, whether it is declined.
        prediction: For each row, the adverse outcome's probability, or a regression's prediction.
        found: For each row, whether it has a suggestion.
        optimal: For each row, whether no allowed, plausible change is nearer than its first
            suggestion.
        infeasible: For each row, whether it is declined, and no allowed, plausible change crosses.
        exhaustive: For each row, whether every nearer combination of changes was evaluated or
            ruled out.
        met_clash: For each row, whether changes that cross were rejected as implausible together.
        positions: For each suggestion, the index of its row among those passed.
        new_prediction: For each suggestion, the user's model's prediction after it.
        distances: For each suggestion, its distance from the original row.
        changed_columns: The changed columns' indices (suggestions × changes), padded with −1.
        before: The original row of each suggestion.
        after: The changed row of each suggestion, as `changed_rows` returns it.
        labels: The display names of the changeable columns, by index.
        holds_only_numbers: Whether all the reference's columns are numeric.
        max_changes: The maximum number of changes in a suggestion.
        cutoff: The cutoff of the decision.
        rule: The clause that completes "Declined when".
        unit: The unit of the predictions.
        is_probability: Whether the predictions are probabilities.
        special_values: The labels of the changeable columns' special values, by column index.
        fallback_reason: Why the branch and bound search was not used; None if it was.
    """

    index: pd.Index
    declined: Bools
    prediction: Floats
    exhaustive: Bools
    met_clash: Bools
    positions: Ints
    new_prediction: Floats
    distances: Floats
    changed_columns: Ints
    before: Table
    after: Table
    labels: Mapping[int, str]
    holds_only_numbers: bool
    max_changes: int
    cutoff: float
    rule: str
    unit: str
    is_probability: bool
    special_values: SpecialValues | None = None
    fallback_reason: str | None = None

    @property
    def found(self) -> Bools:
        """For each row, whether it has a suggestion."""
        return np.bincount(self.positions, minlength=len(self.index)) > 0

    @property
    def optimal(self) -> Bools:
        """For each row, whether its first suggestion is proved to be the nearest."""
        return self.exhaustive & self.found

    @property
    def infeasible(self) -> Bools:
        """For each row, whether it is declined, and proved to have no suggestion."""
        return self.exhaustive & self.declined & ~self.found

    def __len__(self) -> int:
        return len(self.positions)

    def changed_rows(self) -> Any:
        """Return each suggestion's row with its changes applied, as the model takes it."""
        return self.after.copy().to_native()

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each change of each suggestion, and for each unsolved declined row."""
        suggestions, slots = np.nonzero(self.changed_columns >= 0)
        columns, unsolved = self.changed_columns[suggestions, slots], self._find_unsolved()
        row_indices = np.append(self.positions[suggestions], unsolved)
        old, new = (MixedValueColumn(self.holds_only_numbers, len(row_indices)) for _ in range(2))
        for column in np.unique(columns).tolist():
            indices = np.flatnonzero(columns == column)
            for values, table in (old, self.before), (new, self.after):
                part = table.select([column]).take(suggestions[indices])
                values.set_values(indices, part.get_column(0), part.get_dtype(0))
        texts = [text for changes in self._format_changes(np.arange(len(self))) for text in changes]
        texts += [self._describe_failure(row) for row in unsolved[:, np.newaxis]]
        features = pd.Series(take_labels(self.before.names, columns))
        features = features.astype("Int64") if features.dtype.kind == "i" else features
        missing = np.full(len(unsolved), np.nan)
        numbers = np.pad(self._number_suggestions()[suggestions], (0, len(unsolved)))
        frame = {
            "row": take_row_labels(self.index, row_indices),
            "suggestion": numbers,
            "feature": features.reindex(range(len(row_indices))),
            "value": old.to_pandas(),
            "new_value": new.to_pandas(),
            "prediction": self.prediction[row_indices],
            "new_prediction": np.append(self.new_prediction[suggestions], missing),
            "distance": np.append(self.distances[suggestions], missing),
            "text": take_labels(texts, np.arange(len(texts))),
            "found": self.found[row_indices],
            "position": row_indices,
            "optimal": self.optimal[row_indices] & (numbers == 1),
            "infeasible": self.infeasible[row_indices],
        }
        return pd.DataFrame(frame).sort_values("position", kind="stable", ignore_index=True)

    def plot(self, ax: Axes | None = None, *, row: int | None = None) -> Axes:
        """Draw the prediction of `row`, by default the first declined, after each suggestion."""
        from whyso.plots.canvas import draw_message
        from whyso.plots.recourse import draw_suggestions

        rule = f"Declined when {self.rule}."
        if row is None and not self.declined.any():
            return draw_message("No row is declined.", [rule], ax)
        first_declined = int(self.declined.argmax())
        row_index = first_declined if row is None else resolve_row_index(row, self.index)
        if not self.declined[row_index]:
            return draw_message("This row is approved, so it needs no change.", [rule], ax)
        indices = np.flatnonzero(self.positions == row_index)
        notes = [rule, self._describe_failure(np.array([row_index]))]
        if len(indices):
            notes[1:] = [OPTIMAL_TEXT if self.optimal[row_index] else UNPROVED_TEXT, CAVEAT]
        if row is None and self.declined.sum() > 1:
            notes.append(f"The first of {self.declined.sum():,} declined rows; row= picks another.")
        predictions = np.append(self.prediction[row_index], self.new_prediction[indices])
        lines = [["As it is"], *self._format_changes(indices)]
        texts = list(map(self._format_prediction, predictions))
        axis = self.cutoff, self.unit, self.is_probability
        return draw_suggestions(lines, predictions, texts, *axis, notes=notes, ax=ax)

    def _number_suggestions(self) -> Ints:
        """Return each suggestion's rank among those of its row, from 1."""
        return np.arange(len(self)) - np.searchsorted(self.positions, self.positions) + 1

    def _find_unsolved(self) -> Ints:
        """Return the indices of the declined rows that have no suggestion."""
        return np.flatnonzero(self.declined & ~self.found)

    def _list_changes(self, suggestions: Ints) -> list[list[tuple[str, str, str]]]:
        """Return, for each suggestion, each change's label, old value and new value as text."""
        tables = self.before.take(suggestions), self.after.take(suggestions)
        changes: list[list[tuple[str, str, str]]] = [[] for _ in suggestions]
        columns = self.changed_columns[suggestions]
        for column, label in self.labels.items():
            old, new = (table.get_column(column) for table in tables)
            codes = (self.special_values or {}).get(column, {})
            for k in np.flatnonzero((columns == column).any(axis=1)).tolist():
                old_text = _format_precise(old.get_value(k), codes)
                changes[k].append((label, old_text, _format_precise(new.get_value(k), {})))
        return changes

    def _format_changes(self, suggestions: Ints) -> list[list[str]]:
        return [
            [f"{label} from {old} to {new}" for label, old, new in changes]
            for changes in self._list_changes(suggestions)
        ]

    def _format_prediction(self, prediction: float) -> str:
        """Return `prediction` with enough digits to distinguish it from the cutoff."""
        factor, suffix = (100, "%") if self.is_probability else (1, "")
        for digits in range(3, 18):
            text = format_number(factor * prediction, digits)
            if prediction == self.cutoff or text != format_number(factor * self.cutoff, digits):
                break
        return text + suffix

    def _describe_failure(self, row_indices: Ints) -> str:
        limit = format_count(self.max_changes, "change")
        text = (
            f"None found with up to {limit}, though not every combination was tried, nor any "
            "unlisted value that the data lacks."
        )
        if self.infeasible[row_indices].all():
            text = (
                f"None found, and proved infeasible {SCOPE_TEXT}: no plausible "
                f"combination of up to {limit} crosses the cutoff."
            )
        if self.met_clash[row_indices].any():
            text += " Some would cross, but with values that hardly ever go together."
        return text

    def _build_summary(self) -> Summary:
        declined, unsolved = int(self.declined.sum()), self._find_unsolved()
        title = f"Recourse for {declined:,} declined of {format_count(len(self.index), 'row')}"
        facts = [f"Declined when {self.rule}."]
        if len(unsolved):
            title += f": none found for {len(unsolved):,}"
        for mask in self.infeasible[unsolved], ~self.infeasible[unsolved]:
            if mask.any():
                row_count = format_count(int(mask.sum()), "row")
                facts.append(f"{row_count}: {self._describe_failure(unsolved[mask])}")
        for mask, text in (self.optimal, OPTIMAL_TEXT), (self.found & ~self.optimal, UNPROVED_TEXT):
            if mask.any():
                facts.append(f"{format_count(int(mask.sum()), 'row')}: {text}")
        if self.fallback_reason and not self.exhaustive.all():
            facts.append(f"No exact search was possible, because {self.fallback_reason}.")
        if not len(self):
            return Summary(title, facts, [[""]], 0)
        shown, numbers = np.arange(min(len(self), MAX_SUMMARY_ROWS)), self._number_suggestions()
        table = [["change", "from", "to", "row", "suggestion", "now", "after", "optimal"]]
        for k, (first, *others) in enumerate(self._list_changes(shown)):
            row_index = self.positions[k]
            predictions = self.prediction[row_index], self.new_prediction[k]
            texts = map(self._format_prediction, predictions)
            flag = "" if numbers[k] > 1 else "proved" if self.optimal[row_index] else "unproved"
            table.append([*first, str(self.index[row_index]), str(numbers[k]), *texts, flag])
            table += [[f"and {label}", old, new, *[""] * 5] for label, old, new in others]
        return Summary(title, [*facts, CAVEAT], table, len(self) - len(shown))


def _format_precise(value: Any, codes: CodeLabels) -> str:
    """Return `value` with seven digits, since a rounded value might not cross the cutoff."""
    if (label := get_code_label(value, codes)) is not None:
        return label
    has_decimals = isinstance(value, float) and not value.is_integer()
    return format_number(value, 7) if has_decimals else format_value(value)
