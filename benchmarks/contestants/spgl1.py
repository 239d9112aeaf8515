"""spgl1."""

from spgl1 import spg_bpdn

from benchmarks.workloads import Answer, Array


def basis_pursuit(X: Array, y: Array, radius: float, tol: float) -> Answer:
    coefs, *_ = spg_bpdn(X, y, radius, opt_tol=tol)
    return coefs, 0.0
