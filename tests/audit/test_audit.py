"""The audit as a whole: its record, its options and its command."""

import json
import pickle
import re

import numpy as np
import pytest
from click.testing import CliRunner
from planted import sound
from planted.truth import create_near_copies
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import whyso
from whyso.audit.checks import CHECKS
from whyso.cli import main

FRAME, SCORE = sound.create_table(0, 2400)
TARGET = sound.draw_targets(0, SCORE)


def assert_has_figures(audit):
    for finding in audit:
        if finding.status != "skipped":
            assert finding.measure and np.isfinite([finding.figure, finding.threshold]).all()


@pytest.fixture(scope="module")
def leakage_audit():
    frame = FRAME.assign(**{"<b>paid</b>": TARGET * FRAME["a"]})
    return sound.fit_explainer(sound.create_estimator("booster", 0), frame, TARGET, 0, 800).audit()


@pytest.mark.parametrize("kind", sound.KINDS)
def test_a_sound_model_passes_every_check_that_runs(kind):
    audit = sound.create_explainer(3, kind).audit()
    expected = {c: "skipped" if c == "refit" else "pass" for c in CHECKS if c != "truth"}
    assert audit.statuses == expected
    assert_has_figures(audit)


def test_frame_json_repr_plot_and_pickle_are_consistent(leakage_audit):
    assert leakage_audit.status == leakage_audit.raised[0].status == "fail"
    assert "<b>paid</b>" in leakage_audit["leakage"][0].features
    frame, document = leakage_audit.to_frame(), json.loads(leakage_audit.to_json())
    assert frame["status"].tolist() == [f["status"] for f in document["findings"]]
    assert frame["message"].tolist() == [finding.message for finding in leakage_audit]
    assert repr(leakage_audit).splitlines()[2].split()[0] == "fail"
    assert "<b>" not in leakage_audit._repr_html_()
    assert [label.get_text() for label in leakage_audit.plot().get_yticklabels()] == list(
        leakage_audit.questions
    )
    assert pickle.loads(pickle.dumps(leakage_audit)).to_json() == leakage_audit.to_json()


def test_each_finding_that_ran_has_its_figure_and_threshold(leakage_audit):
    assert_has_figures(leakage_audit)


def test_a_check_of_the_data_alone_explains_no_row():
    batch_sizes = []

    def predict(rows):
        batch_sizes.append(len(rows))
        return rows["a"] * rows["b"]

    ex = whyso.Explainer(predict, FRAME, TARGET)
    batch_sizes.clear()
    audit = ex.audit(checks="leakage")
    assert (audit.status, audit.rows, "Shapley" in repr(audit)) == ("pass", 0, False)
    assert sum(batch_sizes) < len(FRAME)


def test_a_method_is_named_only_in_brackets_after_plain_words(leakage_audit):
    assert "(ALE)" in leakage_audit["agreement"][0].message
    for text in (
        *leakage_audit.questions.values(),
        *(finding.message for finding in leakage_audit),
    ):
        assert not re.search(r"(?<!\()\b(ALE|LIME|Shapley|[Pp]ermutation|[Pp]artial.dep)", text)


def test_a_feature_that_takes_its_near_copys_credit_names_it():
    # On this seed the forest favours c, so a has too little false credit to be raised itself.
    (finding,) = create_near_copies(13, 0.995).explainer.audit(checks="truth").findings
    assert finding.features == ("c", "a")
    assert finding.code == "false_credit"
    assert [reference.name for reference in finding.parameters["confounders"]] == ["a"]


def test_checks_are_chosen_by_name_and_bad_options_are_refused():
    ex = whyso.Explainer(LinearRegression().fit(FRAME[["a", "b"]], SCORE), FRAME[["a", "b"]])
    audit = ex.audit(checks=["leakage", "adds_up"], max_rows=50)
    assert (audit.statuses, audit.rows) == ({"adds_up": "pass", "leakage": "skipped"}, 50)
    with pytest.raises(ValueError, match="Did you mean 'leakage'"):
        ex.audit(checks=["leaks"])
    with pytest.raises(ValueError, match="`max_rows`"):
        ex.audit(checks=["leakage"], max_rows=0)
    with pytest.raises(ValueError, match="`expect`"):
        ex.audit(expect={"a": "upward"}, checks=["adds_up"])


