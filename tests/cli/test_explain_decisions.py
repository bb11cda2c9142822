"""`whyso explain --decisions` and `--rejects` account for every row of the input."""

import json
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from decision_cases import OUTCOME, TABLE
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whyso
from whyso.cli import main
from whyso.io import ReadOptions
from whyso.io.formats import delimited
from whyso.scale.streaming import explain_file

X = TABLE[list("abcd")].round(2).assign(home=np.where(TABLE.e > 0, "rent", "own"))
ENCODER = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
MODEL = make_pipeline(ENCODER, LogisticRegression()).fit(X, OUTCOME)
POLICY = whyso.ReasonPolicy(
    adverse="bad",
    cutoff=0.6,
    top=3,
    codes={"a": "01", "c": "01", "b": "02"},
    texts={"01": "=Debt"},
    protected=["home"],
    pdo=20,
    base_points=600,
    base_odds=50,
)
EXPLAINER = whyso.Explainer(MODEL, X, policy=POLICY)
ROWS = X[:40].assign(id=[f"{k:03}" for k in range(40)])
# For each bad row: the column, its value, and a part of the expected cause.
FAULTS = {
    0: ("home", "boat", "holds 'boat', which the model does not know"),
    1: ("a", "=1+1", "holds '=1+1', which is not a number"),
    7: ("home", "rnet", "Did you mean 'rent'"),
    8: ("b", "n.k.", "holds 'n.k.', which is not a number"),
    9: ("b", "", "missing or infinite values in 'b'"),
    20: ("home", "boat", "holds 'boat'"),
    39: ("c", "inf", "missing or infinite values in 'c'"),
}


@pytest.fixture(autouse=True)
def write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    joblib.dump(MODEL, "model.joblib")
    X.to_parquet("reference.parquet")
    POLICY.save("policy.toml")
    ROWS.to_csv("rows.csv", index=False)
    damaged = ROWS.astype(str)
    for index, (name, value, _) in FAULTS.items():
        damaged.loc[index, name] = value
    damaged.to_csv("damaged.csv", index=False)


def run_explain(arguments):
    common = "--model model.joblib --trust-pickle --reference reference.parquet --id id"
    return CliRunner().invoke(main, f"explain {common} {arguments}".split())


def test_decisions_have_a_line_for_each_row():
    result = run_explain("rows.csv --decisions --policy policy.toml --out out.parquet")
    assert result.exit_code == 0, result.output
    actual, risk = pd.read_parquet("out.parquet"), MODEL.predict_proba(X[:40])[:, 0]
    assert actual.id.tolist() == ROWS.id.tolist()
    assert_array_equal(actual.decision, np.where(risk >= 0.6, "declined", "approved"))
    assert_allclose(actual.score, 600 + 20 * np.log2((1 - risk) / risk / 50))
    reasons = EXPLAINER.reasons(X[:40]).to_frame()
    for name in "code", "text", "points":
        expected = reasons.pivot(index="row", columns="rank", values=name).reindex(range(40))
        expected = expected.add_prefix(f"{name}_").rename_axis(index=None, columns=None)
        assert_frame_equal(actual.filter(like=f"{name}_"), expected, check_dtype=False)
    assert set(actual.row[actual.protected]) == set(reasons.row[reasons.feature == "home"])
    assert set(actual.policy_hash) == {POLICY.checksum} != {replace(POLICY, top=2).checksum}
    metadata = json.loads(pq.read_schema("out.parquet").metadata[b"whyso"])
    assert whyso.ReasonPolicy.from_dict(metadata["policy"]) == POLICY
    assert metadata["version"] == 1


