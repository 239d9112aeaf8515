"""One thread pool for the whole package, with BLAS held to one thread inside it."""

import math
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# A few exponentials for each of so many rows take several times as long as waking a thread.
_LONG_COLUMN = 1 << 16

# glibc hands freed memory back, and faults it in again, until it has seen one large block freed.
# That can be a third of a fit on 100,000 rows. This block is never touched, so it takes no memory.
np.empty(31 << 20, np.uint8)


class _State:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limits: list[tuple[Any, int]] = []
        self.count = 1
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="fitproof")

    def take_over(self) -> None:
        self.limits = [(each, each.get_num_threads()) for each in _blas().lib_controllers]
        counts = [count for _, count in self.limits]
        self.count = max(1, min(counts) if counts else _count_without_blas())
        for library, _ in self.limits:
            library.set_num_threads(1)

    def hand_back(self) -> None:
        for library, count in self.limits:
            library.set_num_threads(count)


class _Local(threading.local):
    abandoned: threading.Event | None = None
    is_tiny = False


_state, _local = _State(), _Local()


def _forget_parent() -> None:
    global _state
    if _state.holders:
        _state.hand_back()
    _state = _State()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # Loads SciPy's own BLAS, so that it is limited too.

    return ThreadpoolController().select(user_api="blas")


def _count_without_blas() -> int:
    """Where threadpoolctl knows no BLAS, as with Apple's, nobody has read the limit for us."""
    cores = os.cpu_count() or 1
    # OpenMP takes a list, with a count for each level of nesting.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(asked) or cores, cores) if asked.isdecimal() else cores


@contextmanager
def no_longer_tiny() -> Iterator[None]:
    """`own_threads`, for a dense factor in the midst of work that was taken to be tiny."""
    before, _local.is_tiny = _local.is_tiny, False
    try:
        with own_threads():
            yield
    finally:
        _local.is_tiny = before


class own_threads:
    """Take over BLAS's threads, and give their number. A context manager.

    The number is the one that BLAS had, so `threadpoolctl` and `OMP_NUM_THREADS` limit us too.
    NumPy's warnings are off inside: a trial step may overflow, and every result is checked.
    Work that `is_tiny` gives BLAS nothing to share out, so all of it stays on this thread.
    """

    __slots__ = ("_is_tiny", "_quiet", "_state")

    def __init__(self, is_tiny: bool = False) -> None:
        self._is_tiny = is_tiny

    def __enter__(self) -> int:
        self._quiet: Any = None
        self._state: _State | None = None
        if _local.is_tiny:
            return 1
        self._quiet = np.errstate(all="ignore")
        self._quiet.__enter__()
        if self._is_tiny:
            _local.is_tiny = True
            return 1
        state = self._state = _state
        with state.lock:
            if state.holders == 0:
                state.take_over()
            state.holders += 1
        return 1 if _local.abandoned else state.count

    def __exit__(self, *exception: Any) -> None:
        if self._quiet is None:
            return
        self._quiet.__exit__(*exception)
        if (state := self._state) is None:
            _local.is_tiny = False
            return
        with state.lock:
            state.holders -= 1
            if state.holders == 0:
                state.hand_back()


_SILENCED = ContextVar[tuple[type[Warning], ...]]("silenced", default=())


