"""The training parameters at the end of a LightGBM model's text."""

import re
from typing import Any

# The attribute in which whyso's loader keeps them, since it hides them from LightGBM's parser.
RECORDED_ATTRIBUTE = "whyso_training_parameters"
# The parameters that decide which trees are grown. No other may reach `lightgbm.train` from a file,
# since some name paths, hosts and devices. The text has 0 and 1 for flags, which `train` rejects.
_FLAGS = (
    *("deterministic", "feature_pre_filter", "extra_trees", "linear_tree", "uniform_drop"),
    *("xgboost_dart_mode", "use_quantized_grad", "quant_train_renew_leaf", "stochastic_rounding"),
    *("enable_bundle", "use_missing", "zero_as_missing", "is_unbalance", "boost_from_average"),
    "reg_sqrt",
)
_OTHERS = re.compile(
    r"boosting|objective|data_sample_strategy|learning_rate|num_(leaves|class|grad_quant_bins)"
    r"|\w+_seed|max_(depth|delta_step|drop|cat_\w+|bin\w*)|min_(data|sum|gain)_\w+"
    r"|\w*bagging_(fraction|freq)|feature_(fraction\w*|contri)|lambda_l[12]|linear_lambda"
    r"|(drop|top|other)_rate|skip_drop|cat_(l2|smooth)|monotone_\w+|cegb_\w+|path_smooth"
    r"|interaction_constraints|bin_construct_sample_cnt|categorical_feature|scale_pos_weight"
    r"|sigmoid|alpha|fair_c|poisson_max_delta_step|tweedie_variance_power"
)
_VALUE = re.compile(r"[-+\w.,\[\]]+", re.ASCII)
_FILE_PARAMETERS = ("forcedsplits_filename", "forcedbins_filename")


def parse_training_parameters(text: str) -> dict[str, str]:
    """Return the hyperparameters that have a value. One that names a file has an empty value."""
    footer, parameters = text.rpartition("\nend of trees\n")[2], {}
    for name, value in re.findall(r"^\[(\w+): (.+)\]$", footer, re.MULTILINE):
        if name in _FLAGS:
            parameters[name] = "true" if value == "1" else "false"
        elif name in _FILE_PARAMETERS:
            parameters[name] = ""
        elif _OTHERS.fullmatch(name) and _VALUE.fullmatch(value):
            parameters[name] = value
    return parameters


def restore_training_parameters(text: str, booster: Any) -> str:
    """Return the `text` that `booster` saves, with the parameters that whyso's loader hid."""
    if not (recorded := getattr(booster, RECORDED_ATTRIBUTE, None)):
        return text
    flags = {"true": "1", "false": "0"}
    lines = "".join(
        f"[{name}: {flags[value] if name in _FLAGS else value or 'unknown'}]\n"
        for name, value in recorded.items()
    )
    body, end, footer = text.rpartition("\nend of trees\n")
    footer = re.sub(r"\nparameters:\n.*?end of parameters\n", "", footer, count=1, flags=re.DOTALL)
    importances, key, labels = footer.partition("\npandas_categorical:")
    return f"{body}{end}{importances}\nparameters:\n{lines}\nend of parameters\n{key}{labels}"


def read_training_parameters(booster: Any) -> dict[str, str]:
    """Return `parse_training_parameters` of a trained or loaded Booster."""
    recorded = getattr(booster, RECORDED_ATTRIBUTE, None)
    return dict(recorded or parse_training_parameters(booster.model_to_string(num_iteration=1)))
