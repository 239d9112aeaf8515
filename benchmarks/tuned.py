"""The large problems of workloads.py: who races on each, and the ratio that fitproof aims for."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from scipy import sparse

from benchmarks.case import Case, Tunable, tunable
from benchmarks.contestants import fitproof
from benchmarks.foreign import in_own_python, in_r
from benchmarks.workloads import SEED, WORKLOADS, flat

Entry = Callable[[str, dict[str, Any]], Any]  # makes a peer, from a workload's name and data

_PATIENCE = 180  # seconds; the slowest peers need over ten for each tolerance that they try
_GLMNET = """glmnet.control(fdev = 0, devmax = 1)  # never end a path early
    m <- glmnet(X, y, '{family}', lambda = alphas, standardize = FALSE, thresh = tol)
    rbind(as.matrix(m$beta), m$a0)"""
# Called directly, which spares it a model frame. The seed fixes its random subsample.
# eps is also a floor on the rows' standard errors, so the ladder starts below their size.
_QUANTREG = """set.seed(0); w <- rq.fit.pfn(cbind(1, X), y, tau = 0.5, eps = tol)$coefficients
    c(w[-1], w[1])"""
# timefix = FALSE spares it a search for nearly tied times.
_COXPH = """control <- coxph.control(eps = tol, timefix = FALSE)
    c(coef(coxph(Surv(time, event) ~ X, control = control, y = FALSE)), 0)"""


class Lineup(NamedTuple):
    target: float
    ours: Callable[..., Any]
    peers: dict[str, Entry]  # the fastest known comes first


def _python(library: str, function: str, *digits: int, ladder: tuple[float, ...] = ()) -> Entry:
    """A function of contestants/, which is imported only in the peer's own process."""

    def entry(_: str, data: dict[str, Any]) -> Any:
        def call(*tol: float) -> Any:
            fit = getattr(import_module(f"benchmarks.contestants.{library}"), function)
            return fit(**data, tol=tol[0]) if tol else fit(**data)

        return tunable(call, *digits) if digits else Tunable(call, ladder)

    return entry


def _r(code: str, package: str, *digits: int) -> Entry:
    return lambda _, data: tunable(in_r(code, package, **data), *digits)


def _adelie(function: str, loosest: int = 3) -> Entry:
    return lambda name, _: tunable(in_own_python("adelie", function, name), loosest, 14)


def _adelies(function: str, loosest: int = 3) -> dict[str, Entry]:
    serial = _adelie(f"{function}_serial", loosest)
    return {"adelie": _adelie(function, loosest), "adelie, one thread": serial}


def _glmnet(family: str) -> dict[str, Entry]:
    return {"R glmnet": _r(_GLMNET.format(family=family), "glmnet", 3, 14)}


def _sklearn(function: str) -> Entry:
    return _python("sklearn", function, 1, 10)


_CLARABEL = {"CVXPY with Clarabel": _python("cvxpy", "written_clarabel", 4, 8)}
_SURVIVAL = {"R coxph": _r(_COXPH, "survival", 1, 10)}
_LASSO = _adelies("lasso_path") | _glmnet("gaussian")
_STEPS = (6e-4, 5e-4, 4e-4, 2e-4)
_SWEEPS = tuple(1 / count for count in range(2, 7))

