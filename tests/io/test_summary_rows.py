"""Rows of sums or means are detected by their arithmetic, and ordinary rows are not."""

import numpy as np
import pandas as pd
import pytest

import whyso
from whyso.io import ReadOptions
from whyso.io.formats import delimited
from whyso.io.frame_parser import read_table
from whyso.io.summary_rows import finder
from whyso.io.table_file import TableFile

NUMBERS = ["income", "dti", "inquiries"]


def create_loans(row_count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "branch": np.sort(rng.choice(list("ABCDEF"), row_count)),
            "income": rng.lognormal(10, 0.5, row_count).round(2),
            "dti": rng.uniform(0, 40, row_count).round(1),
            "inquiries": rng.poisson(1, row_count),
        }
    )


def summarize_rows(rows, functions, label="合計"):
    functions = dict.fromkeys(NUMBERS, functions) if isinstance(functions, str) else functions
    return pd.DataFrame([{"branch": label, **rows.agg(functions).round(2)}])


def add_subtotals(rows, function="sum", order=1):
    parts = [
        [group, summarize_rows(group, function)][::order] for _, group in rows.groupby("branch")
    ]
    return [part for pair in parts for part in pair]


LAYOUTS = {
    "sum last": lambda rows: [rows, summarize_rows(rows, "sum")],
    "sum first": lambda rows: [summarize_rows(rows, "sum"), rows],
    "sum inside": lambda rows: [rows[:130], summarize_rows(rows, "sum"), rows[130:]],
    "mean last": lambda rows: [rows, summarize_rows(rows, "mean", None)],
    "mean first": lambda rows: [summarize_rows(rows, "mean"), rows],
    "mean inside": lambda rows: [rows[:130], summarize_rows(rows, "mean"), rows[130:]],
    "mixed": lambda rows: [rows, summarize_rows(rows, {"income": "sum", "dti": "median"})],
    "sum and mean": lambda rows: [
        rows,
        summarize_rows(rows, "sum"),
        summarize_rows(rows, "mean", "Ø"),
    ],
    "mean and sum": lambda rows: [
        rows,
        summarize_rows(rows, "mean", "Ø"),
        summarize_rows(rows, "sum"),
    ],
    "subtotals": add_subtotals,
    "subtotals and total": lambda rows: [*add_subtotals(rows), summarize_rows(rows, "sum")],
    "subtotals above": lambda rows: [summarize_rows(rows, "sum"), *add_subtotals(rows, order=-1)],
    "group means": lambda rows: add_subtotals(rows, "mean"),
    "two levels": lambda rows: [
        part
        for _, half in rows.groupby(rows.branch > "C")
        for part in [*add_subtotals(half), summarize_rows(half, "sum")]
    ],
}


def read_file(path, **options):
    return read_table(TableFile(path, ReadOptions(**options, on_warning=len)))


def assert_summary_rows_detected(path, rows):
    with pytest.raises(ValueError, match=r"sums or means.*--totals"):
        read_file(path)
    np.testing.assert_allclose(read_file(path, totals="drop")[NUMBERS], rows[NUMBERS])
    assert len(read_file(path, totals="keep")) > len(rows)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_summary_rows_raise_unless_dropped_or_kept(tmp_path, monkeypatch, layout, is_streamed):
    if is_streamed:
        monkeypatch.setattr(delimited, "BLOCK_BYTES", 1024)
        monkeypatch.setattr(finder, "END_ROW_COUNT", 32)
    rows = create_loans(600)
    pd.concat(LAYOUTS[layout](rows)).to_csv(path := tmp_path / "rows.csv", index=False)
    assert_summary_rows_detected(path, rows)


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=","),
    "tsv": lambda frame, path: frame.assign(income=frame.income.map("${:,.2f}".format)).to_csv(
        path, sep="\t"
    ),
    "parquet": pd.DataFrame.to_parquet,
    "xlsx": pd.DataFrame.to_excel,
}


@pytest.mark.parametrize("extension", WRITERS)
@pytest.mark.parametrize("row_count", [4, 50])
def test_total_is_detected_in_every_format(tmp_path, extension, row_count):
    rows = create_loans(row_count)
    frame = pd.concat([rows, summarize_rows(rows, "sum")], ignore_index=True)
    WRITERS[extension](frame, path := tmp_path / f"rows.{extension}")
    assert_summary_rows_detected(path, rows)


def test_duplicate_first_rows_are_not_a_subtotal(tmp_path):
    rows = create_loans(3000).assign(income=lambda frame: frame.dti.round(), dti=1.0)
    rows.loc[1] = rows.loc[0]
    pd.concat([rows, summarize_rows(rows, "sum")]).to_csv(
        path := tmp_path / "rows.csv", index=False
    )
    assert_summary_rows_detected(path, rows)


def impute_means(rows, indices):
    rows = rows.astype(dict.fromkeys(NUMBERS, float))
    rows.loc[indices, NUMBERS] = np.nan
    return rows.fillna(rows[NUMBERS].mean())


ORDINARY = {
    "one imputed row": impute_means(create_loans(100), [99]),
    "imputed rows": impute_means(create_loans(100), [0, 40, 99])[NUMBERS],
    "each row twice": create_loans(50).loc[np.arange(100) // 2],
    "grid": pd.MultiIndex.from_product([[0.5, 1, 1.5]] * 4, names=list("abcd")).to_frame(),
    "ranges": pd.DataFrame({"a": np.linspace(0, 1, 101), "b": np.linspace(5, 25, 101)}),
    "round amounts": pd.DataFrame({"loan": [5000, 10000, 15000] * 9, "fee": [50, 100, 150] * 9}),
    "constant": pd.DataFrame({"a": [2.5] * 9, "b": [7] * 9}),
}


@pytest.mark.parametrize("case", ORDINARY)
def test_a_regular_table_has_no_totals(tmp_path, case):
    ORDINARY[case].to_csv(path := tmp_path / "rows.csv", index=False)
    assert len(read_file(path)) == len(ORDINARY[case])


@pytest.mark.parametrize("name", ["census", "ames"])
def test_samples_of_real_tables_have_no_totals(tmp_path, name):
    table, rng = getattr(whyso.datasets, f"load_{name}")()[0], np.random.default_rng(0)
    for row_count in [5, 30, 300] * 10:
        sample = table.sample(row_count, random_state=rng).sample(8, axis=1, random_state=rng)
        sample.to_parquet(path := tmp_path / "rows.parquet")
        assert len(read_file(path)) == row_count


def test_midpoint_of_a_linear_series_is_not_a_mean_row(tmp_path):
    payments = np.arange(13) * 321.456
    schedule = pd.DataFrame({"balance": 12345.67 - payments, "paid": payments, "rate": 4.5})
    base = pd.Series({"income": 50_123, "dti": 20.5, "amount": 12_400, "score": 700})
    for frame in schedule, pd.DataFrame([0.9 * base, base, 1.1 * base]):
        frame.round(2).to_csv(tmp_path / "rows.csv", index=False)
        file = TableFile(tmp_path / "rows.csv")
        assert len(file.read_all(file.column_names)) == len(frame)
