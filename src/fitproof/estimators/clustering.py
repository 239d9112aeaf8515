"""Spectral clustering."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import cluster
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.neighbors import NearestNeighbors, kneighbors_graph
from sklearn.utils import check_random_state

from fitproof.arrays import Floats, Indices
from fitproof.errors import InputError
from fitproof.estimators.checks import as_input_errors, one_of, tightened, validated
from fitproof.models.clustering.k_means import RESTARTS
from fitproof.models.clustering.neighbours import nearest
from fitproof.models.clustering.spectral_clustering import spectral_clustering

# The dense kernel then takes 3.2 GB.
_MOST_PAIRED = 20_000
# Past this ratio of deviations, one width gives the narrowest column under 4% of the weight.
_UNLIKE_SPREADS = 5.0


def _has_unlike_columns(X: Any) -> bool:
    if not isinstance(X, np.ndarray):
        return False
    spreads = (X - X[0]).std(axis=0)
    return bool(spreads.max() > _UNLIKE_SPREADS * spreads[spreads > 0].min(initial=np.inf))


class SpectralClustering(cluster.SpectralClustering):  # type: ignore[misc]
    """Group the rows by the eigenvectors of I - D⁻¹W, with `fitproof.spectral_clustering`.

    Parameters
    ----------
    n_clusters : int or None
        None chooses it, as `fitproof.spectral_clustering` does.
    affinity : str or callable
        scikit-learn's graphs, with `gamma`, `n_neighbors`, `degree`, `coef0` and `kernel_params`;
        or "self_tuning", fitproof's own graph of neighbours, which needs none of those. That also
        stands in for the default, "rbf" with gamma=1, where the columns' standard deviations
        differ over fivefold: a kernel would see only the columns in the largest units.
    n_components, assign_labels, n_init, random_state
        As in scikit-learn, but k-means starts at least ten times, and None is the seed 0.
    eigen_tol : float or "auto"
        Below 1e-8, it tightens the eigenvectors' residual. It never loosens it.
    eigen_solver, n_jobs, verbose
        Without effect on the answer.

    Attributes
    ----------
    labels_, affinity_matrix_
        As in scikit-learn. The matrix is None for fitproof's own graph.
    embedding_, eigenvalues_, solution_
        The coordinates that were grouped, the Laplacian's least eigenvalues, and the certificate.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X, or the vertices of a precomputed graph."""
        X = validated(self, X, dtype=np.float64, ensure_min_samples=2)
        one_of(self.assign_labels, "assign_labels", ("kmeans", "discretize", "cluster_qr"))
        count, seed = self.n_components or self.n_clusters, self._seed()
        tol = tightened(None if self.eigen_tol == "auto" else self.eigen_tol, 1e-8)
        with as_input_errors():
            self.affinity_matrix_ = W = self._weights(X)
            data, graph = (X, "neighbors") if W is None else (W, "precomputed")
            found = spectral_clustering(data, count, graph=graph, tol=tol, seed=seed)
            self.embedding_, self.eigenvalues_ = found.embedding, found.eigenvalues
            self.solution_, self.labels_ = found.solution, found.labels
            clusters = self.n_clusters or found.clusters
            if (self.assign_labels, clusters) != (
                "kmeans",
                found.clusters,
            ) or self.n_init > RESTARTS:
                self.labels_ = self._relabelled(found.embedding, clusters, seed)
        return self

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral | None):
            return int(self.random_state or 0)
        with as_input_errors():
            return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _weights(self, X: Any) -> Any:
        if self.affinity in ("self_tuning", "precomputed"):
            return X if self.affinity == "precomputed" else None
        if (self.affinity, self.gamma) == ("rbf", 1) and _has_unlike_columns(X):
            return None
        if self.affinity == "nearest_neighbors":
            near = self._neighbours(X)
        elif self.affinity == "precomputed_nearest_neighbors":
            search = NearestNeighbors(n_neighbors=self.n_neighbors, metric="precomputed")
            near = search.fit(X).kneighbors_graph(X)
        else:
            return self._kernel(X)
        return (near + near.T) / 2

    def _neighbours(self, X: Any) -> Any:
        """scikit-learn serves sparse rows, and words the refusals."""
        size, count = X.shape[0], self.n_neighbors
        if sparse.issparse(X) or not (isinstance(count, Integral) and 0 < int(count) <= size):
            return kneighbors_graph(X, count, include_self=True, n_jobs=self.n_jobs)
        ends = nearest(X, X, int(count))[1].ravel()
        starts = np.arange(0, len(ends) + 1, int(count))
        return sparse.csr_matrix((np.ones(len(ends)), ends, starts), shape=(size, size))

    def _kernel(self, X: Any) -> Any:
        if X.shape[0] > _MOST_PAIRED:
            raise InputError(
                f"A kernel joins every pair of rows, so it takes at most {_MOST_PAIRED:,}, not "
                f'{X.shape[0]:,}. Use affinity="self_tuning" or "nearest_neighbors".'
            )
        options = dict(self.kernel_params or {})
        if not callable(self.affinity):
            options |= {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        if self.affinity == "rbf" and isinstance(X, np.ndarray):
            X = X - np.median(X, axis=0)  # Its distances come from products, which an offset ruins.
        return pairwise_kernels(X, metric=self.affinity, filter_params=True, **options)

    def _relabelled(self, embedding: Floats, clusters: int, seed: int) -> Indices:
        """Strays have no place in the embedding, and join the largest cluster."""
        is_placed = embedding.any(axis=1)
        rows = embedding[is_placed] / np.abs(embedding).max()
        if self.assign_labels == "kmeans":
            starts = max(self.n_init, RESTARTS)
            placed = cluster.KMeans(clusters, n_init=starts, random_state=seed).fit_predict(rows)
        elif rows.shape[1] != clusters:
            raise InputError(f"assign_labels={self.assign_labels!r} needs n_components=n_clusters.")
        elif self.assign_labels == "cluster_qr":
            placed = cluster._spectral.cluster_qr(rows)
        else:
            placed = cluster._spectral.discretize(rows, random_state=seed)
        labels = np.full(len(embedding), np.bincount(placed).argmax())
        labels[is_placed] = placed
        return labels
