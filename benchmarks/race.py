"""The method: find each peer's loosest passing tolerance, then time it in turns with fitproof."""

import json
import multiprocessing
import os
import signal
import time
import tracemalloc
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks.case import STATUSES, Case, Tunable, timed
from benchmarks.environments import ROOT, NoResult

_ROUNDS = 5
_ENOUGH = 4.0  # seconds of timed runs, after which a contestant sits out further rounds
_HOPELESS = 3  # times the leading peer's seconds; noise does not close such a gap
_PAUSE = 0.05  # seconds for the last contestant's threads to stop spinning
_CACHE = ROOT / ".bench_cache"


@dataclass
class Outcome:
    """A case's line of the table. Seconds are NaN for a side that has no sound answer."""

    name: str
    target: float | None = None
    seconds: float = np.nan
    peer: str = ""
    peer_seconds: float = np.nan
    memory: float | None = None  # fitproof's peak, over the size of the input
    notes: list[str] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def has_failed(self) -> bool:
        return np.isnan(self.seconds) or any("failed:" in note for note in self.notes)


class Contestant:
    """The harness's end of a forked process, which shares the case's data."""

    def __init__(self, name: str, entry: Callable[[], Any] | Tunable, case: Case) -> None:
        call, ladder = entry if isinstance(entry, Tunable) else (entry, ())
        self.name, self.ladder, self.seconds_left = name, list(ladder), case.patience
        self.times: list[float] = []
        self.value, self.statuses, self.trouble = np.array(np.nan), set(), ""
        self._pipe, far = multiprocessing.Pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                self._pipe.close()
                _serve(far, call, case)
            finally:
                os._exit(0)
        os.setpgid(self._pid, self._pid)  # so that R and commands end with it
        far.close()

    @property
    def seconds(self) -> float:
        return min(self.times)

    def run(self) -> None:
        if reply := self.ask("time"):
            seconds, self.value, self.statuses = reply
            self.times.append(seconds)

    def tighten(self) -> None:
        del self.ladder[0], self.times[:]
        self.run()

    def ask(self, measure: str) -> Any:
        """The process's reply, or None once it is in trouble."""
        if self.trouble:
            return None
        time.sleep(_PAUSE)
        began = time.perf_counter()
        self._pipe.send((measure, self.ladder[:1]))
        try:
            is_ready = self._pipe.poll(max(self.seconds_left, 0))
            reply = self._pipe.recv() if is_ready else "out of time"
        except EOFError:
            reply = "failed: its process ended"
        self.seconds_left -= time.perf_counter() - began
        if isinstance(reply, str):
            self.trouble = reply
            self.end()
            return None
        return reply

    def wants_a_round(self) -> bool:
        """The first run warms up, and its time counts only where there is no time for another."""
        is_due = bool(self.times) and sum(self.times[1:]) < _ENOUGH
        return is_due and 1.2 * self.times[-1] < self.seconds_left

    def end(self) -> None:
        if self._pid:
            with suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
            self._pid = 0


def _serve(pipe: Connection, call: Callable[..., Any], case: Case) -> None:
    warnings.simplefilter("ignore")
    os.dup2(2, 1)  # what a library prints is no part of the tables
    while True:
        measure, tolerances = pipe.recv()
        try:
            if measure == "memory":
                pipe.send(peak_bytes(call))
            else:
                seconds, answer = timed(call, *tolerances)
                value = np.asarray(case.cost(answer) if case.cost else answer, float).ravel()
                pipe.send((seconds, value, STATUSES))
        except NoResult as reason:
            pipe.send(str(reason))
        except Exception as error:
            pipe.send(f"failed: {error!r:.150}")


def peak_bytes(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


class Race:
    """fitproof against every peer of a case, or in a quick race against the fastest known."""

    def __init__(self, name: str, case: Case, is_quick: bool) -> None:
        self.name, self.case, self._record = name, case, _CACHE / f"{name}.json"
        entries = self._fastest_known() if is_quick else case.peers
        self.ours = Contestant("fitproof", case.ours, case)
        self.peers = [Contestant(label, entry, case) for label, entry in entries.items()]

    def run(self) -> Outcome:
        with ExitStack() as stack:
            for contestant in self.ours, *self.peers:
                stack.callback(contestant.end)
            self.ours.run()
            if self.ours.times:
                self._qualify()
                self._take_turns()
            size = self.case.input_bytes
            peak = self.ours.ask("memory") if size else None
        return self._outcome(peak and peak / size)

    def _excess(self, peer: Contestant) -> float:
        """How much worse or different the peer's answer is. Below zero, fitproof's is the worse."""
        ours = self.ours.value
        if self.case.cost:
            return float(np.max((peer.value - ours) / np.abs(ours)))
        return float(np.abs(peer.value - ours).max() / np.abs(ours).max())

    def _agrees(self, peer: Contestant) -> bool:
        return self._excess(peer) <= self.case.within

    def _is_hopeless(self, peer: Contestant) -> bool:
        passed = (other.seconds for other in self.peers if other.times and self._agrees(other))
        return peer.seconds > _HOPELESS * min(passed, default=np.inf)

    def _qualify(self) -> None:
        for peer in self.peers:
            peer.run()
            while peer.times and len(peer.ladder) > 1 and not self._agrees(peer):
                peer.tighten()
                if peer.times and self._is_hopeless(peer):
                    break

    def _take_turns(self) -> None:
        """So that a slow spell of the machine falls on all alike."""
        for one in _ROUNDS * [self.ours, *self.peers]:
            is_out = one is not self.ours and len(one.times) > 1 and self._is_hopeless(one)
            if one.wants_a_round() and not is_out:
                one.run()

    def _outcome(self, memory: float | None) -> Outcome:
        ours, outcome = self.ours, Outcome(self.name, self.case.target, memory=memory)
        notes = outcome.notes
        notes += [f"{one.name}: {one.trouble}" for one in (ours, *self.peers) if one.trouble]
        notes += [f'status "{status}"' for status in sorted(ours.statuses - {"optimal"})]
        if ours.times and not ours.trouble and "stopped" not in ours.statuses:
            outcome.seconds = ours.seconds
        finished = [peer for peer in self.peers if peer.times]
        if not finished:
            return outcome
        best, *others = sorted(finished, key=lambda peer: (not self._agrees(peer), peer.seconds))
        outcome.peer = best.name + "".join(f", tol {tol:.0e}" for tol in best.ladder[:1])
        outcome.peer_seconds, excess = best.seconds, self._excess(best)
        if self.case.cost and excess > self.case.within:
            notes.append(f"the peer's answer is worse by {excess:.0e}")
        elif not abs(excess) <= self.case.within:
            notes.append(f"failed: fitproof's answer is off by {abs(excess):.0e}")
            outcome.seconds = np.nan
        for peer in others:
            off = "" if self._agrees(peer) else f" (off by {self._excess(peer):.0e})"
            notes.append(f"{peer.name} {peer.seconds:.3g} s{off}")
        _CACHE.mkdir(exist_ok=True)
        self._record.write_text(json.dumps([best.name, best.ladder]))
        return outcome

    def _fastest_known(self) -> dict[str, Any]:
        """The last race's winner from the tolerance that it needed, or else the first listed."""
        peers = self.case.peers
        label, ladder = json.loads(self._record.read_text()) if self._record.exists() else ("", [])
        if label not in peers:
            label, ladder = next(iter(peers)), []
        return {label: peers[label]._replace(ladder=ladder) if ladder else peers[label]}
