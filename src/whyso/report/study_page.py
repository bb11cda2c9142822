"""A subsample study as one HTML page, with the verdict first."""

from __future__ import annotations

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Literal

import pandas as pd

from whyso.data.preparation_notes import redact_note
from whyso.plots.changes import HOLLOW_MARKER_FRACTION
from whyso.report.page import Card, Chart, SectionContent, TableBlock, write_page
from whyso.stats.agreement import TIE_RTOL
from whyso.stats.ranking import rank_descending
from whyso.studies.subsample import curves, verdict
from whyso.studies.subsample.compute import StudyResult
from whyso.text.format import format_count, format_percent, join_words
from whyso.text.prose import capitalize_first, format_metric

_By = Literal["column", "level"]
_LEVELS_NOTE = "Here each level of a category is ranked on its own, among the numeric columns."


def write_study(study: StudyResult, path: str | PathLike[str], title: str | None) -> Path:
    """Write the page, and return its path."""
    conclusions = SectionContent("Verdict", facts=list(study.answers.items()))
    sections = [conclusions, _build_performance(study), _build_ranks(study, "column")]
    if study.importance["level"].notna().any():
        sections.append(_build_ranks(study, "level"))
    if not study.responses.empty:
        sections.append(_build_responses(study))
    sections.append(_build_method(study))
    title = title or f"Does the explanation of the {study.unit} hold up?"
    return write_page(path, "Subsample study", title, sections)


def _build_performance(study: StudyResult) -> SectionContent:
    rows, records, (heading, names) = [], [], verdict.format_model_names(study)
    for model, fits in study.performance.groupby("model", sort=False):
        full = fits.iloc[0]
        sizes, parts = (fits["value"][fits["kind"] == kind] for kind in ("size", "part"))
        ranges = (full["low"], full["high"]), (parts.min(), parts.max())
        texts = [" to ".join(map(format_metric, ends)) for ends in ranges]
        smallest = format_metric(sizes.iloc[0]) if len(sizes) else "–"
        rows.append([names[model], format_metric(full["value"]), *texts, smallest])
        records.append(
            [names[model], full["value"], *ranges[0], *ranges[1], next(iter(sizes), None)]
        )
    caption = f"{capitalize_first(heading)} on {full['held_out_rows']:,} rows that no fit saw"
    header = ["Model", "Whole sample", "95% interval", "Subsamples", "Smallest size"]
    bounds = "95% interval, low", "95% interval, high", "Subsamples, low", "Subsamples, high"
    frame = pd.DataFrame(records, columns=[*header[:2], *bounds, header[-1]])
    return SectionContent("Performance", tables=[TableBlock(caption, header, rows, frame=frame)])


def _build_ranks(study: StudyResult, by: _By) -> SectionContent:
    introduction = (
        "A line follows one of the whole sample’s leaders as the model is fitted on more rows, and "
        "then on each subsample. Flat lines mean a stable ranking, though lines also cross where "
        "two features nearly tie."
    )
    if by == "level":
        introduction = _LEVELS_NOTE
    pairs = study.model_agreement[study.model_agreement["by"] == by]
    rows = [
        [
            f"{pair.model} and {pair.other}",
            format_percent(pair.top_overlap),
            format_percent(pair.rank_agreement),
            format_metric(pair.rank_correlation),
        ]
        for pair in pairs.itertuples()
    ]
    header = ["Models", f"Top {study.top} shared", "In the same place", "Rank correlation"]
    frame = pairs[["model", "other", "top_overlap", "rank_agreement", "rank_correlation"]]
    frame = frame.set_axis(["Model", "Other model", *header[1:]], axis=1)
    return SectionContent(
        f"Ranks by {by}",
        [introduction],
        [_build_rank_card(study, model, by) for model in study.models],
        tables=[TableBlock("Agreement between models", header, rows, frame=frame)] if rows else [],
    )


def _build_rank_card(study: StudyResult, model: str, by: _By) -> Card:
    def select_rows(table: pd.DataFrame) -> pd.DataFrame:
        return table[(table["model"] == model) & (table["by"] == by)]

    top_terms, settled = study.get_top_terms(model, by), select_rows(study.settling).iloc[0]
    agreement = select_rows(study.sample_agreement)
    parts = agreement[agreement["kind"] == "part"]
    summary = (
        f"In order: {join_words(top_terms, study.top)}." if top_terms else "No feature contributes."
    )
    full_count = len(study.positions["whole"])
    top, order = (
        f"from {count:,} rows" if count < full_count else "at no smaller size"
        for count in settled[["same_top_from", "same_order_from"]]
    )
    stability = (
        f"{(parts['top_overlap'] == 1).sum()} of {format_count(len(parts), 'subsample')} have the "
        "same leaders, near-ties aside."
    )
    if len(agreement) > len(parts):
        stability += f" The same ones lead {top}, and in the same order {order}."
    alt = f"Ranks by {by} in {model}, by sample. {summary}"
    return Card(model, [summary, stability], [Chart(alt, partial(study.plot, model=model, by=by))])


