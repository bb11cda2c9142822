"""Detecting, from a tree model's covers, a table that is encoded differently than in training.

A model may have lost its missing-value code, its column names or its category labels. No absolute
misfit shows that, since a reference of approved rows also differs from the training rows. So each
check compares the given encoding with the best alternative, on the same rows and splits.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats, Ints
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.weighted_sum import SpecAdapter, WeightedSumSpec
from whyso.models.category_checks import describe_wrong_codes, list_coded_inputs
from whyso.models.composite import WeightedSumModel
from whyso.models.converted_model import ConvertedModel
from whyso.models.covers import CoverModel, Misfit, NodeVisits
from whyso.models.inputs import ModelInputs
from whyso.models.predictor import NativePredictor
from whyso.models.representation import ModelSpec, TreeEnsembleSpec
from whyso.text.format import format_list

MIN_ROWS, MAX_ROWS, MAX_VALUES = 30, 2048, 2**21
TREE_COUNT = 24
MAX_MISSING_CODE_TREES = 100
MAX_REORDERED_COLUMNS = 64
# An encoding is wrong if its chi-square is this many times the expected one, its effect size is
# above the minimum, and an alternative leaves at most the fraction of it.
MIN_CHI_SQUARE_RATIO, MIN_EFFECT_SIZE, MAX_REMAINING_FRACTION = 2.0, 0.05, 0.25
MIN_RATIO_TO_OTHERS = 3.0  # another population, such as approved rows, shifts many columns
# Rows may be a subset of the training population, such as its approved rows, unless some node
# holds this fraction of them beyond this many times its fraction in training.
MIN_EXCESS_FRACTION, MAX_SUBSET_RATIO = 0.1, 8.0
MIN_DOMINANT_FRACTION, MAX_REMAINING_FRACTION_OF_SUBSET = 0.3, 0.05
# A missing-value code has few alternatives, so a smaller gain is decisive.
MIN_CODE_GAIN, MIN_CODE_GAIN_FRACTION = 20.0, 0.15
MAX_SHIFT = 0.25  # about the effect size of a reference of only approved or declined rows
_OVERRIDE_HINT = (
    "If `data` is right as it is, pass `predictions` or `trust_inputs` (--trust-inputs)."
)


def check_inputs(spec: ModelSpec, model: ConvertedModel, reference: Table) -> None:
    """Raise ValueError if another encoding of `reference` fits `spec` decisively better.

    `model` is the backend of `spec`. A representation that stores no training statistics passes.
    """
    predictor = copy(model.predictor)
    all_columns = np.arange(len(predictor.input_columns))
    if not model.has_steps and (
        first := next(_iter_tree_members(spec, predictor.adapter, all_columns), None)
    ):
        trees, predictor.adapter = first
        _check_tree_inputs(trees, predictor, reference)
    if isinstance(reference, FrameTable) and pd.Categorical in map(type, reference.arrays):
        _check_category_codes(spec, model, reference)


def _iter_tree_members(
    spec: ModelSpec, adapter: ModelAdapter, all_columns: Ints
) -> Iterator[tuple[TreeEnsembleSpec, ModelAdapter]]:
    """Yield the tree models, at any depth, that take `all_columns`; each with its adapter."""
    if isinstance(spec, TreeEnsembleSpec):
        yield spec, adapter
    elif isinstance(spec, WeightedSumSpec):
        for member, member_spec in zip(spec.members, spec.member_specs, strict=True):
            if member.columns is None or np.array_equal(member.columns, all_columns):
                owner = adapter if isinstance(member.adapter, SpecAdapter) else member.adapter
                yield from _iter_tree_members(member_spec, owner, all_columns)


def _iter_tree_inputs(
    spec: ModelSpec, model: ConvertedModel
) -> Iterator[tuple[TreeEnsembleSpec, ModelInputs]]:
    """Yield the tree models at any depth, each with the inputs that it takes after any steps."""
    if isinstance(spec, TreeEnsembleSpec):
        yield spec, model.inputs
    elif isinstance(spec, WeightedSumSpec) and isinstance(model, WeightedSumModel):
        for member_spec, term in zip(spec.member_specs, model.terms, strict=True):
            yield from _iter_tree_inputs(member_spec, term.model)


def _sample_rows(reference: Table, column_count: int) -> Table:
    row_count = min(len(reference), MAX_ROWS, max(MAX_VALUES // column_count, MIN_ROWS))
    return reference.take(np.linspace(0, len(reference) - 1, row_count).astype(np.intp))


def _encode_sample(trees: TreeEnsembleSpec, sample: Table) -> Floats:
    """Return the spec's columns × rows, with NaN in a column that no split reads."""
    used = np.unique(trees.column[trees.left >= 0])
    column_count = len(sample.names if trees.inputs is None else trees.inputs)
    values = np.full((column_count, len(sample)), np.nan)
    values[used] = trees.encode(sample, used)
    return values


