"""The report's section on performance: its figures, and what it withholds."""

import json

import numpy as np
import pandas as pd
import pytest
from report_cases import Page, create_loans, create_logistic_model
from sklearn.linear_model import LogisticRegression

from whyso import Explainer

X, Y = create_loans(2400)
MODEL = create_logistic_model().fit(X[:1200], Y[:1200])
BRANCHES = pd.Series(["solo-branch"] * 2 + ["east", "west"] * 599, name="branch")
OPTIONS = {"top": 1, "cases": False, "max_rows": 50, "checks": ["model_quality"]}
ARGUMENTS = {"adverse": 1, "cutoff": 0.4, "by": {"holdout": BRANCHES}}


@pytest.fixture(scope="module")
def explainer():
    rng = np.random.default_rng(0)
    rows = X + rng.uniform(0, 1e-6, X.shape) * [1, 1, 0]  # no holdout row repeats `data`
    outcomes = Y[1200:] | ((X["years"][1200:] == 5) & (rng.random(1200) < 0.6))
    return Explainer(MODEL, rows[:1200], Y[:1200], holdout=(rows[1200:], outcomes))


def test_json_has_the_evaluations_figures(explainer, tmp_path):
    path = explainer.report(tmp_path / "report.json", **OPTIONS, **ARGUMENTS)
    document = json.loads(path.read_text(encoding="utf-8"))
    expected = json.loads(explainer.evaluate_performance(**ARGUMENTS, challenger=False).to_json())
    for name in ("metrics", "calibration", "cutoffs", "weak_segments"):
        assert document["evaluation"][name] == expected[name]
    assert expected["weak_segments"][0]["rule"].startswith("years > 4")
    (gini,) = (m for m in expected["metrics"] if (m["sample"], m["metric"]) == ("holdout", "gini"))
    assert document["performance"]["metrics"]["Gini"]["interval"] == [gini["low"], gini["high"]]
    assert "solo-branch" in json.dumps(expected) and "solo-branch" not in json.dumps(document)


def test_page_shows_segments_cutoffs_and_groups(explainer, tmp_path):
    page = Page(explainer.report(tmp_path / "report.html", **OPTIONS, **ARGUMENTS))
    for text in ("years > 4", "40% (in use)", "by branch", "west", "Holdout, AUC"):
        assert text in page.everything
    assert "solo-branch" not in page.everything


def test_groups_skip_the_rows_that_repeat_data(tmp_path):
    rows = X + np.random.default_rng(0).uniform(0, 1e-6, X.shape)
    holdout = rows[1100:], Y[1100:]
    by = {"holdout": ["repeated"] * 100 + ["new"] * 1200}
    explainer = Explainer(MODEL, rows[:1200], Y[:1200], holdout=holdout)
    path = explainer.report(tmp_path / "report.json", by=by, **OPTIONS)
    groups = json.loads(path.read_text(encoding="utf-8"))["evaluation"]["group_calibration"]
    assert [(group["group"], group["row_count"]) for group in groups] == [("new", 1200)]


def test_an_identifier_is_refused_as_groups(explainer, tmp_path):
    by = {"holdout": pd.Series([f"C{k // 6:05}" for k in range(1200)], name="customer_id")}
    with pytest.raises(ValueError, match="identifies rows"):
        explainer.report(tmp_path / "report.html", by=by)


def test_the_summary_gives_the_cause_that_the_audit_named():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 2))
    target = (rows[:, 0] + rng.logistic(size=400) > 2).astype(int)
    model = LogisticRegression(class_weight="balanced").fit(rows, target)
    assert "The likely cause is class weights" in Explainer(model, rows, target).narrative()


def test_challenger_false_skips_every_challenger(explainer, tmp_path):
    path = explainer.report(tmp_path / "report.json", **OPTIONS, challenger=False)
    assert json.loads(path.read_text(encoding="utf-8"))["performance"]["challengers"] == []
    page = Page(explainer.report(tmp_path / "report.html", **OPTIONS, challenger=False))
    assert "No plain model was fitted for comparison, because none was asked for." in page.text
