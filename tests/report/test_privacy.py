"""Whole pages, JSON documents and narratives, searched for planted values and names."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from identifier_cases import create_identifiers, create_panel
from report_cases import Page
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import whyso
from whyso.cli import main
from whyso.default_model import default_explainer

FEATURES, DEFAULTS, CUSTOMERS = create_panel(30, 16)
QUICK_STUDY = {"parts": 2, "sizes": [], "top": 2, "threads": 1}


def create_column(format_name):
    return create_identifiers(format_name, 30).to_numpy()[CUSTOMERS]


def read_page(path):
    """Return the markup, and the source and text of each embedded image."""
    page = Page(path)
    markup = re.sub(r"base64,[^\"]*", "", path.read_text(encoding="utf-8"))
    svgs = (re.sub(r"base64,[^\"]*", "", svg) for svg in page.svgs)
    return html.unescape(" ".join([markup, page.everything, *svgs]))


def read_json(path):
    """Return the document's text, with numbers rounded so that decimals resemble no identifier."""
    document = json.loads(path.read_bytes(), parse_float=lambda text: round(float(text), 2))
    return json.dumps(document, ensure_ascii=False)


def write_and_read(explainer, directory, **options):
    """Return the text of the page, followed by that of the JSON document."""
    page = read_page(explainer.report(directory / "page.html", **options))
    return page + read_json(explainer.report(directory / "page.json", **options))


def assert_absent(text, *columns):
    assert [value for column in columns for value in set(column) if str(value) in text] == []


def create_one_hot_model(columns, remainder="passthrough", handle_unknown="ignore"):
    encoder = OneHotEncoder(handle_unknown=handle_unknown, sparse_output=False)
    steps = make_column_transformer((encoder, columns), remainder=remainder)
    return make_pipeline(steps, LinearRegression())


def test_used_identifiers_are_named_without_their_values(tmp_path):
    formats = {"f1": "email", "f2": "ssn", "f3": "name", "f4": "address", "f5": "iban"}
    X = FEATURES.assign(**{name: create_column(form) for name, form in formats.items()})
    X.index = pd.Index(create_column("phone"))
    model = create_one_hot_model(list(formats)).fit(X, DEFAULTS)
    explainer = whyso.Explainer(model, X, DEFAULTS.to_numpy(), threads=1)
    decision = {"adverse": "high", "cutoff": 0.3}
    page = write_and_read(explainer, tmp_path, rows=X.iloc[0], **decision)
    narratives = explainer.narrative() + explainer.narrative(X[:1], **decision)
    for text in page, narratives:
        assert_absent(text, X.index, *(X[name] for name in formats))
        assert "The values of f1 identify" in text
    findings = explainer.audit(checks=["leakage"]).raised
    assert [finding.features for finding in findings] == [(name,) for name in formats]
    assert "uses f1," in findings[0].message and "Drop that column" in findings[0].message