def _check_category_codes(spec: ModelSpec, model: ConvertedModel, reference: Table) -> None:
    """Check the first tree model that reads a categorical column by its codes."""
    for trees, inputs in _iter_tree_inputs(spec, model):
        if list_coded_inputs(trees, inputs.transform(inputs.sample, slice(0, len(inputs.sample)))):
            rows = _sample_rows(reference, inputs.input_count)
            sample = inputs.transform(rows, slice(0, len(rows)))
            coded_inputs, values = list_coded_inputs(trees, sample), _encode_sample(trees, sample)
            if message := describe_wrong_codes(trees, coded_inputs, values):
                raise ValueError(f"{message} {_OVERRIDE_HINT}")
            return


def _check_tree_inputs(
    trees: TreeEnsembleSpec, predictor: NativePredictor, reference: Table
) -> None:
    """Check the column order and the missing-value code."""
    adapter = predictor.adapter.resolve_delegate()
    is_testable = len(reference) >= MIN_ROWS and not reference.is_sparse and not trees.combinations
    if not is_testable or not (trees.left >= 0).any():
        return
    may_lack_code = adapter.may_lose_missing_code and predictor.missing_code is None
    is_matched_by_index = (adapter.input_names is not None) != reference.has_names
    if not (may_lack_code or is_matched_by_index):
        return
    sample = predictor.select_inputs(_sample_rows(reference, len(predictor.input_columns)))
    values = _encode_sample(trees, sample)
    if is_matched_by_index:
        inputs = np.arange(len(sample.names)) if trees.inputs is None else trees.inputs
        _check_column_order(CoverModel(trees, TREE_COUNT), sample, inputs, values)
    if may_lack_code:
        _check_missing_code(trees, sample, values)


def _is_poor_fit(misfit: Misfit) -> bool:
    """Return whether the misfit is both significant and large."""
    is_significant = misfit.chi_square > MIN_CHI_SQUARE_RATIO * misfit.node_count + 50
    return is_significant and misfit.effect_size > MIN_EFFECT_SIZE


def _is_decisive(
    model: CoverModel, given: NodeVisits, alternative: NodeVisits, columns: Ints
) -> bool:
    """Return whether the alternative repairs a misfit of `columns` that other columns lack.

    Selecting rows by score causes such a misfit too, if `columns` dominate the score. Where the
    rows could be such a subset, each of `columns` must fit poorly, and no column afterwards.
    """
    before, after = (model.compute_misfit(visits, columns) for visits in (given, alternative))
    others = model.compute_misfit(alternative, np.setdiff1d(model.columns, columns))
    is_repaired = after.effect_size < MAX_REMAINING_FRACTION * before.effect_size
    is_isolated = before.effect_size > MIN_RATIO_TO_OTHERS * others.effect_size
    if not (_is_poor_fit(before) and is_repaired and is_isolated):
        return False
    if (
        model.compute_importance_fraction(columns) < MIN_DOMINANT_FRACTION
        or model.compute_excess_fraction(given, MAX_SUBSET_RATIO) > MIN_EXCESS_FRACTION
    ):
        return True
    return (
        bool(np.isin(columns, _find_poor_columns(model, given)).all())
        and after.effect_size < MAX_REMAINING_FRACTION_OF_SUBSET * before.effect_size
        and not _find_poor_columns(model, alternative)
    )


