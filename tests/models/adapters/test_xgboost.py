import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb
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
from library_versions import has_version, requires
from oracles import predict_from_spec
from scipy import sparse
from scipy.special import expit, softmax

from whyso import Explainer
from whyso.data.validation import align_rows, validate_table
from whyso.models.adapters import create_adapter
from whyso.models.adapters.xgboost.serialization import parse_ubjson, read_serialized_model
from whyso.models.adapters.xgboost.versions import CORRUPTS_LABELS
from whyso.models.representation import UnsupportedModelError

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*is deprecated")

X, SIGNAL = create_numeric_data()
Y = create_targets(SIGNAL)
FRAME, FRAME_Y = create_mixed_frame()
SMALL = {"n_estimators": 6, "max_depth": 4, "n_jobs": 1}
VECTOR = {"multi_strategy": "multi_output_tree"}
CONVERTS_VECTORS = requires("xgboost", "3.2")
DART = {"booster": "dart", "rate_drop": 0.5, "one_drop": 1}
EXPECTILES = requires("xgboost", "3.3")
STORED_LABELS = requires("xgboost", "3.1")


def fit_regressor(data=X, y=SIGNAL, **options):
    return xgb.XGBRegressor(**SMALL | options).fit(data, y)


def fit_categorical_regressor(data=FRAME, y=FRAME_Y, **options):
    return fit_regressor(data, y, enable_categorical=True, tree_method="hist", **options)


def assert_wrapper_matches(model, rows):
    predict = getattr(model, "predict_proba", model.predict)
    return assert_adapter_matches(
        model, rows, model.predict(rows, output_margin=True), predict(rows)
    )


def assert_matches_at_boundaries(model, data=X):
    return assert_wrapper_matches(
        model, create_boundary_rows(create_adapter(model).convert(), data)
    )


def compute_squared_error_gradients(y, raw):
    return raw - y, np.ones_like(raw)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("real", {}),
        ("real", {"base_score": 3.0}),
        ("real", {"objective": "reg:absoluteerror"}),
        ("real", {"objective": "reg:pseudohubererror"}),
        *(
            pytest.param(
                "real",
                {"objective": "reg:quantileerror", "quantile_alpha": a},
                marks=requires("xgboost", "2.0"),
            )
            for a in (0.2, [0.45, 0.5, 0.55])
        ),
        *(
            pytest.param(
                "real", {"objective": "reg:expectileerror", "expectile_alpha": a}, marks=EXPECTILES
            )
            for a in (0.3, [0.2, 0.5, 0.8])
        ),
        ("real", {"objective": compute_squared_error_gradients}),
        ("positive", {"objective": "reg:squaredlogerror"}),
        ("positive", {"objective": "count:poisson"}),
        ("positive", {"objective": "reg:gamma"}),
        ("positive", {"objective": "reg:tweedie"}),
        ("positive", {"objective": "survival:cox"}),
        ("share", {"objective": "reg:logistic"}),
        ("binary", {"objective": "binary:logistic"}),
        ("binary", {"objective": "binary:logitraw"}),
        ("real", DART),
        ("real", {"num_parallel_tree": 3, "subsample": 0.6}),
        ("real", {"tree_method": "exact"}),
        ("real", {"tree_method": "approx"}),
        (
            "real",
            {"tree_method": "hist", "grow_policy": "lossguide", "max_depth": 0, "max_leaves": 40},
        ),
        ("real", {"gamma": 1e9}),
        ("real", {"n_estimators": 0}),
        ("several", {}),
        pytest.param("several", VECTOR, marks=CONVERTS_VECTORS),
        pytest.param("several", VECTOR | {"gamma": 1e9}, marks=CONVERTS_VECTORS),
    ],
    ids=format_test_id,
)
def test_regressors_agree_on_and_beside_thresholds(target, options):
    assert_matches_at_boundaries(fit_regressor(y=Y[target], **options))


