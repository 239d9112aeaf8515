"""A whole CVXPY problem as one of the engine's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import cvxpy as cp

from fitproof.cvxpy.affine import Unrecognised, kinds
from fitproof.cvxpy.constraints import Constraints, curved_entries, read
from fitproof.cvxpy.merging import merged
from fitproof.cvxpy.pace import MOST_CONES, MOST_CONSTRAINTS, chosen_solvers, is_tiny_loop
from fitproof.cvxpy.parts import parts_of
from fitproof.cvxpy.terms import term_of
from fitproof.cvxpy.totals import with_running_totals
from fitproof.cvxpy.unknowns import Unknowns
from fitproof.solve.problem import Problem
from fitproof.solve.settings import DEFAULT_TOL
from fitproof.solvers.nonconvex.mixed import MixedLinear
from fitproof.terms.costs import Linear
from fitproof.terms.term import Objective
from fitproof.threads import own_threads

# Splitting gains its last digits slowly.
_NUCLEAR_TOL = 1e-7
# The gap at which CVXPY's HiGHS stops.
_INTEGER_GAP = 1e-4
T = TypeVar("T")
_KEPT = WeakKeyDictionary[Any, dict[Any, Any]]()


@dataclass(frozen=True, eq=False)
class Translation:
    """The user's objective is sign·(the problem's + constant)."""

    problem: Problem
    sign: int
    constant: float
    unknowns: Unknowns
    constraints: Constraints
    solvers: tuple[str | None, ...]

    @classmethod
    def of(cls, source: Any, has_tol: bool = False) -> "Translation":
        """It `has_tol` if the user has asked for a gap, which CVXPY would not prove."""
        with own_threads():  # It finds a matrix's eigenvalues by products too small to share out.
            is_convex = source.is_dcp()
        if not source.variables() or not is_convex:
            raise Unrecognised("it has no variable, or does not follow CVXPY's rules of convexity")
        if (written := len(source.constraints)) > MOST_CONSTRAINTS:
            raise Unrecognised("it is quicker on so many separate constraints")
        if not has_tol and is_tiny_loop(source):
            raise Unrecognised("it is quicker on parameters among so many small expressions")
        source = with_running_totals(source) if source.is_mixed_integer() else source
        sign = -1 if isinstance(source.objective, cp.Maximize) else 1
        kept = _KEPT.setdefault(source, {})
        whole = source.objective.expr
        summands = whole.args if "AddExpression" in kinds(whole) else [whole]
        read_part = partial(parts_of, weights=float(sign))
        read_parts = [part for each in _read_once(kept, summands, read_part) for part in each]
        parts = _made_once(kept, "parts", read_parts, lambda: merged(read_parts))
        joins = not source.is_mixed_integer() and sum(map(curved_entries, source.constraints)) > 1
        readings = list(_read_once(kept, source.constraints, partial(read, joins=joins)))
        if sum(len(each.sums) for each in readings) > MOST_CONES and not source.is_mixed_integer():
            raise Unrecognised("it is quicker on so many cones")
        limited = [part for each in readings for parts in each.sums for part in parts]
        unknowns = Unknowns.of(
            source.variables(),
            parts + limited,
            [z for each in readings for z in each.held],
        )
        layout = [*unknowns.variables, unknowns.intercept]
        terms = _made_once(
            kept, "terms", parts + layout, lambda: [term_of(part, unknowns) for part in parts]
        )
        objective = Objective(tuple(each for term, _ in terms for each in term.parts))
        if not objective.parts:
            raise Unrecognised("its objective is constant")
        constraints = Constraints(unknowns, readings, written)
        is_matrix = any(p.kind == "nuclear" for p in parts + limited) or any(
            v.attributes["PSD"] for v in unknowns.variables
        )
        shape = (unknowns.matrix_shape if is_matrix else None) or (unknowns.size,)
        problem = Problem(
            objective, constraints.listed(), unknowns.intercept is not None, shape=shape
        )
        constant = sum(each for _, each in terms)
        solvers = chosen_solvers(problem.form)
        return cls(problem, sign, constant, unknowns, constraints, solvers)

    @property
    def goal(self) -> str:
        """The objective in the sense in which it was written. A cost's sign is in its c."""
        parts = self.problem.objective.parts
        turned = ((w if isinstance(term, Linear) else self.sign * w, term) for w, term in parts)
        formula = Objective(tuple(turned)).formula(self.problem.intercept)
        return f"{'minimise' if self.sign > 0 else 'maximise'} {formula.replace('+ -', '- ')}"

    def explained(self) -> str:
        """`Problem.explain`, with that objective and with the solver that goes first."""
        lines = self.problem.explain().splitlines()
        lines[0] = self.goal.replace(" ", "    ", 1)
        at = next(k for k, line in enumerate(lines) if line.startswith("solver"))
        if (name := self.solvers[0]) and f" {name}:" not in lines[at]:
            own = next(line for line in lines[at:] if f" {name}:" in line)
            lines.remove(own)
            lines[at : at + 1] = f"solver      {own[12:]}", f"in reserve  {lines[at][12:]}"
        return "\n".join(lines)

    @property
    def is_mixed_linear(self) -> bool:
        program = self.problem.form.program
        return program.is_whole is not None and MixedLinear.decline(program) is None

    @property
    def is_continuous_and_flat(self) -> bool:
        """Whether every constraint is linear, and no unknown is whole."""
        is_flat = all(each.rows is not None for each in self.constraints.readings)
        return is_flat and self.problem.form.program.is_whole is None

    @property
    def default_tol(self) -> float:
        if self.is_mixed_linear:
            return _INTEGER_GAP
        return _NUCLEAR_TOL if self.problem.form.has_nuclear_norm else DEFAULT_TOL


def _made_once(kept: dict[Any, Any], name: str, sources: list[Any], make: Callable[[], T]) -> T:
    """What was made at the last solve, if that was from these very objects."""
    before, made = kept.get(name, (None, None))
    if before is None or list(map(id, before)) != list(map(id, sources)):
        kept[name] = sources, (made := make())
    return cast(T, made)


def _read_once(kept: dict[Any, Any], sources: list[Any], reader: Any) -> Iterator[Any]:
    """What holds no parameter is read once for all of a problem's solves, as CVXPY reads it."""
    for place, source in enumerate(sources):
        if (found := kept.get((place, id(source)))) is None:
            found = source, reader(source)
            if not source.parameters():
                kept[place, id(source)] = found
        yield found[1]
