"""The programs of a path, each made only when it is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import overload

from fitproof.arrays import Floats
from fitproof.program.program import Program
from fitproof.program.separable import Separable


@dataclass(frozen=True, eq=False)
class Ray(Sequence[Program]):
    """base + strength·direction, for each of some falling strengths."""

    base: Program
    direction: Program
    strengths: Floats

    def __len__(self) -> int:
        return len(self.strengths)

    @overload
    def __getitem__(self, at: int) -> Program: ...

    @overload
    def __getitem__(self, at: slice) -> "Ray": ...

    def __getitem__(self, at: int | slice) -> "Program | Ray":
        if isinstance(at, slice):
            return Ray(self.base, self.direction, self.strengths[at])
        return self.base.plus(self.direction, self.strengths[at])

    @property
    def is_separable(self) -> bool:
        return not (self.base.pieces or self.direction.pieces)

    @property
    def penalties(self) -> Separable:
        """The separable penalties, as the rows of one."""
        return self.base.penalty.along(self.direction.penalty, self.strengths)
