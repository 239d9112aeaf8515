"""Build the model matrix, for the fitted rows and for new ones alike."""

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fitproof.arrays import every
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.operators.coded import CodedMatrix, Codes, as_coded
from fitproof.operators.crossed import CrossedMatrix
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.matrix import Matrix
from fitproof.tables.columns.table import Table, listed, shown
from fitproof.tables.formula.coding import Block, block_width, check_size
from fitproof.tables.formula.factors import Factor, known_rows
from fitproof.tables.formula.measures import NO_MEASURES, Measures
from fitproof.tables.formula.new_data import as_fitted
from fitproof.tables.formula.roles import Grouping
from fitproof.tables.formula.smooth_basis import columns_at
from fitproof.tables.formula.smooth_design import with_curves
from fitproof.tables.formula.variables import Columns, complete_rows
from fitproof.threads import map_threads

_VERSION = 1
# 4 MB of columns, which stay in the cache until they are turned into rows.
_BUFFER_CELLS = 2**17
_FEW_BUFFERS = 4  # More repay waking a thread.
# Each pair of a level's columns costs passes over the rows, about as so many more levels would.
_LEVELS_A_PAIR = 7

Array = NDArray[np.float64]
T = TypeVar("T")


@dataclass(frozen=True)
class FormulaTerm:
    """A term of a formula: its name, its positions in X, and the names of its factors."""

    name: str
    columns: tuple[int, ...]
    factors: frozenset[str]


class Encoded(NamedTuple):
    """The design and the offset of the rows that are `complete`."""

    matrix: Matrix
    offset: Array | None
    complete: NDArray[np.bool_]


