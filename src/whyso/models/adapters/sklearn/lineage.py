"""Column lineage of fitted scikit-learn transformers.

Lineage is derived from fitted attributes, never by perturbing values, so it holds for every row.
A few rows pass through the steps only to obtain the column count and names of each step's input.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing  # documented, despite its name

from whyso.models.adapters.column_lineage import (
    ColumnLineage,
    compose_lineage,
    create_identity_lineage,
    create_many_to_one_lineage,
    create_one_to_one_lineage,
    merge_lineage,
)
from whyso.models.adapters.introspection import (
    get_defining_package,
    get_exact_class_name,
    get_nested_estimators,
)
from whyso.models.adapters.sklearn.breakpoints import add_breakpoints
from whyso.models.adapters.sklearn.library_steps import (
    get_library_class,
    list_library_sources,
    list_unchanged_inputs,
)
from whyso.models.adapters.sklearn.steps import (
    BRANCHING_STEPS,
    Branch,
    flatten_steps,
    list_branches,
)
from whyso.models.adapters.sklearn.tracing import trace_columns

ONE_TO_ONE_STEPS = (
    *("MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler"),
    *("Binarizer", "OrdinalEncoder", "PowerTransformer", "QuantileTransformer"),
)


def compute_sequence_lineage(
    steps: Iterable[Any], data: Any, output_count: int | None
) -> list[ColumnLineage]:
    """Return the lineage of each column that `steps`, applied in sequence, produce from `data`.

    If `output_count`, the number of those columns, is known, the last step is not run.
    """
    lineage, steps = create_identity_lineage(range(_count_columns(data))), flatten_steps(steps)
    for step_number, step in enumerate(steps, 1):
        if output_count is not None and step_number == len(steps):
            output, column_count = None, output_count
        else:
            output = step.transform(deepcopy(data))  # a step may modify its input
            column_count = _count_columns(output)
        step_lineage = _compute_step_lineage(step, data)
        if step_lineage is None or len(step_lineage) != column_count:
            step_lineage = [_create_fallback_lineage(step, data)] * column_count
        elif get_exact_class_name(step) not in BRANCHING_STEPS:
            step_lineage = _mark_unchanged_outputs(step, data, add_breakpoints(step, step_lineage))
        lineage, data = compose_lineage(lineage, step_lineage), output
    return lineage


def _mark_unchanged_outputs(
    step: Any, data: Any, lineage: list[ColumnLineage]
) -> list[ColumnLineage]:
    """Return `lineage` with an identity for each column that a library's step passes through."""
    unchanged = list_unchanged_inputs(step, data)
    return [
        create_identity_lineage(entry.columns)[0]
        if len(entry.columns) == 1 and entry.columns <= unchanged
        else entry
        for entry in lineage
    ]


def _count_columns(data: Any) -> int:
    """Return the number of columns; 1 for anything but a table, such as a list of strings."""
    shape: Sequence[int] = getattr(data, "shape", ())
    return int(shape[1]) if len(shape) == 2 else 1


def _describe_mixing(step: Any) -> str:
    function: Any = step.func if get_exact_class_name(step) == "FunctionTransformer" else None
    suffix = f"({function.__name__})" if hasattr(function, "__name__") else ""
    return f"its {type(step).__name__}{suffix} step mixes columns"


def _create_fallback_lineage(step: Any, data: Any) -> ColumnLineage:
    """Return the lineage of an output that may depend on every column of `data`."""
    is_custom = get_exact_class_name(step) in (None, "FunctionTransformer")
    cause = ("whyso cannot tell whether " if is_custom else "") + _describe_mixing(step)
    return create_many_to_one_lineage(range(_count_columns(data)), cause)


def _compute_step_lineage(step: Any, data: Any) -> list[ColumnLineage] | None:
    """Return the lineage of each output of one step; None if it cannot be determined."""
    class_name = get_exact_class_name(step)
    if get_library_class(step) == ("feature_engine", "SklearnTransformerWrapper"):
        return _compute_wrapped_lineage(step, data)
    if (sources := list_library_sources(step, data)) is not None:
        return [create_many_to_one_lineage(indices, _describe_mixing(step)) for indices in sources]
    if class_name is None:
        return _trace_lineage(step, partial(_transform_on_copy, step), data)
    if class_name == "FunctionTransformer":
        return _compute_function_lineage(step, data)
    if class_name in BRANCHING_STEPS:
        return _compute_branch_lineage(step, data)
    if class_name in ONE_TO_ONE_STEPS:
        return create_one_to_one_lineage(range(_count_columns(data)))
    if class_name in SOURCE_INDICES:
        return create_one_to_one_lineage(SOURCE_INDICES[class_name](step))
    if hasattr(step, "get_support"):
        return create_one_to_one_lineage(step.get_support(indices=True))
    if class_name == "PolynomialFeatures":
        cause = _describe_mixing(step)
        return [create_many_to_one_lineage(np.flatnonzero(row), cause) for row in step.powers_]
    return None


def _compute_wrapped_lineage(wrapper: Any, data: Any) -> list[ColumnLineage]:
    """Return the lineage of feature-engine's wrapper, which applies a step to some columns."""
    names, step, variables = wrapper.feature_names_in_, wrapper.transformer_, wrapper.variables_
    frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data, columns=names)
    indices = frame.columns.get_indexer(names)
    inputs = dict(zip(names, create_one_to_one_lineage(indices), strict=True))
    if hasattr(wrapper, "features_to_drop_"):
        return [inputs[name] for name in names if name not in wrapper.features_to_drop_]
    lineage = compute_sequence_lineage([step], frame[variables], None)
    lineage = compose_lineage([inputs[name] for name in variables], lineage)
    if type(step).__name__ in ("OneHotEncoder", "PolynomialFeatures"):
        return [inputs[name] for name in names if name not in variables] + lineage
    return list((inputs | dict(zip(variables, lineage, strict=True))).values())


