import numpy as np
import pandas as pd
import pytest
from identifier_cases import create_identifiers, create_panel
from repair_cases import EXPECT, FRAME, LABELS, assert_directions
from report_cases import create_loans
from sklearn.metrics import roc_auc_score

from whyso.default_model import default_explainer
from whyso.evaluation.performance import measure_performance
from whyso.evaluation.refitting import refit_model


def create_applications(row_count=400):
    X, y = create_loans(row_count)
    rng = np.random.default_rng(1)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, row_count), "D")
    return X.assign(
        serial=rng.permutation(row_count),
        account=rng.choice(9 * 10**8, row_count, replace=False) + 10**8,
        remarks=[f"spoke to the client on day {k}" for k in range(row_count)],
        country="NZ",
        blank=np.nan,
        opened=days.strftime("%Y-%m-%d"),
        default=y.where(np.arange(row_count) >= 7),
    )


def test_notes_list_excluded_columns_dropped_rows_and_the_holdout():
    frame = create_applications()
    explainer, notes = default_explainer(frame, "default", threads=1)
    context, text = explainer._context, " ".join(notes)
    assert context.reference.names == ("debt", "income", "years", "opened")
    assert context.reference.get_column(3).kind == "date"
    holdout_rows = context.holdout[0]
    assert holdout_rows.index.intersection(context.reference.index).empty
    assert (
        len(holdout_rows) + len(context.reference) == 393 and abs(len(holdout_rows) - 393 / 4) < 1.5
    )
    assert context.holdout[1].mean().item() == pytest.approx(frame["default"].mean(), abs=0.01)
    for phrase in (
        f"held out another {len(holdout_rows)} rows",
        "left out 7 rows with no default",
        "serial and account, each of which is like an identifier",
        "remarks, which is free text",
        "country, which is constant",
        "blank, which is empty",
        "opened as dates",
    ):
        assert phrase in text
    pd.testing.assert_frame_equal(frame, create_applications())


def test_small_regression_table_holds_out_a_quarter():
    X = create_loans(20)[0]
    explainer, _ = default_explainer(X.assign(t=X["debt"] * 1.5), "t", threads=1)
    assert len(explainer._context.holdout[0]) == 5


@pytest.mark.parametrize("seed", range(4))
def test_class_of_two_rows_is_in_both_training_and_holdout(seed):
    frame = create_loans(40)[0].assign(t=[1, 1] + [0] * 38)
    explainer, _ = default_explainer(frame, "t", seed=seed, threads=1)
    assert explainer._context.holdout[1].sum().item() == 1


@pytest.mark.parametrize(
    ("create_target", "output", "unit"),
    [
        (lambda X: X["debt"] * 1.5 + X["years"] / 7, None, "t"),
        (lambda X: (X["debt"] > 20) * 1.0, "0", "log-odds of t = 0"),
        (lambda X: (X["debt"] > 20).astype("boolean"), "True", "log-odds of t = True"),
        (lambda X: pd.cut(X["debt"], 3, labels=["fine", "fair", "poor"]), "poor", "of poor"),
        (
            lambda X: np.where(X.index == 0, "lone", np.where(X["debt"] > 20, "high", "zero")),
            None,
            "class",
        ),
    ],
    ids=["continuous", "floats", "booleans", "categories", "a class of one row"],
)
def test_every_target_type_is_fitted(create_target, output, unit):
    X = create_loans(80)[0]
    explainer, _ = default_explainer(X.assign(t=create_target(X)), "t", output=output, threads=1)
    importance = explainer.shap().importance()
    assert importance.unit.endswith(unit) and importance.rank_features()[0] == 0


@pytest.mark.parametrize(
    ("change", "target", "message"),
    [
        (lambda frame: frame, "defualt", "Did you mean 'default'"),
        (lambda frame: frame[:20], "default", "at least 20"),
        (lambda frame: frame, "country", "the same in every row"),
        (lambda frame: frame, "remarks", "400 different values"),
        (lambda frame: frame[["serial", "default"]], "default", "no column to predict from"),
    ],
    ids=["name", "rows", "constant", "text", "columns"],
)
def test_unusable_table_raises_with_the_cause(change, target, message):
    with pytest.raises(ValueError, match=message):
        default_explainer(change(create_applications()), target)


@pytest.mark.parametrize("output", ["late", "LATE", 0])
def test_output_selects_a_class_by_name_or_index(output):
    frame = create_loans(40)[0].assign(t=["late", "paid"] * 20)
    explainer, _ = default_explainer(frame, "t", output=output, threads=1)
    assert "late" in explainer.shap(frame[:1].drop(columns="t")).unit


