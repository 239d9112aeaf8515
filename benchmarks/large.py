"""Peak memory and time on data that is read in pieces: `python -m benchmarks.large`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.environments import ROOT, NoResult, failure, log, python_with, variables

COLUMNS, GROUP_ROWS, MOST_MEGABYTES = 20, 500_000, 800
LINEAR, LOGISTIC = ["y ~ . - sick"], ["sick ~ . - y", "--family", "binomial"]


def write_data(folder: Path, rows: int) -> None:
    """The same rows in even row groups and in one, and a folder of ten links to the first."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.standard_normal(rows) for j in range(COLUMNS)}
    eta = sum(rng.normal(0, 0.3) * column for column in columns.values())
    columns["y"] = eta + rng.standard_normal(rows)
    columns["sick"] = (rng.random(rows) < 1 / (1 + np.exp(-eta))).astype(float)
    for name, group in {"groups": GROUP_ROWS, "giant": rows}.items():
        options = {"row_group_size": group, "use_dictionary": False}
        pq.write_table(pa.table(columns), folder / f"{name}.parquet", **options)
    (folder / "ten").mkdir()
    for k in range(10):
        os.link(folder / "groups.parquet", folder / "ten" / f"{k}.parquet")


def measure(command: list[str]) -> tuple[str, float, float, float]:
    """A process's output, its wall and processor seconds, and its peak resident megabytes."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=ROOT, env=variables(), stdout=output, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, status
        output.seek(0)
        errors.seek(0)
        if status:
            raise failure(errors.read())
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        return output.read(), seconds, usage.ru_utime + usage.ru_stime, megabytes


def run_commands(folder: Path) -> bool:
    """Whether every run was certified within the limit on memory."""
    groups, giant, ten = (str(folder / n) for n in ("groups.parquet", "giant.parquet", "ten"))
    runs = {
        "least squares": ["regress", groups, *LINEAR],
        "least squares, one row group": ["regress", giant, *LINEAR],
        "least squares, ten times the rows": ["regress", ten, *LINEAR],
        "logistic": ["regress", groups, *LOGISTIC],
        "PCA": ["pca", groups],
    }
    print("| Command | Rows | Passes | Wall, s | Processor, s | Peak, MB |\n" + "|---" * 6 + "|")
    is_good = True
    for name, words in runs.items():
        command = [sys.executable, "-m", "fitproof", *words, "--stream", "--json"]
        output, wall, processor, peak = measure(command)
        record = json.loads(output)
        passes = record["notes"][-1].split()[-2]
        is_good &= record["status"] == "optimal" and peak < MOST_MEGABYTES
        figures = f"{record['n']:,} | {passes} | {wall:.1f} | {processor:.1f} | {peak:.0f}"
        print(f"| {name} | {figures} |", flush=True)
    return is_good


def fit_on_dask(contestant: str, rows: int) -> None:
    """Time one logistic fit on chunks in memory. The loss is computed apart from the contestant."""
    import dask.array as da
    import numpy as np

    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, COLUMNS))
    y = (rng.random(rows) < 1 / (1 + np.exp(-X @ rng.normal(0, 0.3, COLUMNS)))).astype(float)
    chunks = [da.from_array(each, rows // 8).persist() for each in (X, y)]
    if contestant == "fitproof":
        import fitproof as fp

        def fit(X, y):
            solution = fp.minimize(fp.Logistic(X, y), intercept=False)
            assert solution.status == "optimal"
            return solution.x
    else:
        from dask_glm import algorithms

        fit = getattr(algorithms, contestant)
    fit(*(each[:2000] for each in chunks))
    start, processor = time.perf_counter(), time.process_time()
    coef = np.asarray(fit(*chunks))
    seconds, processor = time.perf_counter() - start, time.process_time() - processor
    loss = np.mean(np.logaddexp(0, X @ coef) - y * (X @ coef))
    print(f"{seconds:.2f} | {processor:.2f} | {loss:.12f}")


def race_on_dask(rows: int, peer: str | None) -> None:
    print(
        f"\n| Logistic, {rows:,} rows | Wall, s | Processor, s | Mean loss |\n" + "|---" * 4 + "|"
    )
    for name in ("fitproof", "newton", "lbfgs"):
        is_ours = name == "fitproof"
        try:
            python = sys.executable if is_ours else peer or python_with("dask-glm")
            figures = measure([python, *_again(rows), "--fit", name])[0].strip()
        except NoResult as reason:
            figures = f"{reason} | |"
        print(f"| {name if is_ours else f'dask-glm, {name}'} | {figures} |", flush=True)


def _again(rows: int) -> list[str]:
    return ["-m", "benchmarks.large", "--rows", str(rows)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=8_000_000)
    parser.add_argument("--peer", help="a Python that has dask-glm; by default one is set up")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--fit", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.write:
        write_data(given.write, given.rows)
    elif given.fit:
        fit_on_dask(given.fit, given.rows)
    else:
        with tempfile.TemporaryDirectory() as folder:
            log(f"Writing {given.rows:,} rows")
            # In a process of its own, as a child's peak starts from its parent's.
            measure([sys.executable, *_again(given.rows), "--write", folder])
            is_good = run_commands(Path(folder))
        race_on_dask(given.rows // 4, given.peer)
        return int(not is_good)
    return 0


if __name__ == "__main__":
    sys.exit(main())