@pytest.mark.parametrize(
    ("target", "options", "classes"),
    [
        ("binary", {}, (0, 1)),
        ("binary", {"base_score": 0.01, "scale_pos_weight": 3}, (0, 1)),
        ("binary", {"objective": "binary:hinge"}, (0, 1)),
        ("binary", {"objective": "reg:logistic"}, (0, 1)),
        ("binary", {"objective": compute_squared_error_gradients}, (0, 1)),
        ("binary", {"objective": "multi:softprob", "num_class": 2}, (0, 1)),
        ("classes", {}, (0, 1, 2)),
        ("classes", {"objective": "multi:softmax"}, (0, 1, 2)),
        ("classes", {"num_parallel_tree": 2, "subsample": 0.6}, (0, 1, 2)),
        ("classes", DART, (0, 1, 2)),
        pytest.param("classes", VECTOR, (0, 1, 2), marks=CONVERTS_VECTORS),
        ("labels", {}, None),
        pytest.param("labels", VECTOR, None, marks=CONVERTS_VECTORS),
    ],
    ids=format_test_id,
)
def test_classifiers_agree_on_and_beside_thresholds(target, options, classes):
    model = xgb.XGBClassifier(**SMALL | options).fit(X, Y[target])
    assert_matches_at_boundaries(model)
    assert create_adapter(model).classes == classes
    assert create_adapter(model).has_probabilities


def test_a_logitraw_classifier_predicts_probabilities():
    model = xgb.XGBClassifier(**SMALL, objective="binary:logitraw").fit(X, Y["binary"])
    logits = model.predict(X, output_margin=True)
    assert_adapter_matches(model, X, logits, expand_binary(expit(logits)))


@pytest.mark.filterwarnings("ignore:.*XGBRF")
@pytest.mark.parametrize(
    ("kind", "target"), [(xgb.XGBRFRegressor, "real"), (xgb.XGBRFClassifier, "classes")]
)
def test_random_forests_agree(kind, target):
    assert_matches_at_boundaries(kind(**SMALL).fit(X, Y[target]))


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:map", "rank:pairwise"])
def test_rankers_agree(objective):
    model = xgb.XGBRanker(**SMALL, objective=objective)
    assert_matches_at_boundaries(model.fit(X, Y["binary"], qid=np.arange(len(X)) // 20))


@pytest.mark.parametrize(
    ("target", "options", "inverse_link"),
    [
        ("real", {}, lambda raw: raw),
        ("binary", {"objective": "binary:logistic"}, lambda raw: expand_binary(expit(raw))),
        ("binary", {"objective": "binary:logitraw"}, lambda raw: expand_binary(expit(raw))),
        ("classes", {"objective": "multi:softmax", "num_class": 3}, lambda raw: softmax(raw, 1)),
        ("labels", {"objective": "binary:logistic"}, expit),
        ("positive", {"objective": "survival:aft"}, np.exp),
    ],
)
def test_boosters_agree(target, options, inverse_link):
    bounds = {"label_lower_bound": Y["positive"], "label_upper_bound": Y["positive"]}
    booster = xgb.train(options | {"nthread": 1}, xgb.DMatrix(X, Y[target], **bounds), 4)
    raw = booster.predict(xgb.DMatrix(X), output_margin=True)
    assert_adapter_matches(booster, X, raw, inverse_link(raw))
    assert_adapter_matches(
        booster[1:3], X, booster[1:3].predict(xgb.DMatrix(X), output_margin=True)
    )


@pytest.mark.parametrize("options", [{}, DART, {"num_parallel_tree": 2}], ids=format_test_id)
def test_a_wrapper_stops_at_its_best_round_and_its_booster_does_not(options):
    model = xgb.XGBClassifier(n_estimators=30, early_stopping_rounds=3, n_jobs=1, **options)
    model.fit(X, Y["classes"], eval_set=[(X, np.roll(Y["classes"], 1))], verbose=False)
    stopped = assert_wrapper_matches(model, X)
    booster = model.get_booster()
    complete = assert_adapter_matches(
        booster, X, booster.predict(xgb.DMatrix(X), output_margin=True)
    )
    assert len(stopped.starts) < len(complete.starts)


def test_pruned_nodes_are_unreachable_leaves():
    model = fit_regressor(tree_method="exact", gamma=8, max_depth=6)
    saved = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]
    deleted = sum(int(tree["tree_param"]["num_deleted"]) for tree in saved["model"]["trees"])
    trees = assert_matches_at_boundaries(model)
    reached = 2 * (trees.left >= 0).sum() + len(trees.first_score)
    assert deleted > 0
    assert reached == len(trees.left) - deleted


@pytest.mark.parametrize("missing", [0.0, -1.0, 0.1])
def test_the_missing_value_counts_as_missing_beside_nan(missing):
    data = np.where(X == 1, missing, X)
    assert_matches_at_boundaries(fit_regressor(data, missing=missing), data)


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csr_array, sparse.csc_matrix])
def test_implicit_sparse_entries_are_missing_and_stored_zeros_are_not(container):
    data = sparse.csr_matrix(np.nan_to_num(X))
    model = fit_regressor(data)
    data.data[::5] = 0
    assert not np.allclose(model.predict(data), model.predict(data.toarray()))
    for variant in (model, model.get_booster()):
        assert_adapter_matches(variant, container(data), model.predict(data))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8, bool])
