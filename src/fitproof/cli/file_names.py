"""Checks on the names of the files that a command will write."""

import os
from pathlib import Path

from fitproof.display.language import say
from fitproof.errors import InputError


def check_table_name(output: Path | None, option: str = "output") -> None:
    if output is not None and output.suffix.lower() in (".xls", ".ods", ".parquet", ".json"):
        raise InputError(
            say(
                f"--{option} writes .csv, .tsv or .xlsx, not {output.suffix}.",
                f"--{option} 只能写 .csv、.tsv 或 .xlsx 文件，不支持 {output.suffix}。",
            )
        )


def check_outputs(inputs: list[Path], **outputs: Path | None) -> None:
    """Before any work, refuse an output that would replace an input or another output."""
    taken = [_real(path) for given in inputs for path in _with_its_files(given)]
    for option, given in outputs.items():
        if given is None:
            continue
        path = _real(given)
        if any(_same_file(path, other) for other in taken):
            raise InputError(
                say(
                    f"--{option} would overwrite {str(given)!r}, which this command also uses. "
                    "Choose another name.",
                    f"--{option} 会覆盖本命令也要用到的 {str(given)!r}。请换一个文件名。",
                )
            )
        if not os.path.isdir(path.parent):
            raise InputError(
                say(
                    f"Cannot write {str(given)!r}: its folder does not exist.",
                    f"无法写入 {str(given)!r}：所在文件夹不存在。",
                )
            )
        taken.append(path)


def _with_its_files(source: Path) -> list[Path]:
    folder = os.path.expanduser(source)
    return [source, *(Path(at, name) for at, _, names in os.walk(folder) for name in names)]


def _same_file(one: Path, other: Path) -> bool:
    both_exist = os.path.exists(one) and os.path.exists(other)
    return one.samefile(other) if both_exist else one == other


def _real(path: Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))
