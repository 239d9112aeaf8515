"""Runs contestants on one workload, each in its own process, and scores their answers."""

import select
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from benchmarks.environments import ROOT, NoResult, failure, variables
from benchmarks.exchange import load_answer, save_inputs
from benchmarks.lineup import Contestant, worker_command
from benchmarks.workloads import Array, Workload

PATIENCE = 180.0  # seconds, where no tighter cap applies
_PAUSE = 0.1  # seconds for the last contestant's threads to stop spinning


@dataclass(frozen=True)
class Run:
    seconds: float
    score: Array


class Track:
    """A workload saved in a folder, and the best score that anyone has reached on it."""

    def __init__(self, workload: Workload, folder: Path) -> None:
        self.workload, self.folder = workload, folder
        self.best: Array = np.array(np.inf)
        save_inputs(folder, workload.data)

    def score_answer(self) -> Array:
        try:
            answer = load_answer(self.folder, self.workload.unknowns)
            score = self.workload.score(*answer)
        except ValueError as error:
            raise NoResult(f"failed: the answer has the wrong shape ({error})") from error
        self.best = np.fmin(self.best, score)
        return score

    def excess(self, run: Run) -> float:
        """How far the score is above the best, relative to it, at the worst point of a path."""
        return float(np.max((run.score - self.best) / np.abs(self.best)))

    def accepts(self, run: Run) -> bool:
        return self.excess(run) <= self.workload.accuracy

    @contextmanager
    def enter(self, contestant: Contestant) -> Iterator["Runner"]:
        """Start the contestant's process, and end it afterwards."""
        command = [*worker_command(contestant), str(self.folder)]
        with (
            tempfile.TemporaryFile("w+") as errors,
            subprocess.Popen(
                command,
                cwd=ROOT,
                env=variables(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            ) as process,
        ):
            try:
                assert process.stdin
                assert process.stdout
                runner = Runner(self, process.stdin, process.stdout, errors)
                runner.reply(PATIENCE)
                yield runner
            finally:
                process.kill()


@dataclass(frozen=True)
class Runner:
    """The harness's end of the conversation with a worker."""

    track: Track
    requests: IO[str]
    replies: IO[str]
    errors: IO[str]

    def run(self, tol: float | None, cap: float = PATIENCE) -> Run:
        time.sleep(_PAUSE)
        print("time", tol, file=self.requests, flush=True)
        return Run(float(self.reply(cap)), self.track.score_answer())

    def peak_bytes(self) -> int:
        print("memory", None, file=self.requests, flush=True)
        return int(self.reply(PATIENCE))

    def reply(self, cap: float) -> str:
        if not select.select([self.replies], [], [], cap)[0]:
            raise NoResult(f"stopped: no answer within {cap:.1f} s")
        line = self.replies.readline()
        if not line:
            self.errors.seek(0)
            raise failure(self.errors.read())
        return line
