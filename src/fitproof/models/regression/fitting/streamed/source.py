"""A formula applied to each chunk of a table."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import LARGEST, Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.smooth import RowSum
from fitproof.lazy import lazy
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.sample import Sample, Size
from fitproof.models.regression.families.trials import outside_counts
from fitproof.operators.blocks import Block
from fitproof.operators.chunked import Chunked, total
from fitproof.operators.coded import CodedMatrix
from fitproof.operators.level_summaries import Summary
from fitproof.tables import Encoder, ModelData, Table
from fitproof.tables.columns.notes import bearing_on
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.attrition import Attrition
from fitproof.tables.formula.factors import Factor
from fitproof.tables.formula.parsing import parse_formula
from fitproof.tables.formula.roles import refuse_roles
from fitproof.tables.formula.subset import Subset
from fitproof.tables.formula.survey import Plan, Survey, learn, survey_of
from fitproof.tables.formula.variables import Columns, complete_rows, factorize
from fitproof.tables.stream.chunks import sliced, some_notes
from fitproof.tables.stream.pieces import Pieces


def plan_of(
    formula: str, opening: Table, family: GLM, extras: dict[str, str], subset: str | None
) -> Plan:
    parsed = parse_formula(formula, opening, list(extras.values()))
    refuse_roles(parsed.roles, family.formula_roles, family.name)
    condition = None if subset is None else Subset.of(subset, opening)
    plan = Plan(formula, parsed, extras, family.is_classifier, condition)
    opening.require(plan.columns)
    return replace(plan, response_has_levels=False) if _has_shares(plan, opening) else plan


def _has_shares(plan: Plan, opening: Table) -> bool:
    """A classifier's shares or counts may be too many to keep as levels. The first rows tell."""
    if not plan.response_has_levels or plan.parsed.beside:
        return plan.response_has_levels
    response, columns = plan.parsed.response, plan.kept(opening)[0]
    if response.wrapper or response.compared or any(map(columns.holds_levels, response.variables)):
        return False
    y = response.numbers(columns)
    return bool(((y > 0) & (y < 1)).any())


def attrition_of(plan: Plan, pieces: Pieces) -> Attrition:
    """It costs a pass, so the gaps are counted only if they take most of the first rows."""

    def counted(counts: Indices) -> Attrition:
        kept, dropped, *gaps = counts.tolist()
        return Attrition.of_counts(zip(plan.columns, gaps, strict=True), kept, dropped)

    first = counted(_gaps(plan, pieces.opening()))
    return counted(pieces.chunks.sum(partial(_gaps, plan))) if first.gaps else first


def _gaps(plan: Plan, table: Table) -> Indices:
    """How many rows are complete, how many are not, and each column's gaps."""
    table = table.rows(plan.subset.chosen(table).nonzero()[0]) if plan.subset else table
    kept = int(complete_rows(table, [*plan.used, *plan.extras.values()]).sum())
    return np.array([kept, len(table) - kept, *table.frame[plan.columns].isna().sum()])


@dataclass(frozen=True, eq=False)
class Source:
    """A table in pieces, and what a formula has learnt of it.

    Attributes
    ----------
    data, sample
        Of a few rows that stand for all, and hold every level.
    """

    plan: Plan
    chunks: Chunked
    family: GLM
    data: ModelData
    sample: Sample

    @classmethod
    def of(cls, plan: Plan, opening: Table, pieces: Pieces, family: GLM, seed: int) -> "Source":
        """Least squares on plain numbers has nothing to learn, so its first chunk will do."""
        plan, chunks, survey = plan.knowing(pieces.samples(plan.columns)), pieces.chunks, None
        if (
            family.is_least_squares
            and not plan.needs_survey(opening)
            and all(f.wrapper != "poly" and "(" not in f.source for f in plan.factors)
        ):
            survey = survey_of(plan, seed, pieces.opening())
        whole: Survey | None = survey or chunks.sum(partial(survey_of, plan, seed))
        if whole is None and plan.subset:
            raise plan.subset.refusal()
        if whole is None:
            raise InputError(
                say(
                    "No rows are left to fit: each one lacks a value, or has no weight.",
                    "没有可用于拟合的行：每一行都有缺失值或权重为零。",
                )
            )
        data = learn(plan, chunks, whole, opening.frame.columns)
        width = data.matrix.stored // data.matrix.shape[0]
        return cls(plan, sliced(chunks, width), *_read(family, data))

    def encoding(self, kept: list[int] | None = None) -> "Encoding":
        as_codes = isinstance(self.sample.matrix, CodedMatrix)
        return Encoding(self.plan, self.data.encoder, self.family, as_codes, kept)

    def blocks(self, kept: list[int] | None = None) -> Chunked:
        return self.chunks.then(self.encoding(kept))


