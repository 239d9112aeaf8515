"""The results as rows of Markdown tables."""

from collections.abc import Sequence

from scipy import sparse

from benchmarks.lineup import LINEUPS, Contestant
from benchmarks.race import Race

Row = Sequence[str]

RACE_HEADER = (
    "Workload", "fitproof s", "Fastest peer", "Its s", "Ratio", "Target",
    "Extra memory / X", "Excess over best",
)  # fmt: skip
PEER_HEADER = ("Workload", "Contestant", "Result")


def markdown(header: Row, rows: Sequence[Row]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def race_row(race: Race) -> Row:
    """fitproof beside the fastest peer."""
    seconds, peer, peer_seconds, ratio, memory, excess = "failed", "none", "", "", "", ""
    target = LINEUPS[race.name].target
    ours, peers = race.timings.get(race.fitproof), race.peers_by_speed()
    if peers:
        peer, peer_seconds = _label(race, peers[0]), f"{race.seconds(peers[0]):.3f}"
    if ours:
        seconds, excess = f"{ours.run.seconds:.3f}", f"{race.track.excess(ours.run):.0e}"
        memory = _memory(race)
    if ours and peers:
        ratio = f"{race.seconds(peers[0]) / ours.run.seconds:.2f}×"
    return race.name, seconds, peer, peer_seconds, ratio, f"{target:g}×", memory, excess


def peer_rows(race: Race) -> list[Row]:
    """Every peer's seconds, and the reason for each contestant that has none."""
    timed = [(_label(race, peer), f"{race.seconds(peer):.3f} s") for peer in race.peers_by_speed()]
    untimed = [(contestant.name, problem) for contestant, problem in race.problems.items()]
    return [(race.name, *row) for row in timed + untimed]


def _label(race: Race, peer: Contestant) -> str:
    tol = race.timings[peer].tol
    return peer.name if tol is None else f"{peer.name}, tol {tol:.0e}"


def _memory(race: Race) -> str:
    """The peak over the size of X. A path's own coefficients can be much of it, so say how much."""
    X = race.track.workload.matrix
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes
    answer = race.track.best.size * race.track.workload.unknowns * X.dtype.itemsize
    return f"{race.peak_bytes / size:.2f} (answer {answer / size:.2f})"
