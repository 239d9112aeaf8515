"""The decorator that every kernel uses."""

import hashlib
import threading
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fast-math would assume away the infinite bounds.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_compiling = threading.Lock()


@cache
def _digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]


def helper(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def kernel(signature: str) -> Callable[[Function], Function]:
    """Compile a function for one signature on its first call, and cache it on disk."""

    def decorate(function: Function) -> Function:
        # Numba's cache misses a change to a helper in another file; a changed name does not.
        function.__qualname__ += "_" + _digest()

        @cache
        def compiled() -> Any:
            options = {"no_cfunc_wrapper": True, **_OPTIONS}
            try:
                return numba.njit(signature, cache=True, **options)(function)
            except (RuntimeError, OSError):  # Nowhere is writable.
                return numba.njit(signature, **options)(function)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            with _compiling:
                run = compiled()
            return run(*arguments)

        return cast(Function, call)

    return decorate
