"""The explorer's figures equal the model's own, and keep the report's privacy rules."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from server_cases import POLICY, create_loans
from sklearn.linear_model import LinearRegression, LogisticRegression

import whyso
from whyso.cli import main
from whyso.results.json_values import to_json_value
from whyso.server.explorer.figures import Explorer
from whyso.server.explorer.view import View
from whyso.server.rows import InputError, RowParser


def create_explorer(ex, policy=None, real_cases=False):
    return Explorer(ex._context, policy, RowParser(ex._context, allow_unseen=False), real_cases)


def list_cases(explorer):
    case_count = len(explorer.describe_model({})["cases"])
    return pd.DataFrame(explorer.decide_case(View(case=k))["values"] for k in range(case_count))


@pytest.mark.parametrize("adverse", [0, 1])
def test_figures_are_in_the_probability_of_the_adverse_class(adverse):
    ex, X = create_loans()
    explorer = create_explorer(ex, dataclasses.replace(POLICY, adverse=adverse))
    values = {"debt": 25.0, "years": 6, "home": "rent"}
    filters = [{"column": "home", "level": "rent"}, {"column": "years", "low": 3, "high": 9}]
    view = View(values=values, curve="years", cutoff=0.3, filters=filters)

    def predict(rows):
        return ex.model.predict_proba(rows.astype({"home": X["home"].dtype}))[:, adverse]

    case, cohort = explorer.decide_case(view), explorer.summarize_cohort(view)
    waterfall = explorer.compute_waterfall(view)
    total = waterfall["base"] + sum(step["change"] for step in waterfall["steps"])
    actual = [total, case["prediction"], case["decision"]["prediction"]]
    np.testing.assert_allclose(actual, predict(X[:1].assign(**values))[0], atol=1e-6)
    (grid,) = [f["grid"] for f in explorer.describe_model({})["fields"] if f["key"] == "years"]
    expected = predict(X[: len(grid)].assign(**values).assign(years=grid))
    np.testing.assert_allclose(explorer.compute_curve(view)["grid"], expected, atol=1e-6)

    rows = X[(X["home"] == "rent") & X["years"].between(3, 9)]
    expected = len(rows), predict(rows).mean(), (predict(rows) >= 0.3).mean()
    actual = cohort["row_count"], cohort["prediction"], cohort["decline_rate"]
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    magnitudes = np.abs(ex.shap(rows).values).mean(axis=0)
    (home,) = [driver for driver in cohort["drivers"] if driver["label"] == "home"]
    assert home["share"] == pytest.approx(magnitudes[2] / magnitudes.sum())
    assert home["direction"] == (1 if adverse else -1)


def test_no_response_has_an_identifier_an_unused_column_or_an_extreme():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"customer_id": 7_700_000 + rng.permutation(300), "secret": 0.0})
    X["debt"] = np.append(rng.integers(10, 40, 299), 654_321)
    model = LinearRegression().fit(X, (X["customer_id"] - 7_700_000) / 10 + X["debt"])
    policy = whyso.ReasonPolicy(adverse="high", cutoff=45)
    ex = whyso.Explainer(model, X.set_axis(X.index + 8_800_000))
    explorer = create_explorer(ex, policy, real_cases=True)
    description = explorer.describe_model({})
    assert [field["key"] for field in description["fields"]] == ["debt"]
    assert description["has_hidden_inputs"] and max(description["fields"][0]["grid"]) < 40
    changeable = {"debt": {"direction": "down", "high": 10**6}}
    view = View(case=120, values={"debt": 30}, curve="debt", changeable=changeable)
    methods = [explorer.decide_case, explorer.compute_waterfall, explorer.compute_curve]
    methods += [explorer.suggest_changes, explorer.summarize_cohort]
    text = str(to_json_value([description["fields"], *(method(view) for method in methods)]))
    assert "customer_id is unfavourable" in text
    assert not any(word in text for word in ("secret", " 7700", "7,700", " 8800", "654321"))
    outlier = View(filters=[{"column": "debt", "low": 1000}])
    assert explorer.summarize_cohort(outlier) == {"row_count": None, "min_row_count": 5}
    for key in "secret", "customer_id":
        with pytest.raises(InputError, match="does not have"):
            explorer.decide_case(View(values={key: 1}))


def test_cases_are_rows_of_the_reference_only_on_request():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "c"])
    X["town"] = np.append(rng.choice(["north", "south"], 296), ["hamlet"] * 4)
    ex = whyso.Explainer(lambda t: t["a"] + t["b"] - t["c"] + 9 * (t["town"] == "hamlet"), X)
    explorer = create_explorer(ex)
    examples = list_cases(explorer)
    assert len(examples) == 16 and set(examples["town"]) <= {"north", "south"}
    assert not np.isin(examples[["a", "b", "c"]], X[["a", "b", "c"]]).any()
    low = examples["a"].sort_values().iloc[8]
    cohort = explorer.summarize_cohort(View(filters=[{"column": "a", "low": low}]))
    assert cohort["cases"].tolist() == np.flatnonzero(examples["a"] >= low).tolist()
    assert len(list_cases(create_explorer(ex, real_cases=True)).merge(X)) == 128


@pytest.mark.parametrize(("drop_first", "dtype"), [(False, bool), (True, int)])
def test_a_one_hot_encoding_is_one_field(drop_first, dtype):
    rng = np.random.default_rng(0)
    homes = pd.DataFrame({"home": rng.choice(["boat", "own", "rent", "tent"], 200)})
    X = pd.get_dummies(homes, drop_first=drop_first, dtype=dtype)

    def predict(rows):  # a boat is dropped or unused, so it has no name on the page
        return 1.0 * rows["home_own"] + 4 * rows["home_rent"] + 8 * rows["home_tent"]

    policy = whyso.ReasonPolicy(adverse="high", cutoff=5)
    explorer = create_explorer(whyso.Explainer(predict, X), policy)
    (field,) = explorer.describe_model({})["fields"]
    labels = [label for _, label in field["levels"]]
    assert (field["label"], labels) == ("home", ["own", "rent", "tent", "a value not listed"])
    key = field["key"]
    view = View(values={key: "home_tent"}, curve=key, changeable={key: {}})
    suggestions = explorer.suggest_changes(view)["suggestions"]
    assert suggestions
    for suggestion in suggestions:
        (change,) = suggestion["changes"]
        changed = explorer.decide_case(View(values={key: change["new"]}))
        assert changed["prediction"] == suggestion["prediction"] < 5
    assert explorer.compute_curve(view)["levels"].tolist() == [1, 4, 8, 0]
    cohort = explorer.summarize_cohort(View(filters=[{"column": key, "level": None}]))
    assert cohort["row_count"] == (homes["home"] == "boat").sum()


def test_recourse_keeps_its_bounds_and_never_changes_a_protected_feature():
    X = pd.DataFrame(np.random.default_rng(0).integers(20, 60, (400, 2)), columns=["debt", "age"])
    ex = whyso.Explainer(LinearRegression().fit(X, X["debt"] - X["age"]), X)
    explorer = create_explorer(
        ex, whyso.ReasonPolicy(adverse="high", cutoff=5.5, protected=["age"])
    )

    def suggest_changes(**changeable):
        return explorer.suggest_changes(View(values={"debt": 50, "age": 35}, changeable=changeable))

    for bounds, expected in ({}, 40), ({"high": 33}, 33):
        assert suggest_changes(debt=bounds)["suggestions"][0]["changes"][0]["new"] == expected
    assert suggest_changes(debt={"low": 41})["message"].startswith("No single change")
    assert "no usual value" in suggest_changes(debt={"low": 70})["message"]
    assert "protects age" in suggest_changes(age={})["message"]


def test_reasons_near_a_moved_cutoff_are_those_of_the_library():
    ex, X = create_loans()
    policy = dataclasses.replace(POLICY, against="near_cutoff")
    values, explorer = {"debt": 35.0, "years": 2, "home": "rent"}, create_explorer(ex, policy)
    reasons = explorer.decide_case(View(values=values, cutoff=0.3))["decision"]["reasons"]
    expected = ex.reasons(X[:1].assign(**values), policy=dataclasses.replace(policy, cutoff=0.3))
    assert [reason["contribution"] for reason in reasons] == expected.contributions.tolist()
    with pytest.raises(InputError, match="declines everyone"):
        explorer.decide_case(View(cutoff=0))


def test_each_class_of_a_multiclass_model_can_be_shown_without_a_policy():
    X = np.random.default_rng(0).normal(size=(90, 2))
    model = LogisticRegression().fit(X, np.digitize(X.sum(axis=1), [-0.5, 0.5]))
    explorer = create_explorer(whyso.Explainer(model, X))
    views = [View(values={"x0": 0.5, "x1": -1}, output=k, curve="x0") for k in range(3)]
    predictions = [explorer.decide_case(view)["prediction"] for view in views]
    np.testing.assert_allclose(predictions, model.predict_proba([[0.5, -1]])[0])
    expected = model.predict_proba(X)[:, 2].mean()
    assert explorer.summarize_cohort(views[2])["prediction"] == pytest.approx(expected)


def test_dates_flags_and_special_values_work_in_every_panel():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"opened": pd.date_range("2020-01-01", periods=100, tz="UTC")})
    X["flag"], X["dti"] = rng.random(100) < 0.5, np.append(rng.integers(1, 40, 90), [-999] * 10)

    def predict(rows):
        return rows["opened"].dt.day_of_year + 30 * rows["flag"] + rows["dti"].clip(0)

    ex = whyso.Explainer(predict, X, special_values={"dti": {-999: "no file"}})
    explorer = create_explorer(ex, whyso.ReasonPolicy(adverse="high", cutoff=100))
    fields = {field["key"]: field for field in explorer.describe_model({})["fields"]}
    assert fields["dti"]["levels"] == [(-999, "no file")] and min(fields["dti"]["grid"]) > 0
    view = View(
        values={"opened": "2020-03-30", "flag": True, "dti": 5},
        curve="flag",
        changeable={"opened": {"direction": "down", "low": "2020-02-01"}, "flag": {}, "dti": {}},
        filters=[{"column": "opened", "high": "2020-01-20"}, {"column": "flag", "level": True}],
    )
    assert explorer.compute_curve(view)["levels"].tolist() == [95, 125]
    assert explorer.summarize_cohort(view)["row_count"] == X["flag"][:20].sum()
    suggestions = explorer.suggest_changes(view)["suggestions"]
    assert suggestions
    for suggestion in suggestions:
        values = view.values | {change["key"]: change["new"] for change in suggestion["changes"]}
        changed = explorer.decide_case(View(values=values))
        assert changed["prediction"] == suggestion["prediction"] < 100


@pytest.mark.parametrize("options", [["--port", "0"], ["--serve", "--out", "page.html"]])
def test_the_demo_refuses_options_that_it_would_ignore(options):
    result = CliRunner().invoke(main, ["demo", *options])
    assert result.exit_code == 2 and "--serve" in result.output
