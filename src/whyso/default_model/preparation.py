"""Preparing a table for a default model: its outcome, its dates, and the columns to fit on."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whyso.data import preparation_notes
from whyso.data.dates import parse_iso_dates
from whyso.data.identifiers import IdentifierDetector
from whyso.data.identifiers.entities import Entities, find_entities, group_by_key
from whyso.data.validation import validate_table
from whyso.default_model.times import parse_time_text
from whyso.evaluation import estimators
from whyso.io.names import casefold_name, match_label
from whyso.text.format import format_count, format_list, format_value, join_words, suggest_name

MIN_ROWS = 20
MAX_CLASSES = 50
BAD, GOOD = "bad", "good"


@dataclass(frozen=True, eq=False)
class PreparedTable:
    features: pd.DataFrame
    targets: pd.Series
    entities: Entities | None
    times: pd.Series | None  # dates or numbers; not among `features`
    notes: list[str]


def prepare_table(
    frame: pd.DataFrame,
    target_column: Hashable,
    *,
    bad: Any = None,
    good: Any = None,
    time_column: Hashable | None = None,
    entity_column: Hashable | None = None,
) -> PreparedTable:
    """Return the rows and columns to fit on. The arguments are those of `default_explainer`."""
    features, targets, steps = _split_target(frame, target_column)
    if bad is not None or good is not None:
        targets, status_steps = _classify_statuses(targets, bad, good)
        is_classified = targets.notna().to_numpy()
        features, targets = features[is_classified], targets[is_classified]
        steps += status_steps
    features, date_steps = _parse_dates(features)
    times, entities = None, None
    if time_column is not None:
        times = parse_time_text(_pop_column(features, time_column, "time_column"))
    if entity_column is not None:
        keys = validate_table(_pop_column(features, entity_column, "entity_column").to_frame())
        entities = group_by_key(keys.get_column(0))
    if not features.shape[1]:
        raise ValueError("The table has no column but the target. Add some to predict it from.")
    detector = IdentifierDetector(validate_table(features))
    features, column_steps = _select_usable_columns(features, detector)
    has_classes = estimators.has_classes(targets)
    targets = _to_class_labels(targets) if has_classes else targets.astype(float)
    steps += date_steps + column_steps
    return PreparedTable(
        features.reset_index(drop=True),
        targets.reset_index(drop=True),
        entities or find_entities(detector),
        None if times is None else times.reset_index(drop=True),
        [f"{'It' if k else 'whyso'} {step}." for k, step in enumerate(steps)],
    )


def _pop_column(features: pd.DataFrame, name: Hashable, argument: str) -> pd.Series:
    if name not in (names := list(features.columns)):
        raise ValueError(
            f"`{argument}` is {name!r}, which is not a column other than the target. "
            + suggest_name(name, names)
        )
    return features.pop(name)


def _classify_statuses(statuses: pd.Series, bad: Any, good: Any) -> tuple[pd.Series, list[str]]:
    """Return `BAD`, `GOOD` or NaN for each row, and predicates that say how many have each status.

    If only one of `bad` and `good` is given, every other status belongs to the other.
    """
    counts = statuses.astype(object).value_counts()
    if len(counts) > MAX_CLASSES:
        raise ValueError(
            f"`bad` and `good` list statuses, but the target {statuses.name!r} has {len(counts):,} "
            f"different values. Choose a column of at most {MAX_CLASSES}."
        )
    bad, good = _match_statuses(bad, counts.index, BAD), _match_statuses(good, counts.index, GOOD)
    if both := [status for status in bad if status in good]:
        raise ValueError(f"Both `bad` and `good` list {format_list(both)}. Remove it from one.")
    others = [status for status in counts.index if status not in bad + good]
    groups = {BAD: bad or others, GOOD: good or others}
    outcomes = statuses.astype(object).map({s: k for k, group in groups.items() for s in group})
    if outcomes.nunique() < 2 or outcomes.count() < MIN_ROWS:
        raise ValueError(
            f"`bad` and `good` leave {(outcomes == BAD).sum():,} bad and "
            f"{(outcomes == GOOD).sum():,} good rows. Fitting takes both, and {MIN_ROWS} in all."
        )

    def format_statuses(group: list[Hashable]) -> str:
        return join_words(
            [f"“{format_value(status)}” ({counts[status]:,})" for status in group], 10
        )

    steps = [f"counted as {name} the rows with {format_statuses(g)}" for name, g in groups.items()]
    if bad and good and others:
        steps.append(f"left out the rows with {format_statuses(others)}")
    return outcomes, steps


def _match_statuses(listed: Any, statuses: pd.Index, argument: str) -> list[Hashable]:
    """Return the `statuses` that are `listed`, in any letter case or spacing."""
    if isinstance(listed, str) or not isinstance(listed, Iterable):
        listed = [] if listed is None else [listed]
    distinct = {casefold_name(status): status for status in statuses}.values()
    keys = {casefold_name(match_label(str(text), distinct, f"`{argument}`")) for text in listed}
    return [status for status in statuses if casefold_name(status) in keys]


def _split_target(frame: pd.DataFrame, name: Hashable) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """Return the features and targets of the rows that have a target, and a note on the others."""
    names = validate_table(frame).names
    if name not in names:
        raise ValueError(f"The table has no target column {name!r}. {suggest_name(name, names)}")
    has_target = (frame[name].notna() & ~frame[name].isin([np.inf, -np.inf, ""])).to_numpy()
    features = frame[has_target]
    if len(features) < MIN_ROWS:
        raise ValueError(
            f"The target {name!r} has a value in {format_count(len(features), 'row')}. Fitting and "
            f"evaluating a model takes at least {MIN_ROWS}."
        )
    targets = features.pop(name)
    if targets.nunique() < 2:
        raise ValueError(
            f"The target {name!r} is the same in every row, so there is nothing to predict. "
            "Choose another column."
        )
    dropped = format_count(len(frame) - len(features), "row")
    return features, targets, [] if has_target.all() else [f"left out {dropped} with no {name}"]


def _parse_dates(features: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return `features` with ISO 8601 text as dates, and a note that names those columns.

    As text, each date would be a level of its own, which the model would memorise.
    """
    parsed, names = features.copy(deep=False), []
    for name, column in features.items():
        if (dates := parse_iso_dates(column)) is not None:
            parsed[name] = dates.array
            names.append(str(name))
    return parsed, [preparation_notes.format_parsed_dates(names)] if names else []


