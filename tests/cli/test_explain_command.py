"""`whyso explain` gives what the library gives for the frames that the files were saved from."""

import copy
import json
import threading
from pathlib import Path

import catboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import xgboost
from click.testing import CliRunner
from library_versions import requires
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import whyso
from whyso.cli import main
from whyso.cli.options import read_training_table
from whyso.default_model import prepare_training_data
from whyso.io import ReadOptions
from whyso.io.labelled_data import read_labelled_data
from whyso.io.names import match_label
from whyso.models.files import save_model_file
from whyso.scale.streaming import explain_file

RNG, ROW_COUNT = np.random.default_rng(0), 200
SILENT = ReadOptions(on_warning=len)
REGIONS = ["South", "NA", "None", "East"]  # not in sorted order, so codes show any mix-up
X = pd.DataFrame(
    {
        "loan amount": RNG.integers(500, 30_000, ROW_COUNT),
        "rate": RNG.integers(50, 250, ROW_COUNT) / 1000,
        "region": pd.Categorical(RNG.choice(REGIONS, ROW_COUNT), REGIONS),
        "term": pd.Categorical(RNG.choice([60, 36], ROW_COUNT), [60, 36]),
        "owner": RNG.random(ROW_COUNT) < 0.5,
    }
)
X.loc[150::9, "rate"] = np.nan
RISK = X["loan amount"] / 2e4 + 9 * X.rate.fillna(0) + X.region.cat.codes % 2 + X.term.cat.codes
BAD = (RISK + X.owner > 3.3).astype(int)
IDS = [f"{k:03}" for k in range(ROW_COUNT - 1)] + ["9007199254740993111"]


def create_pipeline():
    encode = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    columns = make_column_transformer(
        (encode, ["region"]),
        (OneHotEncoder(), ["term"]),
        (SimpleImputer(), ["loan amount", "rate"]),
    )
    return make_pipeline(columns, LogisticRegression(solver="newton-cholesky"))


def create_histogram_booster():
    return HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=5)


MODELS = {
    "xgboost": lambda: xgboost.XGBClassifier(
        n_estimators=5, enable_categorical=True, tree_method="hist", n_jobs=1
    ),
    "lightgbm": lambda: lightgbm.LGBMClassifier(
        n_estimators=5, min_data_per_group=5, min_child_samples=5, verbose=-1, n_jobs=1
    ),
    "catboost": lambda: catboost.CatBoostClassifier(
        5, cat_features=["region", "term"], verbose=0, thread_count=1, allow_writing_files=False
    ),
    "histograms": create_histogram_booster,
    "calibrated": lambda: CalibratedClassifierCV(create_histogram_booster(), cv=2),
    "pipeline": create_pipeline,
    "custom step": lambda: make_pipeline(FunctionTransformer(copy.copy), *create_pipeline()),
}


@pytest.fixture(scope="module")
def model():
    return MODELS["lightgbm"]().fit(X, BAD)


