"""Build the model matrix, for the fitted rows and for new ones alike."""

import copy
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitproof.errors import InputError
from fitproof.tables.columns.table import Table, listed, shown
from fitproof.tables.formula.coding import Block, block_width, check_size
from fitproof.tables.formula.factors import Factor
from fitproof.tables.formula.measures import NO_MEASURES, Measures
from fitproof.tables.formula.new_data import as_fitted
from fitproof.tables.formula.variables import Columns, complete_rows

_VERSION = 1
# 4 MB of columns, which stay in the cache until they are turned into rows.
_BUFFER_CELLS = 2**19

Array = NDArray[np.float64]


@dataclass(frozen=True)
class FormulaTerm:
    """A term of a formula: its name, its positions in X, and the names of its factors."""

    name: str
    columns: tuple[int, ...]
    factors: frozenset[str]


class Encoded(NamedTuple):
    """One row of X and of the offset for each row of a table; NaN where `complete` is false."""

    X: Array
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
    """

    def __init__(
        self,
        response: str,
        intercept: bool,
        factors: Iterable[Factor],
        coding: Iterable[tuple[Block, ...]],
        measures: Measures = NO_MEASURES,
    ) -> None:
        self._response, self.intercept, self._coding = response, intercept, list(coding)
        self.factors = {factor.source: factor for factor in factors}
        self._blocks = [block for blocks in self._coding for block in blocks]
        check_size(sum(block_width(block, self.factors) for block in self._blocks))
        self.offsets = [f.source for f in self.factors.values() if f.wrapper == "offset"]
        names: list[str] = []
        terms, spelled = [], []
        for blocks in self._coding:
            start = len(names)
            names += [name for block in blocks for name in self._block_names(block)]
            sources = [source for source, _ in max(blocks, key=len)]
            parts = [self.factors[source].name for source in sources]
            columns = tuple(range(start, len(names)))
            terms.append(FormulaTerm(":".join(parts), columns, frozenset(parts)))
            spelled.append(":".join(sources))
        self.names, self.terms = tuple(names), tuple(terms)
        right = ["0"] * (not intercept) + spelled + self.offsets
        self.formula = f"{response} ~ {' + '.join(right) or '1'}"
        needed = (name for factor in self.factors.values() for name in factor.variables)
        self.variables = tuple(dict.fromkeys(needed))
        self.measures = measures.only(self.variables)
        for used in (["Intercept"] * intercept + names, [term.name for term in terms]):
            if clashes := [name for name, count in Counter(used).items() if count > 1]:
                raise InputError(f"Two terms would be named {listed(clashes)}. Rename the column.")

    def read(self, table: Table, also: Mapping[str, list[str]] = MappingProxyType({})) -> Table:
        """A table with its columns, and `also` these with any levels, as they were when fitted."""
        factors = self.factors.values()
        levels = {f.column: f.levels for f in factors if f.levels}
        measured = {name for f in factors if not (f.levels and f.column) for name in f.variables}
        compared = {name for f in factors for name in f.compared}
        needed = {
            name: [] if name in measured else levels[name]
            for name in self.variables
            if name not in compared
        }
        table.require(self.variables)
        return as_fitted(table, needed | dict(also), self.measures)

    def encode(self, table: Table, also: Mapping[str, list[str]] = MappingProxyType({})) -> Encoded:
        """Build X and the offset for a table, which need not hold the response.

        `also` names further columns that a complete row must fill, each with any levels it has.
        """
        return self.encode_read(self.read(table, also), also)

    def encode_read(self, table: Table, also: Iterable[str] = ()) -> Encoded:
        """As `encode`, for a table that `read` has given."""
        complete = complete_rows(table, [*self.variables, *also])
        columns = Columns(table, np.flatnonzero(complete))
        values = {source: factor.values(columns) for source, factor in self.factors.items()}
        X, offset = self.assemble(values, columns)
        if complete.all():
            return Encoded(X, offset, complete)
        return Encoded(
            _pad(X, complete), None if offset is None else _pad(offset, complete), complete
        )

    def assemble(
        self, values: dict[str, NDArray[Any]], columns: Columns
    ) -> tuple[Array, Array | None]:
        """X and the offset, from the values of the factors."""
        X = _allocate(len(columns.rows), len(self.names))
        # Columns are written along a small buffer, as striding down X would miss the cache.
        step = max(_BUFFER_CELLS // max(X.shape[1], 1), 256)
        for start in range(0, len(X) if self._blocks else 0, step):
            rows = slice(start, start + step)
            with np.errstate(all="ignore"):
                buffer = np.concatenate([self._block(b, values, rows) for b in self._blocks])
            X[rows] = buffer.T
            for column in np.flatnonzero(~np.isfinite(buffer).all(axis=1)):
                bad = ~np.isfinite(X[: start + step, column])
                term = f"The term {shown(self.names[column])}"
                columns.refuse(term, X[:, column], bad, ". Rescale its columns.")
        offsets = [values[source][0] for source in self.offsets]
        return X, np.sum(offsets, axis=0) if offsets else None

    def keep(self, term_names: Iterable[str]) -> "Encoder":
        """The encoder of some of the terms, with their columns unchanged and in the same order."""
        wanted = set(term_names)
        if unknown := wanted - {term.name for term in self.terms}:
            raise InputError(f"The model has no term {listed(sorted(unknown))}.")
        coding = [b for b, t in zip(self._coding, self.terms, strict=True) if t.name in wanted]
        used = {source for blocks in coding for block in blocks for source, _ in block}
        factors = [f for f in self.factors.values() if f.source in used or f.wrapper == "offset"]
        return Encoder(self._response, self.intercept, factors, coding, self.measures)

    def to_dict(self) -> dict[str, Any]:
        """The encoder in plain JSON types."""
        return {
            "version": _VERSION,
            "response": self._response,
            "intercept": self.intercept,
            "factors": [copy.deepcopy(factor.to_dict()) for factor in self.factors.values()],
            "terms": [[list(map(list, block)) for block in blocks] for blocks in self._coding],
            "formula": self.formula,
            "names": list(self.names),
        } | ({"measures": self.measures.to_dict()} if self.measures != NO_MEASURES else {})

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Encoder":
        """Restore an encoder, checking every expression against the allow-list again."""
        try:
            if saved["version"] != _VERSION:
                raise ValueError(f"its version is {shown(saved['version'])}, not {_VERSION}")
            factors = [Factor.from_dict(copy.deepcopy(each)) for each in saved["factors"]]
            coding = [
                tuple(tuple((source, bool(reduced)) for source, reduced in b) for b in blocks)
                for blocks in saved["terms"]
            ]
            measures = Measures.from_dict(saved["measures"]) if "measures" in saved else NO_MEASURES
            encoder = cls(
                str(saved["response"]), bool(saved["intercept"]), factors, coding, measures
            )
            if encoder.to_dict() != saved:
                raise ValueError("its parts disagree")
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise InputError(f"The saved formula is damaged: {cause}. Fit it again.") from None
        return encoder

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder.from_dict, (self.to_dict(),)

    def _block_names(self, block: Block) -> list[str]:
        labels = [self.factors[source].labels(reduced) for source, reduced in block]
        return [":".join(parts[::-1]) for parts in itertools.product(*labels[::-1])]

    def _block(self, block: Block, values: dict[str, NDArray[Any]], rows: slice) -> Array:
        """A block's columns, of shape (width, rows). The first factor varies fastest."""
        product = None
        for source, reduced in block:
            part = values[source][..., rows]
            if levels := self.factors[source].levels:
                part = (part == np.arange(int(reduced), len(levels))[:, None]).astype(np.float64)
            product = (
                part if product is None else (part[:, None] * product).reshape(-1, part.shape[1])
            )
        return np.asarray(product)


def _allocate(rows: int, width: int) -> Array:
    check_size(width, rows)
    try:
        return np.empty((rows, width))
    except MemoryError:
        raise InputError(
            f"There is not enough free memory for {rows:,} rows of {width:,} columns."
        ) from None


def _pad(values: Array, complete: NDArray[np.bool_]) -> Array:
    padded = np.full((len(complete), *values.shape[1:]), np.nan)
    padded[complete] = values
    return padded
