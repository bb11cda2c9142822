"""Rewrite the manifest of the demo's kernels, after a change to their names or argument types.

It runs the demo with an empty compile cache, which takes about half a minute.
"""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory


def record_entries(page_path):
    """Return a manifest entry for each kernel that the demo compiles."""
    from numba.core import event
    from numba.core.registry import cpu_target

    from whyso.demo import write_demo_report
    from whyso.kernels.precompiling.manifest import ManifestEntry, encode_type

    records, start_times = [], []

    class Recorder(event.Listener):
        def on_start(self, compile_event):
            start_times.append(time.thread_time())

        def on_end(self, compile_event):
            cost = time.thread_time() - start_times.pop()
            if not start_times:  # a kernel, and not one of its helpers
                records.append((compile_event.data, cost, time.process_time()))

    cpu_target.target_context.refresh()
    with event.install_listener("numba:compile", Recorder()):
        write_demo_report(page_path)
    end_time, entries = time.process_time(), []
    for index, (data, cost, compiled_time) in enumerate(records):
        function, signature = data["dispatcher"].py_func, tuple(data["args"])
        remaining_cost = end_time - compiled_time - sum(later[1] for later in records[index + 1 :])
        name, arguments = f"{function.__module__}:{function.__name__}", map(encode_type, signature)
        entries.append(ManifestEntry(name, round(cost, 2), round(remaining_cost, 2), [*arguments]))
        if entries[-1].create_signature() != signature:
            raise TypeError(f"`encode_type` does not support an argument of {name}: {signature}")
    return entries


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        # Set before numba and NumPy are imported. Idle BLAS threads would count as CPU time.
        os.environ |= {"NUMBA_CACHE_DIR": directory, "OMP_NUM_THREADS": "1"}
        from whyso.cli.demo import MANIFEST_PATH
        from whyso.kernels.precompiling.manifest import write_manifest
        from whyso.runtime.garbage import defer_garbage_collection

        with defer_garbage_collection():
            write_manifest(MANIFEST_PATH, record_entries(Path(directory, "demo.html")))
