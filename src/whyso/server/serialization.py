"""Results as the JSON values that `schemas` describes."""

from __future__ import annotations

from typing import Any

from whyso.decisions.reasons.result import Reasons
from whyso.methods.shapley.values import ShapleyValues
from whyso.results.json_values import to_json_value


def serialize_values(result: ShapleyValues) -> dict[str, Any]:
    """Return the fields of an `Explanation` that `result` determines."""
    names = list(map(str, result.features))

    def get_row(values: Any, index: int) -> dict[str, Any] | None:
        return None if values is None else dict(zip(names, values[index].tolist(), strict=True))

    rows = [
        {
            "prediction": result.prediction[i].tolist(),
            "probability": None if result.probability is None else result.probability[i].tolist(),
            "values": get_row(result.values, i),
            "stderr": get_row(result.stderr, i),
        }
        for i in range(len(result))
    ]
    outputs = None if result.outputs is None else list(map(str, result.outputs))
    return {
        "unit": result.unit,
        "outputs": outputs,
        "base": to_json_value(result.base),
        "rows": rows,
    }


def list_decisions(result: Reasons) -> list[dict[str, Any]]:
    """Return the fields of a `DecidedRow` for each row."""
    rows: list[dict[str, Any]] = [
        {
            "decision": "declined" if is_declined else "approved",
            "prediction": float(result.prediction[index]),
            "score": None if result.score is None else to_json_value(result.score[index]),
            "reasons": [],
        }
        for index, is_declined in enumerate(result.declined)
    ]
    codes, code_indices, factor = result.code_names, result.code_indices, result.points_per_unit
    for index, feature_index in enumerate(result.feature_indices.tolist()):
        has_code = feature_index >= 0 and codes is not None and code_indices is not None
        contribution = float(result.contributions[index])
        reason = {
            "rank": int(result.ranks[index]),
            "code": codes[code_indices[index]] if has_code else None,  # type: ignore[index]
            "feature": str(result.features[feature_index]) if feature_index >= 0 else None,
            "text": result.descriptions.get_text(index),
            "contribution": to_json_value(contribution),
            "stderr": 0.0 if result.stderr is None else to_json_value(result.stderr[index]),
            "points": None if factor is None else to_json_value(factor * contribution),
            "stability": to_json_value(result.stability[index]),
            "tied": bool(result.tied[index]),
            "protected": bool(result.protected[index]),
            "fallback": bool(result.fallback[index]),
        }
        rows[result.positions[index]]["reasons"].append(reason)
    return rows