LINEUPS = {
    "ols": Lineup(3, fitproof.ols, {
        "scikit-learn, Ridge at 0": _python("sklearn", "ols_cholesky"),
        "glum": _python("glum", "ols", 0, 8),
        "scikit-learn": _python("sklearn", "ols"),
        "statsmodels": _python("statsmodels", "ols"),
    }),
    "logistic": Lineup(3, fitproof.logistic, {
        "scikit-learn, newton-cholesky": _sklearn("logistic_newton"),
        "scikit-learn, lbfgs": _sklearn("logistic_lbfgs"),
        "glum": _python("glum", "logistic", 0, 8),
    }),
    "lasso_path_wide": Lineup(2, fitproof.lasso_path, _LASSO | {
        "scikit-learn": _sklearn("lasso_path_dense"),
    }),
    "lasso_path_tall": Lineup(1.5, fitproof.lasso_path, {
        "scikit-learn, Gram": _sklearn("lasso_path_gram"),
        "adelie, Gram": _adelie("lasso_path_gram"),
    } | _glmnet("gaussian")),
    "lasso_path_sparse": Lineup(1.5, fitproof.lasso_path, _LASSO | {
        "scikit-learn": _sklearn("lasso_path_sparse"),
    }),
    "logistic_path": Lineup(
        2, fitproof.logistic_path, _adelies("logistic_path") | _glmnet("binomial")
    ),
    "group_lasso_path": Lineup(2, fitproof.group_lasso_path, _adelies("lasso_path", 10)),
    "lad": Lineup(3, fitproof.lad, {"R quantreg, pfn": _r(_QUANTREG, "quantreg", 2, 6)}),
    "minimax": Lineup(10, fitproof.minimax, {
        "HiGHS, simplex": _python("highs", "minimax_simplex"),
        "HiGHS, interior point": _python("highs", "minimax_interior"),
        "HiGHS, interior point on the dual": _python("highs", "minimax_dual_interior"),
    }),
    "svm": Lineup(5, fitproof.svm, {"liblinear": _python("sklearn", "svm", 1, 4)}),
    "cox": Lineup(10, fitproof.cox, _SURVIVAL),
    "cox_regress": Lineup(10, fitproof.cox_regress, _SURVIVAL),
    "fused_lasso": Lineup(100, fitproof.fused_lasso, {
        "CVXPY with Clarabel, QDLDL": _python("cvxpy", "fused_lasso_qdldl", 4, 8),
        "CVXPY with Clarabel": _python("cvxpy", "fused_lasso", 5, 8),
    }),
    "basis_pursuit": Lineup(2, fitproof.basis_pursuit, {
        "spgl1": _python("spgl1", "basis_pursuit", 1, 10),
    }),
    "tv_denoise": Lineup(20, fitproof.tv_denoise, {
        "scikit-image, 1/tol steps": _python("skimage", "tv_denoise", ladder=_STEPS),
    }),
    "graphical_lasso": Lineup(3, fitproof.graphical_lasso, {
        "scikit-learn, 1/tol sweeps": _python("sklearn", "graphical_lasso", ladder=_SWEEPS),
    }),
    "robust_pca": Lineup(5, fitproof.robust_pca, {"pyrpca": _python("pyrpca", "robust_pca", 1, 8)}),
    "spectral": Lineup(3, fitproof.spectral, {
        "scikit-learn": _python("sklearn", "spectral", ladder=(1e-4,)),
    }),
    "sgd": Lineup(1, fitproof.sgd, {"scikit-learn": _python("sklearn", "sgd")}),
    "sgd_sparse": Lineup(1, fitproof.sgd_logistic, {
        "scikit-learn": _python("sklearn", "sgd_logistic"),
    }),
    "cvxpy_lasso": Lineup(20, fitproof.written_in_cvxpy, _CLARABEL),
    "cvxpy_fused_lasso": Lineup(20, fitproof.written_in_cvxpy, _CLARABEL),
}  # fmt: skip


def _case(name: str) -> Case:
    workload, lineup = WORKLOADS[name](SEED), LINEUPS[name]
    X = workload.matrix

    def cost(answer: Any) -> Any:
        fits = (flat(answer) if isinstance(answer, tuple) else answer).reshape(
            -1, workload.unknowns + 1
        )
        return workload.score(fits[:, :-1], fits[:, -1])

    parts = (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,)
    return Case(
        partial(lineup.ours, **workload.data),
        {label: entry(name, workload.data) for label, entry in lineup.peers.items()},
        cost,
        workload.accuracy,
        lineup.target,
        sum(part.nbytes for part in parts),
        _PATIENCE,
    )


CASES = {name: partial(_case, name) for name in LINEUPS}
