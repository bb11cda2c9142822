"""A tree fitted to outcomes that depend on all of its features at once."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

import whyso
from planted import Case, Fault


def create_parity(seed, size):
    """Changing any one flag flips the parity, so none is more of a reason than another."""
    rng = np.random.default_rng([seed, 10])
    frame = pd.DataFrame(rng.choice([-1, 1], (1500, 6)), columns=list("abcdef"))
    linear_effect = frame @ [0.8, 0.5, 0.3, 0.2, 0.1, 0.05]
    target = size * frame.prod(axis=1) + (1 - size) * linear_effect + rng.normal(0, 0.1, len(frame))
    model = DecisionTreeRegressor(random_state=seed).fit(frame, target)
    return Case(whyso.Explainer(model, frame, target, seed=seed, threads=1))


FAULTS = (Fault("parity", "its share of the outcome", create_parity, 0, (0.7,), (0.9, 1)),)
