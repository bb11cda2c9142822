"""Running the subsample study."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from typing import Any

import pandas as pd

from whyso.diagnostics.identifiers import redact_fallback_reason
from whyso.methods.shapley.compute import choose_max_rows
from whyso.runtime.progress import Progress
from whyso.studies.subsample import ranks
from whyso.studies.subsample.candidates import Candidate
from whyso.studies.subsample.curves import build_curve_tables, perturb_full_fits, perturb_term
from whyso.studies.subsample.fits import Fit, Fitter, build_performance_table
from whyso.studies.subsample.result import StudyResult
from whyso.studies.subsample.terms import list_terms, resolve_requested_terms, select_top_terms

_LARGE_SAMPLE_ROWS = 1000


def run_study(
    fitter: Fitter, candidates: list[Candidate], top: int, features: Sequence[Any]
) -> StudyResult:
    """Fit and explain each candidate on each sample of `fitter.design`, and return the tables."""
    design = fitter.design
    full_sample, *subsamples = design.samples
    with Progress("Fitting and explaining", len(candidates) * len(design.samples)) as progress:
        contexts, full_fits = {}, []
        for candidate in candidates:
            context = contexts[candidate.name] = fitter.fit_candidate(candidate, full_sample)
            max_rows = choose_max_rows(context, None)
            full_fits.append(fitter.evaluate_fit(context, candidate.name, full_sample, max_rows))
            progress.advance(1)

        # The fits on the full sample decide which terms are perturbed, and how.
        terms, first_context = list_terms(full_fits), contexts[full_fits[0].model]
        requested = resolve_requested_terms(first_context, full_fits[0], terms["level"], features)
        featured = list(dict.fromkeys(select_top_terms(full_fits, terms, top) + requested))
        perturbed = list(dict.fromkeys(featured + select_top_terms(full_fits, terms, 2 * top)))
        pairs = list(zip(contexts.values(), full_fits, strict=True))
        responses = [response for term in perturbed for response in perturb_full_fits(pairs, term)]
        perturbations = dict.fromkeys((response.term, response.curve.by) for response in responses)

        fits = []
        for candidate, fit in zip(candidates, full_fits, strict=True):
            fits.append(fit)
            max_rows, metric = fit.explained_row_count, fit.performance.metric
            for sample in subsamples:
                context = fitter.fit_candidate(candidate, sample)
                fits.append(fitter.evaluate_fit(context, fit.model, sample, max_rows, metric))
                if sample.kind == "part":
                    responses += [perturb_term(context, fits[-1], *each) for each in perturbations]
                del context
                if len(sample.row_indices) > _LARGE_SAMPLE_ROWS:
                    gc.collect()  # a context and its caches form a reference cycle
                progress.advance(1)

    importance = ranks.build_importance_table(fits, terms)
    sample_agreement = ranks.compare_samples(fits, terms, top)
    tables = build_curve_tables(responses, perturbed)
    tables["responses"] = _add_ranks(tables["responses"], importance, top)
    outputs = first_context.model.outputs
    return StudyResult(
        performance=build_performance_table(fits),
        importance=importance,
        sample_agreement=sample_agreement,
        model_agreement=ranks.compare_models(full_fits, terms, top),
        settling=ranks.build_settling_table(sample_agreement, len(full_sample.row_indices)),
        **tables,
        models={name: context.model.estimator for name, context in contexts.items()},
        positions={
            **{sample.name: sample.row_indices for sample in design.samples},
            "holdout": design.holdout,
            "reference": design.reference,
        },
        top=top,
        featured=tuple(term.label for term in featured),
        unit=outputs.format_unit("response"),
        units=dict(zip(outputs.names, outputs.format_units("response"), strict=True)),
        is_probability=outputs.is_probability,
        notes=(*design.notes, *(_describe_fit(fit, len(design.reference)) for fit in full_fits)),
    )


def _add_ranks(responses: pd.DataFrame, importance: pd.DataFrame, top: int) -> pd.DataFrame:
    """Return `responses` with the columns `rank` (by level) and `important`.

    A term is important if it is in its model's `top` by level, or is the highest term of a column
    that is in its model's `top` by column.
    """
    nonzero = importance[(importance["kind"] == "whole") & (importance["importance"] > 0)]
    by_level, by_column = (nonzero[nonzero["by"] == by] for by in ("level", "column"))
    term_ranks = {(row.model, row.term): row.rank for row in by_level.itertuples()}
    highest = {(row.model, row.feature): row.term for row in by_level[::-1].itertuples()}
    important = {key for key, rank in term_ranks.items() if rank <= top} | {
        (row.model, highest.get((row.model, row.feature)))
        for row in by_column[by_column["rank"] <= top].itertuples()
    }
    keys = list(zip(responses["model"], responses["term"], strict=True))
    return responses.assign(
        rank=pd.array([term_ranks.get(key) for key in keys], "Int64"),
        important=pd.array([key in important for key in keys], bool),
    )


def _describe_fit(fit: Fit, reference_size: int) -> str:
    """Return a note on the Shapley values that a model's ranks come from."""
    importance = fit.importance["column"]
    rows = "all of those rows"
    if fit.explained_row_count < reference_size:
        rows = f"{fit.explained_row_count:,} of those rows, a cap set by its cost"
    note = ""
    if importance.note is not None:
        reason = redact_fallback_reason(importance.note, importance.features)
        note = f" It is a black box, because {reason}."
    return (
        f"For {fit.model}, ranks come from {'exact' if importance.exact else 'sampled'} Shapley "
        f"values, in {importance.unit}, of {rows}.{note}"
    )
