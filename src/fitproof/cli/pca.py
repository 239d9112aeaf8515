"""The pca command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import fitproof as fp
from fitproof.cli.delivery import OUTPUT, PRINT_ONLY, Delivery
from fitproof.cli.options import Flag, check_table_name, items
from fitproof.cli.output import frame_record, solution_record
from fitproof.cli.source import AS_SAVED, Source

if TYPE_CHECKING:
    from fitproof.models.components.result import PrincipalComponents


def pca(
    file: Path,
    /,
    *,
    components: float | None = None,
    scale: Flag = False,
    columns: str | None = None,
    source: Source = AS_SAVED,
    output: Annotated[Path | None, OUTPUT] = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Find the principal components of a table's columns.

    Example: `fitproof pca wine.csv --scale --components 0.9 --output scores.csv --plot pca.png`

    Parameters
    ----------
    file
        A CSV file with a header.
    components
        How many to keep, or the share of the variance to reach, such as 0.9. By default, all.
    scale
        Give every column a variance of 1 first. Use it when their units differ.
    columns
        The columns to use, with commas between. By default, all that hold numbers.
    output
        Write the table to this CSV file, with each row's scores beside it.
    """
    check_table_name(output)
    delivery.check([file], output=output)
    if components is not None and components.is_integer():
        components = int(components)
    chosen = None if columns is None else items(columns)
    fit = fp.pca(source.read(file), components, scale=scale, columns=chosen)
    files = {output: lambda path: source.write_beside(file, fit.scores, path)}
    delivery.deliver(fit, lambda: _record(fit), files)


def _record(fit: "PrincipalComponents") -> dict[str, Any]:
    return {
        "n": fit.n,
        "explained_variance": fit.explained_variance,
        "explained_variance_ratio": fit.explained_variance_ratio,
        "components": frame_record(fit.components),
        "loadings": frame_record(fit.loadings),
        "mean": fit.mean,
        "scale": fit.scale,
        "notes": fit.rows.notes,
        **solution_record(fit.solution),
    }
