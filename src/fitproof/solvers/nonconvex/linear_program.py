"""A piecewise linear program over zeros and ones, as matrices scaled for HiGHS."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Mask
from fitproof.program.program import EXACT, Program
from fitproof.program.standard_form import StandardForm, Units, largest_entries
from fitproof.solvers.programs.highs import Highs, Incumbent
from fitproof.solvers.solver import Context

# HiGHS lets a row be out by 1e-6 whatever its size, so each row is given this size.
_ROW_SIZE = 1e3
# It lets a whole number be out by 1e-6 too, which times a digit of this base is far below one.
_BASE = 1024.0
# This share of a row's largest entry is well clear of both.
_RESOLUTION = 1e-5


@dataclass(frozen=True, eq=False)
class LinearProgram(StandardForm):
    """A standard form whose first unknowns are θ/units, with those that are whole marked."""

    is_whole: Floats
    units: Floats

    @classmethod
    def scaled(cls, program: Program, skip: int) -> "LinearProgram":
        h, size = program.penalty, program.loss.size
        units = np.ones(size)
        losses = (piece for piece in program.pieces if piece.design.intercept)
        units[:skip] = (
            max((np.median(p.reach(units * (h.upper == 1))) for p in losses), default=0) or 1
        )
        # On zeros and ones, a square is a sum.
        form = StandardForm.of(replace(program, penalty=h.weighted(h.l1 + h.l2 / 2, 0 * h.l2)))
        extra, ends = len(form.cost) - size, np.abs([form.low, form.high])
        columns = np.pad(units, (0, extra), constant_values=1)
        largest = largest_entries(form.in_units(Units(np.ones(len(form.low)), columns, 1.0)).A)
        largest = np.maximum(largest, np.where(np.isfinite(ends), ends, 0).max(axis=0))
        rows = np.where(largest > 0, largest, 1.0) / _ROW_SIZE
        columns[size:] /= _ROW_SIZE
        are_held = [
            p.is_constraint and p.limit is None and not p.design.intercept for p in program.pieces
        ]
        is_held = np.repeat(np.array(are_held, bool), np.diff([0, *form.ends]))
        # Small whole numbers leave its tolerances no room, and it cuts better for seeing them.
        rows[is_held & form.whole_rows()] = 1
        form = _loosened(form.in_units(Units(rows, columns, 1.0)), is_held, largest)
        is_whole = np.pad(1.0 * (np.arange(size) >= skip), (0, extra))
        return cls(
            **{each.name: getattr(form, each.name) for each in fields(form)},
            is_whole=is_whole,
            units=units,
        )

    def without(self, chosen: Floats, skip: int) -> "LinearProgram":
        """With one point of zeros and ones cut off."""
        row = np.zeros((1, len(self.cost)))
        row[0, skip : skip + len(chosen)] = 2 * chosen - 1
        return self._with_rows(row, np.array([chosen.sum() - 1]))

    def with_exact_row(self, row: Floats, side: float) -> "LinearProgram":
        """With row·θ ≤ side added digit by digit, which leaves HiGHS's tolerances no room.

        As in long addition, each place passes a whole number on to the next.
        """
        numbers, total = np.append(row, side), np.abs(row).sum() + abs(side)
        if (numbers != np.round(numbers)).any() or total > 2.0**53:
            numbers = np.round(np.ldexp(numbers, 52 - math.frexp(total)[1]))
            numbers[-1] += 2 * EXACT * abs(numbers[-1]) // 1 + np.count_nonzero(row)
        digits = []
        while np.abs(numbers).max() > _BASE:
            numbers, rest = np.divmod(numbers, _BASE)
            digits.append(rest)
        places, carries = np.array([*digits, numbers]), len(digits)
        passed = np.eye(carries + 1, carries, -1) - _BASE * np.eye(carries + 1, carries)
        between = np.zeros((carries + 1, len(self.cost) - len(row)))
        wider = replace(
            self,
            cost=np.pad(self.cost, (0, carries)),
            A=sparse.hstack([self.A, sparse.csr_array((self.A.shape[0], carries))]),
            lower=np.pad(self.lower, (0, carries)),
            upper=np.pad(self.upper, (0, carries), constant_values=len(row) + 1),
            is_whole=np.pad(self.is_whole, (0, carries), constant_values=1),
        )
        return wider._with_rows(np.hstack([places[:, :-1], between, passed]), places[:, -1])

    def _with_rows(self, rows: Floats, sides: Floats) -> "LinearProgram":
        low, high = np.append(self.low, sides - np.inf), np.append(self.high, sides)
        return replace(self, A=sparse.vstack([self.A, sparse.csr_array(rows)]), low=low, high=high)

    def solve(self, scale: float, gap: float, context: Context, presolve: bool) -> Incumbent:
        """Search to a relative `gap`, with the costs times `scale`."""
        form = replace(self, cost=scale * self.cost, A=sparse.csc_array(self.A))

        def stated(*values: float) -> list[float]:
            return [value / scale + self.constant for value in values]

        found = Highs(form, self.is_whole > 0).search(
            context.deadline,
            gap,
            lambda *values: context.show_gap(*stated(*values)),
            presolve="on" if presolve else "off",
        )
        value, floor = stated(found.value, found.floor)
        return found._replace(value=value, floor=floor)


def _loosened(form: StandardForm, is_held: Mask, largest: Floats) -> StandardForm:
    """With room to spare in those constraints that have more digits than HiGHS tells apart.

    It could lose a point of such a row. One that it lets by is found, and the row made exact.
    """
    faint = form.A.copy()
    faint.data *= (np.abs(faint.data) < _RESOLUTION * _ROW_SIZE) & is_held[faint.indices]
    lost = abs(faint).sum(axis=1)
    room = lost + _RESOLUTION * _ROW_SIZE * ((lost > 0) | (is_held & (largest * _RESOLUTION > 1)))
    return replace(form, A=form.A - faint, low=form.low - room, high=form.high + room)
