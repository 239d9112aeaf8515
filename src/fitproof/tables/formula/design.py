"""From a formula and a table to the arrays that a model is fitted on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fitproof.arrays import every, some
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import deferred
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.matrix import Matrix
from fitproof.tables.columns.dates import names_days
from fitproof.tables.columns.kinds import Labels
from fitproof.tables.columns.notes import bearing_on
from fitproof.tables.columns.table import Table, shown
from fitproof.tables.columns.totals import refuse_totals
from fitproof.tables.formula.attrition import Attrition
from fitproof.tables.formula.coded_parts import CodedPart, coded_parts
from fitproof.tables.formula.coding import check_size, code_terms
from fitproof.tables.formula.encoder import Encoder, FormulaTerm
from fitproof.tables.formula.factors import Factor
from fitproof.tables.formula.measures import Measure, Measures
from fitproof.tables.formula.parsing import Formula, shared_formula
from fitproof.tables.formula.response import (
    extra_values,
    labelled,
    response_of,
    role_values,
    source_of,
)
from fitproof.tables.formula.roles import refuse_repeats
from fitproof.tables.formula.rows import choose_rows, left_out, valueless_terms
from fitproof.tables.formula.signatures import CALLS, DATE_PARTS
from fitproof.tables.formula.subset import Subset
from fitproof.tables.formula.variables import Columns, complete_rows

# Text that only "." brought in, with more levels than this, is more likely names than groups.
_MOST_SWEPT_LEVELS = 100
# Two copies of so many, 256 kB each, take less time than a formula's usual steps.
_FEW_CELLS = 1 << 15


@dataclass(frozen=True)
class ModelData:
    """The complete rows of a table, as a formula asks for them.

    Attributes
    ----------
    matrix : Matrix
        The design, without a column for the intercept. `names` labels its columns.
    response : Series
        float64 if numeric; truth values, text and categoricals are left for the family to decode.
        Its index holds the labels of the rows kept, and `rows` their positions in the table.
    y : ndarray or None
        The response's values, if it is numeric. Most fits need no Series.
    offset : ndarray or None
        The sum of the offset() terms.
    extras : dict of Series
        The further columns that were asked for, by role, typed like the response. The formula adds
        its own `roles`: "failures" by cbind(), "entry" and "event" by Surv(), and "strata".
    variables : tuple of str
        The table's columns that the formula uses.
    dropped : int
        The number of rows left out for a missing value.
    encoder : Encoder
        Builds X for new rows.
    measures : Measures
        What the numbers of each column measure, the further ones' included.
    attrition : Attrition
        The columns that cost the rows that were dropped.
    subset, excluded
        The condition on the rows, and how many do not meet it.
    valueless : tuple of str
        The terms such as lag(x) that may lack a value where no cell is empty.
    parts, is_grouped
        What the formula's bars hold; and whether it has any of those, or a smooth.
    """

    matrix: Matrix
    response_name: str
    y: NDArray[np.float64] | None
    offset: NDArray[np.float64] | None
    extras: dict[str, pd.Series]
    rows: NDArray[np.intp]
    dropped: int
    encoder: Encoder
    measures: Measures
    attrition: Attrition
    response: pd.Series = deferred()
    dated: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    subset: Subset | None = None
    excluded: int = 0
    valueless: tuple[str, ...] = ()
    parts: tuple[CodedPart, ...] = ()
    is_grouped: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.encoder.names

    @property
    def intercept(self) -> bool:
        return self.encoder.intercept

    @property
    def terms(self) -> tuple[FormulaTerm, ...]:
        return self.encoder.terms

    @property
    def X(self) -> NDArray[np.float64]:
        """The design, written out."""
        return self.matrix.dense()

    def notes(self, table: Table) -> tuple[str, ...]:
        """What the reader skipped, and how many rows were then left out."""
        if read := table.notes:
            further = (str(each.name) for each in self.extras.values())
            read = bearing_on({*self.variables, *further}, read)
        if len(self.rows) == len(table) and not self.dated:
            return read
        weightless = len(table) - self.excluded - self.dropped - len(self.rows)
        return (
            *read,
            *([self.subset.note(self.excluded)] if self.subset and self.excluded else []),
            *left_out(self.dropped, weightless, self.dated, self.valueless),
            *self.attrition.notes,
        )


def model_data(
    formula: str,
    table: Table,
    extras: Mapping[str, str | ArrayLike] = MappingProxyType({}),
    has_classes: bool = False,
    subset: str | None = None,
    takes_groups: bool = False,
) -> ModelData:
    """Apply a formula to a table.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ log(x) + group"``.
    table : Table
    extras : mapping
        From a role ("weights", "exposure", "event", "strata", "cluster") to a column's name, or
        to an array with a value for each row. Such columns are left out of ".". Rows of weight
        zero are left out before anything is learnt, and are not counted as dropped.
    has_classes : bool
        Whether the response names classes, so that 01 and 1 are two.
    subset : str, optional
        A condition that the rows must meet, such as ``"age >= 18"``.
    takes_groups : bool
        Whether the formula may have bars and smooths.
    """
    table = table.pinned()
    sources = {role: source_of(role, given, table) for role, given in extras.items()}
    parsed = shared_formula(formula, table, [e for e in extras.values() if isinstance(e, str)])
    if not extras and subset is None and (plain := _of_plain(parsed, table)):
        return plain
    refuse_repeats(parsed.roles, extras)
    if parsed.is_grouped and not takes_groups:
        raise InputError(
            say(
                "Only regress takes a formula with a bar or s().",
                "只有 regress 支持含竖线或 s() 的公式。",
            )
        )
    parsed = parsed.unlearnt()
    factors, used = parsed.factors, parsed.variables
    table.require(used)
    condition = None if subset is None else Subset.of(subset, table)
    columns, dropped, excluded = choose_rows(table, parsed, sources, condition)
    rows = columns.rows
    needed = [(table, name) for name in used] + [*sources.values()]
    attrition = Attrition.of(needed, len(rows), dropped)
    with attrition.named_first():
        refuse_totals(table, used, rows)
        response, y = response_of(parsed.response, columns, has_classes and not parsed.beside)
        check_size(len(parsed.terms), len(rows))
        values = _learn(factors, columns, parsed.swept)
        with_numbers = [f for f in factors.values() if not f.levels or f.calls("cut", *DATE_PARTS)]
        measured = [name for f in with_numbers for name in f.variables]
        measured += [name for role, (_, name) in sources.items() if role.startswith("column ")]
        headers = set(table.headers)
        measures = Measures.of(columns, filter(headers.__contains__, dict.fromkeys(measured)))
        in_days = {n for f in with_numbers if not f.calls(*DATE_PARTS) for n in f.variables}
        in_parts = {name for f in with_numbers for name in f.variables} - in_days
        coding = code_terms(parsed.terms, parsed.intercept)
        intercept = parsed.intercept and all(part.role != "absorbed" for part, _ in parsed.parts)
        parts = tuple(coded_parts(parsed, columns, intercept)) if parsed.parts else ()
        encoder = Encoder(
            parsed.left, intercept, factors.values(), coding, measures, parsed.groupings
        )
        matrix, offset = encoder.assemble(values, columns)
        further = {r: extra_values(r, Columns(t, rows), name) for r, (t, name) in sources.items()}
        further |= {role: role_values(role, f, columns) for role, f in parsed.beside.items()}
        further |= {role: each.learn(columns) for role, each in parsed.groupings.items()}
    return ModelData(
        matrix=matrix,
        response_name=parsed.response.name,
        y=y,
        response=response,
        offset=offset,
        extras=further,
        rows=rows,
        dropped=dropped,
        encoder=encoder,
        measures=measures,
        attrition=attrition,
        dated=tuple(n for n in measures.columns if n not in in_parts and columns.holds_dates(n)),
        roles=parsed.roles,
        variables=(*used, *(condition.variables if condition else ())),
        subset=condition,
        excluded=excluded,
        valueless=valueless_terms(table, parsed, columns) if dropped else (),
        parts=parts,
        is_grouped=parsed.is_grouped,
    )


def _of_plain(parsed: Formula, table: Table) -> ModelData | None:
    """For a few complete rows of numbers and clean labels, of which only the levels are learnt.

    A loop then has one encoder.
    """
    used, count = parsed.variables, len(table)
    if not 0 < count * len(used) <= _FEW_CELLS or (numeric := _in_arithmetic(parsed)) is None:
        return None
    if table.is_from_text or table.is_piece or table.marks.missing:
        return None
    table.require(used)
    texts = [name for name in used if name in table.kinds]
    arrays = [table.plain_numbers(name) for name in used if name not in texts]
    if any(each is None for each in arrays) or not every(np.isfinite(cells := np.array(arrays))):
        return None
    columns, found = Columns(table, np.arange(count)), {}
    for name in texts:
        if name in numeric or not isinstance(kind := table.kinds[name], Labels) or kind.fault:
            return None
        if not (columns.holds_levels(name) and every(complete_rows(table, [name]))):
            return None
        found[name] = columns.levels(name)
        if not 2 <= len(found[name][1]) <= min(count / 2, _MOST_SWEPT_LEVELS):
            return None
    further = {role: role_values(role, f, columns) for role, f in parsed.beside.items()}
    response: Any
    if further or not parsed.response.column:
        response, y = response_of(parsed.response.unlearnt(), columns, False)
        if further and (y is None or some((y == 0) & (further["failures"].to_numpy() == 0))):
            return None  # A group with no trials is left out.
    else:
        response = partial(labelled, columns, y := cells[0].copy(), parsed.response.name)
    refuse_totals(table, used, columns.rows)
    check_size(len(parsed.terms), count)
    encoder = _shared_encoder(parsed, tuple([(name, *found[name][1]) for name in texts]))
    factors, first = encoder.factors, len(used) - len(encoder.variables)
    matrix: Matrix
    if encoder.is_sum_of_columns and encoder.variables == tuple(used[first:]):
        matrix, offset = DenseMatrix(cells[first:].T.copy()), None
    else:
        values = {
            s: found[str(f.column)][0] if f.levels else f.values(columns)
            for s, f in factors.items()
        }
        matrix, offset = encoder.assemble(values, columns)
    rest = encoder, encoder.measures, Attrition(count, 0, {}), response, (), parsed.roles
    return ModelData(
        matrix, parsed.response.name, y, offset, further, columns.rows, 0, *rest, tuple(used)
    )


@lru_cache(maxsize=32)
def _in_arithmetic(parsed: Formula) -> frozenset[str] | None:
    """The left side's columns, and those in expressions. None if more than levels are learnt."""
    left, factors = [parsed.response, *parsed.beside.values()], parsed.evaluated
    if parsed.parts or parsed.roles not in ((), ("failures",)) or any(f.wrapper for f in left):
        return None
    if any(map(names_days, parsed.variables)):
        return None
    if any(f.wrapper not in (None, "offset") or f.compared or f.calls(*CALLS) for f in factors):
        return None
    numeric = (*left, *(f for f in factors if f.wrapper or not f.column))
    return frozenset(name for f in numeric for name in f.variables)


