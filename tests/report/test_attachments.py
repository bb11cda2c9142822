"""The report says whether a `comparison` or a `drift` is of its own model."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, Ridge

import whyso
from whyso.report.attachments import find_own_roles, has_same_reference

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 2)), columns=["a", "b"])
Y = X["a"] + RNG.normal(size=200)
# All three have the same mean score.
PLAIN, RIDGE, OTHER = (
    whyso.Explainer(model.fit(X, Y), X, Y) for model in (LinearRegression(), Ridge(50), Ridge(500))
)


def test_results_are_matched_to_their_models():
    comparison, drift = whyso.compare(PLAIN, RIDGE), RIDGE.detect_drift(X[:50])
    contexts = [explainer._context for explainer in (PLAIN, RIDGE, OTHER)]
    roles = [find_own_roles(context, comparison) for context in contexts]
    assert roles == [("champion",), ("challenger",), ()]
    assert [has_same_reference(context, drift) for context in contexts] == [False, True, False]


def test_the_page_names_its_role_and_a_foreign_drift(tmp_path):
    results = {"comparison": whyso.compare(PLAIN, RIDGE), "drift": PLAIN.detect_drift(X[:50])}
    path = RIDGE.report(tmp_path / "report.html", top=1, cases=False, **results)
    text = path.read_text(encoding="utf-8")
    assert "The model of this report is the challenger." in text
    assert "measured for another model" in text
