"""Tables of importance, and of the agreement between the rankings of two fits."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from whyso.stats import agreement
from whyso.studies.subsample.fits import Fit
from whyso.studies.subsample.terms import IMPORTANCE_RTOL, TermLists, get_term_importances

AGREEMENT_METRICS = ["top_overlap", "rank_agreement", "rank_correlation", "cosine"]


def build_importance_table(fits: list[Fit], term_lists: TermLists) -> pd.DataFrame:
    """Return a row for each fit and term, by column and by level, with each fit in rank order."""
    tables = []
    for by, terms in term_lists.items():
        term_columns = {
            "term": [term.label for term in terms],
            "feature": pd.Series([term.feature for term in terms], dtype=object),
            "level": pd.Series([term.level for term in terms], dtype=object),
        }
        for fit in fits:
            values, stderr = get_term_importances(fit.importance[by], terms)
            values = np.where(values > IMPORTANCE_RTOL * values.max(), values, 0.0)
            value_columns = {
                "importance": values,
                "stderr": stderr,
                "unit": fit.importance[by].unit,
                "rank": pd.Series(values).rank(method="max", ascending=False).astype(int),
            }
            table = pd.DataFrame({**fit.key_columns, "by": by, **term_columns, **value_columns})
            tables.append(table.sort_values("rank", kind="stable"))
    return pd.concat(tables, ignore_index=True)


def compare_samples(fits: list[Fit], terms: TermLists, top: int) -> pd.DataFrame:
    """Return the agreement of each part's and each size's ranking with the full sample's."""
    full_fits = {fit.model: fit for fit in fits if fit.sample.kind == "whole"}
    return pd.DataFrame(
        {**fit.key_columns, **_compare_rankings(full_fits[fit.model], fit, by, terms, top)}
        for by in terms
        for fit in fits
        if fit.sample.kind != "whole"
    )


def compare_models(full_fits: list[Fit], terms: TermLists, top: int) -> pd.DataFrame:
    """Return the agreement between the rankings of each pair of models."""
    records = [
        {"model": fit.model, "other": other.model, **_compare_rankings(fit, other, by, terms, top)}
        for by in terms
        for fit, other in combinations(full_fits, 2)
    ]
    return pd.DataFrame(records, columns=["model", "other", "by", *AGREEMENT_METRICS, "displaced"])


def build_settling_table(sample_agreement: pd.DataFrame, full_size: int) -> pd.DataFrame:
    """Return the sizes from which a model keeps the full sample's top terms, and their order."""
    records = []
    for (by, model), group in sample_agreement.groupby(["by", "model"], sort=False):
        nested = group[group["kind"] == "size"]
        sizes, has_same_top = nested["rows"], nested["top_overlap"] == 1
        has_same_order = has_same_top & (nested["rank_agreement"] == 1)
        records.append({"model": model, "by": by})
        for name, agrees in ("same_top_from", has_same_top), ("same_order_from", has_same_order):
            last_disagreement = max(sizes[~agrees], default=0)
            records[-1][name] = min(sizes[sizes > last_disagreement], default=full_size)
    return pd.DataFrame(records)


def _compare_rankings(fit: Fit, other: Fit, by: str, terms: TermLists, top: int) -> dict[str, Any]:
    """Return the agreement of two fits, allowing for near-ties and sampling error."""
    scaled, max_stderrs = [], []
    for importance in fit.importance[by], other.importance[by]:
        values, stderr = get_term_importances(importance, terms[by])
        largest = values.max() or 1.0  # scaled to 1, since models differ in unit
        scaled.append(values / largest)
        max_stderrs.append(stderr.max() / largest)
    (first, second), noise = scaled, 2 * float(np.hypot(*max_stderrs))
    is_displaced = agreement.find_displaced_features(first, second, top, noise=noise)
    return {
        "by": by,
        "top_overlap": float(agreement.compute_top_overlap(first, second, top, noise=noise)),
        "rank_agreement": float(agreement.compute_rank_agreement(first, second, top, noise=noise)),
        "rank_correlation": float(agreement.compute_rank_correlation(first, second, noise=noise)),
        "cosine": float(agreement.compute_cosine_similarity(first, second)),
        "displaced": tuple(terms[by][j].label for j in np.flatnonzero(is_displaced)),
    }
