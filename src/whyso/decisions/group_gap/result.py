"""The result of comparing groups."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import astuple, dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from whyso.data.arguments import resolve_top_count, validate_choice
from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.cells import take_labels
from whyso.decisions.group_gap import findings
from whyso.decisions.group_gap.groups import Rates
from whyso.decisions.group_gap.membership import SEPARATOR, find_group
from whyso.results.json_values import format_json
from whyso.results.output_axis import choose_plot_output, create_output_columns, expand_output_axis
from whyso.results.result import MAX_SUMMARY_ROWS, FeatureEstimate, Summary, format_black_box_facts
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_number, format_percent, format_rate, format_value, join_words

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_PROXY_ASSOCIATION = 0.3
DEFAULT_TOP = 10
JSON_VERSION = 1
_RATE_LABELS = {"outcome": "Real outcome", "prediction": "Mean prediction", "declined": "Declined"}
_ESTIMATED_GAP_NOTE = "Groups are probabilities, which may overstate the gap, or hide a proxy."
_ERROR_RATES = "false_declines", "false_approvals"
_ROWS_NOUNS = {"data": "`data`, which the model may have been fitted on", "holdout": "the holdout"}


@dataclass(frozen=True, eq=False, repr=False)
class GroupGap(FeatureEstimate):
    """Differences between groups in outcomes, predictions and scores.

    Arrays have an entry for each group. Several outputs add a last axis, named by `outputs`.
    With an exposure, outcomes, predictions and scores are per unit of it.

    Attributes:
        by: The label of the grouping column, or of the intersected ones.
        groups: The groups' names.
        baseline: The name of the group that the others are compared with.
        rows: Each group's row count; with probabilities, the expected count.
        shares: Each group's fraction of the reference's weight.
        outcome: The mean target, with `values`, `low` and `high`; None without usable targets.
        prediction: The mean prediction, in the same form.
        declined: The decline rate, in the same form and with no output axis; None without `cutoff`.
        score: The mean score.
        gap: The mean score minus the baseline's.
        values: Each feature's contribution to `gap` (groups × features); they sum to it.
        stderr: The standard errors of `values`; None if `exact`.
        features: The features' names.
        association: How well each feature distinguishes the group from the baseline, from 0 to 1
            (groups × features). NaN for the baseline, and for a feature that the model ignores.
        proxies: The names of the proxy features, strongest first. With probabilities, the list
            may omit some.
        group_feature_index: The index of the feature that holds `by`, if the model uses it; a
            tuple if several do.
        explained_rows: The number of rows from which `values` were computed.
        unit: The unit of the score.
        units: That unit for each output.
        response_units: The unit of `outcome` and `prediction`, for each output.
        outputs: The outputs' names; None for a single output.
        is_probability: Whether `outcome` and `prediction` are probabilities.
        rule: The clause that completes "Declined when"; None without `cutoff`.
        outcome_note: Sentences on the targets that `outcome` omits, and on omitted error rates.
        note: Why the model was explained as a black box, if it was.
        adverse_impact_ratio: The approval rate over the baseline's; None without `cutoff`.
        adverse_impact_interval: Its 95% interval (groups × 2).
        weighted_impact_ratio: With probabilities, the ratio of probability-weighted rates.
        has_probabilities: Whether `by` gave probabilities in place of labels.
        predictability: The held-out AUC with which the features together, apart from `by`, tell the
            group from the baseline, in the form of `declined`. NaN for under 20 rows.
        calibration_error: The mean of prediction minus outcome, in the form of `outcome`; None
            unless the model predicts a mean or a probability.
        false_declines: The fraction declined among rows without the adverse outcome, in the form of
            `declined`; None unless the outcome is a class.
        false_approvals: The fraction approved among rows with the adverse outcome.
        judged_sample: The source of the last three: "holdout" if its groups are known, or "data".
        judged_rows: That sample's rows whose outcome is known.
        adverse_rows: Those of them that have the adverse outcome.
    """

    by: str
    groups: tuple[Hashable, ...]
    baseline: Hashable
    rows: Ints
    shares: Floats
    outcome: Rates | None
    prediction: Rates
    declined: Rates | None
    score: Floats
    gap: Floats
    values: Floats
    association: Floats
    group_feature_index: int | tuple[int, ...] | None
    explained_rows: int
    unit: str
    units: tuple[str, ...]
    response_units: tuple[str, ...]
    outputs: tuple[Hashable, ...] | None
    is_probability: bool
    rule: str | None
    outcome_note: str | None
    note: str | None
    adverse_impact_ratio: Floats | None = None
    adverse_impact_interval: Floats | None = None
    weighted_impact_ratio: Floats | None = None
    has_probabilities: bool = False
    predictability: Rates | None = None
    calibration_error: Rates | None = None
    false_declines: Rates | None = None
    false_approvals: Rates | None = None
    judged_sample: Literal["data", "holdout"] | None = None
    judged_rows: Ints | None = None
    adverse_rows: Ints | None = None

    @property
    def proxies(self) -> list[Hashable]:
        """The features associated with a group that contribute to its gap, strongest first."""
        return [self.feature_groups.names[j] for j in self.rank_proxies()]

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each group: its rates, mean score, gap, impact ratio and errors."""

        def create_columns(named: dict[str, Rates]) -> dict[str, Floats]:
            columns: dict[str, Floats] = {}
            for name, rates in named.items():
                keys = name, f"{name}_low", f"{name}_high"
                outputs = self.outputs if rates.values.ndim > 1 else None
                columns |= create_output_columns(
                    dict(zip(keys, astuple(rates), strict=True)), outputs
                )
            return columns

        columns = {"rows": self.rows, "share": self.shares, **create_columns(self._get_rates())}
        columns |= create_output_columns({"score": self.score, "gap": self.gap}, self.outputs)
        if ratios := self.get_impact_rates():
            columns |= create_columns({"adverse_impact_ratio": ratios})
        if self.weighted_impact_ratio is not None:
            columns["weighted_impact_ratio"] = self.weighted_impact_ratio
        columns |= create_columns(self._get_rates([*_ERROR_RATES, "calibration_error"]))
        return pd.DataFrame(columns, pd.Index(self.groups, name=self.by, tupleize_cols=False))

    def by_feature(self) -> pd.DataFrame:
        """Return a row for each feature in each group but the baseline, with its contribution."""
        is_compared = np.arange(len(self.groups)) != self._baseline_index
        indices = np.nonzero(np.broadcast_to(is_compared[:, np.newaxis], self.association.shape))
        stderr = np.zeros(self.values.shape) if self.stderr is None else self.stderr
        split = {"contribution": self.values[indices], "stderr": stderr[indices]}
        columns = {
            "group": take_labels(self.groups, indices[0]),
            "feature": take_labels(self.feature_groups.names, indices[1]),
            **create_output_columns(split, self.outputs),
            "association": self.association[indices],
            "proxy": (is_proxy := self.proxy_mask[indices]),
        }
        if self.has_probabilities:  # they cannot show that a feature is not a proxy
            columns["proxy"] = pd.arrays.BooleanArray(is_proxy, mask=~is_proxy)
        return pd.DataFrame(columns)

    def to_json(self) -> str:
        """Return the rule, the proxies and the rows of `to_frame` and `by_feature`, as JSON."""
        frame = self.to_frame()
        if (areas := self.predictability) is not None:
            frame[["predictability", "predictability_low", "predictability_high"]] = np.transpose(
                astuple(areas)
            )
        names = "by", "baseline", "rule", "unit", "has_probabilities", "judged_sample", "proxies"
        document = {"version": JSON_VERSION} | {name: getattr(self, name) for name in names}
        used = [
            self.feature_groups.names[j]
            for j in self._group_feature_indices
            if self.values[:, j].any()
        ]
        return format_json(
            document
            | {
                "proxy_note": findings.HIDDEN_PROXY_NOTE if self.has_probabilities else None,
                "used_group_features": used,
                "groups": frame.rename_axis("group").reset_index().to_dict("records"),
                "by_feature": self.by_feature().to_dict("records"),
            }
        )

    def format_errors(self) -> list[str]:
        """Return a text table of the error rates, and of the first output's calibration, if any."""
        columns = {self.by: list(map(format_value, self.groups))}
        for name, rates in self._get_rates([*_ERROR_RATES, "calibration_error"]).items():
            format_cell = (
                format_rate
                if name in _ERROR_RATES
                else partial(format_number, digits=2, signed=True)
            )
            columns[name.replace("_", " ")] = [
                "{} ({} to {})".format(*map(format_cell, row))
                if np.isfinite(row).all()
                else "unknown"
                for row in np.array(astuple(rates)).reshape(3, len(self.groups), -1)[..., 0].T
            ]
        if len(columns) == 1 or self.judged_sample is None:
            return []
        title = f"Errors with 95% intervals, on {_ROWS_NOUNS[self.judged_sample]}"
        return [
            Summary(title, [], [list(columns), *zip(*columns.values(), strict=True)], 0).to_text()
        ]

    def plot(
        self,
        ax: Axes | None = None,
        *,
        kind: Literal["features", "rates", "impact", "errors"] = "features",
        group: Hashable | None = None,
        output: Hashable | None = None,
        top: int | None = None,
    ) -> Axes:
        """Draw one group's gap by feature, or every group's figures, and return the axes.

        Args:
            ax: Axes to draw on.
            kind: "features", "rates", "impact" for the adverse impact ratios, or "errors" for the
                false declines and false approvals.
            group: Whose gap to split; by default, the largest group's after the baseline.
            output: The class or target to draw.
            top: The number of features that get a separate bar.
        """
        from whyso.plots import group_gap as plots

        validate_choice("kind", kind, ("features", "rates", "impact", "errors"))
        labels = [format_value(name) for name in self.groups]
        if kind == "impact":
            if (impact := self.get_impact_rates()) is None:
                raise ValueError('kind="impact" needs a result with `adverse` and `cutoff`.')
            ratios, weighted = np.array(astuple(impact)), self.weighted_impact_ratio
            baseline, threshold = format_value(self.baseline), findings.CUSTOMARY_RATIO
            return plots.draw_impact_ratios(
                labels, ratios, baseline, threshold, ax, weighted_ratios=weighted
            )
        interval_notes = [plots.PROBABILITY_NOTE] * self.has_probabilities
        if kind == "errors":
            if not (errors := self._get_rates(_ERROR_RATES)):
                raise ValueError('kind="errors" needs class outcomes, `adverse` and `cutoff`.')
            declines, approvals = (np.array(astuple(rates)) for rates in errors.values())
            return plots.draw_error_rates(labels, declines, approvals, ax, notes=interval_notes)
        k, notes = choose_plot_output(output, self.outputs)
        if kind == "rates":
            notes += interval_notes
            series = {_RATE_LABELS[name]: arrays for name, arrays in self._stack_rates(k).items()}
            if not self.is_probability and "Declined" in series:
                del series["Declined"]
                notes.append("Declines have another unit; to_frame() has them.")
            notes += [f"Declined when {self.rule}."] if "Declined" in series else []
            axis = self.response_units[k]
            axis = f"Share declined, and {axis}" if "Declined" in series else axis
            return plots.draw_group_rates(
                labels, series, axis, self.is_probability, notes=notes, ax=ax
            )

        largest = self._rank_other_groups()[0]
        code = largest if group is None else find_group(group, self.groups, "group")
        if code == self._baseline_index:
            raise ValueError(f"`group` is {group!r}, the baseline, which has no gap. Pick another.")
        values = expand_output_axis(self.values, self.outputs)[code, :, k]
        order = rank_descending(np.abs(values))[: max(np.count_nonzero(values), 1)]
        shown, rest = np.split(order, [resolve_top_count(top, DEFAULT_TOP)])
        labels = [self.feature_groups.labels[j] for j in shown]
        stderr = None
        if self.stderr is not None:
            stderr = expand_output_axis(self.stderr, self.outputs)[code, shown, k]
            notes += [self._describe_sampling(), "± is one standard error."]
        if group is None and len(self.groups) > 2:
            notes.append(f"One of {len(self.groups) - 1} gaps; group= picks another.")
        group, baseline = format_value(self.groups[code]), format_value(self.baseline)
        axis = f"Gap of {group} from {baseline}, in {self.units[k]}"
        is_proxy = self.proxy_mask[code, shown]
        notes += [_ESTIMATED_GAP_NOTE] * self.has_probabilities
        return plots.draw_gap_decomposition(
            labels,
            values[shown],
            stderr,
            is_proxy,
            values[rest],
            axis,
            notes,
            ax,
            self.has_probabilities,
        )

    @property
    def _baseline_index(self) -> int:
        return self.groups.index(self.baseline)

    @property
    def _group_feature_indices(self) -> list[int]:
        index = self.group_feature_index
        return [] if index is None else [index] if isinstance(index, int) else list(index)

    @property
    def proxy_mask(self) -> Bools:
        """Whether each feature is a proxy for each group (groups × features)."""
        contributes = expand_output_axis(self.values, self.outputs).any(axis=-1)
        is_other = ~np.isin(np.arange(len(self.feature_groups)), self._group_feature_indices)
        return np.asarray((self.association >= MIN_PROXY_ASSOCIATION) & contributes & is_other)

    def get_impact_rates(self) -> Rates | None:
        """Return the adverse impact ratios with their intervals; None without a cutoff."""
        if self.adverse_impact_ratio is None or self.adverse_impact_interval is None:
            return None
        return Rates(self.adverse_impact_ratio, *self.adverse_impact_interval.T)

    def rank_proxies(self) -> list[int]:
        """Return the feature indices of `proxies`."""
        strengths = np.where(self.proxy_mask, self.association, 0.0).max(axis=0)
        return [int(j) for j in rank_descending(strengths) if strengths[j]]

    def _rank_other_groups(self) -> list[int]:
        """Return the indices of the groups other than the baseline, the largest first."""
        return [int(k) for k in rank_descending(self.shares) if k != self._baseline_index]

    def _get_rates(self, names: Iterable[str] = _RATE_LABELS) -> dict[str, Rates]:
        return {name: rates for name in names if (rates := getattr(self, name)) is not None}

    def _stack_rates(self, output: int) -> dict[str, Floats]:
        """Return each rate's mean, lower end and upper end (3 × groups) for one output."""
        stacked = {name: np.array(astuple(rates)) for name, rates in self._get_rates().items()}
        return {name: a[..., output] if a.ndim > 2 else a for name, a in stacked.items()}

    def _describe_sampling(self) -> str:
        if self.explained_rows == self.rows.sum():
            return "The split is from sampled values."
        return f"The split is from {self.explained_rows:,} of {self.rows.sum():,} rows."

    def _build_summary(self) -> Summary:
        gaps, labels = expand_output_axis(self.gap, self.outputs)[:, 0], self.feature_groups.labels
        title = f"Gaps by {self.by} from {format_value(self.baseline)}, in {self.units[0]}"
        facts = [] if self.outputs is None else [f"The first of {len(self.outputs)} outputs."]
        facts += [f"Declined when {self.rule}."] if self.rule else []
        facts += [findings.PROBABILITY_NOTE] * self.has_probabilities
        others = self._rank_other_groups()
        compared = list(map(format_value, self.groups)), self._baseline_index, others
        facts += findings.describe_impact(self.get_impact_rates(), *compared)
        facts += findings.describe_weighted_impact(self.weighted_impact_ratio, compared[0], others)
        if used := [labels[j] for j in self._group_feature_indices if self.values[:, j].any()]:
            is_one_column = not (self.has_probabilities or SEPARATOR in self.by)
            facts.append(f"The model uses {self.by if is_one_column else join_words(used)} itself.")
        proxies = [labels[j] for j in self.rank_proxies()]
        is_input = bool(self._group_feature_indices)
        facts += findings.describe_proxies(
            proxies, self.predictability, *compared, is_input, self.has_probabilities
        )
        if self.judged_sample and self.false_declines:
            facts.append(f"Error rates are measured on {_ROWS_NOUNS[self.judged_sample]}.")
        facts += [self.outcome_note] if self.outcome_note else []
        facts += [] if self.exact else [self._describe_sampling()]

        arrays, values = self._stack_rates(0), expand_output_axis(self.values, self.outputs)[..., 0]
        ratios = self.adverse_impact_ratio
        ratio_header = [] if ratios is None else ["impact ratio"]
        count_header = "expected rows" if self.has_probabilities else "rows"
        table = [[self.by, count_header, *arrays, *ratio_header, "gap", "most from"]]
        for code in [self._baseline_index, *others][:MAX_SUMMARY_ROWS]:
            line = [format_value(self.groups[code]), f"{self.rows[code]:,}"]
            for name, (mean, _, _) in arrays.items():
                is_percent = self.is_probability or name == "declined"
                formatter = format_percent if is_percent else format_number
                line.append("unknown" if np.isnan(mean[code]) else formatter(mean[code]))
            line += [] if ratios is None else [findings.format_ratio(ratios[code])]
            top_label = labels[np.argmax(values[code] * np.sign(gaps[code]))] if gaps[code] else ""
            table.append([*line, format_number(gaps[code], signed=True), top_label])
        facts += [*format_black_box_facts(self.note), findings.CAVEAT]
        return Summary(title, facts, table, len(self.groups) - len(table) + 1)
