"""Prints the answers and tables of saved known-truth trials, as Markdown.

whyso trials 1200 --rows 10000:25000 --save protocol.jsonl
python examples/trial_findings.py protocol.jsonl
"""

import argparse

from whyso.experiments.trials import Trials
from whyso.report.trials_page import (
    build_conditions_table,
    build_feature_count_table,
    build_means_table,
    build_trial_tables,
)
from whyso.studies.trials import answers

EXTRA_METRICS = ["share_high_abs", "top_reason_declined", "error_rescaled", "idle_share"]


def format_markdown_table(listing):
    separator = ["---", *["---:"] * (len(listing.header) - 1)]
    lines = [f"| {' | '.join(cells)} |" for cells in [listing.header, separator, *listing.rows]]
    return "\n".join([f"{listing.caption}:", "", *lines])


def generate_findings(trials):
    summary, tables = trials.answers(), build_trial_tables(trials)
    tables[answers.RECOVERY] += [
        build_means_table("Further measures", trials.recovery(EXTRA_METRICS))
    ]
    tables[answers.CONDITIONS] += [
        build_feature_count_table(trials, "spearman_abs"),
        build_conditions_table(trials, kind="alone"),
        build_conditions_table(trials, "spearman_abs"),
        build_conditions_table(trials, "error"),
    ]
    for question, blocks in tables.items():
        yield f"### {question}"
        yield from summary.get(question, "").splitlines()
        yield from (format_markdown_table(block) for block in blocks if block.rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("files", nargs="+", help="what `whyso trials --save` wrote")
    for file in parser.parse_args().files:
        trials = Trials.open(file)
        print(
            f"## {file}: {len(trials):,} trials", *generate_findings(trials), sep="\n\n", end="\n\n"
        )
