import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from booster_cases import (
    assert_adapter_matches,
    change_levels,
    create_boundary_rows,
    create_mixed_frame,
    create_numeric_data,
    create_targets,
    expand_binary,
    format_test_id,
    select_inputs,
)
from oracles import predict_from_spec
from scipy import sparse

from whyso.data.validation import align_rows, validate_table
from whyso.models.adapters import create_adapter
from whyso.models.representation import UnsupportedModelError

X, SIGNAL = create_numeric_data()
Y = create_targets(SIGNAL)
FRAME, FRAME_Y = create_mixed_frame(towns=("Genève", "Bern", "東京", "Zürich"))
QUIET = {"verbose": -1, "n_jobs": 1, "min_child_samples": 4, "min_data_per_group": 4}
SMALL = QUIET | {"n_estimators": 6, "num_leaves": 12, "cat_smooth": 1, "learning_rate": 0.3}
FOREST = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}


def fit_regressor(data=X, y=SIGNAL, **options):
    return lgb.LGBMRegressor(**SMALL | options).fit(data, y)


def assert_wrapper_matches(model, rows):
    predict = getattr(model, "predict_proba", model.predict)
    rounds = model.n_estimators if model.boosting_type == "rf" else 1
    return assert_adapter_matches(
        model, rows, model.predict(rows, raw_score=True) / rounds, predict(rows)
    )


def assert_matches_at_boundaries(model, data=X):
    rows = create_boundary_rows(create_adapter(model).convert(), data)
    with np.errstate(over="ignore"):
        assert_wrapper_matches(model, rows.astype(np.float32))
    assert_wrapper_matches(model, sparse.csr_matrix(rows))
    return assert_wrapper_matches(model, rows)


def compute_squared_error_gradients(y, raw):
    return raw - (y if raw.ndim == 1 else np.eye(raw.shape[1])[y.astype(int)]), np.ones_like(raw)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        *(
            (target, {"objective": objective, "reg_sqrt": sqrt})
            for target, objectives in {
                "real": ["regression", "regression_l1", "huber", "fair", "quantile", "mape"],
                "positive": ["poisson", "gamma", "tweedie"],
            }.items()
            for objective in objectives
            for sqrt in (False, True)
        ),
        ("share", {"objective": "cross_entropy"}),
        ("share", {"objective": "cross_entropy_lambda"}),
        ("binary", {"objective": "binary"}),
        ("real", {"objective": compute_squared_error_gradients}),
        ("real", {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0}),
        ("real", {"data_sample_strategy": "goss"}),
        ("real", FOREST),
        ("positive", FOREST | {"objective": "poisson"}),
        ("real", {"zero_as_missing": True}),
        ("real", {"use_missing": False}),
        ("real", {"boost_from_average": False}),
        ("real", {"min_split_gain": 1e9}),
    ],
    ids=format_test_id,
)
def test_regressors_agree_on_and_beside_thresholds(target, options):
    assert_matches_at_boundaries(fit_regressor(y=Y[target], **options))


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("binary", {}),
        ("binary", {"sigmoid": 2.5}),
        ("binary", {"objective": "cross_entropy"}),
        ("binary", FOREST),
        ("classes", {}),
        ("classes", {"objective": "multiclassova"}),
        ("classes", {"objective": "multiclassova", "sigmoid": 0.4}),
        ("classes", FOREST),
    ],
    ids=format_test_id,
)
def test_classifiers_agree_on_and_beside_thresholds(target, options):
    labels = np.array(["low", "mid", "top"])[Y[target]]
    model = lgb.LGBMClassifier(**SMALL | options).fit(X, labels)
    assert_matches_at_boundaries(model)
    assert create_adapter(model).classes == tuple(np.unique(labels))
    assert create_adapter(model).has_probabilities


@pytest.mark.parametrize("target", ["binary", "classes"])
def test_a_classifier_with_a_custom_objective_has_no_probabilities(target):
    model = lgb.LGBMClassifier(**SMALL, objective=compute_squared_error_gradients).fit(X, Y[target])
    raw = model.predict(X, raw_score=True)
    assert_adapter_matches(
        model, X, raw, np.column_stack([-raw, raw]) if target == "binary" else raw
    )
    assert not create_adapter(model).has_probabilities


