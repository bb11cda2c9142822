"""Nested tasks, cancellation and thread counts."""

import threading
from concurrent.futures import CancelledError
from queue import Queue

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from random_models import create_dataset
from sklearn.linear_model import LinearRegression

from whyso import Explainer
from whyso.runtime.threads import (
    get_usable_threads,
    map_ordered,
    open_background_queue,
    resolve_thread_count,
    run_tasks,
)


def test_the_default_thread_count_follows_the_cpu_limit(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert [resolve_thread_count(threads) for threads in (None, -1, 3)] == [1, 1, 3]


@pytest.mark.parametrize(
    ("threads", "max_concurrent", "expected"), [(2, 4, 1), (8, 4, 2), (8, 1, 8)]
)
def test_concurrent_tasks_divide_the_threads_evenly(threads, max_concurrent, expected):
    assert set(
        map_ordered(lambda _: get_usable_threads(threads), range(6), threads, max_concurrent)
    ) == {expected}


def test_a_cancelled_task_stops_calling_a_linear_model():
    table = np.random.default_rng(0).normal(size=(100, 3))
    context = Explainer(LinearRegression().fit(table, table[:, 0]), table)._context
    predictor, indices, results = (
        context.get_perturbation_predictor(context.reference),
        np.arange(100),
        Queue(),
    )
    has_started, is_cancelled = threading.Event(), threading.Event()

    def run_task(task):
        if task == "fails":
            has_started.wait(60)
            raise ValueError("the first task failed")
        has_started.set()
        is_cancelled.wait(60)
        try:
            results.put(
                predictor.predict_masked(
                    indices, predictor, indices, predictor.rows.create_keep_mask([0]), "score"
                )
            )
        except CancelledError:
            results.put(None)

    with pytest.raises(ValueError, match="first task"):
        run_tasks(run_task, ["fails", "predicts"], 2)
    is_cancelled.set()
    assert results.get(timeout=60) is None


def test_results_do_not_depend_on_the_thread_count():
    table, target = create_dataset(0, row_count=3000, categorical=False)
    model = xgboost.XGBRegressor(n_estimators=20, max_depth=2).fit(table, target)
    serial, parallel = (Explainer(model, table, target, threads=count) for count in (1, 3))
    assert_allclose(
        parallel.permutation_importance().values, serial.permutation_importance().values
    )
    for method in "pdp", "ale":
        curves = getattr(parallel, method)()
        for name in table:
            assert_allclose(curves[name].values, getattr(serial, method)(name).values, atol=1e-12)


def test_user_code_runs_on_the_calling_thread():
    table, target = create_dataset(0, row_count=3000, categorical=False)
    model, thread_ids = xgboost.XGBRegressor(n_estimators=5).fit(table, target), set()

    def predict(rows):
        thread_ids.add(threading.get_ident())
        return model.predict(rows)

    def compute_loss(targets, predictions):
        thread_ids.add(threading.get_ident())
        return np.abs(targets - predictions).mean()

    Explainer(model, table, target, threads=3).permutation_importance(compute_loss)
    black_box = Explainer(predict, table, target, threads=3)
    black_box.permutation_importance(repeats=1)
    black_box.ale()
    assert thread_ids == {threading.get_ident()}


@pytest.mark.parametrize("threads", [1, 2])
def test_queued_tasks_run_in_order_on_one_thread(threads):
    calls = []
    with open_background_queue(threads) as submit:
        futures = [submit(lambda k=k: calls.append((k, threading.get_ident()))) for k in range(3)]
        futures[-1].result()
    indices, thread_ids = zip(*calls, strict=True)
    assert indices == (0, 1, 2) and len(set(thread_ids)) == 1
    assert (thread_ids[0] == threading.get_ident()) == (threads == 1)


def test_an_error_in_the_caller_cancels_queued_tasks():
    has_started, has_exited = threading.Event(), threading.Event()

    def wait_for_exit():
        has_started.set()
        has_exited.wait(10)
        run_tasks(str, [0], 1)

    with pytest.raises(KeyboardInterrupt), open_background_queue(2) as submit:
        running, pending = submit(wait_for_exit), submit(list)
        has_started.wait(10)
        raise KeyboardInterrupt
    has_exited.set()
    assert pending.cancelled() and isinstance(running.exception(10), CancelledError)