def test_bad_rows_go_to_the_rejects_file_and_set_the_exit_status():
    arguments = "--decisions --policy policy.toml --out out.csv"
    assert run_explain(f"damaged.csv {arguments}").exit_code == 1
    result = run_explain(f"damaged.csv {arguments} --rejects rejects.csv")
    actual, rejects = pd.read_csv("out.csv"), pd.read_csv("rejects.csv", dtype={"id": str})
    approved, declined = ((actual.decision == name).sum() for name in ("approved", "declined"))
    assert result.exit_code == 3
    assert f"Read 40 rows: {approved} approved, {declined} declined and 7 rejected" in result.output
    assert rejects.row.tolist() == list(FAULTS) == (rejects.file_row - 2).tolist()
    assert rejects.id.tolist() == ROWS.id[list(FAULTS)].tolist() and rejects.a[1] == "'=1+1"
    assert all(
        part in cause for (*_, part), cause in zip(FAULTS.values(), rejects.cause, strict=True)
    )

    # A clean run replaces the earlier rejects.
    assert run_explain(f"rows.csv {arguments} --rejects rejects.csv").exit_code == 0
    assert pd.read_csv("rejects.csv").empty
    assert_frame_equal(actual, pd.read_csv("out.csv").drop(list(FAULTS)).reset_index(drop=True))


@pytest.mark.parametrize("options", [{}, {"reasons": True}, {"decisions": True}])
def test_rejects_change_no_other_row_in_any_batch(options):
    for path in Path("rows.csv"), Path("damaged.csv"):  # keeps the header and 12 rows
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:13]))
    bad_rows = [index for index in FAULTS if index < 12]
    explain_file(EXPLAINER, "rows.csv", None, "all.parquet", ids="id", **options)
    options |= {"ids": "id", "rejects": "rejects.parquet", "batch_rows": 2}
    summary = explain_file(EXPLAINER, "damaged.csv", None, "out.parquet", **options)
    actual, expected = pd.read_parquet("out.parquet"), pd.read_parquet("all.parquet")
    expected = expected[~expected.id.isin(ROWS.id[bad_rows])].reset_index(drop=True)
    assert_frame_equal(actual[expected.columns], expected)
    assert_array_equal(actual.get("row", actual.get("_row")), actual.id.astype(int))
    assert (summary.row_count, summary.rejected_count) == (12, len(bad_rows))
    assert pd.read_parquet("rejects.parquet").row.tolist() == bad_rows


def test_each_ambiguous_number_gets_its_own_cause():
    pd.concat([ROWS[:2]] * 2).assign(a=["1.5", "2,5", "900%", "700%"]).to_csv("rows.csv")
    explain_file(EXPLAINER, "rows.csv", None, "out.csv", rejects="rejects.csv")
    causes = pd.read_csv("rejects.csv").set_index("a").cause
    assert "900 or 9" in causes["900%"] and "700 or 7" in causes["700%"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--policy policy.toml", "needs --reasons or --decisions"),
        ("--decisions", "or --policy"),
        ("--decisions --reasons --policy policy.toml", "cannot be used with"),
        ("--decisions --policy policy.toml --top 2 --rejects r.csv", "but the policy has 3"),
        ("--rejects out.csv", "Name two files"),
        ("--rejects rows.csv", "it is the input"),
        ("--rejects r.txt", "its extension"),
    ],
)
def test_invalid_options_write_nothing(arguments, message):
    files = set(Path().iterdir())
    result = run_explain(f"rows.csv --out out.csv {arguments}")
    assert result.exit_code in (1, 2) and message in result.output
    assert set(Path().iterdir()) == files


def test_an_explainer_refuses_another_reference():
    with pytest.raises(ValueError, match="Drop 'reference'"):
        explain_file(EXPLAINER, "rows.csv", "reference.parquet", "out.csv")


# For each kind of malformed line: the line of row "{id}", and a part of the expected cause.
MALFORMED = {
    "short": (b"{id},1.5,2", "has 3 cells where the table has 7"),
    "long": (b"{id},1,500,2,3,4,own,x", "has 8 cells"),
    "long with a line break": (b'{id},"1\n",2,3,4,5,own,x', "has 8 cells"),
    "open quote": (b'{id},1,2,3,4,own,"x', "quote is not closed"),
    "open quote in a number": (b'{id},"1,2,3,4,own,x', "quote is not closed"),
    "other encoding": (b"{id},1,2,3,4,own,M\xfcller", "is not utf-8 text"),
    "too long": (b"{id},1,2,3,4,own," + b"x" * 9000, "is longer than"),
}


