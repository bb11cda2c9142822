"""The state of the page, which it sends with each request and keeps in its URL's fragment."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, Field, FiniteFloat

MAX_FILTERS = 20


class Bounds(BaseModel):
    """The inclusive range of a number or a date. None leaves an end open."""

    low: Any = None
    high: Any = None


class CohortFilter(Bounds):
    """Keeps the rows that have `level` in a category, or else lie within the bounds."""

    column: str
    level: Any = None


class AllowedChange(Bounds):
    """How recourse may change one field. A category ignores the direction and the bounds."""

    direction: Literal["any", "up", "down"] = "any"


class View(BaseModel):
    case: int = Field(default=0, ge=0)  # supplies the values that are not edited
    values: dict[str, Any] = {}
    output: int = Field(default=0, ge=0)
    curve: str | None = None
    cutoff: FiniteFloat | None = None  # by default, the policy's
    changeable: dict[str, AllowedChange] = {}
    filters: list[CohortFilter] = Field(default=[], max_length=MAX_FILTERS)
