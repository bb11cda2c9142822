"""Type predicates and text operations on Arrow arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whyso.data.arrays import Bools
from whyso.io.arrow_versions import VIEW_TYPES

TEXT_TYPES = (pa.string(), pa.large_string(), *VIEW_TYPES)


def is_text(column: pa.Array) -> bool:
    is_encoded = pa.types.is_dictionary(column.type)
    return (column.type.value_type if is_encoded else column.type) in TEXT_TYPES


def is_numeric(column: pa.Array) -> bool:
    predicates = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return any(predicate(column.type) for predicate in predicates)


def is_datetime(column: pa.Array) -> bool:
    return bool(pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))


def has_object_type(column: pa.Array) -> bool:
    """Return whether pandas holds the values as `Decimal` or `datetime.date` objects."""
    return bool(pa.types.is_decimal(column.type) or pa.types.is_date(column.type))


def to_mask(booleans: pa.Array) -> Bools:
    """Return a NumPy mask, with False for null."""
    return np.asarray(booleans.fill_null(False).to_numpy(zero_copy_only=False), bool)


def match_regex(text: pa.Array, pattern: str) -> Bools:
    """Return a mask of the strings that contain a match of the RE2 `pattern`."""
    return to_mask(pc.match_substring_regex(text, pattern))


def trim_text(column: pa.Array, null_values: pa.Array) -> pa.Array:
    """Return the column as strings without padding, and with null for each of `null_values`."""
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return pc.if_else(pc.is_in(text, null_values), None, text)
