"""`whyso.study`: the subsample study, with its report."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from whyso.data.arguments import validate_integer
from whyso.data.features import create_feature_groups
from whyso.data.identifiers import IdentifierDetector, mask_column_names
from whyso.data.identifiers.entities import find_entities
from whyso.data.preparation_notes import format_excluded_columns
from whyso.data.validation import validate_table
from whyso.models.outputs import find_output_index
from whyso.runtime.threads import resolve_thread_count
from whyso.studies.subsample import candidates
from whyso.studies.subsample.compute import run_study
from whyso.studies.subsample.design import create_design
from whyso.studies.subsample.fits import Fitter
from whyso.studies.subsample.result import StudyResult


class Study(StudyResult):
    """The result of `whyso.study`. docs/study.md lists the columns of each table.

    A term is a column, or one level of a category. A sample is "whole", a part or a size.

    Attributes:
        performance: The held-out metric of each model and sample.
        importance: The importance and rank of each term, for each model and sample.
        sample_agreement: The agreement of each part's and size's ranking with the whole sample's.
        model_agreement: The agreement between the rankings of each pair of models.
        settling: The sample size from which each model's ranking stops changing.
        curves: The mean prediction at each step of each what-if curve.
        responses: The range of each term's curve in each model.
        curve_agreement: The agreement of each term's curves, between models and between samples.
        reversals: The segments in which a curve changes direction.
        models: Each estimator by name, fitted on the whole sample.
        positions: The row indices in `X` of each sample, the "holdout" and the "reference".
        top: The number of leading terms that were compared.
        featured: The terms in any model's `top`, and those named in `features`.
        unit: The unit of the curves.
        units: The unit of each output, by its name.
        is_probability: Whether the curves are probabilities.
        notes: Sentences on the rows that each step used.
        answers: The answer to each question of the verdict.
        verdict: The questions and answers, as text.
    """

    def report(self, path: str | PathLike[str], *, title: str | None = None) -> Path:
        """Write the verdict, tables and plots as one offline HTML page, and return its path."""
        from whyso.report.study_page import write_study

        return write_study(self, path, title)


def study(
    X: Any,
    y: Any,
    *,
    models: Any = None,
    task: Literal["classification", "regression"] | None = None,
    output: Hashable | None = None,
    labels: Mapping[Hashable, str] | None = None,
    parts: int = 4,
    sizes: Sequence[int] | None = None,
    top: int = 5,
    features: Sequence[Any] = (),
    holdout: float = 0.2,
    max_rows: int = 80_000,
    reference_rows: int = 5_000,
    seed: int = 0,
    threads: int | None = None,
) -> Study:
    """Refit models on samples of a table, and compare their feature ranks and what-if curves.

    Args:
        X: A pandas or polars frame, an Arrow table, or a dense or sparse array.
        y: The target of each row.
        models: Estimators to clone: one, a list, or a mapping from names. "linear", "forest" and
            "boosting" name the defaults.
        task: Classification or regression. By default it follows the estimators, or else `y`.
        output: The class to explain. By default a binary target's second, and else all.
        labels: Display names for the features and the target.
        parts: The number of disjoint subsamples.
        sizes: The row counts of the nested samples; by default, eighths of the whole sample.
        top: The number of leading features to compare. Twice as many are perturbed.
        features: More terms to perturb: columns, or pairs `(column, level)`.
        holdout: The fraction of rows that no fit sees, up to 20,000 rows.
        max_rows: The maximum number of rows to fit on.
        reference_rows: The maximum number of rows that each fit is explained against, and
            perturbed on.
        seed: The random seed of the samples, and of every `random_state` that is None.
        threads: The number of threads; by default, one for each core.

    Returns:
        A `Study`, with its tables, `.verdict`, `.plot()` and `.report(path)`.

    Example:
        >>> study = whyso.study(X[:1000], y[:1000], models="linear", parts=2, sizes=[], top=1)
        >>> study.performance["sample"].tolist()
        ['whole', 'part 1', 'part 2']
    """
    table, models = validate_table(X, "X"), candidates.resolve_models(models)
    targets = candidates.validate_targets(y, table)
    has_classes = candidates.is_classification(models, targets, task)
    seed, top = validate_integer("seed", seed, 0), validate_integer("top", top, 1)
    threads, labels = resolve_thread_count(threads), labels or {}
    if isinstance(features, str) or not isinstance(features, Iterable):
        raise TypeError(f"`features` is {features!r}. Pass a list of columns, or omit it.")
    # Validate `labels` and `output` now, so that a mistake in them costs no fit.
    feature_labels = {name: label for name, label in labels.items() if name != targets.name}
    create_feature_groups(table.names, None, feature_labels)
    if output is not None:
        find_output_index(output, sorted(set(targets)) if has_classes else [targets.name])
    detector = IdentifierDetector(table)
    design = create_design(
        targets,
        has_classes,
        holdout=holdout,
        parts=parts,
        sizes=sizes,
        max_rows=max_rows,
        reference_rows=reference_rows,
        seed=seed,
        entities=find_entities(detector),
    )
    rows = table.take(design.samples[0].row_indices)
    identifiers = [] if table.is_sparse else detector.find_identifier_indices()
    has_default = any(isinstance(model, str) for model in models.values())
    excluded = identifiers if has_default and len(identifiers) < len(table.names) else []
    unfitted = candidates.create_candidates(models, rows, has_classes, seed, threads, set(excluded))
    if excluded:
        excluded_names = [table.names[j] for j in excluded]
        predicate = format_excluded_columns(excluded_names, "like an identifier")
        design = replace(design, notes=[*design.notes, f"The default models {predicate}."])
    labels = {**mask_column_names(detector), **labels}
    identifier_names = frozenset(table.names[j] for j in identifiers)
    fitter = Fitter(table, targets, design, output, labels, seed, threads, identifier_names)
    return Study(**vars(run_study(fitter, unfitted, top, features)))
