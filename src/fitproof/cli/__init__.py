"""The command line: arguments in, a printed result out."""

import sys
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import TYPE_CHECKING, Literal

from fitproof.cli.output import discard, keep_text_whole, remark
from fitproof.cli.plain_predict import ran_plainly
from fitproof.cli.startup import shorten_idle_spins, spare_the_collector
from fitproof.display.language import language, say
from fitproof.display.spelling import command_with, refusal_as_typed
from fitproof.errors import FitproofError, InputError, StoppedWarning
from fitproof.files import reason

if TYPE_CHECKING:
    from cyclopts import App

# The module of each command's function.
_COMMANDS = {
    "regress": "regress",
    "survival": "survival",
    "curve": "curve",
    "distribution": "distribution",
    "predict": "predict",
    "solve": "solve",
    "pca": "pca",
    "phase": "phase",
    "robust_pca": "low_rank",
    "complete": "low_rank",
    "cluster": "cluster",
    "network": "network",
    "recommend": "recommend",
    "background": "background",
    "denoise": "denoise",
}


def application(first_word: str = "") -> "App":
    """With all the commands, unless the first word names one: a run then imports only that."""
    from cyclopts import App

    app = App(
        name="fitproof",
        help="Regression and optimisation: a right answer with its proof, or a clear refusal.\n\n"
        'Example: `fitproof regress glucose.csv "glucose ~ ."`',
        result_action="return_value",
    )
    named = [name for name in _COMMANDS if name.replace("_", "-") == first_word]
    for name in named or _COMMANDS:
        app.command(getattr(import_module(f"{__name__}.{_COMMANDS[name]}"), name))
    if not named:
        app.register_install_completion_command()
        app.command(completion)
    return app


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes commands and options in a shell.

    Example: `source <(fitproof completion bash)`
    """
    print(application().generate_completion(shell=shell))


def _run(words: list[str]) -> None:
    if words[:1] == ["predict"] and ran_plainly(words[1:]):
        return
    from cyclopts import CycloptsError

    try:
        application(*words[:1])(words, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        from fitproof.cli.usage import refusal_of

        raise InputError(refusal_of(error)) from None


def _flags_of(command: str = "") -> set[str]:
    if command not in (app := application(command)):
        return set()
    return {name for each in app[command].assemble_argument_collection() for name in each.names}


def _language_of(words: list[str]) -> str:
    """It is read ahead of the parser, whose own refusals need it."""
    return "zh" if "--lang=zh" in words or ("--lang", "zh") in pairwise(words) else "en"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Gives 0 for an answer, 2 for bad input, and 1 for no proved answer."""
    if arguments is None:
        spare_the_collector()
        shorten_idle_spins()
    keep_text_whole(sys.stdout)
    keep_text_whole(sys.stderr)
    words = list(sys.argv[1:] if arguments is None else arguments)
    with language(_language_of(words)), command_with(cache(lambda: _flags_of(*words[:1]))):
        return _status_of(words)


def _status_of(words: list[str]) -> int:
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", StoppedWarning)
            _run(words)
            print(end="", flush=True)
    except FitproofError as error:
        remark(refusal_as_typed(str(error)))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        discard(sys.stdout)
    except OSError as error:  # Files are named in an InputError, which leaves the terminal's.
        discard(sys.stdout)
        remark(
            error
            if error.filename
            else say(
                f"Cannot write the output: {reason(error)}.", f"无法写出结果：{reason(error)}。"
            )
        )
        return 2
    for warning in caught:
        remark(refusal_as_typed(str(warning.message)))
    return int(any(warning.category is StoppedWarning for warning in caught))
