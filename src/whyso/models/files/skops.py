"""Saves, loads and validates scikit-learn models in skops files."""

import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from io import BytesIO
from pathlib import Path
from types import ModuleType
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np
import skops.io
from scipy.interpolate import BSpline
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaseEnsemble
from sklearn.ensemble._hist_gradient_boosting.gradient_boosting import BaseHistGradientBoosting
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder
from sklearn.tree import BaseDecisionTree
from sklearn.utils import check_array

from whyso.models.adapters.sklearn.versions import get_boosting_score_count
from whyso.models.files.skops_types import BOOSTER_TYPES, PREDICTOR_TYPE, find_loaders
from whyso.models.files.validation import (
    UntrustedModelFileError,
    check_serialized_versions,
    require,
    require_finite,
    require_in_range,
    require_tree,
)
from whyso.text.format import format_list

SCHEMA = "schema.json"
RESTORE_FUNCTION = "restore_state"  # in the module of each booster library, beside this one


def dump_model(model: Any) -> bytes:
    """Return the model's skops file, without the memory addresses and times that skops records."""
    object_ids: dict[Any, int] = {}
    member_names: dict[str, str] = {}

    def renumber_node(node: Any) -> None:
        if "__id__" in node:
            node["__id__"] = object_ids.setdefault(node["__id__"], len(object_ids) + 1)
        if name := node.get("file"):
            node["file"] = member_names.setdefault(name, f"{len(member_names)}{Path(name).suffix}")

    return _rewrite_schema(skops.io.dumps(model), renumber_node, member_names)


def list_rejected_types(data: bytes) -> list[str]:
    """Return the names of the types in a skops file that load only with `trust_pickle`."""
    return [name for name in skops.io.get_untrusted_types(data=data) if not find_loaders(name)]


def load_model(data: bytes, trust_pickle: bool) -> Any:
    """Return the estimator. Raises `UntrustedModelFileError` for a type that could run code."""
    untrusted = skops.io.get_untrusted_types(data=data)
    rejected = [name for name in untrusted if not find_loaders(name)]
    if rejected and not trust_pickle:
        raise UntrustedModelFileError(
            "holds types that skops does not trust, and that could run code: "
            f"{format_list(rejected)}. If you trust its source, pass --trust-pickle."
        )
    tree_count = None if trust_pickle else _check_loaders(data)
    if libraries := {name.partition(".")[0] for name in untrusted if name in BOOSTER_TYPES}:
        data = _rewrite_schema(data, partial(_redirect_booster_node, trust_pickle))
        untrusted += [f"{__package__}.{library}.{RESTORE_FUNCTION}" for library in libraries]
    with check_serialized_versions():
        model = skops.io.loads(data, trusted=untrusted)
    values = list(_iter_objects(model))
    for spline in (value for value in values if isinstance(value, BSpline)):
        BSpline(spline.t, spline.c, spline.k)  # validates the shapes
    estimators = [value for value in values if isinstance(value, BaseEstimator)]
    checked = {id(tree) for estimator in estimators for tree in _check_estimator(estimator)}
    if not trust_pickle:
        require(len(checked) == tree_count, "it has a tree outside any model")
        for estimator in estimators:
            shadowed = [k for k in vars(estimator) if callable(getattr(type(estimator), k, None))]
            require(not shadowed, f"an attribute shadows the method {format_list(shadowed)}")
    for estimator in estimators:
        if isinstance(estimator, BaseEnsemble) and hasattr(estimator, "init_"):
            _check_initial_scores(estimator)  # last, since it calls a model
    return model


