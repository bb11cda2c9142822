"""The checks of stability, as detectors and on real data and edge cases."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import xgboost
from planted import get_faults, is_detected, sound
from planted.reference import fit_linear_model
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import whyso
from whyso.audit import Analysis
from whyso.audit.checks import reference, what_if
from whyso.audit.checks.agreement.effect_sizes import measure_effect_sizes
from whyso.datasets import load_census
from whyso.stats.agreement import find_displaced_features
from whyso.stats.monotone_segments import find_monotone_segments, find_reversals

CHECKS = ["reference", "sample_size", "refit", "what_if", "direction", "agreement", "faithfulness"]
FAULTS = [
    pytest.param(check, fault, id=f"{check}: {fault.name}")
    for check in CHECKS
    for fault in get_faults(check)
]


def run_check(explainer, check, **options):
    return explainer.audit(checks=[check], **options).findings


def create_normal_frame(rows=400, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 3)), columns=list("abc"))


def create_pipeline(model):
    categories = make_column_selector(dtype_include="category")
    steps = (OneHotEncoder(sparse_output=False), categories)
    return make_pipeline(make_column_transformer(steps, remainder=StandardScaler()), model)


@pytest.mark.parametrize(("check", "fault"), FAULTS)
def test_a_material_fault_is_detected_and_its_control_passes(check, fault):
    assert is_detected(check, fault.build(1, fault.material[0]))  # other tests use the seed 0
    clean = fault.build(1, fault.clean)
    assert [f.status for f in run_check(clean.explainer, check, **clean.options)] == ["pass"]


@pytest.mark.parametrize("fault", get_faults("what_if"), ids=lambda fault: fault.name)
def test_what_if_names_the_planted_cause(fault):
    findings = run_check(fault.build(0, fault.material[-1]).explainer, "what_if")
    causes = [finding.details["cause"] for finding in findings if "x" in finding.features]
    assert causes == [fault.name.partition(",")[0]]


@pytest.mark.parametrize("kind", ["logistic", "xgboost"])
def test_a_sound_model_passes_the_refit_check_with_a_figure(kind):
    (finding,) = run_check(sound.create_explainer(0, kind), "refit", refit=True, max_rows=1000)
    assert finding.status == "pass"
    assert finding.measure and np.isfinite([finding.figure, finding.threshold]).all()


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(
            n_estimators=40, enable_categorical=True, tree_method="hist", n_jobs=1
        ),
        create_pipeline(RandomForestClassifier(15, min_samples_leaf=3, random_state=0)),
        create_pipeline(LogisticRegression(max_iter=300)),
    ],
    ids=["booster", "forest", "logistic"],
)
def test_census_capital_gain_is_important_but_flat_because_of_zeros(model):
    table, target = (part[:4000] for part in load_census())
    explainer = whyso.Explainer(model.fit(table, target), table, threads=1)
    findings = {f.features: f for f in run_check(explainer, "what_if", max_rows=300)}
    assert findings["capital_gain",].details["cause"] == "mostly zeros"
    assert findings["capital_gain",].parameters["zeros"] == pytest.approx(
        (table["capital_gain"] == 0).mean()
    )
    assert len(findings) <= 2


def test_reversals_are_the_turns_that_exceed_the_minimum_change_and_the_stderr():
    grid, curve = [0, 1, 2, 3, 4, 5, np.nan], [0, 2, 1.8, 3, 1, 2, -9]
    turns = find_reversals(grid, curve, 0.5)
    assert [(t.start, t.end, t.change) for t in turns] == [(3, 4, -2), (4, 5, 1)]
    assert [t.start for t in find_reversals(grid, curve, 1.5)] == [3]
    assert find_reversals(grid, curve, 0.5, stderr=np.full(7, 0.6)) == []


@pytest.mark.parametrize("seed", range(20))
def test_a_curve_has_a_decreasing_segment_if_and_only_if_it_has_a_material_fall(seed):
    curve = np.random.default_rng(seed).normal(0.3, 1, 12).cumsum()
    max_drop = (np.maximum.accumulate(curve) - curve).max()
    findings = find_monotone_segments(np.arange(12), curve, 1.5)
    assert any(segment.direction == "down" for segment in findings) == (max_drop > 1.5)
    assert all(a.direction != b.direction for a, b in pairwise(findings))


def test_the_share_of_changed_reasons_matches_a_plain_bootstrap():
    model, frame = fit_linear_model(0, 40)
    (finding,) = run_check(whyso.Explainer(model, frame, threads=1), "reference")
    table, rng = frame.to_numpy(), np.random.default_rng(0)
    means = [table[rng.integers(40, size=40)].mean(axis=0) for _ in range(300)]
    original, *others = (
        np.abs((table - mean) * model.coef_) for mean in [table.mean(axis=0), *means]
    )
    expected = np.mean(
        [find_displaced_features(original, other, 4).any(axis=1) for other in others]
    )
    assert finding.details["reasons"] == pytest.approx(expected, rel=0.4)


def test_the_shifts_from_lookup_tables_are_those_of_each_blocks_own_explainer():
    frame, weights = create_normal_frame(60), np.linspace(1, 3, 60)
    target = frame.iloc[:, :3].prod(axis=1)
    model = xgboost.XGBRegressor(n_estimators=5, max_depth=3).fit(frame, target)
    explainer, blocks = whyso.Explainer(model, frame, weights=weights), np.split(np.arange(60), 3)
    whole = explainer.shap(frame[:5])
    expected = [
        whyso.Explainer(model, frame.iloc[block], weights=weights[block]).shap(frame[:5]).values
        for block in blocks
    ]
    shifts = reference._look_up_shifts(explainer._context, whole.rows, blocks)
    np.testing.assert_allclose(shifts, expected - whole.values, atol=1e-4)


def test_the_noise_of_sampled_values_is_not_blamed_on_the_reference():
    table = np.random.default_rng(0).normal(size=(1000, 12))
    explainer = whyso.Explainer(lambda x: np.sin(2 * x.sum(axis=1)), table, threads=1)
    assert explainer.shap(table[:5], budget=768).relative_error > 0.3
    assert run_check(explainer, "reference", max_rows=10)[0].figure < 0.02


@pytest.mark.parametrize("slopes", [[1, 0.85], [10, 1, 0.8, 0.6, 0.45, 0.3]])
def test_at_the_rows_needed_95_percent_of_samples_have_the_order(slopes):
    table = np.random.default_rng(0).normal(size=(20_000, len(slopes)))
    model = LinearRegression().fit(table, table @ slopes)
    explainer = whyso.Explainer(model, table, threads=1)
    required_rows = int(run_check(explainer, "sample_size")[0].figure)
    draws = np.random.default_rng(1).integers(len(table), size=(4000, required_rows))
    means = np.abs(explainer.shap().values)[draws].mean(axis=1)
    assert (np.diff(means) < 0).all(axis=1).mean() == pytest.approx(0.95, abs=0.015)


def test_sample_size_names_near_ties_and_raises_a_cap_below_its_figure():
    frame = create_normal_frame(3000)
    explainer = whyso.Explainer(LinearRegression().fit(frame, frame @ [1, 0.99, 0.8]), frame)
    (finding,) = run_check(explainer, "sample_size")
    assert finding.status == "pass" and set(*finding.details["ties"]) == {"a", "b"}
    assert (finding.code, len(finding.parameters["ties"])) == ("settled_ranking", 1)
    (capped,) = run_check(explainer, "sample_size", max_rows=40)
    assert (capped.status, capped.code, capped.threshold) == ("warn", "unsettled_ranking", 40)


def test_unused_features_do_not_make_a_parity_look_faithful():
    table = np.random.default_rng(0).choice([-1.0, 1.0], (400, 12))
    model = DecisionTreeRegressor(random_state=0).fit(table[:, :4], table[:, :4].prod(axis=1))
    selector = make_column_transformer(("passthrough", [0, 1, 2, 3])).fit(table)
    (finding,) = run_check(whyso.Explainer(make_pipeline(selector, model), table), "faithfulness")
    assert finding.is_raised


def test_refit_gives_rows_their_weights():
    frame = create_normal_frame(1600)
    weights = np.where(np.arange(1600) < 500, 1.0, 1e-6)
    target = np.where(weights == 1, frame @ [3, 2, 0.5], frame @ [0, -2, 5])
    model = LinearRegression().fit(frame, target, sample_weight=weights)
    explainer = whyso.Explainer(model, frame, target, weights=weights)
    assert [finding.status for finding in run_check(explainer, "refit", refit=True)] == ["pass"]


def test_every_method_gives_an_additive_effect_the_same_size():
    frame, slopes = create_normal_frame(4000), np.array([3, 2, 1])
    model = LinearRegression().fit(frame, frame @ slopes)
    analysis = Analysis(whyso.Explainer(model, frame, frame @ slopes, threads=1)._context)
    methods, _ = measure_effect_sizes(analysis, np.arange(3))
    assert list(methods) == ["Shapley", "permutation", "ALE", "LIME"]
    for sizes in (squares.compute_root() for squares in methods.values()):
        assert sizes / sizes[0] == pytest.approx(slopes / 3, rel=0.1)
        assert sizes[0] == pytest.approx(3 / np.sqrt(14), rel=0.1)


@pytest.mark.parametrize(("fault", "method"), [(0, "ALE"), (1, "permutation")])
def test_agreement_names_the_outlier_method(fault, method):
    fault = get_faults("agreement")[fault]
    (finding,) = run_check(fault.build(0, fault.material[-1]).explainer, "agreement")
    assert (finding.details["apart"], finding.details["gives"]) == (method, "less")


def test_agreement_goes_on_without_outcomes_and_says_so():
    (finding,) = run_check(whyso.Explainer(*fit_linear_model(0, 400), threads=1), "agreement")
    assert finding.status == "pass"
    assert finding.details["methods"] == ["Shapley", "ALE", "LIME"]
    (omission,) = finding.parameters["omissions"]
    assert "no outcomes" in omission.parameters["reason"]


@pytest.mark.parametrize("classes", [2, 3])
def test_methods_agree_on_a_straight_margin_that_gives_no_probabilities(classes):
    frame = create_normal_frame(300, seed=1)
    target = pd.qcut(frame @ [3, 2, 1], classes, labels=False)
    model = LinearSVC().fit(frame, target)
    (finding,) = run_check(whyso.Explainer(model, frame, target, threads=1), "agreement")
    shares = (model.coef_ * frame.std().to_numpy()).T / model.decision_function(frame).std(axis=0)
    assert (finding.status, finding.details["methods"]) == ("pass", ["Shapley", "ALE", "LIME"])
    for sizes in finding.details["sizes"].values():
        assert sizes == pytest.approx(sorted(np.linalg.norm(shares, axis=1))[::-1], rel=0.15)


def test_features_that_tie_are_not_unfaithful():
    table = np.random.default_rng(0).normal(size=(300, 1)).repeat(6, axis=1)
    explainer = whyso.Explainer(lambda x: x.sum(axis=1), table, threads=1)
    (finding,) = run_check(explainer, "faithfulness", max_rows=50)
    assert (finding.status, finding.figure) == ("pass", pytest.approx(1, abs=0.05))


def test_a_reversal_is_located_in_the_features_own_units_under_its_label():
    frame = pd.DataFrame({"age": np.random.default_rng(0).integers(20, 81, 1000)})
    explainer = whyso.Explainer(lambda x: -abs(x["age"] - 50), frame, labels={"age": "Years"})
    (finding,) = run_check(explainer, "direction")
    assert finding.details["at"] == pytest.approx(50, abs=2)
    assert (finding.features, finding.details["turns"]) == (("age",), "down")
    assert (finding.parameters["feature"].text, finding.parameters["start"].value) == ("Years", 20)


@pytest.mark.parametrize("column", ["amount", "flag", "grade", "day"])
@pytest.mark.parametrize(("output", "wrong"), [("bad", "down"), ("good", "up")])
def test_expectations_follow_the_output_along_any_ordered_column(column, output, wrong):
    ranks = np.random.default_rng(0).permutation(300)
    values = {
        "amount": ranks,
        "flag": ranks > 150,
        "grade": pd.Categorical.from_codes(ranks // 100, ["low", "fair", "high"], ordered=True),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(ranks, "D"),
    }[column]
    frame = pd.DataFrame({column: values})

    class Model:
        classes_ = np.array(["bad", "good"])

        def predict_proba(self, rows):
            held = rows[column]
            bad = np.where(held > frame[column].min(), 0.8, 0.2)
            return np.column_stack([bad, 1 - bad])

    explainer = whyso.Explainer(Model(), frame, output=output)
    for direction in ("up", "down"):
        (finding,) = run_check(explainer, "direction", expect={column: direction})
        assert finding.status == ("fail" if direction == wrong else "pass")


@pytest.mark.parametrize(
    ("classes", "expect", "message"),
    [
        ((0, 1), {"aa": "up"}, "Did you mean 'a'"),
        ((0, 1), {"a": "higher"}, '"up" or "down"'),
        ((0, 1), {"kind": "up"}, "no order"),
        ((0, 1), ["a"], "maps columns"),
        (("bad", "good"), {"a": "up"}, "Set `output`"),
        ((0, 1, 2), {"a": "up"}, "Set `output`"),
    ],
)
def test_a_bad_expectation_is_refused(classes, expect, message):
    frame = create_normal_frame(60).assign(kind=pd.Categorical(["x", "y", "z"] * 20))
    model = create_pipeline(LogisticRegression()).fit(frame, np.resize(classes, 60))
    with pytest.raises(ValueError, match=message):
        run_check(whyso.Explainer(model, frame), "direction", expect=expect)


def test_a_direction_names_its_outcome_and_amounts_as_a_reader_would():
    steps = np.arange(300) % 3
    frame = pd.DataFrame({"debt": np.array([0, 1950, 2463])[steps], "year": 2007 + steps})
    target = pd.Series(steps // 2, name="default")
    for column, span in ("debt", "0 to 2,463"), ("year", "2007 to 2009"):
        model = make_pipeline(StandardScaler(), LogisticRegression())
        explainer = whyso.Explainer(model.fit(frame[[column]], target), frame[[column]], target)
        (finding,) = run_check(explainer, "direction", expect={column: "down"})
        assert finding.message.startswith("The probability that default is 1 rises by")
        assert f"goes from {span}," in finding.message


@pytest.mark.parametrize(("kind", "widest"), [("amount", 1.5), ("level", 1.5), ("zeros", 2.5)])
def test_a_what_ifs_interval_covers_how_its_figure_varies_between_tables(kind, widest):
    def predict(rows):
        return rows["x"].astype(float) * (1 + 2 * (rows["b"] > 0))

    findings = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        amounts, is_held = rng.lognormal(0, 0.4, 400), rng.random(400) < 0.2
        values = {"amount": amounts, "level": is_held, "zeros": amounts * is_held}[kind]
        frame = pd.DataFrame({"x": values, "b": rng.normal(size=400)})
        explainer = whyso.Explainer(predict, frame, threads=1)
        analysis = Analysis(explainer._context)
        fields = what_if.estimate_ratio(analysis, what_if.measure_response(analysis, 0), 0.3)
        findings.append(whyso.Finding("pass", "", **fields))
    errors = [(finding.interval[1] - finding.figure) / 1.96 for finding in findings]
    assert 0.7 < np.mean(errors) / np.std([f.figure for f in findings], ddof=1) < widest


def test_refits_intervals_narrow_with_the_rows_explained():
    explainer = get_faults("refit")[1].build(0, 100).explainer
    few, many = (run_check(explainer, "refit", refit=True, max_rows=n) for n in (375, 6000))
    assert {finding.details["of"] for finding in many} == {"ranks", "curve"}
    assert all(f.interval[0] < f.figure < f.interval[1] for f in many)
    assert np.ptp(few[0].interval) / np.ptp(many[0].interval) == pytest.approx(4, rel=0.5)


def test_refit_is_skipped_with_the_code_of_its_unmet_precondition():
    frame = create_normal_frame()
    model = LinearRegression().fit(frame, frame["a"])
    for arguments, refit, code in [
        ((model, frame, frame["a"]), False, "not_requested"),
        ((model, frame), True, "no_outcomes"),
        ((model, frame[:30], frame["a"][:30]), True, "too_few_rows"),
        ((lambda x: x["a"], frame, frame["a"]), True, "refit_error"),
    ]:
        (finding,) = run_check(whyso.Explainer(*arguments), "refit", refit=refit, max_rows=20)
        assert (finding.status, finding.code) == ("skipped", code)
        if code == "too_few_rows":
            assert (finding.parameters["min_rows"], finding.parameters["rows"]) == (80, 30)
    assert "cannot be cloned" in finding.parameters["reason"]


def test_refit_copes_with_a_level_that_only_one_part_has():
    frame = create_normal_frame().assign(kind=pd.Categorical(["rare"] + ["x", "y", "z"] * 133))
    target = frame[list("abc")] @ [3, 2, 1]
    explainer = whyso.Explainer(
        create_pipeline(LinearRegression()).fit(frame, target), frame, target
    )
    assert [finding.status for finding in run_check(explainer, "refit", refit=True)] == ["pass"]


def create_edge_case(name):
    frame, rng = create_normal_frame(200), np.random.default_rng(1)
    score = frame @ [3, 2, 1]
    line, three = LinearRegression().fit(frame, score), pd.qcut(score, 3, labels=False)
    forest = {"n_estimators": 4, "max_depth": 4, "random_state": 0}
    mixed = frame.assign(
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(200), "D"),
        text=rng.choice(["x", "y", None], 200),
        flag=score > 0,
        same=1,
        empty=np.nan,
        far=np.where(frame["b"] > 0, np.inf, np.nan),
    )
    wide = sparse.csr_matrix(rng.random((200, 300)) * (rng.random((200, 300)) < 0.05))

    def predict_mixed(x):
        return x["day"].dt.month + 3 * (x["text"] == "x") + 3 * x["flag"] + 3 * x["far"].isna()

    def predict_known_values(x):
        if not x["a"].isin(frame["a"].abs()).all():
            raise ValueError("Unknown value")
        return x["a"] + x["b"]

    def fit(model, table, target, **options):
        return whyso.Explainer(model.fit(table, target), table, target, threads=1, **options)

    both = np.column_stack([score, 1e6 * frame["c"]])
    return {
        "one row": lambda: whyso.Explainer(line, frame[:1], score[:1]),
        "two rows": lambda: whyso.Explainer(line, frame[:2], score[:2]),
        "one weighted row": lambda: whyso.Explainer(line, frame, score, weights=np.eye(200)[0]),
        "one feature": lambda: fit(LinearRegression(), frame[["a"]], score),
        "constant": lambda: whyso.Explainer(lambda x: np.ones(len(x)), frame, score),
        "mixed": lambda: whyso.Explainer(predict_mixed, mixed, predict_mixed(mixed)),
        "known values only": lambda: whyso.Explainer(predict_known_values, frame.abs()),
        "sparse": lambda: fit(LinearRegression(), wide, wide @ (1 / np.arange(1, 301))),
        "classes": lambda: fit(LogisticRegression(), frame.to_numpy(), three),
        "one class": lambda: fit(LogisticRegression(), frame, three, output=1),
        "rare class": lambda: fit(LogisticRegression(), frame, np.append(2, three[1:] > 0)),
        "margins": lambda: fit(LinearSVC(), frame, three),
        "targets": lambda: fit(RandomForestRegressor(**forest), frame, both),
        "labels": lambda: fit(RandomForestClassifier(**forest), frame, frame > 0),
        "constant target": lambda: fit(LinearRegression(), frame, both * [1, 0]),
        "groups": lambda: fit(LinearRegression(), frame, score, groups={"ab": ["a", "b"]}),
        "weights": lambda: fit(LinearRegression(), frame, score, weights=np.arange(200) % 3),
        "missing targets": lambda: whyso.Explainer(line, frame, score.where(score < 5)),
    }[name]()


EDGE_CASES = (
    "one row, two rows, one weighted row, one feature, constant, mixed, known values only, sparse, "
    "classes, one class, rare class, margins, targets, labels, constant target, groups, weights, "
    "missing targets"
)


@pytest.mark.parametrize("name", EDGE_CASES.split(", "))
def test_each_check_returns_a_valid_finding_on_edge_cases(name):
    findings = create_edge_case(name).audit(refit=True, checks=CHECKS, max_rows=40).findings
    assert {finding.check for finding in findings} == set(CHECKS)
    for finding in findings:
        assert finding.message.endswith(".")
        assert "nan" not in finding.message.split()
        assert "`" not in finding.message  # commands and pages have no Python arguments
        figures = [finding.figure or 0, *(finding.interval or ())]
        assert np.isfinite(figures).all()
        if finding.is_raised:
            assert finding.measure
            assert finding.threshold is not None


def test_a_reversal_at_a_plateau_has_one_location():
    frame = pd.DataFrame({"built": np.arange(1000) % 100 + 1920})
    explainer = whyso.Explainer(lambda x: -abs(x["built"] - 1970).clip(lower=15), frame)
    (finding,) = run_check(explainer, "direction")
    start, turn = finding.parameters["start"], finding.parameters["at"]
    assert (start.value, turn.value) == (1920, finding.details["at"])
    assert (finding.code, finding.parameters["second_verb"]) == ("reversal", "falls")
