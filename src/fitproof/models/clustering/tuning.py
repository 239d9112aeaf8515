"""The eigengap chooses among graphs, and among numbers of clusters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import SMALLEST, Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.clustering.eigenvectors import Spectrum
from fitproof.models.clustering.graphs import Graph, gaussian_graph, neighbour_graph
from fitproof.models.clustering.points import Points
from fitproof.models.clustering.request import MOST_CLUSTERS, Request

# Steps of about √2, from the fewest neighbours that hold a curve together. More than 30 only blur.
_LADDER = (4, 5, 6, 8, 11, 15, 21, 30)
# Two middling rungs go first. Where both show the same decisive gap, the rest would only repeat it.
_FIRST_RUNGS = (11, 21)
# Every pair of this many points is 200 MB, and the solver holds several copies.
_MOST_GAUSSIAN = 5000
# 400 MB for each array over the edges, of which there are several.
_MOST_EDGES = 50_000_000
# A part under this share of an average cluster is taken for outliers, if it is also under
# _BESIDE_LARGEST of the largest part: many small parts of one size are clusters.
_STRAY_SHARE, _BESIDE_LARGEST = 0.01, 0.1
# A faint edge, as a share of the mean weight: about that of a point's farthest neighbours.
_FLOOR = 0.03
# The least λₖ₊₁/λₖ that counts as a gap. A round blob's eigenvalues rise by less.
CLEAR = 3.0
# A gap that chance seldom gives, however few the points.
DECISIVE = 30.0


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
    """The graphs that had to be tried, thinnest first, each with the count at its clearest gap."""
    tried: list[Candidate] = []
    for graph, neighbors in graphs:
        tried.append(_assessed(graph, neighbors, request))
        if (
            tuple(each.neighbors for each in tried) == _FIRST_RUNGS
            and len({each.clusters for each in tried}) == 1
            and min(each.gap for each in tried) >= DECISIVE
            and tried[-1].clarity >= CLEAR
        ):
            break
    return sorted(tried, key=lambda each: each.neighbors or 0)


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
            say(
                f"A full Gaussian graph takes at most {_MOST_GAUSSIAN:,} distinct points, not "
                f'{size:,}. Use graph="neighbors".',
                f"完全高斯图最多支持 {_MOST_GAUSSIAN:,} 个不同的点，现有 {size:,} 个。请用 "
                'graph="neighbors"。',
            )
        )
    if size == 1 or (is_full and scale):
        yield gaussian_graph(points.places, points.copies, np.full(size, scale or 1.0)), None
        return
    counts = ladder(size, request)
    distances, which = points.neighbours(counts[-1])
    for count in sorted(counts, key=lambda count: count not in _FIRST_RUNGS):
        if is_full:
            # The last neighbour lies at three standard deviations.
            widths = distances[:, count - 1] / 3
            yield gaussian_graph(points.vertices, points.copies, widths), count
        else:
            near = distances[:, :count], which[:, :count]
            yield neighbour_graph(*near, points.copies, scale), count


def ladder(size: int, request: Request) -> list[int]:
    """The numbers of neighbours to try, in rising order."""
    if request.neighbors is None:
        return [count for count in _LADDER if count < size] or [size - 1]
    count = min(int(request.neighbors), size - 1)
    if count * size > _MOST_EDGES:
        raise InputError(
            say(
                f"{count:,} neighbors for each of {size:,} points pass the limit of "
                f"{_MOST_EDGES:,} edges. Ask for fewer.",
                f"{size:,} 个点各取 {count:,} 个近邻，超过了 {_MOST_EDGES:,} 条边的上限。"
                "请减少近邻数。",
            )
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
    # A lone point or a pair is no cluster, however few the rows.
    is_tiny = rows < max(3, _STRAY_SHARE * rows.sum() / max(clusters, 2))
    is_stray = is_tiny & (rows < _BESIDE_LARGEST * rows[0])
    is_stray[MOST_CLUSTERS:] = True
    kept = np.flatnonzero(~is_stray[graph.parts])
    return kept if len(kept) >= clusters else np.arange(len(graph.copies))
