"""The checks of the sums, the model's quality, leaks, shared credit and extrapolation."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from planted import get_faults, is_detected
from scipy import sparse, stats
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from whyso import Explainer
from whyso.data.table import Column
from whyso.datasets import load_ames, load_census
from whyso.stats.association import bin_column, compute_associations

CHECKS = ["adds_up", "model_quality", "leakage", "shared_credit", "extrapolation"]
FAULTS = [(check, fault) for check in CHECKS for fault in get_faults(check)]
BOOSTING = {
    "n_estimators": 30,
    "max_depth": 4,
    "enable_categorical": True,
    "tree_method": "hist",
    "n_jobs": 1,
}


def run_check(explainer, check):
    return explainer.audit(checks=[check], max_rows=200).findings


def get_flagged_features(findings):
    return {feature for finding in findings if finding.is_raised for feature in finding.features}


def find_leaks(frame, target):
    def predict(rows):
        return np.zeros(len(rows))

    explainer = Explainer(predict, frame, target, threads=1)
    return explainer.audit(checks=["leakage"]).findings


@pytest.mark.parametrize(("check", "fault"), FAULTS, ids=[f"{c}-{f.name}" for c, f in FAULTS])
def test_a_check_finds_a_material_fault_and_passes_its_control(check, fault):
    for seed, size in enumerate(fault.material):
        assert is_detected(check, fault.build(seed, size)), size
    assert not is_detected(check, fault.build(0, fault.clean), requires_features=False)


def test_census_shares_credit_between_the_educations_and_has_no_leak():
    X, y = (part[:8000] for part in load_census())
    model = xgboost.XGBClassifier(**BOOSTING).fit(X, y)
    audit = Explainer(model, X, y, threads=1).audit(checks=CHECKS, max_rows=500)
    (shared,) = audit["shared_credit"]
    assert set(shared.features) == {"education", "education_num"}
    assert audit["leakage"][0].status == "pass"
    grouped = Explainer(model, X, y, groups=shared.details["groups"], threads=1)
    assert run_check(grouped, "shared_credit")[0].status == "pass"


@pytest.mark.parametrize("is_linear", [False, True])
def test_the_garage_curve_of_ames_extrapolates_and_nothing_leaks(is_linear):
    X, y = load_ames()
    X = X.select_dtypes("number") if is_linear else X
    model = Ridge(1e3) if is_linear else xgboost.XGBRegressor(**BOOSTING)
    explainer = Explainer(model.fit(X, y), X, y, threads=1)
    flagged = get_flagged_features(run_check(explainer, "extrapolation"))
    assert "Garage_Area" in flagged
    assert "Mo_Sold" not in flagged
    assert run_check(explainer, "leakage")[0].status == "pass"


def test_the_loans_example_finds_the_leaks_in_a_file_of_its_form(tmp_path):
    rng = np.random.default_rng(0)
    is_bad, amount = rng.random(2000) < 0.2, rng.integers(10, 350, 2000) * 100
    table = {
        "loan_amnt": amount,
        "issue_d": rng.choice(["2008-11-01", "2010-03-01"], 2000),
        "loan_status": np.where(is_bad, "Charged Off", "Fully Paid"),
        "total_rec_prncp": amount * np.where(is_bad, rng.random(2000), 1),
        "recoveries": is_bad * rng.poisson(1, 2000),
    }
    pd.DataFrame(table).to_csv(tmp_path / "loans.csv", index=False)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "lending_club.py"))
    loans, default = example["load_loans"](tmp_path / "loans.csv")
    assert (default == is_bad).all()
    assert {f.features for f in find_leaks(loans, default)} == {
        ("recoveries",),
        ("total_rec_prncp", "loan_amnt"),
    }
    assert not get_flagged_features(
        find_leaks(loans.drop(columns=example["LEAKING_COLUMNS"], errors="ignore"), default)
    )


def test_the_strong_honest_features_of_the_breast_cancer_data_are_no_leaks():
    assert find_leaks(*load_breast_cancer(return_X_y=True, as_frame=True))[0].status == "pass"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("distance", [2.5, 3.5])
def test_a_pure_tail_of_overlapping_classes_is_no_leak(distance, seed):
    rng = np.random.default_rng(seed)
    target = rng.random(8000) < 0.1
    table = rng.normal(size=(8000, 2)) + np.outer(target, [distance, 0.5])
    assert not get_flagged_features(find_leaks(table, target))


def test_identifiers_that_repeat_are_no_leaks():
    rng = np.random.default_rng(0)
    customer = rng.permutation(600).repeat(5)
    frame = pd.DataFrame({"number": customer, "name": pd.Categorical(customer.astype(str))})
    assert find_leaks(frame, rng.integers(2, size=600)[customer])[0].status == "pass"


@pytest.mark.parametrize("form", ["signs", "levels", "dates", "sum", "one class", "filled"])
def test_leaks_of_other_forms_are_found_and_named(form):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 12))).add_prefix("x")
    target, expected = rng.integers(2, size=2000), {"x0", "x1"}
    if form == "signs":
        target = frame["x0"] * frame["x1"] > 0
    elif form == "levels":
        first = rng.integers(4, size=2000)
        frame["x0"], frame["x1"] = first.astype(str), ((first + target) % 4).astype(str)
    elif form == "dates":
        frame["x0"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=2000), "D")
        frame["x1"] = frame["x0"] + pd.to_timedelta(np.where(target, 10, 30), "D")
    elif form == "sum":
        target = frame["x0"] + 0.7 * frame["x1"]
    elif form == "one class":
        target, expected = rng.choice(list("pqr"), 2000), {"x0"}
        frame["x0"] = target == "q"
    else:
        target, expected = frame["x5"] + rng.normal(size=2000), {"x0"}
        frame["x0"] = target.where(frame["x6"] > 0.5)
    assert get_flagged_features(find_leaks(frame, target)) == expected


def test_a_leaks_message_keeps_names_and_amounts_as_they_are():
    rng = np.random.default_rng(0)
    lent, is_short = rng.uniform(1, 9, 2000), rng.random(2000) < 0.3
    frame = pd.DataFrame({"lent and due": lent, "fees and lent": 2 * lent})
    frame["repaid"] = lent * np.where(is_short, rng.uniform(0.9, 0.99, 2000), 1)
    (finding,) = find_leaks(frame, pd.Series(1_250_000 - is_short * rng.random(2000), name="cover"))
    assert set(finding.features) == set(frame)
    assert all(text in finding.message for text in (*frame, "1,250,000"))


@pytest.mark.parametrize("holdout", ["none", "new", "repeated", "half", "unlisted", "oversampled"])
def test_a_forest_that_memorised_random_labels_never_passes(holdout):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1200, 5)), rng.integers(2, size=1200)
    train = data = np.arange(600)
    held = {"new": train + 600, "half": train + 300, "unlisted": train[300:]}.get(holdout, train)
    if holdout == "unlisted":
        data = train[:300]
    if holdout == "oversampled":
        held, data = rng.integers(300, size=(2, 900))
        train = data
    model = RandomForestClassifier(20, random_state=0).fit(X[train], y[train])
    rows = None if holdout == "none" else (X[held], y[held])
    finding, *_ = run_check(Explainer(model, X[data], y[data], holdout=rows), "model_quality")
    assert finding.is_raised
    if holdout in ("none", "repeated", "unlisted"):
        assert (finding.code, finding.details["on_holdout"]) == ("seen_rows", False)


def test_coincidentally_equal_rows_count_as_held_out():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(3000, 4))
    y = X.sum(axis=1) + rng.logistic(size=3000) > 4
    model = LogisticRegression().fit(X[:2000], y[:2000])
    explainer = Explainer(model, X[:2000], y[:2000], holdout=(X[2000:], y[2000:]))
    (finding,) = run_check(explainer, "model_quality")
    assert finding.status == "pass"
    scores = model.decision_function(X[2000:])
    assert finding.figure == pytest.approx(2 * roc_auc_score(y[2000:], scores) - 1)


def to_column(values):
    if values.dtype.kind == "f":
        return Column("x", "number", values)
    return Column("x", "category", values, tuple(range(values.max() + 1)))


def test_association_has_its_known_values():
    rng = np.random.default_rng(0)
    a, noise = rng.normal(size=(2, 20_000))
    b, weights = 0.6 * a + 0.8 * noise, np.ones(20_000)

    def measure_association(first, second, weights=weights):
        counted, fractions = weights > 0, weights[weights > 0] / weights.sum()
        return max(
            compute_associations(
                *(bin_column(to_column(v[counted]), fractions) for v in (first, second)), fractions
            )
        )

    assert measure_association(a, b) == pytest.approx(stats.spearmanr(a, b)[0], abs=0.01)
    flags = (a > 0).astype(int), (b > 1).astype(int)
    assert measure_association(*flags) == pytest.approx(np.corrcoef(*flags)[0, 1], abs=0.001)
    assert measure_association(a, np.exp(a)) == pytest.approx(1)
    assert measure_association(a**2, a) == measure_association(a, a**2) > 0.98
    assert measure_association(np.where(flags[0], np.nan, noise), flags[0]) == pytest.approx(1)
    assert measure_association(a, noise) < 0.05
    assert measure_association(np.arange(20_000), a) == measure_association(weights, a) == 0
    assert measure_association(
        a, np.where(noise > 0, a, noise), 1.0 * (noise > 0)
    ) == pytest.approx(1)


@pytest.mark.parametrize("missing", [0.02, 0.3])
def test_columns_that_only_share_missingness_are_not_collinear(missing):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a", "b"]).assign(c=0.0, d=0.0)
    frame[rng.random(2000) < missing] = np.nan
    explainer = Explainer(lambda rows: (rows["a"] + rows["b"]).fillna(0), frame, threads=1)
    groups = [set(finding.features) for finding in run_check(explainer, "shared_credit")]
    assert not any(group >= {"a", "b"} for group in groups)
    assert any(groups) == (missing == 0.3)


@pytest.mark.parametrize("check", ["shared_credit", "extrapolation"])
def test_a_pairs_interval_is_as_wide_as_its_figure_varies_between_tables(check):
    findings = []
    for seed in range(30):
        table = np.random.default_rng(seed).normal(size=(1500, 2)) @ [[1, 0.95], [0, 0.31]]
        model = LinearRegression().fit(table, table.sum(axis=1))
        findings += run_check(Explainer(model, table, threads=1), check)
    errors = [np.ptp(finding.interval) / (2 * 1.96) for finding in findings]
    assert np.mean(errors) == pytest.approx(np.std([f.figure for f in findings], ddof=1), rel=0.5)


def create_edge_case(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    amount = X[:, 0] + rng.normal(size=300)
    y, options, model = amount > 0, {}, DecisionTreeClassifier(max_depth=3, random_state=0)
    if form == "mixed":
        frame = pd.DataFrame({"a": X[:, 0], "same": 1, "gone": np.nan, "flag": X[:, 1] > 0})
        frame["huge"] = np.where(X[:, 2] > 1, np.inf, 1e300 * X[:, 2])
        frame["when"] = pd.Series(pd.date_range("2020", periods=300, tz="UTC")).where(X[:, 3] > 0)
        frame["id"], frame["none"] = [f"r{k}" for k in range(300)], None
        frame["count"] = pd.Series(range(300), dtype="Int64").where(X[:, 3] < 1)
        return Explainer(
            lambda rows: rows["a"] + rows["flag"], frame, amount, holdout=(frame, amount)
        )
    if form == "constant model":
        return Explainer(lambda rows: np.ones(len(rows)), X, amount, holdout=(X + 1, amount))
    if form == "constant table":
        X = np.ones((300, 3))
    elif form == "one column":
        X = X[:, :1]
    elif form == "two rows":
        X, y = X[:2], np.array([0, 1])
    elif form == "sparse":
        X = sparse.csr_matrix(X * (X > 0))
    elif form == "wide":
        X = rng.normal(size=(300, 300))
    elif form == "classes":
        y = np.array(["low", "middle", "high", "rare"])[np.digitize(amount, [-1, 1, 3])]
    elif form == "labels":
        y = np.column_stack([y, X[:, 1] > amount]).astype(int)
    elif form == "targets":
        y, model = np.column_stack([amount, amount.clip(0)]), LinearRegression()
    elif form == "margins":
        model = LinearSVC()
    elif form == "one outcome":
        y, model = np.ones(300), DecisionTreeRegressor()
    elif form == "weights":
        options = {"weights": rng.integers(3, size=300), "groups": {"all": range(3)}}
    elif form == "heavy row":
        options = {"weights": np.append(1e9, np.ones(299))}
    model.fit(X, y)
    if form == "missing outcomes":
        y = np.where(amount > 1, np.nan, y)
    target = None if form in ("no outcomes", "holdout only") else y
    holdout = None if form == "no outcomes" else (X * 1.01, y)
    return Explainer(model, X, target, holdout=holdout, threads=1, **options)


EDGE_CASES = (
    "mixed, constant model, constant table, one column, two rows, sparse, wide, classes, labels, "
    "targets, margins, one outcome, weights, heavy row, missing outcomes, no outcomes, holdout only"
)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("form", EDGE_CASES.split(", "))
def test_every_check_returns_a_figure_or_is_skipped_on_edge_cases(form):
    audit = create_edge_case(form).audit(checks=CHECKS, max_rows=20)
    assert {finding.check for finding in audit.findings} == set(CHECKS)
    assert audit["adds_up"][0].status == "pass"
    assert not get_flagged_features(audit["leakage"])
    for finding in audit.findings:
        assert finding.message.endswith(".")
        assert finding.status == "skipped" or np.isfinite(finding.figure)


@pytest.mark.parametrize("is_leaking", [False, True])
def test_a_leak_that_marks_two_of_four_classes_is_found(is_leaking):
    rng = np.random.default_rng(0)
    status = rng.choice(["paid", "paid early", "charged off", "written off"], 4000)
    is_filled = (rng.random(4000) < 0.6) & (np.char.endswith(status, "off") | (not is_leaking))
    data = pd.DataFrame(
        {"income": rng.normal(size=4000), "recovered": is_filled * rng.random(4000)}
    )
    explainer = Explainer(LogisticRegression().fit(data, status), data, status)
    raised = explainer.audit(checks=["leakage"]).raised
    assert [finding.features[0] for finding in raised] == ["recovered"] * is_leaking
