"""The service gives the library's results over HTTP, and refuses invalid requests."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from server_cases import convert_to_rows, create_loans, send_request, start_service
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import whyso
from whyso.server import schemas
from whyso.server.rows import InputError, RowParser, get_json_value
from whyso.server.settings import ServerSettings

TOKEN = "0123456789abcdef"
ROW = {"debt": 31.5, "years": 2, "home": "rent", "branch_secret": 7}


@pytest.fixture(scope="module")
def url():
    with start_service(create_loans()[0], max_rows=50, max_body_bytes=20_000) as service:
        yield service.url


def test_concurrent_requests_get_the_values_of_their_rows(url):
    ex, X = create_loans()
    bodies = [{"rows": [row]} for row in convert_to_rows(X[:16])]
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda body: send_request(url, "/v1/explain", body), bodies))
    rows = [schemas.Explanation(**body).rows[0] for _, body in responses]
    assert [list(row.values.values()) for row in rows] == ex.shap(X[:16]).values.tolist()
    expected = ex.model.predict_proba(X[:16])[:, 1]
    np.testing.assert_allclose([row.probability for row in rows], expected, atol=1e-6)


def test_reasons_are_those_of_the_library(url):
    ex, X = create_loans()
    body = schemas.Decisions(
        **send_request(url, "/v1/reasons", {"rows": convert_to_rows(X[:50])})[1]
    )
    is_declined = [row.decision == "declined" for row in body.rows]
    assert is_declined == (ex.model.predict_proba(X[:50])[:, 1] >= 0.5).tolist()
    actual = pd.DataFrame(dict(reason) for row in body.rows for reason in row.reasons)
    expected = ex.reasons(X[:50]).to_frame()[actual.columns]
    assert len(actual) > 10 and actual.to_dict("list") == expected.to_dict("list")
    assert body.policy_hash == ex.policy.checksum


def test_the_openapi_schema_has_the_columns_and_no_level(url):
    schema = send_request(url, "/openapi.json")[1]
    assert set(schema["paths"]) == {"/health", "/v1/explain", "/v1/reasons"}
    rows = schema["components"]["schemas"]["RowsRequest"]["properties"]["rows"]
    references = re.findall(r"#/components/schemas/(\w+)", str(schema))
    assert set(references) == set(schema["components"]["schemas"])
    assert rows["items"]["required"] == list(ROW) and "lighthouse" not in str(schema)


@pytest.mark.parametrize(
    ("row", "column"),
    [
        (ROW | {"debt": "31.5"}, "debt"),
        (ROW | {"debt": float("inf")}, "debt"),
        (ROW | {"debt": float("nan")}, "debt"),
        (ROW | {"home": float("nan")}, "home"),
        (ROW | {"debt": 1e39}, "debt"),
        (ROW | {"years": True}, "years"),
        (ROW | {"years": 10**400}, "years"),
        (ROW | {"years": [1]}, "years"),
        (ROW | {"home": "Rent"}, "home"),
        (ROW | {"home": 3}, "home"),
        ({"debt": 1}, "years"),
        ([1, 2], None),
    ],
)
def test_an_invalid_value_is_refused_with_its_row_and_column(url, row, column):
    status, body = send_request(url, "/v1/reasons", {"rows": [ROW, row]})
    assert (status, body["row"], body["column"]) == (422, 1, column) and "row 1" in body["detail"]


def test_a_repeated_key_and_another_media_type_are_refused(url):
    data = json.dumps({"rows": [ROW]}).encode()
    status, body = send_request(url, "/v1/reasons", data.replace(b"[{", b'[{"years": 9, '))
    assert (status, body["row"], body["column"]) == (422, 0, "years")
    assert send_request(url, "/v1/reasons", data, **{"Content-Type": "text/plain"})[0] == 415


def test_booleans_are_accepted_only_for_flags():
    X = pd.DataFrame({"flag": [0, 1, 1], "grade": pd.Categorical([1, 2, 3])})
    ex = whyso.Explainer(lambda rows: rows["flag"] + rows["grade"].astype(float), X)
    parser = RowParser(ex._context, allow_unseen=False)
    assert parser.parse_rows([{"flag": True, "grade": 1}]).to_pandas()["flag"].tolist() == [1]
    with pytest.raises(InputError, match="column 'grade'"):
        parser.parse_rows([{"flag": 1, "grade": True}])


@pytest.mark.parametrize(
    "body", [b"{", b"\xff", b"[]", b"[" * 9000, {}, {"rows": []}, {"rows": [ROW], "cutoff": 0.1}]
)
def test_a_malformed_body_is_refused(url, body):
    assert send_request(url, "/v1/reasons", body)[0] in (400, 422)


def test_rows_bytes_and_hosts_are_limited(url):
    assert send_request(url, "/v1/explain", {"rows": [ROW] * 50})[0] == 200
    status, body = send_request(url, "/v1/explain", {"rows": [ROW] * 51})
    assert status == 422 and "at most 50" in body["detail"]
    assert send_request(url, "/v1/explain", b" " * 20_001)[0] == 413
    assert send_request(url, "/v1/explain", iter([b" " * 10_001] * 2))[0] == 413  # chunked
    assert send_request(url, "/health", Host="other.example")[0] == 400
    assert send_request(url, "/health", Host="localhost:1")[0] == 200


@pytest.mark.parametrize(
    "settings",
    [{"host": "0.0.0.0"}, {"host": "::"}, {"host": ""}, {"allowed_hosts": ["models.example"]}],
)
def test_settings_for_another_host_need_a_token(settings):
    for token in None, "", "short":
        with pytest.raises(ValueError, match="`token`"):
            ServerSettings(token=token, **settings)
    assert TOKEN not in repr(ServerSettings(token=TOKEN, **settings))


def test_a_token_guards_every_route_with_data():
    with start_service(create_loans()[0], token=TOKEN) as service:
        for path, body in ("/v1/explain", {"rows": [ROW]}), ("/openapi.json", None):
            statuses = [
                send_request(service.url, path, body, Authorization=header)[0]
                for header in ("", f"Bearer {TOKEN}é", f"Bearer {TOKEN}")
            ]
            assert statuses == [401, 401, 200]
        assert send_request(service.url, "/health")[0] == 200


def test_model_errors_are_located_and_no_value_is_logged(caplog):
    failures = []

    def predict(rows):
        if failures or (rows["b"] > 1000).any():
            raise RuntimeError(f"cannot score {rows.to_numpy().tolist()} {failures}")
        return rows["a"] * rows["b"]

    caplog.set_level(logging.INFO)
    ex = whyso.Explainer(predict, pd.DataFrame({"a": [1.0, 2, 3], "b": [2.0, 5, 1]}), threads=1)
    rows = [{"a": 1, "b": 2}, {"a": 1, "b": 987654}]
    with start_service(ex) as service:
        status, body = send_request(service.url, "/v1/explain?b=987654", {"rows": rows})
        assert (status, body["row"], body["column"]) == (422, 1, "b")
        assert send_request(service.url, "/v1/reasons", {"rows": rows})[0] == 409
        failures.append(987654)
        status, body = send_request(service.url, "/v1/explain", {"rows": rows})
    assert status == 500 and "RuntimeError" in caplog.text
    assert "987654" not in caplog.text + str(body)


def test_json_values_restore_every_kind_of_column():
    dates = pd.to_datetime(["2020-01-31 00:00", None, "2021-06-01 12:30"])
    X = pd.DataFrame(
        {
            0: np.array([0.1, np.nan, 2], np.float32),
            "count": pd.array([1, None, 3], "Int64"),
            "flag": [True, False, True],
            "text": pd.Series(["a", None, "b"], dtype=object),
            "string": pd.array(["a", None, "b"], "string"),
            "band": pd.cut([1, np.nan, 7], [0, 5, 10]),
            "date": dates,
            "zoned": dates.tz_localize("Europe/Paris"),
            "duration": pd.to_timedelta([1, None, 2.5], unit="D"),
            "decimal": [Decimal("1.10"), None, Decimal("2.25")],
        }
    )
    context = whyso.Explainer(lambda rows: rows["flag"] * 1.0, X)._context
    columns = [context.reference.get_column(index) for index in range(X.shape[1])]
    rows = [{str(c.name): get_json_value(c, index) for c in columns} for index in range(3)]
    parser = RowParser(context, allow_unseen=False)
    pd.testing.assert_frame_equal(parser.parse_rows(rows).to_pandas(), X)
    for date in "31/01/2020", "now", 5, "2020-01-31T00:00Z":
        with pytest.raises(InputError, match="row 0, column 'date'"):
            parser.parse_rows([rows[0] | {"date": date}])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_a_multiclass_model_of_an_array_has_a_value_for_each_class(convert):
    X = np.random.default_rng(0).poisson(1, (60, 2)).astype(float)
    model = LogisticRegression().fit(convert(X), np.arange(60) % 3)
    with start_service(whyso.Explainer(model, convert(X))) as service:
        body = send_request(service.url, "/v1/explain", {"rows": [{"x1": 0, "x0": 2}]})[1]
    assert body["outputs"] == ["0", "1", "2"]
    np.testing.assert_allclose(body["rows"][0]["probability"], model.predict_proba([[2, 0]])[0])


def test_a_zero_of_a_sparse_row_stays_implicit():
    X = sparse.csr_matrix(np.random.default_rng(0).poisson(1, (200, 2)).astype(float))
    model = XGBClassifier(n_estimators=3, n_jobs=1).fit(X, X.toarray()[:, 0] != 1)
    rows = [{"x0": 0, "x1": 1}, {"x0": 1, "x1": 0}]
    with start_service(whyso.Explainer(model, X)) as service:
        body = send_request(service.url, "/v1/explain", {"rows": rows})[1]
    expected = model.predict_proba(sparse.csr_matrix([[0.0, 1], [1, 0]]))[:, 1]  # 0 is missing
    np.testing.assert_allclose([row["probability"] for row in body["rows"]], expected, atol=1e-6)


def test_a_label_is_known_if_the_model_or_the_reference_has_it():
    X = pd.DataFrame({"home": ["rent", "own", "boat"] * 10})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["home"]))
    model = make_pipeline(encoder, LogisticRegression()).fit(X, X["home"] == "own")
    context = whyso.Explainer(model, X[X["home"] != "boat"])._context
    assert len(RowParser(context, allow_unseen=False).parse_rows([{"home": "boat"}])) == 1
    assert len(RowParser(context, allow_unseen=True).parse_rows([{"home": "tent"}])) == 1
    with pytest.raises(InputError, match="unknown"):
        RowParser(context, allow_unseen=False).parse_rows([{"home": "tent"}])


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_the_command_serves_a_bundle_until_interrupted(tmp_path):
    path = create_loans()[0].save_bundle(tmp_path / "loans.whyso")
    code = "from whyso.cli.serve import command; command()"
    command = [sys.executable, "-c", code, path, "--port", "0"]
    environment = os.environ | {"WHYSO_TOKEN": TOKEN}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            url, request = process.stdout.readline().strip(), {"rows": [ROW]}
            assert url.startswith("http://127.0.0.1:")
            assert send_request(url, "/v1/reasons", request)[0] == 401
            body = send_request(url, "/v1/reasons", request, Authorization=f"Bearer {TOKEN}")[1]
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert body["bundle_hash"] == whyso.load_bundle(path).bundle_hash
    assert body["rows"][0]["reasons"][0]["code"] in ("R1", "years")


def test_labels_that_only_the_model_knows_are_accepted_if_it_drops_a_column():
    table = pd.DataFrame({"home": ["rent", "own", "boat"] * 20, "branch": 7, "years": range(60)})
    steps = make_column_transformer((OneHotEncoder(), ["home"]), ("passthrough", ["years"]))
    model = make_pipeline(steps, LogisticRegression()).fit(table, table["home"] == "boat")
    ex = whyso.Explainer(model, table[table["home"] != "boat"])
    parser = RowParser(ex._context, allow_unseen=False)
    rows = parser.parse_rows(convert_to_rows(table[:3]))
    actual = ex._context.model.predict(rows, "all")
    np.testing.assert_allclose(actual, model.predict_proba(table[:3]))
    with pytest.raises(InputError, match="unknown"):
        parser.parse_rows(convert_to_rows(table[:1].assign(home="tent")))


def test_a_date_in_the_year_9999_is_parsed():
    texts = ["2020-01-01T03:00:00", "9999-12-31", None]
    table = pd.DataFrame({"closed": np.array(texts, "datetime64[us]")})
    context = whyso.Explainer(lambda rows: rows["closed"].dt.year.fillna(0), table)._context
    rows = RowParser(context, allow_unseen=False).parse_rows([{"closed": text} for text in texts])
    pd.testing.assert_frame_equal(rows.to_pandas(), table)
