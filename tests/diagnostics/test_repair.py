"""Constrained refits, against each library's own predictions and hand-constrained fits."""

import pickle
from functools import cache
from itertools import chain, compress

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor
from interpret.glassbox import ExplainableBoostingClassifier
from library_versions import (
    create_prefit_calibrator,
    create_threshold_classifier,
    has_version,
    requires,
)
from lightgbm import LGBMClassifier, LGBMRegressor
from optbinning import BinningProcess, Scorecard
from repair_cases import (
    EXPECT,
    FRAME,
    LABELS,
    NUMBERS,
    NUMERIC,
    SCORE,
    assert_directions,
    assert_ignored,
    compute_grid_steps,
    predict_output,
    repair_model,
)
from scipy.special import logit
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    StandardScaler,
)
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

import whyso
from whyso.diagnostics.repair import refit_with_constraints
from whyso.evaluation.refitting import RefitError, refit_model
from whyso.models.building import build_context

XGB = {
    "n_estimators": 6,
    "max_depth": 4,
    "max_bin": 32,
    "n_jobs": 1,
    "enable_categorical": True,
    "tree_method": "hist",
}
LGBM = {"n_estimators": 12, "max_bin": 32, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}
CAT = {
    "iterations": 12,
    "depth": 4,
    "border_count": 32,
    "thread_count": 1,
    "verbose": 0,
    "allow_writing_files": False,
}
HIST = {"max_iter": 6, "learning_rate": 0.5, "max_depth": 4, "min_samples_leaf": 5}
HIST |= {"max_bins": 16}
EBM = {"outer_bags": 1, "max_rounds": 15, "smoothing_rounds": 0, "learning_rate": 0.2, "n_jobs": 1}
EBM |= {"interaction_smoothing_rounds": 0, "max_bins": 32}


def create_pipeline(final, **options):
    """Return a Pipeline that reorders, negates, imputes, encodes and selects columns."""
    negate = make_pipeline(SimpleImputer(add_indicator=True), FunctionTransformer(np.negative))
    branches = [
        ("levels", OneHotEncoder(handle_unknown="ignore"), ["region"]),
        ("negated", negate, ["debt", "age"]),
        ("scaled", StandardScaler(), ["tenure", "income"]),
    ]
    return make_pipeline(ColumnTransformer(branches, **options), VarianceThreshold(), final)


BOOSTERS = {
    "xgboost": lambda: XGBClassifier(**XGB),
    "lightgbm": lambda: LGBMClassifier(**LGBM),
    "catboost": lambda: CatBoostClassifier(**CAT),
    "histogram": lambda: HistGradientBoostingClassifier(**HIST),
    "ebm": lambda: ExplainableBoostingClassifier(interactions=3, **EBM),
    "pipeline": lambda: create_pipeline(XGBClassifier(**XGB)),
}
MODELS = BOOSTERS | {
    "forest": lambda: create_pipeline(
        RandomForestClassifier(5, max_depth=5, random_state=0), sparse_threshold=1
    ),
    "logistic": lambda: create_pipeline(LogisticRegression()),
    "scorecard": lambda: Scorecard(
        BinningProcess(list(FRAME), max_n_prebins=6, categorical_variables=["region"]),
        LogisticRegression(),
    ),
    "calibrated": lambda: CalibratedClassifierCV(create_pipeline(XGBClassifier(**XGB)), cv=2),
    "isotonic": lambda: CalibratedClassifierCV(
        LGBMClassifier(**LGBM), method="isotonic", cv=2, ensemble=False
    ),
    "frozen": lambda: create_prefit_calibrator(fit_model("lightgbm")),
    "threshold": lambda: create_threshold_classifier(LGBMClassifier(**LGBM), 0.3),
    "voting": lambda: VotingClassifier(
        [
            ("trees", LGBMClassifier(**LGBM)),
            ("unused", "drop"),
            ("linear", create_pipeline(LogisticRegression())),
        ],
        voting="soft",
    ),
}


@cache
def fit_model(name):
    if name == "histogram" and not has_version("sklearn", "1.4"):
        pytest.skip("needs sklearn 1.4 for labels")
    return MODELS[name]().fit(FRAME, LABELS, **{"cat_features": [2]} if name == "catboost" else {})


