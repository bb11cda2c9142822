"""A model file loads as the model that was saved, or raises a clear error."""

import copy
import io
import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import joblib
import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from library_versions import requires
from model_file_cases import BINARY_TARGET, FILES, NUMBERS, get_fitted_case, serialize_case
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import whyso
from whyso.models.files import load_model_file

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set'")


@pytest.fixture
def load(tmp_path):
    def from_bytes(data, trust_pickle=False):
        path = tmp_path / "model.json"  # the suffix is ignored
        path.write_bytes(data)
        return load_model_file(path, trust_pickle)

    return from_bytes


@pytest.mark.parametrize("name", FILES)
def test_a_loaded_model_has_the_values_and_units_of_the_original(name, load):
    model, data = get_fitted_case(name)
    rows = data[:5].astype(dict.fromkeys(data.select_dtypes("category"), str))
    classes = getattr(model, "classes_", None) if name.startswith("lightgbm") else None
    actual, expected = (
        whyso.Explainer(variant, data[:30], classes=classes, threads=1).shap(rows)
        for variant in (load(serialize_case(name)), model)
    )
    assert (actual.route, actual.units, actual.outputs) == (
        expected.route,
        expected.units,
        expected.outputs,
    )
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-12)
    np.testing.assert_allclose(actual.prediction, expected.prediction, atol=1e-12)


@pytest.mark.parametrize("name", [name for name in FILES if "binary" in name or "pipe" in name])
def test_a_file_truncated_at_any_offset_is_refused(name, load):
    data = serialize_case(name).rstrip()
    for end in np.linspace(0, len(data) - 1, 25).astype(int):
        with pytest.raises(ValueError, match=r"model\.json' (is|starts like)") as caught:
            load(data[:end])
        assert "\n" not in str(caught.value)


def test_lightgbm_text_loads_with_crlf_line_endings(load):
    model, data = get_fitted_case("lightgbm binary")
    loaded = load(serialize_case("lightgbm binary.txt").replace(b"\n", b"\r\n"))
    np.testing.assert_array_equal(loaded.predict(data), model.predict_proba(data)[:, 1])


def test_a_cycle_through_the_root_is_refused(load):
    document = json.loads(serialize_case("xgboost binary.json"))
    document["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"][1] = 0
    text = serialize_case("lightgbm binary.txt").replace(b"left_child=1", b"left_child=0", 1)
    forest = clone(get_fitted_case("skops forest")[0]).fit(NUMBERS, BINARY_TARGET)
    forest[0].tree_.children_left[0] = 0
    boosting = copy.deepcopy(get_fitted_case("skops histogram")[0])
    boosting._predictors[0][0].nodes["left"][0] = 0
    for data in (json.dumps(document).encode(), text, *map(skops.io.dumps, (forest, boosting))):
        with pytest.raises(ValueError, match="do not form a tree"):
            load(data)


