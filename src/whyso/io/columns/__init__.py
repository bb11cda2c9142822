"""Parsing one column of a file as numbers, booleans, dates, durations or labels."""

from whyso.io.columns.parser import NA_MARKERS, ColumnParser, is_mostly_text

__all__ = ["NA_MARKERS", "ColumnParser", "is_mostly_text"]
