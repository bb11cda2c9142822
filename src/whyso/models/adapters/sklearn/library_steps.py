"""Column lineage of the steps of feature-engine, category_encoders and optbinning.

These steps work on named columns. An output that has an input's name depends on that input alone,
and a rule for each class lists the other outputs with their sources. A class that has no rule, or
an output that its rule does not list, has unknown lineage.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import deepcopy
from itertools import chain
from typing import Any, TypeAlias

import pandas as pd

from whyso.models.adapters.introspection import get_package
from whyso.models.adapters.optbinning import is_categorical

# The name of each output that a step creates, with the names of its sources.
CreatedColumns: TypeAlias = Iterable[tuple[Hashable, Sequence[Hashable]]]
Rule: TypeAlias = Callable[[Any], CreatedColumns]


def _list_no_columns(_: Any) -> CreatedColumns:
    return ()


def _list_suffixed_columns(step: Any, suffixes: Iterable[Any]) -> CreatedColumns:
    return [(f"{name}_{suffix}", [name]) for suffix in suffixes for name in step.variables_]


def _list_level_columns(step: Any) -> CreatedColumns:
    levels = step.encoder_dict_
    return [(f"{name}_{level}", [name]) for name in step.variables_ for level in levels[name]]


def _list_date_parts(step: Any) -> CreatedColumns:
    """Each variable has the same number of adjacent outputs."""
    names, count = step._get_new_features_name(), len(step.features_to_extract_)
    if step.variables == "index":
        return [(name, step.feature_names_in_) for name in names]
    return [(name, [step.variables_[index // count]]) for index, name in enumerate(names)]


def _list_relative_columns(step: Any) -> CreatedColumns:
    return [
        (f"{name}_{function}_{reference}", [name, reference])
        for function in step.func
        for reference in step.reference
        for name in step.variables
    ]


def _list_mapped_columns(step: Any) -> CreatedColumns:
    mapped = [(name, [entry["col"]]) for entry in step.mapping for name in entry["mapping"].columns]
    # The contrast encoders of older releases add a constant.
    has_intercept = "intercept" in set(step.feature_names_out_) - set(step.feature_names_in_)
    return [*mapped, ("intercept", [])] if has_intercept else mapped


def _list_composite_columns(step: Any) -> CreatedColumns:
    return list(getattr(step, "composite_members_", {}).items())


def _list_quantile_columns(step: Any) -> CreatedColumns:
    return [(f"{name}_{round(q * 100)}", [name]) for name in step.cols for q in step.quantiles]


FEATURE_ENGINE_COLUMNWISE = (
    *("ArbitraryNumberImputer", "CategoricalImputer", "EndTailImputer", "MeanMedianImputer"),
    *("CountFrequencyEncoder", "DecisionTreeEncoder", "MeanEncoder", "OrdinalEncoder"),
    *("RareLabelEncoder", "WoEEncoder", "MatchCategories", "MatchVariables"),
    *("ArbitraryDiscretiser", "DecisionTreeDiscretiser", "EqualFrequencyDiscretiser"),
    *("EqualWidthDiscretiser", "GeometricWidthDiscretiser", "ArbitraryOutlierCapper"),
    *("ArcsinTransformer", "ArcSinhTransformer", "BoxCoxTransformer", "LogCpTransformer"),
    *("LogTransformer", "PowerTransformer", "ReciprocalTransformer", "YeoJohnsonTransformer"),
    "MeanNormalizationScaler",
)
SUPERVISED_ENCODERS = (
    *("CatBoostEncoder", "GLMMEncoder", "JamesSteinEncoder", "LeaveOneOutEncoder"),
    *("MEstimateEncoder", "QuantileEncoder", "TargetEncoder", "WOEEncoder"),
)
EXPANDING_ENCODERS = (
    *("BackwardDifferenceEncoder", "BaseNEncoder", "BinaryEncoder", "GrayEncoder"),
    *("HelmertEncoder", "OneHotEncoder", "PolynomialEncoder", "RankHotEncoder", "SumEncoder"),
)
# By package, and by the exact class of the step.
RULES: dict[str, dict[str, Rule]] = {
    "feature_engine": {
        **dict.fromkeys(FEATURE_ENGINE_COLUMNWISE, _list_no_columns),
        "AddMissingIndicator": lambda step: _list_suffixed_columns(step, ["na"]),
        "CyclicalFeatures": lambda step: _list_suffixed_columns(step, ["sin", "cos"]),
        "DatetimeFeatures": _list_date_parts,
        "DatetimeOrdinal": lambda step: _list_suffixed_columns(step, ["ordinal"]),
        "MathFeatures": lambda step: [(n, step.variables) for n in step._get_new_features_name()],
        "OneHotEncoder": _list_level_columns,
        "RelativeFeatures": _list_relative_columns,
        "StringSimilarityEncoder": _list_level_columns,
        "TextFeatures": lambda step: _list_suffixed_columns(step, step.features_),
        "Winsorizer": lambda step: _list_suffixed_columns(
            step, ["left", "right"] if step.add_indicators else []
        ),
    },
    "category_encoders": {
        **dict.fromkeys(("CountEncoder", "OrdinalEncoder"), _list_no_columns),
        **dict.fromkeys(SUPERVISED_ENCODERS, _list_composite_columns),
        **dict.fromkeys(EXPANDING_ENCODERS, _list_mapped_columns),
        "HashingEncoder": lambda step: [(f"col_{k}", step.cols) for k in range(step.n_components)],
        "SummaryEncoder": _list_quantile_columns,
    },
}


def get_library_class(step: Any) -> tuple[str, str]:
    """Return the package and the name of the step's class; no package if `transform` is patched."""
    is_patched = "transform" in getattr(step, "__dict__", ())
    return "" if is_patched else get_package(type(step)), type(step).__name__


