"""The command line: arguments in, a printed result out."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from fitproof.cli.regress import regress
from fitproof.display.text import printable
from fitproof.errors import FitproofError, InputError, StoppedWarning

app = App(
    name="fitproof",
    help="Regression and optimisation: a right answer with its proof, or a clear refusal.",
    result_action="return_value",
)
app.command(regress)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Gives 0 for an answer, 2 for bad input, and 1 for no proved answer."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", StoppedWarning)
            app(arguments, exit_on_error=False, print_error=False)
            sys.stdout.flush()
    except (FitproofError, CycloptsError) as error:
        _complain(error)
        return 2 if isinstance(error, InputError | CycloptsError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    for warning in caught:
        _complain(warning.message)
    return int(any(warning.category is StoppedWarning for warning in caught))


def _complain(message: object) -> None:
    print(f"fitproof: {printable(message)}", file=sys.stderr)