def test_arrays_of_any_dtype_agree(dtype):
    data = np.abs(np.nan_to_num(X) * 9).astype(dtype)
    assert_wrapper_matches(fit_regressor(data), data)


@pytest.mark.parametrize(
    "options", [{}, {"max_cat_to_onehot": 100}, DART, {"missing": 0}], ids=format_test_id
)
def test_categories_agree(options):
    trees = assert_wrapper_matches(fit_categorical_regressor(**options), FRAME)
    assert set(trees.column[trees.category_set >= 0]) == {1, 2, 3}


@CONVERTS_VECTORS
def test_categories_agree_under_vector_leaves():
    y = np.column_stack([FRAME_Y, -FRAME_Y])
    try:
        model = fit_categorical_regressor(y=y, **VECTOR)
    except xgb.core.XGBoostError:
        pytest.skip("this XGBoost cannot fit them")
    assert_wrapper_matches(model, FRAME)


@pytest.mark.parametrize(
    "change",
    [
        lambda X: change_levels(X, lambda levels: levels[::-1]),
        lambda X: change_levels(X, lambda levels: levels.insert(0, levels[0] * 3)),
        lambda X: X.astype({"home town": "string", "job": object}),
        lambda X: X.astype({"zone": object}),
        lambda X: X[X.columns[::-1]].assign(extra="text"),
        pa.Table.from_pandas,
    ],
    ids=["reversed", "unused level", "text", "objects", "column order", "arrow"],
)
@STORED_LABELS
def test_categories_are_matched_by_label(change):
    model = fit_categorical_regressor()
    assert_adapter_matches(model, change(FRAME), model.predict(FRAME), model.predict(FRAME))


@pytest.mark.parametrize("missing", [0, 2])
@STORED_LABELS
def test_a_missing_value_equal_to_a_category_code_agrees_for_any_level_order(missing):
    data = FRAME.assign(**{"net pay": FRAME["net pay"].mask(FRAME.index % 5 == 0, missing)})
    model = fit_categorical_regressor(data, missing=missing)
    expected = model.predict(data)
    for rows in (change_levels(data, lambda levels: levels[::-1]), data.astype({"job": object})):
        assert_adapter_matches(model, rows, expected, expected)


@STORED_LABELS
def test_polars_categories_are_matched_by_label():
    data = FRAME.drop(columns="zone")
    model = fit_categorical_regressor(data)
    assert_adapter_matches(model, pl.from_pandas(data), model.predict(data))


@STORED_LABELS
def test_a_row_with_other_category_codes_is_encoded_as_in_its_batch():
    model = fit_categorical_regressor()
    trees, expected = create_adapter(model).convert(), model.predict(FRAME)
    for i in range(12):
        row = FRAME[i : i + 1]
        row = row.assign(**{c: row[c].cat.remove_unused_categories() for c in row.columns[1:]})
        for table in (validate_table(row), align_rows(row, validate_table(FRAME))):
            assert predict_from_spec(trees, table)[0, 0] == pytest.approx(expected[i], abs=1e-5)


@STORED_LABELS
def test_an_unknown_label_format_falls_back_to_the_black_box(monkeypatch):
    model = fit_categorical_regressor()
    saved = model.get_booster().save_raw("ubj")
    renamed = saved.replace(b"values", b"VALUES").replace(b"utf8_bytes", b"UTF8_BYTES")
    monkeypatch.setattr(xgb.Booster, "save_raw", lambda *_: renamed)
    result = Explainer(model, FRAME[:20]).shap(FRAME[:3])
    assert "unknown way" in result.note
    np.testing.assert_allclose(result.prediction, model.predict(FRAME[:3]), atol=1e-5)


@STORED_LABELS
def test_an_unseen_label_is_refused_by_name():
    adapter = create_adapter(fit_categorical_regressor())
    rows = align_rows(FRAME[:2].assign(**{"home town": ["Oslo", "Lima"]}), validate_table(FRAME))
    for call in (adapter.predict_raw, lambda table: predict_from_spec(adapter.convert(), table)):
        with pytest.raises(ValueError, match="'home town' holds 'Lima'"):
            call(rows)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("job", 3, "fitted on categories"),
        ("net pay", "1.5", "as numbers"),
        ("net pay", pd.Timestamp("2020-01-01"), "as numbers"),
    ],
)
@STORED_LABELS
def test_a_column_of_the_wrong_kind_is_refused_by_name(column, value, message):
    rows = FRAME.assign(**{column: pd.array([value] * len(FRAME))})
    with pytest.raises(ValueError, match=f"'{column}'.*{message}"):
        predict_from_spec(
            create_adapter(fit_categorical_regressor()).convert(), validate_table(rows)
        )


