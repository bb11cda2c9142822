"""The demo: a model of the Census data, its report and its explorer."""

from __future__ import annotations

from collections.abc import Hashable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from whyso.datasets import load_census
from whyso.decisions.policy import ReasonPolicy
from whyso.evaluation.estimators import create_boosting_classifier
from whyso.explainer import Explainer
from whyso.server.service import Service
from whyso.server.settings import ServerSettings

_LABELS: dict[Hashable, str] = {
    "income": "income over $50,000",
    "age": "Age",
    "workclass": "Type of employer",
    "fnlwgt": "Survey weight",
    "education": "Highest qualification",
    "education_num": "Education level (1–16)",
    "marital_status": "Marital status",
    "occupation": "Occupation",
    "relationship": "Household role",
    "race": "Race",
    "sex": "Sex",
    "capital_gain": "Capital gains ($)",
    "capital_loss": "Capital losses ($)",
    "hours_per_week": "Weekly hours",
    "native_country": "Native country",
}
_LEVEL_LABELS = {
    "marital_status": {
        "Married-civ-spouse": "Married",
        "Married-AF-spouse": "Married (armed forces)",
        "Married-spouse-absent": "Married, living apart",
        "Never-married": "Never married",
    },
    "relationship": {
        "Not-in-family": "Not in a family",
        "Other-relative": "Other relative",
        "Own-child": "Child",
    },
    "occupation": {
        "Adm-clerical": "Clerical",
        "Armed-Forces": "Armed forces",
        "Craft-repair": "Craft or repair",
        "Exec-managerial": "Manager",
        "Farming-fishing": "Farming or fishing",
        "Handlers-cleaners": "Handler or cleaner",
        "Machine-op-inspct": "Machine operator",
        "Other-service": "Other services",
        "Priv-house-serv": "Domestic service",
        "Prof-specialty": "Professional",
        "Protective-serv": "Protective services",
        "Tech-support": "Technical support",
        "Transport-moving": "Transport",
    },
}


def _load_labelled_census() -> tuple[pd.DataFrame, pd.Series]:
    X, y = load_census()
    for column, labels in _LEVEL_LABELS.items():
        X[column] = X[column].cat.rename_categories(labels)
    return X, y


def start_demo_service(port: int | None) -> Service:
    """Fit a model to the Census data, and return its running service. None is the default port."""
    X, y = _load_labelled_census()
    # `education_num` encodes `education`, so the explorer could make the two contradict each other.
    X = X.drop(columns=["fnlwgt", "education_num"])
    adverse = "income up to $50,000"
    outcomes = np.where(y, _LABELS["income"], adverse)
    model = create_boosting_classifier(X, random_state=0).fit(X, outcomes)
    protected = ["age", "sex", "race", "marital_status", "native_country"]
    policy = ReasonPolicy(adverse=adverse, cutoff=0.7, protected=protected)
    labels = {name: _LABELS[name] for name in X.columns}
    explainer = Explainer(model, X, labels=labels, policy=policy)
    settings = ServerSettings(
        port=ServerSettings.port if port is None else port,
        changeable={"hours_per_week": "up", "occupation": "any", "capital_gain": "up"},
    )
    return Service(explainer._context, policy, None, settings)


def write_demo_report(path: Path) -> Path:
    """Fit a model to the Census data, write its report to `path`, and return that path."""
    X, y = _load_labelled_census()
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    model = create_boosting_classifier(X, random_state=0).fit(X_train, y_train)
    explainer = Explainer(model, X_train, y_train, holdout=(X_test, y_test), labels=_LABELS)
    note = (
        f"The model is a set of gradient-boosted trees, fitted to {len(X_train):,} people in the "
        f"US Census Income data. Another {len(X_test):,} were held out to judge it."
    )
    title = "How a Census model predicts high income"
    return explainer.report(path, title=title, notes=[note])
