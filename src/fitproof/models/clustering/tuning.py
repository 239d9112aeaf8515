"""The eigengap chooses among graphs, and among numbers of clusters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import SMALLEST, Indices
from fitproof.errors import InputError
from fitproof.models.clustering.eigenvectors import Spectrum
from fitproof.models.clustering.graphs import MANY_POINTS, Graph, gaussian_graph, neighbour_graph
from fitproof.models.clustering.points import Points
from fitproof.models.clustering.request import Request

_LADDER = (4, 5, 6, 8, 11, 15, 21, 30)
_SHORT_LADDER = (11, 21)
_MOST_GAUSSIAN = 5000
_MOST_EDGES = 50_000_000
_MOST_PARTS = 500
_STRAY_SHARE = 0.01
_FLOOR = 0.03
CLEAR = 3.0


@dataclass(frozen=True, eq=False)
class Candidate:
    """A graph, the spectrum of its `kept` vertices, and the number of clusters that suits it."""

    graph: Graph
    neighbors: int | None
    kept: Indices
    spectrum: Spectrum
    clusters: int
    by_valleys: bool = False

    @property
    def gap(self) -> float:
        """λₖ₊₁ / λₖ, which is infinite where the clusters are exactly the graph's parts."""
        if self.clusters < self.spectrum.zeros:
            return 1.0
        below, *above = self.spectrum.values[self.clusters - 1 :]
        return float(above[0] / below) if above and below > 0 else np.inf

    @property
    def clarity(self) -> float:
        """The gap, with λₖ raised by what a faint edge between clusters would add to it.

        A thin graph falls apart by chance, but then λₖ₊₁ is as small as that too.
        """
        k, spectrum = self.clusters, self.spectrum
        weights = spectrum.graph.weights
        if not spectrum.zeros <= k < len(spectrum.values) or not weights.nnz:
            return 0.0
        floor = _FLOOR * weights.data.mean() * k**1.5 / spectrum.masses.sum()
        return float(spectrum.values[k] / (spectrum.values[k - 1] + floor))


def assessed(graphs: Iterable[tuple[Graph, int | None]], request: Request) -> list[Candidate]:
    """Each graph, with its spectrum and the count at its clearest gap."""
    return [_assessed(graph, neighbors, request) for graph, neighbors in graphs]


def clearest(candidates: list[Candidate], request: Request) -> Candidate:
    """The graph with the clearest gap; of equals, the last, which has most edges."""
    best = max(reversed(candidates), key=lambda each: each.clarity)
    if request.clusters is None and best.spectrum.zeros == 1 and best.gap < CLEAR:
        return replace(best, clusters=1)
    return best


def graphs_of(points: Points, request: Request) -> Iterator[tuple[Graph, int | None]]:
    """Each graph worth trying, with its number of neighbours."""
    size, is_full = len(points.places), request.graph == "gaussian"
    unit = 1.0 if request.standardize else float(points.unit[0])
    scale = None if request.scale is None else max(request.scale / unit, SMALLEST)
    if is_full and size > _MOST_GAUSSIAN:
        raise InputError(
            f"A full Gaussian graph takes at most {_MOST_GAUSSIAN:,} distinct points, not "
            f'{size:,}. Use graph="neighbors".'
        )
    if size == 1 or (is_full and scale):
        yield gaussian_graph(points.places, points.copies, np.full(size, scale or 1.0)), None
        return
    counts = ladder(size, request)
    distances, which = points.neighbours(counts[-1])
    for count in counts:
        if is_full:
            widths = distances[:, count - 1] / 3
            yield gaussian_graph(points.vertices, points.copies, widths), count
        else:
            near = distances[:, :count], which[:, :count]
            yield neighbour_graph(*near, points.copies, scale), count


def ladder(size: int, request: Request) -> list[int]:
    """The numbers of neighbours to try, in rising order."""
    if request.neighbors is None:
        rungs = _LADDER if size <= MANY_POINTS else _SHORT_LADDER
        return [count for count in rungs if count < size] or [size - 1]
    count = min(int(request.neighbors), size - 1)
    if count * size > _MOST_EDGES:
        raise InputError(
            f"{count:,} neighbors for each of {size:,} points pass the limit of {_MOST_EDGES:,} "
            "edges. Ask for fewer."
        )
    return [count]


def _assessed(graph: Graph, neighbors: int | None, request: Request) -> Candidate:
    kept = _without_strays(graph, request.clusters or 1)
    found = _candidate(graph, neighbors, kept, request)
    has_cluster_for_each_part = graph.parts.max() + 1 == request.clusters
    if len(kept) < len(graph.copies) and has_cluster_for_each_part and found.gap < CLEAR:
        return _candidate(graph, neighbors, np.arange(len(graph.copies)), request)
    return found


def _candidate(graph: Graph, neighbors: int | None, kept: Indices, request: Request) -> Candidate:
    core = graph.among(kept)
    parts = int(core.parts.max()) + 1
    most = int(request.clusters or request.max_clusters)
    spectrum = Spectrum(core, request.laplacian, max(most + 1 - parts, 1), request.seed)
    spectrum.refine()
    if request.clusters:
        return Candidate(graph, neighbors, kept, spectrum, most)
    counts = range(parts, max(parts, min(most, len(kept) // 2)) + 1)
    options = [Candidate(graph, neighbors, kept, spectrum, k) for k in counts]
    return max(options, key=lambda each: each.clarity if each.clusters > 1 else -1)


def _without_strays(graph: Graph, clusters: int) -> Indices:
    """The vertices outside tiny parts. Each of those would use up a cluster."""
    rows = np.bincount(graph.parts, graph.copies)
    is_tiny = rows < max(3, _STRAY_SHARE * rows.sum() / max(clusters, 2))
    is_stray = is_tiny & (rows < rows[0] / 10)
    is_stray[_MOST_PARTS:] = True
    kept = np.flatnonzero(~is_stray[graph.parts])
    return kept if len(kept) >= clusters else np.arange(len(graph.copies))
