"""A partition's columns take the reference's dtypes."""

import numpy as np
import pandas as pd
import pytest

from whyso.data.frame_table import FrameTable
from whyso.scale.cluster_dtypes import restore_dtypes


@pytest.mark.parametrize("dtype", [object, "string", "string[pyarrow]"])
def test_numbers_as_text_are_parsed_and_labels_stay_text(dtype):
    reference = FrameTable.from_pandas(pd.DataFrame({"debt": [0.5, 1.0], "branch": ["01", "02"]}))
    rows = pd.DataFrame({"debt": [" 2.5", None], "branch": ["01", "02"]}, dtype=dtype)
    actual = restore_dtypes(rows, reference)
    np.testing.assert_array_equal(actual["debt"], [2.5, np.nan])
    assert actual["branch"].tolist() == ["01", "02"]
    assert restore_dtypes(rows[1:], reference)["debt"].isna().all()
