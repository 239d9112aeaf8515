"""Cholesky's method on a corner of a square, in place. SciPy's wrapper would copy the corner."""

import ctypes
from functools import cache
from typing import Any

from scipy.linalg import cython_lapack

from fitproof.arrays import Floats


@cache
def _dpotrf() -> Any:
    capsule, api, pointer = cython_lapack.__pyx_capi__["dpotrf"], ctypes.pythonapi, ctypes.c_void_p
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    address_of = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)
    address = address_of(("PyCapsule_GetPointer", api))(capsule, name_of(capsule))
    return ctypes.CFUNCTYPE(None, *[pointer] * 5)(address)


def factor_corner(square: Floats, size: int) -> int:
    """Overwrite the upper triangle of A = square[:size, :size] with R, where RᵀR = A.

    Gives how many columns were factored before a pivot failed. Nothing else is read or written.
    """
    assert square.dtype == float
    assert square.flags.c_contiguous
    assert 0 < size <= min(square.shape)
    order, pitch, failed = map(ctypes.c_int, (size, square.shape[1], 0))
    _dpotrf()(b"L", ctypes.byref(order), square.ctypes.data, *map(ctypes.byref, (pitch, failed)))
    return failed.value - 1 if failed.value else size