class Encoder:
    """Everything needed to build X for new rows.

    Attributes
    ----------
    formula : str
        The formula, with "." and every product expanded.
    variables : tuple of str
        The table's columns that the right side needs.
    names : tuple of str
        The columns of X, which has none for the intercept.
    terms : tuple of FormulaTerm
    intercept : bool
    offsets : list of str
        The offset() terms, as written.
    measures : Measures
        What the numbers of each column measure.
    groupings : dict
        By role, the terms such as strata() that sort the rows into groups. X needs none of them.
    """

    def __init__(
        self,
        response: str,
        intercept: bool,
        factors: Iterable[Factor],
        coding: Iterable[tuple[Block, ...]],
        measures: Measures = NO_MEASURES,
        groupings: Mapping[str, Grouping] = MappingProxyType({}),
    ) -> None:
        self.groupings = dict(groupings)
        self._response, self.intercept, self._coding = response, intercept, list(coding)
        self.factors = {factor.source: factor for factor in factors}
        self._blocks = [block for blocks in self._coding for block in blocks]
        self._widths = [block_width(block, self.factors) for block in self._blocks]
        check_size(sum(self._widths))
        self.offsets = [f.source for f in self.factors.values() if f.wrapper == "offset"]
        self.names = tuple(itertools.chain(*map(self._block_names, self._blocks)))
        self.variables = tuple({n: None for f in self.factors.values() for n in f.variables})
        self.measures = measures.only(self.variables)
        _refuse_clashes(("Intercept",) * intercept + self.names)
        titles = [factor.name for factor in self.factors.values()]
        if len(set(titles)) < len(titles) or ":" in "".join(titles):  # Else terms cannot clash.
            _refuse_clashes([term.name for term in self.terms])

    @property
    def term_parts(self) -> list[list[str]]:
        """The names of each term's factors, in its own order."""
        widest = (max(blocks, key=len) for blocks in self._coding)
        return [[self.factors[source].name for source, _ in block] for block in widest]

    @lazy
    def terms(self) -> tuple[FormulaTerm, ...]:
        terms, widths, start = [], iter(self._widths), 0
        for blocks, parts in zip(self._coding, self.term_parts, strict=True):
            stop = start + sum(itertools.islice(widths, len(blocks)))
            terms.append(FormulaTerm(":".join(parts), tuple(range(start, stop)), frozenset(parts)))
            start = stop
        return tuple(terms)

    @lazy
    def formula(self) -> str:
        return self.formula_without(())

    @property
    def spelled(self) -> dict[str, str]:
        """Each term as a formula has it, by its name."""
        each = (":".join(part[0] for part in max(blocks, key=len)) for blocks in self._coding)
        return dict(zip((term.name for term in self.terms), each, strict=True))

    def formula_without(self, terms: Sequence[str]) -> str:
        spelled = [source for name, source in self.spelled.items() if name not in terms]
        right = ["0"] * (not self.intercept) + spelled + self.offsets
        right += [each.source for each in self.groupings.values()]
        return f"{self._response} ~ {' + '.join(right) or '1'}"

    @lazy
    def is_sum_of_columns(self) -> bool:
        """Whether X is the `variables` as they stand."""
        are_bare = all(f.column and not (f.wrapper or f.levels) for f in self.factors.values())
        return are_bare and self.names == self.variables

    @property
    def entries(self) -> int:
        """How many a new row has, with its factors as codes."""
        pairs = zip(self._blocks, self._widths, strict=True)
        return sum(self._coded_count(block, width) or width for block, width in pairs)

    @property
    def contrasted(self) -> set[str]:
        """The sources of the factors that leave out their reference level in some term."""
        return {source for block in self._blocks for source, reduced in block if reduced}

    def read(
        self,
        table: Table,
        also: Mapping[str, list[str]] = MappingProxyType({}),
        roles: Iterable[str] = (),
    ) -> Table:
        """A table with its columns, and `also` these with any levels, as they were when fitted.

        So are the columns of the groupings in these `roles`.
        """
        factors = [*self.factors.values(), *(p for r in roles for p in self.groupings[r].parts)]
        variables = {name: None for f in factors for name in f.variables}
        levels = {f.column: f.levels for f in factors if f.levels}
        measured = {name for f in factors if not (f.levels and f.column) for name in f.variables}
        compared = {name for f in factors for name in f.compared}
        needed = {
            name: [] if name in measured else levels[name]
            for name in variables
            if name not in compared
        }
        table.require(variables)
        return as_fitted(table, needed | dict(also), self.measures)

    def encode(self, table: Table, also: Mapping[str, list[str]] = MappingProxyType({})) -> Encoded:
        """Build X and the offset for a table, which need not hold the response.

        `also` names further columns that a complete row must fill, each with any levels it has.
        """
        return self.encode_read(self.read(table, also), also)

    def encode_read(self, table: Table, also: Iterable[str] = ()) -> Encoded:
        """As `encode`, for a table that `read` has given. A row beyond bs() is not complete."""
        complete = known_rows(table, self.factors.values()) & complete_rows(table, also)
        for factor in (f for f in self.factors.values() if f.wrapper == "bs"):
            complete[complete] = ~factor.is_beyond(Columns(table, np.flatnonzero(complete)))
        columns = Columns(table, np.flatnonzero(complete))
        values = {source: factor.values(columns) for source, factor in self.factors.items()}
        return Encoded(*self.assemble(values, columns, as_codes=True), complete)

    def assemble(
        self, values: dict[str, NDArray[Any]], columns: Columns, as_codes: bool | None = None
    ) -> tuple[Matrix, Array | None]:
        """The design and the offset, from the values of the factors.

        Factors are held `as_codes`, by default if that makes a fit quicker.
        """
        offsets = [values[source][0] for source in self.offsets]
        offset = np.sum(offsets, axis=0) if offsets else None
        widths = self._widths
        counts = [*map(self._coded_count, self._blocks, widths)]
        if as_codes is None and self.smooths:
            return self._curved(values, columns), offset
        if is_for_fit := as_codes is None and any(counts):
            as_codes = _codes_pay(len(columns.rows), widths, counts)
        if not (as_codes and any(counts)):
            return DenseMatrix(self._dense(self._blocks, self.names, values, columns, "C")), offset
        plain, places, factors = [], list[int](), list[Codes]()
        for block, start, width, count in zip(
            self._blocks, itertools.accumulate([0, *widths]), widths, counts, strict=False
        ):
            if count:
                factors += self._codes(block, start, values, columns)
            else:
                plain.append(block)
                places += range(start, start + width)
        numbers = self._dense(plain, [self.names[j] for j in places], values, columns, "F")
        at = np.array(places, np.intp)
        matrix = CodedMatrix(DenseMatrix(numbers), at, factors, len(self.names))
        return self._crossed(matrix, values) if is_for_fit else matrix, offset

    def _crossed(self, matrix: CodedMatrix, values: dict[str, NDArray[Any]]) -> CodedMatrix:
        """The blocks that hold no number follow from their factors' levels."""
        is_fixed = [all(self.factors[s].levels for s, _ in block) for block in self._blocks]
        sources = {s: None for b in itertools.compress(self._blocks, is_fixed) for s, _ in b}
        varying = np.flatnonzero(~np.repeat(is_fixed, self._widths)[matrix.places])
        factors = [(values[source], self.factors[source].width) for source in sources]
        return CrossedMatrix.of(matrix, factors, varying)

    def _curved(self, values: dict[str, NDArray[Any]], columns: Columns) -> Matrix:
        """With each smooth's first column as a number, and its others by their pieces."""
        is_plain = [all(self.factors[s].wrapper != "s" for s, _ in b) for b in self._blocks]
        coding = [(block,) for block, own in zip(self._blocks, is_plain, strict=True) if own]
        rest = Encoder(self._response, False, self.factors.values(), coding)
        plain = as_coded(rest.assemble(values, columns, as_codes=True)[0])
        places, curves = np.flatnonzero(np.repeat(is_plain, self._widths)), []
        for block in (b for b, own in zip(self._blocks, is_plain, strict=True) if not own):
            (source,) = (s for s, _ in block if self.factors[s].wrapper == "s")
            others = tuple(part for part in block if part[0] != source)
            by: Any = self._block(others, values, slice(None)) if others else None
            curves.append((values[source][0], self.factors[source].state[source], by))
        own = [each for _, each in self.smooths.values()]
        return with_curves(plain.renumbered(np.append(places, -1), len(self.names)), curves, own)

    def _coded_count(self, block: Block, width: int) -> int:
        """The entries that a row has in a block, if they are under half of its columns; else 0."""
        if width <= 2:
            return 0
        count = block_width(self._as_entries(block), self.factors)
        return count * (width > 2 * count)

    def _as_entries(self, block: Block) -> Block:
        """The parts of a block that multiply its codes: numbers, and sometimes narrow factors.

        A wide factor that other blocks hold too keeps the same codes in all, so that each level's
        columns can be eliminated together.
        """
        numeric = tuple(part for part in block if not self.factors[part[0]].levels)
        if len(block) - len(numeric) < 2:
            return numeric
        widest = max(block, key=lambda part: len(self.factors[part[0]].levels or ()))[0]
        others = tuple(part for part in block if part[0] != widest)
        is_shared = sum(source == widest for each in self._blocks for source, _ in each) > 1
        least = _LEVELS_A_PAIR * (block_width(others, self.factors) + 1) ** 2
        return others if is_shared and self.factors[widest].width >= least else numeric

    def _dense(
        self,
        blocks: list[Block],
        names: Sequence[str],
        values: dict[str, NDArray[Any]],
        columns: Columns,
        order: Literal["C", "F"],
    ) -> Array:
        X = _allocate(len(columns.rows), len(names), order)
        # Columns are written along a small buffer, as striding down X would miss the cache.
        step = max(_BUFFER_CELLS // max(X.shape[1], 1), 256)

        def fill(start: int) -> int | None:
            """Gives the first column that has overflowed."""
            rows = slice(start, start + step)
            with np.errstate(all="ignore"):
                buffer = np.concatenate([self._block(b, values, rows) for b in blocks])
            X[rows] = buffer.T
            return None if every(fine := np.isfinite(buffer)) else int(np.argmin(fine.all(axis=1)))

        starts = range(0, len(X) if blocks else 0, step)
        found = map_threads(fill, starts) if len(starts) > _FEW_BUFFERS else map(fill, starts)
        for start, column in zip(starts, found, strict=True):
            if column is not None:
                _refuse_overflow(names[column], X[: start + step, column], columns)
        return X

    def _codes(
        self, block: Block, start: int, values: dict[str, NDArray[Any]], columns: Columns
    ) -> list[Codes]:
        """One factor of all the block's cells, for each column of the part that multiplies them."""
        cells, places, shifts, stride = None, np.array([start]), np.zeros(1, np.intp), 1
        numeric = self._as_entries(block)
        for source, reduced in block:  # The first varies fastest.
            factor = self.factors[source]
            steps = (np.arange(factor.width) - reduced)[:, None] * stride
            if (source, reduced) not in numeric:
                own = np.asarray(values[source], np.intp)
                cells = own if cells is None else own * len(places) + cells
                places = np.where((steps < 0) | (places < 0), -1, steps + places).ravel()
            else:
                shifts = (steps[int(reduced) :] + shifts).ravel()
            stride *= factor.width - reduced
        assert cells is not None
        name = tuple(part[0] for part in block if part not in numeric)
        if not numeric:
            return [Codes(cells, places, None, name)]
        with np.errstate(all="ignore"):
            entries = self._block(numeric, values, slice(None))
        for shift, column in zip(shifts, entries, strict=True):
            _refuse_overflow(self.names[start + shift], column, columns)
        return [
            Codes(cells, np.where(places < 0, -1, places + shift), column, name)
            for shift, column in zip(shifts, entries, strict=True)
        ]

    @lazy
    def smooths(self) -> dict[str, tuple[Factor, NDArray[np.intp]]]:
        """By name, each curve's factor and its columns, of which the first is linear."""
        found = {}
        starts = itertools.accumulate([0, *self._widths])
        for block, start in zip(self._blocks, starts, strict=False):
            for axis, (source, _) in enumerate(block):
                if (factor := self.factors[source]).wrapper == "s":
                    shape = [self.factors[each].width - reduced for each, reduced in block]
                    places = start + np.arange(np.prod(shape)).reshape(shape, order="F")
                    for own in np.moveaxis(places, axis, 0).reshape(factor.width, -1, order="F").T:
                        found[self.names[own[0]].replace(f"{factor.name}[1]", factor.name)] = (
                            factor,
                            own,
                        )
        return found

    def with_knots(self, counts: Mapping[str, int], columns: Columns) -> "Encoder":
        """With these smooths learnt again, on so many knots."""
        factors = dict(self.factors)
        for source, count in counts.items():
            factors[source] = factor = factors[source].unlearnt()
            factor.state[source] = {"k": count}
            factor.learn(columns)
        own = self._coding, self.measures, self.groupings
        return Encoder(self._response, self.intercept, factors.values(), *own)

    def with_offset(self, offset: Factor) -> "Encoder":
        own = self._coding, self.measures, self.groupings
        return Encoder(self._response, self.intercept, [*self.factors.values(), offset], *own)

    def keep(self, term_names: Iterable[str]) -> "Encoder":
        """The encoder of some of the terms, with their columns unchanged and in the same order."""
        wanted = set(term_names)
        if unknown := wanted - {term.name for term in self.terms}:
            raise InputError(
                say(
                    f"The model has no term {listed(sorted(unknown))}.",
                    f"模型中没有项 {listed(sorted(unknown))}。",
                )
            )
        coding = [b for b, t in zip(self._coding, self.terms, strict=True) if t.name in wanted]
        used = {source for blocks in coding for block in blocks for source, _ in block}
        factors = [f for f in self.factors.values() if f.source in used or f.wrapper == "offset"]
        return Encoder(
            self._response, self.intercept, factors, coding, self.measures, self.groupings
        )

    def to_dict(self) -> dict[str, Any]:
        """The encoder in plain JSON types."""
        groupings = {role: copy.deepcopy(each.to_dict()) for role, each in self.groupings.items()}
        return {
            "version": _VERSION,
            "response": self._response,
            "intercept": self.intercept,
            "factors": [copy.deepcopy(factor.to_dict()) for factor in self.factors.values()],
            "terms": [[list(map(list, block)) for block in blocks] for blocks in self._coding],
            "formula": self.formula,
            "names": list(self.names),
            **({"groupings": groupings} if groupings else {}),
        } | ({"measures": self.measures.to_dict()} if self.measures != NO_MEASURES else {})

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Encoder":
        """Restore an encoder, checking every expression against the allow-list again."""
        try:
            if saved["version"] != _VERSION:
                raise ValueError(
                    say(
                        f"its version is {shown(saved['version'])}, not {_VERSION}",
                        f"其版本是 {shown(saved['version'])}，而不是 {_VERSION}",
                    )
                )
            factors = [Factor.from_dict(copy.deepcopy(each)) for each in saved["factors"]]
            coding = [
                tuple(tuple((source, bool(reduced)) for source, reduced in b) for b in blocks)
                for blocks in saved["terms"]
            ]
            measures = Measures.from_dict(saved["measures"]) if "measures" in saved else NO_MEASURES
            groupings = {r: Grouping.from_dict(g) for r, g in saved.get("groupings", {}).items()}
            left, intercept = str(saved["response"]), bool(saved["intercept"])
            encoder = cls(left, intercept, factors, coding, measures, groupings)
            if encoder.to_dict() != saved:
                raise ValueError(say("its parts disagree", "各部分互相矛盾"))
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            cause = (
                say(f"{error} is missing", f"缺少 {error}")
                if isinstance(error, KeyError)
                else str(error).rstrip(".")
            )
            raise InputError(
                say(
                    f"The saved formula is damaged: {cause}. Fit it again.",
                    f"保存的公式已损坏：{cause}。请重新拟合。",
                )
            ) from None
        return encoder

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder.from_dict, (self.to_dict(),)

    def _block_names(self, block: Block) -> list[str]:
        if len(block) == 1:
            return self.factors[block[0][0]].labels(block[0][1])
        return [*map(":".join, self._products(block, Factor.labels))]

    def products(self, describe: Callable[[Factor, bool], list[T]]) -> list[tuple[T, ...]]:
        """For each column, what it multiplies. `describe` takes what `Factor.labels` does."""
        return [each for block in self._blocks for each in self._products(block, describe)]

    def _products(
        self, block: Block, describe: Callable[[Factor, bool], list[T]]
    ) -> list[tuple[T, ...]]:
        each = [describe(self.factors[source], reduced) for source, reduced in block]
        return [parts[::-1] for parts in itertools.product(*each[::-1])]

    def _block(self, block: Block, values: dict[str, NDArray[Any]], rows: slice) -> Array:
        """A block's columns, of shape (width, rows). The first factor varies fastest."""
        product = None
        for source, reduced in block:
            part = values[source][..., rows]
            if levels := self.factors[source].levels:
                part = (part == np.arange(int(reduced), len(levels))[:, None]).astype(np.float64)
            elif self.factors[source].wrapper == "s":
                part = columns_at(part[0], self.factors[source].state[source])
            product = (
                part if product is None else (part[:, None] * product).reshape(-1, part.shape[1])
            )
        return np.asarray(product)


def _refuse_clashes(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        clashes = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(
            say(
                f"Two terms would be named {listed(clashes)}. Rename the column.",
                f"有两项会同名为 {listed(clashes)}。请给该列改名。",
            )
        )


def _codes_pay(rows: int, widths: list[int], counts: list[int]) -> bool:
    """By the nanoseconds that a row costs to write out or to look up, and in a Gram matrix.

    BLAS multiplies a pair of entries in about 0.04 ns, and a sum by level takes about 2 ns. Each
    pass costs some 50 µs more in the calls of a whole fit, which decides for small tables.
    """
    dummies = sum(width for width, count in zip(widths, counts, strict=True) if count)
    factors = sum(counts)
    passes = factors * (2 + (factors - 1) / 2 + sum(widths) - dummies)
    return rows * dummies * (2 + 0.04 * sum(widths)) > passes * (2 * rows + 50_000)


def _refuse_overflow(name: str, column: Array, columns: Columns) -> None:
    columns.refuse(
        say(f"The term {shown(name)}", f"项 {shown(name)}"),
        column,
        ~np.isfinite(column),
        say(". Rescale its columns.", "。请调整相关列的量纲。"),
    )


def _allocate(rows: int, width: int, order: Literal["C", "F"]) -> Array:
    check_size(width, rows)
    try:
        return np.empty((rows, width), order=order)
    except MemoryError:
        raise InputError(
            say(
                f"There is not enough free memory for {rows:,} rows of {width:,} columns.",
                f"可用内存不足以容纳 {rows:,} 行、{width:,} 列。",
            )
        ) from None
