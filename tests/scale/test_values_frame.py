"""The flat table of Shapley values that files and clusters get."""

import numpy as np
import pandas as pd

import whyso
from whyso.scale.frames import build_values_frame


def test_features_keep_their_names_on_collision():
    data = pd.DataFrame(
        np.random.default_rng(0).random((30, 3)), columns=["a", "_base", "a_stderr"]
    )
    result = whyso.Explainer(lambda x: x.prod(axis=1), data).shap(data[:4], exact=False, budget=64)
    ids, frame = build_values_frame(result, ["a", 7])
    assert frame.columns.is_unique
    assert ids == ["_a", "7"]
    np.testing.assert_array_equal(frame[data.columns], result.values)
    np.testing.assert_array_equal(frame["_a_stderr"], result.stderr[:, 0])
    assert (frame["__base"] == result.base).all()


def test_each_output_has_columns_that_add_up_to_its_prediction():
    data = np.random.default_rng(0).random((30, 2))
    slopes = np.array([[1.0, 2, 3], [4, 5, 6]])
    _, frame = build_values_frame(whyso.Explainer(lambda x: x @ slopes, data).shap(data[:4]))
    for k in range(3):
        expected = (data[:4] - data.mean(axis=0)) * slopes[:, k]
        np.testing.assert_allclose(frame[[f"x0[{k}]", f"x1[{k}]"]], expected)
        total = frame[f"_base[{k}]"] + expected.sum(axis=1)
        np.testing.assert_allclose(frame[f"_prediction[{k}]"], total)
