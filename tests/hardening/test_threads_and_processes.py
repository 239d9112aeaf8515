"""The models on threads, in other processes, and where nothing can be written."""

import os
import shutil
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hardening.cases import CASES, answer, assert_close

import fitproof as fp
from fitproof.threads import map_threads, silenced

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX permissions")
TESTS = Path(__file__).parents[1]


def run(script, folder=TESTS, **variables):
    """What a script prints, if it ends well and warns of nothing."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(TESTS)])} | variables
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120, env=env
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_fits_on_threads_agree_with_fits_alone():
    names = [name for name in CASES for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        for name, found in zip(names, list(pool.map(answer, names)), strict=True):
            assert_close(name, found, answer(name))
    with pytest.raises(fp.StoppedWarning):  # No fit has left it silenced.
        warnings.warn("Still heard.", fp.StoppedWarning, stacklevel=1)


def test_silence_holds_for_one_thread_and_its_workers():
    began, ended = threading.Event(), threading.Event()

    def warn(text):
        warnings.warn(text, fp.StoppedWarning, stacklevel=1)

    def quiet():
        with silenced(fp.StoppedWarning):
            began.set()
            map_threads(warn, ["own"] * 50)
            warnings.warn("another kind", stacklevel=1)
            ended.wait(60)

    with warnings.catch_warnings(record=True, action="always") as heard:
        thread = threading.Thread(target=quiet)
        thread.start()
        began.wait(60)
        warn("another thread")
        ended.set()
        thread.join()
    assert sorted(str(each.message) for each in heard) == ["another kind", "another thread"]


@pytest.mark.parametrize("method", [pytest.param("fork", marks=posix), "spawn"])
def test_fits_in_a_child_agree_with_its_parents(method):
    script = f"""
import multiprocessing
from hardening.cases import answer, assert_close
names = ["curve huber", "likelihood gamma", "pca", "robust pca", "ratings", "network", "clusters"]
own = list(map(answer, names))
with multiprocessing.get_context({method!r}).Pool(1) as pool:
    print(len(list(map(assert_close, names, pool.map_async(answer, names).get(90), own))))
"""
    assert run(script, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2") == "7\n"


@posix
def test_a_child_forked_while_another_thread_compiles_can_fit():
    script = """
import os, signal, threading, time, warnings
from fitproof.kernels import compile
from hardening.cases import answer
warnings.simplefilter("ignore", DeprecationWarning)
began = threading.Event()
def compiling():
    with compile._compiling:
        began.set()
        time.sleep(0.3)
threading.Thread(target=compiling).start()
began.wait()
if os.fork() == 0:
    signal.alarm(60)
    answer("robust pca")
    os._exit(0)
print(os.wait()[1])
"""
    assert run(script) == "0\n"


@posix
def test_nothing_need_be_writable(tmp_path):
    copy = tmp_path / "fitproof"
    shutil.copytree(Path(fp.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in a folder's place stops even root, whom permissions do not.
    for blocked in (tmp_path / "home", copy / "kernels" / "__pycache__"):
        blocked.touch()
    script = """
import fitproof
from hardening.cases import answer
print(fitproof.__file__, answer("robust pca").sum(), sep="\\n")
"""
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    file, total = run(script, tmp_path, PYTHONDONTWRITEBYTECODE="1", **homes).splitlines()
    assert Path(file).parent == copy
    assert float(total) == pytest.approx(answer("robust pca").sum())
    assert not list(tmp_path.rglob("*.nb[ic]"))
