"""`save_result` and `load_result`: round trips, the stability of the format, and bad input."""

import datetime as dt
import enum
import gzip
import inspect
import json
import pickle
import pkgutil
import re
import uuid
from dataclasses import fields, replace
from decimal import Decimal
from importlib import import_module
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from records import create_result
from scipy import sparse
from sklearn.linear_model import LinearRegression
from storage_assertions import assert_identical, describe_plot
from storage_cases import create_numeric_frame, create_results

import whyso
from whyso.audit import parameters
from whyso.results.result import Result
from whyso.storage.codecs import CODECS
from whyso.storage.registry import DATACLASSES

FIXTURES = Path(__file__).parents[1] / "fixtures"
PARIS = ZoneInfo("Europe/Paris")
SCALARS = [
    *(None, True, 2**70, "é\ud800", b"\x00", -0.0, np.nan, -np.inf, pd.NA, pd.NaT),
    *(np.float32(0.1), np.uint64(2**63), np.True_, np.str_(""), np.datetime64("2020-01", "M")),
    *(Decimal("1.50"), uuid.UUID(int=5), Path("a.jsonl"), (1, ("a",)), {1: 2}, {3}, frozenset("a")),
    *(dt.date(1, 1, 1), dt.time(1, 2, 3, 4), dt.timedelta(-1, 2, 3), dt.datetime(9999, 1, 1)),
    dt.datetime(2020, 10, 25, 2, 30, tzinfo=PARIS, fold=1),
    dt.datetime(2020, 1, 1, tzinfo=dt.timezone(-dt.timedelta(hours=3, minutes=30))),
    pd.Timestamp("2020-10-25 01:30:00.000000001", tz="UTC").tz_convert(PARIS),
    *(pd.Timestamp("1500-01-01"), pd.Timedelta(1), pd.Period("2020Q1", "Q-MAR"), pd.Interval(0, 1)),
]
COLUMNS = [
    *(pd.array([1, None], dtype) for dtype in ("UInt8", "Float32", "boolean")),
    *(pd.array(["a", None], dtype) for dtype in ("string[python]", "string[pyarrow]")),
    pd.Index(["a", np.nan]),  # of the default dtype for text: "str" from pandas 3, else object
    pd.array([Decimal("1.50"), None], pd.ArrowDtype(pa.decimal128(5, 2))),
    pd.array([dt.date(2020, 1, 1), None], "date32[pyarrow]"),
    pd.array(["a", None], pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
    pd.arrays.SparseArray([0.0, 2.0], fill_value=2.0),
    pd.arrays.IntervalArray.from_breaks([0, 1, 2], "left"),
    pd.cut([1, 5], [0, 2, 4]),
    pd.Categorical([("a", 1), ("b", 2)]),
    pd.PeriodIndex(["2020-01-01", None], freq="W-WED"),
    pd.date_range("2020-01-01", periods=2, freq="MS", tz="Europe/Paris", unit="s"),
    pd.date_range("2020-01-01", periods=2, tz="UTC", unit="us"),
    pd.timedelta_range(0, periods=2, freq="2h", unit="ns"),
    pd.Index(["a", None], object),
    pd.RangeIndex(9, 3, -3),
]
VALUES = [
    *SCALARS,
    np.fromiter(SCALARS, object),
    np.array([["a", 1]], object),
    np.empty((0, 2), "U3"),
    sparse.csr_array(([0.0, 1.0], [0, 2], [0, 2, 2]), (2, 3)),
    pd.DataFrame([[1, "a"]], columns=pd.MultiIndex.from_tuples([("x", 1), ("x", 1)])),
    pd.DataFrame(),
    *(pd.DataFrame({0: column}).set_axis(pd.Index(column, name=0)) for column in COLUMNS),
]


def create_current_results():
    created = create_results()
    frame = create_numeric_frame().assign(c=lambda f: f["c"].replace(0, -999))
    explainer = whyso.Explainer(
        lambda rows: rows["a"] + rows["c"].clip(-3), frame, special_values={"c": {-999: "no file"}}
    )
    rule = {"adverse": "low", "cutoff": 0}
    thresholds = {"model_quality": {"min_gini": 0.4}}
    rows = create_numeric_frame(400)
    target = rows["a"] + rows["b"] + np.sin(rows.index)
    refittable = whyso.Explainer(LinearRegression().fit(rows, target), rows, target, threads=1)
    return created | {
        "special-alternatives": refittable.search_alternatives(rows["a"] + rows["c"] > 1, **rule),
        "special-shap": explainer.shap(frame[:8]),
        "special-drift": explainer.detect_drift(frame * 2, "b", frame.index // 60, **rule),
        "special-pdp": explainer.pdp("c"),
        "special-recourse": explainer.recourse(frame[:8], changeable=["a", "c"], **rule),
        "special-segments": explainer.segments(method="tree", max_rows=120),
        "special-audit": explainer.audit(checks=["model_quality"], thresholds=thresholds),
    }


@pytest.fixture(scope="module")
def results():
    return create_current_results()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.whyso"


@pytest.fixture
def small_result():
    return create_result(pd.DataFrame({"a": [1.0, 2.0]}), [[0.25], [0.75]])


def read_members(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members, renew_checksums=False):
    with ZipFile(path, "w") as archive:
        for name, data in members.items():
            if name == "checksums.json" and renew_checksums:
                data = json.dumps({info.filename: info.CRC for info in archive.infolist()})
            archive.writestr(name, data)


def test_every_result_is_identical_after_loading(results, path):
    for name, result in results.items():
        loaded = whyso.load_result(whyso.save_result(result, path))
        assert b"whyso." not in read_members(path)["manifest.json"], name
        if name == "model-study":
            assert loaded.models == {"linear": None} and result.models["linear"] is not None
            result = replace(result, models=loaded.models)
        if name == "special-alternatives":
            result = replace(result, explainers=(), original_explainer=None)
        assert_identical(loaded, result)
        assert repr(loaded) == repr(result)
        if not isinstance(result, str):
            assert_identical(loaded.to_frame(), result.to_frame())
        if name.startswith("special"):
            assert describe_plot(loaded) == describe_plot(result), name
    assert not whyso.load_result(whyso.save_result(results["mixed-pdp"], path)).values.flags["W"]


def test_loaded_recourse_returns_rows_in_the_original_container(results, path):
    loaded = whyso.load_result(whyso.save_result(results, path))
    for name in "polars", "arrow":
        expected = results[f"container-{name}_recourse"].changed_rows()
        actual = loaded[f"container-{name}_recourse"].changed_rows()
        assert len(expected) and actual.equals(expected) and actual.schema == expected.schema
    assert loaded["container-polars_shap"].rows.to_native()["level"].dtype == pl.Enum(list("zyx"))


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_plain_value_is_identical_after_loading(value, path):
    assert_identical(whyso.load_result(whyso.save_result([value], path)), [value])


@pytest.mark.parametrize("hour", [0, 1, 12])
def test_datetime_from_pandas_keeps_its_instant_when_an_hour_repeats(hour, path):
    utc = pd.Timestamp(2020, 10, 25, hour, 30, tz="UTC")
    value = utc.tz_convert("Europe/Paris").to_pydatetime()  # pandas 2 gives it a pytz zone
    (loaded,) = whyso.load_result(whyso.save_result([value], path))
    assert (loaded.timestamp(), loaded.utcoffset()) == (utc.timestamp(), value.utcoffset())


@pytest.mark.parametrize("spelling", [0, 1], ids=["pandas 2.1", "pandas 3"])
def test_frequencies_open_in_the_spelling_of_any_pandas_version(spelling, path):
    offsets = pd.offsets
    ranges = [
        (offsets.MonthEnd(), "M", "ME"),
        (offsets.QuarterEnd(startingMonth=3), "Q-MAR", "QE-MAR"),
        (offsets.YearEnd(month=6), "A-JUN", "YE-JUN"),
        (offsets.YearBegin(), "AS-JAN", "YS-JAN"),
        (offsets.Hour(2), "2H", "2h"),
        (offsets.Milli(), "L", "ms"),
    ]
    periods = [(pd.Period("2020"), "A-DEC", "Y-DEC"), (pd.Period("2020-01-01 10:30"), "T", "min")]
    cases = [(pd.date_range("2020", periods=3, freq=offset), *names) for offset, *names in ranges]
    cases += periods + [(pd.PeriodIndex([period]), *names) for period, *names in periods]
    for value, *names in cases:
        members = read_members(whyso.save_result([value], path))
        pattern = rf'(?<=["[])({"|".join(names)})(?=["\]])'
        manifest, count = re.subn(pattern, names[spelling], members["manifest.json"].decode())
        write_members(path, members | {"manifest.json": manifest}, renew_checksums=True)
        assert count == 1
        assert_identical(whyso.load_result(path), [value])


def test_every_result_class_is_registered_and_tested(results):
    for module in pkgutil.walk_packages(whyso.__path__, "whyso."):
        if not module.name.startswith(("whyso.__main__", "whyso.models", "whyso.scale")):
            import_module(module.name)

    def find_leaf_classes(cls):
        subclasses = [c for c in cls.__subclasses__() if c.__module__.startswith("whyso.")]
        subclasses = [c for c in subclasses if c.__module__ != "whyso.storage.migration"]
        return set().union(*map(find_leaf_classes, subclasses)) if subclasses else {cls}

    assert find_leaf_classes(Result) <= {type(result) for result in results.values()}
    assert find_leaf_classes(parameters.Parameter) <= set(DATACLASSES.values())
    names = {cls.__name__ for cls in DATACLASSES.values()} | {"str", "Path", "Explainer", "Service"}
    for name, method in vars(whyso.Explainer).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            assert set(method.__annotations__["return"].split(" | ")) <= names, name


def test_tags_and_field_names_match_version_1():
    """A new type or a new field with a default is added to the file. Any other change is not."""
    pinned = json.loads((FIXTURES / "result-version-1.json").read_text(encoding="utf-8"))
    current = {tag: sorted(f.name for f in fields(cls)) for tag, cls in DATACLASSES.items()}
    assert {tag: sorted(names.split()) for tag, names in pinned["fields"].items()} == current
    assert set(pinned["codecs"].split()) == set(CODECS)


def test_a_version_1_file_opens(path):
    """The file has every type of version 1. It is never rewritten, and `VALUES` only grows."""
    path.write_bytes(gzip.decompress((FIXTURES / "result-version-1.whyso.gz").read_bytes()))
    stored = whyso.load_result(path)
    assert_identical(stored["values"], VALUES[: len(stored["values"])])
    for result, columns, csv in stored["results"]:
        assert result.to_frame()[columns].to_csv() == csv and repr(result)


def test_file_holds_nothing_of_rows_that_were_not_explained(path):
    frame = pd.DataFrame(
        {
            "amount": np.arange(50) + 0.123456,
            "name": pd.array([f"name-{k:02}" for k in range(50)], "string[pyarrow]"),
            "income": pd.array(np.arange(50) + 7_654_321_000, "Int64"),
        }
    )
    frame.loc[1, "income"] = pd.NA  # the number remains in the array, under its mask
    frame.index = pd.MultiIndex.from_arrays([[f"id-{k:02}" for k in range(50)], range(50)])
    explainer = whyso.Explainer(lambda rows: -rows["amount"], frame)
    rows, rule = frame[:2], {"adverse": "high", "cutoff": -5}
    saved = [explainer.shap(rows), explainer.reasons(rows, **rule), explainer.ice("amount", rows)]
    saved.append(explainer.pdp("name", grid=2))
    data = b"".join(read_members(whyso.save_result(saved, path)).values())
    assert b"name-01" in data and b"id-01" in data and np.int64(7_654_321_000).tobytes() in data
    for secret in b"name-02", b"id-02", np.int64(7_654_321_001).tobytes():
        assert secret not in data


@pytest.mark.parametrize(
    "value", [enum.Enum("Grade", "A").A, len, lambda: 0, np.ma.array([1.0]), 1j, object()]
)
def test_unstorable_value_is_refused_by_name_and_keeps_the_old_file(value, small_result, path):
    before = whyso.save_result(small_result, path).read_bytes()
    finding = whyso.Finding("pass", "Fine.", details={"extra": value})
    expected = rf"`result\['audit'\]\.details\['extra'\]`.* of type {type(value).__name__}"
    with pytest.raises(TypeError, match=expected):
        whyso.save_result({"audit": finding}, path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_explainer_is_refused(path):
    with pytest.raises(TypeError, match="of type Explainer"):
        whyso.save_result(whyso.Explainer(lambda rows: rows[:, 0], np.eye(2)), path)


def test_truncated_or_corrupted_file_is_refused_or_unaffected(small_result, path):
    data = whyso.save_result(small_result, path).read_bytes()
    for length in range(0, len(data), 37):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match="not a file that"):
            whyso.load_result(path)
    for index in range(0, len(data), 7):
        path.write_bytes(data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :])
        try:
            loaded = whyso.load_result(path)
        except ValueError as error:
            assert "not a file that" in str(error)
        else:  # such as in a member's timestamp
            assert_identical(loaded, small_result)


@pytest.mark.parametrize(
    ("old", "new", "renew_checksums", "message"),
    [
        (b"dollars", b"euros", False, "checksums do not match"),
        (b'"version": 1', b'"version": 2', True, "format version 2.*Upgrade whyso"),
        (b"whyso-result", b"other", True, "its format is 'other'"),
        (b'"shapley_values"', b'"collections.Counter"', True, "'collections.Counter' is unknown"),
        (b'"route"', b'"backend"', True, "backend"),
    ],
)
def test_edited_manifest_is_refused(old, new, renew_checksums, message, small_result, path):
    members = read_members(whyso.save_result(small_result, path))
    members["manifest.json"] = members["manifest.json"].replace(old, new)
    write_members(path, members, renew_checksums)
    with pytest.raises(ValueError, match=message):
        whyso.load_result(path)


def test_pickled_array_in_the_archive_is_refused(small_result, path):
    members, buffer = read_members(whyso.save_result(small_result, path)), BytesIO()
    np.save(buffer, np.array([None]), allow_pickle=True)
    write_members(path, members | {"0.npy": buffer.getvalue()}, renew_checksums=True)
    with pytest.raises(ValueError, match="allow_pickle=False"):
        whyso.load_result(path, trust_pickle=True)


@pytest.mark.parametrize("trust_pickle", [False, True])
def test_foreign_file_is_refused(trust_pickle, path):
    np.savez(path.with_suffix(".npz"), a=[1])
    path.write_text("a,b\n1,2\n")
    for foreign in path, path.with_suffix(".npz"):
        with pytest.raises(ValueError, match=r"not a file that `whyso\.save_result` wrote"):
            whyso.load_result(foreign, trust_pickle)


class DirectoryCreator:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: {0: x}, lambda x: (x,)])
def test_untrusted_pickle_is_refused_unopened(protocol, wrap, path):
    marker = path.with_name("opened")
    path.write_bytes(pickle.dumps(wrap(DirectoryCreator(marker)), protocol))
    with pytest.raises(ValueError, match=r"runs any code.*trust_pickle=True"):
        whyso.load_result(path)
    assert not marker.exists()
    whyso.load_result(path, trust_pickle=True)
    assert marker.exists()
