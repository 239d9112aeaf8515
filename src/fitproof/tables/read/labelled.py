"""Files of Stata, SPSS and SAS, with their value labels."""

import io
import pickle
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.cells import clean, is_gap
from fitproof.tables.columns.notes import some
from fitproof.tables.columns.numerals import to_number
from fitproof.tables.columns.table import shown
from fitproof.threads import silenced

_SIGNATURES = {
    "dta": rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01",
    "sav": rb"\$FL[23]",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}
_NO_ANSWER = re.compile(
    r"missing|refus|declin|unknown|do(n.?t| not) know|can.?t (say|choose)|\b(dk|na|n/a|iap|niu)\b"
    r"|no (answer|response|data|opinion)|not (appl|ask|answer|avail|stated|known|record|report)"
    r"|not in universe|inapplicable|skipped"
    r"|缺失|不知道|不清楚|不适用|拒[绝答]|未[答填知]|不详|无法回答",
    re.IGNORECASE,
)
_LIKE_A_CODE = re.compile(r"-\d+|9+\d?|8{2,}|7{2,}")
# Enough to recognise the codes, in one sentence.
_MOST_LISTED = 5
# A damaged file can crash pyreadstat, so it runs in a process of its own.
_READSTAT = """
import io, pickle, sys, pyreadstat
read, file = getattr(pyreadstat, sys.argv[1]), io.BytesIO(sys.stdin.buffer.read())
frame, about = read(file, dates_as_pandas_datetime=True, encoding=sys.argv[2] or None)
pickle.dump((frame, about.variable_value_labels), sys.stdout.buffer)
"""

ValueLabels = Mapping[Any, str]


def format_of(opening: bytes) -> str | None:
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, opening)), None)


def read_labelled(
    content: bytes, name: str, encoding: str | None, missing: Sequence[str]
) -> tuple[pd.DataFrame, list[str], dict[str, dict[str, float]]]:
    """The table, notes on the labels that did not become levels, and the levels coded 0 and 1."""
    kind, notes = format_of(content), list[str]()
    try:
        frame, labels = _stata(content) if kind == "dta" else _readstat(content, kind, encoding)
    except ImportError:
        raise InputError(
            say(
                f"{name} is a file of SPSS or SAS, which needs: pip install "
                '"fitproof[statistics]".',
                f'{name} 是 SPSS 或 SAS 文件，需要先安装：pip install "fitproof[statistics]"。',
            )
        ) from None
    except Exception as error:  # Damage raises errors of every kind.
        raise InputError(
            say(
                f"Cannot read {name} as a .{kind} file: {error}.",
                f"无法按 .{kind} 格式读取 {name}（{error}）。",
            )
        ) from None
    wide = {"i": np.int64, "f": np.float64}
    frame = frame.astype({n: wide[t.kind] for n, t in frame.dtypes.items() if t.kind in wide})
    own = [*missing, *filter(np.isfinite, map(to_number, missing))]
    codes = {}
    for header, by_code in labels.items():
        if header in frame and frame[header].dtype.kind in "ifO":
            stored = frame[header]
            frame[header], found = _with_labels(stored, by_code, own)
            notes += found
            is_kept = frame[header].notna()
            if frame[header].dtype == "category" and stored[is_kept].isin([0, 1]).all():
                pairs = stored[is_kept].drop_duplicates()
                codes[header] = dict(zip(frame[header][pairs.index], pairs, strict=True))
    return frame, notes, codes


