"""Defects and notes, and the verdict that the audit, the command and the page draw from them."""

import json
from dataclasses import replace

import joblib
import numpy as np
import pytest
from click.testing import CliRunner
from report_cases import Page, compute_data, create_normal_table
from sklearn.linear_model import LinearRegression

import whyso
from whyso.cli import main
from whyso.report.sections.overview import build_summary

ROWS = create_normal_table(600, "abcn")
ROWS["b"] = ROWS["a"] + 0.1 * ROWS["b"]  # collinear, which is a note
TARGET = (ROWS["a"] + ROWS["b"] + ROWS["c"] + 1.5 * ROWS.pop("n")).rename("y")
MODEL = LinearRegression().fit(ROWS[:400], TARGET[:400])


def create_explainer(target=TARGET[:400], holdout=(ROWS[400:], TARGET[400:])):
    return whyso.Explainer(MODEL, ROWS[:400], target, holdout=holdout, threads=1)


@pytest.fixture(scope="module")
def explainer():
    return create_explainer()


def test_notes_do_not_change_the_verdict(explainer, tmp_path):
    audit = explainer.audit()
    assert (audit.status, audit.defects, audit.notes) == ("pass", (), audit.raised)
    assert "collinear" in [note.code for note in audit.notes]
    assert "no defect found" in repr(audit).splitlines()[0]
    kinds = [finding["kind"] for finding in json.loads(audit.to_json())["findings"]]
    assert kinds == ["note" if finding.is_raised else None for finding in audit]
    assert (audit.to_frame()["kind"] == "note").sum() == len(audit.notes)
    first_screen, _, rest = Page(explainer.report(tmp_path / "page.html", top=1)).text.partition(
        "Audit: passed"
    )
    notes = rest.partition("Notes on reading the charts")[2]
    assert first_screen and audit["shared_credit"][0].message in notes


@pytest.mark.parametrize(
    ("options", "status", "action"),
    [
        ({"holdout": None}, "warn", "Pass a holdout"),
        ({"holdout": None, "target": None}, "skipped", "Pass held-out rows"),
        ({"holdout": (ROWS[400:], TARGET[400:] + 2)}, "warn", "Recalibrate"),
        ({"holdout": (ROWS[400:].assign(c=0.0), TARGET[400:])}, "warn", "Restore"),
        ({}, "pass", "Before signing"),
    ],
)
def test_the_first_screen_has_the_audits_status_and_an_action(options, status, action):
    explainer = create_explainer(**options)
    verdict = build_summary(compute_data(explainer, top=1)).verdict
    assert verdict.status == explainer.audit().status == status
    assert action in " ".join(verdict.items)
    assert ("no defect" in verdict.heading) == (status == "pass")


@pytest.mark.parametrize(
    ("declared", "finding", "kind", "status"),
    [
        ({}, whyso.Finding("warn", "Text."), "defect", "warn"),
        ({"kind": "note"}, whyso.Finding("warn", "Text."), "note", "pass"),
        ({"kind": "note"}, whyso.Finding("fail", "Text."), "defect", "fail"),
        ({"kind": "note"}, whyso.Finding("pass", "Text."), None, "pass"),
        ({"kind": {"x": "note"}}, whyso.Finding("warn", "Text.", code="x"), "note", "pass"),
        ({"kind": {"x": "note"}}, whyso.Finding("warn", "Text.", code="y"), "defect", "warn"),
        ({}, whyso.Finding("warn", "Text.", kind="note"), "note", "pass"),
    ],
)
def test_a_custom_check_declares_its_kind(explainer, declared, finding, kind, status):
    check = whyso.Check("custom", "Is it sound?", lambda *_: finding, **declared)
    audit = explainer.audit(checks=[check])
    assert (audit.findings[0].kind, audit.status) == (kind, status)


def test_invalid_kinds_are_refused():
    with pytest.raises(ValueError, match="`kind`"):
        whyso.Check("custom", "Is it sound?", np.sum, kind={"x": "remark"})
    with pytest.raises(ValueError, match="`kind`"):
        whyso.Finding("fail", "Text.", kind="note")


def test_a_stored_warning_without_a_kind_keeps_its_status(explainer, tmp_path):
    audit = explainer.audit(checks="shared_credit")
    whyso.save_result(audit, tmp_path / "audit.whyso")
    assert whyso.load_result(tmp_path / "audit.whyso").notes == audit.notes != ()
    assert replace(audit, findings=(replace(audit.notes[0], kind=None),)).status == "warn"


def test_the_exit_status_follows_the_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    joblib.dump(MODEL, "model.joblib")
    ROWS.join(TARGET).to_csv("rows.csv", index=False)
    ROWS.assign(y=1.5).to_csv("constant.csv", index=False)
    expected = {
        "rows.csv --target y --check shared_credit --fail-on warn": 0,
        "rows.csv --target y --check shared_credit --fail-on note": 3,
        "constant.csv --target y --check model_quality": 0,
        "constant.csv --target y --check model_quality --fail-on warn": 3,
    }
    line = "audit {} --model model.joblib --trust-pickle"
    assert {
        o: CliRunner().invoke(main, line.format(o).split()).exit_code for o in expected
    } == expected
