"""A user's own checks: in the audit, in the report's verdict, and under its privacy rules."""

import numpy as np
import pandas as pd
import pytest
from report_cases import Page
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from whyso import Check, Explainer, Finding
from whyso.audit.plan import DEFAULT_NAMES
from whyso.report.data import compute_model_data
from whyso.report.narrative import trust
from whyso.report.source import create_source

ROW_COUNT = 120
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "income": np.append(RNG.integers(20, 60, ROW_COUNT - 1) * 1000.0, 97_650),
        "job": ["senator"] + ["clerk"] * 60 + ["nurse"] * 59,
        "member_id": 7_310_000 + np.arange(ROW_COUNT),
        "hiv_status": RNG.choice(["positive", "negative"], ROW_COUNT),
    },
    index=[f"deed-{index:03}" for index in range(ROW_COUNT)],
)
TARGET = TABLE["income"] / 1000 + 5 * (TABLE["job"] == "clerk") + RNG.normal(size=ROW_COUNT)


@pytest.fixture(scope="module")
def explainer():
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["job"]), ("passthrough", ["income", "member_id"])
    )
    model = make_pipeline(encoder, LinearRegression()).fit(TABLE, TARGET)
    holdout = TABLE[:40], TARGET[:40]
    labels = {"income": "Income", "hiv_status": "Serology"}
    return Explainer(model, TABLE, TARGET, holdout=holdout, labels=labels, threads=1)


def create_check(finding, **options):
    """Return a check that gives `finding`, or what that function makes of the analysis."""

    def run_check(analysis, thresholds):
        return finding(analysis) if callable(finding) else finding

    return Check("policy", "Is the policy met?", run_check, **options)


def get_report_message(explainer, finding, **options):
    check = create_check(finding, **options)
    (redacted,) = create_source(explainer._context, checks=[check]).audit
    return redacted.message


def test_analysis_matches_the_explainer_and_protects_its_state(explainer):
    def compare_members(analysis):
        pd.testing.assert_frame_equal(analysis.data, TABLE)
        np.testing.assert_array_equal(analysis.target[TABLE.index], TARGET)
        pd.testing.assert_frame_equal(analysis.holdout[0], TABLE[:40])
        model = explainer._context.model.estimator
        np.testing.assert_allclose(analysis.predict(), model.predict(TABLE))
        np.testing.assert_allclose(analysis.predict(TABLE[3:5]), model.predict(TABLE[3:5]))
        np.testing.assert_allclose(analysis.shapley_values.values, explainer.shap().values)
        assert analysis.importance["income"] == explainer.shap().importance()["income"]
        for name in "pdp", "ale":
            curve = getattr(analysis, f"compute_{name}")("Income")
            np.testing.assert_allclose(curve.values, getattr(explainer, name)("income").values)
        analysis.data.loc[:, "income"] = analysis.weights[:] = analysis.predict()[:] = 0
        return []

    for _ in range(2):
        assert explainer.audit(checks=create_check(compare_members)).status == "pass"


def test_default_set_can_be_extended(explainer):
    check = create_check(Finding("fail", "It is not.", ["job"]))
    audit = explainer.audit(checks=[check, "default"])
    assert list(audit.statuses) == [*DEFAULT_NAMES, "policy"]
    assert audit["policy"] == (
        Finding("fail", "It is not.", ("job",), check="policy", kind="defect"),
    )
    assert list(explainer.audit(checks=[check, "adds_up"]).statuses) == ["adds_up", "policy"]


@pytest.mark.parametrize(
    ("result", "phrase"),
    [
        (lambda analysis: analysis.data["agee"], "'policy' raised KeyError: 'agee'"),
        (lambda analysis: (1 / 0 for _ in range(1)), "'policy' raised ZeroDivisionError"),
        (None, "'policy'.*must return `whyso.Finding` objects, and not None"),
        (Finding("warn", "Text.", ["incom"]), "'policy'.*Did you mean 'income'"),
    ],
)
def test_error_in_a_check_names_it_and_writes_no_page(explainer, result, phrase, tmp_path):
    with pytest.raises(RuntimeError, match=phrase) as caught:
        explainer.report(tmp_path / "page.html", checks=[create_check(result)])
    assert caught.value.__cause__ is not None and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"affects": ["rank"]}, "`affects` is 'rank'"),
        ({"summary": "{feature} drifts."}, "only field can be {features}"),
        ({"caveat": {"code": "An open {"}}, "only field can be {features}"),
        ({"thresholds": {"limit": "high"}}, "policy.limit is 'high'"),
    ],
)
def test_invalid_check_is_refused(options, phrase):
    with pytest.raises(ValueError, match=phrase):
        create_check([], **options)


