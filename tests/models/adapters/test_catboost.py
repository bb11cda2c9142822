import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import (
    CatBoost,
    CatBoostClassifier,
    CatBoostError,
    CatBoostRanker,
    CatBoostRegressor,
    Pool,
    sum_models,
)
from library_versions import has_version
from oracles import enumerate_shapley_values, predict_from_spec
from scipy import sparse

from whyso import Explainer
from whyso.data.validation import validate_table
from whyso.models.adapters import create_adapter
from whyso.models.adapters.catboost.ctr import read_ctr_tables
from whyso.models.adapters.catboost.input import hash_strings
from whyso.models.adapters.catboost.labels import recover_hashes
from whyso.models.adapters.catboost.serialization import SerializedModel, serialize_model
from whyso.models.representation import UnsupportedModelError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 5))
Y = X[:, 0] * X[:, 1] * X[:, 2] + X[:, 3] + 0.3 * RNG.normal(size=len(X))
X_WITH_NAN = np.where(RNG.random(X.shape) < 0.15, np.nan, X)
CLASSES = np.digitize(Y, [-1, 1])
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
POLICIES = ["SymmetricTree", "Depthwise", "Lossguide"]
CATEGORIES = ["város", "grade", "flag", "shape"]


def create_model(kind=CatBoostRegressor, **options):
    options = {"iterations": 8, "depth": 4, "learning_rate": 0.4, **QUIET, **options}
    return CatBoost(options) if kind is CatBoost else kind(**options)


