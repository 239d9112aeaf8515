"""Save a fit as JSON, and load it again."""

import hashlib
import json
import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.files import as_path, reason, write_atomically
from fitproof.models.saving.kinds import COUNT, TEXT, one_of, part, require

FORMAT, VERSION = "fitproof model", 3
# The module that describes each kind of model, by its MODEL and its check_parts_agree.
_FORMATS = {
    "regression": "fitproof.models.regression.saved_format",
    "curve": "fitproof.models.curves.saved_format",
    "likelihood": "fitproof.models.likelihood.saved_format",
    "online": "fitproof.estimators.online_format",
}
# Parsed JSON takes many times its size in memory, so a file must not be able to ask for more.
MOST_BYTES = 2**28
# The format's name comes first, and this leaves room for any indentation.
_OPENING_BYTES = 1024


def save(fit: object, kind: str, path: str | os.PathLike[str]) -> None:
    """Write a fit without its rows. An older file is replaced only once the new one is whole."""
    model = import_module(_FORMATS[kind]).MODEL.write(fit)
    document = {"format": FORMAT, "version": VERSION, "kind": kind}
    document |= {"sha256": _digest(model), "model": model}
    text = json.dumps(document, ensure_ascii=False, allow_nan=False) + "\n"
    content = text.encode(errors="backslashreplace")  # A lone surrogate becomes its JSON escape.
    if len(content) > MOST_BYTES:
        raise InputError(
            say(
                f"The model would take more than {MOST_BYTES >> 20} MiB, the most that can be "
                "loaded.",
                f"模型将超过可加载的上限 {MOST_BYTES >> 20} MiB。",
            )
        )
    write_atomically(path, content)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that a fit's `save` wrote. Nothing in the file is executed.

    The fit prints and predicts as it did. It has no residuals or diagnostics, which need the rows.
    An online estimator goes on learning from where it was saved.

    Parameters
    ----------
    path : str or PathLike
        The JSON file.

    Raises
    ------
    InputError
        For a file that is damaged, is not a saved model, or comes from a newer release.
    """
    file = as_path(path)
    name, content = repr(str(file)), _read(file)
    try:
        document = json.loads(content)
        version = part(document, "version", COUNT, "file")
        if version <= VERSION:
            return _fit_of(document)
    except RecursionError:
        raise InputError(
            say(f"{name} is damaged: it is nested too deeply.", f"{name} 已损坏：嵌套层数过深。")
        ) from None
    except json.JSONDecodeError as error:
        raise InputError(
            say(f"{name} is cut short or damaged: {error}.", f"{name} 不完整或已损坏。")
        ) from None
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise InputError(
            say(
                f"{name} is damaged: {str(error).rstrip('.')}.",
                f"{name} 已损坏：{str(error).rstrip('.。')}。",
            )
        ) from None
    raise InputError(
        say(
            f"{name} has format version {version}, and this release of fitproof reads up to "
            f"version {VERSION}. Upgrade fitproof.",
            f"{name} 的格式版本为 {version}，而当前的 fitproof 最高只能读取版本 {VERSION}。请升级 "
            "fitproof。",
        )
    )


def saved_regression(path: Path) -> Any:
    """A regression's entries, if they are unchanged and in today's format. Or else None."""
    document = json.loads(_read(as_path(path)))
    is_current = (document["version"], document["kind"]) == (VERSION, "regression")
    is_whole = is_current and document["sha256"] == _digest(document["model"])
    return document["model"] if is_whole and document["format"] == FORMAT else None


def _read(file: Path) -> bytes:
    """A foreign file is refused by its opening, however long it is."""
    name = repr(str(file))
    try:
        with file.open("rb") as stream:
            content = stream.read(_OPENING_BYTES)
            is_ours, size = f'"{FORMAT}"'.encode() in content, file.stat().st_size
            if is_ours and size <= MOST_BYTES:
                content += stream.read(MOST_BYTES)
    except (OSError, ValueError) as error:
        raise InputError(
            say(f"Cannot read {name}: {reason(error)}.", f"无法读取 {name}：{reason(error)}。")
        ) from None
    require(
        is_ours,
        say(
            f"{name} is not a saved fitproof model. Write one with fit.save or --save.",
            f"{name} 不是 fitproof 保存的模型。请用 fit.save 或 --save 生成模型文件。",
        ),
    )
    require(
        max(size, len(content)) <= MOST_BYTES,
        say(
            f"{name} is larger than {MOST_BYTES >> 20} MiB, the most that a saved model may take.",
            f"{name} 超过了模型文件的上限 {MOST_BYTES >> 20} MiB。",
        ),
    )
    return content


def _fit_of(document: dict[str, Any]) -> Any:
    known = document.get("format") == FORMAT and document["version"] >= 1
    require(
        known,
        say(
            "its format or version is not one that fitproof writes",
            "其格式或版本不是 fitproof 写出的",
        ),
    )
    unchanged = part(document, "sha256", TEXT, "file") == _digest(document.get("model"))
    require(
        unchanged,
        say(
            "its checksum shows that it has changed since it was saved",
            "校验和表明文件在保存后被改动过",
        ),
    )
    only_regressions = document["version"] == 1
    kind = "regression" if only_regressions else part(document, "kind", one_of(*_FORMATS), "file")
    described = import_module(_FORMATS[kind])
    fit = described.MODEL.read(document.get("model"), "model")
    described.check_parts_agree(fit)
    if kind != "online":  # That is an estimator, which has no summary.
        with np.errstate(all="ignore"):
            fit.summary()  # What cannot be printed is refused now, and not on first use.
    return fit


def _digest(model: Any) -> str:
    text = json.dumps(model, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()
