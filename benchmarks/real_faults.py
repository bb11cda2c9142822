"""Measures how often whyso names a fault of a model of a real table, and raises a false alarm.

    python benchmarks/real_faults.py DIRECTORY --half reporting

DIRECTORY holds `bank-full.csv` (UCI's Bank Marketing) and `lending_club_2007_2011.csv.gz`. The
other tables ship with whyso, scikit-learn and statsmodels. docs/audit.md has the method.
"""

import argparse
from pathlib import Path

import joblib
import pandas as pd
from real_cases import create_cases
from real_models import list_families
from real_tables import HALVES

import whyso

# The other default checks raise only notes.
DEFECT_CHECKS = ["adds_up", "model_quality", "holdout_inputs", "leakage", "faithfulness"]


def create_explainer(case, seed):
    training, holdout = case.training, case.holdout
    task = training.task if training.task in ("count", "ranking", "survival") else None
    return whyso.Explainer(
        case.model,
        training.rows,
        training.target,
        holdout=(holdout.rows, holdout.target),
        task=task,
        exposure=training.exposure,
        seed=seed,
        threads=1,
    )


def find_defects(case, seed):
    """Return the defects of a case.

    A sound model gets every check that can raise one, and unbroken new rows. To save time, a fault
    gets only the checks of its family, which cannot raise its rate of detection.
    """
    explainer = create_explainer(case, seed)
    if case.fault == "none":
        findings = list(explainer.audit(checks=DEFECT_CHECKS, max_rows=100))
        findings += explainer.detect_drift(case.holdout.rows).findings
    elif case.new_rows is not None:
        findings = explainer.detect_drift(case.new_rows).findings
    elif "leak" in case.codes:
        findings = explainer.audit(checks="leakage")
    else:
        findings = explainer.audit(checks=["model_quality", "holdout_inputs"])
    return [finding for finding in findings if finding.is_defect]


def is_named(case, defect):
    """Return whether `defect` has the fault's kind and its columns."""
    combine = any if defect.code == "leak" else all
    return defect.code in case.codes and combine(name in defect.features for name in case.columns)


def load_cases(half, directory, seeds, cache_directory):
    """Yield the problem's name, the family, the seed and the cases of each sound model."""
    for seed in seeds:
        for name, load_problem in HALVES[half].items():
            problem = load_problem(directory)
            for family in list_families(problem):
                path = cache_directory and cache_directory / f"{name}-{family}-{seed}.joblib"
                is_cached = path and path.exists()
                cases = joblib.load(path) if is_cached else create_cases(problem, family, seed)
                if path and not is_cached:
                    joblib.dump(cases, path)
                yield name, family, seed, cases


def evaluate_case(case, seed):
    """Return a record of the case. A refusal is printed, and does not count as found."""
    try:
        defects = find_defects(case, seed)
        codes = [defect.code for defect in defects]
    except ValueError as error:
        defects, codes = [], [f"refused: {error}"]
    is_found = any(is_named(case, defect) for defect in defects)
    return {
        "fault": case.fault,
        "is_harmful": case.is_harmful,
        "is_found": is_found,
        "codes": codes,
    }


def print_summary(records):
    records["is_raised"] = records["codes"].map(bool)
    sound, faults = records.query("fault == 'none'"), records.query("fault != 'none'")
    print("\n| Fault | Harmful | Named | Any defect | Harmless | Named |\n" + "|---" * 6 + "|")
    for fault, group in [*faults.groupby("fault"), ("All", faults)]:
        harmful, harmless = group.query("is_harmful"), group.query("not is_harmful")
        counts = len(harmful), harmful["is_found"].sum(), harmful["is_raised"].sum()
        cells = [fault, *counts, len(harmless), harmless["is_found"].sum()]
        print(f"| {' | '.join(map(str, cells))} |")
    print(f"\nNamed: {faults.query('is_harmful')['is_found'].mean():.1%} of harmful faults.")
    print(f"A defect was raised for {sound['is_raised'].sum()} of {len(sound)} sound models.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, help="holds the two tables that do not ship")
    parser.add_argument("--half", choices=list(HALVES), default="reporting")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="an existing directory for the fitted models")
    arguments = parser.parse_args()
    records, seeds = [], range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    for *key, seed, cases in load_cases(
        arguments.half, arguments.directory, seeds, arguments.cache
    ):
        for case in cases:
            records.append(record := evaluate_case(case, seed))
            is_false_alarm = case.fault == "none" and record["codes"]
            if is_false_alarm or (case.is_harmful and not record["is_found"]):
                label = "False alarm" if is_false_alarm else f"Missed {case.fault}"
                print(f"{label}:", *key, seed, case.columns, record["codes"], flush=True)
    print_summary(pd.DataFrame(records))


if __name__ == "__main__":
    main()