@pytest.fixture(autouse=True)
def saved_files(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    model.booster_.save_model("model.txt")
    X.assign(bad=BAD).to_csv("reference.csv", index=False)
    X.assign(id=IDS).to_csv("data.csv", index=False)


def run_explain(
    *options, data="data.csv", model="model.txt", reference="reference.csv", out="out.csv"
):
    files = [data, "--model", model, "--reference", reference, "--out", out]
    return CliRunner().invoke(main, ["explain", *files, "--threads", "1", *options])


def get_error_output(*options, **files):
    """Return the standard error of a run that must fail in two lines and write nothing."""
    before = set(Path().iterdir())
    result = run_explain(*options, **files)
    assert result.exit_code and not result.stdout and result.stderr.count("\n") <= 2
    assert set(Path().iterdir()) == before
    return result.stderr


def assert_values(actual, model, rows=X, reference=X):
    expected = whyso.Explainer(model, reference, threads=1).shap(rows)
    frame = expected.to_frame()
    used = [name for name in frame if name in actual or frame[name].any()]
    np.testing.assert_allclose(actual[used], frame[used], atol=1e-9)
    np.testing.assert_allclose(actual["_prediction"], expected.prediction, atol=1e-9)


# Older releases store no category labels, or take no `category` column by default.
MARKS = dict.fromkeys(["histograms", "calibrated"], requires("sklearn", "1.6"))
MARKS["xgboost"] = requires("xgboost", "3.1")


@pytest.mark.parametrize("name", [pytest.param(k, marks=MARKS.get(k, ())) for k in MODELS])
def test_formatted_file_gives_the_same_values_as_the_frame(name):
    model, rows = MODELS[name]().fit(X, BAD), X[145:155]
    path = "model.json" if name == "xgboost" else "model.joblib"
    save_model_file(model, path, allow_pickle=True)
    formatted = rows.assign(
        **{"loan amount": rows["loan amount"].map("${:,}".format)},
        rate=rows.rate.map(lambda rate: "?" if np.isnan(rate) else f"{100 * rate:.1f}%"),
        region=rows.region.astype(str).replace({"South": " SOUTH", "East": "east"}),
        term=rows.term.astype(float),
    )
    formatted.rename(columns=str.title).iloc[:, ::-1].to_csv("data.csv", sep=";", index=False)
    result = run_explain("--trust-pickle", model=path)
    assert result.exit_code == 0, result.stderr
    assert_values(pd.read_csv("out.csv"), model, rows)


@pytest.mark.parametrize("extension", ["parquet", "csv", "csv.gz", "json", "jsonl"])
def test_each_output_format_preserves_values_and_ids(model, extension):
    out = f"out.{extension}"
    assert run_explain("--id", "id", out=out).exit_code == 0
    if "json" in extension:
        actual = pd.read_json(out, lines=extension == "jsonl", dtype=False, precise_float=True)
    else:
        actual = (
            pd.read_parquet(out) if extension == "parquet" else pd.read_csv(out, dtype={"id": str})
        )
    assert list(actual) == ["id", *X, "_base", "_prediction"] and actual["id"].tolist() == IDS
    assert_values(actual, model)


@pytest.mark.parametrize("options", [{}, {"reasons": True, "adverse": 1, "cutoff": 0.6}])
def test_no_result_depends_on_the_batch_or_the_format(model, options):
    ids = pd.array([None, *range(2**62, 2**62 + ROW_COUNT - 1)], "Int64")
    X.assign(rank=ids)[-36:].to_parquet("data.parquet", row_group_size=17)
    X.assign(rank=ids)[-36:].to_csv("data.csv", index=False)
    actual = []
    for data, size in ("data.parquet", None), ("data.parquet", 1), ("data.csv", 7):
        files = data, "reference.csv", "out.parquet"
        explain_file(model, *files, ids="rank", batch_rows=size, threads=1, **options)
        actual.append(pd.read_parquet("out.parquet"))
        actual[-1].isetitem(0, actual[-1].iloc[:, 0].astype(str))
    assert actual[0].iloc[:, 0].nunique() > 5
    pd.testing.assert_frame_equal(actual[0], actual[1])
    pd.testing.assert_frame_equal(actual[0], actual[2])


@pytest.mark.parametrize("threads", [1, 2])
def test_parquet_is_written_on_the_calling_thread_only_with_one_thread(model, monkeypatch, threads):
    write_table, writing_threads = pq.ParquetWriter.write_table, set()

    def record_thread(writer, table):
        writing_threads.add(threading.current_thread())
        write_table(writer, table)

    monkeypatch.setattr(pq.ParquetWriter, "write_table", record_thread)
    explain_file(model, "data.csv", "reference.csv", "out.parquet", batch_rows=70, threads=threads)
    assert (writing_threads == {threading.current_thread()}) == (threads == 1)
    assert_values(pd.read_parquet("out.parquet"), model)


def test_reasons_match_the_library_and_include_ids(model):
    with Path("wording.json").open("w") as file:
        json.dump({"rate": "=Rate too high"}, file)
    options = "--reasons --adverse 1 --cutoff 0.6 --top 2 --id id --wording wording.json"
    result = run_explain(*options.split(), "--classes", "0,1")
    expected = whyso.Explainer(model, X).reasons(X, 1, 0.6, top=2).to_frame()
    actual = pd.read_csv("out.csv", dtype={"id": str})
    assert f"{expected.row.nunique()} declined of {ROW_COUNT} rows" in result.stdout
    assert actual["id"].tolist() == [IDS[k] for k in expected.row]
    assert actual.feature.tolist() == expected.feature.tolist()
    np.testing.assert_allclose(actual.contribution, expected.contribution)
    assert set(actual.text[actual.feature == "rate"]) == {"'=Rate too high"}


def test_invalid_value_in_a_late_batch_raises_and_keeps_the_old_output(model, tmp_path):
    X.astype({"rate": object}).assign(rate=[0.1] * 190 + ["high"] * 10).to_csv("data.csv")
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(ValueError, match="row 192: column 'rate' holds 'high'"):
        explain_file(model, "data.csv", "reference.csv", "out.csv", batch_rows=50)
    assert (tmp_path / "out.csv").read_text() == "old" and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("name", ["lightgbm", "catboost"])
def test_misspelt_label_raises_unless_unseen_labels_are_allowed(name):
    model, rows = MODELS[name]().fit(X, BAD), X[:3].assign(region=["East", "Soutth", "East"])
    joblib.dump(model, "model.joblib")
    rows.to_csv("data.csv", index=False)
    message = get_error_output("--trust-pickle", model="model.joblib")
    assert all(phrase in message for phrase in ("row 3", "'Soutth'", "'South'", "--allow-unseen"))
    assert (
        "'Soutth'" in run_explain("--trust-pickle", "--allow-unseen", model="model.joblib").stderr
    )
    assert_values(pd.read_csv("out.csv"), model, rows)


def test_booster_without_stored_labels_requires_the_categories_option(tmp_path):
    table = X[["rate", "region"]]
    coded = table.assign(region=X.region.cat.codes)
    data = xgboost.DMatrix(
        coded.to_numpy(), BAD, feature_names=list(table), feature_types=["q", "c"]
    )
    booster = xgboost.train({"nthread": 1}, data, 5)
    booster.save_model("model.json")
    assert "--categories" in get_error_output(model="model.json")
    (tmp_path / "order.json").write_text(json.dumps({"region": REGIONS}))
    assert run_explain("--categories", "order.json", model="model.json").exit_code == 0
    np.testing.assert_allclose(
        pd.read_csv("out.csv")["_prediction"], booster.predict(data), atol=1e-5
    )


@pytest.mark.parametrize("as_array", [False, True])
def test_labels_become_the_codes_that_a_model_was_fitted_on(tmp_path, as_array):
    coded = X.assign(region=X.region.cat.codes, owner=X.owner.astype(int))
    model = MODELS["xgboost"]().fit(coded.to_numpy(float) if as_array else coded.astype(float), BAD)
    model.save_model("model.json")
    coded = coded.astype(float)
    coded.to_parquet("reference.parquet")
    assert "--categories" in get_error_output(model="model.json", reference="reference.parquet")
    (tmp_path / "order.json").write_text(json.dumps({"region": REGIONS}))
    for reference in "reference.parquet", "reference.csv":
        files = {"model": "model.json", "reference": reference}
        assert run_explain("--categories", "order.json", **files).exit_code == 0
        assert_values(pd.read_csv("out.csv"), model, coded, coded)


def test_catboost_receives_its_training_spelling_regardless_of_the_reference():
    states = np.array(["Verified", "Not Verified", "nan", "Pending"])[X.region.cat.codes]
    table = pd.DataFrame({"state": states, "owner": X.owner, "rate": X.rate, "same": "Branch"})
    model = MODELS["catboost"]().set_params(cat_features=["state", "owner", "same"], iterations=30)
    model.fit(table, BAD).save_model("model.cbm")
    uppercase = table.assign(state=table.state.str.upper().replace("NAN", ""))
    uppercase.assign(same="Brannch").to_csv("data.csv", index=False)
    uppercase[states != "Verified"].to_csv("reference.csv", index=False)
    result = run_explain(model="model.cbm")
    assert result.exit_code == 0 and "'state'" not in result.stderr and "'Brannch'" in result.stderr
    expected = model.predict(table, "RawFormulaVal")
    np.testing.assert_allclose(pd.read_csv("out.csv")["_prediction"], expected, atol=1e-9)
    table.replace("Pending", "Pendng").assign(bad=BAD).to_csv("data.csv", index=False)
    notes = []
    read_labelled_data(model, "data.csv", ["bad"], ReadOptions(on_warning=notes.append))
    assert notes == ["data.csv: in 'state', the model never saw 'Pendng'."]


def test_each_file_has_its_own_encoding_and_sheet():
    table = X.assign(region=X.region.cat.rename_categories({"South": "Süd"}))
    model = MODELS["lightgbm"]().fit(table, BAD)
    model.booster_.save_model("model.txt")
    table.to_csv("reference.csv", index=False)
    table.to_csv("data.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    table.to_excel("data.xlsx", index=False, sheet_name="Neu")
    table.to_excel("reference.xlsx", index=False)
    assert "--reference-encoding cp1252" in get_error_output(
        data="reference.csv", reference="data.csv"
    )
    for options, files in [
        ("--encoding cp1252", {}),
        ("--reference-encoding cp1252", {"data": "reference.csv", "reference": "data.csv"}),
        ("--sheet Neu", {"data": "data.xlsx", "reference": "reference.xlsx"}),
    ]:
        assert run_explain(*options.split(), **files).exit_code == 0
        assert_values(pd.read_csv("out.csv"), model, table, table)


def test_input_directory_is_read_and_rejected_as_an_output_location(model, tmp_path):
    (tmp_path / "rows").mkdir()
    X[:70].to_parquet("rows/0.parquet")
    X[70:].to_parquet("rows/1.parquet")
    assert run_explain(data="rows", reference="rows").exit_code == 0
    assert_values(pd.read_csv("out.csv"), model)
    assert "in the input" in get_error_output(data="rows", out="rows/1.parquet")


def test_lightgbm_text_file_maps_ordered_categories():
    table = X.assign(region=X.region.cat.as_ordered())
    booster = MODELS["lightgbm"]().fit(table, BAD).booster_
    booster.save_model("model.txt")
    assert run_explain().exit_code == 0
    actual = pd.read_csv("out.csv")
    np.testing.assert_allclose(actual["_prediction"], booster.predict(table, raw_score=True))
    assert "loan amount" in actual


def test_an_encoder_fitted_on_none_gets_none():
    table = pd.DataFrame({"a": pd.Series(["x", None] * 20, dtype=object), "b": ["p"] * 40})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression())
    table.to_csv("data.csv", index=False)
    explain_file(model.fit(table, [0, 1] * 20), "data.csv", "data.csv", "out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv")["_prediction"], [0, 1] * 20, atol=1e-6)


