"""Findings as plain data: templates, typed parameters and their JSON."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from whyso import Audit, Finding
from whyso.audit.parameters import DataValue, FeatureReference, Phrase, Redacted, render_template

AGE = FeatureReference("Age {0}", "age")


@pytest.mark.parametrize(
    ("template", "value", "expected"),
    [
        ("{x:percent}", 0.0004, "<0.1%"),
        ("{x:number}", -1234.56, "−1,235"),
        ("{x:points}", 0.0123, "1.2 percentage points"),
        ("{x:count held-out row}", 1200, "1,200 held-out rows"),
        ("{x:.0%}", [0.1, 0.25], "10% and 25%"),
        ("{x:3}", list("abcde"), "a, b and 3 more"),
        ("{x:sentences}", ["One.", Phrase("{y}.", {"y": AGE})], "One. Age {0}."),
        ("{x} and {x}", Redacted("an unused column"), "An unused column and an unused column"),
        ("{x} {{x}}", "lower {x}", "lower {x} {x}"),
    ],
)
def test_template_formats(template, value, expected):
    assert render_template(template, {"x": value}) == expected


def test_message_is_rendered_once_and_again_on_request():
    finding = Finding("warn", "{feature} is high.", "age", parameters={"feature": AGE})
    assert (finding.message, finding.features) == ("Age {0} is high.", ("age",))
    assert replace(finding, status="fail").message == finding.message
    assert pickle.loads(pickle.dumps(finding)) == finding
    assert finding.with_message(finding.template, {"feature": "It"}).message == "It is high."


def test_message_without_parameters_is_literal():
    finding = Finding("pass", "The set {a, b} is {fine")
    assert (finding.message, finding.code, finding.template) == ("The set {a, b} is {fine", "", "")


@pytest.mark.parametrize(
    ("arguments", "parameters", "phrase"),
    [
        (("warning", "Text."), {}, "`status` is 'warning'"),
        (("warn", None), {}, "`message` is None"),
        (("warn", "{y}"), {"x": 1}, "{y}, which is not in `parameters`"),
        (("warn", "{x.name}"), {"x": AGE}, "not in `parameters`"),
        (("warn", "{x}"), {"x": [len]}, "holds a builtin_function"),
        (("warn", "{x}"), {"x": pd.Series([1])}, "holds a Series"),
    ],
)
def test_invalid_finding_is_refused(arguments, parameters, phrase):
    with pytest.raises((TypeError, ValueError), match=phrase):
        Finding(*arguments, parameters=parameters)


def test_json_has_a_version_codes_and_typed_parameters():
    value = DataValue("2020-01-31", "opened", pd.Timestamp("2020-01-31"))
    parameters = {"features": [AGE], "value": value, "ratio": np.float64("inf")}
    finding = Finding("warn", "{features} {value}", check="c", code="odd", parameters=parameters)
    audit = Audit((finding,), {"c": "Why?"}, 0, 10, None)
    document = json.loads(audit.to_json())
    assert (document["version"], document["findings"][0]["code"]) == (1, "odd")
    assert document["findings"][0]["parameters"] == {
        "features": [
            {"type": "feature", "text": "Age {0}", "name": "age", "describes_values": False}
        ],
        "value": {
            "type": "value",
            "text": "2020-01-31",
            "column": "opened",
            "value": "2020-01-31 00:00:00",
        },
        "ratio": None,
    }
    columns = "check status message features measure figure interval threshold details code"
    assert list(audit.to_frame()) == [*columns.split(), "parameters", "kind"]
