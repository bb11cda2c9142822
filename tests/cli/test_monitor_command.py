"""`whyso monitor` gives the result of `detect_drift`, whatever the batches."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from drift_cases import RULE, create_accounts, fit_model, get_explainer
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import whyso
from whyso.cli import main
from whyso.io import ReadOptions
from whyso.scale.monitoring import monitor_file

SILENT = ReadOptions(on_warning=len)
REFERENCE, REFERENCE_TARGET = create_accounts(3000, 1)
ROWS, TARGET = create_accounts(900, 3)
BROKEN = ROWS.assign(
    limit=ROWS["limit"].mask(ROWS.index >= 600, ROWS["limit"] / 1000),
    region=ROWS["region"].astype(str).mask((ROWS.index > 500) & (ROWS.index % 4 == 0), "east"),
    default=TARGET.mask(ROWS.index >= 800),
    issued=pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS.index // 10, "D"),
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("monitor")
    fit_model().booster_.save_model(path / "model.txt")
    for name, (rows, target) in (
        ("old", create_accounts(3000, 1)),
        ("holdout", create_accounts(3000, 2)),
    ):
        rows.assign(default=target).to_csv(path / f"{name}.csv", index=False)
    ROWS.to_csv(path / "sound.csv", index=False)
    ROWS.assign(usage=ROWS["usage"] + 0.06).to_csv(path / "shifted.csv", index=False)
    BROKEN.to_csv(path / "broken.csv", index=False)
    BROKEN.to_parquet(path / "broken.parquet")
    return path


@pytest.fixture
def run_monitor(directory, monkeypatch):
    monkeypatch.chdir(directory)

    def run_command(data, *options, model="model.txt", reference="old.csv"):
        arguments = [
            "monitor",
            data,
            "--model",
            model,
            "--reference",
            reference,
            "--out",
            "out.json",
        ]
        return CliRunner().invoke(main, [*arguments, *options])

    return run_command


@pytest.fixture(scope="module")
def expected():
    return get_explainer().detect_drift(BROKEN, "default", "issued", **RULE)


@pytest.mark.parametrize(("name", "batch_rows"), [("broken.csv", 370), ("broken.parquet", None)])
def test_a_file_gives_the_methods_result(directory, expected, name, batch_rows):
    options = {
        "target": "default",
        "period": "issued",
        "holdout": directory / "holdout.csv",
        **RULE,
    }
    paths = directory / name, directory / "old.csv"
    drift = monitor_file(fit_model(), *paths, **options, batch_rows=batch_rows, reading=SILENT)
    assert [f.message for f in drift.findings] == [f.message for f in expected.findings]
    for by in "feature", "period":
        pd.testing.assert_frame_equal(drift.to_frame(by), expected.to_frame(by), rtol=1e-8)
    pd.testing.assert_frame_equal(drift.performance, expected.performance, rtol=1e-8)


def test_exit_statuses_follow_the_findings(run_monitor):
    assert run_monitor("sound.csv", "--fail-on", "warn").exit_code == 0
    assert run_monitor("shifted.csv").exit_code == 0
    assert run_monitor("shifted.csv", "--fail-on", "warn").exit_code == 3
    assert run_monitor("sound.csv", "--cutoff", "0.3").exit_code == 2


def test_the_command_writes_a_page_and_json(run_monitor, directory):
    result = run_monitor(
        "broken.csv", "--period", "issued", "--frequency", "year", "--out", "out.html", "--json"
    )
    document = json.loads(result.stdout)
    assert result.exit_code == 3 and document == json.loads(
        (directory / "out.json").read_text("utf-8")
    )
    assert (document["version"], document["status"]) == (1, "fail")
    assert (
        document["findings"][0]["code"] == "unit_change"
        and document["periods"][0]["period"] == "2024"
    )
    assert "1,000 times smaller" in (directory / "out.html").read_text("utf-8")


def test_labels_that_the_model_refuses_are_a_finding(run_monitor, directory):
    encoder = make_column_transformer((OneHotEncoder(), ["region"]), remainder=StandardScaler())
    model = make_pipeline(encoder, LogisticRegression()).fit(REFERENCE, REFERENCE_TARGET)
    joblib.dump(model, directory / "strict.joblib")
    result = run_monitor("broken.csv", "--trust-pickle", "--json", model="strict.joblib")
    finding = json.loads(result.stdout)["findings"][0]
    assert (result.exit_code, finding["code"], finding["features"]) == (
        3,
        "refused_rows",
        ["region"],
    )


def test_unreadable_rows_get_an_error_that_names_the_column(run_monitor, directory):
    ROWS.drop(columns="usage").to_csv(directory / "absent.csv", index=False)
    ROWS.astype({"limit": object}).replace({ROWS["limit"][5]: "high"}).to_csv(
        directory / "text.csv", index=False
    )
    ROWS.assign(issued=45_296).to_csv(directory / "serial.csv", index=False)
    for arguments, message in [
        (["serial.csv", "--period", "issued"], "serial dates"),
        (["absent.csv"], "lacks the columns 'usage'"),
        (["text.csv"], "column 'limit' holds 'high'"),
        (["sound.csv", "--period", "isued"], "no column 'isued' for --period"),
        (["sound.csv", "--out", "old.csv"], "it is the input"),
    ]:
        result = run_monitor(*arguments)
        assert result.exit_code == 1 and message in result.stderr


def test_a_model_without_names_takes_neither_the_period_nor_the_target(tmp_path):
    frame = ROWS[["usage", "visits"]].assign(y=TARGET, when=np.repeat(["May", "June", ""], 300))
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    inputs = frame[["usage", "visits"]].to_numpy()
    model = LinearRegression().fit(inputs, TARGET)
    drift = monitor_file(
        model, path, path, target="y", period="when", batch_rows=200, reading=SILENT
    )
    expected = whyso.Explainer(model, inputs).detect_drift(frame, "y", "when")
    assert list(drift.by_period) == ["missing", "May", "June"]
    np.testing.assert_allclose(drift.by_period["June"].values, expected.by_period["June"].values)


@pytest.mark.parametrize("weight_name", ["w", "limit"])  # the model takes the second
@pytest.mark.parametrize("is_explainer", [False, True])
def test_weights_are_read_from_each_file(tmp_path, weight_name, is_explainer):
    tables, paths = [], [tmp_path / f"{name}.csv" for name in ("new", "old", "holdout")]
    for seed, path in enumerate(paths):
        rows, target = create_accounts(400, seed)
        table = rows.assign(default=target, w=rows.index % 4)
        table.to_csv(path, index=False)
        tables.append((rows, table["default"], table[weight_name]))
    (rows, target, weights), old, holdout = tables
    explainer = whyso.Explainer(fit_model(), *old[:2], weights=old[2], holdout=holdout)
    model, reference = (explainer, None) if is_explainer else (fit_model(), paths[1])
    options = {"target": "default", "holdout": paths[2], "weights": weight_name, "batch_rows": 150}
    drift = monitor_file(model, paths[0], reference, **options, reading=SILENT)
    expected = explainer.detect_drift(rows, target, weights=weights)
    pd.testing.assert_frame_equal(drift.to_frame(), expected.to_frame(), rtol=1e-8)
    pd.testing.assert_frame_equal(drift.performance, expected.performance, rtol=1e-8)
