"""The model's hash, hyperparameters, constraints and dates."""

import copy
import json
import os
import pickle
import subprocess
import sys
from datetime import UTC, datetime

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from library_versions import requires
from report_cases import Page, create_loans
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from whyso import Explainer
from whyso.report.model_record import WITHHELD, record_model
from whyso.report.source import create_source

X, y = create_loans(200)
CATBOOST_OPTIONS = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
HASH_SCRIPT = """
import pickle, sys
from whyso.models.adapters import create_adapter
from whyso.models.fingerprint import compute_model_hash
for model, is_converted in pickle.load(sys.stdin.buffer):
    print(compute_model_hash(create_adapter(model), is_converted))
"""


def get_record(model, rows=X, **options):
    return record_model(create_source(Explainer(model, rows, threads=1, **options)._context))


def fit_models(target):
    encoder = make_column_transformer((OneHotEncoder(), ["years"]), remainder=StandardScaler())
    models = [
        make_pipeline(encoder, LogisticRegression()),
        GridSearchCV(RandomForestClassifier(3, max_depth=3, random_state=0), {}, cv=2),
        CalibratedClassifierCV(HistGradientBoostingClassifier(max_iter=3), cv=2),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1),
        xgboost.XGBClassifier(n_estimators=3, n_jobs=1),
        catboost.CatBoostClassifier(3, **CATBOOST_OPTIONS),
    ]
    return [model.fit(X, target) for model in models]


def test_the_hash_follows_the_fitted_model_and_not_the_process_or_the_data():
    def get_hash(model, rows=X):
        return get_record(model, rows).sha256

    models = fit_models(y)
    hashes = list(map(get_hash, models))
    assert hashes == [get_hash(model, X[:50]) for model in fit_models(y)]
    changed = map(get_hash, fit_models(y.mask(y.index < 5, 1 - y)))
    assert len({None, *hashes, *changed}) == 2 * len(models) + 1
    payload = pickle.dumps([(model, k != 3) for k, model in enumerate(models)])
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    command = [sys.executable, "-c", HASH_SCRIPT]
    assert (
        subprocess.check_output(command, input=payload, env=environment).decode().split() == hashes
    )
    edited = copy.deepcopy(models[0])
    edited[0].named_transformers_["remainder"].mean_[0] += 1
    assert get_hash(edited) != hashes[0]


def test_a_model_that_runs_its_own_code_has_no_hash():
    step = FunctionTransformer(lambda rows: rows * 2)
    for model in make_pipeline(step, LogisticRegression()).fit(X, y), lambda rows: rows["debt"]:
        record = get_record(model, X[:20])
        assert record.sha256 is None and "code" in record.no_hash_reason


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(
            max_iter=40, monotonic_cst={"income": -1, "debt": 1}, interaction_cst=[{0, 1}, {2}]
        ),
        xgboost.XGBClassifier(
            n_estimators=5,
            monotone_constraints={"debt": 1, "income": -1},
            interaction_constraints=[["debt", "income"], ["years"]],
        ),
        lightgbm.LGBMClassifier(
            n_estimators=9, mc="1,-1,0", interaction_constraints="[0,1],[2]", verbose=-1
        ),
        catboost.CatBoostClassifier(5, monotone_constraints="(1,-1)", **CATBOOST_OPTIONS),
    ],
)
def test_constraints_are_named_by_the_users_columns_in_any_order(model):
    target = y | (X["years"] == 0)
    record = get_record(
        model.fit(X, target), X[["years", "income", "debt"]], labels={"debt": "Debt"}
    )
    directions = [(c.columns, c.direction) for c in record.monotone_constraints]
    assert directions == [(["Debt"], "up"), (["income"], "down")]
    if isinstance(model, catboost.CatBoost):
        assert (
            abs(np.datetime64(record.training_date) - np.datetime64(datetime.now(UTC).date())) < 2
        )
    else:
        assert record.interaction_constraints == [["Debt", "income"], ["years"]]
        assert record.training_date is None


def test_a_constraint_is_traced_through_the_pipelines_of_a_calibrated_ensemble():
    steps = make_column_transformer((StandardScaler(), ["income", "debt"]))
    final = HistGradientBoostingClassifier(max_iter=5, monotonic_cst=[0, 1])
    model = CalibratedClassifierCV(make_pipeline(steps, final), cv=2).fit(X, y)
    assert [c.columns for c in get_record(model, X[:40]).monotone_constraints] == [["debt"]]


def test_a_sum_of_catboost_models_records_no_constraints():
    member = catboost.CatBoostRegressor(2, **CATBOOST_OPTIONS).fit(X, y)
    assert get_record(catboost.sum_models([member, member])).monotone_constraints is None


def test_an_xgboost_file_is_not_said_to_have_no_constraints():
    model = xgboost.XGBClassifier(n_estimators=2, monotone_constraints=(1, 0, 0)).fit(X, y)
    loaded = xgboost.XGBClassifier()
    loaded.load_model(model.get_booster().save_raw("ubj"))
    assert get_record(loaded).monotone_constraints is None
    assert get_record(loaded).sha256 == get_record(model).sha256


@requires("sklearn", "1.4")
def test_the_record_is_dated_and_has_no_private_value_name_or_path(tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    rows = X.assign(secret_column=0.0, town="secret_town")
    steps = make_column_transformer(
        (OneHotEncoder(categories=[["secret_town"]]), ["town"]),
        (
            SimpleImputer(strategy="constant", fill_value=987654),
            ["secret_column", "income", "debt"],
        ),
    )
    final = RandomForestClassifier(2, max_depth=3, monotonic_cst=[0, 1, 0, 1], random_state=0)
    model = make_pipeline(steps, final, memory=str(tmp_path / "secret_path")).fit(rows, y)
    explainer, options = Explainer(model, rows), {"top": 1, "cases": False, "checks": ["adds_up"]}
    text = explainer.report(tmp_path / "a.json", **options).read_text()
    page = Page(explainer.report(tmp_path / "a.html", **options))
    provenance = json.loads(text)["provenance"]
    assert all(word not in text + page.text for word in ("secret", "987654"))
    assert provenance["date"] == "1970-01-02" and "1970-01-02 (UTC)" in page.text
    assert f"Model hash {provenance['model_record']['sha256']}" in page.text
    assert "Increasing in an unused column and debt. That holds after preprocessing" in page.text
    assert (
        "RandomForestClassifier max_depth=3, n_estimators=2, random_state=0 bootstrap" in page.text
    )
    assert f"SimpleImputer fill_value={WITHHELD}, strategy=constant" in page.text
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "yesterday")
    with pytest.raises(ValueError, match="SOURCE_DATE_EPOCH is 'yesterday'"):
        explainer.report(tmp_path / "a.json", **options)
