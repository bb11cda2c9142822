"""Files of XGBoost 1.7 and LightGBM 4.0 give those releases' predictions, on the tree route."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import whyso
from whyso.models.files import load_model_file

DIRECTORY = Path(__file__).parents[1] / "fixtures" / "old-libraries"
TABLE = pd.read_csv(DIRECTORY / "expected.csv", dtype={"job": "category"})
X = TABLE[["income", "debt", "job"]]


@pytest.mark.parametrize("name", TABLE.columns[4:])
def test_predictions_equal_those_of_the_release_that_saved_the_file(name):
    result = whyso.Explainer(load_model_file(DIRECTORY / name), X).shap()
    assert (result.route, result.exact) == ("trees", True)
    actual = np.exp(result.prediction) if "rates" in name else result.probability
    np.testing.assert_allclose(actual.reshape(len(X), -1)[:, -1], TABLE[name], rtol=1e-5)


def test_an_old_model_of_rates_needs_evidence_that_it_keeps_its_base_score():
    model, data = load_model_file(DIRECTORY / "xgboost-rates.json"), X.assign(years=TABLE.years)
    with pytest.raises(ValueError, match="Pass `predictions` or `target`"):
        whyso.Explainer(model, data, exposure="years")
    expected = TABLE["xgboost-rates.json"] * TABLE.years
    result = whyso.Explainer(model, data, exposure="years", predictions=expected).shap()
    np.testing.assert_allclose(np.exp(result.prediction), expected, rtol=1e-5)
