"""The result of a subsample study: its data, with the verdict and the plots."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Literal

import numpy as np

from whyso.results.result import Summary
from whyso.results.selection import find_output
from whyso.studies.subsample.curves import MATERIAL_CHANGE
from whyso.studies.subsample.data import StudyData
from whyso.studies.subsample.verdict import format_model_names, summarize_study
from whyso.text.format import format_count, format_step, suggest_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STEP_AXIS_LABELS = {
    "scale": "{} multiplied by",
    "quantile": "{} shifted, in percentile points",
    "level": "More rows with {}",
}


class StudyResult(StudyData):
    """A study's data, with the verdict and the plots that are rendered from it."""

    @property
    def answers(self) -> dict[str, str]:
        """The answer to each question of the verdict."""
        return summarize_study(self)

    @property
    def verdict(self) -> str:
        """The questions and their answers, as paragraphs."""
        return "\n\n".join(f"{question} {answer}" for question, answer in self.answers.items())

    def plot(
        self,
        ax: Axes | None = None,
        *,
        model: str | None = None,
        by: Literal["column", "level"] = "column",
        term: str | None = None,
        output: Hashable | None = None,
    ) -> Axes:
        """Plot one model's ranks in every sample, or with `term` its curves by model and sample.

        Args:
            ax: Axes to draw on. For curves they are hidden, and replaced by a panel for each model.
            model: By default, the first model's ranks, or every model's curves.
            by: Whether to rank columns or single levels.
            term: A value of `curves["term"]`, such as "age" or "sex = Male".
            output: The class whose curves to draw; by default, the one with the largest range.

        Returns:
            The axes, or for curves the first panel.
        """
        models = list(self.models) if model is None else [model]
        self._check_model(models[0])
        if term is None:
            return self._plot_ranks(ax, models[0], by)
        return self._plot_curves(ax, models, term, output)

    def _plot_ranks(self, ax: Axes | None, model: str, by: str) -> Axes:
        from whyso.plots.study import draw_rank_chart

        importance, top_terms = self.get_importance(model, by), self.get_top_terms(model, by)
        ranks = importance.pivot(index="sample", columns="term", values="rank")[top_terms]
        fits = importance.drop_duplicates("sample")
        is_part = fits["kind"] == "part"
        sizes, parts = fits[~is_part].sort_values("rows"), fits[is_part]
        return draw_rank_chart(
            top_terms,
            sizes["rows"].tolist(),
            ranks.loc[sizes["sample"]].to_numpy(),
            ranks.loc[parts["sample"]].to_numpy(),
            max_rank=2 * self.top,
            axis_label=f"Rank by {by} in {model}",
            ax=ax,
        )

    def _plot_curves(
        self, ax: Axes | None, models: list[str], term: str, output: Hashable | None
    ) -> Axes:
        from whyso.plots.study import draw_response_panels

        responses = self.responses[self.responses["term"] == term]
        if responses.empty:
            advice = suggest_name(term, self.responses["term"])
            raise ValueError(f"There are no curves for {term!r}; `features` adds some. {advice}")
        outputs, points, by = list(self.units), self.get_curve_points(term), responses["by"].iloc[0]
        output = responses["output"].iloc[0] if output is None else output
        output = outputs[find_output(output, outputs)]
        points = points[points["output"] == output]
        steps = points["step"].unique()
        ticks = steps[[0, -1]] if by == "level" else steps[[0, len(steps) // 2, -1]]
        means = {model: points["mean"][points["model"] == model].to_numpy() for model in models}
        prediction_stds = (responses["swing"] / responses["relative_swing"]).to_numpy(float)
        return draw_response_panels(
            steps,
            {model: values.reshape(-1, len(steps)) for model, values in means.items()},
            {tick: format_step(by, tick) for tick in ticks},
            (_STEP_AXIS_LABELS[by].format(term), f"Mean {self.units[output]}"),
            min_range=4 * MATERIAL_CHANGE * float(np.nan_to_num(prediction_stds).max()),
            as_percent=self.is_probability,
            ax=ax,
        )

    def _build_summary(self) -> Summary:
        heading, names = format_model_names(self)
        table = [["model", f"held-out {heading}", "top column"]]
        for fit in self.performance[self.performance["kind"] == "whole"].itertuples():
            top_column = next(iter(self.get_top_terms(fit.model, "column")), "")
            table.append([names[fit.model], f"{fit.value:.3f}", top_column])
        title = f"Subsample study of {format_count(len(self.models), 'model')}: {self.unit}"
        return Summary(title, [*self.notes, *self.verdict.split("\n\n")], table, 0)
