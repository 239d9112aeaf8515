"""Which of a fit's tests hold as they are, which need a correction, and which do not exist."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.inference.support import Blindness, References
from fitproof.models.regression.effects import slope_places
from fitproof.models.regression.families import Ordinal

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit


@dataclass(frozen=True, eq=False)
class Support:
    """What the rows or clusters behind a sandwich can bear.

    Attributes
    ----------
    parameters, terms
        The tests of each parameter; and of each term, followed by that of all terms at once.
    blindness
        Over the design's columns, with the intercept that thresholds or a baseline stand for.
    """

    parameters: References
    terms: References
    blindness: Blindness | None

    def hides(self, design: Floats, is_centred: bool) -> Mask:
        """For each new row, whether its prediction rests on one or two rows or clusters."""
        if self.blindness is None:
            return np.zeros(len(design), bool)
        lacking = ((0, 0), (len(self.blindness.root) - design.shape[1], 0))
        return self.blindness.hides(np.pad(design, lacking, constant_values=float(not is_centred)))


def design_places(fit: "Fit") -> Indices:
    """Each coefficient's and threshold's column, among an intercept and then the kept columns."""
    places = np.zeros(
        len(fit.parameters if isinstance(fit.family, Ordinal) else fit.names), np.intp
    )
    places[slope_places(fit)] = 1 + np.arange(len(fit.aliasing.kept))
    return places


def undetermined(fit: "Fit") -> Mask:
    """For each parameter, whether its value depends on which redundant columns were left out."""
    found = fit.aliasing.undetermined[design_places(fit)]
    return np.pad(found, (0, len(fit.parameters) - len(found)))


def unsupported(fit: "Fit") -> Mask:
    """For each parameter, whether its error rests on one or two rows or clusters."""
    if fit.support is None:
        return np.zeros(len(fit.parameters), bool)
    return np.asarray(np.isnan(fit.support.parameters.df))


def usual(count: int) -> References:
    return References(np.full(count, np.inf), np.ones(count))


def references(fit: "Fit") -> References | None:
    own = None if fit.support is None else fit.support.parameters
    if not fit.aliasing.columns:
        return own
    return (own or usual(len(fit.parameters))).without(undetermined(fit))
