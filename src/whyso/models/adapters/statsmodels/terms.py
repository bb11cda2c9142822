"""The terms of a patsy or formulaic formula: the columns that they read, and their values."""

import ast
import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats, Ints
from whyso.models.adapters.introspection import get_package
from whyso.text.format import format_list, get_first_line


class Term(NamedTuple):
    """One term of a formula's right-hand side."""

    key: Any  # the formula library's own object
    name: str
    sources: frozenset[str]  # the data columns that it reads
    indices: Ints  # of its columns in the design matrix
    is_lookup: bool  # whether it reads one column, which has few distinct values
    is_interaction: bool  # whether its factors read different columns


def list_training_columns(data: Any) -> list[str]:
    """Return the column names of the frame or dict that a formula was fitted on."""
    frame = getattr(data, "frame", {})
    names = getattr(getattr(frame, "dtype", None), "names", None)  # of a record array
    return list(names or getattr(frame, "columns", frame))


def parse_factor(code: str, columns: Collection[str]) -> ast.expr:
    """Return the syntax tree of a factor's expression, with each quoted column as `Q("name")`."""
    if code in columns and not code.isidentifier():  # formulaic has removed the backticks
        code = f"Q({code!r})"
    else:
        code = re.sub("`([^`]*)`", lambda match: f"Q({match[1]!r})", code.strip())
    return ast.parse(code, mode="eval").body


def find_source_columns(code: str, columns: Collection[str]) -> frozenset[str]:
    """Return those of `columns` that a factor's Python expression reads."""
    nodes = list(ast.walk(parse_factor(code, columns)))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Q":
            names.update(getattr(argument, "value", "") for argument in node.args)
    return frozenset(name for name in names if name in columns)


def read_terms(spec: Any, columns: Collection[str]) -> list[Term] | None:
    """Return the terms of a patsy `DesignInfo` or a formulaic `ModelSpec`.

    Returns None if a factor reads none of `columns`, and so takes its values from elsewhere.
    """
    terms = []
    for key, indices in spec.term_slices.items():
        if get_package(type(spec)) == "patsy":
            codes = [factor.name() for factor in key.factors]
            kinds = [spec.factor_infos[factor].type for factor in key.factors]
        else:
            codes = [f.expr for f in key.factors if f.eval_method.value != "literal"]
            kinds = [spec.encoder_state[c][0].value for c in codes if c in spec.encoder_state]
        sources = [find_source_columns(code, columns) for code in codes]
        if not all(sources):
            return None
        design_indices = np.arange(indices.start, indices.stop)
        names = frozenset[str]().union(*sources)
        flags = "categorical" in kinds and len(names) == 1, len(set(sources)) > 1
        terms.append(Term(key, ":".join(codes), names, design_indices, *flags))
    return terms


def iter_term_values(
    spec: Any, terms: Sequence[Term], frame: pd.DataFrame
) -> Iterator[tuple[Term, Floats, Ints | slice]]:
    """Yield each term, its design matrix, and the index in that matrix of each row of `frame`.

    Categorical terms are evaluated on distinct values only, since patsy is slow for them.
    """
    for is_lookup in (False, True):
        if not (group := [term for term in terms if term.is_lookup == is_lookup]):
            continue
        columns = frame[sorted(frozenset[str]().union(*(term.sources for term in group)))]
        columns, codes = _deduplicate_columns(columns) if is_lookup else (columns, {})
        subset = spec.subset([term.key for term in group])
        matrix = _build_matrix(subset, columns)
        for term in group:
            rows = codes[min(term.sources)] if is_lookup else slice(None)
            yield term, matrix[:, subset.term_slices[term.key]], rows


def _build_matrix(spec: Any, frame: pd.DataFrame) -> Floats:
    """Return the design matrix, or raise ValueError if a row has no finite one."""
    try:
        if get_package(type(spec)) == "patsy":
            from patsy import build_design_matrices

            matrix = build_design_matrices([spec], frame, NA_action="raise")[0]
        else:
            matrix = spec.get_model_matrix(frame, output="numpy", na_action="raise")
        return np.asarray_chkfinite(matrix, np.float64)
    except Exception as error:  # a formula can call any function
        missing = frame.columns[frame.isna().any()]
        cause = f"missing values in {format_list(missing)}" if len(missing) else None
        raise ValueError(
            "The model's formula cannot be applied to the rows: "
            f"{cause or get_first_line(error)}. Correct or drop those rows."
        ) from error


def _deduplicate_columns(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[Hashable, Ints]]:
    """Return each column's distinct values, repeated to one length, and each row's index there."""
    codes = {name: pd.factorize(column)[0] for name, column in frame.items()}
    codes = {name: c + (c.min() < 0) for name, c in codes.items()}  # missing values are -1
    length = max(c.max() for c in codes.values()) + 1
    distinct = {}
    for name, column in frame.items():
        rows = np.zeros(length, np.intp)
        rows[codes[name]] = np.arange(len(frame))
        distinct[name] = column.iloc[rows].reset_index(drop=True)
    return pd.DataFrame(distinct), codes
