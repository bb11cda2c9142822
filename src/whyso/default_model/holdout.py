"""Choosing a default model's holdout: random rows, whole entities, or the latest rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from whyso.data import preparation_notes
from whyso.data.arrays import Bools, Ints
from whyso.default_model.preparation import MIN_ROWS, PreparedTable
from whyso.default_model.times import parse_time_text
from whyso.stats.splitting import assign_strata, split_by_entity
from whyso.text.format import format_list, format_value

HOLDOUT_FRACTION = 0.25
MIN_HOLDOUT_ROWS = 5


class Split(NamedTuple):
    is_held_out: Bools
    description: str  # completes "It held out another 100 rows,"
    notes: list[str]


def choose_holdout(table: PreparedTable, has_classes: bool, start: Any, seed: int) -> Split:
    """Return the split by time if the table has times, else by entity if it has those."""
    targets, entities = table.targets, table.entities
    if table.times is not None:
        return _split_by_time(table.times, targets, has_classes, start)
    if entities is None:
        return Split(_hold_out_rows(targets, has_classes, seed), "chosen at random", [])
    is_held_out = hold_out_entities(targets, has_classes, entities.ids, HOLDOUT_FRACTION, seed)
    if not is_held_out.any():
        raise ValueError(
            f"The rows belong to {entities.count} entities, by "
            f"{format_list(entities.key_names)}, and each is needed to fit some class of "
            f"{targets.name!r}, so none can be held out. Merge rare classes, or add rows of "
            "more entities."
        )
    note = preparation_notes.format_entities(entities, len(np.unique(entities.ids[is_held_out])))
    return Split(is_held_out, "chosen at random", [note])


def _split_by_time(times: pd.Series, targets: pd.Series, has_classes: bool, start: Any) -> Split:
    """Hold out the rows from `start`; by default, from the time that comes nearest to a quarter."""
    subject, is_date = f"`time_column` {times.name!r}", is_datetime64_any_dtype(times)
    if not (is_date or is_numeric_dtype(times)):
        raise ValueError(
            f"{subject} holds values such as {format_list(times.dropna().unique(), 2)}. Convert it "
            "to dates, or to numbers such as years."
        )
    if missing_count := int(times.isna().sum()):
        raise ValueError(f"{subject} is missing in {missing_count:,} rows. Drop or complete them.")
    if start is None:
        counts = times.value_counts().sort_index()
        later_fractions = 1 - counts.cumsum().to_numpy()[:-1] / len(times)
        if not len(later_fractions):
            raise ValueError(f"{subject} is the same in every row. Choose another column.")
        start = counts.index[1 + np.abs(later_fractions - HOLDOUT_FRACTION).argmin()]
    else:
        start = _parse_start(start, times, is_date)
    is_held_out, start_text = (times >= start).to_numpy(bool), _format_time(start)
    earlier, later = targets[~is_held_out], targets[is_held_out]
    if len(earlier) < MIN_ROWS - MIN_HOLDOUT_ROWS or len(later) < MIN_HOLDOUT_ROWS:
        raise ValueError(
            f"{subject} has {len(earlier):,} rows before {start_text} and {len(later):,} from "
            f"then on, which is too few. It runs from {_format_time(times.min())} to "
            f"{_format_time(times.max())}; choose another `holdout_start`."
        )
    if has_classes and (unseen := sorted(set(later) - set(earlier))):
        raise ValueError(
            f"No row before {start_text} has the outcome {format_list(unseen)}, so a model cannot "
            "learn it. Choose a later `holdout_start`, or merge outcomes with `bad` and `good`."
        )
    return Split(is_held_out, f"those from {start_text} on", [])


def _parse_start(start: Any, times: pd.Series, is_date: bool) -> pd.Timestamp | float:
    try:
        if not is_date:
            return float(start)
        parsed = pd.to_datetime(str(start), format="ISO8601", errors="coerce")
        if parsed is pd.NaT:
            parsed = parse_time_text(pd.Series([str(start)]))[0]
    except (TypeError, ValueError):
        raise ValueError(
            f"`holdout_start` is {start!r}. Pass a value like those of {times.name!r}, such as "
            f"{_format_time(times.max())}."
        ) from None
    if parsed.tz is None:
        return parsed.tz_localize(times.dt.tz)
    return parsed.tz_convert(times.dt.tz)


def _format_time(time: Any) -> str:
    return format_value(time) if isinstance(time, pd.Timestamp) else f"{time:.15g}"


def _hold_out_rows(targets: pd.Series, has_classes: bool, seed: int) -> Bools:
    """Return a stratified holdout mask. A stratum of two rows or more is on both sides."""
    strata = assign_strata(targets, has_classes)
    if not has_classes and len(strata) < 10 / HOLDOUT_FRACTION:  # too few rows to split deciles
        strata = np.zeros_like(strata)
    rng, is_held_out = np.random.default_rng(seed), np.zeros(len(strata), bool)
    for stratum in np.unique(strata):
        row_indices = np.flatnonzero(strata == stratum)
        size = max(round(HOLDOUT_FRACTION * len(row_indices)), min(len(row_indices) - 1, 1))
        is_held_out[rng.choice(row_indices, size, replace=False)] = True
    return is_held_out


def hold_out_entities(
    targets: pd.Series, has_classes: bool, entity_ids: Ints, fraction: float, seed: int
) -> Bools:
    """Return a mask of whole entities: about `fraction` of the rows, and never all of a class."""
    strata, rng = assign_strata(targets, has_classes), np.random.default_rng(seed)
    held_out, _ = split_by_entity(entity_ids, strata, has_classes, [fraction, 1 - fraction], rng)
    is_held_out = np.zeros(len(strata), bool)
    is_held_out[held_out] = True
    for stratum in np.unique(strata) if has_classes else ():
        if is_held_out[strata == stratum].all():
            is_held_out[entity_ids == entity_ids[np.argmax(strata == stratum)]] = False
    return is_held_out
