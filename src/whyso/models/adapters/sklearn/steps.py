"""Traversal of fitted Pipelines, FeatureUnions and ColumnTransformers.

Column lineage (`lineage.py`) and input type inference (`type_inference.py`) both see a model as
steps in sequence, of which some split into parallel branches.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from whyso.models.adapters.introspection import get_exact_class_name, get_package

BRANCHING_STEPS = ("ColumnTransformer", "FeatureUnion")


class Branch(NamedTuple):
    """One transformer of a ColumnTransformer or a FeatureUnion."""

    step: Any
    indices: list[int]  # of its inputs, among the columns that the parent was fitted on
    selector: Any = None  # the same as the user specified them; None in a FeatureUnion
    output_count: int | None = None  # None in a FeatureUnion, which does not record it


def is_sampler(step: Any, pipeline: Any) -> bool:
    """Return whether `step` is an imbalanced-learn sampler, which runs only during fitting."""
    return hasattr(step, "fit_resample") and "imblearn" in map(get_package, type(pipeline).__mro__)


def flatten_steps(steps: Iterable[Any]) -> list[Any]:
    """Return the steps that change the data, with nested Pipelines and frozen steps expanded."""
    flattened = []
    for step in steps:
        if get_exact_class_name(step) == "Pipeline":
            flattened += flatten_steps(part for _, part in step.steps if not is_sampler(part, step))
        elif get_exact_class_name(step) == "FrozenEstimator":
            flattened += flatten_steps([step.estimator])
        elif step is not None and not isinstance(step, str):  # the string is "passthrough"
            flattened.append(step)
    return flattened


def list_branches(parent: Any, input_count: int = 0) -> list[Branch]:
    """Return the branches that produce output, in output order, including any remainder.

    Each branch of a FeatureUnion receives all `input_count` columns.
    """
    if get_exact_class_name(parent) == "FeatureUnion":
        steps = [step for _, step in parent.transformer_list if step != "drop"]
        return [Branch(step, list(range(input_count))) for step in steps]
    indices, slices = parent._transformer_to_input_indices, parent.output_indices_
    return [
        Branch(step, list(indices[name]), selector, slices[name].stop - slices[name].start)
        for name, step, selector in parent.transformers_
        if step != "drop" and len(indices[name])
    ]
