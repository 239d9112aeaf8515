"""Checks on the names of the files that a command will write."""

import os
from pathlib import Path

from fitproof.errors import InputError


def check_table_name(output: Path | None) -> None:
    if output is not None and output.suffix.lower() in (".xls", ".ods", ".parquet", ".json"):
        raise InputError(f"--output writes .csv, .tsv or .xlsx, not {output.suffix}.")


def check_outputs(inputs: list[Path], **outputs: Path | None) -> None:
    """Before any work, refuse an output that would replace an input or another output."""
    taken = [_real(path) for given in inputs for path in _with_its_files(given)]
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


def _with_its_files(source: Path) -> list[Path]:
    folder = os.path.expanduser(source)
    return [source, *(Path(at, name) for at, _, names in os.walk(folder) for name in names)]


def _same_file(one: Path, other: Path) -> bool:
    both_exist = os.path.exists(one) and os.path.exists(other)
    return one.samefile(other) if both_exist else one == other


def _real(path: Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))
