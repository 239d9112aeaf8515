"""How a solve behaves in its process: the progress bar, Ctrl-C, threads and forks."""

import os
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from oracle import LOSSES, assert_optimal, assert_same, draw
from threadpoolctl import threadpool_info, threadpool_limits

import fitproof as fp

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, fork and a pseudo-terminal")
PATIENCE = 60

DATA = """
import numpy as np, fitproof as fp
rng = np.random.default_rng(0)
X, y = rng.normal(size=(2000, 200)), rng.random(2000) < 0.5
loss = fp.Logistic(X, y)
"""
# The whole path is quick, and the folds, which run on threads, take many minutes.
ENDLESS = f"""{DATA}
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    fp.cross_validate(loss, fp.L1(), np.geomspace(30, 1, 30), cv=2000)
except KeyboardInterrupt:
    print("interrupted, then", fp.minimize(loss + fp.L1()).status)
"""


@contextmanager
def on_a_terminal(script):
    """Run a script with its standard error on a terminal. Gives the process and a reader."""
    screen, terminal = os.openpty()
    process = subprocess.Popen(
        [sys.executable, "-c", script],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    )

    def read_until(wanted):
        shown = b""
        while wanted not in shown:
            assert select.select([screen], [], [], PATIENCE)[0], shown
            shown += os.read(screen, 1 << 16)
        return shown

    with process:
        try:
            yield process, read_until
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)


def run(script):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=True)


@posix
def test_long_work_shows_a_bar_and_ctrl_c_ends_it():
    with on_a_terminal(ENDLESS) as (process, read_until):
        assert b"Cross-validating" in read_until(b"gap")
        process.send_signal(signal.SIGINT)
        read_until(b"\x1b[?25h")  # The cursor is shown again.
        assert process.communicate(timeout=PATIENCE)[0] == b"interrupted, then optimal\n"
        assert process.returncode == 0


@posix
def test_quick_work_shows_no_bar():
    script = f"{DATA}\nfp.minimize(loss)\nimport sys\nprint('done', file=sys.stderr)"
    with on_a_terminal(script) as (_, read_until):
        assert read_until(b"done").strip() == b"done"


@posix
def test_long_work_shows_no_bar_when_piped_and_ctrl_c_ends_it():
    alarm = (
        "import os, threading\nthreading.Timer(3, os.kill, (os.getpid(), signal.SIGINT)).start()"
    )
    result = run(ENDLESS.replace("try:", f"{alarm}\ntry:"))
    assert (result.stdout, result.stderr) == ("interrupted, then optimal\n", "")


@posix
def test_a_forked_child_can_solve_after_its_parent_has():
    script = f"""{DATA}
import multiprocessing
def best(_):
    return fp.cross_validate(loss, fp.L1(), [30, 20], cv=3).error.min()
first = best(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(np.allclose(pool.map(best, range(2)), first, rtol=1e-9, atol=0))
"""
    assert run(script).stdout == "True\n"


def blas_threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def test_solves_on_threads_do_not_disturb_each_other_or_blas():
    cases = [draw(kind, 7000, 90, l1=l1) for kind in LOSSES for l1 in (0.0, 40.0)]
    problems, before = [case.problem() for case in cases], blas_threads()
    with ThreadPoolExecutor(4) as pool:
        solutions = list(pool.map(fp.Problem.solve, np.repeat(problems, 2)))
    for case, solution in zip(np.repeat(cases, 2), solutions, strict=True):
        assert_optimal(case, solution)
    assert blas_threads() == before


def test_one_thread_gives_the_same_answer_and_keeps_its_limit():
    case = draw("logistic", 7000, 90, l1=40.0)
    with threadpool_limits(1):
        alone = case.solve()
        assert set(blas_threads()) <= {1}
    assert_same(alone, case.solve())


def test_a_solve_repeats_to_the_bit():
    case = draw("logistic", 7000, 90, l1=40.0)
    np.testing.assert_array_equal(case.solve().x, case.solve().x)


@pytest.mark.parametrize("kind", LOSSES)
def test_numpy_may_be_set_to_raise(kind):
    case = draw(kind, l1=1.0)
    with np.errstate(all="raise"):
        solution = case.solve(start=np.full(6, 1e3))
        assert np.geterr()["over"] == "raise"
    assert_optimal(case, solution)