@pytest.mark.parametrize("objective", ["lambdarank", "rank_xendcg"])
def test_rankers_agree(objective):
    model = lgb.LGBMRanker(**SMALL, objective=objective)
    assert_matches_at_boundaries(model.fit(X, Y["classes"], group=[20] * (len(X) // 20)))


@pytest.mark.parametrize(
    ("target", "options", "classes"),
    [
        ("real", {}, None),
        ("binary", {"objective": "binary"}, (0, 1)),
        ("classes", {"objective": "multiclass", "num_class": 3}, (0, 1, 2)),
    ],
)
def test_boosters_agree(target, options, classes):
    booster = lgb.train(QUIET | options, lgb.Dataset(X, Y[target]), 4)
    response = expand_binary(booster.predict(X)) if target == "binary" else booster.predict(X)
    assert_adapter_matches(booster, X, booster.predict(X, raw_score=True), response)
    assert create_adapter(booster).classes == classes


def test_a_booster_stops_at_its_best_round():
    data = lgb.Dataset(X, SIGNAL)
    booster = lgb.train(
        QUIET,
        data,
        30,
        valid_sets=[lgb.Dataset(X, SIGNAL / 3, reference=data)],
        callbacks=[lgb.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    trees = assert_adapter_matches(booster, X, booster.predict(X))
    assert len(trees.first_score) == booster.best_iteration < booster.num_trees()


def test_single_leaf_trees_among_full_trees_agree():
    rare = np.where(np.arange(len(X)) == 0, 2, Y["binary"])
    model = lgb.LGBMClassifier(**SMALL, min_child_weight=3).fit(X, rare)
    sizes = np.diff(assert_matches_at_boundaries(model).starts)
    assert sizes.min() == 1 < sizes.max()


def test_continued_training_may_encode_one_column_in_two_modes():
    first = fit_regressor(zero_as_missing=True, n_estimators=2)
    model = lgb.LGBMRegressor(**SMALL).fit(X, SIGNAL, init_model=first)
    trees = assert_matches_at_boundaries(model)
    assert len(set(trees.inputs)) < len(trees.inputs)


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csr_array, sparse.csc_matrix])
def test_implicit_sparse_entries_are_zero(container):
    model = fit_regressor(sparse.csr_matrix(X))
    assert_adapter_matches(model, container(X), model.predict(X))


def test_integers_are_rounded_to_single_precision_in_arrays_but_not_in_frames():
    data = 2**25 + np.arange(len(X)).reshape(-1, 1) % 40
    model = fit_regressor(data.astype(float), data[:, 0] % 7)
    frame = pd.DataFrame(data)
    assert not np.allclose(model.predict(data), model.predict(frame))
    assert_wrapper_matches(model, data)
    assert_wrapper_matches(model, frame)


@pytest.mark.parametrize("options", [{}, {"max_cat_to_onehot": 99}, {"zero_as_missing": True}])
def test_categories_agree(options):
    trees = assert_wrapper_matches(fit_regressor(FRAME, FRAME_Y, n_estimators=12, **options), FRAME)
    assert set(trees.inputs[trees.column[trees.category_set >= 0]]) == {1, 2, 3}


@pytest.mark.parametrize(
    "change",
    [
        lambda X: change_levels(X, lambda levels: levels[::-1]),
        lambda X: change_levels(X, lambda levels: levels.insert(0, levels[0] * 3)),
        lambda X: X.astype({"home town": "string", "job": object}),
        lambda X: X.astype({"home town": "string", "net pay": object}),
        lambda X: X[X.columns[::-1]].assign(extra="text"),
        lambda X: X.rename(columns={"net pay": "net_pay"}),
        pa.Table.from_pandas,
    ],
    ids=["reversed", "unused level", "text", "objects", "column order", "stored name", "arrow"],
)
def test_categories_are_matched_by_label(change):
    model = fit_regressor(FRAME, FRAME_Y)
    assert_adapter_matches(model, change(FRAME), model.predict(FRAME), model.predict(FRAME))


def test_polars_categories_are_matched_by_label():
    data = FRAME.drop(columns="zone")
    model = fit_regressor(data, FRAME_Y)
    assert_adapter_matches(model, pl.from_pandas(data), model.predict(data))


def test_a_row_with_other_category_codes_is_encoded_as_in_its_batch():
    model = fit_regressor(FRAME, FRAME_Y)
    trees, expected = create_adapter(model).convert(), model.predict(FRAME)
    for i in range(12):
        row = FRAME[i : i + 1]
        row = row.assign(**{c: row[c].cat.remove_unused_categories() for c in row.columns[1:]})
        for table in (validate_table(row), align_rows(row, validate_table(FRAME))):
            assert predict_from_spec(trees, table)[0, 0] == pytest.approx(expected[i])


@pytest.mark.parametrize("ordered", [False, True])
def test_unseen_labels_agree(ordered):
    data = FRAME.astype({"job": pd.CategoricalDtype(FRAME["job"].cat.categories, ordered)})
    rows = data.assign(job=data["job"].cat.rename_categories(lambda name: name.replace("1", "i")))
    assert_wrapper_matches(fit_regressor(data, FRAME_Y), rows)


def test_ordered_categories_and_declared_integers_are_matched_by_label():
    data = FRAME.assign(job=FRAME["job"].cat.codes.astype(int) * 1000)
    data["home town"] = data["home town"].cat.as_ordered()
    model = lgb.LGBMRegressor(**SMALL).fit(data, FRAME_Y, categorical_feature=["job", "zone"])
    assert_adapter_matches(
        model, change_levels(data, lambda levels: levels[::-1]), model.predict(data)
    )


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_arrays_are_read_as_category_codes():
    codes = np.column_stack([FRAME["net pay"], *(FRAME[c].cat.codes for c in FRAME.columns[1:])])
    codes[codes == -1] = np.nan
    assert_matches_at_boundaries(fit_regressor(FRAME, FRAME_Y), codes)
    unlabelled = lgb.LGBMRegressor(**SMALL).fit(codes, FRAME_Y, categorical_feature=[1, 2, 3])
    assert_matches_at_boundaries(unlabelled, codes)
    assert_wrapper_matches(unlabelled, FRAME)


def test_a_category_column_given_as_numbers_is_refused():
    adapter = create_adapter(fit_regressor(FRAME, FRAME_Y))
    rows = validate_table(FRAME.astype({"zone": float}))
    for call in (adapter.predict_raw, lambda table: predict_from_spec(adapter.convert(), table)):
        with pytest.raises(ValueError, match=r"3 columns of categories.*'home town', 'job'"):
            call(rows)


def test_a_numeric_column_given_as_categories_is_refused_by_name():
    data = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match=r"'b' holds category.*as numbers"):
        predict_from_spec(
            create_adapter(fit_regressor(data)).convert(),
            validate_table(data.astype({"b": "category"})),
        )


def test_nullable_and_boolean_columns_agree():
    data = pd.DataFrame(X, columns=["größe", "b", "c", "d"]).astype({"b": "Int64", "c": "Float64"})
    data["d"] = (data["d"] > 0).astype("boolean").mask(data["b"] == 2)
    data["e"] = SIGNAL > 1
    for fitted_on in (data, pl.from_pandas(data)):
        model = fit_regressor(fitted_on)
        for rows in (data, pl.from_pandas(data), pa.Table.from_pandas(data)):
            assert_adapter_matches(model, rows, model.predict(fitted_on))


@pytest.mark.parametrize(
    "names", [["a b", "c=d", "e\tf", "Tree"], [3, 2, 1, 0]], ids=format_test_id
)
def test_frames_and_arrays_are_interchangeable(names):
    frame = pd.DataFrame(X, columns=names)
    expected = fit_regressor().predict(X)
    assert_adapter_matches(fit_regressor(), frame, expected)
    assert_adapter_matches(fit_regressor(frame), X, expected)
    assert_adapter_matches(fit_regressor(frame).booster_, frame.iloc[:, ::-1], expected)
    with pytest.raises(ValueError, match="lacks 1 of the columns"):
        select_inputs(create_adapter(fit_regressor(frame)), frame.iloc[:, 1:])


def test_two_columns_with_one_stored_name_are_refused():
    with pytest.raises(ValueError, match="'net pay' and 'net_pay'"):
        select_inputs(create_adapter(fit_regressor(FRAME, FRAME_Y)), FRAME.assign(net_pay=0))


def test_a_saved_model_agrees(tmp_path):
    model = lgb.LGBMClassifier(**SMALL, sigmoid=2).fit(FRAME, FRAME_Y > 0)
    model.booster_.save_model(tmp_path / "model.txt")
    assert_adapter_matches(
        lgb.Booster(model_file=tmp_path / "model.txt"),
        change_levels(FRAME, lambda levels: levels[::-1]),
        model.predict(FRAME, raw_score=True),
        model.predict_proba(FRAME),
    )


def test_a_model_that_stops_predicting_early_is_called_and_not_converted():
    options = {"pred_early_stop": True, "pred_early_stop_freq": 1, "pred_early_stop_margin": 1}
    model = lgb.LGBMClassifier(**SMALL | options).fit(X, Y["binary"])
    adapter = create_adapter(model)
    np.testing.assert_array_equal(
        adapter.predict_response(validate_table(X)), model.predict_proba(X)
    )
    with pytest.raises(UnsupportedModelError, match="own"):
        adapter.convert()


def test_an_unfitted_model_is_refused():
    with pytest.raises(ValueError, match="is not fitted"):
        create_adapter(lgb.LGBMRegressor())
