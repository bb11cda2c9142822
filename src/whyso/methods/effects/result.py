"""Partial dependence, ICE and ALE, as results."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from whyso.data.arguments import resolve_top_count
from whyso.data.arrays import Array, Floats
from whyso.data.grid import Grid
from whyso.models.outputs import Scale
from whyso.results.output_axis import OutputResult, format_accuracy, format_outputs
from whyso.results.result import MAX_SUMMARY_ROWS, Result, Summary, format_black_box_facts
from whyso.results.selection import format_omission_notes
from whyso.stats.ranking import rank_descending
from whyso.stats.sampling import select_spaced_indices
from whyso.text.format import format_count, format_number, format_percent, suggest_name
from whyso.text.prose import capitalize_first

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from whyso.plots.curves import CurveData

MAX_PANELS = 9
_TITLES = {"pdp": "Partial dependence", "ice": "ICE", "ale": "Accumulated local effects"}


@dataclass(frozen=True, eq=False, repr=False)
class Effect(OutputResult):
    """The base of `Curve`, `Ice` and `Surface`: predictions on a grid."""

    method: str
    grids: tuple[Grid, ...]
    scale: Scale
    is_probability: bool

    @property
    def exceeds_probability_range(self) -> bool:
        """Whether an ALE curve in probability spans more than 1, as steps by different rows can."""
        is_summed = self.method == "ale" and len(self.grids) == 1
        return is_summed and self.is_probability and bool(np.ptp(self.values, axis=0).max() > 1)

    def _select_for_plot(self, output: Hashable | None, default: int = 0) -> tuple[Self, list[str]]:
        result, notes = super()._select_for_plot(output)
        return result, notes and [f"The first of {len(self.units):,} outputs."]

    def _create_grid_frame(self, index: pd.Index, shares: Floats) -> pd.DataFrame:
        frame = self._create_frame({"value": self.values, "stderr": self.stderr}, index)
        frame.insert(frame.shape[1], self._get_column_key("share"), shares.ravel().copy())
        return frame

    def _get_column_key(self, name: str) -> Hashable:
        """Return the frame key of a column that is the same for all outputs."""
        return name if self.outputs is None else (name, "")

    def _format_warnings(self) -> list[str]:
        """Return sentences on rows that the grid leaves out, and on an ALE that overshoots."""
        warnings = [
            f"The grid of {grid.label} leaves out {format_percent(grid.uncovered_fraction)} of "
            "rows."
            for grid in self.grids
            if grid.uncovered_fraction
        ]
        if self.exceeds_probability_range:
            warnings.append(
                "Steps by different rows sum to more than any probability can change: read the "
                "slopes, not the heights."
            )
        return warnings

    def _format_order_notes(self) -> list[str]:
        has_levels = any(grid.points.kind == "category" and len(grid) > 2 for grid in self.grids)
        return ["Effects and errors assume this order of levels."] * (has_levels and not self.exact)

    def _summarize_points(self, labels: Sequence[str], values: Floats, *facts: str) -> Summary:
        """Return a summary of evenly spaced points, and of a curve's special values."""
        shown = select_spaced_indices(len(labels), MAX_SUMMARY_ROWS)
        if len(self.grids) == 1:
            shown = np.union1d(shown, np.flatnonzero(self.grids[0].is_special))
        accuracy = format_accuracy(self.stderr, "Estimated")
        notes = [*self._format_order_notes(), *self._format_warnings()]
        subject, values = " and ".join(g.label for g in self.grids), values.reshape(len(labels), -1)
        rows = ([labels[index], *format_outputs(values[index])] for index in shown)
        return Summary(
            f"{_TITLES[self.method]} of {subject}, in {self.unit}",
            [*facts, accuracy, *notes, *format_black_box_facts(self.note)],
            [[subject, *self._format_headers("value")], *rows],
            len(labels) - len(shown),
        )


