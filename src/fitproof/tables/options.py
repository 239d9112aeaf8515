"""The options that settle what a file leaves in doubt."""

from dataclasses import dataclass

from fitproof.errors import InputError

DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class ReadOptions:
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"date_order must be 'dmy', 'mdy' or 'ymd', not {self.date_order!r}.")


def named(option: str, value: str) -> str:
    """An option as a message names it, for Python and for the command line."""
    return f'{option}="{value}" (--{option.replace("_", "-")} {value})'


def mark_in_doubt(place: str) -> str:
    return (
        f"The mark in {place} may set off decimals or thousands. Name the decimal mark: "
        f"{named('decimal', '.')} or {named('decimal', ',')}."
    )
