"""The page of a run of known-truth trials."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from whyso.plots.distributions import draw_histograms
from whyso.report.page import Card, Chart, SectionContent, TableBlock, write_page
from whyso.studies.trials import answers, tables
from whyso.studies.trials.answers import format_fixed_point, format_mean_interval
from whyso.studies.trials.result import TrialResults
from whyso.text.format import format_count, format_number
from whyso.text.prose import capitalize_first

HEADINGS = {
    "gini": "Gini",
    "spearman": "Rank correlation",
    "spearman_abs": "Ranked by size",
    "share_high": "Rows above 0.8",
    "top_reason": "True top reason",
    "error": "Error",
    "model_error": "Model's error",
    "explainer_error": "Explainer's error",
    "spearman_to_model": "Rank correlation with the model",
    "top_reason_to_model": "Model's top reason",
    "spearman_log_odds": "Rank correlation",
    "spearman_abs_log_odds": "Ranked by size",
    "share_high_abs": "Rows above 0.8, by size",
    "top_reason_declined": "True top reason, if declined",
    "error_rescaled": "Error after rescaling",
    "idle_share": "Credit to idle features",
    "action_helps": "Risk falls",
    "action_helps_at_random": "For a random feature",
    "action_is_best": "Best choice",
    "action_gain": "Mean fall",
    "action_best_gain": "Best fall",
}
_LOG_ODDS = ["spearman_log_odds", "spearman_abs_log_odds"]
_METHOD_DESCRIPTIONS = {
    "lasso": "The best case: a logistic model that is told the rule's terms, but not their weights",
    "forest": "A random forest",
    "xgboost": "Boosted trees",
    "monotone": "Boosted trees, with each number held to the direction of its true main effect",
    "interventional": "Shapley values against the whole reference",
    "path": "Shapley values from the trees' own record of the training rows, with no reference",
    "small_reference": "Shapley values against 100 of the reference rows",
    "lime": "A linear fit around each row, on neighbours from the reference; not the lime package",
}
_PARAMETERS = {
    **{name: label for name, label in tables.CONDITION_LABELS.items() if name != "gini"},
    "main_sd": "spread of the main effects",
    "interaction_sd": "spread of the interactions",
    "true_gini": "Gini of the truth",
}
_METRIC_NOTES = {
    "gini": "How well each model separates defaults from the rest: 0 is chance, and 1 is perfect.",
    "spearman": "Each row's features are ranked from the one that lowers its risk most to the one "
    "that raises it most. A trial scores 1 if every row's ranking is the true one.",
    "spearman_abs": "The same, with features ranked by the size of their effect, either way.",
    "share_high": "A trial's mean can hide rows that are explained badly. This counts those that "
    "are explained well.",
}


def write_trials_page(trials: TrialResults, path: str | PathLike[str]) -> Path:
    """Write the page, with a section for each question, and return its path."""
    conclusions, sections = trials.answers(), []
    for question, blocks in build_trial_tables(trials).items():
        paragraphs = conclusions.get(question, "").splitlines()
        cards = [_build_card(trials, m) for m in _METRIC_NOTES if question == answers.RECOVERY]
        if blocks or paragraphs:
            sections.append(SectionContent(question, paragraphs, cards, tables=blocks))
    subtitle = format_count(len(trials), "known-truth trial")
    title = "Do explanations reflect how the data was made?"
    return write_page(path, subtitle, title, [*sections, _build_design(trials)])


def _build_card(trials: TrialResults, metric: str) -> Card:
    label = tables.METRIC_LABELS[metric]
    chart = Chart(f"{label}, by model", partial(trials.plot, measure=metric))
    return Card(label, [_METRIC_NOTES[metric]], [chart])


def build_trial_tables(trials: TrialResults) -> dict[str, list[TableBlock]]:
    """Return the tables behind each question's conclusion, without the empty ones."""
    gains = trials.constraints().rename({0: "Need not be monotone", 1: "Monotone"}, level=0)
    blocks = {
        answers.RECOVERY: [
            build_means_table("Means over trials, with 95% intervals", trials.recovery()),
            build_means_table(
                "With every model judged against the true effects on the log-odds",
                trials.recovery(_LOG_ODDS),
            ),
        ],
        answers.SPLIT: [
            build_means_table("Errors, as shares of the true values' size", trials.error_split())
        ],
        answers.CONDITIONS: [build_conditions_table(trials), build_feature_count_table(trials)],
        answers.ACTIONS: [
            build_means_table("Shares of declined rows, and falls in probability", trials.actions())
        ],
        answers.CONSTRAINTS: [
            build_means_table("The constrained booster less the free one", gains, "Truth", True)
        ],
    }
    return {question: [t for t in group if t.rows] for question, group in blocks.items()}


