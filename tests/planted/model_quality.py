"""Models of noise, holdouts that are not held out, wrong levels and overfitting."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.tree import DecisionTreeRegressor

import whyso
from planted import Case, Fault, sound

ROWS, HOLDOUT_ROWS = 2000, 1000


def _create_data(seed, shuffled_fraction, kind="booster"):
    frame, score = sound.create_table(seed, ROWS)
    target, rng = sound.draw_targets(seed, score, kind), np.random.default_rng([seed, 3])
    rows = np.flatnonzero(rng.random(ROWS) < shuffled_fraction)
    target.iloc[rows] = target.to_numpy()[rng.permutation(rows)]
    return frame[list("abcdef")], target


def _create_forest(seed, min_leaf_rows):
    return RandomForestClassifier(20, min_samples_leaf=min_leaf_rows, random_state=seed)


def _create_case(explainer):
    return Case(explainer, options={"max_rows": 10})


def create_random_labels(seed, size):
    model = _create_forest(seed, 1 if size else 50)
    return _create_case(sound.fit_explainer(model, *_create_data(seed, size), seed, HOLDOUT_ROWS))


def create_random_targets(seed, size):
    model = DecisionTreeRegressor(max_depth=4, random_state=seed)
    return _create_case(
        sound.fit_explainer(model, *_create_data(seed, size, "regression"), seed, HOLDOUT_ROWS)
    )


def create_repeated_rows(seed, size):
    """Any size but 0 has random labels, which the repeats make look learned."""
    frame, target = _create_data(seed, 1 if size else 0)
    train, start = ROWS - HOLDOUT_ROWS, ROWS - HOLDOUT_ROWS - int(size * HOLDOUT_ROWS)
    model = _create_forest(seed, 1 if size else 50).fit(frame[:train], target[:train])
    holdout = frame[start : start + HOLDOUT_ROWS], target[start : start + HOLDOUT_ROWS]
    options = {"holdout": holdout, "seed": seed, "threads": 1}
    return _create_case(whyso.Explainer(model, frame[:train], target[:train], **options))


def create_shifted_odds(seed, size):
    frame, target = _create_data(seed, 0)
    model = LogisticRegression(class_weight={0: 1, 1: np.exp(size)})
    return _create_case(
        sound.fit_explainer(model, (frame - frame.mean()) / frame.std(), target, seed, 1000)
    )


def _draw_normals(seed, row_count):
    rng = np.random.default_rng([seed, 13])
    return rng, pd.DataFrame(rng.normal(size=(row_count, 4)), columns=list("abcd"))


def create_rising_default_rate(seed, size):
    """About 3% of the data defaults, and `size` times as much of a holdout of 5,000 rows."""
    rng, frame = _draw_normals(seed, 20_000)
    factors = np.where(np.arange(20_000) < 15_000, 1, size)
    target = rng.random(20_000) < factors * expit(0.8 * frame["a"] - 3.8)
    return _create_case(sound.fit_explainer(LogisticRegression(), frame, target, seed, 5000))


def create_dropped_exposure(seed, size):
    """A model of yearly rates, explained without the exposure, whose mean is `size`."""
    rng, frame = _draw_normals(seed, 6000)
    years = size * rng.uniform(0.9, 1.1, 6000)
    claims = rng.poisson(years * np.exp(0.4 * frame["a"] - 2))
    model = PoissonRegressor(alpha=0).fit(frame[:4000], (claims / years)[:4000], years[:4000])
    options = {"holdout": (frame[4000:], claims[4000:]), "seed": seed, "threads": 1}
    return _create_case(whyso.Explainer(model, frame[:4000], claims[:4000], **options))


def create_memorising_forest(seed, size):
    """Its Gini on the data is 1, and `size` sets that on the holdout. The control is pruned."""
    rng, frame = _draw_normals(seed, 4000)
    target = rng.random(4000) < expit(size * frame["a"] - 1)
    model = _create_forest(seed, 1 if size < 1.5 else 20)
    return _create_case(sound.fit_explainer(model, frame, target, seed, 2000))


def create_panel(seed, size):
    """Twelve months of 150 customers, split by row. `size` of their risk has no pattern."""
    rng, frame = _draw_normals(seed, 150)
    risk = 2.5 * (size * rng.normal(size=150) + (1 - size) * frame["a"].to_numpy())
    customers = rng.permutation(np.arange(1800) % 150)
    frame = frame.iloc[customers].assign(balance=rng.normal(size=1800))
    frame.index = pd.Index(customers + 10_000, name="customer_id")
    target = rng.random(1800) < expit(risk[customers])
    return _create_case(
        sound.fit_explainer(_create_forest(seed, 5 if size else 40), frame, target, seed, 600)
    )


SHUFFLED = "the share of outcomes that are shuffled"
FAULTS = [
    Fault("random labels", SHUFFLED, create_random_labels, 0, (0.8,), (0.95, 1)),
    Fault("random amounts", SHUFFLED, create_random_targets, 0, (0.5, 0.9), (1,)),
    Fault("repeated rows", "their share of the holdout", create_repeated_rows, 0, (), (0.3, 1)),
    Fault(
        "shifted odds", "the shift in log-odds", create_shifted_odds, 0, (0.25,), (0.5, 1.5, 2.5)
    ),
    Fault("risen default rate", "its factor", create_rising_default_rate, 1, (1.25,), (1.5, 2)),
    Fault("dropped exposure", "its mean", create_dropped_exposure, 1, (0.8,), (0.7, 0.4)),
    Fault("memorising forest", "the true slope", create_memorising_forest, 1.5, (1.1,), (0.8, 0.6)),
    Fault("memorised customers", "the share of risk", create_panel, 0, (0.6,), (1,)),
]
