"""Everything that a method needs besides the rows to explain."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

import pandas as pd

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.special_values import SpecialValues
from whyso.data.table import Table
from whyso.models.declaration import Declaration
from whyso.models.model import Model
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import CacheKey, ReferenceContext, Value
from whyso.models.tasks import Task, resolve_task

Item = TypeVar("Item")


def mark_known_outcomes(target: pd.DataFrame, weights: Floats | None = None) -> Bools:
    """Return a mask of the rows that have every outcome and, given `weights`, a positive weight."""
    is_known: Bools = target.notna().all(axis=1).to_numpy()
    return is_known if weights is None else is_known & (weights > 0)


class Holdout(NamedTuple):
    """Rows that the model never saw, with their targets."""

    rows: Table
    target: pd.DataFrame
    weights: Floats  # one for each row; they sum to 1

    def take(self, row_indices: Ints) -> Holdout:
        """Return the holdout of these rows, of which at least one must have weight."""
        rows, weights = self.rows.take(row_indices), self.weights[row_indices]
        return Holdout(rows, self.target.iloc[row_indices], weights / weights.sum())


@dataclass(frozen=True, eq=False, kw_only=True)
class Context(ReferenceContext):
    """The model and the validated arguments of an `Explainer`."""

    model: Model
    target: pd.DataFrame | None = None
    holdout: Holdout | None = None
    holdout_labels: pd.Index | None = None  # as given; a reference without labels drops them
    mean_weight: float = 1.0  # of the user's `weights`, whose scale matters to a refit
    output: Hashable | None = None  # as the user chose it
    target_labels: Mapping[Hashable, str] = field(default_factory=dict)
    declaration: Declaration = field(default_factory=Declaration)
    special_values: SpecialValues = field(default_factory=dict)  # as the user declared them
    placeholder_columns: tuple[int, ...] = ()  # unused ones, whose values a bundle did not keep

    @property
    def task(self) -> Task | None:
        """The declared task, or else that of the model's objective; None if neither is known."""
        return resolve_task(self.declaration.task, self.model.task)

    def get_latest_cached(self, name: str, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value for `key`. Only the latest is kept, so a sweep uses bounded memory."""
        latest: dict[Hashable, Value] = self.get_cached(CacheKey(name), dict)
        key = self, key  # a context from `dataclasses.replace` shares the cache of its original
        if (value := latest.get(key)) is None:
            value = compute()
            latest.clear()
            latest[key] = value
        return value

    def get_per_unit(self) -> Context:
        """Return the context at an exposure of 1, which curves and narratives describe."""
        model = self.get_cached(CacheKey("per-unit model"), self.model.create_per_unit_model)
        if model is self.model:
            return self
        return self.get_cached(CacheKey("per unit"), lambda: self.replace_fields(model=model))

    def get_deployed(self) -> Context:
        """Return the context with each row's own exposure, which metrics and decisions need."""
        model = self.model.deployed_model
        if model is None:
            return self
        return self.get_cached(CacheKey("deployed"), lambda: self.replace_fields(model=model))

    def get_perturbation_predictor(self, rows: Table) -> PerturbationPredictor:
        """Return a predictor of `rows` with columns replaced; cached for `data` and the holdout."""
        get_predictor = partial(self.model.get_perturbation_predictor, rows, self)
        if self.holdout is not None and rows is self.holdout.rows:
            return self.get_cached(CacheKey("holdout perturbation"), get_predictor)
        return get_predictor()

    def map_parallel(self, work: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
        """Yield `work(item)` for each item in order, on several threads if the model allows it."""
        return self.model.map_parallel(work, items, self.threads)
