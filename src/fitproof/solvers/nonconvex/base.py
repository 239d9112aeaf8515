"""What the solvers of non-convex programs share."""

from fitproof.arrays import Floats
from fitproof.errors import InfeasibleError
from fitproof.program.nonconvex import Offer, nonconvex_pieces
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.relaxations import Face, has_faces
from fitproof.solvers.solver import Solver


class NonConvexSolver(Solver):
    """A solver that keeps its own history and watches the clock itself."""

    takes_nonconvex = True
    keeps_history = True
    runs = 1

    def with_duals(self, program: Program, theta: Floats) -> Point:
        if not has_faces(program):
            return self.loss.at(theta)
        face = Face.at(program, theta)
        duals = self.context.solve(face.program, theta).point.duals
        return Offer(self.loss, theta, face.whole_duals(duals))

    def infeasible(self) -> InfeasibleError:
        first, *others = self.context.constraints
        company = f" together with {' and '.join(others)}" if others else ""
        return InfeasibleError(f"No point meets {first}{company}.")


def not_only(program: Program, kind: type, name: str) -> str | None:
    """The reason for a solver of one kind of non-convex term to decline."""
    if not nonconvex_pieces(program, kind):
        return f"there is no {name}"
    others = [piece for piece in nonconvex_pieces(program) if not isinstance(piece.function, kind)]
    return f"it does not handle {others[0].label}" if others else None
