"""Finding the rows of a batch that cannot be scored or explained, in a file or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeVar

import numpy as np
import pandas as pd

from whyso.data.arrays import Ints
from whyso.models.rejections import SYSTEM_ERRORS, iter_rejected_rows
from whyso.text.format import get_first_line

SCORING_CAUSE = "the model cannot score the row"
EXPLAINING_CAUSE = "the row cannot be explained"

T = TypeVar("T")


def find_rejection_causes(
    process_rows: Callable[[pd.DataFrame], object], frame: pd.DataFrame, prefix: str
) -> dict[int, str]:
    """Return the index and the cause of each row for which `process_rows` raises."""

    def process_subset(indices: Ints) -> None:
        process_rows(frame if len(indices) == len(frame) else frame.take(indices))

    rejected = iter_rejected_rows(process_subset, len(frame))
    return {index: f"{prefix}: {get_first_line(error)}" for index, error in rejected}


def explain_valid_rows(
    explain_rows: Callable[[pd.DataFrame], T], frame: pd.DataFrame
) -> tuple[T | None, dict[int, str]]:
    """Return `explain_rows` of the rows that it accepts, and the others' causes by index.

    The result is None if no row remains. A model may score a row, and yet reject the mixtures of
    its values with the reference's that Shapley values need.
    """
    try:
        return explain_rows(frame) if len(frame) else None, {}
    except SYSTEM_ERRORS:
        raise
    except Exception:  # if no single row causes it, the last call raises it again
        causes = find_rejection_causes(explain_rows, frame, EXPLAINING_CAUSE)
    valid = drop_rows(frame, causes)
    return explain_rows(valid) if len(valid) else None, causes


def drop_rows(frame: pd.DataFrame, indices: Collection[int]) -> pd.DataFrame:
    """Return `frame` without the rows at `indices`, whatever its labels are."""
    return frame.take(np.delete(np.arange(len(frame)), list(indices))) if indices else frame
