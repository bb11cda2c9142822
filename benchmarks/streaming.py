"""`whyso explain` on long Parquet files: its rate, its peak memory and how its time grows."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fitted import fit_booster, load_encoded_census
from timing import create_row, time_call

import whyso

BATCH_ROWS, FILE_LENGTHS = 1_000_000, (1_000_000, 10_000_000)
MAX_MEGABYTES = 1500

# A child's peak counts its parent's memory at the fork, so a small process launches it.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_rows(path, row_count):
    """Write `row_count` Census rows, sampled with replacement, with an id."""
    table, rng = pa.Table.from_pandas(load_encoded_census()[0]), np.random.default_rng(0)
    with pq.ParquetWriter(path, table.schema.append(pa.field("id", pa.int64()))) as writer:
        for start in range(0, row_count, BATCH_ROWS):
            ids = np.arange(start, min(start + BATCH_ROWS, row_count))
            batch = table.take(rng.integers(len(table), size=len(ids)))
            writer.write_table(batch.append_column("id", pa.array(ids)))


def run_explain_command(directory, threads, reference="reference.parquet"):
    """Return the seconds and the peak megabytes of the whole command, in a new process."""
    files = ["data.parquet", "--model", "model.ubj", "--reference", reference]
    options = ["--out", "out.parquet", "--id", "id", "--threads", str(threads)]
    command = [sys.executable, "-c", LAUNCHER_SCRIPT, sys.executable, "-m", "whyso", "explain"]
    (directory / "out.parquet").unlink(missing_ok=True)
    start = time.perf_counter()
    peak = subprocess.check_output([*command, *files, *options], cwd=directory)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, int(peak) * bytes_per_unit / 1e6


def assert_output_matches(directory, explainer, row_count):
    """Assert that the last rows of the output file equal the values from `explainer`."""
    with pq.ParquetFile(directory / "out.parquet") as file:
        assert file.metadata.num_rows == row_count
        written = file.read_row_group(file.num_row_groups - 1).to_pandas().tail(1000)
    with pq.ParquetFile(directory / "data.parquet") as file:
        rows = file.read_row_group(file.num_row_groups - 1).to_pandas().tail(len(written))
    expected = explainer.shap(rows).to_frame()
    np.testing.assert_array_equal(written["id"], rows["id"])
    np.testing.assert_allclose(written[expected.columns], expected, atol=1e-9)


def run_benchmarks(threads):
    X, _ = load_encoded_census()
    model = fit_booster("XGBoost", threads)
    explainer = whyso.Explainer(model, X, threads=threads)
    explainer.shap(X)
    rows = X.sample(min(FILE_LENGTHS), replace=True, random_state=0)
    in_memory = time_call(lambda: explainer.shap(rows))[0] / len(rows)

    with TemporaryDirectory() as directory_name:
        directory, seconds = Path(directory_name), {}
        model.save_model(directory / "model.ubj")
        X.to_parquet(directory / "reference.parquet")
        for row_count in (1, *FILE_LENGTHS):
            write_rows(directory / "data.parquet", row_count)
            seconds[row_count], megabytes = run_explain_command(directory, threads)
            assert_output_matches(directory, explainer, row_count)
            if row_count > 1:
                name = f"`whyso explain`, {row_count:,} rows from Parquet"
                streaming = seconds[row_count] - seconds[1]
                yield create_row(
                    f"{name}, after start-up", streaming, in_memory * row_count, "in memory", 0.7
                )
                yield create_row(
                    f"{name}, peak memory", megabytes, MAX_MEGABYTES, "the limit", 1, "MB"
                )
        short, long = min(FILE_LENGTHS), max(FILE_LENGTHS)
        linear = seconds[short] * long / short
        yield create_row(
            f"{name}, the whole command", seconds[long], linear, f"pro rata from {short:,}", 1
        )
        _, megabytes = run_explain_command(directory, threads, reference="data.parquet")
        yield create_row(
            f"{name} as their own reference", megabytes, MAX_MEGABYTES, "the limit", 1, "MB"
        )
