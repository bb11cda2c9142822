import pickle
import re
import runpy
import sys
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from plot_assertions import assert_valid_layout
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyso
from whyso.studies.subsample.ranks import build_settling_table

ROW_COUNT = 1200
FAST_OPTIONS = {"parts": 2, "sizes": [], "top": 2, "threads": 1}
EXAMPLES = Path(__file__).parents[2] / "examples"


def create_people(rows=ROW_COUNT):
    """The target rises with pay and peaks at age 50. Gain has a large effect, but is mostly 0."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "pay": rng.uniform(1, 9, rows),
            "age": rng.uniform(20, 70, rows),
            "gain": rng.uniform(0.9, 1.1, rows) * (rng.random(rows) < 0.03),
            "town": rng.choice(list("abc"), rows, p=[0.2, 0.4, 0.4]),
            "noise": rng.uniform(0, 1, rows),
        },
        index=rng.permutation(rows),
    )
    y = X["pay"] - (X["age"] - 50) ** 2 / 150 + 6 * X["gain"] + 3 * (X["town"] == "a")
    return X, (y + rng.normal(0, 0.3, rows)).rename("worth")


def add_encoder(model, *transformers):
    steps = (OneHotEncoder(drop="first"), ["town"]), *transformers
    return make_pipeline(make_column_transformer(*steps, remainder="passthrough"), model)


X, Y = create_people()
MODELS = {
    "straight": add_encoder(LinearRegression()),
    "bent": add_encoder(
        LinearRegression(),
        (SplineTransformer(3, extrapolation="linear", include_bias=False), ["age"]),
    ),
}


@pytest.fixture(scope="module")
def study():
    return whyso.study(X, Y, models=MODELS, parts=3, sizes=[30, 240, 480], top=4, threads=1)


def refit_model(study, model, sample):
    rows = study.positions[sample]
    return clone(MODELS[model]).fit(X.iloc[rows], Y.iloc[rows])


def filter_rows(table, **keys):
    return table[np.logical_and.reduce([table[name] == key for name, key in keys.items()])]


def test_samples_are_disjoint_equal_nested_and_stratified():
    y = (Y.quantile(0.8) < Y).to_numpy()
    result = whyso.study(X[["pay"]], y, models=LogisticRegression(), max_rows=800, threads=1)
    rows = {name: set(indices) for name, indices in result.positions.items()}
    parts, sizes = [rows[f"part {k}"] for k in "1234"], [rows[f"{n}00 rows"] for n in range(1, 8)]
    assert all(not a & b for a, b in combinations([*parts, rows["holdout"]], 2))
    assert [len(part) for part in parts] == [200] * 4 and set.union(*parts) == rows["whole"]
    assert all(a < b for a, b in combinations([*sizes, rows["whole"]], 2))
    assert all(abs(y[list(indices)].sum() - 0.2 * len(indices)) <= 2 for indices in rows.values())
    assert "leaves 160 out of every fit" in result.notes[0]

    holdout = result.positions["holdout"]
    probabilities = result.models["LogisticRegression"].predict_proba(X[["pay"]].iloc[holdout])[
        :, 1
    ]
    assert result.performance["value"][0] == pytest.approx(
        2 * roc_auc_score(y[holdout], probabilities) - 1
    )


def test_performance_matches_an_independent_refit(study):
    holdout = study.positions["holdout"]
    assert len(study.performance) == 2 * (1 + 3 + 3)
    for fit in study.performance.itertuples():
        predictions = refit_model(study, fit.model, fit.sample).predict(X.iloc[holdout])
        assert fit.value == pytest.approx(r2_score(Y.iloc[holdout], predictions))


@pytest.mark.parametrize("sample", ["whole", "part 2", "240 rows"])
def test_importance_matches_the_closed_form_of_a_linear_model(study, sample):
    slopes = np.append(
        0, refit_model(study, "straight", sample)[-1].coef_
    )  # the first town is dropped
    effects = X.drop(columns="town") * slopes[3:]
    effects["town"] = X["town"].map(dict(zip("abc", slopes, strict=False)))
    expected = (effects - effects.mean()).abs().mean().sort_values(ascending=False)
    selected = filter_rows(study.importance, model="straight", sample=sample, by="column")
    assert list(selected["feature"]) == list(expected.index)
    assert list(selected["rank"]) == [1, 2, 3, 4, 5]
    assert_allclose(selected["importance"], expected)

    has_level = X["town"] == "a"
    difference = effects["town"][has_level].mean() - effects["town"][~has_level].mean()
    level = filter_rows(study.importance, model="straight", sample=sample, level="a")
    assert level["importance"].item() == pytest.approx(
        2 * has_level.mean() * (1 - has_level.mean()) * difference
    )


@pytest.mark.parametrize("sample", ["whole", "part 3"])
def test_curves_match_predictions_on_perturbed_rows(study, sample):
    model, selected = (
        refit_model(study, "bent", sample),
        filter_rows(study.curves, model="bent", sample=sample),
    )
    factors = [0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.3, 1.4, 1.5]
    scaled = [model.predict(X.assign(age=X["age"] * factor)).mean() for factor in factors]
    assert_allclose(filter_rows(selected, term="age")[["step", "mean"]].T, [factors, scaled])

    growths, has_level = np.array([0, 0.2, 0.4, 0.6, 0.8, 1]), X["town"] == "a"
    level_effect = (model.predict(X.assign(town="a")) - model.predict(X))[~has_level].mean()
    switched = model.predict(X).mean() + growths * has_level.mean() * level_effect
    assert_allclose(filter_rows(selected, term="town = a")[["step", "mean"]].T, [growths, switched])


def test_verdict_reports_the_synthetic_effects(study):
    assert set(study.reversals["model"] + " " + study.reversals["term"]) == {"bent age"}
    assert (study.reversals["change"] < 0).all() and len(study.reversals) == 4
    between = filter_rows(study.curve_agreement, between="models").set_index("term")["status"]
    assert (between["age"], between["pay"]) == ("differ in shape", "agree")
    gain = filter_rows(study.responses, term="gain")
    assert gain["important"].all() and list(gain["cause"]) == ["mostly zeros"] * 2
    for phrase in (
        "Do the models predict? Yes.",
        "The most important column is pay for every model",
        "gain is important but",
        "(mostly zeros)",
        "They differ in shape for age.",
        "Do curves agree between subsamples? Yes.",
        "In bent, the response to age turns at ×1 and falls",  # 50 E[age] / E[age²] is 1.01
        "such a turn in 3 subsamples",
    ):
        assert phrase in study.verdict


def test_settling_size_follows_the_last_disagreeing_size():
    agreement = pd.DataFrame(
        {
            "by": "column",
            "model": ["a"] * 4 + ["b"] * 4,
            "kind": "size",
            "rows": [10, 20, 30, 40] * 2,
            "top_overlap": [1, 0.8, 1, 1] + [1] * 4,
            "rank_agreement": [1, 0.4, 0.6, 1, 1, 1, 1, 0.6],
        }
    )
    settling = build_settling_table(agreement, 50)[["same_top_from", "same_order_from"]]
    assert settling.to_numpy().tolist() == [[30, 40], [10, 50]]


def test_rank_agreement_tolerates_near_ties_but_not_noise():
    rng = np.random.default_rng(1)
    table = rng.permuted(np.tile(np.linspace(1, 2, 600), (6, 1)), axis=1).T
    options = {"models": LinearRegression(), "top": 2, "sizes": [], "threads": 1}
    tied = whyso.study(table, table.sum(axis=1) + rng.normal(0, 0.02, 600), **options)
    assert filter_rows(tied.importance, rank=1)["term"].nunique() > 1
    assert "Do ranks agree between subsamples? Yes." in tied.verdict
    assert "nearly tied" in tied.verdict

    noise = whyso.study(table, rng.normal(size=600), **options)
    assert noise.verdict.startswith("Do the models predict? No.")
    assert noise.sample_agreement["top_overlap"].min() < 1


def test_perturbation_depends_on_the_column_type():
    rng = np.random.default_rng(2)
    table = pd.DataFrame(
        {
            "centred": rng.normal(size=200),
            "year": rng.integers(1990, 2020, 200),
            "flag": rng.integers(0, 2, 200),
            "truth": rng.random(200) < 0.5,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(200), "D"),
            "town": rng.choice(["a", "b", None], 200),
        }
    )
    y = table["centred"] + table["town"].isna()
    result = whyso.study(table, y, models="linear", features=list(table), **FAST_OPTIONS)
    perturbations = result.curves.groupby("feature")["by"].agg(set).to_dict()
    assert perturbations == {
        **dict.fromkeys(["centred", "year"], frozenset({"scale", "quantile"})),
        **dict.fromkeys(["flag", "truth", "town"], frozenset({"level"})),
        "day": {"quantile"},
    }
    assert filter_rows(result.responses, term="centred")["moves"].item()


def test_one_hot_encoded_numbers_are_shifted_and_not_scaled():
    table = pd.DataFrame({"rooms": np.arange(200) % 9})
    model = make_pipeline(OneHotEncoder(), LinearRegression())
    result = whyso.study(table, table["rooms"] * 1.5, models=model, **FAST_OPTIONS)
    assert set(result.curves["by"]) == {"quantile"}


def test_default_models_handle_a_small_multiclass_table(tmp_path):
    table, y = X[["pay", "town"]][:90], pd.qcut(X["pay"][:90], 3, labels=["low", "mid", "high"])
    result = whyso.study(table, y, **{**FAST_OPTIONS, "top": 1})
    assert list(result.models) == ["linear", "forest", "boosting"]
    assert set(result.performance["route"]) == {"linear", "trees"}
    assert_allclose(result.curves.groupby(["model", "sample", "term", "step"])["mean"].sum(), 1)
    assert "The most important column is pay for every model" in result.verdict
    assert "pay, on the probability of" in result.report(tmp_path / "s.html").read_text("utf-8")


@pytest.mark.parametrize("model", [DecisionTreeRegressor(max_depth=3), "linear"], ids=str)
def test_every_container_gives_the_same_tables(model):
    matrix = X[["pay", "age"]][:100].to_numpy()
    frame = pd.DataFrame(matrix, columns=["x0", "x1"])
    first, *others = (
        whyso.study(table, Y[:100].to_numpy(), models=model, **FAST_OPTIONS)
        for table in (frame, matrix, pl.from_pandas(frame), sparse.csr_matrix(matrix))
    )
    for other in others:
        pd.testing.assert_frame_equal(other.importance, first.importance)
        pd.testing.assert_frame_equal(other.curves, first.curves)


def test_seed_determines_the_result_and_inputs_are_not_mutated():
    model, table = DecisionTreeClassifier(splitter="random", max_depth=3), X[["pay", "age"]].copy()
    y = np.where(Y > 4, "good", "poor")
    first, again, other = (
        whyso.study(table, y, models=[model, model], output="good", **{**FAST_OPTIONS, **options})
        for options in ({}, {"threads": 2}, {"seed": 1})
    )
    pd.testing.assert_frame_equal(first.curves, again.curves)
    assert not first.curves.equals(other.curves) and first.unit == "probability of good"
    assert list(first.models) == ["DecisionTreeClassifier", "DecisionTreeClassifier (2)"]
    assert model.random_state is None and not hasattr(model, "tree_")
    pd.testing.assert_frame_equal(table, X[["pay", "age"]])


def test_notes_state_the_row_caps_of_a_black_box():
    options = {"models": KNeighborsRegressor(), "reference_rows": 210, **FAST_OPTIONS}
    notes = " ".join(whyso.study(X[["pay"]], Y, **options).notes)
    assert "the same 210 of the 1,200 rows" in notes and "200 of those rows, a cap" in notes


@pytest.mark.filterwarnings("error")
def test_constant_features_give_no_curves_and_a_report(tmp_path):
    result = whyso.study(np.ones((40, 2)), np.arange(40.0), models="linear", **FAST_OPTIONS)
    assert result.curves.empty and "no feature contributes" in result.verdict
    assert result.report(tmp_path / "s.html").is_file()
    performance = pd.read_excel(result.report(tmp_path / "s.xlsx"), 2, engine="openpyxl")
    assert performance["Whole sample"][0] == pytest.approx(result.performance["value"][0])


def test_report_starts_with_the_verdict_and_escapes_names(tmp_path):
    labels = {"pay": "<script>$a$</script>", "age": "<script>$a$</script>", "worth": "<i>"}
    result = whyso.study(X, Y, models={"<b>": MODELS["straight"]}, labels=labels, **FAST_OPTIONS)
    page = pickle.loads(pickle.dumps(result)).report(tmp_path / "s.html").read_text("utf-8")
    assert re.findall("<h2>(.*?)</h2>", page)[0] == "Verdict"
    assert page.count("<img") == 2 + len(result.featured)
    assert not re.search("<script|<b>|<i>", page + result._repr_html_())
    assert "&lt;script&gt;" in page


def test_unknown_model_name_raises_with_a_suggestion(study):
    with pytest.raises(ValueError, match="Did you mean 'bent'"):
        study.get_top_terms("bend", "column")
    with pytest.raises(ValueError, match="Did you mean 'bent'"):
        study.plot(model="bend", term="age")


def test_plots_match_the_tables_without_overlaps(study):
    ranks = study.plot(model="bent", by="level")
    selected = filter_rows(study.importance, model="bent", by="level", term="age").set_index(
        "sample"
    )["rank"]
    line = ranks.lines[2 * study.get_top_terms("bent", "level").index("age")]
    assert list(line.get_ydata()) == list(selected[["30 rows", "240 rows", "480 rows", "whole"]])
    curves = study.plot(term="age")
    full_curve = filter_rows(study.curves, model="bent", term="age", sample="whole")["mean"]
    assert_allclose(curves.figure.axes[1].lines[3].get_ydata(), full_curve)
    for ax in ranks, curves, study.plot(Figure(layout="constrained").subplots(), term="town = a"):
        assert_valid_layout(ax)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"y": Y.mask(Y > 12)}, "`y` is missing"),
        ({"y": np.ones(ROW_COUNT)}, "one value"),
        ({"y": np.ones((ROW_COUNT, 2))}, "2 columns"),
        ({"y": np.arange(ROW_COUNT) == 0}, "too few rows of class True"),
        ({"y": X["town"], "task": "regression"}, "needs numbers"),
        ({"X": X[:9], "y": Y[:9]}, "The table has 9 rows"),
        ({"models": []}, "0 estimators"),
        ({"models": "forrest"}, "Did you mean 'forest'"),
        ({"models": [len]}, "cannot be cloned"),
        ({"models": [LinearRegression(), LogisticRegression()]}, "has one task"),
        ({"models": LinearRegression()}, "model 'LinearRegression', on the sample 'whole'"),
        ({"parts": 1}, "`parts`"),
        ({"sizes": [ROW_COUNT]}, "960 rows to fit on"),
        ({"holdout": 1}, "`holdout`"),
        ({"output": "rich"}, "`output`"),
        ({"labels": {"pey": "Pay"}}, "Did you mean 'pay'"),
        ({"features": ["pey"]}, "Did you mean 'pay'"),
        ({"features": [("town", "z")]}, "level of no reference row"),
    ],
)
def test_invalid_arguments_raise_with_the_cause(options, phrase):
    with pytest.raises(ValueError, match=phrase):
        whyso.study(**{"X": X, "y": Y, "models": "linear", **FAST_OPTIONS, **options})


def test_example_drops_leaking_columns_from_a_loan_file(tmp_path, monkeypatch):
    rate = np.random.default_rng(3).uniform(1, 25, 60)
    loans = {"int_rate": rate, "installment": 1.0, "grade": "A", "recoveries": rate > 15}
    status = np.where(rate > 15, "Charged Off", "Fully Paid")
    pd.DataFrame({**loans, "loan_status": status}).to_csv(tmp_path / "l.csv", index=False)
    arguments = ["--loans", tmp_path / "l.csv", "--out", tmp_path / "s.html", "--threads", 1]
    monkeypatch.setattr(sys, "argv", ["subsample_study.py", *map(str, arguments)])
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(whyso, "study", partial(whyso.study, models="linear", sizes=[]), False)
    result = runpy.run_path(str(EXAMPLES / "subsample_study.py"))["study"]
    assert set(result.importance["feature"]) == {"int_rate", "installment", "grade"}
    means = filter_rows(result.curves, model="linear", sample="whole", term="int_rate")["mean"]
    assert means.is_monotonic_decreasing and (tmp_path / "s.html").is_file()
