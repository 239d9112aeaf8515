"""Any text as LaTeX that prints it.

TeX's own fonts have Greek and most signs only as mathematics.
"""

import re
import unicodedata

from fitproof.display.typeset import CHINESE, NUMBER, POWER, lowered

_GREEK = dict(
    zip(
        "αβγδεζηθικλμµνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        [
            "alpha",
            "beta",
            "gamma",
            "delta",
            "varepsilon",
            "zeta",
            "eta",
            "theta",
            "iota",
            "kappa",
            "lambda",
            "mu",
            "mu",
            "nu",
            "xi",
            "pi",
            "rho",
            "sigma",
            "tau",
            "upsilon",
            "varphi",
            "chi",
            "psi",
            "omega",
            "Gamma",
            "Delta",
            "Theta",
            "Lambda",
            "Xi",
            "Pi",
            "Sigma",
            "Phi",
            "Psi",
            "Omega",
        ],
        strict=True,
    )
)
_SIGNS = dict(
    zip(
        "≤≥≠≈∼×·±∞√‖∑∏∫∂∇∈→←⊙∝ℓ⟨⟩",
        [
            "leq",
            "geq",
            "neq",
            "approx",
            "sim",
            "times",
            "cdot",
            "pm",
            "infty",
            "surd",
            "Vert",
            "sum",
            "prod",
            "int",
            "partial",
            "nabla",
            "in",
            "rightarrow",
            "leftarrow",
            "odot",
            "propto",
            "ell",
            "langle",
            "rangle",
        ],
        strict=True,
    )
)
_MATHS = {"−": "-", "′": "'"} | {sign: f"\\{name}" for sign, name in (_GREEK | _SIGNS).items()}
_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar"}
_SPECIAL = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    # After the end of a row or an \item, these would be read as options.
    **{mark: f"{{{mark}}}" for mark in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    "℃": r"\textcelsius{}",
}
_IN_THE_TEXT_FONT = re.compile("[ -\u017e–—‘’“”…‰€†‡•]")
_LETTER = re.compile(f".[{''.join(_ACCENTS)}]?")
# TeX cannot hyphenate a name, so one longer than nearly all words is given places to break.
_LONGEST_WORD = 18


def tex(text: str) -> str:
    if NUMBER.fullmatch(text):
        text = text.replace("-", "−")
    parts = POWER.split(text)
    parts[::2] = [" ".join(map(_word, part.split(" "))) for part in parts[::2]]
    parts[1::2] = [rf"\textsuperscript{{${lowered(p).replace('−', '-')}$}}" for p in parts[1::2]]
    return "".join(parts)


def _word(word: str) -> str:
    """A very long name may break anywhere, since TeX would let it run off the page."""
    is_long = max(map(len, CHINESE.split(word))) > _LONGEST_WORD and not NUMBER.fullmatch(word)
    letters = _LETTER.findall(word)
    parts = []
    for letter, following in zip(letters, [*letters[1:], ""], strict=False):
        parts.append(_letter(letter))
        if letter == following and letter in "-,":  # A pair would fuse into a dash or a quote.
            parts.append(r"\kern0pt{}")
        elif is_long and following and not CHINESE.search(letter + following):
            parts.append(r"\allowbreak{}")
    return "".join(parts)


def _letter(letter: str) -> str:
    if len(letter) == 2:
        base = _MATHS.get(letter[0], rf"\mbox{{{_letter(letter[0])}}}")
        return rf"\ensuremath{{\{_ACCENTS[letter[1]]}{{{base}}}}}"
    if letter in _SPECIAL:
        return _SPECIAL[letter]
    if letter in _MATHS:
        return rf"\ensuremath{{{{{_MATHS[letter]}}}}}"
    form, _, base = unicodedata.decomposition(letter).partition(" ")
    if form in ("<super>", "<sub>") and " " not in base:
        return rf"\text{form[1:-1]}script{{{_letter(chr(int(base, 16)))}}}"
    if _IN_THE_TEXT_FONT.match(letter) or CHINESE.match(letter):
        return letter
    return rf"{{\otherfont {letter}}}"
