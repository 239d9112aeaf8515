"""Kaplan-Meier curves, and what they say about themselves."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display.document import (
    Block,
    Document,
    Equation,
    Grid,
    Heading,
    Paragraph,
    Picture,
    Section,
)
from fitproof.display.language import local, say, sentences
from fitproof.display.phrases import p_text, spaced
from fitproof.errors import InputError
from fitproof.inference.delta import Ends
from fitproof.inference.wald import critical_value
from fitproof.models.results.result import Result
from fitproof.models.results.sections import MEANING, MODEL
from fitproof.models.survival import wording
from fitproof.models.survival.bands import band, checked_times
from fitproof.models.survival.curve import Curve
from fitproof.models.survival.log_rank import LogRank
from fitproof.models.survival.outcome import entry_sentence, event_sentence, period_words
from fitproof.models.survival.plots import MOST_BANDS, plot_groups, round_times

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class KaplanMeier(Result):
    """The survival curves of some groups. Print it, or call `summary`, to read it.

    Attributes
    ----------
    levels : Index
        The groups' labels, as text.
    log_rank : LogRank or None
        The test that all groups share one curve: `statistic`, `df` and `p_value`. One group has
        none.
    titles : dict
        What a report calls each term that makes the groups.
    titled_levels : list of str or None
        The labels under those titles, where they differ from `levels`.
    event : str
        What was taken for an event, such as "status = 2".
    notes : tuple of str
        What was skipped, dropped or read as missing.
    """

    formula: str
    time: str
    entry: str | None
    event: str
    titles: dict[str, str]
    titled_levels: list[str] | None
    strata: str | None
    levels: pd.Index
    curves: tuple[Curve, ...]
    log_rank: LogRank | None
    expected: Floats | None
    is_weighted: bool
    is_robust: bool
    level: float
    interval: str
    notes: tuple[str, ...]
    data: Callable[[], Section]

    @property
    def n(self) -> int:
        """The number of rows that were used."""
        return sum(len(curve.rows.time) for curve in self.curves)

    @property
    def median(self) -> pd.Series:
        """When each curve falls to one half; NaN if it never does. `table` has the intervals."""
        times = [curve.crossing(curve.survival, 0.5) for curve in self.curves]
        return pd.Series(times, self.levels, name="median")

    def quantile(self, share: float) -> pd.DataFrame:
        """When a share of each group has had the event: `estimate`, `lower` and `upper`.

        The ends are where the band falls to 1 - share. Each is NaN if it never does.
        """
        if not (isinstance(share, Real) and 0 < share < 1):
            raise InputError(
                say(
                    f"share must be between 0 and 1, such as 0.25, not {share!r}.",
                    f"share 应在 0 与 1 之间（如 0.25），不能是 {share!r}。",
                )
            )
        times = [
            [curve.crossing(each, 1 - share) for each in (curve.survival, *self._band(curve))]
            for curve in self.curves
        ]
        return pd.DataFrame(times, self.levels, ["estimate", "lower", "upper"])

    def table(self) -> pd.DataFrame:
        """A row for each group: its rows, events seen and expected, and median with interval."""
        columns: dict[str, Any] = {"n": [len(curve.rows.time) for curve in self.curves]}
        if self.is_weighted:
            columns["weight"] = [curve.rows.w.sum() for curve in self.curves]
        columns["events"] = [curve.events.sum() for curve in self.curves]
        if self.expected is not None:
            columns["expected"] = self.expected
        medians = self.quantile(0.5).rename(columns={"estimate": "median"})
        return pd.concat([pd.DataFrame(columns, self.levels), medians], axis=1)

    def life_table(self, times: Any = None) -> pd.DataFrame:
        """A row for each group and time; by default, each time at which one of its rows ended.

        The columns are `at_risk`, the `events` and the `censored` since the time before, and the
        chance of survival as `estimate`, `std_error`, `lower` and `upper`. Past a group's last
        time the chance is NaN, unless it has reached zero.
        """
        asked = None if times is None else np.unique(checked_times(times))
        parts = [self._life_table(curve, asked) for curve in self.curves]
        names = [str(self.levels.name or "group"), "time"]
        return pd.concat(parts, keys=list(self.levels), names=names)

    def _life_table(self, curve: Curve, times: Floats | None) -> pd.DataFrame:
        chances = np.array([curve.survival, curve.survival * curve.log_error, *self._band(curve)])
        if times is None:
            times, counts = curve.times[1:], [curve.at_risk, curve.events, curve.censored]
            values = np.vstack([counts, chances])[:, 1:]
        else:
            places = curve.places(times)
            ended = np.diff(np.cumsum([curve.events, curve.censored], 1)[:, places], prepend=0)
            chances = np.where(curve.is_known(times), chances[:, places], np.nan)
            values = np.vstack([curve.at_risk_at(times), ended, chances])
        names = ["at_risk", "events", "censored", "estimate", "std_error", "lower", "upper"]
        return pd.DataFrame(values.T, times, names)

    def survival(self, times: Any = None) -> pd.DataFrame:
        """P(T > t): a row for each time, and a column for each group. `life_table` has the bands.

        The times are by default zero and those of the events.
        """
        if times is None:
            times = np.unique(np.concatenate([[0], *(c.times[c.events > 0] for c in self.curves)]))
        times = checked_times(times)
        chances = [
            np.where(curve.is_known(times), curve.survival[curve.places(times)], np.nan)
            for curve in self.curves
        ]
        return pd.DataFrame(np.transpose(chances), pd.Index(times, name="time"), self.levels)

    def _band(self, curve: Curve) -> Ends:
        with np.errstate(all="ignore"):
            hazard = np.abs(np.log(curve.survival))
            error = np.where(hazard > 0, curve.log_error / hazard, 0)
            return band(np.log(hazard), critical_value(self.level, None) * error, self.interval)

    def plot(self, bands: bool | None = None, marks: bool = True, at_risk: bool = True) -> "Figure":
        """Draw the curves, and give the matplotlib figure.

        Parameters
        ----------
        bands : bool, optional
            Whether to shade the pointwise intervals. By default, for up to four groups.
        marks : bool
            Whether to mark the censored times.
        at_risk : bool
            Whether to write the numbers at risk beneath, for up to ten groups.
        """
        bands = len(self.curves) <= MOST_BANDS if bands is None else bands
        title = say("Kaplan-Meier estimate", "Kaplan-Meier 生存曲线")
        if self.log_rank is not None and self.log_rank.df:
            p = p_text(self.log_rank.p_value)
            title = say(f"{title}, log-rank {p}", f"{title}（log-rank 检验 {p}）")
        shaded = [self._band(curve) if bands else None for curve in self.curves]
        labels = title, self.time, self._by
        return plot_groups(self.curves, shaded, self._names(), labels, marks, at_risk)

    @property
    def _by(self) -> str:
        return ", ".join(self.titles.values())

    def _names(self) -> list[str]:
        return self.titled_levels or (
            list(self.levels) if self.levels.name else [say("all", "全部")]
        )

    def _shown_table(self) -> pd.DataFrame:
        return self.table().set_axis(pd.Index(self._names(), name=self._by or None))

    def blocks(self) -> list[Block]:
        table = self._shown_table()
        remarks = [*self._reading(), *self.notes, *self._remarks(table)]
        return [
            Heading(self._title()),
            wording.groups_grid(table, self.level),
            *map(Paragraph, remarks),
        ]

    def times_grid(self, times: Any = None) -> Grid:
        """The life table at some times, by default round ones, as it is printed."""
        if times is None:
            times = (times := round_times(self.curves))[times > 0]
        table = self.life_table(times).rename(
            dict(zip(self.levels, self._names(), strict=True)), level=0
        )
        return wording.times_grid(table, self._by, self.time, self.level)

    def _section(self) -> Section:
        """These blocks end in the log-rank test, and not in a verdict."""
        return Section(self._title(), [*self.blocks()[1:], *self._pictures()])

    def _pictures(self) -> list[Block]:
        caption = say(
            "The survival curves. Ticks mark censored times, and any shading is the pointwise band",
            "生存曲线（短竖线表示删失，阴影为逐点置信区间）",
        )
        return [Picture(self.plot, caption)]

    def document(self) -> Document:
        table = self._shown_table()
        method = sentences(*self._reading(), wording.method(self.is_robust, self.interval))
        results: list[Block] = [
            wording.groups_grid(table, self.level),
            Paragraph(sentences(*self._remarks(table))),
            *self._pictures(),
            self.times_grid(),
        ]
        meaning = wording.meaning(table, self.log_rank, self.time, self.level)
        parts: dict[str, list[Block]] = {
            MODEL: [Equation(["S(t) =", "Π (1 - dᵢ / nᵢ)"]), Paragraph(method)],
            say("Results", "结果"): results,
            MEANING: [Paragraph(each) for each in meaning],
        }
        sections = (Section(local(name), blocks) for name, blocks in parts.items())
        return Document(self._title(), [self.data(), *sections])

    def _title(self) -> str:
        time, by = self.time, self._by
        if self.entry is not None:
            time = period_words(self.entry, time)
        return say(
            f"Kaplan-Meier estimate of {time}{f' by {by}' * bool(by)}",
            spaced(time, "的 Kaplan-Meier 生存分析", spaced("（按", by, "分组）") if by else ""),
        )

    def _reading(self) -> list[str]:
        late = [] if self.entry is None else [entry_sentence(self.entry, self.time)]
        return [event_sentence(self.event), *late]

    def _remarks(self, table: pd.DataFrame) -> list[str]:
        found = [wording.UNREACHED] * bool(table.isna().any(axis=None))
        found += [wording.SAMPLING_WEIGHTS] * self.is_robust
        found += [wording.EMPTIED] * any(curve.has_late_rows for curve in self.curves)
        tested = [wording.test(self.log_rank, self.strata)] * (len(self.curves) > 1)
        return [*map(local, found), *tested]
