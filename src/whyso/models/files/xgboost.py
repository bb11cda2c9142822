"""Loads and validates XGBoost's JSON and UBJSON files."""

import json
from typing import Any

import numpy as np
import xgboost

from whyso.data.arrays import compute_start_offsets
from whyso.models.adapters.xgboost.serialization import parse_ubjson
from whyso.models.adapters.xgboost.trees import get_tree_model
from whyso.models.adapters.xgboost.versions import (
    HAS_LEAF_WEIGHTS,
    SAVED_VERSION_ATTRIBUTE,
    VERSION,
    get_label_array,
    get_round_ends,
    get_tree_parameters,
)
from whyso.models.files.validation import (
    MAX_COLUMNS,
    MAX_SCORES,
    UntrustedModelFileError,
    require,
    require_finite,
    require_in_range,
    require_tree,
    require_version,
)

INDEX_KEYS = ("left_children", "right_children", "parents", "split_indices", "split_type")
NODE_KEYS = (*INDEX_KEYS, "split_conditions", "default_left")
STATISTIC_KEYS = ("sum_hessian", "loss_changes")
MAX_CATEGORIES = 2**24  # XGBoost's limit, because it stores codes as float32
LABEL_KEYS = [{"type", "values"}, {"offsets", "values"}, {"offsets", "utf8_bytes"}]
MODEL_KEY = b"L" + len("Model").to_bytes(8) + b"Model"
CONSTRAINT_NAMES = ("monotone_constraints", "interaction_constraints")
WRAPPERS = {"classifier": "XGBClassifier", "regressor": "XGBRegressor", "ranker": "XGBRanker"}


def load_model(data: bytes, trust_pickle: bool) -> Any:
    """Return a wrapper if one saved the file, since it stops at its best round; else a Booster."""
    document = parse_ubjson(data) if data.startswith(b"{L") else json.loads(data)
    require_version("XGBoost", document["version"][:2], xgboost.__version__)
    learner = document["learner"]
    _check_learner(learner)
    saved_by = learner["attributes"].get("scikit_learn")
    if saved_by is None:
        model = xgboost.Booster()
    else:
        state = json.loads(saved_by)  # before 2.0 it has the wrapper's parameters too
        wrapper_class = getattr(xgboost, WRAPPERS.get(state.get("_estimator_type"), "XGBModel"))
        model = wrapper_class(
            missing=np.nan if state.get("missing") is None else float(state["missing"])
        )
    model.load_model(bytearray(data))
    booster = model if saved_by is None else model.get_booster()
    if document["version"][0] < VERSION[0] and booster.attr(SAVED_VERSION_ATTRIBUTE) is None:
        booster.set_attr(**{SAVED_VERSION_ATTRIBUTE: str(document["version"][0])})
    parse_ubjson(bytes(booster.save_raw("ubj")))  # XGBoost checks its parameters on first use
    return model


def restore_state(state: Any, class_name: str, trust_pickle: bool) -> Any:
    """Return the Booster of a `__getstate__`, whose UBJSON holds "Config" and then "Model"."""
    snapshot = bytes(state["handle"])
    booster = load_booster(snapshot.partition(MODEL_KEY)[2][:-1])
    return apply_constraints(booster, read_constraints(parse_ubjson(snapshot)["Config"]))


def load_booster(data: bytes) -> Any:
    """Return the Booster in a model file, even if a wrapper saved it."""
    model = load_model(data, trust_pickle=False)
    return model if isinstance(model, xgboost.Booster) else model.get_booster()


def read_constraints(config: Any) -> dict[str, str]:
    """Return the training constraints in a Booster's configuration, which a model file omits."""
    parameters = get_tree_parameters(config["learner"])
    return {name: parameters[name] for name in CONSTRAINT_NAMES if name in parameters}


def apply_constraints(booster: Any, constraints: dict[str, str]) -> Any:
    """Return `booster`, after recording the result of `read_constraints` in it."""
    for name in CONSTRAINT_NAMES:
        if constraints.get(name, "").strip("()"):
            booster.set_param(name, constraints[name])
    return booster


def _check_learner(learner: Any) -> None:
    parameters, booster = learner["learner_model_param"], learner["gradient_booster"]
    column_count, class_count = int(parameters["num_feature"]), int(parameters["num_class"])
    target_count = int(parameters.get("num_target", 1))
    score_count = max(class_count, target_count)
    require(0 < column_count <= MAX_COLUMNS, "its column count is out of range")
    is_valid = class_count >= 0 and target_count > 0 and score_count <= MAX_SCORES
    require(is_valid, "its output count is out of range")
    for key in ("feature_names", "feature_types"):
        require(len(learner[key]) in (0, column_count), f"its {key} do not match its columns")
    base_score = np.ravel(json.loads(parameters["base_score"]))
    require(len(base_score) in (1, score_count), "its base_score does not match its outputs")
    require_finite(base_score)
    objective = learner["objective"]
    if objective["name"].startswith("multi:"):
        stated_count = int(objective["softmax_multiclass_param"]["num_class"])
        require(stated_count == class_count > 0, "its class counts disagree")

    model = get_tree_model(booster)
    if booster["name"] == "gblinear":
        weight_count = (column_count + 1) * score_count
        require(len(model["weights"]) == weight_count, "its weights do not match its columns")
        require_finite(model["weights"])
        return
    round_count = _check_rounds(model, booster, score_count)
    best_round = int(learner["attributes"].get("best_iteration", 0))
    require_in_range(best_round, max(round_count, 1), "a best round")
    _check_labels(model.get("cats"), column_count)
    for tree in model["trees"]:
        _check_tree(tree, column_count, score_count)