def _check_missing_code(trees: TreeEnsembleSpec, sample: Table, values: Floats) -> None:
    """Raise ValueError if the covers fit much better with some code in `values` read as NaN."""
    codes = [code for code in _list_candidate_codes(values) if (values == np.float32(code)).any()]
    if not codes:
        return
    splits = np.flatnonzero(trees.left >= 0)
    columns, defaults = trees.column[splits], trees.missing_left[splits]
    sets = trees.category_set
    is_numeric = np.ones(len(splits), bool) if sets is None else sets[splits] < 0
    # Where training had no missing values, XGBoost sends them right; its exact method, left.
    maxima = np.fmax.reduce(values, axis=1)
    roots = trees.starts[np.searchsorted(trees.starts, splits, "right") - 1]
    root_covers = trees.cover[roots]
    isolates_missing = trees.threshold[splits] >= maxima[columns]
    isolates_missing &= trees.cover[roots + trees.right[splits]] > 0.01 * root_covers
    has_nan = np.isnan(values).sum(axis=1) > 0
    is_complete = ~has_nan[columns] & is_numeric
    is_unexplained = ((defaults != defaults[is_complete].all()) | isolates_missing) & is_complete
    left_covers = trees.cover[roots + trees.left[splits]]
    left_splits = splits[is_numeric & ~defaults & (left_covers > 0.02 * root_covers)]
    # The exact method splits midway between two training values.
    with np.errstate(over="ignore", invalid="ignore"):
        is_midpoint = trees.threshold[splits].astype(np.float32) % 1 == 0.5
    left_splits = np.union1d(left_splits, splits[is_numeric & is_midpoint])

    for code in codes:
        if _is_training_value(code, trees, left_splits, values):
            continue
        is_code = values == np.float32(code)
        differs = is_code.any(axis=1)[columns] & is_numeric
        is_suspect = (differs & is_unexplained).any()
        differs &= (code <= trees.threshold[splits]) != defaults
        if not differs.any() or (code == 0 and not is_suspect):
            continue
        last_split = splits[differs][: 4 * TREE_COUNT][-1]
        tree_count = min(
            int(np.searchsorted(trees.starts, last_split, "right")), MAX_MISSING_CODE_TREES
        )
        model, affected = CoverModel(trees, tree_count), np.unique(columns[differs])
        given = model.compute_misfit(model.route_rows(values), affected)
        masked = model.compute_misfit(model.route_rows(np.where(is_code, np.nan, values)), affected)
        gain = given.chi_square - masked.chi_square
        min_gain = max(MIN_CODE_GAIN, MIN_CODE_GAIN_FRACTION * given.chi_square)
        # Rows that fit under neither encoding are unlike the training rows, and show nothing.
        fits = masked.effect_size < max(MAX_SHIFT, MAX_REMAINING_FRACTION * given.effect_size)
        if gain > min_gain and fits:
            cause = "on a sparse matrix, whose zeros are missing" if code == 0 else "so"
            raise ValueError(
                f"`data` holds {code:g} in {format_list(sample.names[j] for j in affected)}, and "
                "the model's trees show that it meant missing in training. XGBoost does not save "
                f"that setting. Pass missing={code:g} (--missing-code={code:g}) if the model is "
                f"deployed {cause}, or else NaN."
            )


