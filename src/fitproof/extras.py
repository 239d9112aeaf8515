"""Libraries that come with an extra."""

from importlib import import_module
from typing import Any

from fitproof.display.language import say
from fitproof.errors import InputError


def media(module: str) -> Any:
    """Import a library of the media extra."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            say(
                "Images and video need the media extra. In the project, run pip install "
                '".[media]".',
                '处理图像和视频需要 media 附加组件。请在项目目录中运行 pip install ".[media]"。',
            )
        ) from None
