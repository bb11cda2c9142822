"""The representation of an ensemble as a weighted sum of its members, each with its own adapter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Table
from whyso.data.validation import validate_table
from whyso.models import links
from whyso.models.adapters.base import ModelAdapter, read_spec
from whyso.models.representation import ModelSpec, UnsupportedModelError


class Member(NamedTuple):
    """A model that adds `function(raw) @ weights` to an ensemble, where `raw` is its raw scores.

    `function` must be picklable and continuous, and maps rows × raw scores to rows × values. If
    `columns` is given, the member takes those of the ensemble's inputs, without their names.
    """

    adapter: ModelAdapter
    weights: Floats  # values × the ensemble's raw scores
    function: Callable[[Floats], Floats] = links.identity
    columns: Ints | None = None

    def select_columns(self, table: Table) -> Table:
        """Return the table that the ensemble passes to the member."""
        if self.columns is None:
            return table
        if table.is_sparse:
            return validate_table(table.to_native().tocsr()[:, self.columns])
        return validate_table(np.asarray(table.to_native())[:, self.columns])


@dataclass(frozen=True, eq=False)
class WeightedSumSpec(ModelSpec):
    """An ensemble whose raw scores are `intercept` plus what each of its `members` adds."""

    members: Sequence[Member]
    intercept: Floats

    @cached_property
    def member_specs(self) -> list[ModelSpec]:
        """Raises `UnsupportedModelError` if a member cannot be converted."""
        return [read_spec(member.adapter) for member in self.members]

    @property
    def score_count(self) -> int:
        return len(self.intercept)


class SpecAdapter(ModelAdapter):
    """A member that is no estimator, such as some of a stack's coefficients."""

    def convert(self) -> ModelSpec:
        spec: ModelSpec = self.model
        return spec


def apply_function(spec: ModelSpec, function: Callable[[Floats], Floats], width: int) -> ModelSpec:
    """Return the model whose `width` raw scores are `function` of those of `spec`."""
    return WeightedSumSpec([Member(SpecAdapter(spec), np.eye(width), function)], np.zeros(width))


def get_inverse_link(member: ModelAdapter) -> Callable[[Floats], Floats]:
    """Return the function from raw scores to responses, or raise `UnsupportedModelError`."""
    if member.link.inverse_link is None or member.link is links.DECISION:
        raise UnsupportedModelError(f"whyso cannot compute the response of its {member.name}")
    return member.link.inverse_link


def weigh_response(
    adapter: ModelAdapter, weights: Floats, columns: Ints | None = None
) -> tuple[Member, Floats]:
    """Return the member that adds its response times `weights`, and the intercept that it needs."""
    if adapter.link is links.LOGIT:  # one class's probability gives both, at half the cost
        return Member(adapter, weights[1:] - weights[:1], links.sigmoid, columns), weights[0]
    return Member(adapter, weights, get_inverse_link(adapter), columns), 0 * weights[0]


def sum_members(
    terms: Sequence[tuple[Member, Floats]], intercept: Floats | float = 0.0
) -> ModelSpec:
    """Return the ensemble of `terms`, each a member and an intercept."""
    members, intercepts = zip(*terms, strict=True)
    return WeightedSumSpec(members, np.sum(intercepts, axis=0) + intercept)
