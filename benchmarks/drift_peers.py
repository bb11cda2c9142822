"""Time Evidently and NannyML on the two files in a directory, and print JSON.

`drift.py` runs this with the Python of an environment that has both, and no whyso.
"""

import json
import os
import sys
import time
import warnings
from pathlib import Path

os.environ |= {"DO_NOT_TRACK": "1", "NML_DISABLE_USAGE_LOGGING": "1"}
warnings.simplefilter("ignore")

import evidently  # noqa: E402
import nannyml  # noqa: E402
import pandas as pd  # noqa: E402
from evidently.metrics import ValueDrift  # noqa: E402


def run_evidently(reference, rows, categorical):
    """One PSI for each column, without the preset's further metrics."""
    numerical = [name for name in rows if name not in categorical]
    definition = evidently.DataDefinition(
        numerical_columns=numerical, categorical_columns=categorical
    )
    new, old = (evidently.Dataset.from_pandas(frame, definition) for frame in (rows, reference))
    return evidently.Report([ValueDrift(column=name, method="psi") for name in rows]).run(new, old)


def run_nannyml(reference, rows, categorical):
    """One binned distance for each column, with all new rows as one chunk. It has no PSI."""
    calculator = nannyml.UnivariateDriftCalculator(
        column_names=list(rows),
        treat_as_categorical=categorical,
        continuous_methods=["jensen_shannon"],
        categorical_methods=["jensen_shannon"],
        chunk_number=1,
    )
    return calculator.fit(reference).calculate(rows)


if __name__ == "__main__":
    reference, rows = (
        pd.read_parquet(Path(sys.argv[1], f"{name}.parquet")) for name in ("old", "new")
    )
    categorical = list(rows.select_dtypes("category"))
    results = {}
    for package, run_peer in (evidently, run_evidently), (nannyml, run_nannyml):
        run_peer(reference[:500], rows[:500], categorical)  # warm-up
        start, start_cpu = time.perf_counter(), time.process_time()
        run_peer(reference, rows, categorical)
        seconds = time.perf_counter() - start, time.process_time() - start_cpu
        results[f"{package.__name__} {package.__version__}"] = seconds
    print(json.dumps(results))
