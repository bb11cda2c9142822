"""The category dtype, in which XGBoost and LightGBM take a frame's labels."""

from __future__ import annotations

from typing import Any

import pandas as pd
from pandas.api.types import is_string_dtype


def convert_text_to_categories(inputs: Any) -> Any:
    """Return a pandas frame with its text columns as categories; any other table unchanged."""
    if not isinstance(inputs, pd.DataFrame):
        return inputs
    inputs = inputs.infer_objects()
    names = [name for name, dtype in inputs.dtypes.items() if is_string_dtype(dtype)]
    return inputs.astype(dict.fromkeys(names, "category"))
