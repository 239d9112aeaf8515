"""Bring a user's terms to a program, and a program's answer back to the user's terms."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from fitproof.arrays import Floats, real_array, vector
from fitproof.display.language import say
from fitproof.errors import InfeasibleError, InputError
from fitproof.lazy import lazy
from fitproof.operators.design import Design
from fitproof.operators.stacked import Padded
from fitproof.program.balance import swept
from fitproof.program.dust import with_met_bounds
from fitproof.program.layout import Layout
from fitproof.program.point import Point, SmoothLoss
from fitproof.program.program import NoLoss, Piece, Program
from fitproof.program.separable import Separable
from fitproof.solve.limit_pieces import limit_pieces
from fitproof.solve.user_functions import confine
from fitproof.terms.constraints import Box, NonNegative
from fitproof.terms.costs import Entropy, Quadratic
from fitproof.terms.discrete import Integer
from fitproof.terms.labelled import Names
from fitproof.terms.loss import Loss
from fitproof.terms.matrices import Nuclear
from fitproof.terms.penalties import TV, Transformed
from fitproof.terms.stacking import stack_losses
from fitproof.terms.term import (
    Constraint,
    Limit,
    Objective,
    Penalty,
    Shape,
    Term,
    refuse_class,
    require_convex_sum,
)

_NOTHING = Objective(())


@dataclass(frozen=True, eq=False)
class NormalForm:
    """The user's objective is weight·(the program's objective + constant).

    Attributes
    ----------
    term
        The first loss, in the objective or else in a constraint. It names the columns.
    bound_loss
        That loss in normal form.
    places
        For each constraint, its pieces' positions in the program.
    source
        The program that `places` are in, if that is another.
    unknowns, is_maximum
        For messages: the coefficients' labels, and whether the user maximises minus the objective.
    is_balanced
        Whether the program is in other units than the user's, so that no message may quote it.
    """

    program: Program
    layout: Layout
    shape: Shape
    intercept: bool
    weight: float = 1.0
    constant: float = 0.0
    term: Loss | None = None
    bound_loss: SmoothLoss | Piece | None = None
    objective: Objective = _NOTHING
    constraints: tuple[Constraint, ...] = ()
    places: tuple[range, ...] = ()
    unknowns: Names | None = None
    is_maximum: bool = False
    source: Program | None = None
    is_balanced: bool = False

    @property
    def loss(self) -> SmoothLoss:
        return self.program.loss

    @property
    def penalty(self) -> Separable:
        return self.program.penalty

    @property
    def is_image(self) -> bool:
        """Whether the unknown has two or three axes, under TV or a penalty with a transform."""
        return len(self.shape) in (2, 3) and any(
            isinstance(term, TV) or (isinstance(term, Transformed) and term.transform is not None)
            for term in self._terms
        )

    @lazy
    def has_nuclear_norm(self) -> bool:
        return any(isinstance(term, Nuclear) for term in self._terms)

    @property
    def _terms(self) -> list[Term]:
        held = (term for each in self.constraints for term in each.terms)
        return [*(term for _, term in self.objective.parts), *held]

    @classmethod
    def of(
        cls,
        objective: Objective,
        constraints: Sequence[Constraint],
        intercept: bool,
        shape: Any = None,
        start: Floats | None = None,
    ) -> "NormalForm":
        """A user's function is called at the `start`, to count its values."""
        losses = stack_losses(
            [(w, term) for w, term in objective.parts if isinstance(term, Loss) and w]
        )
        held = [term for each in constraints for term in each.terms]
        terms = [term for _, term in losses] + [term for term in held if isinstance(term, Loss)]
        shape = _shape(shape, [*terms, *(term for _, term in objective.parts), *held, *constraints])
        bound, layout = _bind(terms, intercept, shape)
        intercept = intercept or any(term.has_own_intercepts for term in terms)
        loss, pieces, weight, constant = _of_losses(losses, bound, layout.size)
        constant += objective.constant / weight
        term, first = (terms[0], bound[0]) if terms else (None, None)
        program = _penalties(objective, loss, layout, shape, weight, pieces)
        form = cls(program, layout, shape, intercept, weight, constant, term, first, objective)
        if not (constraints or program.pieces):
            return form
        form, in_constraints = form._with_bounds(constraints), iter(bound[len(losses) :])
        skip, h = layout.count, form.penalty
        start = None if start is None else np.clip(start.ravel(), h.lower[skip:], h.upper[skip:])
        for constraint in constraints:
            own = [
                _as_piece(next(in_constraints)) if isinstance(term, Loss) else form.piece_of(term)
                for term in constraint.terms
            ]
            form = form._with_constraint(constraint, own, start)
        form = replace(form, program=swept(form.program))
        confine(form.program, start)
        return form

    def penalties(self, objective: Objective) -> Program:
        """The penalties among these terms, on θ and in the program's units."""
        require_convex_sum(objective)
        if objective.constant or any(isinstance(term, Entropy) for _, term in objective.parts):
            raise InputError("A path's penalty can hold neither a constant nor Entropy.")
        return _penalties(objective, self.loss, self.layout, self.shape, self.weight, [])

    def _with_bounds(self, constraints: Sequence[Constraint]) -> "NormalForm":
        terms = [term for weight, term in self.objective.parts if weight]
        terms += [term for each in constraints for term in each.terms]
        signs = [NonNegative() for term in terms if isinstance(term, Entropy)][:1]
        bounds = self.penalty
        for box in (each for each in (*constraints, *signs) if isinstance(each, Box)):
            bounds = bounds.plus(box.separable(self.shape).after(self.layout.count))
        bounds = with_met_bounds(bounds)
        for whole in (each for each in constraints if isinstance(each, Integer)):
            bounds = whole.drawn_in(bounds, self.shape)
        return replace(self, program=replace(self.program, penalty=bounds))

    def _with_constraint(
        self, constraint: Any, own: list[Piece], start: Floats | None
    ) -> "NormalForm":
        pieces, first = list[Piece](), len(self.program.pieces)
        if isinstance(constraint, Limit):
            pieces = limit_pieces(constraint, own, self.layout.count, start)
        elif isinstance(constraint, Integer) and not constraint.mask(self.shape).any():
            pass
        elif not isinstance(constraint, Box):
            pieces = [_on_theta(constraint.piece(self.shape), self.layout, repr(constraint))]
        return replace(
            self,
            program=replace(self.program, pieces=(*self.program.pieces, *pieces)),
            constraints=(*self.constraints, constraint),
            places=(*self.places, range(first, first + len(pieces))),
        )

    def standing_for(self, program: Program) -> "NormalForm":
        """For a program that is made of this one's, so that a refusal can name its constraints."""
        return replace(self, program=program, source=self.source or self.program)

    def piece_of(self, term: Any) -> Piece:
        """One of this problem's terms by itself, on θ."""
        if not isinstance(term, Loss):
            return _on_theta(term.piece(self.shape), self.layout, repr(term))
        if term is self.term and self.bound_loss is not None:
            return _as_piece(self.bound_loss)
        return _as_piece(term.bind(self.intercept, shared=True)[0])

    def require_room(self) -> None:
        """Refuse bounds that cross."""
        lower, upper = self.penalty.lower, self.penalty.upper
        for j in np.flatnonzero(lower > upper)[:1]:
            boxes = " and ".join(repr(c) for c in self.constraints if isinstance(c, Box | Integer))
            raise InfeasibleError(
                say(
                    f"No point meets {boxes}: the coefficient of {self.names([j])[0]} would be at "
                    f"least {lower[j]:g} and at most {upper[j]:g}.",
                    f"{boxes}无法满足：{self.names([j])[0]} 的取值须不小于 {lower[j]:g}，又不大于 "
                    f"{upper[j]:g}。",
                )
            )

    def to_user(self, point: Point) -> tuple[Floats, Any]:
        x, intercept = self.layout.to_user(point.theta, point.tail)
        return x.reshape(self.shape) + 0.0, intercept  # Adding zero turns -0.0 into 0.0.

    def from_user(self, x: Any, intercept: Any, name: str) -> Floats:
        given = real_array(x, name)
        flat = vector(given.ravel(), name, math.prod(self.shape), unit="coefficient")
        return self.layout.from_user(flat, intercept)

    def user_objective(self, value: float) -> float:
        """A value of the program's objective, as the user wrote it."""
        return float(self.weight * (value + self.constant))

    def names(self, entries: Iterable[Any]) -> list[str]:
        """What to call these entries of θ."""
        first = self.layout.count
        name: Any = "w[{}]".format if self.term is None else self.term.name_of
        if self.term is None and self.unknowns and len(self.shape) == 1:
            name = self.unknowns.__getitem__
        return list(
            dict.fromkeys(name(int(j) - first) if j >= first else "Intercept" for j in entries)
        )


