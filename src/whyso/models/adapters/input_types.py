"""The type of value that a model expects in each input column."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import pandas as pd


class InputType(NamedTuple):
    """What a model stores about the values of one input column.

    Attributes:
        kind: "number"; "label" for one of `labels`; "code" for a category that the model knows only
            by its index; "hashed" for a label that it stores as a hash; "text" for a vectorizer's
            input; or "unknown" for a type to infer, in which `labels` are not missing values.
        labels: For "label" and "unknown", the training labels in the order of their codes.
        is_category_dtype: Whether to pass labels as a pandas Categorical, and not as plain values.
        find_known_labels: For "hashed", returns which of some strings are known training labels.
        has_all_labels: Whether `find_known_labels` finds every training label.
        is_unused: Whether the predictions are the same for every label.
    """

    kind: Literal["number", "label", "code", "hashed", "text", "unknown"]
    labels: tuple[Hashable, ...] = ()
    is_category_dtype: bool = True
    find_known_labels: Callable[[Collection[str]], set[str]] | None = None
    has_all_labels: bool = False
    is_unused: bool = False


class SourceColumn(NamedTuple):
    """A column of the user's file."""

    name: Hashable
    has_text: Callable[[], bool]  # it reads the file, so call it only when necessary


# The source of each input of a model or a step; None for an input that is in no file.
SourceColumns: TypeAlias = Sequence[SourceColumn | None]
# A column is absent if its type is unknown, and is repeated if several steps use it.
InputTypes: TypeAlias = Iterable[tuple[SourceColumn | None, InputType]]


def assign_types(columns: SourceColumns, non_numeric: Mapping[int, InputType]) -> InputTypes:
    """Return each column with the type at its index in `non_numeric`, or else "number"."""
    return [(column, non_numeric.get(j, InputType("number"))) for j, column in enumerate(columns)]


def create_open_label_type(labels: Iterable[Hashable]) -> InputType:
    """Return the type of a column in which a model accepts other labels than its `labels`.

    The type is left to inference, unless that could read a text label, such as "1", as a number.
    """
    labels = tuple(labels)
    texts = pd.Series([label for label in labels if isinstance(label, str)], dtype=object)
    is_ambiguous = pd.to_numeric(texts, errors="coerce").notna().any()
    return InputType("label" if is_ambiguous else "unknown", labels, is_category_dtype=False)
