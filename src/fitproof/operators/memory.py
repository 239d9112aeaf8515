"""How much memory this machine has."""

from fitproof.threads import silenced

# Any machine has room for so many bytes, which spares small fits the question.
_ANYWHERE = 1 << 28
# The rest is for the data, and for other programs.
_SHARE = 0.75


def machine_memory() -> float:
    import psutil

    with silenced(RuntimeWarning):  # Some containers lack figures that are not needed here.
        return float(psutil.virtual_memory().total)


def limit_passed(size: float) -> float | None:
    """The GiB that one fit may take, if so many bytes are more."""
    if size <= _ANYWHERE or size <= (limit := _SHARE * machine_memory()):
        return None
    return limit / 2**30
