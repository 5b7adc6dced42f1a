"""Compiling a function with numba. Its cache only saves time, so a fault in the cache costs a compile and no more."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, serialize
from numba.core.runtime.nrt import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


class _CheckedCode(caching.CompileResultCacheImpl):
    """Machine code with a checksum. Damaged code would crash the process, not raise an error."""

    def reduce(self, cres: Any) -> tuple[int, bytes]:
        code: bytes = serialize.dumps(super().reduce(cres))  # type: ignore[no-untyped-call]
        return zlib.crc32(code), code

    def rebuild(self, target_context: Any, payload: tuple[int, bytes]) -> Any:
        checksum, code = payload
        if zlib.crc32(code) != checksum:
            raise ValueError("the cached code is damaged")
        return super().rebuild(target_context, pickle.loads(code))  # type: ignore[no-untyped-call]


class _OptionalCache(caching.FunctionCache):  # type: ignore[misc,unused-ignore]
    _impl_class = _CheckedCode  # type: ignore[assignment,unused-ignore]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first load its whole compiler, which takes a quarter of a second. Cached code needs only the runtime.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # the disk is full, or the index is damaged and cannot be replaced
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


def compiled(function: Function) -> Function:
    """Compile a function to machine code that releases the interpreter's lock."""
    # Division by zero goes unchecked, so that loops can use vector instructions. Inlining shortens the compile.
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", inline="always")(function)
    with suppress(RuntimeError):  # no folder for the cache can be written
        dispatcher._cache = _OptionalCache(function)  # type: ignore[no-untyped-call]
    return cast(Function, dispatcher)
