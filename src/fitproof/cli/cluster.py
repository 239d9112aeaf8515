"""The cluster command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import fitproof as fp
from fitproof.cli.delivery import PRINT_ONLY, Delivery, OutputFile
from fitproof.cli.options import listed_names
from fitproof.cli.output import record_of
from fitproof.cli.source import AS_SAVED, Reading
from fitproof.display.language import say
from fitproof.errors import InputError

if TYPE_CHECKING:
    from fitproof.models.clustering.clustering import Clustering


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
    source: Reading = AS_SAVED,
    output: OutputFile = None,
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
        raise InputError(
            say(
                "--graph takes neighbors or gaussian. Give your own weights from Python.",
                "--graph 只能是 neighbors 或 gaussian。自定义权重请在 Python 中传入。",
            )
        )
    delivery.check([file], table=output)
    found = fp.spectral_clustering(
        source.read(file),
        clusters,
        neighbors,
        columns=listed_names(columns),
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
    graph = "clusters", "neighbors", "scaling", "parts"
    cuts = "cut", "normalized_cut", "ratio_cut"
    return record_of(
        found,
        *graph,
        *cuts,
        "notes",
        "eigenvalues",
        columns=found.names,
        sizes=found.sizes.tolist(),
        means=found.table().to_numpy().tolist(),
        rows=found.labels.index.tolist(),
        labels=found.labels.tolist(),
    )
