"""Attributes that are computed, and names that are imported, on first use."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property as lazy
else:

    class lazy:
        """`functools.cached_property` without Python 3.11's lock, which all instances share."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self.compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.compute.__name__] = self.compute(instance)
            return value


def on_first_use(package: str, names: Mapping[str, str], name: str) -> Any:
    """For a package's `__getattr__`. `names` gives those of each module, with spaces between."""
    for module, own in names.items():
        if name in own.split():
            value = getattr(import_module(f"{package}.{module}"), name)
            setattr(import_module(package), name, value)
            return value
    raise AttributeError(f"module {package!r} has no attribute {name!r}")


__all__ = ["lazy", "on_first_use"]
