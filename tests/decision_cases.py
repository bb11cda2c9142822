"""Applicants, and a logistic scorecard whose contributions have a closed form."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression


def create_applicants(row_count=300, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 6)), columns=list("abcdef"))
    risk = table.to_numpy() @ [1.5, -1.2, 0.9, -0.6, 0.5, 0.3]
    return table, np.where(risk + rng.logistic(size=row_count) > 0.5, "bad", "good")


TABLE, OUTCOME = create_applicants()
SCORECARD = LogisticRegression().fit(TABLE, OUTCOME)
RISK = SCORECARD.predict_proba(TABLE)[:, 0]
POINTS = TABLE * -SCORECARD.coef_[0]  # in log-odds of "bad"


def list_expected_reasons(contributions, top=4):
    """Return (row, feature, contribution) for each row's `top` positive contributions."""
    return [
        (row, feature, value)
        for row, values in contributions.iterrows()
        for feature, value in values[values > 1e-9].nlargest(top).items()
    ]


def assert_reasons(result, contributions, top=4, tolerance=1e-9):
    frame, expected = result.to_frame(), list_expected_reasons(contributions, top)
    assert len(expected) > 0
    assert list(zip(frame.row, frame.feature, strict=True)) == [reason[:2] for reason in expected]
    np.testing.assert_allclose(
        frame.contribution, [reason[2] for reason in expected], atol=tolerance
    )
    assert (frame["rank"] == frame.groupby("position").cumcount() + 1).all()
