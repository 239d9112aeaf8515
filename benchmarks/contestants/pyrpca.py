"""pyrpca's inexact augmented Lagrangian method."""

from pyrpca import rpca_pcp_ialm

from benchmarks.workloads import Answer, Array


def robust_pca(Y: Array, weight: float, tol: float) -> Answer:
    low_rank, _ = rpca_pcp_ialm(Y, weight, tol=tol, verbose=False)
    return low_rank.ravel(), 0.0
