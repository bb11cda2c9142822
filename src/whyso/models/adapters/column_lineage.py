"""Column lineage: the input columns on which a derived column may depend."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

# The values between which a function of one column is monotone; None if that is not known.
Breakpoints: TypeAlias = tuple[Hashable, ...] | None


class Pieces(NamedTuple):
    """A function of one column is a polynomial of up to `degree` strictly between its `knots`."""

    knots: tuple[Hashable, ...] = ()
    degree: int = 1


class ColumnLineage(NamedTuple):
    """The source columns of one derived column."""

    columns: frozenset[int]  # their indices
    causes: tuple[str, ...] = ()  # a clause for each step that combined several columns
    breakpoints: Breakpoints = None  # of its one source column
    is_identity: bool = False  # whether it equals that column, except where that is missing
    pieces: Pieces | None = None  # if it is known to be piecewise polynomial in that column


def create_identity_lineage(indices: Iterable[int]) -> list[ColumnLineage]:
    """Return the lineage of outputs of which the k-th is input `indices[k]` unchanged."""
    return [ColumnLineage(frozenset({int(index)}), (), (), True, Pieces()) for index in indices]


def create_one_to_one_lineage(indices: Iterable[int]) -> list[ColumnLineage]:
    """Return the lineage of outputs of which the k-th depends only on input `indices[k]`."""
    return [ColumnLineage(frozenset({int(index)})) for index in indices]


def create_many_to_one_lineage(indices: Iterable[int], cause: str) -> ColumnLineage:
    """Return the lineage of one output that depends on all the inputs at `indices`."""
    columns = frozenset(map(int, indices))
    return ColumnLineage(columns, (cause,) if len(columns) > 1 else ())


def merge_lineage(lineage: Sequence[ColumnLineage]) -> ColumnLineage:
    """Return the union of the source columns, and of the causes."""
    columns = frozenset[int]().union(*(entry.columns for entry in lineage))
    causes = dict.fromkeys(cause for entry in lineage for cause in entry.causes)
    return ColumnLineage(columns, tuple(causes) if len(columns) > 1 else ())


def compose_lineage(
    earlier: Sequence[ColumnLineage], later: Sequence[ColumnLineage]
) -> list[ColumnLineage]:
    """Return the lineage of a later step's outputs, in terms of an earlier step's inputs."""

    @cache  # all outputs of a step such as PCA share one large entry
    def resolve_sources(entry: ColumnLineage) -> ColumnLineage:
        sources = [earlier[index] for index in entry.columns]
        merged = merge_lineage([*sources, ColumnLineage(frozenset(), entry.causes)])
        return _compose_shapes(sources[0], entry, merged) if len(sources) == 1 else merged

    return [resolve_sources(entry) for entry in later]


def _compose_shapes(
    inner: ColumnLineage, outer: ColumnLineage, merged: ColumnLineage
) -> ColumnLineage:
    """Return `merged` with the breakpoints and pieces of the function `outer` of `inner`.

    The knots of `outer` apply only if `inner` keeps the column's scale.
    """
    breakpoints, pieces = None, None
    if (
        inner.breakpoints is not None
        and outer.breakpoints is not None
        and (inner.is_identity or not outer.breakpoints)
    ):
        breakpoints = inner.breakpoints + outer.breakpoints
    if inner.pieces and inner.pieces.degree == 0:  # any function of a constant is constant
        pieces = inner.pieces
        breakpoints = pieces.knots if breakpoints is None else breakpoints
    elif inner.pieces and outer.pieces and (inner.is_identity or not outer.pieces.knots):
        degree = inner.pieces.degree * outer.pieces.degree
        pieces = Pieces(inner.pieces.knots + outer.pieces.knots, degree)
    is_identity = inner.is_identity and outer.is_identity
    return merged._replace(breakpoints=breakpoints, is_identity=is_identity, pieces=pieces)
