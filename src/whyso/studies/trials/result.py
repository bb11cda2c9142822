"""The result of a run of trials."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from whyso.results.result import Result, Summary
from whyso.studies.trials import tables
from whyso.studies.trials.answers import format_fixed_point, summarize_trials
from whyso.studies.trials.storage import read_run
from whyso.text.format import format_count, suggest_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KEY_COLUMNS = ["trial", "model", "explainer", "scale"]


@dataclass(frozen=True, eq=False, repr=False)
class TrialResults(Result):
    """The metrics of finished trials. `whyso.experiments.trials.Trials` documents the fields."""

    settings: Mapping[str, Any]
    saved: Path | None
    _frame: pd.DataFrame

    @classmethod
    def from_records(
        cls,
        settings: Mapping[str, Any],
        trials: Iterable[Mapping[str, Any]],
        path: str | PathLike[str] | None,
    ) -> Self:
        """Return the result for `trials`, each of which is a parsed line of a trials file."""
        frame = pd.DataFrame(
            {"trial": trial["trial"], **trial["parameters"], **result}
            for trial in trials
            for result in trial["results"]
        )
        values = frame.drop(columns=_KEY_COLUMNS).apply(pd.to_numeric)  # the file has null for NaN
        saved = None if path is None else Path(path).expanduser().resolve()
        return cls(settings, saved, pd.concat([frame[_KEY_COLUMNS], values], axis=1))

    @classmethod
    def open(cls, path: str | PathLike[str]) -> Self:
        """Read the finished trials of a saved run, even while it runs. The file is not changed.

        Args:
            path: The file that `whyso.trials` was given as `save`.

        Returns:
            A `Trials` with every finished trial.

        Example:
            >>> from whyso.experiments.trials import Trials
            >>> run = whyso.trials(2, rows=2000, models=["lasso"], save="saved.jsonl", workers=1)
            >>> len(Trials.open("saved.jsonl"))
            2
        """
        settings, trials = read_run(path)
        if not trials:
            raise ValueError(f"{path} holds no finished trial yet. Resume the run first.")
        return cls.from_records(settings, (trials[index] for index in sorted(trials)), path)

    def __len__(self) -> int:
        return int(self._frame["trial"].nunique())

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each trial, model and explainer."""
        return self._frame.copy()

    def recovery(self, measures: Sequence[str] = tables.RECOVERY_METRICS) -> pd.DataFrame:
        """Return the mean and 95% interval of each of `measures`, by model and explainer."""
        metrics = self._validate_metrics(measures)
        return tables.compute_means(self._frame, ["model", "explainer"], metrics)

    def error_split(self) -> pd.DataFrame:
        """Return the mean error against the truth, and the model's and the explainer's parts."""
        return self.recovery(tables.ERROR_METRICS)

    def by_features(self, measures: Sequence[str] = ("spearman", "spearman_abs")) -> pd.DataFrame:
        """Return the means of `measures` for interventional values, by the number of features."""
        return tables.group_by_feature_count(self._frame, self._validate_metrics(measures))

    def conditions(self, measure: str = "spearman") -> pd.DataFrame:
        """Return how `measure` of the interventional values changes with each varying condition.

        `alone` is the change between the condition's 10th and 90th percentiles, `from` and `to`,
        along a fitted line. `adjusted` holds the other conditions fixed; Gini has none.
        """
        return tables.regress_on_conditions(self._frame, *self._validate_metrics([measure]))

    def actions(self) -> pd.DataFrame:
        """Return the mean effect on a declined row's true risk of acting on its top reason."""
        return self.recovery(tables.ACTION_METRICS)

    def constraints(self, measures: Sequence[str] = tables.CONSTRAINT_METRICS) -> pd.DataFrame:
        """Return the model "monotone" less "xgboost", by whether the truth is monotone (1 or 0)."""
        return tables.compare_constraints(self._frame, self._validate_metrics(measures))

    def answers(self) -> dict[str, str]:
        """Return the answer to each question, with a paragraph on each line."""
        return summarize_trials(self._frame)

    def plot(self, ax: Axes | None = None, *, measure: str = "spearman") -> Axes:
        """Return a histogram over trials of `measure`, for each model's interventional values."""
        from whyso.plots.distributions import draw_histograms

        (metric,) = self._validate_metrics([measure])
        groups = tables.select_interventional(self._frame).groupby("model", sort=False)
        samples = {model: rows[metric].to_numpy(float) for model, rows in groups}
        label = tables.METRIC_LABELS.get(metric, metric)
        notes = [f"{format_count(len(self), 'trial')}."]
        return draw_histograms(samples, label, notes=notes, ax=ax)

    def _validate_metrics(self, metrics: Sequence[str]) -> list[str]:
        known = list(self._frame.columns.drop(_KEY_COLUMNS))
        metrics = [metrics] if isinstance(metrics, str) else list(metrics)
        for metric in metrics:
            if metric not in known:
                raise ValueError(f"There is no measure {metric!r}. {suggest_name(metric, known)}")
        return metrics

    def _build_summary(self) -> Summary:
        metrics = ["gini", "spearman", "spearman_abs", "top_reason", "error"]
        means = self._frame.groupby(["model", "explainer"], sort=False)[metrics].mean()
        table = [[", ".join(key), *map(format_fixed_point, row)] for key, row in means.iterrows()]
        low, high = self._frame["rows"].min(), self._frame["rows"].max()
        row_range = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        note = (
            f"Means over trials of {self.settings['explained_rows']:,} explained rows each, "
            f"against {self.settings['reference_rows']:,} reference rows."
        )
        title = f"{format_count(len(self), 'known-truth trial')} of {row_range} rows"
        return Summary(title, [note], [["model, explainer", *metrics], *table], 0)
