"""Block coordinate descent on a quadratic model, with Anderson's acceleration."""

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import Floats, norm
from fitproof.program.grouped import Grouped
from fitproof.solvers.descent.groups.models import Model
from fitproof.threads import checkpoint

_MEMORY = 8


class _Mixer:
    """Anderson's mixing of long states, whose first `count` entries measure a step.

    Unlike `solvers.anderson` it runs after every sweep, so it updates its tables in place.
    """

    def __init__(self, size: int, count: int) -> None:
        self._targets, self._steps = np.empty((_MEMORY, size)), np.empty((_MEMORY, count))
        self._gram, self._seen = np.empty((_MEMORY, _MEMORY)), 0

    def mix(self, state: Floats, target: Floats) -> Floats:
        row, used, count = self._seen % _MEMORY, min(self._seen + 1, _MEMORY), self._steps.shape[1]
        self._seen += 1
        self._targets[row], self._steps[row] = target, target[:count] - state[:count]
        self._gram[row, :used] = self._gram[:used, row] = self._steps[:used] @ self._steps[row]
        self._gram[row, row] *= 1 + 1e-10
        shares, failed = lapack.dposv(self._gram[:used, :used], np.ones(used))[1:]
        return target if failed else np.asarray(shares / shares.sum() @ self._targets[:used])


def descend(
    model: Model, theta: Floats, gradient: Floats, penalty: Grouped, allowed: Floats
) -> tuple[Floats, bool]:
    """Lower the model plus the penalty from θ. Also say whether no imbalance is above `allowed`."""
    blocks, units, count = model.blocks, model.units, len(theta)
    size = norm(gradient / units) + norm(theta * units) or 1.0  # Keeps single precision in range.
    factors = penalty.factors[penalty.groups] * penalty.scale
    terms = np.array([penalty.l1, penalty.l2 * size / units, factors, allowed]) / (units * size)
    start, slopes = theta * units / size, gradient / (units * size)
    # Where the columns are centred implicitly, the intercept follows the moves and is not swept.
    follows = int(model.means[:1].any())
    settle = slopes[0] / model.means[0] if follows else 0.0
    slopes = slopes - settle * model.means if follows else slopes
    sweep, response = model.sweeper()
    firsts, work = blocks.edges[0, :-1], np.empty((4, np.diff(blocks.edges[0]).max() + 4))
    tables, everything = (blocks.edges, blocks.squares, blocks.bends, terms), np.arange(len(blocks))

    def value(state: Floats) -> float:
        x, change = state[:count], state[:count] - start
        lengths = np.sqrt(np.add.reduceat(x * x, firsts))
        kinks = terms[2, firsts] @ lengths + terms[0] @ np.abs(x) + terms[1] @ (x * x) / 2
        return float(slopes @ change + model.curve(change, state[count:]) / 2 + kinks)

    # The response is linear in x, so it is mixed along with x.
    state = np.append(start, response)
    mixer = _Mixer(len(state), count)
    visit, error = everything[follows:], np.inf
    for number in range(model.patience):
        checkpoint()
        # Groups at zero seldom move, so most sweeps pass them over.
        is_full = number % 4 == 0 or number < 3 or error <= 3
        if is_full:
            visit = everything[follows:]
        target = state.copy()
        error = sweep(visit, *tables, target[:count], work, slopes, target[count:])
        if error <= 1 and is_full:
            break
        mixed, level = mixer.mix(state, target), value(target)
        state = mixed if value(mixed) <= level + 1e-14 * abs(level) else target
        visit = follows + np.flatnonzero(
            np.logical_or.reduceat(state[:count] != 0, firsts)[follows:]
        )
    x = target[:count]
    if follows:
        x[0] -= (settle + target[-1]) / model.means[0]
    return x * size / units, error <= 1
