"""Times that may be censored, as a formula's Surv() gives them."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices, Mask
from fitproof.display.language import say
from fitproof.display.phrases import spaced
from fitproof.errors import InputError
from fitproof.functions.moments import misordered
from fitproof.functions.tied_times import spells_with_ties_restored
from fitproof.tables.columns.labels import label_of
from fitproof.tables.columns.table import listed, shown
from fitproof.tables.formula.design import ModelData
from fitproof.tables.formula.expressions import quote

# Only for the example in a refusal, which a user may well copy.
_NO_EVENT = re.compile(r"cens|liv|surviv|lost|^no?\b|存活|生存|删失|失访|否|未|无", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Outcome:
    """Each row is at risk after any `entry` and up to its `time`, which may end in the `event`."""

    time: Floats
    event: Mask
    entry: Floats | None
    w: Floats

    @classmethod
    def of(cls, data: ModelData) -> tuple[Self, str]:
        """With the condition that marks an event, such as "status = 2"."""
        event, mark = _events(data.extras["event"], data.variables, "event" in data.roles)
        if data.excluded and "event" in data.roles and mark.endswith(" = 1") and event.all():
            raise _all_ones(str(data.extras["event"].name))
        time, weights = _times(data), data.extras.get("weights")
        entry = data.extras["entry"].to_numpy(float) if "entry" in data.extras else None
        w = np.ones(len(time)) if weights is None else weights.to_numpy(float)
        outcome = cls(time, event, entry, w)
        if entry is not None:
            outcome = outcome.with_ties_restored()
            _require_order(outcome, data)
        return outcome, mark

    def with_ties_restored(self) -> Self:
        time, entry = spells_with_ties_restored(self.time, self.entry)
        return replace(self, time=time, entry=entry)

    def rows(self, rows: Indices) -> Self:
        entry = None if self.entry is None else self.entry[rows]
        return type(self)(self.time[rows], self.event[rows], entry, self.w[rows])


def event_sentence(mark: str) -> str:
    return say(
        f"Rows with {mark} ended in the event, and the others are censored.",
        spaced(mark, "表示事件发生，其余为删失。"),
    )


def period_words(entry: str, stop: str) -> str:
    """For a heading, where the column of times holds only the ends of periods."""
    return say(f"events in ({entry}, {stop}]", f"({entry}, {stop}] 内事件")


def entry_sentence(entry: str, time: str) -> str:
    return say(
        f"A row is at risk after {entry}, and up to {time}.",
        spaced("每行在", entry, "之后、", time, "之前（含）处于风险集中。"),
    )


def _events(status: pd.Series, columns: tuple[str, ...], by_surv: bool) -> tuple[Mask, str]:
    """The event is true, or 1 beside 0; or within Surv(), as in R, 2 beside 1."""
    name = str(status.name)
    is_column = name in columns or not by_surv
    if status.dtype.kind == "b":
        return status.to_numpy(bool), f"{name} = True" if is_column else name
    if status.dtype.kind != "f" and set(map(label_of, status.unique())) <= {"0", "1", "2"}:
        status = status.astype(float)
    if status.dtype.kind == "f":
        values = status.to_numpy()
        code = 2 if by_surv and values.max() == 2 else 1
        if ((event := values == code) | (values == code - 1)).all():
            return event, f"{name} = {code}"
    found = sorted(status.unique().tolist(), key=lambda each: (isinstance(each, str), each))
    codes = [each if isinstance(each, str) else label_of(each) for each in found]
    likely = [each for each in found if not _NO_EVENT.search(str(each))] or found
    last = repr(likely[-1]) if isinstance(likely[-1], str) else label_of(likely[-1])
    test = f"Surv(time, {quote(name) if is_column else name} == {last})"
    other = (", or 2 and 1", "（或以 2 表示事件、1 表示删失）") if by_surv else ("", "")
    raise InputError(
        say(
            f"{shown(name)} must be 1 for an event and 0 for a censored time{other[0]}, but it "
            f"holds {listed(codes)}. Say which is the event in the formula, as in {test}.",
            f"{shown(name)} 应以 1 表示事件、0 表示删失{other[1]}，但其取值为 {listed(codes)}。"
            f"请在公式中指明哪个值是事件，如 {test}。",
        )
    )


def _all_ones(name: str) -> InputError:
    """The 2 that would make 1 a censored time may stand only in the rows that were left out."""
    one, two = (f"Surv(time, {quote(name)} == {code})" for code in (1, 2))
    return InputError(
        say(
            f"In this subset {shown(name)} is always 1, which may be the event or a censored time. "
            f"Say which is the event: {one}, or {two}.",
            f"该子集中 {shown(name)} 全为 1，无法判断它表示事件还是删失。请写成 {one} 或 {two}。",
        )
    )


def _times(data: ModelData) -> Floats:
    name = shown(data.response_name)
    if data.y is None:
        held = listed(data.response.unique().tolist(), 4)
        raise InputError(
            say(
                f"{name} must be a time, but it holds {held}. The order is Surv(time, status).",
                f"{name} 应为时间，但其取值为 {held}。参数的顺序是 Surv(time, status)。",
            )
        )
    if (negative := data.y < 0).any():
        row, time = (shown(each[int(negative.argmax())]) for each in (data.response.index, data.y))
        raise InputError(
            say(
                f"{name} must be a time, which is not negative, but row {row} holds {time}.",
                f"{name} 是时间，不能为负，但标签为 {row} 的行是 {time}。",
            )
        )
    return data.y


def _require_order(rows: Outcome, data: ModelData) -> None:
    assert rows.entry is not None
    if (bad := misordered(rows.entry, rows.time, rows.event)).any():
        start, stop = data.extras["entry"].name, data.response_name
        row, since, until = (
            shown(each[int(bad.argmax())]) for each in (data.response.index, rows.entry, rows.time)
        )
        advice = f'subset="{stop} > {start}"'
        raise InputError(
            say(
                f"{shown(stop)} must be later than {shown(start)}, but row {row} runs from {since} "
                f"to {until}. Correct such rows, or leave them out with {advice}.",
                f"{shown(stop)} 必须晚于 {shown(start)}，但标签为 {row} 的行"
                f"是从 {since} 到 {until}。"
                f"请更正这样的行，或用 {advice} 将其排除。",
            )
        )
