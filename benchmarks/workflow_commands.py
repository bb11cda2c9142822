"""The other commands in a new process, beside a script that only loads the same model and table."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import create_row, time_process
from workflow_calls import CANDIDATE_COUNT, CHANGEABLE, EXPECT, RULE, create_portfolio

ROW_COUNT = 30_000
LOAD_SCRIPT = """
import pandas, xgboost
pandas.read_csv('loans.csv')
xgboost.XGBClassifier().load_model('model.ubj')
"""
_RULE = " ".join(f"--{name} {value}" for name, value in RULE.items())
_EXPECT = " ".join(f"--expect {name}={direction}" for name, direction in EXPECT.items())
_MODEL, _PARAMETERS = "--model model.ubj", "--param max_depth=5 --param learning_rate=0.07"
_LABELLED = f"loans.csv --target default {_MODEL}"
COMMANDS = [
    f"performance {_LABELLED} {_RULE}",
    f"gap {_LABELLED} --by group {_RULE}",
    f"prove loans.csv {_MODEL} {_EXPECT}",
    f"repair {_LABELLED} {_EXPECT} {_PARAMETERS} --out repaired.ubj",
    f"alternatives {_LABELLED} --by group {_RULE} {_PARAMETERS} --max-candidates {CANDIDATE_COUNT}",
    f"compare loans.csv --target default --champion model.ubj --challenger other.ubj {_RULE}",
    f"bundle loans.csv {_MODEL} --out loans.whyso",
    f"explain loans.csv --model loans.whyso --decisions {_RULE} --out decisions.csv",
    f"recourse few.csv --model loans.whyso --changeable changeable.json {_RULE} --out advice.csv",
    f"monitor loans.csv --model loans.whyso {_RULE}",
]


def run_benchmarks(threads):
    portfolio = create_portfolio(ROW_COUNT, threads)
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        loans = portfolio.table.assign(default=portfolio.target, group=portfolio.groups)
        loans.to_csv(directory / "loans.csv", index=False)
        loans[:100].to_csv(directory / "few.csv", index=False)
        portfolio.model.save_model(directory / "model.ubj")
        portfolio.challenger.save_model(directory / "other.ubj")
        (directory / "changeable.json").write_text(json.dumps(CHANGEABLE))

        load_seconds = min(time_process(["-c", LOAD_SCRIPT], directory) for _ in range(3))
        for command in COMMANDS:
            arguments = ["-m", "whyso", *command.split(), "--threads", str(threads)]
            name = f"`whyso {command.split()[0]}{' --decisions' * ('--decisions' in command)}`"
            yield create_row(
                name, time_process(arguments, directory), load_seconds, "loading", None
            )
