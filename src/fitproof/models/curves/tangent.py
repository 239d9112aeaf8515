"""The linear model that touches a fitted curve. Errors and diagnostics are that regression's."""

from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.display.language import say
from fitproof.inference.covariance import Root, lengths
from fitproof.inference.probe import Probe
from fitproof.inference.support import References
from fitproof.models.curves.solve import HUBER_K, SolvedCurve
from fitproof.models.curves.task import Task
from fitproof.models.regression import families
from fitproof.models.regression.families.family import Family, Remedies
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.fitted import Training
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.fitting.errors import own_references
from fitproof.operators.dense import DenseMatrix
from fitproof.tables.formula.variables import Columns

# A parameter that the data place at all is seldom within this share of its error from zero.
_LEAST_T = 0.03
_REMEDIES = Remedies(
    outliers=say(
        'loss="huber" gives a fit that outliers pull less.',
        '用 loss="huber" 可以减轻异常值的影响。',
    ),
    spread=say(
        "give weights=, or the other kind of errors=.",
        "可改用加权拟合（weights=），或换一种误差形式（errors=）。",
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


def _run_off(task: Task, point: Floats, lift: Floats) -> Mask:
    """The parameters so far down an endless valley that the gain has faded, and the fit stopped.

    Their errors dwarf their values, as those of a true zero do. But within an error of a true zero,
    the tangent still describes the curve.
    """
    with np.errstate(all="ignore"):
        residuals = task.residuals(point[None])[0]
        noise, errors = np.sort(np.abs(residuals))[len(residuals) // 2], lengths(lift)
        found = np.abs(point) < _LEAST_T * noise * errors
        for j in np.flatnonzero(found):
            move = noise * lift @ (lift[j] / errors[j])
            changes = task.residuals(np.stack([point + move, point - move])) - residuals
            # The tangent promises a change of length `noise`.
            allowed = 10 * noise + 1e-9 * np.abs(task.factors * task.y - residuals).max()
            found[j] = not (np.linalg.norm(changes, axis=1) <= allowed).all()
    return np.asarray(found)


def family_of(loss: str, delta: float) -> Family:
    if loss == "huber":
        return _Huber(scale=delta / HUBER_K)
    return {"squared": _Squared(), "absolute": _Absolute(), "minimax": _Minimax()}[loss]


@dataclass(frozen=True, eq=False)
class _Span:
    """The slopes by some of the parameters. `is_loose` marks those with a part in `blind`."""

    basis: Floats
    lift: Floats
    blind: Floats
    is_loose: Mask

    @classmethod
    def of(cls, task: Task, point: Floats, moving: list[int]) -> "_Span":
        with np.errstate(all="ignore"):
            slopes = task.tangent(point[None], moving)[1][0]
        scale = np.abs(slopes).max(axis=1, initial=0)
        scale = np.where(scale > 1e-300, scale, 1.0)
        is_wide = len(moving) > len(task.y)
        basis, sizes, turns = np.linalg.svd(slopes.T / scale, full_matrices=is_wide)
        rank = int((sizes > task.model.precision * sizes.max(initial=1.0)).sum())
        changes, is_loose = np.zeros((len(point), len(moving))), np.zeros(len(point), bool)
        changes[moving] = turns.T / scale[:, None]
        # Rounding turns the null space by about the precision over the smallest size that is kept.
        leak = np.clip(10 * task.model.precision / sizes[:rank].min(initial=1.0), 1e-6, 1e-2)
        is_loose[moving] = np.linalg.norm(turns[rank:], axis=0) > leak
        # A rate that runs to zero as its factor runs off moves the curve little, but is as loose.
        with np.errstate(all="ignore"):
            shares = np.abs(changes[:, rank:] / point[:, None])
        leaders = np.where(np.abs(turns[rank:].T) > leak, shares[moving], np.inf)
        is_carried = shares > leaders.min(axis=0, initial=np.inf) / 2
        is_loose[task.curved] |= is_carried[task.curved].any(axis=1)
        return cls(basis[:, :rank], changes[:, :rank] / sizes[:rank], changes[:, rank:], is_loose)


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

    outcome: SolvedCurve
    weights: Floats | None
    fitted: Floats
    basis: Floats
    lift: Floats
    blind: Floats
    undetermined: Mask
    at_bound: Mask

    @classmethod
    def of(cls, outcome: SolvedCurve, weights: Floats | None) -> "Tangent":
        task, point = outcome.task, outcome.solution.x
        at_bound = ((point <= task.lower) | (point >= task.upper)) & (task.lower < task.upper)
        moving = [j for j in task.free if not at_bound[j]]
        root = np.ones(len(task.y)) if weights is None else np.sqrt(weights)
        span = _Span.of(replace(task, factors=root), point, moving)
        undetermined = outcome.adrift | span.is_loose
        if task.curved:
            undetermined |= _run_off(replace(task, factors=root), point, span.lift)
        if at_bound.any():
            # A parameter may rest on its bound by chance, with another making up for it.
            undetermined |= _Span.of(replace(task, factors=root), point, task.free).is_loose
        fitted = np.array(task.model.values(point[None])[0])
        return cls(
            outcome,
            weights,
            fitted,
            span.basis / root[:, None],
            span.lift,
            span.blind,
            undetermined & ~at_bound,
            at_bound,
        )

    def regression(self, response: str, columns: Columns) -> Fit:
        """The response on the basis, with the curve as its offset. Its coefficients are zero."""
        task, rank = self.outcome.task, self.basis.shape[1]
        family, names = (
            family_of(task.criterion.name, task.criterion.delta),
            tuple(map(str, range(rank))),
        )
        sample = Sample(DenseMatrix(self.basis), names, False, task.y, self.weights, self.fitted)
        solution = replace(self.outcome.solution, x=np.zeros(rank), solver="tangent")
        estimate, df = family.at(sample, solution), len(task.y) - rank
        root = family.covariance(estimate) if df else None
        return Fit(
            family,
            response,
            names,
            solution.x,
            solution,
            names,
            Aliasing.none(rank),
            root=None if root is None else root.whole(),
            cov="classical",
            df=df,
            statistics={},
            kept_training=Training(estimate, columns.table, columns.rows),
        )

    def references(self, linear: Fit) -> References | None:
        """As in `regress`, a LAD error that rests on few rows gets a wider test, or none."""
        if not linear.family.has_sandwich or linear.root is None:
            return None
        estimate, live = linear.training.estimate, np.flatnonzero(self.lift.any(axis=1))
        probe = Probe.of(Root(self.lift[live] @ estimate.working_root.whole()), [])
        return own_references(estimate, probe, linear.df)[0].placed(live, len(self.lift))
