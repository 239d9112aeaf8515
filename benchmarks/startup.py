"""Whole processes on small data, where importing and compiling take nearly all of the time."""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.environments import NoResult, log, python_with, run
from benchmarks.race import ROUNDS
from benchmarks.report import Row

HEADER = ("Whole process", "fitproof s", "Peer", "Its s", "Target")
_TABLE = "examples/glucose.csv"
_COMPILE_LIMIT = 10  # seconds
_COMPILE_ROUNDS = 2

Job = Callable[[], None]


def startup_rows() -> list[Row]:
    log("startup")
    run([sys.executable, "-m", "compileall", "-q", "src", "benchmarks"])
    command = [str(Path(sys.executable).with_name("fitproof")), "regress", _TABLE, "glucose ~ ."]
    regress, lasso = partial(run, command), partial(run, _script(sys.executable, "lasso_fitproof"))
    return [
        _beside_peer("`fitproof regress`", regress, "statsmodels", "regress_statsmodels", _TABLE),
        _beside_peer("Small lasso, kernels cached", lasso, "scikit-learn", "lasso_sklearn"),
        _first_compile("First compile: small lasso", "lasso_fitproof"),
        _first_compile("First compile: lasso, sparse path, logistic path", "paths_fitproof"),
    ]


def _script(python: str, name: str, *arguments: str) -> list[str]:
    return [python, "-m", f"benchmarks.scripts.{name}", *arguments]


def _beside_peer(title: str, ours: Job, peer: str, *script: str) -> Row:
    def theirs() -> None:
        run(_script(python_with("peers"), *script))

    our_seconds, their_seconds = _best_seconds([ours, theirs], warm_ups=1, rounds=ROUNDS)
    return title, our_seconds, peer, their_seconds, "no slower"


def _first_compile(title: str, script: str) -> Row:
    def with_empty_cache() -> None:
        with tempfile.TemporaryDirectory() as cache:
            run(_script(sys.executable, script), NUMBA_CACHE_DIR=cache)

    [seconds] = _best_seconds([with_empty_cache], warm_ups=0, rounds=_COMPILE_ROUNDS)
    return title, seconds, "", "", f"under {_COMPILE_LIMIT} s"


def _best_seconds(jobs: list[Job], warm_ups: int, rounds: int) -> list[str]:
    """Run the jobs in turns. Give each one's best time, or the reason that it has none."""
    times: dict[Job, list[float]] = {job: [] for job in jobs}
    problems: dict[Job, str] = {}
    for job in (warm_ups + rounds) * jobs:
        if job not in problems:
            start = time.perf_counter()
            try:
                job()
            except NoResult as problem:
                problems[job] = str(problem)
            times[job].append(time.perf_counter() - start)
    return [problems.get(job) or f"{min(times[job][warm_ups:]):.2f}" for job in jobs]
