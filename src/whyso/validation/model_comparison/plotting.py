"""The plots of a comparison of two models. They show only features that a model uses."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from whyso.data.arguments import resolve_top_count
from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.plots.bars import draw_bars, draw_dumbbells
from whyso.plots.canvas import draw_message
from whyso.plots.comparison import draw_intervals, draw_transitions
from whyso.results.selection import format_omission_notes
from whyso.text.format import format_rate
from whyso.text.prose import capitalize_first
from whyso.validation.model_comparison import summary
from whyso.validation.model_comparison.pairing import ROLES
from whyso.validation.model_comparison.result import ModelComparisonResult

DEFAULT_TOP = 10
CELL_LABELS = ("Approved by both", "Newly declined", "Newly approved", "Declined by both")


def _require_field(result: ModelComparisonResult, name: str, requirement: str) -> Any:
    if (value := getattr(result, name)) is None:
        raise ValueError(f"This plot needs `{name}`, which is None. It requires {requirement}.")
    return value


def plot_causes(result: ModelComparisonResult, ax: Axes | None, top: int | None) -> Axes:
    """Draw each feature's mean absolute part in the difference in score, and return the axes."""
    causes = _require_field(result, "causes", "shared rows, and scores with a common unit")
    causes = causes[causes["share"] > 0]
    if not len(causes):
        return draw_message("No feature contributes to a difference in score.", ax=ax)
    assert result.score_difference is not None
    shown = summary.mask_features(result, causes[: resolve_top_count(top, DEFAULT_TOP)])
    notes = format_omission_notes(len(shown), len(causes))
    labels, values = shown["label"].tolist(), shown["mean_absolute"].to_numpy()
    axis_label = f"Mean absolute {result.score_difference.unit}"
    return draw_bars(labels, values, axis_label, notes=notes, ax=ax)


def plot_swap_set(result: ModelComparisonResult, ax: Axes | None, top: int | None) -> Axes:
    """Draw the outcome rate for each pair of decisions, or else its share, and return the axes."""
    cells = _require_field(result, "swap_set", "`adverse`, `cutoff` and shared rows")
    counts = cells["row_count"]
    labels = [f"{label}\n{count:,} rows" for label, count in zip(CELL_LABELS, counts, strict=True)]
    if result.outcome_kind is None:
        texts = list(map(format_rate, cells["share"]))
        shares = cells["share"].to_numpy()
        return draw_intervals(labels, shares, None, texts, "Share of rows", as_percent=True, ax=ax)
    is_shown = (cells["outcome_count"] >= MIN_GROUP_ROWS).to_numpy()
    rates, *interval = np.where(is_shown, cells[["outcome_rate", "low", "high"]].T, np.nan)
    return draw_intervals(
        labels,
        rates,
        np.array(interval),
        [summary.format_outcome(result, rate) for rate in rates],
        capitalize_first(summary.get_outcome_noun(result)),
        as_percent=result.outcome_kind == "rate",
        notes=["Whiskers are 95% intervals."],
        ax=ax,
    )


def plot_migration(result: ModelComparisonResult, ax: Axes | None, top: int | None) -> Axes:
    """Draw where the rows of each of the champion's bands go, and return the axes."""
    cells = _require_field(result, "migration", "shared rows, and an output that both explain")
    shares = cells["share"].to_numpy().reshape(cells["champion_band"].max(), -1)
    fractions = shares / shares.sum(axis=1, keepdims=True)
    notes = ["Percent of the champion’s band.", "Band 1 has the lowest predictions."]
    return draw_transitions(fractions, "Champion’s band", "Challenger’s band", notes=notes, ax=ax)


def plot_reasons(result: ModelComparisonResult, ax: Axes | None, top: int | None) -> Axes:
    """Draw how often each model gives each reason, and return the axes."""
    table = _require_field(result, "reason_frequencies", "`adverse`, `cutoff` and shared rows")
    if not len(table):
        return draw_message("Neither model declines an explained row.", ax=ax)
    return _plot_shares(summary.mask_features(result, table), "Share of declines", ax, top)


def plot_importance(result: ModelComparisonResult, ax: Axes | None, top: int | None) -> Axes:
    """Draw each used feature's share of importance in both models, and return the axes."""
    if not len(table := summary.tabulate_importance(result)):
        return draw_message("Neither model uses any feature.", ax=ax)
    return _plot_shares(table, "Share of all importance", ax, top)


def _plot_shares(table: pd.DataFrame, axis_label: str, ax: Axes | None, top: int | None) -> Axes:
    shown = table[: resolve_top_count(top, DEFAULT_TOP)]
    fractions, notes = (
        shown[list(ROLES)].to_numpy().T,
        format_omission_notes(len(shown), len(table)),
    )
    labels = shown["label"].tolist()
    ax = draw_dumbbells(labels, np.nan_to_num(fractions), ROLES, axis_label, notes=notes, ax=ax)
    ax.tick_params(axis="y", pad=8)  # clears a marker at 0
    return ax


PLOTS = {
    "causes": plot_causes,
    "swap_set": plot_swap_set,
    "migration": plot_migration,
    "reasons": plot_reasons,
}