def as_constraints(subject_to: Any) -> tuple[Constraint, ...]:
    listed = subject_to if isinstance(subject_to, list | tuple) else [subject_to]
    constraints = tuple(constraint for constraint in listed if constraint is not None)
    for constraint in constraints:
        if not isinstance(constraint, Constraint):
            refuse_class(constraint, "An entry of subject_to")
            hint = (
                " Only a number may follow ==; for rows, write Equal(A, b)."
                if constraint is False
                else ""
            )
            raise InputError(
                "subject_to takes constraints such as NonNegative(), Box(0, 1) or L1() <= 2, "
                f"not {constraint!r}.{hint}"
            )
    return constraints


def _of_losses(
    losses: Sequence[tuple[float, Loss]], bound: Sequence[SmoothLoss | Piece], size: int
) -> tuple[SmoothLoss, list[Piece], float, float]:
    """A smooth loss if that comes first, the others as pieces, and the weight and constant."""
    rest, weight, constant, pieces = list(zip(losses, bound, strict=False)), 1.0, 0.0, []
    if rest and isinstance(loss := bound[0], SmoothLoss):
        weight, constant, rest = losses[0][0], loss.function.constant, rest[1:]
    else:
        loss = NoLoss.on_unknowns(size)
    for (own, term), each in rest:
        pieces.append(piece := replace(_as_piece(each), weight=own / weight, label=repr(term)))
        constant += piece.weight * piece.function.constant if piece.is_smooth else 0
    return loss, pieces, weight, constant


