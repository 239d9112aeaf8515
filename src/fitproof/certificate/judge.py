"""Judge points of any program."""

from collections.abc import Sequence
from dataclasses import replace

from fitproof.certificate.duality import Bound, bound_all
from fitproof.operators.sparse import Identity
from fitproof.terms.joined import Give, join
from fitproof.terms.program import Program
from fitproof.terms.smooth import Point


def judge(
    programs: Sequence[Program], points: Sequence[Point], tol: float, no_escape: bool = False
) -> list[Bound]:
    """Bound each point under its own program. The programs share their loss.

    `no_escape` says that a search found no direction along which the objective falls for ever.
    """
    if not any(program.pieces for program in programs):
        return bound_all(list(points), [program.penalty for program in programs], tol, no_escape)
    points[0].loss.fill_gradients(points)
    return [_judge(*pair, tol, no_escape) for pair in zip(programs, points, strict=True)]


def _judge(program: Program, point: Point, tol: float, no_escape: bool) -> Bound:
    if not program.pieces:
        return bound_all([point], [program.penalty], tol, no_escape)[0]
    bounds = []
    for give in _gives(program):
        bounds += bound_all([join(program, point, give)], [program.penalty], tol, no_escape)
        if bounds[-1].gap <= tol:
            break
    best = min(bounds, key=lambda bound: (bound.gap, bound.excess))
    return replace(best, violation=program.violation(point.theta))


def _gives(program: Program) -> tuple[Give, ...]:
    """How the offered duals may be corrected, the likeliest way first."""
    design = program.loss.design
    if not all(piece.function.is_bounded for piece in program.pieces):
        return ("inside", "room", "rigid")  # A linear cost's dual cannot shrink.
    if isinstance(design.matrix, Identity):  # The loss's own dual can take up any residual.
        return ("rigid", "room") if design.is_factorable else ("rigid",)
    return ("room", "even", "rigid") if design.is_factorable else ("even", "room")
