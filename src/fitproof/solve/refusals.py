"""Prove that a problem has no answer, and say why in the user's terms."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.certificate.bound import Bound
from fitproof.certificate.cancelling import Sums
from fitproof.certificate.hopeless import Farkas, Way, endless_way, far_out, is_checkable
from fitproof.display.language import joined, say
from fitproof.display.phrases import few, spaced
from fitproof.errors import FitproofError, InfeasibleError, UnboundedError
from fitproof.functions.entropy import NegativeEntropy
from fitproof.functions.kinked import Piecewise
from fitproof.functions.norm_cones import NormCones
from fitproof.functions.spectral import SemidefiniteCone
from fitproof.program.balance import Balance
from fitproof.program.budget import Budget
from fitproof.program.dust import DUST, LARGEST_SIZE, bounded_sizes
from fitproof.program.point import Point
from fitproof.program.program import FEASIBLE, NoLoss, Piece, Program
from fitproof.program.separable import Separable
from fitproof.program.smooth_part import with_parts
from fitproof.solve.conflicts import Conflict, conflict
from fitproof.solve.normal_form import NormalForm
from fitproof.solve.separation import MOST_NAMED, listed_columns
from fitproof.terms.constraints import Box, LinearConstraint
from fitproof.terms.discrete import Integer
from fitproof.terms.piecewise_losses import Hinge
from fitproof.terms.term import Limit


class Solve(Protocol):
    """Solves a program that always has an answer; if `once`, with only the first solver."""

    def __call__(self, program: Program, once: bool = False) -> tuple[Point, Bound]: ...


class ProvedInfeasible(InfeasibleError):
    """A verdict on this program, which is yet to be put in the user's terms."""

    def __init__(self, program: Program, proof: Farkas) -> None:
        super().__init__(say("No point meets the constraints.", "没有任何点能满足全部约束。"))
        self.program, self.proof = program, proof


class ProvedUnbounded(UnboundedError):
    """The same, by a feasible θ and a way on from it."""

    def __init__(self, program: Program, theta: Floats, proof: Way) -> None:
        super().__init__(say("The objective improves for ever.", "目标函数可以无限改进。"))
        self.program, self.theta, self.proof = program, theta, proof


def in_own_units(
    verdict: ProvedInfeasible | ProvedUnbounded, program: Program, balance: Balance
) -> FitproofError:
    """A verdict on a program's balanced form, as one on the program itself."""
    if isinstance(verdict, ProvedUnbounded):
        way = verdict.proof._replace(direction=verdict.proof.direction * balance.columns)
        return ProvedUnbounded(program, verdict.theta * balance.columns, way)
    proof, pieces = verdict.proof, zip(program.pieces, balance.program.pieces, strict=True)
    weights = {
        piece: proof.weights[balanced] / rows
        for (piece, balanced), rows in zip(pieces, balance.rows, strict=True)
        if balanced in proof.weights
    }
    return ProvedInfeasible(program, Farkas(weights, proof.pull / balance.columns, proof.sums))


def refuse_if_hopeless(
    form: NormalForm, program: Program, bound: Bound, solve: Solve, deadline: float
) -> str:
    """Raise InfeasibleError or UnboundedError if either can be proved. Gives any doubt left."""
    is_unsure = bound.violation > FEASIBLE and _refuse_if_infeasible(form, program, solve, deadline)
    # An entropy outgrows any cost, in every direction.
    has_entropy = any(isinstance(p.function, NegativeEntropy) for p in with_parts(program))
    if not (has_entropy or all(p.function.is_bounded for p in program.pieces if p.limit is None)):
        is_unsure |= _refuse_if_falling(form, program, solve)
    return (
        say(
            "constraints are so nearly parallel that rounding cannot decide where they meet, or "
            "whether there is an answer at all",
            "有些约束几乎平行，受舍入误差所限，无法判定它们交于何处，也无法判定问题是否有解",
        )
        if is_unsure
        else ""
    )


def _qualified(error: FitproofError, sums: Sums) -> FitproofError:
    """With a word of it, where the verdict takes rows as dependent that are not quite so."""
    doubt = say(
        " This takes constraints as parallel that differ in their last digit. Rounding cannot "
        "decide whether they meet very far away.",
        "此结论把仅末位数字不同的约束视为平行。受舍入误差所限，无法判定它们是否在极远处相交。",
    )
    if not (doubt in str(error) or sums.are_exact()):
        error.args = (f"{error}{doubt}",)
    return error


def explained(
    form: NormalForm, verdict: ProvedInfeasible | ProvedUnbounded, solve: Solve, deadline: float
) -> FitproofError:
    """The error that tells the user of a verdict's causes, as far as they can be found."""
    program = verdict.program
    try:
        if isinstance(verdict, ProvedUnbounded):
            _refuse_if_falling(form, program, solve)
            raise _falling(form, program, np.flatnonzero(verdict.proof.direction))
        _refuse_if_infeasible(form, program, solve, deadline)
        *others, last = (piece for piece in program.pieces if piece.is_constraint)
        labels = [*_simple_labels(form), *(piece.label for piece in others)]
        raise InfeasibleError(_unmet(last, labels) + say(".", "。"))
    except (InfeasibleError, UnboundedError) as error:
        return _qualified(error, verdict.proof.sums)