CONSTRAINT_MARKS = {"forest": requires("sklearn", "1.4"), "ebm": requires("interpret", "0.6.1")}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=CONSTRAINT_MARKS.get(name, ())) for name in MODELS]
)
def test_refit_is_monotone_and_ignores_dropped_columns(name):
    model = fit_model(name)
    before = predict_output(model, FRAME)
    if name not in ("logistic", "scorecard"):
        assert compute_grid_steps(model, FRAME, "income").min() < -1e-3
    repaired = repair_model(model, FRAME, LABELS, EXPECT, ["region", "tenure"])
    assert type(repaired) is type(model)
    assert_directions(repaired, FRAME)
    assert_ignored(repaired, FRAME, "region")
    assert_ignored(repaired, FRAME, "tenure")
    assert b"whyso." not in pickle.dumps(repaired)
    np.testing.assert_array_equal(predict_output(model, FRAME), before)


def measure_interactions(model, features):
    """Return, for each count of `features`, the largest mixed difference of the log-odds."""
    shape, rows = (2,) * len(features), FRAME[:60]
    frames = [
        rows.assign(**{name: rows[name].array[::-1] for name in chain(*compress(features, mask))})
        for mask in np.ndindex(shape)
    ]
    margins = logit(predict_output(model, pd.concat(frames)).astype(float)).reshape(*shape, -1)
    for axis in range(len(shape)):  # index 1 becomes the difference along that axis
        margins = np.diff(margins, axis=axis, prepend=0)
    sizes, counts = np.abs(margins).max(axis=-1), np.indices(shape).sum(axis=0)
    return [sizes[counts == count].max() for count in range(len(shape) + 1)]


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", BOOSTERS)
def test_no_more_features_interact_than_the_order(name, order):
    groups = {"loan": ["income", "debt"]}
    repaired = repair_model(fit_model(name), FRAME, LABELS, None, None, order, groups=groups)
    features = [["age"], ["region"], ["tenure"], groups["loan"]]
    sizes = measure_interactions(repaired, features)
    assert sizes[order] > 0.01
    assert sizes[order + 1] < 1e-4


def test_refit_equals_a_hand_constrained_fit_with_weights_classes_and_missing_code():
    weights = np.arange(len(FRAME)) % 4 + 1
    frame = NUMERIC.mask(np.arange(len(FRAME))[:, None] % 9 == np.arange(4), -999)
    model = XGBClassifier(**XGB, missing=-999, monotone_constraints={"age": 1}).fit(frame, LABELS)
    classes = ["paid", "default"]
    options = {"weights": weights, "classes": classes, "output": "paid"}
    repaired = repair_model(model, frame, np.take(classes, LABELS), {"debt": "up"}, **options)
    expected = clone(model).set_params(monotone_constraints=(1, 0, -1, 0))
    expected.fit(frame, LABELS, sample_weight=weights)
    np.testing.assert_array_equal(repaired.predict_proba(frame), expected.predict_proba(frame))


@pytest.mark.parametrize(
    ("model", "constraint", "offset_name"),
    [
        pytest.param(
            XGBRegressor(objective="count:poisson", **XGB),
            "monotone_constraints",
            "base_margin",
            marks=requires("xgboost", "3.0"),
        ),
        (LGBMRegressor(objective="poisson", **LGBM), "monotone_constraints", "init_score"),
        (LGBMRegressor(objective="poisson", **LGBM), "monotone_constraints", None),
        (HistGradientBoostingRegressor(loss="poisson", **HIST), "monotonic_cst", None),
    ],
)
def test_refit_uses_the_exposure(model, constraint, offset_name):
    years = np.random.default_rng(1).uniform(0.1, 1, len(FRAME))
    counts = np.random.default_rng(2).poisson(years * np.exp(SCORE / 4))

    def fit_counts(estimator):
        if offset_name is None:
            return estimator.fit(NUMERIC, counts / years, sample_weight=years)
        return estimator.fit(NUMERIC, counts, **{offset_name: np.log(years)})

    frame = NUMERIC.assign(years=years)
    repaired = repair_model(fit_counts(model), frame, counts, EXPECT, exposure="years")
    expected = fit_counts(clone(model).set_params(**{constraint: (0, 1, -1, 0)}))
    np.testing.assert_allclose(repaired.predict(NUMERIC), expected.predict(NUMERIC), rtol=1e-6)


