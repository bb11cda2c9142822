"""The private numba interfaces that `whyso.kernels.compiling` relies on.

This module does not import the kernels, so it still runs when their import fails.
"""

import pkgutil
from contextlib import suppress

import numba
import numpy as np
import pytest
from numba.core.errors import NumbaError

REMEDY = (
    f"Adapt whyso/kernels/compiling.py to numba {numba.__version__}, or exclude that version in "
    "pyproject.toml."
)


@pytest.mark.parametrize(
    "name",
    [
        "numba.core.caching:CompileResultCacheImpl.reduce",
        "numba.core.caching:CompileResultCacheImpl.rebuild",
        "numba.core.caching:FunctionCache._impl_class",
        "numba.core.caching:FunctionCache._index_key",
        "numba.core.caching:FunctionCache._load_overload",
        "numba.core.caching:FunctionCache.load_overload",
        "numba.core.caching:FunctionCache.save_overload",
        "numba.core.caching:FunctionCache.flush",
        "numba.core.caching:IndexDataCacheFile._load_index",
        "numba.core.codegen:JITCodeLibrary._finalize_final_module",
        "numba.core.codegen:JITCodeLibrary._get_module_for_linking",
        "numba.core.codegen:JITCodeLibrary._optimize_final_module",
        "numba.core.codegen:JITCodeLibrary.add_ir_module",
        "numba.core.compiler:Compiler.compile_extra",
        "numba.core.cpu:CPUTargetOptions._nrt",
        "numba.core.registry:CPUDispatcher.get_call_template",
        "numba.core.serialize:dumps",
        "numba.core.typed_passes:NopythonRewrites",
        "numba.core.untyped_passes:InlineClosureLikes",
    ],
)
def test_private_name_exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        pytest.fail(f"{name} does not exist. {REMEDY}")


def create_array(length):
    return np.empty(length)


def test_a_dispatcher_stores_its_function_cache_in_the_cache_attribute(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    cache = getattr(numba.njit(create_array, cache=True), "_cache", None)
    assert type(cache).__name__ == "FunctionCache", f"`_cache` is {cache!r}. {REMEDY}"


def test_the_nrt_option_disables_the_runtime():
    """Without the runtime, which also counts references, allocation does not compile."""
    assert len(numba.njit(create_array, _nrt=True)(3)) == 3
    with suppress(NumbaError):
        numba.njit(create_array, _nrt=False)(3)
        pytest.fail(f"`_nrt=False` has no effect. {REMEDY}")
