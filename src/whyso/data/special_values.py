"""Numeric codes that are labels, such as -999 for "no bureau file"."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from whyso.data.arrays import Ints
from whyso.data.table import Column, Table
from whyso.text.format import format_number, format_value, suggest_name

CodeLabels: TypeAlias = Mapping[float, str]  # one column's codes, and the label of each
SpecialValues: TypeAlias = Mapping[int, CodeLabels]  # by column index

MISSING_LABEL = format_value(None)  # a code with this label is reported as a missing value


class DeclaredValues(dict[int, CodeLabels]):
    """The declared codes, and the complete reference in which other columns' codes are detected.

    A context on a subsample inherits this object, so it has the same codes as the Explainer.
    """

    def __init__(self, reference: Table) -> None:
        super().__init__()
        self.reference = reference


def validate_special_values(special_values: Any, reference: Table) -> DeclaredValues:
    """Return `Explainer(special_values=)` by column index, with each code as a float."""
    validated = DeclaredValues(reference)
    if special_values is None:
        return validated
    example = '{"dti": {-999: "no bureau file"}}'
    if not isinstance(special_values, Mapping) or not all(
        isinstance(codes, Mapping) for codes in special_values.values()
    ):
        raise TypeError(f"`special_values` maps each column to its codes' labels, as in {example}.")
    for name, codes in special_values.items():
        if name not in reference.names:
            raise ValueError(
                f"`special_values` names {name!r}, which is not a column of `data`. "
                + suggest_name(name, reference.names)
            )
        index = reference.names.index(name)
        is_finite = all(isinstance(code, Real) and math.isfinite(code) for code in codes)
        if not is_finite or (codes and reference.get_column(index).kind != "number"):
            raise ValueError(
                f"`special_values[{name!r}]` must map finite numeric codes of a numeric column to "
                f"labels, as in {example}."
            )
        validated[index] = {float(code): str(label) for code, label in codes.items()}
    return validated


def format_code(code: float) -> str:
    """Return the label of a code that the user has not named, such as "code −999"."""
    return f"code {format_number(code, 12).replace(',', '')}"


def locate_codes(column: Column, codes: CodeLabels) -> Ints:
    """Return the index in `codes` of each row's value, or −1 for any other value.

    A code also matches its float32 rounding, which is how a float32 column stores it.
    """
    indices = np.full(len(column.values), -1, np.int32)
    if not codes or not len(indices):
        return indices
    with np.errstate(over="ignore"):
        rounded = [(index, float(np.float32(code))) for index, code in enumerate(codes)]
    exact = list(enumerate(codes))
    for index, code in [*(pair for pair in rounded if pair not in exact), *exact]:
        indices[column.values == code] = index
    return indices


def mask_codes(column: Column, codes: CodeLabels) -> Column:
    """Return the column with NaN in place of `codes`, which leaves only its regular values."""
    if not codes:
        return column
    return replace(column, values=np.where(locate_codes(column, codes) < 0, column.values, np.nan))


def get_code_label(value: Any, codes: CodeLabels) -> str | None:
    """Return the label of one value, or None if it is not among `codes`."""
    if not codes or not isinstance(value, float):
        return None
    index = locate_codes(Column(None, "number", np.array([value])), codes)[0]
    return None if index < 0 else list(codes.values())[index]