@pytest.mark.parametrize("groups", [None, {"profile": ["x", "month", "hiv_status"]}])
def test_numeric_identifier_and_ignored_column_are_omitted(groups, tmp_path):
    X = FEATURES.assign(x=73_100_001 + 100_003 * CUSTOMERS, hiv_status=CUSTOMERS // 15)

    def predict(rows):
        return np.abs(rows["x"] - 75_000_000) / 1e5 + rows["debt"] / 9 + rows["month"] / 9

    explainer = whyso.Explainer(predict, X, groups=groups, threads=1)
    options = {"adverse": "high", "cutoff": 10, "max_rows": 60}
    page = Page(explainer.report(tmp_path / "page.html", **options)).everything
    document = read_json(explainer.report(tmp_path / "page.json", **options))
    for text in page, document, explainer.narrative(max_rows=60):
        assert not re.search(r"7\d,?\d{3},?\d{3}|7\d(\.\d+)?M|hiv_status", text)
    assert [f.features for f in explainer.audit(checks=["leakage"]).raised] == [("x",)]


def test_unused_identifiers_are_neither_named_nor_flagged(tmp_path):
    X = FEATURES.assign(secret_email=create_column("email"), secret_id=CUSTOMERS)

    def select_features(frame):
        return np.cumsum(frame.to_numpy()[:, :2].astype(float), axis=1)

    X = X[["month", "debt", "secret_id", "secret_email"]]
    model = make_pipeline(FunctionTransformer(select_features), LogisticRegression())
    explainer = whyso.Explainer(model.fit(X, DEFAULTS), X, DEFAULTS, threads=1)
    assert "secret" in repr(explainer)
    page = write_and_read(explainer, tmp_path, top=1, max_rows=30)
    for text in page, explainer.narrative(max_rows=30):
        assert "secret" not in text and "@bank" not in text
    assert explainer.audit(checks=["leakage"]).status == "pass"


def test_library_error_is_redacted(tmp_path):
    X = FEATURES.assign(x=[f"p{k // 2}@bank.example" for k in range(len(FEATURES))])
    model = create_one_hot_model(["x"], handle_unknown="error").fit(X, DEFAULTS)
    explainer = whyso.Explainer(model, X, DEFAULTS, threads=1)
    assert "@bank.example" in explainer.audit(refit=True, checks=["refit"])["refit"][0].message
    page = write_and_read(explainer, tmp_path, refit=True, top=1, cases=False)
    assert "@bank" not in page and "Run the audit to read the error" in page


@pytest.mark.parametrize(("name", "form"), [("x", "email"), ("customer_id", "account")])
def test_one_hot_columns_do_not_show_an_identifier_in_their_names(name, form, tmp_path):
    values = create_column(form)
    X = pd.get_dummies(FEATURES.assign(**{name: values}), columns=[name], dtype=float)
    explainer = whyso.Explainer(LinearRegression().fit(X, DEFAULTS), X, DEFAULTS, threads=1)
    page = write_and_read(explainer, tmp_path, top=2)
    assert "identifier flag" in page and '"name": "identifier flag' in page
    assert_absent(page + explainer.narrative() + explainer.narrative(0), values)


def test_a_segments_rule_names_no_rare_level(tmp_path):
    jobs = np.repeat(
        ["clerk", "nurse", "cook", "pilot", "senator", "bishop"], [40, 40, 40, 40, 2, 1]
    )
    pay = {"clerk": 1, "nurse": 1, "cook": 1, "pilot": 5, "senator": 5, "bishop": 5}
    explainer = whyso.Explainer(lambda rows: rows["job"].map(pay), pd.DataFrame({"job": jobs}))
    page = write_and_read(explainer, tmp_path, cases=False)
    assert "job is “pilot” or a rare value" in page
    assert_absent(page + explainer.narrative(), ["senator", "bishop"])


def create_file_contents():
    return FEATURES.assign(
        secret_email=create_column("email"),
        secret_x=create_column("ssn"),
        secret_test_id=np.arange(len(FEATURES)),
        secret_constant="a",
        secret_date="2020-01-01",
        secret_empty=np.nan,
        default=DEFAULTS,
    )


def test_the_default_models_notes_name_columns_everywhere_but_in_the_page(tmp_path):
    frame = create_file_contents()
    explainer, notes = default_explainer(frame, "default", threads=1)
    assert all(name in " ".join(notes) for name in frame.filter(like="secret"))
    stored = json.loads(json.dumps(notes))
    for notes_argument in notes, " ".join([*stored, "We set aside 2019."]):
        page = write_and_read(explainer, tmp_path, notes=notes_argument, top=1, cases=False)
        assert "secret" not in page
        assert "set aside several columns, each of which is like an identifier" in page
        assert "no entity is both fitted and judged" in page
    assert "We set aside 2019." in page


@pytest.mark.parametrize(
    "arguments",
    [["report", "--top", "1"], ["study", "--fit", "linear", "--parts", "2", "--top", "1"]],
)
def test_a_command_names_identifiers_on_the_terminal_only(arguments, tmp_path):
    frame, data, path = create_file_contents(), tmp_path / "rows.csv", tmp_path / "page.html"
    frame.drop(columns="income").to_csv(data, index=False)
    options = [str(data), "--target", "default", "--out", str(path), "--threads", "1"]
    result = CliRunner().invoke(main, [*arguments, *options], catch_exceptions=False)
    assert "secret_email, secret_x and secret_test_id" in result.output
    page = read_page(path)
    assert "secret" not in page and "Of 30 entities" in page
    assert_absent(page, frame["secret_email"], frame["secret_x"])


def test_study_does_not_split_an_identifier_by_level_and_keeps_each_customer_in_one_sample(
    tmp_path,
):
    X = FEATURES.assign(x=create_column("email"), secret_id=CUSTOMERS)
    y = DEFAULTS + np.random.default_rng(0).normal(0, 3, 30)[CUSTOMERS]
    models = {"custom": create_one_hot_model(["x"], remainder="drop"), "default": "linear"}
    study = whyso.study(X, y, models=models, **QUICK_STUDY)
    page = read_page(study.report(tmp_path / "page.html"))
    assert "@bank" not in page + repr(study) and "secret" not in page
    assert (
        study.get_top_terms("custom", "level") == study.get_top_terms("custom", "column") == ["x"]
    )
    assert "x" not in study.get_top_terms("default", "column")
    samples = [set(CUSTOMERS[study.positions[name]]) for name in ("holdout", "part 1", "part 2")]
    assert sum(map(len, samples)) == len(set.union(*samples)) == 30
    assert not samples[0] & set(CUSTOMERS[study.positions["whole"]])
    with pytest.raises(ValueError, match="'x', which looks like an identifier"):
        whyso.study(X, y, models=models, features=["x"], **QUICK_STUDY)


def test_a_study_of_too_few_customers_is_refused():
    X = FEATURES.assign(customer_id=CUSTOMERS % 4)
    with pytest.raises(ValueError, match="3 entities, by 'customer_id', which cannot fill 4 parts"):
        whyso.study(X, FEATURES["debt"] + DEFAULTS, models="linear")


@pytest.mark.parametrize("expect", [None, {"income": "up"}])
def test_a_finding_does_not_quote_one_rows_extreme_value(expect, tmp_path):
    income = np.append(np.random.default_rng(0).uniform(20_000, 90_000, 500), [1_234, 97_650])

    def predict(rows):  # with a single turn, the page would give no location at all
        return 2 * np.maximum(30_000 - rows.income, 0) - np.abs(rows.income - 60_000)

    explainer = whyso.Explainer(predict, pd.DataFrame({"income": income}))
    assert "97,650" in explainer.audit(checks=["direction"], expect=expect).raised[0].message
    page = write_and_read(explainer, tmp_path, expect=expect, cases=False)
    assert "to its highest value" in page
    assert_absent(page, ["1,234", "97,650", " 1234.0", "97650"])


def test_json_omits_the_untyped_fields_of_a_custom_finding(tmp_path):
    X = FEATURES.assign(secret_status=CUSTOMERS % 2).set_axis(create_column("phone"))
    fields = {"measure": "secret_status", "figure": 73_100_001, "details": {"cause": X.index[0]}}
    finding = whyso.Finding(
        "warn",
        "{count} differ.",
        ["debt", "secret_status"],
        parameters={"count": 3, "row": X.index[1]},
        **fields,
    )
    check = whyso.Check("policy", "Is it met?", lambda analysis, thresholds: finding)
    explainer = whyso.Explainer(lambda rows: rows["debt"], X)
    text = read_json(explainer.report(tmp_path / "page.json", checks=[check], max_rows=30))
    assert json.loads(text)["audit"]["findings"] == [
        {
            "check": "policy",
            "code": "",
            "status": "warn",
            "kind": "defect",
            "message": "3 differ.",
            "features": ["debt"],
        }
    ]
    assert_absent(text, X.index, ["secret", "73100001"])
