"""Each variant of a table file parses to the same frame, or raises and names an option."""

import bz2
import gzip
import json
import lzma
import weakref
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from whyso.io import ReadOptions
from whyso.io.column_schema import ColumnSchema
from whyso.io.formats import delimited
from whyso.io.frame_parser import parse_frame, read_table
from whyso.io.table_file import TableFile
from whyso.io.writing import write_tables

CLEAN = """id,name,amount,count,day,flag
007,"Smith, J",1200.5,3,2024-01-02,true
008,Zoë,-25000.25,1200,2024-02-13,false
009,None,,5,2024-03-04,true
"""
TABLE = pd.DataFrame(
    {
        "id": pd.Categorical(["007", "008", "009"]),
        "name": pd.Categorical(["Smith, J", "Zoë", "None"]),
        "amount": [1200.5, -25000.25, np.nan],
        "count": [3, 1200, 5],
        "day": pd.to_datetime(["2024-01-02", "2024-02-13", "2024-03-04"]).as_unit("us"),
        "flag": [True, False, True],
    }
)
SEMICOLONS = CLEAN.replace(",", ";").replace("Smith; J", "Smith, J")


def replace_all(text, *pairs):
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


def replace_dates(*days):
    return replace_all(CLEAN, *zip(["2024-01-02", "2024-02-13", "2024-03-04"], days, strict=True))


VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "padded": SEMICOLONS.replace(";", " ;  "),
    "padded quotes": SEMICOLONS.replace(";", ", "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": replace_all(
        SEMICOLONS, ("1200.5", "1.200,5"), ("25000.25", "25.000,25"), ("1200", "1.200")
    ),
    "thousands spaces": replace_all(
        SEMICOLONS, ("1200.5", "1\xa0200,5"), ("25000.25", "25 000,25")
    ),
    "dollars": replace_all(
        CLEAN, ("1200.5", '"$1,200.50"'), ("-25000.25", '"($25,000.25)"'), (",1200,", ',"$1,200",')
    ),
    "typographic minus": replace_all(CLEAN, ("-25000", "−25000")),
    "title": "Loans by branch\n\n" + CLEAN,
    "title in cells": '"Loans\nby branch",,,,,\nExported,today,,,,\n' + CLEAN,
    "empty rows": replace_all(CLEAN, ("\n008", "\n\n  \n,,,,,\n008")) + ",,,,,\n\n",
    "question mark": replace_all(CLEAN, ("None,,", "None,?,")),
    "NA": replace_all(CLEAN, ("None,,", "None, NA,")),
    "capitalized booleans": replace_all(CLEAN, ("true", "TRUE"), ("false", "False")),
    "separate accents": replace_all(CLEAN, ("ë", "e\u0308")),
    "day first": replace_dates("02/01/2024", "13/02/2024", "04/03/2024"),
    "month first": replace_dates("1/2/2024", "2/13/2024", "3/4/2024"),
    "German Excel": "sep=;\n"
    + replace_all(
        replace_dates("02/01/2024", "13/02/2024", "04/03/2024").replace(",", ";").replace("/", "."),
        ("Smith; J", "Smith, J"),
        ("1200.5", "1.200,50 €"),
        ("25000.25", "25.000,25 EUR"),
        ("None;;", "None;#NV;"),
        ("true", "WAHR"),
        ("false", "FALSCH"),
    ),
    "title with separators": "Loans, by branch, by day, 2024\n" + CLEAN,
    "footnotes": CLEAN + ",,,,,\nSource: the bank,,,,,\n\nAmounts in euros,,,,,\n",
    "SAS dates": replace_dates("02JAN2024", "13FEB2024:00:00:00", "04MAR2024"),
    "long dates": replace_dates('"Tuesday, January 2, 2024"', "13th February 2024", "4. Mar. 2024"),
    "dates with times": replace_dates(
        "2024-01-02T00:00:00Z", '"2/13/2024, 12:00 AM"', "04/Mar/2024"
    ),
    "month names": replace_dates("2 Jan 2024", "13-Feb-2024", '"March 4, 2024"'),
}


