"""The regress command's options for what a fit means."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

from fitproof.cli.options import Flag, assignments, listed_names, number_or_word
from fitproof.display.language import say
from fitproof.errors import InputError

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit


@Parameter(name="*", group="Meaning")
@dataclass(frozen=True)
class MeaningOptions:
    """What to work out from the fit. It is printed, and goes in a report.

    Parameters
    ----------
    effects
        Give each variable's average marginal effect.
    of
        With --effects, only these variables, with commas between.
    scale
        With --effects: response (the default) or link.
    means
        Give the marginal means of this factor, or of several with commas between.
    pairs
        With --means, compare each pair by Tukey's method.
    proportional
        With --means, weigh the other factors' levels as they occur, and not alike.
    by
        Give the effects or the means at each level of these columns.
    at
        Set variables for the effects or the means, such as age=30:50,sex=male.
    test
        Test linear restrictions, such as "a = 2*b, c = 0".
    """

    effects: Flag = False
    of: str | None = None
    scale: str | None = None
    means: str | None = None
    pairs: Flag = False
    proportional: Flag = False
    by: str | None = None
    at: str | None = None
    test: str | None = None

    def check(self) -> None:
        needs = dict.fromkeys(("of", "scale"), ("effects",))
        needs |= dict.fromkeys(("pairs", "proportional"), ("means",))
        for name, owners in (needs | dict.fromkeys(("by", "at"), ("effects", "means"))).items():
            if getattr(self, name) and not any(getattr(self, owner) for owner in owners):
                flags = say(" or ", " 或 ").join(f"--{owner}" for owner in owners)
                raise InputError(
                    say(
                        f"--{name} has an effect only with {flags}.",
                        f"--{name} 须与 {flags} 同用。",
                    )
                )

    def results(self, fit: "Fit") -> dict[str, Any]:
        """By their names in --json."""
        given, by, found = (
            assignments(self.at, "--at") or {},
            listed_names(self.by),
            dict[str, Any](),
        )
        at = {name: _values(value) for name, value in given.items()}
        if self.effects:
            scale = self.scale or "response"
            found["effects"] = fit.effects(listed_names(self.of), at=at, by=by, scale=scale)
        if self.means is not None:
            weights = "proportional" if self.proportional else "equal"
            found["means"] = fit.means(listed_names(self.means), by, at=at, weights=weights)
        if self.pairs:
            found["pairs"] = found["means"].pairs()
        if self.test is not None:
            found["test"] = fit.test(self.test)
        return found


def _values(given: float | str) -> list[float | str]:
    if not isinstance(given, str):
        return [given]
    return [number_or_word(float, each.strip()) for each in given.split(":")]


def meaning_record(results: dict[str, Any]) -> dict[str, Any]:
    """Each table as a list of rows, with their labels under `at`."""
    record: dict[str, Any] = {}
    for name, result in results.items():
        table = result.table()
        names = [each or "restriction" for each in table.index.names]
        labels = [each if len(names) > 1 else [each] for each in table.index]
        plain = [[v if isinstance(v, str | float) else str(v) for v in own] for own in labels]
        rows = zip(plain, table.to_dict("records"), strict=True)
        record[name] = [{"at": dict(zip(names, own, strict=True)), **row} for own, row in rows]
    if test := results.get("test"):
        whole = {
            each: getattr(test, each) for each in ("statistic", "df", "df_residual", "p_value")
        }
        record["test"] = whole | {"restrictions": record["test"]}
    return record
