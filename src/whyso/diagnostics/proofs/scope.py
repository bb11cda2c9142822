"""What every search over all inputs shares: the cell model, real rows, and confirmation."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from whyso.data.arguments import validate_integer
from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.table import Column, Table
from whyso.diagnostics.proofs.levels import read_column
from whyso.models import links
from whyso.models.cells.curves import measure_drops
from whyso.models.cells.domains import MAX_MAGNITUDE, Domain, restrict_domains
from whyso.models.cells.edits import Edit, mask_accepted
from whyso.models.cells.model import CellModel
from whyso.models.cells.parts import Component, Decomposer, find_link_direction
from whyso.models.cells.precision import depends_on_narrow_dtypes
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_sample import subsample_reference
from whyso.stats.sampling import select_spaced_indices
from whyso.text.format import format_list

DEFAULT_BUDGET = 500  # in millions of operations, for each search
MAX_ROWS, MAX_BLACK_BOX_ROWS = 5_000, 1_000
LINK_ROWS = 256  # on which the direction of an unknown link is tested
_PROBE_WARNINGS = (
    ".* encountered in |Found unknown categories|Data has categories outside|"
    "Constructing a Categorical"
)
# A smaller change, relative to the scores, is rounding. A black box may compute in float32.
CONVERTED_TOLERANCE, BLACK_BOX_TOLERANCE = 1e-11, 2e-6
EXTREME_MAGNITUDE = MAX_MAGNITUDE / 1e10  # a larger input or bound comes from an open range


@dataclass(frozen=True, eq=False)
class Scope:
    """One output over some domains. `row_indices` and `weights` sample the rows within them.

    Attributes:
        cell_models: Together they cover every input. The last has the whole domains. If the model's
            precision depends on narrow dtypes, one that keeps the reference's comes before it.
    """

    context: Context
    scale: Scale
    cell_models: tuple[CellModel, ...]
    row_indices: Ints
    weights: Floats
    max_work: float

    @property
    def cells(self) -> CellModel:
        """The cell model that computes as the user's model does on the reference."""
        return self.cell_models[0]

    @cached_property
    def rows(self) -> Table:
        return self.context.reference.take(self.row_indices)

    @cached_property
    def _predictor(self) -> PerturbationPredictor:
        return self.context.get_perturbation_predictor(self.rows)

    def get_predictor(self, rows: Table) -> PerturbationPredictor:
        return (
            self._predictor if rows is self.rows else self.context.get_perturbation_predictor(rows)
        )

    def compute_tolerance(self, scores: Floats) -> Floats:
        """Return the largest change along the last axis of `scores` that counts as rounding."""
        is_black_box = self.context.model.backend == "black box"
        tolerance = BLACK_BOX_TOLERANCE if is_black_box else CONVERTED_TOLERANCE
        return np.asarray(tolerance * np.abs(scores).max(axis=-1))

    def limit_bound(self, bound: float) -> float:
        """Return a bound on a change as it is reported: at most 1 for a probability."""
        if self.context.model.outputs.is_probability_on(self.scale):
            return min(bound, 1.0)
        return bound if bound < EXTREME_MAGNITUDE else np.inf

    def split_edits(self, edits: Sequence[Edit]) -> list[Sequence[Edit]]:
        """Return batches of `edits`, such that no edit changes the precision of another's rows."""
        return [edits] if edits and len(self.cell_models) == 1 else [[edit] for edit in edits]

    def score_edits(self, edits: Sequence[Edit]) -> list[tuple[Floats, Floats] | None]:
        """Return whyso's scores of each edit's rows, and the user's model's; None if it fails."""
        return [scores for batch in self.split_edits(edits) for scores in self._score_batch(batch)]

    def _score_batch(self, edits: Sequence[Edit]) -> list[tuple[Floats, Floats] | None]:
        model, rows = self.context.model, self.cells.finder.create_rows(*edits)
        try:
            converted = model.predict(rows, self.scale)[:, 0]
            if self.scale == "score":
                raw = model.predictor.predict_raw(rows)
                native = model.outputs.compute_view(raw, "score")[:, 0]
            else:
                responses = model.predictor.predict_response(rows)
                native = responses[:, model.outputs.response_indices[0]]
        except ValueError:  # the model accepts each value, but perhaps not in such a row
            return [None] if len(edits) == 1 else [self._score_batch([edit])[0] for edit in edits]
        ends = np.cumsum([edit.row_count for edit in edits])[:-1]
        return list(zip(np.split(converted, ends), np.split(native, ends), strict=True))

    def mask_accepted(self, column_index: int, values: Array) -> Bools:
        """Return which of a column's `values` the whole model accepts."""

        def predict(some: Array) -> Floats:
            rows = self.cells.finder.create_rows(Edit(0, {column_index: some}))
            return self.context.model.predict(rows, self.scale)

        return mask_accepted(predict, values)

    def to_frame(self, edit: Edit) -> pd.DataFrame:
        return self.cells.finder.create_rows(edit).to_pandas().reset_index(drop=True)


