"""The decorators that every kernel uses, and the choice of when to compile.

An *exact* kernel does its arithmetic in the order written, so Python gives the same bits as the
machine code. It runs as Python while that is quicker than waiting for Numba.
"""

import hashlib
import os
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, wraps
from importlib import import_module
from inspect import unwrap
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Python's seconds before kernels are compiled, or loaded from the cache: under half of what
# those take, which is then all that a larger problem loses.
_BEFORE_COMPILING, _BEFORE_LOADING = 1.25, 0.15
# More solves than two cross-validations make are a loop, which will repay the compiler.
_MOST_SOLVES = 32
# Python needs about a tenth of a second to visit so many entries once.
_MOST_ENTRIES = 200_000
# NumPy takes some hundreds of steps on so many in the time that is allowed.
_MOST_IN_NUMPY = 1_200_000
_HERE = Path(__file__).parent

_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child would wait for ever for a thread that it lacks.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


@dataclass
class _Usage:
    solves: int = 0
    seconds: float = 0.0  # in kernels that ran as Python
    deadline: float = np.inf  # of the one that is running


class _TooSlow(Exception):
    """Unwinds a kernel that runs as Python."""


_usage = _Usage()
# Numba learns of helpers only when it is needed: each one's name, source and exactness.
_waiting: list[tuple[Any, Callable[[], Any], bool]] = []


def count_solve() -> None:
    _usage.solves += 1


def helper(function: Function) -> Function:
    """Compile a function into the kernels that call it. Its sums may be reordered."""
    _waiting.append((function, lambda: function, False))
    return function


def exact_helper(function: Function) -> Function:
    """As `helper`, for exact kernels too. It may call only its own kind."""
    return twin_of(lambda: function)(function)


def twin_of(source: Callable[[], Any]) -> Callable[[Function], Function]:
    """An exact helper that only Python runs. `source` gives its equal for the compiler."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def call(*arguments: Any) -> Any:
            if time.perf_counter() > _usage.deadline:
                raise _TooSlow
            return function(*arguments)

        _waiting.append((call, source, True))
        return cast(Function, call)

    return decorate


def kernel(
    signature: str, exact: bool = False, in_numpy: Callable[..., Any] | None = None
) -> Callable[[Function], Function]:
    """Compile a function for one signature when it is needed, and cache it on disk.

    One that works entry by entry may have its equal `in_numpy`, to run until then.
    """

    def decorate(function: Function) -> Function:
        # Numba's cache misses a change to a helper in another file; a changed name does not.
        function.__qualname__ += "_" + _digest()
        run: Any = None

        @wraps(function)
        def call(*arguments: Any) -> Any:
            nonlocal run
            if run is None:
                with _compiling:
                    can_wait = run is None and (exact or in_numpy is not None)
                    if can_wait and (found := _as_python(function, arguments, in_numpy)):
                        return found[0]
                    run = run or _compiled(function, signature, exact)
            return run(*arguments)

        return cast(Function, call)

    return decorate


def data_kernel(signature: str) -> Callable[[Function], Function]:
    """A kernel that reads its first argument in the precision that it has, which fills the {}."""

    def decorate(function: Function) -> Function:
        kinds = {size: kernel(signature.format(f"f{size}"))(function) for size in (4, 8)}
        return cast(Function, lambda data, *others: kinds[data.itemsize](data, *others))

    return decorate


def _compiled(function: Callable[..., Any], signature: str, is_exact: bool) -> Any:
    native = import_module("fitproof.kernels.native")
    while _waiting:
        name, source, is_exact_helper = _waiting[0]
        native.stand_in(name, source(), is_exact_helper)
        del _waiting[0]
    return native.compiled(function, signature, is_exact)


def has_compiler() -> bool:
    """Whether some kernel has had Numba loaded, so that one more, if small, is a short wait."""
    return "fitproof.kernels.native" in sys.modules


def is_worth_a_wait(compiled: Callable[..., Any]) -> bool:
    """For a small problem that has a slower way too: whether this kernel is cached, or repays."""
    return _usage.solves > _MOST_SOLVES or _is_cached(unwrap(compiled))


def _as_python(
    function: Callable[..., Any], arguments: tuple[Any, ...], in_numpy: Any = None
) -> tuple[Any] | None:
    """The kernel's result; or None, with the arguments as they were, if it is time to compile."""
    arrays = [each for each in arguments if isinstance(each, np.ndarray)]
    allowed = _BEFORE_COMPILING
    if _is_cached(function):
        allowed = 0 if "numba" in sys.modules else _BEFORE_LOADING
    is_large = sum(each.size for each in arrays) > (_MOST_IN_NUMPY if in_numpy else _MOST_ENTRIES)
    if is_large or _usage.seconds >= allowed or (_usage.solves > _MOST_SOLVES and not in_numpy):
        return None
    before = [(each, each.copy()) for each in arrays if each.flags.writeable and not in_numpy]
    began = time.perf_counter()
    _usage.deadline = began + allowed - _usage.seconds
    try:
        with np.errstate(all="ignore"):
            return ((in_numpy or function)(*arguments),)
    except (_TooSlow, ArithmeticError, ValueError):  # Python raises where machine code gives NaN.
        for array, values in before:
            array[...] = values
        return None
    finally:
        _usage.seconds += time.perf_counter() - began
        _usage.deadline = np.inf


@cache
def _is_cached(function: Callable[..., Any]) -> bool:
    """A guess from Numba's usual folders, since to ask Numba is to import it."""
    index = f"*.{function.__qualname__}-*.nbi"
    if named := os.environ.get("NUMBA_CACHE_DIR"):
        return any(Path(named).glob(f"{_HERE.name}_*/{index}"))
    if os.access(_HERE, os.W_OK):
        return any(_HERE.glob(f"__pycache__/{index}"))
    return True  # It is in a folder of the user's, or will be after one wait.


@cache
def _digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(_HERE.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]
