"""Shapley values, reasons or decisions for Dask and Spark DataFrames, computed on the workers."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whyso.data.dates import get_time_zone
from whyso.explainer import Explainer
from whyso.scale.cluster_job import ClusterJob
from whyso.scale.outputs import OutputSpec

_NULLABLE_DTYPES = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


def explain_dask(
    explainer: Explainer,
    frame: Any,
    *,
    ids: str | Sequence[Hashable] = (),
    reasons: bool = False,
    decisions: bool = False,
    rejects: bool = False,
    threads: int = 1,
    **options: Any,
) -> Any:
    """Compute the Shapley values, reasons or decisions of a Dask DataFrame, lazily.

    Args:
        explainer: The explainer, which is sent to each worker once.
        frame: A Dask DataFrame with the reference's columns.
        ids: Columns to copy to the result unchanged.
        reasons, decisions: As in `explain_file`, which gives the same columns and `row`.
        rejects: Give a row that cannot be explained one line, with nulls and its `cause`. By
            default such a row fails the job.
        threads: The number of threads for each task.
        options: Arguments of `Explainer.shap`, or with `reasons` or `decisions` those of
            `Explainer.reasons`, such as `policy`.

    Returns:
        A Dask DataFrame with the index and partitions of `frame`. Its columns are `ids`, and by
        default one for each feature, their standard errors if sampled, `_base` and `_prediction`.

    Example:
        >>> import dask.dataframe as dd
        >>> from whyso.scale import explain_dask
        >>> values = explain_dask(ex, dd.from_pandas(X[:100], npartitions=2)).compute()
    """
    if not (hasattr(frame, "map_partitions") and hasattr(frame, "columns")):
        raise TypeError(f"`frame` is a {type(frame).__module__} object. Pass a Dask DataFrame.")
    import cloudpickle
    import dask
    import dask.dataframe as dd

    spec = OutputSpec.from_flags(reasons, decisions, options)
    job = ClusterJob(explainer, list(frame.columns), ids, threads, spec, rejects)
    # One node of the graph, which a worker fetches once, and which outlives a worker that dies. It
    # is a Series of one partition, since Dask 2025.1 to 2025.4 do not compute a Delayed argument.
    pickled = pd.Series(np.frombuffer(cloudpickle.dumps(explainer), np.uint8))
    node, empty = dask.delayed(pickled, name=f"whyso-explainer-{job.token}"), pickled[:0].copy()
    rows, broadcast = frame[job.input_names], dd.from_delayed([node], meta=empty)
    meta = _explain_partition(rows._meta, empty, job)
    return rows.map_partitions(_explain_partition, broadcast, job, meta=meta)


def _explain_partition(rows: pd.DataFrame, pickled: pd.Series, job: ClusterJob) -> pd.DataFrame:
    table, row_indices = job.explain_rows(rows, pickled.to_numpy().data)
    ids = rows[job.ids].set_axis(job.id_names, axis=1)
    ids = ids if row_indices is None else ids.take(row_indices)
    # Nullable dtypes do not depend on whether the partition has a rejected row.
    types_mapper = _NULLABLE_DTYPES.get if job.cause_name else None
    output = table.to_pandas(use_threads=False, types_mapper=types_mapper)
    return pd.concat([ids.reset_index(drop=True), output], axis=1).set_axis(ids.index)


def explain_spark(
    explainer: Explainer,
    frame: Any,
    *,
    ids: str | Sequence[str] = (),
    reasons: bool = False,
    decisions: bool = False,
    rejects: bool = False,
    threads: int = 1,
    **options: Any,
) -> Any:
    """Compute the Shapley values, reasons or decisions of a Spark DataFrame, lazily.

    Args:
        explainer: The explainer, which is sent to the workers with the function.
        frame: A Spark DataFrame with the reference's columns, of a classic or Connect session.
        ids: Columns to copy to the result unchanged.
        reasons, decisions: As in `explain_file`, which gives the same columns and `row`.
        rejects: Give a row that cannot be explained one line, with nulls and its `cause`. By
            default such a row fails the job.
        threads: The number of threads for each task.
        options: Arguments of `Explainer.shap`, or with `reasons` or `decisions` those of
            `Explainer.reasons`, such as `policy`.

    Returns:
        A Spark DataFrame with the same columns as `explain_dask` gives.

    Example:
        >>> from whyso.scale import explain_spark
        >>> X[:100].to_parquet("people.parquet")
        >>> values = explain_spark(ex, spark.read.parquet("people.parquet")).toPandas()
    """
    if not hasattr(frame, "mapInArrow"):
        raise TypeError(f"`frame` is a {type(frame).__module__} object. Pass a Spark DataFrame.")
    from pyspark import cloudpickle
    from pyspark.sql.types import (
        BooleanType,
        DoubleType,
        LongType,
        StringType,
        StructField,
        StructType,
    )

    spec = OutputSpec.from_flags(reasons, decisions, options)
    job = ClusterJob(explainer, frame.columns, ids, threads, spec, rejects)
    session, reference = frame.sparkSession, explainer._state.reference
    # Spark Connect has no broadcast. A classic session broadcasts a large function by itself.
    pickled = cloudpickle.dumps(explainer)
    spark_types = {
        "double": DoubleType,
        "int64": LongType,
        "bool": BooleanType,
        "string": StringType,
    }
    data_types = [frame.schema[name].dataType for name in job.ids]
    data_types += [spark_types[str(arrow_type)]() for arrow_type in job.schema.types]
    schema = StructType(list(map(StructField, job.id_names + job.schema.names, data_types)))
    # Spark's timestamps are instants, and it reads naive ones in the session's time zone.
    dtypes = zip(job.features, reference.take(slice(1)).to_pandas().dtypes, strict=True)
    naive_names = [name for name, dtype in dtypes if get_time_zone(dtype) is None]
    zones = dict.fromkeys(naive_names, session.conf.get("spark.sql.session.timeZone"))
    quoted_names = ["`{}`".format(str(name).replace("`", "``")) for name in job.input_names]
    # mapInArrow takes a dot in a name for a field of a struct, so the job carries the names.
    renamed = frame.select(quoted_names).toDF(*(f"c{j}" for j in range(len(quoted_names))))
    return renamed.mapInArrow(partial(_explain_batches, job, pickled, zones), schema)


def _explain_batches(
    job: ClusterJob, pickled: bytes, zones: Mapping[Any, str], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for renamed in batches:
        batch = pa.RecordBatch.from_arrays(renamed.columns, job.input_names)
        rows = batch.select(job.features).to_pandas(integer_object_nulls=True, date_as_object=False)
        for name, dtype in rows.dtypes.items():
            if name in zones and isinstance(dtype, pd.DatetimeTZDtype):
                rows[name] = rows[name].dt.tz_convert(zones[name]).dt.tz_localize(None)
        table, row_indices = job.explain_rows(rows, pickled)
        ids = batch.select(job.ids).columns  # they stay in Arrow, with their types and nulls
        ids = ids if row_indices is None else [column.take(row_indices) for column in ids]
        yield from pa.table([*ids, *table.columns], job.id_names + job.schema.names).to_batches()
