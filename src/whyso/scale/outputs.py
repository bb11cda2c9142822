"""What a file or a cluster gets for a batch of rows: Shapley values, reasons or decisions."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from whyso.data.arrays import Ints
from whyso.decisions.policy import ReasonPolicy
from whyso.decisions.reasons.result import Reasons
from whyso.explainer import Explainer
from whyso.methods.shapley.values import ShapleyValues
from whyso.scale.frames import build_values_frame, reserve_name

OutputKind = Literal["values", "reasons", "decisions"]


class BatchOutput(NamedTuple):
    result: ShapleyValues | Reasons
    id_names: list[str]  # the output's names for the id columns, which `table` lacks
    table: pa.Table  # its schema does not depend on the rows
    row_indices: Ints | None  # the input row of each output row; None if they correspond


@dataclass(frozen=True)
class OutputSpec:
    """The kind of output, and the `options` of `Explainer.shap` or of `Explainer.reasons`."""

    kind: OutputKind
    options: Mapping[str, Any]

    @classmethod
    def from_flags(cls, reasons: bool, decisions: bool, options: Mapping[str, Any]) -> OutputSpec:
        if reasons and decisions:
            raise ValueError("`reasons` and `decisions` are different outputs. Set one of them.")
        if not (reasons or decisions):
            if "policy" in options:
                raise ValueError("`policy` needs reasons=True or decisions=True.")
            return cls("values", options)
        # Decisions show no stability, which is costly.
        return cls("reasons", options) if reasons else cls("decisions", {**options, "resamples": 0})

    def get_policy(self, explainer: Explainer) -> ReasonPolicy | None:
        """Return the policy that the output follows, if any."""
        return None if self.kind == "values" else self.options.get("policy") or explainer.policy

    def list_checksums(self, explainer: Explainer) -> dict[str, str]:
        """Return the hashes of the bundle and of the policy by column name, where there are any."""
        policy = self.get_policy(explainer)
        hashes = {"bundle_hash": explainer.bundle_hash, "policy_hash": policy and policy.checksum}
        return {name: value for name, value in hashes.items() if isinstance(value, str)}

    def compute_batch(
        self, explainer: Explainer, rows: Any, ids: Sequence[Hashable]
    ) -> BatchOutput:
        """Return the output for `rows`. `ids` are the names of the columns that will precede it."""
        if self.kind == "values":
            values = explainer.shap(rows, **self.options)
            id_names, frame = build_values_frame(values, ids)
            table = pa.table(list(frame.to_numpy().T), names=list(frame.columns))
            return BatchOutput(values, id_names, table, None)
        reasons, row_indices = explainer.reasons(rows, **self.options), None
        table = _convert_to_arrow(reasons.to_frame().drop(columns=["row", "position"]))
        if self.kind == "reasons":
            row_indices = reasons.positions
        else:
            top = self.options.get("top") or (self.get_policy(explainer) or ReasonPolicy).top
            table = _pivot_reasons(reasons, table, min(top, len(reasons.features)))
        used_names = {"row", *table.column_names}
        id_names = [reserve_name(str(name), used_names) for name in ids]
        return BatchOutput(reasons, id_names, table, row_indices)

    def compute_template(self, explainer: Explainer, ids: Sequence[Hashable]) -> BatchOutput:
        """Return the output for one reference row, which validates `options`."""
        row = explainer._state.reference.take(slice(1)).to_native()
        return self.compute_batch(explainer, row, ids)


def append_constants(
    table: pa.Table, values: Mapping[str, str], id_names: Sequence[str] = ()
) -> pa.Table:
    """Return `table` with a constant column for each of `values`, under a name that is unused."""
    used_names = {*table.column_names, *id_names}
    for name, value in values.items():
        table = table.append_column(reserve_name(name, used_names), pa.repeat(value, len(table)))
    return table


def _convert_to_arrow(frame: pd.DataFrame) -> pa.Table:
    """Return `frame` with objects as strings, even in a column that is empty in this batch."""
    arrays = [
        pa.array(column, pa.large_string() if column.dtype == object else None, from_pandas=True)
        for _, column in frame.items()
    ]
    return pa.table(arrays, names=list(frame.columns))


def _pivot_reasons(reasons: Reasons, table: pa.Table, rank_count: int) -> pa.Table:
    """Return a line for each input row, from `table`, which has one for each of `reasons`."""
    row_count = len(reasons.declined)
    columns = {
        "decision": pa.array(["approved", "declined"]).take(reasons.declined.astype(np.int8)),
        "prediction": pa.array(reasons.prediction),
    }
    if reasons.score is not None:
        columns["score"] = pa.array(reasons.score)
    entries = np.full((rank_count, row_count), -1)
    entries[np.maximum(reasons.ranks - 1, 0), reasons.positions] = np.arange(len(reasons))
    codes = table["feature" if reasons.code_names is None else "code"].cast(pa.large_string())
    fields = {"code": codes, "text": table["text"]}
    if reasons.score is not None:
        fields["points"] = table["points"]
    for rank, indices in enumerate(entries, 1):
        taken = pa.array(indices, mask=indices < 0)
        columns |= {f"{name}_{rank}": values.take(taken) for name, values in fields.items()}
    is_protected = np.zeros(row_count, bool)
    is_protected[reasons.positions[reasons.protected]] = True
    return pa.table(columns | {"protected": is_protected})
