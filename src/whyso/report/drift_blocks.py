"""The tables, formats and selections that the sections of the drift page share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from whyso.audit.finding import Finding
from whyso.monitoring.result import DriftResult
from whyso.report.page import (
    TableBlock,
)
from whyso.text.prose import format_name

MAX_FEATURE_ROWS = 30
FAULT_LABELS = {
    "refused_rows": "Refused by the model",
    "swapped_columns": "Swapped",
    "unit_change": "Change of unit",
    "constant_column": "Stuck at one value",
    "lost_association": "Lost association",
    "missing_values": "Missing rate",
    "special_code": "Special code",
    "new_level": "New level",
}
INPUT_LABELS = FAULT_LABELS | {"feature_shift": "Shifted"}

_Formats = Mapping[str, Callable[[Any], str]]


def create_table(caption: str, frame: pd.DataFrame, formats: _Formats) -> TableBlock:
    """Return `frame` as a table. A column without a format is text, and NaN is a dash."""
    columns = [
        ["–" if pd.isna(value) else formats.get(str(name), format_name)(value) for value in column]
        for name, column in frame.items()
    ]
    return TableBlock(caption, list(frame.columns), list(zip(*columns, strict=True)), frame=frame)


def create_signed_format(values: Any) -> Callable[[float], str]:
    """Return a format with the same decimals for all `values`, which gives the largest 3 digits."""
    largest = float(np.nanmax(np.abs(values), initial=0)) or 1.0
    decimal_count = int(np.clip(2 - np.floor(np.log10(largest)), 0, 8))
    return lambda value: f"{value:+z,.{decimal_count}f}".replace("-", "−")


def select_main_output(drift: DriftResult) -> tuple[DriftResult, str]:
    """Return the result for the output with the largest PSI, and a sentence if there are others."""
    main = drift.take_output(drift.find_main_output())
    count = len(drift.units)
    return main, f"Of {count} outputs, this shows the one that moved most." * (count > 1)


def list_input_findings(drift: DriftResult) -> dict[Hashable, list[Finding]]:
    """Return the findings on each feature's own values, in the order of the findings."""
    by_feature: dict[Hashable, list[Finding]] = {}
    for finding in drift.raised:
        for name in finding.features if finding.code in INPUT_LABELS else ():
            by_feature.setdefault(name, []).append(finding)
    return by_feature


def select_finding_period(drift: DriftResult, finding: Finding | None) -> tuple[DriftResult, str]:
    """Return the period that a finding describes, or all rows, and the end of a heading for it."""
    if finding is not None and (period := finding.details.get("period")) in drift.by_period:
        return drift.by_period[period], f", in {format_name(period)}"
    return drift, ", in all periods together" * (len(drift.by_period) > 1)
