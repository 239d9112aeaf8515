"""Machines with another code page, no sysconf, or a BLAS that threadpoolctl does not know."""

import io
import os
import sys
from types import SimpleNamespace

import psutil
import pytest
from oracle import DATA
from threadpoolctl import ThreadpoolController

import fitproof as fp
from fitproof import threads
from fitproof.cli import main
from fitproof.operators.memory import memory_for

NAME = "张三 Łódź é 한글 😀"


def printed(monkeypatch, arguments, encoding, is_terminal=False):
    """The bytes on standard output and on standard error."""
    pipes = io.BytesIO(), io.BytesIO()
    for name, pipe in zip(("stdout", "stderr"), pipes, strict=True):
        pipe.isatty = lambda: is_terminal
        monkeypatch.setattr(sys, name, io.TextIOWrapper(pipe, encoding))
    main(list(map(str, arguments)))
    return [pipe.getvalue() for pipe in pipes]


@pytest.fixture
def rows(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text(f"a,b,{NAME}\n1,2,3\n2,1,5\n4,4,4\n3,7,1\n", "utf-8")
    return path


@pytest.mark.parametrize("encoding", ["cp1252", "cp936", "ascii"])
def test_redirected_output_is_utf8(monkeypatch, rows, encoding):
    predict = ["predict", DATA / "models" / "lad.json", rows]
    for arguments in (predict, [*predict, "--stream"], ["pca", rows]):
        assert NAME in printed(monkeypatch, arguments, encoding)[0].decode()
    assert NAME in printed(monkeypatch, ["regress", rows, "a ~ zzz"], encoding)[1].decode()


def test_a_terminal_keeps_its_encoding(monkeypatch, rows):
    shown = printed(monkeypatch, ["pca", rows], "cp936", is_terminal=True)[0].decode("cp936")
    assert "张三 \\u0141" in shown


def test_memory_is_known_without_sysconf(monkeypatch):
    monkeypatch.delattr(os, "sysconf", raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64e9))
    memory_for(30e9, "This", "")
    with pytest.raises(fp.InputError, match="about 33 GB, and this machine has 64 GB"):
        memory_for(33e9, "This", "")


@pytest.mark.parametrize(
    ("limit", "count"), [("1", 1), (" 3,1", 3), ("99", 8), ("", 8), ("0", 8), ("many", 8)]
)
def test_omp_num_threads_holds_where_no_blas_is_found(monkeypatch, limit, count):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(user_api="none"))
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    with threads.own_threads() as found:
        assert found == count
