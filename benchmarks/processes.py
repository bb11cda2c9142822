"""What only a new process shows: start-up, the first compile, Ctrl-C and peak memory."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fitted import fit_booster, fit_forest, load_encoded_census
from timing import create_row

LOAD_SCRIPT = "import pickle, sys; model, table = pickle.load(open(sys.argv[1], 'rb'))\n"
EXPLAINER_SCRIPT = "import whyso; ex = whyso.Explainer(model, table, threads=int(sys.argv[2]))\n"
ALL_KERNELS_SCRIPT = """
ex.shap(table[:300]); ex.shap(table[:300], method='path'); ex.shap(table[:1], method='path')
ex.shap(table[:1], exact=False); ex.shap(table[:1], scale='response', budget=5000)
"""
# A shell's background job inherits an ignored SIGINT, so the handler is set here.
INTERRUPTED_SCRIPT = """
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
ex.shap(table[:1]); print(flush=True); ex.shap()
"""
# Linux: the peak resident memory, less the input and the result.
MEMORY_SCRIPT = """
def read_status(field):
    return next(int(x.split()[1]) for x in open('/proc/self/status') if x.startswith(field)) * 1024
table = table.sample(1_000_000, replace=True, random_state=0)
open('/proc/self/clear_refs', 'w').write('5')
before = read_status('VmRSS')
{}
print(read_status('VmHWM') - before - result.values.nbytes * (1 if result.exact else 2))
"""


def run_benchmarks(threads):
    with tempfile.TemporaryDirectory() as directory:

        def build_command(model, code):
            path = Path(directory, f"{type(model).__name__}.pickle")
            if not path.exists():
                path.write_bytes(pickle.dumps((model, load_encoded_census()[0])))
            return [sys.executable, "-c", LOAD_SCRIPT + code, str(path), str(threads)]

        def run_script(model, code, **environment):
            command, start = build_command(model, code), time.perf_counter()
            process = subprocess.run(
                command, env=os.environ | environment, check=True, capture_output=True
            )
            return time.perf_counter() - start, process.stdout

        model = fit_booster("XGBoost", threads)
        whyso_script = EXPLAINER_SCRIPT + "ex.shap(table[:100])"
        shap_script = "import shap; shap.TreeExplainer(model).shap_values(table[:100])"
        times = [
            sorted(run_script(model, code)[0] for _ in range(7))[3]
            for code in (whyso_script, shap_script)
        ]
        yield create_row("New process, warm cache, 100 rows", *times, "shap", 1)

        for title, code in (
            ("First run", whyso_script),
            ("Every kernel", EXPLAINER_SCRIPT + ALL_KERNELS_SCRIPT),
        ):
            cache = str(Path(directory, title))
            cold, warm = (run_script(model, code, NUMBA_CACHE_DIR=cache)[0] for _ in range(2))
            yield create_row(f"{title}: time spent compiling", cold - warm, 30, "limit", 1)

        for title, estimator, call in [
            ("XGBoost, 1,000,000 rows against as many", model, "ex.shap()"),
            (
                "random forest, 1,000 rows against 1,000,000",
                fit_forest(threads),
                "ex.shap(table[:1000])",
            ),
        ]:
            script = MEMORY_SCRIPT.format(f"{EXPLAINER_SCRIPT}result = {call}")
            byte_count = int(run_script(estimator, script)[1])
            yield create_row(f"Working memory, {title}", byte_count / 1e6, 1000, "limit", 1, "MB")

        code = EXPLAINER_SCRIPT + INTERRUPTED_SCRIPT
        with subprocess.Popen(
            build_command(fit_forest(threads), code), stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            process.stdout.readline()
            time.sleep(2)
            start = time.perf_counter()
            process.send_signal(signal.SIGINT)
            process.communicate()
        yield create_row(
            "From Ctrl-C to exit, random forest", time.perf_counter() - start, 2, "limit", 1
        )