def list_library_sources(step: Any, data: Any) -> list[list[int]] | None:
    """Return the source indices of each column of `step.transform(data)`; None if unknown."""
    package, class_name = get_library_class(step)
    is_frame = isinstance(data, pd.DataFrame)
    if (package, class_name) == ("optbinning", "BinningProcess"):
        if is_frame:
            return [[data.columns.get_loc(name)] for name in step.get_support(names=True)]
        return [[index] for index in step.get_support(indices=True)]
    rule = RULES.get(package, {}).get(class_name)
    if package == "feature_engine" and type(step).__module__.split(".")[1] == "selection":
        rule = _list_no_columns
    if rule is None:
        return None

    names = list(data.columns if is_frame else step.feature_names_in_)
    sources = {name: [index] for index, name in enumerate(names)}
    created = list(rule(step))
    # A created column that overwrites another may feed later ones, so its name proves nothing.
    if len({*names, *(name for name, _ in created)}) < len(names) + len(created):
        return None
    sources |= {name: [sources[part][0] for part in parts] for name, parts in created}
    options = {"override_return_df": True} if package == "category_encoders" else {}
    outputs = list(step.transform(deepcopy(data), **options).columns)
    return [sources[name] for name in outputs] if sources.keys() >= set(outputs) else None


def list_unchanged_inputs(step: Any, data: Any) -> set[int]:
    """Return the indices of the columns of `data` that a step with a rule does not transform."""
    package, class_name = get_library_class(step)
    variables = getattr(step, "cols" if package == "category_encoders" else "variables_", None)
    if not variables or RULES.get(package, {}).get(class_name) is None:
        return set()
    names = data.columns if isinstance(data, pd.DataFrame) else step.feature_names_in_
    used = {*variables, *(name for _, parts in RULES[package][class_name](step) for name in parts)}
    return {index for index, name in enumerate(names) if name not in used}


def list_known_levels(step: Any) -> dict[Hashable, list[Hashable]]:
    """Return the training levels that the step stores for each input, by the input's name."""
    package, class_name = get_library_class(step)
    if package == "category_encoders":
        encoder = step if class_name == "OrdinalEncoder" else getattr(step, "ordinal_encoder", None)
        entries = [] if encoder is None else encoder.mapping
        return {entry["col"]: list(entry["mapping"].keys()) for entry in entries}
    if package == "feature_engine":
        return {name: list(levels) for name, levels in getattr(step, "encoder_dict_", {}).items()}
    if (package, class_name) == ("optbinning", "BinningProcess"):
        names = step.get_support(names=True).tolist()
        return {
            name: list(chain(*variable.splits))
            for name, variable in zip(names, map(step.get_binned_variable, names), strict=True)
            if is_categorical(variable)
        }
    return {}
