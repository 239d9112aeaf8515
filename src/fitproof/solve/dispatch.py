"""The table of solvers, from the most specialised to the most general."""

from fitproof.certificate.judge import judge
from fitproof.errors import InputError
from fitproof.solvers.active_set import ActiveSet
from fitproof.solvers.conic.solver import Conic
from fitproof.solvers.descent import CoordinateDescent, GramDescent
from fitproof.solvers.dual_descent import DualDescent
from fitproof.solvers.groups.solver import BlockDescent
from fitproof.solvers.image_denoising import ImageDenoising
from fitproof.solvers.least_squares import Direct
from fitproof.solvers.merged import SmoothSum
from fitproof.solvers.newton import Newton
from fitproof.solvers.nonconvex.direct import HardThreshold, Segmentation
from fitproof.solvers.nonconvex.integer import MixedInteger
from fitproof.solvers.nonconvex.quasi_newton import QuasiNewton, StiefelDescent
from fitproof.solvers.nonconvex.rounding import Rounding
from fitproof.solvers.nonconvex.sequential import Sequential
from fitproof.solvers.nonconvex.subsets import SubsetSearch
from fitproof.solvers.piecewise.solver import InteriorPoint
from fitproof.solvers.row_space import RowSpace
from fitproof.solvers.solver import Solver
from fitproof.solvers.splitting.solver import PrimalDual
from fitproof.solvers.teaching import Bfgs, ConjugateGradients, LimitedBfgs, SteepestDescent
from fitproof.solvers.transformed.fused import Fused
from fitproof.solvers.transformed.generalised import GeneralisedLasso, TrendFilter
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
    BlockDescent,
    Fused,
    TrendFilter,
    OrthonormalBasis,
    ImageDenoising,
    WeightSearch,
    DualDescent,
    GeneralisedLasso,
    InteriorPoint,
    Conic,
    PrimalDual.judged_by(judge),
    ActiveSet,
    HardThreshold,
    Segmentation,
    SubsetSearch,
    MixedInteger,
    Rounding,
    StiefelDescent,
    QuasiNewton,
    Sequential,
    SteepestDescent,
    ConjugateGradients,
    Bfgs,
    LimitedBfgs,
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
