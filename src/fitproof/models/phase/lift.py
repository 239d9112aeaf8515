"""PhaseLift: min ½‖diag(QZQᴴ) - c‖² + <C, Z> over semidefinite Z.

An interior-point method solves it. Each measurement has rank one, so a step needs only one
factorisation, with a row for each measurement.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from fitproof.arrays import EPS, Floats
from fitproof.models.phase.inputs import Numbers

# The gap that earns the verdict, and the one aimed at: the leading vector is only as accurate as
# about the gap's root.
TOL = 1e-6
_AIM = 1e-9
# A guard. An interior-point method that is converging needs a few dozen.
_MOST_STEPS = 80
# Newton's system is singular in double precision once the gap is this share of ‖c‖².
_ROUNDING = 100 * EPS


@dataclass(frozen=True, eq=False)
class Bounded:
    """Z = factor·factorᴴ, which is semidefinite whatever the solver did, and its proof."""

    factor: Numbers
    objective: float
    lower_bound: float
    gap: float


@dataclass(frozen=True, eq=False)
class Lift:
    """Q's columns are orthonormal, and the intensities c have unit length."""

    Q: Numbers
    intensities: Floats
    cost: Numbers
    real: bool

    def measure(self, Z: Numbers) -> Any:
        return np.einsum("ij,ij->i", self.Q @ Z, self.Q.conj()).real

    def spread(self, y: Floats) -> Any:
        """The adjoint of `measure`."""
        matrix = (self.Q.conj().T * y) @ self.Q
        return matrix.real if self.real else matrix

    def residual(self, factor: Numbers) -> Any:
        return (np.abs(self.Q @ factor) ** 2).sum(axis=1) - self.intensities

    def bounded(self, factor: Numbers, y: Floats) -> Bounded:
        """Any y with spread(y) + C ⪰ 0 proves the bound -½‖y‖² - y·c.

        Adding a constant to y adds that multiple of QᴴQ, so the least eigenvalue says how much
        makes it so.
        """
        gram = self.spread(np.ones(len(y)))
        least = linalg.eigvalsh(self.spread(y) + self.cost, gram)[0]
        y, residual = y + max(-least, 0.0), self.residual(factor)
        objective = float(residual @ residual / 2 + np.vdot(factor, self.cost @ factor).real)
        lower = min(max(float(-y @ y / 2 - y @ self.intensities), 0.0), objective)
        excess = objective - lower - _ROUNDING
        return Bounded(factor, objective, lower, float(excess / objective) if excess > 0 else 0.0)

    def solve(self, guess: Numbers) -> Bounded:
        """`guess` is a signal. Where it fits exactly, it is proved optimal as it is."""
        best = self.bounded(guess[:, None], self.residual(guess[:, None]))
        with suppress(linalg.LinAlgError):  # Rounding has reached the edge of the cone.
            steps = self._path()
            while best.gap > _AIM and (step := next(steps, None)) is not None:
                best = min(best, self.bounded(*step), key=lambda each: each.gap)
        return best

    def _path(self) -> Iterator[tuple[Numbers, Floats]]:
        """Mehrotra's predictor and corrector, towards ZS = 0 and y = the residual."""
        size = len(self.cost)
        Z = np.eye(size, dtype=self.cost.dtype) * self.intensities.sum() / size
        y = np.full(len(self.Q), self.intensities.max())
        for _ in range(_MOST_STEPS):
            S = self.spread(y) + self.cost
            newton = _Newton(self, Z, S, y)
            dZ, dS, _, length = newton.step(np.zeros_like(Z))
            now, reached = np.vdot(Z, S).real, np.vdot(Z + length * dZ, S + length * dS).real
            centre = now / size * max((reached / now) ** 2, 1e-3)
            dZ, dS, dy, length = newton.step(centre * np.eye(size) - dZ @ dS)
            Z, y = Z + length * dZ, y + length * dy
            yield linalg.cholesky(Z, lower=True), y


class _Newton:
    """The linearised conditions at one point, factorised once for both steps."""

    def __init__(self, lift: Lift, Z: Numbers, S: Numbers, y: Floats) -> None:
        self.lift, self.Z, self.S, self.y = lift, Z, S, y
        self.inverse = linalg.cho_solve(linalg.cho_factor(S), np.eye(len(S)))
        Q = lift.Q
        # For a real Z, a complex row measures with its real part and its imaginary part.
        sides = [Q.conj().T, Q.T] if lift.real and np.iscomplexobj(Q) else [Q.conj().T]
        schur = sum(((Q @ Z @ side) * (Q @ self.inverse @ side).conj()).real for side in sides)
        self.factor = linalg.cho_factor(schur / len(sides) + np.eye(len(Q)))

    def step(self, product: Numbers) -> tuple[Numbers, Numbers, Floats, float]:
        """The changes that bring ZS to `product`, and how much of them stays inside the cones."""
        lift, aim = self.lift, product @ self.inverse
        dy = linalg.cho_solve(self.factor, lift.measure(aim) - lift.intensities - self.y)
        dS = lift.spread(dy)
        dZ = aim - self.Z - self.Z @ dS @ self.inverse
        dZ = (dZ + dZ.conj().T) / 2
        fall = -min(linalg.eigvalsh(dZ, self.Z)[0], linalg.eigvalsh(dS, self.S)[0])
        return dZ, dS, dy, 0.95 / max(fall, 0.95)