def read_path(path, options=None):
    return read_table(TableFile(path, options))


def parse_with_reference(path, reference_values):
    """Return column b, parsed with the schema of a reference column."""
    file = TableFile(path, ReadOptions(on_warning=len))
    schemas = {"b": ColumnSchema().with_reference_column(pd.Series(reference_values))}
    return parse_frame(file, file.read_all(["b"]), {"b": "b"}, schemas)["b"].tolist()


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read_content(tmp_path, notes):
    def write_and_read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_path(path, ReadOptions(**options, on_warning=notes.append))

    return write_and_read


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_parses_to_the_same_frame(read_content, variant):
    pd.testing.assert_frame_equal(read_content(VARIANTS[variant]), TABLE)


@pytest.mark.parametrize("extension", ["gz", "bz2", "xz", "zst"])
def test_compressed_file_is_read_and_a_truncated_one_raises(read_content, extension):
    compressors = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
    compress = compressors.get(extension, lambda data: pa.compress(data, "zstd", asbytes=True))
    compressed = compress(SEMICOLONS.encode())
    pd.testing.assert_frame_equal(read_content(compressed, f"t.csv.{extension}"), TABLE)
    with pytest.raises(ValueError, match="truncated"):
        read_content(compressed[:-20], f"t.csv.{extension}")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("title", ["", "#TYPE Loan\r\n"])
def test_utf16_with_a_byte_order_mark_needs_no_option(read_content, encoding, title):
    content = f"\ufeff{title}{CLEAN}".encode(encoding)
    pd.testing.assert_frame_equal(read_content(content), TABLE)
    pd.testing.assert_frame_equal(read_content(gzip.compress(content), "t.csv.gz"), TABLE)


def test_explicit_encoding_is_not_overridden_by_a_byte_order_mark(read_content):
    assert list(read_content("ÿþa,b\nx,1\n".encode("cp1252"), encoding="cp1252")) == ["ÿþa", "b"]
    for encoding in "utf-16-le", "utf-16-be", "utf-32-le":
        content = f"\ufeff{CLEAN}".encode(encoding)
        pd.testing.assert_frame_equal(read_content(content, encoding=encoding), TABLE)


def test_zip_parquet_and_workbooks_give_the_same_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    TABLE.to_parquet(tmp_path / "t.parquet")
    TABLE.to_excel(tmp_path / "t.XLSX", index=False, startrow=2, engine="openpyxl")
    for name in "t.zip", "t.parquet", "t.XLSX":
        pd.testing.assert_frame_equal(read_path(tmp_path / name), TABLE)


