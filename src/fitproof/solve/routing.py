"""Which solvers of the table are open to a program."""

from fitproof.errors import InputError
from fitproof.solve.dispatch import SOLVERS, candidates
from fitproof.solvers.solver import Solver
from fitproof.terms.nonconvex import is_convex, pieces_of
from fitproof.terms.program import Program


def refusal(solver: type[Solver], program: Program) -> str | None:
    """Why a solver does not take a program. A convex solver is never asked about any other."""
    if solver.takes_nonconvex or is_convex(program):
        return solver.decline(program)
    return f"{pieces_of(program)[0].label} is not convex"


def solvers_for(program: Program, name: str | None) -> list[type[Solver]]:
    """The solvers to try in turn; or the one that is named."""
    named = [solver for solver in SOLVERS if solver.name == name]
    if named and (why := refusal(named[0], program)):
        raise InputError(f"solver={name!r} does not take this problem ({name}: {why}).")
    if name is not None:
        return named or candidates(program, name)
    unasked = [solver for solver in SOLVERS if not solver.must_be_named]
    reasons = {solver: refusal(solver, program) for solver in unasked}
    if takers := [solver for solver, why in reasons.items() if why is None]:
        return takers
    told = (s for s in unasked if s.takes_nonconvex != is_convex(program))
    listed = "; ".join(f"{solver.name}: {reasons[solver]}" for solver in told)
    raise InputError(f"No solver takes this problem ({listed}).")
