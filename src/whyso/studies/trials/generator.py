"""Generating one trial's true model of default, its true risk, and a data set that follows it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.signal import fftconvolve
from scipy.special import expit, ndtr

from whyso.data.arrays import Floats, Ints
from whyso.diagnostics.synthetic_effects import SyntheticEffects, TermMatrix, create_zero_effects

_STEP = 2.0**-11  # of log-odds; half of it changes a probability by at most 0.00007
MIN_LEVELS, MAX_LEVELS = 2, 5

# Each has a standard deviation near 1 on a standard normal feature.
INCREASING_CURVES: Mapping[str, Callable[[Floats], Floats]] = {
    "plateau": lambda x: np.tanh(2 * x) / 0.8,
    "hinge": lambda x: np.maximum(x, 0) / 0.58,
    "step": lambda x: np.where(x > 0, 2.0, 0.0),
}
CURVES: Mapping[str, Callable[[Floats], Floats]] = {
    **INCREASING_CURVES,
    "bowl": lambda x: x**2 / 1.41,
    "wave": lambda x: np.sin(2 * x) / 0.71,
}


class TrueRisk:
    """A lookup table from log-odds to the probability of default, averaged over normal noise."""

    def __init__(self, noise_std: float) -> None:
        self._zero_index = int((20 + 6 * noise_std) / _STEP)
        radius = int(6 * noise_std / _STEP)
        steps = np.arange(-self._zero_index - radius, self._zero_index + radius + 1)
        density = np.exp(-0.5 * (np.arange(-radius, radius + 1) * _STEP / (noise_std or 1.0)) ** 2)
        self._table = fftconvolve(expit(steps * _STEP), density / density.sum(), "valid")

    def __call__(self, log_odds: Floats) -> Floats:
        indices = log_odds / _STEP
        indices += self._zero_index + 0.5
        return np.asarray(self._table.take(indices.astype(np.intp), mode="clip"))

    def compute_shapley_values(
        self, effects: SyntheticEffects, rows: TermMatrix, reference: TermMatrix
    ) -> Floats:
        """Return interventional values (rows × features), from every coalition of true features."""
        count = int(effects.term_features.max()) + 1
        weights = [1 / (count * comb(count - 1, size)) for size in range(count)] + [0.0]
        values = np.zeros((len(rows), effects.feature_count))
        for coalition in range(2**count):
            keep_mask, size = coalition >> np.arange(count) & 1, coalition.bit_count()
            scores = effects.compute_masked_scores(rows, reference, keep_mask)
            coalition_value = self(scores).mean(axis=1)
            signed_weights = np.where(keep_mask, weights[size - 1], -weights[size])
            values[:, :count] += np.outer(coalition_value, signed_weights)
        return values

    def compute_reductions(
        self, effects: SyntheticEffects, rows: TermMatrix, reference: TermMatrix
    ) -> Floats:
        """Return the mean fall in risk (rows × features) if one feature takes reference values."""
        before = self(effects.compute_scores(rows))[:, np.newaxis]
        reductions = np.zeros((len(rows), effects.feature_count))
        for feature in np.unique(effects.term_features):
            keep_mask = np.arange(effects.feature_count) != feature
            after = self(effects.compute_masked_scores(rows, reference, keep_mask))
            reductions[:, feature] = (before - after).mean(axis=1)
        return reductions


@dataclass(frozen=True, eq=False)
class TrueModel:
    """The true log-odds. Its terms are functions of a table's first columns, in order."""

    effects: SyntheticEffects
    curves: tuple[str, ...]  # one for each continuous feature; those columns come first
    curve_weight: float  # from 0 for linear main effects to 1 for the curves alone
    is_monotone: bool
    directions: Ints  # the sign of each continuous feature's main effect

    def compute_terms(self, table: Any) -> TermMatrix:
        """Return the terms (rows × terms) of a frame or array with the data set's columns."""
        mains = np.array(np.asarray(table)[:, : len(self.effects.term_features)], float, order="F")
        factors = mains.copy(order="F")
        for j, curve in enumerate(self.curves):
            x = factors[:, j]
            mains[:, j] = (1 - self.curve_weight) * x + self.curve_weight * CURVES[curve](x)
            if self.is_monotone:
                factors[:, j] = 2 * ndtr(self.directions[j] * x)
        return TermMatrix(mains, factors)


