"""Machine code for a kernel's source, by Numba, cached on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # Kernels allocate nothing, so their slices need no reference counts.
}
_REORDERING = {"reassoc", "contract"}  # All of fast-math would assume away infinite bounds.
_helpers: list[Any] = []  # Numba's types refer to them only weakly.


def _options(is_exact: bool) -> dict[str, Any]:
    return _OPTIONS | {"fastmath": False if is_exact else _REORDERING}


def stand_in(name: Callable[..., Any], source: Callable[..., Any], is_exact: bool) -> None:
    """Where a kernel calls the function `name`, compile `source` into it."""
    _helpers.append(numba.njit(no_cpython_wrapper=True, **_options(is_exact))(source))
    name._numba_type_ = numba.typeof(_helpers[-1])  # type: ignore[attr-defined]


def compiled(function: Callable[..., Any], signature: str, is_exact: bool) -> Any:
    options = _options(is_exact)
    with suppress(Exception):
        return numba.njit(signature, cache=True, **options)(function)
    # A cache file that is cut off can raise anything. `recompile` empties the index.
    with suppress(Exception):
        numba.njit(cache=True, **options)(function).recompile()
        return numba.njit(signature, cache=True, **options)(function)
    # Nowhere is writable; or the kernel is at fault, and this shows it.
    return numba.njit(signature, **options)(function)