def test_existing_constraints_follow_inputs_whose_layout_changes():
    training = FRAME.assign(debt=FRAME.debt.mask(FRAME.index < 9))
    # The inputs are three levels, -debt, -age, -(debt is missing), tenure and income.
    model = create_pipeline(LGBMClassifier(monotone_constraints=[0] * 7 + [1], **LGBM))
    is_kept = (FRAME.region != "north").to_numpy()
    repaired = repair_model(
        model.fit(training, LABELS), FRAME[is_kept], LABELS[is_kept], {"debt": "down"}
    )
    assert repaired[-1].monotone_constraints == [0, 0, 1, 0, 0, 1]
    assert_directions(repaired, FRAME)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost", "histogram"])
def test_later_refits_keep_earlier_constraints(name):
    context = build_context(fit_model(name), FRAME, LABELS, threads=1)
    first = refit_with_constraints(context, {"income": "up"}, "tenure", 1)
    second = refit_with_constraints(first, {"debt": "down"})
    half = first.reference.take(slice(200)), first.target[:200]
    for model in (second.model.estimator, refit_model(second, *half)):
        assert_directions(model, FRAME)
        assert_ignored(model, FRAME, "tenure")
        assert measure_interactions(model, [["age"], ["region"]])[2] < 1e-4


def test_early_stopping_keeps_its_round_count():
    train, validation = (NUMERIC[:200], SCORE[:200]), (NUMERIC[200:], SCORE[200:])
    options = {"n_estimators": 300, "learning_rate": 0.6, "early_stopping_rounds": 2}
    model = XGBRegressor(**XGB | options).fit(*train, eval_set=[validation], verbose=False)
    repaired = repair_model(model, *train, EXPECT)
    assert repaired.get_booster().num_boosted_rounds() == model.best_iteration + 1 < 100
    model = LGBMRegressor(**LGBM | options).fit(*train, eval_set=[validation])
    assert repair_model(model, *train, EXPECT).n_iter_ == model.best_iteration_ < 100
    model = CatBoostRegressor(**CAT | {"iterations": 300, "learning_rate": 1}, od_wait=2)
    model.fit(*train, eval_set=validation)
    assert repair_model(model, *train, EXPECT).tree_count_ == model.tree_count_ < 100
    model = HistGradientBoostingRegressor(learning_rate=1, early_stopping=True, n_iter_no_change=2)
    assert repair_model(model.fit(*train), *train, EXPECT).n_iter_ == model.n_iter_ < 100


@requires("sklearn", "1.4")
def test_search_gives_its_best_estimator():
    search = GridSearchCV(DecisionTreeRegressor(), {"max_depth": [1, 5]}, cv=2).fit(NUMERIC, SCORE)
    repaired = repair_model(search, NUMERIC, SCORE, EXPECT)
    assert repaired.max_depth == search.best_params_["max_depth"] == 5
    assert_directions(repaired, NUMERIC)


def test_decreasing_target_transform_reverses_the_constraint():
    model = TransformedTargetRegressor(
        XGBRegressor(**XGB), func=np.negative, inverse_func=np.negative
    )
    repaired = repair_model(model.fit(NUMERIC, SCORE), NUMERIC, SCORE, EXPECT)
    assert repaired.regressor_.monotone_constraints == (0, -1, 1, 0)
    assert_directions(repaired, NUMERIC)


def test_linear_model_loses_a_coefficient_with_the_wrong_sign():
    model = LinearRegression().fit(NUMERIC.to_numpy(), SCORE)
    repaired = repair_model(model, NUMERIC.to_numpy(), SCORE, {1: "down", 2: "down"})
    expected = LinearRegression().fit(NUMERIC.drop(columns="income"), SCORE)
    np.testing.assert_allclose(repaired.coef_, np.insert(expected.coef_, 1, 0))


def test_ordered_category_is_constrained_where_it_is_split_as_a_number():
    frame = FRAME.assign(income=pd.cut(FRAME.income, 8, labels=list("hgfedcba")))
    repaired = repair_model(LGBMRegressor(**LGBM).fit(frame, SCORE), frame, SCORE, {"income": "up"})
    levels = [pd.Series(level, frame.index, frame.income.dtype) for level in "hgfedcba"]
    steps = np.diff([repaired.predict(frame.assign(income=level)) for level in levels], axis=0)
    assert steps.min() >= 0 < steps.max()
    with pytest.raises(RefitError, match="'income', which the XGBRegressor reads as categories"):
        repair_model(XGBRegressor(**XGB).fit(frame, SCORE), frame, SCORE, {"income": "up"})