def _check_rounds(model: Any, booster: Any, score_count: int) -> int:
    """Validate the assignment of trees to boosting rounds, and return the number of rounds."""
    trees, counts = model["trees"], model["gbtree_model_param"]
    has_all_ids = [tree["id"] for tree in trees] == list(range(int(counts["num_trees"])))
    require(has_all_ids and len(model["tree_info"]) == len(trees), "it lacks some of its trees")
    require_in_range(model["tree_info"], score_count, "an output")
    parallel_count = int(counts.get("num_parallel_tree", 1))
    require(0 < parallel_count <= max(len(trees), 1), "its rounds do not match its trees")
    ends = np.asarray(get_round_ends(model, score_count))
    is_sorted = ends[0] == 0 and ends[-1] == len(trees) and (np.diff(ends) > 0).all()
    require(is_sorted, "its rounds do not match its trees")
    dropout = booster.get("weight_drop", model.get("weight_drop"))
    if dropout is not None and (len(dropout) or booster["name"] == "dart"):
        require(len(dropout) == len(trees), "its dropout weights do not match its trees")
        require_finite(dropout)
    return len(ends) - 1


def _check_tree(tree: Any, column_count: int, score_count: int) -> None:
    require(int(tree["tree_param"]["num_feature"]) <= column_count, "its column counts disagree")
    node_count = int(tree["tree_param"]["num_nodes"])
    width = max(int(tree["tree_param"]["size_leaf_vector"]), 1)
    require(width in (1, score_count), "its leaves do not match its outputs")
    has_leaf_weights = width > 1 and HAS_LEAF_WEIGHTS
    if has_leaf_weights and "leaf_weights" not in tree:
        raise UntrustedModelFileError(
            "has vector leaves in the layout of XGBoost before 3.2, on which the installed "
            f"XGBoost {xgboost.__version__} crashes. Install the version that saved it."
        )
    keys = NODE_KEYS + STATISTIC_KEYS * (width == 1 or has_leaf_weights)
    require({len(tree[key]) for key in keys} == {node_count}, "a tree's lists differ in length")
    left, right, parents, column, split_type = (np.asarray(tree[k], np.int64) for k in INDEX_KEYS)
    inner = np.flatnonzero(left != -1)
    require_tree(np.concatenate([left[inner], right[inner]]), node_count)
    require_in_range(parents[1:], node_count, "a node")
    require(parents[0] in (-1, 2**31 - 1), "its nodes do not form a tree")
    are_linked = (parents[left[inner]] == inner) & (parents[right[inner]] == inner)
    # XGBoost's predictor assumes that the right child directly follows the left child.
    require((are_linked & (right[inner] == left[inner] + 1)).all(), "its nodes do not form a tree")
    require_in_range(column[inner], column_count, "a column")
    require_in_range(tree["default_left"], 2, "a default direction")
    require_in_range(split_type, 2, "a split type")
    require_finite(covers := tree.get("sum_hessian", 0))
    require(np.min(covers) >= 0, "some of its nodes have negative weights")
    is_leaf = left == -1
    if has_leaf_weights:
        require(len(tree["leaf_weights"]) == width * is_leaf.sum(), "a tree lacks some leaves")
        require_in_range(right[is_leaf], is_leaf.sum(), "a leaf")
        require_finite(tree["leaf_weights"])
    else:
        require(len(tree["base_weights"]) == width * node_count, "a tree's lists differ in length")
        require((right[is_leaf] == -1).all(), "its nodes do not form a tree")
        values = tree["split_conditions" if width == 1 else "base_weights"]
        require_finite(np.reshape(values, (node_count, width))[is_leaf])

    nodes, sizes = np.asarray(tree["categories_nodes"], np.int64), tree["categories_sizes"]
    starts = compute_start_offsets(sizes)
    is_valid = (
        np.array_equal(nodes, np.flatnonzero(split_type))
        and len(sizes) == len(nodes)
        and (np.diff(starts) > 0).all()
        and np.array_equal(starts, [*tree["categories_segments"], len(tree["categories"])])
    )
    require(is_valid, "its sets of categories do not match its splits")
    require_in_range(tree["categories"], MAX_CATEGORIES, "a category")


def _check_labels(labels: Any, column_count: int) -> None:
    if not labels or not (labels["enc"] or len(labels["sorted_idx"])):
        return
    message, sizes = "its category labels are inconsistent", []
    for entry in labels["enc"]:
        require(set(entry) in LABEL_KEYS, message)
        if "offsets" in entry:
            ends = np.asarray(entry["offsets"] if len(entry["offsets"]) else [0])
            is_sorted = ends[0] == 0 and (np.diff(ends) >= 0).all()
            require(is_sorted and ends[-1] == len(get_label_array(entry)), message)
        sizes.append(len(ends) - 1 if "offsets" in entry else len(get_label_array(entry)))
    starts = compute_start_offsets(sizes)
    require(np.array_equal(starts, labels["feature_segments"]), message)
    require(len(sizes) == column_count and len(labels["sorted_idx"]) == starts[-1], message)
    for order in np.split(np.asarray(labels["sorted_idx"]), starts[1:-1]):
        require(np.array_equal(np.sort(order), np.arange(len(order))), message)
