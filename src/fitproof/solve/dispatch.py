"""The table of solvers, from the most specialised to the most general."""

from collections.abc import Iterator
from functools import lru_cache

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.nonconvex import Whole
from fitproof.program.nonconvex import is_convex, nonconvex_pieces
from fitproof.program.program import Program
from fitproof.solvers.descent.active_set import ActiveSet
from fitproof.solvers.descent.coordinates import CoordinateDescent, GramDescent
from fitproof.solvers.descent.dual import DualDescent
from fitproof.solvers.descent.groups.solver import BlockDescent
from fitproof.solvers.descent.weight_search import WeightSearch
from fitproof.solvers.interior.conic.solver import Conic
from fitproof.solvers.interior.piecewise.pivoting import Pivoting
from fitproof.solvers.interior.piecewise.solver import InteriorPoint
from fitproof.solvers.nonconvex.denoising import HardThreshold, Segmentation
from fitproof.solvers.nonconvex.integer import MixedInteger
from fitproof.solvers.nonconvex.mixed import BranchAndBound, MixedLinear
from fitproof.solvers.nonconvex.quasi_newton import QuasiNewton, StiefelDescent
from fitproof.solvers.nonconvex.rounding import Rounding
from fitproof.solvers.nonconvex.sequential import Sequential
from fitproof.solvers.nonconvex.slsqp import Slsqp
from fitproof.solvers.nonconvex.subsets import SubsetSearch
from fitproof.solvers.programs.entropic import Entropic
from fitproof.solvers.programs.solvers import Barrier, BarrierOnGram, Simplex
from fitproof.solvers.smooth.large_ridge import LargeRidge
from fitproof.solvers.smooth.least_squares import DirectLeastSquares
from fitproof.solvers.smooth.newton import Newton, SmoothSum
from fitproof.solvers.smooth.row_space import RowSpace
from fitproof.solvers.smooth.teaching import Bfgs, ConjugateGradients, LimitedBfgs, SteepestDescent
from fitproof.solvers.solver import Solver
from fitproof.solvers.spectral.entrywise import SingularValueThresholding
from fitproof.solvers.spectral.rank import LowRank
from fitproof.solvers.splitting.images import ImageDenoising, ImageRestoration
from fitproof.solvers.splitting.solver import PrimalDual
from fitproof.solvers.stochastic.solver import StochasticGradient
from fitproof.solvers.transformed.fused import Fused
from fitproof.solvers.transformed.generalised import GeneralisedLasso, TrendFilter
from fitproof.solvers.transformed.orthonormal import OrthonormalBasis
from fitproof.solvers.transformed.shape import ShapeFit

SOLVERS: tuple[type[Solver], ...] = (
    LargeRidge,
    RowSpace,
    DirectLeastSquares,
    Newton,
    SmoothSum,
    Pivoting,
    GramDescent,
    CoordinateDescent,
    BlockDescent,
    Fused,
    TrendFilter,
    ShapeFit,
    OrthonormalBasis,
    ImageDenoising,
    ImageRestoration,
    SingularValueThresholding,
    WeightSearch,
    DualDescent,
    GeneralisedLasso,
    Entropic,
    Simplex,
    Barrier,
    InteriorPoint,
    # The general fallbacks.
    Conic,
    PrimalDual,
    ActiveSet,
    # Non-convex programs.
    HardThreshold,
    Segmentation,
    SubsetSearch,
    MixedInteger,
    Rounding,
    MixedLinear,
    BranchAndBound,
    LowRank,
    StiefelDescent,
    QuasiNewton,
    Slsqp,
    Sequential,
    # Only when named.
    BarrierOnGram,
    StochasticGradient,
    SteepestDescent,
    ConjugateGradients,
    Bfgs,
    LimitedBfgs,
)


def refusal(solver: type[Solver], program: Program) -> str | None:
    """Why a solver does not take a program. A convex solver is never asked about any other."""
    if solver.takes_nonconvex or is_convex(program):
        return solver.decline(program)
    return f"{nonconvex_pieces(program)[0].label} is not convex"


def candidates(program: Program, name: str | None, is_path: bool = False) -> Iterator[type[Solver]]:
    """The solvers that take a program, in the order to try them; or the one that is named."""
    asked = _asked(SOLVERS, name)
    if not asked:
        known = ", ".join(solver.name for solver in SOLVERS)
        raise InputError(f"There is no solver {name!r}. The solvers are: {known}.")
    leaders = (solver for solver in asked if is_path and not name and solver.leads_path(program))
    if leader := next(leaders, None):
        yield leader
    reasons, waiting = {}, list[type[Solver]]()
    for solver in (each for each in asked if each is not leader):
        if (reason := refusal(solver, program)) is not None:
            reasons[solver] = reason
        elif solver.defers(program):
            waiting.append(solver)
        else:
            yield solver
            yield from waiting
            waiting.clear()
    yield from waiting
    if len(reasons) == len(asked):
        others = [p.label for p in nonconvex_pieces(program) if not isinstance(p.function, Whole)]
        if others and program.is_whole is not None and not name:
            raise InputError(
                say(
                    f"No solver takes whole numbers beside {others[0]}, which is not known to be "
                    "convex. Write it in convex terms, or drop the whole numbers and fix each "
                    "choice of them with Box.",
                    "没有求解器能处理同时含整数变量和非凸项的问题（如含整数变量的非凸二次规划）。",
                )
            )
        told = (each for each in asked if name or each.takes_nonconvex != is_convex(program))
        who = f"solver={name!r} does not take" if name else "No solver takes"
        listed = "; ".join(f"{solver.name}: {reasons[solver]}" for solver in told)
        raise InputError(
            say(
                f"{who} this problem ({listed}).",
                f"求解器 {name!r} 不能处理该问题。" if name else "没有求解器能处理这类问题。",
            )
        )


@lru_cache
def _asked(solvers: tuple[type[Solver], ...], name: str | None) -> list[type[Solver]]:
    return [each for each in solvers if (each.name == name if name else not each.must_be_named)]
