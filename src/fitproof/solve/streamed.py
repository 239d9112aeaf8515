"""Newton's method over chunks, as of a file or of Dask arrays.

Each step is a small problem for the engine, with the same penalties.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats, norm
from fitproof.certificate.bound import Bound
from fitproof.certificate.streamed import bound_from_model, stays_inside
from fitproof.certificate.verdict import verdict
from fitproof.display.language import joined, say
from fitproof.errors import InputError, StoppedWarning, UnboundedError
from fitproof.operators.blocks import Block
from fitproof.operators.chunked import Chunked, PassCount
from fitproof.operators.level_summaries import Summary, rows_of
from fitproof.program.expansion import Expansion, FunctionOf, expand
from fitproof.program.nonconvex import is_convex
from fitproof.solve.progress import Progress
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Solution
from fitproof.solvers.steps.line_search import ROUNDING, backtrack, towards
from fitproof.terms.loss import Loss
from fitproof.terms.losses import SquaredError
from fitproof.terms.term import Objective
from fitproof.threads import silenced

# Newton's method settles in under ten passes unless the fit is running off. The limit leaves room
# for an optimum that is only far away.
_MOST_PASSES, _SUSPICIOUS = 60, 8
# Gives the problem of this least-squares term with the user's penalties and constraints.
ProblemOf = Callable[[SquaredError], Any]


def squares_of(triangle: Summary) -> SquaredError:
    """The last column on the others, both shifted."""
    X, y, weights = rows_of(triangle)
    return SquaredError(X, y, weights=weights)


@dataclass(frozen=True, eq=False)
class Streamed:
    """weight·loss on the blocks, with whatever `problem_of` adds. No intercept means no shift."""

    blocks: Chunked
    function_of: FunctionOf
    problem_of: ProblemOf
    shift: Floats
    names: Sequence[str]
    weight: float = 1.0

    def expansion(self, theta: Floats, direction: Floats) -> Expansion:
        found: Expansion = self.blocks.sum(
            partial(expand, self.function_of, theta, self.shift, direction)
        )
        return found

    def solve(self, theta: Floats, settings: Settings) -> tuple[Solution, Floats, Expansion]:
        """From a θ that meets the constraints. Gives the last θ and its expansion too."""
        here, rank, before = self.expansion(theta, 0 * theta), 0, math.inf
        if not math.isfinite(here.value):
            theta = 0 * theta
            here = self.expansion(theta, theta)
        if not math.isfinite(here.value):
            raise InputError(
                say(
                    "The loss overflows at zero. Rescale the offset.",
                    "损失在零点处溢出。请调整偏移量的量纲。",
                )
            )
        for count in range(_MOST_PASSES):
            model = _Quadratic.of(self, theta, here)
            rank, size = max(rank, model.rank), norm(here.curvature.times(model.step)) ** 2
            # A gap bounds the objective alone, so go on until the coefficients have settled too.
            scale = max(here.value, here.curvature.weight)
            # The step is squared here: under ten digits, or under five and no longer shrinking.
            is_settled = size <= 1e-19 * scale or (size <= 1e-10 * scale and size > before / 4)
            if is_settled or settings.out_of_time or count == _MOST_PASSES - 1:
                break
            moved, there = self._search(model)
            if count >= _SUSPICIOUS:
                self._refuse_if_separated(model, there)
            if moved is theta:
                break
            theta, here, before = moved, there, size
        bound = self._bound(model, rank, settings.tol)
        return self._solution(model, bound, settings), theta, here

    def _search(self, model: "_Quadratic") -> tuple[Floats, Expansion]:
        """A pass for each length, though the first is nearly always taken."""
        between, start = towards(model.theta, model.target), model.objective
        found = backtrack(
            lambda length: (theta := between(length), self.expansion(theta, model.step)),
            lambda at: self.weight * at[1].value + model.penalty(at[0]),
            start,
            allowance=ROUNDING * abs(start),
            shorten=0.25,
            tries=12,
        )
        return (model.theta, model.here) if found is None else found.trial

    def _refuse_if_separated(self, model: "_Quadratic", there: Expansion) -> None:
        """The steps stay long, no row is the worse for them, and no penalty or constraint minds."""
        # Any penalty or constraint that minds this direction shows it a million steps on.
        far = model.theta + 1e6 * model.step
        is_free = model.penalty(far) <= model.penalty(model.theta) + 1e-3 * abs(
            model.objective
        ) and model.allows(far)
        # Under separation each step moves some prediction by about 1, and none the wrong way.
        if there.moves[0] > 0.5 and there.moves[1] <= 1e-6 * there.moves[0] and is_free:
            effects = np.abs(model.step * there.reach)[1:]
            names = [self.names[int(j)] for j in np.flatnonzero(effects > 1e-4 * there.moves[0])]
            raise UnboundedError(
                say(
                    f"The fit improves for ever along {', '.join(names) or 'the intercept'}, so "
                    "no finite estimate exists (separation). Remove or merge what separates, or "
                    "add a penalty.",
                    f"拟合沿 {joined(names) or '截距'} 方向可以无限改善，"
                    "不存在有限的估计（分离）。请删去或合并造成分离的变量，或加上惩罚。",
                ),
                names,
            )

    def _bound(self, model: "_Quadratic", rank: int, tol: float) -> Bound:
        """The columns' ranges bound every row's length.

        Only if that is too rough is a pass spent.
        """
        root, gain = model.here.folded_root, model.gain / self.weight
        leverage = norm(model.here.reach @ np.abs(root)) ** 2 if model.rank == rank else math.inf
        if (
            not stays_inside(gain, leverage)
            and model.rank == rank
            and model.gain <= tol * abs(model.objective)
        ):
            leverage = max(self.blocks.sum(partial(_leverage, root, self.shift)))
        # A loss below a millionth for each row is an exact fit, and no scale for a gap.
        natural = self.weight * model.here.curvature.weight * 1e-6
        return bound_from_model(model.objective, model.gain, leverage / self.weight, natural)

    def _solution(self, model: "_Quadratic", bound: Bound, settings: Settings) -> Solution:
        constant, inner = self.weight * model.here.constant, model.solution
        bound = replace(bound, violation=inner.certificate.violation)
        proof = bound.certificate(settings.tol, lambda value: value + constant)
        return replace(
            inner,
            x=model.theta[1:].reshape(inner.x.shape) + 0.0,
            intercept=float(model.theta[0] - self.shift @ model.theta[1:]),
            status=verdict(proof, say("The solve", "求解"), settings.cause()),
            certificate=proof,
            solver="streamed_newton",
        )


def _leverage(root: Floats, shift: Floats, block: Block) -> list[float]:
    return [float(np.square(block.shifted(shift).apply(root.T)).sum(axis=0).max(initial=0))]


@dataclass(frozen=True, eq=False)
class _Quadratic:
    """The quadratic model at θ, solved. `objective` is the true one at θ."""

    theta: Floats
    here: Expansion
    problem: Any
    solution: Solution
    weight: float

    @classmethod
    def of(cls, whole: Streamed, theta: Floats, here: Expansion) -> "_Quadratic":
        problem = whole.problem_of(squares_of(here.as_squares(theta)))
        with silenced(StoppedWarning):
            # The model's own gap goes into the bound, so it must be far inside the tolerance.
            return cls(theta, here, problem, problem.solve(tol=1e-12), whole.weight)

    @property
    def target(self) -> Floats:
        return np.append(self.solution.intercept, self.solution.x)

    @property
    def step(self) -> Floats:
        return self.target - self.theta

    @property
    def rank(self) -> int:
        return self.here.rank

    def _at(self, theta: Floats) -> Any:
        form = self.problem.form
        return form.loss.at(form.from_user(theta[1:], theta[0], "x"))

    def penalty(self, theta: Floats) -> float:
        form, at = self.problem.form, self._at(theta).theta
        return float(
            form.weight
            * (form.penalty.value(at) + sum(piece.value_at(at) for piece in form.program.pieces))
        )

    def allows(self, theta: Floats) -> bool:
        form, at = self.problem.form, self._at(theta).theta
        return bool(np.allclose(form.penalty.project(at), at) and form.program.violation(at) < 1e-6)

    @property
    def objective(self) -> float:
        return self.weight * self.here.value + self.penalty(self.theta)

    @property
    def gain(self) -> float:
        """The most that the model can fall, with the rounding of the sums."""
        own = self.problem.form.weight * self._at(self.theta).value + self.penalty(self.theta)
        return float(
            max(own - self.solution.certificate.lower_bound, 0) + 64 * EPS * abs(self.objective)
        )


def chunked_loss(objective: Objective) -> tuple[float, Loss] | None:
    found = [(w, term) for w, term in objective.parts if isinstance(term, Loss) and term.blocks]
    return found[0] if found else None


def watching(bar: Progress) -> Callable[[PassCount], None]:
    return lambda tally: bar.update(note=f"pass {tally.passes}, {tally.rows:,} rows")


def solve_on_dask(
    objective: Objective,
    problem_with: Callable[[Objective], Any],
    intercept: bool,
    settings: Settings,
    progress: bool | None,
) -> Solution:
    weight, loss = chunked_loss(objective) or (0.0, None)
    assert loss is not None
    assert loss.blocks is not None
    rest = Objective(
        tuple(part for part in objective.parts if part[1] is not loss), objective.constant
    )
    if not weight or any(isinstance(term, Loss) for _, term in rest.parts) or settings.solver:
        raise InputError(f"{loss!r} on a Dask array must be the only loss, and takes no solver=.")

    def problem_of(squares: SquaredError) -> Any:
        squares.names = loss.names or squares.names
        return problem_with(weight * squares + rest)

    # The least that the penalties and constraints allow is a feasible start.
    size = loss.matrix.shape[1]
    nearest = problem_of(
        SquaredError(np.vstack([np.eye(size), np.zeros(size)]), np.zeros(size + 1))
    )
    if not is_convex(nearest.form.program):
        raise InputError(f"{loss!r} on a Dask array takes only convex penalties and constraints.")
    shift = loss.matrix.dense()[0] * intercept
    names = [loss.name_of(j) for j in range(size)]
    with Progress("Solving", 1, progress) as bar:
        loss.blocks.tally.watcher = watching(bar)
        whole = Streamed(loss.blocks, loss.function_of, problem_of, shift, names, weight)
        return whole.solve(np.append(0.0, nearest.solve().x), settings)[0]