def _simple_labels(form: NormalForm) -> list[str]:
    return [repr(each) for each in form.constraints if isinstance(each, Box | Integer)]


def _refuse_if_infeasible(
    form: NormalForm, program: Program, solve: Solve, deadline: float
) -> bool:
    """Minimise each constraint's violation in turn, subject to those before it.

    Gives whether there is a conflict that may be only a thin wedge.
    """
    base = Program(NoLoss.on_unknowns(program.loss.size), program.penalty.bounds())
    labels = _simple_labels(form)
    constraints = [piece for piece in program.pieces if piece.is_constraint]
    constraints.sort(
        key=lambda p: (
            isinstance(p.function, NormCones),
            not isinstance(p.function, SemidefiniteCone),
            p.limit is not None,
        )
    )
    # Rows in very different units add up to a miss that is hard to bound. A conflict needs no sum.
    whole = replace(base, pieces=tuple(constraints))
    found = conflict(whole, deadline)
    if found is not None and found.is_thin:
        return True
    is_sure = found is not None and found.is_proved
    for piece in constraints:
        if isinstance(piece.function, NormCones):  # No one piece measures their misses.
            break
        measure = replace(piece, limit=None, weight=1.0)
        if isinstance(piece.function, SemidefiniteCone):  # It always has a point of its own.
            base, labels = replace(base, pieces=(*base.pieces, piece)), [*labels, piece.label]
            continue
        if piece.limit is None:
            below, above = piece.function.signs(piece.design.shape[0])
            measure = replace(measure, function=Piecewise(-1.0 * below, 1.0 * above))
        measures = piece.function.parts if isinstance(piece, Budget) else (measure,)
        try:
            point, bound = solve(replace(base, pieces=(*base.pieces, *measures)), is_sure)
        except UnboundedError:  # It falls towards zero, so any limit can be met.
            point, bound = None, Bound(0.0, 0.0, False)
        held = replace(base, pieces=(*base.pieces, piece))
        if point and _is_proved_broken(piece, point.theta, bound, base.penalty):
            message = _conflict(form, piece, labels, measure, point.theta, solve, base)
            own = found if piece is constraints[-1] else conflict(held, deadline)
            raise _with_rows(message, form, held, own)
        base, labels = held, [*labels, piece.label]
    if is_sure:
        raise _with_rows(_unmet(constraints[-1], labels[:-1]) + say(".", "。"), form, whole, found)
    return False


def _unmet(piece: Piece, labels: list[str]) -> str:
    company = f" together with {' and '.join(labels)}" if labels else ""
    return say(
        f"No point meets {piece.label}{company}",
        spaced(f"没有任何点能{'同时' * bool(labels)}满足", joined([piece.label, *labels])),
    )


def _is_proved_broken(piece: Piece, theta: Floats, least: Bound, bounds: Separable) -> bool:
    """Whether the least miss is bounded above anything that rounding its rows could explain."""
    if piece.violation(theta) <= FEASIBLE:
        return False
    if piece.limit is not None:
        return least.lower > piece.limit + FEASIBLE * abs(piece.limit)
    broken = piece.function.violation(piece.argument(theta)) > 0
    sizes = piece.reach(np.maximum(np.abs(theta), np.minimum(bounded_sizes(bounds), LARGEST_SIZE)))
    return bool(least.lower > DUST * sizes[broken].max())


def _conflict(
    form: NormalForm,
    piece: Piece,
    labels: list[str],
    measure: Piece,
    theta: Floats,
    solve: Solve,
    base: Program,
) -> str:
    message = _unmet(piece, labels)
    if form.is_balanced and piece.limit is None:  # Only linear rows change their units.
        return message + say(".", "。")
    constraint = next((each for each in form.constraints if repr(each) == piece.label), None)
    if not isinstance(constraint, Limit):
        miss = measure.value_at(theta)
        return say(
            f"{message}: its rows would be missed by at least {miss:.6g} in all.",
            f"{message}：各行的违反量合计至少为 {miss:.6g}。",
        )
    if constraint.is_equality:
        return f"{message}: it would be missed by at least {measure.value_at(theta):.6g}."
    if constraint.sole is None or isinstance(piece, Budget):
        over = measure.value_at(theta) - (piece.limit or 0.0)
        return f"{message}: {_nearest_bound(constraint, constraint.limit + over)}."
    weight, term = constraint.sole
    own = form.piece_of(term) if piece.limit is None else measure
    if piece.limit is None:
        signed = replace(own, weight=np.sign(weight))
        theta = solve(replace(base, pieces=(*base.pieces, signed)))[0].theta
    constant = own.function.constant if own.is_smooth else 0
    least = weight * (own.value_at(theta) + constant)
    message += f": {_nearest_bound(constraint, least)}."
    if isinstance(term, Hinge) and constraint.limit == 0:
        message += (
            " The classes overlap, so no hard margin separates them. Put the hinge in the "
            "objective for a soft margin."
        )
    return message


