"""Write a file whole or not at all."""

import codecs
import os
import signal
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import BinaryIO

from fitproof.errors import FitproofError, InputError

# By default these end the process at once, and no `finally` runs.
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
# Each with the process that writes it: a forked child must leave its parent's alone.
_drafts: dict[Path, int] = {}


def as_path(path: object) -> Path:
    """A user's path, with "~" expanded."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be the name of a file, not {type(path).__name__}.")
    return Path(os.path.expanduser(path))


def write_atomically(path: object, content: bytes) -> None:
    """Replace a file in one step, keeping its permissions. On failure the old file stays."""
    with replacing(path) as file:
        file.write(content)


def write_text(path: object, blocks: Iterable[bytes | memoryview]) -> None:
    """As `write_atomically`, for a table in UTF-8."""
    with replacing(path) as file:
        file.write(codecs.BOM_UTF8)  # Without it, Excel misreads UTF-8.
        for block in blocks:
            start, size = file.tell(), file.write(block)
            if hasattr(os, "posix_fadvise"):  # The disk starts now, so the last wait is short.
                with suppress(OSError):
                    os.posix_fadvise(file.fileno(), start, max(size, 1), os.POSIX_FADV_DONTNEED)


@contextmanager
def replacing(path: object) -> Iterator[BinaryIO]:
    """As `write_atomically`, for content that comes in pieces."""
    given = as_path(path)
    try:
        with _draft_of(given.resolve()) as file:
            yield file
    except FitproofError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot write {str(given)!r}: {cause}.") from None


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    if target.exists() and not target.is_file():
        raise OSError("it is a folder or a device, not a file")
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError("it is read-only")
    draft = target.with_name(f".fitproof-{os.urandom(8).hex()}.tmp")
    with _temporary(draft):
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


@contextmanager
def _temporary(draft: Path) -> Iterator[None]:
    """Remove the file afterwards, also if a signal that the program does not handle ends it."""
    can_handle = threading.current_thread() is threading.main_thread()
    taken = [each for each in _ENDINGS if can_handle and signal.getsignal(each) is signal.SIG_DFL]
    _drafts[draft] = os.getpid()
    try:
        for each in taken:
            signal.signal(each, _end_tidily)
        yield
    finally:
        try:
            draft.unlink(missing_ok=True)
        finally:
            del _drafts[draft]
            for each in taken:
                signal.signal(each, signal.SIG_DFL)


def _end_tidily(ending: int, _: FrameType | None) -> None:
    for draft, writer in list(_drafts.items()):
        if writer == os.getpid():
            with suppress(OSError):
                draft.unlink()
    signal.signal(ending, signal.SIG_DFL)
    signal.raise_signal(ending)
