"""Parquet directories, and Feather, Stata and SAS files."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from library_versions import has_version
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from whyso.io import ReadOptions
from whyso.io.frame_parser import read_table
from whyso.io.table_file import TableFile
from whyso.scale.streaming import explain_file

TABLE = pd.DataFrame(
    {
        "branch": ["007", "NA", "Zoë", None],
        "amount": [0.0, -1.25, np.nan, 1e9],
        "opened": [datetime.date(2024, 1, day) for day in (31, 2, 3)] + [None],
    }
)
WRITERS = {
    "t.feather": lambda path: TABLE.set_axis([9, 3, 4, 1]).to_feather(path, chunksize=3),
    "t.dta": lambda path: pyreadstat.write_dta(TABLE, path),
    "t.XPT": lambda path: pyreadstat.write_xport(TABLE, path),
}
if has_version("pyarrow", "18"):  # polars writes string views
    WRITERS["t.arrow"] = pl.from_pandas(TABLE).write_ipc
    WRITERS["t.ipc"] = pl.from_pandas(TABLE).cast({"branch": pl.Categorical}).write_ipc
if hasattr(pyreadstat, "write_sas7bdat"):
    WRITERS["t.sas7bdat"] = lambda path: pyreadstat.write_sas7bdat(TABLE, path)


def read_file(path):
    return read_table(TableFile(path, ReadOptions(on_warning=len)))


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_round_trips_and_a_truncated_file_raises(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    expected = TABLE.astype({"branch": "category", "opened": "datetime64[ms]"})
    pd.testing.assert_frame_equal(read_file(path), expected)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ValueError, match=r"truncated|damaged"):
        read_file(path)


@pytest.mark.parametrize("takes_codes", [False, True])
def test_stata_column_is_read_as_labels_or_codes_to_match_the_model(tmp_path, takes_codes):
    codes = pd.DataFrame({"grade": [1, 2, 5] * 12})
    labels = {"grade": {1: "low", 2: "mid", 5: "high"}}
    codes.to_stata(path := tmp_path / "t.dta", write_index=False, value_labels=labels)
    assert read_file(path).grade[:3].tolist() == ["low", "mid", "high"]
    rows = pd.read_stata(path, convert_categoricals=not takes_codes)
    model = make_pipeline(*[OneHotEncoder()] * (not takes_codes), LinearRegression())
    explain_file(model.fit(rows, codes.grade), path, path, out := tmp_path / "out.csv")
    np.testing.assert_allclose(pd.read_csv(out)["_prediction"], codes.grade, atol=1e-5)


@pytest.mark.parametrize(
    "keys", [["007", "10"], [7, -10], ["a b/c", "x=y"], ["1.10", "1.1"], ["-0", "0"]]
)
def test_a_partition_value_keeps_its_text(tmp_path, keys):
    pd.DataFrame({"n": [0, 1], "key": keys}).to_parquet(tmp_path, partition_cols=["key"])
    file = TableFile(tmp_path)
    batch = file.read_all(["n", "key"])
    actual = zip(
        batch.get_column("n").to_pylist(), file.read_ids(batch, "key").to_pylist(), strict=True
    )
    assert dict(actual) == dict(enumerate(keys))


@pytest.mark.parametrize("marker", ["_delta_log/0.json", ".hoodie/a", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("part", ["..", ".", "year=2024", "year=2024/0.parquet"])
def test_any_path_in_a_delta_hudi_or_iceberg_table_raises(tmp_path, marker, part):
    (table := tmp_path / "lake" / "table").joinpath("year=2024").mkdir(parents=True)
    TABLE.to_parquet(table / "year=2024" / "0.parquet")
    (table / marker).parent.mkdir()
    (table / marker).touch()
    with pytest.raises(ValueError, match=r"keep deleted|metadata\.json"):
        TableFile(table / part)
