"""The table of solvers, from the most specialised to the most general."""

from fitproof.errors import InputError
from fitproof.solvers.active_set import ActiveSet
from fitproof.solvers.conic.solver import Conic
from fitproof.solvers.descent import CoordinateDescent, GramDescent
from fitproof.solvers.dual_descent import DualDescent
from fitproof.solvers.image_denoising import ImageDenoising
from fitproof.solvers.least_squares import Direct
from fitproof.solvers.merged import SmoothSum
from fitproof.solvers.newton import Newton
from fitproof.solvers.piecewise.solver import InteriorPoint
from fitproof.solvers.row_space import RowSpace
from fitproof.solvers.solver import Solver
from fitproof.solvers.splitting.solver import PrimalDual
from fitproof.solvers.transformed.fused import Fused
from fitproof.solvers.transformed.orthonormal import OrthonormalBasis
from fitproof.solvers.weight_search import WeightSearch
from fitproof.terms.program import Program

SOLVERS: tuple[type[Solver], ...] = (
    RowSpace,
    Direct,
    Newton,
    SmoothSum,
    GramDescent,
    CoordinateDescent,
    Fused,
    OrthonormalBasis,
    ImageDenoising,
    WeightSearch,
    DualDescent,
    InteriorPoint,
    Conic,
    PrimalDual,
    ActiveSet,
)


def candidates(program: Program, name: str | None) -> list[type[Solver]]:
    """The solvers that take a program, in the order to try them; or the one that is named."""
    named = [solver for solver in SOLVERS if name in (None, solver.name)]
    if not named:
        known = ", ".join(solver.name for solver in SOLVERS)
        raise InputError(f"There is no solver {name!r}. The solvers are: {known}.")
    takers = [solver for solver in named if solver.decline(program) is None]
    if not takers:
        reasons = "; ".join(f"{solver.name}: {solver.decline(program)}" for solver in named)
        who = "No solver takes" if name is None else f"solver={name!r} does not take"
        raise InputError(f"{who} this problem ({reasons}).")
    return takers
