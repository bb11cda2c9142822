"""Opens results that whyso 0.1.0 pickled, as today's classes."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

from joblib.numpy_pickle import NumpyUnpickler

from whyso.data.validation import FrameRestorer, restore_object_array
from whyso.runtime import pickling
from whyso.storage.registry import DATACLASSES

# The tag of each class, by its path under `whyso` in 0.1.0.
_TAGS = {
    "audit.finding.Finding": "finding",
    "audit.record.Audit": "audit",
    "data.array_table.DenseTable": "dense_table",
    "data.array_table.SparseTable": "sparse_table",
    "data.cells.ColumnOfCells": "mixed_value_column",
    "data.frame_table.FrameTable": "frame_table",
    "data.grid.Grid": "grid",
    "data.intake._RestoreFrame": "frame_restorer",
    "data.players.Players": "feature_groups",
    "data.table.Column": "column",
    "experiments.study.Study": "study",
    "experiments.trials.Trials": "trials",
    "methods.comparison.record.Comparison": "comparison",
    "methods.conditions.Condition": "condition",
    "methods.effects.records.Curve": "curve",
    "methods.effects.records.Curves": "curves",
    "methods.effects.records.Ice": "ice",
    "methods.effects.records.Surface": "surface",
    "methods.group_gap.groups.Rates": "rates",
    "methods.group_gap.record.GroupGap": "group_gap",
    "methods.importance.Importance": "importance",
    "methods.interaction_values.Interactions": "interactions",
    "methods.lime.record.Lime": "lime",
    "methods.lime.tree.LocalTree": "local_tree",
    "methods.permutation.record.PermutationImportance": "permutation_importance",
    "methods.reasons.record.Reasons": "reasons",
    "methods.reasons.texts.Described": "descriptions",
    "methods.recourse.record.Recourse": "recourse",
    "methods.rule_tree.Node": "rule_node",
    "methods.segments.record.Segments": "segments",
    "methods.shapley_values.ShapleyValues": "shapley_values",
    "methods.strength.record.InteractionStrength": "interaction_strength",
    "methods.surrogate.Surrogate": "surrogate",
    "methods.truth.record.TruthTest": "truth_test",
    "methods.what_if.record.WhatIf": "what_if",
}
# Today's name of each renamed field. A field that 0.1.0 lacked takes its default, which describes
# how 0.1.0 computed: with no special values, and with decimals, dates and durations as levels.
_RENAMED_FIELDS = {
    "condition": {"cut_short": "abbreviated_text"},
    "descriptions": {"texts": "text_indices", "sentences": "texts", "cells": "values"},
    "feature_groups": {"of_column": "column_to_feature"},
    "frame_table": {"labels": "row_labels", "restore": "restore_container", "named": "is_named"},
    "grid": {"shares": "fractions", "left_out": "uncovered_fraction"},
    "group_gap": {"own_feature": "group_feature_index", "are_shares": "is_probability"},
    "importance": {
        "measure": "statistic",
        "outputs_share_unit": "has_common_unit",
        "noun": "entry_noun",
    },
    "reasons": {"feature_positions": "feature_indices", "described": "descriptions"},
    "recourse": {"columns": "changed_columns"},
    "rule_node": {"test": "split_text"},
    "what_if": {"subjects": "display_names"},
}
# Constructors from the old fields, where those differ by more than their names.
_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "frame_restorer": FrameRestorer.from_schemas,
    "mixed_value_column": lambda _is_text, _count, _parts: DATACLASSES["mixed_value_column"](
        not _is_text, _count, _parts
    ),
}
_DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x78": zlib.decompress,
    b"\x1f": gzip.decompress,
    b"B": bz2.decompress,
    b"\xfd": lzma.decompress,
    b"]\x00": lzma.decompress,
}


def load_pickle(path: Path) -> Any:
    """Return the content of a pickle or joblib file, with results of 0.1.0 converted."""
    data = path.read_bytes()
    try:
        decompress = next((f for key, f in _DECOMPRESSORS.items() if data.startswith(key)), bytes)
        return _MigratingUnpickler(str(path), BytesIO(decompress(data)), None).load()
    except (pickling.PickleVersionError, MemoryError):
        raise
    except Exception as error:  # a pickle can run any code
        raise ValueError(
            f"{path} is a damaged pickle, or needs a library or a version of one that is not "
            f"installed ({type(error).__name__}: {error})."
        ) from error


class _MigratingUnpickler(NumpyUnpickler):
    """joblib's unpickler, which also reads plain pickles, with the classes of 0.1.0 mapped."""

    is_versioned = False

    def find_class(self, module: str, name: str) -> Any:
        self.is_versioned |= module == pickling.__name__
        if module.startswith("whyso.") and not self.is_versioned:
            path = f"{module.removeprefix('whyso.')}.{name}"
            if path in _TAGS:
                return _create_migrating_class(_TAGS[path])
            if path == "data.intake._restore_object_array":
                return restore_object_array
            if path == "explainer.Explainer":
                raise pickling.PickleVersionError(
                    f"{self.filename} holds an Explainer that whyso 0.1.0 pickled. Only results "
                    "are converted, so create it again from its model and data."
                )
        return super().find_class(module, name)


@cache
def _create_migrating_class(tag: str) -> type:
    """Return a subclass whose instances become today's class on receiving their old fields."""
    cls, new_names = DATACLASSES[tag], {"players": "feature_groups", **_RENAMED_FIELDS.get(tag, {})}

    def set_state(self: Any, state: dict[str, Any]) -> None:
        fields = {new_names.get(name, name): value for name, value in state.items()}
        vars(self).update(vars(_CONSTRUCTORS.get(tag, cls)(**fields)))
        object.__setattr__(self, "__class__", cls)

    return type(cls.__name__, (cls,), {"__setstate__": set_state})
