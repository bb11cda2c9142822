"""One explainer gives the same results in other processes, on many threads, and after a fork."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from concurrent_use import CALLS
from lightgbm import LGBMClassifier
from model_file_cases import BINARY_TARGET, SMALL_MODEL_OPTIONS, X, get_fitted_case
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import whyso
from whyso.evaluation.estimators import create_boosting_classifier

ROWS = X[100:103].astype({"job": str})
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")


def iter_models():
    """Yield converted models, then models that are called through their library, with OpenMP."""
    yield from (
        get_fitted_case(name)[0] for name in ("xgboost binary", "catboost binary", "skops pipeline")
    )
    clusters = make_column_transformer((KMeans(3, random_state=0), ["age"]))
    yield make_pipeline(clusters, LogisticRegression()).fit(X, BINARY_TARGET)
    members = [
        (
            "xgboost",
            XGBClassifier(
                n_jobs=2, enable_categorical=True, tree_method="hist", **SMALL_MODEL_OPTIONS
            ),
        ),
        ("lightgbm", LGBMClassifier(n_jobs=2, verbose=-1, **SMALL_MODEL_OPTIONS)),
        ("histogram", create_boosting_classifier(X, max_iter=3, max_depth=3)),
    ]
    yield VotingClassifier(members, voting="soft").fit(X, BINARY_TARGET)


@pytest.fixture(scope="module")
def cases_path(tmp_path_factory):
    explainers = [whyso.Explainer(model, X[:40], threads=2) for model in iter_models()]
    cases = [
        (pickle.dumps(explainer), {name: call(explainer, ROWS) for name, call in CALLS.items()})
        for explainer in explainers
    ]
    path = tmp_path_factory.mktemp("explainers") / "cases.pickle"
    path.write_bytes(pickle.dumps((ROWS, cases)))
    return path


@pytest.mark.parametrize(
    "scenario", ["run_on_threads", pytest.param("run_after_fork", marks=needs_fork)]
)
def test_results_are_the_same_on_threads_and_after_a_fork(scenario, cases_path):
    result = subprocess.run(
        [sys.executable, Path(__file__).parents[1] / "concurrent_use.py", scenario, cases_path],
        env=os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stderr


FORK_DURING_A_MODEL_CALL = """
import os, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np, whyso

has_started, has_forked = threading.Event(), threading.Event()

def predict(rows):
    has_started.set()
    assert has_forked.wait(20)
    return rows.sum(axis=1)

explainer = ThreadPoolExecutor(1).submit(whyso.Explainer, predict, np.eye(2))
has_started.wait()
if not os.fork():
    os._exit(0)
has_forked.set()
explainer.result()
"""


@needs_fork
def test_a_fork_does_not_wait_for_a_model_call_on_another_thread():
    subprocess.run([sys.executable, "-c", FORK_DURING_A_MODEL_CALL], check=True)


def test_a_used_explainer_runs_in_a_spawned_process():
    explainer = whyso.Explainer(get_fitted_case("lightgbm multiclass")[0], X, threads=1)
    expected = explainer.shap(ROWS, budget=50, exact=False)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        actual = pool.submit(explainer.shap, ROWS, budget=50, exact=False).result()
    np.testing.assert_array_equal(actual.values, expected.values)
    np.testing.assert_array_equal(actual.stderr, expected.stderr)