def assert_adapter_matches(model, rows, response=None):
    adapter, table = create_adapter(model), validate_table(rows)
    spec, link = pickle.loads(pickle.dumps((adapter.convert(), adapter.link)))
    scores = predict_from_spec(spec, table)
    if response is None:
        response = getattr(model, "predict_proba", model.predict)(rows)
    response = response.reshape(len(table), -1)
    np.testing.assert_allclose(scores, adapter.predict_raw(table).reshape(scores.shape), atol=1e-12)
    np.testing.assert_allclose(link.inverse_link(scores), response, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(adapter.predict_response(table).reshape(response.shape), response)
    return spec


def create_boundary_rows(model):
    """Return rows with one value on a border, or one float32 or float64 ulp from it."""
    splits = [(j, border) for j, borders in model.get_borders().items() for border in borders]
    columns, borders = map(np.array, zip(*splits, strict=True))
    blocks = [X, np.where(np.abs(X) > 1.5, X * np.inf, X)]
    for dtype in (np.float32, np.float64):
        on = borders.astype(dtype)
        for values in (on, np.nextafter(on, dtype(-np.inf)), np.nextafter(on, dtype(np.inf))):
            block = X[np.arange(len(splits)) % len(X)]
            block[np.arange(len(splits)), columns] = values
            blocks.append(block)
    return np.vstack(blocks)


@pytest.mark.parametrize(
    ("kind", "loss", "target"),
    [
        (CatBoostRegressor, "RMSE", Y),
        (CatBoostRegressor, "Quantile:alpha=0.8", Y),
        (CatBoostRegressor, "MultiQuantile:alpha=0.2,0.8", Y),
        (CatBoostRegressor, "MultiRMSE", np.c_[Y, X[:, 0] + 3]),
        (CatBoostRegressor, "RMSEWithUncertainty", Y),
        (CatBoostRegressor, "Poisson", np.exp(Y / 3)),
        (CatBoostRegressor, "Tweedie:variance_power=1.5", np.exp(Y / 3)),
        (CatBoostRegressor, "LogLinQuantile", np.exp(Y / 3)),
        (CatBoostRegressor, "Cox", Y),
        (CatBoostClassifier, "Logloss", np.where(Y > 0, "yes", "no")),
        (CatBoostClassifier, "CrossEntropy", 1 / (1 + np.exp(Y))),
        (CatBoostClassifier, "MultiClass", CLASSES * 10),
        (CatBoostClassifier, "MultiClass", Y > 0),
        (CatBoostClassifier, "MultiClassOneVsAll", CLASSES),
        (CatBoostClassifier, "MultiLogloss", np.c_[Y > 0, X[:, 0] > 0] * 1),
        (CatBoost, "RMSE", Y),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_converted_trees_predict_like_the_model_on_and_beside_borders(kind, loss, target):
    model = create_model(kind, loss_function=loss).fit(X, target)
    assert_adapter_matches(model, create_boundary_rows(model))


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
@pytest.mark.filterwarnings("ignore:overflow encountered in nextafter")
def test_missing_values_follow_nan_mode_only_in_columns_that_had_some(policy, nan_mode):
    model = create_model(CatBoostClassifier, grow_policy=policy, nan_mode=nan_mode, depth=6)
    model.fit(np.c_[X_WITH_NAN[:, :2], X[:, 2:]], CLASSES)
    assert_adapter_matches(model, np.vstack([X_WITH_NAN, create_boundary_rows(model)]))


@pytest.mark.parametrize("policy", POLICIES)
def test_cover_is_the_training_weight_that_reaches_a_node(policy):
    weights = np.arange(len(X)) % 3 + 0.5
    model = create_model(grow_policy=policy, iterations=1).fit(X, Y, sample_weight=weights)
    spec, reached = create_adapter(model).convert(), {0: np.ones(len(X), bool)}
    for node in np.flatnonzero(spec.left >= 0):
        left = X[:, spec.column[node]].astype(np.float32) <= spec.threshold[node]
        reached[spec.left[node]] = reached[node] & left
        reached[spec.right[node]] = reached[node] & ~left
    np.testing.assert_allclose(spec.cover, [weights @ reached[n] for n in range(len(reached))])


def test_a_ranker_predicts_its_scores():
    model = create_model(CatBoostRanker).fit(X, CLASSES, group_id=np.arange(len(X)) // 10)
    assert_adapter_matches(model, X)


@pytest.mark.parametrize(
    ("loss", "target", "kind"),
    [
        ("Logloss", Y > 0, "Probability"),
        ("MultiClass", CLASSES, "Probability"),
        ("MultiLogloss", np.c_[Y > 0, X[:, 0] > 0] * 1, "Probability"),
        ("Poisson", np.exp(Y / 3), "Exponent"),
    ],
)
def test_the_general_class_has_the_response_of_its_loss(loss, target, kind):
    model = create_model(CatBoost, loss_function=loss).fit(X, target)
    assert_adapter_matches(model, X, model.predict(X, prediction_type=kind))


def test_classes_without_training_rows_are_omitted():
    model = create_model(CatBoostClassifier, class_names=[2, 7, 0, 1]).fit(X, CLASSES)
    assert create_adapter(model).classes == (2, 0, 1)
    assert_adapter_matches(model, X, model.predict_proba(X)[:, [0, 2, 3]])


def test_rescaled_shrunk_summed_and_reloaded_models_are_converted(tmp_path):
    model = create_model().fit(X, Y)
    model.set_scale_and_bias(-2.5, 7.0)
    assert_adapter_matches(model, X)
    model.shrink(5, 2)
    assert_adapter_matches(model, X)
    total = sum_models(
        [create_model(depth=2).fit(X, Y), create_model(depth=5).fit(X, -Y)], [0.3, 2.0]
    )
    assert_adapter_matches(total, X)
    total.save_model(str(tmp_path / "model"))
    loaded = CatBoostRegressor().load_model(str(tmp_path / "model"))
    assert_adapter_matches(loaded, X)
    assert list(create_adapter(loaded).locate_inputs(validate_table(X))) == [0, 1, 2, 3, 4]


def test_trees_without_splits_and_ignored_columns_are_converted():
    assert_adapter_matches(create_model(depth=0).fit(X, Y), X)
    assert_adapter_matches(create_model(ignored_features=[0, 4]).fit(X, Y), X)


def test_implicit_sparse_entries_are_zero():
    rows = sparse.csr_matrix(np.where(np.abs(X) < 0.6, 0, X))
    assert_adapter_matches(create_model().fit(rows, Y), rows)


@pytest.mark.parametrize("names", [list("abcde"), [0, 1, 2, 3, 4], [9, 8, 7, 6, 5]])
def test_columns_are_matched_by_name(names):
    frame = pd.DataFrame(X, columns=names)
    adapter = create_adapter(create_model().fit(frame, Y))
    assert list(adapter.locate_inputs(validate_table(frame[names[::-1]].assign(extra=1)))) == [
        4,
        3,
        2,
        1,
        0,
    ]


def test_a_model_fitted_without_names_takes_columns_by_position():
    frame = pd.DataFrame(X, columns=[4, 3, 2, 1, 0])
    assert list(create_adapter(create_model().fit(X, Y)).locate_inputs(validate_table(frame))) == [
        0,
        1,
        2,
        3,
        4,
    ]


def create_mixed_frame(seed=1, count=500):
    rng = np.random.default_rng(seed)
    town = rng.integers(0, 45, count)
    frame = pd.DataFrame(
        {
            "x": np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count)),
            "város": pd.Categorical([f"városka {k}" for k in town]),
            "size": pd.array(rng.choice([1, 2, 5, None], count), dtype="Int64"),
            "grade": rng.choice([30, -2, 7, 2**62 + 1], count),
            "flag": rng.random(count) < 0.5,
            "shape": rng.choice(["", 'a "b"\n', "円"], count),
        }
    )
    odd = (frame.grade > 7) ^ (frame["shape"] == "円")
    y = odd * (1 + 2 * (frame.flag ^ (frame.x > 0))) + np.sin(town) + frame["size"].isna()
    if not has_version("catboost", "1.2.10"):  # older releases may refuse pd.NA
        frame["size"] = frame["size"].astype(float)
    return frame, y.to_numpy()


FRAME, FRAME_Y = create_mixed_frame()


def fit_mixed_model(kind=CatBoostRegressor, target=FRAME_Y, **options):
    options = {"iterations": 25, "depth": 5, "max_ctr_complexity": 4, **options}
    return create_model(kind, cat_features=CATEGORIES, **options).fit(FRAME, target)


def create_rows_with_unseen_labels():
    rows = create_mixed_frame(seed=2)[0]
    rows["város"] = rows["város"].cat.rename_categories({"városka 3": "未知"})
    rows.loc[::9, "grade"] = 2**62
    rows.loc[::11, "shape"] = "x" * 100
    return rows


@pytest.mark.parametrize(
    "options",
    [
        {"one_hot_max_size": 255},
        {"max_ctr_complexity": 1},
        {"nan_mode": "Max"},
        {"grow_policy": "Depthwise"},
        {"grow_policy": "Lossguide", "one_hot_max_size": 4},
        {"kind": CatBoostClassifier, "target": FRAME_Y > 1},
        {"kind": CatBoostClassifier, "target": np.digitize(FRAME_Y, [0, 1, 2])},
        {"ctr_leaf_count_limit": 5},
        *(
            {"simple_ctr": ctr, "combinations_ctr": ctr}
            for ctr in (
                ["Borders:TargetBorderCount=3:Prior=-1:Prior=0.3"],
                ["Buckets:TargetBorderCount=2"],
                ["BinarizedTargetMeanValue:TargetBorderCount=4"],
                ["Counter:Prior=2:CtrBorderCount=50"],
            )
        ),
    ],
    ids=lambda options: "-".join(options),
)
def test_seen_and_unseen_categories_agree(options):
    assert_adapter_matches(
        fit_mixed_model(**options), pd.concat([FRAME, create_rows_with_unseen_labels()])
    )


def test_combinations_join_labels_numbers_and_one_hot_tests():
    spec = assert_adapter_matches(fit_mixed_model(iterations=60), create_rows_with_unseen_labels())
    parts = np.concatenate([combination.parts for combination in spec.combinations.values()])
    assert {"x", "flag", "grade", "shape"} <= set(FRAME.columns[spec.inputs[parts]])
    assert list(spec.combinations) == np.flatnonzero(spec.inputs < 0).tolist()


def test_a_rows_score_depends_on_its_labels_not_on_their_container_or_batch():
    model, rows = fit_mixed_model(), create_rows_with_unseen_labels()
    spec, expected = create_adapter(model).convert(), model.predict(rows)
    towns = rows["város"]
    for row in range(4):
        single_row = rows[row : row + 1].astype({"város": str}).astype({"város": "category"})
        np.testing.assert_allclose(
            predict_from_spec(spec, validate_table(single_row))[0], expected[row]
        )
    for changed in (
        rows.assign(város=towns.cat.reorder_categories(towns.cat.categories[::-1])),
        rows.astype({"város": object, "grade": "Int64", "flag": "boolean", "shape": "string"}),
        rows.astype({"grade": str, "flag": int}),
        rows.astype({"grade": "category", "flag": "category"}),
        rows.astype({"size": float}).to_numpy(dtype=object),
        pl.from_pandas(rows),
    ):
        table = validate_table(changed)
        np.testing.assert_allclose(predict_from_spec(spec, table)[:, 0], expected)
        np.testing.assert_allclose(create_adapter(model).predict_raw(table), expected)


def test_labels_with_a_hash_collision_are_both_hashed():
    hashes = hash_strings(["id147751", "id80121"])
    assert len(hashes) == 2
    assert len(set(hashes.values())) == 1


@pytest.mark.parametrize(("value", "message"), [(np.nan, "missing values"), (2.5, "integers")])
def test_labels_that_catboost_refuses_are_refused_by_column(value, message):
    model, rows = fit_mixed_model(), FRAME.astype({"grade": object})
    rows.loc[3, "grade"] = value
    with pytest.raises(CatBoostError):
        model.predict(rows)
    with pytest.raises(ValueError, match=f"'grade'.*{message}"):
        predict_from_spec(create_adapter(model).convert(), validate_table(rows))


def test_conversion_modifies_neither_the_model_nor_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = fit_mixed_model()
    before = pickle.dumps(model)
    predict_from_spec(create_adapter(model).convert(), validate_table(FRAME))
    assert pickle.dumps(model) == before
    assert not list(tmp_path.iterdir())


def test_text_and_embedding_features_are_not_converted():
    words = np.where(Y > 0, "good fine day", "bad poor day")
    frame = pd.DataFrame({"x": X[:, 0], "words": words, "vector": list(X[:, 1:])})
    for pool in (
        Pool(frame[["x", "words"]], Y > 0, text_features=["words"]),
        Pool(frame[["x", "vector"]], Y > 0, embedding_features=["vector"]),
    ):
        with pytest.raises(UnsupportedModelError, match="text or embedding"):
            create_adapter(create_model(CatBoostClassifier, iterations=2).fit(pool)).convert()


def test_a_subclass_that_overrides_predict_is_called_and_not_converted():
    class Clipped(CatBoostRegressor):
        def predict(self, data):
            return super().predict(data).clip(0)

    model = create_model(Clipped).fit(X, Y)
    np.testing.assert_array_equal(
        create_adapter(model).predict_raw(validate_table(X)), model.predict(X)
    )
    with pytest.raises(UnsupportedModelError, match="overrides"):
        create_adapter(model).convert()


@pytest.mark.parametrize("kind", [CatBoost, CatBoostClassifier, CatBoostRegressor, CatBoostRanker])
def test_an_unfitted_model_is_refused(kind):
    with pytest.raises(ValueError, match="not fitted"):
        create_adapter(kind())


def get_score_function(model):
    return lambda rows: model.predict(rows, prediction_type="RawFormulaVal")


def assert_explains_exactly(model, rows, reference):
    result = Explainer(model, reference).shap(rows, exact=True)
    assert (result.route, result.exact) == ("trees", True)
    expected = enumerate_shapley_values(get_score_function(model), rows, reference)
    np.testing.assert_allclose(result.values, expected, atol=1e-9)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    ("kind", "loss", "target"),
    [
        (CatBoostClassifier, "Logloss", Y > 0),
        (CatBoostClassifier, "MultiClass", CLASSES),
        (CatBoostClassifier, "MultiLogloss", np.c_[Y > 0, X[:, 0] > 0] * 1),
        (CatBoostRegressor, "Poisson", np.exp(Y / 3)),
        (CatBoostRegressor, "RMSEWithUncertainty", Y),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_shapley_values_match_brute_force(policy, kind, loss, target):
    model = create_model(kind, loss_function=loss, grow_policy=policy, depth=6).fit(
        X_WITH_NAN, target
    )
    assert_explains_exactly(model, X_WITH_NAN[:4], X_WITH_NAN[-25:])


# On deeper trees that are not symmetric, CatBoost 1.2's SHAP values do not sum to its prediction.
@pytest.mark.parametrize(("policy", "depth"), list(zip(POLICIES, [6, 3, 3], strict=True)))
def test_path_dependent_values_match_native_shap_values(policy, depth):
    model = create_model(grow_policy=policy, depth=depth).fit(X_WITH_NAN, Y)
    native = model.get_feature_importance(Pool(X_WITH_NAN), type="ShapValues")
    result = Explainer(model, X_WITH_NAN).shap(method="path")
    np.testing.assert_allclose(result.values, native[:, :-1], atol=1e-9)
    np.testing.assert_allclose(result.base, native[0, -1], atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"one_hot_max_size": 255},
        {"max_ctr_complexity": 1},
        {"iterations": 60},
        {"kind": CatBoostClassifier, "target": np.digitize(FRAME_Y, [0, 1, 2])},
    ],
    ids=lambda options: "-".join(options),
)
def test_shapley_values_of_categories_match_brute_force(options):
    rows = create_rows_with_unseen_labels()
    assert_explains_exactly(fit_mixed_model(**options), rows[:4], rows[-25:])


def test_sampled_values_of_combinations_lie_within_their_standard_errors():
    model, rows = fit_mixed_model(iterations=60), FRAME[:8]
    result = Explainer(model, FRAME).shap(rows, exact=False)
    assert (result.route, result.exact) == ("trees", False)
    errors = np.abs(result.values - enumerate_shapley_values(model.predict, rows, FRAME))
    assert np.mean(errors <= 2 * result.stderr + 1e-9) > 0.8
    assert np.all(errors <= 5 * result.stderr + 1e-9)
    np.testing.assert_allclose(result.base + result.values.sum(axis=1), model.predict(rows))


def test_path_dependent_values_split_a_combination_as_catboost_does():
    model = fit_mixed_model(depth=5)
    native = model.get_feature_importance(Pool(FRAME, cat_features=CATEGORIES), type="ShapValues")
    explainer = Explainer(model, FRAME)
    assert explainer._state.model.scorer.ensemble.has_combinations.any()
    for rows in slice(3), slice(None):  # tree traversal, and then lookup tables
        values = explainer.shap(FRAME[rows], method="path").values
        np.testing.assert_allclose(values, native[rows, :-1], atol=1e-9)
    pairs = explainer.interactions(FRAME[:9], method="path").values
    np.testing.assert_allclose(pairs.sum(axis=2), native[:9, :-1], atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"one_hot_max_size": 3}, {"iterations": 60}], ids=str)
