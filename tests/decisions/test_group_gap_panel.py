"""The intervals of `group_gap` treat a panel's customers, not its rows, as independent."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from decision_cases import OUTCOME, RISK, SCORECARD, TABLE
from numpy.testing import assert_allclose

from whyso import Explainer

pytestmark = pytest.mark.filterwarnings("error")

CUSTOMER_COUNT, MONTH_COUNT = 120, 6
RNG = np.random.default_rng(0)
SEX = RNG.choice(["f", "m"], CUSTOMER_COUNT)
CUSTOMERS = np.arange(CUSTOMER_COUNT)
REPEATED = CUSTOMERS.repeat(MONTH_COUNT)
OPTIONS = {"adverse": "bad", "cutoff": 0.5, "max_rows": 50}


def compute_gaps(row_indices, customers, by):
    rows = TABLE.iloc[row_indices].set_axis(pd.Index(customers, name="customer_id"))
    explainer = Explainer(SCORECARD, rows, np.asarray(OUTCOME)[row_indices], output="bad")
    return explainer.group_gap(by, **OPTIONS)


def test_repeating_each_customer_does_not_narrow_the_intervals():
    labels = np.where(np.asarray(RISK)[CUSTOMERS] < 0.2, "never declined", SEX)
    actual = compute_gaps(REPEATED, REPEATED, labels[REPEATED])
    expected = compute_gaps(CUSTOMERS, CUSTOMERS, labels)
    assert_allclose(actual.adverse_impact_interval, expected.adverse_impact_interval)
    for name in "declined", "outcome", "prediction", "false_declines", "calibration_error":
        assert_allclose(getattr(actual, name).high, getattr(expected, name).high)


def test_repeating_each_customer_does_not_narrow_the_intervals_from_probabilities():
    female = np.where(SEX == "f", 0.8, 0.2)
    actual, expected = (
        compute_gaps(rows, rows, pd.DataFrame({"f": female[rows], "m": 1 - female[rows]}).values)
        for rows in (REPEATED, CUSTOMERS)
    )
    assert_allclose(actual.adverse_impact_interval, expected.adverse_impact_interval, rtol=0.03)


def test_the_interval_of_a_mean_matches_the_cluster_robust_standard_error():
    row_indices = np.where(RNG.random(len(REPEATED)) < 0.7, REPEATED, RNG.permutation(REPEATED))
    rates = compute_gaps(row_indices, REPEATED, SEX[REPEATED]).prediction
    indicators = pd.get_dummies(SEX[REPEATED], dtype=float)
    model = sm.OLS(np.asarray(RISK)[row_indices], indicators)
    fitted = model.fit(cov_type="cluster", cov_kwds={"groups": REPEATED})
    assert_allclose(rates.high - rates.values, 1.96 * fitted.bse, rtol=0.03)