def test_a_model_without_names_takes_the_columns_that_both_files_have():
    table = X[["loan amount", "owner"]]
    model = LinearRegression().fit(table.to_numpy(float), BAD)
    table.assign(bad=BAD).to_csv("reference.csv", index=False)
    explain_file(model, "data.csv", "reference.csv", "out.csv")
    assert_values(pd.read_csv("out.csv"), model, table, table)
    with pytest.raises(ValueError, match="--drop"):
        explain_file(model, "reference.csv", "reference.csv", "out.csv")


def test_long_reference_is_sampled_and_the_output_records_it(model):
    result = run_explain("--reference-rows", "50", "--seed", "4", out="out.parquet")
    phrase = "sample (seed 4) of 50 of the 200 rows"
    assert phrase in result.stdout
    assert phrase in json.loads(pq.read_schema("out.parquet").metadata[b"whyso"])["reference"]
    sampled_indices = np.argsort(np.random.default_rng(4).random(ROW_COUNT))[:50]
    assert_values(pd.read_parquet("out.parquet"), model, reference=X.iloc[sampled_indices])
    for out, read in ("out.csv", pd.read_csv), ("out.json", pd.read_json):
        run_explain("--reference-rows", "50", "--seed", "4", out=out)
        assert set(read(out)["_reference"]) == {"random 50 of 200 rows (seed 4)"}


