"""Notes on how a table was prepared: with column names, or redacted for a shared page.

Notes are plain strings that users join, store and pass back to `report`, so `redact_note` works
from their text. Each sentence here that names columns has a pattern beside it.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, TypeAlias, get_args

from whyso.data.identifiers.entities import Entities
from whyso.text.format import join_words

Reason: TypeAlias = Literal["like an identifier", "free text", "constant", "empty"]
REASONS: tuple[Reason, ...] = get_args(Reason)
MAX_NAME_COUNT = 30

_SUBJECT = r"\b(whyso|It|The default models)"
_EXCLUDED_COLUMNS = re.compile(
    rf"{_SUBJECT} set aside .+?, (each of )?(which is (?:{'|'.join(REASONS)})\.)", re.DOTALL
)
_PARSED_DATES = re.compile(rf"{_SUBJECT} read the text in .+? as dates\.", re.DOTALL)
_ENTITIES = re.compile(r"(Rows with the same) .+? (count as one entity)", re.DOTALL)
_CONSTRAINTS = re.compile(r"(It constrained the model's output to) never .+ rises\.", re.DOTALL)
_UNCONSTRAINED_COLUMNS = re.compile(r"(It can constrain only plain numbers), and .+", re.DOTALL)
_REFIT_FAILURE = re.compile(r"(The model is not constrained): .+", re.DOTALL)


def format_excluded_columns(names: Sequence[Hashable], reason: Reason) -> str:
    """Return a predicate, to follow a subject such as "whyso"."""
    pronoun = "which" if len(names) == 1 else "each of which"
    return f"set aside {_format_names(names)}, {pronoun} is {reason}"


def format_parsed_dates(names: Sequence[Hashable]) -> str:
    """Return a predicate, to follow a subject such as "whyso"."""
    return f"read the text in {_format_names(names)} as dates"


def format_entities(entities: Entities, held_out_count: int) -> str:
    """Return the note on which columns link rows, and how many entities were held out."""
    keys = " or ".join(map(str, entities.key_names))
    return (
        f"Rows with the same {keys} count as one entity, such as a customer. Of {entities.count:,} "
        f"entities, {held_out_count:,} {'was' if held_out_count == 1 else 'were'} held out whole, "
        "so that no entity is both fitted and judged."
    )


def format_constraints(expect: Mapping[Hashable, str]) -> str:
    clauses = [
        f"never {'fall' if direction == 'up' else 'rise'} as {name} rises"
        for name, direction in expect.items()
    ]
    return f"It constrained the model's output to {join_words(clauses, len(clauses))}."


def format_unconstrained_columns(names: Sequence[Hashable]) -> str:
    return f"It can constrain only plain numbers, and so not {_format_names(names)}."


def format_refit_failure(error: Exception) -> str:
    return f"The model is not constrained: {error}"


def redact_note(note: str) -> str:
    """Return `note` without the column names in any sentence of this module."""

    def redact_excluded_columns(match: re.Match[str]) -> str:
        columns = "several columns, each of" if match[2] else "one column,"
        return f"{match[1]} set aside {columns} {match[3]}"

    note = _EXCLUDED_COLUMNS.sub(redact_excluded_columns, note)
    note = _PARSED_DATES.sub(r"\1 converted dates from text.", note)
    note = _CONSTRAINTS.sub(r"\1 the expected directions.", note)
    note = _UNCONSTRAINED_COLUMNS.sub(r"\1, and so not every column with an expectation.", note)
    note = _REFIT_FAILURE.sub(r"\1, since it cannot take the expected directions.", note)
    return _ENTITIES.sub(r"\1 identifier \2", note)


def _format_names(names: Sequence[Hashable]) -> str:
    return join_words([str(name) for name in names], MAX_NAME_COUNT)
