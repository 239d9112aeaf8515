"""Libraries that come with an extra."""

from importlib import import_module
from typing import Any

from fitproof.errors import InputError


def media(module: str) -> Any:
    """Import a library of the media extra."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            'Images and video need the media extra. In the project, run pip install ".[media]".'
        ) from None
