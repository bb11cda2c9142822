"""The validated settings that determine the results of every trial."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from whyso.data.arguments import validate_integer
from whyso.studies.trials.fitting import validate_models
from whyso.text.format import suggest_name

EXPLAINERS = ("interventional", "path", "small_reference", "lime")
SMALL_REFERENCE_ROWS = 100
HOLDOUT_FRACTION = 0.25
MAX_TRUE_FEATURES = 12  # true Shapley values in probability enumerate every coalition
MAX_ROW_PAIRS = 10_000_000
MIN_MINORITY_ROWS = 40  # the expected number in the rarer class


class OptionBounds(NamedTuple):
    minimum: float
    maximum: float
    is_integer: bool = False


OPTIONS = {
    "rows": OptionBounds(400, 1_000_000, True),
    "continuous": OptionBounds(1, MAX_TRUE_FEATURES, True),
    "categorical": OptionBounds(0, MAX_TRUE_FEATURES - 1, True),
    "main_sd": OptionBounds(0.01, 10),
    "interaction_sd": OptionBounds(0, 10),
    "noise": OptionBounds(0, 10),
    "default_rate": OptionBounds(0.001, 0.999),
    "correlation": OptionBounds(0, 0.99),
    "proxy": OptionBounds(0, 1),
    "irrelevant": OptionBounds(0, 50, True),
    "nonlinear": OptionBounds(0, 1),
    "monotone": OptionBounds(0, 1, True),
}


@dataclass(frozen=True, eq=False)
class Settings:
    seed: int
    ranges: Mapping[str, tuple[float, float]]  # for each of `OPTIONS`
    models: Mapping[str, Any]  # a built-in model's name, or an unfitted estimator
    explainers: tuple[str, ...]
    explained_rows: int
    reference_rows: int

    def create_rng(self, trial_index: int, purpose: str) -> np.random.Generator:
        """Return a generator seeded by `purpose`, so one option never changes another's draws."""
        return np.random.default_rng([self.seed, trial_index, *purpose.encode()])

    def sample_options(self, trial_index: int) -> dict[str, Any]:
        """Return one trial's value of each option, drawn uniformly from its range."""
        options: dict[str, Any] = {}
        for name, (low, high) in self.ranges.items():
            rng = self.create_rng(trial_index, name)
            if OPTIONS[name].is_integer:
                options[name] = int(rng.integers(int(low), int(high), endpoint=True))
            else:
                options[name] = float(rng.uniform(low, high))
        return options


def create_settings(
    seed: int,
    options: Mapping[str, Any],
    models: Any,
    explainers: Iterable[str],
    explained_rows: int,
    reference_rows: int,
) -> Settings:
    """Return the validated arguments of `trials`. `options` has an entry for each of `OPTIONS`."""
    settings = Settings(
        validate_integer("seed", seed, 0),
        {name: _validate_range(name, options[name]) for name in OPTIONS},
        validate_models(models),
        _validate_explainers(explainers),
        validate_integer("explained_rows", explained_rows, 20),
        validate_integer("reference_rows", reference_rows, SMALL_REFERENCE_ROWS + 1),
    )
    _check_sizes(settings)
    return settings


def _validate_range(name: str, value: Any) -> tuple[float, float]:
    """Return an option's value as a pair (low, high)."""
    minimum, maximum, is_integer = OPTIONS[name]
    bounds: list[Any] = list(value) if isinstance(value, tuple | list) else [value, value]
    is_numeric = all(isinstance(bound, Integral if is_integer else Real) for bound in bounds)
    if not (len(bounds) == 2 and is_numeric and minimum <= bounds[0] <= bounds[1] <= maximum):
        raise ValueError(
            f"`{name}` is {value!r}. Pass {'an integer' if is_integer else 'a number'} from "
            f"{minimum:,} to {maximum:,}, or a pair (low, high) for each trial to draw from."
        )
    convert = int if is_integer else float
    return convert(bounds[0]), convert(bounds[1])


def _validate_explainers(explainers: Iterable[str]) -> tuple[str, ...]:
    """Return `explainers` in a fixed order, with "interventional", which is their baseline."""
    requested = [explainers] if isinstance(explainers, str) else list(explainers)
    for name in requested:
        if name not in EXPLAINERS:
            raise ValueError(f"There is no explainer {name!r}. {suggest_name(name, EXPLAINERS)}")
    return tuple(name for name in EXPLAINERS if name in requested or name == "interventional")


def _check_sizes(settings: Settings) -> None:
    ranges = settings.ranges
    min_features, max_features = np.add(ranges["continuous"], ranges["categorical"])
    if min_features < 2 or max_features > MAX_TRUE_FEATURES:
        raise ValueError(
            f"`continuous` and `categorical` together give {min_features} to {max_features} "
            f"features. Keep their sum from 2 to {MAX_TRUE_FEATURES}; `irrelevant` adds more."
        )
    row_count, (min_rate, max_rate) = int(ranges["rows"][0]), ranges["default_rate"]
    held_out = int(row_count * HOLDOUT_FRACTION)
    for name, available in ("explained_rows", held_out), ("reference_rows", row_count - held_out):
        if getattr(settings, name) > available:
            raise ValueError(
                f"`{name}` is {getattr(settings, name):,}, but a trial of {row_count:,} rows has "
                f"only {available:,} to take them from. Lower it, or raise `rows`."
            )
    if settings.explained_rows * settings.reference_rows > MAX_ROW_PAIRS:
        raise ValueError(
            f"`explained_rows` times `reference_rows` exceeds {MAX_ROW_PAIRS:,}. Lower one."
        )
    if row_count * min(min_rate, 1 - max_rate) < MIN_MINORITY_ROWS:
        raise ValueError(
            f"At this `default_rate`, a trial of {row_count:,} rows can expect fewer than "
            f"{MIN_MINORITY_ROWS} in its minority class. Raise `rows`, or bring `default_rate` "
            "nearer to 0.5."
        )