def _read(family: GLM, data: ModelData) -> tuple[GLM, ModelData, Sample]:
    family, sample = family.read(data)
    return family, data, sample


@dataclass(frozen=True, eq=False)
class Encoding:
    """From a chunk of the table to a block. `kept` are the columns that are not redundant."""

    plan: Plan
    encoder: Encoder
    family: GLM
    as_codes: bool
    kept: list[int] | None = None

    def __call__(self, table: Table) -> Block:
        return self.of(self.plan.kept(table)[0])

    def of(self, columns: Columns) -> Block:
        if not len(columns.rows):
            return Block(
                np.empty((0, len(self.encoder.names if self.kept is None else self.kept))),
                np.empty(0),
            )
        X, offset = self._matrix(columns)
        roles = {
            role: columns.numbers(name)
            for role, name in self.plan.extras.items()
            if role != "cluster"
        }
        if (exposure := roles.get("exposure")) is not None:
            offset = np.log(exposure) + (0 if offset is None else offset)
        labels = None
        if (cluster := self.plan.extras.get("cluster")) is not None:
            codes, levels = columns.levels(cluster)
            labels = np.array(levels, object)[codes]
        if self.kept is not None and len(self.kept) < X.shape[1]:
            X = _columns(X, np.array(self.kept, np.intp))
        if (failures := self.plan.parsed.beside.get("failures")) is None:
            y, weights = self._response(columns), roles.get("weights")
        else:
            y, weights = self._shares(failures, columns)
        return Block(X, y, weights, offset, columns.table.key, labels)

    def _matrix(self, columns: Columns) -> tuple[Floats | CodedMatrix, Floats | None]:
        """Plain columns are stacked as they lie, which spares a transpose."""
        factors = self.encoder.factors
        values = {source: factor.values(columns) for source, factor in factors.items()}
        plain = tuple(f.name for f in factors.values() if not (f.levels or f.wrapper))
        if 0 < len(plain) == len(factors) and plain == tuple(self.encoder.names):
            return np.concatenate(list(values.values())).T, None
        matrix, offset = self.encoder.assemble(values, columns, self.as_codes)
        return matrix if isinstance(matrix, CodedMatrix) else matrix.dense(), offset

    def _shares(self, failures: Factor, columns: Columns) -> tuple[Floats, Floats]:
        """Each group's share of successes, and its number of trials."""
        both = self.plan.parsed.response, failures
        counts = [np.asarray(each.numbers(columns), float) for each in both]
        for factor, values in zip(both, counts, strict=True):
            is_outside, wanted = outside_counts(values, self.family.has_dispersion)
            advice = say(f", but it must be {wanted}.", f"，但它应为{wanted}。")
            columns.refuse(shown(factor.name), values, is_outside, advice)
        return counts[0] / (trials := counts[0] + counts[1]), trials

    def _response(self, columns: Columns) -> Floats:
        response = self.plan.parsed.response
        if self.family.is_classifier and not self.family.models_counts:
            found = (
                columns.levels(response.column)
                if response.column
                else factorize(pd.Series(response.numbers(columns)))
            )
            return columns.match(
                shown(response.name), *found, list(self.family.classes), True
            ).astype(float)
        y = np.asarray(response.numbers(columns), float)
        is_outside, wanted = self.family.outside(y)
        columns.refuse(
            say(f"The response {shown(response.name)}", f"因变量 {shown(response.name)}"),
            y,
            is_outside,
            say(f", but it must be {wanted}.", f"，但它必须是{wanted}。"),
        )
        return y