def _nearest_bound(constraint: Limit, least: float) -> str:
    """Rounded outwards, so that the number as printed does work."""
    extreme, sign = ("largest", -1) if constraint.is_floor else ("smallest", 1)
    return f"the {extreme} bound that would work is {sign * (least + 1e-7 * abs(least)) + 0.0:.8g}"


def _with_rows(
    message: str, form: NormalForm, held: Program, found: Conflict | None
) -> FitproofError:
    """With the names of a few rows that conflict, where all of these constraints are linear."""
    if found is None:
        return InfeasibleError(message)
    owners = {
        id((form.source or form.program).pieces[places[0]].design): (k, each)
        for k, (each, places) in enumerate(zip(form.constraints, form.places, strict=True))
        if places
    }
    names, written = [], [repr(each) for each in form.constraints]
    for piece, rows in zip(held.pieces, found.rows, strict=False):
        k, owner = owners.get(id(piece.design), (0, None))
        if not isinstance(owner, LinearConstraint):
            names += [piece.label] * bool(len(rows))
            continue
        whose = f"subject_to[{k}]" if written.count(written[k]) > 1 else written[k]
        sources = owner.sources(owner.matrix(form.shape).shape[0])[rows]
        names += [owner.name_of(row) + f" of {whose}" * (not owner.row_names) for row in sources]
    bounded = few(form.names(found.bounded), MOST_NAMED)
    bounds = say(f", with the bounds of {bounded}", f"，以及 {bounded} 的上下界") * bool(bounded)
    error = InfeasibleError(
        say(
            f"{message} These conflict: {few(names, MOST_NAMED)}{bounds}.",
            f"{message}相互冲突的是：{few(names, MOST_NAMED)}{bounds}。",
        ),
        names,
    )
    return _qualified(error, found.sums)


def _refuse_if_falling(form: NormalForm, program: Program, solve: Solve) -> bool:
    """Minimise the objective's slope at infinity over directions in a box.

    It is negative on a ray. Gives whether it is so on what may be only a thin wedge.
    """
    h, loss = program.penalty, program.loss
    smooth = [Piece(loss.function, loss.design, loss.offset)] if program.has_loss else []
    pieces = [*smooth, *program.pieces]
    slopes = [each for piece in pieces for each in far_out(piece)]
    lengths = np.sqrt(sum(piece.design.squared_norms(None) for piece in pieces))
    reach = np.where(h.l2 > 0, 0, 1 / np.where(lengths > 0, lengths, 1))
    lower, upper = -reach * np.isinf(h.lower), reach * np.isinf(h.upper)
    rays = Program(
        NoLoss.on_unknowns(loss.size), Separable(h.l1, 0 * h.l2, lower, upper), tuple(slopes)
    )
    point, bound = solve(rays)
    costs = [piece for piece in slopes if not (piece.function.is_bounded or piece.is_constraint)]
    size = sum(abs(piece.weight) * piece.reach(point.theta).sum() for piece in costs)
    # Ten times the default gap, so that the solve's own error is neither a fall nor a name.
    falls = bound.violation <= FEASIBLE and bound.objective < -1e-7 * size
    reaches_far = (np.abs(point.theta) > 0.5 * reach).any()
    if not (falls and reaches_far):
        return False
    error = _falling(form, program, np.flatnonzero(np.abs(point.theta) > 1e-7 * reach))
    if not is_checkable(slopes):
        raise error
    with np.errstate(all="ignore"):
        way = endless_way(program, point.theta)
    if way is None:
        return True
    raise _qualified(error, way.sums)


def _falling(form: NormalForm, program: Program, entries: Indices) -> UnboundedError:
    slopes = (each for piece in program.with_loss for each in far_out(piece))
    costs = [piece for piece in slopes if not (piece.function.is_bounded or piece.is_constraint)]
    names = form.names(entries)
    others = [repr(each) for each in form.constraints]
    goes, best = ("rises", "maximum") if form.is_maximum else ("falls", "minimum")
    nothing = "nothing in " + ", ".join(others) if others else "no other term"
    moves, extreme = ("增大", "最大值") if form.is_maximum else ("减小", "最小值")
    return UnboundedError(
        say(
            f"{' + '.join(piece.label for piece in costs)} {goes} for ever along "
            f"{listed_columns(names)}, and {nothing} stops it, so there is no {best}.",
            spaced(
                "目标函数沿",
                listed_columns(names),
                f"的方向可以无限{moves}，没有约束能阻止，因此不存在{extreme}。",
            ),
        ),
        names,
    )
