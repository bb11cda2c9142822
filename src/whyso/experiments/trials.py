"""`whyso.trials`: the known-truth trials, with their report."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from whyso.studies.trials.compute import run_trials
from whyso.studies.trials.result import TrialResults
from whyso.studies.trials.serialization import serialize_settings
from whyso.studies.trials.settings import create_settings

IntegerRange: TypeAlias = int | tuple[int, int]
FloatRange: TypeAlias = float | tuple[float, float]


class Trials(TrialResults):
    """A run of known-truth trials. `Trials.open(path)` reads a saved one.

    `to_frame()` has the metrics of every trial, and `len()` counts the trials. The other tables
    hold means over trials with 95% intervals, for any numeric column of that frame.

    Attributes:
        settings: The arguments of the run, as JSON values. An estimator is its class name and
            parameters.
        saved: The absolute path of the trials file, or None if the run was not saved.
    """

    def report(self, path: str | PathLike[str]) -> Path:
        """Write the answers and tables as one offline HTML page, and return its path."""
        from whyso.report.trials_page import write_trials_page

        if Path(path).expanduser().resolve() == self.saved:
            raise ValueError(f"{path} holds the trials themselves. Give the page its own file.")
        return write_trials_page(self, path)


def trials(
    n: int,
    rows: IntegerRange = (10_000, 250_000),
    seed: int = 0,
    *,
    models: Sequence[Any] | Mapping[str, Any] = ("lasso", "forest", "xgboost"),
    explainers: Iterable[str] = ("interventional", "path", "small_reference"),
    save: str | PathLike[str] | None = None,
    workers: int | None = None,
    continuous: IntegerRange = (1, 5),
    categorical: IntegerRange = (1, 5),
    main_sd: FloatRange = 2.0,
    interaction_sd: FloatRange = 0.5,
    noise: FloatRange = (0.0, 2.0),
    default_rate: FloatRange = (0.05, 0.4),
    correlation: FloatRange = 0.0,
    proxy: FloatRange = 0.0,
    irrelevant: IntegerRange = 0,
    nonlinear: FloatRange = 0.0,
    monotone: bool | tuple[bool, bool] = False,
    explained_rows: int = 200,
    reference_rows: int = 500,
) -> Trials:
    """Generate `n` data sets, fit models, and compare their explanations with the ground truth.

    `rows`, and each option from `continuous` to `monotone`, is one value, or a pair (low, high)
    that each trial draws from uniformly.

    Args:
        n: The number of trials. Their results do not depend on `n`, so a saved run can be extended.
        rows: The number of rows in a trial; a quarter are held out.
        seed: The random seed, which determines every trial.
        models: Any of "lasso", "forest", "xgboost" and "monotone", and your own classifiers; or
            a mapping from names to those.
        explainers: Any of "path", "small_reference" and "lime", besides "interventional".
        save: A file to which each trial is appended as it finishes. The same call resumes from it.
        workers: The number of parallel trials; by default, one for each core, or as
            `joblib.parallel_config` says.
        continuous: The number of standard normal features with effects.
        categorical: The number of features of 2 to 5 levels with effects.
        main_sd: The standard deviation of the main effects' coefficients.
        interaction_sd: The standard deviation of the pairwise interactions' coefficients.
        noise: The standard deviation of the normal noise in the log-odds.
        default_rate: The expected fraction of positive targets.
        correlation: The correlation between each two features that have effects.
        proxy: Above 0, adds a feature with no effect and this correlation with the first one.
        irrelevant: The number of independent features with no effect.
        nonlinear: From 0 to 1, the weight of a curve in each continuous main effect.
        monotone: Makes the log-odds monotone in each continuous feature, interactions included.
        explained_rows: The number of held-out rows that each trial explains.
        reference_rows: The number of training rows in the reference (background data), which the
            truth and the models share.

    Returns:
        A `Trials`, with metrics for each trial, model and explainer.

    Example:
        >>> run = whyso.trials(2, rows=2000, models=["lasso"], workers=1)
        >>> run.to_frame()["explainer"].unique().tolist()
        ['interventional', 'small_reference']
    """
    options = {
        "rows": rows,
        "continuous": continuous,
        "categorical": categorical,
        "main_sd": main_sd,
        "interaction_sd": interaction_sd,
        "noise": noise,
        "default_rate": default_rate,
        "correlation": correlation,
        "proxy": proxy,
        "irrelevant": irrelevant,
        "nonlinear": nonlinear,
        "monotone": monotone,
    }
    settings = create_settings(seed, options, models, explainers, explained_rows, reference_rows)
    records = run_trials(n, settings, save, workers)
    return Trials.from_records(serialize_settings(settings), records, save)
