"""The facade: one call for each explanation method."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from whyso.data.arguments import validate_integer
from whyso.data.table import Table
from whyso.methods.shapley.compute import compute_interactions, compute_shapley_values
from whyso.methods.shapley.interactions import Interactions
from whyso.methods.shapley.values import ShapleyValues
from whyso.models.attribution import AttributionOptions, Method
from whyso.models.building import build_context, validate_rows
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.models.tasks import TaskName
from whyso.runtime.pickling import UnmigratedPickle

# The other methods are imported on use, which shortens the time to a process's first result.
if TYPE_CHECKING:
    from whyso.audit import Audit, Check
    from whyso.data.periods import Frequency
    from whyso.decisions.alternatives.result import Alternatives
    from whyso.decisions.group_gap.compute import GroupGap
    from whyso.decisions.policy import DeclineRule, ReasonPolicy
    from whyso.decisions.reasons.compute import Reasons
    from whyso.decisions.recourse.compute import Recourse
    from whyso.diagnostics.proofs.extremes_result import LargestChange, PredictionRange
    from whyso.diagnostics.proofs.monotonicity_result import Monotonicity
    from whyso.diagnostics.truth.compute import TruthTest
    from whyso.experiments.compare import ModelComparison
    from whyso.experiments.drift import Drift
    from whyso.methods.effects.result import Curve, Curves, Ice, Surface
    from whyso.methods.lime.result import Lime
    from whyso.methods.parts.result import TextExplanation
    from whyso.methods.permutation.result import PermutationImportance
    from whyso.methods.rules.segments_result import Segments
    from whyso.methods.rules.surrogate import Surrogate
    from whyso.methods.strength.result import InteractionStrength
    from whyso.methods.what_if.result import WhatIf
    from whyso.server.service import Service
    from whyso.validation.performance.result import PerformanceEvaluation


class Explainer(UnmigratedPickle):
    """Explain a fitted model's predictions against a reference table (background data).

    Args:
        model: A fitted model, Pipeline or search object, or a function from a table to numbers.
        data: The reference that rows are compared with, and the default rows to explain: a pandas
            or polars frame, an Arrow table, or a dense or sparse array. All of it is used.
        target: The target values of `data`'s rows.
        holdout: `(X, y)` or `(X, y, weights)` that the model never saw, to measure it on.
        output: The class or target to explain. By default a binary model's second class, and all
            outputs of any other model.
        groups: Columns to treat as one feature, such as `{"debt": ["dti", "revol_bal"]}`.
        weights: A sample weight for each row of `data`. Integers act like repeated rows.
        labels: A display label for each feature, and for the target.
        task: What the model estimates, which decides the metrics that judge it: "classification",
            "regression", "count", "quantile", "ranking" or "survival". By default, its objective's.
        offset: A column of `data`, `rows` and the holdout that is added to the model's score, such
            as XGBoost's `base_margin`. A multiclass model takes a list, with one for each class.
        exposure: A column whose logarithm is the offset. Curves and narratives are per unit of it.
        missing: The number that meant missing in training, where the model has lost it.
        special_values: Codes that are labels, such as `{"dti": {-999: "no bureau file"}}`.
        classes: The class labels in the order of the model's outputs, where it has lost them.
        predictions: The deployed system's outputs for `data`, on either scale. A mismatch with
            whyso's own is an error that shows the worst rows.
        trust_inputs: Skip the test of column order, category codes and missing-value code against
            the training counts in a model's trees.
        policy: A `ReasonPolicy` that every call with a `policy` parameter uses by default.
        seed: The seed of all random sampling.
        threads: How many threads to use; by default, one for each core.

    Example:
        >>> explainer = whyso.Explainer(model, X, y, labels={"education_num": "Years of school"})
    """

    _bundle_hash: str | None = None

    def __init__(
        self,
        model: Any,
        data: Any,
        target: Any = None,
        *,
        holdout: tuple[Any, ...] | None = None,
        output: Hashable | None = None,
        groups: Mapping[Hashable, Iterable[Hashable]] | None = None,
        weights: Any = None,
        labels: Mapping[Hashable, str] | None = None,
        task: TaskName | None = None,
        offset: Hashable | list[Hashable] | None = None,
        exposure: Hashable | None = None,
        missing: float | None = None,
        special_values: Mapping[Hashable, Mapping[float, str]] | None = None,
        classes: Sequence[Hashable] | None = None,
        predictions: Any = None,
        trust_inputs: bool = False,
        policy: ReasonPolicy | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self._state = build_context(
            model,
            data,
            target,
            holdout=holdout,
            output=output,
            groups=groups,
            weights=weights,
            labels=labels,
            task=task,
            offset=offset,
            exposure=exposure,
            missing=missing,
            special_values=special_values,
            classes=classes,
            predictions=predictions,
            trust_inputs=trust_inputs,
            seed=validate_integer("seed", seed, 0),
            threads=threads,
        )
        self._set_policy(policy)

    @staticmethod
    def _from_context(
        context: Context, policy: ReasonPolicy | None = None, bundle_hash: str | None = None
    ) -> Explainer:
        """Return an Explainer of a context that is already built."""
        explainer = object.__new__(Explainer)
        explainer._state, explainer._bundle_hash = context, bundle_hash
        explainer._set_policy(policy)
        return explainer

    def _set_policy(self, policy: ReasonPolicy | None) -> None:
        self._policy = policy
        if policy is not None:
            from whyso.decisions.decision import create_decision

            create_decision(self._state, self._resolve_rule(policy, None, None))  # validates it

    @property
    def policy(self) -> ReasonPolicy | None:
        """The `ReasonPolicy` that calls use by default, or None."""
        return self._policy

    @property
    def bundle_hash(self) -> str | None:
        """The SHA-256 of the bundle file that this Explainer was loaded from, or None."""
        return self._bundle_hash

    def shap(
        self,
        rows: Any = None,
        *,
        scale: Scale = "score",
        method: Method = "interventional",
        exact: bool | None = None,
        budget: int | None = None,
    ) -> ShapleyValues:
        """Compute Shapley (SHAP) values: each feature's contribution to each row's prediction.

        Args:
            rows: A table, or one row as a Series or dict; by default, all of `data`.
            scale: "score" is where the model is additive, such as log-odds. "response" is what
                `predict` or `predict_proba` returns.
            method: "interventional" compares with the reference. "path" follows the training
                counts stored in trees, as their libraries' own contributions do.
            exact: True insists on exact values, or refuses at once if they would take too long.
                False samples. By default, values are exact where that is cheap, and else sampled.
            budget: The sampling effort for each row: pairs of a tree and a reference row for
                trees, and model rows for a black box. The default aims for an error under 3%,
                up to a cap on its cost.

        Returns:
            `ShapleyValues`, whose `values` (rows × features) sum to `prediction` minus `base`.

        Example:
            >>> values = ex.shap(X[:100])
            >>> values.values.shape
            (100, 14)
        """
        context, (table, is_reference) = self._context, self._resolve_rows(rows)
        options = AttributionOptions(False, scale, method, exact, budget)
        return compute_shapley_values(context, table, options, is_reference=is_reference)

    def interactions(
        self,
        rows: Any = None,
        *,
        scale: Scale = "score",
        method: Method = "interventional",
        exact: bool | None = None,
        budget: int | None = None,
    ) -> Interactions:
        """Compute Shapley interaction values: main effects, and an effect for each pair.

        Args:
            rows, scale, method, exact, budget: As in `shap`.

        Returns:
            `Interactions`, whose `values` (rows × features × features) sum to the Shapley values
            over the last feature axis.

        Example:
            >>> ex.interactions(X[:10]).values.shape
            (10, 14, 14)
        """
        context, (table, is_reference) = self._context, self._resolve_rows(rows)
        options = AttributionOptions(True, scale, method, exact, budget)
        return compute_interactions(context, table, options, is_reference=is_reference)

    def pdp(
        self, feature: Any = None, grid: Any = None, scale: Scale = "response"
    ) -> Curve | Surface | Curves:
        """Compute partial dependence: the mean prediction if all rows had each grid value.

        Args:
            feature: A column, a pair of columns, or by default every column in turn.
            grid: The maximum number of grid values, or the values themselves. For a pair, one such
                entry for each column; for every column, a number or a dict by column.
            scale: "response" (what the model returns) or "score" (where it is additive).

        Returns:
            A `Curve` for a column, a `Surface` for a pair, or `Curves` for every column.

        Example:
            >>> curve = ex.pdp("age", grid=[30, 40, 50])
            >>> curve.values.shape
            (3,)
        """
        from whyso.methods.effects.pdp import compute_partial_dependence

        return compute_partial_dependence(self._context.get_per_unit(), feature, grid, scale)

    def ice(
        self,
        feature: Hashable,
        rows: Any = None,
        grid: Any = None,
        scale: Scale = "response",
        *,
        centred: bool = False,
    ) -> Ice:
        """Compute individual conditional expectation: each row's prediction at each grid value.

        Args:
            feature: A column.
            rows: A table, or one row as a Series or dict; by default, all of `data`.
            grid: The maximum number of grid values, or the values themselves.
            scale: "response" (what the model returns) or "score" (where it is additive).
            centred: Whether to subtract each curve's first value, so that all start from zero.

        Returns:
            An `Ice`, whose `values` are rows × grid.

        Example:
            >>> ex.ice("age", X[:100], grid=[30, 40, 50]).values.shape
            (100, 3)
        """
        from whyso.methods.effects.pdp import compute_ice

        context, (table, is_reference) = self._context.get_per_unit(), self._resolve_rows(rows)
        return compute_ice(context, feature, table, grid, scale, centred, is_reference=is_reference)

    def ale(
        self, feature: Any = None, scale: Scale = "response", *, grid: Any = None
    ) -> Curve | Surface | Curves:
        """Compute accumulated local effects, which do not extrapolate if columns are correlated.

        Args:
            feature, scale: As in `pdp`.
            grid: As in `pdp`. Its values are the edges of the intervals.

        Returns:
            A `Curve` for a column, a `Surface` for a pair, or `Curves` for every column, with
            standard errors. A pair's surface holds its interaction alone.

        Example:
            >>> curve = ex.ale("age")
            >>> curve.stderr.shape == curve.grid.shape
            True
        """
        from whyso.methods.effects.ale import compute_ale

        return compute_ale(self._context.get_per_unit(), feature, grid, scale)

    def permutation_importance(
        self, metric: str | Callable[..., Any] | None = None, repeats: int = 5
    ) -> PermutationImportance:
        """Measure the increase in loss when each feature is shuffled, on `holdout` if given.

        Args:
            metric: A metric's or a scikit-learn scorer's name, a scorer, or a function
                `(y_true, predictions) -> loss`. By default, the loss of the model's task.
            repeats: The number of shuffles of each feature.

        Returns:
            A `PermutationImportance`, with a value and a standard error for each feature.

        Example:
            >>> ex.permutation_importance("auc", repeats=3).by_repeat.shape
            (14, 3)
        """
        from whyso.methods.permutation.compute import compute_permutation_importance

        return compute_permutation_importance(self._context, metric, repeats)

    def lime(
        self,
        rows: Any = None,
        top: int | None = None,
        width: float | None = None,
        samples: int = 5000,
        surrogate: Literal["linear", "tree"] = "linear",
        *,
        scale: Scale = "response",
    ) -> Lime:
        """Fit a local surrogate model (LIME) around each row.

        Args:
            rows: A table, or one row as a Series or dict; by default, all of `data`.
            top: The maximum number of features in each surrogate; 10 by default.
            width: The kernel width: the odds that a neighbour changes each feature; 1 by default.
            samples: The number of neighbours to predict for each row.
            surrogate: "linear" for a sparse linear model, or "tree" for a small tree.
            scale: "response" (what the model returns) or "score" (where it is additive).

        Returns:
            A `Lime`, with `values` (rows × features) and each row's `fidelity` and `stability`.

        Example:
            >>> local = ex.lime(X[:2], top=5, samples=1000)
            >>> local.values.shape
            (2, 14)
        """
        from whyso.methods.lime.compute import compute_lime

        context, (table, is_reference) = self._context, self._resolve_rows(rows)
        options = top, width, samples, surrogate, scale
        return compute_lime(context, table, *options, is_reference=is_reference)

    def explain_text(
        self,
        row: Any,
        column: Hashable,
        method: Literal["shap", "lime"] = "shap",
        *,
        scale: Scale = "score",
        pattern: str | None = None,
        mask: str = "",
        budget: int | None = None,
    ) -> TextExplanation:
        """Split one row's text column into its words, with the other columns held fixed.

        Args:
            row: One row, as for `shap`.
            column: A column of free text.
            method, pattern, mask, budget: As in `whyso.explain_text`.
            scale: As in `shap`.

        Returns:
            A `TextExplanation`, whose `base` is the row's prediction without any word.

        Example:
            >>> words = ex.explain_text(loans[:1], "description")  # doctest: +SKIP
        """
        from whyso.methods.parts.words import explain_cell

        options = {"method": method, "pattern": pattern, "mask": mask, "budget": budget}
        return explain_cell(self._context, self._resolve_rows(row)[0], column, scale, **options)

    def what_if(
        self,
        feature: Hashable,
        level: Hashable | None = None,
        steps: Sequence[float] | None = None,
        by: Literal["auto", "scale", "quantile"] = "auto",
        *,
        scale: Scale = "response",
    ) -> WhatIf:
        """Compute the mean prediction as a column is scaled or shifted, or a level is set.

        Args:
            feature: A column.
            level: For a categorical column, the level to give to more rows.
            steps: Factors, shifts in quantile, or the relative growth in the rows with `level`.
            by: "scale" multiplies, and "quantile" shifts ranks. "auto" scales, except for dates,
                codes and columns that would mostly leave their observed range.
            scale: "response" (what the model returns) or "score" (where it is additive).

        Returns:
            A `WhatIf`, whose `values` are the mean prediction at each step.

        Example:
            >>> ex.what_if("age", steps=[0.5, 1, 1.5]).by
            'scale'
        """
        from whyso.methods.what_if.compute import compute_what_if

        return compute_what_if(self._context.get_per_unit(), feature, level, steps, by, scale)

    def interaction_strength(
        self,
        *,
        features: Sequence[Hashable] | None = None,
        max_rows: int | None = None,
        scale: Scale = "response",
    ) -> InteractionStrength:
        """Compute Friedman's H²: the share of the predictions' variance due to interactions.

        Args:
            features: Those whose pairs are measured; by default, the six that interact most.
            max_rows: The number of reference rows to use; by default 100 to 500.
            scale: "response" (what the model returns) or "score" (where it is additive).

        Returns:
            An `InteractionStrength`, with H² in total, for each feature and for each pair.

        Example:
            >>> ex.interaction_strength(features=["age", "sex"], max_rows=30).pairs
            [('age', 'sex')]
        """
        from whyso.methods.strength.compute import compute_interaction_strength

        return compute_interaction_strength(self._context, features, max_rows, scale)

    def surrogate(self, *, leaves: int = 8, scale: Scale = "response") -> Surrogate:
        """Fit a global surrogate: a small decision tree that approximates the model.

        Args:
            leaves: The maximum number of leaves, from 2 to 64.
            scale: "response" (what the model returns) or "score" (where it is additive).

        Returns:
            A `Surrogate`, with each leaf's rule, and its `fidelity` (R²) on held-out rows.

        Example:
            >>> len(ex.surrogate(leaves=4).rules)
            4
        """
        from whyso.methods.rules.surrogate import fit_surrogate

        return fit_surrogate(self._context, leaves, scale)

    def segments(
        self,
        *,
        method: Literal["cluster", "tree"] = "cluster",
        count: int | None = None,
        max_rows: int | None = None,
    ) -> Segments:
        """Partition the reference into segments of rows with similar Shapley values.

        Args:
            method: "cluster" uses k-means, and describes each cluster by an approximate rule.
                "tree" uses the leaves of a decision tree, with exact rules, like the report.
            count: For "cluster", the number of segments; by default, the one with the best
                silhouette. For "tree", their maximum number; by default 5.
            max_rows: The maximum number of rows to explain. The default follows the model's cost.

        Returns:
            `Segments`, with each one's rule, mean prediction and mean Shapley values.

        Example:
            >>> segments = ex.segments(method="tree", max_rows=300)
            >>> float(segments.precision.min())
            1.0
        """
        from whyso.methods.rules.segments import find_segments

        return find_segments(self._context, method, count, max_rows)

    def audit(
        self,
        refit: bool = False,
        truth: bool = False,
        expect: Mapping[Hashable, Literal["up", "down"]] | None = None,
        *,
        checks: Iterable[str | Check] | None = None,
        thresholds: Mapping[str, Mapping[str, float]] | None = None,
        max_rows: int | None = None,
    ) -> Audit:
        """Test whether the model and its explanation can be trusted, and say why not.

        Args:
            refit: Also refit clones of the model on disjoint parts of `data`.
            truth: Also run `truth_test`.
            expect: How `output` should move as each named column rises, such as
                `{"int_rate": "up"}`.
            checks: The checks to run: names, and your own `whyso.Check` objects. The name "default"
                stands for the default set, as in `["default", my_check]`. `refit`, `truth` and
                `expect` add their own.
            thresholds: Thresholds to change, by check, such as
                `{"model_quality": {"min_gini": 0.4}}`.
            max_rows: How many rows of `data` to explain. By default this follows the model's cost.

        Returns:
            An `Audit`, with one or more findings for each check.

        Example:
            >>> audit = ex.audit(checks=["adds_up", "leakage"], max_rows=200)
            >>> audit.statuses
            {'adds_up': 'pass', 'leakage': 'pass'}
        """
        from whyso.audit import Analysis, run_audit
        from whyso.audit.plan import create_plan

        analysis = Analysis(self._context.get_per_unit(), max_rows, refit, truth, expect or {})
        return run_audit(analysis, create_plan(analysis, checks, thresholds))

    def truth_test(self, *, repeats: int = 3, max_rows: int | None = None) -> TruthTest:
        """Refit the model's clone on synthetic targets, and check the recovered effects.

        Args:
            repeats: The number of sets of known effects to generate from `data`, with a refit each.
            max_rows: The maximum number of rows of `data` to refit on.

        Returns:
            A `TruthTest`, which compares the explanations with the known effects.

        Example:
            >>> result = ex.truth_test(repeats=1, max_rows=500)
        """
        from whyso.diagnostics.truth.compute import run_truth_test

        return run_truth_test(self._context, repeats, max_rows)

    def verify_monotonicity(
        self,
        expect: Mapping[Hashable, Literal["up", "down"]],
        *,
        bounds: Mapping[Hashable, Any] | None = None,
        max_rows: int | None = None,
        budget: int | None = None,
    ) -> Monotonicity:
        """Prove, for every possible input, that the score moves one way as a column rises.

        Args:
            expect: How `output` should move as each named column rises, such as `{"dti": "up"}`.
            bounds: Restricts the inputs: for any column, a range `(low, high)` with None for an
                open end, or a list of values. Neither includes a missing value unless it is listed.
            max_rows: How many reference rows to scan for violations; by default 5,000, or 1,000
                for a black box.
            budget: The limit on each search, in millions of operations; 500 by default.

        Returns:
            A `Monotonicity`: a mapping from each column to its `status` ("proved", "violated" or
            "undecided"), any `counterexample`, and the largest violation with a bound on it.

        Example:
            >>> result = ex.verify_monotonicity({"education_num": "up"}, max_rows=200)
            >>> result["education_num"].counterexample.shape
            (2, 14)
        """
        from whyso.diagnostics.proofs.monotonicity import verify_monotonicity

        return verify_monotonicity(self._context.get_per_unit(), expect, bounds, max_rows, budget)

    def refit_with_constraints(
        self,
        *,
        expect: Mapping[Hashable, Literal["up", "down"]] | None = None,
        drop: Iterable[Hashable] | None = None,
        max_interaction_order: int | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> Explainer:
        """Refit a clone of the model on `data` and `target` under constraints, and prove them.

        It raises ValueError if the estimator cannot take a constraint, or the clone is not proved.

        Args:
            expect: How `output` must move as each named column rises, such as `{"dti": "up"}`.
            drop: Features or groups that the new model must ignore. It accepts the same table.
            max_interaction_order: How many features may share a tree's path; 1 is additive.
            parameters: Hyperparameters of the final estimator to change, or to supply for an
                XGBoost model whose file does not record them.

        Returns:
            An `Explainer` with the same data and settings, whose `model` is the refitted clone.

        Example:
            >>> repaired = ex.refit_with_constraints(expect={"education_num": "up"}, drop=["sex"])
            >>> repaired.verify_monotonicity({"education_num": "up"})["education_num"].status
            'proved'
        """
        from whyso.diagnostics.repair import refit_with_constraints

        drop = drop if drop is None or isinstance(drop, Hashable) else list(drop)
        if not (expect or parameters) and drop in (None, [], ()) and max_interaction_order is None:
            raise ValueError("Pass a constraint: `expect`, `drop` or `max_interaction_order`.")
        context = refit_with_constraints(
            self._context, expect, drop, max_interaction_order, parameters=parameters
        )
        return self._from_context(context, self._policy)

    def find_prediction_range(
        self,
        bounds: Mapping[Hashable, Any] | None = None,
        *,
        max_rows: int | None = None,
        budget: int | None = None,
    ) -> PredictionRange:
        """Find the lowest and the highest score that any input within `bounds` can get.

        Args:
            bounds, max_rows, budget: As in `verify_monotonicity`.

        Returns:
            A `PredictionRange`, with each extreme's row, and a bound that no input passes.

        Example:
            >>> extremes = ex.find_prediction_range({"age": (18, 25)}, budget=10)
            >>> extremes.lowest.bound <= extremes.lowest.value
            True
        """
        from whyso.diagnostics.proofs.extremes import find_prediction_range

        return find_prediction_range(self._context.get_per_unit(), bounds, max_rows, budget)

    def find_largest_change(
        self,
        feature: Hashable,
        step: float | None = None,
        *,
        bounds: Mapping[Hashable, Any] | None = None,
        max_rows: int | None = None,
        budget: int | None = None,
    ) -> LargestChange:
        """Find the largest change of the score that one column alone can make, for any input.

        Args:
            feature: A column, such as a protected one.
            step: The largest change of a number. By default the column may change between any two
                values, a missing one included.
            bounds, max_rows, budget: As in `verify_monotonicity`.

        Returns:
            A `LargestChange`, with two rows that give it, and a bound on any such change.

        Example:
            >>> ex.find_largest_change("sex", budget=10).largest.rows.shape
            (2, 14)
        """
        from whyso.diagnostics.proofs.extremes import find_largest_change

        context = self._context.get_per_unit()
        return find_largest_change(context, feature, step, bounds, max_rows, budget)

    def reasons(
        self,
        rows: Any = None,
        adverse: Hashable | None = None,
        cutoff: float | None = None,
        against: Literal["all", "near_cutoff"] | None = None,
        top: int | None = None,
        wording: Mapping[Hashable, Any] | None = None,
        protected: Iterable[Hashable] | None = None,
        *,
        near: float | None = None,
        policy: ReasonPolicy | None = None,
        resamples: int = 20,
    ) -> Reasons:
        """Find the principal reasons (adverse action reason codes) for each declined row.

        Args:
            rows: As in `shap`. Approved rows get no reasons.
            adverse: The bad outcome's class, or for a regression "high" or "low".
            cutoff: A row is declined when its probability of `adverse` is at or above this; for a
                regression, at or beyond this in the target's units. Both are required
                without a policy.
            against: Compare with "all" reference rows (the default), or the approved ones
                "near_cutoff".
            top: The maximum number of reasons for a row; by default, 4.
            wording: For each feature, its text, or texts for "low", "high", "missing", "special"
                and levels.
            protected: Features to flag when they are among the reasons.
            near: The fraction of approved reference rows that are near the cutoff; by default, 0.1.
            policy: A `ReasonPolicy`, which sets all of the above and adds codes and points; by
                default, the Explainer's. An argument that differs from it is an error.
            resamples: How many resamples of the reference measure `stability`; 0 skips that.

        Returns:
            `Reasons`, whose frame has a row for each reason.

        Example:
            >>> frame = ex.reasons(X[:10], adverse=0, cutoff=0.5).to_frame()
            >>> texts = frame[["row", "rank", "text"]]
        """
        from whyso.decisions.reasons.compute import find_reasons

        settings: dict[str, Any] = {"against": against, "top": top, "near": near}
        settings |= {"wording": wording, "protected": protected}
        rule = self._resolve_rule(policy, adverse, cutoff, **settings)
        context, table = self._context, self._resolve_rows(rows)[0]
        return find_reasons(context, table, rule, resamples=resamples, **settings)

    def recourse(
        self,
        rows: Any,
        *,
        adverse: Hashable | None = None,
        cutoff: float | None = None,
        policy: ReasonPolicy | None = None,
        changeable: Iterable[Hashable] | Mapping[Hashable, Any],
        count: int = 3,
        max_changes: int = 3,
    ) -> Recourse:
        """Find small, plausible changes (counterfactuals) that would approve each declined row.

        Args:
            rows: As in `shap`.
            adverse, cutoff, policy: As in `reasons`.
            changeable: The only columns that may change. A mapping constrains each: "up", "down",
                bounds `(low, high)`, both as in `("up", (low, high))`, a list of allowed values,
                or None for no constraint.
            count: The maximum number of suggestions for a row.
            max_changes: The maximum number of columns that one suggestion changes.

        Returns:
            A `Recourse`, whose frame has a row for each change of each suggestion. Its `optimal`
            and `infeasible` say what was proved for each row.

        Example:
            >>> changeable = {"hours_per_week": "up", "capital_gain": "up"}
            >>> recourse = ex.recourse(X[:3], adverse=0, cutoff=0.5, changeable=changeable)
        """
        from whyso.decisions.recourse.compute import find_recourse

        options = self._resolve_rule(policy, adverse, cutoff), changeable, count, max_changes
        return find_recourse(self._context, self._resolve_rows(rows)[0], *options)

    def group_gap(
        self,
        by: Any,
        *,
        adverse: Hashable | None = None,
        cutoff: float | None = None,
        policy: ReasonPolicy | None = None,
        baseline: Hashable | None = None,
        max_rows: int | None = None,
    ) -> GroupGap:
        """Compare outcomes and scores between groups, and split the differences by feature.

        Args:
            by: A column of `data`, which the model need not use, or each row's group. Several
                columns are intersected, unless they hold each row's probability of each group.
                Values may be a pair: for `data`, and for the holdout.
            adverse, cutoff, policy: As in `reasons`. They add each group's decline rate, adverse
                impact ratio and error rates.
            baseline: The group that the others are compared with; by default, the largest.
            max_rows: The maximum number of rows to explain; the result states the number.

        Returns:
            A `GroupGap`, with each group's rates, its `gap` in mean score and each feature's part.

        Example:
            >>> ex.group_gap("sex", max_rows=300).baseline
            'Male'
        """
        from whyso.decisions.group_gap.compute import compute_group_gap

        rule = self._resolve_rule(policy, adverse, cutoff)
        return compute_group_gap(self._context, by, rule, baseline, max_rows)

    def search_alternatives(
        self,
        by: Any,
        *,
        adverse: Hashable | None = None,
        cutoff: float | None = None,
        policy: ReasonPolicy | None = None,
        group: Hashable | None = None,
        baseline: Hashable | None = None,
        keep: Iterable[Hashable] | None = None,
        max_candidates: int = 20,
        parameters: Mapping[str, Any] | None = None,
    ) -> Alternatives:
        """Search for less discriminatory alternatives: refits with features dropped or constrained.

        Args:
            by: As in `group_gap`. No candidate takes it as an input.
            adverse, cutoff, policy: As in `reasons`. Every candidate keeps their approval rate.
            group: Whose adverse impact ratio to raise; by default, the most clearly disadvantaged.
            baseline: The group that it is compared with; by default the largest, unless a sizeable
                group is approved more often.
            keep: Features that every candidate must keep.
            max_candidates: The maximum number of candidates, each of which costs one refit.
            parameters: As in `refit_with_constraints`, for every refit.

        Returns:
            `Alternatives`, with each candidate's performance, impact ratio and `Explainer`.

        Example:
            >>> result = ex.search_alternatives("sex", adverse=0, cutoff=0.8, max_candidates=1)
            >>> result.constraints
            ({'drop': ['sex']},)
        """
        from whyso.decisions.alternatives.compute import search_alternatives

        def create_explainer(context: Context, refit_cutoff: float) -> Explainer:
            current = policy or self._policy
            return self._from_context(context, current and replace(current, cutoff=refit_cutoff))

        return search_alternatives(
            self._context,
            by,
            self._resolve_rule(policy, adverse, cutoff),
            group=group,
            baseline=baseline,
            keep=keep,
            max_candidates=max_candidates,
            parameters=parameters,
            create_explainer=create_explainer,
        )

    def evaluate_performance(
        self,
        by: Any = None,
        adverse: Hashable | None = None,
        cutoff: float | None = None,
        *,
        policy: ReasonPolicy | None = None,
        frequency: Frequency | None = None,
        bands: int = 10,
        challenger: Any = None,
    ) -> PerformanceEvaluation:
        """Measure how well the model predicts, on `data` beside the holdout, and where it is wrong.

        Args:
            by: A column of `data` or a list of them, which the model need not use; or a value for
                each row, as a pair (for `data`, for the holdout) if there is a holdout.
            adverse: As in `reasons`. Rates and lift are then of that outcome, also over cutoffs.
            cutoff: As in `reasons`. It gets its own row among the cutoffs.
            policy: As in `reasons`.
            frequency: The calendar period for dates in `by`; by default, one that gives up to 24.
            bands: The number of score bands, which have about equal weight in `data`.
            challenger: As in `report`.

        Returns:
            A `PerformanceEvaluation`: the task's metrics with 95% intervals, `calibration`, `roc`,
            `lift`, `cutoffs`, `challengers` and `weak_segments`.

        Example:
            >>> frame = ex.evaluate_performance(by="sex", adverse=0, cutoff=0.5).to_frame()
        """
        from whyso.validation.performance.compute import evaluate_performance

        rule = self._resolve_rule(policy, adverse, cutoff)
        return evaluate_performance(self._context, by, rule, frequency, bands, challenger)

    def detect_drift(
        self,
        rows: Any,
        target: Any = None,
        period: Any = None,
        *,
        adverse: Hashable | None = None,
        cutoff: float | None = None,
        policy: ReasonPolicy | None = None,
        frequency: Frequency = "month",
        max_rows: int | None = None,
        weights: Any = None,
    ) -> Drift:
        """Compare new rows with `data`, and find the changes that move the predictions.

        Args:
            rows: The new rows. They may have further columns.
            target: Their outcomes, or a column of `rows`. A missing one is not yet known.
            period: Each row's period or date, or a column of `rows`. Each period is judged alone.
            adverse, cutoff, policy: As in `reasons`. They add the decline rate and the frequency
                of each reason.
            frequency: The calendar period by which dates are grouped.
            max_rows: The maximum number of rows to explain; every row is still counted and scored.
                By default there is no limit if values are exact and cheap.
            weights: The rows' weights, or a column of `rows`, if they have such weights as `data`
                has. They weigh the outcomes, and both tables are otherwise compared unweighted.

        Returns:
            A `Drift`, with its `findings` and `status`, each feature's PSI and its part of the
            shift in mean score, and `.report(path)`.

        Example:
            >>> drift = ex.detect_drift(X[:2000].assign(age=X["age"][:2000] * 12))
            >>> drift.status, drift.findings[0].code, drift.findings[0].features
            ('fail', 'unit_change', ('age',))
        """
        from whyso.experiments.drift import detect_drift

        rule = self._resolve_rule(policy, adverse, cutoff)
        options = {"frequency": frequency, "max_rows": max_rows}
        return detect_drift(self._context, rows, target, period, weights, rule=rule, **options)

    def narrative(
        self,
        row: Any = None,
        *,
        markdown: bool = False,
        adverse: Hashable | None = None,
        cutoff: float | None = None,
        policy: ReasonPolicy | None = None,
        protected: Any = None,
        max_rows: int | None = None,
    ) -> str:
        """Describe the whole model, or one row's prediction, in plain words.

        Args:
            row: One row, as for `shap`, or its position in `data`; by default, the whole model.
            markdown: Whether to return Markdown with headings, in place of plain text.
            adverse, cutoff, policy: As in `reasons`. They add the decision and its reasons.
            protected, max_rows: As in `report`.

        Returns:
            The text.

        Example:
            >>> text = ex.narrative(0, adverse=0, cutoff=0.5, max_rows=300)
        """
        from whyso.report.narrative.compose import compose_narrative
        from whyso.report.source import create_source

        rule = self._resolve_rule(policy, adverse, cutoff)
        is_index = isinstance(row, Integral)
        row = row if row is None or is_index else self._resolve_rows(row)[0]
        source = create_source(self._context, max_rows)
        return compose_narrative(source, row, markdown, rule, protected)

    def report(
        self,
        path: str | PathLike[str],
        *,
        title: str | None = None,
        top: int | None = None,
        max_rows: int | None = None,
        cases: bool = True,
        rows: Any = None,
        adverse: Hashable | None = None,
        cutoff: float | None = None,
        policy: ReasonPolicy | None = None,
        expect: Mapping[Hashable, Literal["up", "down"]] | None = None,
        refit: bool = False,
        checks: Iterable[str | Check] | None = None,
        thresholds: Mapping[str, Mapping[str, float]] | None = None,
        notes: Sequence[str] = (),
        challenger: Any = None,
        comparison: ModelComparison | None = None,
        drift: Drift | None = None,
        by: Any = None,
        frequency: Frequency | None = None,
        protected: Any = None,
    ) -> Path:
        """Write one offline HTML page that explains and audits the model, or its data as JSON.

        Args:
            path: The file to write or replace. A name that ends in ".json" gets JSON, and one that
                ends in ".xlsx" gets the tables as an Excel workbook.
            title: The page's heading.
            top: How many features get a plot of their own; by default, 6.
            max_rows: How many rows of `data` to explain. By default this follows the model's cost.
            cases: False leaves out the single rows that the page otherwise shows.
            rows: More cases to show: a table, or a mapping from headings to single rows.
            adverse: With `cutoff`, as in `reasons`, gives declined cases their reasons.
            policy: As in `reasons`.
            expect: With `refit`, as in `audit`.
            checks: As in `audit`. The page says which default checks were left out.
            thresholds: As in `audit`. The page lists those that were changed.
            notes: Sentences on how the model and the table were prepared.
            challenger: A fitted model or an Explainer of the same columns and outcome, or a mapping
                from names to several, to judge beside the challengers that whyso fits. False
                omits the comparison with any, which takes the longest.
            comparison: The result of `whyso.compare` for this model and another, as a section.
            drift: The result of `detect_drift`, as a section.
            by: With `frequency`, as in `evaluate_performance`, adds performance by group.
            protected: Adds a fair-lending section on these groups, as `by` of `group_gap`. A list
                holds several attributes, such as `["sex", "race"]`. The model need not use them.

        Returns:
            The path of the file.

        Example:
            >>> path = ex.report("report.html", top=1, cases=False, max_rows=200)
        """
        from whyso.report.source import create_source
        from whyso.report.writing import write_report

        rule = self._resolve_rule(policy, adverse, cutoff)
        source = create_source(self._context, max_rows, expect, refit, checks, thresholds)
        return write_report(
            source,
            path,
            title=title,
            top=top,
            cases=cases,
            rows=rows,
            rule=rule,
            notes=notes,
            challenger=challenger,
            comparison=comparison,
            drift=drift,
            by=by,
            protected=protected,
            frequency=frequency,
        )

    def save_bundle(
        self,
        path: str | PathLike[str],
        policy: ReasonPolicy | None = None,
        *,
        include_outcomes: bool = False,
        allow_pickle: bool = False,
        allow_identifiers: bool = False,
    ) -> Path:
        """Write the model, the reference, the settings and a policy to one file, for `load_bundle`.

        The file holds no row labels, and no values of columns that the model does not use. It is
        loaded and verified before it replaces `path`.

        Args:
            path: The file to write or replace. The usual suffix is `.whyso`.
            policy: The `ReasonPolicy` to store; by default, the Explainer's.
            include_outcomes: Whether to also store `target` and `holdout`.
            allow_pickle: Whether to pickle a model that has no format of its own.
            allow_identifiers: Whether to accept a model that uses or stores an identifier column.

        Returns:
            The path of the file.

        Example:
            >>> path = ex.save_bundle("income.whyso", whyso.ReasonPolicy(adverse=0, cutoff=0.8))
        """
        from whyso.storage.bundle import write_bundle

        policy = self._policy if policy is None else policy
        return write_bundle(
            self._from_context(self._context, policy)._state,  # validates the policy
            path,
            policy,
            include_outcomes=include_outcomes,
            allow_pickle=allow_pickle,
            allow_identifiers=allow_identifiers,
        )

    def serve(
        self,
        port: int = 8000,
        *,
        host: str = "127.0.0.1",
        token: str | None = None,
        allowed_hosts: Sequence[str] = (),
        max_rows: int = 1000,
        max_body_bytes: int = 2**22,
        allow_unseen: bool = False,
        explorer: bool = True,
        real_cases: bool = False,
        block: bool = True,
    ) -> Service:
        """Serve Shapley values, reasons under the Explainer's policy, and a page over HTTP.

        It needs the extra `serve`.

        Args:
            port: The port to bind; 0 takes a free one.
            host: The address to bind.
            token: The bearer token that clients must send. It is required if `host` or one of
                `allowed_hosts` is not a loopback address.
            allowed_hosts: Further names that the Host header may have.
            max_rows: The maximum number of rows in a request.
            max_body_bytes: The maximum size of a request's body.
            allow_unseen: Whether to accept labels that neither the model nor `data` has.
            explorer: Whether to serve the explorer page.
            real_cases: Whether the page shows rows of `data`, in place of made-up examples.
            block: Whether to print the URL and wait for Ctrl-C. Otherwise the service runs in the
                background until its `stop()`.

        Returns:
            The service, with its `url`. It is a context manager.

        Example:
            >>> with ex.serve(port=0, block=False) as service:
            ...     service.url.startswith("http://127.0.0.1:")
            True
        """
        from whyso.server.service import Service
        from whyso.server.settings import ServerSettings

        settings = ServerSettings(
            host=host,
            port=port,
            token=token,
            allowed_hosts=allowed_hosts,
            max_rows=max_rows,
            max_body_bytes=max_body_bytes,
            allow_unseen=allow_unseen,
            explorer=explorer,
            real_cases=real_cases,
        )
        service = Service(self._context, self._policy, self._bundle_hash, settings)
        if block:
            print(service.url, flush=True)
            service.wait_until_interrupted()
        return service

    def __repr__(self) -> str:
        context, model = self._state, self._state.model
        reason = "" if model.fallback_reason is None else f", because {model.fallback_reason}"
        return (
            f"Explainer of {model.name} ({model.backend}{reason}): {len(context.features):,} "
            f"features, {len(context.reference):,} reference rows, in "
            f"{model.outputs.format_unit('score')}"
        )

    @property
    def model(self) -> Any:
        """The fitted object or function that is explained."""
        return self._state.model.estimator

    @property
    def _context(self) -> Context:
        self._state.model.require_unchanged(self._state.reference)
        return self._state

    def _resolve_rule(
        self, policy: ReasonPolicy | None, adverse: Any, cutoff: Any, **settings: Any
    ) -> DeclineRule:
        """Return a call's rule. Without a `policy`, the Explainer's own applies."""
        from whyso.decisions.policy import resolve_rule

        rule = resolve_rule(self._policy if policy is None else policy, adverse, cutoff, **settings)
        if rule.policy is not None:
            from whyso.decisions.reasons.codes import get_reason_codes

            get_reason_codes(self._state, rule.policy)  # validates its feature names
        return rule

    def _resolve_rows(self, rows: Any) -> tuple[Table, bool]:
        """Return the validated rows, and whether they are the reference, whose weights apply."""
        reference, weights = self._state.reference, self._state.weights
        if rows is None:
            return reference, True
        table = validate_rows(rows, self._state)
        # `data` passed again must keep its weights in averages.
        is_weighted = len(table) == len(reference) and weights.min() < weights.max()
        is_reference = bool(is_weighted and reference.has_same_rows(table))
        return reference if is_reference else table, is_reference


def load_bundle(
    path: str | PathLike[str], trust_pickle: bool = False, *, threads: int | None = None
) -> Explainer:
    """Read a file that `Explainer.save_bundle` wrote, and verify its model's outputs.

    A truncated, altered or newer bundle raises ValueError.

    Args:
        path: The file. Its suffix is ignored.
        trust_pickle: Whether to also open a bundle whose model is a pickle, which runs any code
            inside it. No other bundle runs code when it is loaded.
        threads: How many threads to use; by default, one for each core.

    Returns:
        The `Explainer`, with the bundle's `policy` and its `bundle_hash`.

    Example:
        >>> loaded = whyso.load_bundle(ex.save_bundle("income.whyso"))
        >>> loaded.shap(X[:3]).values.shape
        (3, 14)
    """
    from whyso.storage.bundle import read_bundle

    return Explainer._from_context(*read_bundle(path, trust_pickle, threads))
