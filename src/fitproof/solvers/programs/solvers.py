"""The solvers of linear and quadratic programs."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from fitproof.arrays import Floats
from fitproof.program.least_squares import is_square
from fitproof.program.point import Point
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import holds_no_data, is_linear, is_linear_constraint, square_of
from fitproof.program.standard_form import StandardForm, Units, is_piecewise_linear
from fitproof.solvers.interior.piecewise.solver import InteriorPoint
from fitproof.solvers.programs.active_set import Answer, Doubt, Ends, on_sides, settled
from fitproof.solvers.programs.augmented_lagrangian import rounds
from fitproof.solvers.programs.barrier import (
    by_clarabel,
    by_piqp,
    fills_in,
    is_brief,
    is_dense,
    may_run_away,
)
from fitproof.solvers.programs.highs import Highs
from fitproof.solvers.solver import Clue, Context, Solver

# From no answer, the active-set method settles in about ten steps or not at all.
_COLD_STEPS = 25
_FULL_ROW, _MANY_ENTRIES = 8, 4000
# With so many rows to a column, HiGHS takes this many operations of a dense factor for each entry.
_TALL, _PER_ENTRY = 5, 1e4
# A point that breaks its constraints by this share is no help to the next solver.
_ASTRAY = 1e-3
# Duals that miss the tolerance by less than this factor are worth a repair.
_NEAR = 1e4
# A point that breaks a row by so much, in balanced units, does not show what binds.
_ROUGH, _FEW_GUESSES = 1e-7, 2
_WIDEST_GRAM = 3000
# The least that HiGHS takes.
_TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


class _ProgramSolver(Solver):
    """It offers one answer after another, each dearer than the last, until one is proved."""

    runs, is_silent_if_hopeless = 1, True

    @classmethod
    def decline(cls, program: Program) -> str | None:
        losses = [piece for piece in program.pieces if not piece.is_on_coefficients]
        if program.has_loss or (losses and not _are_charges(program, losses)):
            return "there is a loss"
        for piece in program.pieces:
            if not (is_piecewise_linear(piece) or square_of(piece) is not None):
                return f"{piece.label} is neither piecewise linear nor Quadratic"
        return None if program.pieces else "there is no cost or constraint on rows"

    @abstractmethod
    def answers(self, form: StandardForm, doubt: Doubt) -> Iterator[Answer]:
        """Points with their rows' duals."""

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        form, best, least = StandardForm.of(program), None, (np.inf, np.inf)
        for v, y in self.answers(form, doubt_of(program, form, self.context)):
            point = self.loss.at(program.penalty.project(v[: self.loss.size]))
            point.duals = form.duals(program, y)
            if (shortfall := self._shortfall(program, point, tol)) <= 1:
                yield point
                return
            if (rank := (shortfall, program.violation(point.theta))) <= least:
                best, least = point, rank
            if self.context.is_late():
                break
        if best is not None and (least[1] < _ASTRAY or self.context.is_late()):
            yield best

    def _shortfall(self, program: Program, point: Point, tol: float) -> float:
        return self.context.offered_shortfall(program, point, tol)

    def _polished(self, form: StandardForm, v: Floats, y: Floats) -> Iterator[Answer]:
        """On the sides that seem to bind; and if it is quadratic, on better and better ones."""
        units = Units.balancing(form, v)
        balanced, start = form.in_units(units), units.into(v, y)
        guess = start, Ends(balanced, *start).guess()
        better = () if form.Q is None else rounds(balanced, *start, self.context.is_late)
        for near, sides in chain([guess], better):
            if found := on_sides(balanced, *near, sides):
                yield units.out_of(*found)


def doubt_of(program: Program, form: StandardForm, context: Context) -> Doubt:
    def doubt(v: Floats | None, y: Floats | None) -> None:
        duals = None if y is None else form.duals(program, y)
        context.refuse_if_shown(program, Clue(duals, None if v is None else v[: program.loss.size]))

    return doubt


def _in_units(doubt: Doubt, units: Units) -> Doubt:
    return lambda v, y: doubt(
        None if v is None else v * units.columns, None if y is None else y / units.rows
    )


def _is_rough(form: StandardForm, answer: Answer) -> bool:
    ends = Ends(form, *answer)
    return bool(np.maximum(ends.low - ends.values, ends.values - ends.high).max() > _ROUGH)


def _are_charges(program: Program, losses: list[Piece]) -> bool:
    """Whether they only charge a plan for its changes, and our interior point cannot take it."""
    return (
        any(map(is_linear_constraint, program.pieces))
        and InteriorPoint.decline(program) is not None
        and all(map(holds_no_data, losses))
    )


def _is_quadratic(program: Program) -> bool:
    return program.penalty.has_l2 or any(piece.is_smooth for piece in program.pieces)


