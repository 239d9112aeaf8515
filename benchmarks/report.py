"""The results as Markdown."""

from collections.abc import Sequence
from math import isnan
from statistics import geometric_mean

from benchmarks.race import Outcome

Row = Sequence[str]

_HEADER = (
    "Case", "fitproof, s", "Fastest peer", "Its time, s", "Ratio", "Target",
    "Extra memory / X", "Notes",
)  # fmt: skip


def markdown(header: Row, rows: Sequence[Row]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def row(outcome: Outcome) -> Row:
    is_short = outcome.target is not None and outcome.ratio < outcome.target
    return (
        f"`{outcome.name}`",
        _figure(outcome.seconds),
        outcome.peer,
        _figure(outcome.peer_seconds),
        _figure(outcome.ratio, "×") + (" (short)" if is_short else ""),
        _figure(outcome.target, "×"),
        _figure(outcome.memory),
        "; ".join(outcome.notes),
    )


def table(title: str, outcomes: Sequence[Outcome]) -> str:
    """A set's table, without its empty columns, and its geometric mean."""
    columns = [
        column for column in zip(_HEADER, *map(row, outcomes), strict=True) if any(column[1:])
    ]
    header, *rows = zip(*columns, strict=True)
    ratios = [outcome.ratio for outcome in outcomes if not isnan(outcome.ratio)]
    summary = f"{title}: {len(ratios)} of {len(outcomes)} cases have a ratio."
    if ratios:
        summary += f" The geometric mean is {geometric_mean(ratios):.2f}×,"
        summary += f" and fitproof is the slower in {sum(ratio < 1 for ratio in ratios)}."
    return f"{markdown(header, rows)}\n{summary}\n"


def _figure(value: float | None, unit: str = "") -> str:
    return "" if value is None or isnan(value) else f"{float(f'{value:.3g}'):g}{unit}"
