"""Imports take most of a command's time. These shorten them, and put them beside other work."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

Loaded = TypeVar("Loaded")


def spare_the_collector() -> None:
    """For a process of our own: what imports have made is never searched for cycles again."""
    modules = 0

    def freeze_after_imports(phase: str, _: object) -> None:
        nonlocal modules
        if phase == "start" and len(sys.modules) > modules:
            modules = len(sys.modules)
            gc.freeze()

    gc.callbacks.append(freeze_after_imports)
    atexit.register(gc.freeze)  # The system frees a process's memory sooner than Python would.


def shorten_idle_spins() -> None:
    """Before NumPy loads: OpenBLAS's new threads would each spin for 50 ms, beside our work."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # As a power of two, in cycles.


@contextmanager
def meanwhile(load: Callable[[], Loaded]) -> Iterator[Future[Loaded]]:
    """Load on another thread, while a file is parsed on this one. The load's error comes first."""
    with ThreadPoolExecutor(1) as thread:
        loading = thread.submit(copy_context().run, load)
        try:
            yield loading
        except Exception:
            loading.result()
            raise
