"""A workbook's formats, formulas and merges give the values that a reader of the sheet sees.

`fixtures/workbooks/loans.*` hold one sheet as LibreOffice and, for `.xlsb`, SheetJS save it.
"""

import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from whyso.io import ReadOptions
from whyso.io.formats.workbook.number_formats import parse_number_format
from whyso.io.frame_parser import read_table
from whyso.io.table_file import TableFile
from whyso.scale.streaming import explain_file

SAMPLES = [
    Path(__file__).parents[1] / f"fixtures/workbooks/loans.{e}"
    for e in ("xlsx", "xls", "xlsb", "ods")
]
parametrize_samples = pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.suffix)


def read_sheet(path, **options):
    return read_table(TableFile(path, ReadOptions(**options, on_warning=len)))


def save_rows(path, rows, merged=(), formats=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell_range in merged:
        book.active.merge_cells(cell_range)
    for column, code in formats:
        for cell in book.active[column]:
            cell.number_format = code
    book.save(path)
    return path


def edit_member(path, name, edit):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    edited = edit(members[name].decode())
    assert edited != members[name].decode()
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in (members | {name: edited}).items():
            archive.writestr(member, content)


@parametrize_samples
def test_every_format_gives_the_same_table(path):
    expected = {
        "id": pd.Categorical(["007", "010", "123"]),
        "region": pd.Categorical(["North", "North", "South"]),
        "rate": [13.5, 7.125, 20],
        "tariff": [1.1, 1.25, 2],
        "formula": [3, np.nan, 4],
        "tenure": pd.to_timedelta([36, 3, 3], "h").as_unit("us"),
        "opened": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-02-01"]).as_unit("us"),
        "flag": [1, 0, 1] if path.suffix == ".ods" else [True, False, True],
    }
    actual = read_sheet(path, drop=("error", "amount"), percent="points")
    pd.testing.assert_frame_equal(actual, pd.DataFrame(expected))
    file = TableFile(path, ReadOptions(on_warning=len))
    assert file.read_ids(file.read_all(["tariff"]), "tariff").to_pylist() == [
        "1.10",
        "1.25",
        "2.00",
    ]


@parametrize_samples
def test_error_value_or_second_currency_raises(path):
    with pytest.raises(ValueError, match="row 2: column 'error' holds '#DIV/0!'"):
        read_sheet(path, drop=("amount",))
    with pytest.raises(ValueError, match=r"row 4: column 'amount'.*one currency"):
        read_sheet(path, drop=("error",))


@pytest.mark.parametrize(
    ("code", "value", "expected"),
    [
        ("00000", 1234, "01234"),
        ("000", 12345, "12345"),
        (r"000\-00\-0000", 12345678, "012-34-5678"),
        ('"C"0000_);(0)', 7, "C0007"),
        ("0.00", 1.1, "1.10"),
        ("0.00", 1.234, None),
        ("000", 1.5, None),
        ("#,##0", 1234, None),
        ("0.00E+00", 100, None),
        ("General", 7, None),
    ],
)
def test_number_format_is_applied_only_if_lossless(code, value, expected):
    assert parse_number_format(code).format_value(value) == expected


@pytest.mark.parametrize(
    ("labels", "code"),
    [
        (["007", "010"], "000"),
        (["7", "10"], "000"),
        ([7, 10], "000"),
        (["1.10", "1.20"], "0.00"),
        (["1.1", "1.2"], "0.00"),
    ],
)
@pytest.mark.parametrize("is_function", [False, True])
def test_stored_or_displayed_label_is_selected_to_match_the_model(
    tmp_path, labels, code, is_function
):
    rows = pd.DataFrame({"branch": labels * 20})
    model = make_pipeline(OneHotEncoder(), LinearRegression()).fit(rows, [0, 1] * 20)
    if is_function:
        model = lambda frame: frame.branch.astype(str) == str(labels[1])  # noqa: E731
    sheet_rows = [["branch", "id"], *([float(label)] * 2 for label in rows.branch)]
    path = save_rows(tmp_path / "rows.xlsx", sheet_rows, formats=[("A", code), ("B", code)])
    explain_file(model, path, path, out := tmp_path / "out.parquet", ids="id")
    output = pd.read_parquet(out)
    np.testing.assert_allclose(output["_prediction"], [0, 1] * 20, atol=1e-6)
    assert output["id"][0] == ("007" if code == "000" else "1.10")


ROWS = [["a", "b", "c"], ["x", 1, 2], ["y", 3, "=1+2"]]


@pytest.mark.parametrize("writer", ["openpyxl", "xlsxwriter", "no references", "ods"])
def test_uncalculated_formula_raises_only_if_its_column_is_read(tmp_path, writer):
    path, message = save_rows(tmp_path / "t.xlsx", ROWS), "row 3: column 'c'"
    options, dropped = {}, ("c",)
    if writer == "xlsxwriter":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for index, row in enumerate(ROWS):
                sheet.write_row(index, 0, row)
    elif writer == "no references":
        edit_member(path, "xl/worksheets/sheet1.xml", lambda xml: re.sub(r' r="\w+"', "", xml))
    elif writer == "ods":
        (path := tmp_path / "t.ods").write_bytes(SAMPLES[-1].read_bytes())
        result = r'(formula="of:=1\+2").*?</text:p>'
        edit_member(path, "content.xml", lambda xml: re.sub(result, r"\1>", xml))
        message, options = "row 2: column 'formula'", {"drop": ("error", "amount")}
        dropped = ("error", "amount", "formula")
    with pytest.raises(ValueError, match=f"{message} holds a formula without a stored result"):
        read_sheet(path, **options)
    assert len(read_sheet(path, drop=dropped)) >= 2


def test_uncalculated_xls_formula_raises_and_empty_cell_is_missing(tmp_path):
    book, path = xlwt.Workbook(), tmp_path / "t.xls"
    sheet = book.add_sheet("loans")
    for row, values in enumerate([["a", "b", "c"], [1, "", 2], [3, 4, xlwt.Formula("A3+B3")]]):
        for column, value in enumerate(values):
            sheet.write(row, column, value)
    book.save(path)
    with pytest.raises(ValueError, match="row 3: column 'c' holds a formula without"):
        read_sheet(path)
    assert read_sheet(path, drop=("c",)).b.isna().tolist() == [True, False]


def test_last_row_of_uncalculated_formulas_is_not_skipped_as_empty(tmp_path):
    with pytest.raises(ValueError, match=r"row 3.*formula"):
        read_sheet(save_rows(tmp_path / "t.xlsx", [["a", "b"], [1, 2], ["=A2", "=B2"]]))


def test_a_merged_title_and_a_two_level_header_are_read(tmp_path):
    rows = [["Loans"], ["id", "Amounts"], [None, "b", "c", "d"], ["x", 1, 2, 3], ["y", 4, 5, 6]]
    path = save_rows(tmp_path / "t.xlsx", rows, merged=["A1:D1", "A2:A3", "B2:D2"])
    assert read_sheet(path).to_dict("list") == {
        "id": ["x", "y"],
        "b": [1, 4],
        "c": [2, 5],
        "d": [3, 6],
    }


@pytest.mark.parametrize(
    ("merged", "message"), [("B2:C2", "row 2: column 'c'"), ("B1:B2", "row 2: column 'b'")]
)
def test_merge_across_columns_or_with_the_header_raises(tmp_path, merged, message):
    rows = [["a", "b", "c"], ["x", 1, 2], ["y", 3, 4]]
    with pytest.raises(ValueError, match=f"{message} is merged"):
        read_sheet(save_rows(tmp_path / "t.xlsx", rows, merged=[merged]))


@parametrize_samples
def test_workbook_format_is_detected_from_content(tmp_path, path):
    (renamed := tmp_path / "export.xls").write_bytes(path.read_bytes())
    dropped = ("error", "amount")
    pd.testing.assert_frame_equal(read_sheet(renamed, drop=dropped), read_sheet(path, drop=dropped))


@parametrize_samples
def test_truncated_workbook_raises(tmp_path, path):
    (truncated_path := tmp_path / path.name).write_bytes(path.read_bytes()[:2500])
    with pytest.raises(ValueError, match="damaged"):
        read_sheet(truncated_path)
