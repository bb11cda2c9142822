"""The answers of a run, rendered from its tables. A difference counts if its interval omits 0."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from whyso.stats.ranking import rank_descending
from whyso.studies.trials import tables
from whyso.studies.trials.metrics import HIGH_CORRELATION
from whyso.text.format import format_number, format_percent, join_words

MIN_TRIALS = 5
CLOSE_CORRELATION, PARTIAL_CORRELATION = 0.9, 0.7  # mean rank correlations with the truth
MIN_CHANGE = 0.01  # in rank correlation; with enough trials, any change is significant
EXPLAINER_LABELS = {
    "interventional": "interventional values",
    "path": "path-dependent values",
    "small_reference": "values against a 100-row reference",
    "lime": "LIME values",
}
RECOVERY = "Do explanations recover the truth?"
SPLIT = "Does SHAP explain the model?"
CONDITIONS = "When does it do best and worst?"
ACTIONS = "Does acting on the top reason lower the true risk?"
CONSTRAINTS = "Do monotone constraints help?"


def summarize_trials(frame: pd.DataFrame) -> dict[str, str]:
    """Return the answer to each question, with a paragraph on each line."""
    if frame["trial"].nunique() < MIN_TRIALS:
        return {RECOVERY: f"An answer needs at least {MIN_TRIALS} trials."}
    return {
        RECOVERY: "\n".join(_describe_recovery(frame)),
        SPLIT: "\n".join(_describe_error_split(frame)),
        CONDITIONS: "\n".join(_describe_conditions(frame)),
        ACTIONS: "\n".join(_describe_actions(frame)),
        CONSTRAINTS: "\n".join(_describe_constraints(frame)),
    }


def format_fixed_point(value: float, decimals: int = 2, signed: bool = False) -> str:
    """Return `value` in fixed-point notation, with a true minus sign."""
    return f"{value:{'+' if signed else ''}z.{decimals}f}".replace("-", "−")


def format_mean_interval(mean: float, low: float, high: float, signed: bool = False) -> str:
    """Return "mean ± margin". A margin too small to show is rounded up to 0.001."""
    if np.isnan(mean):
        return "–"
    text = format_fixed_point(mean, 3, signed)
    if high - low > 1e-12:
        text += f"\N{NBSP}±\N{NBSP}{format_fixed_point(max(high - mean, 0.001), 3)}"
    return text


def _format_mean(row: pd.Series, signed: bool = False) -> str:
    return format_mean_interval(row["mean"], row["low"], row["high"], signed)


def _compute_model_means(frame: pd.DataFrame, metrics: Sequence[str]) -> dict[str, pd.DataFrame]:
    table = tables.compute_means(tables.select_interventional(frame), ["model"], metrics)
    return {model: table.loc[model] for model in frame["model"].unique()}


def _describe_recovery(frame: pd.DataFrame) -> Iterator[str]:
    yield (
        "Each row's features are ranked by their effect on its risk, once by the model's "
        "interventional Shapley values and once by the truth. A rank correlation of 1 means the "
        "same order, and 0 an unrelated one. After ± comes the 95% interval of the mean over "
        "trials; single trials vary far more."
    )
    rows = tables.select_interventional(frame)
    if (rows["irrelevant"] + (rows["proxy"] > 0)).max() > 1:
        yield (
            "Features with no effect tie in the true ranking, so a model that gives them even tiny "
            "credit cannot reach 1. Part of any fall with their number comes from that alone."
        )
    metrics = [*tables.RECOVERY_METRICS, "true_gini", "spearman_log_odds", "idle_share"]
    for model, table in _compute_model_means(frame, metrics).items():
        mean, trials = table["mean"], rows[rows["model"] == model]
        grade = "in part" if mean["spearman"] >= PARTIAL_CORRELATION else "poorly"
        grade = "closely" if mean["spearman"] >= CLOSE_CORRELATION else grade
        text = (
            f"For {model}, {grade}: the mean rank correlation is "
            f"{_format_mean(table.loc['spearman'])}, and one trial in ten is at "
            f"{format_fixed_point(trials['spearman'].quantile(0.1))} or under. It is above "
            f"{HIGH_CORRELATION} in {format_percent(mean['share_high'])} of rows. Ranked by size "
            "alone, whichever way an effect points, the mean is "
            f"{format_fixed_point(mean['spearman_abs'])}. The feature that raises a row's risk "
            f"most, its top reason, is the true one in {format_percent(mean['top_reason'])} of "
            f"rows. Gini is {format_fixed_point(mean['gini'])}, where the true rule has "
            f"{format_fixed_point(mean['true_gini'])}."
        )
        if (trials["scale"] == "probability").any():
            text += (
                " This model is judged against the true effects on probability. Against those on "
                "the log-odds, its mean rank correlation is "
                f"{format_fixed_point(mean['spearman_log_odds'])}."
            )
        if mean["idle_share"] > 0:
            idle_credit = format_percent(mean["idle_share"])
            text += f" Features with no effect get {idle_credit} of the credit."
        yield text


def _describe_error_split(frame: pd.DataFrame) -> Iterator[str]:
    accuracy = (
        "They stand for the model, with a sampling error of up to "
        f"{format_percent(sampling_error)}."
        if (sampling_error := frame["sampling_error"].max())
        else "They are exact for the model, so all of their distance from the truth is the model's "
        "error."
    )
    yield (
        f"Yes, with interventional values against the whole reference. {accuracy} Any other "
        "explainer has an error of its own, which is its distance from those values. Each error "
        "is a share of the true values' size."
    )
    frame = frame.assign(excess=frame["explainer_error"] - frame["model_error"])
    metrics = [*tables.ERROR_METRICS, "excess"]
    table = tables.compute_means(frame, ["model", "explainer"], metrics).sort_index()
    for model, errors in _compute_model_means(frame, ["model_error", "error_rescaled"]).items():
        error, rescaled_error = map(format_percent, errors["mean"])
        text = (
            f"For {model}, the model's error is {error}, or {rescaled_error} if it is forgiven for "
            "making all effects too small or too large alike."
        )
        for explainer in frame.loc[frame["model"] == model, "explainer"].unique()[1:]:
            rows = table.loc[model, explainer]
            mean, (low, high) = rows["mean"], rows.loc["excess", ["low", "high"]]
            relation = "less than" if high < 0 else "more than" if low > 0 else "close to"
            text += (
                f" Its {EXPLAINER_LABELS[explainer]} have an error of "
                f"{format_percent(mean['explainer_error'])}, {relation} the model's {error}, and "
                "miss the model's own top reason in "
                f"{format_percent(1 - mean['top_reason_to_model'])} of rows."
            )
        yield text


def _describe_conditions(frame: pd.DataFrame) -> Iterator[str]:
    table = tables.regress_on_conditions(frame, "spearman")
    if table.empty:
        yield "There are too few trials to tell. Run more."
        return
    yield (
        "Each figure is the change in mean rank correlation as one condition rises from low to "
        "high (its 10th to its 90th percentile), along a straight line and with the others held "
        f"fixed. A change is named if it is {MIN_CHANGE} or more and its interval omits 0; "
        "one interval in twenty omits 0 by chance."
    )
    by_feature_count = tables.group_by_feature_count(frame, ["spearman"]).droplevel("measure")
    for model in table.index.unique("model"):
        contrasts = table.xs(model, level="model")
        sentences = [
            *_describe_trends(model, contrasts.drop("gini", errors="ignore")),
            *_describe_gini_trend(contrasts),
            *_describe_feature_counts(by_feature_count.xs(model, level="model")),
        ]
        yield " ".join(sentences)
    varied = table.index.unique("condition")
    if constant := [name for name in ("rows", "noise", "correlation") if name not in varied]:
        yield f"These trials did not vary in {' or '.join(constant)}."


def _get_trend_sign(contrast: pd.Series, column: str) -> int:
    """Return the sign of the change in `column`, or 0 unless it is significant and notable."""
    change, low, high = contrast[[column, f"{column}_low", f"{column}_high"]]
    return int(np.sign(change)) if (low > 0 or high < 0) and abs(change) >= MIN_CHANGE else 0


def _format_contrast(contrast: pd.Series, column: str) -> str:
    bounds = f"{format_number(contrast['from'], 2)} to {format_number(contrast['to'], 2)}"
    return f"({bounds}: {format_fixed_point(contrast[column], 3, signed=True)})"


def _describe_trends(model: str, contrasts: pd.DataFrame) -> Iterator[str]:
    labels: dict[int, list[str]] = {1: [], -1: [], 0: []}
    for name, row in contrasts.iloc[rank_descending(contrasts["adjusted"].abs())].iterrows():
        label, sign = tables.CONDITION_LABELS[str(name)], _get_trend_sign(row, "adjusted")
        labels[sign].append(f"{label} {_format_contrast(row, 'adjusted')}" if sign else label)
    subject = f"For {model}, recovery"
    for sign, verb in {1: "rises", -1: "falls", 0: "has no clear, sizeable trend"}.items():
        if labels[sign]:
            yield f"{subject} {verb} with {join_words(labels[sign], len(contrasts))}."
            subject = "It"
    if contrasts.empty:
        yield f"For {model}, no condition varies."


def _describe_gini_trend(contrasts: pd.DataFrame) -> Iterator[str]:
    if "gini" in contrasts.index:
        trends = {1: "higher", -1: "lower", 0: "not clearly or sizeably different"}
        trend = trends[_get_trend_sign(contrasts.loc["gini"], "alone")]
        change = _format_contrast(contrasts.loc["gini"], "alone")
        yield f"With nothing held fixed, it is {trend} at a higher Gini {change}."


def _describe_feature_counts(means: pd.DataFrame) -> Iterator[str]:
    """Yield the best and worst feature counts, since a linear trend misses an interior peak."""
    ranked = means[means["trials"] >= MIN_TRIALS].sort_values("mean")
    if len(ranked) > 1 and ranked["high"].iloc[0] < ranked["low"].iloc[-1]:
        worst, best = (
            f"{ranked.index[i]} ({format_fixed_point(ranked['mean'].iloc[i])})" for i in (0, -1)
        )
        yield f"By the number of features, it is best with {best} and worst with {worst}."


def _describe_actions(frame: pd.DataFrame) -> Iterator[str]:
    yield (
        "Take the riskiest quarter of the explained rows as declined. To act on a reason is to "
        "give that feature each reference row's value in turn, keep the rest, and average the "
        "true risk. In these trials every true effect is a cause, which real data does not promise."
    )
    for model, table in _compute_model_means(frame, tables.ACTION_METRICS).items():
        mean = table["mean"]
        yield (
            f"For {model}, acting on the top reason lowers the true risk in "
            f"{format_percent(mean['action_helps'])} of declined rows, against "
            f"{format_percent(mean['action_helps_at_random'])} for a feature taken at random. Over "
            f"all of them the mean fall is {format_fixed_point(100 * mean['action_gain'], 1)} "
            "percentage points, where the best feature would give "
            f"{format_fixed_point(100 * mean['action_best_gain'], 1)}. The top reason is that best "
            f"feature in {format_percent(mean['action_is_best'])}."
        )


def _describe_constraints(frame: pd.DataFrame) -> Iterator[str]:
    table = tables.compare_constraints(frame, ["spearman", "gini"])
    if table.empty:
        yield "These trials cannot tell: that needs both of the models xgboost and monotone."
    for is_monotone in table.index.unique("monotone")[::-1]:
        spearman, gini = (table.loc[(is_monotone, metric)] for metric in ("spearman", "gini"))
        effect = "help" if spearman["low"] > 0 else "hurt" if spearman["high"] < 0 else None
        yield (
            f"Where the truth {'is' if is_monotone else 'need not be'} monotone, they "
            f"{effect or 'make no clear difference'}: the rank correlation changes by "
            f"{_format_mean(spearman, signed=True)} and Gini by {_format_mean(gini, signed=True)}."
        )
