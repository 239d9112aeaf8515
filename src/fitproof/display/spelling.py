"""Advice is written with Python's options. Under a command, it takes that command's spellings."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_FLAGS = ContextVar[Callable[[], Collection[str]] | None]("flags", default=None)
_OPTION = (
    r"(?P<name>[a-z][a-z0-9_]*)="
    r"""(?P<value>"[^"]*"|'[^']*'|True|False|\{"[^"]*": [^}]*\}|\d+(?= )|(?![\w=-]|\.\w))"""
)
# Users' names stand in quotes, and their formulas in calls. Both are matched only to be passed by.
_ADVICE = re.compile(
    rf"""(?<![A-Za-z0-9_.=-])(?:{_OPTION}(?: \((?P<own>--[^)]*)\)|（(?P<its>--[^）]*)）)?"""
    r"""|(?P<method>[\w.]+)\((?P<inside>(?:[^()]|\([^()]*\))*)\)"""
    r"""(?P<again>(?:,? or|[， ]或) --[\w-]+)?"""
    r"""|'[^']*'|"[^"]*")|“[^”]*”""",
    re.ASCII,
)
_SUBJECT = re.compile(r"[a-z][a-z0-9_]*(?= (?:has|must|needs|takes|is|cannot|[一-鿿]))")


@contextmanager
def command_with(flags: Callable[[], Collection[str]]) -> Iterator[None]:
    """`flags` gives the running command's, and is called only where there is advice."""
    token = _FLAGS.set(flags)
    try:
        yield
    finally:
        _FLAGS.reset(token)


def as_typed(text: str) -> str:
    """With --cov HC3 for cov="HC3", and --effects for effects(), where the command has them."""
    if (flags := _FLAGS.get()) is None:
        return text
    return _ADVICE.sub(lambda found: _respelt(found, flags) or found[0], text)


def refusal_as_typed(text: str) -> str:
    """A refusal may also open with an option's bare name, as in "lags has an effect only with"."""
    flags, first = _FLAGS.get(), _SUBJECT.match(text)
    if flags and first and _flag(first[0]) in flags():
        text = _flag(first[0]) + text[first.end() :]
    return as_typed(text)


def _respelt(found: re.Match[str], flags: Callable[[], Collection[str]]) -> str | None:
    if found["name"]:
        return found["own"] or found["its"] or _option(found["name"], found["value"], flags())
    if found["method"] == "plot" and (kind := re.fullmatch(r'"(\w+)"', found["inside"])):
        return f"--plot FILE --plot-kind {kind[1]}" if "--plot-kind" in flags() else None
    if found["again"] and found["method"].istitle():  # Such as Cox(event="status") or --event.
        return flag if (flag := found["again"].split()[-1]) in flags() else None
    option = re.fullmatch(_OPTION, found["inside"] or "")
    if not found["method"] or (found["inside"] and not option):
        return None
    if (flag := _flag(found["method"])) not in flags():
        return None
    if option:
        own = _option(option["name"], option["value"], flags())
        return own and f"{flag} {own}"
    return (found["again"] or flag).split()[-1]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _option(name: str, value: str, flags: Collection[str]) -> str | None:
    if (flag := _flag(name)) not in flags:
        return None
    if value in ("True", "False"):
        if (opposite := f"--no-{flag[2:]}") in flags:
            return flag if value == "True" else opposite
        value = "yes" if value == "True" else "no"
    elif pair := re.fullmatch(r'\{"(.*)": \[?(.*?)\]?\}', value):
        value = f"{pair[1]}={pair[2].replace(', ', ':')}"
    elif re.fullmatch(r"""["'][\w.:-]+["']""", value):
        value = value[1:-1]
    return f"{flag} {value}".rstrip()
