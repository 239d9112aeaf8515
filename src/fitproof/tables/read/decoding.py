"""From a file's bytes to UTF-8."""

import codecs
import io
import re
from typing import BinaryIO

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.options import named
from fitproof.tables.columns.table import shown

UTF8 = "utf-8"
_ENCODINGS = [UTF8, "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
_BLOCK = 1 << 16
_MOST_BLOCKS = 4  # The detector scores no more than 16 kB.
# A run of letters. The longest characters of GB18030 have digits for their even bytes.
_WORD = re.compile(rb"(?:[\x81-\xfe]\d[\x81-\xfe]\d|[\x40-\xff])+")


def encoding_of(file: BinaryIO, name: str) -> str:
    """The encoding that chardet finds."""
    if not (evidence := _evidence(file)):
        return UTF8
    import chardet

    found = chardet.detect(evidence, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found is None:
        raise _not_text(name)
    return found.removesuffix("-sig")


def _evidence(file: BinaryIO) -> bytes:
    """The distinct words that are not ASCII. Digits and repeats would drown a table's few words."""
    words, blocks = dict[bytes, None](), 0
    while blocks < _MOST_BLOCKS and (block := file.read(_BLOCK)):
        if b"\0" in block and file.tell() <= _BLOCK:
            return block  # UTF-16 does not part into words by its bytes.
        if not (block := block + file.readline()).isascii():
            lines = b" ".join(line for line in block.splitlines() if not line.isascii())
            words |= dict.fromkeys(word for word in _WORD.findall(lines) if not word.isascii())
            blocks += 1
    return b"".join(word + b" " for word in words)


def as_utf8(content: bytes, name: str, encoding: str | None) -> tuple[bytes, str]:
    """The text in UTF-8, and the encoding that it was in."""
    encoding = encoding or encoding_of(io.BytesIO(content), name)
    try:
        if codecs.lookup(encoding).name != UTF8:
            content = content.decode(encoding).encode()
        else:
            encoding = UTF8
            if not content.isascii():
                content.decode()
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            say(
                f"Cannot read {name} with encoding {shown(encoding)}: {error}. Name its own, as "
                f"in {named('encoding', 'cp1251')}.",
                f"无法用编码 {shown(encoding)} 读取 {name}。请指定文件的实际编码，如 "
                f"{named('encoding', 'cp1251')}。",
            )
        ) from None
    if b"\0" in content:
        raise _not_text(name)
    return content.removeprefix(codecs.BOM_UTF8), encoding


def encoding_notes(encoding: str) -> tuple[str, ...]:
    if encoding == UTF8:
        return ()
    return (
        say(
            f"Read the text as {encoding}. If letters look wrong, name another with "
            "encoding= (--encoding).",
            f"文本按 {encoding} 编码读取。如有乱码，请用 encoding=（--encoding）另行指定。",
        ),
    )


def _not_text(name: str) -> InputError:
    return InputError(
        say(
            f"{name} is not text in a known encoding, nor a kind of table that can be read. If it "
            f"is text, name its encoding, as in {named('encoding', 'utf-32')}.",
            f"{name} 既不是已知编码的文本，也不是可读取的表格格式。若是文本，请指定编码，如 "
            f"{named('encoding', 'utf-32')}。",
        )
    )
