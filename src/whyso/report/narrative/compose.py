"""The narrative of a model, or of one prediction, as plain text or Markdown."""

from __future__ import annotations

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

from whyso.data.table import Table
from whyso.decisions.decision import create_optional_decision
from whyso.decisions.policy import DeclineRule
from whyso.report.cases import Case, SelectedRow, explain_case
from whyso.report.data import (
    PageOptions,
    ReportData,
    compute_base_data,
    compute_model_data,
)
from whyso.report.fair_lending import resolve_protected
from whyso.report.narrative import cases, effects, fair_lending, quality, structure, summary, trust
from whyso.report.source import ReportSource
from whyso.results.selection import resolve_row_indices
from whyso.text.format import format_percent, replace_control_characters
from whyso.text.prose import join_sentences

_TRUST_HEADING = "How far to trust this"
# What can open Markdown anywhere in a line, and what can do so only at its start.
_INLINE_MARKUP = re.compile(r"[\\`*_\[\]<>|~$&#{}]|:(?=//)|(?<=www)\.|@")
_BLOCK_MARKUP = re.compile(r"^(\d*)([-+=.)])")


class Passage(NamedTuple):
    heading: str
    paragraphs: Sequence[str]
    items: Sequence[str] = ()  # a numbered list
    closing: str = ""


def compose_narrative(
    source: ReportSource,
    row: Table | int | None,
    markdown: bool,
    rule: DeclineRule,
    protected: Any = None,
) -> str:
    """Return the text of `Explainer.narrative`."""
    decision = create_optional_decision(source.context, rule)
    reference = source.context.reference
    if row is None:
        options = PageOptions(protected=resolve_protected(source.context, protected))
        return _render_passages(
            _describe_model(compute_model_data(source, decision, options)), markdown
        )
    if protected is not None:
        raise ValueError(
            "`protected` compares groups of rows, and `row` asks for one. Drop either."
        )
    if isinstance(row, Integral | int):
        row = reference.take(resolve_row_indices(int(row), reference.index))
    if len(row) != 1:
        raise ValueError(f"`row` holds {len(row):,} rows, and a narrative tells of one. Pass one.")
    data = compute_base_data(source.for_cases, decision)
    case = explain_case(source.for_cases, SelectedRow("This prediction", row), decision)
    return _render_passages(_describe_case(data, case), markdown)


def _describe_model(data: ReportData) -> list[Passage]:
    features = [
        join_sentences(
            f"{feature.label} ({format_percent(feature.share)}).",
            *effects.describe_feature(data, feature),
            *trust.list_feature_caveats(data, feature),
        )
        for feature in data.main_features
    ]
    introduction = [effects.INTRODUCTION, effects.describe_sample(data)] if features else []
    verdict = f"{trust.describe_headline(data)}. {trust.describe_tally(data)}"
    return [
        Passage(
            "In brief",
            [
                *summary.summarize_model(data),
                summary.describe_declines(data),
                fair_lending.summarize_attributes(data),
            ],
        ),
        Passage("How well it predicts", quality.describe_quality(data)),
        Passage("Challengers", quality.describe_challengers(data)),
        Passage("Fair lending", fair_lending.describe_attributes(data)),
        Passage("What drives it", introduction, features),
        Passage("Which features act together", [structure.describe_interactions(data)]),
        Passage("Which segments differ", [structure.describe_contrast(data)]),
        Passage(_TRUST_HEADING, [verdict], trust.list_concerns(data), trust.CAUSALITY_CAVEAT),
    ]


def _describe_case(data: ReportData, case: Case) -> list[Passage]:
    sentences = cases.describe_prediction(data, case), cases.describe_contributions(data, case)
    caveats = join_sentences(*cases.list_caveats(data, case), trust.CAUSALITY_CAVEAT)
    return [
        Passage(case.heading, [join_sentences(*sentences)]),
        Passage("The decision", [cases.describe_decision(data, case)], cases.list_reasons(case)),
        Passage(_TRUST_HEADING, [caveats]),
    ]


def _render_passages(passages: Sequence[Passage], markdown: bool) -> str:
    """Return the text, without empty paragraphs or empty passages."""
    escape, blocks = _escape_markdown if markdown else replace_control_characters, []
    for heading, paragraphs, items, closing in passages:
        numbered = "\n".join(f"{number}. {escape(item)}" for number, item in enumerate(items, 1))
        if body := list(filter(None, [*map(escape, paragraphs), numbered, escape(closing)])):
            blocks += [f"## {heading}" if markdown else f"{heading}\n{'-' * len(heading)}", *body]
    return "\n\n".join(blocks) + "\n"


def _escape_markdown(text: str) -> str:
    text = _INLINE_MARKUP.sub(r"\\\g<0>", replace_control_characters(text).strip())
    return _BLOCK_MARKUP.sub(r"\1\\\2", text)
