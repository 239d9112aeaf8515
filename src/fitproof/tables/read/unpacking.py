"""The content of a compressed file."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from pathlib import PurePosixPath
from typing import Any

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.operators.memory import memory_for
from fitproof.tables.columns.options import named
from fitproof.tables.columns.table import listed

# The content is held in memory whole, and a small archive may claim any size.
MOST_UNPACKED_BYTES = 2**32
SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
ZIP = b"PK\x03\x04"
# The limit is checked, and Ctrl-C heard, after each step.
_STEP = 1 << 24
_OF_WORKBOOK = re.compile(r"\[Content_Types\]\.xml|mimetype|content\.xml|xl/.*")
_NO_TABLE = re.compile(r"(.*/)?(\.|__MACOSX/|readme|licen[cs]e).*|.*(/|\.md|\.pdf)", re.IGNORECASE)


def _zstd(file: io.BytesIO) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(file, "zstd")


_OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": _zstd,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}


def is_compressed(opening: bytes) -> bool:
    return opening.startswith(tuple(_OPENERS))


def is_archive(file: Any) -> bool:
    """Whether it is a zip file and no workbook. A damaged one is taken for a workbook."""
    try:
        with zipfile.ZipFile(file) as archive:
            return not any(map(_OF_WORKBOOK.fullmatch, archive.namelist()))
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        return False


def unpacked(content: bytes, name: str, sheet: str | int | None) -> tuple[bytes, str | int | None]:
    """The content, and the `sheet` unless it has served to choose among a zip archive's files."""
    try:
        for signature, opener in _OPENERS.items():
            if content.startswith(signature):
                return _within_limits(opener(io.BytesIO(content)), name), sheet
        if not (content.startswith(ZIP) and is_archive(io.BytesIO(content))):
            return content, sheet
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            files = [each for each in archive.namelist() if not _NO_TABLE.fullmatch(each)]
            chosen = [each for each in files if sheet in (each, PurePosixPath(each).name)]
            if len(chosen or files) != 1:
                raise InputError(
                    say(
                        f"{name} holds {listed(files)}. Choose one, as in "
                        f"{named('sheet', files[0])}.",
                        f"{name} 中包含 {listed(files)}。请选择一个，如 "
                        f"{named('sheet', files[0])}。",
                    )
                    if files
                    else say(f"{name} holds no table.", f"{name} 中没有表格。")
                )
            content = _within_limits(archive.open((chosen or files)[0]), name)
            return content, None if chosen else sheet
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for damage.
        raise InputError(
            say(
                f"Cannot unpack {name}: {error}. Is it whole, and without a password?",
                f"无法解压 {name}。请确认文件完整且未加密。",
            )
        ) from None


def _within_limits(stream: Any, name: str) -> bytes:
    """No header's word is taken for the size."""
    content = io.BytesIO()
    with stream:
        while content.write(stream.read(_STEP)):
            require_unpacked_size(content.tell(), name)
            memory_for(
                3 * content.tell(),
                name,
                say("Unpacked, it can be read in pieces.", "解压后即可分块读取。"),
            )
    return content.getvalue()


def require_unpacked_size(size: int, name: str) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise InputError(
            say(
                f"{name} unpacks past the limit of {MOST_UNPACKED_BYTES >> 30} GiB.",
                f"{name} 解压后超过 {MOST_UNPACKED_BYTES >> 30} GiB 的上限。",
            )
        )
