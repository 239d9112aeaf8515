"""Race fitproof against its peers, and print the results as Markdown."""

import argparse
import cProfile
import os
import pstats
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from importlib import import_module
from multiprocessing import get_context

from benchmarks.environments import log, variables

os.environ.update(variables())  # before NumPy starts its BLAS
for _name in os.environ.keys() - variables().keys():
    del os.environ[_name]

from benchmarks import report  # noqa: E402
from benchmarks.case import Case, timed  # noqa: E402
from benchmarks.race import Outcome, Race  # noqa: E402

_SETS = ("everyday", "tuned", "modelled", "startup")


def _cases(group: str) -> dict[str, Callable[[], Case]]:
    return import_module(f"benchmarks.{group}").CASES


def _chosen(words: list[str]) -> dict[str, list[str]]:
    """The cases of each set that are asked for. A case's whole name is not read as a prefix."""
    known = {name: group for group in _SETS for name in _cases(group)}
    chosen = set()
    for word in words:
        named = {word} & known.keys() or {name for name, group in known.items() if group == word}
        found = named or {name for name in known if name.startswith(word)}
        if not found:
            sys.exit(f"No case starts with {word!r}. There are: {' '.join(known)}")
        chosen |= found
    return {group: [name for name in _cases(group) if name in chosen] for group in _SETS}


def _race(group: str, name: str, is_quick: bool) -> Outcome:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return Race(name, _cases(group)[name](), is_quick).run()


def _apart(group: str, name: str, is_quick: bool) -> Outcome:
    """Race in a process of its own, which takes the case's data with it when it ends."""
    with ProcessPoolExecutor(1, get_context("fork")) as process:
        try:
            outcome = process.submit(_race, group, name, is_quick).result()
        except Exception as error:
            outcome = Outcome(name, notes=[f"failed: {error!r:.150}"])
    log("  ".join(filter(None, report.row(outcome))))
    return outcome


def _profile(group: str, name: str) -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        call = _cases(group)[name]().ours
        print(f"{name}: {min(timed(call).seconds for _ in range(3)):.3g} s")
        with cProfile.Profile() as profiler:
            timed(call)
    pstats.Stats(profiler).strip_dirs().sort_stats("cumulative").print_stats(40)


def main() -> int:
    """Print the tables. The exit status is 1 if a contestant failed, or fitproof has no answer."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "words", nargs="*", metavar="NAME", default=list(_SETS),
        help=f"a set ({', '.join(_SETS)}), a case, or the start of cases' names; by default, all",
    )  # fmt: skip
    parser.add_argument("--quick", action="store_true", help="race only the fastest known peer")
    parser.add_argument("--profile", action="store_true", help="time and profile fitproof alone")
    arguments = parser.parse_args()
    has_failed = False
    for group, names in _chosen(arguments.words).items():
        if arguments.profile:
            for name in names:
                _profile(group, name)
        elif names:
            outcomes = [_apart(group, name, arguments.quick) for name in names]
            print(report.table(group.capitalize(), outcomes), flush=True)
            has_failed |= any(outcome.has_failed for outcome in outcomes)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
