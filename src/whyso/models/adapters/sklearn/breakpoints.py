"""Where the output of a Pipeline step is monotone, or polynomial, in its source column.

A step that is not listed here has unknown breakpoints, so nothing is proved through it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from whyso.models.adapters.column_lineage import Breakpoints, ColumnLineage, Pieces
from whyso.models.adapters.introspection import get_exact_class_name
from whyso.models.adapters.optbinning import list_bin_edges
from whyso.models.adapters.sklearn.library_steps import get_library_class

_SCALERS = ("MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler")
_MONOTONE_STEPS = (*_SCALERS, "Binarizer", "PowerTransformer", "QuantileTransformer")
_STEP_BINNINGS = ("OptimalBinning", "ContinuousOptimalBinning", "MulticlassOptimalBinning")
_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
# Below its breakpoint a logarithm or a root is NaN, which a later step may impute.
_UFUNC_BREAKPOINTS: dict[str, Breakpoints] = {
    **dict.fromkeys(("arcsinh", "arctan", "cbrt", "ceil", "exp", "expm1", "floor"), ()),
    **dict.fromkeys(("negative", "rint", "sign", "tanh", "trunc"), ()),
    **dict.fromkeys(("absolute", "log", "log10", "log2", "sqrt", "square"), (0.0,)),
    "log1p": (-1.0,),
}


def add_breakpoints(step: Any, lineage: Sequence[ColumnLineage]) -> list[ColumnLineage]:
    """Return one step's `lineage`, with what is known of the order of each single-source output."""
    class_name, indicator = get_exact_class_name(step), getattr(step, "indicator_", None)
    if get_library_class(step) == ("optbinning", "BinningProcess"):
        variables = map(step.get_binned_variable, step.get_support(names=True).tolist())
        return list(map(_add_bin_edges, variables, lineage))
    if class_name is None:
        return [ColumnLineage(entry.columns, entry.causes) for entry in lineage]
    first_indicator = len(lineage) - (0 if indicator is None else len(indicator.features_))
    by_source: dict[int, tuple[Breakpoints, Pieces | None]] = {}
    annotated, is_identity = [], _is_identity(step, class_name)
    for index, entry in enumerate(lineage):
        if len(entry.columns) == 1:
            (source,) = entry.columns
            if source not in by_source:
                breakpoints = () if is_identity else _list_breakpoints(step, class_name, source)
                pieces = Pieces() if is_identity else _find_pieces(step, class_name, source)
                by_source[source] = breakpoints, pieces
            breakpoints, pieces = by_source[source]
            if pieces and index >= first_indicator:
                pieces = Pieces(pieces.knots, 0)
            is_unchanged = is_identity and index < first_indicator
            entry = entry._replace(breakpoints=breakpoints, is_identity=is_unchanged, pieces=pieces)
        annotated.append(entry)
    return annotated


def _add_bin_edges(variable: Any, entry: ColumnLineage) -> ColumnLineage:
    """Return the lineage of an output of optbinning, which is constant within each bin."""
    package, class_name = get_library_class(variable)
    if package != "optbinning" or class_name not in _STEP_BINNINGS:
        return entry
    edges = list_bin_edges(variable)
    return entry._replace(breakpoints=edges, pieces=Pieces(edges, 0))


def _find_pieces(step: Any, class_name: str, source: int) -> Pieces | None:
    if class_name in _SCALERS and not getattr(step, "clip", False):
        return Pieces()
    if class_name == "KBinsDiscretizer":
        return Pieces(tuple(step.bin_edges_[source].tolist()), 0)
    if class_name in (*_ENCODERS, "SimpleImputer", "MissingIndicator"):
        knots = _list_breakpoints(step, class_name, source) or ()
        return Pieces(knots, int(class_name == "SimpleImputer"))
    if class_name == "PolynomialFeatures":
        return Pieces((), int(np.max(step.degree)))
    if class_name == "SplineTransformer" and step.extrapolation != "periodic":
        return Pieces(tuple(step.bsplines_[source].t.tolist()), step.degree)
    return None


def _is_identity(step: Any, class_name: str | None) -> bool:
    if class_name == "FunctionTransformer":
        return step.func is None or getattr(step.func, "keeps_numbers", False) is True
    if class_name == "SimpleImputer":
        return bool(pd.isna(step.missing_values))
    return hasattr(step, "get_support")


def _list_breakpoints(step: Any, class_name: str | None, source: int) -> Breakpoints:
    if class_name in _MONOTONE_STEPS:
        return ()
    if class_name in _ENCODERS:
        return tuple(step.categories_[source].tolist())
    if class_name == "KBinsDiscretizer":
        return () if step.encode == "ordinal" else tuple(step.bin_edges_[source].tolist())
    if class_name in ("SimpleImputer", "MissingIndicator"):
        return () if pd.isna(step.missing_values) else (step.missing_values,)
    if class_name == "PolynomialFeatures":
        return (0.0,)
    if class_name == "FunctionTransformer" and isinstance(step.func, np.ufunc):
        is_numpy = getattr(np, step.func.__name__, None) is step.func and not step.kw_args
        return _UFUNC_BREAKPOINTS.get(step.func.__name__) if is_numpy else None
    return None
