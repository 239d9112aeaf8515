"""Read a response as numbers or as classes."""

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.labels import label_of, match_levels
from fitproof.tables.columns.table import listed, shown


def is_whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())


def numeric_response(response: pd.Series, family: str) -> Floats:
    if response.dtype.kind not in "fb":
        raise InputError(
            say(
                f"The response {shown(response.name)} holds the words "
                f"{listed(levels_of(response), 4)}, but the {family} family needs numbers. For "
                'classes, use family="binomial", "multinomial" or "ordinal".',
                f"因变量 {shown(response.name)} 含有文字 {listed(levels_of(response), 4)}，但 "
                f'{family} 模型需要数值。分类问题请用 family="binomial"、"multinomial" 或 '
                '"ordinal"。',
            )
        )
    return response.to_numpy(float)


def levels_of(response: pd.Series) -> list[str]:
    """A response's distinct values as text: a categorical's in its own order, others sorted."""
    if isinstance(response.dtype, pd.CategoricalDtype):
        return [label_of(value) for value in response.cat.remove_unused_categories().cat.categories]
    return [label_of(value) for value in sorted(response.unique())]


def codes_of(response: pd.Series, levels: tuple[str, ...]) -> Floats:
    """Each row's position among the levels; -1 for a value that is not one of them."""
    codes, values = pd.factorize(response)
    return np.array(match_levels([label_of(value) for value in values], levels, True), float)[codes]


def refuse_rows(values: pd.Series, bad: np.ndarray, wanted: str) -> None:
    """Name the first row, if any, whose value is not what is wanted."""
    if bad.any():
        first = int(np.argmax(bad))
        raise InputError(
            say(
                f"{shown(values.name)} must be {wanted}, but row {shown(values.index[first])} "
                f"holds {shown(values.iloc[first])}.",
                f"{shown(values.name)} 必须是{wanted}，"
                f"但标签为 {shown(values.index[first])} 的行取值为 "
                f"{shown(values.iloc[first])}。",
            )
        )