def test_mutated_files_are_refused_or_explained_and_never_crash():
    result = subprocess.run(
        [sys.executable, Path(__file__).parents[1] / "fuzz_model_files.py", "1"],
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert result.returncode == 0, result.stdout[-200:] + result.stderr[-3000:]
    counts = [result.stdout.count(word) for word in ("refused\n", "explained\n")]
    assert min(counts) > 0
    assert sum(counts) == len(FILES)


class DirectoryCreator:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("protocol", [0, 1, 2, 5, "plain", "zlib", "gzip", "bz2", "xz", "lzma"])
def test_a_pickle_runs_only_when_trusted(protocol, load, tmp_path):
    path, marker = tmp_path / "saved", tmp_path / "mark"
    content = DirectoryCreator(marker)
    if isinstance(protocol, int):
        path.write_bytes(pickle.dumps(content, protocol))
    else:
        joblib.dump(content, path, compress=0 if protocol == "plain" else (protocol, 3))
    with pytest.raises(ValueError, match=r"runs any code.*--trust-pickle"):
        load(path.read_bytes())
    assert not marker.exists()
    with pytest.raises(ValueError, match="cannot predict"):
        load(path.read_bytes(), trust_pickle=True)
    assert marker.exists()


def test_a_trusted_pickle_loads_and_a_truncated_one_is_refused(load):
    model, data = get_fitted_case("skops pipeline")
    assert (load(pickle.dumps(model), True).predict(data) == model.predict(data)).all()
    with pytest.raises(ValueError, match="damaged"):
        load(pickle.dumps(model)[:-40], True)


def edit_schema(model, edit):
    """Return the model's skops file, after `edit` is applied to each node of its schema."""
    edited = io.BytesIO()
    with ZipFile(io.BytesIO(skops.io.dumps(model))) as old, ZipFile(edited, "w") as new:
        schema = json.loads(old.read("schema.json"), object_hook=lambda node: edit(node) or node)
        for name in old.namelist():
            new.writestr(name, json.dumps(schema) if name == "schema.json" else old.read(name))
    return edited.getvalue()


@requires("sklearn", "1.4")
def test_an_allowed_type_with_another_loader_is_refused(load):
    def as_object(node):
        if node.get("__loader__") == "PartialNode":
            node["__loader__"], node["content"] = "ObjectNode", node["content"]["args"]

    with pytest.raises(ValueError, match=r"functools\.partial with an unexpected loader"):
        load(edit_schema(get_fitted_case("skops histogram")[0], as_object))


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("forest", lambda m: vars(m).update(spare=copy.deepcopy(m[0].tree_)), "outside any model"),
        ("pipeline", lambda m: m[0].transformers_[0][1]._n_features_outs.pop(0), "one-hot encoder"),
        ("forest", lambda m: vars(m).update(_validate_X_predict=np.abs), "shadows the method"),
        pytest.param(
            "histogram",
            lambda m: m._preprocessor.transformers_.pop(0),
            "drops columns",
            marks=requires("sklearn", "1.4"),
        ),
    ],
)
def test_a_skops_file_cannot_bypass_validation(name, edit, message, load):
    model = copy.deepcopy(get_fitted_case(f"skops {name}")[0])
    edit(model)
    with pytest.raises(ValueError, match=message):
        load(skops.io.dumps(model))


def test_boosting_with_too_few_initial_scores_is_refused(load):
    model = GradientBoostingClassifier(n_estimators=1).fit(
        NUMBERS, np.arange(len(BINARY_TARGET)) % 3
    )
    model.init_.fit(NUMBERS, BINARY_TARGET)
    with pytest.raises(ValueError, match="do not match its outputs"):
        load(skops.io.dumps(model))


def test_types_that_skops_distrusts_are_named_and_need_trust(load):
    model = make_pipeline(FunctionTransformer(json.dumps), get_fitted_case("skops forest")[0])
    with pytest.raises(ValueError, match=r"'json\.dumps'.*--trust-pickle"):
        load(skops.io.dumps(model))
    assert load(skops.io.dumps(model), trust_pickle=True)[0].func is json.dumps


@pytest.mark.parametrize(
    "name",
    ["xgboost binary.ubj", "lightgbm binary.txt", "catboost binary.cbm", "skops forest.skops"],
)
def test_an_absent_library_is_named(name, load, monkeypatch):
    data, library = serialize_case(name), name.split()[0]
    monkeypatch.setitem(sys.modules, library, None)  # Python's standard way to mark a module absent
    monkeypatch.delitem(sys.modules, f"{library}.io", raising=False)
    monkeypatch.delitem(sys.modules, f"whyso.models.files.{library}", raising=False)
    with pytest.raises(ValueError, match=f"pip install {library}"):
        load(data)


def test_a_module_that_the_installed_version_lacks_is_named(load):
    with pytest.raises(ValueError, match="installed version of 'sklearn' lacks"):
        load(b"csklearn.ensemble._removed\nModel\n.", True)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "quantile"])
