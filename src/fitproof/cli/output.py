"""Results as JSON and as text."""

import io
import json
import math
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, fields, is_dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TextIO

from fitproof.display import text
from fitproof.display.language import Phrase, language, local
from fitproof.errors import FitproofError

if TYPE_CHECKING:
    import pandas as pd

    from fitproof.inference.estimates import Estimates
    from fitproof.models.regression.fit import Diagnostics, Fit
    from fitproof.models.regression.presentation.validation import Validation
    from fitproof.solve.solution import Solution

# All control characters but the tab and the line breaks.
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def keep_text_whole(stream: TextIO | None) -> None:
    """A pipe or a file gets UTF-8, as a code page such as Windows gives it lacks most characters.

    A terminal keeps its own encoding, and what it cannot show is spelled out.
    """
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def cell_for_output() -> Callable[[str], str]:
    """How to print a table's cell. A pipe may end in a terminal, so escape codes never pass."""
    if sys.stdout.isatty():
        return text.printable
    return partial(_CONTROLS.sub, lambda found: text.printable(found[0]))


def json_in_english(record: Callable[[], dict[str, Any]]) -> str:
    """Programs read the JSON. People read a refusal, so that is made again in their language."""
    try:
        with language("en"):
            return as_json(record())
    except FitproofError:
        record()
        raise


def remark(message: object) -> None:
    """Write to standard error. If that is closed or full, the exit status must do."""
    if sys.stderr is None:
        return
    try:
        print(
            f"fitproof: {text.printable(local(message) if isinstance(message, str) else message)}",
            file=sys.stderr,
            flush=True,
        )
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Send what a broken stream still holds nowhere, or Python would try it again at exit."""
    with suppress(io.UnsupportedOperation), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class Solved(Protocol):
    @property
    def solution(self) -> "Solution": ...


def record_of(result: Solved, /, *attributes: str, **entries: Any) -> dict[str, Any]:
    """These attributes of a result under their own names, the further entries, and its verdict."""
    own = {name: getattr(result, name) for name in attributes}
    proof = {name: getattr(result.solution, name) for name in ("status", "solver", "certificate")}
    return own | entries | proof


def estimates_record(fit: "Estimates") -> dict[str, Any]:
    columns = {str(name): values.to_dict() for name, values in fit.table().items()}
    return record_of(fit, coef=columns.pop("estimate"), **columns | fit.statistics)


def fit_record(fit: "Fit") -> dict[str, Any]:
    of_groups = {}
    if fit.groups is not None:
        from fitproof.models.regression.presentation.group_tables import groups_record

        of_groups = groups_record(fit, fit.groups)
    return {
        "formula": fit.formula,
        "family": fit.family.name,
        **estimates_record(fit),
        **of_groups,
        "thresholds": fit.thresholds,
        "cov": fit.cov,
        "aliased": fit.aliased,
        "alpha": fit.alpha,
        "penalty": fit.penalty,
        "selection": fit.selection,
        "notes": [*fit.family.describe(), *fit.notes],
    }


def frame_record(frame: "pd.DataFrame") -> dict[Any, Any]:
    """An object for each row, by its label."""
    return frame.to_dict("index")


def diagnostics_record(found: "Diagnostics") -> dict[str, Any]:
    record = {each.name: getattr(found, each.name) for each in fields(found) if each.name != "fit"}
    del record["standardized_effects"]  # They serve the plot.
    for name in ("proportional_hazards", "proportional_odds", "smooths"):
        record[name] = None if record[name] is None else frame_record(record[name])
    for name in ("random_effects", "outlying_groups"):
        record[name] = None if record[name] is None else record[name].to_dict("records")
    derived = {"durbin_watson": found.durbin_watson, "influential": found.influential}
    return record | derived | {"text": found.summary()}


def validation_record(found: "Validation") -> dict[str, Any]:
    confusion = frame_record(found.confusion()) if found.fit.family.is_classifier else None
    record = {"folds": found.folds, "confusion": confusion, "notes": found.notes}
    return {str(name): values for name, values in found.table().items()} | record


def as_json(record: dict[str, Any]) -> str:
    return json.dumps(_plain(record), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    """A value in JSON's own types. It has no NaN or infinity, so they become null."""
    if isinstance(value, Phrase):
        return value.english
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if hasattr(value, "tolist") and not hasattr(value, "items"):  # NumPy's, which loads later.
        return _plain(value.tolist())
    if is_dataclass(value) and not isinstance(value, type):
        return _plain(asdict(value))
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if hasattr(value, "items"):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value
