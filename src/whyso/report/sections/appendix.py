"""The technical appendix."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from whyso.report.data import MAX_SWARMS, ReportData, RowCounts
from whyso.report.narrative import structure
from whyso.report.page import Card, Chart, SectionContent
from whyso.report.provenance import Provenance
from whyso.report.sections.model_record import build_hyperparameter_tables, iter_record_facts
from whyso.report.workbook import Sheet
from whyso.text.format import format_count, format_number, format_percent, join_words
from whyso.text.prose import format_name

_MAX_BARS = 15
_BACKENDS = {
    "trees": "read as trees",
    "linear": "read as a linear model",
    "additive": "read as a sum of lookup tables",
    "composite": "read as a weighted sum of its members",
    "black box": "explained as a black box",
}
_METHODS = {
    "Drivers": "Mean absolute interventional Shapley values on the score scale, as shares.",
    "Effects": "Partial dependence within the middle 98% of each number, and the common levels of "
    "each category. A number that the audit finds tied to others gets accumulated local effects.",
    "Outcomes": "By level, or in about ten intervals of a number. A gap is named if it is "
    "material by the audit’s limits for the level, and significant over all the groups tested.",
    "Segments": "A decision tree of at most five leaves, fitted to the rows’ Shapley values.",
    "Cases": "Interventional Shapley values of the prediction itself. The high and low cases are "
    "at the 95th and 5th percentiles.",
    "Intervals": "From each metric’s influence function on the rows judged; a model and its "
    "challengers are compared on the same rows. They do not cover refitting.",
}


def build_appendix(data: ReportData) -> SectionContent | None:
    if (provenance := data.provenance) is None:
        return None
    facts = [
        ("Date of this report", f"{provenance.date} (UTC)"),
        *_iter_model_facts(data, provenance),
        *_iter_row_facts(data.rows),
        ("Exactness", _describe_exactness(provenance, data.rows)),
        *_METHODS.items(),
        ("Seed", str(provenance.seed)),
        ("Versions", ", ".join(map(" ".join, provenance.versions.items()))),
        ("Data (SHA-256)", provenance.data_sha256),
    ]
    if provenance.holdout_sha256:
        facts.append(("Holdout (SHA-256)", provenance.holdout_sha256))
    cards = list(_iter_cards(data)) if data.features else []
    tables, sheets = build_hyperparameter_tables(provenance.model_record), _build_sheets(data)
    content = SectionContent("Technical appendix", (), cards, facts, tables, sheets=sheets)
    return content._replace(facts_caption="The model, the data and the methods")


def _build_sheets(data: ReportData) -> list[Sheet]:
    if data.importance is None or data.audit.find_failures("values"):
        return []
    totals = data.importance.sum_outputs()
    rows = [(feature.label, feature.share, totals[feature.index]) for feature in data.features]
    frame = pd.DataFrame(rows, columns=["Feature", "Share", "Mean absolute Shapley value"])
    return [Sheet("Importance", "The most important features, on the score scale", frame)]


def _iter_model_facts(data: ReportData, provenance: Provenance) -> Iterator[tuple[str, str]]:
    formatter, outputs = data.formatter, data.formatter.outputs
    reason = f", because {provenance.fallback_reason}" if provenance.fallback_reason else ""
    name, final = provenance.model, provenance.model_record.parts[0]
    name += f" around {final.type}" if final.hyperparameters and final.type != name else ""
    yield "Model", f"{name}, {_BACKENDS[provenance.backend]}{reason}."
    yield from iter_record_facts(provenance.model_record)
    count = data.feature_count - data.contributing_count
    verb = "is" if count == 1 else "are"
    unused = f", of which {count:,} contributed nothing and {verb} not named here" if count else ""
    yield "Features", f"{data.feature_count:,}{unused}."
    if provenance.is_classifier and len(outputs) == 1:
        name = format_name(outputs.names[0])
        is_renamed = formatter.names[0].strip("“”") != name
        yield "Class explained", name + f", called {formatter.names[0]} here" * is_renamed + "."
    if names := join_words(provenance.offset_columns):
        use = "Effects and cases are per unit; performance and decisions use each row’s own value."
        use = use if provenance.is_per_unit else "Each row’s score includes it."
        yield "Exposure" if provenance.is_exposure else "Offset", f"{names}. {use}"
    yield "Score unit", outputs.format_unit("score")
    if provenance.base_scores:
        scores = enumerate(provenance.base_scores)
        texts = [format_number(score, 4) + formatter.format_suffix(k, "for") for k, score in scores]
        yield "Baseline score", join_words(texts)


def _iter_row_facts(rows: RowCounts) -> Iterator[tuple[str, str]]:
    total = rows.reference
    yield "Reference", f"{format_count(total, 'row')}{', weighted' * rows.is_weighted}."
    explained = f"All {rows.explained:,}{' that have any weight' * (rows.explained < total)}"
    if rows.is_sampled:
        explained = f"{rows.explained:,} of {total:,}, drawn at random"
        explained += " by weight" if rows.is_weighted else ""
    yield "Rows explained", f"{explained}. The cap is {rows.max_explained:,}."
    sample = f"{rows.effects:,} of {total:,}, drawn at random, for effects and what-if responses."
    yield "Rows for effects", sample if rows.effects < total else f"All {total:,}."


def _describe_exactness(provenance: Provenance, rows: RowCounts) -> str:
    text = "Each row’s values are exact on the score scale."
    if not provenance.is_exact:
        text = (
            "Each row’s values are sampled. Their standard error is "
            f"{format_percent(provenance.relative_error)} of their size (root mean square)."
        )
    if (stderr := provenance.max_importance_stderr) is None:
        return text
    scope = ", the choice of rows included" if rows.is_sampled else ""
    return f"{text} Importances have standard errors of at most {format_number(stderr, 2)}{scope}."


def _iter_cards(data: ReportData) -> Iterator[Card]:
    if data.importance is not None:
        count = min(len(data.features), _MAX_BARS)
        text = "A bar shows how far a feature moves a row’s score on average, whether up or down."
        features = f"{format_count(count, 'feature')}, led by {data.features[0].label}"
        alt = f"Bar chart of the importance of {features}."
        yield Card("Importance", [text], [Chart(alt, partial(data.importance.plot, top=count))])
    if (shapley := data.beeswarm) is not None:
        magnitudes = shapley.compute_mean_magnitudes()
        count = int(np.clip(np.sum(magnitudes > 1e-9 * magnitudes.max()), 1, MAX_SWARMS))
        text = (
            "Each point is one row’s contribution from one feature. A swarm is thicker where more "
            "rows lie, and numbers are coloured by their rank."
        )
        features = f"{format_count(count, 'feature')} to {shapley.unit}"
        plot = partial(shapley.plot, kind="beeswarm", top=count)
        chart = Chart(f"Beeswarm plot of the contributions of {features}.", plot)
        yield Card("The spread of contributions", [text], [chart])
    strength = data.structure.interactions if data.structure else None
    if strength is not None and strength.total >= structure.MAX_ADDITIVE_H2:
        text, rows = structure.describe_interactions(data), format_count(strength.rows, "row")
        method = f"The measure is Friedman’s H² on the score scale, from {rows}."
        alt = f"Bar chart of the size of the interaction in each pair of the main features. {text}"
        plot = partial(strength.plot, kind="pairs", top=6)
        yield Card("Interactions", [text, method], [Chart(alt, plot)])
