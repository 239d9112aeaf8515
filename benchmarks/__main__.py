"""Race fitproof against its peers, and print the results as Markdown."""

import argparse
import sys

from benchmarks import report, startup
from benchmarks.lineup import LINEUPS
from benchmarks.race import run_race

_NAMES = [*LINEUPS, "startup"]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(_NAMES)}; the default is all"
    )
    parser.add_argument(
        "--quick", action="store_true", help="race one peer, at the tolerance found earlier"
    )
    arguments = parser.parse_args()
    for name in arguments.workloads:
        if name not in _NAMES:
            parser.error(f"unknown workload {name!r}; choose from {', '.join(_NAMES)}")
    return arguments


def main() -> int:
    """Print the tables. The exit status is 1 if any contestant failed."""
    arguments = _arguments()
    names = arguments.workloads or _NAMES
    races = [run_race(name, arguments.quick) for name in names if name in LINEUPS]
    rows = [row for race in races for row in report.peer_rows(race)]
    if races:
        print(report.markdown(report.RACE_HEADER, [report.race_row(race) for race in races]))
        print(report.markdown(report.PEER_HEADER, rows))
    if "startup" in names:
        processes = startup.startup_rows()
        print(report.markdown(startup.HEADER, processes))
        rows += processes
    return int(any(cell.startswith("failed") for row in rows for cell in row))


if __name__ == "__main__":
    sys.exit(main())