class _ByContext(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return issubclass(category, _SILENCED.get())


class _Silenced(Warning, metaclass=_ByContext):
    """In a filter, it matches just what the thread that warns has silenced."""


@contextmanager
def silenced(category: type[Warning] = Warning) -> Iterator[None]:
    """Ignore these warnings in this thread and its workers.

    `warnings.catch_warnings` would hide other threads' warnings too, and may do so for good.
    """
    if not warnings.filters or warnings.filters[0][2] is not _Silenced:
        warnings.simplefilter("ignore", _Silenced)
    token = _SILENCED.set((*_SILENCED.get(), category))
    try:
        yield
    finally:
        _SILENCED.reset(token)


class _Abandoned(BaseException):
    """Unwinds a worker whose caller has failed or been interrupted."""


def checkpoint() -> None:
    """End this worker if nobody waits for it any more. Long work calls this now and then."""
    if (abandoned := _local.abandoned) is not None and abandoned.is_set():
        raise _Abandoned


def map_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Give `[work(item) for item in items]`, computed on threads. Nested calls run in place."""
    if len(items) == 1:
        return [work(items[0])]
    with own_threads() as count:
        if count == 1:
            return [work(item) for item in items]
        results: list[Any] = [None] * len(items)
        remaining, abandoned = iter(range(len(items))), threading.Event()
        failures: list[BaseException] = []

        def drain() -> None:
            _local.abandoned = abandoned
            try:
                with np.errstate(all="ignore"):
                    for index in remaining:
                        checkpoint()
                        results[index] = work(items[index])
            except BaseException as failure:
                failures.append(failure)
                abandoned.set()
            finally:
                _local.abandoned = None

        helpers = [
            _state.pool.submit(copy_context().run, drain) for _ in range(min(count, len(items)) - 1)
        ]
        try:
            drain()
            wait([helper for helper in helpers if not helper.cancel()])
        finally:
            abandoned.set()
        if failures:
            raise failures[0]
        return results


def sum_threads(work: Callable[[Item], Any], items: Sequence[Item]) -> Any:
    """Add up `work(item)`, in an order that does not depend on timing."""
    if len(items) == 1:
        return work(items[0])

    def add(share: Sequence[Item]) -> Any:
        total = work(share[0])
        for item in share[1:]:
            checkpoint()
            total += work(item)
        return total

    with own_threads() as count:
        totals = map_threads(add, [items[share] for share in split(len(items), count)])
    return sum(totals[1:], totals[0])


def interruptibly(
    call: Callable[[], Result], stop: Callable[[], object] | None = None, deadline: float = math.inf
) -> Result:
    """Run one long library call on a thread of its own, so that Ctrl-C need not wait for it.

    `stop` asks the library to return soon, and the thread is then waited for at exit: a library
    that is torn down as it runs can crash. Without `stop`, the call is left behind. Past the
    `deadline` it is given up in the same way, with TimeoutError.
    """
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as failure:
            future.set_exception(failure)

    try:
        threading.Thread(target=copy_context().run, args=[run], daemon=stop is None).start()
        while not wait([future], timeout=0.1).done:
            checkpoint()
            if time.monotonic() > deadline:
                raise TimeoutError
    finally:
        if stop is not None and not future.done():
            stop()
    return future.result()


def split(size: int, parts: int) -> list[slice]:
    """Cut `range(size)` into at most `parts` even slices, and at least one."""
    parts = max(1, min(size, parts))
    return [slice(size * k // parts, size * (k + 1) // parts) for k in range(parts)]


def in_cache(rows: int, length: int) -> list[slice]:
    """Cut rows of this length into runs of 256 kB, so that temporaries stay in the cache."""
    return split(rows, 1 + (rows * length >> 15))


def each_in_cache(work: Callable[[slice], None], rows: int, length: int) -> None:
    """Work on each run of `in_cache`, on threads where there are enough to repay them."""
    if len(runs := in_cache(rows, length)) > 3:
        map_threads(work, runs)
    else:
        for run in runs:
            work(run)


def row_by_row(work: Callable[..., Result], *columns: Any) -> Result:
    """Give `work(*columns)`: a vector or a tuple of them, each row of which needs no other.

    Long columns are cut into runs that stay in the cache, and are shared among threads.
    """
    count = len(columns[0])
    if count < _LONG_COLUMN or columns[0].ndim > 1:
        return work(*columns)
    is_one = not isinstance(first := work(*(each[:1] for each in columns)), tuple)
    found = [np.empty(count) for _ in (first if isinstance(first, tuple) else [first])]

    def fill(rows: slice) -> None:
        parts: Any = work(*(each[rows] for each in columns))
        for whole, part in zip(found, [parts] if is_one else parts, strict=True):
            whole[rows] = part

    map_threads(fill, split(count, 2 * (1 + count // _LONG_COLUMN)))
    return cast(Result, found[0] if is_one else tuple(found))
