"""A study's verdict: answers to fixed questions, rendered from its tables."""

from __future__ import annotations

from itertools import chain

import pandas as pd

from whyso.evaluation.metrics.task_metrics import SKILL_METRICS
from whyso.stats.agreement import find_top_features
from whyso.stats.ranking import rank_descending
from whyso.studies.subsample.curves import AGREE, DIFFER_IN_SHAPE, DIFFER_IN_SIZE
from whyso.studies.subsample.data import StudyData
from whyso.text.format import (
    format_count,
    format_number,
    format_probability_change,
    format_step,
    join_words,
)

MAX_DETAILED_TERMS = 4
_NO_CURVES = "There are no curves, since no feature contributes to any model."


def summarize_study(study: StudyData) -> dict[str, str]:
    """Return the answer to each question of the verdict."""
    curve_questions = {
        "Do important features move predictions?": _describe_responses,
        "Do curves agree between models?": _describe_curves_between_models,
        "Do curves agree between subsamples?": _describe_curves_between_samples,
        "Where do curves reverse?": _describe_reversals,
    }
    summary = {
        "Do the models predict?": _describe_performance(study),
        "What matters most?": _describe_top_terms(study),
        "Do ranks agree between subsamples?": _describe_sample_agreement(study),
        "How many rows until ranks settle?": _describe_settling(study),
    }
    for question, describe in curve_questions.items():
        summary[question] = _NO_CURVES if study.responses.empty else describe(study)
    return summary


def format_response_change(study: StudyData, change: float) -> str:
    """Return the magnitude of a change in the mean prediction, in the study's unit."""
    if study.is_probability:
        return format_probability_change(change, brief=True)
    return format_number(abs(change))


def format_model_names(study: StudyData) -> tuple[str, dict[str, str]]:
    """Return the metrics' heading, and each model's name with its metric if those differ."""
    labels = dict(zip(study.performance["model"], study.performance["measure"], strict=True))
    if len(set(labels.values())) == 1:
        return next(iter(labels.values())), {model: model for model in labels}
    return "performance", {model: f"{model} ({label})" for model, label in labels.items()}


def _list_models(models: list[str], study: StudyData) -> str:
    return "every model" if len(models) == len(study.models) > 1 else join_words(models)


def _grade_fraction(fraction: float) -> str:
    """Return the opening of an answer that holds in `fraction` of the cases."""
    if fraction in (0, 1):
        return "Yes." if fraction else "No."
    return "Mostly." if fraction > 0.5 else "Often not."


def _describe_performance(study: StudyData) -> str:
    full_fits = study.performance[study.performance["kind"] == "whole"]
    clauses, weak_models = [], []
    for metric, fits in full_fits.groupby("measure", sort=False):
        baseline = SKILL_METRICS[metric].chance_level
        values = [f"{format_number(round(f.value, 3))} for {f.model}" for f in fits.itertuples()]
        clauses.append(f"{metric} is {', '.join(values)}; {baseline:g} is chance and 1 is perfect.")
        weak_models += list(fits["model"][~(fits["low"] > baseline)])
    text = f"On {full_fits['held_out_rows'].iloc[0]:,} held-out rows, {' The '.join(clauses)}"
    if not weak_models:
        return f"Yes. {text}"
    return (
        f"{'No' if len(weak_models) == len(full_fits) else 'Not all'}. {text} For "
        f"{_list_models(weak_models, study)} that is not clearly above chance, so the ranks and "
        "curves may describe noise."
    )


def _describe_top_terms(study: StudyData) -> str:
    by_column, by_level = (_list_first_terms(study, by) for by in ("column", "level"))
    text = f"The most important column is {by_column}."
    if by_level != by_column:
        text += f" With categories split into levels, it is {by_level}."
    pairs = study.model_agreement[study.model_agreement["by"] == "column"]
    if pairs.empty:
        return text
    if disputed := _list_displaced_terms(pairs):
        return f"{text} The models disagree on whether the top {study.top} includes {disputed}."
    if (pairs["top_overlap"] < 1).any():
        return f"{text} The models differ at the edge of the top {study.top} columns."
    return f"{text} The models share their top {study.top} columns, near-ties aside."


def _list_first_terms(study: StudyData, by: str) -> str:
    """Return each first-ranked term with its near-ties, and the models that rank it first."""
    models_by_term: dict[str, list[str]] = {}
    for model in study.models:
        rows = study.get_importance(model, by)
        rows, label = rows[rows["kind"] == "whole"], "none"
        if rows["importance"].any():
            first, *tied = rows["term"][find_top_features(rows["importance"].to_numpy(), 1)[1]]
            label = f"{first} (nearly tied with {join_words(tied)})" if tied else first
        models_by_term.setdefault(label, []).append(model)
    return "; ".join(f"{t} for {_list_models(names, study)}" for t, names in models_by_term.items())


def _list_displaced_terms(agreement: pd.DataFrame) -> str:
    displaced = chain.from_iterable(agreement["displaced"])
    return join_words(list(dict.fromkeys(displaced)))


