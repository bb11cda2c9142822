"""Ensembles of other models, on a table that is small enough to enumerate."""

from functools import cache

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from library_versions import create_prefit_calibrator, has_version
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.normal(size=(600, 5)), columns=list("abcde")).assign(e=lambda t: t.e > 1)
X = X.astype(float)
SIGNAL = (X.a + X.b * X.c + X.a * X.b * X.c - X.d / 2 + 2 * X.e + _rng.normal(size=600)).to_numpy()
TARGETS = {
    "amount": np.exp(SIGNAL / 5),
    "amounts": np.column_stack([np.exp(SIGNAL / 5), np.exp(X.b / 2)]),
    "binary": (SIGNAL > 0.5).astype(int),
    "classes": np.digitize(SIGNAL, [-0.7, 1]),
    "labels": np.column_stack([SIGNAL > 0, X.b > 0]).astype(int),
}

XGB = XGBClassifier(n_estimators=12, max_depth=3, n_jobs=1)
LGB = LGBMClassifier(n_estimators=12, num_leaves=6, n_jobs=1, verbose=-1)
CAT = CatBoostClassifier(
    iterations=8, depth=3, thread_count=1, verbose=0, allow_writing_files=False
)
FOREST = ensemble.RandomForestClassifier(4, max_depth=4, random_state=0)
SPLINES = make_column_transformer((SplineTransformer(), ["a", "d"]), (StandardScaler(), ["e"]))
LOGISTIC = make_pipeline(SPLINES, LogisticRegression())
XGB_REGRESSOR = XGBRegressor(n_estimators=12, max_depth=3, n_jobs=1)
BAGGED = ensemble.BaggingClassifier(LogisticRegression(), 3, max_features=3, random_state=0)
LGB_REGRESSOR = LGBMRegressor(n_estimators=12, num_leaves=6, n_jobs=1, verbose=-1)
CLASSIFIERS = [("xgb", XGB), ("unused", "drop"), ("forest", FOREST), ("logistic", LOGISTIC)]
REGRESSORS = [("xgb", XGB_REGRESSOR), ("lgb", LGB_REGRESSOR), ("ridge", Ridge())]
POISSON_MEMBERS = [("glm", PoissonRegressor(alpha=0.01)), ("xgb", XGB_REGRESSOR)]
CALIBRATION_METHODS = ["sigmoid", "isotonic"] + ["temperature"] * has_version("sklearn", "1.8")

