"""The errors and the warning that fitproof raises."""

from collections.abc import Sequence


class FitproofError(Exception):
    """Base of every error that fitproof raises on purpose."""


class InputError(FitproofError, ValueError):
    """Bad input. The message names the argument, column, row or cell, and what to do."""


class InfeasibleError(FitproofError):
    """No point satisfies every constraint.

    Attributes
    ----------
    rows : tuple of str
        Where the constraints are linear: a few that conflict, none of which can be spared.
    """

    def __init__(self, message: str, rows: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.rows = tuple(rows)


class UnboundedError(FitproofError):
    """The objective falls for ever along some direction, so no finite answer exists.

    Attributes
    ----------
    columns : tuple of str
        The columns that make up that direction.
    """

    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = tuple(columns)


class StoppedWarning(UserWarning):
    """A limit or rounding ended a solve before its answer was proved optimal."""
