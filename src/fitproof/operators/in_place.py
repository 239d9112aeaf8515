"""BLAS and LAPACK on parts of arrays, in place. SciPy's wrappers would copy the parts."""

import ctypes
from functools import cache
from typing import Any

from scipy.linalg import cython_blas, cython_lapack

from fitproof.arrays import Floats


@cache
def _routine(name: str, count: int) -> Any:
    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    api, pointer = ctypes.pythonapi, ctypes.c_void_p
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    address_of = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)
    address = address_of(("PyCapsule_GetPointer", api))(capsule, name_of(capsule))
    return ctypes.CFUNCTYPE(None, *[pointer] * count)(address)


def _whole(value: int) -> Any:
    return ctypes.byref(ctypes.c_int(value))


def _real(value: float) -> Any:
    return ctypes.byref(ctypes.c_double(value))


def _has_rows(A: Floats) -> bool:
    """Whether they are contiguous and do not overlap, as those of sliding windows do."""
    (n, p), (pitch, step) = A.shape, A.strides
    is_apart = (step == 8 or p == 1) and (pitch >= 8 * p or n == 1)
    return bool(is_apart and A.dtype == float and A.flags.aligned)


def _rows(A: Floats) -> tuple[int, Any]:
    """The address and pitch of contiguous rows, which Fortran reads as the columns of Aᵀ."""
    assert _has_rows(A)
    return A.ctypes.data, _whole(max(A.strides[0] // 8, A.shape[1]))


def factor_corner(square: Floats, size: int) -> int:
    """Overwrite the upper triangle of A = square[:size, :size] with R, where RᵀR = A.

    Gives how many columns were factored before a pivot failed. Nothing else is read or written.
    """
    assert 0 < size <= min(square.shape)
    failed = ctypes.c_int(0)
    _routine("dpotrf", 5)(b"L", _whole(size), *_rows(square), ctypes.byref(failed))
    return failed.value - 1 if failed.value else size


def add_product(C: Floats, A: Floats, B: Floats, times: float = 1.0) -> None:
    """C += times·AB, for a C with contiguous rows."""
    if min(*C.shape, len(B)) <= 1:  # NumPy has a quicker routine for a vector.
        C += times * (A @ B)
        return
    assert (*C.shape, len(B)) == (len(A), B.shape[1], A.shape[1])
    (a, left), (b, right) = (
        (b"T", M.T) if _has_rows(M.T) else (b"N", M if _has_rows(M) else M.astype(float, "C"))
        for M in (A, B)
    )
    sizes = map(_whole, (C.shape[1], len(C), len(B)))
    _routine("dgemm", 13)(
        b, a, *sizes, _real(times), *_rows(right), *_rows(left), _real(1.0), *_rows(C)
    )


def divide(C: Floats, R: Floats, is_turned: bool = False, on_left: bool = False) -> None:
    """C becomes CR⁻¹, or R⁻¹C, for an upper triangle R or its transpose."""
    assert R.shape == (C.shape[not on_left],) * 2
    side, turn = b"R" if on_left else b"L", b"T" if is_turned else b"N"
    sizes = map(_whole, C.shape[::-1])
    _routine("dtrsm", 11)(side, b"L", turn, b"N", *sizes, _real(1.0), *_rows(R), *_rows(C))