class _ColumnEffect(Effect):
    """The properties of an effect of one column."""

    @property
    def feature(self) -> Hashable:
        return self.grids[0].feature

    @property
    def grid(self) -> Array:
        return self.grids[0].get_values()

    @property
    def special_values(self) -> Mapping[float, str]:
        return self.grids[0].special_values

    @property
    def shares(self) -> Floats:
        return self.grids[0].fractions


@dataclass(frozen=True, eq=False, repr=False)
class Curve(_ColumnEffect):
    """The result of `Explainer.pdp` or `Explainer.ale` for one column.

    Attributes:
        values: The mean prediction, or the centred local effect, at each grid value.
        spread: The curve's standard deviation over the reference, summed over outputs.
        feature: The column's name.
        grid: The column's values; missing is NaN, NaT or None.
        shares: The fraction of the reference that is nearest to each grid value.
        special_values: The special codes in `grid`, with their labels.
        method: "pdp", "ice" or "ale".
        scale: The argument that was used.
        is_probability: Whether `unit` is a probability.
        stderr, exact, unit, units, outputs, note: As in `OutputResult`.
    """

    @property
    def spread(self) -> float:
        weights = self.shares if self.shares.any() else None
        deviations = self.values - np.average(self.values, 0, weights)
        return float(np.sqrt(np.average(deviations**2, 0, weights)).sum())

    def to_frame(self) -> pd.DataFrame:
        """Convert the curve to a frame.

        Returns:
            The columns `value`, `stderr` (0 if exact) and `share`, indexed by grid value.

        Example:
            >>> ex.pdp("age", grid=[30, 50]).to_frame().shape
            (2, 3)
        """
        return self._create_grid_frame(self.grids[0].to_index(), self.shares)

    def plot(self, ax: Axes | None = None, *, output: Hashable | None = None) -> Axes:
        """Draw the curve above the column's distribution.

        Args:
            ax: The axes to draw on; by default, those of a new figure.
            output: The class or target to draw. By default, each output has its own line.

        Returns:
            The matplotlib axes.

        Example:
            >>> ax = ex.ale("age").plot()
        """
        from whyso.plots.curves import draw_effect_curve

        result = self if output is None else self.select(output=output)
        notes = self._format_order_notes() + self._format_warnings()
        return draw_effect_curve(result._create_lines(), notes, ax)

    def _create_lines(self) -> CurveData:
        from whyso.plots.curves import CurveData

        return CurveData(
            self.grids[0],
            self.expand_outputs(self.values),
            f"{'Local effect on' if self.method == 'ale' else 'Mean'} {self.unit}",
            stderr=None if self.stderr is None else self.expand_outputs(self.stderr),
            series=[str(name) for name in self.outputs or ()],
            has_baseline=self.method == "ale",
        )

    def _build_summary(self) -> Summary:
        return self._summarize_points(self.grids[0].format_points(), self.values)


