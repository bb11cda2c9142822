"""`whyso bundle`, and a bundle in place of --model and --reference."""

import datetime as dt
import hashlib
import json
from decimal import Decimal
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from click.testing import CliRunner
from model_file_cases import BINARY_TARGET, NUMBERS, X, get_fitted_case
from numpy.testing import assert_allclose

import whyso
from whyso.cli import main
from whyso.evaluation.estimators import create_linear_pipeline
from whyso.models.files import save_model_file

POLICY = whyso.ReasonPolicy(adverse="bad", cutoff=0.5, codes={"person": "R1"})
ROWS = X.assign(outcome=BINARY_TARGET.map({0: "good", 1: "bad"}), loan_id=np.arange(len(X)))
SETTINGS = "--classes good,bad --groups groups.json --seed 3"


def run_command(command, exit_code=0):
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == exit_code, result.output
    return result


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("bundle"))
        ROWS.to_csv("rows.csv", index=False)
        ROWS[::-2].iloc[:, ::-1].to_csv("new.csv", index=False)
        save_model_file(get_fitted_case("lightgbm binary")[0], "model.txt")
        other = xgboost.XGBClassifier(n_estimators=4, max_depth=2, n_jobs=1)
        save_model_file(other.fit(NUMBERS, BINARY_TARGET), "other.ubj")
        Path("groups.json").write_text('{"person": ["age", "job"]}')
        POLICY.save("policy.toml")
        command = f"bundle rows.csv --model model.txt {SETTINGS} --policy policy.toml --out b.whyso"
        Path("printed.txt").write_text(run_command(command).stdout)
        return Path.cwd()


@pytest.fixture(autouse=True)
def enter_directory(directory, monkeypatch):
    monkeypatch.chdir(directory)


def test_the_command_prints_the_hash_of_a_bundle_with_its_settings():
    content, explainer = Path("b.whyso").read_bytes(), whyso.load_bundle("b.whyso")
    assert Path("printed.txt").read_text().split()[0] == hashlib.sha256(content).hexdigest()
    assert explainer.policy == POLICY and explainer.shap(X[:1]).unit == "log-odds of class bad"
    assert b"loan_id" not in content


def test_a_bundle_takes_a_new_reference_and_policy():
    whyso.ReasonPolicy(adverse="bad", cutoff=0.7).save("other.toml")
    run_command("bundle new.csv --model b.whyso --policy other.toml --out c.whyso")
    context = (explainer := whyso.load_bundle("c.whyso"))._context
    assert (explainer.policy.cutoff, len(context.reference), context.seed) == (0.7, 120, 3)
    assert (
        "it is the input" in run_command("bundle new.csv --model b.whyso --out b.whyso", 1).output
    )


@pytest.mark.parametrize(
    "command",
    [
        "performance new.csv --target outcome --holdout rows.csv --json",
        "audit new.csv --target outcome --check adds_up --json",
        "prove new.csv --range --json",
    ],
)
def test_a_bundle_gives_what_its_model_and_options_give(command):
    policy = " --policy policy.toml" * command.startswith("performance")
    expected = run_command(f"{command} --model model.txt {SETTINGS}{policy}").stdout
    assert json.loads(run_command(f"{command} --bundle b.whyso").stdout) == json.loads(expected)


def test_explain_and_monitor_use_the_bundles_reference():
    files = f"--model model.txt --reference rows.csv {SETTINGS} --policy policy.toml"
    for name, source in ("a", files), ("b", "--model b.whyso"):
        run_command(f"explain new.csv {source} --id loan_id --reasons --out {name}.csv")
    assert (reasons := pd.read_csv("b.csv")).pop("bundle_hash")[0] in Path(
        "printed.txt"
    ).read_text()
    assert reasons.equals(pd.read_csv("a.csv"))
    monitor = (
        "monitor new.csv --max-rows 20 --json --out drift.json --target outcome --holdout new.csv"
    )
    expected = json.loads(run_command(f"{monitor} {files}").stdout)
    actual = json.loads(run_command(f"{monitor} --model b.whyso").stdout)
    assert [actual[key] for key in ("status", "features")] == [
        expected[key] for key in ("status", "features")
    ]
    error = run_command("explain new.csv --model model.txt --out a.csv", 2).output
    assert "--reference is required" in error


def test_recourse_follows_the_bundles_policy():
    Path("changeable.json").write_text('{"income": null}')
    command = "recourse new.csv --changeable changeable.json --count 1"
    run_command(f"{command} --model b.whyso --out b.csv")
    files = f"--model model.txt --reference rows.csv {SETTINGS} --policy policy.toml"
    run_command(f"{command} {files} --out a.csv")
    assert len(table := pd.read_csv("b.csv")) and table.equals(pd.read_csv("a.csv"))


def test_compare_takes_a_bundle_beside_a_model_file():
    command = "compare new.csv --target outcome --challenger other.ubj --out comparison.json"
    output = run_command(f"{command} --champion b.whyso --classes good,bad --max-rows 20").output
    assert "b.whyso" in output and "other.ubj" in output


