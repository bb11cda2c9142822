"""Sentences on a comparison of two models, which its repr and its page share.

They name only features that a model uses, and quote no row.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from whyso.data.identifiers import MIN_GROUP_ROWS, mask_label
from whyso.methods.shapley.values import ShapleyValues
from whyso.results.result import Summary
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_count, format_number, format_percent, format_rate, join_words
from whyso.text.prose import capitalize_first, join_sentences, quote_name
from whyso.validation.model_comparison.outcomes import select_deciding_metrics
from whyso.validation.model_comparison.pairing import ROLES
from whyso.validation.model_comparison.result import ModelComparisonResult

MAX_NAMED_CAUSES = 3
MIN_RELATIVE_SHIFT = 0.05  # of the mean absolute difference, for a sentence to state it
SAMPLE_NOUNS = {"data": "row", "holdout": "holdout row"}
_ROUNDING_RTOL = 1e-9
_OUTCOME_NOUNS = {
    "rate": "adverse outcome rate",
    "event rate": "events per unit of time",
    "mean": "mean outcome",
    "mean per unit": "outcome per unit of exposure",
}
_HEADLINES = {
    "better": "The challenger is better, beyond chance",
    "worse": "The challenger is worse, beyond chance",
    "mixed": "The challenger is better by one metric, and worse by another",
    "undecided": "Neither model is better beyond chance",
    "skipped": "Performance was not compared",
}


def build_summary(result: ModelComparisonResult) -> Summary:
    """Return the repr's content: the verdict, the decisions, the causes, and a table of metrics."""
    facts = [
        *describe_populations(result),
        describe_verdict(result),
        describe_seen_rows(result),
        describe_decisions(result),
        describe_swap_outcomes(result),
        describe_causes(result),
        describe_reason_changes(result),
        describe_migration(result),
    ]
    if result.sample is not None:  # on different rows, agreement would read as "no change"
        facts.append(join_sentences(describe_overlap(result), *result.describe_agreement()[1:]))
    if result.performance is not None:
        table = [["metric", "champion", "challenger", "difference", "95% interval"]]
        table += [format_metric_cells(row)[:5] for row in result.performance.itertuples()]
    else:
        table = format_populations(result)
    facts = [fact for fact in (*facts, *result.caveats, *result.notes) if fact]
    return Summary(f"Comparison of {format_title(result)}", facts, table, 0)


def format_title(result: ModelComparisonResult) -> str:
    """Return both roles with their names, such as "champion (old) with challenger (new)"."""
    names = result.display_names
    return f"the champion ({names[0]}) with the challenger ({names[1]})"


def get_headline(result: ModelComparisonResult) -> str:
    """Return the verdict as a clause."""
    if result.sample is None:
        return "The two have different rows, so the models were not compared"
    if may_be_in_sample(result) and result.verdict in ("better", "worse"):
        return f"The challenger fits these rows {result.verdict}, beyond chance"
    if result.verdict == "undecided" and _describe_other_metrics(result):
        return "The main metric shows no difference beyond chance"
    return _HEADLINES[result.verdict]


def _describe_other_metrics(result: ModelComparisonResult) -> str:
    """Return clauses on the metrics that favour a model, if the verdict is undecided."""
    if result.performance is None or result.verdict != "undecided":
        return ""
    labels = result.performance.groupby("better")["label"].agg(list)
    return "".join(f"; the {r} is ahead in {join_words(labels[r])}" for r in ROLES if r in labels)


def may_be_in_sample(result: ModelComparisonResult) -> bool:
    """Return whether performance was measured on rows that a model may have been fitted on."""
    is_seen = result.sample == "data" or result.is_holdout_repeated
    return result.performance is not None and is_seen


def describe_verdict(result: ModelComparisonResult) -> str:
    """Return the headline with its evidence."""
    if result.sample is None:
        return (
            "No row is paired, so performance, the swap set and the difference in score are left "
            "out. To compare two models, give both the same data or the same holdout."
        )
    return f"{get_headline(result)}: {describe_evidence(result)}."


