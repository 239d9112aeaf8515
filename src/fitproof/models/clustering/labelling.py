"""From eigenvectors to a label for every vertex."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import cdist, squareform

from fitproof.arrays import Floats, Indices
from fitproof.models.clustering.graphs import by_size
from fitproof.models.clustering.k_means import k_means
from fitproof.models.clustering.neighbours import nearest
from fitproof.models.clustering.points import Points
from fitproof.models.clustering.tuning import Candidate

# The distances between so many points take 32 MB.
_MOST_SAMPLED = 2000


def partition(
    found: Candidate, points: Points | None, laplacian: str, seed: int
) -> tuple[Indices, Floats, Floats]:
    """Every vertex's label and embedding, and the orthonormal eigenvectors of the kept ones."""
    spectrum, k = found.spectrum, found.clusters
    labels = spectrum.graph.parts
    if k < spectrum.zeros:
        places = None if points is None else points.places[found.kept]
        labels = _merged(labels, k, places)
        # Sums of whole parts are eigenvectors of zero as well.
        shares = spectrum.masses / np.bincount(labels, spectrum.masses)[labels]
        vectors = np.eye(k)[labels] * np.sqrt(shares)[:, None]
    else:
        vectors = spectrum.vectors(k)
    if laplacian == "symmetric":
        rows = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    else:
        rows = vectors / np.sqrt(spectrum.masses)[:, None]
    if k > spectrum.zeros:
        labels = k_means(rows / np.abs(rows).max(), spectrum.graph.copies, k, seed)
    return (*_with_strays(found, points, labels, rows), vectors)


def _merged(parts: Indices, clusters: int, places: Floats | None) -> Indices:
    """Join the parts that come closest. With no distances, the smallest share the last cluster."""
    if places is None:
        return np.minimum(parts, clusters - 1)
    order = np.argsort(parts, kind="stable")
    is_sampled = np.r_[True, np.diff(parts[order]) > 0]
    is_sampled[:: len(order) // _MOST_SAMPLED + 1] = True
    sample = order[is_sampled]
    starts = np.unique(parts[sample], return_index=True)[1]
    apart = cdist(places[sample], places[sample])
    apart = np.minimum.reduceat(np.minimum.reduceat(apart, starts, axis=0), starts, axis=1)
    tree = linkage(squareform(apart, checks=False), "single")
    return np.asarray(cut_tree(tree, clusters).ravel()[parts], np.intp)


def _with_strays(
    found: Candidate, points: Points | None, labels: Indices, rows: Floats
) -> tuple[Indices, Floats]:
    """A stray copies the nearest kept point; with no distances, it joins the largest cluster."""
    size, kept = len(found.graph.copies), found.kept
    every, embedding = np.zeros(size, np.intp), np.zeros((size, rows.shape[1]))
    every[kept], embedding[kept] = by_size(labels, found.spectrum.graph.copies), rows
    if points is not None and len(kept) < size:
        strays = np.setdiff1d(np.arange(size), kept, assume_unique=True)
        hosts = kept[nearest(points.places[kept], points.places[strays], 1)[1][:, 0]]
        every[strays], embedding[strays] = every[hosts], embedding[hosts]
    return by_size(every, found.graph.copies), embedding
