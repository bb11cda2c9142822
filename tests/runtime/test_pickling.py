"""Pickles pass between equal versions of whyso, and name both versions otherwise."""

import copy
import pickle

import joblib
import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from storage_assertions import assert_identical

import whyso

DATA = np.random.default_rng(0).normal(size=(30, 2))
EXPLAINER = whyso.Explainer(LinearRegression().fit(DATA, DATA[:, 0]), DATA)
CALLS = {
    "explainer": lambda: EXPLAINER,
    "shap": EXPLAINER.shap,
    "curves": EXPLAINER.pdp,
    "audit": lambda: EXPLAINER.audit(checks=["adds_up"]),
    "finding": lambda: whyso.Finding("pass", "Fine."),
}


@pytest.mark.parametrize("name", CALLS)
def test_copies_within_one_version_are_equal(name, tmp_path):
    original = CALLS[name]()
    joblib.dump(original, tmp_path / "a.joblib")
    copies = [copy.copy(original), copy.deepcopy(original), pickle.loads(pickle.dumps(original))]
    for duplicate in [*copies, whyso.load_result(tmp_path / "a.joblib", trust_pickle=True)]:
        assert type(duplicate) is type(original) and vars(duplicate).keys() == vars(original).keys()
        if name == "explainer":
            assert_identical(duplicate.shap().values, original.shap().values)
        else:
            assert repr(duplicate) == repr(original)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("has_moved", [False, True])
def test_another_version_is_named_before_any_class_is_imported(name, has_moved, tmp_path):
    original = CALLS[name]()
    data = pickle.dumps(original, protocol=0).replace(f"V{whyso.__version__}\n".encode(), b"V7.1\n")
    if has_moved:
        data = data.replace(f"c{type(original).__module__}\n".encode(), b"cwhyso.moved\n")
    (tmp_path / "a.pickle").write_bytes(data)
    message = f"by whyso 7.1, and this is whyso {whyso.__version__}.*save_result"
    with pytest.raises(ValueError, match=message):
        pickle.loads(data)
    with pytest.raises(ValueError, match=message):
        whyso.load_result(tmp_path / "a.pickle", trust_pickle=True)
