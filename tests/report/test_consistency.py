"""Each quantity has one value: throughout a page, and between the page and its JSON form."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from report_cases import Page, create_houses, create_loans, create_normal_table, predict_price
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from whyso import Explainer
from whyso.cli import main
from whyso.text.format import format_percent, format_probability_change


def write_both(explainer, directory, **options):
    """Return the text of the page, and the JSON document."""
    path = explainer.report(directory / "report.json", **options)
    page = Page(explainer.report(directory / "report.html", **options))
    return page.text, json.loads(path.read_text(encoding="utf-8"))


def find_numbers(template, text):
    """Return the numbers at each `#` of `template`, for each of its matches in `text`."""
    pattern = re.escape(template).replace(r"\#", r"([−+]?\d[\d,]*(?:\.\d+)?)")
    matches = [match.groups() for match in re.finditer(pattern, text)]
    return [tuple(float(g.replace(",", "").replace("−", "-")) for g in m) for m in matches]


def predict_default(rows):
    """Age interacts with a correlated column, so its ALE differs from its partial dependence."""
    age_effect = (1 + rows["tenure"] / 15) * (1 - ((rows["age"] - 50) / 20) ** 2)
    return expit(0.8 * age_effect - rows["tenure"] / 12 + rows["gains"] / 4000 - 1)


def create_applicants(row_count, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(20, 76, row_count) * 1.0})
    X["tenure"] = (0.3 * X["age"] + rng.uniform(-6, 14, row_count)).round()
    X["gains"] = rng.integers(1, 9, row_count) * 1000.0 * (rng.random(row_count) < 0.12)
    return X, pd.Series(rng.random(row_count) < predict_default(X), name="default").astype(int)


@pytest.fixture(scope="module")
def explainer():
    holdout = create_applicants(700, seed=1)
    return Explainer(predict_default, *create_applicants(500, seed=4), holdout=holdout, threads=1)


@pytest.fixture(scope="module")
def written(explainer, tmp_path_factory):
    options = {"adverse": "high", "cutoff": 0.4, "thresholds": {"leakage": {"max_accuracy": 0.97}}}
    return write_both(explainer, tmp_path_factory.mktemp("report"), **options)


def get_effect(document, name):
    return next(feature["effect"] for feature in document["features"] if feature["name"] == name)


def test_effect_has_one_size_although_the_audit_measures_another(explainer, written):
    text, document = written
    effect = get_effect(document, "age")
    rise = max(effect["changes"]) - effect["changes"][0]
    (reversal,) = (f for f in explainer.audit() if f.code == "reversal" and f.features == ("age",))
    assert effect["method"] == "pdp" and abs(reversal.parameters["change"].value - rise) > 0.02

    sentences = [s for s in re.split(r"(?<=\.) ", text) if " age goes from " in s]
    summary, section = (find_numbers("to #, the predicted chance rises by #", s) for s in sentences)
    assert summary == section and summary[0][1] == pytest.approx(100 * rise, abs=0.5)
    (finding,) = (f for f in document["audit"]["findings"] if f["code"] == "reversal")
    assert not re.search(r"\d", finding["message"])  # neither the size nor the turning point
    assert finding["message"] in text and "figure" not in finding


def test_broken_expectation_keeps_only_sizes_that_no_effect_has(tmp_path):
    X = pd.DataFrame({"a": np.repeat(np.arange(11.0), 10)})
    explainer = Explainer(lambda rows: 10 * rows["a"] - 25.0 * (rows["a"] == 10), X)
    for direction, expected in ("down", "rises as a goes from 0 to 9"), ("up", "falls by 15 as a"):
        text, _ = write_both(explainer, tmp_path, expect={"a": direction}, cases=False)
        assert expected in text and set(find_numbers("rises by #", text)) == {(90,)}


def test_performance_and_row_counts_agree(written):
    text, document = written
    performance, challenger = document["performance"], document["performance"]["challenger"]
    gini, row_count = performance["metrics"]["Gini"]["value"], performance["row_count"]
    expected = [(round(gini, 3), row_count)]
    assert find_numbers("Gini is # on the # held-out rows", text) == expected
    assert find_numbers("(Gini # on # held-out rows", text) == expected
    assert find_numbers("On # rows held out", text) == [(row_count,)]
    assert f"Its Gini is {challenger['value']:.3f}" in text
    for template, value in ("outcome #% of the time", gini), ("reaches #%", challenger["value"]):
        assert find_numbers(template, text)[0] == pytest.approx([50 + 50 * value], abs=0.5)
    assert document["rows"]["reference"] == 500
    for template in "across # rows", "Reference # rows", "like these # rows":
        assert find_numbers(template, text) == [(500,)]
    for template in "in all # rows that were explained", "each of # sampled", "explained # of 500":
        assert find_numbers(template, text) == [(document["rows"]["explained"],)]


def test_rates_and_shares_agree(written):
    text, document = written
    mean = round(100 * document["outputs"][0]["mean_prediction"])
    means = find_numbers("prediction is #%", text) + find_numbers("an average of #%", text)
    assert means == [(mean,)] * (1 + len(document["cases"]))
    levels = tuple(round(100 * document["level"][key]) for key in ("predicted", "observed"))
    assert find_numbers("averages #%, versus #% observed", text) == [levels] * 2
    assert len(set(find_numbers("by # percentage points on average", text))) == 1
    assert f"true of {format_percent(document['decision']['fraction'])} of the" in text
    for feature in document["features"]:
        assert re.search(
            rf" {feature['label']} [A-Z][^%]* {format_percent(feature['share'])} ", text
        )
    shares = find_numbers("About #% of the variation", text)
    assert shares == [(float(format_percent(document["interactions"]["share"])[:-1]),)] * 2


def test_what_ifs_segments_and_cases_agree(written):
    text, document = written
    changes = get_effect(document, "gains")["what_if"]["changes"]
    assert f"would rise by {format_probability_change(changes[-1], brief=True)}; if 50%" in text
    assert f"over a range of only {format_probability_change(np.ptp(changes))}" in text
    assert len(document["segments"]) > 1 and len(document["cases"]) == 4
    for segment in document["segments"]:
        cells = " and ".join(segment["rule"]), format_percent(segment["share"])
        assert f"{' '.join(cells)} {format_percent(segment['predictions'][0])}" in text
    for case in document["cases"]:
        opening = f"{case['heading']} For this row, the predicted chance of default is #%"
        assert find_numbers(opening, text)[0] == pytest.approx(
            [100 * case["predictions"][0]], abs=0.5
        )
        total = sum(c["change"] for c in case["contributions"]) + case["other_change"]
        assert total == pytest.approx(
            case["predictions"][0] - document["outputs"][0]["mean_prediction"]
        )
        assert bool(case["reasons"]) == case["is_declined"] == (case["predictions"][0] >= 0.4)


def test_printed_difference_equals_that_of_the_printed_predictions(written):
    figures = find_numbers("by # percentage points (from #% to #%)", written[0])
    assert len(figures) > 2
    for difference, first, second in figures:
        assert difference == pytest.approx(abs(second - first))


def test_printed_difference_is_the_rounded_true_difference(tmp_path):
    X = pd.DataFrame({"a": [0.0, 1.0] * 20})
    explainer = Explainer(lambda rows: 0.143 + 0.143 * rows["a"], X, [1, 0, 0, 0, 0] * 8)
    text, _ = write_both(explainer, tmp_path, cases=False, checks=["adds_up"])
    assert "14.3 percentage points" in text and "15 percentage points" not in text


def test_regression_mean_is_rounded_alike_in_summary_and_findings(tmp_path):
    X = create_normal_table(200, "ab")
    y = 181_234 + 50_000 * X["a"] + 20_000 * X["b"]
    explainer = Explainer(LinearRegression().fit(X[:150], y[:150]), X, y)
    text, _ = write_both(explainer, tmp_path, top=1, cases=False)
    means = find_numbers("average prediction is #", text) + find_numbers("averages #,", text)
    assert means == [(round(y.mean(), -2),)] * 2


def test_json_has_a_version_and_the_changed_thresholds(written):
    text, document = written
    audit = document["audit"]
    assert document["version"] == 1 and audit["headline"] in text
    (change,) = audit["changed_thresholds"]
    assert (change["check"], change["name"], change["value"]) == ("leakage", "max_accuracy", 0.97)
    assert len(audit["findings"]) >= 12
    assert all(finding["message"] in text for finding in audit["findings"])
    assert document["provenance"]["data_sha256"] in text


def test_json_gives_no_prediction_if_the_level_is_wrong(tmp_path):
    X, y = create_loans(600)
    model = LogisticRegression(class_weight={0: 1, 1: 9}).fit(X / X.std(), y)
    _, document = write_both(Explainer(model, X / X.std(), y), tmp_path, top=1)
    assert document["level"]["is_error"] and document["outputs"][0]["mean_prediction"] is None
    records = get_effect(document, "debt"), *document["segments"], *document["cases"]
    assert len(records) > 4 and {record["predictions"] for record in records} == {None}


@pytest.mark.parametrize("kind", ["constant", "classes", "dates"])
def test_json_of_other_models_and_columns(kind, tmp_path):
    X = create_houses().assign(built=pd.Timestamp("2020-01-01") + pd.to_timedelta(range(40), "D"))
    model = {
        "constant": lambda rows: np.zeros(len(rows)),
        "classes": lambda rows: np.eye(3)[rows["rooms"] % 3] * 0.7 + 0.1,
        "dates": lambda rows: predict_price(rows) + 40.0 * rows["built"].dt.day_of_year,
    }[kind]
    path = Explainer(model, X).report(tmp_path / "report.JSON", cases=kind != "dates")
    document = json.loads(path.read_bytes())
    names = [feature["name"] for feature in document["features"]]
    assert (
        names == {"constant": [], "classes": ["rooms"], "dates": ["built", "rooms", "town"]}[kind]
    )
    assert len(document["outputs"]) == (3 if kind == "classes" else 1)
    assert bool(document["cases"]) == (kind == "classes") and document["performance"] is None


def test_command_writes_json(tmp_path):
    (X, y), table, path = create_loans(300), tmp_path / "loans.csv", tmp_path / "report.json"
    X.assign(default=y).to_csv(table, index=False)
    options = ["--target", "default", "--threshold", "model_quality.min_gini=0.9", "--threads", "1"]
    result = CliRunner().invoke(main, ["report", str(table), *options, "--out", str(path)])
    assert result.exit_code == 0
    audit = json.loads(path.read_bytes())["audit"]
    assert [change["value"] for change in audit["changed_thresholds"]] == [0.9]
