"""Write a file whole or not at all."""

import codecs
import errno
import os
import signal
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import BinaryIO

from fitproof.display.language import say
from fitproof.errors import FitproofError, InputError

# By default these end the process at once, and no `finally` runs.
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
# Each with the process that writes it: a forked child must leave its parent's alone.
_drafts: dict[Path, int] = {}

_REASONS = {
    errno.ENOENT: "文件或文件夹不存在",
    errno.EACCES: "没有权限",
    errno.EPERM: "没有权限",
    errno.EISDIR: "这是一个文件夹",
    errno.ENOTDIR: "路径中有一级不是文件夹",
    errno.EEXIST: "已有同名文件",
    errno.ENOSPC: "磁盘空间不足",
    errno.EROFS: "文件系统是只读的",
    errno.ENAMETOOLONG: "文件名过长",
}


def reason(error: Exception) -> str:
    """Why the system refused a file. Its rarer causes stay in its own words."""
    words = str(getattr(error, "strerror", None) or error)
    return say(words, _REASONS.get(getattr(error, "errno", 0), words))


def as_path(path: object) -> Path:
    """A user's path, with "~" expanded."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            say(
                f"path must be the name of a file, not {type(path).__name__}.",
                f"path 必须是文件名，不能是 {type(path).__name__}。",
            )
        )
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
        cause = reason(error)
        raise InputError(
            say(f"Cannot write {str(given)!r}: {cause}.", f"无法写入 {str(given)!r}：{cause}。")
        ) from None


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    if target.exists() and not target.is_file():
        raise OSError(say("it is a folder or a device, not a file", "它是文件夹或设备，不是文件"))
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(say("it is read-only", "它是只读的"))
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
