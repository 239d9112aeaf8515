"""A Python contestant's process: `python -m benchmarks.worker MODULE FUNCTION FOLDER`.

It prints one line when ready, then answers each request on standard input with one number.
"time TOL" fits, saves the answer and gives the seconds; "memory TOL" gives the peak of bytes
allocated during a fit. worker.R does the same for R's peers.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.exchange import Answer, load_inputs, save_answer


def seconds(fit: Callable[[], Answer], folder: Path) -> float:
    start = time.perf_counter()
    answer = fit()
    elapsed = time.perf_counter() - start
    save_answer(folder, answer)
    return elapsed


def peak_bytes(fit: Callable[[], Answer]) -> int:
    tracemalloc.start()
    fit()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def serve(module: str, function: str, folder: Path) -> None:
    replies, sys.stdout = sys.stdout, sys.stderr  # what a library prints is no reply
    entry = getattr(import_module(f"benchmarks.contestants.{module}"), function)
    data = load_inputs(folder)
    print("ready", file=replies, flush=True)
    for request in sys.stdin:
        measure, tol = request.split()
        fit = partial(entry, **data) if tol == "None" else partial(entry, **data, tol=float(tol))
        reply = seconds(fit, folder) if measure == "time" else peak_bytes(fit)
        print(reply, file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
