"""A program as its file lists it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.display.text import figure
from fitproof.lazy import lazy
from fitproof.program.standard_form import StandardForm

# In a constraint that is written out.
_MOST_TERMS = 30


@dataclass(frozen=True, eq=False)
class Listing:
    """The best ½ xᵀQx + cost·x + constant, with low ≤ A x ≤ high and lower ≤ x ≤ upper.

    A is sparse, by rows. Q is sparse, or None in a linear program. `goal` is the objective's
    name, which may be empty.
    """

    is_maximum: bool
    cost: Floats
    constant: float
    Q: Any
    A: Any
    low: Floats
    high: Floats
    lower: Floats
    upper: Floats
    is_whole: Mask
    columns: tuple[str, ...]
    rows: tuple[str, ...]
    goal: str = ""
    path: Path | None = None
    notes: tuple[str, ...] = ()

    @property
    def sign(self) -> float:
        """What turns the objective into one to minimise."""
        return -1.0 if self.is_maximum else 1.0

    @property
    def is_linear(self) -> bool:
        return self.Q is None and not self.is_whole.any()

    @lazy
    def form(self) -> StandardForm:
        """The linear part, to be minimised."""
        ends = self.low, self.high, self.lower, self.upper
        return StandardForm(None, self.sign * self.cost, 0.0, self.A.tocsc(), *ends, ())

    @property
    def is_unused(self) -> Mask:
        """The columns that have no coefficient anywhere."""
        sizes = np.abs(self.cost) + abs(self.A).sum(axis=0)
        return np.asarray(sizes + (0 if self.Q is None else abs(self.Q).sum(axis=0)) == 0)

    def objective_in_pieces(self) -> list[str]:
        terms = [(self.cost[j], self.columns[j]) for j in np.flatnonzero(self.cost)]
        if self.Q is not None:
            names, Q = self.columns, self.Q.tocoo()
            terms += [
                (value / 2, f"{names[i]}²") if i == j else (value, f"{names[i]}·{names[j]}")
                for i, j, value in zip(Q.row, Q.col, Q.data, strict=True)
                if i <= j and value
            ]
        return _sum([*terms, *[(self.constant, "")] * bool(self.constant)])

    def row_in_pieces(self, row: int) -> list[str]:
        own = slice(*self.A.indptr[row : row + 2])
        names = [self.columns[j] for j in self.A.indices[own]]
        terms = _sum(list(zip(self.A.data[own], names, strict=True)))
        return between(self.low[row], terms, self.high[row])


def between(low: float, pieces: list[str], high: float) -> list[str]:
    if low == high:
        return [*pieces, f"= {figure(low, 10)}"]
    if np.isfinite(low) and np.isinf(high):
        return [*pieces, f"≥ {figure(low, 10)}"]
    return [*[f"{figure(low, 10)} ≤"] * bool(np.isfinite(low)), *pieces, f"≤ {figure(high, 10)}"]


def _sum(terms: list[tuple[float, str]]) -> list[str]:
    pieces = []
    for value, name in terms[:_MOST_TERMS]:
        size = "" if name and abs(value) == 1 else figure(abs(value), 10)
        pieces.append(" ".join(filter(None, ["-" if value < 0 else "+", size, name])))
    first, *rest = pieces or ["0"]
    return [first.removeprefix("+ "), *rest, *["+ …"] * (len(terms) > _MOST_TERMS)]
