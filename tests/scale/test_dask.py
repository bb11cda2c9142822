"""A real Dask cluster on this machine gives the same values as one process."""

import os
import signal
import time

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from cluster_cases import (
    CASES,
    ROWS,
    assert_matches_local_reasons,
    assert_matches_local_values,
    assert_rejects_only_bad_rows,
    create_load_logging_explainer,
    create_policy_explainer,
)
from library_versions import requires
from manual import assert_example_writes_values
from optional import skip_or_fail
from ordered_cases import ARROW, OBJECTS, PLAIN, create_strict_model, predict_plain

import whyso
from whyso.scale import explain_dask


@pytest.fixture(scope="module")
def dd():
    try:
        import dask.dataframe
        import distributed  # noqa: F401
    except ImportError:
        skip_or_fail("Dask")
    return dask.dataframe


@pytest.fixture(scope="module")
def client(dd, tmp_path_factory):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
        local_directory=tmp_path_factory.mktemp("dask"),
    )
    with cluster, Client(cluster) as client:
        yield client


def create_partitions(dd, boundaries, on_load=None):
    """Return `ROWS` as a Dask frame in which each partition has only its own categories."""

    def load_partition(row_slice):
        rows = ROWS[row_slice]
        if on_load:
            on_load(row_slice)
        return rows.assign(job=pd.Categorical(rows["job"].astype(str)))

    row_slices = list(map(slice, boundaries, boundaries[1:]))
    return dd.from_map(load_partition, row_slices, meta=dd.utils.clear_known_categories(ROWS[:0]))


@pytest.mark.parametrize("case", CASES)
def test_values_do_not_depend_on_partitioning(case, dd):
    explainer, options = CASES[case]()
    for frame in (
        create_partitions(dd, [0, 0, 1, 20, 20, 47, 60]),
        dd.from_pandas(ROWS, npartitions=2),
    ):
        lazy = explain_dask(explainer, frame, ids="loan.id", **options)
        actual = lazy.compute(scheduler="synchronous")
        assert_matches_local_values(actual, explainer, options)
        assert actual.index.equals(ROWS.index)
        assert actual.dtypes.equals(lazy.dtypes) and lazy.divisions == frame.divisions


@pytest.mark.parametrize("partition_count", [1, 3])
def test_a_part_of_the_result_can_be_selected(partition_count, dd):
    data = pd.DataFrame({"a": np.arange(9.0)})
    lazy = explain_dask(
        whyso.Explainer(lambda rows: rows["a"], data), dd.from_pandas(data, partition_count)
    )
    parts = lazy.partitions[-1], lazy.loc[7:], lazy[lazy["a"] > 0], lazy.head(2, compute=False)
    actual = [part["_prediction"].compute(scheduler="synchronous").max() for part in parts]
    assert actual == pytest.approx([8, 8, 8, 1])


def test_result_is_lazy_and_each_worker_loads_the_explainer_once(dd, client, tmp_path):
    log = tmp_path / "loads"
    lazy = explain_dask(create_load_logging_explainer(log), create_partitions(dd, range(0, 61, 10)))
    assert not log.exists()
    assert len(lazy.compute()) == 60
    loads = log.read_text().split()
    assert 1 <= len(loads) == len(set(loads)) <= 2


def test_the_graph_holds_one_copy_of_the_explainer(dd):
    import cloudpickle

    data = pd.DataFrame(np.random.default_rng(0).random((20_000, 2)), columns=["a", "b"])
    explainer = whyso.Explainer(lambda rows: rows["a"], data)
    lazy = explain_dask(explainer, dd.from_pandas(data[:40], npartitions=10))
    tasks = dict(lazy.optimize().__dask_graph__()).values()
    assert sum(len(cloudpickle.dumps(task)) > data.to_numpy().nbytes for task in tasks) == 1


def test_columns_without_names_are_matched_by_position_around_the_ids(dd):
    data = np.arange(12.0).reshape(6, 2)
    frame = pd.DataFrame({"a": data[:, 0], "key": list("uvwxyz"), "b": data[:, 1]}, [7] * 6)
    lazy = explain_dask(
        whyso.Explainer(lambda x: x @ [1, 10], data), dd.from_pandas(frame, 1), ids=["key"]
    )
    actual = lazy.compute(scheduler="threads")
    assert actual["key"].tolist() == list("uvwxyz")
    np.testing.assert_allclose(actual[["x0", "x1"]], (data - data.mean(axis=0)) * [1, 10])


