"""The result of finding the reasons for declines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whyso.data.arguments import resolve_top_count
from whyso.data.arrays import Bools, Floats, Ints, sum_by_group
from whyso.data.cells import take_labels, take_row_labels
from whyso.decisions.policy import REFERENCES
from whyso.decisions.reasons.texts import STATES, Descriptions
from whyso.results.result import MAX_SUMMARY_ROWS, FeatureEstimate, Summary, format_black_box_facts
from whyso.results.selection import format_omission_notes, resolve_row_index
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_count, format_number, format_percent, join_words

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULT_TOP = 12


@dataclass(frozen=True, eq=False, repr=False)
class Reasons(FeatureEstimate):
    """The principal reasons for each declined row. `to_frame` has a row for each reason.

    A declined row that has no reason has one placeholder entry, with rank 0.

    Attributes:
        index: The labels of the rows that were passed.
        declined: For each row, whether it is declined.
        prediction: For each row, the adverse outcome's probability, or a regression's prediction.
        features: The features' names.
        positions: For each reason, the index of its row among those passed.
        ranks: For each reason, its rank in its row, from 1.
        feature_indices: For each reason, its index in `features`; −1 for a placeholder.
        contributions: For each reason, its Shapley value towards the decline, which is positive.
        stderr: The standard errors of `contributions`; None if `exact`.
        stability: For each reason, the fraction of resamples that keep it; NaN without resamples.
        tied: For each reason, whether its rank ties with another feature's.
        protected: For each reason, whether its feature is protected.
        fallback: For each reason, whether "near_cutoff" replaced "all", which gave no reason.
        descriptions: Each reason's state, text and value.
        against: The requested reference, "all" or "near_cutoff".
        near: The fraction of approved reference rows that count as near the cutoff.
        has_approved: False if a fallback was needed and every reference row is declined.
        rule: The clause that completes "Declined when".
        unit: The unit of the contributions.
        note: Why the model was explained as a black box, if it was.
        total_contribution: For each declined row, the sum of all its contributions. This and the
            next two are None in a result that was stored without them.
        skipped_contribution: For each row, the sum for features skipped for having the best value.
        skipped_features: Those features' indices (rows × skipped), padded with −1.
        code_names: The policy's codes. This and `code_indices` are None without a policy.
        code_indices: For each reason, its index in `code_names`; −1 for a placeholder.
        score: For each row, its score in points. This and `points_per_unit` are None unless the
            policy has `pdo`.
        points_per_unit: The points that one unit of contribution costs; NaN unless the log-odds
            are linear in the model's score.
    """

    index: pd.Index
    declined: Bools
    prediction: Floats
    positions: Ints
    ranks: Ints
    feature_indices: Ints
    contributions: Floats
    stability: Floats
    tied: Bools
    protected: Bools
    fallback: Bools
    descriptions: Descriptions
    against: str
    near: float
    has_approved: bool
    rule: str
    unit: str
    note: str | None
    total_contribution: Floats | None = None
    skipped_contribution: Floats | None = None
    skipped_features: Ints | None = None
    code_names: tuple[str, ...] | None = None
    code_indices: Ints | None = None
    score: Floats | None = None
    points_per_unit: float | None = None

    def __len__(self) -> int:
        return len(self.positions)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each reason. `position` is the index among the rows that were passed."""
        descriptions = self.descriptions
        is_near = self.fallback | (self.against == "near_cutoff")
        features = take_labels(self.feature_groups.names, self.feature_indices.clip(0))
        if not self.ranks.all():
            features = pd.Series(features, dtype="Int64" if features.dtype.kind == "i" else None)
            features = features.mask(self.ranks == 0)
        columns = {
            "row": take_row_labels(self.index, self.positions),
            "rank": self.ranks.astype(np.int64),
            "feature": features,
            "value": descriptions.values.to_pandas(),
            "contribution": self.contributions.copy(),
            "stability": self.stability.copy(),
            "text": take_labels(descriptions.texts, descriptions.text_indices),
            "state": take_labels(STATES, descriptions.states),
            "stderr": np.zeros(len(self)) if self.stderr is None else self.stderr.copy(),
            "tied": self.tied.copy(),
            "protected": self.protected.copy(),
            "against": take_labels(REFERENCES, is_near.astype(np.int8)),
            "fallback": self.fallback.copy(),
            "prediction": self.prediction[self.positions],
            "position": self.positions.astype(np.int64),
        }
        columns |= self._create_sum_columns() | self._create_policy_columns()
        # Series would be aligned on their indices, which takes most of the time for one row.
        arrays = {k: v.array if isinstance(v, pd.Series) else v for k, v in columns.items()}
        return pd.DataFrame(arrays, copy=False)

    def _create_policy_columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        if self.code_names is not None and self.code_indices is not None:
            codes = take_labels(self.code_names, self.code_indices.clip(0))
            columns["code"] = codes if self.ranks.all() else pd.Series(codes).mask(self.ranks == 0)
        if self.score is not None and self.points_per_unit is not None:
            columns["points"] = self.points_per_unit * self.contributions
            columns["score"] = self.score[self.positions]
        return columns

    def get_code(self, reason_index: int) -> str | None:
        """Return a reason's code; None without a policy, or if the code is the feature's name."""
        feature = self.feature_indices[reason_index]
        if self.code_names is None or self.code_indices is None or feature < 0:
            return None
        code = self.code_names[self.code_indices[reason_index]]
        return None if code == str(self.feature_groups.names[feature]) else code

    def _create_sum_columns(self) -> dict[str, Any]:
        """Return the columns by which each row's contributions add up to its total."""
        total, skipped = self.total_contribution, self.skipped_contribution
        if total is None or skipped is None or self.skipped_features is None:
            return {}
        listed = sum_by_group(self.positions, self.contributions, len(total))
        other = total - skipped - np.where(np.isnan(listed), 0.0, listed)
        texts, text_indices = [""], np.zeros(len(total), np.int32)
        if len(rows := np.flatnonzero(skipped)):
            features = pd.DataFrame(self.skipped_features[rows])
            text_indices[rows] = features.groupby(list(features), sort=False).ngroup() + 1
            for indices in features.drop_duplicates().to_numpy():
                texts.append(
                    ", ".join(str(self.feature_groups.names[j]) for j in indices if j >= 0)
                )
        return {
            "skipped": take_labels(texts, text_indices.take(self.positions)),
            "skipped_contribution": skipped.take(self.positions),
            "other_contribution": other.take(self.positions),
            "total_contribution": total.take(self.positions),
        }

    def get_skipped(self, row_index: int) -> list[int]:
        """Return the indices in `features` that a row's reasons skip for having the best value."""
        indices = [] if self.skipped_features is None else self.skipped_features[row_index].tolist()
        return [index for index in indices if index >= 0]

    def _format_skipped(self, row_index: int) -> list[str]:
        labels = [self.feature_groups.labels[index] for index in self.get_skipped(row_index)]
        if not labels or self.skipped_contribution is None:
            return []
        contribution = format_number(self.skipped_contribution[row_index])
        return [f"Skipped, already at the best value: {join_words(labels)} ({contribution})."]

    def plot(
        self, ax: Axes | None = None, *, row: int | None = None, top: int | None = None
    ) -> Axes:
        """Draw one row's reasons, or how often each feature is a reason, and return the axes.

        Args:
            ax: Axes to draw on.
            row: An index among the rows that were passed.
            top: The number of features to show for several rows.
        """
        from whyso.plots.bars import draw_bars, draw_stacked_bars
        from whyso.plots.canvas import draw_message

        notes = [f"Declined when {self.rule}.", self._describe_reference()]
        if row is not None or self.declined.sum() == 1:
            row_index = self.positions[0] if row is None else resolve_row_index(row, self.index)
            reasons = np.flatnonzero(self.positions == row_index)
            if not len(reasons):
                return draw_message("This row is approved, so it has no reasons.", notes[:1], ax)
            if not self.ranks[reasons[0]]:
                return draw_message(self.descriptions.get_text(reasons[0]), notes[:1], ax)
            notes[1] = self._describe_reference(bool(self.fallback[reasons[0]]))
            notes += self._describe_stability(reasons)
            notes += self._format_skipped(int(row_index))
            stderr = None if self.stderr is None else self.stderr[reasons]
            labels = [self._format_reason(k) for k in reasons.tolist()]
            values = self.contributions[reasons]
            axis = f"Adverse contribution, in {self.unit}"
            return draw_bars(labels, values, axis, stderr=stderr, notes=notes, ax=ax)
        if not self.ranks.any():
            text = self.descriptions.get_text(0) if len(self) else "No row is declined."
            return draw_message(text, notes[:1], ax)

        fractions, order = self._count_citations()
        shown = order[: resolve_top_count(top, DEFAULT_TOP)]
        notes += format_omission_notes(len(shown), len(order))
        axis = f"Share of the {self.declined.sum():,} declined rows"
        labels, series = [self._format_feature(j) for j in shown], ["First reason", "Later reason"]
        values = fractions[shown]
        return draw_stacked_bars(labels, values, series, axis, as_percent=True, notes=notes, ax=ax)

    def _count_citations(self) -> tuple[Floats, Ints]:
        """Return the fractions of declines that cite each feature first and later (features × 2).

        Also return the cited features' indices, the most frequent first.
        """
        slots = (2 * self.feature_indices + (self.ranks > 1))[self.ranks > 0]
        counts = np.bincount(slots, minlength=2 * len(self.feature_groups)).reshape(-1, 2)
        order = rank_descending(counts.sum(axis=1))
        return counts / max(int(self.declined.sum()), 1), order[counts[order].any(axis=1)]

    def _format_feature(self, feature: int) -> str:
        is_protected = self.protected[self.feature_indices == feature].any()
        return self.feature_groups.labels[feature] + (" (protected)" if is_protected else "")

    def _format_reason(self, reason: int) -> str:
        flags = {"protected": self.protected[reason], "tied": self.tied[reason]}
        suffix = "".join(f" ({name})" for name, is_set in flags.items() if is_set)
        prefix = "" if (code := self.get_code(reason)) is None else f"{code}: "
        return prefix + self.descriptions.get_text(reason) + suffix

    def _describe_reference(self, is_fallback: bool = False) -> str:
        if self.against == "all" and not is_fallback:
            return "Compared with all reference rows."
        rows = "approved rows" if self.has_approved else "reference rows (all declined)"
        text = f"Compared with the {format_percent(self.near)} of {rows} nearest the cutoff"
        return f"{text}, since nothing is worse than average." if is_fallback else f"{text}."

    def _describe_stability(self, reasons: Ints) -> list[str]:
        values = self.stability[reasons]
        if np.isnan(values).any():
            return []
        return [f"Stability: {', '.join(map(format_percent, values))}."]

    def _build_summary(self) -> Summary:
        declined = int(self.declined.sum())
        title = f"Reasons for {declined:,} declined of {format_count(len(self.index), 'row')}"
        facts = [f"Declined when {self.rule}.", self._describe_reference()]
        is_single_row = declined == 1 and self.ranks[0] > 0
        if is_single_row:
            facts[1] = self._describe_reference(bool(self.fallback[0]))
            facts += self._format_skipped(int(self.positions[0]))
        flags = {
            "Nothing worse than average, so compared near the cutoff": self.fallback,
            "A protected feature among the reasons": self.protected,
            "Reasons that tie": self.tied,
            "No reason found": self.ranks == 0,
        }
        if self.skipped_contribution is not None:
            is_skipping = self.skipped_contribution[self.positions] > 0
            flags["A feature skipped, already at its best value"] = is_skipping
        for text, is_set in flags.items() if not is_single_row else ():
            if row_count := len(np.unique(self.positions[is_set])):
                facts.append(f"{text}: {format_count(row_count, 'row')}.")
        facts += [] if self.exact else ["Contributions are sampled."]
        facts += format_black_box_facts(self.note)
        if not is_single_row:
            fractions, order = self._count_citations()
            table = [["feature", "a reason for", "the first for"]]
            for j in order[:MAX_SUMMARY_ROWS]:
                percentages = map(format_percent, (fractions[j].sum(), fractions[j, 0]))
                table.append([self._format_feature(j), *percentages])
            omitted = len(order) - len(table) + 1
            return Summary(title, facts, table if len(order) else [[""]], omitted)

        facts.append(f"Contributions are in {self.unit}.")
        if self.score is not None:
            facts.append(f"The score is {format_number(self.score[self.positions[0]], 4)} points.")
        table = [["reason", "value", "contribution", "stability"]]
        for k in range(min(len(self), MAX_SUMMARY_ROWS)):
            stability = "" if np.isnan(self.stability[k]) else format_percent(self.stability[k])
            value = self.descriptions.values.format_entry(k) or ""
            contribution = format_number(self.contributions[k])
            table.append([self._format_reason(k), value, contribution, stability])
        return Summary(title, facts, table, len(self) - len(table) + 1)
