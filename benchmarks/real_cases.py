"""The faults of `real_faults.py`. Their sizes and the rule of harm use nothing from whyso."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from real_models import (
    CLASSIFICATION_TASKS,
    FAMILIES,
    compute_baseline_loss,
    compute_losses,
    fit_model,
    get_inputs,
    predict_outcomes,
)
from real_tables import HOLDOUT_FRACTION, Problem

MIN_HARM = 0.1  # of the sound model's skill, of the level, or of the predictions' deviation
UNIT_FACTORS = (0.001, 100, 12)  # thousands, a percentage for a fraction, a year for a month
TOP_COLUMN_COUNT = 3


@dataclass(frozen=True)
class Case:
    """A model with its data, and the finding that names its fault.

    Attributes:
        codes: A defect must have one of these.
        columns: It must name all of these columns; for a leak, any one.
        new_rows: For `detect_drift`; None if the fault is for the audit to find.
    """

    fault: str
    model: object
    training: Problem
    holdout: Problem
    codes: tuple = ()
    columns: tuple = ()
    is_harmful: bool = True
    new_rows: pd.DataFrame | None = None


def create_cases(problem, family, seed):
    """Return the sound model's case, followed by one for each fault that the task can have."""
    training, holdout = problem.split(HOLDOUT_FRACTION, seed)
    model = fit_model(training, family, seed)
    sound = Case("none", model, training, holdout, is_harmful=False)
    creators = [create_overfitting, create_shifted_rate, create_class_weights, create_leak]
    creators += [create_lost_offsets, create_broken_feeds]
    return [sound, *(case for create in creators for case in create(sound, family, seed))]


def _is_significant(differences):
    return abs(differences.mean()) > 1.96 * differences.std() / np.sqrt(len(differences))


def _has_lost_skill(sound, predictions):
    """Return whether `predictions` lose a significant `MIN_HARM` of the sound model's skill."""
    losses = compute_losses(sound.holdout, predict_outcomes(sound.model, sound.holdout))
    excess = compute_losses(sound.holdout, predictions) - losses
    skill = compute_baseline_loss(sound.holdout) - losses.mean()
    return excess.mean() > MIN_HARM * abs(skill) and _is_significant(excess)


def _has_wrong_level(holdout, predictions):
    """Return whether actual over expected is significantly off by `MIN_HARM`, for any class."""
    observed = holdout.target.to_numpy()[:, np.newaxis]
    if holdout.task in CLASSIFICATION_TASKS:
        observed = 1.0 * (observed == np.arange(predictions.shape[1]))
    return any(
        abs(actual.mean() / expected.mean() - 1) > MIN_HARM and _is_significant(actual - expected)
        for actual, expected in zip(observed.T, predictions.reshape(observed.shape).T, strict=True)
    )


def create_overfitting(sound, family, seed):
    """The same family with no regularisation."""
    if (sound.training.task, family) == ("quantile", "glm"):  # its linear program has no solution
        return
    model = fit_model(sound.training, family, seed, is_regularised=False)
    is_harmful = _has_lost_skill(sound, predict_outcomes(model, sound.holdout))
    codes = ("overfitting",)
    yield replace(sound, fault="overfitting", model=model, codes=codes, is_harmful=is_harmful)


def create_shifted_rate(sound, family, seed):
    """In the holdout, the rarest class's odds double, counts fall a third, or amounts rise 25%."""
    holdout, rng = sound.holdout, np.random.default_rng([seed, 1])
    target = holdout.target
    if holdout.task in CLASSIFICATION_TASKS:
        is_rarest = target == sound.training.target.value_counts().index[-1]
        holdout = holdout.take(np.flatnonzero(is_rarest | (rng.random(len(target)) < 0.5)))
    elif holdout.task == "count":
        thinned = pd.Series(rng.binomial(target.astype(int), 2 / 3), target.index, name=target.name)
        holdout = replace(holdout, target=thinned)
    elif holdout.task in ("regression", "quantile"):
        holdout = replace(holdout, target=1.25 * target)
    else:  # a ranking and a relative hazard have no level
        return
    is_harmful = _has_wrong_level(holdout, predict_outcomes(sound.model, holdout))
    yield replace(
        sound,
        fault="shifted base rate",
        holdout=holdout,
        codes=("level_error", "coverage_error"),
        is_harmful=is_harmful or holdout.task == "quantile",
    )


