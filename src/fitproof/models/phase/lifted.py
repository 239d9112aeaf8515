"""PhaseLift in the user's units, and the signal that it gives."""

from dataclasses import dataclass, field

import numpy as np

from fitproof.arrays import LARGEST, Floats, norm
from fitproof.certificate.certificate import Certificate, by_duality
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.phase.distance import upright
from fitproof.models.phase.frame import Frame
from fitproof.models.phase.inputs import Numbers
from fitproof.models.phase.lift import TOL, Lift
from fitproof.models.phase.sensor import Sensor

# Each interior-point step factors dense matrices of these sides, at the cube of their size.
_MOST_ENTRIES, _MOST_MAGNITUDES = 256, 2048
# Its fourth power, summed over the rows, is still far from overflow.
_WIDEST_UNITS = 1e60
# A relative residual below this is the descent's own tolerance, or single precision.
_NO_NOISE = 1e-7
# This far above the ceiling, the allowance is the tolerance times an ordinary row's fourth power.
_MOST_EXCESS = 10


@dataclass(frozen=True, eq=False)
class Lifted:
    """The answer to PhaseLift.

    Attributes
    ----------
    matrix : ndarray
        The semidefinite X.
    eigenvalues : ndarray
        Of X, the largest first.
    leading : ndarray
        The v for which vvᴴ is nearest to X.
    penalty : float
        The weight of the trace.
    certificate : Certificate
    """

    matrix: Numbers = field(repr=False)
    eigenvalues: Floats = field(repr=False)
    leading: Numbers = field(repr=False)
    penalty: float
    certificate: Certificate

    @property
    def rank_one_share(self) -> float:
        """The largest eigenvalue's share of the trace: 1 where X has rank one."""
        return float(self.eigenvalues[0] / self.eigenvalues.sum()) if self.eigenvalues[0] else 1.0


def check_liftable(sensor: Sensor, magnitudes: Floats) -> None:
    rows, size = sensor.A.shape
    if size > _MOST_ENTRIES or rows > _MOST_MAGNITUDES:
        raise InputError(
            say(
                f'method="lift" takes up to {_MOST_ENTRIES} entries and {_MOST_MAGNITUDES} '
                f'magnitudes, not {size} and {rows}. Use method="amplitude".',
                f'method="lift" 最多支持 {_MOST_ENTRIES} 个元素和 {_MOST_MAGNITUDES} 个幅值，现有 '
                f'{size} 个和 {rows} 个。请用 method="amplitude"。',
            )
        )
    sizes = np.append(sensor.column_norms(np.ones(rows)), magnitudes.max())
    if np.abs(np.log(sizes[sizes > 0])).max(initial=0) > np.log(_WIDEST_UNITS):
        raise InputError(
            say(
                'method="lift" works with fourth powers, so A and the magnitudes must lie between '
                f"{1 / _WIDEST_UNITS:g} and {_WIDEST_UNITS:g} in size. Rescale them.",
                f'method="lift" 要计算四次方，A 和幅值的量级必须在 {1 / _WIDEST_UNITS:g} 到 '
                f"{_WIDEST_UNITS:g} 之间。请调整量纲。",
            )
        )


def check_even(frame: Frame, magnitudes: Floats, is_exact: bool) -> None:
    """Refuse data whose ordinary rows the lift's allowance for rounding would hide."""
    is_swamped = magnitudes.max() > _MOST_EXCESS * frame.sensor.ceiling(magnitudes)
    if frame.is_singular or (is_swamped and not is_exact):
        raise InputError(
            say(
                'method="lift" works with fourth powers, and beside magnitude '
                f"{magnitudes.argmax()}, which is {magnitudes.max():.3g}, the others are lost in "
                "rounding. Check that one; or divide each row of A, and its magnitude, by the "
                "row's size.",
                f'method="lift" 要计算四次方，与第 {magnitudes.argmax()} '
                f"个幅值（{magnitudes.max():.3g}）相比，其余幅值都被舍入误差淹没。请检查该值，"
                "或把 A 的每一行及其幅值都除以该行的范数。",
            )
        )


def solve_lifted(frame: Frame, magnitudes: Floats, x: Numbers, penalty: float | None) -> Lifted:
    """`x` is the best fit of the intensities that is known."""
    size = norm(magnitudes**2) or 1.0
    units = np.eye(len(x), dtype=x.dtype)
    Q, basis = (np.column_stack([*map(each, units)]) for each in (frame.forward, frame.signal))
    trace, intensities = basis.conj().T @ basis, magnitudes**2 / size
    z = frame.coordinates(x) / np.sqrt(size)
    if penalty is None:
        penalty = size * _noise_penalty(Lift(Q, intensities, trace, frame.sensor.real), z)
    elif penalty / size * float(np.abs(trace).max()) > LARGEST:
        raise InputError(
            say(
                f"penalty={penalty:g} is far past the weight at which X is zero.",
                f"penalty={penalty:g} 远大于使 X 为零的权重。",
            )
        )
    found = Lift(Q, intensities, penalty / size * trace, frame.sensor.real).solve(z)
    factor = np.sqrt(size) * basis @ found.factor
    vectors, values, _ = np.linalg.svd(factor, full_matrices=False)
    return Lifted(
        factor @ factor.conj().T,
        np.pad(values**2, (0, len(x) - len(values))),
        upright(values[0] * vectors[:, 0]).reshape(frame.sensor.shape),
        penalty,
        by_duality(found.objective * size**2, found.lower_bound * size**2, found.gap, TOL),
    )


def _noise_penalty(lift: Lift, z: Numbers) -> float:
    """The weight that offsets the noise's strongest pull towards a second component."""
    residual = lift.residual(z[:, None])
    if norm(residual) < _NO_NOISE or not z.any():
        return 0.0
    pull = max(-np.linalg.eigvalsh(lift.spread(residual))[0], 0.0)
    return float(pull * np.vdot(z, z).real / np.vdot(z, lift.cost @ z).real)