def _expand_inputs(step: Any, counts: Any) -> Iterable[int]:
    """Return the source indices of a step that expands input j to `counts[j]` adjacent outputs."""
    return np.repeat(np.arange(step.n_features_in_), counts)


def _list_one_hot_sources(step: Any) -> Iterable[int]:
    counts = np.array([len(levels) for levels in step.categories_])
    for j, infrequent in enumerate(getattr(step, "infrequent_categories_", ())):
        counts[j] -= 0 if infrequent is None else len(infrequent) - 1
    if step.drop_idx_ is not None:
        counts -= [dropped is not None for dropped in step.drop_idx_]
    return _expand_inputs(step, counts)


def _list_imputer_sources(step: Any) -> Iterable[int]:
    retained = np.flatnonzero(~pd.isna(step.statistics_) | step.keep_empty_features)
    return [*retained, *(step.indicator_.features_ if step.add_indicator else ())]


# For steps in which every output has one source column: the index of each output's source.
SOURCE_INDICES: dict[str, Callable[[Any], Iterable[int]]] = {
    "OneHotEncoder": _list_one_hot_sources,
    "SimpleImputer": _list_imputer_sources,
    "MissingIndicator": lambda step: step.features_,
    "TargetEncoder": lambda step: _expand_inputs(step, len(step.encodings_) // step.n_features_in_),
    "SplineTransformer": lambda step: _expand_inputs(
        step, step.n_features_out_ // step.n_features_in_
    ),
    "KBinsDiscretizer": lambda step: _expand_inputs(
        step, 1 if step.encode == "ordinal" else step.n_bins_
    ),
}


def _compute_function_lineage(step: Any, data: Any) -> list[ColumnLineage] | None:
    function, options = step.func, step.kw_args or {}
    is_unary_ufunc = isinstance(function, np.ufunc) and function.nin == 1 and not options
    if function is None or (is_unary_ufunc and function.signature is None):
        return create_one_to_one_lineage(range(_count_columns(data)))
    validated = np.asarray(data) if step.validate and isinstance(data, pd.DataFrame) else data
    return _trace_lineage(step, lambda table: function(table, **options), validated)


def _transform_on_copy(step: Any, table: Any) -> Any:
    """Return `step.transform(table)` from a copy, since a custom step may store its input."""
    step = deepcopy(step)
    if get_defining_package(step, "set_output") == "sklearn" and hasattr(step, "set_output"):
        step.set_output(transform="default")  # the output container does not affect lineage
    return step.transform(table)


def _trace_lineage(
    step: Any, function: Callable[[Any], Any], data: Any
) -> list[ColumnLineage] | None:
    sources, cause = trace_columns(function, data), _describe_mixing(step)
    return None if sources is None else [create_many_to_one_lineage(s, cause) for s in sources]


def _compute_branch_lineage(parent: Any, data: Any) -> list[ColumnLineage]:
    """Return the concatenated lineage of a ColumnTransformer's or a FeatureUnion's branches."""
    branches = _match_branches(parent, data)
    blocks = []
    for step, indices, selector, output_count in branches:
        inputs = data if selector is None else _safe_indexing(data, selector, axis=1)
        lineage = compute_sequence_lineage([step], inputs, output_count)
        blocks.append(compose_lineage(create_identity_lineage(indices), lineage))
    # Branches may share memory, so one that changes or mixes columns in place affects the others.
    for k, (step, indices, _, _) in enumerate(branches):
        if any(map(_can_modify_input, get_nested_estimators(step))):
            causes = merge_lineage(list(dict.fromkeys(blocks[k]))).causes
            modified = ColumnLineage(frozenset(indices), causes)
            for block in (*blocks[:k], *blocks[k + 1 :]):
                for j, entry in enumerate(block):
                    if entry.columns & modified.columns:
                        block[j] = merge_lineage([entry, modified] if causes else [entry])
    lineage = [entry for block in blocks for entry in block]
    if parent.transformer_weights:  # they rescale the outputs
        return [entry._replace(is_identity=False) for entry in lineage]
    return lineage


def _match_branches(parent: Any, data: Any) -> list[Branch]:
    """Return the branches with indices and selectors for `data`, whose column order may differ."""
    branches = list_branches(parent, _count_columns(data))
    is_by_name = hasattr(parent, "feature_names_in_") and nw.dependencies.is_into_dataframe(data)
    if not is_by_name or get_exact_class_name(parent) == "FeatureUnion":
        return branches
    columns, matched = pd.Index(nw.from_native(data, eager_only=True).columns), []
    for step, indices, selector, output_count in branches:
        names = parent.feature_names_in_[indices].tolist()
        selector = names[0] if np.isscalar(selector) else names
        matched.append(Branch(step, columns.get_indexer(names).tolist(), selector, output_count))
    return matched


def _can_modify_input(step: Any) -> bool:
    class_name = get_exact_class_name(step)
    if class_name == "FunctionTransformer":
        return step.func is not None and not isinstance(step.func, np.ufunc)
    if isinstance(step, str):
        return False
    return class_name is None or getattr(step, "copy", True) is False
