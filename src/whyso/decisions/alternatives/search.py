"""A greedy search over constraints, guided by each feature's part in the gap."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from whyso.data.arrays import Floats
from whyso.decisions.alternatives.samples import Sample
from whyso.decisions.alternatives.scoring import Criterion, Evaluation
from whyso.decisions.group_gap.decomposition import decompose_gaps
from whyso.decisions.group_gap.proxies import compute_group_associations
from whyso.decisions.group_gap.result import MIN_PROXY_ASSOCIATION
from whyso.diagnostics.repair import refit_with_constraints
from whyso.diagnostics.repair.verification import measure_interaction_order
from whyso.evaluation.metrics.task_metrics import SkillMetric
from whyso.evaluation.refitting import RefitError
from whyso.models.attribution import AttributionOptions
from whyso.models.context import Context
from whyso.models.response_direction import find_response_direction
from whyso.results.selection import get_column_label
from whyso.runtime.progress import Progress
from whyso.stats.metrics import compute_ranks
from whyso.stats.ranking import rank_descending
from whyso.stats.sampling import select_spaced_indices
from whyso.text.format import get_first_line, join_words

BRANCH_COUNT = 3  # features that are tried in each round
SUFFICIENT_RATIO = 0.98
MIN_EXPLAINED_ROWS, EXPLAINED_ROWS_PER_GROUP = 1_000, 100
DIRECTION_ROWS = 300


@dataclass(frozen=True)
class Constraints:
    """The constraints of one refit, by reference column index."""

    dropped: tuple[int, ...] = ()  # the most recently dropped first
    directions: tuple[tuple[int, str], ...] = ()
    is_additive: bool = False

    def drop_columns(self, columns: Sequence[int]) -> Constraints:
        directions = tuple(entry for entry in self.directions if entry[0] not in columns)
        dropped = tuple(dict.fromkeys([*columns, *self.dropped]))
        return replace(self, dropped=dropped, directions=directions)

    def is_equivalent(self, other: Constraints) -> bool:
        """Return whether they differ at most in the order of `dropped`."""
        return (
            set(self.dropped) == set(other.dropped)
            and replace(self, dropped=other.dropped) == other
        )

    def to_arguments(
        self, context: Context, parameters: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        """Return the keyword arguments of `refit_with_constraints` that are set."""
        names = context.reference.names
        arguments = {
            "drop": [names[index] for index in self.dropped],
            "expect": {names[index]: direction for index, direction in self.directions},
            "max_interaction_order": 1 if self.is_additive else None,
            "parameters": parameters,
        }
        return {name: value for name, value in arguments.items() if value}

    def format_phrase(self, context: Context) -> str:
        """Return a phrase such as "additive; drop age and hours"."""
        features, labels = context.features, []
        for index in self.dropped:
            feature = features.column_to_feature[index]
            is_whole = set(features.get_columns(feature).tolist()) <= set(self.dropped)
            labels.append(
                features.labels[feature] if is_whole else get_column_label(context, index)
            )
        monotone = [get_column_label(context, index) for index, _ in self.directions]
        phrases = ["additive"] * self.is_additive
        for verb, names in ("drop", list(dict.fromkeys(labels))), ("monotone in", monotone):
            phrases += [f"{verb} {join_words(names, len(names))}"] * bool(names)
        return "; ".join(phrases) or "no change"


class Candidate(NamedTuple):
    constraints: Constraints
    evaluation: Evaluation  # on the search sample


class SearchResult(NamedTuple):
    original: Evaluation  # of the refit without constraints
    candidates: list[Candidate]
    notes: list[str]


def search_candidates(
    training: Context,
    sample: Sample,
    criterion: Criterion,
    group_columns: Sequence[int],
    kept_features: Sequence[int],
    max_candidates: int,
    parameters: Mapping[str, Any] | None,
) -> SearchResult:
    """Return up to `max_candidates` refits on `training`, none of which uses `group_columns`.

    Each round tightens the best candidate of the round before, even if that was no gain:
    a dropped feature's correlates take over its part, and must then be dropped too.
    """

    def fit_candidate(constraints: Constraints) -> Candidate:
        context = refit_with_constraints(training, **constraints.to_arguments(training, parameters))
        return Candidate(constraints, Evaluation(context, sample, criterion))

    with Progress("Refitting", max_candidates) as progress:
        original = fit_candidate(Constraints())
        current = fit_candidate(Constraints(tuple(group_columns))) if group_columns else original
        candidates, notes = [current], []
        progress.advance(1)
        while len(candidates) < max_candidates and current.evaluation.ratio < SUFFICIENT_RATIO:
            start = len(candidates)
            for constraints in _iter_tighter_constraints(
                current, kept_features, is_first=start == 1
            ):
                if len(candidates) == max_candidates:
                    break
                if any(constraints.is_equivalent(other) for other, _ in candidates):
                    continue
                try:
                    candidates.append(fit_candidate(constraints))
                except RefitError as error:
                    phrase = constraints.format_phrase(training)
                    notes.append(f"Not fitted: {phrase}. {get_first_line(error)}")
                else:
                    progress.advance(1)
            if len(candidates) == start:
                break
            current = _select_best(candidates[start:], current.evaluation)
    return SearchResult(original.evaluation, candidates, notes)


def _select_best(candidates: Sequence[Candidate], parent: Evaluation) -> Candidate:
    """Return the candidate that lies furthest above the line from `parent` to random approval."""
    metric = parent.performance.metric
    chance_level = metric.chance_level if isinstance(metric, SkillMetric) else 0.5
    slope = (1 - parent.parity) / max(parent.performance.value - chance_level, 0.01)
    return max(
        candidates, key=lambda c: c.evaluation.parity + slope * c.evaluation.performance.value
    )


def _iter_tighter_constraints(
    parent: Candidate, kept_features: Sequence[int], is_first: bool
) -> Iterator[Constraints]:
    """Yield distinct constraints that tighten those of `parent`, and leave it some feature."""
    constraints, evaluation = parent
    context, criterion = evaluation.sample_context, evaluation.criterion
    features, parts = context.features, _compute_adverse_parts(evaluation)
    offsets = features.column_to_feature[list(context.declaration.offset_columns)]
    used = np.setdiff1d(features.column_to_feature[context.model.get_used_columns()], offsets)
    ranked = [j for j in rank_descending(parts).tolist() if parts[j] > 0 and j in used]
    droppable = [j for j in ranked if j not in kept_features]
    subsets = [[j] for j in droppable[:BRANCH_COUNT]]
    if is_first:
        associations = compute_group_associations(
            context, evaluation.sample.groups, criterion.baseline
        )
        subsets.append(
            [j for j in droppable if associations[criterion.group, j] >= MIN_PROXY_ASSOCIATION]
        )
    # On a wide table no one feature moves the ratio, so those with half of the gap go together.
    cumulative = np.cumsum(parts[droppable])
    subsets.append(droppable[: 1 + np.count_nonzero(cumulative < cumulative[-1:] / 2)])
    for subset in dict.fromkeys(map(tuple, subsets)):
        if 0 < len(subset) < len(used):
            yield constraints.drop_columns(
                [k for j in subset for k in features.get_columns(j).tolist()]
            )
    if is_first and context.model.backend != "linear":
        if (measure_interaction_order(context.model) or 0) > 1:
            yield replace(constraints, is_additive=True)
        if directions := _find_directions(context, ranked):
            yield replace(constraints, directions=directions)


def _compute_adverse_parts(evaluation: Evaluation) -> Floats:
    """Return each feature's part of the gap in score; positive if it disadvantages the group."""
    context, criterion, groups = (
        evaluation.sample_context,
        evaluation.criterion,
        evaluation.sample.groups,
    )
    max_rows = max(MIN_EXPLAINED_ROWS, EXPLAINED_ROWS_PER_GROUP * len(groups))
    parts = decompose_gaps(context, groups, criterion.baseline, max_rows)[0][criterion.group]
    # Of several outputs, the one that best separates declined from approved rows drives the rule.
    scores = context.get_perturbation_predictor(context.reference).predict("score")
    declines = 1 - evaluation.approvals.values
    covariances = (declines - declines.mean()) @ scores / np.maximum(scores.std(axis=0), 1e-300)
    output = np.abs(covariances).argmax()
    return np.asarray(np.sign(covariances[output]) * parts[:, output])


def _find_directions(context: Context, ranked: Sequence[int]) -> tuple[tuple[int, str], ...]:
    """Return the response's main direction in the first numeric features in `ranked`, by column."""
    if len(context.model.outputs) > 1:
        return ()
    rows = context.reference.take(select_spaced_indices(len(context.reference), DIRECTION_ROWS))
    values = context.model.compute_attribution(rows, context, AttributionOptions()).values[0]
    sign, directions = find_response_direction(context) or 1, []
    for feature in ranked:
        index, *others = context.features.get_columns(feature).tolist()
        column = rows.get_column(index)
        is_known = ~column.missing_mask
        if column.kind == "number" and not others and len(np.unique(column.values[is_known])) > 2:
            ranks = compute_ranks(column.values[is_known])
            covariance = (ranks - ranks.mean()) @ values[is_known, feature]
            directions.append((index, "up" if sign * covariance > 0 else "down"))
    return tuple(directions[:BRANCH_COUNT])