def _build_responses(study: StudyResult) -> SectionContent:
    rows, records = [], []
    for term, responses in study.responses.groupby("term", sort=False):
        ranges = [
            verdict.format_response_change(study, row.swing) + ("" if row.moves else ", flat")
            for row in responses.itertuples()
        ]
        unit = study.units[responses["output"].iloc[0]] if len(study.units) > 1 else None
        label = f"{term}, on the {unit}" if unit else str(term)
        rows.append([label, *ranges, *_format_agreement(study, term)])
        records.append([label, *responses["swing"], *rows[-1][-2:]])
    header = ["Term", *study.models, "Between models", "Between subsamples"]
    caption = "The swing of every curve, from lowest to highest point"
    introduction = (
        "Each curve is the mean prediction as one number is scaled or shifted in every row, or as "
        "one level is given to more rows. The other columns stay as they are."
    )
    return SectionContent(
        "Response curves",
        [introduction],
        [_build_response_card(study, term) for term in study.featured],
        tables=[TableBlock(caption, header, rows, frame=pd.DataFrame(records, columns=header))],
    )


def _format_agreement(study: StudyResult, term: str) -> tuple[str, str]:
    """Return how the term's curves agree between models, and between subsamples."""
    agreement = study.curve_agreement[study.curve_agreement["term"] == term]
    models, samples = (agreement[agreement["between"] == kind] for kind in ("models", "samples"))
    disagreeing = samples[samples["status"] != curves.AGREE].groupby("status")["model"]
    within = "; ".join(f"{status} for {join_words(list(names))}" for status, names in disagreeing)
    return next(iter(models["status"]), "–"), within or curves.AGREE


def _build_response_card(study: StudyResult, term: str) -> Card:
    responses = study.responses[study.responses["term"] == term]
    ranges = [
        f"{verdict.format_response_change(study, row.swing)} in {row.model}"
        for row in responses.itertuples()
    ]
    summary = f"It moves the mean by {join_words(ranges, len(ranges))}."
    if len(flat := responses[~responses["moves"]]):
        models = [f"{r.model} ({r.cause})" if r.cause else r.model for r in flat.itertuples()]
        summary += f" That is flat for {join_words(models)}."
    between, within = _format_agreement(study, term)
    agreement = f"The subsamples’ curves {within}."
    if len(study.models) > 1:
        agreement = f"The models’ curves {between}. {agreement}"
    reversals = study.reversals[study.reversals["term"] == term]
    reversals = reversals[reversals["sample"] == "whole"]
    largest = reversals.iloc[rank_descending(reversals["change"].abs())[:1]]
    remarks = [verdict.describe_reversal(study, reversal) for _, reversal in largest.iterrows()]

    points = study.get_curve_points(term)
    if points["outside"].max() > HOLLOW_MARKER_FRACTION:
        fraction = format_percent(points["outside"].max())
        remarks.append(f"Up to {fraction} of rows leave the observed range.")
    if points["by"].iloc[0] == "level" and points["switched"].nunique() < points["step"].nunique():
        remarks.append("The curve levels off once every row has this level.")
    paragraphs = [summary, agreement, " ".join(remarks)]
    alt = f"Response to {term}, by model and subsample. {summary}"
    return Card(term, paragraphs, [Chart(alt, partial(study.plot, term=term))])


def _build_method(study: StudyResult) -> SectionContent:
    tolerance = f"{curves.MATERIAL_CHANGE:g} standard deviations"
    unit_note = " Points are percentage points." if study.is_probability else ""
    facts = {
        "Rows": " ".join(map(redact_note, study.notes)),
        "Ranks": f"By mean absolute Shapley value. Two that differ by under {TIE_RTOL:.0%} of the "
        "largest, plus their sampling error, nearly tie.",
        "Steps": "A number is multiplied by 0.5 to 1.5. Where that says little, as for dates, "
        "years and numbers of both signs, this page shows shifts of up to 25 percentile points "
        "instead. A level is switched on in 0% to 100% more rows than have it.",
        "Flat": f"The curve’s swing is at most {tolerance} of the model’s predictions; for a "
        f"level, per row that is switched.{unit_note}",
        "Agree": f"Measured from their own starting points, the curves stay within {tolerance}, or "
        f"{curves.AGREEMENT_RTOL:.0%} of the largest swing.",
        "Reverse": f"The curve turns back by over {curves.MIN_REVERSAL:g} standard deviations.",
    }
    return SectionContent("Method", facts=list(facts.items()))
