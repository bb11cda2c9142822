"""The report: `ReportData` (numbers), then `narrative` (sentences), `sections` and the page."""
