"""What a fitted model remembers of its columns, so as to read new rows in the same way."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.tables.columns import dates
from fitproof.tables.columns.kinds import Dates, Numbers
from fitproof.tables.columns.options import DATE_ORDERS
from fitproof.tables.formula.variables import Columns, complete_rows


@dataclass(frozen=True)
class Measure:
    """What a column's numbers measure.

    Attributes
    ----------
    unit
        What was taken off the numbers, if anything.
    century, date_order
        For dates: the first of the hundred years that two digits stand for in new rows, and the
        order of day and month where that is known.
    is_serial
        Whether plain numbers are a spreadsheet's count of days, for which new rows may hold dates.
    """

    unit: str = ""
    century: int | None = None
    date_order: str | None = None
    is_serial: bool = False

    def __post_init__(self) -> None:
        is_sound = type(self.century) in (int, type(None)) and type(self.is_serial) is bool
        if not (is_sound and type(self.unit) is str and self.date_order in (None, *DATE_ORDERS)):
            raise ValueError(
                say(
                    "a column has a wrong unit, century or order of dates",
                    "某列的单位、世纪或日期顺序有误",
                )
            )

    @property
    def is_date(self) -> bool:
        return self.century is not None

    @property
    def takes_dates(self) -> bool:
        return self.is_date or self.is_serial

    @classmethod
    def of(cls, columns: Columns, name: str) -> "Measure":
        table = columns.table
        kind, is_plain = table.kinds.get(name), table.plain_kind(name) is not None
        if is_plain and kind is None and not dates.names_days(name):
            return _PLAIN
        stored = table.column(name).dtype.kind
        if stored not in "biufm" and columns.holds_dates(name):
            days = _filled(columns, name)
            century = 1920 + round((days.min() + days.max()) / 2 / 365.25)
            return cls("", century, kind.known_order if isinstance(kind, Dates) else None)
        if unit := kind.unit if isinstance(kind, Numbers) else "":
            return cls(unit)
        may_be_serial = stored in "iuf" and dates.names_days(name)
        return cls(is_serial=may_be_serial and dates.are_serial(_filled(columns, name)))


_PLAIN = Measure()


def _filled(columns: Columns, name: str) -> Floats:
    """A term such as lag(d) needs no value in a fitted row itself."""
    is_filled = complete_rows(columns.table, [name])[columns.rows]
    return Columns(columns.table, columns.rows[is_filled]).numbers(name)


@dataclass(frozen=True)
class Measures:
    """The measure of each column of numbers, and the user's own marks for a `missing` value.

    A model of format 1 or 2 has neither.
    """

    columns: Mapping[str, Measure] = field(default_factory=dict)
    missing: tuple[str, ...] = ()

    @classmethod
    def of(cls, columns: Columns, names: Iterable[str]) -> "Measures":
        return cls({name: Measure.of(columns, name) for name in names}, columns.table.marks.missing)

    def only(self, names: Iterable[str]) -> "Measures":
        return Measures({n: self.columns[n] for n in names if n in self.columns}, self.missing)

    def to_dict(self) -> dict[str, Any]:
        """In plain JSON types."""
        columns = {name: asdict(measure) for name, measure in self.columns.items()}
        return {"columns": columns, "missing": list(self.missing)}

    @classmethod
    def from_dict(cls, saved: Any) -> "Measures":
        """Damage raises ValueError."""
        try:
            columns = {name: Measure(**each) for name, each in saved["columns"].items()}
            measures = cls(columns, tuple(map(str, saved["missing"])))
            if measures.to_dict() == saved:
                return measures
        except (TypeError, LookupError, AttributeError):
            pass
        raise ValueError(say("the measures of its columns are not whole", "各列的量纲信息不完整"))


NO_MEASURES = Measures()