def test_xgboost_booster_keeps_its_configuration():
    parameters = {"objective": "binary:logistic", "eta": 0.5, "max_depth": 3, "lambda": 3}
    parameters |= {"scale_pos_weight": 2, "subsample": 0.8, "seed": 5, "nthread": 1}
    matrix = xgboost.DMatrix(FRAME, LABELS, enable_categorical=True)
    booster = xgboost.train(parameters, matrix, 7)
    expected = xgboost.train(parameters | {"monotone_constraints": (0, 1, 0, -1, 0)}, matrix, 7)
    repaired = repair_model(booster, FRAME, LABELS, EXPECT)
    np.testing.assert_array_equal(repaired.predict(matrix), expected.predict(matrix))


def test_xgboost_booster_with_a_custom_objective_is_refused():
    def compute_gradients(scores, _):
        return np.tanh(scores - SCORE), np.ones(len(scores))

    booster = xgboost.train(
        {"nthread": 1}, xgboost.DMatrix(NUMERIC, SCORE), 2, obj=compute_gradients
    )
    with pytest.raises(RefitError, match="custom objective"):
        repair_model(booster, NUMERIC, SCORE, EXPECT)
    stated = {"objective": "reg:squarederror"}
    repaired = repair_model(booster, NUMERIC, SCORE, EXPECT, parameters=stated)
    assert repaired.num_boosted_rounds() == 2


@pytest.mark.parametrize(
    "loaded", [xgboost.Booster(), pytest.param(XGBClassifier(), marks=requires("xgboost", "2.0"))]
)
def test_xgboost_file_needs_its_hyperparameters(loaded, tmp_path):
    model = XGBClassifier(**XGB, scale_pos_weight=2).fit(FRAME, LABELS)
    model.save_model(tmp_path / "model.json")
    loaded.load_model(tmp_path / "model.json")
    with pytest.raises(RefitError, match=r"records neither its hyperparameters.*`parameters`"):
        repair_model(loaded, FRAME, LABELS, EXPECT)
    repaired = repair_model(
        loaded,
        FRAME,
        LABELS,
        EXPECT,
        parameters={"max_depth": 4, "max_bin": 32, "tree_method": "hist"},
    )
    booster = repaired.get_booster() if isinstance(repaired, XGBClassifier) else repaired
    expected = repair_model(model, FRAME, LABELS, EXPECT).predict_proba(FRAME)[:, 1]
    np.testing.assert_array_equal(booster.inplace_predict(FRAME), expected)


def test_lightgbm_and_catboost_files_refit_like_their_estimators(tmp_path):
    model = LGBMClassifier(**LGBM, learning_rate=0.3, colsample_bytree=0.8, reg_lambda=2)
    model = repair_model(model.fit(FRAME, LABELS), FRAME, LABELS, {"age": "up"})
    loaded = lightgbm.Booster(model_str=model.booster_.model_to_string())
    np.testing.assert_allclose(
        repair_model(loaded, FRAME, LABELS, EXPECT).predict(FRAME),
        predict_output(repair_model(model, FRAME, LABELS, EXPECT), FRAME),
    )
    model = repair_model(fit_model("catboost"), FRAME, LABELS, {"age": "up"}, "tenure")
    model.save_model(path := str(tmp_path / "model.cbm"))
    repaired = repair_model(CatBoost().load_model(path), FRAME, LABELS, EXPECT)
    np.testing.assert_allclose(
        repaired.predict(FRAME, "Probability"),
        repair_model(model, FRAME, LABELS, EXPECT).predict_proba(FRAME),
    )


def test_multiclass_model_can_drop_but_takes_no_direction():
    target = np.digitize(SCORE, [-1, 1])
    model = XGBClassifier(**XGB).fit(FRAME, target)
    assert_ignored(repair_model(model, FRAME, target, None, "age", 2), FRAME, "age")
    with pytest.raises(RefitError, match="3 classes or outputs"):
        repair_model(model, FRAME, target, EXPECT, output=2)


BINNED = make_pipeline(
    KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform"), DecisionTreeRegressor()
)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GradientBoostingRegressor(n_estimators=2), "has no monotone constraints"),
        (LGBMRegressor(linear_tree=True, **LGBM), "linear leaves"),
        (LGBMRegressor(objective="l1", **LGBM), "monotone_constraints"),
        (HistGradientBoostingRegressor(loss="absolute_error", **HIST), "still moves.*resets each"),
        (CatBoostRegressor(grow_policy="Depthwise", **CAT), "symmetric trees"),
        (BINNED, "both rises and falls"),
    ],
)
def test_unconstrainable_estimator_is_refused(model, message):
    with pytest.raises(RefitError, match=message):
        repair_model(model.fit(NUMERIC, SCORE), NUMERIC, SCORE, EXPECT)