@dataclass(frozen=True, eq=False, repr=False)
class Ice(_ColumnEffect):
    """The result of `Explainer.ice`.

    Attributes:
        values: Each row's prediction at each grid value (rows × grid).
        mean: The weighted mean curve. Over the reference, and not centred, it is the partial
            dependence.
        index: The rows' labels.
        weights: Each row's weight in `mean`.
        centred: Whether each curve's first value was subtracted from it.
        feature: The column's name.
        grid: The column's values; missing is NaN, NaT or None.
        shares: The fraction of the reference that is nearest to each grid value.
        special_values: The special codes in `grid`, with their labels.
        method: "pdp", "ice" or "ale".
        scale: The argument that was used.
        is_probability: Whether `unit` is a probability.
        stderr, exact, unit, units, outputs, note: As in `OutputResult`.
    """

    index: pd.Index
    weights: Floats
    centred: bool

    @property
    def mean(self) -> Floats:
        return np.tensordot(self.weights, self.values, 1)

    def to_frame(self) -> pd.DataFrame:
        """Convert the curves to a frame.

        Returns:
            Rows × grid values. Several outputs form a second column level.

        Example:
            >>> ex.ice("age", X[:100], grid=[30, 50]).to_frame().shape
            (100, 2)
        """
        columns = self.grids[0].to_index()
        if self.outputs is not None:
            columns = pd.MultiIndex.from_product([columns, pd.Index(self.outputs, name="output")])
        values = self.values.reshape(len(self.index), -1)
        return pd.DataFrame(values, self.index, columns, copy=True)

    def plot(self, ax: Axes | None = None, *, output: Hashable | None = None) -> Axes:
        """Draw a sample of the rows' curves, and the mean of all.

        Args:
            ax: The axes to draw on; by default, those of a new figure.
            output: The class or target to draw; by default, the first.

        Returns:
            The matplotlib axes.

        Example:
            >>> ax = ex.ice("age", X[:100], centred=True).plot()
        """
        from whyso.plots.curves import CurveData, draw_effect_curve, sample_ice_rows

        result, notes = self._select_for_plot(output)
        grid, label = self.grids[0], capitalize_first(result.unit)
        if self.centred:
            label = f"Change in {result.unit} from {grid.format_points()[grid.get_sort_order()[0]]}"
        row_indices, sampling_note = sample_ice_rows(self.weights)
        mean, rows = result.mean[:, None], result.values[row_indices]
        lines = CurveData(grid, mean, label, ice_values=rows, has_baseline=self.centred)
        return draw_effect_curve(lines, [sampling_note, *notes, *self._format_warnings()], ax)

    def _build_summary(self) -> Summary:
        curves = format_count(len(self.index), "centred curve" if self.centred else "curve")
        labels = self.grids[0].format_points()
        return self._summarize_points(labels, self.mean, f"The mean of {curves}.")


@dataclass(frozen=True, eq=False, repr=False)
class Surface(Effect):
    """The result of `Explainer.pdp` or `Explainer.ale` for a pair of columns.

    Attributes:
        values: The mean prediction, or for ALE the interaction alone (first grid × second grid).
        features: The two columns' names.
        grid: Each column's values.
        shares: The fraction of the reference that is nearest to each pair of grid values.
        method: "pdp", "ice" or "ale".
        scale: The argument that was used.
        is_probability: Whether `unit` is a probability.
        stderr, exact, unit, units, outputs, note: As in `OutputResult`.
    """

    shares: Floats

    @property
    def features(self) -> tuple[Hashable, ...]:
        return tuple(grid.feature for grid in self.grids)

    @property
    def grid(self) -> tuple[Array, ...]:
        return tuple(grid.get_values() for grid in self.grids)

    def to_frame(self) -> pd.DataFrame:
        """Convert the surface to a frame.

        Returns:
            The columns `value`, `stderr` (0 if exact) and `share`, indexed by both grid values.

        Example:
            >>> ex.pdp(("age", "sex"), grid=([30, 40, 50], None)).to_frame().shape
            (6, 3)
        """
        index = pd.MultiIndex.from_product([grid.to_index() for grid in self.grids])
        return self._create_grid_frame(index, self.shares)

    def plot(self, ax: Axes | None = None, *, output: Hashable | None = None) -> Axes:
        """Draw a heat map, faded in cells that have no reference rows.

        Args:
            ax: The axes to draw on; by default, those of a new figure.
            output: The class or target to draw; by default, the first.

        Returns:
            The matplotlib axes.

        Example:
            >>> ax = ex.pdp(("age", "hours_per_week"), grid=6).plot()
        """
        from whyso.plots.surface import draw_surface

        result, notes = self._select_for_plot(output)
        label = f"{'Interaction’s effect on' if self.method == 'ale' else 'Mean'} {result.unit}"
        notes += self._format_warnings()
        return draw_surface(self.grids, result.values, result.stderr, self.shares, label, notes, ax)

    def _build_summary(self) -> Summary:
        first, second = (grid.format_points() for grid in self.grids)
        facts = ["The interaction alone, without either's own effect."] * (self.method == "ale")
        labels = [f"{a}, {b}" for a in first for b in second]
        return self._summarize_points(labels, self.values, *facts)