def test_label_hashes_are_recovered_from_any_ctr_table(options):
    serialized = SerializedModel(serialize_model(fit_mixed_model(**options)))
    hashes = {}
    for category, column in serialized.categories.items():
        labels = FRAME.iloc[:, column].tolist()
        texts = [label if isinstance(label, str) else str(int(label)) for label in labels]
        hashes[category] = np.unique(list(hash_strings(texts).values()))
    tables = read_ctr_tables(serialized)
    assert any(len(ctr_id.multipliers) > 2 for ctr_id in tables)
    for ctr_id, table in tables.items():
        for category in ctr_id.categories:
            others = {other: known for other, known in hashes.items() if other != category}
            assert recover_hashes(ctr_id, table.keys, others).tolist() == hashes[category].tolist()


def test_labels_are_known_in_a_column_that_is_used_only_in_combinations():
    # One tree seldom splits on a column both alone and in a combination.
    labels = {3: set(map(str, FRAME["grade"])), 5: set(FRAME["shape"])}
    checked_count = 0
    for seed in range(8):
        model = fit_mixed_model(iterations=1, random_seed=seed)
        serialized = SerializedModel(serialize_model(model))
        input_types = [
            input_type for _, input_type in create_adapter(model).get_input_types([None] * 6)
        ]
        for category, column in serialized.categories.items():
            sizes = [
                len(t.multipliers) for t in read_ctr_tables(serialized) if category in t.categories
            ]
            if column in labels and min(sizes, default=1) > 1:
                assert input_types[column].has_all_labels
                assert (
                    input_types[column].find_known_labels([*labels[column], "31", "丹"])
                    == labels[column]
                )
                checked_count += 1
    assert checked_count


def test_two_columns_with_one_stored_name_are_refused():
    frame = pd.DataFrame(X, columns=[9, 8, 7, 6, 5])
    with pytest.raises(ValueError, match="both match"):
        Explainer(create_model().fit(frame, Y), frame.assign(**{"9": 0.0}))