def test_workbook_with_several_tables_requires_the_sheet_option(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        TABLE[:1].to_excel(book, sheet_name="Old", index=False)
        TABLE.to_excel(book, sheet_name="New", index=False)
    with pytest.raises(ValueError, match=r"'Old', 'New'.*--sheet"):
        read_path(tmp_path / "t.xlsx")
    assert len(read_path(tmp_path / "t.xlsx", ReadOptions(sheet="new"))) == 3


def save_sheet(path, values, number_format="General"):
    book = openpyxl.Workbook()
    book.active["B2"], book.active["C2"] = "a", "b"
    for row, value in enumerate(values, 3):
        book.active.cell(row, 2, "x")
        book.active.cell(row, 3, value).number_format = number_format
    book.save(path)
    return path


def test_workbook_error_value_raises_unless_declared_missing(tmp_path):
    path = save_sheet(tmp_path / "t.xlsx", [1.234, "#DIV/0!", 1e-7, "#N/A"])
    with pytest.raises(ValueError, match=r"row 4: column 'b' holds '#DIV/0!'.*--missing"):
        read_path(path)
    actual = read_path(path, ReadOptions(missing=("#DIV/0!",)))["b"]
    np.testing.assert_array_equal(actual, [1.234, np.nan, 1e-7, np.nan])


@pytest.mark.parametrize(
    ("number_format", "reference", "values"),
    [
        ("0.0%", [5.0, 12.0, 25.0], [13.5, 7.125]),
        ("0%", [0.05, 0.12, 0.25], [0.135, 0.07125]),
        ("0.00%", [0.0], [0.135, 0.07125]),
        ('0.0"%"', [5.0, 12.0, 25.0], [0.135, 0.07125]),
    ],
)
def test_scale_of_a_percent_formatted_cell_follows_the_reference(
    tmp_path, number_format, reference, values
):
    path = save_sheet(tmp_path / "t.xlsx", [0.135, 0.07125], number_format)
    assert parse_with_reference(path, reference) == values


def test_parquet_directory_is_one_table_in_natural_file_order(tmp_path):
    for k in range(12):
        (tmp_path / f"year={2020 + k // 11}").mkdir(exist_ok=True)
        part = pd.DataFrame({"n": [k or 0.0], "kind": pd.Categorical([f"k{k}"]), "word": f"w{k}"})
        part.to_parquet(tmp_path / f"year={2020 + k // 11}" / f"part.{k}.parquet")
    (tmp_path / "_SUCCESS").touch()
    expected = [[k, f"k{k}", f"w{k}", 2020 + k // 11] for k in range(12)]
    assert read_path(tmp_path).to_numpy().tolist() == expected
    part.drop(columns="word").to_parquet(tmp_path / "year=2021" / "part.12.parquet")
    with pytest.raises(ValueError, match=r"part\.12\.parquet has 'word'"):
        read_path(tmp_path)


def test_a_date_with_dots_has_its_day_first(read_content):
    assert read_content("a;b\nx;01.02.2024\n")["b"].tolist() == [FEBRUARY]


@pytest.mark.parametrize("text", ["Market 2024", "31-Jan-24"])
def test_month_without_a_full_date_is_a_label(read_content, text):
    assert read_content(f"a;b\nx;{text}\n")["b"].tolist() == [text]


@pytest.mark.parametrize("last", ["z,,", "Jo Li,,", ",,New York", ",,Note: call", "Note: call,3,"])
@pytest.mark.parametrize("end", ["\n", "\n\n", "\r\r\n"])
def test_sparse_last_row_is_not_a_footnote(read_content, last, end):
    assert len(read_content(end.join(["a,b,c", "x,1,p", "y,2,q", last, ""]))) == 3


JANUARY, FEBRUARY = pd.Timestamp("2024-01-02"), pd.Timestamp("2024-02-01")
# The content, the expected error, the option that resolves it, and column b with that option.
AMBIGUOUS_CASES = [
    ("a;b\nx;1.234\n", "row 2: column 'b' holds '1.234'.*--decimal", {"decimal": ","}, [1234]),
    ("a;b\nx;1.234\n", "1.234 with a decimal point", {"decimal": "."}, [1.234]),
    ('a,b\nx,"1,200"\n', "'1,200'.*--decimal", {"decimal": "."}, [1200]),
    ("a,b\nx,13.5%\n", "13.5 or 0.135.*--percent", {"percent": "fraction"}, [0.135]),
    ("a,b\nx,13.5%\n", "'13.5%'", {"percent": "points"}, [13.5]),
    ("a,b\nx,01/02/2024\n", "'01/02/2024'.*--date-order", {"date_order": "dmy"}, [FEBRUARY]),
    ("a,b\nx,01/02/2024\n", "day or its month", {"date_order": "mdy"}, [JANUARY]),
    ("a,b\nx,1\n\n \ny,2\nz,3+\n", r"row 6.*'3\+'.*--text", {"text": ("B",)}, ["1", "2", "3+"]),
    ("a,b\nx,1\ny,2\nz,-\n", "'-'.*--missing", {"missing": ("-",)}, [1, 2, np.nan]),
    ("a,b\nx,1\nTotal,1\n", "row 3 holds 'Total'.*--totals", {"totals": "drop"}, [1]),
    ("a;b\nx;1\nSumme;1\n", "row 3 holds 'Summe'", {"totals": "drop"}, [1]),
    ("a;b\nx;p\ny;#WERT!\n", "row 3.*error", {"missing": ("#WERT!",)}, ["p", np.nan]),
    ("a;b\nx;01.02.24\n", "four-digit year", {"text": ("b",)}, ["01.02.24"]),
    ("a,b\nx,1\nTotal,1\n", "totals", {"totals": "keep"}, [1, 1]),
    ("x,39\ny,50\n", "row 1 holds '39'.*--columns", {"columns": ("a", "b")}, [39, 50]),
    ("2020,b\n1,2\n", "--header", {"header": True}, [2]),
    ("g,g\na,b\nx,1\n", "several columns called 'g'.*--skip-rows", {"skip_rows": 1}, [1]),
    ("a,b\nx,Zoë\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, ["Zoë"]),
    *(
        (f"a\tb\r\nx\t{name}\r\n".encode(order), "--encoding utf-16-", {"encoding": order}, [name])
        for name in ("Zoë", "Zoe")
        for order in ("utf-16-le", "utf-16-be")
    ),
]


@pytest.mark.parametrize(("content", "message", "option", "values"), AMBIGUOUS_CASES)
def test_ambiguous_content_raises_unless_an_option_resolves_it(
    read_content, content, message, option, values
):
    with pytest.raises(ValueError, match=message):
        read_content(content)
    np.testing.assert_equal(read_content(content, **option)["b"].tolist(), values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no table"),
        ("a,b\n", "has no rows"),
        ("a,b\nx,$5\ny,6\nz,7 €\n", r"row 4: column 'b' holds '7 €', which is in €.*in \$"),
        ("a,b\nx,5 SEK\ny,6 NOK\n", "row 3.*one currency"),
        ("a,b\nx,C$5\ny,US$6\n", "row 3.*one currency"),
        ("a,b\nx,1\ny,2\nz\n", "row 4 has 1 cells"),
        ("Title\n\na,b,c\nx,1,2\ny,2,3\nz,3,4,5\n", "row 6 has 4 cells"),
        ('a,b\n1,x\n2,x\n3,"y\n4,z\n5,z\n', "row 4: a quote in column 'b' is not closed"),
        ("a;b\nx;1,5\ny;2,5\nz;3.5\n", "row 4: column 'b' holds '3.5'.*decimal mark is ','"),
        ("a,b\nx,2024-01-31\ny,2024-13-01\n", "'2024-13-01', which is not a date"),
        ("a,b\nx,13/01/2024\ny,14/01/2024\nz,01/15/2024\n", "row 4.*not a date in the order"),
    ],
)
def test_malformed_file_raises_with_the_row_number(read_content, content, message):
    with pytest.raises(ValueError, match=message):
        read_content(content)


def test_a_quoted_cell_may_hold_lines_and_separators(read_content):
    texts = ["12 High St\nLeeds, UK", "Dear all,\nfirst, second, third, fourth"]
    assert (
        read_content(pd.DataFrame({"a": [1, 2], "b": texts}).to_csv(index=False), text=("b",))[
            "b"
        ].tolist()
        == texts
    )


def test_lakhs_and_infinity_are_numbers(read_content):
    assert read_content("a;b\n12,34,567;x\n-Inf;y\n")["a"].tolist() == [1234567, -np.inf]


def test_long_ids_keep_every_digit(read_content):
    ids = ["9007199254740993111", "-9007199254740993112"]
    assert read_content("a,b\n" + "".join(f"{i},1\n" for i in ids))["a"].tolist() == ids


def test_skipped_rows_and_merged_labels_each_warn_once(read_content, notes):
    table = read_content("Title\na,b\nMale,NA\n\nMALE,?\nMale,EU\n")
    assert table["a"].tolist() == ["Male"] * 3 and table["b"].isna().tolist() == [True, True, False]
    for phrase in "below 'Title'", "empty rows", "'MALE' counts as 'Male'", "counts as missing":
        assert sum(phrase in note for note in notes) == 1
    kept = read_content("a,b\nMale,NA\nMALE,EU\n", text=("a",), not_missing=("NA",))
    assert kept.to_numpy().tolist() == [["Male", "NA"], ["MALE", "EU"]]


@pytest.mark.parametrize(
    ("reference", "cell", "value"),
    [
        ([5.0, 12.0, 25.0], "13.5%", 13.5),
        ([0.05, 0.12, 0.25], "13.5%", 0.135),
        ([0.0, 50.0, 100.0], "13.5%", 13.5),
        ([0.0, 0.5, 1.0, 20.0], "13.5%", None),
        ([500.0, 9000.0], "1.234", 1234),
        ([0.5, 9.0], "1.234", 1.234),
        ([0.0, 9000.0], "1.234", None),
    ],
)
def test_reference_range_resolves_percent_scale_and_decimal_mark(tmp_path, reference, cell, value):
    (tmp_path / "t.csv").write_text(f"a;b\nx;{cell}\n")
    if value is None:
        with pytest.raises(ValueError, match=r"--percent|--decimal"):
            parse_with_reference(tmp_path / "t.csv", reference)
    else:
        assert parse_with_reference(tmp_path / "t.csv", reference) == [value]


def test_reference_range_overrides_the_default_decimal_point(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\nx,1.234\ny,950\n")
    assert parse_with_reference(tmp_path / "t.csv", [500, 9000]) == [1234, 950]


def test_full_width_letters_and_nul_padding_give_the_same_label(read_content):
    text = "a,b\nRENT,1\nRENT,1\n\uff32\uff25\uff2e\uff34,2\nRENT\0\0,4\n"
    assert read_content(text)["a"].tolist() == ["RENT"] * 4


def test_arrow_releases_the_row_handler_after_a_read(read_content, monkeypatch):
    """The process would abort if an Arrow thread released it while Python exits."""
    handlers, options = weakref.WeakSet(), delimited.arrow_csv.ParseOptions

    def record_handler(**given):
        handlers.add(given["invalid_row_handler"])
        return options(**given)

    monkeypatch.setattr(delimited.arrow_csv, "ParseOptions", record_handler)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    for _ in range(200):
        with pytest.raises(ValueError, match="has 1 cells"):
            read_content("a,b\n" + "x,1\n" * 100 + "y\n")
        assert not handlers


def test_rows_keep_their_numbers_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    lines = ["Title", "a,b"] + [" " if k % 7 == 0 else f"x,{k}" for k in range(3, 500)]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    batch = TableFile(tmp_path / "t.csv", ReadOptions(on_warning=len)).read_all(["b"])
    assert batch.row_numbers.tolist() == [k for k in range(3, 500) if k % 7]
    assert batch.row_numbers.tolist() == list(map(int, batch.table["b"].to_pylist()))


def test_sample_is_the_rows_with_the_smallest_seeded_keys(tmp_path, monkeypatch):
    monkeypatch.setattr("whyso.io.table_file.HEAD_VALUE_COUNT", 100)
    pd.DataFrame({"a": range(5000)}).to_parquet(tmp_path / "t.parquet", row_group_size=700)
    batch, total = TableFile(tmp_path / "t.parquet").sample_rows(["a"], 200, seed=3)
    expected = np.sort(np.argsort(np.random.default_rng(3).random(5000))[:200])
    assert total == 5000 and batch.table["a"].to_pylist() == expected.tolist()


def test_csv_output_escapes_formulas(tmp_path):
    texts = ["=1+1", "+x", "-x", "@x", " =x", "\tx", "-3.5", "a=b"]
    write_tables(tmp_path / "t.csv", iter([pa.table({"=name": texts, "n": [-1.5] * 8})]))
    actual = pd.read_csv(tmp_path / "t.csv")
    assert actual["'=name"].tolist() == [f"'{text}" for text in texts[:6]] + texts[6:]
    assert (actual["n"] == -1.5).all()


def test_json_output_keeps_every_digit_and_has_no_nan(tmp_path):
    tables = [pa.table({"n": pa.array(part, pa.float64())}) for part in ([], [0.1 + 0.2], [np.nan])]
    write_tables(tmp_path / "t.json", iter(tables))
    assert json.loads((tmp_path / "t.json").read_text()) == [{"n": 0.1 + 0.2}, {"n": None}]
