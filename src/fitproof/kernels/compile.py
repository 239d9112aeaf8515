"""The decorator that every kernel uses."""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},  # The full set would assume away infinite bounds.
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # Kernels allocate nothing, so their slices need no reference counts.
}
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child would wait for ever for a thread that it lacks.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


@cache
def _digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]


def helper(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def kernel(signature: str) -> Callable[[Function], Function]:
    """Compile a function for one signature on its first call, and cache it on disk."""

    def decorate(function: Function) -> Function:
        # Numba's cache misses a change to a helper in another file; a changed name does not.
        function.__qualname__ += "_" + _digest()

        @cache
        def compiled() -> Any:
            with suppress(Exception):
                return numba.njit(signature, cache=True, **_OPTIONS)(function)
            # A cache file that is cut off can raise anything. `recompile` empties the index.
            with suppress(Exception):
                numba.njit(cache=True, **_OPTIONS)(function).recompile()
                return numba.njit(signature, cache=True, **_OPTIONS)(function)
            # Nowhere is writable; or the kernel is at fault, and this shows it.
            return numba.njit(signature, **_OPTIONS)(function)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            with _compiling:
                run = compiled()
            return run(*arguments)

        return cast(Function, call)

    return decorate
