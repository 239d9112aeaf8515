"""Where contestants run: virtual environments, and the variables all of them get."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent
THREADS = 2

_THREAD_LIMITS = [f"{pool}_NUM_THREADS" for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


class NoResult(Exception):
    """A contestant was skipped, failed or ran out of time; the message says which, and why."""


def variables() -> dict[str, str]:
    """The environment variables of every timed process."""
    kept = {name: value for name, value in os.environ.items() if name not in _UNSET}
    return kept | dict.fromkeys(_THREAD_LIMITS, str(THREADS))


def python_with(requirements: str) -> str:
    """The Python of an environment that holds requirements/<name>.txt, filled when out of date."""
    wanted = HERE / "requirements" / f"{requirements}.txt"
    folder = ROOT / f".venv-bench-{requirements}"
    interpreter, installed = str(folder / "bin" / "python"), folder / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        log(f"Installing {wanted.relative_to(ROOT)} into {folder.name}")
        run([sys.executable, "-m", "venv", "--clear", str(folder)])
        run([interpreter, "-m", "pip", "install", "-r", str(wanted)])
        shutil.copyfile(wanted, installed)
    return interpreter


def python(*arguments: str, **more_variables: str) -> str:
    """What this interpreter prints when it is run with the arguments."""
    return run([sys.executable, *arguments], **more_variables)


def run(command: list[str], **more_variables: str) -> str:
    """Run a command to its end, and give what it printed."""
    done = subprocess.run(command, env=variables() | more_variables, capture_output=True, text=True)
    if done.returncode:
        raise failure(done.stderr)
    return done.stdout


def failure(errors: str) -> NoResult:
    """Report a process that ended badly by the last line of its error output."""
    lines = errors.strip().splitlines() or ["the process ended with no message"]
    return NoResult(f"failed: {lines[-1]}")


def log(message: str) -> None:
    """Show progress apart from the tables, which go to standard output."""
    print(message, file=sys.stderr, flush=True)
