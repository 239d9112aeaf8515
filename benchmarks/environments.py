"""Where contestants run: the peers' virtual environments, R, and the variables all of them get."""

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
    python, installed = str(folder / "bin" / "python"), folder / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        log(f"Installing {wanted.relative_to(ROOT)} into {folder.name}")
        run([sys.executable, "-m", "venv", "--clear", str(folder)])
        run([python, "-m", "pip", "--disable-pip-version-check", "install", "-r", str(wanted)])
        shutil.copyfile(wanted, installed)
    return python


def rscript_with(package: str) -> str:
    """The path of Rscript, if it can load the package."""
    rscript = shutil.which("Rscript")
    probe = ["-e", f"library({package})"]
    if rscript is None or subprocess.run([rscript, *probe], capture_output=True).returncode:
        raise NoResult(f"skipped: needs R with {package} (Debian package r-cran-{package})")
    return rscript


def run(command: list[str], **more_variables: str) -> None:
    """Run a command quietly to its end."""
    try:
        done = subprocess.run(
            command, cwd=ROOT, env=variables() | more_variables, capture_output=True, text=True
        )
    except OSError as error:
        raise failure(str(error)) from error
    if done.returncode:
        raise failure(done.stderr)


def failure(errors: str) -> NoResult:
    """Report a process that ended badly by the last line of its error output."""
    lines = errors.strip().splitlines() or ["the process ended with no message"]
    return NoResult(f"failed: {lines[-1]}")


def log(message: str) -> None:
    """Show progress apart from the tables, which go to standard output."""
    print(message, file=sys.stderr, flush=True)
