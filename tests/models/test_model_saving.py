"""`save_model_file` writes what `load_model_file` and the model's own library open."""

import io
from functools import cache
from zipfile import ZipFile

import catboost
import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from model_file_cases import BINARY_TARGET, FILES, NUMBERS, X, get_fitted_case
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, TweedieRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, SplineTransformer

from whyso.data.validation import validate_table
from whyso.models.adapters import create_adapter
from whyso.models.files import load_model_file, save_model_file
from whyso.models.settings import read_constraints

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set'")

BOOSTERS = {
    "xgboost": xgboost.XGBClassifier(n_estimators=3, missing=0, monotone_constraints=(0, 0, 1)),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, monotone_constraints=[1] * 5),
    "catboost": catboost.CatBoostClassifier(iterations=3, verbose=0, allow_writing_files=False),
}


@cache
def fit_booster_pipeline(library):
    selector = make_column_selector(dtype_include="category")
    steps = make_column_transformer((OneHotEncoder(), selector), remainder="passthrough")
    return make_pipeline(steps, BOOSTERS[library]).fit(X.drop(columns="job"), BINARY_TARGET)


def predict_raw(model, data):
    return create_adapter(model).predict_raw(validate_table(data))


@pytest.mark.parametrize(
    "name", [name for name in FILES if "stopped" in name or "histogram" in name]
)
def test_a_saved_model_predicts_as_before(name, tmp_path):
    model, data = get_fitted_case(name)
    for path in {tmp_path / name, tmp_path / "model.skops"}:
        loaded = load_model_file(save_model_file(model, path))
        np.testing.assert_allclose(predict_raw(loaded, data), predict_raw(model, data), 1e-12)


@pytest.mark.parametrize("library", BOOSTERS)
def test_a_pipeline_that_ends_in_a_booster_loads_without_trust_and_in_skops(library, tmp_path):
    model, data = fit_booster_pipeline(library), X.drop(columns="job")
    path = save_model_file(model, tmp_path / "model.skops")
    in_skops = skops.io.load(path, skops.io.get_untrusted_types(file=path))
    for loaded in (load_model_file(path), load_model_file(path, trust_pickle=True), in_skops):
        np.testing.assert_array_equal(loaded.predict_proba(data), model.predict_proba(data))
        assert repr(loaded[-1].get_params()) == repr(model[-1].get_params())
        assert read_constraints(loaded[-1]) == read_constraints(model[-1])
    assert save_model_file(model, tmp_path / "copy.skops").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("library", "old", "new"),
    [
        ("xgboost", b"left_children[$l#L\0\0\0\0\0\0\0", b"left_childrem[$l#L\0\0\0\0\0\0\0"),
        ("lightgbm", b"split_feature=", b"split_feature=9"),
        ("catboost", b"CBM1", b"CBM1\0"),
    ],
)
def test_a_damaged_booster_in_a_pipeline_is_refused(library, old, new, tmp_path):
    path = save_model_file(fit_booster_pipeline(library), tmp_path / "model.skops")
    with ZipFile(io.BytesIO(path.read_bytes())) as source, ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    with pytest.raises(ValueError, match="damaged"):
        load_model_file(path)


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(LogisticRegression(), cv=2),
        GridSearchCV(LogisticRegression(), {"max_iter": [50]}, cv=2, scoring="roc_auc"),
        make_pipeline(SplineTransformer(), SelectKBest(k=3), TweedieRegressor(power=1.5)),
    ],
    ids=["calibrated", "search", "splines"],
)
def test_ordinary_meta_estimators_need_no_trust(model, tmp_path):
    model.fit(NUMBERS, BINARY_TARGET)
    loaded = load_model_file(save_model_file(model, tmp_path / "model.skops"))
    np.testing.assert_array_equal(predict_raw(loaded, NUMBERS), predict_raw(model, NUMBERS))


class CustomClassifier(xgboost.XGBClassifier):
    pass


def test_a_refused_model_or_suffix_leaves_the_file_unchanged(tmp_path):
    booster = get_fitted_case("xgboost binary")[0]
    custom_step = make_pipeline(FunctionTransformer(abs), LogisticRegression())
    custom_step.fit(NUMBERS, BINARY_TARGET)
    subclass = CustomClassifier(n_estimators=1).fit(NUMBERS, BINARY_TARGET)
    for model, name, message in [
        (booster, "model.txt", r"suffix '\.txt'.*'\.ubj', '\.json'"),
        (booster, "model.pkl", "allow_pickle=True"),
        (custom_step, "model.skops", r"without a pickle.*'builtins\.abs'.*allow_pickle=True"),
        (subclass, "model.json", "without a pickle"),
        (LogisticRegression(), "model.skops", "not fitted"),
    ]:
        (path := tmp_path / name).write_text("old")
        with pytest.raises(ValueError, match=message):
            save_model_file(model, path)
        assert path.read_text() == "old"
    path = save_model_file(custom_step, tmp_path / "model.pkl", allow_pickle=True)
    assert load_model_file(path, trust_pickle=True)[0].func is abs
    with pytest.raises(ValueError, match="cannot be pickled"):
        save_model_file(lambda rows: rows, path, allow_pickle=True)
