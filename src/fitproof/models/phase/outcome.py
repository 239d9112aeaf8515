"""Whether a fit is the signal, and how to say so."""

import math
from enum import Enum

from scipy.special import chdtri

from fitproof.display.language import Phrase
from fitproof.models.phase.identifiability import Symmetry
from fitproof.models.phase.search import Restarts

# The chance that a right signal is reported as not recovered, when the stated noise is right.
_FALSE_ALARMS = 1e-4
# A wrong model, such as a real signal for a complex one, leaves more than this.
_MOST_UNSTATED_NOISE = 0.15


class Outcome(Enum):
    """Each value is the reason, as a sentence."""

    EXACT = Phrase(
        "The signal reproduces the magnitudes to six digits or more.",
        "该信号能再现全部幅值，精度达六位有效数字以上。",
    )
    WITHIN_NOISE = Phrase(
        "The signal fits the magnitudes as closely as the stated noise allows.",
        "该信号对幅值的拟合误差与给定的噪声水平相符。",
    )
    LIKE_NOISE = Phrase(
        "Separate starts reach this signal, and it fits far better than chance, so what is left "
        "looks like noise.",
        "多个独立的起点都收敛到该信号，且拟合远好于随机水平，剩余误差可视为噪声。",
    )
    FLIP = Phrase(
        "The signal fits, but it is not identifiable: plain Fourier magnitudes are the same for "
        "its flips and shifts.",
        "该信号与幅值相符，但不可识别：翻转或平移之后，傅里叶幅值完全相同。",
    )
    CONJUGATE = Phrase(
        "The signal fits, but it is not identifiable: its complex conjugate has the same "
        "magnitudes.",
        "该信号与幅值相符，但不可识别：它的复共轭具有完全相同的幅值。",
    )
    RIVAL = Phrase(
        "A quite different signal fits as well, so these magnitudes do not identify it.",
        "另有一个截然不同的信号拟合得同样好，这些幅值不足以确定信号。",
    )
    ABOVE_NOISE = Phrase(
        "The residual is larger than the stated noise explains: the search is stuck, or the noise "
        "is understated, or A is wrong.",
        "残差超出了给定噪声所能解释的范围：可能陷入了局部极小，也可能噪声被低估或 A 有误。",
    )
    CHANCE = Phrase(
        "Shuffled magnitudes are fitted nearly as well: there are too few, or they are too noisy, "
        "or A is wrong.",
        "把幅值打乱后也能拟合得差不多好：可能幅值太少、噪声太大，或 A 有误。",
    )
    LARGE_RESIDUAL = Phrase(
        "The residual is too large to put down to noise unless the noise level is given. Check A, "
        "and whether the signal is real.",
        "残差过大，在未给出噪声水平时不能归因于噪声。请检查 A，以及信号是否确为实数。",
    )
    UNCONFIRMED = Phrase(
        "Too few starts reach this signal to tell noise from a local minimum; give the noise "
        "level, or more restarts.",
        "收敛到该信号的起点太少，无法区分噪声与局部极小；请给出噪声水平，或增加重启次数。",
    )

    @property
    def english(self) -> str:
        return self.value.english

    @property
    def is_recovered(self) -> bool:
        return self in (Outcome.EXACT, Outcome.WITHIN_NOISE, Outcome.LIKE_NOISE)

    @property
    def has_twin(self) -> bool:
        return self in (Outcome.FLIP, Outcome.CONJUGATE)


def judge(search: Restarts, symmetry: Symmetry | None, left: float, noise: float | None) -> Outcome:
    """`left` is the norm of the amplitudes' residuals, in the units of `noise`."""
    if search.is_exact:
        fit = Outcome.EXACT
    elif noise is not None and left > noise * math.sqrt(chdtri(search.spare, _FALSE_ALARMS)):
        return Outcome.ABOVE_NOISE
    elif not search.is_striking:
        return Outcome.CHANCE
    elif noise is None and search.unexplained > _MOST_UNSTATED_NOISE:
        return Outcome.LARGE_RESIDUAL
    elif noise is None and not search.is_confirmed:
        return Outcome.UNCONFIRMED
    else:
        fit = Outcome.LIKE_NOISE if noise is None else Outcome.WITHIN_NOISE
    if symmetry is not None and search.magnitudes.any():
        return Outcome[symmetry.upper()]
    return Outcome.RIVAL if search.has_rival else fit