@dataclass(frozen=True, eq=False)
class SyntheticDataset:
    table: pd.DataFrame  # numeric, with an indicator for each level of a category but its first
    groups: Mapping[str, list[str]]  # each feature's columns; those with true effects come first
    true_model: TrueModel
    risk: TrueRisk
    terms: TermMatrix
    log_odds: Floats  # without the noise
    targets: Ints

    @property
    def true_feature_count(self) -> int:
        return int(self.true_model.effects.term_features.max()) + 1

    def compute_interaction_fraction(self, max_rows: int = 10_000) -> float:
        """Return the fraction of the log-odds' variance that no additive model explains."""
        terms, score = self.terms.take(slice(max_rows)), self.log_odds[:max_rows]
        additive = np.column_stack([np.ones(len(score)), terms.main_terms, terms.pair_terms])
        residuals = score - additive @ np.linalg.lstsq(additive, score, rcond=1e-9)[0]
        return float(residuals.var() / score.var())


def generate_dataset(options: Mapping[str, Any], rng: np.random.Generator) -> SyntheticDataset:
    """Return a data set for `options`, which has a value for each of `settings.OPTIONS`."""
    level_rng, model_rng, table_rng, target_rng = rng.spawn(4)
    level_counts = level_rng.integers(MIN_LEVELS, MAX_LEVELS + 1, options["categorical"])
    table, groups = _sample_table(options, level_counts, table_rng)
    model = _sample_true_model(options, level_counts, len(groups), model_rng)
    terms, risk = model.compute_terms(table), TrueRisk(options["noise"])
    score = model.effects.compute_scores(terms)
    bound = np.abs(score).max() + 100
    intercept = brentq(lambda b: risk(score + b).mean() - options["default_rate"], -bound, bound)
    model = replace(model, effects=replace(model.effects, intercept=intercept))
    log_odds = score + intercept
    noisy_log_odds = log_odds + options["noise"] * target_rng.normal(size=len(score))
    targets = (target_rng.random(len(score)) < expit(noisy_log_odds)).astype(np.intp)
    return SyntheticDataset(table, groups, model, risk, terms, log_odds, targets)


def _sample_table(
    options: Mapping[str, Any], level_counts: Ints, rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Return the table, from equicorrelated latent normals, and each feature's column names."""
    row_count, continuous, rho = options["rows"], options["continuous"], options["correlation"]
    independent = rng.normal(size=(continuous + len(level_counts), row_count))
    latent = np.sqrt(1 - rho) * independent + np.sqrt(rho) * rng.normal(size=row_count)
    features = {f"x{j + 1}": {f"x{j + 1}": latent[j]} for j in range(continuous)}
    for j, level_count in enumerate(level_counts):
        codes = np.minimum(ndtr(latent[continuous + j]) * level_count, level_count - 1).astype(int)
        features[f"c{j + 1}"] = {f"c{j + 1}_{k + 1}": codes == k for k in range(1, level_count)}
    if proxy_correlation := options["proxy"]:
        noise = np.sqrt(1 - proxy_correlation**2) * rng.normal(size=row_count)
        features["proxy"] = {"proxy": proxy_correlation * latent[0] + noise}
    for j in range(options["irrelevant"]):
        features[f"z{j + 1}"] = {f"z{j + 1}": rng.normal(size=row_count)}
    columns = {name: values for group in features.values() for name, values in group.items()}
    # Tree libraries round to single precision, so the true model must see the same numbers.
    table = pd.DataFrame(columns, dtype=np.float32)
    return table, {feature: list(group) for feature, group in features.items()}


def _sample_true_model(
    options: Mapping[str, Any], level_counts: Ints, feature_count: int, rng: np.random.Generator
) -> TrueModel:
    """Return a model with normally distributed coefficients, and no intercept."""
    continuous, is_monotone = options["continuous"], bool(options["monotone"])
    term_counts = np.append(np.ones(continuous, int), level_counts - 1)
    term_features = np.repeat(np.arange(len(term_counts)), term_counts)
    effects = create_zero_effects(feature_count, term_features)
    stds = np.full(len(effects.coefficients), options["interaction_sd"])
    stds[: len(effects.main_effects)] = options["main_sd"]
    effects = effects.with_coefficients(rng.normal(0, stds))
    if is_monotone:
        # Factors are non-negative and follow their main effects, so a positive product does too.
        is_numeric = effects.term_features < continuous
        has_numeric = np.logical_or.outer(is_numeric, is_numeric)
        pair_effects = np.where(has_numeric, abs(effects.pair_effects), effects.pair_effects)
        effects = replace(effects, pair_effects=pair_effects)
    curves = rng.choice(list(INCREASING_CURVES if is_monotone else CURVES), continuous)
    directions = np.sign(effects.main_effects[:continuous]).astype(np.intp)
    return TrueModel(effects, tuple(curves.tolist()), options["nonlinear"], is_monotone, directions)