@lru_cache(maxsize=32)
def _shared_encoder(parsed: Formula, texts: tuple[tuple[str, ...], ...]) -> Encoder:
    """Each of `texts` is a column's name, followed by its levels."""
    own, levels = parsed.unlearnt(), {name: rest for name, *rest in texts}
    for factor in own.factors.values():
        factor.levels = levels.get(factor.column or "", [])
        factor.width = len(factor.levels) or 1
    measures = Measures({name: Measure() for name in parsed.variables if name not in levels})
    coding = code_terms(own.terms, own.intercept)
    return Encoder(own.left, own.intercept, own.factors.values(), coding, measures)


def columns_used(
    formula: str, extras: Mapping[str, str | ArrayLike], subset: str | None, table: Table
) -> list[str]:
    """Those that `model_data` will read."""
    named = [each for each in extras.values() if isinstance(each, str)]
    tested = [] if subset is None else Subset.of(subset, table).variables
    return [*shared_formula(formula, table, named).variables, *named, *tested]


def _learn(
    factors: dict[str, Factor], columns: Columns, swept: set[str]
) -> dict[str, NDArray[Any]]:
    values, width = {}, 0
    for source, factor in factors.items():
        values[source] = factor.learn(columns)
        _refuse_identifier(factor, len(columns.rows), source in swept)
        width += 1 if factor.levels else factor.width
        check_size(width, len(columns.rows))
    return values


def _refuse_identifier(factor: Factor, rows: int, swept: bool) -> None:
    """Names and serial numbers would each get a coefficient, and fit the data perfectly."""
    count = len(factor.levels)
    most = min(rows / 2, _MOST_SWEPT_LEVELS) if swept else rows - 1
    if factor.wrapper is None and count > max(most, 4):
        raise InputError(
            say(
                f"Column {shown(factor.name)} has {count} different values in {rows} rows, like "
                f"an identifier. Leave it out with {shown('- ' + factor.source)}. To fit a "
                f"coefficient for each value, then add {shown(f'C({factor.source})')}.",
                f"列 {shown(factor.name)} 在 {rows} 行中有 {count} 个不同的值，像是编号。请用 "
                f"{shown('- ' + factor.source)} 将其排除。若确实要为每个值拟合一个系数，请再加上 "
                f"{shown(f'C({factor.source})')}。",
            )
        )