def test_xgboost_gets_dense_inputs_so_that_zero_is_constrained():
    model = create_pipeline(XGBClassifier(**XGB), sparse_threshold=1).fit(FRAME, LABELS)
    assert hasattr(model[:-1].transform(FRAME), "toarray")
    assert isinstance(repair_model(model, FRAME, LABELS, EXPECT)[:-1].transform(FRAME), np.ndarray)


def test_repaired_explainer_keeps_its_settings_and_compares_with_the_original():
    model, holdout = fit_model("lightgbm"), (FRAME[300:], LABELS[300:])
    options = {"groups": {"person": ["age", "region"]}, "labels": {"debt": "Debt"}, "seed": 3}
    original = whyso.Explainer(model, FRAME[:300], LABELS[:300], holdout=holdout, **options)
    with pytest.raises(ValueError, match="Pass a constraint"):
        original.refit_with_constraints(drop=[])
    repaired = original.refit_with_constraints(expect={"Debt": "down"}, drop="person")
    assert original.model is model is not repaired.model
    values = repaired.shap(FRAME[:5])
    assert repaired.verify_monotonicity({"Debt": "down"})["debt"].label == "Debt"
    assert not values.to_frame()["person"].any()
    assert "100 holdout rows" in repr(whyso.compare(original, repaired, max_rows=20))


def test_truth_test_plants_no_effect_in_a_dropped_feature():
    explainer = whyso.Explainer(
        LGBMRegressor(**LGBM).fit(NUMERIC, SCORE), NUMERIC, SCORE, threads=1
    )
    planted = explainer.refit_with_constraints(drop="income").truth_test(repeats=1).planted
    assert planted.any(axis=(0, 1)).tolist() == [True, False, True, True]


def test_black_box_is_refused():
    with pytest.raises(RefitError, match="could prove nothing"):
        repair_model(KNeighborsClassifier().fit(NUMERIC, LABELS), NUMERIC, LABELS, None, "age")


@pytest.mark.parametrize(
    ("target", "constraints", "message"),
    [
        (None, (EXPECT,), "Pass `target`"),
        (LABELS + 1, (None, "age"), "`target` holds .* but the model has the classes"),
        (LABELS, (None, ["agee"]), "`drop` must name.*'age'"),
        (LABELS, (None, [*NUMBERS, "region"]), "no input"),
        (LABELS, (None, None, 0), "max_interaction_order"),
    ],
)
def test_invalid_arguments(target, constraints, message):
    with pytest.raises(ValueError, match=message):
        repair_model(fit_model("xgboost"), FRAME, target, *constraints)


@pytest.mark.parametrize("kind", ["stack", pytest.param("tuned", marks=requires("sklearn", "1.5"))])
def test_a_prefit_wrapper_is_refitted_in_folds(kind):
    member = LogisticRegression().fit(NUMERIC, LABELS)
    if kind == "stack":
        model = StackingClassifier([("linear", member)], cv="prefit")
    else:
        from sklearn.model_selection import TunedThresholdClassifierCV

        model = TunedThresholdClassifierCV(member, cv="prefit", refit=False, thresholds=5)
    repaired = repair_model(model.fit(NUMERIC, LABELS), NUMERIC, LABELS, EXPECT, ["age"])
    assert type(repaired) is type(model)
    assert_directions(repaired, NUMERIC)
    fitted = repaired.estimators_[0] if kind == "stack" else repaired.estimator_
    assert fitted.coef_[0, NUMBERS.index("age")] == 0


def test_an_aft_booster_is_refitted_on_its_censored_times():
    times, is_censored = np.exp(SCORE / 4), np.arange(len(SCORE)) % 3 == 0
    upper = np.where(is_censored, np.inf, times)
    matrix = xgboost.DMatrix(NUMERIC, label_lower_bound=times, label_upper_bound=upper)
    settings = {"objective": "survival:aft", "max_depth": 2, "aft_loss_distribution_scale": 0.7}
    model = xgboost.train(settings, matrix, 5)
    expected = xgboost.train({**settings, "monotone_constraints": (0, 1, -1, 0)}, matrix, 5)
    repaired = repair_model(model, NUMERIC, np.where(is_censored, -times, times), EXPECT)
    np.testing.assert_allclose(repaired.predict(matrix), expected.predict(matrix), 1e-5)
