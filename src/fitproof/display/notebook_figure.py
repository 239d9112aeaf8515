"""A matplotlib figure that shows itself in a notebook and can draw Chinese."""

import io
import re
import warnings
from contextlib import suppress
from functools import cache
from typing import Any

from matplotlib import rcParams
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import findSystemFonts, fontManager, get_font_names
from matplotlib.text import Text

from fitproof.display.typeset import CHINESE

_CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Source Han Sans SC",
    "Noto Sans SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "SimHei",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    # The name under which matplotlib before 3.11 lists the whole Noto collection.
    "Noto Sans CJK JP",
    "Arial Unicode MS",
)
_NO_FONT = (
    "No installed font has the figure's Chinese characters, so they show as boxes. Install Noto "
    "Sans CJK SC, or write an HTML report, which needs none."
)


class NotebookFigure(Figure):
    """Falls back on a Chinese font without changing the user's matplotlib settings."""

    def draw(self, renderer: RendererBase) -> None:
        for text in self.findobj(Text):
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *_chinese_font()])))
        super().draw(renderer)

    def savefig(self, fname: Any, **options: Any) -> None:
        """One plain warning for a missing Chinese font, and none where the viewer sets the text."""
        is_text = options.get("format") == "svg" and rcParams["svg.fonttype"] == "none"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            super().savefig(fname, **options)
        found = {}
        for each in caught:
            glyph = re.match(r"Glyph (\d+) ", str(each.message))
            if glyph is None or not is_text:
                is_chinese = glyph is not None and CHINESE.match(chr(int(glyph[1])))
                found[_NO_FONT if is_chinese else str(each.message)] = each.category
        for message, category in found.items():
            warnings.warn(message, category, stacklevel=2)

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


@cache
def _chinese_font() -> list[str]:
    """The first that is installed, if any."""
    if set(_CHINESE_FONTS).isdisjoint(get_font_names()):
        # matplotlib lists the fonts once, and never hears of one that is installed later.
        for path in set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
            with suppress(OSError, RuntimeError, ValueError):
                fontManager.addfont(path)
    installed = set(get_font_names())
    return [name for name in _CHINESE_FONTS if name in installed][:1]
