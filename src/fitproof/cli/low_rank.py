"""The commands that work on a table as a matrix of low rank."""

from pathlib import Path
from typing import Any

import fitproof as fp
from fitproof.cli.delivery import PRINT_ONLY, Delivery, OutputFile
from fitproof.cli.options import Flag, listed_names
from fitproof.cli.output import record_of
from fitproof.cli.source import AS_SAVED, Reading


def complete(
    file: Path,
    /,
    *,
    columns: str | None = None,
    penalty: float | None = None,
    exact: Flag = False,
    source: Reading = AS_SAVED,
    output: OutputFile = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Fill in the empty cells of a table of numbers.

    Example: `fitproof complete scores.csv --output filled.csv`

    Parameters
    ----------
    file
        A table with a header.
    columns
        The columns to use, with commas between. By default, the numeric ones.
    penalty
        The weight of the nuclear norm. By default held-out cells choose it.
    exact
        Fit every known cell exactly.
    output
        Write the table, with the filled columns beside it, to this file.
    """
    delivery.check([file], table=output)
    found = fp.complete_matrix(
        source.read(file), penalty, exact=exact, columns=listed_names(columns)
    )
    delivery.deliver(
        found,
        lambda: _record(found, "penalty", "filled"),
        {output: lambda path: source.write_beside(file, found.filled.add_prefix("filled "), path)},
    )


def robust_pca(
    file: Path,
    /,
    *,
    columns: str | None = None,
    weight: float | None = None,
    source: Reading = AS_SAVED,
    output: OutputFile = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Split a table of numbers into a pattern of low rank and a few gross errors.

    Example: `fitproof robust-pca sensors.csv --output parts.csv`

    Parameters
    ----------
    file
        A table with a header. Cells may be empty.
    columns
        The columns to use, with commas between. By default, the numeric ones.
    weight
        The price of an error. A larger one leaves fewer.
    output
        Write the table, with both parts beside it, to this file.
    """
    delivery.check([file], table=output)
    found = fp.robust_pca(source.read(file), weight, columns=listed_names(columns))
    parts = found.low_rank.add_prefix("low-rank ").join(found.sparse.add_prefix("sparse "))
    delivery.deliver(
        found,
        lambda: _record(found, "weight", "low_rank", "sparse"),
        {output: lambda path: source.write_beside(file, parts, path)},
    )


def _record(found: Any, strength: str, *parts: str) -> dict[str, Any]:
    tables = {name: getattr(found, name).to_dict("list") for name in parts}
    return record_of(found, "rank", "singular_values", strength, notes=found.source.notes, **tables)
