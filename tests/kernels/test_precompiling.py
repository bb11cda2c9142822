"""Worker processes fill the compile cache from a manifest, and the time left is estimated."""

import importlib
import sys
import tempfile
from concurrent.futures import CancelledError

import numba
import numpy as np
import pytest

from whyso.kernels.accumulator import Accumulator
from whyso.kernels.compiling import create_record_dtype, pending_compilations
from whyso.kernels.precompiling.manifest import (
    ManifestEntry,
    encode_type,
    read_manifest,
    write_manifest,
)
from whyso.kernels.precompiling.pool import precompile_kernels
from whyso.kernels.precompiling.schedule import Compilation, estimate_seconds_left

SOURCE = """
from whyso.kernels.compiling import kernel

@kernel
def add_one(value):
    return value + 1
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """A module with one kernel, an empty cache, and a manifest with an outdated second entry."""
    (tmp_path / "example_kernels.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    module = importlib.import_module("example_kernels")
    module.manifest_path = tmp_path / "manifest.json"
    names = "example_kernels:add_one", "example_kernels:removed"
    write_manifest(module.manifest_path, [ManifestEntry(name, 1, 1, ["int64"]) for name in names])
    yield module
    del sys.modules["example_kernels"]


def test_a_call_loads_the_workers_code_and_a_later_run_starts_no_worker(module, capsys):
    with precompile_kernels(module.manifest_path) as has_workers:
        assert has_workers and module.add_one(1) == 2
    assert module.add_one.stats.cache_hits and not module.add_one.stats.cache_misses
    assert "compiling" in capsys.readouterr().err
    importlib.reload(module)
    with precompile_kernels(module.manifest_path) as has_workers:
        assert not has_workers and not capsys.readouterr().err


@pytest.mark.parametrize("executable", ["false", "absent-python"])
def test_a_call_compiles_the_kernel_if_the_worker_fails(module, monkeypatch, executable):
    monkeypatch.setattr(sys, "executable", executable)
    with precompile_kernels(module.manifest_path):
        assert module.add_one(1) == 2
    assert module.add_one.stats.cache_misses


def test_no_worker_starts_without_a_writable_cache(module, monkeypatch):
    def deny_access(**_):
        raise PermissionError

    monkeypatch.setattr(tempfile, "TemporaryFile", deny_access)  # numba's test of a directory
    importlib.reload(module)
    with precompile_kernels(module.manifest_path) as has_workers:
        assert not has_workers and module.add_one(1) == 2


def test_an_interrupt_cancels_the_pending_compilations(module):
    with pytest.raises(KeyboardInterrupt), precompile_kernels(module.manifest_path):
        (future,) = pending_compilations.values()
        raise KeyboardInterrupt
    with pytest.raises(CancelledError):
        future.result(timeout=0)
    assert not pending_compilations


def test_a_manifest_restores_each_kind_of_argument_type(tmp_path):
    accumulator = Accumulator(np.zeros((2, 3)), np.zeros(2, np.int64), 1)
    records = np.zeros(2, create_record_dtype("start", "stop"))
    values = accumulator, records, np.zeros(1, bool), (1, 2.0), np.uint16(1), True, None
    signature = tuple(map(numba.typeof, values))
    write_manifest(tmp_path / "a.json", [ManifestEntry("", 0, 0, [*map(encode_type, signature)])])
    assert read_manifest(tmp_path / "a.json")[0].create_signature() == signature


@pytest.mark.parametrize(
    ("wall_seconds", "job_cpu_seconds", "expected"),
    [(2, 0, 15), (3, 2, 15), (4, 0, 31)],  # idle; shared with the job; shared with others
)
def test_the_estimate_follows_the_measured_speed(wall_seconds, job_cpu_seconds, expected):
    """The machine takes 2 CPU seconds for each unit of cost. The last entry starts at once."""
    entries = [
        ManifestEntry("", cost, remaining, []) for cost, remaining in [(1, 4), (5, 3), (2, 1)]
    ]
    compilations = [Compilation(index, entry) for index, entry in enumerate(entries)]
    assert estimate_seconds_left(compilations, 100, worker_count=2, cpu_count=2) is None
    compilations[0] = Compilation(0, entries[0], 96, 99, 2, wall_seconds, job_cpu_seconds)
    compilations[1].start_time = 99
    assert estimate_seconds_left(compilations, 100, worker_count=2, cpu_count=2) == pytest.approx(
        expected
    )
