"""The result of `Explainer.search_alternatives`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from textwrap import shorten
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from whyso.data.arrays import Floats, Ints
from whyso.decisions.group_gap import findings
from whyso.results.json_values import format_json
from whyso.results.result import MAX_CELL_WIDTH, MAX_SUMMARY_ROWS, Result, Summary
from whyso.stats.sampling import select_spaced_indices
from whyso.text.format import format_count, format_rate, format_value, join_words
from whyso.text.prose import format_metric

if TYPE_CHECKING:
    from matplotlib.axes import Axes

JSON_VERSION = 1
_SUFFIXES = "", "_low", "_high"


@dataclass(frozen=True, eq=False, repr=False)
class Alternatives(Result):
    """Refits of a model, with their performance and impact ratio at an equal approval rate.

    Figures are of the confirmation rows, which neither fitted a model nor guided the search.

    Attributes:
        by: The label of the grouping column.
        groups: The groups' names.
        group: The group whose adverse impact ratio was raised.
        baseline: The group that it is compared with.
        metric: The name of the performance metric.
        rule: The clause that completes "Declined when", for the user's model.
        approval_rate: That model's approval rate on `data`, which every refit is given.
        candidates: The frame of `to_frame`.
        original: The same figures for the model refitted without constraints, which every candidate
            is compared with.
        group_ratios: Every group's adverse impact ratio (candidates × groups).
        constraints: Each candidate's keyword arguments of `Explainer.refit_with_constraints`.
        excluded: The labels of the input columns that hold the group, which no candidate uses.
        row_indices: The "training", "search" and "confirmation" rows.
        confirmation_sample: What the last of those index: "holdout", or "data" like the others.
        has_probabilities: Whether `by` gave probabilities in place of labels.
        notes: A sentence for each candidate that could not be fitted.
        explainers: Each candidate's `Explainer`, with the training rows as its `data` and the
            confirmation rows as its holdout. A stored result has none.
        original_explainer: The same for `original`.
    """

    by: str
    groups: tuple[Hashable, ...]
    group: Hashable
    baseline: Hashable
    metric: str
    rule: str
    approval_rate: float
    candidates: pd.DataFrame
    original: dict[str, float]
    group_ratios: Floats
    constraints: tuple[dict[str, Any], ...]
    excluded: tuple[str, ...]
    row_indices: dict[str, Ints]
    confirmation_sample: Literal["data", "holdout"]
    has_probabilities: bool
    notes: tuple[str, ...]
    explainers: tuple[Any, ...]
    original_explainer: Any

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each candidate, in the order of `explainers`."""
        return self.candidates.copy()

    def to_json(self) -> str:
        """Return the settings, and each candidate's figures and constraints, as JSON."""
        names = "by group baseline metric rule approval_rate excluded confirmation_sample"
        names += " has_probabilities notes original"
        records = self.candidates.reset_index().to_dict("records")
        for record, arguments, ratios in zip(
            records, self.constraints, self.group_ratios, strict=True
        ):
            record["constraints"] = arguments
            record["group_ratios"] = dict(zip(self.groups, ratios, strict=True))
        document = {"version": JSON_VERSION} | {name: getattr(self, name) for name in names.split()}
        row_counts = {name: len(indices) for name, indices in self.row_indices.items()}
        return format_json(document | {"row_counts": row_counts, "candidates": records})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each candidate's impact ratio against its performance, and return the axes."""
        from whyso.plots.frontier import draw_frontier

        frame, original, ratio = self.candidates, self.original, "adverse_impact_ratio"
        return draw_frontier(
            frame[["performance", ratio, f"{ratio}_low", f"{ratio}_high"]].to_numpy().T,
            frame["is_frontier"].to_numpy(),
            frame["is_confirmed"].to_numpy(),
            (original["performance"], original[ratio]),
            findings.CUSTOMARY_RATIO,
            (self.metric, f"Adverse impact ratio of {self._format_pair()}"),
            [
                f"On {len(self.row_indices['confirmation']):,} confirmation rows, of which each "
                f"approves {format_rate(self.approval_rate)}.",
                "Numbers are rows of to_frame(). Lines are 95% intervals.",
            ],
            ax,
        )

    def _format_pair(self) -> str:
        return f"{format_value(self.group)} against {format_value(self.baseline)}"

    def _describe_outcome(self) -> list[str]:
        frame = self.candidates
        confirmed = frame[frame["is_confirmed"]].sort_values(
            "performance", ascending=False, kind="stable"
        )
        if confirmed.empty:
            return ["No gain in the ratio is confirmed. That does not show that none is possible."]

        def describe_candidate(index: Any) -> str:
            row = frame.loc[index].to_dict()
            change, low, high = (
                format_metric(row[f"performance_change{end}"], signed=True) for end in _SUFFIXES
            )
            return (
                f"candidate {index} ({row['change']}): a ratio of "
                f"{findings.format_ratio(row['adverse_impact_ratio'])}, for a change in "
                f"{self.metric} of {change} (95% interval {low} to {high})."
            )

        sentences = [f"The cheapest confirmed gain is {describe_candidate(confirmed.index[0])}"]
        reaching = confirmed.index[confirmed["adverse_impact_ratio"] >= findings.CUSTOMARY_RATIO]
        is_below = self.original["adverse_impact_ratio"] < findings.CUSTOMARY_RATIO
        if is_below and reaching.empty:
            sentences.append("No confirmed candidate reaches the customary 0.8.")
        elif is_below and reaching[0] != confirmed.index[0]:
            text = describe_candidate(reaching[0])
            sentences.append(f"The cheapest with an estimate of 0.8 or more is {text}")
        return sentences

    def _build_summary(self) -> Summary:
        frame, counts = self.candidates, {k: len(v) for k, v in self.row_indices.items()}
        source = "holdout rows" if self.confirmation_sample == "holdout" else "further rows"
        facts = [
            f"{format_count(len(frame), 'candidate')}, fitted on {counts['training']:,} rows, "
            f"chosen on {counts['search']:,} others and measured on {counts['confirmation']:,} "
            f"{source}, at the model’s approval rate of {format_rate(self.approval_rate)}."
        ]
        facts += [f"No candidate uses {join_words(self.excluded)}."] * bool(self.excluded)
        facts += [findings.PROBABILITY_NOTE] * self.has_probabilities + self._describe_outcome()
        frontier = frame[frame["is_frontier"]].sort_values(
            "search_performance", ascending=False, kind="stable"
        )
        if frontier["tied_share"].any() or self.original["tied_share"]:
            facts.append("Rows that tie at a cutoff are approved in part; see `tied_share`.")
        facts += [f"Not fitted: {len(self.notes)} more; see `notes`."] * bool(self.notes)

        def format_figures(row: Any) -> list[str]:
            ratio, low, high = (row[f"adverse_impact_ratio{end}"] for end in _SUFFIXES)
            interval = findings.format_ratio_interval(low, high)
            return [findings.format_ratio(ratio), interval, format_metric(row["performance"])]

        table = [["frontier", "ratio", "95% interval", self.metric, "confirmed"]]
        table.append(["the model, refitted", *format_figures(self.original), ""])
        shown = select_spaced_indices(len(frontier), 2 * MAX_SUMMARY_ROWS)
        for index, row in frontier.iloc[shown].iterrows():
            verdict = "yes" if row["is_confirmed"] else "no"
            verdict = f"harms {row['harmed_groups']}" if row["harmed_groups"] else verdict
            name = shorten(f"{index}: {row['change']}", MAX_CELL_WIDTH, placeholder=" …")
            table.append([name, *format_figures(row), verdict])
        title = f"Alternatives by {self.by}: adverse impact ratio of {self._format_pair()}"
        return Summary(title, facts, table, len(frontier) - len(shown))
