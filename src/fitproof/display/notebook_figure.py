"""A matplotlib figure that shows itself in a notebook and can draw Chinese."""

import io
from functools import cache

from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.text import Text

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


class NotebookFigure(Figure):
    """Falls back on a Chinese font without changing the user's matplotlib settings."""

    def draw(self, renderer: RendererBase) -> None:
        for text in self.findobj(Text):
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *_chinese_font()])))
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


@cache
def _chinese_font() -> list[str]:
    """The first that is installed, if any."""
    installed = set(get_font_names())
    return [name for name in _CHINESE_FONTS if name in installed][:1]