def test_invalid_arguments_raise_on_the_driver(dd):
    explainer, frame = CASES["trees"]()[0], dd.from_pandas(ROWS, npartitions=2)
    with pytest.raises(ValueError, match=r"`frame` lacks.*'age'"):
        explain_dask(explainer, frame.drop(columns="age"))
    with pytest.raises(ValueError, match=r"`ids`.*'loan'"):
        explain_dask(explainer, frame, ids="loan")
    with pytest.raises(ValueError, match="`scale`"):
        explain_dask(explainer, frame, scale="odds")
    with pytest.raises(TypeError, match="Pass a Dask DataFrame"):
        explain_dask(explainer, ROWS)


@requires("sklearn", "1.6")  # whose HistGradientBoosting takes `category` columns
def test_documented_example_runs(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_example_writes_values("explain_dask")


def test_a_worker_killed_midway_loses_no_row(dd, client, tmp_path):
    from distributed import as_completed, futures_of

    killed, waiting = tmp_path / "killed", tmp_path / "waiting"

    def block_last_partition(row_slice):
        if row_slice.stop == 60 and not killed.exists():
            waiting.with_suffix(".part").write_text(str(os.getpid()))
            waiting.with_suffix(".part").rename(waiting)
            time.sleep(600)

    explainer, options = CASES["sampled_function"]()
    frame = create_partitions(dd, range(0, 61, 10), block_last_partition)
    running = explain_dask(explainer, frame, ids="loan.id", **options).persist()
    finished = as_completed(futures_of(running), timeout=300)
    for _ in range(3):
        next(finished)
    while not waiting.exists():
        assert not finished.is_empty()
        time.sleep(0.05)
    worker_pid = int(waiting.read_text())
    assert worker_pid in client.run(os.getpid).values()
    killed.touch()
    os.kill(worker_pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    assert_matches_local_values(running.compute(), explainer, options)
    assert worker_pid not in client.run(os.getpid).values()


def test_decimals_durations_and_dates_reach_the_model_as_in_the_reference(dd, tmp_path):
    explainer = whyso.Explainer(create_strict_model(OBJECTS), OBJECTS)
    pq.write_table(ARROW, tmp_path / "rows.parquet")
    for frame in dd.from_pandas(OBJECTS, 2), dd.read_parquet(tmp_path / "rows.parquet"):
        actual = explain_dask(explainer, frame).compute(scheduler="synchronous")
        np.testing.assert_allclose(actual["_prediction"], predict_plain(PLAIN))


def test_reasons_and_decisions_do_not_depend_on_partitioning(dd):
    explainer, frame = create_policy_explainer(), create_partitions(dd, [0, 0, 1, 2, 47, 60])
    lazy = [
        explain_dask(explainer, frame, ids="loan.id", **{kind: True})
        for kind in ("reasons", "decisions")
    ]
    reasons, decisions = (result.compute(scheduler="synchronous") for result in lazy)
    assert_matches_local_reasons(reasons, decisions, explainer)
    assert reasons.index.tolist() == (reasons["loan.id"] - 2**60).tolist()
    assert reasons.dtypes.equals(lazy[0].dtypes) and decisions.dtypes.equals(lazy[1].dtypes)


def test_rejected_rows_get_a_cause_and_change_no_other_row(dd):
    def explain_rows(explainer, rows, **options):
        frame = dd.from_pandas(rows, 1).repartition(divisions=[0, 2, 30, 40, 59])
        lazy = explain_dask(explainer, frame, **options)
        actual = lazy.compute(scheduler="synchronous")
        assert actual.dtypes.equals(lazy.dtypes) and actual.index.tolist() == actual.id.tolist()
        return actual

    assert_rejects_only_bad_rows(explain_rows)


@pytest.mark.parametrize("flags", [[True, False, True], [True, False, None]])
def test_booleans_with_a_null_reach_the_model_as_booleans(flags, dd):
    explainer = whyso.Explainer(
        lambda rows: rows.flag.eq(True) * 1.0, pd.DataFrame({"flag": flags})
    )
    frame = dd.from_pandas(pd.DataFrame({"flag": [None, True, False]}), 1)
    actual = explain_dask(explainer, frame).compute(scheduler="synchronous")
    np.testing.assert_allclose(actual["_prediction"], [0, 1, 0], atol=1e-12)