def _columns(X: Floats | CodedMatrix, kept: Indices) -> Floats | CodedMatrix:
    if not isinstance(X, CodedMatrix):
        return X[:, kept]
    part = X.columns(kept)
    return part if isinstance(part, CodedMatrix) and part.factors else part.dense()


def function_of(family: GLM, block: Block) -> RowSum:
    return family.function(block.y, block.weights)


def as_sample(block: Block) -> Sample:
    """Only its rows are of use, so its columns have no names."""
    return Sample(block.matrix, (), False, block.y, block.weights, block.offset)


@dataclass(frozen=True, eq=False)
class Totals:
    """What one pass finds of the rows themselves.

    Attributes
    ----------
    saturated
        The part of the log-likelihood that depends on no parameter.
    folds
        For each fold, the triangle of the columns and the target.
    """

    size: Size
    dropped: int
    weightless: int
    excluded: int
    saturated: float
    folds: tuple[Summary, ...]
    notes: tuple[Any, ...]

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.size + other.size,
            self.dropped + other.dropped,
            self.weightless + other.weightless,
            self.excluded + other.excluded,
            self.saturated + other.saturated,
            total(self.folds, other.folds),
            some_notes(*self.notes, *other.notes),
        )

    @lazy
    def triangle(self) -> Summary:
        found: Summary = reduce(total, self.folds)
        return found


def totals_of(encoding: Encoding, shift: Floats, folds: int, seed: int, table: Table) -> Totals:
    columns, dropped, excluded = encoding.plan.kept(table)
    block = encoding.of(columns)
    triangles: Any = (None,) * folds
    if len(block):
        if isinstance(block.X, CodedMatrix):  # Its Gram matrix would refuse, and name no row.
            _refuse_huge(encoding, block, columns)
        triangles = tuple(each.triangle(shift) for each in dealt(block, folds, seed))
        if not all(each.largest < LARGEST for each in triangles):
            _refuse_huge(encoding, block, columns)
    family, sample = encoding.family, as_sample(block)
    weightless = len(table.frame) - dropped - excluded - len(block)
    saturated = family.saturated(sample)
    lost, notes = (dropped, weightless, excluded), bearing_on(encoding.plan.columns, table.notes)
    return Totals(family.size(sample), *lost, saturated, triangles, notes)


def _refuse_huge(encoding: Encoding, block: Block, columns: Columns) -> None:
    X, names = block.X, encoding.encoder.names
    if isinstance(X, CodedMatrix):
        named: list[Any] = [*zip(X.places, X.numbers.dense().T, strict=True)]
        named += [(f.places.max(), f.values) for f in X.factors if f.values is not None]
    else:
        named = [*enumerate(X.T)]
    for name, values in [
        *((names[j], each) for j, each in named),
        (encoding.plan.parsed.response.name, block.y),
    ]:
        columns.refuse(
            shown(name), values, np.abs(values) > LARGEST, say(". Rescale it.", "。请调整量纲。")
        )


def dealt(block: Block, folds: int, seed: int) -> list[Block]:
    """The block's rows in each fold, the same on every pass."""
    if folds == 1:
        return [block]
    rng = np.random.default_rng([seed, 1, *block.key])
    fold = (rng.permutation(len(block)) + rng.integers(folds)) % folds
    return [block.rows(np.flatnonzero(fold == k)) for k in range(folds)]
