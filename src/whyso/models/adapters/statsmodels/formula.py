"""How a statsmodels model with a formula is converted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.data.validation import validate_table
from whyso.models.adapters.column_lineage import ColumnLineage, create_many_to_one_lineage
from whyso.models.adapters.input_types import InputType, InputTypes, SourceColumns
from whyso.models.adapters.introspection import get_package
from whyso.models.adapters.statsmodels.design import Design
from whyso.models.adapters.statsmodels.interactions import create_factor_spec, iter_products
from whyso.models.adapters.statsmodels.shapes import trace_block_shape
from whyso.models.adapters.statsmodels.terms import (
    iter_term_values,
    list_training_columns,
    read_terms,
)
from whyso.models.adapters.weighted_sum import Member, SpecAdapter, WeightedSumSpec
from whyso.models.representation import (
    LinearModelSpec,
    ModelSpec,
    Product,
    ProductSumSpec,
    UnsupportedModelError,
)
from whyso.text.format import format_list


class FormulaDesign(Design):
    """The inputs are the factors of patsy's interaction terms, followed by the *blocks*.

    A block is the sum of all other terms that read the same columns, and has an input for each raw
    score. That is much smaller than the design matrix.
    """

    def __init__(self, data: Any, coefficients: Floats | None) -> None:
        self.coefficients, self._data = coefficients, data
        # The attribute is `design_info` before statsmodels 0.15.
        self._spec = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
        columns = list_training_columns(data)
        terms = (self._spec and read_terms(self._spec, set(columns))) or []
        used = frozenset[str]().union(*(term.sources for term in terms))
        self._names = [name for name in columns if name in used]
        self.input_names = self.required_names = tuple(self._names) or None

        self._constants = [term for term in terms if not term.sources]
        terms = [term for term in terms if term.sources and len(term.indices)]
        is_patsy = get_package(type(self._spec)) == "patsy"
        self._interactions = [term for term in terms if is_patsy and term.is_interaction]
        self._terms = [term for term in terms if not (is_patsy and term.is_interaction)]
        self._factor_spec, self._factors = None, []
        if self._interactions:
            self._factor_spec = create_factor_spec(self._spec, [t.key for t in self._interactions])
            self._factors = read_terms(self._factor_spec, used) or []

        score_count = 1 if coefficients is None else coefficients.shape[1]
        self._input_terms = [factor for factor in self._factors for _ in factor.indices]
        self._block_inputs: dict[frozenset[str], slice] = {}
        for term in self._terms:
            if term.sources not in self._block_inputs:
                start = len(self._input_terms)
                self._block_inputs[term.sources] = slice(start, start + score_count)
                self._input_terms += [term] * score_count

    def get_input_types(self, columns: SourceColumns) -> InputTypes:
        """A formula's model keeps its labels in its frame, even after `remove_data`."""
        for name, column in zip(self._names, columns, strict=False):
            values = pd.Series(self._data.frame[name]).dropna()
            if pd.api.types.infer_dtype(values) in ("string", "boolean", "categorical"):
                labels = tuple(values.drop_duplicates().tolist())
                yield column, InputType("label", labels, is_category_dtype=False)

    def to_estimator_input(self, table: Table) -> Any:
        return table.to_native() if self.input_names is None else self._to_frame(table)

    def _to_frame(self, table: Table) -> pd.DataFrame:
        if len(table.names) != len(self._names):
            raise ValueError(
                f"`data` has {len(table.names)} columns without names, but the model's formula "
                f"reads {format_list(self._names)}. Pass a frame with those columns."
            )
        # statsmodels realigns its output by row label, which fails if a label repeats.
        return table.to_pandas().set_axis(self._names, axis=1).reset_index(drop=True)

    def convert(self) -> ModelSpec:
        coefficients = self.coefficients
        assert coefficients is not None
        if not self._input_terms:
            raise UnsupportedModelError("its formula reads values that are not columns of its data")
        identity = np.eye(coefficients.shape[1])
        intercept = coefficients[[j for term in self._constants for j in term.indices]].sum(axis=0)
        slopes = np.zeros((len(self._input_terms), len(identity)))
        for term in self._terms:
            if coefficients[term.indices].any():  # a regularized fit may leave a column unused
                slopes[self._block_inputs[term.sources]] = identity
        if not self._interactions:
            return LinearModelSpec(slopes, intercept)
        inputs = {factor.name: factor.indices for factor in self._factors}
        products = [
            Product([inputs[name] for name in names], tensor)
            for term in self._interactions
            for names, tensor in iter_products(self._spec, term.key, coefficients[term.indices])
        ]
        specs: list[ModelSpec] = [ProductSumSpec(products)]
        specs += [LinearModelSpec(slopes, np.zeros_like(intercept))] if slopes.any() else []
        return WeightedSumSpec([Member(SpecAdapter(spec), identity) for spec in specs], intercept)

    def compute_lineage(self, table: Table) -> Sequence[ColumnLineage] | None:
        lineages = [
            create_many_to_one_lineage(
                map(self._names.index, term.sources),
                f"its formula's term {term.name} mixes columns",
            )
            for term in self._input_terms
        ]
        for sources, inputs in self._block_inputs.items():
            if len(sources) == 1 and self.coefficients is not None:
                terms = [term for term in self._terms if term.sources == sources]
                lineages[inputs] = [
                    trace_block_shape(
                        self._spec, terms, slopes, self._names, lineages[inputs.start]
                    )
                    for slopes in self.coefficients.T
                ]
        return lineages

    def transform(self, table: Table) -> Table:
        assert self.coefficients is not None
        frame, inputs = self._to_frame(table), np.zeros((len(self._input_terms), len(table)))
        for factor, matrix, rows in iter_term_values(self._factor_spec, self._factors, frame):
            inputs[factor.indices] = matrix[rows].T
        for term, matrix, rows in iter_term_values(self._spec, self._terms, frame):
            sums = np.einsum("rc,ck->kr", matrix, self.coefficients[term.indices])
            inputs[self._block_inputs[term.sources]] += sums[:, rows]
        return validate_table(inputs.T)
