"""Pages as Excel workbooks, read back with openpyxl."""

import json
import zipfile
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from report_cases import create_houses, predict_price

from whyso import Explainer
from whyso.cli import main
from whyso.report.page import Card, Chart, Notice, SectionContent, TableBlock, write_page
from whyso.report.workbook import create_sheet_names

TEXTS = [
    *("=1+1", "+44", "-5", "@x", "007", "1e5", "TRUE", "#N/A", "{=A1}", " padded ", "2024-01-02"),
    *("https://example.com/a", "mailto:a@example.com", "<r><t>a</t></r>", "<r>&</r>", "年齢😀"),
]


def read_sheets(path):
    workbook = openpyxl.load_workbook(path)
    return {sheet.title: [list(row) for row in sheet.values] for sheet in workbook}


def write_table(tmp_path, **fields):
    table = TableBlock(**{"caption": "Caption", "header": [], "rows": []} | fields)
    return write_page(tmp_path / "a.xlsx", "", "=2+2", [SectionContent("Table", tables=[table])])


@pytest.mark.parametrize("has_frame", [False, True])
def test_text_is_never_a_formula_a_number_or_a_link(tmp_path, has_frame):
    frame = pd.DataFrame([TEXTS], columns=TEXTS) if has_frame else None
    path = write_table(tmp_path, header=TEXTS, rows=[TEXTS], frame=frame)
    assert read_sheets(path)["Table"] == [TEXTS, TEXTS]
    assert read_sheets(path)["Contents"][0][0] == "=2+2"
    cells = [cell for row in openpyxl.load_workbook(path)["Table"] for cell in row]
    assert {(cell.data_type, cell.hyperlink, cell.quotePrefix) for cell in cells} == {
        ("s", None, True)
    }


def test_control_characters_become_spaces_and_long_text_is_truncated(tmp_path):
    path = write_table(tmp_path, header=["a\x00\x1bb\uffff"], rows=[["=a\r\nb"], ["x" * 40_000]])
    assert read_sheets(path)["Table"] == [["a b "], ["=a \nb"], ["x" * 32_767]]


def test_a_frames_values_keep_their_types_and_a_labelled_index_is_written(tmp_path):
    frame = pd.DataFrame(
        {
            "rate": [1 / 3, np.nan, np.inf],
            "count": pd.array([7, None, 2**60], "Int64"),
            "flag": [True, False, True],
            "day": pd.to_datetime(["2024-01-02", None, "1850-01-01"]).tz_localize("UTC"),
            "band": pd.cut([1, 2, 3], [0, 2, 4]),
        },
        pd.Index(["007", "b", "c"], name="level"),
    )
    assert read_sheets(write_table(tmp_path, frame=frame))["Table"] == [
        ["level", "rate", "count", "flag", "day", "band"],
        ["007", pytest.approx(1 / 3, 1e-15), 7, True, datetime(2024, 1, 2), "(0, 2]"],
        ["b", None, None, False, None, "(0, 2]"],
        ["c", "inf", str(2**60), True, "1850-01-01 00:00:00+00:00", "(2, 4]"],
    ]


def test_sheet_names_are_valid_and_unique(tmp_path):
    headings = ["a/b", "A:B", "History", "contents", "", "'", "'a'", *["x" * 40, "😀" * 30] * 2]
    names = create_sheet_names(headings)
    assert names[:4] == ["a b", "A B (2)", "History (2)", "contents (2)"]
    sections = [SectionContent(heading, facts=[("a", "b")]) for heading in headings]
    sheets = read_sheets(write_page(tmp_path / "a.XLSX", "", "", sections))
    assert list(sheets) == ["Contents", *names]
    assert [row[0] for row in sheets["Contents"][4:]] == names
    assert all(0 < len(name.encode("utf-16-le")) <= 62 for name in names)


def test_notices_and_prose_are_written_and_no_chart_is_drawn(tmp_path):
    verdict = Notice("warn", "Caution", "Check it", ["One defect."], ["A leak."])
    card = Card("Age", ["It rises."], [Chart("", lambda: pytest.fail("a chart was drawn"))])
    section = SectionContent("Summary", cards=[card], verdict=verdict)
    sheets = read_sheets(write_page(tmp_path / "a.xlsx", "", "", [section]))
    assert sheets["Verdict"][1:] == [["Caution", "Check it", t] for t in ("One defect.", "A leak.")]
    assert sheets["Text"][1:] == [["Summary", "Age", "It rises."]]


def test_an_interrupted_write_leaves_the_old_workbook(tmp_path, monkeypatch):
    (tmp_path / "a.xlsx").write_text("old")
    monkeypatch.setattr("xlsxwriter.Workbook.close", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_table(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_reports_workbook_has_its_figures_and_nothing_private(tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    houses = create_houses()
    prices = predict_price(houses) + np.random.default_rng(0).normal(0, 20, len(houses))
    explainer = Explainer(predict_price, houses, prices, labels={"rooms": "=1+1"})
    path = explainer.report(tmp_path / "a.xlsx")
    sheets, document = (
        read_sheets(path),
        json.loads(explainer.report(tmp_path / "a.json").read_text()),
    )
    assert sheets["Importance"][1:] == [
        ["=1+1", pytest.approx(120 / 145), pytest.approx(120)],
        ["town", pytest.approx(25 / 145), pytest.approx(25)],
    ]
    effects = pd.DataFrame(sheets["Effects"][1:], columns=sheets["Effects"][0])
    assert effects["Value"].tolist() == [1, 2, 3, 4, 5, "north", "south"]
    assert effects["Change from the average"].tolist() == [-200, -100, 0, 100, 200, 25, -25]
    assert [row[1] for row in sheets["Segments"][1:]] == pytest.approx(
        [segment["share"] for segment in document["segments"]]
    )
    typical = [row for row in sheets["Single cases"] if row[0] == "A typical prediction"]
    average, *contributions, prediction = (row[-1] for row in typical)
    assert average + sum(contributions) == pytest.approx(prediction)
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"north" in content and b"owner" not in content and b"deed-" not in content
    assert path.read_bytes() == explainer.report(tmp_path / "b.xlsx").read_bytes()


def test_a_pdf_path_is_refused_with_the_way_to_print(tmp_path):
    with pytest.raises(ValueError, match="print it to PDF"):
        Explainer(predict_price, create_houses()).report(tmp_path / "a.PDF")
    for arguments in (["demo"], ["trials", "1", "--save", str(tmp_path / "trials")]):
        result = CliRunner().invoke(main, [*arguments, "--out", str(tmp_path / "a.pdf")])
        assert result.exit_code == 1 and "print it to PDF" in result.output
    assert not list(Path(tmp_path).iterdir())


def test_a_page_without_a_json_form_refuses_that_suffix_before_any_work(tmp_path):
    (data := tmp_path / "data.csv").write_text("a,y\n1,0\n")
    for arguments in (["study", data, "--target", "y"], ["trials", "1", "--save", tmp_path / "t"]):
        result = CliRunner().invoke(
            main, list(map(str, [*arguments, "--out", tmp_path / "a.json"]))
        )
        assert result.exit_code == 1 and "no JSON form" in result.output
    assert list(tmp_path.iterdir()) == [data]
