"""Explaining more rows than fit in memory: files in batches, Dask and Spark."""

from whyso.scale.clusters import explain_dask, explain_spark

__all__ = ["explain_dask", "explain_spark"]
