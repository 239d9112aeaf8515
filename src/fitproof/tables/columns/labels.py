"""Which labels are the same."""

import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from fitproof.tables.columns import dates
from fitproof.tables.columns.cells import TRUTH, clean
from fitproof.tables.columns.numerals import WHOLE, quantity, to_number

_PLAIN_INTEGERS = re.compile(r"(?:(?:0|-?[1-9][0-9]*+)(?: |\Z))*+")
_ANSWERS = ({"y", "n"}, {"m", "f"}, {"t", "f"})
_SHORT_WORDS = {"no", "ok", "ja", "si", "up", "in", "on"}
_WIDE = re.compile("[！-～]+")
_INSIDE_CHINESE = re.compile(r"(?<=[\u3400-\u9fff]) | (?=[\u3400-\u9fff])")
# After a shorter run of letters it may mark a code or an initial.
_LAST_STOP = re.compile(r"(?:(?<=[^\W\d_]{3})|(?<=[\u3400-\u9fff]))[.。．]$")
# More different fractions than these are measurements.
_MOST_VERSIONS = 200
_CASINGS = (str.title, str.capitalize, str.lower, str.upper)
# Such as 3+, >2, 5 or more, 3以上.
_OPEN_CLASS = re.compile(r"[>≥＞]=? ?(\d+)|(\d+) ?(?:[+＋]|or more|and (?:over|above)|[及或]?以上)")


def respellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each label that is another spelling of one, the spelling that stands for them all."""
    groups = _groups(counts)
    if not groups:
        return {}
    # One casing throughout keeps the levels in the order that a clean column would have.
    casing = max(_CASINGS, key=lambda case: sum(n for c, n in counts.items() if case(c) == c))

    def merit(cell: str) -> tuple[bool, bool, int, str]:
        return plain(cell) == cell, casing(cell) == cell, counts[cell], cell

    return {
        cell: best for group in groups for cell in group if cell != (best := max(group, key=merit))
    }


def plain(label: str) -> str:
    """With full-width signs narrow, no spaces in or beside Chinese, and no stop after a word."""
    if label.endswith((".", "。", "．")):
        is_short = label[:-1].lower() in _SHORT_WORDS
        label = label[:-1] if is_short else _LAST_STOP.sub("", label)
    if label.isascii():
        return label
    narrow = _WIDE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), label)
    return _INSIDE_CHINESE.sub("", narrow)


def _groups(labels: Collection[str]) -> list[list[str]]:
    """The sets of two or more labels that are one."""
    text = "\n".join(labels) + "\n"
    are_plain = text.isascii() and ".\n" not in text
    keys = list(map(str.casefold, labels if are_plain else map(plain, labels)))
    if len(set(keys)) == len(keys):
        return []
    repeated = {key for key, count in Counter(keys).items() if count > 1}
    by_key: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for label, key in zip(labels, keys, strict=True):
        if key in repeated:
            by_key[key][plain(label)].append(label)
    # Beside them may stand an "unknown" or two, but among many letters each is a code.
    answers = [pair for pair in _ANSWERS if pair <= (own := set(keys)) and len(own) <= 4]
    groups: list[list[str]] = []
    for key, casings in by_key.items():
        is_one = any(key in pair for pair in answers) or _case_is_chance(key, list(casings))
        groups += [[c for same in casings.values() for c in same]] if is_one else casings.values()
    return [group for group in groups if len(group) > 1]


def _case_is_chance(key: str, spellings: list[str]) -> bool:
    """It is in a word. In a code it has a meaning: AA and Aa, CO and Co, or two random ids."""
    words = re.findall(r"[^\W\d_]+", key)
    if key in _SHORT_WORDS:
        return True
    if all(re.fullmatch(r"(?:(.)\1)+", word) for word in words):  # A genotype, such as AaBb.
        return False
    if max(map(len, words)) < 3:
        is_word = (
            key in spellings
            and key.upper() in spellings
            and key.title().swapcase() not in spellings
        )
        return len(key) == 2 == len(words[0]) and is_word
    odd = sum(all(case(each) != each for case in _CASINGS) for each in spellings)
    if re.search(r"\d", key):
        return not odd
    # One may be McDonald or iPhone. More are slips of a word, unless they are loci such as AbC.
    is_word = bool(re.search("[aeiouy]", key)) and key not in string.ascii_lowercase
    return odd <= 1 or (is_word and odd < len(spellings))


def kept_apart(labels: Collection[str]) -> list[str]:
    """Two labels that differ only in case, if there are any."""
    seen: dict[str, str] = {}
    pairs = (
        [seen[key], each]
        for each in labels
        if seen.setdefault(key := each.casefold(), each) != each
    )
    return next(pairs, [])


def graded(labels: Collection[str]) -> tuple[str, ...]:
    """Whole numbers under an open top class, such as 0, 1, 2 and 3+, in order; or nothing.

    There may be an open class below them too.
    """
    numbers = sorted((label for label in labels if label.isdecimal()), key=int)
    below = [f"{sign}{n}" for n in numbers[:1] for sign in ("<", "< ", "＜")]
    bottoms = [label for label in below if label in labels][:1]
    tops = [label for label in labels if not (label.isdecimal() or label in bottoms)]
    if not numbers or len(tops) != 1 or not (top := _OPEN_CLASS.fullmatch(tops[0])):
        return ()
    if bottoms and tops[0][0] in ">≥＞":  # As likely the limits of an instrument.
        return ()
    return (*bottoms, *numbers, *tops) if int(numbers[-1]) <= int(top[1] or top[2]) else ()


def match_levels(labels: Sequence[str], levels: Sequence[str], exact_first: bool) -> list[int]:
    """Each label's position among the levels, or -1.

    "YES" matches "yes", "01" matches 1 and a date its other spellings, unless that is ambiguous.
    """
    places = dict(zip(levels, range(len(levels)), strict=True))
    # Each of such levels has a value of its own, so a label that equals one has found it.
    is_exact = exact_first or _PLAIN_INTEGERS.fullmatch(" ".join(levels))
    found = [places.get(label, -1) if is_exact else -1 for label in labels]
    if -1 not in found:
        return found
    values = [_value(level) for level in levels]
    # A bare number finds its amount, as 5 finds 5 mg.
    amounts = [(v[0], k) for k, v in enumerate(values) if isinstance(v, tuple) and len(v) == 2]
    by_value = _positions(amounts) | _positions((value, k) for k, value in enumerate(values))
    if exact_first and (are_versions(levels) or _skip_a_tenth(levels)):
        by_value = {}
    respelt = other_spellings(labels, places)
    return [
        place if place >= 0 else by_value.get(_value(label), respelt.get(label, -1))
        for label, place in zip(labels, found, strict=True)
    ]


def are_versions(labels: Collection[str]) -> bool:
    """Whether they are such as 3.9 and 3.10, so that a last zero is no padding."""
    if len(labels) > _MOST_VERSIONS:
        return False
    parts = [match[1] for label in labels if (match := re.fullmatch(r"\d+\.(\d+)", label))]
    return len(set(map(len, parts))) > 1 and any(re.fullmatch(r"[1-9]\d*0", p) for p in parts)


def _skip_a_tenth(levels: Sequence[str]) -> bool:
    """Beside 3.9 and 3.11, a new 3.10 is a version between them, and no spelling of 3.1."""
    nines = (level for level in levels if level.endswith(".9"))
    return len(levels) <= _MOST_VERSIONS and any(f"{n[:-1]}11" in levels for n in nines)


def other_spellings(labels: Iterable[str], places: Mapping[str, int]) -> dict[str, int]:
    """For the labels that spell one of the known ones in another way, its place."""
    return {
        label: places[known[0]]
        for group in _groups(dict.fromkeys([*places, *labels]))
        if len(known := [each for each in group if each in places]) == 1
        for label in group
    }


def _positions(pairs: Iterable[tuple[object, int]]) -> dict[object, int]:
    """-1 for a value that stands twice."""
    found: dict[object, int] = {}
    for value, position in pairs:
        found[value] = -1 if value in found else position
    return found


def _value(label: str) -> object:
    label = clean(label)
    if WHOLE.fullmatch(label) and len(label) < 100:
        return int(label)
    if not np.isnan(number := to_number(label)):
        return number
    if (amount := quantity(label)) is not None:
        return to_number(amount[0]), amount[1]
    return TRUTH.get(label.lower(), dates.moment(label) or label)


def label_of(value: object) -> str:
    """A stored value as a level's name."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)