def _select_usable_columns(
    features: pd.DataFrame, detector: IdentifierDetector
) -> tuple[pd.DataFrame, list[str]]:
    """Return the columns to fit on, and a predicate for each reason to set others aside."""
    reasons = [_find_exclusion_reason(detector, index) for index in range(features.shape[1])]
    notes = [
        preparation_notes.format_excluded_columns(names, reason)
        for reason in preparation_notes.REASONS
        if (names := [n for n, r in zip(features.columns, reasons, strict=True) if r == reason])
    ]
    if all(reasons):
        raise ValueError(f"whyso found no column to predict from: it {'; '.join(notes)}. Add some.")
    return features.loc[:, [reason is None for reason in reasons]], notes


def _find_exclusion_reason(
    detector: IdentifierDetector, index: int
) -> preparation_notes.Reason | None:
    profile = detector.get_profile(index)
    if not profile.row_count:
        return "empty"
    if profile.distinct_count == 1 and profile.row_count == len(detector.table):
        return "constant"
    if not detector.is_identifier(index):
        return None
    return "free text" if profile.is_free_text else "like an identifier"


def _to_class_labels(targets: pd.Series) -> pd.Series:
    """Return `targets` as plain integers, booleans or strings, which scikit-learn accepts."""
    if (class_count := targets.nunique()) > min(MAX_CLASSES, len(targets) // 2):
        raise ValueError(
            f"The target {targets.name!r} has {class_count:,} different values that are not "
            f"numbers, such as {format_list(targets.unique(), 3)}, in {len(targets):,} rows. "
            f"Choose a numeric column, or one of at most {MAX_CLASSES} classes that repeat."
        )
    labels = targets.astype(object).infer_objects()
    if labels.dtype.kind in "iuf" and (labels == labels.round()).all():
        return labels.astype("int64")
    return labels if labels.dtype.kind == "b" else labels.astype(str)