@STORED_LABELS
def test_labels_outside_ascii_agree_or_are_refused():
    data, y = create_mixed_frame(towns=("Genève", "Bern", "東京", "Zürich"))
    model = fit_categorical_regressor(data, y)
    trees = assert_wrapper_matches(model, data)
    reordered = change_levels(data, lambda levels: levels[::-1])
    conformed = align_rows(reordered, validate_table(data))
    np.testing.assert_allclose(
        predict_from_spec(trees, conformed)[:, 0], model.predict(data), atol=1e-5
    )
    if CORRUPTS_LABELS:
        with pytest.raises(ValueError, match="'home town' has labels outside ASCII"):
            predict_from_spec(trees, validate_table(reordered))
    else:
        assert_adapter_matches(model, reordered, model.predict(data))


@STORED_LABELS
def test_labels_that_xgboost_corrupts_keep_its_native_predictions():
    data, y = create_mixed_frame(towns=("日", "本", "月", "木"))
    model = fit_categorical_regressor(data, y)
    adapter = create_adapter(model)
    np.testing.assert_array_equal(adapter.predict_raw(validate_table(data)), model.predict(data))
    if CORRUPTS_LABELS:
        with pytest.raises(UnsupportedModelError, match="outside ASCII"):
            adapter.convert()
    else:
        assert_wrapper_matches(model, data)


@requires("xgboost", "3.4")
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_unsigned_labels_agree(dtype):
    labels = np.iinfo(dtype).max - np.arange(4, dtype=dtype)
    data = FRAME.assign(zone=FRAME["zone"].cat.rename_categories(labels))
    assert_wrapper_matches(fit_categorical_regressor(data), data)


def test_rows_are_matched_to_the_reference_by_label():
    """Before 3.1 the model stores no labels, and the reference supplies their codes."""
    model = fit_categorical_regressor()
    explainer = Explainer(model, FRAME)
    for rows in (change_levels(FRAME, lambda levels: levels[::-1]), FRAME.astype({"job": object})):
        result = explainer.shap(rows[:20])
        assert result.route == "trees"
        np.testing.assert_allclose(result.prediction, model.predict(FRAME[:20]), atol=1e-5)


def test_arrays_are_read_as_category_codes():
    codes = np.column_stack([FRAME["net pay"], *(FRAME[c].cat.codes for c in FRAME.columns[1:])])
    codes[codes == -1] = np.nan
    assert_matches_at_boundaries(fit_categorical_regressor(), codes)
    unlabelled = fit_categorical_regressor(codes, feature_types=["q", "c", "c", "c"])
    assert_matches_at_boundaries(unlabelled, codes)
    assert_wrapper_matches(unlabelled, FRAME)


def test_nullable_and_boolean_columns_agree():
    data = pd.DataFrame(X, columns=["größe", "b", "c", "d"]).astype({"b": "Int64", "c": "Float64"})
    data["d"] = (data["d"] > 0).astype("boolean").mask(data["b"] == 2)
    data["e"] = SIGNAL > 1
    model = fit_regressor(data)
    for rows in (data, pl.from_pandas(data), pa.Table.from_pandas(data)):
        assert_adapter_matches(model, rows, model.predict(data))


@pytest.mark.parametrize(
    "names",
    [list("abcd"), [3, 2, 1, 0], pd.MultiIndex.from_product([["a", "b"], [1, 2]])],
    ids=format_test_id,
)
def test_frames_and_arrays_are_interchangeable(names):
    frame = pd.DataFrame(X, columns=names)
    expected = fit_regressor().predict(X)
    assert_adapter_matches(fit_regressor(), frame, expected)
    assert_adapter_matches(fit_regressor(frame), X, expected)
    assert_adapter_matches(fit_regressor(frame).get_booster(), frame.iloc[:, ::-1], expected)
    with pytest.raises(ValueError, match="lacks 1 of the columns"):
        select_inputs(create_adapter(fit_regressor(frame)), frame.iloc[:, 1:])


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_saved_models_agree(tmp_path, suffix):
    path = tmp_path / f"model.{suffix}"
    model = xgb.XGBClassifier(**SMALL, enable_categorical=True, tree_method="hist").fit(
        FRAME, FRAME_Y > 0
    )
    model.save_model(path)
    wrapper = xgb.XGBClassifier()
    wrapper.load_model(path)
    raw, response = model.predict(FRAME, output_margin=True), model.predict_proba(FRAME)
    rows = (
        change_levels(FRAME, lambda levels: levels[::-1])
        if has_version("xgboost", "3.1")
        else FRAME
    )
    for loaded in (wrapper, xgb.Booster(model_file=path)):
        assert_adapter_matches(loaded, rows, raw, response)


