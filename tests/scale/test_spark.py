"""Real Spark, in local mode, gives the same values as one process."""

import os
import shutil
import socket
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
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
from whyso.scale import explain_spark

SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",  # Java starts sooner
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "Asia/Tokyo",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "11",
    # The same driver also serves Spark Connect.
    "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
    "spark.connect.grpc.binding.address": "127.0.0.1",
}


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    """Java keeps the working directory that it starts in."""
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="module")
def spark(working_directory):
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        skip_or_fail("PySpark")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        skip_or_fail("Java")
    settings = SETTINGS | {"spark.sql.warehouse.dir": str(working_directory / "warehouse")}
    with socket.create_server(("127.0.0.1", 0)) as listener:  # finds a free port
        settings["spark.connect.grpc.binding.port"] = str(listener.getsockname()[1])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(working_directory)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture(scope="module")
def connect_session(spark):
    from pyspark.sql.connect.session import SparkSession

    port = spark.sparkContext.getConf().get("spark.connect.grpc.binding.port")
    session = SparkSession(f"sc://127.0.0.1:{port}")
    yield session
    session.stop()


@pytest.fixture(scope="module")
def frame(spark):
    return create_frame(spark)


def create_frame(spark):
    plain = ROWS.astype({"job": str, "home": str})
    plain["opened"] = plain["opened"].dt.tz_localize("Asia/Tokyo")
    return spark.createDataFrame(pa.Table.from_pandas(plain, preserve_index=False))


def collect_frame(frame):
    return frame.toArrow().to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)


@pytest.mark.parametrize("case", CASES)
def test_values_do_not_depend_on_partitioning(case, frame):
    explainer, options = CASES[case]()
    partitioned = frame.repartition(2, "job")  # each has its own levels, and several batches
    actual = collect_frame(explain_spark(explainer, partitioned, ids="loan.id", **options))
    assert_matches_local_values(actual, explainer, options)


def test_ids_keep_types_and_nulls_and_are_renamed_on_collision(frame):
    explainer, single_partition = CASES["encoded"]()[0], frame.coalesce(1)
    actual = explain_spark(explainer, single_partition, ids=["age", "town", "opened"]).toArrow()
    assert actual.column_names[:4] == ["_age", "_town", "_opened", "income"]
    assert actual.columns[:3] == single_partition.select("age", "town", "opened").toArrow().columns


def test_empty_input_gives_empty_output_with_the_same_columns(frame):
    explainer, _ = CASES["trees"]()
    lazy = explain_spark(explainer, frame.filter("age > 999").coalesce(1))
    assert lazy.count() == 0
    assert lazy.columns == explain_spark(explainer, frame).columns


def test_result_is_lazy_and_each_worker_loads_the_explainer_once(frame, tmp_path):
    log = tmp_path / "loads"
    lazy = explain_spark(create_load_logging_explainer(log), frame.repartition(4))
    assert not log.exists()
    assert len(lazy.collect()) == 60
    loads = log.read_text().split()
    assert 1 <= len(loads) == len(set(loads)) < 4


@requires("sklearn", "1.6")  # whose HistGradientBoosting takes `category` columns
def test_documented_example_runs(spark):
    assert_example_writes_values("explain_spark", spark=spark)


def test_decimals_durations_and_dates_reach_the_model_as_in_the_reference(spark):
    from pyspark import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[predict_plain.__module__])
    explainer = whyso.Explainer(create_strict_model(OBJECTS), OBJECTS)
    actual = collect_frame(explain_spark(explainer, spark.createDataFrame(ARROW).coalesce(1)))
    np.testing.assert_allclose(actual["_prediction"], predict_plain(PLAIN))


def test_reasons_and_decisions_do_not_depend_on_partitioning(frame):
    explainer, partitioned = create_policy_explainer(), frame.repartition(2, "job")
    reasons, decisions = (
        collect_frame(explain_spark(explainer, partitioned, ids="loan.id", **{kind: True}))
        for kind in ("reasons", "decisions")
    )
    assert_matches_local_reasons(reasons, decisions, explainer)


def test_a_connect_session_gives_the_same_values(connect_session):
    (explainer, options), frame = CASES["sampled_function"](), create_frame(connect_session)
    assert "connect" in type(frame).__module__
    actual = collect_frame(explain_spark(explainer, frame.coalesce(1), ids="loan.id", **options))
    assert_matches_local_values(actual, explainer, options)


def test_rejected_rows_get_a_cause_and_change_no_other_row(connect_session):
    def explain_rows(explainer, rows, **options):
        frame = connect_session.createDataFrame(pa.Table.from_pandas(rows)).coalesce(1)
        return collect_frame(explain_spark(explainer, frame, **options))

    assert_rejects_only_bad_rows(explain_rows)
