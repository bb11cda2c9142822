import pickle
from functools import cache
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
import xgboost
from decision_cases import OUTCOME, POINTS, RISK, SCORECARD, TABLE, assert_reasons
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from plot_assertions import assert_valid_layout, get_plot_text
from records import MARKUP_NAMES, create_mixed_frame
from scipy import sparse
from scipy.special import logit, softmax
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from whyso import Explainer
from whyso.decisions.reasons.references import draw_resample_weights
from whyso.models import reweighting

# XGBoost 1.7 calls functions that pandas 2.1 deprecates.
pytestmark = pytest.mark.filterwarnings("error", "ignore::FutureWarning:xgboost")

EXPLAINER = Explainer(SCORECARD, TABLE)
COLUMNS = ["row", "rank", "feature", "value", "contribution", "stability", "text"]
GRADES = np.array(["fine", "late", "lost"])[TABLE[["a", "b", "c"]].to_numpy().argmax(axis=1)]


@cache
def fit_deep_forest():
    """Return a table, and a forest that is too deep for exact Shapley values by default."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2500, 40)))
    outcome = table.loc[:, :5].sum(axis=1) + 4 * rng.normal(size=2500) > 0
    return table, RandomForestClassifier(40, max_features=1, random_state=0).fit(table, outcome)


def get_reasons(explainer, rows, adverse, cutoff, **options):
    return explainer.reasons(rows, adverse, cutoff, resamples=0, **options)


@pytest.mark.parametrize("output", [None, "bad", "good"])
@pytest.mark.parametrize("adverse", ["bad", "good"])
def test_scorecard_reasons_match_the_closed_form_against_both_references(output, adverse):
    explainer = Explainer(SCORECARD, TABLE, output=output)
    points, risk = (POINTS, RISK) if adverse == "bad" else (-POINTS, 1 - RISK)
    result = get_reasons(explainer, TABLE, adverse, 0.7)
    assert_reasons(result, (points - points.mean())[risk >= 0.7])
    assert result.unit == f"log-odds of class {adverse}"

    approved = np.flatnonzero(risk < 0.7)
    near = approved[np.argsort(-risk[approved])[: int(np.ceil(len(approved) / 4))]]
    result = get_reasons(explainer, TABLE, adverse, 0.7, against="near_cutoff", near=0.25, top=2)
    assert_reasons(result, (points - points.iloc[near].mean())[risk >= 0.7], top=2)
    assert set(result.to_frame().against) == {"near_cutoff"}


@pytest.mark.parametrize(("adverse", "sign"), [("high", 1), ("low", -1)])
def test_regression_contributions_are_signed_by_adverse(adverse, sign):
    total = POINTS.sum(axis=1)
    targets = pd.DataFrame({"other": TABLE.a, "total": total})
    expected = sign * (POINTS - POINTS.mean())[sign * total >= 1]
    for explainer in (
        Explainer(LinearRegression().fit(TABLE, total), TABLE),
        Explainer(LinearRegression().fit(TABLE, targets), TABLE, targets, output="total"),
    ):
        assert_reasons(get_reasons(explainer, TABLE, adverse, sign), expected)


def test_decreasing_target_transform_reverses_the_contributions():
    model = TransformedTargetRegressor(func=np.negative, inverse_func=np.negative)
    total = POINTS.sum(axis=1)
    result = get_reasons(Explainer(model.fit(TABLE, total), TABLE), TABLE, "high", 1)
    assert_reasons(result, (POINTS - POINTS.mean())[total >= 1])


def test_function_probability_accepts_either_adverse_class():
    table = pd.DataFrame(np.random.default_rng(0).random((40, 3)), columns=list("abc"))
    terms = table * [0.5, 0.3, 0.2]

    def predict_probability(rows):
        return rows.to_numpy() @ [0.5, 0.3, 0.2]

    def predict_both_classes(rows):
        return np.column_stack([1 - predict_probability(rows), predict_probability(rows)])

    contributions, probabilities = terms - terms.mean(), predict_probability(table)
    for explainer in (
        Explainer(f, table, output=k)
        for f, k in [
            (predict_probability, None),
            (predict_both_classes, None),
            (predict_both_classes, 0),
        ]
    ):
        assert_reasons(get_reasons(explainer, table, 1, 0.6), contributions[probabilities >= 0.6])
        assert_reasons(
            get_reasons(explainer, table, 0, 0.6), -contributions[1 - probabilities >= 0.6]
        )
    assert_reasons(
        get_reasons(Explainer(predict_probability, table), table, "low", 0.4),
        -contributions[probabilities <= 0.4],
    )


@pytest.mark.parametrize("output", [None, "fine", "lost"])
def test_softmax_contributions_include_the_other_class_scores(output):
    model = LogisticRegression().fit(TABLE, GRADES)
    model.coef_[:, 3] = [-3, 0, 0]  # d lowers only another class's score
    result = get_reasons(Explainer(model, TABLE, output=output), TABLE, "lost", 0.6, top=6)
    risk = model.predict_proba(TABLE)[:, 2]
    assert_array_equal(result.declined, risk >= 0.6)
    frame = result.to_frame()
    assert set(frame[frame.feature == "d"].text) == {"d is high"}

    # With every feature adverse, the reasons add up to the rise in the class's log-odds.
    row = TABLE.mean().to_frame().T + np.array([-0.3, -0.3, 0.5, 0.2, 0, 0])
    base = softmax(model.decision_function(TABLE).mean(axis=0))[2]
    result = get_reasons(Explainer(model, TABLE, output=output), row, "lost", 0.3)
    assert_allclose(result.contributions.sum(), logit(model.predict_proba(row)[0, 2]) - logit(base))


def test_classes_without_a_shared_score_are_explained_in_probability():
    table = TABLE.iloc[:60, :3]
    models = (
        RandomForestClassifier(5, max_depth=3, random_state=0),
        OneVsRestClassifier(LogisticRegression()),
    )
    for model in models:
        model.fit(table, GRADES[:60])
        values = Explainer(model, table).shap(scale="response").to_frame()["late"]
        expected = values[model.predict_proba(table)[:, 1] >= 0.5]
        for output in None, "fine":
            assert_reasons(
                get_reasons(Explainer(model, table, output=output), table, "late", 0.5), expected
            )


def test_row_better_than_average_falls_back_to_near_cutoff():
    row = TABLE.mean().to_frame().T + 0.1 * np.sign(SCORECARD.coef_)
    rows = pd.concat([TABLE[RISK > 0.9][:1], row], ignore_index=True)
    frame = EXPLAINER.reasons(rows, "bad", 0.1).to_frame()
    assert_array_equal(frame.fallback, frame.row == 1)
    assert_array_equal(frame.against == "near_cutoff", frame.row == 1)
    direct = EXPLAINER.reasons(rows, "bad", 0.1, "near_cutoff").to_frame()
    same = [*COLUMNS, "state"]
    actual, expected = (f[f.row == 1][same].values.tolist() for f in (frame, direct))
    assert actual == expected
    assert "nothing is worse than average" in repr(EXPLAINER.reasons(row, "bad", 0.1))


def test_fallback_uses_declined_rows_if_none_is_approved():
    row = TABLE.mean().to_frame().T + 0.1 * np.sign(SCORECARD.coef_)
    result = EXPLAINER.reasons(row, "bad", 0)
    assert_reasons(result, row * -SCORECARD.coef_[0] - POINTS.iloc[np.argsort(RISK)[:30]].mean())
    assert result.fallback.all() and "all declined" in repr(result)
    with pytest.raises(ValueError, match="no approved rows near the cutoff"):
        EXPLAINER.reasons(row, "bad", 0, "near_cutoff")


@pytest.mark.parametrize("names", [list("abcdef"), list(range(6))], ids=["text", "numbers"])
def test_row_without_a_reason_gets_a_placeholder_and_others_are_unaffected(names):
    table = TABLE.set_axis(names, axis=1)
    explainer = Explainer(LogisticRegression().fit(table, OUTCOME), table)
    best = pd.DataFrame(9 * np.sign(SCORECARD.coef_), ["best"], names)
    result = explainer.reasons(pd.concat([table[:2], best, table[2:4]]), "bad", 0, protected=names)
    frame = pd.read_parquet(BytesIO(result.to_frame().to_parquet()))
    (placeholder,) = frame[frame.row == "best"].to_dict("records")
    assert (placeholder["rank"], placeholder["position"], placeholder["protected"]) == (0, 2, False)
    assert placeholder["text"].startswith("No reason found")
    assert pd.isna(
        [placeholder["feature"], placeholder["value"], placeholder["contribution"]]
    ).all()
    others = explainer.reasons(table[:4], "bad", 0).to_frame()
    assert_frame_equal(
        frame[frame.row != "best"][COLUMNS[1:]].reset_index(drop=True),
        others[COLUMNS[1:]],
        check_dtype=False,
    )
    assert "No reason found: 1 row" in repr(result)
    only = explainer.reasons(best, "bad", 0, protected=names)
    within = result.to_frame().query("row == 'best'").reset_index(drop=True)
    assert_frame_equal(only.to_frame(), within.assign(position=0))
    assert "No reason found: 1 row" in repr(only)
    for ax in result.plot(row=2), only.plot():
        assert "No reason found" in get_plot_text(ax)
    assert_valid_layout(result.plot())


@pytest.mark.parametrize("against", ["all", "near_cutoff"])
def test_every_declined_row_has_a_reason(against):
    model = LogisticRegression().fit(TABLE, GRADES)
    rows = pd.concat([TABLE, TABLE * 0.01, TABLE * 0.1], ignore_index=True)
    for cutoff in 1e-6, 0.01, 0.3:
        result = get_reasons(Explainer(model, TABLE), rows, "lost", cutoff, against=against)
        assert_array_equal(np.unique(result.positions), np.flatnonzero(result.declined))
        assert (result.contributions > 0).all()


def test_rounding_error_is_no_reason_and_equal_contributions_tie():
    table = pd.DataFrame({"a": [0.1, 0.2, 0.3], "b": [0.0, 1, 2], "c": [2.0, 0, 1], "k": 0.7})
    row = {"a": np.nextafter(0.2, 1) + 1e-16, "b": 3, "c": 3, "k": 0.7}
    model = LinearRegression().fit(table, [0, 1, 2])
    model.coef_[:], model.intercept_ = 1, 0
    for candidate in model, lambda rows: rows.sum(axis=1):
        frame = get_reasons(Explainer(candidate, table), row, "high", 4).to_frame()
        assert frame.feature.tolist() == ["b", "c"] and frame.tied.all()


def test_no_declines_give_an_empty_frame_with_the_same_columns():
    table = create_mixed_frame(30)
    for explainer, rows, adverse, cutoffs in (
        (EXPLAINER, TABLE, "bad", (1, 0.5)),
        (Explainer(lambda x: x["number"], table[["number", "text"]]), table, "high", (9, 1)),
    ):
        empty, full = (
            get_reasons(explainer, rows, adverse, cutoff).to_frame() for cutoff in cutoffs
        )
        assert list(empty)[:7] == COLUMNS and len(full)
        assert_frame_equal(empty, full[:0])
        empty.to_parquet(BytesIO())


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["x"] * 6),
        pd.MultiIndex.from_product([[1, 2], list("pqr")]),
        pd.Index([1, "a"] * 3),
    ],
    ids=["repeated", "levels", "mixed"],
)
def test_duplicate_multilevel_and_mixed_row_labels_are_preserved(index):
    rows = TABLE[RISK > 0.6][:6]
    frame = get_reasons(EXPLAINER, rows.set_axis(index), "bad", 0.6).to_frame()
    plain = get_reasons(EXPLAINER, rows, "bad", 0.6).to_frame()
    assert_frame_equal(frame.drop(columns="row"), plain.drop(columns="row"))
    assert frame.row.tolist() == [str(label) for label in index[frame.position]]
    frame.to_parquet(BytesIO())


def test_direction_depends_on_the_reference():
    table = pd.DataFrame({"a": [0.0, 0, 0, 0, 8, 20]})
    explainer = Explainer(lambda x: np.where(x["a"] == 6, 30, x["a"]), table)
    assert get_reasons(explainer, {"a": 6}, "high", 9).to_frame().text[0] == "a is high"
    near = get_reasons(explainer, {"a": 6}, "high", 9, against="near_cutoff")
    assert near.to_frame().text[0] == "a is low"


@pytest.mark.parametrize("against", ["all", "near_cutoff"])
@pytest.mark.parametrize("adverse", ["high", "low"])
def test_direction_follows_the_curve_for_a_skewed_column(adverse, against):
    table = np.exp(2 * TABLE[["a", "b", "c"]])

    def predict_risk(x):
        return np.log(x.a) - np.log(x.b) + np.exp(np.log(x.c) / 4) * (2 + np.tanh(x.a))

    frame = get_reasons(
        Explainer(predict_risk, table), table, adverse, 2, against=against
    ).to_frame()
    is_high = (frame.feature != "b") == (adverse == "high")
    assert_array_equal(frame.state, np.where(is_high, "high", "low"))


def test_direction_is_correct_for_a_booster_and_a_u_shaped_curve():
    table = pd.DataFrame({"debt": np.exp(2 * TABLE.a), "age": TABLE.b})
    model = xgboost.XGBRegressor(n_estimators=30, max_depth=2, n_jobs=1)
    model.fit(table, TABLE.a + TABLE.b**2)
    frame = get_reasons(Explainer(model, table, threads=1), table, "high", 1).to_frame()
    debts, ages = (frame[(frame.feature == f) & (frame.contribution > 0.15)] for f in table)
    assert set(debts.text) == {"debt is high"} and (debts.value < table.debt.mean()).any()
    assert_array_equal(ages.state, np.where(ages.value > 0, "high", "low"))


def test_value_adverse_only_through_an_interaction_has_no_direction():
    explainer = Explainer(lambda x: x.a * np.where(x.b > 1, -9, 3), TABLE[["a", "b"]])
    frame = get_reasons(explainer, {"a": -1.5, "b": 2}, "high", 1).to_frame()
    assert "a is unfavourable" in frame.text.tolist()


def test_binary_column_text_states_the_value():
    table = pd.DataFrame({"phone": [0, 1, 1, 1], "default": [1, 0, 0, 0]})
    frame = get_reasons(
        Explainer(lambda x: 2 * x.default - x.phone, table), table, "high", 1
    ).to_frame()
    assert frame.text.tolist() == ["default is 1", "phone is 0"]


def test_missing_value_has_its_state_and_wording_is_not_a_template():
    table = pd.DataFrame(
        {"pay": [1.0, np.nan, 9, 5, 5, 5], "home": ["own", None, "rent", *["own"] * 3]}
    )

    def predict_risk(x):
        return 1.0 * (x["pay"] != 5) + 0.5 * (x["home"] != "own")

    def get_texts(**options):
        explainer = Explainer(predict_risk, table, labels={"pay": "Pay {0}"})
        return get_reasons(explainer, table, "high", 1, **options).to_frame().text.tolist()

    defaults = ["Pay {0} is low", "Pay {0} is missing", "home is missing", "Pay {0} is high"]
    assert get_texts() == [*defaults, "home is rent"]
    cases = {
        "pay": {"low": "$1 {x}", "missing": "m", 9: "nine"},
        "home": {"rent": "%s", "new": "n"},
    }
    assert get_texts(wording=cases) == ["$1 {x}", "m", "home is missing", "nine", "%s"]
    assert get_texts(wording={"Pay {0}": "Low"})[:2] == ["Low", "Low (value missing)"]


def test_group_sums_its_columns_and_inherits_protection():
    explainer = Explainer(SCORECARD, TABLE, groups={"ab": ["a", "b"]})
    result = get_reasons(explainer, TABLE, "bad", 0.7, protected=["b", "e"], wording={"ab": "Debt"})
    points = POINTS.assign(a=POINTS.a + POINTS.b).drop(columns="b").rename(columns={"a": "ab"})
    assert_reasons(result, (points - points.mean())[RISK >= 0.7])
    frame = result.to_frame()
    assert_array_equal(frame.protected, frame.feature.isin(["ab", "e"]))
    assert_array_equal(frame.text == "Debt", frame.feature == "ab")
    assert_array_equal(frame.value.isna(), frame.feature == "ab")
    assert "ab (protected)" in repr(result)


@pytest.mark.parametrize(
    "options",
    [
        {"against": "best"},
        {"near": 0},
        {"top": 0},
        {"resamples": -1},
        {"protected": ["sex"]},
        {"wording": {"z": "Text"}},
        {"wording": {"a": {"lo": "Text"}}},
        {"wording": {"a": 3}},
    ],
    ids=str,
)
def test_invalid_option_raises_with_its_name(options):
    with pytest.raises(ValueError, match=rf"`{next(iter(options))}(\[.*\])?`"):
        EXPLAINER.reasons(TABLE, "bad", 0.5, **options)


def test_values_of_every_dtype_round_trip_through_parquet():
    table = create_mixed_frame(60).assign(single=np.float32(0.1), long=12_345_678_901)
    for name in "number", "nullable", "text", "flag", "maybe", "date", "levels", "single", "long":
        rows = table[[name, "constant", "flag" if name == "text" else "text"]]
        first = rows[name].dropna().iloc[0]
        reference = pd.concat([rows, rows.reindex(["gap"])]) if name != "flag" else rows
        explainer = Explainer(lambda x, v=first: x.iloc[:, 0].isin([v]).to_numpy(float), reference)
        frame = get_reasons(explainer, rows, "high", 1).to_frame()
        saved = pd.read_parquet(BytesIO(frame.to_parquet()))
        assert set(saved.feature) == {name}
        assert set(saved.value) == {f"{first:%Y-%m-%d}" if name == "date" else str(first)}


def test_dense_and_sparse_arrays_match_the_frame():
    model = LogisticRegression().fit(TABLE.to_numpy(), OUTCOME)
    expected = EXPLAINER.reasons(TABLE, "bad", 0.6).to_frame()
    for table in TABLE.to_numpy(), sparse.csr_array(TABLE.to_numpy()):
        frame = Explainer(model, table).reasons(table, "bad", 0.6).to_frame()
        assert_allclose(
            frame[["row", "value", "contribution"]], expected[["row", "value", "contribution"]]
        )


@pytest.mark.parametrize("kept_bytes", [0, 2**20])
def test_stability_is_the_fraction_of_resamples_that_keep_a_reason(kept_bytes, monkeypatch):
    monkeypatch.setattr(reweighting, "MAX_RETAINED_BYTES", kept_bytes)
    model = HistGradientBoostingClassifier(max_iter=10, max_depth=3).fit(TABLE, OUTCOME)
    reference = TABLE[:25]
    explainer = Explainer(model, reference, threads=1)
    frame = explainer.reasons(TABLE, "bad", 0.6, top=5, resamples=6).to_frame()
    kept = np.zeros(len(frame))
    for index in range(6):
        counts = draw_resample_weights(explainer._context, index) * 25
        assert_allclose(counts, counts.round())
        drawn = reference.iloc[np.repeat(range(25), counts.round().astype(int))]
        values = -Explainer(model, drawn, threads=1).shap(TABLE).to_frame()
        is_top = (values.rank(axis=1, ascending=False) <= 4) & (values > 1e-9)
        kept += is_top.stack().loc[list(zip(frame.row, frame.feature, strict=True))].to_numpy()
    assert_allclose(frame.stability, kept / 6)
    assert 0.5 < (frame.stability == 1).mean() < 1
    assert_frame_equal(explainer.reasons(TABLE, "bad", 0.6, top=5, resamples=6).to_frame(), frame)


def test_stability_matches_the_standard_error_of_the_reference_mean():
    table = pd.DataFrame({"a": np.random.default_rng(0).normal(size=400), "b": 0.0})
    row = {"a": table.a.mean() + table.a.std() / 20, "b": 0.0}  # one standard error above
    model = LinearRegression().fit(table, table.a)
    result = Explainer(model, table).reasons(row, "high", -1, resamples=500)
    assert result.stability[0] == pytest.approx(0.84, abs=0.05)


@pytest.mark.parametrize("against", ["all", "near_cutoff"])
def test_integer_weights_match_repeated_rows(against):
    counts = np.arange(40) % 4
    weighted = Explainer(SCORECARD, TABLE[:40], weights=counts)
    repeated = Explainer(SCORECARD, TABLE.iloc[np.repeat(range(40), counts)])
    frames = (
        ex.reasons(TABLE, "bad", 0.6, against, near=0.3).to_frame() for ex in (weighted, repeated)
    )
    assert_frame_equal(*frames)


def test_sampled_ranks_are_correct_or_marked_as_tied():
    table, model = fit_deep_forest()
    explainer, rows = Explainer(model, table, threads=1), table[:16]
    result = get_reasons(explainer, rows, 1, 0.5)
    frame, exact = result.to_frame(), explainer.shap(rows, exact=True).to_frame()
    assert not result.exact
    keys = list(zip(frame.row, frame.feature, strict=True))
    is_right = exact.rank(axis=1, ascending=False).stack().loc[keys].to_numpy() == frame["rank"]
    assert (is_right | frame.tied).all() and frame.tied.mean() < 0.1
    first = explainer.shap(rows)
    first_errors = first.stderr[frame.position, result.feature_indices]
    assert (frame.stderr < 0.7 * first_errors).any()


def test_indistinguishable_sampled_values_are_tied():
    table = np.random.default_rng(0).normal(size=(50, 14))
    table = np.vstack([table, table[:, [1, 0, *range(2, 14)]]])
    explainer = Explainer(lambda x: x[:, 0] + x[:, 1] + np.sin(x.sum(axis=1)) / 5, table)
    result = explainer.reasons([3.0, 3.0, *[0.0] * 12], "high", 2, top=2, resamples=2)
    assert not result.exact and result.tied.all() and (result.stability == 1).all()


@pytest.mark.parametrize("is_sampled", [False, True])
def test_reasons_do_not_depend_on_the_batch(is_sampled):
    table, model = fit_deep_forest()
    if not is_sampled:
        model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(table, table[0] > table[1])
    explainer = Explainer(model, table, threads=1)
    full_batch = explainer.reasons(table[:4], 1, 0.4, resamples=2)
    assert full_batch.exact != is_sampled
    other = pickle.loads(pickle.dumps(explainer))
    parts = [other.reasons(table[k : k + 2], 1, 0.4, resamples=2).to_frame() for k in (2, 0)]
    joined = pd.concat(parts[::-1], ignore_index=True)
    assert_frame_equal(
        joined.drop(columns="position"), full_batch.to_frame().drop(columns="position")
    )


def test_plots_and_reprs_escape_feature_names():
    table = TABLE.set_axis([*MARKUP_NAMES, "f"], axis=1)
    explainer = Explainer(LogisticRegression().fit(table, OUTCOME), table)
    result = pickle.loads(pickle.dumps(explainer.reasons(table, "bad", 0.6, protected="f")))
    one = explainer.reasons(table[RISK > 0.9][:1], "bad", 0.6)
    for ax in result.plot(), result.plot(row=int(RISK.argmax())), one.plot():
        assert_valid_layout(ax)
    assert "approved" in get_plot_text(result.plot(row=int(RISK.argmin())))
    with pytest.raises(ValueError, match="`row` chooses 2 rows"):
        result.plot(row=[0, 1])
    assert "No row is declined" in get_plot_text(get_reasons(EXPLAINER, TABLE, "bad", 1).plot())
    assert "<script>" in repr(result) and "<script>" not in result._repr_html_()


def test_narrative_and_report_state_that_a_row_has_no_reason(tmp_path):
    best = pd.DataFrame(9 * np.sign(SCORECARD.coef_), columns=TABLE.columns)
    narrative = str(EXPLAINER.narrative(best, adverse="bad", cutoff=0))
    page = EXPLAINER.report(
        tmp_path / "r.html", rows=best, adverse="bad", cutoff=0, top=1, max_rows=50
    )
    assert "No reason found" in narrative and "The principal reason" not in narrative
    assert page.read_text(encoding="utf-8").count("No reason found") == 1


@pytest.mark.parametrize("reference_count", [30, 300])
def test_stability_of_a_black_box_agrees_with_a_full_bootstrap(reference_count):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(reference_count, 6))).add_prefix("x")
    target = table.sum(axis=1) + table.x0 * table.x1
    model = HistGradientBoostingRegressor(max_iter=20, min_samples_leaf=3).fit(table, target)
    rows, options = table[:25], {"adverse": "high", "cutoff": -100, "resamples": 60}
    expected = Explainer(model, table, threads=1).reasons(rows, **options).to_frame()
    actual = Explainer(lambda x: model.predict(x), table).reasons(rows, **options).to_frame()
    assert actual.feature.tolist() == expected.feature.tolist()
    errors = (actual.stability - expected.stability)[expected.stability < 1]
    assert len(errors) > 5 and abs(errors.mean()) < 0.04 and errors.std() < 0.15
    assert (actual.stability[expected.stability == 1] > 0.9).all()
