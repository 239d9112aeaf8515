"""The files that pass between the harness and a contestant, in forms that R reads too.

Each input is a .npy file; a sparse X is the parts of its CSC form. An answer is raw doubles, one
row per fit: its coefficients, then its intercept.
"""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.workloads import Array

Answer = tuple[Any, Any]  # coefficients, dense or sparse, and intercepts

_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def save_inputs(folder: Path, data: dict[str, Any]) -> None:
    for name, value in data.items():
        if sparse.issparse(value):
            for part in _SPARSE_PARTS:
                np.save(folder / f"{part}.npy", getattr(value, part))
        else:
            np.save(folder / f"{name}.npy", value)


def load_inputs(folder: Path) -> dict[str, Any]:
    data = {path.stem: np.load(path) for path in folder.glob("*.npy")}
    data |= {name: value.item() for name, value in data.items() if value.ndim == 0}
    if "indptr" in data:
        *parts, shape = (data.pop(part) for part in _SPARSE_PARTS)
        by_column = len(parts[2]) == shape[1] + 1
        data["X"] = (sparse.csc_matrix if by_column else sparse.csr_matrix)(
            tuple(parts), shape=tuple(shape)
        )
    return data


def save_answer(folder: Path, answer: Answer) -> None:
    coefs, intercepts = answer
    coefs = coefs.toarray() if sparse.issparse(coefs) else np.atleast_2d(coefs)
    np.column_stack([coefs, np.atleast_1d(intercepts)]).tofile(folder / "answer.bin")


def load_answer(folder: Path, columns: int) -> tuple[Array, Array]:
    rows = np.fromfile(folder / "answer.bin").reshape(-1, columns + 1)
    return rows[:, :-1], rows[:, -1]
