"""Texts in English and Chinese, written side by side so that neither goes stale."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from fitproof.errors import InputError

_CHINESE = ContextVar("chinese", default=False)


class Phrase(str):
    """A text in the language that was in force when it was made. It remembers the other."""

    english: str
    chinese: str

    def __new__(cls, english: str, chinese: str) -> Self:
        phrase = super().__new__(cls, chinese if _CHINESE.get() else english)
        phrase.english, phrase.chinese = english, chinese
        return phrase

    def __reduce__(self) -> tuple[Any, ...]:
        return Phrase, (self.english, self.chinese)


def say(english: str, chinese: str) -> str:
    """The text in the language in force."""
    return Phrase(english, chinese)


def local(text: str) -> str:
    """A text that was made earlier, such as a note or a constant, in the language in force."""
    return Phrase(text.english, text.chinese) if isinstance(text, Phrase) else text


def with_cause(english: str, chinese: str, error: Exception) -> str:
    """A sentence, followed by an error's own in the same language."""
    cause = error.args[0]
    own = (cause.english, cause.chinese) if isinstance(cause, Phrase) else (cause, cause)
    return Phrase(f"{english} {own[0]}", f"{chinese}{own[1]}")


def joined(names: Iterable[object]) -> Phrase:
    """A list within a sentence."""
    words = list(map(str, names))
    return Phrase(", ".join(words), "、".join(words))


def sentences(*parts: str) -> str:
    """Sentences in a row. Chinese puts no space between them."""
    return say(" ", "").join(local(part) for part in parts if part)


@contextmanager
def language(code: str) -> Iterator[None]:
    """Put "en" or "zh" in force, in this thread alone."""
    if code not in ("en", "zh"):
        raise InputError(
            say(
                f'lang must be "en" or "zh", not {code!r}.',
                f'lang 必须是 "en" 或 "zh"，不能是 {code!r}。',
            )
        )
    token = _CHINESE.set(code == "zh")
    try:
        yield
    finally:
        _CHINESE.reset(token)