def test_small_reference_requires_the_baseline_option(model):
    X[:1].to_csv("reference.csv", index=False)
    assert "--baseline" in get_error_output()
    assert run_explain("--baseline").exit_code == 0
    assert_values(pd.read_csv("out.csv"), model, reference=X[:1])


def test_format_options_for_the_data_do_not_override_the_reference(model):
    with Path("data.csv").open("w") as file:
        file.write("a;b;c;d;e\n" + X.to_csv(sep=";", decimal=",", index=False))
    assert run_explain("--skip-rows", "1", "--separator", ";", "--decimal", "comma").exit_code == 0
    assert_values(pd.read_csv("out.csv"), model)


def test_output_never_overwrites_an_input_or_a_link_to_one(tmp_path):
    (tmp_path / "soft.csv").symlink_to("data.csv")
    (tmp_path / "hard.csv").hardlink_to("reference.csv")
    (tmp_path / "groups.json").write_text("{}")
    for out in "data.csv", "soft.csv", "hard.csv", "model.txt", "groups.json":
        assert "it is the input" in get_error_output("--groups", "groups.json", out=out)


@pytest.mark.parametrize(
    ("options", "files", "message"),
    [
        ("--idd x", {}, "No such option"),
        ("--id ident", {}, "no column 'ident' for --id"),
        ("--drop rates", {}, "Did you mean 'rate'"),
        ("--drop rate", {}, "which the model was fitted on"),
        ("--cutoff 0.5", {}, "--cutoff needs --reasons"),
        ("--reasons", {}, "Pass --adverse and --cutoff"),
        ("--reasons --classes 0,1 --adverse bad --cutoff 0.5", {}, "--adverse: 'bad'"),
        ("--encoding klingon", {}, "not an encoding"),
        ("", {"out": "out.xyz"}, ".parquet"),
        ("", {"data": "absent.csv"}, "does not exist"),
    ],
)
def test_invalid_option_prints_a_short_error(options, files, message):
    assert message in get_error_output(*options.split(), **files)


