"""The result of the truth test."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whyso.data.arguments import resolve_top_count
from whyso.data.arrays import Bools, Floats, Ints
from whyso.results.result import MAX_SUMMARY_ROWS, Result, Summary
from whyso.results.selection import format_omission_notes
from whyso.stats.agreement import compute_rank_correlation
from whyso.text.format import format_count, format_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class TruthTest(Result):
    """How well refitted clones of an estimator recover synthetic effects.

    Attributes:
        features: The features' names.
        labels: Their display names.
        planted: The true Shapley values (repeats × explained rows × features).
        found: The clones' Shapley values, rescaled to the units of `planted` by one factor for
            each repeat.
        shares: Each feature's fraction of the importance in the user's model.
        rows: The number of rows that each clone was fitted on.
        reference_rows: The number of reference rows for the Shapley values.
        exact: Whether the clones' Shapley values are exact.
        unit: The unit of `values`.
        tested: For each feature, whether it was given an effect.
        values: Each feature's recovery; 1 is perfect.
        stderr: The standard errors of `values`.
        false_credit: Each feature's attribution when it had no effect.
        spearman: The mean rank correlation of `found` and `planted` within a row.
    """

    features: tuple[Hashable, ...]
    labels: tuple[str, ...]
    planted: Floats
    found: Floats
    shares: Floats
    rows: int
    reference_rows: int
    exact: bool
    unit: str = "share of the planted effect recovered"

    @property
    def tested(self) -> Bools:
        return np.asarray(self.planted.any(axis=(0, 1)))

    @property
    def values(self) -> Floats:
        """Each feature's recovery: 1 − squared error / squared true value. NaN if untested."""
        errors, totals = self._sum_squares()
        return np.asarray(1 - errors.sum(axis=0) / totals)

    @property
    def stderr(self) -> Floats | None:
        """From the variation between repeats, which includes their designs. None for one repeat."""
        (errors, totals), repeats = self._sum_squares(), len(self.planted)
        return None if repeats < 2 else np.sqrt(repeats) * errors.std(axis=0, ddof=1) / totals

    @property
    def false_credit(self) -> Floats:
        """Each feature's mean |value| when it had no effect, relative to a typical true one."""
        is_inactive = ~self.planted.any(axis=1)
        typical = np.abs(self.planted).mean(axis=1)[~is_inactive].mean()
        credit = (np.abs(self.found).mean(axis=1) * is_inactive).sum(axis=0)
        inactive_counts = is_inactive.sum(axis=0)
        return np.asarray(credit / np.where(inactive_counts, inactive_counts, np.nan) / typical)

    @property
    def spearman(self) -> float:
        """The mean over rows of the rank correlation between the tested features' values."""
        estimated, true = self.found[..., self.tested], self.planted[..., self.tested]
        return float(compute_rank_correlation(estimated, true, tie=0.0).mean())

    def to_frame(self) -> pd.DataFrame:
        """Return each feature's recovery, its standard error, false credit and importance."""
        columns = {
            "recovery": self.values,
            "stderr": np.nan if self.stderr is None else self.stderr,
            "false_credit": self.false_credit,
            "importance_share": self.shares,
        }
        return pd.DataFrame(columns, pd.Index(self.features, name="feature", tupleize_cols=False))

    def plot(self, ax: Axes | None = None, *, top: int | None = None) -> Axes:
        """Draw a bar for each of the `top` features with the lowest recovery; return the axes."""
        from whyso.plots.bars import draw_estimates

        order = self.rank_by_recovery()
        shown = order[: resolve_top_count(top, len(order))]
        omitted = format_omission_notes(len(shown), len(order), "tested feature")
        notes = [self._describe_design(), *omitted]
        values, stderr = self.values[shown], None if self.stderr is None else self.stderr[shown]
        labels, axis_label = [self.labels[j] for j in shown], self.unit.capitalize()
        return draw_estimates(labels, values, stderr, None, axis_label, notes=notes, ax=ax)

    def rank_by_recovery(self) -> Ints:
        """Return the indices of the tested features, by ascending recovery."""
        return np.argsort(self.values, kind="stable")[: self.tested.sum()]

    def _sum_squares(self) -> tuple[Floats, Floats]:
        """Return sums of squared errors (repeats × features), and of true values (features)."""
        totals = np.where(self.tested, np.square(self.planted).sum(axis=(0, 1)), np.nan)
        return np.square(self.found - self.planted).sum(axis=1), totals

    def _describe_design(self) -> str:
        return (
            f"Effects planted in {self.tested.sum():,} of "
            f"{format_count(len(self.features), 'feature')}; "
            f"{format_count(len(self.planted), 'refit')} on {self.rows:,} rows."
        )

    def _build_summary(self) -> Summary:
        order, values, credit = self.rank_by_recovery(), self.values, self.false_credit
        table = [["feature", "recovery", "false credit"]]
        for j in order[:MAX_SUMMARY_ROWS]:
            credit_text = "–" if np.isnan(credit[j]) else format_percent(credit[j])
            table.append([self.labels[j], f"{values[j]:.2f}", credit_text])
        explained = (
            f"{'Exact' if self.exact else 'Sampled'} values of {self.planted.shape[1]:,} other "
            f"rows, against {self.reference_rows:,} reference rows."
        )
        omitted = max(len(order) - MAX_SUMMARY_ROWS, 0)
        facts = [self._describe_design(), explained]
        return Summary(f"Truth test: {self.unit}", facts, table, omitted)