# By name: the estimator, its target, and whether its values on the score scale are always exact.
CASES = {
    "voting regressor": (ensemble.VotingRegressor(REGRESSORS, weights=[3, 1, 2]), "amount", True),
    "voting with a log link": (ensemble.VotingRegressor(POISSON_MEMBERS), "amount", False),
    "stacking regressor": (ensemble.StackingRegressor(REGRESSORS, cv=2), "amount", True),
    "stacking with passthrough": (
        ensemble.StackingRegressor(REGRESSORS[:2], cv=2, passthrough=True),
        "amount",
        True,
    ),
    "stacking of margins": (
        ensemble.StackingClassifier([("svm", LinearSVC()), ("forest", FOREST)], cv=2),
        "binary",
        True,
    ),
    "stack in a pipeline": (
        make_pipeline(StandardScaler(), ensemble.StackingRegressor(REGRESSORS, cv=2)),
        "amount",
        True,
    ),
    "calibrated vote": (
        CalibratedClassifierCV(
            ensemble.VotingClassifier(CLASSIFIERS, voting="soft"), cv=2, ensemble=False
        ),
        "binary",
        False,
    ),
    "bagged boosters": (
        ensemble.BaggingRegressor(
            XGB_REGRESSOR, 3, max_features=4, bootstrap_features=True, random_state=0
        ),
        "amount",
        True,
    ),
    "bagged logistic": (BAGGED, "classes", False),
    "calibrated bagging": (
        CalibratedClassifierCV(make_pipeline(StandardScaler(), BAGGED), cv=2),
        "classes",
        False,
    ),
    "stacked margins of bagging": (
        ensemble.StackingClassifier([("bag", BAGGED)], cv=2, stack_method="decision_function"),
        "binary",
        True,
    ),
    "adaboost regressor": (
        ensemble.AdaBoostRegressor(n_estimators=12, random_state=0),
        "amount",
        False,
    ),
    "adaboost of ridges": (
        ensemble.AdaBoostRegressor(Ridge(), n_estimators=3, random_state=0),
        "amount",
        False,
    ),
    "one booster for each class": (OneVsRestClassifier(XGB), "classes", True),
    "one forest for each class": (OneVsRestClassifier(FOREST), "classes", False),
    "one calibrated booster for each class": (
        OneVsRestClassifier(CalibratedClassifierCV(LGB, cv=2, ensemble=False)),
        "classes",
        False,
    ),
    "one forest for two classes": (OneVsRestClassifier(FOREST), "binary", True),
    "one booster for each label": (MultiOutputClassifier(LGB), "labels", True),
    "one forest for each label": (MultiOutputClassifier(FOREST), "labels", True),
    "one booster for each target": (MultiOutputRegressor(LGB_REGRESSOR), "amounts", True),
    "calibrated catboost": (CalibratedClassifierCV(CAT, cv=2, ensemble=False), "binary", True),
    "calibrated svm": (CalibratedClassifierCV(LinearSVC(), cv=2), "classes", False),
}
if not has_version("sklearn", "1.10"):  # imbalanced-learn does not import with 1.10
    from imblearn import ensemble as imbalanced

    CASES |= {
        "balanced bagging": (imbalanced.BalancedBaggingClassifier(n_estimators=3), "binary", True),
        "balanced forest": (
            imbalanced.BalancedRandomForestClassifier(3, max_depth=4),
            "binary",
            True,
        ),
        "easy ensemble": (imbalanced.EasyEnsembleClassifier(2, random_state=0), "binary", False),
        "rusboost": (imbalanced.RUSBoostClassifier(n_estimators=8, random_state=0), "binary", True),
    }
for _target in "binary", "classes":
    _tree = DecisionTreeClassifier(max_depth=2)
    CASES |= {
        f"soft voting, {_target}": (
            ensemble.VotingClassifier(CLASSIFIERS, voting="soft", weights=[2, 9, 1, 1]),
            _target,
            False,
        ),
        f"stacking, {_target}": (ensemble.StackingClassifier(CLASSIFIERS, cv=2), _target, False),
        f"adaboost, {_target}": (ensemble.AdaBoostClassifier(_tree, n_estimators=9), _target, True),
    }
    if not has_version("sklearn", "1.6"):  # the case above then has the default, SAMME.R
        _samme = ensemble.AdaBoostClassifier(_tree, n_estimators=9, algorithm="SAMME")
        CASES[f"discrete adaboost, {_target}"] = _samme, _target, True
    for _method in CALIBRATION_METHODS:
        for _name, _member in {"xgb": XGB, "forest": FOREST, "logistic": LOGISTIC}.items():
            _frozen = CalibratedClassifierCV(_member, method=_method, cv=2)
            CASES[f"frozen {_name}, {_method}, {_target}"] = _frozen, _target, True
        _folds = CalibratedClassifierCV(LGB, method=_method, cv=3)
        CASES[f"folds, {_method}, {_target}"] = _folds, _target, False


@cache
def fit_case(name):
    """Return the fitted estimator of a case."""
    estimator, target = CASES[name][0], TARGETS[CASES[name][1]]
    if name.startswith("frozen"):
        member = clone(estimator.estimator).fit(X, target)
        return create_prefit_calibrator(member, method=estimator.method, cv=2).fit(X, target)
    return clone(estimator).fit(X, target)


def predict_response(estimator, rows):
    """Return the library's own response, with the outputs that whyso explains by default."""
    if not hasattr(estimator, "predict_proba"):
        return estimator.predict(rows)
    probabilities = estimator.predict_proba(rows)
    if isinstance(probabilities, list):
        return np.column_stack([block[:, 1] for block in probabilities])
    return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