def create_scope(
    context: Context, domains: Mapping[int, Domain], max_rows: int | None, budget: int | None
) -> Scope:
    """Return the scope of the context's one output. `max_rows` and `budget` are the user's."""
    if max_rows is None:
        max_rows = MAX_BLACK_BOX_ROWS if context.model.backend == "black box" else MAX_ROWS
    max_rows = validate_integer("max_rows", max_rows, 1)
    columns = {index: read_column(context, index) for index in domains}
    row_indices, weights = _sample_rows(context, columns, domains, max_rows)
    max_work = 1e6 * validate_integer("budget", DEFAULT_BUDGET if budget is None else budget, 0)
    scale = _select_scale(context)
    components = _decompose_model(context, scale)
    domains = restrict_domains(components, context.reference, domains)
    create_cells = partial(CellModel, components, context.reference, domains, row_indices, columns)
    cells = create_cells()
    if empty := [columns[index].name for index in domains if not len(cells.finder.states[index])]:
        raise ValueError(f"`bounds` allow no value of {format_list(empty)} that the model accepts.")
    cell_models: tuple[CellModel, ...] = (cells,)
    if depends_on_narrow_dtypes(cells.parts, context.reference):
        cell_models = create_cells(keeps_dtypes=True), cells
    return Scope(context, scale, cell_models, row_indices, weights, max_work)


def list_linear_columns(context: Context) -> list[int]:
    """Return the indices of the columns that any linear part reads."""
    components = _decompose_model(context, _select_scale(context))
    return sorted({int(j) for c in components for m, _ in c.linear for j in m.get_used_columns()})


@contextmanager
def ignore_probe_warnings() -> Iterator[None]:
    """Hide what a model's steps say about the unusual values that a search tries."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _PROBE_WARNINGS)
        yield


def _sample_rows(
    context: Context, columns: Mapping[int, Column], domains: Mapping[int, Domain], max_rows: int
) -> tuple[Ints, Floats]:
    """Return the indices and weights of up to `max_rows` reference rows within the domains."""
    weights = context.weights.copy()
    for index, domain in domains.items():
        weights *= domain.contains(columns[index])
    if not weights.any():
        return np.zeros(0, np.intp), np.zeros(0)
    inside = context.replace_fields(weights=weights / weights.sum())
    return subsample_reference(inside, max_rows, "monotonicity")


def _select_scale(context: Context) -> Scale:
    """Return "response" if that can fall as the score rises, as for one of several classes."""
    outputs = context.model.outputs
    if len(outputs.projection) == 1 and outputs.link.inverse_link is None:
        rows = context.reference.take(select_spaced_indices(len(context.reference), LINK_ROWS))
        scores, responses = (context.model.predict(rows, s)[:, 0] for s in ("score", "response"))
        drop = measure_drops(responses[np.lexsort([responses, scores])]).max()
        return "response" if drop > BLACK_BOX_TOLERANCE * np.abs(responses).max() else "score"
    if len(outputs.projection) == 1:
        raw = outputs.projection[0]  # of a score of 1
        direction = find_link_direction(
            lambda s: outputs.compute_view(np.outer(s, raw), "response")[:, 0]
        )
        return "score" if direction > 0 else "response"
    is_shared = not (outputs.has_identity_link or outputs.is_response_recoverable)
    is_separate = outputs.link.inverse_link in (links.sigmoid, np.exp)
    return "response" if is_shared and not is_separate else "score"


def _decompose_model(context: Context, scale: Scale) -> list[Component]:
    model, decomposer = context.model, Decomposer()
    weights, reason = model.outputs.projection[:, 0], "the model is a black box"
    if model.backend != "black box":
        if scale == "score":
            return decomposer.decompose(model, weights)
        if len(weights) == 1 and model.outputs.link.inverse_link is not None:
            return decomposer.decompose_response(model)
        if model.outputs.link.inverse_link is links.softmax:
            # A probability cannot fall unless its lead over another class does, and its slope in
            # that lead is at most a quarter.
            leads = weights - np.eye(len(weights))[weights == 0]
            return [c for lead in leads for c in decomposer.decompose(model, lead, lambda b: b / 4)]
        reason = "whyso cannot bound the link from its scores to this output"
    return [Component(opaque_columns=dict.fromkeys(range(len(context.reference.names)), reason))]