class Simplex(_ProgramSolver):
    name = "highs"
    description = "the simplex method of HiGHS"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        return super().decline(program) or ("it is quadratic" if _is_quadratic(program) else None)

    @classmethod
    def defers(cls, program: Program) -> bool:
        """Our own interior point is 2 to 8 times as quick on many full rows, or few columns."""
        matrices = [piece.design.matrix for piece in program.pieces if not is_linear(piece)]
        rows, stored = (
            sum(each.shape[0] for each in matrices),
            sum(each.stored for each in matrices),
        )
        size = program.loss.size
        is_full = rows >= size and stored >= _FULL_ROW * rows
        is_narrow = rows >= _TALL * size and size**3 <= _PER_ENTRY * stored
        is_tall = stored >= _MANY_ENTRIES and (is_full or is_narrow)
        return is_tall and InteriorPoint.decline(program) is None

    def answers(self, form: StandardForm, doubt: Doubt) -> Iterator[Answer]:
        highs = Highs(form)
        for options in ({}, _TIGHT):  # The second run starts from the first one's basis.
            if (found := highs.vertex(self.context.deadline, **options)) is None:
                if not options and highs.is_hopeless:
                    doubt(*highs.rays())
                    if Units.balancing(form).are_usual:
                        return
                break
            yield found
            yield from self._polished(form, *found)
        # HiGHS's tolerances are absolute, and so mean little in very large or small units.
        units = Units.balancing(form)
        highs = Highs(form.in_units(units))
        if found := highs.vertex(self.context.deadline, **_TIGHT):
            yield (found := units.out_of(*found))
            yield from self._polished(form, *found)
        elif highs.is_hopeless:
            _in_units(doubt, units)(*highs.rays())


class Barrier(_ProgramSolver):
    name = "quadratic"
    description = "an interior-point method, then an exact solve on the active set"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        return super().decline(program) or (None if _is_quadratic(program) else "it is linear")

    def answers(self, form: StandardForm, doubt: Doubt) -> Iterator[Answer]:
        has_bounds = np.isfinite([form.lower, form.upper]).any()
        has_sides = has_bounds or (form.low < form.high).any()
        has_few_rows = is_dense(form) and len(form.low) <= len(form.cost) // 4
        is_quick, units = is_brief(form), Units.balancing(form)
        # The libraries' tolerances are partly absolute, so they mostly do best in these units.
        balanced = form.in_units(units)
        # Each step of an interior point factors all rows, and each of the active set's only a part.
        is_bowl = 0.25 <= len(form.low) / len(form.cost) <= 2 and (form.Q.diagonal() > 0).all()
        is_sparing = is_bowl and (form.low < form.high).all() and fills_in(form)
        if is_quick and may_run_away(form) and fills_in(form):
            is_quick = False  # PIQP takes a hundred steps to see that a program is unbounded.
        if has_few_rows or is_sparing or (not has_sides and is_quick):
            # Equalities alone take one step. With few rows, the steps soon factor only a part of Q.
            start = np.clip(0, balanced.lower, balanced.upper), np.zeros(len(form.low))
            if found := settled(balanced, *start, _COLD_STEPS, must_gain=bool(is_sparing)):
                yield units.out_of(*found)
                # A step from far away leaves that much rounding, which one more takes out.
                yield from islice(self._polished(form, *units.out_of(*found)), 1)
        if is_quick and (found := by_piqp(balanced, _in_units(doubt, units))):
            # PIQP stalls where no point is strictly inside, and Clarabel is quicker than a repair.
            if _is_rough(balanced, found) and (
                closer := by_clarabel(balanced, self.context.deadline, _in_units(doubt, units))
            ):
                yield from islice(self._polished(form, *units.out_of(*closer)), _FEW_GUESSES)
            yield from self._polished(form, *units.out_of(*found))
        if is_quick and not units.are_usual and (found := by_piqp(form, doubt)):
            yield from self._polished(form, *found)
        if found := by_clarabel(form, self.context.deadline, doubt):
            if self.context.is_late():
                yield found
            yield from self._polished(form, *found)
            units = Units.balancing(form, found[0])
        elif units.are_usual:
            return
        if found := by_clarabel(
            form.in_units(units), self.context.deadline, _in_units(doubt, units)
        ):
            yield from self._polished(form, *units.out_of(*found))


class BarrierOnGram(Barrier):
    """A fit by squares under linear constraints, as a quadratic program in its Gram matrix.

    That squares the condition, so the judge goes by the data, and the cone solver should follow.
    """

    name = "quadratic_fit"
    description = "an interior-point method on the Gram matrix, then an exact active set"
    must_be_named = True

    @classmethod
    def decline(cls, program: Program) -> str | None:
        for piece in program.with_loss:
            is_squared = is_square(piece.function) and piece.limit is None
            if not (is_piecewise_linear(piece) or (is_squared and piece.design.matrix.is_explicit)):
                return f"{piece.label} is neither piecewise linear nor a sum of squares"
            if is_squared and program.loss.size > _WIDEST_GRAM and not holds_no_data(piece):
                return "too many columns"
        return None if program.has_loss or _is_quadratic(program) else "it is linear"

    def _shortfall(self, program: Program, point: Point, tol: float) -> float:
        offered = super()._shortfall(program, point, tol)
        if offered <= 1 or program.violation(point.theta) > _ASTRAY:
            return offered
        is_held = any(piece.is_constraint for piece in program.pieces)
        if is_held and offered > _NEAR and all(map(holds_no_data, program.with_loss)):
            return offered  # The next guess costs less than a repair.
        return self.context.shortfall(program, point, tol)
