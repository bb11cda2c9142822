"""Validating a page's destination. Commands call it before any slow import."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

from whyso.io.atomic_write import validate_output_path

_REMEDY_BY_SUFFIX = {
    ".pdf": "Write the page to a path that ends in .html, open it in a browser, and print it to "
    "PDF. From a shell: chromium --headless --no-pdf-header-footer --print-to-pdf=report.pdf "
    "report.html",
    ".xls": "For an Excel workbook, use a path that ends in .xlsx.",
}


def validate_page_path(path: str | PathLike[str], *, allow_json: bool = True) -> Path:
    """Return `validate_output_path(path)`; raise ValueError for a format that is not written."""
    if not allow_json and Path(path).suffix.lower() == ".json":
        raise ValueError(f"Cannot write {path}: this page has no JSON form. Use .html or .xlsx.")
    if remedy := _REMEDY_BY_SUFFIX.get(suffix := Path(path).suffix.lower()):
        raise ValueError(f"Cannot write {path}: whyso writes no {suffix} files. {remedy}")
    return validate_output_path(path)
