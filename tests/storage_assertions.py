"""Comparison of results, independent of the storage code."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from numpy.testing import assert_array_equal
from pandas.api.extensions import ExtensionArray
from pandas.testing import assert_extension_array_equal, assert_frame_equal, assert_index_equal
from scipy import sparse


def assert_identical(actual, expected):
    """Assert that the values, and their types and dtypes, are equal at every depth."""
    if isinstance(expected, Mapping) and not is_dataclass(expected):
        return assert_identical(list(actual.items()), list(expected.items()))
    assert type(actual) is type(expected)
    if is_dataclass(expected):
        assert vars(actual).keys() == vars(expected).keys()
        for field in fields(expected):
            assert_identical(getattr(actual, field.name), getattr(expected, field.name))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_identical(*pair)
    elif isinstance(expected, pd.DataFrame):
        assert_frame_equal(actual, expected, check_exact=True, check_index_type=True)
    elif isinstance(expected, pd.Index):
        assert_index_equal(actual, expected, exact=True)
        assert getattr(actual, "freq", None) == getattr(expected, "freq", None)
    elif isinstance(expected, ExtensionArray):
        assert actual.dtype == expected.dtype
        assert_extension_array_equal(actual, expected, check_exact=True)
    elif sparse.issparse(expected):
        assert_identical(*([m.shape, m.data, m.indices, m.indptr] for m in (actual, expected)))
    elif isinstance(expected, np.ndarray):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if expected.dtype == object:
            return assert_identical(actual.tolist(), expected.tolist())
        assert_array_equal(actual, expected)
    elif expected is not pd.NA and expected == expected:
        assert actual == expected and str(actual) == str(expected)
    else:
        assert repr(actual) == repr(expected)
    return None


def describe_plot(result):
    """Return the texts and the coordinates in the result's default plot."""
    figure = result.plot().figure
    content = [
        (
            [text.get_text() for text in (*ax.texts, *ax.get_xticklabels(), *ax.get_yticklabels())],
            [line.get_xydata().tolist() for line in ax.lines],
            [np.asarray(points.get_offsets()).tolist() for points in ax.collections],
            [patch.get_extents().bounds for patch in ax.patches],
        )
        for ax in figure.axes
    ]
    plt.close(figure)
    return repr(content)
