"""What a two-stage fit knows of its instruments. All of it is saved."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices
from fitproof.inference.anderson_rubin import AndersonRubin

TWO_STAGE = "two_stage"
FIRST_STAGE = ("f_statistic", "df", "p_value", "effective_f", "partial_r_squared")


def least_strength(instruments: int) -> float:
    """The effective F below which so many instruments are weak.

    23.1 is Montiel Olea and Pflueger's mark for a bias of a tenth. Many instruments spoil a test
    sooner than that, and the line follows Stock and Yogo's marks for a size of 10%.
    """
    return max(23.1, 15 + 2.4 * instruments)


@dataclass(frozen=True, eq=False)
class Instruments:
    """The first stage of a fit.

    Attributes
    ----------
    exogenous, written
        The formula up to its first bar, and after its last.
    excluded
        The instruments' columns that are no regressors.
    places, first_stage
        For each endogenous column, its place among the parameters and a row of `FIRST_STAGE`.
    weak, test
        Which of those have weak instruments, and the test that they get instead of t.
    """

    exogenous: str
    written: str
    excluded: Sequence[str]
    places: Indices
    first_stage: Floats
    weak: Indices
    test: AndersonRubin | None

    def table(self, names: Sequence[str]) -> pd.DataFrame:
        index = pd.Index([names[place] for place in self.places], name="endogenous")
        found = pd.DataFrame(self.first_stage, index, list(FIRST_STAGE), copy=True)
        return found.astype({"df": int}).assign(weak=np.isin(np.arange(len(index)), self.weak))

    def with_p_values(self, usual: pd.Series) -> pd.Series:
        if self.test is not None:
            usual.iloc[self.places[self.weak]] = [self.test.p_value(j) for j in self.weak]
        return usual

    def sets(self, level: float) -> dict[int, list[tuple[float, float]]]:
        """By place, the pieces of each weakly instrumented coefficient's confidence set."""
        test = self.test
        return {int(self.places[j]): test.pieces(j, level) for j in self.weak} if test else {}

    def with_intervals(self, usual: pd.DataFrame, level: float) -> pd.DataFrame:
        """Each set's hull. An empty set has none."""
        for place, pieces in self.sets(level).items():
            usual.iloc[place] = (pieces[0][0], pieces[-1][1]) if pieces else np.nan
        return usual