@pytest.mark.parametrize(
    ("kind", "target"),
    [(xgb.XGBRegressor, "several"), (xgb.XGBClassifier, "binary"), (xgb.XGBClassifier, "classes")],
)
def test_linear_boosters_agree(kind, target):
    model = kind(booster="gblinear", n_estimators=5, n_jobs=1).fit(X, Y[target])
    expected = model.predict(X, output_margin=True)
    for variant in (model, model.get_booster()):
        adapter = create_adapter(variant)
        spec = adapter.convert()
        assert spec.missing_is_zero
        actual = np.nan_to_num(X) @ spec.coefficients + spec.intercept
        np.testing.assert_allclose(actual.reshape(expected.shape), expected, atol=1e-5)
        np.testing.assert_array_equal(adapter.predict_raw(validate_table(X)), expected)


def test_a_linear_booster_with_a_missing_value_code_is_not_converted():
    model = xgb.XGBRegressor(booster="gblinear", n_estimators=2, missing=-1).fit(X, SIGNAL)
    with pytest.raises(UnsupportedModelError, match="-1 as missing"):
        create_adapter(model).convert()


@CONVERTS_VECTORS
def test_a_mix_of_vector_and_scalar_leaves_is_not_converted():
    model = xgb.XGBRegressor(**SMALL, multi_strategy="one_output_per_tree")
    model.fit(X, Y["several"], xgb_model=fit_regressor(y=Y["several"], **VECTOR))
    with pytest.raises(UnsupportedModelError, match="mixes trees"):
        create_adapter(model).convert()


def test_a_subclass_that_overrides_predict_is_called_and_not_converted():
    class Doubled(xgb.XGBRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    model = Doubled(**SMALL).fit(X, SIGNAL)
    np.testing.assert_array_equal(
        create_adapter(model).predict_raw(validate_table(X)), model.predict(X)
    )
    with pytest.raises(UnsupportedModelError):
        create_adapter(model).convert()


@pytest.mark.parametrize("kind", [xgb.XGBClassifier, xgb.Booster])
def test_an_unfitted_model_is_refused(kind):
    with pytest.raises(ValueError, match="is not fitted"):
        create_adapter(kind())


def test_ubjson_parses_to_the_json_export():
    def assert_same(actual, expected):
        if isinstance(expected, dict):
            assert list(actual) == list(expected)
            actual, expected = list(actual.values()), list(expected.values())
        if isinstance(expected, list):
            for pair in zip(actual, expected, strict=True):
                assert_same(*pair)
        else:
            np.testing.assert_equal(
                actual, np.float32(expected) if isinstance(expected, float) else expected
            )

    booster = fit_categorical_regressor(
        FRAME.rename(columns={"job": "métier"}), **DART
    ).get_booster()
    assert_same(parse_ubjson(bytes(booster.save_raw("ubj"))), json.loads(booster.save_raw("json")))


@pytest.mark.parametrize("rounds", [0, 1, 5])
def test_fields_read_for_all_trees_equal_those_parsed_tree_by_tree(rounds):
    # Names that contain keys and array headers must not be mistaken for them.
    rows = FRAME.rename(columns={"job": "trees", "zone": "$left_children"})
    matrix = xgb.DMatrix(rows, np.arange(len(rows)) % 7, enable_categorical=True)
    data = bytes(xgb.train({"nthread": 1, "tree_method": "hist"}, matrix, rounds).save_raw("ubj"))
    (learner, serialized), complete = read_serialized_model(data), parse_ubjson(data)["learner"]
    trees = complete["gradient_booster"]["model"]["trees"]
    assert learner["objective"] == complete["objective"]
    for name in ("left_children", "base_weights", "categories", "categories_nodes", "default_left"):
        values, lengths = serialized.read_field(name, 3, np.float64)
        assert lengths.tolist() == [len(tree[name]) for tree in trees[:3]]
        assert values.tolist() == [value for tree in trees[:3] for value in tree[name].tolist()]
