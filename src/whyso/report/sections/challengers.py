"""The section that compares the model with its challengers."""

from __future__ import annotations

import pandas as pd

from whyso.report.data import ReportData
from whyso.report.narrative.quality import describe_challengers, format_lead
from whyso.report.page import SectionContent, TableBlock
from whyso.text.prose import capitalize_first, format_metric, format_name


def build_challengers(data: ReportData) -> SectionContent | None:
    """Return the model's main metric beside each challenger's, with the paired differences."""
    if isinstance(quality := data.quality, str):
        return None
    primary, challengers = quality.primary, quality.challengers
    label = capitalize_first(primary.metric.label)
    rows = [["This model", format_metric(primary.value), "", ""]]
    records: list[tuple[object, ...]] = [("This model", primary.value, None, None, None)]
    for challenger in challengers:
        name = format_name(challenger.name)
        name = name if challenger.kind == "custom" else capitalize_first(name)
        rows.append([name, format_metric(challenger.value), *format_lead(quality, challenger)])
        records.append((name, challenger.value, challenger.difference, *challenger.interval))
    header = ["Model", label, "This model’s lead", "95% interval"]
    frame = pd.DataFrame(records, columns=[*header[:3], "Low", "High"])
    table = TableBlock("The model and its challengers, on the same rows", header, rows, frame=frame)
    tables = [table] if challengers else []
    return SectionContent("Challengers", describe_challengers(data), tables=tables)
