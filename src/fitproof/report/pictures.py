"""Figures at the size of a page, and the folder that holds them beside a report."""

import hashlib
import io
import re
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from fitproof.display.document import Picture
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.files import reason, write_atomically

# Panels side by side are drawn closer than on a screen, or their labels would print too small.
_WIDEST_INCHES, _LEAST_SHRINK = 9.0, 0.66
_TALLEST = 1.25  # In widths of the text, which leaves a page room for the caption.
# Without dates, the same report is the same bytes.
_METADATA: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
# matplotlib's settings and its parser of mathematics belong to the whole process.
_DRAWING = threading.Lock()


@dataclass(frozen=True)
class Drawn:
    """`share` is how much of the text's width the figure takes."""

    content: bytes
    share: float


def drawn(picture: Picture, kind: str) -> Drawn:
    from matplotlib import rc_context

    figure = picture.draw()
    across, down = figure.get_size_inches()
    shrink = min(1.0, max(_WIDEST_INCHES / across, _LEAST_SHRINK))
    figure.set_size_inches(across * shrink, down * shrink)
    file = io.BytesIO()
    # Text stays text in SVG, so the browser finds a font for it where matplotlib has none.
    with (
        _DRAWING,
        rc_context(
            {"svg.fonttype": "none", "svg.hashsalt": picture.caption, "svg.image_inline": True}
        ),
    ):
        figure.savefig(
            file, format=kind, dpi=200 if kind == "png" else 130, metadata=_METADATA[kind]
        )
    share = min(1.0, across * shrink / _WIDEST_INCHES * 1.1, _TALLEST * across / down)
    return Drawn(file.getvalue(), float(share))


def inline_svg(picture: Picture) -> str:
    """Without what would reach the rest of a page: its style sheet, and ids that repeat."""
    image = drawn(picture, "svg")
    root = ElementTree.fromstring(image.content)
    referred = set(re.findall(r'(?:url\(|href=")#([\w-]+)', image.content.decode()))
    for element in root.iter():
        element.tag = _bare(element.tag)
        element.attrib = {
            _bare(name): value
            for name, value in element.attrib.items()
            if name != "id" or value in referred
        }
        element[:] = [child for child in element if _bare(child.tag) not in ("metadata", "style")]
    root.attrib = {
        "viewBox": root.attrib["viewBox"],
        "role": "img",
        "aria-label": picture.caption,
        "style": f"width: {image.share:.0%}",
    }
    return ElementTree.tostring(root, encoding="unicode")


def _bare(name: str) -> str:
    return name.rpartition("}")[2]


class Folder:
    """A figure's name holds a digest of its content, so it never replaces a different file."""

    def __init__(self, report: Path) -> None:
        self._path = report.with_name(re.sub(r"[^\w-]+", "-", report.stem)[:60] + "-figures")
        self._files: dict[str, bytes] = {}

    def add(self, content: bytes, kind: str) -> str:
        """Gives the path by which the report refers to the figure."""
        name = f"figure-{len(self._files) + 1}-{hashlib.sha256(content).hexdigest()[:10]}.{kind}"
        self._files[name] = content
        return f"{self._path.name}/{name}"

    def write(self) -> None:
        if not self._files:
            return
        try:
            self._path.mkdir(exist_ok=True)
        except (OSError, ValueError) as error:
            cause = reason(error)
            raise InputError(
                say(
                    f"Cannot make the folder {str(self._path)!r}: {cause}.",
                    f"无法创建文件夹 {str(self._path)!r}：{cause}。",
                )
            ) from None
        for name, content in self._files.items():
            write_atomically(self._path / name, content)
