"""The words that mark a missing label."""

import re
from collections.abc import Collection

# Only what programs write. "None", "-" and "unknown" are answers as often as not.
_MISSING = r"""
? ？ . .. ... … : \N NULL NaN nan NaT <NA> NA ＮＡ N/A N/a n/a N.A. n.a. 缺失 缺失值
#N/A #n/a #NA #DIV/0! #VALUE! #NUM! #REF! #NAME? #NULL!
"""
_MISSING_WORDS = frozenset(_MISSING.split())
# Programs write these too, but beside its opposite a null is a genotype or a hypothesis.
_NULLS = ("null", "Null")
_NOT_NULL = re.compile(
    r"no[nt][- ]?null|wt|wild[- ]?type|het(ero\w*)?|mutant|missense|present|alt(ernative)?|野生型",
    re.IGNORECASE,
)
# ISO 3166's codes, and those in use for continents and sales regions. Among them NA is a place.
_PLACE_CODES = """
AD AE AF AG AI AL AM AO AQ AR AS AT AU AW AX AZ BA BB BD BE BF BG BH BI BJ BL BM BN BO BQ BR BS BT
BV BW BY BZ CA CC CD CF CG CH CI CK CL CM CN CO CR CU CV CW CX CY CZ DE DJ DK DM DO DZ EC EE EG EH
ER ES ET FI FJ FK FM FO FR GA GB GD GE GF GG GH GI GL GM GN GP GQ GR GS GT GU GW GY HK HM HN HR HT
HU ID IE IL IM IN IO IQ IR IS IT JE JM JO JP KE KG KH KI KM KN KP KR KW KY KZ LA LB LC LI LK LR LS
LT LU LV LY MA MC MD ME MF MG MH MK ML MM MN MO MP MQ MR MS MT MU MV MW MX MY MZ NC NE NF NG NI NL
NO NP NR NU NZ OM PA PE PF PG PH PK PL PM PN PR PS PT PW PY QA RE RO RS RU RW SA SB SC SD SE SG SH
SI SJ SK SL SM SN SO SR SS ST SV SX SY SZ TC TD TF TG TH TJ TK TL TM TN TO TR TT TV TW TZ UA UG UM
US UY UZ VA VC VE VG VI VN VU WF WS YE YT ZA ZM ZW UK EL XK EU OC AN APAC EMEA LATAM MEA MENA ROW
"""
_PLACES = frozenset(_PLACE_CODES.split())
_OTHER_PLACES = {"other", "others", "asia", "africa", "europe", "global", "world"}


def missing_words(cells: Collection[str], are_quoted: bool) -> frozenset[str]:
    """The cells that mark a gap among these words. With `are_quoted`, some NA stood in quotes."""
    found = set(_MISSING_WORDS.intersection(cells))
    nulls = [word for word in _NULLS if word in cells]
    if nulls and not any(map(_NOT_NULL.fullmatch, cells)):
        found.update(nulls)
    if "NA" in found and not are_quoted and len(cells) <= len(_PLACES):
        others = {cell for cell in set(cells) - found if cell.lower() not in _OTHER_PLACES}
        if others and others <= _PLACES and others != {"AM", "PM"}:
            found.remove("NA")
    return frozenset(found)
