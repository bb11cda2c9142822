"""What the user states about a model, because the object or file does not record it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from whyso.data.arguments import find_name_index
from whyso.data.table import Table
from whyso.models.adapters.base import ModelAdapter
from whyso.models.tasks import TASK_NAMES, TaskName
from whyso.text.format import format_list, suggest_name


@dataclass(frozen=True)
class Declaration:
    """The validated `Explainer` arguments of the same names.

    `offset_columns` are indices into the reference: one column, or one for each raw score.
    """

    task: TaskName | None = None
    offset_columns: tuple[int, ...] = ()
    is_exposure: bool = False  # the column holds the exponential of the offset
    is_rate_model: bool | None = None  # as in `Exposure`
    missing: float | None = None  # NaN states that the model has no missing-value code
    classes: tuple[Hashable, ...] | None = None
    trust_inputs: bool = False


def validate_declaration(
    column_names: Sequence[Hashable],
    task: Any = None,
    offset: Any = None,
    exposure: Any = None,
    missing: Any = None,
    classes: Any = None,
    trust_inputs: bool = False,
) -> Declaration:
    """Return the arguments as a `Declaration`, or raise an error that names the invalid one."""
    if task is not None and task not in TASK_NAMES:
        raise ValueError(f"`task` is {task!r}. Choose from {format_list(TASK_NAMES)}.")
    if offset is not None and exposure is not None:
        raise ValueError(
            "`offset` and `exposure` are two forms of one term. Pass only one; to combine them, "
            "add log(exposure) to the offset column."
        )
    if missing is not None and (isinstance(missing, bool) or not isinstance(missing, Real)):
        raise TypeError(f"`missing` is {missing!r}. Pass one number, such as -999.")
    argument, term = ("offset", offset) if exposure is None else ("exposure", exposure)
    names = [] if term is None else term if isinstance(term, list) else [term]
    if len(names) > len(column_names) or not all(isinstance(n, Hashable) for n in names):
        raise TypeError(
            f"`{argument}` takes the name of a column of `data`, not its values. Add the values "
            "to `data` as a column, and pass that column's name."
        )
    return Declaration(
        task=task,
        offset_columns=tuple(_find_column(argument, name, column_names) for name in names),
        is_exposure=exposure is not None,
        missing=None if missing is None else float(missing),
        classes=None if classes is None else _validate_classes(classes),
        trust_inputs=bool(trust_inputs),
    )


def require_declared_offset(
    adapter: ModelAdapter, declaration: Declaration, reference: Table
) -> None:
    """Raise ValueError if `declaration` omits an offset that the model was fitted with."""
    offsets, columns = adapter.training_offsets, declaration.offset_columns
    names = list(offsets)
    if not names or declaration.trust_inputs or (columns and len(names) == 1):
        return
    if columns and not declaration.is_exposure:
        is_offset_alone = np.array_equal(reference.to_numbers(columns)[0], offsets["offset"])
        if not is_offset_alone:
            return
    column = "offset + log(exposure)" if len(names) > 1 else f"the {names[0]}"
    raise ValueError(
        f"`model` ({adapter.name}) was fitted with an {' and an '.join(names)}, which its "
        f"predictions depend on. Put {column} in a column of `data`, and pass its name as "
        f"`{names[0]}` (--{names[0]}). To explain the model without it, pass `trust_inputs` "
        "(--trust-inputs)."
    )


def _find_column(argument: str, name: Hashable, column_names: Sequence[Hashable]) -> int:
    if (index := find_name_index(name, column_names)) is not None:
        return index
    raise ValueError(
        f"`{argument}` names {name!r}, which is not a column of `data`. "
        + suggest_name(name, column_names)
    )


def _validate_classes(classes: Any) -> tuple[Hashable, ...]:
    """Return `classes` as a tuple of two or more distinct Python scalars."""
    is_sequence = isinstance(classes, Iterable) and not isinstance(classes, str | set | dict)
    labels = tuple(np.asarray(list(classes), dtype=object).tolist()) if is_sequence else ()
    labels = tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
    is_flat = all(isinstance(label, Hashable) for label in labels)
    if len(labels) < 2 or not is_flat or len(set(labels)) < len(labels):
        raise ValueError(
            f"`classes` is {classes!r}. Pass a list of two or more distinct labels, in the order "
            "of the model's outputs."
        )
    return labels
