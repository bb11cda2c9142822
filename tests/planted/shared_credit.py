"""A second column that repeats the strongest one, in some form."""

import numpy as np
import pandas as pd
import xgboost

from planted import Case, Fault, sound

ROWS = 2500


def create_copy_builder(transform):
    """Return a builder that adds `transform` of a normal variable correlated with `a`."""

    def build_case(seed, size):
        frame, score = sound.create_table(seed, ROWS)
        standard = (frame["a"] - frame["a"].mean()) / frame["a"].std()
        noise = np.random.default_rng([seed, 5]).normal(size=ROWS)
        frame["twin"] = transform(size * standard + np.sqrt(1 - size**2) * noise)
        return Case(fit_booster(seed, frame, score), ("a", "twin"))

    return build_case


def fit_booster(seed, frame, score):
    model = xgboost.XGBClassifier(
        n_estimators=20, max_depth=3, enable_categorical=True, tree_method="hist", n_jobs=1
    )
    return sound.fit_explainer(model, frame, sound.draw_targets(seed, score), seed, 500)


def to_shuffled_grades(values):
    """Levels whose order says nothing."""
    return pd.Categorical.from_codes(pd.qcut(values, 8, labels=False) * 3 % 8, list("ABCDEFGH"))


SIZE = "its correlation with the original, before it is reshaped"
FAULTS = [
    Fault("skewed twin", SIZE, create_copy_builder(np.exp), 0.5, (0.9,), (0.95, 1)),
    Fault("U-shaped twin", SIZE, create_copy_builder(np.square), 0.5, (0.95,), (0.99, 1)),
    Fault("twin in grades", SIZE, create_copy_builder(to_shuffled_grades), 0.5, (0.9,), (0.95, 1)),
]
