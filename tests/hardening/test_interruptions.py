"""Signals, streams that cannot be written, and a damaged cache."""

import os
import signal
import subprocess
import sys
import threading

import pytest

from fitproof import threads
from fitproof.files import write_atomically

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /dev/full")


def python(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, *arguments], text=True, timeout=120, **options)


def test_ctrl_c_in_the_search_for_neighbours_is_no_crash():
    script = """
import os, signal, threading
import numpy as np
from fitproof.models.clustering.neighbours import nearest
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(60_000, 12))
threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
nearest(X, X, 30)
"""
    assert python("-c", script).returncode == -signal.SIGINT


def test_an_interrupted_library_is_asked_to_stop(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(threads, "checkpoint", interrupt)
    stopped = threading.Event()
    with pytest.raises(KeyboardInterrupt):
        threads.interruptibly(lambda: stopped.wait(60), stopped.set)
    assert stopped.is_set()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_the_old_file_and_no_draft(name, tmp_path):
    (tmp_path / "a").write_text("old")
    script = f"""
import signal
from fitproof.files import replacing
signal.signal(signal.{name}, signal.SIG_DFL)
with replacing("a") as first, replacing("b"):
    first.write(b"new")
    signal.raise_signal(signal.{name})
"""
    assert python("-c", script, cwd=tmp_path).returncode == -getattr(signal, name)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"a": "old"}


@pytest.mark.parametrize("handler", [signal.SIG_DFL, print])
def test_a_write_leaves_the_handler_as_it_was(handler, tmp_path):
    before = signal.signal(signal.SIGTERM, handler)
    write_atomically(tmp_path / "a", b"")
    assert signal.signal(signal.SIGTERM, before) is handler


def test_streams_that_cannot_be_written(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n2,1\n4,4\n")
    command = "-m", "fitproof", "pca", str(tmp_path / "t.csv")
    with open("/dev/full", "w") as full:
        done = python(*command, stdout=full)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert "Cannot write the output" in done.stderr
        assert python(*command, stdout=full, stderr=full).returncode == 2
    reader, writer = os.pipe()
    os.close(reader)
    done = python(*command, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_cut_off_cache_is_rebuilt(tmp_path):
    (tmp_path / "twice.py").write_text("def twice(x):\n    return 2 * x\n")
    script = """
from pathlib import Path
from fitproof.kernels.compile import kernel
from twice import twice
name = twice.__qualname__
def doubled():
    twice.__qualname__ = name
    return kernel("f8(f8)")(twice)(1.5)
doubled()
for kind in "nbi", "nbc":
    (file,) = Path().rglob(f"*.{kind}")
    file.write_bytes(cut := file.read_bytes()[:40])
    print(doubled(), file.read_bytes() != cut)
"""
    done = python("-c", script, cwd=tmp_path, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})
    assert (done.stdout, done.stderr) == ("3.0 True\n" * 2, "")
