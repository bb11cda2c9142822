"""`whyso.compare` with a rule and outcomes, beside the two models' Shapley values."""

import fitted
import numpy as np
import timing

import whyso

HOLDOUT_ROWS, LARGE_ROWS = 8_000, 200_000
REPEATS = 3  # of which the first is a warm-up
TARGET_RATIO = 1 / 1.5


def create_cases(threads):
    """Yield a name, the two models, and the arguments of their Explainers."""
    table, target = fitted.load_encoded_census()
    boosters = [fitted.fit_booster(library, threads) for library in ("XGBoost", "LightGBM")]
    yield "two boosters", boosters, {"data": table, "target": target}
    holdout = table[-HOLDOUT_ROWS:], target[-HOLDOUT_ROWS:]
    data = {"data": table[:-HOLDOUT_ROWS], "target": target[:-HOLDOUT_ROWS], "holdout": holdout}
    yield "two boosters and a holdout", boosters, data
    rows = table.sample(LARGE_ROWS, replace=True, random_state=0)
    data = {"data": rows.reset_index(drop=True), "target": target[rows.index].to_numpy()}
    yield "two boosters", boosters, data


def run_benchmarks(threads):
    for name, models, arguments in create_cases(threads):

        def time_on_new_explainers(call, models=models, arguments=arguments):
            """Return the median seconds and the result; a used Explainer would have cached work."""
            times = []
            for _ in range(REPEATS):
                pair = [whyso.Explainer(model, **arguments, threads=threads) for model in models]
                seconds, result = timing.time_call(lambda pair=pair: call(*pair), min_seconds=0)
                times.append(seconds)
            return float(np.median(times[1:])), result

        shapley_seconds, expected = time_on_new_explainers(lambda a, b: (a.shap(), b.shap()))
        seconds, result = time_on_new_explainers(
            lambda a, b: whyso.compare(a, b, adverse=0, cutoff=0.5, max_rows=LARGE_ROWS)
        )
        difference = expected[1].values - expected[0].values
        timing.assert_agreement("The differences", result.score_difference.values, difference)
        name = f"Comparison of {name}, {len(difference):,} Census rows"
        yield timing.create_row(
            name, seconds, shapley_seconds, "their Shapley values", TARGET_RATIO
        )
