"""Results of every kind, for the storage tests. This file also runs on whyso 0.1.0."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.linear_model import LinearRegression

import whyso

ROW_COUNT = 120


def create_mixed_frame():
    """Return a frame with a column of every supported dtype, and a MultiIndex."""
    rng = np.random.default_rng(0)
    steps, is_missing = rng.integers(0, 5, ROW_COUNT), np.arange(ROW_COUNT) % 7 == 2
    days = pd.Series(pd.Timestamp("2020-03-27") + pd.to_timedelta(steps, "D"))
    frame = pd.DataFrame(
        {
            "amount": rng.normal(size=ROW_COUNT).round(2),
            "grade": pd.Categorical(rng.choice(["c", "a", "b"], ROW_COUNT), ["c", "b", "a"], True),
            7: pd.Series(rng.permutation(steps), dtype="Int64").mask(is_missing),
            ("town", 1): pd.Series(rng.choice(["Köln", "Oslo"], ROW_COUNT)).mask(is_missing),
            "opened": days.dt.tz_localize("Europe/Paris").mask(is_missing),
            "day": [dt.date(2021, 1, 1 + step) for step in rng.permutation(steps)],
            "wait": pd.to_timedelta(rng.permutation(steps), "h"),
            "price": [Decimal(int(step)) / 4 for step in rng.permutation(steps)],
            "month": pd.period_range("2020-01", periods=5, freq="M")[rng.permutation(steps)],
        }
    )
    labels = [[f"id-{k:03}" for k in range(ROW_COUNT)], days]
    return frame.set_axis(pd.MultiIndex.from_arrays(labels, names=["id", None]))


def predict_mixed(frame):
    flags = [
        frame["grade"] == "a",
        frame[7].fillna(0) > 2,
        frame["town", 1] == "Oslo",
        frame["opened"].dt.day > 28,
        frame["day"] > dt.date(2021, 1, 3),
        frame["wait"] > pd.Timedelta(hours=2),
        frame["price"] > Decimal("0.5"),
        frame["month"].dt.month > 3,
    ]
    return frame["amount"].to_numpy() * (1 + flags[0].to_numpy()) + np.array(flags, float).sum(0)


def create_numeric_frame(row_count=ROW_COUNT):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(row_count, 2)).round(2), columns=["a", "b"])
    return frame.assign(c=rng.integers(0, 3, row_count))


def explain_all(explainer, rows, feature, other, by, rule):
    """Return the result of each method that needs no refit, by name."""
    return {
        "shap": explainer.shap(rows, budget=2600),
        "interactions": explainer.interactions(rows[:2], budget=2600),
        "importance": explainer.shap(rows, budget=2600).importance(),
        "pdp": explainer.pdp(feature, grid=4),
        "ale": explainer.ale(other),
        "curves": explainer.pdp(grid=3),
        "surface": explainer.pdp((feature, other), grid=3),
        "ice": explainer.ice(feature, rows, grid=3),
        "permutation": explainer.permutation_importance(repeats=2),
        "lime": explainer.lime(rows[:2], samples=200),
        "lime_tree": explainer.lime(rows[:2], samples=200, surrogate="tree"),
        "what_if": explainer.what_if(feature),
        "strength": explainer.interaction_strength(features=[feature, other], max_rows=20),
        "surrogate": explainer.surrogate(leaves=6),
        "segments": explainer.segments(count=2, max_rows=40),
        "reasons": explainer.reasons(rows, top=9, resamples=2, **rule),
        "recourse": explainer.recourse(rows, changeable=[feature, other], **rule),
        "group_gap": explainer.group_gap(by, max_rows=40, **rule),
        "performance": explainer.evaluate_performance(by, challenger=False, **rule),
    }


def create_mixed_results():
    frame = create_mixed_frame()
    explainer = whyso.Explainer(
        predict_mixed, frame[:60], predict_mixed(frame[:60]), labels={7: "Seven"}, threads=1
    )
    rule = {"adverse": "high", "cutoff": 3.0}
    results = explain_all(explainer, frame[:8], "amount", "grade", "grade", rule)
    monotonicity = explainer.verify_monotonicity({"amount": "down"}, max_rows=9)
    return results | {
        "what_if_level": explainer.what_if("grade", level="a"),
        "monotonicity": monotonicity,
        "column_monotonicity": monotonicity["amount"],
        "range": explainer.find_prediction_range(max_rows=9),
        "words": whyso.explain_text(lambda texts: list(map(len, texts)), "a bc, a"),
        "image": whyso.explain_image(lambda x: x[:, 0], np.eye(2), [[0, 1], [1, 1]], "lime"),
        "largest_change": explainer.find_largest_change("grade", max_rows=9),
    }


def create_multiclass_results():
    from sklearn.tree import DecisionTreeClassifier

    frame = create_numeric_frame()
    target = np.array(["poor", "fair", "good"])[np.digitize(frame["a"] + frame["c"], [0.3, 1.6])]
    model = DecisionTreeClassifier(max_depth=3, random_state=0).fit(frame, target)
    weights = np.arange(ROW_COUNT) % 2 + 1
    explainer = whyso.Explainer(model, frame, target, weights=weights, threads=1)
    return explain_all(explainer, frame[:8], "a", "c", "c", {"adverse": "poor", "cutoff": 0.5})


def create_container_results():
    """Return the results that hold rows, for each container other than a pandas frame."""
    frame = create_numeric_frame()
    levels = np.array(["x", "y", "z"])[frame["c"]].tolist()
    polars_frame = pl.DataFrame({"x0": frame["a"].to_numpy(), "level": levels})
    polars_frame = polars_frame.cast({"level": pl.Enum(["z", "y", "x"])})
    cases = {
        "dense": (frame.to_numpy(np.float32), lambda rows: rows.sum(axis=1)),
        "sparse": (sparse.csr_matrix(frame.to_numpy()), lambda rows: rows @ np.ones(3)),
        "objects": (frame.assign(c=levels).to_numpy(), lambda rows: rows[:, 0].astype(float)),
        "polars": (polars_frame, lambda rows: rows["x0"].to_numpy()),
        "arrow": (polars_frame.select("x0").to_arrow(), lambda rows: rows["x0"].to_numpy()),
    }
    results = {}
    for name, (data, predict) in cases.items():
        explainer, rule = whyso.Explainer(predict, data), {"adverse": "high", "cutoff": 0.3}
        results[f"{name}_shap"] = explainer.shap(data[:4])
        results[f"{name}_reasons"] = explainer.reasons(data[:4], resamples=0, **rule)
        results[f"{name}_recourse"] = explainer.recourse(data[:4], changeable=["x0"], **rule)
    return results


def create_model_results():
    """Return the results that refit or compare models."""
    frame = create_numeric_frame(400)
    target = frame["a"] - frame["c"] + np.random.default_rng(2).normal(size=400)
    first, second = (
        whyso.Explainer(LinearRegression().fit(frame, y), frame, y, threads=1)
        for y in (target, target + frame["b"])
    )
    sizes = {"rows": 800, "explained_rows": 20, "reference_rows": 110, "categorical": 1}
    return {
        "audit": first.audit(expect={"a": "down"}, max_rows=100),
        "truth": first.truth_test(repeats=1),
        "compare": whyso.compare(first.shap(frame[:20]), second.shap(frame[:20])),
        "model_comparison": whyso.compare(first, second, adverse="high", cutoff=0.5, max_rows=50),
        "narrative": first.narrative(0, max_rows=50),
        "study": whyso.study(frame, target, models="linear", parts=2, top=2, threads=1),
        "trials": whyso.trials(2, models=["lasso"], workers=1, **sizes),
    }


def create_results():
    """Return every result, by a name such as "mixed-shap"."""
    groups = {
        "mixed": create_mixed_results(),
        "multiclass": create_multiclass_results(),
        "container": create_container_results(),
        "model": create_model_results(),
    }
    return {f"{g}-{name}": r for g, results in groups.items() for name, r in results.items()}


def create_pipeline_data():
    """Return a frame that needs every conversion of a default Pipeline, and a target."""
    frame = create_mixed_frame()[["amount", "grade", "opened", "wait"]].reset_index(drop=True)
    return frame, frame["amount"] + (frame["grade"] == "a") + frame["wait"].dt.seconds / 3600
