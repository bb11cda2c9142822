"""A global surrogate: a small regression tree fitted to the model's predictions."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from whyso.data.arguments import validate_integer
from whyso.data.arrays import Floats, Ints
from whyso.methods.rules.conditions import CodedColumn
from whyso.methods.rules.tree import Node, RuleTree, draw_tree
from whyso.methods.shapley.compute import MAX_VALUE_COUNT
from whyso.methods.special_values import find_special_values
from whyso.models.batched_predictor import BatchedPredictor
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.models.reference_sample import sample_distinct_rows
from whyso.results.output_axis import (
    OutputResult,
    create_output_columns,
    format_outputs,
    get_unit_fields,
    has_common_unit,
    squeeze_output_axis,
)
from whyso.results.result import Summary, format_black_box_facts
from whyso.results.selection import check_scale
from whyso.runtime.progress import Progress
from whyso.runtime.threads import map_ordered, partition_by_cost
from whyso.stats.r_squared import compute_r_squared
from whyso.text.format import format_count, format_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_ROWS, MAX_ROWS = 8, 50_000
MAX_LEAVES = 64
MIN_DISTINCT_ROWS = 64  # below this, copies of one row go to both the training and the test set
TEST_ROW_INTERVAL = 4
ENCODING_SECONDS = 4e-8  # for each value


@dataclass(frozen=True, eq=False, repr=False)
class Surrogate(OutputResult):
    """The result of `Explainer.surrogate`: a small tree fitted to the model's predictions.

    Attributes:
        rules: Each leaf's rule in words.
        shares: Each leaf's fraction of the rows, by weight.
        values: Each leaf's prediction.
        stderr: The standard error of that mean, given the rule.
        fidelity, fidelity_stderr: R² against the model on the held-out rows, and its error.
        nodes, leaves: The tree's nodes in preorder, and its leaves. Each has `rule`, `conditions`,
            `share` and `value`.
        leaf_of_row: Each reference row's leaf index, or −1 if the row was not used.
        rows_fitted, rows_held_out: The sizes of the training set and the test set.
        is_capped: Whether those are a sample of the reference.
        exact, unit, units, outputs, note: As in `OutputResult`.
    """

    OUTPUT_FIELDS = ("values", "stderr", "fidelity", "fidelity_stderr")

    nodes: tuple[Node, ...]
    stderr: Floats
    fidelity: Any
    fidelity_stderr: Any
    leaf_of_row: Ints
    rows_fitted: int
    rows_held_out: int
    is_capped: bool

    @property
    def leaves(self) -> list[Node]:
        return [node for node in self.nodes if node.is_leaf]

    @property
    def rules(self) -> list[str]:
        return [leaf.rule for leaf in self.leaves]

    @property
    def shares(self) -> Floats:
        return np.array([leaf.share for leaf in self.leaves])

    def take_output(self, index: int) -> Self:
        nodes = tuple(replace(node, value=(node.value[index],)) for node in self.nodes)
        return self if self.outputs is None else replace(super().take_output(index), nodes=nodes)

    def to_frame(self) -> pd.DataFrame:
        """Convert the leaves to a frame.

        Returns:
            The columns `rule`, `share`, `value` and `stderr`, with a row for each leaf. With
            several outputs, each has its own `value` and `stderr`.

        Example:
            >>> ex.surrogate(leaves=4).to_frame().shape
            (4, 4)
        """
        columns = create_output_columns({"value": self.values, "stderr": self.stderr}, self.outputs)
        frame = pd.DataFrame({"rule": self.rules, "share": self.shares, **columns})
        return frame.rename_axis("leaf")

    def plot(self, ax: Axes | None = None, *, output: Hashable | None = None) -> Axes:
        """Draw the tree as an outline, with each leaf's prediction and fraction of the rows.

        Args:
            ax: The axes to draw on; by default, those of a new figure.
            output: The class or target to draw; by default, the first.

        Returns:
            The matplotlib axes.

        Example:
            >>> ax = ex.surrogate(leaves=4).plot()
        """
        result, notes = self._select_for_plot(output)
        notes = [result._format_fidelity(), *self._format_sampling(), *notes]
        return draw_tree(result.nodes, result.unit, notes, ax)

    def _format_fidelity(self) -> str:
        estimate = f"{self.fidelity:.2f} ± {self.fidelity_stderr:.2f}"
        return f"Fidelity: R² {estimate} on {self.rows_held_out:,} held-out rows."

    def _format_sampling(self) -> list[str]:
        row_count = self.rows_fitted + self.rows_held_out
        return [f"Based on a sample of {row_count:,} rows."] if self.is_capped else []

    def _build_summary(self) -> Summary:
        headers = self._format_headers("value")
        prefixes = [""] if self.outputs is None else [f"{header}: " for header in headers]
        facts = [
            prefix + self.take_output(k)._format_fidelity() for k, prefix in enumerate(prefixes)
        ]
        facts += [*self._format_sampling(), *format_black_box_facts(self.note)]
        table = [["leaf", "rows", *headers]]
        for index, leaf in enumerate(self.leaves):
            facts.append(f"Leaf {index}: {leaf.rule}")
            table.append([str(index), format_percent(leaf.share), *format_outputs(leaf.value)])
        title = f"Surrogate tree with {format_count(len(self.leaves), 'rule')}, in {self.unit}"
        return Summary(title, facts, table, 0)


def fit_surrogate(context: Context, leaves: int, scale: Scale) -> Surrogate:
    """Return a tree of up to `leaves` leaves, fitted to 3/4 of the rows and tested on the rest."""
    check_scale(scale)
    if validate_integer("leaves", leaves, 2) > MAX_LEAVES:
        raise ValueError(f"`leaves` is {leaves}, too many to read. Pass at most {MAX_LEAVES}.")
    column_count = len(context.reference.names)
    sample = sample_distinct_rows(context, min(MAX_ROWS, max(MAX_VALUE_COUNT // column_count, 200)))
    if (row_count := int(sample.counts.sum())) < MIN_ROWS:
        raise ValueError(
            f"`data` has {format_count(row_count, 'row')} with any weight, too few to fit a tree "
            f"on some and test it on the others. Pass at least {MIN_ROWS}."
        )
    rows = context.reference.take(sample.row_indices)
    with Progress("Surrogate", len(rows)) as progress:
        targets = BatchedPredictor(context.model, context, scale)(rows, progress.advance)

    # A row's copies stay together, or the tree would be tested on its training rows. Only a table
    # with few distinct rows needs each of them in both sets.
    copies = sample.counts if len(rows) < MIN_DISTINCT_ROWS else np.ones(len(rows), np.int64)
    test_counts = np.diff(np.cumsum(copies) // TEST_ROW_INTERVAL, prepend=0)
    train_counts = copies - test_counts
    weights = copies.sum() * sample.weights / copies  # of one copy
    codes = [find_special_values(context, j) for j in range(column_count)]

    def encode_column(j: int) -> CodedColumn:
        return CodedColumn.from_table(rows, j, context.features, sample.weights, codes[j])

    parts = partition_by_cost(column_count, ENCODING_SECONDS * len(rows), context.threads)
    groups = map_ordered(
        lambda part: [*map(encode_column, range(column_count)[part])], parts, len(parts)
    )
    columns = [column for group in groups for column in group]
    is_common = has_common_unit(context, targets)
    tree = RuleTree(columns, targets, weights * train_counts, int(leaves), None, is_common)
    nodes, predictions = list(tree.iter_nodes(sample.weights)), tree.predict_targets()
    fidelity, influence = compute_r_squared(targets, predictions, weights * test_counts)

    def estimate_stderr(deviations: Floats, counts: Ints) -> Floats:
        return np.sqrt((counts * weights**2) @ deviations**2) / (counts @ weights)

    labels = np.empty(len(rows), np.intp)
    leaf_nodes = [(node, indices) for node, indices in nodes if node.is_leaf]
    for label, (_, indices) in enumerate(leaf_nodes):
        labels[indices] = label
    residuals = targets - predictions
    errors = [estimate_stderr(residuals, train_counts * (labels == k)) for k in np.unique(labels)]
    return Surrogate(
        nodes=tuple(node for node, _ in nodes),
        values=squeeze_output_axis(np.array([node.value for node, _ in leaf_nodes])),
        stderr=squeeze_output_axis(np.array(errors)),
        fidelity=squeeze_output_axis(fidelity),
        fidelity_stderr=squeeze_output_axis(estimate_stderr(influence, test_counts)),
        leaf_of_row=sample.expand_labels(labels),
        rows_fitted=int(train_counts.sum()),
        rows_held_out=int(test_counts.sum()),
        is_capped=sample.is_capped,
        **get_unit_fields(context, scale),
    )
