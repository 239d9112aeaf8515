"""Array types, and the checks that turn a user's numbers into them."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitproof.display.language import say
from fitproof.errors import InputError

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Rows = Indices | slice

EPS = float(np.finfo(np.float64).eps)

# Squares and their sums must fit in a double.
LARGEST = 1e140
# Its square, and a sum of many such, is still well inside a double's range.
SMALLEST = 1e-140
# So many bytes are copied and searched sooner than NumPy starts a reduction.
_SHORT = 4096


def refuse_masked(values: Any, name: str) -> None:
    """Converting a masked array uncovers whatever lies under its mask."""
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        raise InputError(
            say(
                f"{name} has masked entries. Drop or fill them first.",
                f"{name} 含有被掩码的元素。请先删除或填补。",
            )
        )


def shared_index(**arguments: Any) -> Any:
    """The row labels of those arguments that are pandas objects, or None if none is.

    Rows are paired by position, so labels that would pair them otherwise are refused. Lengths that
    differ are left to the caller, who knows what they should be.
    """
    first, shared = "", None
    for name, values in arguments.items():
        if (index := row_labels(values)) is None:
            continue
        if shared is None:
            first, shared = name, index
        elif len(index) == len(shared) and not index.equals(shared):
            raise InputError(
                say(
                    f"{first} and {name} have different row labels. Reindex one, or pass arrays "
                    "to pair the rows by position.",
                    f"{first} 与 {name} 的行标签不同。请重建其中一个的索引，"
                    "或传入数组以按位置对应。",
                )
            )
    return shared


def columns_in_order(matrix: Any, rows: Any) -> Any:
    """Put a frame's columns in the order of the labels of `rows`, if they bear just those."""
    labels, columns = row_labels(rows), getattr(matrix, "columns", None)
    if labels is None or row_labels(matrix) is None or columns is None:
        return matrix
    are_same = labels.is_unique and len(columns) == len(labels) and set(columns) == set(labels)
    return matrix.reindex(columns=labels) if are_same else matrix


def row_labels(values: Any) -> Any:
    """Known by a method, so that a program with no pandas object need not load pandas."""
    index = getattr(values, "index", None)
    return index if hasattr(index, "equals") else None


def real_array(values: Any, name: str) -> NDArray[Any]:
    """View `values` as an array of real numbers, copying only what is not numeric yet."""
    refuse_masked(values, name)
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            say(
                f"{name} must be an array of numbers: {error}.",
                f"{name} 必须是数值数组（{error}）。",
            )
        ) from None
    if array.dtype.kind not in "biuf":
        kind = {"c": "complex numbers", "U": "text", "S": "text"}.get(array.dtype.kind, array.dtype)
        raise InputError(
            say(
                f"{name} must hold real numbers, but it holds {kind}.",
                f"{name} 必须是实数，但其类型是 {array.dtype}。",
            )
        )
    return array


def refuse_entry(name: str, value: float, where: str) -> InputError:
    """The error for an entry that is NaN, infinite or too large to square."""
    if math.isfinite(value):
        return InputError(
            say(
                f"{name} holds {value:g} at {where}, past {LARGEST:g}. Rescale it.",
                f"{name} 在{where}的值为 {value:g}，超过了 {LARGEST:g}。请调整量纲。",
            )
        )
    kind = "NaN" if math.isnan(value) else "infinity"
    return InputError(
        say(
            f"{name} holds {kind} at {where}. Drop or fill it first.",
            f"{name} 在{where}的值为 {value}。请先删除或填补。",
        )
    )