def _rewrite_schema(
    data: bytes, edit_node: Callable[[Any], None], member_names: Mapping[str, str] | None = None
) -> bytes:
    """Return a skops file with each node edited in place, and members renamed by `member_names`."""

    def visit_object(value: dict[str, Any]) -> dict[str, Any]:
        if isinstance(value.get("__loader__"), str):  # in a dict's content, each value is a node
            edit_node(value)
        return value

    rewritten = BytesIO()
    with ZipFile(BytesIO(data)) as source, ZipFile(rewritten, "w") as target:
        schema = json.loads(source.read(SCHEMA), object_hook=visit_object)
        target.writestr(ZipInfo(SCHEMA), json.dumps(schema))
        for name in source.namelist():
            if name != SCHEMA:
                target.writestr(ZipInfo((member_names or {}).get(name, name)), source.read(name))
    return rewritten.getvalue()


def _redirect_booster_node(trust_pickle: bool, node: Any) -> None:
    """Make a booster's node call `restore_state`, which validates it, and not `__setstate__`."""
    name = f"{node['__module__']}.{node['__class__']}"
    if name not in BOOSTER_TYPES or node["__loader__"] != "ObjectNode":
        return
    json_node = {"__module__": "builtins", "__class__": "str", "__loader__": "JsonNode"}
    constants = [json_node | {"content": json.dumps(v)} for v in (node["__class__"], trust_pickle)]
    list_node = {"__module__": "builtins", "__class__": "list", "__loader__": "ListNode"}
    node["content"] = list_node | {"content": [node["content"], *constants]}
    node["__module__"] = f"{__package__}.{name.partition('.')[0]}"
    node["__class__"], node["__loader__"] = RESTORE_FUNCTION, "ConstructorFromReduceNode"


def _check_loaders(data: bytes) -> int:
    """Return the number of trees. Raises ValueError if an allowed type uses another loader."""
    trees = set()

    def check_node(node: Any) -> Any:
        name, loader = f"{node.get('__module__')}.{node.get('__class__')}", node.get("__loader__")
        is_expected = loader in (*(find_loaders(name) or [loader]), "CachedNode")
        require(is_expected, f"it builds {name} with an unexpected loader")
        if loader == "TreeNode" or name == PREDICTOR_TYPE:
            trees.add(node["__id__"] or object())  # skops builds one object for each id
        return node

    with ZipFile(BytesIO(data)) as archive:
        json.loads(archive.read(SCHEMA), object_hook=check_node)
    return len(trees)


def _check_estimator(estimator: Any) -> list[Any]:
    """Validate one estimator, and return the trees that it holds directly."""
    if getattr(estimator, "_preprocessor", None) is not None:
        _check_preprocessor(estimator)
    if isinstance(estimator, OneHotEncoder) and hasattr(estimator, "categories_"):
        # Its sparse output has this width, and SciPy does not check the indices against that.
        is_valid = estimator._n_features_outs == estimator._compute_n_features_outs()
        require(is_valid, "a one-hot encoder's columns do not match its categories")
    if isinstance(estimator, BaseDecisionTree) and hasattr(estimator, "tree_"):
        _check_tree(estimator)
        return [estimator.tree_]
    if isinstance(estimator, BaseHistGradientBoosting) and hasattr(estimator, "_predictors"):
        _check_boosting(estimator)
        return [tree for trees in estimator._predictors for tree in trees]
    if isinstance(estimator, BaseEnsemble) and hasattr(estimator, "estimators_"):
        _check_members(estimator)
    return []


def _iter_objects(root: Any) -> Iterator[Any]:
    """Yield every object that is reachable from `root` through attributes and containers."""
    seen, pending = {}, [root]
    while pending:
        value = pending.pop()
        if id(value) in seen or isinstance(value, type | ModuleType):  # a BSpline holds a module
            continue
        seen[id(value)] = value
        yield value
        if isinstance(value, np.ndarray):
            pending.extend(value.flat if value.dtype == object else ())
        elif isinstance(value, list | tuple | set):
            pending.extend(value)
        else:
            attributes = value if isinstance(value, dict) else getattr(value, "__dict__", {})
            pending.extend(attributes.values())


