"""Whose principal reasons change, and how often each model gives each reason."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.table import Table
from whyso.decisions.reasons.contributions import get_adverse_scorer
from whyso.decisions.reasons.known import REASON_COUNT, assign_feature_codes, list_known_reasons
from whyso.validation.model_comparison.decisions import Rule
from whyso.validation.model_comparison.explanations import Explanation
from whyso.validation.model_comparison.pairing import ROLES


class RowReasons(NamedTuple):
    """One model's reasons for some rows."""

    is_declined: Bools
    features: Ints  # rows × ranks, as indices in `names`; −1 where there is no reason
    is_uncertain: Bools  # whether more sampling could change the row's reasons
    names: Sequence[Hashable]
    codes: Ints  # rows × ranks, as indices in `code_names`; −1 where there is no reason
    code_names: Sequence[Hashable]
    is_cited: Bools  # 2 × rows × `names`: whether any reason, and the first, has the feature's code

    def map_features(self, names: Sequence[Hashable]) -> RowReasons:
        """Return the same reasons as indices in `names`, which includes all of the model's."""
        index_by_name = {name: index for index, name in enumerate(names)}
        indices = np.array([*(index_by_name[name] for name in self.names), -1])
        is_cited = np.zeros((*self.is_cited.shape[:2], len(names)), bool)
        is_cited[..., indices[:-1]] = self.is_cited
        return self._replace(features=indices[self.features], names=names, is_cited=is_cited)


def find_row_reasons(
    explanation: Explanation, rule: Rule, table: Table, row_indices: Ints
) -> RowReasons:
    """Return the reasons of the rows of `table` at `row_indices`."""
    context, scorer = rule.decision.context, get_adverse_scorer(rule.decision)
    is_declined = rule.classify_rows(table)[0][row_indices]
    reasons = np.full((len(row_indices), REASON_COUNT), -1)
    is_uncertain, declined = np.zeros(len(row_indices), bool), np.flatnonzero(is_declined)
    if len(declined):
        indices = row_indices[declined]
        attribution = explanation.get_attribution(scorer.context, table, indices, scorer.scale)
        rows, contributions = table.take(indices), scorer.convert_attribution(attribution)
        reasons[declined], is_uncertain[declined] = list_known_reasons(
            rule.decision, rows, contributions
        )
    codes = assign_feature_codes(rule.decision, table.take(row_indices))
    is_cited = np.stack([codes.mark_cited_features(part) for part in (reasons, reasons[:, :1])])
    code_fields = codes.get_reason_codes(reasons), codes.names, is_cited
    return RowReasons(is_declined, reasons, is_uncertain, context.features.names, *code_fields)


def tabulate_frequencies(
    reasons: Sequence[RowReasons], weights: Floats, features: pd.Index, labels: Sequence[str]
) -> pd.DataFrame:
    """Return the fraction of each model's declines that cite each feature's code, and first."""
    columns = {}
    for index, suffix in enumerate(("", "_first")):
        for role, side in zip(ROLES, reasons, strict=True):
            totals = np.einsum("i,ij->j", weights, side.is_cited[index])
            columns[role + suffix] = totals / (weights[side.is_declined].sum() or np.nan)
    table = pd.DataFrame({"label": labels, **columns}, features)
    frequencies = table[list(ROLES)].max(axis=1)
    return table.iloc[np.argsort(-frequencies.to_numpy(), kind="stable")[: (frequencies > 0).sum()]]


def tabulate_changes(
    reasons: Sequence[RowReasons],
    row_labels: pd.Index,
    row_indices: Ints,
    weights: Floats,
    features: pd.Index,
) -> pd.DataFrame:
    """Return both models' reasons for each row that both decline, and whether the codes differ."""
    both = np.flatnonzero(reasons[0].is_declined & reasons[1].is_declined)
    index_by_code = {c: k for k, c in enumerate((*reasons[0].code_names, *reasons[1].code_names))}
    first, second = (
        np.array([*map(index_by_code.get, side.code_names), -1])[side.codes[both]]
        for side in reasons
    )
    columns = {
        "position": row_indices[both],
        "share": weights[both] / (weights[both].sum() or 1.0),
        "changed": (np.sort(first) != np.sort(second)).any(axis=1),
        "first_changed": first[:, 0] != second[:, 0],
        "uncertain": (reasons[0].is_uncertain | reasons[1].is_uncertain)[both],
    }
    dtype = pd.CategoricalDtype(features.rename(None))
    for role, side in zip(ROLES, reasons, strict=True):
        for rank, codes in enumerate(side.features[both].T, 1):
            columns[f"{role}_{rank}"] = pd.Categorical.from_codes(codes, dtype=dtype)
    return pd.DataFrame(columns, row_labels[row_indices[both]])
