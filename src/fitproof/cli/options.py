"""What the commands' options have in common."""

import csv
from typing import Annotated, Any

from cyclopts import Parameter

from fitproof.display.language import say
from fitproof.errors import InputError

Flag = Annotated[bool, Parameter(negative=(), show_default=False)]


def items(text: str) -> list[str]:
    """A list with commas between. An item that holds a comma goes in double quotes."""
    return [
        item.strip() for item in next(csv.reader([" ".join(text.split())], skipinitialspace=True))
    ]


def listed_names(text: str | None) -> list[str] | None:
    """The items of an option that may be left out."""
    return None if text is None else items(text)


def number_or_word(kind: type[float], text: str) -> float | str:
    """A number if the text is one, and otherwise the word, which the library checks."""
    try:
        return kind(text)
    except ValueError:
        return text


def times_of(text: str) -> dict[str, float]:
    """Each as it was typed, and its value."""
    try:
        return {item: float(item) for item in items(text) or [""]}
    except ValueError:
        raise InputError(
            say(
                f"--times takes numbers, such as 30,90,365, not {text!r}.",
                f"--times 应为数值，如 30,90,365，不能是 {text!r}。",
            )
        ) from None


def assignments(text: str | None, option: str) -> dict[str, Any] | None:
    """Such as a=2,b=0.5. The library checks the values."""
    if text is None:
        return None
    return {name: number_or_word(float, value) for name, value in _pairs(text, option).items()}


def ranges(text: str | None, option: str) -> dict[str, Any] | None:
    """Such as a=0:10,b=0: where an end may be left open."""
    if text is None:
        return None
    return {
        name: tuple(number_or_word(float, end) if end.strip() else None for end in value.split(":"))
        for name, value in _pairs(text, option).items()
    }


def _pairs(text: str, option: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in items(text):
        name, equals, value = map(str.strip, item.partition("="))
        if not equals or name in found:
            raise InputError(
                say(
                    f"{option} takes each parameter once, as name=value, not {item!r}.",
                    f"{option} 中每个参数只能出现一次，格式为“名称=值”，不能是 {item!r}。",
                )
            )
        found[name] = value
    return found
