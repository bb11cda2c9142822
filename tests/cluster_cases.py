"""Rows with edge-case dtypes, and explainers of them, for the Dask and Spark tests."""

from functools import cache

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from model_file_cases import CLASS_LABELS, REGRESSION_TARGET, SMALL_MODEL_OPTIONS, X
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whyso
from whyso.scale.frames import build_values_frame

# Only the later rows have nulls, and sorting by job gives each partition its own levels.
ROWS = X[:60].sort_values("job").reset_index(drop=True)
ROWS = ROWS.assign(
    age=ROWS["age"].astype("Int64").mask(ROWS.index % 50 > 44),
    town=pd.Series(["Ys", "Ur"] * 25 + [None, "Ur"] * 5, dtype=object),
    opened=pd.date_range("2020-01-01", periods=60, freq="37h"),
    **{"loan.id": pd.array([2**60 + k for k in range(60)], "Int64")},
)
FEATURES = ROWS.drop(columns="loan.id")


@cache
def create_tree_case():
    model = LGBMClassifier(verbose=-1, min_data_per_group=5, **SMALL_MODEL_OPTIONS).fit(
        X, CLASS_LABELS
    )
    return whyso.Explainer(model, X), {}


def create_sampled_tree_case():
    return create_tree_case()[0], {"exact": False, "budget": 40}


def create_encoder_case():
    steps = make_column_transformer((OneHotEncoder(), ["job", "town"]))
    return whyso.Explainer(
        make_pipeline(steps, Ridge()).fit(FEATURES, REGRESSION_TARGET[:60]), FEATURES
    ), {}


def create_sampled_function_case():
    def score_rows(rows):  # sensitive to dtype (41 or 41.0) and to the time zone
        digits = rows["age"].astype(str).str.len().fillna(0)
        return digits * rows["opened"].dt.hour * rows["debt ratio"] + (rows["job"] == "a")

    return whyso.Explainer(score_rows, FEATURES), {"exact": False, "budget": 200}


# Each returns an explainer and the options of `shap`.
CASES = {
    "trees": create_tree_case,
    "sampled_trees": create_sampled_tree_case,
    "encoded": create_encoder_case,
    "sampled_function": create_sampled_function_case,
}


def assert_matches_local_values(actual, explainer, options):
    _, expected = build_values_frame(explainer.shap(ROWS, **options))
    expected.insert(0, "loan.id", ROWS["loan.id"])
    actual = actual.sort_values("loan.id")
    assert list(actual.columns) == list(expected.columns)
    assert any("stderr" in name for name in actual.columns) == ("budget" in options)
    assert actual["loan.id"].tolist() == expected["loan.id"].tolist()
    np.testing.assert_allclose(actual.iloc[:, 1:], expected.iloc[:, 1:], atol=1e-9)


def create_load_logging_explainer(log):
    """Return an explainer that appends the process id to `log` each time it is unpickled."""
    expression = f"open({str(log)!r}, 'a').write(str(__import__('os').getpid()) + ' ')"

    class LoadLogger:
        def __reduce__(self):
            return eval, (expression,)

    def score_rows(rows, logger=LoadLogger()):  # noqa: B008
        return rows["debt ratio"] * (rows["job"] == "a")

    return whyso.Explainer(score_rows, X[["debt ratio", "job"]])


def create_policy_explainer():
    """Return an explainer whose policy declines some of `ROWS`, and gives two features one code."""
    explainer = create_tree_case()[0]
    adverse = explainer.model.classes_[0]
    cutoff = np.median(explainer.model.predict_proba(X[:60])[:, 0])
    settings = {"codes": dict.fromkeys(["job", "age"], "01"), "texts": {"01": "Employment"}}
    settings |= {"pdo": 20, "base_points": 600, "base_odds": 50}
    policy = whyso.ReasonPolicy(adverse=adverse, cutoff=cutoff, **settings)
    return whyso.Explainer(explainer.model, X, policy=policy)


def create_rejecting_case():
    """Return an explainer, rows of which it rejects some, and a part of each one's cause by id."""
    valid = FEATURES[["debt ratio", "town"]].fillna({"debt ratio": 0.5, "town": "Ur"})
    steps = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = make_pipeline(steps, Ridge()).fit(valid, REGRESSION_TARGET[:60])
    policy = whyso.ReasonPolicy(adverse="high", cutoff=np.median(model.predict(valid)))
    rows = valid.astype({"town": str}).assign(id=range(60))
    rows.loc[[0, 31], "town"], rows.loc[[1, 59], "debt ratio"] = "Oz", [np.inf, np.nan]
    causes = {0: "'town'", 1: "'debt ratio'", 31: "'town'", 59: "'debt ratio'"}
    return whyso.Explainer(model, valid, policy=policy), rows, causes


def assert_rejects_only_bad_rows(explain_rows):
    """`explain_rows(explainer, rows, **options)` returns the cluster's result as a pandas frame."""
    explainer, rows, causes = create_rejecting_case()
    valid = rows.drop(index=list(causes))
    # One word makes a reader infer text for the whole column.
    rows = rows.astype({"debt ratio": str}).replace({"debt ratio": {"inf": "n.k."}})
    reasons, outputs = explainer.reasons(valid), {}
    for kind, options in (
        ("values", {}),
        ("reasons", {"reasons": True}),
        ("decisions", {"decisions": True}),
    ):
        actual = explain_rows(explainer, rows, ids="id", rejects=True, **options)
        rejected, outputs[kind] = actual[actual.cause.notna()], actual[actual.cause.isna()]
        assert rejected.id.tolist() == list(causes) and actual.id.is_monotonic_increasing
        assert all(
            causes[key] in cause for key, cause in zip(rejected.id, rejected.cause, strict=True)
        )
        assert rejected.filter(regex="prediction|text").isna().all(axis=None)
    assert set(rejected.decision) == {"rejected"}
    assert (outputs["decisions"].decision == "declined").tolist() == reasons.declined.tolist()
    assert outputs["reasons"].id.tolist() == valid.id.iloc[reasons.positions].tolist()
    assert outputs["reasons"].text.tolist() == reasons.to_frame().text.tolist()
    expected = explainer.shap(valid).to_frame()[["debt ratio", "town"]]
    np.testing.assert_allclose(outputs["values"][expected.columns], expected)


def assert_matches_local_reasons(reasons, decisions, explainer):
    local = explainer.reasons(ROWS)
    expected = local.to_frame()
    assert 0 < local.declined.sum() < len(ROWS)
    reasons, decisions = reasons.sort_values(["loan.id", "rank"]), decisions.sort_values("loan.id")
    assert reasons["loan.id"].tolist() == ROWS["loan.id"][local.positions].tolist()
    for name in "rank", "code", "text", "stability", "protected":
        assert reasons[name].tolist() == expected[name].tolist()
    np.testing.assert_allclose(reasons["points"], expected["points"], atol=1e-7)
    assert (decisions["decision"] == "declined").tolist() == local.declined.tolist()
    assert decisions["code_1"].dropna().tolist() == expected["code"][local.ranks == 1].tolist()
    assert set(decisions["policy_hash"]) == {explainer.policy.checksum}
