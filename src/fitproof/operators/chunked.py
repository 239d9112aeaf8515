"""Data that is never held whole: parts that are read again for each pass, here or on a cluster."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import islice
from typing import Any

from fitproof.display.language import language, say
from fitproof.errors import InputError
from fitproof.threads import checkpoint, map_threads, own_threads

# 8 MB of doubles: enough to hide Python's cost for a chunk, and little for each thread to hold.
CHUNK_ENTRIES = 1 << 20

# Summaries that one task adds. More would make fewer tasks, and hold more in a worker's memory.
_FAN_IN = 8


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def has_cluster() -> bool:
    """Whether the user has connected a Dask client."""
    try:
        return "distributed" in sys.modules and bool(sys.modules["distributed"].default_client())
    except ValueError:
        return False


def total(one: Any, other: Any) -> Any:
    """Add summaries, entry by entry for tuples. None is the summary of nothing."""
    if one is None or other is None:
        return other if one is None else one
    return tuple(map(total, one, other)) if type(one) is tuple else one + other


@dataclass(eq=False)
class PassCount:
    """The passes made so far, and who is told of the rows as they go by."""

    passes: int = 0
    rows: int = 0
    watcher: Callable[["PassCount"], None] | None = None

    def count(self, rows: int) -> None:
        self.rows += rows
        if self.watcher is not None:
            self.watcher(self)


@dataclass(frozen=True, eq=False)
class Chunked:
    """
    Attributes
    ----------
    parts
        Each is small to describe, or is one of Dask's delayed values.
    read
        Gives a part's chunks, from the part and its place.
    steps
        What is done to each chunk in turn. One that gives None drops the chunk.
    """

    parts: Sequence[Any]
    read: Callable[[Any, int], Iterable[Any]]
    steps: tuple[Callable[[Any], Any], ...] = ()
    tally: PassCount = field(default_factory=PassCount)

    def then(self, step: Callable[[Any], Any]) -> "Chunked":
        return replace(self, steps=(*self.steps, step))

    def opening(self, place: int, chunks: int | None) -> "Chunked":
        """The first chunks of one part. The rest of it is not read."""
        read = partial(_some_chunks, self.read, place, chunks)
        return replace(self, parts=self.parts[place : place + 1], read=read, tally=PassCount())

    def earliest(self, find: Callable[[Any], list[Any]]) -> Any:
        """The first thing found in any chunk, or None. As little as may be is read."""
        for place in range(len(self.parts)):
            for chunks in (1, None):
                if found := self.opening(place, chunks).sum(find):
                    return found[0]
        return None

    def first(self, count: int = 1) -> "Chunked":
        return replace(self, parts=self.parts[:count], tally=PassCount())

    def sum(self, summarise: Callable[[Any], Any]) -> Any:
        """One pass. Summaries are added in the order of the rows, whoever computes them."""
        self.tally.passes, self.tally.rows = self.tally.passes + 1, 0
        self.tally.count(0)
        work = partial(_of_part, self.read, (*self.steps, summarise))
        if has_cluster() or any(map(is_dask, self.parts)):
            return _with_dask(work, self.parts, self.tally)
        found = None
        with own_threads() as threads:
            for start in range(0, len(self.parts), 2 * threads):
                wave = list(enumerate(self.parts[start : start + 2 * threads], start))
                for rows, summary in map_threads(
                    lambda each: _caught(work, each[1], each[0]), wave
                ):
                    if isinstance(summary, InputError):  # The earliest bad row, not the quickest.
                        raise summary
                    found = total(found, summary)
                    self.tally.count(rows)
        return found


def _some_chunks(read: Any, place: int, count: int | None, part: Any, _: int) -> Iterable[Any]:
    return islice(read(part, place), count)


def _caught(work: Callable[[Any, int], tuple[int, Any]], part: Any, place: int) -> tuple[int, Any]:
    try:
        return work(part, place)
    except InputError as error:
        return 0, error


def _of_part(
    read: Callable[[Any, int], Iterable[Any]], steps: Sequence[Any], part: Any, place: int
) -> tuple[int, Any]:
    rows, found = 0, None
    with own_threads():
        for chunk in read(part, place):
            checkpoint()
            rows += len(chunk)
            for step in steps:
                chunk = None if chunk is None else step(chunk)
            found = total(found, chunk)
    return rows, found


def _total_of(*summaries: Any) -> Any:
    return reduce(total, summaries)


def _with_dask(work: Callable[[Any, int], Any], parts: Sequence[Any], tally: PassCount) -> Any:
    """A tree of sums, so that only summaries travel. A lost worker's share is simply done again."""
    from dask.delayed import delayed

    work = partial(_spoken, str(say("en", "zh")), work)
    task, add = delayed(work, name="fitproof-pass-" + os.urandom(8).hex()), delayed(_total_of)
    level = leaves = [
        task(part if is_dask(part) else delayed(part, traverse=False), k)
        for k, part in enumerate(parts)
    ]
    while len(level) > 1:
        level = [add(*level[k : k + _FAN_IN]) for k in range(0, len(level), _FAN_IN)]
    if tally.watcher is None:
        return level[0].compute()[1]
    return (_on_cluster if has_cluster() else _locally)(level[0], leaves, tally)[1]


def _spoken(code: str, work: Callable[[Any, int], Any], part: Any, place: int) -> Any:
    """Dask's workers do not inherit the language in force."""
    with language(code):
        return work(part, place)


def _locally(whole: Any, leaves: list[Any], tally: PassCount) -> Any:
    keys = {leaf.key for leaf in leaves}

    def finished(key: Any, result: Any, *_: Any) -> None:
        if key in keys:
            tally.count(result[0])

    return whole.compute(callbacks=[(None, None, None, finished, None)], optimize_graph=False)


def _on_cluster(whole: Any, leaves: list[Any], tally: PassCount) -> Any:
    distributed = sys.modules["distributed"]
    found, *counts = distributed.default_client().compute([whole, *(leaf[0] for leaf in leaves)])
    for count in distributed.as_completed(counts):
        tally.count(count.result())
    return found.result()
