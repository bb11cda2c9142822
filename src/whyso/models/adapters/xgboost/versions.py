"""What differs between the supported releases of XGBoost, and between the files that they save."""

from collections.abc import Sequence
from typing import Any

import xgboost

from whyso.runtime.version import parse_version

VERSION = parse_version(xgboost.__version__)
# Older releases route a missing or unlisted category in another way.
HAS_STABLE_CATEGORY_SPLITS = VERSION >= (1, 7, 3)
# Older releases split a pandas column's UTF-8 labels at their lengths in characters, not in bytes.
CORRUPTS_LABELS = VERSION < (3, 4)
# Older releases keep vector leaves in `base_weights`, and no statistics for their trees.
HAS_LEAF_WEIGHTS = VERSION >= (3, 2)
SORTS_QUANTILES = VERSION >= (3, 4)
# Older releases also compare a frame's category codes with `missing`.
EXEMPTS_CODES_FROM_MISSING = VERSION >= (3, 5)
# The Booster attribute in which whyso's loader keeps the major version that saved a file.
SAVED_VERSION_ATTRIBUTE = "whyso_saved_version"


def has_mean_base_score(learner: Any) -> bool:
    """Return whether `base_score` was estimated as the mean target, the default from 3.0."""
    version = int(learner["attributes"].get(SAVED_VERSION_ATTRIBUTE, VERSION[0]))
    parameters = learner["learner_model_param"]
    is_constant = parameters["base_score"].strip("[]") == "5E-1"
    return version >= 3 and parameters.get("boost_from_average") == "1" and not is_constant


def get_round_ends(model: Any, score_count: int) -> Sequence[int]:
    """Return the number of trees in the first 0, 1, ... rounds, which is stored from 2.0."""
    counts = model["gbtree_model_param"]
    round_size = int(counts.get("num_parallel_tree", 1)) * score_count
    ends: Sequence[int] = model.get(
        "iteration_indptr", range(0, int(counts["num_trees"]) + 1, round_size)
    )
    return ends


def get_label_array(entry: dict[str, Any]) -> Any:
    """Return a column's integer labels, or its UTF-8 bytes. Before 3.5, both had one key."""
    return entry["utf8_bytes" if "utf8_bytes" in entry else "values"]


def get_tree_parameters(config: Any) -> dict[str, str]:
    """Return the tree hyperparameters in `save_config`'s "learner"; none for a linear booster.

    Before 2.0, each updater has its own copy of them.
    """
    booster = config["gradient_booster"]
    if booster["name"] == "gblinear":
        return {}
    trees = booster.get("gbtree", booster)
    if "tree_train_param" in trees:
        return dict(trees["tree_train_param"])
    return dict(next(iter(trees["updater"].values()), {"train_param": {}})["train_param"])