def _describe_sample_agreement(study: StudyData) -> str:
    parts = study.sample_agreement[study.sample_agreement["kind"] == "part"]
    sentences = []
    for by, fits in parts.groupby("by", sort=False):
        has_same_top = fits["top_overlap"] == 1
        has_same_order = has_same_top & (fits["rank_agreement"] == 1)
        sentences.append(
            f"By {by}, {has_same_top.sum()} of {len(fits)} subsample fits have their whole "
            f"sample’s top {study.top}, and {has_same_order.sum()} have its order too."
        )
        if displaced_terms := _list_displaced_terms(fits):
            sentences.append(f"Clearly in or out, by subsample: {displaced_terms}.")
    if (parts["top_overlap"] < 1).any():
        opening = "Partly." if parts["top_overlap"].mean() > 0.5 else "No."
    else:
        opening = "Yes." if (parts["rank_agreement"] == 1).all() else "Yes, except in order."
    return " ".join([opening, *sentences, "Near-ties count as agreement."])


def _describe_settling(study: StudyData) -> str:
    sizes, settling = study.performance["rows"][study.performance["kind"] == "size"], study.settling
    full_size = int(study.performance["rows"].max())
    if sizes.empty:
        return "Unknown: no smaller sample was fitted."
    sentences = []
    for by, rows in settling.groupby("by", sort=False):
        clauses = [
            f"from {row.same_order_from:,} rows for {row.model}"
            if row.same_order_from < full_size
            else f"at no smaller size for {row.model}"
            for row in rows.itertuples()
        ]
        sentences.append(f"By {by}, the top {study.top} keep their order {', '.join(clauses)}.")
    sentences.append(
        f"The sizes run from {sizes.min():,} to {full_size:,} rows, with one sample of each, and "
        "near-ties may swap."
    )
    if unsettled := list(settling["model"][2 * settling["same_order_from"] > full_size].unique()):
        sentences.append(
            "A sample of over half the rows is much like the whole, so more data may still "
            f"change the order for {_list_models(unsettled, study)}."
        )
    return " ".join(sentences)


def _describe_responses(study: StudyData) -> str:
    important = study.responses[study.responses["important"]]
    if important.empty:
        return "Unknown: no important term can be perturbed."
    sentences = [
        _grade_fraction(important["moves"].mean()),
        f"A top term moves its model’s mean prediction materially in {important['moves'].sum()} "
        f"of {format_count(len(important), 'case')}.",
    ]
    flat = important[~important["moves"]]
    groups = list(flat.groupby(["term", flat["cause"].fillna("")], sort=False))
    for (term, cause), rows in groups[:MAX_DETAILED_TERMS]:
        sentences.append(
            f"For {_list_models(list(rows['model']), study)}, {term} is important but moves it by "
            "at most "
            f"{format_response_change(study, rows['swing'].max())}{f' ({cause})' if cause else ''}."
        )
    if other_terms := list(dict.fromkeys(term for (term, _), _ in groups[MAX_DETAILED_TERMS:])):
        sentences.append(f"Also flat in some model: {join_words(other_terms)}.")
    return " ".join(sentences)


def _describe_curves_between_models(study: StudyData) -> str:
    rows = study.curve_agreement[study.curve_agreement["between"] == "models"]
    if rows.empty:
        return "There is only one model."
    return _describe_curve_agreement(rows, rows["term"], "terms")


def _describe_curves_between_samples(study: StudyData) -> str:
    rows = study.curve_agreement[study.curve_agreement["between"] == "samples"]
    return _describe_curve_agreement(rows, _label_curves(rows), "pairs of a term and a model")


def _label_curves(table: pd.DataFrame) -> pd.Series:
    return table["term"] + " in " + table["model"]


def _describe_curve_agreement(table: pd.DataFrame, labels: pd.Series, noun: str) -> str:
    agrees, order = table["status"] == AGREE, rank_descending(table["gap"])
    text = f"{_grade_fraction(agrees.mean())} They agree for {agrees.sum()} of {len(table)} {noun}."
    for status in DIFFER_IN_SHAPE, DIFFER_IN_SIZE:
        if differing := [labels.iloc[j] for j in order if table["status"].iloc[j] == status]:
            text += f" They {status} for {join_words(differing)}."
    return text


def _describe_reversals(study: StudyData) -> str:
    if study.reversals.empty:
        return "Nowhere: every curve keeps one direction, or is flat."
    labels, is_full_sample = _label_curves(study.reversals), study.reversals["sample"] == "whole"
    largest = study.reversals[is_full_sample]
    largest = largest.iloc[rank_descending(largest["change"].abs())]
    largest = largest.drop_duplicates(["model", "term"])
    detailed = largest[:MAX_DETAILED_TERMS]
    sentences = [describe_reversal(study, row) for _, row in detailed.iterrows()]
    if smaller := list(_label_curves(largest[MAX_DETAILED_TERMS:])):
        sentences.append(f"Smaller: {join_words(smaller)}.")
    if only_in_parts := list(labels[~labels.isin(labels[is_full_sample])].unique()):
        sentences.append(f"Only in subsamples, which suggests noise: {join_words(only_in_parts)}.")
    return " ".join(sentences)


def describe_reversal(study: StudyData, row: pd.Series) -> str:
    """Return a sentence on one `row` of `study.reversals`."""
    table = study.reversals
    similar = table[
        (table["model"] == row["model"])
        & (table["term"] == row["term"])
        & (table["sample"] != "whole")
        & (table["change"] * row["change"] > 0)
    ]
    start, end = (format_step(row["by"], row[name]) for name in ("at", "until"))
    unit = " percentile points" if row["by"] == "quantile" else ""
    return (
        f"In {row['model']}, the response to {row['term']} turns at {start}{unit} and "
        f"{'rises' if row['change'] > 0 else 'falls'} by "
        f"{format_response_change(study, row['change'])} up to {end}, with such a turn in "
        f"{format_count(similar['sample'].nunique(), 'subsample')}."
    )