def test_a_pipeline_that_drops_a_column_by_name_can_be_refitted():
    dropping = make_column_transformer(("drop", ["region"]), remainder="passthrough")
    model = make_pipeline(dropping, LinearRegression()).fit(FRAME, SCORE)
    assert whyso.Explainer(model, FRAME, SCORE).audit(refit=True, checks="refit").status == "pass"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audit")
    table = FRAME.assign(default=TARGET)
    table[:1600].to_csv(directory / "train.csv", index=False)
    table[1600:].to_csv(directory / "later.csv", index=False, sep=";")
    table[:200][["a", "b", "default"]].to_csv(directory / "small.csv", index=False)
    numbers = FRAME[:1600].drop(columns="region")  # an older model file has no category labels
    model = sound.create_estimator("xgboost", 0).fit(numbers, TARGET[:1600])
    model.save_model(directory / "model.json")
    return directory, model


def run_command(files, monkeypatch, line):
    monkeypatch.chdir(files[0])
    return CliRunner().invoke(main, line.split())


def test_the_command_gives_the_librarys_findings(files, monkeypatch):
    line = "audit train.csv --target DEFAULT --model model.json --holdout later.csv --json"
    result = run_command(files, monkeypatch, f"{line} --check model_quality --check direction")
    holdout = FRAME[1600:], TARGET[1600:]
    ex = whyso.Explainer(files[1], FRAME[:1600], TARGET[:1600], holdout=holdout)
    expected = [f.figure for f in ex.audit(checks=["model_quality", "direction"])]
    assert [f["figure"] for f in json.loads(result.stdout)["findings"]] == pytest.approx(expected)


def test_the_exit_status_can_gate_a_pipeline(files, monkeypatch):
    line = "audit train.csv --target default --model model.json --check"
    right, wrong = ["up", "down"][:: int(np.sign(np.corrcoef(FRAME["a"], SCORE)[0, 1]))]
    expected_codes = {
        "model_quality": 0,  # it warns, for want of a holdout
        "model_quality --fail-on warn": 3,
        f"direction --expect A={right}": 0,
        f"direction --expect A={wrong}": 3,
        "direction --expect a": 2,
        "nothing": 1,
    }
    exit_codes = {
        options: run_command(files, monkeypatch, f"{line} {options}").exit_code
        for options in expected_codes
    }
    assert exit_codes == expected_codes


def test_without_a_model_the_commands_fit_one_and_say_so(files, monkeypatch):
    result = run_command(files, monkeypatch, "audit small.csv --target default --check adds_up")
    assert result.exit_code == 0 and "pass" in result.stdout and "No model" in result.stderr
    line = "report small.csv --target default --adverse 1 --cutoff 0.4 --top 1"
    run_command(files, monkeypatch, line)
    assert "No model was given" in (files[0] / "whyso-report.html").read_text(encoding="utf-8")
    line = "study small.csv --target default --fit linear --top 1"
    result = run_command(files, monkeypatch, line)
    assert result.stdout.splitlines()[-1] == str(files[0] / "whyso-study.html")


@pytest.mark.parametrize("command", ["report", "study"])
def test_a_page_never_replaces_an_input(files, monkeypatch, command):
    before = (files[0] / "train.csv").read_bytes()
    result = run_command(
        files, monkeypatch, f"{command} train.csv --target default --out train.csv"
    )
    assert (result.exit_code, (files[0] / "train.csv").read_bytes()) == (1, before)


@pytest.mark.parametrize(
    ("option", "check"),
    [
        ({"expect": {"a": "up"}}, "direction"),
        ({"refit": True}, "refit"),
        ({"truth": True}, "truth"),
    ],
)
def test_an_option_runs_its_check_whichever_others_are_named(option, check):
    rows, target = FRAME.select_dtypes("number")[:200], SCORE[:200]
    explainer = whyso.Explainer(LinearRegression().fit(rows, target), rows, target, threads=1)
    statuses = explainer.audit(**option, checks=["adds_up"]).statuses
    assert list(statuses) == ["adds_up", check] and statuses[check] != "skipped"
