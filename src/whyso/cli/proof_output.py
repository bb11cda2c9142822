"""The results of several searches with their rows, as text or as a versioned JSON document."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from whyso.diagnostics.proofs.extremes_result import Extreme, LargestChange, PredictionRange
from whyso.diagnostics.proofs.monotonicity_result import ColumnMonotonicity, Monotonicity
from whyso.results.json_values import format_json
from whyso.results.result import Summary
from whyso.text.format import format_value

JSON_VERSION = 1


def format_text(
    monotonicity: Monotonicity | None,
    extremes: PredictionRange | None,
    changes: Sequence[LargestChange],
) -> str:
    """Return each result's summary, followed by the rows that it found."""
    blocks = []
    if monotonicity is not None:
        blocks.append(repr(monotonicity))
        blocks += [
            _format_rows(f"Counterexample for {c.label}", c.counterexample, "before", "after")
            for c in monotonicity.columns
            if c.counterexample is not None
        ]
    if extremes is not None:
        rows = pd.concat([extremes.lowest.rows, extremes.highest.rows])
        blocks += [repr(extremes), _format_rows("The rows found", rows, "lowest", "highest")]
    for change in changes:
        rows = change.largest.rows
        blocks += [repr(change), _format_rows("The rows found", rows, "before", "after")]
    return "\n\n".join(blocks)


def format_document(
    monotonicity: Monotonicity | None,
    extremes: PredictionRange | None,
    changes: Sequence[LargestChange],
) -> str:
    """Return the JSON text, in which an infinite bound or a missing value is null."""
    columns = () if monotonicity is None else monotonicity.columns
    document = {
        "version": JSON_VERSION,
        "monotonicity": list(map(_convert_column, columns)),
        "range": extremes
        and {
            "unit": extremes.unit,
            "lowest": _convert_extreme(extremes.lowest),
            "highest": _convert_extreme(extremes.highest),
        },
        "changes": [
            {"feature": c.feature, "step": c.step, "unit": c.unit, **_convert_extreme(c.largest)}
            for c in changes
        ],
    }
    return format_json(document)


def _list_records(rows: pd.DataFrame) -> list[dict[Any, Any]]:
    return list(rows.astype(object).where(rows.notna(), None).to_dict("records"))


def _format_rows(title: str, rows: pd.DataFrame, *headers: str) -> str:
    first, second = _list_records(rows)
    table = [[str(name), format_value(first[name]), format_value(second[name])] for name in first]
    return Summary(title, [], [["", *headers], *table], 0).to_text()


def _convert_column(column: ColumnMonotonicity) -> dict[str, Any]:
    rows = column.counterexample
    return {
        **column.to_frame().reset_index().to_dict("records")[0],
        "unit": column.unit,
        "counterexample": None if rows is None else _list_records(rows),
        "counterexample_scores": column.counterexample_scores,
    }


def _convert_extreme(extreme: Extreme) -> dict[str, Any]:
    names = "value", "bound", "is_exact", "reason", "predictions"
    return {name: getattr(extreme, name) for name in names} | {"rows": _list_records(extreme.rows)}
