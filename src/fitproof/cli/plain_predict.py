"""`predict` with no option but --output, which is tried before the parser of commands is loaded.

On a million plain rows, that import would be a sixth of the time.
"""

import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from fitproof.cli.file_names import check_outputs
from fitproof.cli.output import remark
from fitproof.display.language import say
from fitproof.files import write_text


def ran_plainly(words: Sequence[str]) -> bool:
    """Whether the words after "predict" have been carried out. If not, nothing is written."""
    parts = [part for word in words for part in _apart(word)]
    match parts:
        case [model, file, "--output", output] | ["--output", output, model, file]:
            names = [model, file, output]
        case [model, file]:
            names = [model, file]
        case _:
            return False
    if any(name.startswith("-") for name in names):
        return False
    return _predicted_plainly(*map(Path, names))


def _apart(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--output=") else [word]


def _predicted_plainly(model: Path, file: Path, output: Path | None = None) -> bool:
    """Whether the model and the file were so plain that the work is done."""
    from fitproof.models.saving.plain_model import PlainModel
    from fitproof.tables.write.plain_file import NotPlain, PlainFile

    is_for_csv = not sys.stdout.isatty() if output is None else output.suffix.lower() == ".csv"
    if not (is_for_csv and model.is_file()):
        return False
    check_outputs([model, file], output=output)
    try:
        table = PlainFile.of(file)
        if (fit := PlainModel.of(model)) is None:
            return False
        with closing(table.beside("fit", fit.columns, fit.predict)) as blocks:
            if output is None:
                sys.stdout.writelines(str(block, "utf-8") for block in list(blocks))
            else:
                write_text(output, blocks)
    except NotPlain:
        return False
    if table.incomplete:
        remark(unpredicted(table.incomplete, table.rows))
    return True


def unpredicted(count: int, rows: int, other_causes: str = "") -> str:
    return say(
        f"No prediction for {count} of {rows} rows: a value is missing{other_causes}.",
        f"{rows} 行中有 {count} 行无法预测：存在缺失值{other_causes}。",
    )
