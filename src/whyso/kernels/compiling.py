"""The decorators that compile kernels, and their disk cache.

Kernels are compiled without numba's runtime (`_nrt=False`). They cannot allocate, so Python passes
in every working array. In return they count no references, which would cost an atomic operation
each time a hot loop passed an array to a helper.

`_nrt` and the cache, compiler and library classes are private to numba.
`tests/kernels/test_numba_internals.py` checks them, and `pyproject.toml` bounds numba's version.
"""

from __future__ import annotations

import pickle
import sys
import zlib
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.errors import NumbaError
from numba.core.registry import CPUDispatcher
from numba.core.serialize import dumps
from numba.core.typed_passes import NopythonRewrites
from numba.core.types.misc import unliteral
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import register_jitable

from whyso.runtime.garbage import defer_garbage_collection

# numba's cache misses edits to helpers in other files, so the cache key covers the whole package.
_SOURCE_FILES = sorted(Path(__file__).parent.glob("*.py"))
_SOURCE_CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCE_FILES))
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# By kernel function: completes once another process has cached it. See `kernels.precompiling`.
pending_compilations: dict[Callable[..., Any], Future[Any]] = {}

# Widens a narrow or unsigned integer, which numba would otherwise unify with others as a float.
to_int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]


def create_record_dtype(*field_names: str) -> np.dtype:
    """Return a structured dtype with these int64 fields."""
    return np.dtype([(name, "i8") for name in field_names])


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    function.__qualname__ += f"_{_SOURCE_CHECKSUM:08x}"
    dispatcher = numba.njit(function, nogil=True, pipeline_class=_KernelCompiler, **_OPTIONS)
    with suppress(RuntimeError):  # neither the package's directory nor the user's cache is writable
        dispatcher._cache = _VerifiedCache(function)  # the attribute that `cache=True` sets
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It is inlined into them."""
    options = {"nopython": True, "no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return _HelperDispatcher(function, targetoptions=options, pipeline_class=_HelperCompiler)


def shared_helper(function: Callable[..., Any]) -> Any:
    """Let kernels inline a function that Python also calls, uncompiled."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def is_cacheable(dispatcher: Any) -> bool:
    """Return whether a kernel has a writable cache directory."""
    return isinstance(dispatcher._cache, _VerifiedCache)


def is_compiled(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """Return whether a kernel has code for these argument types, in memory or in its cache."""
    if signature in dispatcher.overloads:
        return True
    return is_cacheable(dispatcher) and dispatcher._cache.has_entry(signature, dispatcher.targetctx)


class _KernelLibrary(JITCodeLibrary):
    """Leaves a kernel's CPython wrapper unoptimized: it is long, and only unboxes the arguments."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):
                function.attributes.update(["noinline", "optnone"])
        super().add_ir_module(module)


class _InlineOnlyLibrary(JITCodeLibrary):
    """Skips a helper's module passes and machine code: each kernel links a copy of its LLVM IR."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # stores the copy that kernels link
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class _KernelCompiler(Compiler):
    """numba's pipeline without the passes for closures and array expressions. Kernels use none."""

    library_class: type[JITCodeLibrary] = _KernelLibrary

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        skipped = InlineClosureLikes, NopythonRewrites
        pipeline.passes = [entry for entry in pipeline.passes if entry[0] not in skipped]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        with defer_garbage_collection():
            return super().compile_extra(func)


class _HelperCompiler(_KernelCompiler):
    library_class = _InlineOnlyLibrary


class _HelperDispatcher(CPUDispatcher):
    """Compiles a helper once for all constant arguments, which LLVM propagates after inlining."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        try:
            return super().get_call_template(tuple(map(unliteral, args)), kws)
        except NumbaError:  # its types depend on a constant, such as an index into a tuple
            return super().get_call_template(args, kws)


class _ChecksummedEntries(CompileResultCacheImpl):
    """Adds a checksum: corrupt machine code can unpickle, then crash or compute wrong values."""

    def reduce(self, compile_result: Any) -> tuple[int, bytes]:
        payload = dumps(super().reduce(compile_result))
        return zlib.crc32(payload), payload

    def rebuild(self, target_context: Any, entry: tuple[int, bytes]) -> Any:
        checksum, payload = entry
        if zlib.crc32(payload) != checksum:
            raise ValueError("The cache entry does not match its checksum.")
        return super().rebuild(target_context, pickle.loads(payload))


class _VerifiedCache(FunctionCache):
    """numba's disk cache, with a corrupt entry treated as a miss, so that it is compiled again."""

    _impl_class = _ChecksummedEntries

    def has_entry(self, signature: Any, target_context: Any) -> bool:
        """Return whether the index lists `signature` for this CPU."""
        with suppress(Exception):
            key = self._index_key(signature, target_context.codegen())
            return key in self._cache_file._load_index()
        return False

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the cached compile result, or None if it is absent or corrupt.

        Unlike numba's method, it does not import and register the implementation of everything
        that numba can compile, which takes half a second. Compilation does that itself.
        """
        if pending := pending_compilations.get(self._py_func):
            pending.result()
        try:
            result = self._load_overload(signature, target_context)
        except Exception:  # unpickling corrupt bytes can raise any type
            with suppress(OSError):
                self.flush()  # writes an empty index
            return None
        # Processes that save different signatures at once can choose the same data file.
        return result if result is not None and result.signature.args == signature else None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        """Store the result if possible. A full disk or an unreadable index only costs time."""
        with suppress(Exception):
            super().save_overload(signature, compile_result)


class _CompileListener(event.Listener):
    """Prints one notice when a kernel compiles. numba fires the event only on a cache miss."""

    has_printed = False

    def on_start(self, compile_event: Any) -> None:
        module = compile_event.data["dispatcher"].py_func.__module__
        if module.startswith(__package__) and not self.has_printed:
            self.has_printed = True
            notice = "whyso: compiling for this machine. It takes some seconds; later runs skip it."
            print(notice, file=sys.stderr)

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
