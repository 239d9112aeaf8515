"""How far each fit is from the work that it cannot avoid, and how it grows with the rows."""

import os
import sys
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from benchmarks import report
from benchmarks.environments import variables
from benchmarks.race import peak_bytes
from benchmarks.tuned import LINEUPS
from benchmarks.workloads import SEED, WORKLOADS, Array

_HEADER = ("Workload", "Floor", "Its ms", "Fit / floor", "Time × for rows ×10", "Memory ×")
_PATHS = ("lasso_path_wide", "lasso_path_sparse", "logistic_path", "group_lasso_path")
# Cutting rows from the others would pose another problem, not a smaller one.
_TALL = (
    "ols", "logistic", "lasso_path_tall", "lad", "minimax", "svm", "cox", "cox_regress",
    "tv_denoise", "robust_pca", "spectral", "sgd",
)  # fmt: skip


def _floor(name: str, X: Any) -> tuple[str, Callable[[], object]]:
    if name in ("ols", "lasso_path_tall", "robust_pca"):
        return "XᵀX", lambda: X.T @ X
    if name in _PATHS:  # A proof needs every column's product with every residual.
        residuals = np.ones((X.shape[0], 100))
        return "Xᵀ·100 residuals", lambda: X.T @ residuals
    if name == "graphical_lasso":
        return "one inverse", lambda: np.linalg.inv(X + np.eye(len(X)))
    if name == "spectral":
        return "nearest neighbours", lambda: KDTree(X).query(X, 11, workers=-1)
    values = X.data if sparse.issparse(X) else X.ravel()
    return "one read", partial(np.dot, values, values)


def _seconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=4))


def _tenth(data: dict[str, Any], rows: int) -> dict[str, Any]:
    def cut(values: Array) -> Array:
        is_per_row = np.shape(values)[:1] == (rows,)
        return np.ascontiguousarray(values[::10]) if is_per_row else values

    return {name: cut(values) for name, values in data.items()}


def floor_row(name: str) -> report.Row:
    workload, fit = WORKLOADS[name](SEED), LINEUPS[name].ours
    label, floor = _floor(name, workload.matrix)
    whole = partial(fit, **workload.data)
    seconds, least, growth = _seconds(whole), _seconds(floor), ["", ""]
    if name in _TALL:
        part = partial(fit, **_tenth(workload.data, len(workload.matrix)))
        growth = [f"{seconds / _seconds(part):.1f}", f"{peak_bytes(whole) / peak_bytes(part):.1f}"]
    return f"`{name}`", label, f"{1000 * least:.3g}", f"{seconds / least:,.1f}", *growth


def main(names: list[str]) -> None:
    """Measure in a fresh process, whose BLAS starts under the races' settings."""
    settings = variables()
    os.environ.clear()
    os.environ.update(settings)
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        print(report.markdown(_HEADER, list(process.map(floor_row, names))))


if __name__ == "__main__":
    main(sys.argv[1:] or list(LINEUPS))
