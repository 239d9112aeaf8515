"""adelie, which is fastest on column-major data, and on some problems with one thread."""

from functools import partial
from typing import Any

import adelie as ad
import numpy as np
from scipy import sparse

from benchmarks.contestants.moments import centred_moments
from benchmarks.environments import THREADS
from benchmarks.workloads import Answer, Array

_WHOLE_PATH = {"early_exit": False, "progress_bar": False}


def _path(
    family: Any,
    X: Array,
    y: Array,
    alphas: Array,
    tol: float,
    threads: int,
    groups: Array | None = None,
) -> Answer:
    starts = None if groups is None else np.unique(groups, return_index=True)[1]
    if sparse.issparse(X):
        matrix = ad.matrix.sparse(X, n_threads=threads)
    else:
        matrix = ad.matrix.dense(np.asfortranarray(X), n_threads=threads)
    state = ad.grpnet(
        matrix,
        family(y),
        groups=starts,
        lmda_path=alphas,
        tol=tol,
        n_threads=threads,
        **_WHOLE_PATH,
    )
    return state.betas, state.intercepts


lasso_path = partial(_path, ad.glm.gaussian, threads=THREADS)
lasso_path_serial = partial(_path, ad.glm.gaussian, threads=1)
logistic_path = partial(_path, ad.glm.binomial, threads=THREADS)
logistic_path_serial = partial(_path, ad.glm.binomial, threads=1)


def lasso_path_gram(X: Array, y: Array, alphas: Array, tol: float) -> Answer:
    means, gram, Xy = centred_moments(X, y)
    covariance = np.asfortranarray(gram / len(y))
    state = ad.gaussian_cov(covariance, Xy / len(y), lmda_path=alphas, tol=tol, **_WHOLE_PATH)
    return state.betas, y.mean() - state.betas @ means
