"""The variances of ridged blocks, as parameters in which a variance of zero is an ordinary point.

A component's relative covariance is S², for any symmetric S. Its ridge is written along S's
eigenvectors, so that a small variance keeps its digits beside a large one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats
from fitproof.lazy import lazy
from fitproof.operators.grouped.ridged import Ridge

# Slopes are found from 1 - H⁻¹, which at this size still has six digits.
_LEAST = 1e-5
# An average level whose data weigh this much against its ridge has no effect worth a digit.
ZERO = 1e-7


@dataclass(frozen=True)
class Component:
    """`count` levels of `depth` effects, from `start` on.

    Attributes
    ----------
    unit
        The relative spread at which an average level's data weigh as much as its ridge.
    first
        The spread to start from, in that unit.
    looser
        For a smooth, larger spreads near which the criterion may have another minimum.
    """

    start: int
    count: int
    depth: int
    unit: float
    first: float
    looser: tuple[float, ...] = ()

    @lazy
    def directions(self) -> Floats:
        """The change of S for each of its parameters."""
        rows, columns = np.triu_indices(self.depth)
        found, each = np.zeros((len(rows), self.depth, self.depth)), np.arange(len(rows))
        found[each, rows, columns] = found[each, columns, rows] = 1
        return found

    def parameters(self, vectors: Floats, values: Floats) -> Floats:
        return np.asarray((vectors * values @ vectors.T)[np.triu_indices(self.depth)])


def first_parameters(components: Sequence[Component]) -> Floats:
    each = [c.parameters(np.eye(c.depth), np.full(c.depth, c.first)) for c in components]
    return np.concatenate([np.empty(0), *each])


class Variances:
    """The components at some parameters."""

    def __init__(self, components: Sequence[Component], theta: Floats) -> None:
        self.components, self.ridges = components, list[Ridge]()
        self.values, self.vectors, self._turned = list[Floats](), list[Floats](), list[Floats]()
        self.places, self._exact, start = list[slice](), list[Floats](), 0
        for each in components:
            self.places.append(own := slice(start, start := start + len(each.directions)))
            values, vectors = np.linalg.eigh(each.directions.T @ theta[own])
            self._exact.append(values)
            values = np.copysign(np.maximum(np.abs(values), _LEAST), values)
            self.values.append(values)
            self.vectors.append(vectors)
            self._turned.append(vectors.T @ each.directions @ vectors)
            self.ridges.append(Ridge(each.start, each.count, each.unit * vectors * values))

    def with_values(self, values: Sequence[Floats]) -> Floats:
        """The parameters of other eigenvalues."""
        parts = zip(self.components, self.vectors, values, strict=True)
        return np.concatenate([each.parameters(*own) for each, *own in parts])

    def snapped(self) -> list[Floats]:
        return [np.where(each**2 < ZERO, 0.0, each) for each in self.values]

    @lazy
    def changes(self) -> list[Floats]:
        """For each parameter, the change E of its covariance where that is the identity."""
        parts = zip(self._turned, self._exact, self.values, strict=True)
        return [turned * ((s + s[:, None]) / (r * r[:, None])) for turned, s, r in parts]

    def gradient(self, slopes: Sequence[Floats]) -> Floats:
        """From each component's slope by E."""
        pairs = zip(self.changes, slopes, strict=True)
        return np.concatenate(
            [each.reshape(len(each), -1) @ slope.ravel() for each, slope in pairs]
        )

    def bend(self, slopes: Sequence[Floats]) -> Floats:
        """The part of the Hessian that comes from squaring S."""
        found = np.zeros((self.places[-1].stop,) * 2)
        for own, slope, s, turned in zip(
            self.places, slopes, self.values, self._turned, strict=True
        ):
            rows = turned.reshape(len(turned), -1)
            found[own, own] = 2 * (slope / s / s[:, None] @ turned).reshape(rows.shape) @ rows.T
        return found

    def pushes(self, u: Floats) -> Floats:
        """E·u in every level, as a column for each parameter."""
        found = np.zeros((len(u), self.places[-1].stop))
        for ridge, changes, own in zip(self.ridges, self.changes, self.places, strict=True):
            products = ridge.of(u) @ changes.transpose(1, 2, 0).reshape(len(ridge.scale), -1)
            found[ridge.span, own] = products.reshape(-1, len(changes))
        return found

    def carried(self, before: "Variances", u: Floats) -> Floats:
        """A start here from u there: the same effects, unless a smaller variance shrinks them."""
        found = u.copy()
        for k, ridge in enumerate(self.ridges):
            turn = self.vectors[k].T @ before.vectors[k] * before.values[k]
            sizes = np.maximum(np.abs(self.values[k]), np.linalg.norm(turn, axis=1))
            found[ridge.span] = (ridge.of(u) @ turn.T / np.copysign(sizes, self.values[k])).ravel()
        return found
