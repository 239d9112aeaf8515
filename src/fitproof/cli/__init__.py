"""The command line: arguments in, a printed result out."""

import sys
import warnings
from collections.abc import Sequence
from typing import Literal

from cyclopts import App, CycloptsError, UnusedCliTokensError

from fitproof.cli.background import background
from fitproof.cli.cluster import cluster
from fitproof.cli.curve import curve
from fitproof.cli.denoise import denoise
from fitproof.cli.distribution import distribution
from fitproof.cli.low_rank import complete, robust_pca
from fitproof.cli.network import network
from fitproof.cli.output import discard, keep_text_whole, remark
from fitproof.cli.pca import pca
from fitproof.cli.phase import phase
from fitproof.cli.predict import predict
from fitproof.cli.recommend import recommend
from fitproof.cli.regress import regress
from fitproof.cli.startup import spare_the_collector
from fitproof.errors import FitproofError, InputError, StoppedWarning

app = App(
    name="fitproof",
    help="Regression and optimisation: a right answer with its proof, or a clear refusal.\n\n"
    'Example: `fitproof regress glucose.csv "glucose ~ ."`',
    result_action="return_value",
)
for command in (
    regress,
    curve,
    distribution,
    predict,
    pca,
    phase,
    robust_pca,
    complete,
    cluster,
    network,
    recommend,
    background,
    denoise,
):
    app.command(command)
app.register_install_completion_command()


@app.command
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes commands and options in a shell.

    Example: `source <(fitproof completion bash)`
    """
    print(app.generate_completion(shell=shell))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Gives 0 for an answer, 2 for bad input, and 1 for no proved answer."""
    if arguments is None:
        spare_the_collector()
    keep_text_whole(sys.stdout)
    keep_text_whole(sys.stderr)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", StoppedWarning)
            app(arguments, exit_on_error=False, print_error=False)
            print(end="", flush=True)
    except UnusedCliTokensError as error:
        remark(f"{str(error).rstrip('.')}. Put a formula, or a name with spaces, in quotes.")
        return 2
    except (FitproofError, CycloptsError) as error:
        remark(error)
        return 2 if isinstance(error, InputError | CycloptsError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        discard(sys.stdout)
    except OSError as error:  # Files are named in an InputError, which leaves the terminal's.
        discard(sys.stdout)
        remark(error if error.filename else f"Cannot write the output: {error.strerror or error}.")
        return 2
    for warning in caught:
        remark(warning.message)
    return int(any(warning.category is StoppedWarning for warning in caught))
