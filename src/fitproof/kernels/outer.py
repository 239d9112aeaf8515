"""Sums over the pairs of each row's few entries, whose columns are their `places`."""

from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.kernels.compile import kernel

_SIGNATURE = "void(u4[:, ::1], f8[:, ::1], f8[::1], f8[:, ::1])"


def _add_pairs(places: Any, values: Floats, weights: Floats, half: Floats) -> None:
    for j in range(places.shape[1]):
        cells = places[:, j, None].astype(np.intp) * len(half) + places[:, : j + 1]
        products = (weights * values[:, j])[:, None] * values[:, : j + 1]
        np.add.at(half.ravel(), cells.ravel(), products.ravel())


@kernel(_SIGNATURE, in_numpy=_add_pairs)
def add_pairs(places: Any, values: Floats, weights: Floats, half: Floats) -> None:
    """Each pair's weighted product goes once into `half`, on either side of its diagonal."""
    for i in range(len(places)):
        at, own = places[i], values[i]
        for j in range(len(at)):
            row, scale = half[at[j]], weights[i] * own[j]
            for k in range(j + 1):
                row[at[k]] += scale * own[k]


def _weigh_pairs(places: Any, values: Floats, found: Floats, half: Floats) -> None:
    found[:] = 0
    for j in range(places.shape[1]):
        entries = half[places[:, j, None], places[:, : j + 1]]
        found += values[:, j] * np.einsum("ik,ik->i", entries, values[:, : j + 1])


@kernel(_SIGNATURE, in_numpy=_weigh_pairs)
def weigh_pairs(places: Any, values: Floats, found: Floats, half: Floats) -> None:
    """For each row, the sum over its pairs of their product times their entry of `half`."""
    for i in range(len(places)):
        at, own, total = places[i], values[i], 0.0
        for j in range(len(at)):
            row, inner = half[at[j]], 0.0
            for k in range(j + 1):
                inner += row[at[k]] * own[k]
            total += inner * own[j]
        found[i] = total