def build_means_table(
    caption: str, table: pd.DataFrame, corner: str = "Model, explainer", signed: bool = False
) -> TableBlock:
    """Return a table of means with intervals. The last index level becomes its columns."""
    cells = {
        key: format_mean_interval(row["mean"], row["low"], row["high"], signed)
        for key, row in table.iterrows()
    }
    return _pivot_cells(caption, corner, cells, table[["mean", "low", "high"]])


def build_feature_count_table(trials: TrialResults, measure: str = "spearman") -> TableBlock:
    """Return a table of one metric by the number of features."""
    table = trials.by_features([measure]).droplevel("measure")
    counts = table["trials"].groupby("features").max()
    labels = {k: f"{k} ({format_count(count, 'trial')})" for k, count in counts.items()}
    caption = f"{tables.METRIC_LABELS.get(measure, measure)}, by the number of features"
    return build_means_table(caption, table.rename(labels, level=0), "Features")


def build_conditions_table(
    trials: TrialResults, measure: str = "spearman", kind: str = "adjusted"
) -> TableBlock:
    """Return a table of the change in one metric with each condition: "adjusted" or "alone"."""
    cells, records = {}, []
    for (model, name), record in trials.conditions(measure).iterrows():
        interval = f"{format_number(record['from'], 2)} to {format_number(record['to'], 2)}"
        label, column = f"{capitalize_first(tables.CONDITION_LABELS[name])}: {interval}", kind
        if name == "gini":  # each model has its own range
            label, column = "Gini: low to high, with nothing held fixed", "alone"
        change, low, high = record[[column, f"{column}_low", f"{column}_high"]]
        cells[label, model] = format_mean_interval(change, low, high, signed=True)
        records.append((label, model, change, low, high))
    suffix = "with the others held fixed" if kind == "adjusted" else "alone"
    caption = f"{tables.METRIC_LABELS.get(measure, measure)}: change with each condition, {suffix}"
    frame = pd.DataFrame(records, columns=["condition", "model", "change", "low", "high"])
    return _pivot_cells(caption, "Condition", cells, frame)


def _pivot_cells(
    caption: str, corner: str, cells: Mapping[Any, str], frame: pd.DataFrame
) -> TableBlock:
    row_keys, columns = dict.fromkeys(k[:-1] for k in cells), dict.fromkeys(k[-1] for k in cells)
    rows = [
        [", ".join(map(str, key)), *(cells.get((*key, column), "–") for column in columns)]
        for key in row_keys
    ]
    header = [corner, *(HEADINGS.get(str(c), str(c)) for c in columns)]
    return TableBlock(caption, header, rows, frame=frame)


def _build_design(trials: TrialResults) -> SectionContent:
    frame = tables.derive_conditions(trials.to_frame().drop_duplicates("trial"))
    settings = trials.settings
    cards, facts = [], [("Seed", str(settings["seed"]))]
    for name, label in _PARAMETERS.items():
        values, heading = frame[name].dropna(), capitalize_first(label)
        if values.max() - values.min() > 1e-6:
            low, median, high = (format_number(q, 2) for q in values.quantile([0, 0.5, 1]))
            text = f"From {low} to {high}, with a median of {median}."
            plot = partial(draw_histograms, {"Trials": values.to_numpy(float)}, heading)
            cards.append(Card(heading, [text], [Chart(f"{heading}, over the trials", plot)]))
        else:
            facts.append((heading, format_number(round(values.mean(), 6))))
    max_error = trials.to_frame()["sampling_error"].max()
    facts += [
        ("Explained rows in a trial", f"{settings['explained_rows']:,}, all held out"),
        ("Reference rows", f"{settings['reference_rows']:,}, shared by the truth and the models"),
        ("Largest sampling error", format_fixed_point(max_error, 3)),
    ]
    method = [
        "Each trial draws a rule for the log-odds of default, makes rows by it, and fits each "
        "model on three quarters of them. The truth is the rule's own Shapley values, which share "
        "out among the features how far a row lies from the average of some reference rows. A "
        "model that adds up in probability, as a forest does, is compared with those of the true "
        "probability."
    ]
    used = [*settings["models"], *settings["explainers"]]
    facts[:0] = [(name, text) for name, text in _METHOD_DESCRIPTIONS.items() if name in used]
    return SectionContent("What were the trials like?", method, cards, facts)
