"""The principal reasons why each declined row was declined."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whyso.data.arguments import is_real_number, validate_choice, validate_integer
from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.decisions.decision import create_decision
from whyso.decisions.policy import REFERENCES, DeclineRule, ReasonPolicy
from whyso.decisions.reasons import points, ranking, references, stability, texts
from whyso.decisions.reasons.best_values import BestValues
from whyso.decisions.reasons.cited import CitedReasons
from whyso.decisions.reasons.codes import RowCodes, describe_codes, get_reason_codes
from whyso.decisions.reasons.contributions import AdverseScorer, get_adverse_scorer
from whyso.decisions.reasons.description_tables import look_up_descriptions
from whyso.decisions.reasons.result import Reasons
from whyso.decisions.reasons.screening import Screening, screen_resamples
from whyso.models.context import Context
from whyso.runtime.progress import Progress


def find_reasons(
    context: Context,
    rows: Table,
    rule: DeclineRule,
    *,
    against: str | None = None,
    top: int | None = None,
    wording: Mapping[Hashable, Any] | None = None,
    protected: Iterable[Hashable] | None = None,
    near: float | None = None,
    resamples: int = 20,
) -> Reasons:
    """Return the principal reasons of each declined row; see `Explainer.reasons` for the arguments.

    A row without a reason against the requested reference is retried with weaker requirements.
    """
    policy = rule.policy
    defaults = policy or ReasonPolicy
    against = defaults.against if against is None else against
    near, top = defaults.near if near is None else near, defaults.top if top is None else top
    validate_choice("against", against, REFERENCES)
    if not is_real_number(near) or not 0 < float(near) <= 1:
        raise ValueError(f"`near` is {near!r}. Pass a fraction of the approved rows, such as 0.1.")
    top = min(validate_integer("top", top, 1), len(context.features))
    resamples = validate_integer("resamples", resamples, 0)
    codes = None if policy is None else get_reason_codes(context, policy)
    parsed_wording = codes.wording if codes else texts.parse_wording(context, wording)
    is_protected = codes.is_protected if codes else texts.find_protected(context, protected)
    decision = create_decision(context, rule)
    scorer = get_adverse_scorer(decision)
    if against == "near_cutoff" and not references.has_approved(decision):
        raise ValueError(
            f"Every row of `data` is declined when {decision.rule}, so there are no approved rows "
            "near the cutoff to compare with. Check `adverse` and `cutoff`, or add approved rows "
            "to `data`."
        )
    get_near_scorer = partial(references.restrict_near_cutoff, decision, scorer, near)
    scorers = [scorer if against == "all" else get_near_scorer()]

    is_declined, predictions = decision.classify_rows(rows)
    declined = is_declined.nonzero()[0]
    declined_rows = rows if len(declined) == len(rows) else rows.take(declined)
    best = BestValues(scorer)
    row_codes = None if codes is None else codes.assign_rows(context, declined_rows)
    shared_codes = None if codes is None or codes.is_trivial else row_codes
    settings = top, resamples, best, shared_codes, defaults.min_contribution
    search = _ReasonSearch(scorers[0], declined_rows, *settings)
    is_fallback, is_best_only = np.zeros(len(declined), bool), None
    has_approved = not len(search.pending) or references.has_approved(decision)
    if len(search.pending):
        near_scorer = get_near_scorer()
        if against == "all":
            is_fallback[search.pending] = True
            scorers.append(near_scorer)
            search.rank_pending(near_scorer)
        # Only on the response scale must a declined row's contributions sum to more than 0.
        if near_scorer.is_softmax:
            near_scorer = replace(near_scorer, scale="response")
            search.rank_pending(near_scorer)
        if has_approved:
            search.rank_pending(near_scorer, force=True)
        # A row whose adverse features were all skipped still needs a reason, so it gets those.
        has_skipped = search.totals.skipped_total[search.pending] > 0
        if has_skipped.any():
            is_best_only = np.zeros(len(declined), bool)
            is_best_only[search.pending] = has_skipped
            search.best = replace(best, allows_skipping=False)
            search.rank_pending(near_scorer)
            if has_approved:
                search.rank_pending(near_scorer, force=True)

    ranked, is_listed = search.ranked, search.ranked.is_reason.copy()
    if len(search.pending):
        # A row that has no reason gets a placeholder entry, and does not fail the whole batch.
        placeholders = search.pending, 0
        is_listed[placeholders], ranked.features[placeholders] = True, -1
        for array in ranked.values, ranked.stderr, search.stability:
            array[placeholders] = np.nan
    entries = is_listed.ravel().nonzero()[0]
    declined_indices, ranks = np.divmod(entries, top)
    features, fallback = ranked.features.take(entries), is_fallback[declined_indices]
    has_feature, totals = features >= 0, search.totals
    if declined_rows is not rows:
        totals = ranking.Totals.create(np.full(len(rows), np.nan))
        totals.set_rows(declined, search.totals)
    cited = declined_rows, declined_indices, features, fallback.view(np.int8), parsed_wording
    descriptions = look_up_descriptions(scorers, best, *cited) or texts.describe_reasons(
        scorers, best, *cited
    )
    if is_best_only is not None:
        indices = np.flatnonzero(is_best_only[declined_indices] & has_feature)
        labels = context.features.labels
        descriptions = texts.describe_as_best(descriptions, labels, indices, features[indices])
    if codes is None or row_codes is None:
        code_indices, cites_protected = None, is_protected[features] & has_feature
    else:
        code_indices, cites_protected = describe_codes(codes, row_codes, declined_indices, features)
    return Reasons(
        index=rows.index,
        declined=is_declined,
        prediction=predictions,
        positions=declined[declined_indices],
        ranks=(ranks + 1) * has_feature,
        feature_indices=features,
        contributions=ranked.values.take(entries),
        stderr=None if search.is_exact else ranked.stderr.take(entries),
        stability=search.stability.take(entries),
        tied=ranked.is_tied.take(entries),
        protected=cites_protected,
        fallback=fallback,
        descriptions=descriptions,
        feature_groups=context.features,
        against=against,
        near=float(near),
        has_approved=has_approved,
        rule=decision.rule,
        unit=scorer.unit,
        note=context.model.fallback_reason,
        total_contribution=totals.total,
        skipped_contribution=totals.skipped_total,
        skipped_features=totals.skipped_features,
        code_names=None if codes is None else codes.names,
        code_indices=code_indices,
        score=points.compute_scores(decision, predictions),
        points_per_unit=points.get_points_per_unit(decision, scorer),
    )


class _RankedRows(NamedTuple):
    ranked: ranking.RankedReasons
    totals: ranking.Totals
    is_exact: bool
    # Rows × ranks. A batch whose contributions have a closed form leaves it to be completed.
    stability: Floats | Screening


class _ReasonSearch:
    """Accumulates the reasons of the declined `rows`, from a first attempt and later ones.

    Attributes:
        pending: The indices of the rows that have no reason yet.
    """

    def __init__(
        self,
        scorer: AdverseScorer,
        rows: Table,
        top: int,
        resamples: int,
        best: BestValues,
        codes: RowCodes | None,
        min_contribution: float,
    ) -> None:
        self._rows, self._top, self._resamples, self._codes = rows, top, resamples, codes
        self.best, self._min_contribution = best, min_contribution
        result = self._rank_rows(scorer, rows, codes, force=False)
        self.ranked, self.totals, self.is_exact, self.stability = result
        self.pending = (~self.ranked.is_reason[:, 0]).nonzero()[0]

    def rank_pending(self, scorer: AdverseScorer, force: bool = False) -> None:
        """Rank the pending rows. With `force`, the largest contribution counts, however small."""
        if not len(pending := self.pending):
            return
        rows, codes = self._rows.take(pending), self._codes and self._codes.take(pending)
        ranked, totals, is_exact, fractions = self._rank_rows(scorer, rows, codes, force)
        self.ranked.set_rows(pending, ranked)
        self.totals.set_rows(pending, totals)
        self.is_exact &= is_exact
        self.stability[pending], self.pending = fractions, pending[~ranked.is_reason[:, 0]]

    def _rank_rows(
        self, scorer: AdverseScorer, rows: Table, codes: RowCodes | None, force: bool
    ) -> tuple[ranking.RankedReasons, ranking.Totals, bool, Floats]:
        """Return the fields of `_RankedRows`, with the stability completed."""
        batches = list(references.split_batches(rows, scorer.context))
        if len(batches) == 1:
            ranked, totals, is_exact, fractions = self._rank_batch(scorer, rows, codes, force)
        else:
            ranked, totals, is_exact, fractions = self._rank_batches(scorer, batches, codes, force)
        if isinstance(fractions, Screening):  # all batches at once prepare each resample once
            skipped = totals.skipped_features
            cited = CitedReasons(ranked.features, skipped, codes, self._min_contribution)
            fractions = stability.compute_stability(scorer, rows, cited, fractions)
        return ranked, totals, is_exact, fractions

    def _rank_batches(
        self,
        scorer: AdverseScorer,
        batches: list[tuple[slice, Table]],
        codes: RowCodes | None,
        force: bool,
    ) -> _RankedRows:
        def rank_batch(batch: tuple[slice, Table]) -> _RankedRows:
            return self._rank_batch(scorer, batch[1], codes and codes.take(batch[0]), force)

        row_count = sum(len(rows) for _, rows in batches)
        ranked = ranking.RankedReasons.create(row_count, self._top)
        totals, is_exact = ranking.Totals.create(np.zeros(row_count)), True
        fractions, screenings = np.empty((row_count, self._top)), []
        with Progress("Reasons", row_count) as progress:
            results = scorer.context.map_parallel(rank_batch, batches)
            for (row_slice, rows), result in zip(batches, results, strict=True):
                ranked.set_rows(row_slice, result.ranked)
                totals.set_rows(row_slice, result.totals)
                is_exact &= result.is_exact
                if isinstance(result.stability, Screening):
                    screenings.append(result.stability)
                else:
                    fractions[row_slice] = result.stability
                progress.advance(len(rows))
        if not screenings:
            return _RankedRows(ranked, totals, is_exact, fractions)
        lost_counts, is_undecided = zip(*screenings, strict=True)
        screening = Screening(np.vstack(lost_counts), np.hstack(is_undecided))
        return _RankedRows(ranked, totals, is_exact, screening)

    def _rank_batch(
        self, scorer: AdverseScorer, rows: Table, codes: RowCodes | None, force: bool
    ) -> _RankedRows:
        rank_rows = ranking.force_one_reason if force else ranking.rank_reasons
        ranked, totals, contributions = rank_rows(scorer, rows, self._top, self.best, codes)
        ranking.drop_small_reasons(ranked, self._min_contribution)
        is_exact = not ranked.stderr.any() if force else contributions.stderr is None
        if not (resamples := self._resamples):
            return _RankedRows(ranked, totals, is_exact, np.full(ranked.values.shape, np.nan))
        skipped = totals.skipped_features
        cited = CitedReasons(ranked.features, skipped, codes, self._min_contribution)
        if contributions.is_closed_form:
            arguments = rows, contributions, cited, ranked.is_reason, resamples
            screening = screen_resamples(scorer, self.best.scorer, *arguments)
            return _RankedRows(ranked, totals, is_exact, screening)
        estimates = stability.estimate_stability(scorer, rows, cited, resamples, contributions)
        return _RankedRows(ranked, totals, is_exact, estimates)
