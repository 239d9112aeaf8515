"""The options that say how a table is to be read."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

if TYPE_CHECKING:
    import pandas as pd

    from fitproof.tables import Table
    from fitproof.tables.reading import File


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True)
class Source:
    """
    Parameters
    ----------
    encoding
        The file's encoding, if it is not UTF-8, UTF-16, GB18030 or Windows-1252.
    decimal
        The decimal mark, where numbers such as 1,234 leave it in doubt.
    sheet
        A workbook's sheet, by name or by its place from 1.
    date_order
        dmy, mdy or ymd, where dates such as 01/02/2024 leave it in doubt.
    """

    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    date_order: str | None = None

    def open(self, file: Path) -> "File":
        from fitproof.tables.options import ReadOptions
        from fitproof.tables.reading import open_file

        return open_file(file, ReadOptions(**asdict(self)))

    def read(self, file: Path) -> "Table":
        return self.open(file).table()

    def write_beside(self, file: Path, results: "pd.DataFrame", output: Path) -> None:
        """Write the file's table as it was typed, with results under its rows' labels."""
        from fitproof.tables.reading import lines_of
        from fitproof.tables.writing import write_results

        opened = self.open(file)
        write_results(
            output, results.set_axis(lines_of(opened.table())[results.index]), opened.written()
        )


AS_SAVED = Source()
