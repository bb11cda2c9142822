"""A column that the others confine, so that most of its values are impossible for most rows."""

from dataclasses import replace

import numpy as np

from planted import Case, Fault, sound
from planted.shared_credit import ROWS, SIZE, create_copy_builder, fit_booster, to_shuffled_grades


def create_confined_builder(transform):
    return lambda seed, size: replace(create_copy_builder(transform)(seed, size), features=("a",))


def create_sum_of_parts(seed, size):
    """No one of the parts says much about their total."""
    frame, score = sound.create_table(seed, ROWS)
    noise = np.random.default_rng([seed, 6]).normal(size=(ROWS, 6))
    standard = ((frame["a"] - frame["a"].mean()) / frame["a"].std()).to_numpy()
    total = size * standard + np.sqrt(1 - size**2) * noise[:, 0]
    parts = noise[:, 1:] - noise[:, 1:].mean(axis=1, keepdims=True) + total[:, None] / np.sqrt(5)
    frame[[f"part {k}" for k in range(5)]] = parts
    return Case(fit_booster(seed, frame, score), ("a",))


FAULTS = [
    Fault("correlated column", SIZE, create_confined_builder(np.exp), 0.4, (0.8,), (0.9, 0.99)),
    Fault("U-shaped column", SIZE, create_confined_builder(np.square), 0.4, (0.9,), (0.97, 1)),
    Fault(
        "column of grades",
        SIZE,
        create_confined_builder(to_shuffled_grades),
        0.4,
        (0.8,),
        (0.9, 0.99),
    ),
    Fault(
        "sum of parts", "its correlation with their sum", create_sum_of_parts, 0.4, (0.8,), (0.9, 1)
    ),
]
