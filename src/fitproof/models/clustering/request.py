"""The options of a clustering, checked."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from fitproof.arrays import number
from fitproof.display.language import joined, say
from fitproof.errors import InputError

_GRAPHS = ("neighbors", "gaussian", "precomputed")
_LAPLACIANS = ("random_walk", "symmetric", "unnormalized")
# Each cluster takes a dense eigenvector, and the work grows with the square of their number.
MOST_CLUSTERS = 500


@dataclass(frozen=True)
class Request:
    clusters: int | None
    neighbors: int | None
    graph: str
    scale: float | None
    laplacian: str
    standardize: bool | None
    max_clusters: int
    tol: float
    seed: int

    def __post_init__(self) -> None:
        _check_word(self.graph, "graph", _GRAPHS)
        _check_word(self.laplacian, "laplacian", _LAPLACIANS)
        if self.clusters is not None:
            _check_whole(self.clusters, "clusters", 1, MOST_CLUSTERS)
        if self.neighbors is not None:
            _check_whole(self.neighbors, "neighbors", 1, 10**9)
        if self.scale is not None:
            number(self.scale, "scale", positive=True)
        _check_whole(self.max_clusters, "max_clusters", 2, MOST_CLUSTERS)
        _check_whole(self.seed, "seed", 0, 2**32 - 1)
        number(self.tol, "tol", positive=True)
        if self.graph == "precomputed" and (self.neighbors or self.scale or self.standardize):
            raise InputError(
                say(
                    'With graph="precomputed" the weights are given, so leave out neighbors, '
                    "scale and standardize.",
                    'graph="precomputed" 时权重已经给定，请去掉 neighbors、scale 和 standardize。',
                )
            )
        if self.graph == "gaussian" and self.neighbors and self.scale:
            raise InputError(
                say(
                    "A Gaussian graph takes its width from scale or neighbors, not both.",
                    "高斯图的宽度由 scale 或 neighbors 决定，不能同时指定。",
                )
            )


def _check_word(value: Any, name: str, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            say(
                f"{name} must be one of {', '.join(choices)}, not {value!r}.",
                f"{name} 必须是 {joined(choices)} 之一，不能是 {value!r}。",
            )
        )


def _check_whole(value: Any, name: str, least: int, most: int) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise InputError(
            say(
                f"{name} must be a whole number from {least} to {most}, not {value!r}.",
                f"{name} 必须是 {least} 到 {most} 的整数，不能是 {value!r}。",
            )
        )
