"""Imposing the directions of --expect on a default model, as far as it can take them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Literal

from whyso.data.preparation_notes import (
    format_constraints,
    format_refit_failure,
    format_unconstrained_columns,
)
from whyso.diagnostics.proofs.arguments import is_boolean, resolve_expectations
from whyso.evaluation.refitting import RefitError
from whyso.explainer import Explainer
from whyso.models.context import Context

Expectations = Mapping[Hashable, Literal["up", "down"]]


def impose_expectations(explainer: Explainer, expect: Expectations) -> tuple[Explainer, list[str]]:
    """Return the Explainer of the refitted default model, and a note that lists its constraints.

    Raises `RefitError` unless it can take every direction.
    """
    if not expect:
        return explainer, []
    repaired = explainer.refit_with_constraints(expect=expect)
    return repaired, [format_constraints(expect)]


def impose_supported_expectations(
    explainer: Explainer, expect: Expectations
) -> tuple[Explainer, list[str]]:
    """Return the same, with a note in place of an error, since an audit can test any direction."""
    context = explainer._context
    resolve_expectations(context, expect)  # raises for a direction that cannot be tested either
    supported = {name: expect[name] for name in expect if _is_plain_number(context, name)}
    try:
        explainer, notes = impose_expectations(explainer, supported)
    except RefitError as error:
        return explainer, [format_refit_failure(error)]
    if others := [name for name in expect if name not in supported]:
        notes.append(format_unconstrained_columns(others))
    return explainer, notes


def _is_plain_number(context: Context, name: Hashable) -> bool:
    index = context.reference.names.index(name)
    column = context.reference.get_column(index)
    if column.kind == "category":
        return is_boolean(column)
    return column.kind == "number" and context.reference.get_value_type(index) is None
