"""The recommend command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import fitproof as fp
from fitproof.cli.delivery import PRINT_ONLY, Delivery, OutputFile
from fitproof.cli.options import items
from fitproof.cli.output import record_of
from fitproof.cli.source import AS_SAVED, Reading
from fitproof.display import text
from fitproof.display.document import Block, Grid, Paragraph, as_text
from fitproof.display.language import say
from fitproof.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from fitproof.models.ratings.fit import RatingsFit

# At five items each, a few screens.
_USERS_SHOWN = 20


def recommend(
    file: Path,
    /,
    *,
    columns: str | None = None,
    user: str | None = None,
    n: Annotated[int, Parameter(name=["--number", "-n"])] = 5,
    penalty: float | None = None,
    rank: int | None = None,
    source: Reading = AS_SAVED,
    output: OutputFile = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """List each user's best unseen items, from a table of ratings.

    Example: `fitproof recommend ratings.csv --user 007 -n 10`

    Parameters
    ----------
    file
        A table with a row for each rating.
    columns
        The columns of users, items and ratings, with commas between. By default they are known by
        their headers, or by their order among three or with no header.
    user
        Only for these users, with commas between.
    n
        How many items for each user.
    penalty
        The weight of the nuclear norm. By default it is chosen on held-out ratings.
    rank
        The most factors. 0 leaves the biases only.
    output
        Write every recommendation to this CSV file.
    """
    from fitproof.models.ratings.sources import ratings_in
    from fitproof.tables.write.results import write_results

    names = [None] * 3 if columns is None else items(columns)
    if len(names) != 3:
        raise InputError(
            say(
                "--columns takes three names, as in --columns user,item,rating.",
                "--columns 需要三个列名，如 --columns user,item,rating。",
            )
        )
    if n < 1:
        raise InputError(say(f"-n must be at least 1, not {n}.", f"-n 至少为 1，不能是 {n}。"))
    delivery.check([file], table=output)
    table = ratings_in(file, source.options(), names)
    fit = fp.fit_ratings(*names, data=table, penalty=penalty, rank=rank)
    users = fit.triples.users if user is None else items(user)
    # Where only the screen is written to, the users that it has no room for cost nothing.
    is_cut = user is None and not delivery.json
    best = fit.recommendations(n, users[:_USERS_SHOWN] if is_cut and output is None else users)
    shown = best[best["user"].isin(users[:_USERS_SHOWN])] if is_cut else best
    rest = len(users) - _USERS_SHOWN if is_cut else 0
    delivery.deliver(
        fit,
        lambda: _record(fit, best),
        {output: lambda path: write_results(path, best)},
        lambda: as_text([*fit.blocks(), *_listing(shown, rest)]),
    )


def _listing(best: "pd.DataFrame", rest: int) -> list[Block]:
    header = [
        say("user", "用户"),
        say("rank", "名次"),
        say("item", "物品"),
        say("predicted", "预测评分"),
    ]
    rows = [
        (str(user) if rank == 1 else "", str(rank), str(item), text.number(rating))
        for user, rank, item, rating in best.itertuples(index=False)
    ]
    nothing = say("These users have rated every item.", "这些用户已为所有物品评过分。")
    more = say(
        f"Users not shown: {rest:,}. Name one with --user, or write them all with --output.",
        f"另有 {rest:,} 位用户未显示。可用 --user 指定用户，或用 --output 写出全部结果。",
    )
    listing = Grid(header, rows, say("Recommendations", "推荐结果")) if rows else Paragraph(nothing)
    return [listing, Paragraph(more)] if rest > 0 else [listing]


def _record(fit: "RatingsFit", best: "pd.DataFrame") -> dict[str, Any]:
    held, names = fit.validation, ("n", "scale", "rank", "penalty", "notes")
    errors = {"held_out_rmse": held and held.rmse, "baseline_rmse": held and held.baseline_rmse}
    return record_of(fit, *names, **errors, recommendations=best.to_dict("records"))
