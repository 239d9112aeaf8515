"""Robust PCA and matrix completion as problems of the engine."""

from collections.abc import Iterator

from fitproof.program.entrywise import EntrywiseProgram
from fitproof.program.point import Dual, Point
from fitproof.program.program import Program
from fitproof.solvers.solver import Solver
from fitproof.solvers.spectral.thresholding import PrimalDualPair, Thresholding


class SingularValueThresholding(Solver):
    name = "singular_values"
    description = "splitting that thresholds singular values in one pass over the matrix"
    takes_many_steps = True
    runs = 1
    _latest: PrimalDualPair | None = None

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if EntrywiseProgram.of(program) is None:
            return "it is for Nuclear with one even loss, or one equality, on single entries"
        return None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        parts = EntrywiseProgram.of(program)
        assert parts is not None

        def point_of(candidate: PrimalDualPair) -> Point:
            point, u = self.loss.at(candidate.W.flatten()), candidate.U.flatten()
            point.duals = [
                Dual(-u if k == parts.nuclear else u[parts.entries])
                for k in range(len(program.pieces))
            ]
            return point

        def gap_of(candidate: PrimalDualPair) -> float:
            return self.context.shortfall(program, point_of(candidate), 1.0)

        method = Thresholding(parts.form, self._latest)
        for _ in method.solve(gap_of, tol, max(tol, self.context.settle)):
            if self.context.is_late():
                break
        self._latest = method.candidate()
        yield point_of(self._latest)