def test_compare_takes_a_bundle_as_the_challenger():
    command = "compare new.csv --target outcome --champion other.ubj --out comparison.json"
    command += " --classes good,bad --max-rows 20 --challenger-cutoff 0.7"
    actual = run_command(f"{command} --challenger b.whyso").output
    expected = run_command(f"{command} --challenger b.whyso --adverse bad --cutoff 0.5").output
    assert "b.whyso" in actual and actual == expected


def test_an_explainer_as_challenger_keeps_its_own_classes():
    model = get_fitted_case("lightgbm binary")[0]
    booster, outcome = getattr(model, "booster_", model), ROWS.outcome
    champion = whyso.Explainer(booster, X, outcome, classes=["good", "bad"])
    challengers = {"same": whyso.load_bundle("b.whyso")}
    challengers["reversed"] = whyso.Explainer(booster, X, classes=["bad", "good"])
    table = champion.evaluate_performance(challenger=challengers).challengers
    gini = table.set_index("name").value
    assert gini["same"] == pytest.approx(-gini["reversed"]) and gini["same"] > 0.5


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--classes bad,good", "which has ('good', 'bad')"),
        ("--output good", "which has ('bad',)"),
        ("--seed 0", "which has 3"),
        ("--missing-code -999", "which has none"),
        ("--exposure age", "which has none"),
        ("--task regression", "which has 'classification'"),
        ("--groups other.json", "which has {'person'"),
        ("--policy strict.toml", "another policy"),
        ("--reference rows.csv", "has its own reference"),
    ],
)
def test_an_option_that_contradicts_the_bundle_is_an_error(option, message):
    Path("other.json").write_text('{"person": ["age"]}')
    whyso.ReasonPolicy(adverse="bad", cutoff=0.1).save("strict.toml")
    commands = ["monitor new.csv"] + ["report new.csv --target outcome"] * ("--ref" not in option)
    for command in commands:
        output = run_command(f"{command} --model b.whyso {option}", 2).output
        assert option.split()[0] in output and message in output


def test_options_that_agree_with_the_bundle_are_accepted():
    options = f"{SETTINGS} --output bad --task classification --missing-code nan"
    run_command(f"explain new.csv --model b.whyso {options} --out values.csv")
    expected = whyso.load_bundle("b.whyso").shap(X[::-2]).to_frame()
    assert_allclose((values := pd.read_csv("values.csv"))[expected.columns], expected)
    assert set(values.bundle_hash) == {hashlib.sha256(Path("b.whyso").read_bytes()).hexdigest()}


def test_categories_known_only_by_code_come_from_the_reference():
    codes = X.assign(job=X["job"].cat.codes, home=X["home"].cat.codes)
    types = ["c" if name in ("job", "home") else "q" for name in X.columns]
    matrix = xgboost.DMatrix(codes, BINARY_TARGET, feature_types=types, enable_categorical=True)
    booster = xgboost.train({"max_depth": 3}, matrix, 5)
    whyso.Explainer(booster, X).save_bundle("coded.whyso")
    run_command("explain rows.csv --model coded.whyso --out values.csv")
    assert_allclose(pd.read_csv("values.csv")["_prediction"], booster.predict(matrix), atol=1e-6)


def test_a_file_is_parsed_in_the_dtypes_of_used_and_of_ignored_columns():
    rows = X.assign(
        branch=np.resize(["007", "010", "1.10"], len(X)),
        has_card=pd.Series(np.resize([True, False, None], len(X))),
        day=[dt.date(2020, 1, 1 + k % 28) for k in range(len(X))],
        term=pd.to_timedelta(X["age"], "D"),
        fee=[Decimal(k % 17) / 4 for k in range(len(X))],
    )
    rows.to_csv("typed.csv", index=False)
    for is_ignored in False, True:
        model = create_linear_pipeline(rows, False, 0).fit(rows, BINARY_TARGET)
        model[-1].coef_ *= not is_ignored
        whyso.Explainer(model, rows).save_bundle("typed.whyso")
        result = run_command("explain typed.csv --model typed.whyso --out values.csv")
        assert_allclose(pd.read_csv("values.csv")["_prediction"], model.predict(rows))
        assert not result.stderr


def test_the_column_order_of_a_file_is_tested_against_a_bundle_without_names():
    model = lightgbm.LGBMRegressor(n_estimators=20, verbose=-1)
    array = NUMBERS.to_numpy()
    whyso.Explainer(model.fit(array, BINARY_TARGET), array).save_bundle("array.whyso")
    NUMBERS.to_csv("ordered.csv", index=False)
    NUMBERS[["age", "income", "debt ratio"]].to_csv("swapped.csv", index=False)
    run_command("explain ordered.csv --model array.whyso --out values.csv")
    assert_allclose(pd.read_csv("values.csv")["_prediction"], model.predict(array))
    error = run_command("explain swapped.csv --model array.whyso --out values.csv", 1).output
    assert "--trust-inputs" in error


def test_performance_takes_a_bundle_as_a_challenger():
    command = "performance new.csv --target outcome --model b.whyso --challenger b.whyso --json"
    assert '"b.whyso"' in run_command(command).stdout