@dataclass(frozen=True, eq=False, repr=False)
class Curves(Result, Mapping[Hashable, Curve]):
    """The result of `Explainer.pdp` or `Explainer.ale` without a `feature`.

    It maps each column's name to its `Curve`, and also looks up labels.

    Attributes:
        unit: The unit of the curves' values in words.
        exact: Whether every curve is exact.
    """

    _curves: Mapping[Hashable, Curve]

    def __getitem__(self, feature: Hashable) -> Curve:
        if feature in self._curves:
            return self._curves[feature]
        for curve in self._curves.values():
            if curve.grids[0].label == feature:
                return curve
        raise KeyError(f"There is no column {feature!r}. {suggest_name(feature, self._curves)}")

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._curves)

    def __len__(self) -> int:
        return len(self._curves)

    @property
    def unit(self) -> str:
        return next(iter(self.values())).unit

    @property
    def exact(self) -> bool:
        return all(curve.exact for curve in self.values())

    def to_frame(self) -> pd.DataFrame:
        """Concatenate the curves' frames.

        Returns:
            The columns `feature`, `grid`, `value`, `stderr` and `share`, with a row for each point.

        Example:
            >>> ex.pdp(grid=3).to_frame()["feature"].nunique()
            14
        """
        frames = [curve.to_frame().reset_index(drop=True) for curve in self.values()]
        for frame, curve in zip(frames, self.values(), strict=True):
            grid, feature = map(curve._get_column_key, ("grid", "feature"))
            frame.insert(0, grid, pd.Series(list(curve.grids[0].to_index()), dtype=object))
            frame.insert(0, feature, [curve.feature] * len(frame))
        return pd.concat(frames, ignore_index=True)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        features: Sequence[Hashable] | None = None,
        top: int | None = None,
        output: Hashable | None = None,
        same_scale: bool = True,
    ) -> Axes:
        """Draw a panel for each of several curves.

        Args:
            ax: Axes whose area the panels divide; by default, they fill a new figure.
            features: The columns to draw; by default, those with the largest `spread`.
            top: How many to draw without `features`; 9 by default.
            output: The class or target to draw. By default, each output has its own line.
            same_scale: Whether all panels share one vertical scale.

        Returns:
            The first panel's axes. The other panels are on its figure.

        Example:
            >>> ax = ex.pdp(grid=5).plot(features=["age", "education_num"])
        """
        from whyso.plots.curves import draw_panels

        curves, notes = self, []
        if output is not None:
            curves = Curves({name: curve.select(output=output) for name, curve in self.items()})
        if features is None:
            shown = curves._sort_by_spread()[: resolve_top_count(top, MAX_PANELS)]
            notes = format_omission_notes(len(shown), len(self))
        else:
            names = [features] if isinstance(features, str) else features
            shown = [curves[name] for name in names]
            if not shown:
                raise ValueError("`features` is empty. Name at least one column.")
        if flagged := [c.grids[0].label for c in shown if self[c.feature]._format_warnings()]:
            notes.append(f"See the notes on the single plot of {', '.join(flagged)}.")
        return draw_panels([curve._create_lines() for curve in shown], same_scale, notes, ax)

    def _sort_by_spread(self) -> list[Curve]:
        curves = list(self.values())
        return [curves[index] for index in rank_descending([curve.spread for curve in curves])]

    def _build_summary(self) -> Summary:
        shown = self._sort_by_spread()[:MAX_SUMMARY_ROWS]
        accuracy = "Exact." if self.exact else "Estimated: each curve has its standard errors."
        return Summary(
            f"{_TITLES[shown[0].method]} of {format_count(len(self), 'feature')}, in {self.unit}",
            [accuracy, *format_black_box_facts(shown[0].note)],
            [["feature", "spread"], *([c.grids[0].label, format_number(c.spread)] for c in shown)],
            len(self) - len(shown),
        )
