"""The blocks of a page, and their rendering as HTML or as the sheets of a workbook."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes

from whyso.audit.finding import Status
from whyso.io.atomic_write import write_text_atomically
from whyso.plots.svg import render_svg
from whyso.report.page_path import validate_page_path
from whyso.report.workbook import Sheet, write_workbook
from whyso.runtime.forked_map import map_forked
from whyso.text.layout import measure_width

BADGES = {"fail": "Failed", "warn": "Caution", "pass": "Passed", "skipped": "Not run"}  # by status
_WIDTH_INCHES = 5.2  # legible on a phone
_MAX_WORD_WIDTH = 20  # characters, above which a word in a table may be broken
_WIDTH_CLASSES = {"wide": 95, "widest": 115}  # the characters that fit on paper without each


class Chart(NamedTuple):
    alt: str
    plot: Callable[[], Axes]  # the page calls it, under its own matplotlib style


class Card(NamedTuple):
    """Text beside one chart, or above two."""

    heading: str
    paragraphs: Sequence[str]
    charts: Sequence[Chart]
    items: Sequence[str] = ()  # a numbered list under the paragraphs
    cautions: Sequence[str] = ()


class Notice(NamedTuple):
    """A statement under a badge."""

    status: Status  # sets the colour
    badge: str
    heading: str
    paragraphs: Sequence[str] = ()
    items: Sequence[str] = ()


class Bar(NamedTuple):
    label: str
    length: float  # from 0 to 1
    value: str
    remark: str = ""


class TableBlock(NamedTuple):
    """A table, in which each row's first cell is its header."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    has_long_text: bool = False  # if so, its rows are stacked on a narrow screen
    frame: pd.DataFrame | None = None  # the same table with unrounded numbers, for a workbook


class SectionContent(NamedTuple):
    """One section of a page. With a `verdict`, it is laid out as the first screen, with `bars`."""

    heading: str
    paragraphs: Sequence[str] = ()
    cards: Sequence[Card] = ()
    facts: Sequence[tuple[str, str]] = ()  # a table of terms and their values
    tables: Sequence[TableBlock] = ()
    notices: Sequence[Notice] = ()
    verdict: Notice | None = None
    bars: Sequence[Bar] = ()
    bar_heading: str = "What drives it"
    bar_caption: str = "Each feature’s share of what moves the predictions"
    anchor: str = ""  # its HTML id; by default, from its number
    sheets: Sequence[Sheet] = ()  # only in a workbook, such as the data behind its charts
    facts_caption: str = ""
    has_tables_first: bool = False  # above the notices and cards


def write_page(
    path: str | PathLike[str], subtitle: str, title: str, sections: Sequence[SectionContent]
) -> Path:
    """Write the page atomically, as a workbook if `path` ends in .xlsx, and return its path.

    In HTML, text is escaped and charts are embedded. A workbook has no charts.
    """
    destination = validate_page_path(path, allow_json=False)
    if destination.suffix.lower() == ".xlsx":
        write_workbook(destination, subtitle, title, _collect_sheets(sections))
        return destination
    environment = Environment(
        loader=PackageLoader("whyso.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    charts = [chart for section in sections for card in section.cards for chart in card.charts]
    chart_urls = dict(zip(map(id, charts), map_forked(_encode_chart, charts), strict=True))
    environment.filters["get_chart_url"] = lambda chart: chart_urls[id(chart)]
    environment.filters["classify_width"] = _classify_width
    environment.tests["long_word"] = lambda text: _measure_longest_word(text) > _MAX_WORD_WIDTH
    variables = {"subtitle": subtitle, "title": title, "sections": sections}
    write_text_atomically(destination, environment.get_template("page.html").render(variables))
    return destination


def _collect_sheets(sections: Sequence[SectionContent]) -> list[Sheet]:
    """Return each section's sheets, and then one with the page's prose."""
    sheets = [sheet for section in sections for sheet in _iter_sheets(section)]
    rows = [(section.heading, *row) for section in sections for row in _iter_prose(section)]
    prose = pd.DataFrame(rows, columns=["Section", "Subject", "Text"])
    sheets.append(Sheet("Text", "The page’s sentences, which qualify its tables", prose))
    return [sheet for sheet in sheets if len(sheet.frame)]


def _iter_sheets(section: SectionContent) -> Iterator[Sheet]:
    heading = section.heading
    if section.verdict:
        yield Sheet("Verdict", f"{heading}: the verdict", _tabulate_notices([section.verdict]))
    yield Sheet(heading, f"{heading}: each result", _tabulate_notices(section.notices))
    has_one_table = len(section.tables) == 1 and not (section.notices or section.facts)
    for table in section.tables:
        caption, frame = table.caption, table.frame
        if frame is None:  # its cells stay text, since a number cannot be told from a label
            frame = pd.DataFrame(list(table.rows), columns=list(table.header))
        yield Sheet(heading if has_one_table else caption, f"{heading}: {caption}", frame)
    yield from section.sheets
    facts = pd.DataFrame(list(section.facts), columns=["Term", "Value"])
    yield Sheet(heading, section.facts_caption or heading, facts)


def _tabulate_notices(notices: Sequence[Notice]) -> pd.DataFrame:
    """Return a row for each paragraph and item of each notice."""
    rows = [
        (notice.badge, notice.heading, text)
        for notice in notices
        for text in [*filter(None, notice.paragraphs), *notice.items] or [""]
    ]
    return pd.DataFrame(rows, columns=["Result", "Subject", "Text"])


def _iter_prose(section: SectionContent) -> Iterator[tuple[str, str]]:
    """Yield the subject and the text of each paragraph, bar and line of a card."""
    yield from (("", text) for text in section.paragraphs if text)
    for bar in section.bars:
        yield bar.label, ": ".join(filter(None, [bar.value, bar.remark]))
    for card in section.cards:
        texts = *card.paragraphs, *card.items, *(f"Note. {text}" for text in card.cautions)
        yield from ((card.heading, text) for text in texts if text)


def _measure_longest_word(text: object) -> int:
    return max(map(measure_width, str(text).split()), default=0)


def _classify_width(table: TableBlock) -> str:
    """Return the CSS classes, each after a space, that make `table` fit the width of paper."""
    columns = zip_longest(table.header, *table.rows, fillvalue="")
    widths = (min(max(map(_measure_longest_word, cells)), _MAX_WORD_WIDTH) for cells in columns)
    total = sum(width + 2 for width in widths)
    return "".join(f" {name}" for name, limit in _WIDTH_CLASSES.items() if total > limit)


def _encode_chart(chart: Chart) -> str:
    """Return the chart as the data URL of an SVG image."""
    image = render_svg(chart.plot, _WIDTH_INCHES).encode()
    return f"data:image/svg+xml;base64,{b64encode(image).decode()}"