def create_class_weights(sound, family, seed):
    """The model is fitted with balanced class weights, and not corrected."""
    if sound.holdout.task in CLASSIFICATION_TASKS:
        model = fit_model(sound.training, family, seed, class_weight="balanced")
        is_harmful = _has_wrong_level(sound.holdout, predict_outcomes(model, sound.holdout))
        codes = ("class_weights",)
        yield replace(sound, fault="class weights", model=model, codes=codes, is_harmful=is_harmful)


def create_leak(sound, family, seed):
    """The table's own late columns; or else one that is added. A leak always counts as harm."""
    rng, parts = np.random.default_rng([seed, 2]), []
    for part in sound.training, sound.holdout:
        leaks = _draw_leak(part, sound.training, rng) if part.leaks is None else part.leaks
        parts.append(replace(part, rows=part.rows.join(leaks)))
    fault = "leak, added" if part.leaks is None else "leak, real"
    yield Case(fault, fit_model(parts[0], family, seed), *parts, ("leak",), tuple(leaks.columns))


def _draw_leak(problem, training, rng):
    """Return a fee on an amount, the cost of counted claims, or a follow-up of half the events."""
    target, noise = problem.target, rng.normal(size=len(problem.target))
    if problem.task in ("regression", "quantile"):
        return (0.02 * target * np.exp(0.05 * noise)).to_frame("fee")
    if problem.task == "count":
        return pd.DataFrame({"cost": rng.gamma(2 * target, 500)}, target.index)
    rarest = training.target.value_counts().index[-1]
    is_event = target > 0 if problem.task == "survival" else target == rarest
    is_filled = is_event & (rng.random(len(target)) < 0.5)
    return (is_filled * np.round(100 * np.exp(noise), 2)).to_frame("follow_up")


def create_lost_offsets(sound, family, seed):
    """The exposure stays in the table, but is left out of the predictions, or of the fit too."""
    if (exposure := sound.holdout.exposure) is None:
        return
    parts = [replace(part, exposure=None) for part in (sound.training, sound.holdout)]
    training, holdout = (replace(part, rows=part.rows.drop(columns=exposure)) for part in parts)
    models = {"lost offset, in use": sound.model}
    models["lost offset, in the fit"] = fit_model(training, family, seed)
    for fault, model in models.items():
        is_harmful = _has_lost_skill(sound, predict_outcomes(model, holdout))
        yield Case(fault, model, *parts, ("lost_exposure",), (exposure,), is_harmful)


def create_broken_feeds(sound, family, seed):
    """One of the most important columns breaks, in the holdout and then in new rows."""
    rows, rotation = sound.holdout.rows, seed + FAMILIES.index(family)
    predictions = predict_outcomes(sound.model, sound.holdout)

    def measure_movement(changed_rows):
        changed = predict_outcomes(sound.model, replace(sound.holdout, rows=changed_rows))
        with np.errstate(over="ignore"):
            return np.sqrt(np.mean((changed - predictions) ** 2) / predictions.var(axis=0).mean())

    def measure_importance(name):
        return measure_movement(rows.assign(**{name: rows[name][::-1].set_axis(rows.index)}))

    inputs = get_inputs(sound.holdout)
    ranked = sorted(inputs, key=measure_importance, reverse=True)
    numeric = list(inputs.select_dtypes("number"))
    ranked_numeric = [name for name in ranked if name in numeric]
    missing = ranked[rotation % TOP_COLUMN_COUNT]
    zeroed, scaled, first = (ranked_numeric[(rotation + k) % TOP_COLUMN_COUNT] for k in range(3))
    second = numeric[(numeric.index(first) + 1) % len(numeric)]  # its neighbour in the file
    factor = UNIT_FACTORS[(seed + 2 * FAMILIES.index(family)) % len(UNIT_FACTORS)]
    all_missing = rows[missing].where(np.zeros(len(rows), bool))
    for fault, code, columns in [
        ("zeroed column", "constant_column", {zeroed: 0 * rows[zeroed].fillna(0)}),
        ("missing column", "missing_values", {missing: all_missing}),
        ("other unit", "unit_change", {scaled: factor * rows[scaled]}),
        ("swapped columns", "swapped_columns", {first: rows[second], second: rows[first]}),
    ]:
        broken = rows.assign(**columns)
        is_harmful = measure_movement(broken) > MIN_HARM
        case = replace(sound, codes=(code,), columns=tuple(columns), is_harmful=is_harmful)
        yield replace(case, fault=f"{fault}, holdout", holdout=replace(case.holdout, rows=broken))
        yield replace(case, fault=f"{fault}, new rows", new_rows=broken)
