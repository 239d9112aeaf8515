"""A progress bar that appears only when work is slow and somebody is watching."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

# A bar that vanishes sooner than this is only a flicker.
DELAY_SECONDS = 2.0
_IS_COVERED = ContextVar("is_covered", default=False)


class Progress:
    """Counts finished units of work. Use it as a context manager.

    Parameters
    ----------
    show
        None shows the bar on a terminal or in a notebook, after a delay. True shows it at once.
    """

    def __init__(self, label: str, total: int, show: bool | None) -> None:
        self._label, self._total, self._done, self._note = label, total, 0, ""
        self._bar: Any = None
        self._lock, self._closed = threading.Lock(), False
        self.may_show = _is_watched() and not _IS_COVERED.get() if show is None else show
        self._due = time.monotonic() + (0 if show else DELAY_SECONDS)

    def __enter__(self) -> Self:
        if self.may_show:
            _opener.add(self)
        return self

    def __exit__(self, *exception: object) -> None:
        if self.may_show:
            _opener.waiting.discard(self)
        with self._lock:
            self._closed = True
            if self._bar is not None:
                self._bar.stop()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """The work that this bar counts shows no bars of its own, on any thread."""
        token = _IS_COVERED.set(True)
        try:
            yield
        finally:
            _IS_COVERED.reset(token)

    def update(self, done: int = 0, note: str = "") -> None:
        with self._lock:
            self._done, self._note = self._done + done, note or self._note
            if self._bar is not None:
                self._bar.update(self._bar.task_ids[0], completed=self._done, note=self._note)

    def _open(self) -> None:
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[note]}"),
        )
        # A notebook draws terminal codes, and needs no widget library for them.
        drawn = True if _in_notebook() else None
        console = Console(stderr=not drawn, force_terminal=drawn, force_jupyter=False)
        with self._lock:
            if not self._closed:
                self._bar = progress.Progress(
                    *columns,
                    console=console,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                total = self._total if self._total > 1 else None
                self._bar.add_task(self._label, total=total, completed=self._done, note=self._note)
                self._bar.start()


class _Opener:
    """One thread opens all bars when they are due. To start one takes as long as a small fit."""

    def __init__(self) -> None:
        self.waiting: set[Progress] = set()
        self._lock = threading.Lock()
        self._is_running = False

    def add(self, bar: Progress) -> None:
        if bar._due <= time.monotonic():
            bar._open()
            return
        with self._lock:
            self.waiting.add(bar)
            if not self._is_running:
                threading.Thread(target=self._run, name="fitproof-progress", daemon=True).start()
                self._is_running = True

    def _run(self) -> None:
        while True:
            time.sleep(DELAY_SECONDS / 8)
            for bar in self.waiting.copy():
                if bar._due <= time.monotonic():
                    self.waiting.discard(bar)
                    bar._open()
            with self._lock:
                self._is_running = bool(self.waiting)
                if not self._is_running:
                    return


_opener = _Opener()
if hasattr(os, "register_at_fork"):  # A child has neither the thread nor its parent's bars.
    os.register_at_fork(after_in_child=_opener.__init__)  # type: ignore[misc]


def _in_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


def _is_watched() -> bool:
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
