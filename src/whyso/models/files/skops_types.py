"""The types that skops distrusts and whyso allows, because ordinary estimators contain them."""

import re
from functools import lru_cache

PREDICTOR_TYPE = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
# Their state is a serialized model, which is validated like a file of its library.
BOOSTER_TYPES = (
    "xgboost.core.Booster",
    "lightgbm.basic.Booster",
    *(f"catboost.core.CatBoost{suffix}" for suffix in ("", "Classifier", "Regressor", "Ranker")),
)
# Patterns of type names, by the loader that skops saves them with. Trusting a name alone would let
# a file call it, or set its state. A partial's function must be allowed separately.
_PATTERNS = {
    "TreeNode": [r"sklearn\.tree\._tree\.Tree"],
    "DictNode": [r"sklearn\.utils\._bunch\.Bunch", r"collections\.OrderedDict"],
    "TypeNode": [r"collections\.OrderedDict"],
    "DTypeNode": [r"numpy\.dtype"],
    "PartialNode": [r"functools\.partial"],
    "ObjectNode": [
        *map(re.escape, (PREDICTOR_TYPE, *BOOSTER_TYPES)),
        r"xgboost\.sklearn\.XGB(Model|Ranker|(RF)?(Classifier|Regressor))",
        r"lightgbm\.sklearn\.LGBM(Model|Ranker|Classifier|Regressor)",
        r"imblearn\.pipeline\.Pipeline",
        r"scipy\.interpolate\._bsplines\._?BSpline",
        r"sklearn\._loss\.link\.(Interval|\w+Link|MultinomialLogit)",
        r"sklearn\._loss\.loss\.(Half\w+Loss(Identity)?|(Pinball|Huber|Exponential)Loss)",
        r"sklearn\._loss\.loss\.(HalfSquared|Absolute)Error",
        r"sklearn\.calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)",
        r"sklearn\.compose\._column_transformer\.make_column_selector",
        r"sklearn\.compose\._column_transformer\._RemainderColsList",  # in 1.5 and 1.6
        r"sklearn\.ensemble\._hist_gradient_boosting\.binning\._BinMapper",
        r"sklearn\.ensemble\._gb_losses\.\w+(Deviance|Error|Loss|LossFunction)",  # before 1.4
        r"sklearn\.metrics\._scorer\._(Passthrough|Curve|Multimetric)?Scorer",
        r"sklearn\.metrics\._scorer\._(Predict|Proba|Threshold)Scorer",  # before 1.4
        r"sklearn\.model_selection\._split\.\w*(KFold|ShuffleSplit|TimeSeriesSplit)",
        r"sklearn\.neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer",
        r"sklearn\.utils\._metadata_requests\.(Method)?MetadataRequest",
    ],
    "FunctionNode": [
        r"scipy\._(lib|external)\.array_api_compat\.numpy\._aliases\.asarray",  # in a BSpline
        r"sklearn\.feature_selection\._univariate_selection\.(f_classif|[fr]_regression|chi2)",
        r"sklearn\.metrics\._(classification|ranking|regression)\.[a-z]\w+_(score|loss|error)",
        r"sklearn\.metrics\._regression\.mean_(poisson|gamma|tweedie)_deviance",
        r"sklearn\.utils\.validation\.check_array",
        r"whyso\.(evaluation\.pipeline_steps|methods\.estimators)\.as_(text|numbers|days)",
    ],
}
_EXPRESSIONS = {loader: re.compile("|".join(patterns)) for loader, patterns in _PATTERNS.items()}


@lru_cache(maxsize=1024)
def find_loaders(type_name: str) -> tuple[str, ...]:
    """Return the skops loaders that may build `type_name`; none unless whyso allows that type."""
    return tuple(loader for loader, pattern in _EXPRESSIONS.items() if pattern.fullmatch(type_name))
