"""Calibration by score band, overall, and as the slope of the outcomes on the predictions."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats
from whyso.evaluation import group_levels
from whyso.evaluation.calibration import DEFAULT_TOLERANCE, LevelTolerance, get_data_context
from whyso.evaluation.metrics.samples import OutputSample
from whyso.evaluation.performance import get_scored_rows
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.stats.bands import BAND_COUNT
from whyso.stats.bootstrap import compute_normal_interval
from whyso.stats.calibration_line import CalibrationLine, Link, fit_calibration_line
from whyso.validation.performance.outputs import Orientation, get_output_name

_OVERALL_COLUMNS = ["row_count", "predicted", "observed", "low", "high", "difference", "ratio"]


class CalibrationAssessment(NamedTuple):
    """The calibration on one set of rows. Both frames start with `output` and `response_index`.

    Attributes:
        bands: The table of `tabulate_bands` for each output, adjusted for all their tests.
        summary: A row for each output: its overall level, with `p_value`; `slope`, `slope_low` and
            `slope_high`; and `error_band_count`.
    """

    kind: group_levels.LevelKind
    bands: pd.DataFrame
    summary: pd.DataFrame


def assess_calibration(
    context: Context,
    limits: LevelTolerance = DEFAULT_TOLERANCE,
    orientation: Orientation | None = None,
    band_count: int = BAND_COUNT,
) -> CalibrationAssessment:
    """Return the cached calibration on the holdout, or else on `data`, in the bands of `data`.

    Raises ValueError if there are no usable outcomes.
    """
    orientation = orientation or Orientation()

    def assess_samples() -> CalibrationAssessment:
        samples = orientation.orient_samples(get_scored_rows(context))
        tables, summaries = [], []
        for sample in samples:
            edges = get_band_edges(context, sample, orientation, band_count)
            table = group_levels.tabulate_bands(sample, edges, limits, len(samples))
            names = {"output": get_output_name(sample), "response_index": sample.output}
            summary = _summarize_sample(sample) | {"error_band_count": table["is_error"].sum()}
            tables.append(prepend_columns(table, **names))
            summaries.append(names | summary)
        kind = group_levels.get_level_kind(samples[0])
        return CalibrationAssessment(
            kind, pd.concat(tables, ignore_index=True), pd.DataFrame(summaries)
        )

    return context.get_cached(
        CacheKey("calibration", (limits, orientation, band_count)), assess_samples
    )


def get_band_edges(
    context: Context, sample: OutputSample, orientation: Orientation, band_count: int
) -> Floats:
    """Return the output's band edges on `data`; on its own rows if `data` lacks its outcomes."""
    with suppress(ValueError):
        data_samples = orientation.orient_samples(get_scored_rows(get_data_context(context)))
        sample = next((other for other in data_samples if other.output == sample.output), sample)
    return group_levels.compute_sample_edges(sample, band_count)


def prepend_columns(frame: pd.DataFrame, **values: Any) -> pd.DataFrame:
    """Return `frame` after a constant column for each of `values`, which may be tuples."""
    columns = {name: pd.Series([value] * len(frame), frame.index) for name, value in values.items()}
    return pd.concat([pd.DataFrame(columns), frame], axis=1)


def select_link(sample: OutputSample) -> Link | None:
    """Return the scale of the calibration slope; None unless the predictions are means."""
    kind = group_levels.get_level_kind(sample)
    if kind == "mean":
        return "log" if sample.eval_set.variance_power else "identity"
    return "logit" if kind == "probability" else None


def fit_sample_line(sample: OutputSample, weights: Floats) -> CalibrationLine | None:
    """Return the calibration line under `weights`, which sum to 1; None if there is none."""
    link, rates = select_link(sample), sample.predicted / sample.exposure
    return link and fit_calibration_line(sample.observed, rates, sample.exposure, weights, link)


def _summarize_sample(sample: OutputSample) -> dict[str, Any]:
    overall = group_levels.tabulate_levels(sample, np.zeros(len(sample.weights), np.intp), 1)
    slope = low = high = np.nan
    if line := fit_sample_line(sample, sample.weights):
        slope = line.slope.value
        stderr = line.slope.compute_stderr(sample.weights, sample.entity_ids)
        low, high = compute_normal_interval(slope, stderr)
    level = {name: overall[name][0] for name in (*_OVERALL_COLUMNS, "p_value")}
    return level | {"slope": slope, "slope_low": low, "slope_high": high}
