"""A formula applied to each chunk of a table."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln, xlogy

from fitproof.arrays import LARGEST, Floats, Indices
from fitproof.errors import InputError
from fitproof.models.regression.families import Binomial, Family, Poisson
from fitproof.models.regression.sample import Sample
from fitproof.operators.blocks import Block
from fitproof.operators.chunked import Chunked
from fitproof.operators.summaries import Triangle
from fitproof.tables import Encoder, ModelData, Table
from fitproof.tables.attrition import Attrition
from fitproof.tables.chunks import sliced, some_notes
from fitproof.tables.columns import Columns, complete_rows, factorize
from fitproof.tables.formula import parse_formula
from fitproof.tables.pieces import Pieces
from fitproof.tables.survey import Plan, Survey, learn, survey_of
from fitproof.tables.table import shown
from fitproof.terms import losses
from fitproof.terms.functions import RowSum
from fitproof.terms.row_losses import HalfSquare


def plan_of(formula: str, opening: Table, family: Family, extras: dict[str, str]) -> Plan:
    parsed = parse_formula(formula, opening, list(extras.values()))
    plan = Plan(formula, parsed, extras, isinstance(family, Binomial))
    opening.require(plan.columns)
    return plan


def attrition_of(plan: Plan, pieces: Pieces) -> Attrition:
    """It costs a pass, so the gaps are counted only if they take most of the first rows."""

    def counted(counts: Indices) -> Attrition:
        kept, dropped, *gaps = counts.tolist()
        return Attrition.of_counts(zip(plan.columns, gaps, strict=True), kept, dropped)

    first = counted(_gaps(plan, pieces.opening()))
    return counted(pieces.chunks.sum(partial(_gaps, plan))) if first.gaps else first


def _gaps(plan: Plan, table: Table) -> Indices:
    """How many rows are complete, how many are not, and each column's gaps."""
    kept = int(complete_rows(table, plan.columns).sum())
    return np.array([kept, len(table) - kept, *table.frame[plan.columns].isna().sum()])


@dataclass(frozen=True, eq=False)
class Design:
    """
    Attributes
    ----------
    data, sample
        Of a few rows that stand for all, and hold every level.
    """

    plan: Plan
    chunks: Chunked
    family: Family
    data: ModelData
    sample: Sample

    @classmethod
    def of(cls, plan: Plan, opening: Table, pieces: Pieces, family: Family, seed: int) -> "Design":
        """Least squares on plain numbers has nothing to learn, so its first chunk will do."""
        plan, chunks, survey = plan.knowing(pieces.samples(plan.columns)), pieces.chunks, None
        if (
            family.uses_t
            and not plan.needs_survey(opening)
            and all(f.wrapper != "poly" and "(" not in f.source for f in plan.factors)
        ):
            survey = survey_of(plan, seed, pieces.opening())
        whole: Survey | None = survey or chunks.sum(partial(survey_of, plan, seed))
        if whole is None:
            raise InputError("No rows are left to fit: each one lacks a value, or has no weight.")
        data = learn(plan, chunks, whole, opening.frame.columns)
        return cls(plan, sliced(chunks, len(data.names)), *_read(family, data))

    def blocks(self, kept: list[int] | None = None) -> Chunked:
        return self.chunks.then(Encoding(self.plan, self.data.encoder, self.family, kept))


def _read(family: Family, data: ModelData) -> tuple[Family, ModelData, Sample]:
    family, sample = family.read(data)
    return family, data, sample


@dataclass(frozen=True, eq=False)
class Encoding:
    """From a chunk of the table to a block. `kept` are the columns that are not redundant."""

    plan: Plan
    encoder: Encoder
    family: Family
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
        X = X if self.kept is None or len(self.kept) == X.shape[1] else X[:, self.kept]
        return Block(
            X, self._response(columns), roles.get("weights"), offset, columns.table.key, labels
        )

    def _matrix(self, columns: Columns) -> tuple[Floats, Floats | None]:
        """Plain columns are stacked as they lie, which spares a transpose."""
        factors = self.encoder.factors
        values = {source: factor.values(columns) for source, factor in factors.items()}
        plain = tuple(f.name for f in factors.values() if not (f.levels or f.wrapper))
        if 0 < len(plain) == len(factors) and plain == tuple(self.encoder.names):
            return np.concatenate(list(values.values())).T, None
        return self.encoder.assemble(values, columns)

    def _response(self, columns: Columns) -> Floats:
        response = self.plan.parsed.response
        if isinstance(self.family, Binomial):
            found = (
                columns.levels(response.column)
                if response.column
                else factorize(pd.Series(response.numbers(columns)))
            )
            return columns.match(
                shown(response.name), *found, list(self.family.levels), True
            ).astype(float)
        y = np.asarray(response.numbers(columns), float)
        if isinstance(self.family, Poisson):
            columns.refuse(
                f"The response {shown(response.name)}",
                y,
                y < 0,
                ", but a count cannot be negative.",
            )
        return y


def function_of(family: Family, block: Block) -> RowSum:
    if isinstance(family, Binomial):
        return losses.Logistic.function_of(block)
    if isinstance(family, Poisson):
        return losses.Poisson.function_of(block)
    return RowSum(HalfSquare(), block.y, block.weights)


@dataclass(frozen=True, eq=False)
class Totals:
    """What one pass finds of the rows themselves.

    Attributes
    ----------
    folds
        For each fold, the triangle of the columns and the target.
    constant
        The part of the log-likelihood that depends on no coefficient.
    counts_rows
        Whether each weight is a number of like rows.
    """

    rows: int
    dropped: int
    weightless: int
    constant: float
    folds: tuple[Triangle, ...]
    notes: tuple[Any, ...]
    counts_rows: bool

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.rows + other.rows,
            self.dropped + other.dropped,
            self.weightless + other.weightless,
            self.constant + other.constant,
            tuple(a + b for a, b in zip(self.folds, other.folds, strict=True)),
            some_notes(*self.notes, *other.notes),
            self.counts_rows and other.counts_rows,
        )

    @property
    def cases(self) -> int:
        return round(self.triangle.weight) if self.counts_rows else self.rows

    @property
    def triangle(self) -> Triangle:
        return sum(self.folds[1:], self.folds[0])


def totals_of(encoding: Encoding, shift: Floats, folds: int, seed: int, table: Table) -> Totals:
    columns, dropped = encoding.plan.kept(table)
    block = encoding.of(columns)
    constant = float(np.log(block.w).sum()) / 2
    if isinstance(encoding.family, Poisson):
        constant = float(block.w @ (xlogy(block.y, block.y) - block.y - gammaln(block.y + 1)))
    triangles = tuple(each.triangle(shift) for each in dealt(block, folds, seed))
    if not all(np.abs(each.R).max() < LARGEST for each in triangles):
        names = [*encoding.encoder.names, encoding.plan.parsed.response.name]
        for name, values in zip(names, [*block.X.T, block.y], strict=True):
            columns.refuse(shown(name), values, np.abs(values) > LARGEST, ". Rescale it.")
    return Totals(
        len(block),
        dropped,
        len(table.frame) - dropped - len(block),
        constant,
        triangles,
        table.notes,
        not len(block) or encoding.family.counts_rows(block.y, block.weights),
    )


def dealt(block: Block, folds: int, seed: int) -> list[Block]:
    """The block's rows in each fold, the same on every pass."""
    if folds == 1:
        return [block]
    rng = np.random.default_rng([seed, 1, *block.key])
    fold = (rng.permutation(len(block)) + rng.integers(folds)) % folds
    return [block.rows(fold == k) for k in range(folds)]
