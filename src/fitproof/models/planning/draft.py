"""A file's text on its way to HiGHS's reader, and the way back from its complaints to a line."""

import re
from abc import ABC, abstractmethod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from fitproof.display.language import Phrase, local, say
from fitproof.errors import InputError
from fitproof.models.planning.listing import Listing
from fitproof.tables.columns.quoting import shown

NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# What Chinese keyboards and word processors put for ASCII. NFKC would also read x² as x2.
_PLAIN = str.maketrans(
    {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F) if chr(code) not in "（）"}
    | dict(zip("₀₁₂₃₄₅₆₇₈₉−–—×∗·⋅、【】", "0123456789---****,[]", strict=True))
    | dict.fromkeys("\xa0\u2002\u2003\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u200b\ufeff\x1a", "")
    | dict.fromkeys("≤≦⩽", "<=")
    | dict.fromkeys("≥≧⩾", ">=")
    | {"²": "^2", "∞": "inf"}
)
_REPEATED = re.compile("duplicate|same name")
# Any other warning means that something in the file was left out.
_HARMLESS = re.compile("appears more than once in this|with spaces|fixed format parser")
_OPTIONS = {"log_to_console": False, "small_matrix_value": 1e-12, "large_matrix_value": np.inf}


class Draft(ABC):
    """`lines` are the file's, in plain signs. A subclass puts those for HiGHS in `kept`."""

    suffix: ClassVar[str]

    def __init__(self, text: str, name: str) -> None:
        self.name, self.typed = name, text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        self.lines = self.typed if text.isascii() else [t.translate(_PLAIN) for t in self.typed]
        self.kept: list[tuple[int, str]] = []
        self.notes: list[str] = []
        self.goal = ""

    @abstractmethod
    def listing(self) -> Listing:
        """The program, or an InputError."""

    def refusal(self, cause: str, place: int | None = None) -> InputError:
        """`place` counts lines from 0."""
        where = (
            ""
            if place is None
            else say(
                f"line {place + 1}, {shown(self.typed[place].strip())}: ",
                f"第 {place + 1} 行 {shown(self.typed[place].strip())}：",
            )
        )
        return InputError(
            say(
                f"Cannot read {self.name} as {self.suffix.upper()}: {where}{cause}",
                f"无法按 {self.suffix.upper()} 格式读取 {self.name}：{where}{local(cause)}",
            )
        )

    def place_of(self, word: str) -> int | None:
        """The first line that holds a name."""
        pattern = re.compile(rf"(?<![^\W\d]){re.escape(word)}(?!\w)")
        return next((place for place, line in self.kept if pattern.search(line)), None)

    def explained(self, cause: Phrase, place: int | None) -> InputError:
        """For one of HiGHS's complaints."""
        return self.refusal(cause, place)

    def read_by_highs(self) -> Listing:
        import highspy

        highs, log = highspy.Highs(), list[str]()
        for option, value in _OPTIONS.items():
            highs.setOptionValue(option, value)
        highs.cbLogging.subscribe(lambda event: log.append(event.message))
        with TemporaryDirectory() as folder:
            path = Path(folder, f"program.{self.suffix}")
            path.write_bytes("".join(f"{line}\n" for _, line in self.kept).encode())
            try:
                has_failed = highs.readModel(str(path)) == highspy.HighsStatus.kError
            except UnicodeDecodeError:  # It cut a name short in its complaint.
                has_failed = True
        for message in log:
            if message.startswith(("ERROR", "WARNING")) and not _HARMLESS.search(message):
                raise self._complaint(message.replace(str(path), "the file"))
        if has_failed:
            raise self.refusal(
                say(
                    "a line has the wrong fields, or a name has a space in it.",
                    "某一行的字段有误，或名称中含有空格。",
                )
            )
        return self._listing_of(highs.getModel())

    def _complaint(self, message: str) -> InputError:
        cause = message.partition(":")[2].strip().partition("\n")[0]
        cause = re.sub(r"(: | is )ignored$| by HiGHS", "", cause.replace("is ignored", "is wrong"))
        advice = [f"{h[0].upper()}{h[1:]}." for h in re.findall(r"= help: (\D+)\n", message)]
        place = None
        if at := re.search(r"--> the file:(\d+)", message):
            place = self.kept[min(int(at[1]), len(self.kept)) - 1][0]
        elif quoted := re.search(r'\(([^\s()]+)\) for|"([^"]+)"', cause):
            is_repeated = _REPEATED.search(cause)  # Its first line is sound.
            place = None if is_repeated else self.place_of(quoted[1] or quoted[2])
        quotes = "".join(
            f"（{word}）" for word in re.findall(r'(?<=["`])[^"`\s]+(?=["`])', cause)[-1:]
        )
        chinese = f"名称或条目重复{quotes}。" if _REPEATED.search(cause) else f"写法有误{quotes}。"
        if "at/below tolerance" in cause:
            cause = "a constraint has a coefficient of 1e-12 or less. Use other units, or write 0"
            chinese = "某个约束的系数不大于 1e-12。请换用其他单位，或写成 0。"
        return self.explained(Phrase(" ".join([f"{cause.rstrip('.')}.", *advice]), chinese), place)

    def _listing_of(self, model: Any) -> Listing:
        lp, squares = model.lp_, model.hessian_
        shape, entries, columns = (lp.num_row_, lp.num_col_), lp.a_matrix_, tuple(lp.col_names_)
        if not columns:
            raise self.refusal(say("it has no variables.", "其中没有变量。"))
        cost = np.array(lp.col_cost_)
        kinds = np.array([int(kind) for kind in lp.integrality_] or [0] * len(cost))
        for j in np.flatnonzero(kinds > 1)[:1]:
            raise self.refusal(
                say(
                    f"{shown(columns[j])} is semi-continuous, which is not supported. With a "
                    "binary variable z, x - 9 z <= 0 and x - 2 z >= 0 hold x at 0 or between 2 "
                    "and 9.",
                    f"不支持半连续变量 {shown(columns[j])}。引入 0-1 变量 z 后，x - 9 z <= 0 和 x "
                    "- 2 z >= 0 可使 x 为 0 或介于 2 和 9 之间。",
                )
            )
        for j in np.flatnonzero(~np.isfinite(cost))[:1]:
            raise self.refusal(
                say(
                    f"the objective's coefficient of {shown(columns[j])} is not finite.",
                    f"目标函数中 {shown(columns[j])} 的系数不是有限值。",
                )
            )
        A, Q = sparse.csc_array((entries.value_, entries.index_, entries.start_), shape), None
        if any(squares.value_):
            half = sparse.csc_array((squares.value_, squares.index_, squares.start_), shape[1:] * 2)
            Q = half + sparse.tril(half, -1).T
        ends = map(np.array, (lp.row_lower_, lp.row_upper_, lp.col_lower_, lp.col_upper_))
        low, high, lower, upper = ends
        return Listing(
            *(lp.sense_.name == "kMaximize", cost, lp.offset_, Q, A.tocsr()),
            *(low, high, lower, upper, kinds == 1),
            *(columns, tuple(lp.row_names_), self.goal),
        )
