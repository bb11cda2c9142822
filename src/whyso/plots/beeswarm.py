"""A beeswarm plot of every row's contribution from each feature."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from whyso.data.arrays import Floats
from whyso.data.table import Column
from whyso.plots import canvas, points
from whyso.text.layout import wrap_text


def draw_beeswarm(
    labels: Sequence[str],
    values: Floats,
    columns: Sequence[Column | None],
    unit: str,
    *,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a swarm of `values` (rows × labels) for each label, coloured by its column's ranks."""
    ranks = np.column_stack([_normalize_ranks(column, len(values)) for column in columns])
    is_unranked = np.isnan(ranks)
    if is_unranked.any() and not is_unranked.all():
        notes = ["Grey: a category, a group, or a missing or special value.", *notes]
    ax = canvas.prepare_rows(ax, [wrap_text(label) for label in labels], 0.3 + 0.15 * len(notes))
    ax.axvline(0, **canvas.BASELINE_STYLE)
    value_range = float(np.ptp(values))
    offsets = [points.compute_swarm_offsets(feature, value_range) for feature in values.T]
    y = np.column_stack(offsets) + np.arange(len(offsets))
    points.draw_points(ax, values.ravel(), y.ravel(), points.COLORMAP(ranks.ravel()))
    if not is_unranked.all():
        axis = canvas.add_colorbar(ax, ScalarMappable(cmap=points.COLORMAP), "Feature's value")
        axis.set_ticks([0, 1], ["low", "high"])
        axis.labelpad = -12
    return canvas.finalize_rows(ax, f"Contribution to {unit}", notes)


def _normalize_ranks(column: Column | None, row_count: int) -> Floats:
    """Return ranks from 0 for the lowest value to 1 for the highest; NaN for unordered values."""
    if column is None or (column.kind == "category" and column.levels != (False, True)):
        return np.full(row_count, np.nan)
    ranks = pd.Series(column.values).mask(column.missing_mask).rank()
    rank_range = ranks.max() - ranks.min()
    return np.asarray((ranks - ranks.min()) / rank_range if rank_range else ranks * 0 + 0.5)
