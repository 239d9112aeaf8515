"""Who races on each workload, and the speed-up that fitproof aims for."""

import sys
from dataclasses import dataclass

from benchmarks.environments import python_with, rscript_with

Ladder = tuple[float | None, ...]  # loosest first; None where there is no tolerance to set


@dataclass(frozen=True)
class Contestant:
    name: str
    library: str  # its file in contestants/
    function: str
    ladder: Ladder = (None,)
    excused: bool = False  # timed although it cannot reach the accuracy


@dataclass(frozen=True)
class Lineup:
    target: float  # the fastest peer's seconds over fitproof's
    function: str  # fitproof's, in contestants/fitproof.py
    peers: list[Contestant]  # the first gives the reference score, and is the one --quick races


def _ladder(loosest: int, tightest: int) -> Ladder:
    return tuple(float(f"1e-{digits}") for digits in range(loosest, tightest + 1))


def _adelie(function: str, variant: str = "", loosest: int = 3) -> Contestant:
    return Contestant(f"adelie {variant}".strip(), "adelie", function, _ladder(loosest, 14))


def _glmnet(function: str) -> Contestant:
    return Contestant("glmnet", "glmnet", function, _ladder(3, 14))


def _glum(function: str) -> Contestant:
    return Contestant("glum", "glum", function, _ladder(0, 8))


def _sklearn(function: str, variant: str = "") -> Contestant:
    return Contestant(f"scikit-learn {variant}".strip(), "sklearn", function, _ladder(1, 10))


def _one_pass(function: str) -> Contestant:
    return Contestant("scikit-learn (one pass)", "sklearn", function, excused=True)


def _highs(function: str, variant: str) -> Contestant:
    return Contestant(f"HiGHS ({variant})", "highs", function)


_CHAMBOLLE_LADDER = (6e-4, 5e-4, 4e-4, 2e-4)
_SWEEPS_LADDER = tuple(1 / count for count in range(2, 7))
_CLARABEL = Contestant("CVXPY (Clarabel)", "cvxpy", "written_clarabel", _ladder(4, 8))
_SURVIVAL = Contestant("survival", "survival", "cox", _ladder(1, 10))
_LASSO_PEERS = [
    _adelie("lasso_path"),
    _adelie("lasso_path_serial", "(one thread)"),
    _glmnet("lasso_path"),
]

LINEUPS = {
    "ols": Lineup(3, "ols", [
        Contestant("scikit-learn (Ridge at alpha 0)", "sklearn", "ols_cholesky"),
        _glum("ols"),
        Contestant("scikit-learn (LinearRegression)", "sklearn", "ols"),
        Contestant("statsmodels", "statsmodels", "ols"),
    ]),
    "logistic": Lineup(3, "logistic", [
        _sklearn("logistic_newton", "(newton-cholesky)"),
        _sklearn("logistic_lbfgs", "(lbfgs)"),
        _glum("logistic"),
    ]),
    "lasso_path_wide": Lineup(2, "lasso_path", [*_LASSO_PEERS, _sklearn("lasso_path_dense")]),
    "lasso_path_tall": Lineup(1.5, "lasso_path", [
        _sklearn("lasso_path_gram", "(Gram)"),
        _adelie("lasso_path_gram", "(Gram)"),
        _glmnet("lasso_path"),
    ]),
    "lasso_path_sparse": Lineup(1.5, "lasso_path", [*_LASSO_PEERS, _sklearn("lasso_path_sparse")]),
    "logistic_path": Lineup(1.5, "logistic_path", [
        _adelie("logistic_path"),
        _adelie("logistic_path_serial", "(one thread)"),
        _glmnet("logistic_path"),
    ]),
    "group_lasso_path": Lineup(2, "group_lasso_path", [
        _adelie("lasso_path", loosest=10),
        _adelie("lasso_path_serial", "(one thread)", loosest=10),
    ]),
    "lad": Lineup(3, "lad", [Contestant("quantreg (pfn)", "quantreg", "lad", _ladder(2, 6))]),
    "minimax": Lineup(10, "minimax", [
        _highs("minimax_simplex", "simplex"),
        _highs("minimax_interior", "interior point"),
        _highs("minimax_dual_interior", "interior point, dual program"),
    ]),
    "svm": Lineup(5, "svm", [Contestant("liblinear", "sklearn", "svm", _ladder(1, 4))]),
    "cox": Lineup(10, "cox", [_SURVIVAL]),
    "cox_regress": Lineup(10, "cox_regress", [_SURVIVAL]),
    "fused_lasso": Lineup(100, "fused_lasso", [
        Contestant("CVXPY (Clarabel, QDLDL)", "cvxpy", "fused_lasso_qdldl", _ladder(4, 8)),
        Contestant("CVXPY (Clarabel's default)", "cvxpy", "fused_lasso", _ladder(5, 8)),
    ]),
    "basis_pursuit": Lineup(1, "basis_pursuit", [
        Contestant("spgl1", "spgl1", "basis_pursuit", _ladder(1, 10)),
    ]),
    "tv_denoise": Lineup(20, "tv_denoise", [
        Contestant("scikit-image (1/tol steps)", "skimage", "tv_denoise", _CHAMBOLLE_LADDER),
    ]),
    "graphical_lasso": Lineup(3, "graphical_lasso", [
        Contestant("scikit-learn (1/tol sweeps)", "sklearn", "graphical_lasso", _SWEEPS_LADDER),
    ]),
    "robust_pca": Lineup(5, "robust_pca", [
        Contestant("pyrpca", "pyrpca", "robust_pca", _ladder(1, 8)),
    ]),
    "spectral": Lineup(3, "spectral", [
        Contestant("scikit-learn (inaccurate)", "sklearn", "spectral", (1e-4,), excused=True),
    ]),
    "sgd": Lineup(1, "sgd", [_one_pass("sgd")]),
    "sgd_sparse": Lineup(1, "sgd_logistic", [_one_pass("sgd_logistic")]),
    "cvxpy_lasso": Lineup(20, "written_in_cvxpy", [_CLARABEL]),
    "cvxpy_fused_lasso": Lineup(20, "written_in_cvxpy", [_CLARABEL]),
}  # fmt: skip


def worker_command(contestant: Contestant) -> list[str]:
    """The command that starts the contestant's worker, all but the folder of inputs."""
    entry = [contestant.library, contestant.function]
    match contestant.library:
        case "glmnet" | "quantreg" | "survival":
            return [rscript_with(contestant.library), "benchmarks/worker.R", *entry]
        case "fitproof":
            python = sys.executable
        case "adelie":
            python = python_with("adelie")
        case _:
            python = python_with("peers")
    return [python, "-m", "benchmarks.worker", *entry]