@pytest.mark.parametrize("notes", [["x"], ["x", "a, b", 'two\nlines, "quoted"']])
@pytest.mark.parametrize("name", MALFORMED)
def test_malformed_lines_are_rejected_and_shift_no_other_row(name, notes, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 512)
    (template, cause), indices = MALFORMED[name], [0, 21, 22, 39][notes == ["x"] :]
    rows = ROWS[["id", *X]].assign(note=np.resize(notes, len(ROWS)))
    lines = [rows[k : k + 1].to_csv(index=False, header=False).encode() for k in range(len(rows))]
    for index in indices:
        lines[index] = template.replace(b"{id}", rows.id[index].encode()) + b"\n"
    Path("rows.csv").write_bytes(
        b"".join([b"id,a,b,c,d,home,note\n", *lines[:5], b"\n", *lines[5:]])
    )
    options = {"ids": "id", "rejects": "rejects.parquet", "reading": ReadOptions(on_warning=len)}
    summary = explain_file(EXPLAINER, "rows.csv", None, "out.parquet", batch_rows=25, **options)
    actual, rejects = pd.read_parquet("out.parquet"), pd.read_parquet("rejects.parquet")
    assert (summary.row_count, summary.rejected_count) == (40, len(indices))
    assert rejects.row.tolist() == indices == rejects.id.astype(int).tolist()
    assert rejects.file_row.tolist() == [index + 2 + (index >= 5) for index in indices]
    assert rejects.cause.str.contains(cause).all()
    assert rejects.line.tolist() == [lines[k].decode(errors="replace").strip() for k in indices]
    assert_array_equal(actual._row, actual.id.astype(int))
    assert_allclose(actual._prediction, MODEL.decision_function(X[:40].drop(indices)))


def test_a_file_of_only_malformed_lines_is_an_error():
    Path("rows.csv").write_text("id,a,b,c,d,home\n" + "1,2,3,4,5,own,x\n" * 3)
    result = run_explain("rows.csv --out out.csv --rejects rejects.csv")
    assert result.exit_code == 1 and "row 2: the row has 7 cells" in result.output


def test_a_workbook_cell_without_a_value_is_rejected():
    ROWS[:5].assign(a=[1, 2, "=1+1", 4, 5]).to_excel("rows.xlsx", index=False, engine="openpyxl")
    assert run_explain("rows.xlsx --out out.csv --rejects rejects.csv").exit_code == 3
    ((row, cause),) = pd.read_csv("rejects.csv")[["row", "cause"]].to_numpy()
    assert row == 2 and "formula without a stored result" in cause


def test_a_row_that_is_scored_but_cannot_be_explained_is_rejected():
    reference = pd.DataFrame({"limit": np.linspace(5, 6, 30), "debt": np.linspace(1, 2, 30)})
    explainer = whyso.Explainer(lambda x: np.where(x.limit > x.debt, x.debt, np.nan), reference)
    Path("rows.csv").write_text("limit,debt\n90,80\n5.5,x\n5.5,1.5\n70,60\n")
    explain_file(explainer, "rows.csv", None, "out.csv", rejects="rejects.csv")
    rejects = pd.read_csv("rejects.csv")
    assert pd.read_csv("out.csv")._row.tolist() == [2] and rejects.row.tolist() == [0, 1, 3]
    assert rejects.cause.str.contains("cannot be explained").tolist() == [True, False, True]


def test_a_bad_value_among_the_rows_that_set_the_formats_is_rejected():
    array = X[list("ab")].to_numpy()
    unnamed = whyso.Explainer(LogisticRegression().fit(array, OUTCOME), array)
    unknown_kind = whyso.Explainer(lambda x: x.b, X[list("ab")].assign(a=None))
    X[list("ab")][:5].assign(a=[1, "word", 3, 4, 5]).to_csv("rows.csv", index=False)
    for explainer in unnamed, whyso.Explainer(lambda x: x[:, 0], array), unknown_kind:
        explain_file(explainer, "rows.csv", None, "out.csv", rejects="rejects.csv")
        assert pd.read_csv("rejects.csv").row.tolist() == [1]
