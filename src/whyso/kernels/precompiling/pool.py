"""Worker processes that compile a manifest's kernels while the calling process runs its job."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue

from whyso.kernels.compiling import is_cacheable, is_compiled, pending_compilations
from whyso.kernels.precompiling.manifest import ManifestEntry, read_manifest
from whyso.kernels.precompiling.schedule import Compilation, estimate_seconds_left
from whyso.runtime.progress import show_countdown
from whyso.runtime.threads import resolve_thread_count

MAX_WORKERS = 4  # with more, the longest kernel determines the time
_NOTICE = "whyso: compiling for this machine. Later runs skip it."


@contextmanager
def precompile_kernels(manifest_path: Path) -> Iterator[bool]:
    """Compile the manifest's uncached kernels in other processes, and show the time left.

    A call of such a kernel waits for its cache entry, or compiles it if the worker has failed.
    Yields whether any worker started. On exit, the workers are killed.
    """
    entries = enumerate(read_manifest(manifest_path))
    compilations = [Compilation(index, entry) for index, entry in entries if _is_missing(entry)]
    if not compilations:
        yield False
        return
    print(_NOTICE, file=sys.stderr, flush=True)
    with _WorkerPool(compilations) as pool:
        with suppress(OSError):  # such as a limit on the number of processes
            pool.start_workers(manifest_path)
        with show_countdown("First run", pool.estimate_seconds_left):
            yield True


def _is_missing(entry: ManifestEntry) -> bool:
    """Return whether a worker can add the entry to the cache. An outdated entry is skipped."""
    try:
        dispatcher, signature = entry.get_dispatcher(), entry.create_signature()
        return is_cacheable(dispatcher) and not is_compiled(dispatcher, signature)
    except (AttributeError, ImportError, TypeError):
        return False


class _WorkerPool(ExitStack):
    """A thread for each worker process sends it one compilation at a time, in order."""

    def __init__(self, compilations: Sequence[Compilation]) -> None:
        super().__init__()
        self._compilations = compilations
        self._cpu_count = resolve_thread_count(None)
        self._worker_count = min(self._cpu_count, MAX_WORKERS, len(compilations))
        self._idle_workers: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
        self._is_closing = self._has_failed = False

    def start_workers(self, manifest_path: Path) -> None:
        executor = ThreadPoolExecutor(self._worker_count, "whyso-compile")
        self.callback(pending_compilations.clear)
        self.callback(executor.shutdown, cancel_futures=True)
        for _ in range(self._worker_count):
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker", manifest_path],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
            self.enter_context(worker)
            self.callback(worker.kill)  # cache files are renamed into place, so none is partial
            self._idle_workers.put(worker)
        self.callback(setattr, self, "_is_closing", True)
        for compilation in self._compilations:
            function = compilation.entry.get_dispatcher().py_func
            pending_compilations[function] = executor.submit(self._run_compilation, compilation)

    def estimate_seconds_left(self) -> float | None:
        if self._has_failed:
            return None
        counts = self._worker_count, self._cpu_count
        return estimate_seconds_left(self._compilations, time.monotonic(), *counts)

    def _run_compilation(self, compilation: Compilation) -> None:
        worker = self._idle_workers.get()
        assert worker.stdin and worker.stdout
        start_time, cpu_start = time.monotonic(), time.process_time()
        compilation.start_time = start_time
        with suppress(OSError, ValueError):  # the worker has exited
            worker.stdin.write(b"%d\n" % compilation.index)
            reply = worker.stdout.readline().split()
            compilation.cpu_seconds, compilation.wall_seconds = map(float, reply)
            end_time = time.monotonic()  # the first request also waits for the worker's imports
            cpu_rate = (time.process_time() - cpu_start) / max(end_time - start_time, 1e-9)
            compilation.job_cpu_seconds = cpu_rate * compilation.wall_seconds
            compilation.end_time = end_time
        self._idle_workers.put(worker)
        self._has_failed |= compilation.end_time is None
        if self._is_closing:
            raise CancelledError  # in any thread that waits for this kernel
