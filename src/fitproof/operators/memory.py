"""What this machine's memory has room for."""

from fitproof.display.language import say, sentences
from fitproof.display.phrases import spaced
from fitproof.errors import InputError
from fitproof.threads import silenced

# Any machine has room for so many bytes, which spares small fits the question.
_ANYWHERE = 1 << 28
# The share of the memory for an array whose size is known, and for a rough guess at what data need
# once they are loaded. The rest is for other arrays and other programs.
_KNOWN_SHARE, _GUESSED_SHARE = 0.75, 0.5


def machine_memory() -> float:
    import psutil

    with silenced(RuntimeWarning):  # Some containers lack figures that are not needed here.
        return float(psutil.virtual_memory().total)


def limit_passed(size: float) -> float | None:
    """The GiB that one fit may take, if so many bytes are more."""
    if size <= _ANYWHERE or size <= (limit := _KNOWN_SHARE * machine_memory()):
        return None
    return limit / 2**30


def memory_for(size: float, what: str, advice: str) -> None:
    """Refuse, before it starts, what has no room."""
    if size > _GUESSED_SHARE * machine_memory():
        room = f"{machine_memory() / 1e9:.3g} GB"
        beside = say(f", and this machine has {room}", f"，而本机只有 {room}")
        raise InputError(sentences(cannot_stream(what, size, beside), advice))


def cannot_stream(what: str, size: float, beside: str = "") -> str:
    return say(
        f"{what} cannot stream. In memory it would need about {size / 1e9:.3g} GB{beside}.",
        spaced(what, "不支持分块处理。") + f"全部载入约需 {size / 1e9:.3g} GB 内存{beside}。",
    )
