"""Snapshots of the narrative's wording. `test_data.py` tests the figures behind it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from records import MARKUP_NAMES
from report_cases import (
    compute_data,
    create_houses,
    create_loans,
    create_logistic_model,
    create_normal_table,
    predict_price,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from whyso import Explainer
from whyso.report.narrative import effects, structure


def list_rules(explainer):
    return {structure.format_rule(s.leaf) for s in compute_data(explainer).structure.segments}


def test_known_formula_snapshot():
    explainer = Explainer(predict_price, create_houses(), labels={"rooms": "Rooms"})
    text = explainer.narrative()
    for sentence in (
        "across 40 rows, its average prediction is 1,325.",
        "How well it predicts is unknown, because no outcomes were supplied.",
        "relies above all on Rooms, which accounts for 83% of what moves its predictions",
        "far ahead of town (17%)",
        "As Rooms goes from 1 to 5, the prediction rises by 400 (from 1,125 to 1,525).",
        "is 50 higher when town is “north” than when it is “south” (1,350 against 1,300).",
        "grew from 50% to 100%, the average prediction would",
        "adds up its features’ effects almost independently",
    ):
        assert sentence in text
    case = explainer.narrative(1)
    assert "is 1,100, against an average of 1,325. That is lower than 90% of predictions." in case
    assert "lowered most by Rooms at 1 (−200) and town being “south” (−25)." in case
    assert explainer.narrative(create_houses().iloc[1]) == case
    assert pickle.loads(pickle.dumps(explainer)).narrative(1) == case


def test_decision_snapshot():
    X, y = create_loans(150)
    explainer = Explainer(lambda rows: rows["debt"] / 100, X, y)
    decision = {"adverse": "high", "cutoff": 0.4}
    declined, approved = (
        explainer.narrative(int(index), **decision)
        for index in (X["debt"].argmax(), X["debt"].argmin())
    )
    assert "the predicted chance of default is 50%" in declined
    assert "The principal reason is:\n\n1. debt is high (50)" in declined
    assert "The row is approved" in approved
    text = explainer.narrative(**decision)
    assert f"true of {(X['debt'] >= 40).mean():.0%} of the 150 rows" in text
    assert "chance of default" in text and "by 45 percentage points (from 5% to 50%)" in text


def test_scaling_what_if_snapshot():
    X = pd.DataFrame({"a": np.linspace(1, 99, 60)})
    text = Explainer(lambda rows: 2 * rows["a"], X).narrative()
    assert (
        "higher, the average prediction would rise by 50; if 50% lower, it would fall by 50."
        in text
    )


def test_lead_over_the_challenger_is_inconclusive_without_a_holdout():
    X, y = create_loans(400)
    text = Explainer(DecisionTreeClassifier(random_state=0).fit(X, y), X, y).narrative()
    assert "rows that it may have been trained on" in text and "buys" not in text
    assert "only a test on new rows could show that the gap is real" in text
    assert "has not been tested on rows that it never saw" in text


def test_loss_to_the_challenger_is_conclusive_without_a_holdout():
    X, y = create_loans(600)
    explainer = Explainer(DecisionTreeClassifier(max_depth=1).fit(X, y), X, y)
    assert compute_data(explainer).quality.challenger.interval[1] < 0
    assert "so the challenger is ahead even on these rows" in explainer.narrative()


@pytest.mark.parametrize("is_used", [True, False])
def test_leak_changes_the_summary_only_if_the_model_uses_it(is_used):
    (X, y), (X_test, y_test) = create_loans(), create_loans(600, seed=1)
    X, X_test = X.assign(recovered=100.0 * y), X_test.assign(recovered=100.0 * y_test)
    model = create_logistic_model().fit(X * [1, 1, 1, is_used], y)
    explainer = Explainer(model, X, y, holdout=(X_test, y_test))
    (leak,), text = compute_data(explainer).audit.find_by_code("leak"), explainer.narrative()
    assert (leak.status, leak.is_about_unused) == ("fail", not is_used)
    summary = text.partition("How well it predicts\n")[0]
    assert ("appears to leak into the model through recovered" in summary) == is_used
    assert ("goes from" in summary, "best challenger" in summary) == (not is_used, not is_used)
    assert ("recovered" in text, "Do not rely" in text) == (is_used, is_used)
    assert ("does not use gives away the outcome" in text) != is_used


def test_collinear_features_get_a_caveat():
    X = create_normal_table(400, "ac")
    X["b"] = X["a"] + 0.05 * create_normal_table(400, "b", seed=1)["b"]
    text = Explainer(LinearRegression().fit(X, X @ [1, 0.3, 0.8]), X).narrative()
    assert "relies most on a and b, which say much the same thing" in text
    assert "says much the same thing as b" in text and "the what-if is only rough" in text


def test_nearly_equal_importances_are_a_tie():
    X = pd.DataFrame({"a": [0.0, 1, 0, 1] * 50, "b": [0.0, 0, 1, 1] * 50})
    text = Explainer(lambda rows: rows["a"] + 1.01 * rows["b"], X).narrative()
    assert "relies most on b and a, about equally" in text


def test_unstable_lower_rank_leaves_the_top_feature_dominant():
    X = np.sign(create_normal_table(200, "abcd"))
    text = Explainer(lambda t: 6 * t["a"] + 5 * t["b"] * t["c"] + 1.5 * t["d"], X).narrative()
    assert "relies most on a, which" in text and "Its place in the ranking is not firm" in text
    assert "Its effect depends on other features" in text


@pytest.mark.parametrize(
    ("name", "classes", "options", "expected"),
    [
        ("income", (0, 1), {}, "a “yes” for income"),
        ("income", (False, True), {"output": False}, "a “no” for income"),
        ("y", ("no", "yes"), {"labels": {"y": "a subscription"}}, "a subscription"),
        ("status", ("late", "repaid"), {}, "“repaid”"),
        ("grade", (3, 7), {}, "grade “7”"),
        (None, (0, 1), {}, "a “yes”"),
    ],
)
def test_class_display_names_apply_only_to_the_report(name, classes, options, expected):
    X = create_normal_table(40, "a")
    y = pd.Series(np.array(classes)[(X["a"] > 0).astype(int)], name=name)
    explainer = Explainer(LogisticRegression().fit(X, y), X, y, **options)
    unit, audit = explainer.shap(X[:1]).unit, explainer.audit().to_json()
    text, data = explainer.narrative(), compute_data(explainer)
    assert f"The model predicts the chance of {expected};" in text and " = " not in text
    assert data.importance.unit == data.beeswarm.unit == f"log-odds of {expected}"
    assert f"probability of {expected} averages" in data.level.description.text
    assert (explainer.shap(X[:1]).unit, explainer.audit().to_json()) == (unit, audit)


@pytest.mark.parametrize(
    ("row_count", "expected"), [(8, "Highest for “top”"), (1, "High for “k11”")]
)
def test_level_is_called_highest_only_if_no_rare_level_exceeds_it(row_count, expected):
    scores = {f"k{k}": k for k in range(12)} | {"top": 14}
    X = pd.DataFrame({"grade": np.repeat(list(scores), [16] * 12 + [row_count])})
    explainer = Explainer(lambda frame: frame["grade"].map(scores).astype(float), X)
    data, text = compute_data(explainer), explainer.narrative()
    assert effects.describe_direction(data, data.features[0]) == expected
    assert ("Rarer values aside" in text) == (row_count == 1)
    assert f"is {expected.split()[-1]} than when it is “k0”" in text


def test_rule_names_a_single_value_and_separates_thousands():
    X = pd.DataFrame({"term": [36, 60] * 30, "area": np.repeat([900, 1950, 1960, 3000], 15)})
    explainer = Explainer(lambda rows: rows["term"] + 20.0 * (rows["area"] > 1950), X)
    assert "term is 60 and area is above 1,950" in list_rules(explainer)
    assert (
        "is highest, at 80 on average, in the 25% of rows where term is 60 and area is above 1,950"
        in explainer.narrative()
    )


def test_rule_lists_the_smaller_set_of_levels_including_missing():
    X = pd.DataFrame({"job": ["a", "b", "b", None, "c", "d", "e"] * 10})
    explainer = Explainer(lambda rows: 1.0 * ~rows["job"].isin(["a", "c", "d", "e"]), X)
    assert list_rules(explainer) == {"job is “b” or missing", "job is not “b” or missing"}


def test_each_claim_names_its_output():
    X = pd.DataFrame({"a": np.repeat(np.arange(11.0), 20)})
    y = pd.DataFrame({"price": 100 * X["a"], "days": -abs(X["a"] - 6)})
    explainer = Explainer(DecisionTreeRegressor().fit(X, y), X, y)
    data, text = compute_data(explainer), explainer.narrative()
    assert "the predicted price rises by 1,000" in text and "average prediction for price" in text
    assert "The predicted days changes direction near 6;" in text
    assert effects.describe_direction(data, data.features[0]).startswith("Higher value, higher")
    assert "days rises by 6 as a" in data.audit.find_by_code("reversal")[0].message


def test_reversal_in_one_column_of_a_group_is_not_attributed_to_another():
    X = pd.DataFrame({"a": np.repeat(np.arange(11.0), 11), "b": np.tile(np.arange(11.0), 11)})
    explainer = Explainer(lambda t: t["a"] - abs(t["b"] - 5), X, groups={"both": ["a", "b"]})
    text = explainer.narrative()
    assert "As a goes from 0 to 10" in text and "changes direction near" not in text
    assert "the direction of another column in this group" in text
    assert "rises by 5 as b" in compute_data(explainer).audit.find_by_code("reversal")[0].message


def test_markdown_escapes_the_users_text():
    names = [MARKUP_NAMES[1], "*a* _b_ [c](d) `e`", "# $x$ | ~~y~~ &amp;"]
    X = create_normal_table(40, names)
    explainer = Explainer(LinearRegression().fit(X, X @ [3, 2, 1]), X)
    parser = MarkdownIt().enable(["table", "strikethrough"])
    for row in (None, 0):
        tokens = parser.parse(explainer.narrative(row, markdown=True))
        inline = [child for token in tokens for child in token.children or ()]
        assert {child.type for child in inline} == {"text"}
        assert {token.tag for token in tokens} <= {"", "h2", "p", "ol", "li"}
        plain = explainer.narrative(row)
        assert all(child.content in plain for child in inline)
        assert all(name in plain for name in names[:2])


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (40, {}, "no row 40"),
        (create_houses()[:2], {}, "holds 2 rows"),
        (0, {"adverse": "low"}, "`cutoff` is None"),
        (0, {"cutoff": 3}, "`adverse` is None"),
        (0, {"max_rows": 1}, "`max_rows` is 1"),
    ],
    ids=["index", "rows", "cutoff", "adverse", "max_rows"],
)
def test_invalid_argument_is_named(row, options, message):
    with pytest.raises((IndexError, ValueError), match=message):
        Explainer(predict_price, create_houses()).narrative(row, **options)
