"""MPS files. HiGHS parses; this settles the sense, and refuses what HiGHS would pass over."""

import re
from dataclasses import replace

import numpy as np

from fitproof.display.language import joined, say
from fitproof.display.phrases import few
from fitproof.models.planning.draft import NUMBER, Draft
from fitproof.models.planning.listing import Listing
from fitproof.tables.columns.quoting import shown

_SECTIONS = ["NAME", "OBJSENSE", "ROWS", "COLUMNS", "RHS", "RANGES", "BOUNDS", "QUADOBJ", "QMATRIX"]
_WITH_A_FIELD = ("NAME", "OBJSENSE", "QSECTION", "QCMATRIX")
_NUMBER = re.compile(rf"[-+]?(?:{NUMBER}(?:D[-+]?\d+)?|inf(?:inity)?)", re.IGNORECASE)
_SENSE = re.compile("(MAX|MIN)(?:IMI[SZ]E|IMUM)?", re.IGNORECASE)


def looks_like_mps(text: str) -> bool:
    return {"ROWS", "COLUMNS"} <= {line.strip().upper() for line in text.splitlines()}


class MPSDraft(Draft):
    suffix = "mps"

    def listing(self) -> Listing:
        section, sense = "", ""
        free_rows, declared, bounded = list[str](), set[str](), set[str]()
        for place, line in enumerate(self.lines):
            if line.upper().startswith("*SENSE:MAX"):  # PuLP says so nowhere else.
                sense = sense or "MAX"
            if not (fields := line.split()) or line.startswith("*"):
                continue
            is_flush = not line[0].isspace()
            if (word := fields[0].upper()) in (*_SECTIONS, *_WITH_A_FIELD, "ENDATA") and (
                len(fields) == 1 or (is_flush and word in _WITH_A_FIELD)
            ):
                section, fields = word, fields[1:]
                line = " ".join([word, *fields])
            elif section in ("", "NAME") or (len(fields) == 1 and section != "OBJSENSE"):
                known = say(f"{', '.join(_SECTIONS)} and ENDATA", f"{joined(_SECTIONS)} 和 ENDATA")
                raise self.refusal(
                    say(
                        f"the only sections that are supported are {known}.",
                        f"只支持这些段：{known}。",
                    ),
                    place,
                )
            elif section == "ENDATA":
                raise self.refusal(
                    say("nothing may follow ENDATA.", "ENDATA 之后不能再有内容。"), place
                )
            elif section == "ROWS":
                free_rows += [line.strip()[1:].strip()] * (word == "N")
            elif section == "BOUNDS":
                bounded.update(fields[1:])
            elif section == "COLUMNS":
                declared.add(fields[0])
            if section == "OBJSENSE":  # HiGHS minimises whenever it does not know the word.
                if fields and not _SENSE.fullmatch(" ".join(fields)):
                    raise self.refusal(
                        say(
                            "OBJSENSE is followed by MAX or MIN.", "OBJSENSE 之后应为 MAX 或 MIN。"
                        ),
                        place,
                    )
                sense = fields[0][:3].upper() if fields else sense
                continue
            has_values = section in ("COLUMNS", "RHS", "RANGES") and "'MARKER'" not in line
            if has_values and fields and not _NUMBER.fullmatch(fields[-1]):
                raise self.refusal(
                    say("it must end in a number, such as 1.5.", "该行必须以数值结尾，如 1.5。"),
                    place,
                )
            self.kept.append((place, line))
        if section != "ENDATA":
            raise self.refusal(
                say(
                    "it does not end with ENDATA. Is it whole?",
                    "文件没有以 ENDATA 结尾。文件是否完整？",
                )
            )
        found = self.read_by_highs()
        for name in (name for name in found.columns if name.split()[0] not in declared):
            raise self.refusal(
                say(f"{shown(name)} is not in COLUMNS.", f"COLUMNS 中没有 {shown(name)}。"),
                self.place_of(name),
            )
        self._take_notes(found, free_rows, bounded)
        return replace(found, is_maximum=sense == "MAX", goal="".join(free_rows[:1]))

    def _take_notes(self, found: Listing, free_rows: list[str], bounded: set[str]) -> None:
        if len(free_rows) > 1:
            self.notes.append(
                say(
                    f"The first N row, {free_rows[0]}, is the objective. The others are left out.",
                    f"以第一个 N 行 {free_rows[0]} 为目标函数，其余 N 行不参与求解。",
                )
            )
        whole = (found.columns[j] for j in np.flatnonzero(found.is_whole & (found.upper == 1)))
        if binary := [name for name in whole if name not in bounded]:
            self.notes.append(
                say(
                    f"Integer variables with no line in BOUNDS are read as 0 or 1: "
                    f"{few(binary).english}.",
                    f"有 {len(binary)} 个整数变量（如 {binary[0]}）未在 BOUNDS 中给出界限，按 0-1 "
                    "变量处理。",
                )
            )
