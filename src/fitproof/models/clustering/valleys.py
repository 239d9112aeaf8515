"""Whether the points thin out between clusters.

The eigengap compares one cut with the next, so one very clean cut hides all the others, and a long
blob shows a gap that parts nothing. A valley in the density is evidence about one pair alone.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import qr
from scipy.spatial.distance import cdist

from fitproof.arrays import Floats, Indices
from fitproof.models.clustering.points import Points
from fitproof.models.clustering.tuning import Candidate

# Windows on the line from one centre (0) to the other (1). The inner ones just clear the centres.
_WINDOWS, _WIDTH = np.array([0, 1, 0.3, 0.4, 0.5, 0.6, 0.7]), 0.4
# A valley holds less than this share of the lower peak. Between a ring's halves it holds 0.73.
_SHALLOWEST = 0.6
# More points than this add only time: a valley is then many standard errors deep.
_MOST_COUNTED = 20_000
# Pivoting starts near the answer, and a valley needs only the bulk of each cluster.
_LLOYD_STEPS = 5
# Groups overlap on a line if they still do without this share of each. Two moons need a fifth.
_TAIL = 0.1


class Valleys:
    """A candidate's clusters, as groups of points."""

    def __init__(self, points: Points, found: Candidate) -> None:
        spectrum, k = found.spectrum, found.clusters
        self.weights = spectrum.graph.weights
        self.labels = spectrum.graph.parts if k == spectrum.zeros else _rough_labels(found)
        sample = slice(None, None, len(self.labels) // _MOST_COUNTED + 1)
        places, labels = points.unrounded[found.kept[sample]], self.labels[sample]
        self.groups = [places[labels == label] for label in range(k)]
        self.pairs = [(min(pair), max(pair)) for pair in enumerate(self._rivals())]

    def depths(self) -> Floats:
        """For each cluster, the depth of the valley towards the one most tied to it."""
        found = {(a, b): _depth(self.groups[a], self.groups[b]) for a, b in set(self.pairs)}
        return np.array([found[pair] for pair in self.pairs])

    def are_interlocked(self) -> bool:
        """Whether the clusters wind round each other, so that no straight line shows a valley."""
        return all(_overlap(self.groups[a], self.groups[b]) for a, b in set(self.pairs))

    def _rivals(self) -> Indices:
        """For each cluster, the one with most weight to it; with none, the nearest."""
        members = _members(self.labels, len(self.groups))
        centres = np.array([each.sum(axis=0) / max(len(each), 1) for each in self.groups])
        ties, apart = (members @ self.weights @ members.T).toarray(), cdist(centres, centres)
        np.fill_diagonal(ties, 0)
        np.fill_diagonal(apart, np.inf)
        return np.asarray(np.where(ties.any(axis=1), ties.argmax(axis=1), apart.argmin(axis=1)))


def _rough_labels(found: Candidate) -> Indices:
    """k-means from the rows that pivoting picks, at a small part of the cost of restarts."""
    k, spectrum = found.clusters, found.spectrum
    vectors = spectrum.vectors(k)
    rows = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    centres = rows[qr(vectors.T, mode="r", pivoting=True)[1][:k]]
    for _ in range(_LLOYD_STEPS):
        labels = (rows @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        members = _members(labels, k)
        centres = members @ rows / np.maximum(members.sum(axis=1), 1)[:, None]
    return np.asarray(labels)


def _members(labels: Indices, clusters: int) -> sparse.csc_array:
    size = len(labels)
    return sparse.csc_array((np.ones(size), labels, np.arange(size + 1)), shape=(clusters, size))


def _overlap(one: Floats, other: Floats) -> bool:
    if not (len(one) and len(other)):
        return False
    line = other.mean(axis=0) - one.mean(axis=0)
    return bool(np.quantile(one @ line, 1 - _TAIL) >= np.quantile(other @ line, _TAIL))


def _depth(one: Floats, other: Floats) -> float:
    """(peak - trough) / √(peak + trough), which is in standard errors; 0 for no valley."""
    first, second = _positions(one, other), _positions(other, one)
    peak, trough = _peak_and_trough(first, second)
    if trough >= _SHALLOWEST * peak:
        return 0.0
    # An arc's far end folds back over its centre, and looks like a peak. Its near half does not.
    one, other = one[first >= np.median(first)], other[second >= np.median(second)]
    near_peak, near_trough = _peak_and_trough(_positions(one, other), _positions(other, one))
    if near_trough > _SHALLOWEST * near_peak:
        return 0.0
    return float((peak - trough) / np.sqrt(peak + trough))


def _peak_and_trough(first: Floats, second: Floats) -> tuple[int, int]:
    """The lesser count of points at the two centres, and the least between them."""
    counts = (np.abs(np.r_[first, 1 - second] - _WINDOWS[:, None]) < _WIDTH / 2).sum(axis=1)
    return int(counts[:2].min()), int(counts[2:].min())


def _positions(group: Floats, other: Floats) -> Floats:
    """How far each point lies towards the other centre, from the centre of the rest of its group.

    In many dimensions a point pulls its own centre along, and any two groups would look apart.
    """
    if min(len(group), len(other)) < 2:
        return np.full(len(group), 0.5)
    centre, size = group.mean(axis=0), len(group)
    moved, line = group - centre, other.mean(axis=0) - centre
    own = np.einsum("ij,ij->i", moved, moved) / (size - 1)
    # The centres' own errors lengthen the line.
    length = line @ line - own.sum() / size - other.var(axis=0, ddof=1).sum() / len(other)
    if length <= 0:
        return np.full(size, 0.5)
    return np.asarray((moved @ line + own - own.mean()) / length)