def _stata(content: bytes) -> tuple[pd.DataFrame, dict[str, ValueLabels]]:
    """The codes come from one reading, and which set of labels each column uses from another."""
    read: Any = pd.read_stata
    with silenced(UnicodeWarning), silenced(pd.errors.CategoricalConversionWarning):
        frame = read(io.BytesIO(content), convert_categoricals=False)
        with read(io.BytesIO(content), iterator=True) as reader:
            sets = dict[str, ValueLabels]()
            # pandas refuses a label that repeats, so each gives way to a tag that names its set.
            for name, labels in reader.value_labels().items():
                own = dict(labels)
                labels.update({code: f"{name} {code}" for code in own})
                sets |= dict.fromkeys(labels.values(), own)
            tagged = reader.read(convert_dates=False).select_dtypes("category") if sets else {}
    return frame, {
        header: sets[tag]
        for header, column in tagged.items()
        for tag in column.cat.categories
        if isinstance(tag, str) and tag
    }


def _readstat(
    content: bytes, kind: str | None, encoding: str | None
) -> tuple[pd.DataFrame, dict[str, ValueLabels]]:
    """The codes that the file declares as missing come as NaN."""
    if find_spec("pyreadstat") is None:
        raise ImportError
    command = [sys.executable, "-P", "-c", _READSTAT, f"read_{kind}", encoding or ""]
    done = subprocess.run(command, input=content, capture_output=True, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines() or [
            say("it is damaged", "文件已损坏")
        ]
        raise ValueError(said[-1].split("Error: ", 1)[-1])
    found: tuple[pd.DataFrame, dict[str, ValueLabels]] = pickle.loads(done.stdout)
    return found


def _with_labels(
    column: pd.Series, by_code: ValueLabels, missing: Sequence[Any]
) -> tuple[pd.Series, list[str]]:
    """Categories in the order of their codes; or numbers, where labels only mark some of them."""
    labels = {code: clean(label) for code, label in by_code.items()}
    gone = [code for code, label in labels.items() if code in missing or label in missing]
    column = column.mask(column.isin(gone)) if gone else column
    codes = sorted(code for code in column.dropna().unique().tolist() if code not in missing)
    # A label that repeats its number says that the number is meant.
    labels = {code: label for code, label in labels.items() if label and to_number(label) != code}
    bare = [code for code in codes if code not in labels]
    if len(bare) == len(codes):
        return column, []
    if column.dtype.kind != "O" and bare:
        gaps = [code for code in codes if code in labels and _is_no_value(code, labels[code], bare)]
        marked = [code for code in labels if code not in gaps and not _says_nothing(labels[code])]
        is_scale = bool(marked) and min(marked) < bare[0] and bare[-1] < max(marked)
        if is_scale or 2 * len(bare) >= len(codes) - len(gaps):
            return column.mask(column.isin(gaps)), _notes(column, labels, gaps)
    levels = {code: labels.get(code) or str(code).removesuffix(".0") for code in codes}
    order = pd.CategoricalDtype(list(dict.fromkeys(levels.values())), ordered=True)
    return column.map(levels).astype(order), []


def _says_nothing(label: str) -> bool:
    return (is_gap(label) and label.lower() != "none") or bool(_NO_ANSWER.search(label))


def _is_no_value(code: float, label: str, bare: Sequence[float]) -> bool:
    """By its words, or as a code such as 99 or -1 that lies off the scale. "90+" is a value."""
    is_apart = code < 0 <= bare[0] or code > 1.25 * bare[-1] + 1
    is_code = _LIKE_A_CODE.fullmatch(f"{code:.15g}") and not re.search(r"\d", label)
    return _says_nothing(label) or bool(is_apart and is_code)


def _notes(column: pd.Series, labels: ValueLabels, gaps: Sequence[float]) -> list[str]:
    name = shown(column.name)
    english = f"Column {name} has labels on only some values, so it is read as numbers."
    chinese = f"“{column.name}”列只有部分取值带标签，因此按数值读取。"
    if gaps:
        codes = [f"{code:.15g} ({shown(labels[code])})" for code in gaps[:_MOST_LISTED]]
        listing = some(codes, len(gaps))
        english += f" Read as missing: {listing[0]}."
        chinese += f"按缺失值处理：{listing[1]}。"
    return [say(english, chinese)]
