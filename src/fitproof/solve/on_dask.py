"""A problem whose logistic or Poisson loss is on Dask arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fitproof.errors import InputError
from fitproof.operators.chunked import Tally
from fitproof.program.nonconvex import is_convex
from fitproof.solve.progress import Progress
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Solution
from fitproof.solve.streamed import Streamed
from fitproof.terms.loss import Loss
from fitproof.terms.losses import SquaredError
from fitproof.terms.term import Objective


def chunked_loss(objective: Objective) -> tuple[float, Loss] | None:
    found = [(w, term) for w, term in objective.parts if isinstance(term, Loss) and term.blocks]
    return found[0] if found else None


def watching(bar: Progress) -> Callable[[Tally], None]:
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
    rest = Objective(tuple(part for part in objective.parts if part[1] is not loss))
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
