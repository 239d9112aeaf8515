"""The columns of a two-stage fit, within any absorbed levels, and whether they identify it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.display.phrases import few, spaced
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.groups.absorbed import Absorption
from fitproof.models.regression.groups.within import independent
from fitproof.operators.coded import require_room
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.triangular import CholeskyFactor, ranked_qr, tall_qr
from fitproof.tables.formula.coded_parts import CodedPart
from fitproof.tables.formula.encoder import Encoder


@dataclass(frozen=True, eq=False)
class Stack:
    """The design, the excluded instruments and the response less its offset, as rows.

    A *mix* is a row of weights on those. Its product with the triangle has all its inner products.

    Attributes
    ----------
    centre, means
        What was taken out of each row: a constant, and the effects of any levels.
    lengths
        Before those levels were taken out.
    """

    sample: Sample
    absorption: Absorption | None
    names: tuple[str, ...]
    is_endogenous: Sequence[bool]
    rows: Floats
    centre: Floats
    means: Floats | None = None
    lengths: Floats | None = None

    @classmethod
    def of(
        cls, family: GLM, sample: Sample, encoder: Encoder, parts: Sequence[CodedPart]
    ) -> "Stack":
        by_role = {part.role: part for part in parts}
        inner, outer = by_role["endogenous"].terms, by_role["instruments"]
        own = {sample.names[j] for t in encoder.terms if t.name in inner for j in t.columns}
        assert outer.encoder is not None
        given = enumerate(outer.encoder.names, int(outer.encoder.intercept))
        excluded = {name: j for j, name in given if name not in sample.names}
        design = ("Intercept",) * sample.intercept + sample.names
        require_room(4 * sample.n, len(design) + len(excluded) + 1, say("The fit", "拟合"))
        factors = [part for part in parts if part.role == "absorbed"]
        absorption = Absorption.of(family, sample, factors) if factors else None
        kept = None if absorption is None else absorption.pruning.rows
        sample = sample if absorption is None else absorption.sample
        rows = np.empty((len(design) + len(excluded) + 1, sample.n))
        rows[: sample.intercept], rows[sample.intercept : len(design)] = 1, sample.matrix.dense().T
        for row, j in zip(rows[len(design) :], excluded.values(), strict=False):
            assert outer.values is not None
            row[:] = outer.values[j] if kept is None else outer.values[j, kept]
        rows[-1] = sample.y if sample.offset is None else sample.y - sample.offset
        for name, row in zip(excluded, rows[len(design) :], strict=False):
            if not np.isfinite(row).all():
                raise InputError(
                    say(
                        f"The instrument {name} is not finite in every row.",
                        spaced("工具变量", name, "含有非有限值。"),
                    )
                )
        known = (*design, *excluded), [name in own for name in design]
        centre = rows.mean(axis=1) * bool(factors or sample.intercept)
        centre[: sample.intercept] = 0
        rows -= centre[:, None]
        if absorption is None:
            return cls(sample, None, *known, rows, centre)
        if sample.clusters is not None and kept is not None:
            sample = replace(sample, clusters=pd.factorize(sample.clusters)[0])
        lengths = np.sqrt(np.einsum("ij,ij,j->i", rows, rows, sample.w))
        means = absorption.absorber.effects(rows)
        within = absorption.absorber.less(rows, means)
        return cls(sample, absorption, *known, within, centre, means, lengths)

    @lazy
    def triangle(self) -> Floats:
        return tall_qr(Design.of(DenseMatrix(self.rows.T)), self.sample.weights)

    @property
    def absorbed(self) -> int:
        return 0 if self.absorption is None else self.absorption.rank

    def mixes(self, places: Indices | Sequence[int]) -> Floats:
        return np.eye(len(self.rows))[places]

    @property
    def sizes(self) -> Floats:
        return np.linalg.norm(self.triangle, axis=0) if self.lengths is None else self.lengths

    def factor(self, mixes: Floats, beside: Floats | float = 0.0) -> CholeskyFactor:
        """Less each mix that earlier ones explain, to its own rounding and that `beside` it."""
        columns, shares = self.triangle @ mixes.T, np.maximum(np.abs(mixes), beside)
        if self.absorption is not None:
            return independent(columns.T, shares @ self.sizes, None)
        uncentred = np.hypot(self.sizes, self.centre * self.triangle[0, 0])
        return ranked_qr(columns, shares @ uncentred)

    def orthonormal(self, mixes: Floats) -> Floats:
        """By Gram and Schmidt's order."""
        factor = self.factor(mixes)
        return np.asarray(factor.inverse_root().T @ mixes[factor.kept])

    def inner(self, left: Floats, right: Floats) -> Floats:
        return np.asarray((left @ self.triangle.T) @ (self.triangle @ right.T))

    def along(self, mixes: Floats, basis: Floats) -> Floats:
        """Their projections on orthonormal mixes."""
        return np.asarray(self.inner(mixes, basis) @ basis)


