"""`Explainer.detect_drift`: drift in new rows, with its report."""

from __future__ import annotations

from collections.abc import Hashable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from whyso.data.arguments import resolve_top_count, validate_choice
from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.data.table import Table
from whyso.data.validation import validate_target, validate_weights, wrap_rows
from whyso.models.building import validate_rows
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.monitoring.accumulator import DriftAccumulator
from whyso.monitoring.compute import create_result
from whyso.monitoring.disclosure import Disclosure
from whyso.monitoring.result import DriftResult
from whyso.report.privacy import PrivacyFilter
from whyso.text.format import suggest_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Drift(DriftResult):
    """The result of `Explainer.detect_drift`. `values.sum(axis=0)` equals `score_shift`.

    With periods, `findings` and `status` judge each period alone, and every other field pools all
    the rows. docs/monitoring.md lists the columns of each table.

    Attributes:
        findings: `Finding` objects: failures first, and features in descending order of effect.
        status: The most severe status of any finding.
        raised: The failures and warnings.
        features: The names of the features.
        feature_psi: Each feature's population stability index; for a group, its columns' largest.
        effects: How far each feature's Shapley values moved, in standard deviations of the score.
        score_psi: The PSI of the score.
        chance_psi: The mean `score_psi` that chance alone gives.
        score_shift: The mean score of the new rows, minus `reference_score`.
        values: Each feature's part of `score_shift`: the difference in its mean Shapley value.
        stderr: The error of `values` from sampling rows or coalitions; None if they are exact.
        chance_stderr, score_shift_stderr: The standard errors of `values` and `score_shift` as
            differences between two populations, of which the rows are samples.
        reference_score, score_std: The mean and standard deviation of the reference's scores.
        row_count, reference_rows: The numbers of new rows and of reference rows.
        scored_rows, explained_rows: The new rows that the model accepts, and that were explained.
        bins, score_bins: The fractions of both sets of rows in each bin of a column, or the score.
        rule, decline_rate, reference_decline_rate: The decline rule, and the fractions declined.
        reasons: The fraction of declined rows that cite each feature among their four reasons.
        outcome_rows: The number of scored rows whose outcome is known.
        performance: Each metric with its 95% interval, beside that of the holdout or of `data`.
        calibration, bands: Predicted against observed, for all rows and in each score band.
        by_period: A `Drift` for each period, from first to last; empty without `period`.
        exact, unit, units, outputs, note: As in `OutputResult`.
    """

    def plot(
        self,
        ax: Axes | None = None,
        *,
        kind: Literal["shift", "score", "periods"] = "shift",
        feature: Hashable | None = None,
        output: Hashable | None = None,
        top: int | None = None,
    ) -> Axes:
        """Draw the shift in mean score by feature, a distribution, or the shift in each period.

        Args:
            ax: The axes to draw on; by default, those of a new figure outside pyplot.
            kind: "shift", "score" for the score's deciles, or "periods".
            feature: A feature or a column, whose bins to draw in place of `kind`.
            output: The class or target to draw; by default, the one with the largest PSI.
            top: The number of features or bins to show.

        Returns:
            The matplotlib axes.

        Example:
            >>> drift = ex.detect_drift(X[:500])
            >>> shift_ax, age_ax = drift.plot(), drift.plot(feature="age")
        """
        from whyso.monitoring import plotting

        validate_choice("kind", kind, ("shift", "score", "periods"))
        if feature is not None:
            bins = plotting.select_bins(self, feature)
            return plotting.plot_bins(bins, resolve_top_count(top, plotting.MAX_BINS), ax)
        result, notes = self._select_for_plot(output, self.find_main_output())
        if kind == "score":
            return plotting.plot_scores(result, notes, ax)
        if kind == "periods":
            return plotting.plot_period_shifts(result, notes, ax)
        return plotting.plot_shift(result, resolve_top_count(top, plotting.MAX_FEATURES), notes, ax)

    def report(self, path: str | PathLike[str], *, title: str | None = None) -> Path:
        """Write the findings, charts and tables as one offline HTML page, and return its path.

        A name that ends in ".json" gets versioned JSON, and one in ".xlsx" a workbook.
        """
        from whyso.report.drift_page import write_drift

        return write_drift(self, path, title)


def detect_drift(
    context: Context, rows: Any, target: Any, period: Any, weights: Any, **options: Any
) -> Drift:
    """Return the drift of `rows`; see `Explainer.detect_drift`."""
    table = wrap_rows(rows, "rows")
    targets = None if target is None else _read_columns(table, target, "target")
    periods = None if period is None else _read_columns(table, period, "period")
    if periods is not None and periods.shape[1] != 1:
        raise ValueError(f"`period` has {periods.shape[1]:,} columns. Pass one value for each row.")
    extra_names = {name for name in (target, period, weights) if _is_column_name(name)}
    if (
        extra_names := extra_names - set(context.reference.names)
    ) and not context.reference.has_names:
        kept = [j for j, name in enumerate(table.names) if name not in extra_names]
        rows = table.select(kept).to_pandas()  # the others are matched by position
    aligned = validate_rows(rows, context)
    if _is_column_name(weights):
        weights = _read_columns(table, weights, "weights").iloc[:, 0].to_numpy()
    weights = None if weights is None else validate_weights(weights, table)
    accumulator = DriftAccumulator(context, has_weights=weights is not None, **options)
    accumulator.add_rows(aligned, targets, None if periods is None else periods.iloc[:, 0], weights)
    return create_drift(accumulator)


def create_drift(accumulator: DriftAccumulator) -> Drift:
    """Return the result for the rows that `accumulator` holds."""
    analysis = accumulator.baseline.analysis

    def create_disclosure() -> Disclosure:
        privacy = PrivacyFilter(analysis)
        features = np.flatnonzero(privacy.contributes).tolist()
        public = frozenset(j for index in features for j in privacy.find_public_columns(index))
        return Disclosure(privacy.masked_names, public, MIN_GROUP_ROWS)

    key = CacheKey("drift disclosure", (analysis.max_rows,))
    return create_result(accumulator, analysis.context.get_cached(key, create_disclosure), Drift)


def _is_column_name(value: Any) -> bool:
    return isinstance(value, str | int)


def _read_columns(table: Table, values: Any, argument: str) -> pd.DataFrame:
    """Return `values` as a frame, or the column of `table` that it names."""
    if not _is_column_name(values):
        return validate_target(values, table, argument)
    name: Hashable = values
    if name not in table.names:
        raise ValueError(
            f"`{argument}` is {name!r}, which is not a column of `rows`. "
            + suggest_name(name, table.names)
        )
    return table.select([table.names.index(name)]).to_pandas().reset_index(drop=True)
