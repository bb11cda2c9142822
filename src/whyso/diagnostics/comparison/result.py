"""The result of comparing two explanations."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whyso.data.arguments import resolve_top_count
from whyso.data.arrays import Floats
from whyso.results.importance import MAX_BARS
from whyso.results.result import Result, Summary
from whyso.results.selection import format_omission_notes
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_list, format_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AGREEMENT_METRICS = (
    "top_overlap",
    "rank_agreement",
    "sign_agreement",
    "rank_correlation",
    "cosine",
)


@dataclass(frozen=True, eq=False, repr=False)
class Agreement(Result):
    """The base of `Comparison` and `ModelComparison`. Each metric is 1 for full agreement.

    Attributes:
        names: The two explanations' names.
        features: The names of the features in either.
        labels: Their display names.
        shares: Each feature's fraction of the total importance (2 × features).
        directions: 1 if the output rises with the feature, −1 if it falls, else 0 (2 × features).
        top: The number of top features that the next three metrics compare.
        top_overlap: The fraction of the top features that both have.
        rank_agreement: The fraction of the top ranks that have the same feature in both.
        sign_agreement: The fraction of either's top features without opposite directions; NaN if
            either result has no directions.
        rank_correlation: Spearman's correlation of the importances, ignoring near-ties.
        cosine: The cosine similarity of the importances.
        moved: The features that are certainly in one top, and certainly not in the other.
        reversed: The features that have opposite directions.
        notes: Sentences on differences in units, features and sampling.
    """

    names: tuple[str, str]
    features: list[Hashable]
    labels: tuple[str, ...]
    shares: Floats
    directions: Floats
    top: int
    top_overlap: float
    rank_agreement: float
    sign_agreement: float
    rank_correlation: float
    cosine: float
    moved: tuple[Hashable, ...]
    reversed: tuple[Hashable, ...]
    notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """Return each feature's share, rank and direction in each explanation."""
        ranks = 1 + rank_descending(self.shares).argsort(axis=1)
        parts = {"share": self.shares, "rank": ranks, "direction": self.directions.astype(int)}
        columns = {
            (quantity, name): values
            for quantity, both in parts.items()
            for name, values in zip(self.names, both, strict=True)
        }
        return pd.DataFrame(columns, pd.Index(self.features, name="feature", tupleize_cols=False))

    def plot(self, ax: Axes | None = None, *, top: int | None = None) -> Axes:
        """Draw both shares of importance for the `top` features, and return the axes."""
        from whyso.plots.bars import draw_dumbbells

        order = rank_descending(self.shares.max(axis=0))
        shown = order[: resolve_top_count(top, MAX_BARS)]
        labels = [self.labels[j] for j in shown]
        notes = format_omission_notes(len(shown), len(order))
        shares, axis_label = self.shares[:, shown], "Share of all importance"
        return draw_dumbbells(labels, shares, self.names, axis_label, notes=notes, ax=ax)

    def describe_agreement(self) -> list[str]:
        """Return sentences on the top features, and on those that moved or reversed."""
        facts = [f"They share {format_percent(self.top_overlap)} of their top {self.top} features."]
        facts += [f"In only one's top: {format_list(self.moved)}."] if self.moved else []
        facts += [f"Opposite in direction: {format_list(self.reversed)}."] if self.reversed else []
        return facts


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Agreement):
    """The agreement between two explanations.

    Attributes:
        by_row: The five metrics for each row; None unless both explain the same rows.
        names, features, labels, shares, directions, top, moved, reversed, notes: As in `Agreement`.
        top_overlap, rank_agreement, sign_agreement, rank_correlation, cosine: As in `Agreement`.
    """

    by_row: pd.DataFrame | None

    def _build_summary(self) -> Summary:
        table = [["measure", "overall"]]
        table += [[name, _format_agreement(getattr(self, name))] for name in AGREEMENT_METRICS]
        if self.by_row is not None:
            means = ["mean over rows", *map(_format_agreement, self.by_row.mean())]
            table = [[*line, mean] for line, mean in zip(table, means, strict=True)]
        title = f"Comparison of {self.names[0]} with {self.names[1]}"
        return Summary(title, [*self.describe_agreement(), *self.notes], table, 0)


def _format_agreement(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:.2f}"
