"""The additive parts of a model's score: piecewise constant, linear, or opaque."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from whyso.data.arrays import Array, Floats, Ints, compute_start_offsets
from whyso.data.table import Table
from whyso.kernels.boxes import fill_leaf_boxes
from whyso.models import links
from whyso.models.adapters.column_lineage import Breakpoints
from whyso.models.cells.leaves import Leaves, Space, pack_states
from whyso.models.composite import WeightedSumModel
from whyso.models.inputs import ModelInputs
from whyso.models.linear import LinearModel
from whyso.models.lookup.model import LookupModel
from whyso.models.lookup.spec import IntervalBinning
from whyso.models.model import Model
from whyso.models.offsets import OffsetModel
from whyso.models.products import ProductSumModel
from whyso.models.trees.model import TreeEnsembleModel

_MAGNITUDES = np.union1d(np.linspace(0, 40, 8001), np.geomspace(1e-9, 1e40, 1961))
_LINK_GRID = np.union1d(-_MAGNITUDES, _MAGNITUDES)


class PiecewisePart(ABC):
    """A function of some bin columns, each of which bins one of the model's `inputs`.

    Attributes:
        input_indices: Each bin column's input; -1 for a combination of several.
        combined_inputs: The inputs that take part in combinations.
        breakpoints: For each bin column, the input values between which its bin is monotone.
        bin_counts: The number of bins of each bin column.
    """

    model: Model
    intercept: Floats
    inputs: ModelInputs
    input_indices: Ints
    combined_inputs: Ints = np.zeros(0, np.int64)
    breakpoints: Sequence[Breakpoints]
    bin_counts: Ints
    leaf_count: int

    def list_source_columns(self) -> Ints:
        """Return the user's columns that any bin column depends on."""
        single = self.input_indices[self.input_indices >= 0]
        return self.inputs.get_source_columns(np.concatenate([single, self.combined_inputs]))

    def list_labels(self, bin_column: int) -> Breakpoints:
        """Return labels such that all others have the same bin, or None if none are known."""
        pieces = self.inputs.get_pieces(int(self.input_indices[bin_column]))
        return pieces.knots if pieces and pieces.degree == 0 else None

    def predict(self, rows: Table, weights: Floats) -> Floats:
        """Return the sum of the values of the leaves of `create_leaves` that each row reaches."""
        return np.asarray((self.model.predict_raw(rows) - self.intercept) @ weights)

    @abstractmethod
    def bin_rows(self, rows: Table) -> Array:
        """Return the bins (bin columns × rows)."""

    @abstractmethod
    def create_leaves(self, space: Space, weights: Floats) -> Leaves:
        """Return the raw scores' sum under `weights`, less its intercept, as boxes in `space`."""


