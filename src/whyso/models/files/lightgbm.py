"""Loads and validates LightGBM's text files."""

import re
from typing import Any

import lightgbm
import numpy as np

from whyso.data.arrays import Array
from whyso.models.adapters.lightgbm.parameters import RECORDED_ATTRIBUTE, parse_training_parameters
from whyso.models.adapters.lightgbm.trees import CATEGORICAL
from whyso.models.files.validation import (
    MAX_SCORES,
    require,
    require_finite,
    require_in_range,
    require_tree,
    require_version,
)
from whyso.runtime.version import parse_version

# The arrays with one entry for each split.
INTEGER_KEYS = ("split_feature", "decision_type", "left_child", "right_child", "internal_count")
FLOAT_KEYS = ("threshold", "split_gain", "internal_value", "internal_weight")
OTHER_KEYS = (
    *("Tree", "num_leaves", "num_cat", "leaf_value", "leaf_weight", "leaf_count", "shrinkage"),
    *("cat_boundaries", "cat_threshold"),
    *("is_linear", "leaf_const", "num_features", "leaf_features", "leaf_coeff"),
)
OPTIONAL_KEYS = ("internal_weight",)  # LightGBM has saved weights since 2.3
TREE_KEYS = {*INTEGER_KEYS, *FLOAT_KEYS, *OTHER_KEYS}
TASK_PARAMETER = re.compile(
    r"^\[(?:alpha|tweedie_variance_power): \d(?:\.\d{1,17})?\]$", re.MULTILINE
)
# What whyso reads from a Booster besides its text. JSON can alter the types of category labels.
BOOSTER_ATTRIBUTES = ("best_iteration", "params", "pandas_categorical", "train_set_version")
NUMERIC_LINE = re.compile(r"(?:[-+. e0-9]+|inf|nan)*+")


def load_model(data: bytes, trust_pickle: bool) -> Any:
    """Return the Booster."""
    text = data.decode().replace("\r\n", "\n")
    body, end, tail = text.partition("\nend of trees\n")
    # Python's LightGBM ends a file with the category labels, and its CLI with the parameters.
    ending = re.search(r"\n(pandas_categorical:.+|end of parameters)\s*\Z", tail)
    require(end and ending, "it is truncated")
    require("\0" not in text and "\r" not in text, "it holds characters that are not text")
    head, *trees = re.split(r"\n(?=Tree=)", body)
    header = _parse_fields(head)
    require_version("LightGBM", parse_version(header["version"]), lightgbm.__version__)
    column_count = _check_header(header, len(trees))
    for tree in trees:
        _check_tree(tree, column_count)

    # Given the trees' sizes, LightGBM parses on threads, where an error aborts the process. The
    # training parameters do not affect predictions, and their parser validates nothing, so only
    # those that define the model's task are retained.
    body = re.sub(r"\ntree_sizes=.*", "", body, count=1)
    labels = ending[1] if ending and ending[1].startswith("pandas") else ""
    parameters = "".join(f"{line}\n" for line in TASK_PARAMETER.findall(tail))
    footer = f"\nparameters:\n{parameters}\nend of parameters\n" if parameters else ""
    booster = lightgbm.Booster(model_str=f"{body}{end}{footer}\n{labels}\n")
    require(booster.num_trees() == len(trees), "it lacks some of its trees")
    stored = booster.pandas_categorical or []
    are_lists = isinstance(stored, list) and all(isinstance(levels, list) for levels in stored)
    is_valid = are_lists and all(len(set(levels)) == len(levels) for levels in stored)
    require(is_valid and len(stored) <= column_count, "its category labels are inconsistent")
    setattr(booster, RECORDED_ATTRIBUTE, parse_training_parameters(text))  # for a refit
    return booster


def restore_state(state: Any, class_name: str, trust_pickle: bool) -> Any:
    """Return the Booster of a `__getstate__`."""
    return apply_attributes(load_model(state["_handle"].encode(), trust_pickle), state)


def apply_attributes(booster: Any, attributes: Any) -> Any:
    """Return `booster`, with those of `attributes` that are in `BOOSTER_ATTRIBUTES`."""
    vars(booster).update(
        {name: attributes[name] for name in BOOSTER_ATTRIBUTES if name in attributes}
    )
    require(booster.best_iteration <= booster.current_iteration(), "it lacks its best round")
    return booster


