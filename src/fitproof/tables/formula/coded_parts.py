"""A formula's absorbed factors, random terms and instruments, in the fitted rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.operators.coded import require_room
from fitproof.tables.formula.coding import code_terms
from fitproof.tables.formula.encoder import Encoder
from fitproof.tables.formula.factors import Factor
from fitproof.tables.formula.measures import Measures
from fitproof.tables.formula.parsing import Formula
from fitproof.tables.formula.parts import Role
from fitproof.tables.formula.roles import Grouping
from fitproof.tables.formula.variables import Columns

Terms = Sequence[tuple[Factor, ...]]


@dataclass(frozen=True, eq=False)
class CodedPart:
    """One part in the fitted rows.

    Attributes
    ----------
    codes, labels
        Each row's group, and the groups' labels.
    encoder, values
        For a random term, a row of values for each of its columns; None for a bare intercept.
        For the instruments, the same of all that is exogenous. For the endogenous, their terms.
    """

    role: Role
    grouping: Grouping | None = None
    codes: Indices | None = None
    labels: Sequence[str] = ()
    encoder: Encoder | None = None
    values: Floats | None = None
    terms: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return "" if self.grouping is None else self.grouping.title

    def on(self, rows: Indices) -> "CodedPart":
        """In some of the rows, with only the groups that they have."""
        found = replace(self, values=None if self.values is None else self.values[:, rows])
        if self.codes is None:
            return found
        is_seen = np.bincount(codes := self.codes[rows], minlength=len(self.labels)) > 0
        labels = [self.labels[j] for j in np.flatnonzero(is_seen).tolist()]
        return replace(found, codes=(np.cumsum(is_seen) - 1)[codes], labels=labels)

    @property
    def columns(self) -> set[str]:
        own = self.encoder
        return set() if own is None else {*own.names, *["Intercept"] * own.intercept}


def coded_parts(parsed: Formula, columns: Columns, intercept: bool) -> Iterator[CodedPart]:
    """`intercept` is whether one is fitted, and not absorbed."""
    learnt: dict[str, tuple[Grouping, Indices, list[str]]] = {}
    sides = {part.role: side for part, side in parsed.parts if side}

    def encoded(
        terms: Terms, is_spanned: bool, has_ones: bool, levels: int = 0
    ) -> tuple[Encoder, Floats | None]:
        factors = {f.source: f.unlearnt() for term in terms for f in term}
        values = {source: factor.learn(columns) for source, factor in factors.items()}
        measured = {n: None for f in factors.values() if not f.levels for n in f.variables}
        coding = code_terms([tuple(factors[f.source] for f in t) for t in terms], is_spanned)
        measures = Measures.of(columns, measured)
        encoder = Encoder(parsed.left, has_ones, factors.values(), coding, measures)
        if levels:  # Refused before its columns are written out.
            entries = variance_entries([(levels, len(encoder.names) + has_ones)])
            require_room(1, entries, say("This model", "该模型"))
        return encoder, rows_of(encoder, values, columns)

    for part, side in parsed.parts:
        if side is not None:
            _check_side(part.role, side)
        if part.grouping is not None:
            if part.grouping.source not in learnt:
                own = part.grouping.unlearnt()
                learnt[own.source] = own, *own.codes(columns)
            groups = learnt[part.grouping.source]
        if side is None:
            yield CodedPart(part.role, *groups)
        elif part.role == "random" and part.is_correlated:
            coded = encoded(side.terms, side.intercept, side.intercept, len(groups[2]))
            yield CodedPart(part.role, *groups, *coded)
        elif part.role == "random":
            alone: list[Terms] = [[term] for term in side.terms]
            for terms in [[], *alone] if side.intercept else alone:
                coded = encoded(terms, side.intercept, not terms, len(groups[2]))
                yield CodedPart(part.role, *groups, *coded)
        elif part.role == "instruments":
            inner = {_key(term) for term in sides["endogenous"].terms}
            _check_exogenous(inner, [t for t in parsed.terms if _key(t) not in inner], side.terms)
            outer = {_key(t): t for t in (*parsed.terms, *side.terms) if _key(t) not in inner}
            encoder, values = encoded(list(outer.values()), parsed.intercept, intercept)
            names = tuple(t.name for t in encoder.terms if t.factors not in _names(parsed.terms))
            yield CodedPart(part.role, encoder=encoder, values=values, terms=names)
        else:
            own_terms = (t for t in parsed.terms if _key(t) in map(_key, side.terms))
            yield CodedPart(part.role, terms=tuple(":".join(f.name for f in t) for t in own_terms))


def variance_entries(shapes: Sequence[tuple[int, int]]) -> int:
    """The numbers that a search for variances holds, given each term's groups and columns."""
    count = sum(depth * (depth + 1) // 2 for _, depth in shapes)
    return 3 * count * (count + sum(depth * (levels + depth) for levels, depth in shapes))


def rows_of(encoder: Encoder, values: dict[str, NDArray[Any]], columns: Columns) -> Floats | None:
    """A row for each column, the intercept's included. None if that is the only one."""
    if not encoder.names:
        return None
    entries = encoder.assemble(values, columns)[0].dense()
    return np.vstack([np.ones((int(encoder.intercept), len(entries))), entries.T])


def _key(term: tuple[Factor, ...]) -> frozenset[str]:
    return frozenset(factor.source for factor in term)


def _names(terms: Terms) -> set[frozenset[str]]:
    return {frozenset(factor.name for factor in term) for term in terms}


def _check_exogenous(endogenous: set[frozenset[str]], others: Terms, instruments: Terms) -> None:
    for term in (*instruments, *others):
        if any(_key(term) >= each for each in endogenous):
            name = ":".join(factor.name for factor in term)
            raise InputError(
                say(
                    f"{name} is endogenous, or holds a term that is. So it can be neither an "
                    "instrument nor an ordinary term. Write it only before the last ~.",
                    f"{name} 是内生的或含有内生项，不能用作工具变量，也不能作为普通的项。"
                    "请只把它写在最后一个 ~ 之前。",
                )
            )


def _check_side(role: Role, side: Formula) -> None:
    is_empty = not (side.terms or (side.intercept and role == "random"))
    if is_empty or side.offsets or side.parts or side.groupings or side.is_grouped:
        raise InputError(
            say(
                "Random effects and instruments take ordinary terms, and at least one: no "
                "offset(), strata(), s() or further bar.",
                "随机效应和工具变量部分至少要有一项，且只能是普通的项，不能含 offset()、strata()、"
                "s() 或其他竖线。",
            )
        )
