"""The linear model that touches a fitted curve. Errors and diagnostics are that regression's."""

from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.display.language import say
from fitproof.models.curves.solve import HUBER_K, Outcome
from fitproof.models.regression import families
from fitproof.models.regression.aliasing import Aliasing
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families.family import Family, Remedies
from fitproof.models.regression.fit import Fit, Training
from fitproof.models.regression.sample import Sample
from fitproof.tables.columns import Columns

_REMEDIES = Remedies(
    outliers=say(
        'loss="huber" gives a fit that outliers pull less.',
        '用 loss="huber" 可以减轻异常值的影响。',
    ),
    spread=say(
        "give weights=, or fit the log of the response.",
        "可改用加权拟合（weights=），或对因变量取对数。",
    ),
    runs=say("the curve may have the wrong shape.", "曲线的形式可能不合适。"),
)


class _Squared(families.Gaussian):
    title, remedies = say("Least-squares curve", "最小二乘曲线拟合"), _REMEDIES


class _Absolute(families.LAD):
    title = say("Least-absolute-deviation curve", "最小一乘曲线拟合")


class _Minimax(families.Minimax):
    title = say("Minimax curve", "极小极大曲线拟合")


class _Huber(families.Huber):
    title = say("Huber curve", "Huber 曲线拟合")


def family_of(loss: str, delta: float) -> Family:
    if loss == "huber":
        return _Huber(scale=delta / HUBER_K)
    return {"squared": _Squared(), "absolute": _Absolute(), "minimax": _Minimax()}[loss]


@dataclass(frozen=True, eq=False)
class Tangent:
    """
    Attributes
    ----------
    basis, lift
        Columns that span the curve's slopes, and the change of parameters that each stands for.
    blind
        As columns, the changes of parameters that leave every fitted value as it is.
    undetermined, at_bound
        For each parameter.
    """

    outcome: Outcome
    weights: Floats | None
    fitted: Floats
    basis: Floats
    lift: Floats
    blind: Floats
    undetermined: Mask
    at_bound: Mask

    @classmethod
    def of(cls, outcome: Outcome, weights: Floats | None) -> "Tangent":
        task, point = outcome.task, outcome.solution.x
        at_bound = ((point <= task.lower) | (point >= task.upper)) & (task.lower < task.upper)
        moving = [j for j in task.free if not at_bound[j]]
        root = np.ones(len(task.y)) if weights is None else np.sqrt(weights)
        with np.errstate(all="ignore"):
            slopes = replace(task, factors=root).tangent(point[None], moving)[1][0]
        scale = np.abs(slopes).max(axis=1, initial=0)
        scale = np.where(scale > 1e-300, scale, 1.0)
        is_wide = len(moving) > len(task.y)
        basis, sizes, turns = np.linalg.svd(slopes.T / scale, full_matrices=is_wide)
        rank = int((sizes > task.model.precision * sizes.max(initial=1.0)).sum())
        changes, undetermined = np.zeros((len(point), len(moving))), outcome.adrift & ~at_bound
        changes[moving] = turns.T / scale[:, None]
        # Rounding turns the null space by about the precision over the smallest size that is kept.
        leak = np.clip(10 * task.model.precision / sizes[:rank].min(initial=1.0), 1e-6, 1e-2)
        undetermined[moving] |= np.linalg.norm(turns[rank:], axis=0) > leak
        fitted = np.array(task.model.values(point[None])[0])
        lift, blind = changes[:, :rank] / sizes[:rank], changes[:, rank:]
        return cls(
            outcome,
            weights,
            fitted,
            basis[:, :rank] / root[:, None],
            lift,
            blind,
            undetermined,
            at_bound,
        )

    def regression(self, response: str, columns: Columns) -> Fit:
        """The response on the basis, with the curve as its offset. Its coefficients are zero."""
        task, rank = self.outcome.task, self.basis.shape[1]
        family, names = (
            family_of(task.criterion.name, task.criterion.delta),
            tuple(map(str, range(rank))),
        )
        sample = Sample(self.basis, names, False, task.y, self.weights, self.fitted)
        solution = replace(self.outcome.solution, x=np.zeros(rank), solver="tangent")
        estimate, df = Estimate.at(family, sample, solution), len(task.y) - rank
        index = columns.table.frame.index[columns.rows]
        return Fit(
            family,
            response,
            names,
            solution.x,
            family.covariance_root(estimate) if df else None,
            "classical",
            df,
            {},
            solution,
            names,
            Aliasing.none(rank),
            kept_training=Training(estimate, index, None, columns.table, columns.rows, None),
        )
