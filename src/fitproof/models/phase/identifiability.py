"""What the design alone says about whether magnitudes can fix a signal."""

from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator

from fitproof.errors import InputError
from fitproof.models.phase.fourier import Fourier
from fitproof.models.phase.frame import Frame
from fitproof.models.phase.inputs import Numbers
from fitproof.models.phase.sensor import Sensor

Symmetry = Literal["flip", "conjugate"]


def check_count(sensor: Sensor) -> None:
    rows, size = sensor.A.shape
    if rows > sensor.unknowns or size == 1:
        return
    kind, ample = ("real", 3 * size) if sensor.real else ("complex", 4 * size)
    advice = f"About {ample} make recovery reliable."
    if isinstance(sensor.A, Fourier):
        advice = "Plain Fourier magnitudes also lose shifts and flips. Use four or more masks."
    raise InputError(
        f"A {kind} signal of {size} entries is not identifiable from {rows} magnitudes: it takes "
        f"at least {sensor.unknowns + 1}. {advice}"
    )


def check_connected(sensor: Sensor) -> None:
    """Parts of the signal that share no measurement each have a phase of their own."""
    A = sensor.mask_rows if isinstance(sensor.A, Fourier) else sensor.A
    if isinstance(A, LinearOperator) or (isinstance(A, np.ndarray) and A.all(axis=1).any()):
        return
    pattern = sparse.csr_array(A != 0)
    graph = sparse.block_array([[None, pattern.T], [pattern, None]])
    parts = connected_components(graph, directed=False)[1][: A.shape[1]]
    for other in np.flatnonzero(parts != parts[0])[:1]:
        raise InputError(
            f"The signal is not identifiable: no chain of measurements links entries 0 and "
            f"{other}, so their relative phase is lost. Add measurements that mix them."
        )


def symmetry_of(frame: Frame) -> Symmetry | None:
    """The change, if any, that leaves the magnitudes of every signal as they are."""
    sensor = frame.sensor
    if sensor.A.shape[1] == 1:
        return None
    probe = frame.signal(sensor.random_signal(np.random.default_rng(0)))
    magnitudes = frame.weights * np.abs(sensor.A @ probe)

    def is_twin(other: Numbers) -> bool:
        seen = frame.weights * np.abs(sensor.A @ (other.real if sensor.real else other))
        # A true symmetry holds to rounding, and on a random probe nothing else comes near.
        return bool(np.abs(seen - magnitudes).max() <= 1e-6 * magnitudes.max())

    if not is_twin(_flipped(sensor, probe)):
        return "conjugate" if not sensor.real and is_twin(probe.conj()) else None
    if sum(length > 1 for length in sensor.shape) == 1 and isinstance(sensor.A, Fourier):
        raise InputError(
            "A one-dimensional signal is not identifiable from plain Fourier magnitudes, however "
            "it is padded: besides its shifts and flips, many unrelated signals share them. Use "
            "four or more masks."
        )
    return "flip"


def _flipped(sensor: Sensor, x: Numbers) -> Any:
    """Reversed along every axis and conjugated. A single mask only disguises that."""
    mask = sensor.A.masks[0].ravel() if isinstance(sensor.A, Fourier) else np.ones(1)
    return (mask * x)[::-1].conj() / np.where(mask == 0, 1, mask)
