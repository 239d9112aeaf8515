"""LP files as people type them. HiGHS parses; this mends what is plain and refuses what is not."""

import re
from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from fitproof.display.language import Phrase, local, say
from fitproof.display.phrases import few
from fitproof.errors import InputError
from fitproof.models.planning.draft import NUMBER, Draft
from fitproof.models.planning.listing import Listing
from fitproof.tables.columns.quoting import shown

_HEADINGS = {
    "objective": r"m(?:ax|in)(?:imi[sz]e|imum)?",
    "st": r"subject\s+to|such\s+that|s(?:\.\s?)?t\.?",
    "bounds": "bounds?",
    "general": "generals?|gen|integers?",
    "binary": "binary|binaries|bin",
    "semi": "semi-continuous|semis?",
    "sos": "sos",
    "end": "end",
}
_HEADING = re.compile(
    rf"(?:{'|'.join(f'(?P<{name}>{words})' for name, words in _HEADINGS.items())})"
    r"(?:\s*(?P<colon>:)|\s|$|(?<=\.)(?=\d))(?P<rest>.*)",
    re.IGNORECASE,
)
_SPELLINGS = ["Maximize", "Minimize", "Subject To", "Bounds", "General", "Binary", "End"]
_OUTLINE = say(
    "The sections are Maximize or Minimize, Subject To, Bounds, General, Binary and End.",
    "可用的段有 Maximize 或 Minimize、Subject To、Bounds、General、Binary 和 End。",
)
_ONE_NUMBER = say(
    "a constraint ends with one plain number, such as 1200 or 0.25. Variables go on the left, and "
    "a comment starts with \\.",
    "约束应以一个普通的数结尾，如 1200 或 0.25。变量写在左边，注释以 \\ 开头。",
)
# In place of HiGHS's own words, where those would mislead.
_ADVICE = {
    "a constant on the left": say(
        "there is a number on the left. Move it to the right-hand side.",
        "左边有常数，请把它移到右边。",
    ),
    "expected a new line": _ONE_NUMBER,
    "expected a number, found": _ONE_NUMBER,
    "expected a comparison, found": say(
        "a limit here or just before lacks its <=, >= or =, or a bound is not on one bare "
        "variable.",
        "此处或前一处的限制缺少 <=、>= 或 =，或者界限不是针对单个变量的。",
    ),
    "found `/`": say(
        "write a fraction as a decimal, such as 0.5. A comment starts with \\.",
        "分数请写成小数，如 0.5。注释以 \\ 开头。",
    ),
    "must be inside `[`": say(
        "a number goes before its variable. Squares and products of variables go in the "
        "objective, in brackets: [ 2 x^2 + 3 x*y ].",
        "系数应写在变量之前。变量的平方和乘积只能写在目标函数的方括号中：[ 2 x^2 + 3 x*y ]。",
    ),
}
_WORDS = re.compile(r"[^\W\d]{3,}( [^\W\d]+)?")
_COMPARISON = re.compile("[<>=]+")
_LABEL = re.compile(r"([^\s:]+)\s*:")
_LEFT_END = re.compile(rf"([^\s:]+\s*:)?\s*([-+]?\s*{NUMBER})\s*=?([<>])=?(.*[<>].*)")
_NOT_NEGATIVE = re.compile(r"(?:[^\W\d]\w*\s*,\s*)+[^\W\d]\w*\s*>=?\s*0")
# HiGHS takes square brackets for a quadratic term, so those of x[1,2] travel as others.
_INDEX = re.compile(r"(?<=[\w\]])\[([\w,.'#]+)\]")
_BRACKETED = re.compile(r"[(（⟦{][^(（⟦{]*?[)）⟧}]")
_NAME = re.compile(r"[^\W\d](?:[\w.!\"#$%&?@'’`|~]|,\d)*")
_BOUND = re.compile(rf"(?:[-+]?\s*(?:{NUMBER}|inf\w*)\s*([<>=]+))?\s*([^\s<>=]+)\s*([<>=]*)", re.I)
# The coefficient 2 and the variable e1, or twenty?
_EXPONENT = re.compile(r"(?<![\w.])[\d.]+([eE]\d+)\s*(?:[-+]|$)")


