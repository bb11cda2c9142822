"""Observed outcomes, missing values, integer codes and scales in the section on main features."""

import numpy as np
import pandas as pd
import pytest
from report_cases import compute_data, create_houses, create_normal_table, predict_price
from scipy.stats import binomtest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from whyso import Explainer
from whyso.report.data import compute_model_data
from whyso.report.narrative import cases, effects, structure, summary
from whyso.report.sections.features import build_features
from whyso.report.source import create_source
from whyso.text.format import join_words


def compute_effects(explainer):
    """Return the report's data without an audit, and each feature's effect by its label."""
    data = compute_model_data(create_source(explainer._context, checks=["adds_up"]), None)
    return data, {feature.label: effect for feature, effect in data.effects.items()}


def describe_first_feature(X, predict):
    model = DecisionTreeRegressor(random_state=0).fit(X, predict(X))
    data, _ = compute_effects(Explainer(model, X))
    feature = data.features[0]
    return effects.describe_direction(data, feature), " ".join(
        effects.describe_feature(data, feature)
    )


def create_correlated_loans(seed):
    rng = np.random.default_rng(seed)
    grade = rng.integers(0, 4, 800)
    X = pd.DataFrame({"grade": grade, "debt": grade + rng.normal(0, 1.5, 800)})
    return X, pd.Series(rng.random(800) < 1 / (1 + np.exp(3 - X["debt"] - grade / 3))).astype(int)


@pytest.mark.parametrize("output", [1, 0])
def test_outcomes_are_compared_with_the_same_holdout_rows_predictions(output):
    (X, y), (X_test, y_test) = map(create_correlated_loans, (0, 1))
    model = LogisticRegression().fit(X, y)
    _, by_label = compute_effects(Explainer(model, X, y, holdout=(X_test, y_test), output=output))
    effect, is_class = by_label["grade"], y_test == output
    table, predictions = effect.observed.table, pd.Series(model.predict_proba(X_test)[:, output])
    assert table["label"].tolist() == ["0", "1", "2", "3"] and effect.observed.on_holdout
    np.testing.assert_allclose(table["predicted"], predictions.groupby(X_test["grade"]).mean())
    np.testing.assert_allclose(table["observed"], is_class.groupby(X_test["grade"]).mean())
    assert np.ptp(table["predicted"]) > 2 * np.ptp(effect.changes)  # not the partial dependence
    last = is_class[X_test["grade"] == 3]
    interval = binomtest(int(last.sum()), len(last)).proportion_ci()
    assert table[["low", "high"]].iloc[3].tolist() == pytest.approx(interval)
    intervals = by_label["debt"].observed
    assert intervals.table["row_count"].sum() == 800
    assert [label.split(" or ")[1] for label in intervals.table["label"][[0, 9]]] == [
        "less",
        "more",
    ]
    assert len(intervals.centers) == 10 and (np.diff(intervals.centers) > 0).all()


def test_a_group_whose_outcomes_differ_is_named():
    (X, y), (X_test, y_test) = map(create_correlated_loans, (0, 1))
    holdout = X_test, y_test.mask((X_test["grade"] == 0) & (X_test.index % 3 == 0), 1)
    data, by_label = compute_effects(
        Explainer(LogisticRegression().fit(X, y), X, y, holdout=holdout)
    )
    count = (X_test["grade"] == 0).sum()
    text = effects.describe_observed(data, by_label["grade"])
    assert text.startswith(f"For the {count} held-out rows where it is 0, the model predicts")


def test_outcomes_are_per_unit_of_exposure_with_groups_for_missing_and_special_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"km": rng.choice([1, 2, -999, np.nan], 600), "years": rng.uniform(0.1, 2, 600)}
    )
    X["kind"] = rng.choice(np.array(["a", "b", None], object), 600)

    def predict(rows):
        return rows["km"].replace(-999, 4).fillna(3) * (1 + (rows["kind"] == "a"))

    y = pd.Series(rng.poisson(predict(X) * X["years"]))
    options = {"exposure": "years", "task": "count", "special_values": {"km": {-999: "unknown"}}}
    data, by_label = compute_effects(Explainer(predict, X, y, **options))
    for name, labels in ("km", {1: "1", 2: "2", -999: "unknown"}), ("kind", {"a": "a", "b": "b"}):
        groups, table = X[name].map(labels).fillna("missing"), by_label[name].observed.table
        expected = y.groupby(groups).sum() / X["years"].groupby(groups).sum()
        assert dict(zip(table["label"], table["observed"], strict=True)) == pytest.approx(
            dict(expected)
        )
    ax = build_features(data).cards[0].charts[1].plot()
    np.testing.assert_allclose(ax.lines[1].get_ydata(), by_label["km"].observed.table["observed"])
    assert {label.get_text() for label in ax.get_xticklabels(minor=True)} == {"missing", "unknown"}