@pytest.mark.parametrize("has_classes", [True, False])
def test_a_panel_is_split_by_customer(has_classes):
    X, y, customers = create_panel(80)
    y = y if has_classes else y + X["debt"] / 9
    frame = X.assign(x=create_identifiers("email", 80).to_numpy()[customers], t=y)
    explainer, notes = default_explainer(frame, "t", threads=1)
    context = explainer._context
    fitted = set(customers[context.reference.index])
    assert context.reference.names == ("debt", "income", "month")
    assert len(fitted) == 60 and len(context.reference) == 60 * 12
    assert len(context.holdout[0]) == 20 * 12
    assert context.holdout[1].mean().item() == pytest.approx(y.mean(), abs=0.06 * y.std())
    assert "Rows with the same x count as one entity" in notes[1] and "80 entities, 20" in notes[1]


def test_panel_holdout_auc_matches_that_of_new_customers():
    """Each customer's exact income would let a model that is split by row recall the outcome."""
    X, y, customers = create_panel(900)
    is_known = customers < 300
    frame = X.assign(customer_id=customers, t=y)[is_known]
    context = default_explainer(frame, "t", threads=1)[0]._context
    model, (rows, targets, _) = context.model.estimator, context.holdout
    reported = roc_auc_score(targets, model.predict_proba(rows.to_pandas())[:, 1])
    actual = roc_auc_score(y[~is_known], model.predict_proba(X[~is_known])[:, 1])
    assert reported == pytest.approx(actual, abs=0.03)
    assert actual > roc_auc_score(y[~is_known], X["debt"][~is_known]) - 0.02


def test_a_class_of_one_customer_is_fitted():
    X, y, customers = create_panel(12)
    for seed in range(4):
        frame = X.assign(customer_id=customers, t=np.where(customers == seed, 2, y))
        explainer, _ = default_explainer(frame, "t", seed=seed, threads=1)
        assert set(explainer._context.target.iloc[:, 0]) == {0, 1, 2}


def test_a_panel_whose_every_customer_is_a_class_is_refused():
    X, _, customers = create_panel(5)
    with pytest.raises(ValueError, match="none can be held out"):
        default_explainer(X.assign(customer_id=customers, t=customers), "t")


def test_panel_holdout_stderr_counts_customers_and_not_rows():
    X, y = create_loans(400)
    X = X.assign(customer_id=X.index)
    stderrs = []
    for repeat_count in 1, 16:
        frame = X.assign(t=y).loc[X.index.repeat(repeat_count)]
        context = default_explainer(frame, "t", threads=1)[0]._context
        stderrs.append(measure_performance(context).primary_estimate.stderr)
    assert stderrs[1] == pytest.approx(stderrs[0], rel=0.35)  # by row, it would be a quarter


def test_labels_and_groups_may_name_excluded_columns():
    labels = {"serial": "Serial", "keys": "Keys", "money": "Money"}
    groups = {"money": ["debt", "income", "account"], "keys": "serial"}
    explainer, _ = default_explainer(create_applications(), "default", labels=labels, groups=groups)
    assert explainer._context.features.labels == ("Money", "years", "opened")


def test_the_order_of_columns_does_not_change_the_model():
    X, y = create_loans(400)
    frame = X.assign(copy=X.select_dtypes("number").iloc[:, 0], default=y)
    first, second = (
        default_explainer(f, "default")[0].shap() for f in (frame, frame.iloc[:, ::-1])
    )
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame(), check_like=True)


