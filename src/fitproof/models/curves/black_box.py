"""A Python function that cannot be written as an expression. Its derivatives are differences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.curves.draws import Draft
from fitproof.models.curves.model import CurveOnRows


@dataclass(frozen=True, eq=False)
class BlackBox(CurveOnRows):
    """`call` takes the columns and then the parameters.

    It always gets every row, because a row's value may depend on the others, as in a differential
    equation. `chosen` are the rows that count.
    """

    call: Callable[[Sequence[Any]], Any]
    columns: list[Floats]
    chosen: Indices
    size: int
    keeps_near_start: bool = False

    precision = 1e-7
    effort = 0.5

    def _at(self, point: Floats) -> Floats:
        count = len(self.columns[0])
        try:
            with np.errstate(all="ignore"):
                found = np.asarray(self.call([*(each.copy() for each in self.columns), *point]))
        except (ArithmeticError, ValueError):  # Such as math.exp(1000) and math.log(-1).
            return np.full(len(self.chosen), np.nan)
        except TypeError as error:
            raise InputError(
                say(
                    f"The function must take whole columns, as NumPy's functions do: {error}.",
                    f"函数必须像 NumPy 的函数那样接受整列数据（{error}）。",
                )
            ) from error
        if found.shape not in ((), (count,)) or found.dtype.kind not in "biuf":
            raise InputError(
                say(
                    f"The function must give a real number for each of the {count} rows, but it "
                    f"gave {found.dtype} values of shape {found.shape}.",
                    f"函数必须为 {count} 行各返回一个实数，但返回的是形状为 {found.shape} 的 "
                    f"{found.dtype} 值。",
                )
            )
        return (found.astype(np.float64) if found.ndim else np.full(count, float(found)))[
            self.chosen
        ]

    def slopes(self, points: Floats, wanted: Sequence[int]) -> tuple[Floats, Floats]:
        values = np.empty((len(points), len(self.chosen)))
        slopes = np.empty((len(points), len(wanted), len(self.chosen)))
        with np.errstate(all="ignore"):
            for k, point in enumerate(points):
                values[k] = self._at(point)
                for place, j in enumerate(wanted):
                    slopes[k, place] = self._difference(point, j, values[k])
        return values, slopes

    def _difference(self, point: Floats, j: int, value: Floats) -> Floats:
        """A central difference whose step moves the curve by far less than its own range."""
        size, span = np.abs(value).max(initial=0), np.ptp(value) if len(value) else 0
        # About the cube root of the rounding, which suits a central difference.
        step = 1e-5 * abs(point[j]) or 1e-8
        for _ in range(6):
            up, down = point.copy(), point.copy()
            up[j], down[j] = point[j] + step, point[j] - step
            above, below = self._at(up), self._at(down)
            if not np.isfinite(below).all() and np.isfinite(above).all():
                below, down = value, point
            change = np.abs(above - below).max(initial=0)
            bend = np.abs(above + below - 2 * value).max(initial=0)
            if (
                not bend <= 1e-3 * change
                and not change <= 1e-4 * span
                and step > 1e3 * EPS * abs(point[j])
            ):
                step /= 30
            elif change < 1e-8 * size and bend < 1e-12 * size:
                step *= 300
            else:
                break
        return np.asarray((above - below) / (up[j] - down[j]))

    def rows(self, rows: Indices) -> "BlackBox":
        return replace(self, chosen=self.chosen[rows])

    def linear(self, free: Sequence[int]) -> list[int]:
        chosen: list[int] = []
        reach, wobble = np.abs(self.columns[0]).max() or 1.0, np.linspace(0.7, 1.3, self.size)
        points = [
            wobble * size for size in (1.0, 1 / reach, reach / 2) if not self.keeps_near_start
        ]
        for j in free:
            verdicts = {self._is_affine(point, [*chosen, j]) for point in points}
            chosen += [j] * (True in verdicts and False not in verdicts)
        return chosen

    def _is_affine(self, point: Floats, chosen: list[int]) -> bool | None:
        """None where the function is undefined, or does not feel the last parameter."""
        points = np.tile(point, (4, 1))
        points[0, chosen], points[2, chosen[-1]] = 0, 0
        points[3, chosen] = 5 * points[2, chosen] - 300 * points[1, chosen]
        none, whole, part, mixed = self.values(points)
        if not np.isfinite(whole).all() or np.array_equal(whole, part):
            return None
        expected = none + 5 * (part - none) - 300 * (whole - none)
        return bool(np.abs(mixed - expected).max() <= 1e-10 * np.abs(mixed).max() < np.inf)

    def draw(self, draft: Draft) -> Floats:
        """Each parameter as a pure number, a height, a place, a width, a rate or a slope."""
        count = len(draft.points)
        for j in np.flatnonzero(np.isnan(draft.points[0])):
            column = self.columns[draft.rng.integers(len(self.columns))][self.chosen]
            span, height = np.ptp(column) or 1.0, draft.height
            place = draft.at_some_row(
                np.broadcast_to(column[draft.probes], (count, len(draft.probes)))
            )
            sizes = (1.0, height, span / 3, 3 / span, height / span)
            kinds = np.array([place, *(draft.near(size) for size in sizes)])
            draft.assign(
                int(j), kinds[draft.rng.integers(len(kinds), size=count), np.arange(count)]
            )
        return draft.points
