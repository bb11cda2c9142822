"""What a specialist needs to check or reproduce a report."""

from __future__ import annotations

import hashlib
import platform
import sys
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import pandas as pd

from whyso.data.table import Table
from whyso.diagnostics.identifiers import redact_fallback_reason
from whyso.models.adapters.introspection import get_package
from whyso.models.context import Holdout
from whyso.models.settings import iter_parts
from whyso.report.model_record import ModelRecord, record_model
from whyso.report.source import ReportSource
from whyso.runtime.clock import get_report_time
from whyso.runtime.version import VERSION
from whyso.text.prose import format_name


@dataclass(frozen=True, eq=False)
class Provenance:
    """Plain values only. Each field is also a key in the JSON document."""

    date: str  # of the report, in UTC
    model: str
    model_record: ModelRecord
    backend: str
    fallback_reason: str | None  # why the model is a black box
    is_classifier: bool
    offset_columns: list[str]
    is_exposure: bool  # whether `offset_columns` hold an exposure
    is_per_unit: bool  # whether effects and cases are per unit of exposure
    base_scores: list[float] | None  # for each output; None if there is a level error
    is_exact: bool
    relative_error: float  # of the Shapley values
    max_importance_stderr: float | None
    seed: int
    versions: dict[str, str]
    data_sha256: str
    holdout_sha256: str | None


def record_provenance(source: ReportSource) -> Provenance:
    context, shapley, privacy = source.context, source.analysis.shapley_values, source.privacy
    pairs = zip(context.features.names, privacy.contributes, strict=True)
    private_names = [*(name for name, is_used in pairs if not is_used), *privacy.masked_names]
    versions = {"whyso": VERSION, "Python": platform.python_version()}
    libraries = (get_package(type(part)) for part in iter_parts(context.model.estimator))
    for name in (*libraries, "sklearn", "numpy", "pandas"):
        if library_version := getattr(sys.modules.get(name), "__version__", None):
            versions[name] = library_version
    offset_names = [context.reference.names[j] for j in context.declaration.offset_columns]
    stderrs = source.analysis.importance.stderr
    return Provenance(
        date=get_report_time().date().isoformat(),
        model=context.model.name,
        model_record=record_model(source),
        backend=shapley.route,
        fallback_reason=shapley.note and redact_fallback_reason(shapley.note, private_names),
        is_classifier=context.model.classes is not None,
        offset_columns=list(map(format_name, offset_names)),
        is_exposure=context.declaration.is_exposure,
        is_per_unit=context.model.deployed_model is not None,
        base_scores=None if source.formatter.level_error else np.ravel(shapley.base).tolist(),
        is_exact=shapley.exact,
        relative_error=shapley.relative_error,
        max_importance_stderr=None if stderrs is None else float(stderrs.max()),
        seed=context.seed,
        versions=versions | {"matplotlib": version("matplotlib")},
        data_sha256=_hash_table(context.reference, context.target, context.weights),
        holdout_sha256=context.holdout and _hash_holdout(context.holdout),
    )


def _hash_holdout(holdout: Holdout) -> str:
    rows, target, weights = holdout
    return _hash_table(rows, target, weights if np.ptp(weights) else None)


def _hash_table(rows: Table, target: pd.DataFrame | None, weights: np.ndarray | None = None) -> str:
    """Return the SHA-256 of the column names and the values in row order, without index labels."""
    digest = hashlib.sha256(repr(rows.names).encode())
    if rows.is_sparse:
        matrix = rows.to_native().tocsr()
        for array in (matrix.indptr, matrix.indices, matrix.data):
            digest.update(array.astype(np.float64).tobytes())
    else:
        for column_index in range(len(rows.names)):
            digest.update(rows.hash_values([column_index]).tobytes())
    if target is not None:
        digest.update(pd.util.hash_pandas_object(target, index=False).to_numpy().tobytes())
    if weights is not None:
        digest.update(weights.tobytes())
    return digest.hexdigest()
