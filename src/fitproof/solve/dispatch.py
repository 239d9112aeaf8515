"""The table of solvers, from the most specialised to the most general."""

from fitproof.errors import InputError
from fitproof.solvers.active_set import ActiveSet
from fitproof.solvers.descent import CoordinateDescent, GramDescent
from fitproof.solvers.least_squares import Direct
from fitproof.solvers.newton import Newton
from fitproof.solvers.row_space import RowSpace
from fitproof.solvers.solver import Solver
from fitproof.terms.separable import Separable
from fitproof.terms.smooth import SmoothLoss

SOLVERS: tuple[type[Solver], ...] = (
    RowSpace,
    Direct,
    Newton,
    GramDescent,
    CoordinateDescent,
    ActiveSet,
)


def candidates(loss: SmoothLoss, penalty: Separable, name: str | None) -> list[type[Solver]]:
    """The solvers that take a problem, in the order to try them; or the one that is named."""
    if name is None:
        return [solver for solver in SOLVERS if solver.decline(loss, penalty) is None]
    for solver in SOLVERS:
        if solver.name == name:
            reason = solver.decline(loss, penalty)
            if reason is not None:
                raise InputError(f"solver={name!r} does not take this problem: {reason}.")
            return [solver]
    known = ", ".join(solver.name for solver in SOLVERS)
    raise InputError(f"There is no solver {name!r}. The solvers are: {known}.")
