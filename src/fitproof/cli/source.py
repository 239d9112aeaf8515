"""The options that say how a table is to be read."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

if TYPE_CHECKING:
    from fitproof.tables import Table


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True)
class Source:
    """
    Parameters
    ----------
    encoding
        The file's encoding, if it is not UTF-8, UTF-16, GB18030 or Windows-1252.
    decimal
        The decimal mark, where the file leaves it in doubt.
    """

    encoding: str | None = None
    decimal: str | None = None

    def read(self, file: Path) -> "Table":
        from fitproof.tables import read_table

        return read_table(file, **asdict(self))


AS_SAVED = Source()