def describe_evidence(result: ModelComparisonResult) -> str:
    """Return a clause on the metrics that decide the verdict, or on why there are none."""
    if result.performance is None:
        return str(result.skip_reason)
    deciding = select_deciding_metrics(result.performance)
    deciding = deciding.sort_values("better", key=lambda roles: roles == "undecided", kind="stable")
    template = "{0} is {2} against the champion’s {1} ({3}; 95% interval {4})"
    clauses = [template.format(*format_metric_cells(row)) for row in deciding.itertuples()]
    rows = format_rows(int(result.performance["row_count"].iloc[0]), result.sample)
    text = f"on {rows}, the challenger’s {', and its '.join(clauses)}"
    if not deciding["has_enough_rows"].any():
        return f"{text}, but there are too few rows or events to trust that interval"
    return text + _describe_other_metrics(result)


def describe_seen_rows(result: ModelComparisonResult) -> str:
    if not may_be_in_sample(result):
        return ""
    return (
        "If a model was fitted on these rows, that favours the more flexible one. Judge both on a "
        "holdout that neither has seen."
    )


def format_rows(row_count: int, sample: str | None) -> str:
    """Return a count such as "500 holdout rows" or "800 rows of the data"."""
    return format_count(row_count, SAMPLE_NOUNS[str(sample)]) + " of the data" * (sample == "data")


def count_rows(result: ModelComparisonResult, sample: str | None) -> int:
    """Return the number of the champion's rows in `sample` that have weight."""
    return int(result.populations.set_index("sample")["row_count"][[sample]].iloc[0])


def format_metric_cells(row: Any) -> list[str]:
    """Return a metric's label, both values, the difference, its interval and the better model."""
    values = np.array([row.difference, row.low, row.high])
    if max(abs(row.champion), abs(row.challenger)) >= 10:
        both = [format_number(value, 4) for value in (row.champion, row.challenger)]
        difference, low, high = (format_number(value, signed=True) for value in values)
    else:
        # The decimals suffice to show two digits of the interval's larger end.
        largest = np.abs(values).max().round(7)
        digits = int(np.clip(1 - np.floor(np.log10(largest or 1.0)), 3, 7))
        values = values if largest else np.zeros(3)
        both = [f"{v:z.{digits}f}".replace("-", "−") for v in (row.champion, row.challenger)]
        difference, low, high = (f"{v:+.{digits}f}".replace("-", "−") for v in values)
    return [row.label, *both, difference, f"{low} to {high}", row.better]


def format_prediction(result: ModelComparisonResult, value: float) -> str:
    return format_rate(value) if result.is_probability else format_number(value, 4)


def format_outcome(result: ModelComparisonResult, value: float) -> str:
    if result.outcome_kind == "rate" or np.isnan(value):
        return format_rate(value)
    return format_number(value)


def get_outcome_noun(result: ModelComparisonResult) -> str:
    return _OUTCOME_NOUNS[str(result.outcome_kind)]


def format_populations(result: ModelComparisonResult) -> list[list[str]]:
    """Return a header, and a row for each model on each of its samples."""
    table = [["model and sample", "rows", "mean prediction", "declined"]]
    for row in list[Any](result.populations.itertuples()):
        mean, rate = format_prediction(result, row.mean_prediction), format_rate(row.decline_rate)
        table.append([f"{row.model}, {row.sample}", f"{row.row_count:,}", mean, rate])
    return table if result.rules else [row[:-1] for row in table]


def describe_populations(result: ModelComparisonResult) -> list[str]:
    """Return sentences on each sample in which the two Explainers' rows or weights differ."""
    populations, sentences = result.populations, []
    for sample, rows in populations[~populations["is_shared"]].groupby("sample"):
        before, after = (format_prediction(result, mean) for mean in rows["mean_prediction"])
        first_unit, second_unit = result.prediction_units
        unit = first_unit if first_unit == second_unit else "prediction"
        text = (
            f"the mean {unit} goes from {before} in the champion’s to {after} in the challenger’s"
        )
        if result.rules is not None:
            before, after = map(format_rate, rows["decline_rate"])
            text += f", and the decline rate from {before} to {after}"
        is_paired = sample in (result.sample, result.explained_sample)
        sentences.append(
            f"The {'weights' if is_paired else 'rows'} of the {sample} differ: {text}."
        )
    remedy = "Explainer.detect_drift (whyso monitor) finds which features cause such a shift."
    return [*sentences, remedy] if sentences else []


