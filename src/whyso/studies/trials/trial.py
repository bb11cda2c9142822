"""One trial: generate the data, fit each model, and evaluate each explainer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from whyso.data.arrays import Floats
from whyso.data.validation import align_rows
from whyso.methods.lime.compute import compute_lime
from whyso.methods.shapley.compute import compute_shapley_values
from whyso.models.attribution import AttributionOptions
from whyso.models.building import build_context
from whyso.models.context import Context
from whyso.models.links import LOGIT
from whyso.models.outputs import Scale
from whyso.stats.ranking import rank_descending
from whyso.studies.trials.fitting import fit_estimator, fit_lasso
from whyso.studies.trials.generator import generate_dataset
from whyso.studies.trials.metrics import GroundTruth, compute_relative_norm, evaluate_explanation
from whyso.studies.trials.settings import HOLDOUT_FRACTION, SMALL_REFERENCE_ROWS, Settings

LIME_SAMPLES = 5000
DECLINED_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class ExplainedModel:
    scale: str  # "log-odds" or "probability"
    predictions: Floats  # for the held-out rows
    values: dict[str, Floats]  # by explainer: explained rows × features
    stderr: Floats | None = None  # of the interventional values, if they are sampled


def run_trial(settings: Settings, index: int) -> dict[str, Any]:
    """Return a trial's line of the trials file, which depends only on `settings` and `index`."""
    with threadpool_limits(1):  # sums then round alike with any number of workers
        trial = Trial(settings, index)
        parameters, results = trial.describe_dataset(), list(trial.evaluate_models())
    return {"trial": index, "parameters": parameters, "results": results}


class Trial:
    """One data set and its splits. Its rows are i.i.d., so every split is a slice."""

    def __init__(self, settings: Settings, index: int) -> None:
        self.settings, self.options = settings, settings.sample_options(index)
        self.dataset = generate_dataset(self.options, settings.create_rng(index, "world"))
        self.seed = int(settings.create_rng(index, "models").integers(2**31))
        train_size = self.options["rows"] - int(self.options["rows"] * HOLDOUT_FRACTION)
        self.train, self.holdout = slice(train_size), slice(train_size, None)
        self.reference = slice(settings.reference_rows)
        self.explained = slice(train_size, train_size + settings.explained_rows)
        self._effects, terms = self.dataset.true_model.effects, self.dataset.terms
        self._terms = terms.take(self.explained), terms.take(self.reference)

    def describe_dataset(self) -> dict[str, Any]:
        """Return the trial's options, and statistics of its true model."""
        return {
            **self.options,
            "features": len(self.dataset.groups),
            "terms": len(self._effects.coefficients),
            "signal": float(self.dataset.log_odds.std()),
            "interaction_share": self.dataset.compute_interaction_fraction(),
            "true_gini": self._compute_gini(self.dataset.log_odds[self.holdout]),
        }

    def evaluate_models(self) -> Iterator[dict[str, Any]]:
        """Yield the metrics of each model, for each explainer that applies to it."""
        log_odds_values = self._effects.compute_shapley_values(*self._terms)
        reductions = self.dataset.risk.compute_reductions(self._effects, *self._terms)
        row_count = self.settings.explained_rows
        for name, model in self.settings.models.items():
            is_lasso = isinstance(model, str) and model == "lasso"
            fit = self._explain_lasso() if is_lasso else self._explain_estimator(model)
            true_values = log_odds_values if fit.scale == "log-odds" else self._probability_values
            truth = GroundTruth(
                true_values,
                log_odds_values,
                fit.values["interventional"],
                reductions,
                rank_descending(fit.predictions[:row_count])[: int(row_count * DECLINED_FRACTION)],
                self.dataset.true_feature_count,
            )
            gini = self._compute_gini(fit.predictions)
            error = 0.0 if fit.stderr is None else compute_relative_norm(fit.stderr, true_values)
            for explainer in self.settings.explainers:
                if explainer in fit.values:
                    keys = {"model": name, "explainer": explainer, "scale": fit.scale}
                    metrics = evaluate_explanation(fit.values[explainer], truth)
                    yield {**keys, "gini": gini, **metrics, "sampling_error": error}

    def _explain_estimator(self, model: Any) -> ExplainedModel:
        table, explainers = self.dataset.table, self.settings.explainers
        estimator = fit_estimator(model, self.dataset, self.train, self.seed)
        context = self._create_context(estimator)
        rows, outputs = align_rows(table[self.explained], context.reference), context.model.outputs
        # Any other score, such as a margin, has no true counterpart, but its probability has.
        is_log_odds = outputs.score_unit_template == LOGIT.unit_template
        scale: Scale = "score" if is_log_odds or outputs.has_identity_link else "response"
        options = AttributionOptions(scale=scale, exact=True if isinstance(model, str) else None)
        interventional = compute_shapley_values(context, rows, options)
        values = {"interventional": interventional.values}
        if "path" in explainers and interventional.route == "trees" and scale == "score":
            path_options = AttributionOptions(method="path")
            values["path"] = compute_shapley_values(context, rows, path_options).values
        if "small_reference" in explainers:
            reference = context.reference.take(slice(SMALL_REFERENCE_ROWS))
            weights = np.full(len(reference), 1 / len(reference))
            small_context = context.replace_fields(reference=reference, weights=weights)
            values["small_reference"] = compute_shapley_values(small_context, rows, options).values
        if "lime" in explainers:
            values["lime"] = self._compute_lime_values(context, scale)
        predictions = estimator.predict_proba(table[self.holdout])[:, 1]
        scale_name = "log-odds" if is_log_odds else "probability"
        return ExplainedModel(scale_name, predictions, values, interventional.stderr)

    def _explain_lasso(self) -> ExplainedModel:
        dataset, (rows, reference) = self.dataset, self._terms
        terms, targets = dataset.terms.take(self.train), dataset.targets[self.train]
        lasso = fit_lasso(self._effects, terms, targets)
        small_reference = reference.take(slice(SMALL_REFERENCE_ROWS))
        values = {
            "interventional": lasso.compute_shapley_values(rows, reference),
            "small_reference": lasso.compute_shapley_values(rows, small_reference),
        }

        def predict(table: pd.DataFrame) -> Floats:
            return lasso.compute_scores(dataset.true_model.compute_terms(table))

        if "lime" in self.settings.explainers:
            values["lime"] = self._compute_lime_values(self._create_context(predict), "score")
        predictions = lasso.compute_scores(dataset.terms.take(self.holdout))
        return ExplainedModel("log-odds", predictions, values)

    def _create_context(self, model: Any) -> Context:
        groups: Any = self.dataset.groups
        rows = self.dataset.table[self.reference]
        return build_context(model, rows, groups=groups, seed=self.seed, threads=1)

    def _compute_lime_values(self, context: Context, scale: Scale) -> Floats:
        rows = align_rows(self.dataset.table[self.explained], context.reference)
        top = len(context.features)
        return compute_lime(context, rows, top, None, LIME_SAMPLES, "linear", scale).values

    @cached_property
    def _probability_values(self) -> Floats:
        return self.dataset.risk.compute_shapley_values(self._effects, *self._terms)

    def _compute_gini(self, predictions: Floats) -> float:
        targets = self.dataset.targets[self.holdout]
        return float(2 * roc_auc_score(targets, predictions) - 1) if targets.std() else np.nan
