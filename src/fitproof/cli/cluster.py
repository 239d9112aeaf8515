"""The cluster command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import fitproof as fp
from fitproof.cli.delivery import OUTPUT, PRINT_ONLY, Delivery
from fitproof.cli.options import check_table_name, items
from fitproof.cli.output import solution_record
from fitproof.cli.source import AS_SAVED, Source
from fitproof.errors import InputError

if TYPE_CHECKING:
    from fitproof.models.clustering.clustering import Clustering

_REPORTED = (
    "clusters",
    "neighbors",
    "scaling",
    "parts",
    "cut",
    "normalized_cut",
    "ratio_cut",
    "notes",
)


def cluster(
    file: Path,
    /,
    *,
    clusters: int | None = None,
    columns: str | None = None,
    standardize: bool | None = None,
    neighbors: int | None = None,
    graph: str = "neighbors",
    scale: float | None = None,
    laplacian: str = "random_walk",
    max_clusters: int = 10,
    seed: int = 0,
    source: Source = AS_SAVED,
    output: Annotated[Path | None, OUTPUT] = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Group a table's rows by spectral clustering.

    Example: `fitproof cluster points.csv --columns x,y --output labelled.csv --plot clusters.png`

    Parameters
    ----------
    file
        A table with a header.
    clusters
        How many. By default, the gaps between groups decide.
    columns
        Such as x,y. By default, all that hold numbers.
    standardize
        Divide each column by its standard deviation, or leave it as it is. By default, columns
        of unlike ranges are divided by their ranges.
    neighbors
        How many points each is joined to. By default it is tuned.
    graph
        neighbors, or gaussian to join every pair.
    scale
        A fixed width for the weights, in the data's units. By default each point has its own.
    laplacian
        random_walk, symmetric or unnormalized.
    max_clusters
        How far the count is sought.
    seed
        Seeds the random steps.
    output
        Write the table to this CSV file, with a column of clusters.
    """
    if graph == "precomputed":
        raise InputError("--graph takes neighbors or gaussian. Give your own weights from Python.")
    check_table_name(output)
    delivery.check([file], output=output)
    found = fp.spectral_clustering(
        source.read(file),
        clusters,
        neighbors,
        columns=None if columns is None else items(columns),
        graph=graph,
        scale=scale,
        laplacian=laplacian,
        standardize=standardize,
        max_clusters=max_clusters,
        seed=seed,
    )
    delivery.deliver(
        found,
        lambda: _record(found),
        {output: lambda path: source.write_beside(file, found.labels.to_frame(), path)},
    )


def _record(found: "Clustering") -> dict[str, Any]:
    return {
        "columns": found.names,
        **{name: getattr(found, name) for name in _REPORTED},
        "sizes": found.sizes.tolist(),
        "eigenvalues": found.eigenvalues.tolist(),
        "rows": found.labels.index.tolist(),
        "labels": found.labels.tolist(),
        **solution_record(found.solution),
    }