def describe_decisions(result: ModelComparisonResult) -> str:
    """Return sentences on how many decisions change, and on the decline rates."""
    if result.swap_set is None or result.approvals is None:
        return ""
    counts, shares = result.swap_set["row_count"].tolist(), result.swap_set["share"].tolist()
    rows = format_rows(result.row_count, result.sample)
    before, after = map(format_rate, result.approvals["decline_rate"])
    if not counts[1] + counts[2]:
        return f"No decision changes in {rows}; both models decline {before}."
    share = format_rate(shares[1] + shares[2])
    is_weighted = not np.allclose(shares, np.divide(counts, result.row_count))
    return (
        f"The decision changes in {counts[1] + counts[2]:,} of {rows} "
        f"({share}{' by weight' * is_weighted}): the challenger declines {counts[1]:,} that the "
        f"champion approves, and approves {counts[2]:,} that it declines. The decline rate "
        + (f"stays at {before}." if before == after else f"goes from {before} to {after}.")
    )


def describe_swap_outcomes(result: ModelComparisonResult) -> str:
    """Return a sentence on the outcomes of the rows whose decision changes."""
    if result.swap_set is None or result.outcome_kind is None:
        return ""
    clauses = []
    for index, name in (1, "newly declined"), (2, "newly approved"):
        cell = result.swap_set.iloc[index]
        if cell["outcome_count"] >= MIN_GROUP_ROWS:
            rate, low, high = (
                format_outcome(result, cell[k]) for k in ("outcome_rate", "low", "high")
            )
            clauses.append(f"{rate} ({low} to {high}) among the {name}")
    return (
        f"{capitalize_first(get_outcome_noun(result))}: {', and '.join(clauses)}."
        if clauses
        else ""
    )


def mask_features(result: ModelComparisonResult, table: pd.DataFrame) -> pd.DataFrame:
    """Return a table of features, with each name and `label` that holds an identifier masked."""
    names = [result.masked_names.get(name, name) for name in table.index]
    pairs = zip(table.index, table["label"], strict=True)
    labels = [mask_label(result.masked_names, name, label) for name, label in pairs]
    return table.assign(label=labels).set_axis(pd.Index(names, name="feature", tupleize_cols=False))


def tabulate_importance(result: ModelComparisonResult) -> pd.DataFrame:
    """Return both shares of importance of each feature that a model uses, largest first."""
    index = pd.Index(result.features, tupleize_cols=False)
    table = pd.DataFrame(
        {"label": result.labels, **dict(zip(ROLES, result.shares, strict=True))}, index
    )
    largest = result.shares.max(axis=0)
    order = rank_descending(largest)[: np.count_nonzero(largest > _ROUNDING_RTOL * largest.max())]
    return mask_features(result, table.iloc[order])


def describe_overlap(result: ModelComparisonResult) -> str:
    """Return a sentence on the models' top features, or on those in use if a model has few.

    Unused features tie, so they would count as agreement among the top ones.
    """
    is_used = result.shares > _ROUNDING_RTOL
    counts, shared_count = is_used.sum(axis=1).tolist(), int(is_used.all(axis=0).sum())
    if min(counts) > result.top:
        overlap = format_percent(result.top_overlap)
        return f"The models share {overlap} of their top {result.top} features."
    return (
        f"The champion uses {format_count(counts[0], 'feature')} and the challenger "
        f"{counts[1]:,}, with {shared_count:,} in common."
    )


