"""What you need to add a penalty or a solver.

fitproof brings every problem to one normal form, a `Program`: a smooth loss f(Zθ + offset), a
`Separable` penalty, and any further `Piece`s, each weight·f(Aθ + offset).

**A penalty** subclasses `Penalty`. Its `piece(shape)` says which function it is, and of what: a
`Piece` of a function such as `Piecewise`, on a `Design` such as ``Design.of(Identity(size))``. Its
`formula` is the text for `Problem.explain`. Every general solver and the certificate then take it.
If it is only L1 and ridge weights and bounds, also give `separable`, for coordinate descent.

**A solver** subclasses `Solver`. Its `decline(program)` gives the reason not to take a program, or
None, and must account for every term: `not_separable` does that for a solver that takes no pieces.
Its `run(program, start, tol)` yields each `Point` as ``self.loss.at(theta)``, with a `Dual` for
each piece in `duals`. It never sets a status: the certificate judges its last point. It runs once
it is in the table of `fitproof.solve.dispatch`, above the more general solvers.

The manual's page on the architecture has an example of each.
"""

from fitproof.functions.kinked import Piecewise
from fitproof.operators.design import Design
from fitproof.operators.sparse import Identity
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.program.separable import Separable
from fitproof.solvers.solver import Solver, not_separable
from fitproof.terms.term import Penalty

__all__ = [
    "Design",
    "Dual",
    "Identity",
    "Penalty",
    "Piece",
    "Piecewise",
    "Point",
    "Program",
    "Separable",
    "Solver",
    "not_separable",
]