def create_loan_book(row_count=600):
    X, y = create_loans(row_count)
    rng = np.random.default_rng(2)
    bad_statuses = rng.choice(["Charged Off", "charged off ", "Default"], row_count)
    return X.assign(
        issued=pd.Series(
            pd.date_range("2020-01-01", periods=12, freq="MS").repeat(row_count // 12)
        ),
        branch=rng.integers(40, size=row_count),
        status=np.where(y, bad_statuses, rng.choice(["Paid", "Paid", "Current"], row_count)),
    )


def test_statuses_become_a_bad_and_a_good_outcome():
    frame = create_loan_book()
    options = {"bad": ["Charged Off", "default"], "good": "Paid", "threads": 1}
    explainer, notes = default_explainer(frame, "status", **options)
    context, counts = explainer._context, frame["status"].value_counts()
    outcomes = pd.concat([context.target, context.holdout[1]])["status"].value_counts().to_dict()
    assert outcomes == {"good": counts["Paid"], "bad": 600 - counts["Paid"] - counts["Current"]}
    assert context.output == "bad"
    assert f"It left out the rows with “Current” ({counts['Current']})." in notes


@pytest.mark.parametrize(("start", "month"), [(None, 10), ("2020-06-15", 7)])
def test_the_latest_rows_are_held_out_and_the_time_is_no_input(start, month):
    options = {"bad": "Default", "time_column": "issued", "holdout_start": start, "threads": 1}
    explainer, _ = default_explainer(create_loan_book(), "status", **options)
    context = explainer._context
    assert context.reference.to_pandas()["issued"].max().month == month - 1
    assert context.holdout[0].to_pandas()["issued"].min().month == month
    assert not explainer.shap().to_frame()["issued"].any()


@pytest.mark.parametrize("date_format", ["%b-%Y", "%d.%m.%Y"])
def test_times_as_text_are_read_as_dates(date_format):
    frame = create_loan_book()
    frame["issued"] = pd.to_datetime(frame["issued"]).dt.strftime(date_format)
    options = {"time_column": "issued", "holdout_start": "Jul-2020", "threads": 1}
    holdout = default_explainer(frame, "status", bad="Default", **options)[0]._context.holdout
    assert holdout.rows.to_pandas()["issued"].min() == pd.Timestamp("2020-07-01")
    assert len(holdout.rows) == len(frame) // 2


@pytest.mark.parametrize(("text", "cause"), [("01/02/2020", "day or its month"), ("Q1", "not a")])
def test_text_that_is_no_definite_date_is_refused(text, cause):
    with pytest.raises(ValueError, match=f"'issued' holds '{text}', .*{cause}"):
        default_explainer(create_loan_book().assign(issued=text), "status", time_column="issued")


def test_the_model_obeys_expectations_for_the_explained_class():
    frame = FRAME.assign(status=np.where(LABELS, "late", "paid"))[:200]
    frame["debt"] = frame["debt"].mask(frame.index < 3)  # so its indicator is absent from a refit
    explainer, notes = default_explainer(frame, "status", output="late", expect=EXPECT, threads=1)
    assert notes[-1].endswith("never fall as income rises and never rise as debt rises.")
    context = explainer._context
    refitted = refit_model(context, context.reference.take(slice(9, None)), context.target[9:])
    for model in (explainer.model, refitted):
        assert_directions(model, FRAME, predict=lambda model, rows: model.predict_proba(rows)[:, 0])


def test_a_named_entity_column_is_held_out_whole():
    frame = create_loan_book()
    explainer, _ = default_explainer(
        frame, "status", good="Paid", entity_column="branch", threads=1
    )
    fitted = frame["branch"].loc[explainer._context.reference.index]
    assert "branch" not in explainer._context.reference.names
    assert frame["branch"].isin(fitted).sum() == len(fitted) == pytest.approx(450, abs=20)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"bad": "Late"}, "`bad`: 'Late' is not among"),
        ({"bad": "Paid", "good": "paid"}, "Both `bad` and `good` list 'Paid'"),
        ({"bad": ["Paid", "Current", "Default", "Charged Off"]}, "600 bad and 0 good"),
        ({"time_column": "isued"}, "'issued'"),
        ({"time_column": "issued", "holdout_start": "2021"}, "0 from then on"),
        ({"time_column": "issued", "holdout_start": "01/02/2020"}, "such as 2020-12-01"),
        ({"holdout_start": "2020"}, "needs `time_column`"),
        ({"time_column": "issued", "entity_column": "branch"}, "Pass one"),
    ],
)
def test_invalid_statuses_and_holdouts_are_refused(options, pattern):
    with pytest.raises(ValueError, match=pattern):
        default_explainer(create_loan_book(), "status", **options)


def test_a_noisy_outcome_is_not_memorised():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(2000, 8))).add_prefix("x")
    frame["y"] = (0.7 * frame["x0"] + rng.logistic(size=2000) > 1.5).astype(int)
    explainer, _ = default_explainer(frame, "y", threads=1)
    assert explainer.audit(checks=["model_quality"]).findings[0].code == "beats_chance"


def test_only_a_signal_that_needs_deep_trees_gets_them():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(3000, 12)).round(2)).add_prefix("x")
    noise = rng.logistic(size=3000)
    weak = 0.2 * frame.sum(axis=1) + noise > 1.5
    interacting = 6 * (frame.iloc[:, :4] > -0.5).all(axis=1) + noise > 3
    for target, depth in (weak, 2), (interacting, 4):
        explainer, _ = default_explainer(frame.assign(default=1 * target), "default")
        assert explainer.model[-1].max_depth == depth
