"""`whyso.compare`: two models, or two explanations."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from whyso.data.arguments import validate_choice, validate_integer
from whyso.decisions.policy import ReasonPolicy
from whyso.diagnostics.comparison.compute import ComparableResult, Comparison, compare_results
from whyso.models.context import Context
from whyso.results.result import Summary
from whyso.stats.bands import BAND_COUNT
from whyso.validation.model_comparison import summary
from whyso.validation.model_comparison.compute import compare_models
from whyso.validation.model_comparison.decisions import DeclineRate, validate_rule_options
from whyso.validation.model_comparison.explanations import Explanation
from whyso.validation.model_comparison.pairing import SampleName, pair_contexts
from whyso.validation.model_comparison.policies import create_policy_options, select_policies
from whyso.validation.model_comparison.result import DEFAULT_NAMES, ModelComparisonResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PlotKind = Literal["importance", "causes", "swap_set", "migration", "reasons"]
MAX_BAND_COUNT = 100


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison(ModelComparisonResult):
    """The result of `whyso.compare` for two Explainers: a champion, then a challenger.

    A table is None if it needs a rule, outcomes or shared rows that are absent. docs/compare.md
    lists each table's columns.

    Attributes:
        verdict: Whether the challenger is "better" or "worse" beyond chance; or else "mixed",
            "undecided" or "skipped".
        performance: Each metric for both models, and the paired difference with its 95% interval.
        skip_reason: Why the outcomes gave no `performance`, as a clause.
        swap_set: The rows for each pair of decisions, and their outcome rate with its interval.
        approvals: Each model's cutoff and decline rate, and the outcomes of the rows it approves.
        migration: The rows for each pair of score bands, and their outcome rate.
        sample: The rows of those four tables: "holdout" or "data"; None if no rows are shared.
        row_count: The number of those rows.
        is_holdout_repeated: Whether the holdout repeats rows of `data`.
        outcome_kind: What an outcome rate is: "rate", "mean", "mean per unit" or "event rate".
        score_difference: The `ShapleyValues` of the challenger's score minus the champion's.
        causes: Each feature's part in that difference, overall and where the decision changes.
        reason_changes: Both models' principal reasons, for each row that both decline.
        reason_frequencies: The fraction of each model's declines that cite each feature.
        explained_sample: The rows of those four: "data" if it is shared, and else "holdout".
        explained_row_count: The number of those rows, which `max_rows` limits.
        populations: Each model's mean prediction and decline rate, on its own rows.
        prediction_units: The unit of each model's mean prediction and score bands.
        is_probability: Whether both of those are probabilities.
        rules: For each model, the clause that completes "Declined when".
        model_names: The two models' types.
        explanations: Each model's own `ShapleyValues`.
        caveats: Sentences on the scale, the reference and the outcomes that were used.
        masked_names: A neutral label for each column whose name holds an identifier's value.
        by_row: As in `Comparison`. It is computed on first use.
        names, features, labels, shares, directions, top, moved, reversed, notes: As in `Agreement`.
        top_overlap, rank_agreement, sign_agreement, rank_correlation, cosine: As in `Agreement`.
    """

    def plot(
        self, ax: Axes | None = None, *, top: int | None = None, kind: PlotKind = "importance"
    ) -> Axes:
        """Draw one part of the comparison.

        Args:
            ax: The axes to draw on; by default, those of a new figure outside pyplot.
            top: The number of features to show.
            kind: "importance" for both models' shares of it, "causes" for each feature's part in
                the difference in score, "swap_set", "migration" or "reasons".

        Returns:
            The matplotlib axes.

        Example:
            >>> ax = whyso.compare(ex, ex, max_rows=100).plot(kind="migration")
        """
        from whyso.validation.model_comparison.plotting import PLOTS

        validate_choice("kind", kind, ("importance", *PLOTS))
        return PLOTS[kind](self, ax, top) if kind in PLOTS else super().plot(ax, top=top)

    def report(self, path: str | PathLike[str], *, title: str | None = None) -> Path:
        """Write the comparison as one offline HTML page, which shows no single row.

        Args:
            path: The file to write or replace. A name that ends in ".json" gets the page's data as
                JSON, and one that ends in ".xlsx" its tables.
            title: The page's heading.

        Returns:
            The path of the file.

        Example:
            >>> path = whyso.compare(ex, ex, max_rows=100).report("comparison.json")
        """
        from whyso.report.comparison_page import write_comparison

        return write_comparison(self, path, title)

    def _build_summary(self) -> Summary:
        return summary.build_summary(self)


def compare(
    first: Any,
    second: Any,
    *,
    adverse: Hashable | None = None,
    cutoff: float | tuple[float, float] | None = None,
    policy: ReasonPolicy | tuple[ReasonPolicy, ReasonPolicy] | None = None,
    decline_rate: DeclineRate | None = None,
    sample: SampleName | None = None,
    bands: int | None = None,
    same_rows: bool = False,
    top: int = 5,
    names: tuple[str, str] = DEFAULT_NAMES,
    max_rows: int | None = None,
) -> ModelComparison | Comparison:
    """Compare a champion model with a challenger, or measure how far two explanations agree.

    Args:
        first: The champion's Explainer; or a result of `shap`, `lime`, `importance` or
            `permutation_importance`. Features are matched by name.
        second: The challenger's Explainer, or another such result.
        adverse, cutoff: As in `Explainer.reasons`. They add the swap set and the reasons. `cutoff`
            may be a pair, with the champion's first.
        policy: A `ReasonPolicy` or a pair of them, in place of `adverse` and `cutoff`. Without
            `cutoff` and a fraction for `decline_rate`, the default is each Explainer's own.
        decline_rate: In place of `cutoff`, the fraction of rows that both models decline. With
            `cutoff`, "champion" sets the challenger's to decline as many rows as the champion.
        sample: The rows for performance, decisions and bands: "holdout" or "data". By default, the
            holdout if both Explainers have the same one.
        bands: The number of score bands; by default, 10.
        same_rows: True states that both Explainers hold the same cases in the same order, although
            their columns differ in values. By default, rows are paired only if those are equal.
        top: The number of leading features for the overlap, and for rank and sign agreement.
        names: The display names of `first` and `second`.
        max_rows: The maximum number of rows of an Explainer's `data` to explain. The result
            states any cap.

    Returns:
        For two Explainers, a `ModelComparison`. Otherwise a `Comparison`, with each side's relative
        importances and the agreement metrics.

    Example:
        >>> models = whyso.compare(ex, ex, adverse=0, cutoff=(0.5, 0.6), max_rows=200)
        >>> models.swap_set.shape[0]
        4
        >>> periods = whyso.compare(ex.shap(X[:200]), ex.shap(X[200:400]), names=("a", "b"))
    """
    top = validate_integer("top", top, 1)
    if isinstance(names, str) or len(names) != 2 or names[0] == names[1]:
        raise ValueError(f"`names` is {names!r}. Pass two different names.")
    names = names[0], names[1]
    champion, challenger = (getattr(source, "_context", None) for source in (first, second))
    if isinstance(champion, Context) and isinstance(challenger, Context):
        _require_same_class(champion, challenger)
        policies = select_policies(policy, (first.policy, second.policy), cutoff, decline_rate)
        if policies is None:
            rule_options = validate_rule_options(adverse, cutoff, decline_rate)
        else:
            rule_options = create_policy_options(
                (champion, challenger), policies, adverse, cutoff, decline_rate
            )
        if sample is not None:
            validate_choice("sample", sample, ("holdout", "data"))
        band_count = BAND_COUNT if bands is None else validate_integer("bands", bands, 2)
        if band_count > MAX_BAND_COUNT:
            raise ValueError(f"`bands` is {bands!r}. Pass at most {MAX_BAND_COUNT}.")
        pairing = pair_contexts(champion, challenger, same_rows)
        options = names, top, max_rows, rule_options, sample, band_count
        return ModelComparison(**vars(compare_models(pairing, *options)))

    arguments = {
        "adverse": adverse,
        "cutoff": cutoff,
        "policy": policy,
        "decline_rate": decline_rate,
    }
    arguments |= {"sample": sample, "bands": bands, "same_rows": same_rows or None}
    for argument, value in arguments.items():
        if value is not None:
            raise ValueError(f"`{argument}` needs two Explainers, whose models it applies to.")
    notes, results = [], []
    for name, result, context in zip(names, (first, second), (champion, challenger), strict=True):
        if isinstance(context, Context):
            explanation = Explanation.compute(context, max_rows)
            result = explanation.values
            notes += explanation.describe_sample(name)
        if not isinstance(result, ComparableResult):
            raise TypeError(
                f"Cannot compare {name}, of type {type(result).__name__}. Pass an Explainer, or a "
                "result of its shap, lime or permutation_importance."
            )
        results.append(result)
    return compare_results(results[0], results[1], top, names, notes)


def _require_same_class(first: Context, second: Context) -> None:
    """Raise if the contexts explain different classes, which would reverse every sign."""
    classes = [context.model.classes for context in (first, second)]
    outputs = [context.model.outputs.names for context in (first, second)]
    if classes[0] is not None and classes[0] == classes[1] and outputs[0] != outputs[1]:
        raise ValueError(
            f"One Explainer explains {outputs[0]!r}, and the other {outputs[1]!r}. Build both with "
            "the same `output`."
        )
