"""Programs in which some unknowns are whole numbers, by branch and bound."""

import heapq
import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.errors import UnboundedError
from fitproof.functions.nonconvex import Whole
from fitproof.operators.sparse import entries_of
from fitproof.program.nonconvex import Offer, convex_part
from fitproof.program.point import Point
from fitproof.program.program import FEASIBLE, Program
from fitproof.program.relaxations import Face
from fitproof.program.separable import Separable
from fitproof.program.smooth_part import is_linear_constraint, linear_costs
from fitproof.program.standard_form import (
    StandardForm,
    is_piecewise_linear,
)
from fitproof.solvers.nonconvex.base import NonConvexSolver, not_only
from fitproof.solvers.nonconvex.mixed_units import mixed_units
from fitproof.solvers.nonconvex.root import at_root
from fitproof.solvers.programs.highs import Highs, within

# A second search that has found no point in so many nodes has borne the first one out.
_SECOND_OPINION = 2000
# For a box that was cut because HiGHS's own tolerance let a wrong answer by.
_STRICT = {"mip_feasibility_tolerance": 1e-9}
# The share of the time that is kept for making the last answer exact.
_KEPT_TIME = 0.05
# Summing the costs in another order changes them by less than this share of their sizes.
_ROUNDING = 1e-14
_NEARLY_WHOLE = 1e-4


class _Node(NamedTuple):
    """A box's bound, which is infinite if it is empty, and the point that gives it, if any."""

    lower: float
    theta: Floats | None


class _Tree:
    """The boxes that are still open. It dives until it has a `value`, and then takes the lowest."""

    def __init__(self, box: Separable, near: Floats, tol: float) -> None:
        self.value = self._closed = math.inf
        self._gap, self._order = (tol + within(tol)) / 2, itertools.count()
        self._open = [(-math.inf, next(self._order), box, near)]

    @property
    def floor(self) -> float:
        """No point is below it."""
        lowest = self._open[:1] if self.value < math.inf else self._open
        return min(self._closed, self.value, *(entry[0] for entry in lowest))

    def may_gain(self, lower: float) -> bool:
        return (
            lower < self.value and not self.value - lower <= self._gap * abs(self.value) < math.inf
        )

    def improves(self, value: float) -> bool:
        if is_better := value < self.value:
            self.value = value
            heapq.heapify(self._open)
        return is_better

    def take(self) -> tuple[float, Separable, Floats] | None:
        if not (self._open and self.may_gain(self._open[0][0])):
            return None
        lower, _, box, near = (
            self._open.pop() if self.value == math.inf else heapq.heappop(self._open)
        )
        return lower, box, near

    def add(self, lower: float, boxes: list[Separable], near: Floats) -> None:
        put = list.append if self.value == math.inf else heapq.heappush
        for box in boxes:
            put(self._open, (lower, next(self._order), box, near))

    def close(self, lower: float) -> None:
        self._closed = min(self._closed, lower)


class BranchAndBound(NonConvexSolver):
    """Best bound first, on the convex program without the whole numbers.

    Attributes
    ----------
    most_nodes
        Where a search with no time limit gives up. The answer is then "local", with its bound.
    """

    name = "branch_and_bound"
    description = "branch and bound on the convex relaxation"
    most_nodes = 5000

    @classmethod
    def decline(cls, program: Program) -> str | None:
        return not_only(program, Whole, "Integer")

    def bound(
        self, relaxed: Program, is_whole: Mask, near: Floats, tol: float, is_root: bool
    ) -> _Node:
        found = self.context.solve(relaxed, near)
        return _Node(found.lower, found.point.theta if found.value < math.inf else None)

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        is_whole, context, relaxed = program.is_whole, self.context, convex_part(program)
        assert is_whole is not None
        # A search among whole numbers that have no bounds would never find that out.
        if np.isinf(relaxed.penalty.lower[is_whole]).any() and _is_indivisible(relaxed, is_whole):
            raise self.infeasible()
        tree, costs = _Tree(relaxed.penalty, start.theta, tol), np.abs(linear_costs(relaxed))
        best, tried = None, set[bytes]()
        for count in range(self.most_nodes) if context.deadline == math.inf else itertools.count():
            if context.is_late() or (taken := tree.take()) is None:
                break
            lower, box, near = taken
            own, theta = self.bound(replace(relaxed, penalty=box), is_whole, near, tol, count == 0)
            if count == 0 and math.isinf(own) and not context.is_late():
                self._refuse(program, start, tol)
            lower = max(lower, own)
            if theta is None or not tree.may_gain(lower):
                tree.close(lower)
                continue
            rounded = box.project(np.where(is_whole, np.round(theta), theta)) + 0.0
            # Rounding is worth a try at an answer that is all but whole, and else now and then.
            is_due = np.abs(rounded - theta).max() < _NEARLY_WHOLE or count.bit_count() < 2
            if is_due and (key := rounded[is_whole].tobytes()) not in tried:
                tried.add(key)
                if (found := self._exact(program, rounded)) and tree.improves(
                    program.objective(found)
                ):
                    best = found
                    context.record(tree.value)
            if abs(tree.value - lower) <= _ROUNDING * (costs @ np.abs(rounded)):
                lower = tree.value
            is_point = bool((box.lower == box.upper).all())
            if tree.may_gain(lower) and (halves := _halves(box, is_whole, theta)):
                tree.add(lower, halves, theta)
            elif not (is_point and program.violation(rounded) > FEASIBLE):
                tree.close(lower)
            context.show_gap(tree.value, tree.floor)
        if tree.floor == math.inf:
            raise self.infeasible()
        if best is not None:
            yield Offer(program.loss, best.theta, best.duals, tree.floor)

    def _refuse(self, program: Program, start: Point, tol: float) -> None:
        """The relaxation can name the cause. Its ray counts only if there is a whole point."""
        try:
            self.context.solve(convex_part(program), start.theta, refuses=True)
        except UnboundedError:
            if self._has_point(program, start, tol):
                raise

    def _has_point(self, program: Program, start: Point, tol: float) -> bool:
        rules = program.constraints_alone()
        if rules.violation(rules.penalty.project(0 * start.theta)) <= FEASIBLE:
            return True
        with self.context.unrecorded():
            return any(self.run(rules, start, tol))

    def _exact(self, program: Program, theta: Floats) -> Offer | None:
        """These whole numbers, with the other unknowns that suit them best."""
        face, offers = Face.at(program, theta), [Offer(program.loss, theta)]
        if (face.program.penalty.lower < face.program.penalty.upper).any():
            point = self.context.solve(face.program, theta).point
            offers.insert(0, Offer(program.loss, point.theta, face.whole_duals(point.duals)))
        return next((each for each in offers if program.violation(each.theta) <= FEASIBLE), None)


