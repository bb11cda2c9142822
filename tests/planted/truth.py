"""A forest that cannot tell a feature from its near copy, so each takes the other's effect."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from planted import Case, Fault, sound


def create_near_copies(seed, correlation):
    frame = sound.create_table(seed)[0][["a", "c", "d", "e"]]
    standard = (frame - frame.mean()) / frame.std()
    noise = np.random.default_rng([seed, 3]).normal(size=len(frame))
    standard["c"] = correlation * standard["a"] + np.sqrt(1 - correlation**2) * noise
    score = standard.to_numpy() @ [1.0, 0.8, 0.6, -0.6] - 1
    model = RandomForestClassifier(30, min_samples_leaf=15, max_samples=0.5, random_state=seed)
    return Case(sound.fit_explainer(model, standard, sound.draw_targets(seed, score), seed), ("a",))


FAULTS = [
    Fault(
        "a feature and its near copy",
        "their correlation",
        create_near_copies,
        clean=0.0,
        slight=(0.97,),
        material=(0.995, 0.9999),
    )
]
