"""The options that say how a table is to be read."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

if TYPE_CHECKING:
    import pandas as pd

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

    def write_beside(self, file: Path, results: "pd.DataFrame", output: Path) -> None:
        """Write the file's table as it was typed, with results under its rows' labels."""
        from fitproof.tables.reading import read_with_cells
        from fitproof.tables.writing import write_results

        table, written = read_with_cells(file, **asdict(self))
        assert table.lines is not None
        write_results(output, results.set_axis(table.lines[results.index]), written)


AS_SAVED = Source()
