"""A user's own code gets a file's columns in the form that it was fitted on."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from whyso.io import ReadOptions
from whyso.io.labelled_data import read_labelled_data
from whyso.io.names import NameMatcher
from whyso.scale.streaming import explain_file

ROW_COUNT = 60
SILENT = ReadOptions(on_warning=len)
DAYS = ["2024-01-31", "2023-05-02", "2022-07-09"]


def create_mapper(*labels, default=-5.0):
    return lambda column: column.map({k: float(v) for v, k in enumerate(labels)}).fillna(default)


def map_with_missing(column):
    return create_mapper("a", "b", "missing")(column.fillna("missing"))


# The values in training, those in the file if they differ, and the user's code.
CASES = {
    "padded": ([" 36 months", " 60 months"], None, create_mapper(" 36 months", " 60 months")),
    "padded, compared": ([" 36 m", " 60 m"], None, lambda column: column == " 60 m"),
    "padded by the export": (["a", "bb"], [" a", " bb "], create_mapper("a", "bb")),
    "inner spaces": (["a  b", "c"], None, create_mapper("c", "a  b")),
    "letter case": (["Male", "MALE", "Male"], None, create_mapper("Male", "MALE")),
    "marker as label": (["?", "a", "NA"], None, create_mapper("a", "?", "NA")),
    "marker as missing": (["a", "b", None], ["a", "b", "?"], map_with_missing),
    "None as missing": (["a", "b", None], ["a", "b", "None"], map_with_missing),
    "None as label": (["None", "b", None], None, lambda column: column.notna()),
    "percent text": (["13.5%", "7%"], None, lambda column: column.str[:-1].astype(float)),
    "date text": (DAYS, None, lambda column: column.str[:4].astype(float)),
    "date labels": (DAYS, None, create_mapper(*DAYS)),
    "dates": (pd.to_datetime(DAYS), DAYS, lambda column: column.dt.year),
    "digits as text": (["1.1", "1.10", "2"], None, create_mapper("1.1", "1.10", "2")),
    "digits with a word": (["1", "2", "3+"], None, create_mapper("1", "2", "3+")),
    "padded digits": (["007", "010"], None, create_mapper("007", "010")),
    "padded digits as numbers": ([7, 10], ["007", "010"], create_mapper(7, 10)),
    "booleans as text": (["TRUE", "FALSE"], None, lambda column: column == "TRUE"),
    "decimal commas": (
        [12.5, 13.0],
        ["12,5", "13"],
        lambda column: pd.to_numeric(column, errors="coerce").fillna(0),
    ),
    "durations": (pd.to_timedelta([1, 36], "h"), None, lambda column: column.dt.total_seconds()),
}


def assert_predictions(tmp_path, model, rows, data, reference):
    explain_file(model, data, reference, tmp_path / "out.parquet", reading=SILENT, threads=1)
    actual = pd.read_parquet(tmp_path / "out.parquet")["_prediction"]
    expected = model.predict(rows) if hasattr(model, "predict") else model(rows)
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def create_frame(**columns):
    repeated = {name: np.resize(pd.Series(values), ROW_COUNT) for name, values in columns.items()}
    return pd.DataFrame({"amount": np.arange(ROW_COUNT) % 7 * 1.5, **repeated})


@pytest.mark.parametrize("case", CASES)
def test_custom_step_receives_the_training_values(tmp_path, case):
    training_values, file_values, convert = CASES[case]
    rows = create_frame(x=training_values)
    step = FunctionTransformer(lambda frame: frame.assign(x=convert(frame.x).astype(float)))
    model = make_pipeline(step, LinearRegression()).fit(rows, convert(rows.x) + rows.amount)
    saved = rows if file_values is None else create_frame(x=file_values)
    saved.assign(y=rows.amount % 2).to_csv(reference := tmp_path / "reference.csv", index=False)
    saved[:9].to_csv(data := tmp_path / "data.csv", index=False)
    assert_predictions(tmp_path, model, rows[:9], data, reference)
    (frame, _), *_ = read_labelled_data(model, reference, ["y"], SILENT)
    np.testing.assert_allclose(model.predict(frame), model.predict(rows))


def test_form_is_resolved_separately_for_each_column(tmp_path):
    names = ["padded", "percent text", "dates", "marker as label", "padded by the export"]

    def predict(frame):
        return frame.amount + sum(CASES[name][2](frame[name]) for name in names)

    rows = create_frame(**{name: CASES[name][0] for name in names})
    saved = create_frame(**{name: CASES[name][1] or CASES[name][0] for name in names})
    saved.to_csv(path := tmp_path / "rows.csv", index=False)
    assert_predictions(tmp_path, predict, rows, path, path)


RATES = [Decimal("0.10"), Decimal("0.50"), Decimal("1.25")]
DATES = list(map(datetime.date.fromisoformat, DAYS))


@pytest.mark.parametrize(
    ("stored", "training_values", "convert"),
    [
        ([" 36 m", " 60 m"], None, create_mapper(" 36 m", " 60 m")),
        (RATES, None, create_mapper(*RATES)),
        (RATES, None, lambda column: (column * Decimal("1.5")).astype(float)),
        (RATES, [0.1, 0.5, 1.25], np.log),
        (DATES, None, lambda column: column.map(lambda day: (day - DATES[0]).days)),
        (DATES, pd.to_datetime(DAYS), lambda column: column.dt.year),
        (pd.to_timedelta([1, 36], "h"), None, lambda column: column.dt.total_seconds()),
    ],
)
def test_function_receives_the_training_types_from_parquet(
    tmp_path, stored, training_values, convert
):
    create_frame(x=stored).to_parquet(reference := tmp_path / "reference.parquet")
    create_frame(x=stored)[:9].to_csv(data := tmp_path / "data.csv", index=False)
    rows = create_frame(x=stored if training_values is None else training_values)
    for path, row_count in (reference, ROW_COUNT), (data, 9):
        assert_predictions(
            tmp_path,
            lambda frame: frame.amount + convert(frame.x),
            rows[:row_count],
            path,
            reference,
        )


def test_ambiguous_percentage_raises_if_the_function_takes_numbers(tmp_path):
    create_frame(x=["13.5%", "7%"]).to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(ValueError, match="--percent"):
        explain_file(lambda frame: frame.x * 2.0, path, path, tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("1.10", ["1.1", "1.2"], None),
        ("1.1", ["1.10", "1.20"], None),
        ("1.10", ["1.1", "1.10"], "1.10"),
        ("007", ["7", "10"], None),
        ("1e3", ["1000"], None),
        ("7", ["007", "010"], "007"),
        ("7", ["07", "100"], None),
        ("36.0", ["36", "60"], "36"),
        ("1,5", ["1.5"], "1.5"),
        ("WAHR", ["False", "True"], "True"),
        ("1.10", [1.1, 1.2], 1.1),
        ("007", [7, 10], 7),
    ],
)
def test_a_number_matches_a_text_label_only_by_its_digits(text, labels, expected):
    assert NameMatcher(labels).find_name(text) == expected


def test_label_with_a_different_trailing_zero_raises(tmp_path):
    rows = pd.DataFrame({"tariff": ["1.1", "1.2"] * 20})
    model = make_pipeline(OneHotEncoder(), LinearRegression()).fit(rows, [0, 1] * 20)
    rows.to_csv(reference := tmp_path / "reference.csv", index=False)
    (data := tmp_path / "data.csv").write_text("tariff\n1.2\n1.10\n")
    with pytest.raises(ValueError, match=r"row 3.*'1\.10', which the model does not know"):
        explain_file(model, data, reference, tmp_path / "out.csv")


@pytest.mark.parametrize("amounts", [["5 €", "6 €"], ["$5", "6 €"]])
def test_currency_must_match_the_reference_and_earlier_batches(tmp_path, amounts):
    rows = create_frame(x=[5, 6])
    model = LinearRegression().fit(rows, rows.x)
    create_frame(x=["$5", "6 USD"]).to_csv(reference := tmp_path / "reference.csv", index=False)
    create_frame(x=amounts).to_csv(data := tmp_path / "data.csv", index=False)
    assert_predictions(tmp_path, model, rows, reference, reference)
    with pytest.raises(ValueError, match="one currency"):
        explain_file(model, data, reference, tmp_path / "out.csv", batch_rows=1)
