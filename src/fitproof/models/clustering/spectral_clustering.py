"""Spectral clustering in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fitproof.certificate.verdict import verdict
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.clustering.choice import check_enough, chosen
from fitproof.models.clustering.clustering import Clustering
from fitproof.models.clustering.eigenvectors import MOST_POLISHED
from fitproof.models.clustering.graphs import given_graph
from fitproof.models.clustering.labelling import partition
from fitproof.models.clustering.points import Points
from fitproof.models.clustering.request import Request
from fitproof.models.clustering.residuals import eigen_certificate
from fitproof.models.clustering.tuning import CLEAR, Candidate, assessed, clearest
from fitproof.solve.solution import Solution
from fitproof.tables.numeric import Measurements, measurements
from fitproof.threads import own_threads


def spectral_clustering(
    data: Any,
    clusters: int | None = None,
    neighbors: int | None = None,
    *,
    columns: Sequence[str] | None = None,
    graph: str = "neighbors",
    scale: float | None = None,
    laplacian: str = "random_walk",
    standardize: bool | None = None,
    max_clusters: int = 10,
    tol: float = 1e-8,
    seed: int = 0,
) -> Clustering:
    """Group rows that are linked by chains of near neighbours, whatever the groups' shapes.

    The rows are the vertices of a graph with weights W and degrees D. The eigenvectors of the k
    smallest eigenvalues of its Laplacian give each row k coordinates, and k-means groups those.

    Parameters
    ----------
    data : array_like, frame, dict or path
        A row for each point. With ``graph="precomputed"``, the symmetric matrix W, dense or sparse.
    clusters : int, optional
        By default, the k with the clearest gap λₖ₊₁ / λₖ, or a larger one if the points thin out
        between all its clusters; 1 where neither shows.
    neighbors : int, optional
        How many distinct points each is joined to. By default, the count with the clearest gap.
    columns : sequence of str, optional
        A table's columns to use. By default, all that hold numbers.
    graph : {"neighbors", "gaussian", "precomputed"}
        With rᵢ the distance from point i to its last neighbour, "neighbors" joins neighbours with
        the weight exp(-c (t - 1/3)), where t is d² / (rᵢ rⱼ) held between 1/3 and 1 + 1/c, and c
        is 9, or less in many dimensions. Edges are weakened where points are thinner than nearby.
        "gaussian" joins every pair, with the weight exp(-d² / (2 sᵢ sⱼ)) for sᵢ = rᵢ / 3.
    scale : float, optional
        A fixed width s in the data's units. Weights are then exp(-d² / (2 s²)).
    laplacian : {"random_walk", "symmetric", "unnormalized"}
        I - D⁻¹W; or I - D^-½ W D^-½, with the embedding's rows scaled to length 1; or D - W. The
        first two relax the normalised cut, and the last relaxes the ratio cut.
    standardize : bool, optional
        True divides each column by its standard deviation, and False leaves it as it is. By
        default, columns whose ranges differ over threefold are divided by their ranges, unless
        that blurs groups that are plain without it, or `scale` is given.
    max_clusters : int
        How far the count is sought. A graph with more separate parts gives a cluster for each.
    tol : float
        The largest residual ‖Lv - λv‖ of an eigenvector, relative to L's largest diagonal entry.
    seed : int
        Seeds the eigensolver's start and k-means.

    Returns
    -------
    Clustering
    """
    request = Request(
        clusters, neighbors, graph, scale, laplacian, standardize, max_clusters, tol, seed
    )
    if graph == "precomputed":
        if columns is not None:
            raise InputError(
                say(
                    'With graph="precomputed" every column is used. Leave out columns=.',
                    'graph="precomputed" 时会用到所有列，请去掉 columns=。',
                )
            )
        given = given_graph(data)
        check_enough(len(given.copies), request)
        with own_threads():
            found = clearest(assessed([(given, None)], request), request)
            index = data.index if isinstance(data, pd.DataFrame) else None
            return _finished(found, request, index)
    if sparse.issparse(data):
        raise InputError(
            say(
                'data is sparse. If it holds a graph\'s weights, pass graph="precomputed"; if it '
                "holds points, pass data.toarray().",
                'data 是稀疏矩阵。若它是图的权重，请指定 graph="precomputed"；若它是点的坐标，'
                "请传入 data.toarray()。",
            )
        )
    measured = measurements(data, columns)
    with own_threads():
        points, found = chosen(measured.values, request)
        index = None if measured.table is None else measured.index
        return _finished(found, request, index, measured, points)


def _finished(
    found: Candidate,
    request: Request,
    index: "pd.Index | None",
    measured: Measurements | None = None,
    points: Points | None = None,
) -> Clustering:
    spectrum, graph = found.spectrum, found.graph
    is_small = len(found.kept) <= MOST_POLISHED
    spectrum.refine(len(spectrum.values) if is_small else found.clusters, request.tol)
    labels, embedding, vectors = partition(found, points, request.laplacian, request.seed)
    proof = eigen_certificate(spectrum.graph, request.laplacian, vectors, request.tol)
    of_row = np.arange(len(labels)) if points is None else points.of_row
    embedding = embedding[of_row]
    status = verdict(proof, say("The eigensolver", "特征值求解"))
    return Clustering(
        labels=labels[of_row]
        if index is None
        else pd.Series(labels[of_row], index, name="cluster"),
        embedding=embedding if index is None else pd.DataFrame(embedding, index),
        eigenvalues=spectrum.values,
        clusters=found.clusters,
        neighbors=found.neighbors,
        parts=int(graph.parts.max()) + 1,
        sizes=np.bincount(labels[of_row]),
        volumes=np.bincount(labels, graph.degrees).astype(np.float64),
        leaving=graph.leaving(labels),
        names=() if measured is None else tuple(measured.labels),
        notes=(*(() if measured is None else measured.notes), *_notes(found, request, len(of_row))),
        solution=Solution(embedding, 0.0, status, proof, spectrum.method),
        request=request,
        by_valleys=found.by_valleys,
        points=points,
        place_labels=labels,
        measured=measured,
    )


def _notes(found: Candidate, request: Request, rows: int) -> list[str]:
    notes, has_places = [], request.graph != "precomputed"
    if repeats := rows - len(found.graph.copies):
        notes.append(
            say(
                f"Rows that repeat another, and share its cluster: {repeats}.",
                f"有 {repeats} 行与其他行完全相同，相同的行归入同一类。",
            )
        )
    if strays := rows - int(found.spectrum.graph.copies.sum()):
        host = ("nearest", "最近") if has_places else ("largest", "最大")
        notes.append(
            say(
                f"Stray rows, cut off from the rest and put in the {host[0]} cluster: {strays}.",
                f"有 {strays} 行与其余数据不相连，已归入{host[1]}的类。",
            )
        )
    if (parts := found.spectrum.zeros) > found.clusters > 1:
        joined = ("closest", "相距最近") if has_places else ("smallest", "最小")
        notes.append(
            say(
                f"The graph has {parts} separate parts, so the {joined[0]} were joined.",
                f"图分成 {parts} 个互不相连的部分，多于类数，已合并其中{joined[1]}的部分。",
            )
        )
    elif found.clusters == 1 and request.clusters is None:
        notes.append(
            say(
                "No gap between groups is clear, so the rows form one cluster. To split them "
                "anyway, give the number of clusters.",
                "数据中没有明显的分界，因此所有行归为一类。如仍需划分，请指定类数。",
            )
        )
    elif found.gap < CLEAR and not found.by_valleys:
        notes.append(
            say(
                f"The clusters are not well separated: the next eigenvalue is only "
                f"{found.gap:.2f} times the last one used.",
                f"各类之间界限不清：下一个特征值仅为所用最后一个特征值的 {found.gap:.2f} 倍。",
            )
        )
    return notes