def test_no_outcome_is_compared_with_a_quantile():
    X = create_normal_table(300, "a")
    _, by_label = compute_effects(Explainer(lambda x: x["a"] + 1, X, X["a"], task="quantile"))
    assert by_label["a"].observed is None


@pytest.mark.parametrize(
    ("missing_count", "jump", "side"), [(360, -1.5, "lower"), (3, 40, "higher")]
)
def test_an_effect_that_is_mostly_missingness_is_described_as_that(missing_count, jump, side):
    months = np.tile(np.linspace(0, 1, 20), 40)
    months[: 2 * missing_count] = np.nan
    X = pd.DataFrame({"months": months})
    direction, text = describe_first_feature(X, lambda X: (X["months"] / 2).fillna(0.25 + jump))
    assert direction == f"Prediction is {side} when missing"
    assert text.startswith("The prediction is ") and f"{side} when months is missing, as in" in text
    assert float(text.split()[3]) == pytest.approx(abs(jump), rel=0.02)


def test_a_trend_beside_a_material_special_value_names_both():
    X = pd.DataFrame({"dti": np.tile([*np.linspace(1, 2, 19), -999], 20)})
    direction, _ = describe_first_feature(X, lambda X: X["dti"].replace(-999, 3.5))
    assert direction == "Higher value, higher prediction; higher when “code −999”"


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("region", [0, 1, 2, 3, 4, 5], "Highest for “5”"),
        ("x", [3, 0, 5, 1, 4, 2], "Highest for “2”"),
        ("years_in_region", [0, 1, 2, 3, 4, 5], "Higher value, higher prediction"),
        ("x", [0, 3, 5, 5.1, 3, 0], "Prediction peaks near 3"),
        ("x", [0, 1], "Prediction is higher at 1 than at 0"),
    ],
)
def test_integer_codes_have_no_direction(name, values, expected):
    X = pd.DataFrame({name: np.arange(120) % len(values)})
    assert describe_first_feature(X, lambda X: np.array(values)[X[name]])[0] == expected


def test_reasons_and_segments_list_integer_codes():
    X = pd.DataFrame({"region": np.arange(120) % 6})
    model = DecisionTreeRegressor().fit(X, X["region"] // 3)
    data = compute_data(Explainer(model, X), X[:1], "low", 0.5, checks=["adds_up"])
    assert cases.list_reasons(data.cases[0]) == ["region is “0”"]
    assert "where region is “3”, “4” or “5”" in structure.describe_contrast(data)


def test_a_shift_of_a_count_is_told_in_its_own_unit():
    X = pd.DataFrame({"inquiries": np.arange(80) % 4})
    # A shift by a quarter of the ranks moves each value to the next, as far as the range allows.
    _, text = describe_first_feature(X, lambda X: 2.0 * X["inquiries"])
    assert "from an average of 1.5 to 2.2, the average prediction would rise by 1.5" in text
    assert "if down to 0.8, it would fall by 1.5" in text


def test_charts_share_a_scale_unless_it_would_flatten_one():
    def get_axes(explainer):
        return [
            card.charts[0].plot() for card in build_features(compute_effects(explainer)[0]).cards
        ]

    rooms, town = get_axes(Explainer(predict_price, create_houses()))
    assert (rooms.get_ylim()[1], town.get_xlim()[1]) == pytest.approx((224, 28))
    assert [bar.get_width() for bar in town.patches] == pytest.approx([25, -25])
    assert "finer than the first" in town.texts[-1].get_text()
    X = create_normal_table(200, "ab")
    a, b = get_axes(Explainer(LinearRegression().fit(X, X["a"] + 0.7 * X["b"]), X))
    assert a.get_ylim() == b.get_ylim() and not b.texts


@pytest.mark.parametrize(("weight", "degree"), [(3, "most"), (12, "above all")])
def test_above_all_needs_a_majority_and_labels_with_commas_are_quoted(weight, degree):
    X = create_normal_table(200, "abcdefg")
    model = LinearRegression().fit(X, X @ [weight, 1.2, 1.1, 0.9, 0.9, 0.9, 0.9])
    data, _ = compute_effects(Explainer(model, X, labels={"a": "Debt, total"}))
    assert f"relies {degree} on “Debt, total”, which" in summary.summarize_model(data)[1]
    labels = ["Debt, total", "1,200 km", "Age (years, rounded)", "“a, b”"]
    assert join_words(labels) == "“Debt, total”, 1,200 km, Age (years, rounded) and “a, b”"