def _is_indivisible(program: Program, is_whole: Mask) -> bool:
    """Whether an equality in whole numbers is one such as 6x + 9y = 20, which 3 does not divide."""
    for piece in filter(is_linear_constraint, program.pieces):
        rows, columns, values = entries_of(piece.design.compressed().tocsc())
        sides = piece.argument(np.zeros(len(is_whole)))
        is_exact = is_whole[columns] & (values % 1 == 0) & (np.abs(values) < 2.0**53)
        divisors = np.zeros(len(sides), np.int64)
        np.gcd.at(divisors, rows, np.where(is_exact, values, 1).astype(np.int64))
        is_equal = np.isinf(piece.function.low) & np.isinf(piece.function.high)
        if (is_equal & (sides % 1 == 0) & (sides % np.maximum(divisors, 1) != 0)).any():
            return True
    return False


def _halves(box: Separable, is_whole: Mask, theta: Floats) -> list[Separable]:
    """The box cut at the entry that is farthest from whole, with the nearer part last.

    Where all are whole, and so only tolerances let θ by, one is set apart from both its sides.
    """
    theta = box.project(theta)
    misses = np.where(is_whole & (box.lower < box.upper), np.abs(theta - np.round(theta)), -1)
    if misses[j := int(misses.argmax())] < 0:
        return []
    at = round(theta[j])
    spans = [(box.lower[j], at - 1), (at + 1, box.upper[j]), (at, at)]
    if misses[j]:
        spans = [(box.lower[j], math.floor(theta[j])), (math.ceil(theta[j]), box.upper[j])]
        spans = spans if at > theta[j] else spans[::-1]
    is_cut = np.arange(len(theta)) == j
    return [
        replace(
            box, lower=np.where(is_cut, low, box.lower), upper=np.where(is_cut, high, box.upper)
        )
        for low, high in spans
        if low <= high
    ]


class MixedLinear(BranchAndBound):
    """HiGHS searches each box, and the first mostly settles it.

    It lets a whole number be out by 1e-6, which times a large constant is no small amount. An
    answer that needs such room is found out when it is made exact, and its box is then cut.
    """

    name = "mixed_linear"
    description = "branch and cut by HiGHS, with its answer made exact"
    most_nodes = 1000

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if reason := super().decline(program):
            return reason
        for piece in (p for p in convex_part(program).pieces if not is_piecewise_linear(p)):
            return f"{piece.label} is not piecewise linear"
        is_bent = program.has_loss or program.penalty.has_l2
        return "the objective is not piecewise linear" if is_bent else None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        try:
            whole = at_root(program, self.context, tol)
        except UnboundedError:
            if self._has_point(program, start, tol):
                raise
            return
        yield from super().run(program, start, tol) if whole is None else [whole]

    def bound(
        self, relaxed: Program, is_whole: Mask, near: Floats, tol: float, is_root: bool
    ) -> _Node:
        form, size = StandardForm.of(relaxed), len(near)
        is_whole = np.pad(is_whole, (0, len(form.cost) - size))
        units = mixed_units(form, is_whole)
        form, deadline = form.in_units(units), self.context.deadline
        if deadline < math.inf:
            deadline -= _KEPT_TIME * (deadline - time.monotonic())

        show = self.context.show_gap
        options = {} if is_root else _STRICT
        found = Highs(form, is_whole, form.constant).search(deadline, within(tol), show, **options)
        if found.floor == math.inf:  # Presolve can lose a point to rounding.
            again = Highs(form, is_whole, form.constant).search(
                deadline,
                within(tol),
                show,
                presolve="off",
                mip_max_nodes=_SECOND_OPINION,
                **options,
            )
            found = found if again.x is None else again
        theta = None if found.x is None else (found.x * units.columns)[:size]
        return _Node(found.floor * units.objective, theta)
