"""A process that fills the compile cache, from the manifest whose path is its argument.

For each entry index on standard input, it prints the CPU and wall seconds of that compilation.
"""

import sys
import time
from contextlib import suppress
from pathlib import Path

from numba.core.errors import NumbaError
from numba.core.registry import cpu_target

from whyso.kernels.precompiling.manifest import read_manifest
from whyso.runtime.garbage import defer_garbage_collection


@defer_garbage_collection()
def compile_requested_entries(manifest_path: Path) -> None:
    entries = read_manifest(manifest_path)
    cpu_target.target_context.refresh()  # numba's own imports, which no entry's cost includes
    for line in sys.stdin:
        entry = entries[int(line)]
        dispatcher, signature = entry.get_dispatcher(), entry.create_signature()
        cpu_start, wall_start = time.thread_time(), time.monotonic()
        with suppress(NumbaError, TypeError):  # an outdated signature
            dispatcher.compile(signature)
        print(time.thread_time() - cpu_start, time.monotonic() - wall_start, flush=True)


if __name__ == "__main__":
    compile_requested_entries(Path(sys.argv[1]))
