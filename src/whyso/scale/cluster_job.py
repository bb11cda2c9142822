"""The work of one Dask or Spark task, which is the same for both."""

from __future__ import annotations

import pickle
from collections.abc import Hashable, Sequence
from functools import partial
from threading import Lock
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa

from whyso.data.arrays import Ints
from whyso.data.frame_table import locate_columns
from whyso.explainer import Explainer
from whyso.models.building import validate_rows
from whyso.runtime.threads import resolve_thread_count
from whyso.scale.cluster_dtypes import restore_dtypes
from whyso.scale.frames import reserve_name
from whyso.scale.outputs import BatchOutput, OutputSpec, append_constants
from whyso.scale.rejects import SCORING_CAUSE, drop_rows, explain_valid_rows, find_rejection_causes

MAX_CACHED_EXPLAINERS = 4  # in one worker process
_explainer_cache: dict[str, Explainer] = {}  # by job token
_cache_lock = Lock()


class ClusterJob:
    """The settings that are sent with each task. The pickled explainer is sent once, separately.

    The constructor explains one reference row, so that invalid arguments fail on the driver.
    """

    def __init__(
        self,
        explainer: Explainer,
        columns: Sequence[Hashable],
        ids: str | Sequence[Hashable],
        threads: int,
        spec: OutputSpec,
        rejects: bool,
    ) -> None:
        self.token, self.threads, self.spec = uuid4().hex, resolve_thread_count(threads), spec
        self.ids = list[Hashable](dict.fromkeys([ids] if isinstance(ids, str) else ids))
        locate_columns(self.ids, columns, "frame", "`ids` names")
        reference = explainer._state.reference
        self.features = list(reference.names)  # the frame's columns, in the reference's order
        if reference.has_names:
            locate_columns(self.features, columns, "frame", "`data` has")
        elif not set(self.features) <= set(columns):
            self.features = [name for name in columns if name not in self.ids]
            if len(self.features) != len(reference.names):
                raise ValueError(
                    f"`frame` has {len(self.features)} columns besides `ids`, but `data` has "
                    f"{len(reference.names)}. Columns without names are matched by position, so "
                    "pass the same ones."
                )
        self.input_names = list(dict.fromkeys([*self.ids, *self.features]))
        _, self.id_names, table, _ = spec.compute_template(explainer, self.ids)
        self._checksums = spec.list_checksums(explainer)
        self.cause_name = None
        if rejects:
            self.cause_name = reserve_name("cause", {*self.id_names, *table.column_names})
            table = table.append_column(self.cause_name, pa.nulls(len(table), pa.string()))
        # These columns follow `id_names` in the result. Spark takes no large strings.
        self.schema = pa.schema(
            field.with_type(pa.string()) if pa.types.is_large_string(field.type) else field
            for field in append_constants(table, self._checksums, self.id_names).schema
        )

    def explain_rows(
        self, rows: pd.DataFrame, pickled: bytes | memoryview
    ) -> tuple[pa.Table, Ints | None]:
        """Return the columns of `schema`, and their `row_indices` as in `BatchOutput`."""
        if not len(rows):
            return self.schema.empty_table(), None
        explainer, features = self._load_explainer(pickled), rows[self.features]
        if self.cause_name is None:
            _, _, table, row_indices = self._compute_output(explainer, features)
        else:
            table, row_indices = self._explain_with_rejects(explainer, features)
        table = append_constants(table, self._checksums, self.id_names)
        return table.cast(self.schema), row_indices

    def _compute_output(self, explainer: Explainer, rows: pd.DataFrame) -> BatchOutput:
        restored = restore_dtypes(rows, explainer._state.reference)
        return self.spec.compute_batch(explainer, restored, self.ids)

    def _explain_with_rejects(
        self, explainer: Explainer, rows: pd.DataFrame
    ) -> tuple[pa.Table, Ints]:
        """Return the output with a line for each rejected row too, in the order of `rows`."""
        context, rows = explainer._context, rows.reset_index(drop=True)

        def score_rows(subset: pd.DataFrame) -> None:
            table = validate_rows(restore_dtypes(subset, context.reference), context)
            context.model.predict(table, "all")

        causes = find_rejection_causes(score_rows, rows, SCORING_CAUSE)
        rows = drop_rows(rows, causes)
        output, refused = explain_valid_rows(partial(self._compute_output, explainer), rows)
        causes |= {int(rows.index[k]): cause for k, cause in refused.items()}
        rejected = {self.cause_name: pa.array(list(causes.values()), pa.string())}
        if self.spec.kind == "decisions":
            rejected["decision"] = pa.repeat("rejected", len(causes))
        schema = pa.schema(list(self.schema)[: self.schema.get_field_index(self.cause_name) + 1])
        tables, indices = [schema.empty_table(), pa.table(rejected)], np.fromiter(causes, np.intp)
        if output is not None:
            tables.append(output.table.cast(pa.schema(list(schema)[:-1])))
            explained = drop_rows(rows, refused).index.to_numpy()
            selection = slice(None) if output.row_indices is None else output.row_indices
            indices = np.append(indices, explained[selection])
        order = np.argsort(indices, kind="stable")
        # Columns that a table lacks are filled with nulls.
        return pa.concat_tables(tables, promote_options="default").take(order), indices[order]

    def _load_explainer(self, pickled: bytes | memoryview) -> Explainer:
        with _cache_lock:  # so that a worker's threads do not each prepare a copy
            if self.token not in _explainer_cache:
                explainer = pickle.loads(pickled)
                state = explainer._state = explainer._state.replace_fields(threads=self.threads)
                state.model.set_threads(self.threads)
                self.spec.compute_template(explainer, self.ids)
                if len(_explainer_cache) >= MAX_CACHED_EXPLAINERS:
                    del _explainer_cache[next(iter(_explainer_cache))]
                _explainer_cache[self.token] = explainer
            return _explainer_cache[self.token]