def _check_preprocessor(model: Any) -> None:
    """Validate the category encoder, whose output reaches the trees without a width check."""
    require(type(model._preprocessor) is ColumnTransformer, "its category encoder is not standard")
    width = 0
    for _, step, columns in model._preprocessor.transformers_:
        function = getattr(step, "func", None)
        keeps_columns = type(step) in (OrdinalEncoder, FunctionTransformer) or step == "passthrough"
        if keeps_columns and getattr(function, "func", function) in (None, check_array):
            width += len(np.arange(model.n_features_in_)[columns])
    require(width == model.n_features_in_, "its category encoder drops columns")


def _check_initial_scores(model: Any) -> None:
    """Validate the shape of GradientBoosting's initial scores, which its trees assume."""
    with warnings.catch_warnings(action="ignore"):  # about absent feature names
        scores = model._raw_predict_init(np.zeros((2, model.n_features_in_), np.float32))
    require(scores.shape == (2, model.estimators_.shape[1]), "its trees do not match its outputs")


def _check_tree(model: Any) -> None:
    tree = model.tree_
    require(0 < tree.node_count <= tree.capacity, "a tree lacks some of its nodes")
    left, right = tree.children_left, tree.children_right
    inner = left != -1
    require_tree(np.concatenate([left[inner], right[inner]]), tree.node_count)
    require((right[~inner] == -1).all(), "its nodes do not form a tree")
    require_in_range(tree.feature[inner], model.n_features_in_, "a column")
    shape = (model.n_outputs_, np.max(getattr(model, "n_classes_", 1)))
    is_valid = tree.n_features == model.n_features_in_ and tree.value.shape[1:] == shape
    require(is_valid, "a tree does not match its columns and outputs")
    require_finite(tree.value, tree.weighted_n_node_samples)


def _check_members(model: Any) -> None:
    """Validate the members' column counts, since an ensemble checks its input's width only once."""
    members = np.ravel(model.estimators_) if hasattr(model, "init_") else model.estimators_
    subsets = getattr(model, "estimators_features_", None)
    require(len(members) > 0, "it has no members")
    for k, member in enumerate(members):
        if subsets is not None:
            require_in_range(subsets[k], model.n_features_in_, "a column")
            require(len(subsets[k]) <= model.n_features_in_, "its trees do not match its columns")
        if hasattr(member, "tree_") or hasattr(model, "init_"):
            width = model.n_features_in_ if subsets is None else len(subsets[k])
            is_valid = isinstance(member, BaseDecisionTree) and member.n_features_in_ == width
            require(is_valid, "its trees do not match its columns")
    if hasattr(model, "init_"):  # GradientBoosting adds each column of trees to a column of scores
        class_count = getattr(model, "n_classes_", 1)
        score_counts = {model.estimators_.shape[1], get_boosting_score_count(model)}
        require(
            score_counts == {class_count if class_count > 2 else 1},
            "its trees do not match its outputs",
        )


def _check_boosting(model: Any) -> None:
    is_category = np.asarray(model._bin_mapper.is_categorical_, bool)
    require(len(is_category) == model.n_features_in_, "its bins do not match its columns")
    for trees in model._predictors:
        require(len(trees) == model.n_trees_per_iteration_, "its trees do not match its outputs")
        for tree in trees:
            inner = tree.nodes[tree.nodes["is_leaf"] == 0]
            children = np.concatenate([inner["left"], inner["right"]]).astype(np.int64)
            require_tree(children, len(tree.nodes))
            require_in_range(inner["feature_idx"], len(is_category), "a column")
            categorical, bitsets = inner[inner["is_categorical"] != 0], tree.raw_left_cat_bitsets
            is_valid = is_category[categorical["feature_idx"]].all() and bitsets.shape[1:] == (8,)
            require(is_valid, "its sets of categories do not match its splits")
            require_in_range(categorical["bitset_idx"], len(bitsets), "a set of categories")
            require_finite(tree.nodes["value"])
