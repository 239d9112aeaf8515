"""The method: find each peer's loosest passing tolerance, then time the fastest beside fitproof."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.environments import ROOT, NoResult, log
from benchmarks.lineup import LINEUPS, Contestant
from benchmarks.track import PATIENCE, Run, Runner, Track
from benchmarks.workloads import WORKLOADS

SEED = 0
ROUNDS = 5
_SLOW = 3.0  # seconds; a contestant slower than this is run fewer times
_CACHE = ROOT / ".bench_cache"
_HOPELESS = 5  # a run is stopped at this many times the leading peer's seconds, plus the grace
_GRACE = 2.0  # seconds, for the cost of a first call
_CLOSE = 2.5  # peers within this factor of the leader join the final, as one run can mislead


@dataclass(frozen=True)
class Timing:
    tol: float | None
    run: Run


@dataclass
class Race:
    """What is known of one workload. Every contestant ends in `timings` or in `problems`."""

    name: str
    track: Track
    fitproof: Contestant
    timings: dict[Contestant, Timing] = field(default_factory=dict)
    problems: dict[Contestant, str] = field(default_factory=dict)
    peak_bytes: int | None = None

    def peers_by_speed(self) -> list[Contestant]:
        peers = [peer for peer in self.timings if peer != self.fitproof]
        return sorted(peers, key=self.seconds)

    def seconds(self, contestant: Contestant) -> float:
        return self.timings[contestant].run.seconds

    @contextmanager
    def attempt(self, contestant: Contestant) -> Iterator[None]:
        """Record why a contestant drops out, and carry on without it."""
        try:
            yield
        except NoResult as problem:
            self.timings.pop(contestant, None)
            self.problems[contestant] = str(problem)
            log(f"  {contestant.name}: {problem}")


def run_race(name: str, quick: bool) -> Race:
    """Race fitproof against every peer of the workload, or only against the first."""
    log(name)
    lineup = LINEUPS[name]
    with tempfile.TemporaryDirectory() as folder:
        track = Track(WORKLOADS[name](SEED), Path(folder))
        race = Race(name, track, Contestant("fitproof", "fitproof", lineup.function))
        if quick and _cache_file(race, lineup.peers[0]).exists():
            finalists = _recall(race, lineup.peers[0])
        else:
            finalists = _qualify(race, lineup.peers[:1] if quick else lineup.peers)
            _remember(race, lineup.peers[0])
        ours = {} if race.fitproof in race.problems else {race.fitproof: None}
        _final(race, ours | finalists)
    return race


def _qualify(race: Race, peers: list[Contestant]) -> dict[Contestant, float | None]:
    """Time every peer at its loosest passing tolerance; return those near the lead, with it."""
    # A slow peer's tightest run is far from exact, so alone it would pass too loose a tolerance.
    with race.attempt(race.fitproof), race.track.enter(race.fitproof) as runner:
        runner.run(None)
    for peer in peers:
        with race.attempt(peer), race.track.enter(peer) as runner:
            if not race.timings and len(peer.ladder) > 1:
                runner.run(peer.ladder[-1])  # the reference that looser runs are judged by
            leading = min(map(race.seconds, race.timings), default=PATIENCE)
            timing = _climb(runner, peer, cap=min(_HOPELESS * leading + _GRACE, PATIENCE))
            race.timings[peer] = timing
            log(f"  {peer.name}: {timing.run.seconds:.3f} s at tolerance {timing.tol}")
    leading = min(map(race.seconds, race.timings), default=PATIENCE)
    close = [peer for peer in race.timings if race.seconds(peer) <= _CLOSE * leading]
    return {peer: race.timings[peer].tol for peer in close}


def _climb(runner: Runner, peer: Contestant, cap: float) -> Timing:
    """Tighten the tolerance until the answer passes; a short run is then timed again, warm."""
    for tol in peer.ladder:
        run = runner.run(tol, cap)
        if peer.excused or runner.track.accepts(run):
            runs = [run] if run.seconds > _SLOW else [run, runner.run(tol)]
            return Timing(tol, _fastest_with_worst_score(runs))
    raise NoResult(f"failed: {runner.track.excess(run):.1e} above the best score at its tightest")


def _final(race: Race, tolerances: dict[Contestant, float | None]) -> None:
    """Take turns, so that a slow spell of the machine falls on all alike; keep each one's best."""
    runners: dict[Contestant, Runner] = {}
    runs: dict[Contestant, list[Run]] = {contestant: [] for contestant in tolerances}
    with ExitStack() as stack:
        for contestant, tol in tolerances.items():
            with race.attempt(contestant):
                runners[contestant] = stack.enter_context(race.track.enter(contestant))
                runs[contestant].append(runners[contestant].run(tol))
        for contestant in ROUNDS * list(runners):
            if contestant not in race.problems and _has_time_left(runs[contestant]):
                with race.attempt(contestant):
                    runs[contestant].append(runners[contestant].run(tolerances[contestant]))
        if race.fitproof not in race.problems:
            with race.attempt(race.fitproof):
                race.peak_bytes = runners[race.fitproof].peak_bytes()
    for contestant, tol in tolerances.items():
        if contestant not in race.problems:
            race.timings[contestant] = Timing(tol, _fastest_with_worst_score(runs[contestant]))
    _drop_inaccurate(race)


def _has_time_left(runs: list[Run]) -> bool:
    """Everyone gets a round after the warm-up, and more until the slow have used their share."""
    timed = [run.seconds for run in runs[1:]]
    return not timed or sum(timed) + min(timed) <= ROUNDS * _SLOW


def _fastest_with_worst_score(runs: list[Run]) -> Run:
    return Run(min(run.seconds for run in runs), np.max([run.score for run in runs], axis=0))


def _drop_inaccurate(race: Race) -> None:
    """Judge everyone again, since the best known score may have fallen after they passed."""
    for contestant, timing in list(race.timings.items()):
        with race.attempt(contestant):
            if not (contestant.excused or race.track.accepts(timing.run)):
                raise NoResult(f"failed: {race.track.excess(timing.run):.1e} above the best score")


def _cache_file(race: Race, peer: Contestant) -> Path:
    return _CACHE / f"{race.name}.{peer.library}.{peer.function}.json"


def _remember(race: Race, peer: Contestant) -> None:
    if peer in race.timings:
        _CACHE.mkdir(exist_ok=True)
        found = {"tol": race.timings[peer].tol, "best": race.track.best.tolist()}
        _cache_file(race, peer).write_text(json.dumps(found))


def _recall(race: Race, peer: Contestant) -> dict[Contestant, float | None]:
    found = json.loads(_cache_file(race, peer).read_text())
    race.track.best = np.array(found["best"])
    return {peer: found["tol"]}