def test_third_party_exception_is_short_without_the_traceback_option():
    model = create_pipeline().fit(X, BAD)
    del model[-1].coef_
    joblib.dump(model, "model.joblib")
    assert "coef_" in get_error_output("--trust-pickle", model="model.joblib")
    result = run_explain("--trust-pickle", "--traceback", model="model.joblib")
    assert not isinstance(result.exception, SystemExit) and "coef_" in str(result.exception)


def test_a_holdout_follows_the_first_files_columns_and_labels(tmp_path):
    (tmp_path / "a.csv").write_text("39, Private, <=50K\n50, ?, >50K\n38, State, >50K\n")
    (tmp_path / "b.csv").write_text("|1x3 Cross validator\n25, state, >50K.\n")
    reading = ReadOptions(columns=("age", "job", "income"), on_warning=len)
    (first, targets), (second, holdout_targets), _ = read_labelled_data(
        len, "a.csv", ["Income"], reading, "b.csv"
    )
    assert targets["income"].tolist() == ["<=50K", ">50K", ">50K"]
    assert holdout_targets["income"].tolist() == [">50K"]
    assert second.to_numpy().tolist() == [[25, "State"]] and second.dtypes.equals(first.dtypes)


def test_target_uses_the_decimal_mark_of_the_other_columns(tmp_path):
    (tmp_path / "a.csv").write_text('rate,loss\n"0,5",1.200\n"12,25",3.400\n')
    (_, targets), *_ = read_labelled_data(len, "a.csv", ["loss"], SILENT)
    frame, _ = read_training_table("a.csv", "loss", SILENT)
    assert targets["loss"].tolist() == frame["loss"].tolist() == [1200, 3400]


def test_labelled_data_has_the_models_dtypes_and_classes(model):
    X.assign(id=IDS, bad=BAD.map({0: "repaid", 1: "lost"})).to_csv("data.csv", index=False)
    with pytest.raises(ValueError, match=r"only as 0, 1.*--classes"):
        read_labelled_data(model, "data.csv", ["bad"], SILENT)
    reading = ReadOptions(categories={"bad": ["repaid", "lost"]}, on_warning=len)
    (frame, targets), *_ = read_labelled_data(model, "data.csv", ["bad"], reading)
    pd.testing.assert_frame_equal(frame, X)
    assert targets["bad"].tolist() == BAD.tolist()