def _get_shift(difference: ShapleyValues) -> tuple[float, str]:
    """Return the largest difference between the two models' mean scores, and its unit."""
    index = int(np.abs(difference.base).argmax())
    return float(np.atleast_1d(difference.base)[index]), difference.units[index]


def describe_shift(result: ModelComparisonResult) -> str:
    """Return a sentence on the part of the difference that is the same in every row."""
    if (difference := result.score_difference) is None or difference.outputs is not None:
        return ""
    shift, unit = _get_shift(difference)
    if abs(shift) <= MIN_RELATIVE_SHIFT * (difference.shares @ np.abs(difference.prediction)):
        return ""
    return (
        f"Apart from the features, every row has a {unit} of {format_number(shift, signed=True)}."
    )


def describe_causes(result: ModelComparisonResult) -> str:
    """Return sentences on the features that cause the difference in score and in decisions."""
    if result.causes is None or result.score_difference is None:
        return ""
    causes = mask_features(result, result.causes[result.causes["share"] > 0])
    shift, unit = _get_shift(result.score_difference)
    if not len(causes):
        magnitude = max(np.abs(values.prediction).max() for values in result.explanations)
        if abs(shift) > _ROUNDING_RTOL * magnitude:
            return (
                f"The scores differ by a constant: a {unit} of {format_number(shift, signed=True)}."
            )
        rows = format_rows(len(result.score_difference), result.explained_sample)
        return f"Both models give the same scores to {rows}."
    names, shares = list(map(quote_name, causes["label"])), map(format_percent, causes["share"])
    parts = [f"{name} ({share})" for name, share in zip(names, shares, strict=True)]
    sentences = [f"The difference in score comes most from {join_words(parts[:MAX_NAMED_CAUSES])}."]
    if (difference := result.score_difference).outputs is None:
        magnitude_text = format_number(float(difference.shares @ np.abs(difference.prediction)))
        sentences.append(f"The mean absolute {difference.unit} is {magnitude_text}.")
    for column, sign, noun in (
        ("newly_declined", 1, "declines"),
        ("newly_approved", -1, "approvals"),
    ):
        if column in causes and (means := sign * causes[column].to_numpy()).max() > 0:
            sentences.append(f"New {noun} owe most to {names[means.argmax()]}.")
    is_shift_large = abs(shift) > causes["mean_absolute"].iloc[0]
    return join_sentences(*sentences, describe_shift(result) if is_shift_large else "")


def sum_reason_changes(changes: pd.DataFrame) -> dict[str, float]:
    """Return the weighted fraction of the rows that both decline, for each flag of `changes`."""
    flags = "changed", "first_changed", "uncertain"
    return {flag: float(changes["share"][changes[flag]].sum()) for flag in flags}


def describe_reason_changes(result: ModelComparisonResult) -> str:
    """Return a sentence on the rows that both models decline for different reasons."""
    if (changes := result.reason_changes) is None:
        return ""
    if not len(changes):
        return "No explained row is declined by both models."
    rows = format_rows(len(changes), result.explained_sample)
    changed, first_changed, uncertain = sum_reason_changes(changes).values()
    text = (
        f"Of {rows} that both decline, {format_rate(changed)} get a different set of principal "
        f"reasons, and {format_rate(first_changed)} a different first reason."
    )
    caveat = f" Sampling error leaves the ranks uncertain in {format_rate(uncertain)}."
    return text + caveat * (uncertain > 0)


def describe_migration(result: ModelComparisonResult) -> str:
    """Return a sentence on how many rows change their score band."""
    if (cells := result.migration) is None:
        return ""
    counts = int(cells["champion_band"].max()), int(cells["challenger_band"].max())
    if counts[0] != counts[1]:
        return f"Ties leave the champion {counts[0]} bands and the challenger {counts[1]}."
    steps = (cells["champion_band"] - cells["challenger_band"]).abs()
    same, far = (format_rate(cells["share"][mask].sum()) for mask in (steps == 0, steps > 1))
    return (
        f"With {counts[0]} score bands, {same} of rows keep their band, and {far} move by two or "
        "more."
    )
