"""Recourse in the page's terms: changes of fields, among the values that it may name."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from whyso.decisions.decision import Decision
from whyso.decisions.recourse.compute import find_recourse
from whyso.decisions.recourse.constraints import MAX_COLUMNS
from whyso.decisions.recourse.result import CAVEAT, Recourse
from whyso.server.explorer.fields import Field
from whyso.server.explorer.view import AllowedChange
from whyso.server.rows import JsonRow, RowParser, get_json_value

_SCOPE = "Suggestions use only usual values: no rare level, and not the outer 1% of a number."


def suggest_changes(
    decision: Decision, parser: RowParser, row: JsonRow, changes: Mapping[Field, AllowedChange]
) -> dict[str, Any]:
    """Return `suggestions` with `notes`, or else a `message` that says why there are none."""
    changeable: dict[Hashable, Any] = {}
    if not changes:
        return {"message": "Choose the values that the applicant could change."}
    for field, change in changes.items():
        if not (constraints := field.create_constraints(change, row)):
            return {"message": f"{field.label} has no usual value within its limits."}
        changeable |= constraints
    if len(changeable) > MAX_COLUMNS:
        return {"message": "Too many values may change. Remove some."}
    result = parser.compute_rows(
        lambda table: find_recourse(decision.context, table, decision.definition, changeable), [row]
    )
    if not result.declined[0]:
        return {"message": "Approved, so no change is needed."}
    if not result.found[0]:
        return {"message": _describe_failure(result), "notes": [_SCOPE]}
    suggestions = []
    for k, indices in enumerate(result.changed_columns):
        columns = map(result.after.get_column, indices[indices >= 0].tolist())
        after = {**row, **{str(column.name): get_json_value(column, k) for column in columns}}
        values = [(field.key, field.read_value(row), field.read_value(after)) for field in changes]
        changed = [{"key": key, "old": old, "new": new} for key, old, new in values if old != new]
        suggestions.append({"changes": changed, "prediction": result.new_prediction[k]})
    proof = f"{'The first' if len(suggestions) > 1 else 'This'} is the smallest change"
    proof += "." if result.optimal[0] else " that was found; a smaller one may exist."
    return {"suggestions": suggestions, "notes": [proof, _SCOPE, CAVEAT]}


def _describe_failure(result: Recourse) -> str:
    if not result.infeasible[0]:
        return "No change that gets an approval was found, though one may exist."
    size = (
        "single change" if result.max_changes == 1 else f"set of up to {result.max_changes} changes"
    )
    return f"No {'plausible ' * bool(result.met_clash[0])}{size} gets an approval."
