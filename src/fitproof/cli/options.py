"""What the commands' options have in common."""

import csv
import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fitproof.errors import InputError

Flag = Annotated[bool, Parameter(negative=(), show_default=False)]


def items(text: str) -> list[str]:
    """A list with commas between. An item that holds a comma goes in double quotes."""
    return [
        item.strip() for item in next(csv.reader([" ".join(text.split())], skipinitialspace=True))
    ]


def number_or_word(kind: type[float], text: str) -> float | str:
    """A number if the text is one, and otherwise the word, which the library checks."""
    try:
        return kind(text)
    except ValueError:
        return text


def check_outputs(inputs: list[Path], **outputs: Path | None) -> None:
    """Before any work, refuse an output that would replace an input or another output."""
    taken = [_real(path) for path in inputs]
    for option, given in outputs.items():
        if given is None:
            continue
        path = _real(given)
        if any(_same_file(path, other) for other in taken):
            raise InputError(
                f"--{option} would overwrite {str(given)!r}, which this command also uses. Choose "
                "another name."
            )
        if not os.path.isdir(path.parent):
            raise InputError(f"Cannot write {str(given)!r}: its folder does not exist.")
        taken.append(path)


def _same_file(one: Path, other: Path) -> bool:
    both_exist = os.path.exists(one) and os.path.exists(other)
    return one.samefile(other) if both_exist else one == other


def _real(path: Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))
