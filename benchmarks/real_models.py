"""The models of `real_faults.py`: three families for each task, and their loss on any rows."""

import warnings

import lightgbm
import numpy as np
import xgboost
from scipy.stats import rankdata
from sklearn import ensemble, linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

FAMILIES = ("booster", "glm", "forest")
QUANTILE = 0.9
CLASSIFICATION_TASKS = ("binary", "multiclass")
VALIDATION_FRACTION = 0.25
MAX_PAIRED_ROWS = 400  # that each row is compared with, for concordance


def list_families(problem):
    """scikit-learn has no quantile forest, and none that takes an exposure as an offset."""
    return FAMILIES[:2] if problem.task == "quantile" or problem.exposure else FAMILIES


def get_inputs(problem):
    return problem.rows.drop(columns=problem.exposure or [])


def predict_outcomes(model, problem):
    """Return the probabilities (rows × classes), or else the predictions with their exposure."""
    if problem.task in CLASSIFICATION_TASKS:
        return model.predict_proba(get_inputs(problem))
    predictions = model.predict(get_inputs(problem))
    return (
        predictions * problem.rows[problem.exposure].to_numpy() if problem.exposure else predictions
    )


def compute_losses(problem, predictions):
    """Return each row's loss. For ranking and survival, that is its share of discordant pairs."""
    y_true = problem.target.to_numpy()
    if problem.task in CLASSIFICATION_TASKS:
        return -np.log(np.maximum(predictions[np.arange(len(y_true)), y_true], 1e-6))
    errors = y_true - predictions
    if problem.task == "regression":
        return errors**2
    if problem.task == "quantile":
        return np.maximum(QUANTILE * errors, (QUANTILE - 1) * errors)
    if problem.task == "count":
        predictions = np.clip(predictions, 1e-6, 1e12)
        return 2 * (y_true * np.log(np.maximum(y_true, 1e-12) / predictions) - errors)
    others = slice(None, None, -(-len(y_true) // MAX_PAIRED_ROWS))
    first, second = y_true[:, np.newaxis], y_true[others]
    signs = np.sign(first - second)
    if problem.task == "survival":  # the row whose event comes first must have the higher hazard
        signs = 1 * ((first > 0) & (first < abs(second))) - ((second > 0) & (second < abs(first)))
    ranks = rankdata(predictions)
    discordant = abs(signs) * (1 - signs * np.sign(ranks[:, np.newaxis] - ranks[others])) / 2
    return discordant.sum(axis=1) / abs(signs).sum(axis=1).mean()


def compute_baseline_loss(problem):
    """Return the mean loss of the best constant prediction."""
    y_true, ones = problem.target.to_numpy(), np.ones(len(problem.target))
    if problem.task in CLASSIFICATION_TASKS:
        predictions = np.outer(ones, np.bincount(y_true) / len(y_true))
    elif problem.task == "quantile":
        predictions = np.quantile(y_true, QUANTILE) * ones
    else:
        exposure = problem.rows[problem.exposure].to_numpy() if problem.exposure else ones
        predictions = exposure * y_true.sum() / exposure.sum()
    return compute_losses(problem, predictions).mean()


def fit_model(problem, family, seed, is_regularised=True, class_weight=None):
    """Return a fitted model. Its regularisation is chosen on a validation split, or is absent."""
    with warnings.catch_warnings(action="ignore"):
        if family == "booster":
            return _fit_booster(problem, seed, is_regularised, class_weight)
        create = _create_glm if family == "glm" else _create_forest

        def fit(strength, part):
            return _fit_pipeline(create(problem.task, strength, seed, class_weight), part)

        if not is_regularised:
            return fit(0, problem)
        training, validation = problem.split(VALIDATION_FRACTION, seed)
        strength = min(
            (0.001, 0.01, 0.1, 1) if family == "glm" else (3, 10, 30),
            key=lambda value: compute_losses(
                validation, predict_outcomes(fit(value, training), validation)
            ).mean(),
        )
        return fit(strength, problem)


def _get_fit_arguments(problem):
    """Return the target and weights. Counts and survival times are fitted as rates."""
    if problem.task == "survival":
        return (problem.target > 0) / problem.target.abs(), problem.target.abs()
    if problem.exposure:
        return problem.target / problem.rows[problem.exposure], problem.rows[problem.exposure]
    return problem.target, None


def _fit_pipeline(pipeline, problem):
    target, weights = _get_fit_arguments(problem)
    options = {} if weights is None else {"model__sample_weight": weights}
    return pipeline.fit(get_inputs(problem), target.to_numpy(), **options)


def _create_pipeline(model, *numeric_steps):
    encoder = OneHotEncoder(
        handle_unknown="infrequent_if_exist", min_frequency=20, sparse_output=False
    )
    imputer = SimpleImputer(strategy="median")
    columns = make_column_transformer(
        (encoder, make_column_selector(dtype_include="category")),
        (make_pipeline(imputer, *numeric_steps), make_column_selector(dtype_include="number")),
    )
    return Pipeline([("columns", columns), ("model", model)])


def _create_glm(task, penalty, seed, class_weight):
    """Without a penalty, each numeric column also gets a spline of 12 terms."""
    steps = [StandardScaler()] if penalty else [SplineTransformer(10), StandardScaler()]
    if task in CLASSIFICATION_TASKS:
        strength = 0.01 / penalty if penalty else 1e6
        model = linear_model.LogisticRegression(C=strength, max_iter=300, class_weight=class_weight)
    elif task == "quantile":
        model = linear_model.QuantileRegressor(quantile=QUANTILE, alpha=penalty / 30)
    elif task in ("count", "survival"):
        model = linear_model.PoissonRegressor(alpha=penalty / 10, max_iter=300)
    else:
        model = linear_model.Ridge(alpha=100 * penalty + 1e-6)
    return _create_pipeline(model, *steps)


def _create_forest(task, min_leaf_rows, seed, class_weight):
    """A regularised classifier is also calibrated, unless it has class weights."""
    options = {"min_samples_leaf": min_leaf_rows or 1, "random_state": seed}
    tree_count = 50 if min_leaf_rows else 10
    if task not in CLASSIFICATION_TASKS:
        fraction = 0.33 if min_leaf_rows else 1.0
        model = ensemble.RandomForestRegressor(tree_count, max_features=fraction, **options)
        return _create_pipeline(model)
    model = ensemble.RandomForestClassifier(tree_count, class_weight=class_weight, **options)
    if min_leaf_rows and not class_weight:
        method = "sigmoid" if task == "binary" else "temperature"
        model = CalibratedClassifierCV(model, method=method, cv=3, ensemble=False)
    return _create_pipeline(model)


def _fit_booster(problem, seed, is_regularised, class_weight):
    options = {"n_estimators": 150, "learning_rate": 0.3, "max_depth": 8}
    training, validation = problem, None
    if is_regularised:
        options = {"n_estimators": 600, "learning_rate": 0.05, "max_depth": 3, "reg_lambda": 1}
        options |= {"colsample_bytree": 0.7}
        training, validation = problem.split(VALIDATION_FRACTION, seed)
    options |= {"random_state": seed, "n_jobs": 1}
    if problem.task == "survival":
        model = xgboost.XGBRegressor(objective="survival:cox", enable_categorical=True, **options)
        if validation is None:  # without a bound on its steps, the hazard overflows
            return model.set_params(max_delta_step=1).fit(training.rows, training.target)
        model.set_params(early_stopping_rounds=20, min_child_weight=5)
        evaluation = [(validation.rows, validation.target)]
        return model.fit(training.rows, training.target, eval_set=evaluation, verbose=False)

    options |= {"min_child_samples": 10 if is_regularised else 2, "verbose": -1}
    if problem.task in CLASSIFICATION_TASKS:
        model = lightgbm.LGBMClassifier(class_weight=class_weight, **options)
    elif problem.task == "ranking":
        model = lightgbm.LGBMRanker(**options)
    else:
        objective = {"count": "poisson"}.get(problem.task, problem.task)
        model = lightgbm.LGBMRegressor(objective=objective, alpha=QUANTILE, **options)
    target, weights = _get_fit_arguments(training)
    arguments = {"sample_weight": weights}
    if problem.task == "ranking":
        arguments["group"] = training.queries.value_counts(sort=False).to_numpy()
    if validation is not None:
        validation_target, validation_weights = _get_fit_arguments(validation)
        arguments["eval_set"] = [(get_inputs(validation), validation_target)]
        arguments["callbacks"] = [lightgbm.early_stopping(20, verbose=False)]
        if problem.task == "ranking":
            arguments["eval_group"] = [validation.queries.value_counts(sort=False).to_numpy()]
            arguments["eval_at"] = [10]
        elif class_weight:
            arguments["eval_class_weight"] = [class_weight]
        else:
            arguments["eval_sample_weight"] = [validation_weights]
    return model.fit(get_inputs(training), target, **arguments)
