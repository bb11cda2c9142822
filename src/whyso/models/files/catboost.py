"""Loads and validates CatBoost's binary and JSON files."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np

from whyso.models.adapters.catboost.ctr import EMPTY_SLOT
from whyso.models.adapters.catboost.serialization import serialize_model
from whyso.models.files.cbm import MAX_DEPTH, check_binary, check_columns, has_text_features
from whyso.models.files.validation import (
    UntrustedModelFileError,
    require,
    require_finite,
    require_in_range,
)

# The entries per key in a CTR table, with the key. Other CTR types have a count for each class.
STRIDES = {"Counter": 2, "FeatureFreq": 2, "BinarizedTargetMeanValue": 3, "FloatTargetMeanValue": 3}


def load_model(data: bytes, trust_pickle: bool) -> Any:
    """Return a CatBoostRanker if the loss is only for ranking; otherwise a general `CatBoost`."""
    if not data.startswith(b"CBM1"):
        _check_json(json.loads(data))
        model = _load_bytes(data, "json")
        check_binary(serialize_model(model))
    elif not has_text_features(data):
        check_binary(data)
        model = _load_bytes(data, "cbm")
    elif trust_pickle:
        model = _load_bytes(data, "cbm")
    else:
        raise UntrustedModelFileError(
            "has text or embedding features, whose tables whyso cannot check. "
            "If you trust its source, pass --trust-pickle."
        )
    loss = model._object._get_loss_function_name()
    if not loss or model._is_regression_objective(loss) or model._is_classification_objective(loss):
        return model
    return catboost.to_ranker(model) if model._is_ranking_objective(loss) else model


def restore_state(state: Any, class_name: str, trust_pickle: bool) -> Any:
    """Return the model of a `__getstate__`, which holds the binary format and the parameters."""
    require(state["__model"].startswith(b"CBM1"), "its CatBoost model is not in the binary format")
    load_model(state["__model"], trust_pickle)
    model = getattr(catboost, class_name)()
    parameters = {name: value for name, value in state.items() if not name.startswith("_")}
    model.__setstate__(parameters | {"__model": state["__model"]})
    return model


def _load_bytes(data: bytes, file_format: str) -> Any:
    with TemporaryDirectory() as directory:  # a copy, since the file may change after validation
        path = Path(directory, "model")
        path.write_bytes(data)
        return catboost.CatBoost().load_model(str(path), format=file_format)


def _check_json(document: Any) -> None:
    """Validate what CatBoost's JSON parser relies on. `check_binary` validates the rest."""
    features = document["features_info"]
    floats = features.get("float_features", [])
    categories = features.get("categorical_features", [])
    indices = [
        [(entry["feature_index"], entry["flat_feature_index"]) for entry in group]
        for group in (floats, categories)
    ]
    check_columns(*indices)
    ctrs = features.get("ctrs", [])
    borders = [entry["borders"] or [] for entry in (*floats, *ctrs)]
    require_finite(*borders)
    split_count = sum(map(len, borders)) + sum(len(entry.get("values", [])) for entry in categories)
    for ctr in ctrs:
        _check_ctr(ctr, document["ctr_data"], len(floats), len(categories))
    for name, table in document.get("ctr_data", {}).items():
        entries, stride = table["hash_map"], table["hash_stride"]
        require(stride == STRIDES.get(json.loads(name)["type"], stride), "a CTR table is malformed")
        require(stride > 1 and entries and len(entries) % stride == 0, "a CTR table is truncated")
        keys = [int(key) for key in entries[::stride]]
        is_valid = len(set(keys)) == len(keys) and 0 <= min(keys) <= max(keys) <= EMPTY_SLOT
        require(is_valid, "a CTR table has invalid keys")

    width = np.size(document["scale_and_bias"][1])
    require(("trees" in document) != ("oblivious_trees" in document), "it lacks its trees")
    for tree in document.get("oblivious_trees", []):
        splits = [split["split_index"] for split in tree["splits"] or []]
        require_in_range(splits, split_count, "a split")
        is_complete = len(splits) <= MAX_DEPTH and len(tree["leaf_values"]) == width << len(splits)
        require(is_complete, "a tree lacks some leaves")
        require_finite(tree["leaf_values"])
    pending = list(document.get("trees", []))
    while pending:
        node = pending.pop()
        if "value" in node:
            require(np.size(node["value"]) == width, "its leaves do not match its outputs")
            require_finite(node["value"], node["weight"])
        else:
            require_in_range(node["split"]["split_index"], split_count, "a split")
            pending += [node["left"], node["right"]]


def _check_ctr(ctr: Any, tables: Any, float_count: int, category_count: int) -> None:
    identifier = json.loads(ctr["identifier"])
    is_valid = ctr["identifier"] in tables and identifier["type"] == ctr["ctr_type"]
    require(is_valid and ctr["elements"], "it lacks a table of category statistics")
    for element in ctr["elements"]:
        if element["combination_element"] == "float_feature":
            require_in_range(element["float_feature_index"], float_count, "a column")
        else:
            require_in_range(element["cat_feature_index"], category_count, "a column")