def test_histogram_boosting_loads_with_any_loss(loss, load):
    model = HistGradientBoostingRegressor(loss, quantile=0.8, max_iter=2).fit(NUMBERS, NUMBERS.age)
    loaded = load(skops.io.dumps(model))
    np.testing.assert_array_equal(loaded.predict(NUMBERS), model.predict(NUMBERS))


@requires("xgboost", "3.2")
def test_vector_leaves_in_the_older_layout_are_refused(load):
    document = json.loads(serialize_case("xgboost vector.json"))
    del document["learner"]["gradient_booster"]["model"]["trees"][0]["leaf_weights"]
    with pytest.raises(ValueError, match=r"layout of XGBoost before 3\.2"):
        load(json.dumps(document).encode())


def test_a_file_from_a_newer_library_is_refused(load):
    document = json.loads(
        xgboost.XGBRegressor(n_estimators=2)
        .fit(NUMBERS, BINARY_TARGET)
        .get_booster()
        .save_raw("json")
    )
    major, minor, _ = document["version"]
    with pytest.raises(ValueError, match=f"saved by XGBoost {major}.{minor + 1}"):
        load(json.dumps(document | {"version": [major, minor + 1, 0]}).encode())
    assert load(json.dumps(document | {"version": [major, minor, 99]}).encode()).num_features() == 3
    text = (
        lightgbm.LGBMRegressor(n_estimators=2, verbose=-1)
        .fit(NUMBERS, BINARY_TARGET)
        .booster_.model_to_string()
    )
    with pytest.raises(ValueError, match="saved by LightGBM 9"):
        load(re.sub("version=v.", "version=v9", text).encode())


def test_a_pickle_from_a_newer_library_is_refused(load, monkeypatch):
    data = pickle.dumps(xgboost.XGBRegressor(n_estimators=2).fit(NUMBERS, BINARY_TARGET))
    with pytest.raises(ValueError, match="saved by XGBoost 9"):
        load(re.sub(rb"(version\[#L\x00{7}\x03i).", lambda match: match[1] + b"\x09", data), True)
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "9.0.0")
        model = GradientBoostingClassifier(n_estimators=2).fit(NUMBERS, BINARY_TARGET)
        files = pickle.dumps(model), skops.io.dumps(model)
    for data in files:
        with pytest.raises(ValueError, match="saved by scikit-learn 9"):
            load(data, True)


def test_files_without_the_fields_of_later_versions_load(load):
    booster = (
        lightgbm.LGBMRegressor(n_estimators=2, verbose=-1).fit(NUMBERS, BINARY_TARGET).booster_
    )
    text = re.sub(
        r"(?m)^(leaf_weight|internal_weight|is_linear)=.*\n", "", booster.model_to_string()
    )
    np.testing.assert_array_equal(load(text.encode()).predict(NUMBERS), booster.predict(NUMBERS))
    booster = xgboost.XGBRegressor(n_estimators=2).fit(NUMBERS, BINARY_TARGET).get_booster()
    document = json.loads(booster.save_raw("json"))
    trees = document["learner"]["gradient_booster"]["model"]
    trees.pop("iteration_indptr", None)
    del trees["gbtree_model_param"]["num_parallel_tree"]
    result = whyso.Explainer(load(json.dumps(document).encode()), NUMBERS).shap()
    np.testing.assert_allclose(result.prediction, booster.inplace_predict(NUMBERS), atol=1e-6)


def test_a_lightgbm_file_keeps_its_quantile(load):
    model = lightgbm.LGBMRegressor(n_estimators=2, objective="quantile", alpha=0.8, verbose=-1)
    booster = load(model.fit(NUMBERS, BINARY_TARGET).booster_.model_to_string().encode())
    assert whyso.Explainer(booster, NUMBERS)._context.task.quantiles == (0.8,)
