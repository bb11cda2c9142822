"""The output axis: the last axis of a result's arrays, present only if there are several outputs.

Methods compute with the axis and squeeze it when they create a result. `OutputResult` restores it,
selects from it and names it, so that no result class has to branch on the number of outputs.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.results.result import Result
from whyso.results.selection import find_output
from whyso.text.format import format_number

MAX_SUMMARY_OUTPUTS = 4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OutputResult(Result):
    """The base of results whose arrays gain a last axis for a multiclass or multi-target model.

    Attributes:
        values: The estimates. Each subclass states their shape.
        stderr: Their standard errors, in the same shape; None if the values are exact.
        exact: Whether `stderr` is None.
        unit: The unit of `values` in words, such as "log-odds of income = 1".
        units: The unit of each output.
        outputs: The classes or targets along the last axis; None if there is one output.
        note: Why the model was explained as a black box, as a clause; otherwise None.
    """

    # The arrays that end in the output axis, and the tuples that have an entry for each output.
    OUTPUT_FIELDS: ClassVar[tuple[str, ...]] = ("values", "stderr")

    values: Floats
    stderr: Floats | None
    unit: str
    units: tuple[str, ...]
    outputs: tuple[Hashable, ...] | None
    note: str | None

    @property
    def exact(self) -> bool:
        return self.stderr is None

    def select(self, *, output: Hashable) -> Self:
        """Select one output of a multiclass or multi-target result.

        Args:
            output: One of `outputs`.

        Returns:
            A result of the same class, without the output axis.

        Example:
            >>> both = whyso.Explainer(model.predict_proba, X[:100]).pdp("age", grid=[30, 50])
            >>> both.values.shape, both.select(output=1).values.shape
            ((2, 2), (2,))
        """
        return self.take_output(find_output(output, self.outputs))

    def take_output(self, index: int) -> Self:
        """Return the result for the output at `index`; `self` if there is only one output."""
        if self.outputs is None:
            return self
        fields: dict[str, Any] = {}
        for name in ("units", *self.OUTPUT_FIELDS):
            if isinstance(value := getattr(self, name), tuple):
                fields[name] = (value[index],)
            elif value is not None:
                fields[name] = squeeze_output_axis(value[..., index, np.newaxis])
        return replace(self, **fields, unit=self.units[index], outputs=None)

    def expand_outputs(self, array: Any) -> Floats:
        """Return one of this result's arrays with an output axis, even if its length is 1."""
        return expand_output_axis(array, self.outputs)

    def _select_for_plot(self, output: Hashable | None, default: int = 0) -> tuple[Self, list[str]]:
        """Return the result for `output`, or for the output at index `default` with a note."""
        index, notes = choose_plot_output(output, self.outputs, default)
        return self.take_output(index), notes

    def _create_frame(self, arrays: Mapping[str, Floats | None], index: pd.Index) -> pd.DataFrame:
        """Return a column for each array, or each (array, output) pair. None gives zeros."""
        columns: Any = list(arrays)
        if self.outputs is not None:
            columns = pd.MultiIndex.from_product([columns, self.outputs], names=[None, "output"])
        shape = len(index), len(self.units)
        blocks = [np.zeros(shape) if a is None else a.reshape(shape) for a in arrays.values()]
        return pd.DataFrame(np.hstack(blocks), index, columns)

    def _format_headers(self, single_output_header: str) -> list[str]:
        """Return the headers of a summary's value columns: the outputs, if there are several."""
        return list(map(str, (self.outputs or [single_output_header])[:MAX_SUMMARY_OUTPUTS]))


def format_outputs(values: Any, signed: bool = False) -> list[str]:
    """Return the cells of a summary row, from one value or from one value for each output."""
    shown = np.atleast_1d(values)[:MAX_SUMMARY_OUTPUTS]
    return [format_number(value, signed=signed) for value in shown]


def format_accuracy(stderr: Floats | None, method: str = "Sampled") -> str:
    """Return a sentence that gives the largest standard error; "Exact." if `stderr` is None."""
    if stderr is None:
        return "Exact."
    return f"{method}: standard errors are at most {format_number(stderr.max(initial=0), 2)}."


def get_unit_fields(context: Context, scale: Scale) -> dict[str, Any]:
    """Return the fields `unit`, `units`, `outputs` and `note` of a result on `scale`."""
    outputs = context.model.outputs
    return {
        "unit": outputs.format_unit(scale),
        "units": outputs.format_units(scale),
        "outputs": outputs.names if len(outputs) > 1 else None,
        "note": context.model.fallback_reason,
    }


def has_common_unit(context: Context, predictions: Floats) -> bool:
    """Return whether the outputs are classes. A function's are if its `predictions` sum to 1."""
    sums_to_one = np.allclose(predictions.sum(axis=1), 1, atol=1e-4)
    return context.model.outputs.is_probability or bool(sums_to_one)


def squeeze_output_axis(array: Floats | None) -> Any:
    """Return a read-only view without a last axis of length 1; a float if no axis remains."""
    if array is None:
        return None
    view = array[..., 0] if array.shape[-1] == 1 else array.view()
    view.flags.writeable = False
    return view if view.ndim else float(view)


def expand_output_axis(array: Any, outputs: Sequence[Hashable] | None) -> Floats:
    """Return `array` with a last axis of length 1 added if `outputs` is None."""
    return np.asarray(array)[..., np.newaxis] if outputs is None else np.asarray(array)


def choose_plot_output(
    output: Hashable | None, outputs: Sequence[Hashable] | None, default: int = 0
) -> tuple[int, list[str]]:
    """Return the index of `output`; or if that is None, `default` and a note for the plot."""
    if output is not None:
        return find_output(output, outputs), []
    if outputs is None:
        return 0, []
    return default, [f"One of {len(outputs)} outputs; output= picks another."]


def create_output_columns(
    arrays: Mapping[str, Any], outputs: Sequence[Hashable] | None
) -> dict[str, Any]:
    """Return flat frame columns: `name` for each array, or `name output` for several outputs."""
    if outputs is None:
        return dict(arrays)
    return {
        f"{name} {output}": array[:, index]
        for name, array in arrays.items()
        for index, output in enumerate(outputs)
    }
