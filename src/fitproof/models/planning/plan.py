"""The solution of a program from a file."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from fitproof.display.document import Block, Document
from fitproof.lazy import lazy
from fitproof.models.planning import presentation
from fitproof.models.planning.listing import Listing
from fitproof.models.planning.sensitivity import Sensitivity, sensitivity_of
from fitproof.models.results.result import Result
from fitproof.solve.solution import Solution
from fitproof.threads import own_threads

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Result, Solution):
    """A `Solution` that knows its file's names, and says how it depends on the file's numbers.

    The tables are worked out when they are first read. They have no prices for an integer program
    or an answer that is not proved, and ranges only for a linear one.
    """

    listing: Listing = field(kw_only=True)

    @lazy
    def _sensitivity(self) -> Sensitivity:
        with own_threads():
            return sensitivity_of(self.listing, self)

    @property
    def variables(self) -> pd.DataFrame:
        """Each variable's `value`, its `cost` in the objective, and its `reduced_cost`.

        The plan stays optimal while one cost moves between `cost_from` and `cost_to`.
        """
        return self._sensitivity.variables.copy()

    @property
    def constraints(self) -> pd.DataFrame:
        """Each constraint's `value`, `sense`, `rhs`, `slack`, `binding` and `shadow_price`.

        The prices hold while one right side moves between `rhs_from` and `rhs_to`. Of two sides,
        `rhs` is the nearer.
        """
        return self._sensitivity.constraints.copy()

    @property
    def degenerate(self) -> bool | None:
        """Whether more limits meet at the plan than it takes to fix it. None without ranges."""
        return self._sensitivity.is_degenerate if self._sensitivity.has_ranges else None

    @property
    def notes(self) -> list[str]:
        """How the file was read, and what to bear in mind in reading the tables."""
        return [*self.listing.notes, *presentation.cautions(self.listing, self, self._sensitivity)]

    def blocks(self) -> list[Block]:
        return presentation.summary(self.listing, self, self._sensitivity)

    def document(self) -> Document:
        return presentation.report(self.listing, self, self._sensitivity)

    def plot(self) -> "Figure":  # type: ignore[override]
        """Draw the largest values, and the largest shadow prices."""
        return presentation.chart(self._sensitivity)
