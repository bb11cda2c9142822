"""`ReportData` as a versioned JSON document, with the figures of the page and no others."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, TypeAlias

from whyso.audit import Finding
from whyso.report.cases import Case
from whyso.report.comparison_page import convert_comparison
from whyso.report.data import ReportData
from whyso.report.drift_document import build_drift_document
from whyso.report.effects import Effect
from whyso.report.expectations import Expectation
from whyso.report.fair_lending import convert_attribute
from whyso.report.narrative import structure, trust
from whyso.report.performance import PagePerformance
from whyso.report.quality import Quality
from whyso.results.json_values import format_json

JSON_VERSION = 1
_Record: TypeAlias = dict[str, Any]


def serialize_report(data: ReportData, title: str) -> str:
    """Return the JSON text. Fields are listed by name, so that a new one is never published unseen.

    If the model has a level error, predictions are null and only their changes are given.
    """
    formatter, audit, quality = data.formatter, data.audit, data.quality
    outputs = zip(formatter.outputs.names, formatter.names, data.mean_predictions, strict=True)
    level_fields = "kind predicted observed interval is_error row_count on_holdout"
    document = {
        "version": JSON_VERSION,
        "title": title,
        "notes": data.notes,
        "outputs": [
            {"name": name, "label": label, "mean_prediction": _filter_level(data, mean)}
            for name, label, mean in outputs
        ],
        "rows": data.rows._asdict(),
        "performance": None if isinstance(quality, str) else _convert_quality(quality),
        "evaluation": data.performance and _convert_evaluation(data.performance),
        "level": data.level and _select_fields(data.level.level, level_fields),
        "decision": data.rule and data.rule._asdict() | {"fraction": data.declined_fraction},
        "expectations": list(map(_convert_expectation, data.expectations)),
        "repair": data.repair and data.repair.cost and data.repair.cost._asdict(),
        "fair_lending": list(map(convert_attribute, data.protected)),
        "features": [
            _select_fields(feature, "name label share")
            | {"effect": (effect := data.effects.get(feature)) and _convert_effect(data, effect)}
            for feature in ([] if audit.find_failures("values") else data.features)
        ],
        **_convert_structure(data),
        "cases": [_convert_case(data, case) for case in data.cases],
        "audit": {
            "status": audit.status,
            "headline": trust.describe_headline(data),
            "omitted_checks": audit.omitted_checks,
            "changed_thresholds": list(map(asdict, audit.changed_thresholds)),
            "findings": list(map(_convert_finding, audit)),
        },
        "comparison": data.comparison and convert_comparison(data.comparison),
        "drift": data.drift and build_drift_document(data.drift),
        "provenance": data.provenance and asdict(data.provenance),
    }
    return format_json(document) + "\n"


def _select_fields(record: object, names: str) -> _Record:
    return {name: getattr(record, name) for name in names.split()}


def _filter_level(data: ReportData, predictions: Any) -> Any:
    return None if data.formatter.level_error else predictions


def _convert_finding(finding: Finding) -> _Record:
    numeric_fields = "" if finding.figure is None else "measure figure interval threshold"
    return _select_fields(finding, f"check code status kind message features {numeric_fields}")


def _convert_expectation(expectation: Expectation) -> _Record:
    example = expectation.counterexample
    return {
        **_select_fields(expectation, "label direction status proof row_fraction max_row_change"),
        "counterexample": example and _select_fields(example, "start end change is_real_row"),
    }


def _convert_quality(quality: Quality) -> _Record:
    return {
        **_select_fields(quality.performance, "row_count on_holdout"),
        **_select_fields(quality, "is_unseen repeated_count unknown_count mean_absolute_error"),
        "metrics": {e.metric.label: _select_fields(e, "value interval") for e in quality.estimates},
        "challenger": quality.challenger and asdict(quality.challenger),
        "challengers": list(map(asdict, quality.challengers)),
    }


def _convert_evaluation(performance: PagePerformance) -> _Record:
    records = performance.evaluation.to_records()
    del records["challengers"], records["notes"]
    return records | {"withheld_segment_count": performance.withheld_segment_count}


def _convert_effect(data: ReportData, effect: Effect) -> _Record:
    what_if = effect.what_if
    return {
        "column": effect.grid.feature,
        "output": effect.output,
        "method": "ale" if effect.means is None else "pdp",
        "points": effect.grid.format_points(),
        "fractions": effect.grid.fractions,
        "changes": effect.changes,
        "predictions": _filter_level(data, effect.means),
        "observed": effect.observed and effect.observed.table.to_dict("records"),
        "what_if": what_if
        and _select_fields(what_if, "by level")
        | {"steps": what_if.reached, "changes": what_if.values - what_if.base},
    }


def _convert_structure(data: ReportData) -> _Record:
    if data.structure is None:
        return {"segments": [], "interactions": None}
    segments = [
        {
            "rule": structure.format_conditions(leaf),
            "share": leaf.share,
            "predictions": _filter_level(data, leaf.predictions),
            "changes": leaf.predictions - data.mean_predictions,
            "output": output,
            "drivers": [{"feature": f.name, "change": change} for f, change in drivers.items()],
        }
        for leaf, output, drivers in data.structure.segments
    ]
    interactions = data.structure.interactions and {
        "output": data.structure.interaction_output,
        "share": min(data.structure.interactions.total, 1.0),
        "pairs": [[feature.name for feature in pair] for pair in data.structure.pairs],
    }
    return {"segments": segments, "interactions": interactions}


def _convert_case(data: ReportData, case: Case) -> _Record:
    reasons = case.decision.reasons if case.decision else []
    return {
        **_select_fields(case, "heading output"),
        "predictions": _filter_level(data, case.predictions),
        "contributions": [
            {"feature": contribution.feature.name, **_select_fields(contribution, "value change")}
            for contribution in case.contributions
        ],
        **_select_fields(case, "other_count other_change max_stderr"),
        "is_declined": case.decision and case.decision.is_declined,
        "score": case.decision and case.decision.score,
        "reasons": [reason._asdict() | {"feature": reason.feature.name} for reason in reasons],
    }
