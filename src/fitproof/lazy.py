"""Attributes that are computed, and names that are imported, on first use; and cheaper objects."""

from abc import ABCMeta
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

Record = TypeVar("Record")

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


class _Deferred:
    def __init__(self, default: tuple[Any, ...]) -> None:
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, instance: Any, value: Any) -> None:
        instance.__dict__[self.name] = value

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None and self.default:
            return self.default[0]
        if instance is None or self.name not in instance.__dict__:
            raise AttributeError(self.name)  # Which tells `dataclass` that there is no default.
        if isinstance(value := instance.__dict__[self.name], partial):
            value = instance.__dict__[self.name] = value()
        return value


def deferred(*default: Any) -> Any:
    """A dataclass's field that may be given as a `functools.partial`, to call on first use."""
    return _Deferred(default)


def changed(record: Record, **fields: Any) -> Record:
    """`dataclasses.replace` in a tenth of the time, for a class with no lazy or checked part."""
    copy = object.__new__(type(record))
    copy.__dict__.update(record.__dict__, **fields)
    return copy


class _ByAncestry(ABCMeta):
    __instancecheck__ = type.__instancecheck__


class Abstract(metaclass=_ByAncestry):
    """`abc.ABC` without virtual subclasses, for which every `isinstance` would search."""


__all__ = ["Abstract", "changed", "deferred", "lazy", "on_first_use"]
