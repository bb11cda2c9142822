"""The tables and models that the benchmarks share."""

from functools import cache

from whyso.datasets import load_census


def encode_categories(table):
    """Return `table` as floats, with each category replaced by its code."""
    return table.apply(lambda c: c.cat.codes if c.dtype == "category" else c).astype(float)


@cache
def load_encoded_census():
    """Return the Census table and target, with category codes, since peers take only numbers."""
    table, target = load_census()
    return encode_categories(table), target


@cache
def fit_booster(library, threads):
    import lightgbm
    import xgboost

    model = {
        "XGBoost": xgboost.XGBClassifier(n_estimators=200, n_jobs=threads),
        "LightGBM": lightgbm.LGBMClassifier(n_estimators=200, n_jobs=threads, verbose=-1),
    }[library]
    return model.fit(*load_encoded_census())


@cache
def fit_forest(threads):
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(random_state=0, n_jobs=threads).fit(*load_encoded_census())
