"""Tables and models for the tests of LIME, surrogates and segments."""

import numpy as np
import pandas as pd
from library_versions import has_version
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whyso

TOWNS = {"Ayr": 0.0, "Bath": 3.0, "Cork": -2.0, "Deal": 1.0}
START = pd.Timestamp("2020-01-01")


def create_mixed_table(size=400, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "amount": rng.normal(size=size),
            "gappy": np.where(rng.random(size) < 0.2, np.nan, rng.normal(size=size)),
            "rooms": rng.integers(1, 6, size),
            "town": rng.choice(np.array([*TOWNS, None], object), size),
            "grade": pd.Categorical(rng.choice(["low", "high"], size)),
            "flag": rng.random(size) < 0.3,
            "day": START + pd.to_timedelta(rng.integers(0, 100, size), "D"),
            "spare": rng.normal(size=size),
        }
    )


def compute_linear_terms(table):
    """Return each column's term in a model that is linear in numbers, dates and levels."""
    terms = [
        2 * table["amount"],
        -table["gappy"].fillna(4.0),
        0.5 * table["rooms"],
        table["town"].map(TOWNS).fillna(5.0),
        1.5 * (table["grade"] == "high"),
        -3.0 * table["flag"],
        0.02 * (table["day"] - START).dt.days,
        0 * table["spare"],
    ]
    return np.column_stack(terms).astype(float)


def predict_linear(table):
    return 7 + compute_linear_terms(table).sum(axis=1)


def predict_nonlinear(table):
    terms = compute_linear_terms(table)
    return np.tanh(terms[:, 0]) * terms[:, 3] * terms[:, 2] + terms[:, 1] ** 2 + terms[:, 5]


def create_route_explainers(kind, **options):
    """Return a table, and Explainers of one forest with the tree and the black-box backend."""
    table = create_mixed_table(150)[["amount", "gappy", "rooms", "town", "spare"]]
    target = predict_nonlinear(create_mixed_table(150))
    family = RandomForestRegressor if kind in ("regression", "targets") else RandomForestClassifier
    target = {
        "regression": target,
        "targets": np.column_stack([target, 1000 * table["rooms"]]),
        "binary": target > np.median(target),
        "classes": np.digitize(target, np.quantile(target, [0.3, 0.7])),
    }[kind]
    numbers = "passthrough" if has_version("sklearn", "1.4") else SimpleImputer()  # NaN in a forest
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["town"]),
        (numbers, ["amount", "gappy", "rooms"]),
    )
    model = make_pipeline(encoder, family(6, max_depth=4, random_state=0)).fit(table, target)

    def predict_black_box(rows):
        if family is RandomForestRegressor:
            return model.predict(rows)
        return model.predict_proba(rows)[:, 1 if kind == "binary" else slice(None)]

    converted = whyso.Explainer(model, table, **options)
    assert "(trees)" in repr(converted)
    return table, converted, whyso.Explainer(predict_black_box, table, **options)


def create_weighted_and_repeated(model):
    table = create_mixed_table(120)
    counts = np.random.default_rng(1).integers(0, 4, len(table))
    repeated = table.loc[table.index.repeat(counts)]
    return table, whyso.Explainer(model, table, weights=counts), whyso.Explainer(model, repeated)


def match_conditions(table, conditions):
    """Return a mask of the rows that satisfy all `conditions`, evaluated with pandas."""
    is_match = np.ones(len(table), bool)
    for condition in conditions:
        values = table[condition.column]
        inside = values.notna() & condition.present
        if condition.levels is not None:
            inside &= values.isin(condition.levels)
        if condition.above is not None:
            inside &= values > condition.above
        if condition.at_most is not None:
            inside &= values <= condition.at_most
        is_match &= (inside | (values.isna() & condition.missing)).to_numpy()
    return is_match
