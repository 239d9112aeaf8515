"""Every kind of A behind one interface."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from fitproof.arrays import Floats, norm
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.phase.fourier import Fourier
from fitproof.models.phase.inputs import Numbers, numbers

# Up to this many entries, a sparse matrix or an operator is written out and factorised.
_MOST_WRITTEN_OUT = 2_000_000
# These give each norm to about 12%, which is enough for scaling.
_PROBES = 32
# Random measurements never come near this multiple of their top tenth.
_OUTSIZE = 10


@dataclass(frozen=True, eq=False)
class Sensor:
    """A checked array, sparse matrix or operator, and the kind of signal that it measures."""

    A: Any
    shape: tuple[int, ...]
    real: bool

    @property
    def unknowns(self) -> int:
        """The real numbers to be found. The global phase is not among them."""
        size = math.prod(self.shape)
        return size if self.real else 2 * size - 1

    def ceiling(self, magnitudes: Floats) -> float:
        """Above this a magnitude is one of a huge few, which some signal would fit in any case."""
        if isinstance(self.A, Fourier):  # A spectrum's low frequencies are huge by nature.
            return math.inf
        place = len(magnitudes) - 1 - min(self.unknowns, max(len(magnitudes) // 10, 1))
        return _OUTSIZE * float(np.partition(magnitudes, place)[place]) or math.inf

    def misfit(self, residuals: Floats, magnitudes: Floats) -> float:
        """‖residuals‖ / ‖magnitudes‖, with the rows above the ceiling brought down to it."""
        excess = np.maximum(magnitudes / self.ceiling(magnitudes), 1)
        return norm(residuals / excess) / (norm(magnitudes / excess) or 1.0)

    def adjoint(self, y: Numbers) -> Any:
        if isinstance(self.A, LinearOperator):
            return self.A.rmatvec(y)
        return (y.conj() @ self.A).conj()

    def random_signal(self, random: np.random.Generator) -> Numbers:
        parts = random.standard_normal((2, self.A.shape[1]))
        return np.asarray(parts[0] if self.real else parts[0] + 1j * parts[1])

    def column_norms(self, weights: Floats) -> Floats:
        """Of A with weighted rows. For an operator of the user's own, an estimate."""
        A = self.A
        if isinstance(A, Fourier):
            of_masks = (weights**2).reshape(len(A.masks), -1).sum(axis=1)
            return np.asarray(np.sqrt(of_masks @ self.mask_rows**2))
        if isinstance(A, LinearOperator):
            return _probed(A.rmatvec, weights)
        return np.asarray(np.sqrt(weights**2 @ abs(A) ** 2))

    def row_norms(self, weights: Floats) -> Floats:
        """As `column_norms`, with weighted columns."""
        A = self.A
        if isinstance(A, Fourier):
            return np.repeat(np.sqrt(self.mask_rows**2 @ weights**2), math.prod(A.padded_shape))
        if isinstance(A, LinearOperator):
            return _probed(A.matvec, weights)
        return np.asarray(np.sqrt(abs(A) ** 2 @ weights**2))

    @property
    def mask_rows(self) -> Floats:
        """The moduli of a Fourier operator's entries. All the rows of one mask share them."""
        return np.asarray(np.abs(self.A.masks).reshape(len(self.A.masks), -1))


def sensor_of(A: Any, real: bool | None) -> Sensor:
    if real not in (None, True, False):
        raise InputError(
            say(
                f"real must be True, False or None, not {real!r}.",
                f"real 必须是 True、False 或 None，不能是 {real!r}。",
            )
        )
    if isinstance(A, Fourier):
        return Sensor(A, A.signal_shape, bool(real))
    is_implicit = isinstance(A, LinearOperator) or sparse.issparse(A)
    A = A if is_implicit else numbers(A, "A")
    if len(A.shape) != 2 or 0 in A.shape:
        raise InputError(
            say(
                f"A must have rows and columns, but its shape is {A.shape}.",
                f"A 必须有行和列，但其形状为 {A.shape}。",
            )
        )
    if is_implicit:
        A = _checked_sparse(A) if sparse.issparse(A) else _checked_operator(A)
    return Sensor(A, A.shape[1:], A.dtype.kind != "c" if real is None else bool(real))


def _checked_sparse(A: Any) -> Any:
    if math.prod(A.shape) <= _MOST_WRITTEN_OUT:
        return numbers(A.toarray(), "A")
    A = sparse.csr_array(A, copy=True)
    A.data = numbers(A.data, say("The list of A's stored entries", "A 中存储的元素"))
    A.sum_duplicates()
    A.eliminate_zeros()
    return A


def _checked_operator(A: Any) -> Any:
    rows, columns = A.shape
    if max(rows, columns) * columns <= _MOST_WRITTEN_OUT:
        return numbers(np.column_stack([A.matvec(unit) for unit in np.eye(columns)]), "A")
    random = np.random.default_rng(0)
    x, y = random.standard_normal(columns), random.standard_normal(rows)
    image = numbers(A.matvec(x), "A @ x")
    if np.iscomplexobj(image) and A.dtype.kind != "c":
        raise InputError(
            say(
                "A gives complex numbers, but its dtype is real. Give it dtype=complex.",
                "A 返回复数，但其 dtype 是实数类型。请指定 dtype=complex。",
            )
        )
    try:
        back = numbers(A.rmatvec(y), "A.H @ y")
    except NotImplementedError:
        raise InputError(
            say(
                "A needs rmatvec, the product with its conjugate transpose.",
                "A 需要 rmatvec，即与其共轭转置的乘积。",
            )
        ) from None
    # Loose enough for an operator in single precision.
    if abs(np.vdot(y, image) - np.vdot(back, x)) > 1e-4 * np.linalg.norm(image):
        raise InputError(
            say(
                "A's rmatvec is not the conjugate transpose of its matvec.",
                "A 的 rmatvec 不是其 matvec 的共轭转置。",
            )
        )
    return A


def _probed(product: Any, weights: Floats) -> Floats:
    random = np.random.default_rng(0)
    probes = (weights * random.standard_normal(len(weights)) for _ in range(_PROBES))
    return np.asarray(np.sqrt(sum(np.abs(product(probe)) ** 2 for probe in probes) / _PROBES))
