"""Infers the type of each input column from a model's fitted steps and members.

Unlike column lineage, this has no rows to transform: its result determines how they are parsed.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from whyso.models.adapters import create_adapter
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.input_types import (
    InputType,
    InputTypes,
    SourceColumns,
    assign_types,
    create_open_label_type,
)
from whyso.models.adapters.introspection import get_exact_class_name
from whyso.models.adapters.sklearn.library_steps import list_known_levels
from whyso.models.adapters.sklearn.steps import BRANCHING_STEPS, flatten_steps, list_branches
from whyso.models.adapters.sklearn.tree_input import get_category_codes

NUMERIC_STEPS = re.compile(
    r".*Scaler|(Power|Quantile|Spline)Transformer|KBinsDiscretizer|Binarizer|Normalizer|"
    r"PolynomialFeatures|PCA|TruncatedSVD|(KNN|Iterative)Imputer|Select.*|VarianceThreshold"
)


def infer_input_types(adapter: ModelAdapter, columns: SourceColumns) -> InputTypes:
    """Yield (column, type) pairs from `adapter.get_input_types`, or by scikit-learn's rules."""
    adapter = adapter.resolve_delegate()
    if (stored_types := adapter.get_input_types(columns)) is not None:
        yield from stored_types
    elif members := _list_members(adapter.model):
        for member in members:
            yield from infer_input_types(create_adapter(member), columns)
    elif get_exact_class_name(adapter.model):
        codes = get_category_codes(adapter.model)
        yield from assign_types(columns, {j: InputType("label", tuple(codes[j])) for j in codes})


def infer_required_types(adapter: ModelAdapter, required: SourceColumns) -> InputTypes:
    """Yield `infer_input_types` of the columns that a model requires, which are in its order.

    A model may have further inputs, such as those that a ColumnTransformer drops.
    """
    if adapter.input_names and len(adapter.input_names) > len(required):
        by_name = {column.name: column for column in required if column is not None}
        required = list(map(by_name.get, adapter.input_names))
    with suppress(ValueError):  # LightGBM's lists of levels may not match the columns
        yield from infer_input_types(adapter, required)


def _list_members(model: Any) -> list[Any]:
    """Return the fitted models to which a scikit-learn calibrator or ensemble passes its input."""
    class_name = get_exact_class_name(model) or ""
    if class_name == "CalibratedClassifierCV":
        return [model.calibrated_classifiers_[0].estimator]
    if class_name.startswith(("Voting", "Stacking", "MultiOutput", "OneVsRest")):
        return [member for member in model.estimators_ if hasattr(member, "fit")]
    return []


def infer_step_types(
    steps: Sequence[Any], columns: SourceColumns, final: ModelAdapter
) -> InputTypes:
    """Yield (column, type) pairs from the first of `steps`, or `final`, that implies each type."""
    if not columns:
        return
    if not steps:
        if final.input_names is not None:
            yield from infer_input_types(final, _match_by_name(columns, final.input_names))
        return
    step, *later_steps = steps
    class_name = get_exact_class_name(step) or ""

    def infer_downstream(inputs: SourceColumns, *branch_steps: Any) -> InputTypes:
        return infer_step_types([*flatten_steps(branch_steps), *later_steps], inputs, final)

    if class_name in BRANCHING_STEPS:
        # After an earlier ColumnTransformer, `columns` may be only some of this one's inputs.
        if class_name == "FeatureUnion" or step.n_features_in_ == len(columns):
            for branch in list_branches(step, len(columns)):
                yield from infer_downstream([columns[j] for j in branch.indices], branch.step)
    elif class_name == "FunctionTransformer" and step.func is None:
        yield from infer_downstream(columns)
    elif class_name.endswith("Vectorizer"):
        yield from ((column, InputType("text")) for column in columns)
    elif class_name.endswith("Encoder") and len(getattr(step, "categories_", ())) == len(columns):
        for column, labels in zip(columns, step.categories_, strict=True):
            yield column, InputType("label", tuple(labels.tolist()), is_category_dtype=False)
    elif class_name == "SimpleImputer" and step.strategy not in ("mean", "median"):
        for column, input_type in infer_downstream(columns):
            if isinstance(step.missing_values, str) and input_type.kind == "label":
                input_type = input_type._replace(labels=(*input_type.labels, step.missing_values))
            yield column, input_type
    elif class_name == "SimpleImputer" or NUMERIC_STEPS.fullmatch(class_name):
        yield from assign_types(columns, {})
    else:
        levels = list_known_levels(step)
        for column, labels in zip(_match_by_name(columns, levels), levels.values(), strict=True):
            yield column, create_open_label_type(labels)
        # A custom step may change any value, so later steps only show which columns are labels.
        if later_steps:
            columns = _match_by_name(columns, getattr(later_steps[0], "feature_names_in_", ()))
        for column, input_type in infer_downstream(columns):
            if input_type.kind == "label":
                yield column, input_type._replace(kind="unknown")


def _match_by_name(columns: SourceColumns, names: Iterable[Hashable]) -> SourceColumns:
    """Return the source column of each of `names`, which may have a "step__" prefix, or None."""
    by_name = {str(column.name): column for column in columns if column is not None}
    return [by_name.get(name, by_name.get(name.partition("__")[2])) for name in map(str, names)]