def vector(values: Any, name: str, size: int | None = None, unit: str = "row") -> Floats:
    """Copy `values` to a finite vector, with one entry for each `unit`."""
    array = real_array(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(
            say(
                f"{name} must be one-dimensional, but its shape is {array.shape}.",
                f"{name} 必须是一维的，但其形状为 {array.shape}。",
            )
        )
    if size is not None and len(array) != size:
        raise InputError(
            say(
                f"{name} has {len(array)} entries, but there are {size} {unit}s. It needs one for "
                f"each {unit}.",
                f"{name} 应有 {size} 个元素，实际有 {len(array)} 个。",
            )
        )
    result = np.array(array, dtype=np.float64)
    if not every(is_fine := np.abs(result) <= LARGEST):
        first = int(np.argmin(is_fine))
        raise refuse_entry(name, result[first], f"{unit} {first}")
    return result


def non_negative(values: Any, name: str, size: int | None = None, unit: str = "row") -> Floats:
    """As `vector`, with no entry below zero."""
    result = vector(values, name, size, unit)
    if some(result < 0):
        first = int(np.argmax(result < 0))
        raise InputError(
            say(
                f"{name} must not be negative, but it holds {result[first]:g} at {unit} {first}.",
                f"{name} 不能为负，但位置 {first} 的值为 {result[first]:g}。",
            )
        )
    return result


def number(value: Any, name: str, *, positive: bool = False) -> float:
    """Check a finite number that is not negative."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    valid = isinstance(value, float | int | Real) and math.isfinite(value) and float(value) >= 0
    if not valid or (positive and value == 0):
        wanted = "above zero" if positive else "that is not negative"
        raise InputError(
            say(
                f"{name} must be a finite number {wanted}, not {value!r}.",
                f"{name} 必须是有限的{'正数' if positive else '非负数'}，不能是 {value!r}。",
            )
        )
    return float(value)


def norm(values: Floats) -> float:
    """The Euclidean norm of a vector, without the overhead of `numpy.linalg`."""
    return math.sqrt(values.dot(values))


def some(values: NDArray[Any]) -> bool:
    """`values.any()`, in a quarter of the time on a short array."""
    return bool(np.count_nonzero(values))


def every(mask: Mask) -> bool:
    """`mask.all()`, in a tenth of the time on a short array."""
    if type(mask) is np.ndarray and mask.nbytes == mask.size <= _SHORT:
        return 0 not in mask.tobytes()
    return bool(np.count_nonzero(mask) == mask.size)


def largest(values: Floats) -> float:
    """`values.max()` of a vector, in a quarter of the time on a short one."""
    return values.item(values.argmax())


def are_equal(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """`numpy.array_equal`, in a third of the time on short arrays."""
    return a.shape == b.shape and every(a == b)


def read_only(values: Floats) -> Floats:
    """A view, since the array itself may be the user's."""
    view = values.view()
    view.setflags(write=False)
    return view


def sealed(values: Floats) -> Floats:
    """The same numbers, out of reach of whoever gave them."""
    if values.flags.writeable or values.base is not None:
        values = values.copy()
        values.setflags(write=False)
    return values


def median(values: Floats) -> float:
    """Of a vector without NaN. `numpy.median` selects three entries, which takes far longer."""
    half = len(values) // 2
    ordered = values.copy()
    ordered.partition(half)
    return float(
        ordered[half] if len(values) % 2 else ordered[half] / 2 + largest(ordered[:half]) / 2
    )


def typical(sizes: Floats) -> float:
    """The lower median of the sizes above zero, from a thousand or so; zero if there are none."""
    sample = sizes[:: len(sizes) // 1024 + 1]
    sample = sample[sample > 0]
    if len(sample) < 64 and len(sizes) >= 1024:
        sample = sizes[sizes > 0]
    sample.sort()
    return float(sample[(len(sample) - 1) // 2]) if len(sample) else 0.0


def label_codes(labels: Any, name: str, size: int | None, unit: str) -> Indices:
    """Each label's position among the sorted distinct labels."""
    refuse_masked(labels, name)
    array = np.asarray(labels)
    if array.dtype.kind == "f":
        vector(array, name, size, unit)
    try:
        codes = np.unique(array, return_inverse=True)[1]
    except TypeError:
        raise InputError(
            say(
                f"{name} mixes labels of different types, or has missing ones.",
                f"{name} 混有不同类型的标签，或有缺失的标签。",
            )
        ) from None
    return vector(codes, name, size, unit).astype(np.intp)


def shrink_within(values: Floats, least: Floats, most: Floats) -> float:
    """The largest s ≤ 1 with s·values in [least, most], an interval that holds zero."""
    inside = np.minimum(np.maximum(values, least), most)
    outside = inside != values
    return float((inside[outside] / values[outside]).min(initial=1.0)) if some(outside) else 1.0


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.floating[Any]] = np.float64) -> Any:
    """Zeros that start on a cache line."""
    size = math.prod(shape)
    buffer = np.zeros(size + 16, dtype)
    skip = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[skip : skip + size].reshape(shape)
