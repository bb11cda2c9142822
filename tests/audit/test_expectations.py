"""`expect` on single rows and in the report, and special codes in the checks of order."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from report_cases import Page, create_normal_table
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from whyso import Explainer
from whyso.report.sections import expectations


def get_findings(explainer, check="direction", **options):
    return explainer.audit(checks=[check], **options).findings


def predict_with_subgroup(rows):
    return rows["a"] * np.where(rows["b"] > 0.7, -1.0, 1.0) + rows["c"]


@pytest.mark.parametrize("row_count", [500, 2500], ids=["all rows", "sampled"])
def test_a_contrary_subgroup_has_its_share_size_and_example(row_count):
    table = create_normal_table(row_count)
    explainer = Explainer(predict_with_subgroup, table)
    (finding,) = get_findings(explainer, expect={"a": "up"}, max_rows=20)
    assert (finding.status, finding.features) == ("warn", ("a",))
    assert finding.figure == pytest.approx(np.mean(table["b"] > 0.7), abs=0.02)
    details = finding.details
    pair = table.iloc[[details["example_row"]] * 2].assign(a=[details["at"], details["until"]])
    assert -np.diff(predict_with_subgroup(pair)) == pytest.approx(details["largest_move"])


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(n_estimators=30, monotone_constraints=(-1, 0, 0)),
        lightgbm.LGBMClassifier(n_estimators=30, monotone_constraints=[-1, 0, 0], verbose=-1),
        HistGradientBoostingClassifier(max_iter=30, monotonic_cst=[-1, 0, 0]),
    ],
    ids=["xgboost", "lightgbm", "histogram"],
)
def test_a_constrained_model_passes_on_every_row(model):
    table = create_normal_table(1000)
    target = 1 * (create_normal_table(1000, "a", seed=1)["a"] > predict_with_subgroup(table))
    table.loc[::7, "a"] = np.nan
    explainer = Explainer(model.fit(table, target), table)
    findings = get_findings(explainer, expect={"a": "down"})
    assert not any(finding.is_raised and "a" in finding.features for finding in findings)
    assert "Proved for every possible input: as a rises" in findings[-1].message
    assert get_findings(explainer, expect={"a": "up"})[0].status == "fail"


def test_the_report_lists_each_expectation_with_its_result(tmp_path):
    table = create_normal_table(200, "abcd").assign(secret=np.arange(200.0) % 9)
    explainer = Explainer(lambda rows: predict_with_subgroup(rows) + rows["d"], table)
    expect = {"a": "up", "c": "up", "d": "down", "secret": "up"}
    page = Page(explainer.report(tmp_path / "page.html", expect=expect, top=1, cases=False))
    assert f"a Rises Broken for some rows {np.mean(table['b'] > 0.7):.0%}" in page.text
    assert "c Rises No breach found, but not proved 0% None" in page.text
    assert "d Falls Broken on average 100%" in page.text
    assert "An unused column Rises No effect" in page.text and "secret" not in page.everything


def test_a_violation_in_a_cell_that_no_row_occupies_is_a_defect(tmp_path):
    cells = pd.DataFrame([(a, b) for a in range(3) for b in range(2)] * 20, columns=["a", "b"])
    is_planted = (cells["a"] == 2) & (cells["b"] == 1)
    model = DecisionTreeRegressor().fit(cells, cells["a"] + 10 * cells["b"] - 6 * is_planted)
    explainer = Explainer(model, cells[cells["b"] == 0])
    (finding,) = get_findings(explainer, expect={"a": "up"})
    assert (finding.code, finding.is_defect) == ("rare_counterexample", True)
    details = finding.details
    assert (details["row_fraction"], details["at"], details["until"]) == (0, 1, 2)
    assert (details["proof"], details["example_row"], details["repair"]) == ("violated", None, None)
    page = Page(explainer.report(tmp_path / "page.html", expect={"a": "up"}, top=1))
    assert "unlike any row tested, the prediction falls by 5 as a goes from 1 to 2" in page.text


def test_the_repair_costs_what_two_refits_differ_by(tmp_path):
    table = create_normal_table(1500)
    target = 1 * (create_normal_table(1500, "a", seed=1)["a"] < predict_with_subgroup(table))
    models = [
        xgboost.XGBClassifier(n_estimators=20, max_depth=3, monotone_constraints=constraints)
        for constraints in [(0, 0, 1), (1, 0, 1)]
    ]
    training, holdout = (table[:1000], target[:1000]), (table[1000:], target[1000:])
    scores = [model.fit(*training).predict_proba(holdout[0])[:, 1] for model in models]
    before, after = (2 * roc_auc_score(holdout[1], score) - 1 for score in scores)
    explainer, expect = Explainer(models[0], *training, holdout=holdout), {"a": "up", "c": "up"}
    broken, *_, proved = get_findings(explainer, expect=expect)
    assert broken.details["repair"]["change"] == pytest.approx(after - before, abs=1e-6)
    assert (proved.code, proved.features) == ("expectation_proved", ("c",))

    options = {"expect": expect, "checks": ["direction"], "top": 1, "adverse": 1, "cutoff": 0.5}
    page = Page(explainer.report(tmp_path / "page.html", **options))
    assert "c Rises Proved for every possible applicant" in page.text
    assert f"changes the Gini by −{before - after:.3f}" in page.text
    document = json.loads(explainer.report(tmp_path / "page.json", **options).read_text())
    assert document["repair"]["test_row_count"] == 500
    assert document["expectations"][0]["counterexample"]["change"] < 0

    cost = get_findings(Explainer(models[0], *training), expect=expect)[0].details["repair"]
    assert (cost["training_row_count"], cost["test_row_count"]) == (700, 300)


@pytest.mark.parametrize(("row_count", "min_leaf_rows"), [(40, 2), (120, 50)])
def test_too_few_rows_give_no_cost(row_count, min_leaf_rows):
    table = create_normal_table(400)
    target = 1 * (table["a"] < 0)
    model = lightgbm.LGBMClassifier(n_estimators=5, min_child_samples=min_leaf_rows, verbose=-1)
    explainer = Explainer(model.fit(table, target), table[:row_count], target[:row_count])
    finding = get_findings(explainer, expect={"a": "up"})[0]
    assert finding.details["repair"] is None and "too few" in finding.message


def test_an_expectation_of_the_exposure_does_not_prevent_a_repair():
    table, years = create_normal_table(400), np.resize([0.5, 1.0], 400)
    counts = np.random.default_rng(0).poisson(years * np.exp(-table["a"]))
    model = lightgbm.LGBMRegressor(objective="poisson", n_estimators=5, verbose=-1)
    model.fit(table, counts / years, sample_weight=years)
    explainer = Explainer(model, table.assign(years=years), counts, exposure="years")
    finding = get_findings(explainer, expect={"a": "up", "years": "up"})[0]
    assert finding.details["repair"]["change"] < 0


def test_rows_of_an_integer_column_move_only_between_integers():
    training = pd.DataFrame({"a": [0, 1, 1.5, 2, 3]})
    model = DecisionTreeRegressor().fit(training, [0, 1, -9, 2, 3])
    explainer = Explainer(model, pd.DataFrame({"a": np.arange(100) % 4}))
    (finding,) = get_findings(explainer, expect={"a": "up"})
    assert (finding.code, finding.details["row_fraction"]) == ("rare_counterexample", 0)


def test_a_level_of_one_row_does_not_prevent_a_repair():
    table = create_normal_table(200).assign(level=[*"pqrstuvw", *"z" * 192])
    encoder = make_column_transformer((OneHotEncoder(), ["level"]), remainder="passthrough")
    model = make_pipeline(encoder, LinearRegression()).fit(table, -table["a"])
    finding = get_findings(Explainer(model, table, -table["a"]), expect={"a": "up"})[0]
    assert finding.details["repair"]["change"] < -0.5


def test_a_violation_between_the_points_of_a_long_grid_is_measured():
    table = pd.DataFrame({"a": np.arange(4000) / 4})
    model = DecisionTreeRegressor().fit(table, table["a"] - 400 * (table.index == 2002))
    (finding,) = get_findings(Explainer(model, table[::40]), expect={"a": "up"})
    assert finding.details["largest_move"] == pytest.approx(399.75)


def test_a_proof_sets_aside_a_code_within_the_range():
    table = pd.DataFrame({"a": np.arange(100.0) % 10})
    model = DecisionTreeRegressor().fit(table, table["a"])
    explainer = Explainer(model, table, special_values={"a": {5: "unknown"}})
    assert "special codes aside" in get_findings(explainer, expect={"a": "up"})[0].message


def test_a_counterexamples_chart_leaves_out_the_outer_percent(tmp_path, monkeypatch):
    table = create_normal_table(2000, "a")
    model = DecisionTreeRegressor().fit(table, table["a"] - 2 * table["a"].between(0, 0.2))
    grids, draw = [], expectations.draw_counterexample
    monkeypatch.setattr(
        expectations, "draw_counterexample", lambda *a: grids.append(a[0]) or draw(*a)
    )
    options = {"expect": {"a": "up"}, "checks": ["direction"], "top": 1, "max_rows": 20}
    Explainer(model, table).report(tmp_path / "page.html", **options)
    ranks = np.sort(table["a"]).searchsorted(grids[0].values)
    assert 19 <= ranks.min() < 30 and 1970 < ranks.max() <= 1980


def test_special_codes_stay_out_of_a_columns_order():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(10, 40, (1000, 2)).round(1), columns=["dti", "age"])
    table.loc[::20, "dti"] = -999
    explainer = Explainer(lambda t: t["dti"].where(t["dti"] >= 0, 45) + 0.5 * t["age"], table)
    assert get_findings(explainer, expect={"dti": "up"})[0].status == "pass"
    assert explainer.audit(checks=["direction", "what_if"]).status == "pass"


def test_a_total_and_its_parts_share_credit():
    table = np.exp(0.4 * create_normal_table(600, ["wage", "rent", "bonus", "age"]))
    table["income"] = table["wage"] + table["rent"] + table["bonus"]
    model = LinearRegression().fit(table, table @ [1, 1, 1, 2, 1])
    (finding,) = get_findings(Explainer(model, table), "shared_credit")
    assert finding.details["total"] == "income"
    assert set(finding.features) == set(table) - {"age"}
    grouped = Explainer(model, table, groups=finding.details["groups"])
    assert get_findings(grouped, "shared_credit")[0].status == "pass"