def _is_training_value(
    code: float, trees: TreeEnsembleSpec, left_splits: Ints, values: Floats
) -> bool:
    """Return whether a split sent training rows left that can only have held `code` as a number.

    `left_splits` sent many rows left and no missing values, or lie midway between two integers.
    """
    thresholds = trees.threshold[left_splits]
    columns = np.unique(trees.column[left_splits[(code <= thresholds) & (thresholds < code + 1)]])
    return any(
        np.nanmin(column, initial=np.inf) == code and not (column % 1 > 0).any()
        for column in values[columns]
    )


def _list_candidate_codes(values: Floats) -> list[float]:
    """Return 0, repeated negative integers at a column's minimum, and nines at its maximum."""
    minima, maxima = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    is_negative = (minima < 0) & (minima == np.round(minima))
    minima = minima[is_negative]
    low_codes = minima[(values[is_negative] == minima[:, np.newaxis]).sum(axis=1) > 1]
    maxima = np.unique(maxima[maxima >= 94])
    high_codes = [v for v in maxima if re.fullmatch(r"9+[5-9]|1(0{8,})", f"{v:.9g}")]
    return [0.0, *np.unique(low_codes)[:8].tolist(), *map(float, high_codes)]


def _check_column_order(model: CoverModel, sample: Table, inputs: Ints, values: Floats) -> None:
    """Raise ValueError if the covers fit decisively better with the numeric columns permuted."""
    given_visits = model.route_rows(values)
    if not (poor_inputs := inputs[_find_poor_columns(model, given_visits)].tolist()):
        return
    from scipy.optimize import linear_sum_assignment

    numeric = [j for j in range(len(sample.names)) if sample.get_dtype(j).kind in "biuf"]
    suspects = dict.fromkeys([*poor_inputs, *numeric])
    movable = np.array([j for j in suspects if j in numeric][:MAX_REORDERED_COLUMNS], np.intp)
    numbers = sample.to_numbers(movable)
    order, visits = np.arange(len(movable)), given_visits
    for _ in range(3):  # a wrong split also distorts the rows that reach the splits below it
        costs = np.array(
            [_compute_input_costs(model, visits, inputs == j, numbers) for j in movable]
        )
        # Of columns that fit equally well, an input keeps its own.
        costs = costs.reshape(len(order), len(order))
        order = linear_sum_assignment(np.where(np.eye(len(order)), costs, 1.25 * costs + 5))[1]
        reordered = values.copy()
        for index, source in zip(movable, order, strict=True):
            reordered[inputs == index] = numbers[source]
        visits = model.route_rows(reordered)
    moved = movable[order != np.arange(len(order))]
    columns = np.flatnonzero(np.isin(inputs, moved))
    if _is_decisive(model, given_visits, visits, columns):
        names = np.array(sample.names, object)
        names[movable] = names[movable[order]]
        raise ValueError(
            "The model's columns are matched by position, and its trees show that it was fitted "
            f"on another order than that of `data`, such as {format_list(names, 30)}. Pass the "
            f"columns in their training order. {_OVERRIDE_HINT}"
        )


def _find_poor_columns(model: CoverModel, visits: NodeVisits) -> list[int]:
    """Return the spec columns whose splits fit poorly, the worst first."""
    misfits = [Misfit(*fields) for fields in model.compute_column_misfits(visits).tolist()]
    poor = [column for column, misfit in enumerate(misfits) if _is_poor_fit(misfit)]
    return sorted(poor, key=lambda column: -misfits[column].chi_square)


def _compute_input_costs(
    model: CoverModel, visits: NodeVisits, is_column: np.ndarray, candidates: Floats
) -> list[float]:
    """Return the chi-square at the splits on one input, if each candidate column supplied it."""
    visits = visits.select_entries(is_column[model.columns[visits.nodes]])
    directions = (model.compute_directions(visits.nodes, v[visits.rows]) for v in candidates)
    return [model.compute_misfit(replace(visits, goes_left=left)).chi_square for left in directions]