def _penalties(
    objective: Objective,
    loss: SmoothLoss,
    layout: Layout,
    shape: Shape,
    unit: float,
    pieces: list[Piece],
) -> Program:
    """The loss and these pieces, with the objective's penalties on θ."""
    if not any(isinstance(term, Penalty) for _, term in objective.parts):
        return Program(loss, Separable.none(layout.count + math.prod(shape)), tuple(pieces))
    total = Separable.none(math.prod(shape))
    for weight, term in objective.parts:
        if not isinstance(term, Penalty):
            continue
        if (separable := term.separable(shape)) is not None:
            total = total.plus(separable, weight / unit)
        elif weight:
            piece = _on_theta(term.piece(shape), layout, repr(term))
            pieces.append(replace(piece, weight=weight * piece.weight / unit))
    return Program(loss, total.after(layout.count), tuple(pieces))


def _on_theta(piece: Piece, layout: Layout, label: str) -> Piece:
    design = Design.of(Padded(piece.design.matrix, layout.count))
    return replace(piece, design=design, label=label)


def _as_piece(bound: SmoothLoss | Piece) -> Piece:
    return bound if isinstance(bound, Piece) else Piece.of(bound)


def _shape(given: Any, sources: Sequence[Term | Constraint]) -> Shape:
    """The shape that is given, or else the first that a term fixes.

    Each term checks its own size.
    """
    terms = [source for source in sources if not isinstance(source, Limit)]
    known = [term.shape for term in terms if term.shape is not None]
    if given is None and len(set(known)) == 1:
        return known[0]
    firm = [term.shape for term in terms if term.shape and not isinstance(term, Quadratic)]
    if given is not None or any(len(each) == 2 for each in firm):
        known = firm  # Q may be for each column of a matrix.
    if given is None:
        if not known:
            raise InputError(
                "No term fixes the unknown's size. Add a loss, such as SquaredError(X, y), or give "
                "shape=."
            )
        return max((each for each in known if math.prod(each) == math.prod(known[0])), key=len)
    shape = tuple(given) if np.iterable(given) else (given,)
    if not all(isinstance(side, Integral) and int(side) > 0 for side in shape):
        raise InputError(f"shape must hold whole numbers above zero, not {given!r}.")
    if known and math.prod(shape) != math.prod(known[0]):
        raise InputError(f"shape is {shape}, but the terms have {math.prod(known[0])} unknowns.")
    return shape


def _bind(
    terms: Sequence[Loss], intercept: bool, shape: Shape
) -> tuple[list[SmoothLoss | Piece], Layout]:
    """Each loss in normal form, and the layout of the θ that they share."""
    size = math.prod(shape)
    if not terms:
        if intercept:
            raise InputError(
                "intercept=True needs a loss to add the intercept to, such as SquaredError(X, y)."
            )
        return [], Layout(np.empty((0, size)), np.empty(0))
    for term in terms:
        if math.prod(term.shape) != size:
            raise InputError(
                f"The losses disagree on the unknown's shape: {terms[0].shape} and {term.shape}."
            )
    if len(terms) == 1:
        only, layout = terms[0].bind(intercept)
        return [only], layout
    bound, layouts = zip(*(term.bind(intercept, shared=True) for term in terms), strict=True)
    if len({layout.size for layout in layouts}) > 1:
        raise InputError(f"{' and '.join(map(repr, terms))} cannot share their intercepts.")
    return list(bound), layouts[0]