@dataclass(frozen=True, eq=False)
class Roles:
    """Places in the stack, without the redundant columns. `idle` names those of the instruments."""

    exogenous: Indices
    endogenous: Indices
    excluded: Indices
    aliasing: Aliasing
    idle: list[str]

    @classmethod
    def of(cls, stack: Stack) -> "Roles":
        is_endogenous, width = np.array(stack.is_endogenous), len(stack.is_endogenous)
        order = np.argsort(is_endogenous, kind="stable")
        factor = stack.factor(stack.mixes(order))
        kept = order[factor.kept]
        exogenous, endogenous = kept[~is_endogenous[kept]], kept[is_endogenous[kept]]
        offered = np.append(exogenous, np.arange(width, len(stack.names)))
        excluded = offered[stack.factor(stack.mixes(offered)).kept[len(exogenous) :]]
        idle = [stack.names[j] for j in np.setdiff1d(offered[len(exogenous) :], excluded)]
        found = cls(exogenous, endogenous, excluded, _aliasing(stack, factor, order), idle)
        found._check(stack)
        return found

    @property
    def regressors(self) -> Indices:
        return np.union1d(self.exogenous, self.endogenous)

    @property
    def instruments(self) -> Indices:
        return np.append(self.exogenous, self.excluded)

    def _check(self, stack: Stack) -> None:
        needed, count, n = len(self.endogenous), len(self.excluded), stack.sample.n
        if n <= len(self.instruments) + stack.absorbed:
            raise InputError(
                say(
                    f"The terms, the instruments and any absorbed effects use up all {n} rows.",
                    f"各项、工具变量和所吸收的固定效应已用尽全部 {n} 个观测的自由度。",
                )
            )
        if not needed:
            names = few([stack.names[j] for j in np.flatnonzero(stack.is_endogenous)])
            raise InputError(
                say(
                    f"{others(stack)} explain {names} wholly, so nothing is left to instrument.",
                    spaced(names, f"可由{others(stack)}完全解释，无法估计其效应。"),
                )
            )
        if count < needed:
            names = few([stack.names[j] for j in self.endogenous])
            raise InputError(
                say(
                    f"Too few instruments: {count} for the {needed} endogenous "
                    f"{'column' if needed == 1 else 'columns'} {names}. Each column needs one "
                    "that is not among the other terms.",
                    spaced(f"工具变量不足：内生变量有 {needed} 列（", names, "），")
                    + f"可用的工具变量只有 {count} 个。每一列都需要一个不在其他项中的工具变量。",
                )
                + "".join(say(" ", "") + note for note in self.notes(stack))
            )
        for j in self.endogenous:
            if len(stack.factor(stack.mixes([*self.instruments, j])).redundant):
                raise InputError(
                    say(
                        f"The instruments give {stack.names[j]} exactly, so they are as endogenous "
                        "as it is. If it is exogenous, write it among the other terms.",
                        spaced(stack.names[j], "可由工具变量完全确定，二者的内生性相同。")
                        + "若它是外生的，请写成普通的项。",
                    )
                )

    def notes(self, stack: Stack) -> list[str]:
        if not (names := few(self.idle)):
            return []
        return [
            say(
                f"Of no use as an instrument: {names}. {others(stack)}, with any earlier "
                "instruments, explain it wholly.",
                spaced(
                    "工具变量", names, f"可由{others(stack)}及前面的工具变量完全解释，未予使用。"
                ),
            )
        ]


def others(stack: Stack) -> str:
    if stack.absorption is None:
        return say("The other terms", "其他各项")
    return say("The absorbed effects and the other terms", "所吸收的固定效应和其他各项")


def _aliasing(stack: Stack, factor: CholeskyFactor, order: Indices) -> Aliasing:
    first, width = int(stack.sample.intercept), len(stack.sample.names)
    if not len(lost := order[factor.redundant] - first):
        return Aliasing.none(width)
    relations = np.zeros((len(lost), width + 1))
    relations[:, order + 1 - first] = null = factor.null_space().T
    if first:
        constants = relations[:, 0] - null @ stack.centre[order]
        sizes = np.abs(stack.centre) + stack.sizes / stack.sizes[0]
        # A constant that is only rounding would condemn a new row of zeros.
        relations[:, 0] = constants * (np.abs(constants) > 1e-12 * np.abs(null) @ sizes[order])
    return Aliasing(tuple(sorted(lost.tolist())), sparse.csr_array(relations[np.argsort(lost)]))
