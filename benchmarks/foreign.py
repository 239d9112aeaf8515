"""Peers in another interpreter: R, or a Python with other releases of the libraries.

Such a process stands for the whole race. For each tolerance on its standard input it times a fit,
writes the seconds and the answer to a file as doubles, and prints "done".
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.case import SPELL, Timed, timed
from benchmarks.environments import ROOT, NoResult, python_with
from benchmarks.workloads import SEED, WORKLOADS, flat

_R_LOOP = """fit <- function(tol) {{ {code} }}
requests <- file("stdin", "r")
while (length(request <- readLines(requests, 1))) {{
  count <- 0; spent <- 0; began <- Sys.time()
  while (spent < {spell}) {{
    answer <- suppressWarnings(fit(as.numeric(request)))
    count <- count + 1; spent <- as.numeric(Sys.time() - began, units = "secs")
  }}
  writeBin(c(spent / count, as.numeric(answer)), commandArgs(TRUE))
  cat("\\ndone\\n")
}}"""


def in_r(code: str, packages: str = "stats", **data: Any) -> Callable[..., Timed]:
    """A peer that evaluates `code`, which may use `tol` and the data. Loading them is not timed."""

    def command() -> list[str]:
        lines = [f"suppressMessages(library({name}))" for name in packages.split()]
        rscript = _r_that_runs(";".join(lines))
        if rscript is None:
            raise NoResult(f"skipped: needs R with {packages}")
        lines += [f"{name} <- {_r_value(name, value)}" for name, value in data.items()]
        script = Path(f"{os.getpid()}.R")
        script.write_text("\n".join([*lines, _R_LOOP.format(code=code, spell=SPELL)]))
        return [rscript, str(script)]

    return _standing(command)


def in_own_python(library: str, function: str, workload: str) -> Callable[..., Timed]:
    """A function of contestants/, in the environment of requirements/<library>.txt."""
    python = python_with(library)
    return _standing(lambda: [python, "-m", __name__, library, function, workload])


def _r_that_runs(code: str) -> str | None:
    """Debian's R lacks some of the peers, so SECOND_RSCRIPT may name an R that has them."""
    for name in ("Rscript", os.environ.get("SECOND_RSCRIPT", "")):
        found = shutil.which(name)
        if found and not subprocess.run([found, "-e", code], capture_output=True).returncode:
            return found
    return None


def _r_value(name: str, value: Any) -> str:
    """Save a value, and give the R expression that reads it."""
    file = f"{os.getpid()}.{name}"
    if hasattr(value, "to_csv"):
        value.to_csv(file, index=False)
        return f"read.csv('{file}', stringsAsFactors = TRUE)"
    if sparse.issparse(value):
        columns = value.tocsc()
        parts = {"i": columns.indices, "p": columns.indptr, "x": columns.data, "dims": value.shape}
        given = ", ".join(f"{key} = {_r_value(name + key, part)}" for key, part in parts.items())
        return f"Matrix::sparseMatrix({given}, index1 = FALSE)"
    np.asarray(value, float).T.tofile(file)
    values = f"readBin('{file}', 'double', {np.size(value)})"
    return f"matrix({values}, {len(value)})" if np.ndim(value) == 2 else values


def _standing(command: Callable[[], list[str]]) -> Callable[..., Timed]:
    @cache
    def started() -> tuple[subprocess.Popen[str], str]:
        file, pipe = f"{os.getpid()}.answer", subprocess.PIPE
        variables = os.environ | {"PYTHONPATH": str(ROOT)}
        words = [*command(), file]
        return subprocess.Popen(words, env=variables, stdin=pipe, stdout=pipe, text=True), file

    def call(tol: float = 0) -> Timed:
        process, file = started()
        print(tol, file=process.stdin, flush=True)
        if "done\n" not in iter(process.stdout.readline, ""):
            raise NoResult("failed: its process ended")
        values = np.fromfile(file)
        return Timed(values[0], values[1:])

    return call


def _serve(library: str, function: str, workload: str, file: str) -> None:
    fit = getattr(import_module(f"benchmarks.contestants.{library}"), function)
    data = WORKLOADS[workload](SEED).data
    for request in sys.stdin:
        seconds, answer = timed(partial(fit, **data, tol=float(request)))
        np.append(seconds, flat(answer)).tofile(file)
        print("\ndone", flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
