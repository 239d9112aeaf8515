"""A progress bar that appears only when work is slow and somebody is watching."""

import sys
import threading
from typing import Any, Self

# A bar that vanishes sooner than this is only a flicker.
DELAY_SECONDS = 2.0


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
        wanted = _is_watched() if show is None else show
        self._timer = threading.Timer(0 if show else DELAY_SECONDS, self._open) if wanted else None

    @property
    def may_show(self) -> bool:
        return self._timer is not None

    def __enter__(self) -> Self:
        if self._timer is not None:
            self._timer.daemon = True
            self._timer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._timer is not None:
            self._timer.cancel()
        with self._lock:
            self._closed = True
            if self._bar is not None:
                self._bar.stop()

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


def _in_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


def _is_watched() -> bool:
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
