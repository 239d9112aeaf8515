"""Judges eigenvectors from the graph's weights alone. It shares nothing with the eigensolver."""

import numpy as np

from fitproof.arrays import Floats
from fitproof.certificate.certificate import Certificate, by_eigen_residual
from fitproof.models.clustering.graphs import Graph
from fitproof.program.program import FEASIBLE


def eigen_certificate(graph: Graph, laplacian: str, vectors: Floats, tol: float) -> Certificate:
    """The gap is the largest ‖Lv - λv‖, over the largest diagonal entry of L.

    The objective is the sum of the vectors' Rayleigh quotients.
    """
    masses, k = graph.masses(laplacian), vectors.shape[1]
    size = float((graph.degrees / masses).max()) or 1.0
    root = np.sqrt(masses)[:, None]
    plain = vectors / root
    image = (graph.degrees[:, None] * plain - graph.weights @ plain) / root / size
    values = np.einsum("ij,ij->j", vectors, image)
    residuals = np.linalg.norm(image - vectors * values, axis=0)
    skew = float(np.abs(vectors.T @ vectors - np.eye(k)).max())
    objective = size * max(float(values.sum()), 0.0)
    return by_eigen_residual(objective, float(residuals.max()), skew, tol, FEASIBLE)