@pytest.mark.parametrize("labels", [(0, 1), ("repaid", "lost")])
def test_a_holdout_may_lack_some_outcomes_but_not_all(model, labels):
    targets = BAD.map(dict(enumerate(labels)))
    reading = ReadOptions(categories={"bad": list(labels)}, on_warning=len)
    X.assign(bad=targets).to_csv("data.csv", index=False)
    X.assign(bad=targets.mask(X.index == 4)).to_csv("later.csv", index=False)
    _, (_, actual), _ = read_labelled_data(model, "data.csv", ["bad"], reading, "later.csv")
    np.testing.assert_array_equal(actual["bad"], BAD.mask(X.index == 4))
    X.assign(bad=None).to_csv("later.csv", index=False)
    with pytest.raises(ValueError, match="row 2: the target 'bad' is missing"):
        read_labelled_data(model, "data.csv", ["bad"], reading, "later.csv")


def test_missing_target_raises_with_a_model_and_is_dropped_without_one(model):
    X.assign(bad=BAD.mask(X.index == 4)).to_csv("data.csv", index=False)
    with pytest.raises(ValueError, match="row 6: the target 'bad' is missing"):
        read_labelled_data(model, "data.csv", ["bad"], SILENT)
    for labels in (0, 1), ("no", "yes"), (False, True):
        targets = BAD.map(dict(enumerate(labels))).mask(X.index == 4)
        X.assign(bad=targets).to_csv("data.csv", index=False)
        _, kept, notes = prepare_training_data(*read_training_table("data.csv", "BAD", SILENT))
        assert kept.tolist() == targets.dropna().tolist() and "left out 1 row" in notes[0]


def test_option_text_matches_a_typed_label():
    cases = [("1", [0, 1]), ("YES", ["no", "yes"]), ("true", [False, True]), ("2", [1.0, 2.0])]
    assert [match_label(*case, "--output") for case in cases] == [1, "yes", True, 2.0]
    assert match_label("a", ["A", "a"], "--output") == "a"


@pytest.mark.parametrize("date_format", ["%d-%b-%y", "%d%b%Y", "%Y-%m-%d"])
def test_dates_that_a_model_knows_as_labels_stay_labels(date_format, tmp_path):
    days = pd.date_range("2024-01-29", periods=4).strftime(date_format)
    rows = pd.DataFrame({"day": np.tile(days, 10)})
    steps = FunctionTransformer(copy.copy), OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(*steps, LinearRegression()).fit(rows, np.arange(40) % 4)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    explain_file(model, path, path, tmp_path / "out.csv")
    actual = pd.read_csv(tmp_path / "out.csv")["day"]
    np.testing.assert_allclose(actual, np.arange(40) % 4 - 1.5, atol=1e-6)


@pytest.mark.parametrize("extension", [".parquet", ".csv"])
def test_declined_row_without_reasons_is_written_for_any_batch_size(extension, tmp_path):
    reference = pd.DataFrame({"debt": np.arange(40.0), "home": ["own", "rent"] * 20})
    encoder = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    model = make_pipeline(encoder, LinearRegression()).fit(reference, reference["debt"])
    reference.to_csv(tmp_path / "reference.csv", index=False)
    reference[:3].assign(debt=[-9, 30, -9]).to_csv(tmp_path / "rows.csv", index=False)
    files = tmp_path / "rows.csv", tmp_path / "reference.csv", tmp_path / f"out{extension}"
    actual = []
    for size in 1, 3:
        explain_file(model, *files, reasons=True, adverse="high", cutoff=-20, batch_rows=size)
        actual.append((pd.read_csv if extension == ".csv" else pd.read_parquet)(files[2]))
    assert actual[0]["rank"].tolist() == [0, 1, 0]
    pd.testing.assert_frame_equal(*actual)


@pytest.mark.parametrize("files", [("-", "reference.csv"), ("data.csv", "-"), ("-", "-")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_table_is_read_from_standard_input(model, files, encoding):
    arguments = ["explain", files[0], "--reference", files[1], "--model", "model.txt"]
    content = X.to_csv(index=False).encode(encoding)
    result = CliRunner().invoke(main, [*arguments, "--out", "out.csv"], input=content)
    assert result.exit_code == 0, result.stderr
    assert_values(pd.read_csv("out.csv"), model)


def test_file_redirected_to_standard_input_is_not_overwritten(model, monkeypatch):
    with Path("data.csv").open() as file, pytest.raises(ValueError, match="it is the input"):
        monkeypatch.setattr("sys.stdin", file)
        explain_file(model, "-", "reference.csv", "data.csv")
