"""The appendix's facts and table on the identity and the settings of the model."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from whyso.report.model_record import Hyperparameter, ModelPart, ModelRecord
from whyso.report.page import TableBlock
from whyso.text.format import join_words

_MAX_PARTS = 20
_MAX_LISTED = 200  # of the columns in a constraint
_HASH_SCOPE = (
    "It covers the fitted values, any preprocessing, the input names, the link and the classes, "
    "and not the libraries’ code. Compare hashes from the same versions."
)
_INTERACTION_RULES = {"pairwise": "Only pairs of columns.", "no_interactions": "No interactions."}
_NOT_RECORDED = "The final estimator records none."


def iter_record_facts(record: ModelRecord) -> Iterator[tuple[str, str]]:
    """Yield the hash, the constraints and any training date, each as a term and its value."""
    if record.sha256 is None:
        yield "Model hash", f"None, because {record.no_hash_reason}."
    else:
        yield "Model hash", f"{record.sha256} (SHA-256). {_HASH_SCOPE}"
    if record.training_date:
        yield "Trained", f"{record.training_date} (UTC), as the model records."
    if record.monotone_constraints is None:
        yield "Constraints", _NOT_RECORDED
        return
    sentences = [
        f"{verb} in {_join_labels(labels)}."
        for direction, verb in (("up", "Increasing"), ("down", "Decreasing"))
        if (
            labels := [
                _format_input(c.columns)
                for c in record.monotone_constraints
                if c.direction == direction
            ]
        )
    ]
    if sentences and record.has_preprocessing:
        sentences.append("That holds after preprocessing, which may reverse or reorder values.")
    yield "Monotone constraints", " ".join(sentences) or "None."
    groups = record.interaction_constraints
    if isinstance(groups, str):
        yield "Interaction constraints", _INTERACTION_RULES.get(groups, groups)
    else:
        listed = "; ".join(map(_join_labels, groups or ()))
        yield (
            "Interaction constraints",
            f"Groups that may interact: {listed}." if listed else "None.",
        )


def _format_input(columns: list[str]) -> str:
    return columns[0] if len(columns) == 1 else f"a derived input (from {_join_labels(columns)})"


def _join_labels(labels: list[str]) -> str:
    return join_words(labels, _MAX_LISTED)


def build_hyperparameter_tables(record: ModelRecord) -> list[TableBlock]:
    """Return a table with a row for each part of the model; none if no part has any setting."""
    parts = [part for part in record.parts if part.hyperparameters]
    rows = list(dict.fromkeys(map(_format_part, parts)))
    if len(rows) > _MAX_PARTS:
        rows[_MAX_PARTS:] = [(f"{len(rows) - _MAX_PARTS:,} more", "See the JSON report.", "")]
    frame = pd.DataFrame(
        [
            (
                part.type,
                p.name,
                p.value if isinstance(p.value, int | float) else str(p.value),
                p.is_default,
            )
            for part in parts
            for p in part.hyperparameters
        ],
        columns=["Part", "Hyperparameter", "Value", "Is the default"],
    )
    is_unknown = any(p.is_default is None for part in parts for p in part.hyperparameters)
    header = [
        "Part",
        "Recorded" if is_unknown else "Changed from the default",
        "Left at the default",
    ]
    return [TableBlock("Hyperparameters", header, rows, frame=frame)] if rows else []


def _format_part(part: ModelPart) -> tuple[str, str, str]:
    def format_parameters(parameters: list[Hyperparameter]) -> str:
        return ", ".join(f"{parameter.name}={parameter.value}" for parameter in parameters) or "–"

    changed = [parameter for parameter in part.hyperparameters if not parameter.is_default]
    return (
        part.type,
        format_parameters(changed),
        format_parameters(part.hyperparameters[len(changed) :]),
    )
