"""The terms that a study ranks and perturbs: columns, and single levels of categories."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from whyso.data.arrays import Floats
from whyso.models.context import Context
from whyso.results.importance import Importance
from whyso.results.selection import find_column
from whyso.stats.ranking import rank_descending
from whyso.studies.subsample.candidates import deduplicate_names
from whyso.studies.subsample.fits import Fit
from whyso.text.format import format_value, suggest_name

IMPORTANCE_RTOL = 1e-9  # an importance below this fraction of the largest counts as 0


class Term(NamedTuple):
    feature: Hashable
    is_level: bool
    level: Hashable  # None for a column, and for the level "missing"
    label: str  # unique among the terms
    is_identifier: bool = False  # an identifier has no curve

    @property
    def importance_key(self) -> Hashable:
        return (self.feature, self.level) if self.is_level else self.feature

    @property
    def is_perturbable(self) -> bool:
        return self.level is not None if self.is_level else not self.is_identifier

    @property
    def key_columns(self) -> dict[str, Any]:
        return {"term": self.label, "feature": self.feature, "level": self.level}


TermLists = dict[str, list[Term]]  # by "column" and by "level"


def list_terms(full_fits: Sequence[Fit]) -> TermLists:
    """Return the terms of the fits on the full sample.

    The two levels of a binary category always tie, so only the last non-missing one is a term.
    """
    columns, identifiers = full_fits[0].importance["column"], full_fits[0].identifier_names
    labels = dict(zip(columns.features, deduplicate_names(list(columns.labels)), strict=True))
    keys: list[Any] = [key for fit in full_fits for key in fit.importance["level"].features]
    terms = [
        Term(key, False, None, labels[key], key in identifiers)
        if key in labels
        else Term(key[0], True, key[1], f"{labels[key[0]]} = {format_value(key[1])}")
        for key in dict.fromkeys(keys)
    ]
    numeric = {term.feature for term in terms if not term.is_level}  # levels are special values
    counts = Counter(term.feature for term in terms if term.feature not in numeric)
    last_levels = {term.feature: term.level for term in terms if term.level is not None}
    terms = [t for t in terms if counts[t.feature] != 2 or t.level == last_levels[t.feature]]
    unique_labels = deduplicate_names([term.label for term in terms])
    return {
        "column": [Term(feature, False, None, label) for feature, label in labels.items()],
        "level": [t._replace(label=label) for t, label in zip(terms, unique_labels, strict=True)],
    }


def get_term_importances(importance: Importance, terms: Sequence[Term]) -> tuple[Floats, Floats]:
    """Return each term's importance and its standard error, summed over classes.

    Both are 0 for a level that no explained row has.
    """
    index_by_key = {key: index for index, key in enumerate(importance.features)}
    indices = [index_by_key.get(term.importance_key, -1) for term in terms]
    stderr = np.zeros(len(importance)) if importance.stderr is None else importance.stderr
    stderr = stderr.reshape(len(importance), -1).sum(axis=1)
    return np.append(importance.sum_outputs(), 0.0)[indices], np.append(stderr, 0.0)[indices]


def rank_terms(importance: Importance, terms: Sequence[Term]) -> list[Term]:
    """Return the terms with nonzero importance, in descending order of importance."""
    values = get_term_importances(importance, terms)[0]
    return [terms[j] for j in rank_descending(values) if values[j] > IMPORTANCE_RTOL * values.max()]


def select_top_terms(full_fits: Sequence[Fit], terms: TermLists, top: int) -> list[Term]:
    """Return each model's `top` terms by level, and the highest term of its `top` columns.

    They are perturbable, and ordered by their best rank in any model.
    """
    best_ranks: dict[Term, int] = {}
    for fit in full_fits:
        ranked = rank_terms(fit.importance["level"], terms["level"])
        levels = [term for term in ranked if term.is_perturbable]
        highest = {term.feature: term for term in reversed(levels)}
        columns = rank_terms(fit.importance["column"], terms["column"])[:top]
        for ranking in levels[:top], [highest[c.feature] for c in columns if c.feature in highest]:
            for rank, term in enumerate(ranking):
                best_ranks[term] = min(rank, best_ranks.get(term, rank))
    return sorted(best_ranks, key=best_ranks.__getitem__)


def resolve_requested_terms(
    context: Context, fit: Fit, terms: list[Term], features: Iterable[Any]
) -> list[Term]:
    """Return a term for each column or pair (column, level) in `features`.

    A categorical column alone stands for its most important level.
    """
    requested = []
    for feature in features:
        is_pair = isinstance(feature, tuple) and feature not in context.reference.names
        column_index = find_column(context, feature[0] if is_pair else feature)
        column = context.reference.get_column(column_index)
        matches = [term for term in terms if term.feature == column.name and term.is_perturbable]
        if column.name in fit.identifier_names:
            if not is_pair:
                raise ValueError(
                    f"`features` names {column.name!r}, which looks like an identifier, so it has "
                    "no curve. Drop it from `features`, or pass a pair (column, level)."
                )
        elif column.missing_mask.all() or not matches:
            raise ValueError(f"`features` names {column.name!r}, which has no values to change.")
        if not is_pair:
            matches = [t for t in matches if not t.is_level] or matches  # not its special values
            requested.append((rank_terms(fit.importance["level"], matches) or matches)[0])
            continue
        levels = [column.levels[k] for k in np.unique(column.values) if column.levels and k >= 0]
        if len(feature) != 2 or feature[1] not in levels:
            advice = suggest_name(feature[-1], levels) if levels else "Name the column alone."
            raise ValueError(f"`features` has {feature!r}, a level of no reference row. {advice}")
        label = f"{context.features.labels[column_index]} = {format_value(feature[1])}"
        unranked = Term(column.name, True, feature[1], label)
        requested.append(next((term for term in matches if term.level == feature[1]), unranked))
    return requested
