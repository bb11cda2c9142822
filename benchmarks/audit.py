"""The default audit of the Census XGBoost, against XGBoost's own contributions alone."""

from fitted import fit_booster, load_encoded_census
from peers import get_native_contributions
from timing import create_row, time_call

from whyso import Explainer


def run_benchmarks(threads):
    model, (table, target) = fit_booster("XGBoost", threads), load_encoded_census()

    def run_audit():
        return Explainer(model, table, target, threads=threads).audit()

    run_audit()  # loads the kernels
    seconds, _ = time_call(run_audit)
    peer, _ = time_call(lambda: get_native_contributions(model, table))
    yield create_row(
        "Default audit, XGBoost, all rows", seconds, peer, "XGBoost's contributions", 0.5
    )
