"""What the design alone says about whether magnitudes can fix a signal."""

from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator

from fitproof.display.language import say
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
    advice = say(f"About {ample} make recovery reliable.", f"约 {ample} 个才能可靠地恢复。")
    if isinstance(sensor.A, Fourier):
        advice = say(
            "Plain Fourier magnitudes also lose shifts and flips. Use four or more masks.",
            "普通的傅里叶幅值还会丢失平移和翻转信息。请至少使用四个掩模。",
        )
    raise InputError(
        say(
            f"A {kind} signal of {size} entries is not identifiable from {rows} magnitudes: it "
            f"takes at least {sensor.unknowns + 1}. {advice}",
            f"由 {rows} 个幅值无法唯一确定含 {size} "
            f"个元素的{'实' if kind == 'real' else '复'}信号：至少需要 {sensor.unknowns + 1} 个。"
            f"{advice}",
        )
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
            say(
                "The signal is not identifiable: no chain of measurements links entries 0 and "
                f"{other}, so their relative phase is lost. Add measurements that mix them.",
                f"信号无法唯一确定：没有任何测量把元素 0 和元素 {other} 联系起来，"
                "二者的相对相位已丢失。请增加同时涉及二者的测量。",
            )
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
            say(
                "A one-dimensional signal is not identifiable from plain Fourier magnitudes, "
                "however it is padded: besides its shifts and flips, many unrelated signals share "
                "them. Use four or more masks.",
                "无论怎样补零，一维信号都无法由普通的傅里叶幅值唯一确定：除平移和翻转外，"
                "还有许多无关的信号具有相同的幅值。请至少使用四个掩模。",
            )
        )
    return "flip"


def _flipped(sensor: Sensor, x: Numbers) -> Any:
    """Reversed along every axis and conjugated. A single mask only disguises that."""
    mask = sensor.A.masks[0].ravel() if isinstance(sensor.A, Fourier) else np.ones(1)
    return (mask * x)[::-1].conj() / np.where(mask == 0, 1, mask)
