"""Bring a user's terms to the form that solvers and the certificate share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitproof.arrays import Floats, real_array, vector
from fitproof.errors import InfeasibleError, InputError
from fitproof.terms.constraints import Box
from fitproof.terms.layout import Layout
from fitproof.terms.loss import Loss
from fitproof.terms.penalties import SeparablePenalty
from fitproof.terms.separable import Separable
from fitproof.terms.smooth import Point, SmoothLoss
from fitproof.terms.stacking import stack_losses
from fitproof.terms.term import Objective


@dataclass(frozen=True, eq=False)
class NormalForm:
    """The objective weight·(loss(θ) + constant + penalty(θ)), with the bounds in the penalty."""

    term: Loss
    weight: float
    loss: SmoothLoss
    layout: Layout
    penalty: Separable
    shape: tuple[int, ...]

    @classmethod
    def of(
        cls,
        objective: Objective,
        constraints: Sequence[Box],
        intercept: bool,
        shape: tuple[int, ...] | None = None,
    ) -> "NormalForm":
        losses = [(w, term) for w, term in objective.parts if isinstance(term, Loss) and w > 0]
        if not losses:
            raise InputError(
                "The objective needs a loss of positive weight, such as SquaredError(X, y)."
            )
        weight, term = losses[0] if len(losses) == 1 else (1.0, stack_losses(losses))
        size = int(np.prod(term.shape))
        if size == 0 and not intercept:
            raise InputError(
                "X has no columns and there is no intercept, so there is nothing to fit."
            )
        if shape is not None and np.prod(shape) != size:
            raise InputError(f"shape is {shape}, but the terms have {size} unknowns.")
        penalty = Separable.none(size)
        for constraint in constraints:
            penalty = penalty.plus(constraint.separable(size))
        _require_feasible(penalty, constraints, term)
        loss, layout = term.bind(intercept)
        shape = term.shape if shape is None else shape
        form = cls(term, weight, loss, layout, _padded(penalty, layout), shape)
        return form.with_penalty(form.penalty.plus(form.separable(objective)))

    def with_penalty(self, penalty: Separable) -> "NormalForm":
        return replace(self, penalty=penalty)

    def separable(self, objective: Objective) -> Separable:
        """The penalties among these terms, on θ and relative to the loss."""
        size = int(np.prod(self.shape))
        total = Separable.none(size)
        for weight, term in objective.parts:
            if isinstance(term, SeparablePenalty):
                total = total.plus(term.separable(size), weight / self.weight)
        return _padded(total, self.layout)

    def to_user(self, point: Point) -> tuple[Floats, Any]:
        x, intercept = self.layout.to_user(point.theta, point.tail)
        return x.reshape(self.shape) + 0.0, intercept  # Adding zero turns -0.0 into 0.0.

    def from_user(self, x: Any, intercept: Any, name: str) -> Floats:
        given = real_array(x, name)
        flat = vector(given.ravel(), name, int(np.prod(self.shape)), unit="coefficient")
        first = vector(np.ravel(intercept), "intercept")
        if len(first) not in (1, self.layout.count):
            raise InputError(f"intercept has {len(first)} entries, not {self.layout.count}.")
        return self.layout.from_user(flat, first)

    def user_objective(self, value: float) -> float:
        """A value of loss(θ) + penalty(θ), as the user wrote the objective."""
        return self.weight * (value + self.loss.function.constant)

    def names(self, entries: Iterable[int]) -> list[str]:
        """What to call these entries of θ."""
        first = self.layout.count
        names = (self.term.name_of(j - first) if j >= first else "Intercept" for j in entries)
        return list(dict.fromkeys(names))


def as_constraints(subject_to: Any) -> tuple[Box, ...]:
    listed = subject_to if isinstance(subject_to, list | tuple) else [subject_to]
    constraints = tuple(constraint for constraint in listed if constraint is not None)
    for constraint in constraints:
        if not isinstance(constraint, Box):
            raise InputError(
                "subject_to takes constraints such as NonNegative() or Box(0, 1), not "
                f"{constraint!r}."
            )
    return constraints


def _padded(penalty: Separable, layout: Layout) -> Separable:
    """Leave the intercept free."""
    pad = layout.pad
    return Separable(
        pad(penalty.l1, 0),
        pad(penalty.l2, 0),
        pad(penalty.lower, -np.inf),
        pad(penalty.upper, np.inf),
    )


def _require_feasible(bounds: Separable, constraints: Sequence[Box], term: Loss) -> None:
    clashes = np.flatnonzero(bounds.lower > bounds.upper)
    if len(clashes):
        j = int(clashes[0])
        raise InfeasibleError(
            f"No point meets {' and '.join(map(repr, constraints))}: the coefficient of "
            f"{term.name_of(j)} would be at least {bounds.lower[j]:g} and at most "
            f"{bounds.upper[j]:g}."
        )