def test_duplicate_name_and_bare_function_are_refused(explainer):
    with pytest.raises(ValueError, match="second check named 'leakage'"):
        explainer.audit(checks=[Check("leakage", "Why?", lambda analysis, thresholds: [])])
    with pytest.raises(TypeError, match=r"`whyso\.Check` objects"):
        explainer.audit(checks=[len])


CAUTION_HEADLINE = "Resolve the audit’s cautions before relying on this model"


@pytest.mark.parametrize(
    ("status", "features", "code", "affects", "expected"),
    [
        ("pass", [], "", ["model"], "The checks that were chosen found no defect"),
        ("warn", [], "", [], CAUTION_HEADLINE),
        ("warn", ["job"], "", ["ranking"], CAUTION_HEADLINE),
        ("warn", ["job"], "leak", [], "Rule out a leak before relying on this model"),
        ("fail", ["job"], "reversal", [], "Do not rely on this model as it stands"),
        ("fail", [], "", ["explanation"], "Do not rely on this explanation"),
        ("fail", ["hiv_status"], "", [], "The data has a fault that this model does not draw on"),
    ],
)
def test_declared_attributes_decide_the_verdict(
    explainer, status, features, code, affects, expected
):
    check = create_check(Finding(status, "Text.", features, code=code), affects=affects)
    data = compute_model_data(create_source(explainer._context, checks=[check]), None)
    assert trust.describe_headline(data) == expected
    (job,) = (feature for feature in data.features if feature.name == "job")
    is_unstable = "Its place in the ranking is not firm." in trust.list_feature_caveats(data, job)
    assert is_unstable == (affects == ["ranking"])


def test_page_shows_a_checks_texts_literally_where_they_apply(explainer, tmp_path):
    message = "<script>alert(1)</script> `{0}` & more."
    check = create_check(
        Finding("warn", message, ["income"]),
        affects=["curve", "cases"],
        summary="<b>Policy</b> doubts {features}.",
        caveat="Ask about {features}.",
    )
    page = Page(explainer.report(tmp_path / "page.html", checks=[check, "adds_up"], top=1))
    assert f"Caution Is the policy met? {message}" in page.text
    assert not {"script", "b"} & {tag for tag, _ in page.tags}
    assert "<b>Policy</b> doubts Income." in page.text.partition("The model’s R²")[0]
    assert "Note. Ask about Income." in page.text and page.text.count("Ask about Income.") == 2
    assert "Of the default checks, 13 were left out." in page.text


def test_failure_of_the_values_removes_effects_without_a_false_claim(explainer, tmp_path):
    check = create_check(Finding("fail", "Text."), affects=["values"], summary="It is stale.")
    text = Page(explainer.report(tmp_path / "page.html", checks=[check])).text
    assert "It is stale. The features’ effects are left out" in text
    assert "add up" not in text and "better than chance" not in text


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("job", "clerk", "job is clerk."),
        ("job", "senator", "job is a rare value."),
        ("income", 40_000.0, "Income is 40,000."),
        ("income", 97_650, "Income is its highest value."),
        ("income", "97,650", "Income is a value."),
        ("member_id", 7_310_050, None),
        ("hiv_status", "positive", None),
    ],
)
def test_typed_values_are_redacted(explainer, column, value, expected):
    def create_finding(analysis):
        parameters = {"x": analysis.quote_feature(column), "v": analysis.quote_value(column, value)}
        return Finding("warn", "{x} is {v}.", parameters=parameters)

    message = get_report_message(explainer, create_finding, trust_text=True)
    assert message == expected if expected else "stay out of the report" in message


def test_typed_name_of_an_unused_column_is_redacted(explainer):
    def create_finding(analysis):
        features = [analysis.quote_feature(name) for name in ("hiv_status", "member_id")]
        return Finding("warn", "{features} drift.", parameters={"features": features})

    assert get_report_message(explainer, create_finding) == "An unused column and member_id drift."


@pytest.mark.parametrize(
    ("text", "is_private"),
    [
        ("Income of a clerk reaches 40,000, unlike member_id.", False),
        ("Look at 'hiv_status'.", True),
        ("Serology drifts.", True),
        ("Most are positive.", True),
        ("Ask the senator.", True),
        ("Member 7,310,050 is odd.", True),
        ("One earns 97650.0.", True),
        ("Row deed-017 is odd.", True),
    ],
)
def test_untyped_private_text_is_withheld(explainer, text, is_private):
    for finding in Finding("warn", text), Finding("warn", "{x}", parameters={"x": text}):
        assert (get_report_message(explainer, finding) != text) == is_private
        assert get_report_message(explainer, finding, trust_text=True) == text


def test_plain_message_about_an_identifier_is_withheld(explainer):
    finding = Finding("warn", "It peaks near 7.31M.", ["member_id"])
    assert "7.31" not in get_report_message(explainer, finding)
