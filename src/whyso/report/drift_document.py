"""The part of a drift result that may be shared, and that part as JSON."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from whyso.audit.finding import Finding
from whyso.data.arrays import Bools
from whyso.monitoring.result import DriftResult
from whyso.results.json_values import to_json_value
from whyso.runtime.version import VERSION

Result = TypeVar("Result", bound=DriftResult)

JSON_VERSION = 1
_SCALARS = (
    *("row_count", "scored_rows", "explained_rows", "outcome_rows"),
    *("score_psi", "chance_psi", "score_shift", "score_shift_stderr", "decline_rate"),
)
_FINDING_FIELDS = "status", "code", "message", "measure", "figure", "interval", "threshold"


def find_named_features(drift: DriftResult) -> Bools:
    """Return a mask of the features that affect a prediction or a finding. No other is named."""
    is_named = np.fmax(drift.importance, drift.effects) > 1e-9 * drift.importance.max()
    flagged = {name for finding in drift.findings for name in finding.features}
    return is_named | np.array([name in flagged for name in drift.features])


def get_public_labels(drift: DriftResult) -> list[str]:
    return list(map(drift.disclosure.mask_label, drift.features, drift.feature_groups.labels))


def is_describable(drift: DriftResult) -> bool:
    """Return whether there are enough rows for their figures to disclose no single one."""
    return drift.row_count >= drift.disclosure.min_group_rows


def redact_drift(drift: Result) -> Result:
    """Return the result without private bins, and without figures that rest on a few rows."""
    min_rows = drift.disclosure.min_group_rows
    parts = {k: redact_drift(part) for k, part in drift.by_period.items() if is_describable(part)}
    tables: dict[str, Any] = {
        name: table[table["row_count"] >= min_rows]
        for name in ("calibration", "bands")
        if (table := getattr(drift, name)) is not None
    }
    return replace(drift, by_period=parts, bins=_pool_private_bins(drift.bins), **tables)


def _pool_private_bins(bins: pd.DataFrame) -> pd.DataFrame:
    """Return the public columns' bins, with each column's rare values summed in one."""
    columns = pd.Series(pd.factorize(bins["column"])[0], bins.index)
    is_private = ~bins["is_public"]
    has_private_edge = (is_private & (bins["kind"] == "range")).groupby(columns).transform("any")
    is_kept = ~is_private.groupby(columns).transform("all") & ~has_private_edge
    pooled = bins[is_kept & is_private].assign(bin="rare values", kind="other", is_public=True)
    for name in "reference", "new":
        pooled[name] = pooled[name].groupby(columns).transform("sum")
    pooled = pooled.drop_duplicates("column", keep="last")
    return pd.concat([bins[is_kept & ~is_private], pooled]).sort_index()


def build_drift_document(drift: DriftResult) -> dict[str, Any]:
    """Return the result as JSON values, after the privacy filter. `version` names the layout."""
    drift, is_named = redact_drift(drift), find_named_features(drift)
    document = {
        "version": JSON_VERSION,
        "written_by": VERSION,
        "unit": drift.unit,
        "outputs": drift.outputs,
        "reference_rows": drift.reference_rows,
        "reference_score": drift.reference_score,
        "rule": drift.rule,
        "reference_decline_rate": drift.reference_decline_rate,
        **_describe_rows(drift, is_named),
        "periods": [
            {"period": label, **_describe_rows(part, is_named)}
            for label, part in drift.by_period.items()
        ],
    }
    if is_describable(drift):
        masked = drift.bins.assign(column=drift.bins["label"])
        document["bins"] = _to_records(masked[["column", "bin", "kind", "reference", "new"]])
        document["score_bins"] = _to_records(drift.score_bins)
        document["bands"] = _to_records(drift.bands)
    return dict(to_json_value(document))


def _describe_rows(drift: DriftResult, is_named: Bools) -> dict[str, Any]:
    findings = [_describe_finding(drift, finding) for finding in drift.findings]
    document = {"status": drift.status, "row_count": drift.row_count, "findings": findings}
    if not is_describable(drift):
        return document
    labels, features = get_public_labels(drift), []
    for j in filter(is_named.__getitem__, drift.rank_features()):
        name, reasons = drift.features[j], drift.reasons
        features.append(
            {
                "name": drift.disclosure.masked_names.get(name, name),
                "label": labels[j],
                "psi": drift.feature_psi[j],
                "effect": drift.effects[j],
                "value": drift.values[j],
                "stderr": None if drift.stderr is None else drift.stderr[j],
                "chance_stderr": drift.chance_stderr[j],
                "reason_share": None if reasons is None else reasons["new"].iloc[j],
                "reference_reason_share": None if reasons is None else reasons["reference"].iloc[j],
            }
        )
    tables = {name: _to_records(getattr(drift, name)) for name in ("performance", "calibration")}
    return (
        document
        | {name: getattr(drift, name) for name in _SCALARS}
        | {"features": features}
        | tables
    )


def _describe_finding(drift: DriftResult, finding: Finding) -> dict[str, Any]:
    names = [drift.disclosure.masked_names.get(name, name) for name in finding.features]
    fields = {name: getattr(finding, name) for name in _FINDING_FIELDS}
    return fields | {"features": names, "details": finding.details}


def _to_records(table: pd.DataFrame | None) -> Any:
    return None if table is None else table.to_dict("records")
