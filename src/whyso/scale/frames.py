"""Shapley values as one flat table, for files and clusters."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats
from whyso.methods.shapley.values import ShapleyValues
from whyso.results.output_axis import expand_output_axis


def build_values_frame(
    values: ShapleyValues, ids: Iterable[Hashable] = ()
) -> tuple[list[str], pd.DataFrame]:
    """Return the output names of the columns `ids`, and a frame with a row per explained row.

    Its columns are named like `age`, `age_stderr` (if sampled), `_base` and `_prediction`, and with
    several outputs like `age[setosa]`. A feature keeps its name; any other column that would
    collide with one gains leading underscores.
    """
    outputs, used_names = values.outputs, set[str]()
    output_suffixes = [""] if outputs is None else [f"[{output}]" for output in outputs]

    def create_names(stems: Iterable[object], suffix: str = "") -> list[str]:
        names = (f"{stem}{output}{suffix}" for output in output_suffixes for stem in stems)
        return [reserve_name(name, used_names) for name in names]

    def flatten_outputs(array: Floats) -> Floats:
        return expand_output_axis(array, outputs).transpose(2, 1, 0).reshape(-1, len(values))

    names, blocks = create_names(values.features), [flatten_outputs(values.values)]
    id_names = [reserve_name(str(name), used_names) for name in ids]
    if values.stderr is not None:
        names += create_names(values.features, "_stderr")
        blocks.append(flatten_outputs(values.stderr))
    predictions = expand_output_axis(values.prediction, outputs).T
    names += create_names(["_base"]) + create_names(["_prediction"])
    blocks += [np.broadcast_to(np.reshape(values.base, (-1, 1)), predictions.shape), predictions]

    # Each column is contiguous in memory, so Arrow takes it without a copy.
    matrix = np.concatenate(blocks, out=np.empty((len(names), len(values))))
    return id_names, pd.DataFrame(matrix.T, columns=names, copy=False)


def reserve_name(name: str, used_names: set[str]) -> str:
    """Return `name` with enough leading underscores to be unique, and add it to `used_names`."""
    while name in used_names:
        name = f"_{name}"
    used_names.add(name)
    return name
