"""The pca command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import fitproof as fp
from fitproof.cli.delivery import PRINT_ONLY, Delivery, OutputFile
from fitproof.cli.options import Flag, listed_names
from fitproof.cli.output import frame_record, record_of
from fitproof.cli.source import (
    AS_SAVED,
    BY_SIZE,
    Reading,
    Streaming,
    check_streamed_output,
)

if TYPE_CHECKING:
    import pandas as pd

    from fitproof.models.components.result import PrincipalComponents
    from fitproof.tables import Table
    from fitproof.tables.stream.pieces import Pieces


def pca(
    file: Path,
    /,
    *,
    components: float | None = None,
    scale: Flag = False,
    columns: str | None = None,
    source: Reading = AS_SAVED,
    streaming: Streaming = BY_SIZE,
    output: OutputFile = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Find the principal components of a table's columns.

    Example: `fitproof pca wine.csv --scale --components 0.9 --output scores.csv --plot pca.png`

    Parameters
    ----------
    file
        A table with a header: CSV, a workbook, Parquet, or a folder of CSV or Parquet files.
    components
        How many to keep, or the share of the variance to reach, such as 0.9. By default, all.
    scale
        Give every column a variance of 1 first. Use it when their units differ.
    columns
        The columns to use, with commas between. By default, all that hold numbers.
    output
        Write the table to this CSV file, with each row's scores beside it.
    """
    delivery.check([file], table=output)
    if components is not None and components.is_integer():
        components = int(components)
    chosen = listed_names(columns)
    if (pieces := source.pieces(file, streaming.choice)) is not None:
        check_streamed_output(output)
    with streaming.connected():
        fit = fp.pca(pieces or source.read(file), components, scale=scale, columns=chosen)

        def write(path: Path) -> None:
            if pieces is None:
                source.write_beside(file, fit.scores, path)
            else:
                _write_in_pieces(fit, pieces, path)

        delivery.deliver(fit, lambda: _record(fit), {output: write})


def _write_in_pieces(fit: "PrincipalComponents", pieces: "Pieces", path: Path) -> None:
    from fitproof.models.components.streamed import scores_of
    from fitproof.tables.formula.new_data import as_fitted
    from fitproof.tables.read.files import lines_of
    from fitproof.tables.write.results import write_pieces

    names = fit.rows.names

    def scored(table: "Table") -> "pd.DataFrame":
        scores = scores_of(fit.decomposition, names, as_fitted(table, dict.fromkeys(names, ())))
        return scores.set_axis(lines_of(table)[scores.index]).set_axis(fit.labels, axis=1)

    write_pieces(path, ((written, scored(table)) for table, written in pieces.as_written(names)))


def _record(fit: "PrincipalComponents") -> dict[str, Any]:
    names = "n", "explained_variance", "explained_variance_ratio", "mean", "scale"
    tables = {"components": frame_record(fit.components), "loadings": frame_record(fit.loadings)}
    return record_of(fit, *names, **tables, notes=fit.rows.notes)