def _parse_fields(text: str) -> dict[str, str]:
    lines = text.strip("\n").split("\n")
    fields = dict(line.partition("=")[::2] for line in lines)
    require(len(fields) == len(lines) and "" not in fields, "it has repeated or empty lines")
    return fields


def _check_header(header: dict[str, str], tree_count: int) -> int:
    """Validate the header, and return the number of input columns."""
    column_count = int(header["max_feature_idx"]) + 1
    score_count = int(header["num_tree_per_iteration"])
    for key in ("feature_names", "feature_infos"):
        items = header[key].split(" ")
        require(len(items) == column_count and all(items), f"its {key} do not match its columns")
    name, *options = header.get("objective", "custom").split()
    settings = dict(option.partition(":")[::2] for option in options)
    stated_count = score_count if name == "custom" else int(settings.get("num_class", 1))
    require(name.startswith("multiclass") == ("num_class" in settings), "its objective is invalid")
    require(0 < float(settings.get("sigmoid", 1)) < np.inf, "its objective is invalid")
    are_equal = int(header["num_class"]) == stated_count == score_count
    require(are_equal and 0 < score_count <= MAX_SCORES, "its class counts disagree")
    listed_count = len(header["tree_sizes"].split()) if "tree_sizes" in header else tree_count
    require(listed_count == tree_count > 0 and tree_count % score_count == 0, "it lacks some trees")
    return column_count


def _check_tree(text: str, column_count: int) -> None:
    tree = _parse_fields(text)
    is_well_formed = set(tree) <= TREE_KEYS and all(map(NUMERIC_LINE.fullmatch, tree.values()))
    require(is_well_formed and text.endswith("\n"), "a tree has a malformed line")

    def parse_array(key: str, count: int, dtype: Any = np.int64) -> Array:
        values = np.array(tree[key].split(), dtype)
        require(len(values) == count, f"a tree's {key} has {len(values)} numbers, not {count}")
        return values

    leaf_count, set_count = int(tree["num_leaves"]), int(tree["num_cat"])
    require_finite(parse_array("leaf_value", leaf_count, float), parse_array("shrinkage", 1, float))
    require_in_range(set_count, leaf_count, "a set of categories")
    if int(tree.get("is_linear", 0)):
        counts = parse_array("num_features", leaf_count)
        require_in_range(counts, column_count + 1, "a column")
        require_in_range(parse_array("leaf_features", counts.sum()), column_count, "a column")
        require_finite(parse_array("leaf_const", leaf_count, float))
        require_finite(parse_array("leaf_coeff", counts.sum(), float))
    split_count = leaf_count - 1
    column, decision, left, right, cover = (parse_array(key, split_count) for key in INTEGER_KEYS)
    present = [key for key in FLOAT_KEYS if key in tree or key not in OPTIONAL_KEYS]
    threshold, *_ = [parse_array(key, split_count, float) for key in present]
    if not split_count:
        require(len(tree["leaf_count"].split()) <= 1, "a tree's lists differ in length")
        return
    if "leaf_weight" in tree:
        parse_array("leaf_weight", leaf_count, float)
    require_in_range([*cover, *parse_array("leaf_count", leaf_count)], 2**31, "a row count")
    children = np.concatenate([left, right])
    require_in_range(children[children >= 0], split_count, "a node")
    children = np.where(children < 0, split_count + ~children, children)  # leaves follow splits
    require_tree(children, split_count + leaf_count)
    require_in_range(column, column_count, "a column")
    require_in_range(decision, 12, "a split type")
    require(not np.isnan(threshold).any(), "some of its thresholds are not numbers")
    require_in_range(threshold[decision & CATEGORICAL > 0], set_count, "a set of categories")
    if set_count:
        ends = parse_array("cat_boundaries", set_count + 1)
        require(ends[0] == 0 and (np.diff(ends) > 0).all(), "its sets of categories overlap")
        require_in_range(parse_array("cat_threshold", ends[-1]), 2**32, "a category")
    else:
        require(not {"cat_boundaries", "cat_threshold"} & set(tree), "a tree has a malformed line")