class LPDraft(Draft):
    suffix = "lp"

    def __init__(self, text: str, name: str) -> None:
        super().__init__(text, name)
        self._sections: dict[str, list[tuple[int, str]]] = {name: [] for name in _HEADINGS}
        self._left_ends: dict[int, tuple[str, float]] = {}
        self._row_count, self._labels, self._bounded = 0, set[str](), set[tuple[str, str]]()

    def listing(self) -> Listing:
        section = ""
        for place, typed in enumerate(self.lines):
            line = typed.partition("\\")[0].strip().rstrip(";,。")
            line = _INDEX.sub(r"⟦\1⟧", line) if "[" in line else line
            if (heading := _HEADING.match(line)) and _opens(heading, section):
                section = next(name for name in _HEADINGS if heading[name])
                self.kept.append((place, heading[section] if section == "objective" else section))
                line = heading["rest"].strip()
            if line and not section:
                raise self.explained(
                    Phrase(
                        "an LP file starts with Maximize or Minimize.",
                        "LP 文件应以 Maximize 或 Minimize 开头。",
                    ),
                    place,
                )
            if line and (line := self._mended(line, section, place)):
                self._sections[section].append((place, line))
                self.kept.append((place, line))
        found = self.read_by_highs()
        self._check_names(found)
        return self._finished(found)

    def _mended(self, line: str, section: str, place: int) -> str:
        if section == "objective" and not self._sections[section]:
            line = re.sub(r"^([^\W\d]\w*)\s*=", r"\1:", line)
            self.goal = label[1] if (label := _LABEL.match(line)) else self.goal
        elif section in ("st", "bounds") and _NOT_NEGATIVE.fullmatch(line):
            return ""  # They are so anyway.
        elif section == "st":
            return self._constraint(line, place)
        elif section == "bounds":
            self._check_bound(line, place)
        elif section in ("general", "binary"):
            return re.sub(r",(?!\d|[^\s(（⟦{]*[)）⟧}])", " ", line)
        return line

    def _constraint(self, line: str, place: int) -> str:
        if label := _LABEL.match(line):
            if label[1] in self._labels:
                raise self.refusal(
                    say(
                        f"an earlier constraint is also named {shown(label[1])}.",
                        f"前面已有名为 {shown(label[1])} 的约束。",
                    ),
                    place,
                )
            self._labels.add(label[1])
        # HiGHS reads one side only.
        if (ranged := _LEFT_END.fullmatch(line)) and ranged[3] in ranged[4]:
            self._left_ends[self._row_count] = ranged[3], float("".join(ranged[2].split()))
            line = (ranged[1] or "") + ranged[4]
        self._row_count += bool(_COMPARISON.search(line))
        return line

    def _check_bound(self, line: str, place: int) -> None:
        """HiGHS would keep the last of two."""
        if bound := _BOUND.match(line):
            left, name, right = (each.strip("=") for each in bound.groups(""))
            for side in filter(None, [{"<": ">", ">": "<"}.get(left), right]):
                if (name, side) in self._bounded:
                    which = say("an upper", "上") if side == "<" else say("a lower", "下")
                    raise self.refusal(
                        say(
                            f"{shown(name)} has {which} bound already.",
                            f"{shown(name)} 已经有{which}界。",
                        ),
                        place,
                    )
                self._bounded.add((name, side))

    def explained(self, cause: Phrase, place: int | None) -> InputError:
        """A misspelt heading is taken for a variable, so the complaint may come a line later."""
        if place is None:
            return self.refusal(cause)
        for at in [place, *[at for at, _ in self.kept if at < place][-1:]]:
            words = self.lines[at].strip().rstrip(":")
            if re.match(r"(?i)(int|gin)\b[\w\s,;]*$", words):
                return self.refusal(
                    say(
                        "list integer variables under General, or under Binary.",
                        "整数变量请列在 General 或 Binary 之下。",
                    ),
                    at,
                )
            if _WORDS.fullmatch(words) and not _HEADING.match(words):
                meant = [
                    say(f"Is it {each}?", f"是否想写 {each}？")
                    for each in get_close_matches(words.title(), _SPELLINGS, 1)
                ]
                if meant or (at == place and "`+` or `-`" in cause.english):
                    return self.refusal(
                        say(
                            f"there is no such section. {local((meant or [_OUTLINE])[0])}",
                            f"没有这样的段。{local((meant or [_OUTLINE])[0])}",
                        ),
                        at,
                    )
        if "found end of file" in cause.english:
            return self.refusal(
                say("its last line must be End. Is it whole?", "最后一行必须是 End。文件是否完整？")
            )
        is_in_objective = self._sections["objective"] and not self._sections["st"]
        if is_in_objective and re.search("[<>]", self.lines[place]):
            cause = Phrase(
                "constraints go under Subject To, which must start a line.",
                "约束应写在 Subject To 之下，且 Subject To 必须位于行首。",
            )
        return self.refusal(
            next((local(v) for k, v in _ADVICE.items() if k in cause.english), cause), place
        )

    def _check_names(self, found: Listing) -> None:
        """HiGHS takes nearly anything for a name, such as "x/2" and both halves of "3(x + y)"."""
        for name in found.columns:
            bare, count = name, 1
            while count:
                bare, count = _BRACKETED.subn("", bare)
            if not _NAME.fullmatch(bare) or _BRACKETED.match(name):
                raise self.refusal(
                    say(
                        f"{shown(name)} cannot be a variable's name. Write each term as a plain "
                        "number and a name, as in 0.5 x - 3 y, with one constraint on a line.",
                        f"{shown(name)} 不能作为变量名。每一项请写成一个数加一个名称，如 0.5 x - "
                        "3 y，每行一个约束。",
                    ),
                    self.place_of(name),
                )
        names = set(found.columns)
        for place, line in self._sections["objective"]:
            for name in names.intersection(_EXPONENT.findall(line)):
                raise self.refusal(
                    say(
                        f"put a space before {name}, or it is an exponent.",
                        f"请在 {name} 之前加空格，否则它会被当作指数。",
                    ),
                    place,
                )
        unused = [found.columns[j] for j in np.flatnonzero(found.is_unused)]
        if unused:
            text = " ".join(
                line for part in ("objective", "st") for _, line in self._sections[part]
            )
            written = set(re.findall(rf"(?:{NUMBER})?([^-+*^<>=:\[\]\s]*)", text))
            for name in (name for name in unused if name not in written):
                cause = Phrase(
                    f"{shown(name)} is in neither the objective nor a constraint. Is it misspelt?",
                    f"{shown(name)} 既不在目标函数中，也不在任何约束中。是否拼写有误？",
                )
                raise self.explained(cause, self.place_of(name))

    def _finished(self, found: Listing) -> Listing:
        for row, (side, end) in self._left_ends.items():
            (found.low if side == "<" else found.high)[row] = end
        # HiGHS lets a bound widen a binary variable.
        binary = {name for _, line in self._sections["binary"] for name in line.split()}
        at = [j for j, name in enumerate(found.columns) if name in binary]
        found.lower[at], found.upper[at] = found.lower[at].clip(0), found.upper[at].clip(None, 1)
        rows = []
        for row, name in enumerate(found.rows):
            if name not in self._labels and name.startswith("HiGHS_R"):
                name = f"R{row + 1}"
                while name in self._labels:
                    name += "'"
            rows.append(name)
        self._take_notes(found)
        square = str.maketrans("⟦⟧", "[]")
        return replace(
            found,
            rows=tuple(name.translate(square) for name in rows),
            columns=tuple(name.translate(square) for name in found.columns),
        )

    def _take_notes(self, found: Listing) -> None:
        limits = (line for part in ("st", "bounds") for _, line in self._sections[part])
        if any(re.search("(?<!=)[<>](?!=)", line) for line in limits):
            self.notes.append(
                say("< and > are read as ≤ and ≥.", "文件中的 < 和 > 分别按 ≤ 和 ≥ 处理。")
            )
        lone = np.flatnonzero(np.diff(found.A.indptr) == 1)
        at, factors = (each[found.A.indptr[lone]] for each in (found.A.indices, found.A.data))
        floors = np.where(factors > 0, found.low[lone], found.high[lone]) / factors
        for j in at[(found.lower[at] == 0) & (floors < 0) & np.isfinite(floors)][:1]:
            self.notes.append(
                say(
                    f"{found.columns[j]} is at least 0. Only Bounds can let it be negative.",
                    f"{found.columns[j]} 仍默认非负；如需取负值，须在 Bounds 中给出下界。",
                )
            )
        spellings: dict[str, list[str]] = {}
        for name in found.columns:
            spellings.setdefault(name.lower(), []).append(name)
        if alike := [name for names in spellings.values() if len(names) > 1 for name in names]:
            self.notes.append(
                say(
                    f"Capitals count, so these are different variables: {few(alike).english}.",
                    f"变量名区分大小写，以下是不同的变量：{'、'.join(alike[:12])}。",
                )
            )


def _opens(heading: re.Match[str], section: str) -> bool:
    """Whether it starts a section, as a constraint may be named "max" or "bounds"."""
    return not (section == "st" and heading["colon"] and heading["rest"].strip())