class TreePart(PiecewisePart):
    def __init__(self, model: TreeEnsembleModel) -> None:
        self.inputs, self._scorer = model.inputs, model.scorer
        ensemble, binning = model.scorer.ensemble, model.scorer.ensemble.binning
        self.input_indices, self.combined_inputs = binning.map_encoded_columns(ensemble.used_inputs)
        self.breakpoints, self.bin_counts = binning.list_breakpoints(), binning.bin_counts
        self.model, self.intercept = model, ensemble.offset
        self.leaf_count = int(ensemble.is_leaf.sum())

    def list_labels(self, bin_column: int) -> Breakpoints:
        pieces = self.inputs.get_pieces(int(self.input_indices[bin_column]))
        stored = self.breakpoints[bin_column] or ()
        if pieces and any(isinstance(label, str) for label in stored):
            return (*pieces.knots, *stored)
        return super().list_labels(bin_column)

    def bin_rows(self, rows: Table) -> Array:
        return self._scorer.binner.bin_rows(rows, 1).rows.bins[: len(self.bin_counts), : len(rows)]

    def create_leaves(self, space: Space, weights: Floats) -> Leaves:
        ensemble, (variables, bins) = self._scorer.ensemble, space.bin_columns[self]
        boxes = np.empty((self.leaf_count, len(space.full_box)), np.int64)
        fill_leaf_boxes(
            ensemble.forest.nodes,
            ensemble.forest.bitsets,
            ensemble.depths,
            space.word_starts[variables],
            compute_start_offsets(list(map(len, bins))),
            np.concatenate([np.zeros(0, np.int64), *bins]),
            np.tile(space.full_box, (ensemble.max_depth + 1, 2, 1)),
            boxes,
        )
        trees = np.repeat(np.arange(len(ensemble.node_counts)), ensemble.node_counts // 2 + 1)
        return Leaves(boxes, ensemble.project_values(weights)[ensemble.is_leaf], trees)


class LookupPart(PiecewisePart):
    model: LookupModel

    def __init__(self, model: LookupModel) -> None:
        self.inputs, self.model, binnings = model.inputs, model, model.spec.binnings
        self.intercept = model.spec.intercept
        self.input_indices = np.array([binning.input_index for binning in binnings], np.int64)
        self.breakpoints = [
            binning.special_values if isinstance(binning, IntervalBinning) else None
            for binning in binnings
        ]
        self.bin_counts = np.array([binning.bin_count for binning in binnings], np.int64)
        self.leaf_count = sum(table.entries[0].size for table in model.spec.tables)

    def bin_rows(self, rows: Table) -> Array:
        return self.model.encode_rows(rows, slice(0, len(rows)))

    def create_leaves(self, space: Space, weights: Floats) -> Leaves:
        (variables, bins), tables = space.bin_columns[self], []
        for binnings, entries in self.model.spec.tables:
            values = np.tensordot(weights, entries, 1)
            boxes = np.tile(space.full_box, (values.size, 1))
            for column, cell_bins in zip(binnings, np.indices(values.shape), strict=True):
                masks = pack_states(np.arange(self.bin_counts[column])[:, None] == bins[column])
                boxes[:, space.get_words(variables[column])] &= masks[cell_bins.ravel()]
            tables.append(Leaves(boxes, values.ravel(), np.zeros(values.size, np.int64)))
        return Leaves.concatenate(tables, space)


@dataclass(eq=False)
class Component:
    """A sum of parts, each with a weight for each of its raw scores.

    Attributes:
        convert_bound: Maps a bound on this sum's decrease to one on the model's.
        opaque_columns: The user's columns that parts of any other kind read, and for each a clause
            that says why nothing can be proved of it.
    """

    convert_bound: Callable[[float], float] = float
    piecewise: list[tuple[PiecewisePart, Floats]] = field(default_factory=list)
    linear: list[tuple[LinearModel, Floats]] = field(default_factory=list)
    opaque_columns: dict[int, str] = field(default_factory=dict)


class PartCache(dict[TreeEnsembleModel | LookupModel, PiecewisePart]):
    """Each model's part, which is created on first use."""

    def __missing__(self, model: TreeEnsembleModel | LookupModel) -> PiecewisePart:
        self[model] = TreePart(model) if isinstance(model, TreeEnsembleModel) else LookupPart(model)
        return self[model]


class Decomposer:
    """Splits weighted raw scores into components, which share the parts of equal models."""

    def __init__(self) -> None:
        self.parts = PartCache()

    def decompose(
        self, model: Model, weights: Floats, convert_bound: Callable[[float], float] = float
    ) -> list[Component]:
        """Return components such that, if none of them decreases, `raw @ weights` does not."""
        components = [Component(convert_bound)]
        self._add_model(model, weights, components)
        return components

    def decompose_response(self, model: Model) -> list[Component]:
        """Return the same for the response of a model with one raw score and one output."""
        components = [Component()]
        self._add_link(
            model, partial(model.outputs.compute_view, view="response"), np.ones(1), components
        )
        return components

    def _add_model(self, model: Model, weights: Floats, components: list[Component]) -> None:
        component = components[0]
        if not weights.any():
            return
        if isinstance(model, TreeEnsembleModel | LookupModel):
            component.piecewise.append((self.parts[model], weights))
        elif isinstance(model, LinearModel):
            component.linear.append((model, weights))
        elif isinstance(model, OffsetModel) and not model.term.is_multiplier:
            self._add_model(model.base, weights, components)
            component.opaque_columns |= dict.fromkeys(
                model.term.columns.tolist(), "it is the offset"
            )
        elif isinstance(model, WeightedSumModel):
            for term in model.terms:
                if term.function is links.identity:
                    self._add_model(term.model, term.weights @ weights, components)
                else:
                    self._add_link(term.model, term.function, term.weights @ weights, components)
        elif isinstance(model, ProductSumModel):
            _add_opaque_model(model, component, "the model multiplies it by another column")
        else:
            _add_opaque_model(model, component, "whyso has no proof for this kind of model")

    def _add_link(
        self,
        model: Model,
        link: Callable[[Floats], Floats],
        weights: Floats,
        components: list[Component],
    ) -> None:
        """Add `link(raw) @ weights`, which needs one raw score, or a softmax of two."""
        direction = {1: np.ones(1), 2: np.array([-1.0, 1.0])}.get(len(model.outputs.projection))
        if direction is None or (len(direction) == 2 and link is not links.softmax):
            _add_opaque_model(model, components[0], "its members' classes share a nonlinear link")
            return

        def apply_link(scores: Floats) -> Floats:
            with np.errstate(all="ignore"):
                return np.asarray(link(np.outer(scores, direction / len(direction))) @ weights)

        if not (sign := find_link_direction(apply_link)):
            _add_opaque_model(model, components[0], "one of its links is not monotone")
            return
        convert = partial(_convert_link_bound, apply_link, sign, components[0].convert_bound)
        components += self.decompose(model, sign * direction, convert)


def find_link_direction(link: Callable[[Floats], Floats]) -> float:
    """Return 1 if a function of one score never falls on a grid, -1 if it never rises, or 0."""
    with np.errstate(all="ignore"):
        try:
            values = link(_LINK_GRID)
        except ValueError:  # it is undefined for some score, as an inverse link is at 0
            return 0.0
        steps = np.nan_to_num(np.diff(values[~np.isnan(values)]), nan=0.0)
    return next((sign for sign in (1.0, -1.0) if (sign * steps >= -1e-12).all()), 0.0)


def _add_opaque_model(model: Model, component: Component, reason: str) -> None:
    component.opaque_columns |= dict.fromkeys(model.get_used_columns().tolist(), reason)


def _convert_link_bound(
    link: Callable[[Floats], Floats], sign: float, outer: Callable[[float], float], bound: float
) -> float:
    """Return a bound on the decrease of a monotone `link`, if its argument falls by `bound`."""
    if not bound:
        return 0.0
    lows = np.maximum(_LINK_GRID[:-1] - bound, 2 * _LINK_GRID[0])
    with np.errstate(invalid="ignore"):
        decreases = link(sign * _LINK_GRID[1:]) - link(sign * lows)
    return outer(float(np.nan_to_num(decreases, nan=np.inf, posinf=np.inf).max()))
