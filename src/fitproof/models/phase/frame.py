"""The problem in coordinates that owe nothing to the user's units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import EPS, SMALLEST, Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.phase.fourier import Fourier
from fitproof.models.phase.inputs import Numbers
from fitproof.models.phase.sensor import Sensor

# A row this much smaller than another has a hundredth of its say in the squares.
_UNEVEN_ROWS = 10
# The sizes are needed only to a small factor, and the rounds end once they have that.
_BALANCING_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Frame:
    """Q = diag(weights)·A·basis, whose columns have unit length. The signal is basis·z.

    An array is whitened, so its basis is a matrix. Any other basis is a diagonal.
    """

    sensor: Sensor
    weights: Floats
    basis: Numbers
    whitened: Sensor | None = None
    is_singular: bool = False

    @property
    def is_orthonormal(self) -> bool:
        return self.whitened is not None or isinstance(self.sensor.A, Fourier)

    def forward(self, z: Numbers) -> Any:
        if self.whitened is not None:
            return self.whitened.A @ z
        return self.weights * (self.sensor.A @ (self.basis * z))

    def adjoint(self, y: Numbers) -> Any:
        if self.whitened is not None:
            z = self.whitened.adjoint(y)
        else:
            z = self.basis * self.sensor.adjoint(self.weights * y)
        return z.real if self.sensor.real else z

    def signal(self, z: Numbers) -> Any:
        return self.basis * z if self.whitened is None else self.basis @ z

    def coordinates(self, x: Numbers) -> Any:
        if self.whitened is None:
            return x / self.basis
        return self.adjoint(self.weights * (self.sensor.A @ x))


def frame_of(sensor: Sensor, weights: Floats) -> Frame:
    scales = 1 / sensor.column_norms(weights)
    if not isinstance(sensor.A, np.ndarray):
        return Frame(sensor, weights, scales)
    scaled = weights[:, None] * sensor.A * scales
    is_split = sensor.real and np.iscomplexobj(scaled)
    triangle = np.linalg.qr(np.vstack([scaled.real, scaled.imag]) if is_split else scaled, "r")
    _, values, right = np.linalg.svd(triangle)
    floor = 10 * len(values) * EPS * values[0]
    turn = right.conj().T / np.maximum(values, floor)
    turn = turn if sensor.real else turn.astype(np.complex128)
    whitened = Sensor(scaled @ turn, sensor.shape, sensor.real)
    return Frame(sensor, weights, scales[:, None] * turn, whitened, bool(values[-1] < floor))


def row_sizes(sensor: Sensor) -> Floats:
    """Each row's size once the columns' units are taken out, as a share of the largest."""
    sizes = np.ones(sensor.A.shape[0])
    for _ in range(_BALANCING_ROUNDS):
        columns = sensor.column_norms(1 / sizes)
        for column in np.flatnonzero(columns < SMALLEST)[:1]:
            raise InputError(
                say(
                    f"Entry {column} of the signal is never measured: its column of A is zero, or "
                    f"below {SMALLEST:g}. Drop the column, or rescale it.",
                    f"信号的第 {column} 个元素从未被测量：A 中对应的列为零或小于 {SMALLEST:g}。"
                    "请删去该列，或调整其量纲。",
                )
            )
        rows = sensor.row_norms(1 / columns)
        previous, sizes = sizes, np.where(rows > SMALLEST, rows / rows.max(), 1.0)
        if np.abs(np.log(sizes / previous)).max() < 1:
            break
    return sizes


def frames_of(sensor: Sensor, sizes: Floats) -> list[Frame]:
    """The frames to search in. The last has the rows as they are, as the objective has.

    Large rows would hide what the small ones say, so uneven rows are first tried at one size.
    """
    plain = frame_of(sensor, np.ones(len(sizes)))
    is_uneven = sizes.min() * _UNEVEN_ROWS < 1
    frames = [frame_of(sensor, 1 / sizes), plain] if is_uneven else [plain]
    if frames[0].is_singular:
        raise InputError(
            say(
                "The columns of A are linearly dependent, so the signal is not identifiable, even "
                "with the phases known. Drop the redundant columns.",
                "A 的各列线性相关，即使已知相位也无法唯一确定信号。请删去冗余的列。",
            )
        )
    return frames
