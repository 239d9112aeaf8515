"""Run the alternation until the certificate is content."""

import math
from dataclasses import replace

from fitproof.certificate.certificate import Certificate
from fitproof.certificate.verdict import Status, verdict
from fitproof.models.ratings.alternation import Alternation
from fitproof.models.ratings.problem import Factorisation, Observed, Penalties
from fitproof.models.ratings.proof import certify, is_provable, objective_of
from fitproof.solve.settings import DEFAULT_TOL

# Either gap moves a prediction far less than the ratings' noise does, so the tight one is sought
# only while it is cheap.
_TIGHT, _LOOSE = 1e-5, 1e-3
# On real ratings, this stationarity leaves the objective well within 1e-3 of its limit.
_ROUGHLY_STATIONARY = 5e-3
# A guard on the time; and the most rounds without a proof, in case the solver's own progress
# misleads.
MOST_ROUNDS, _LONGEST_WAIT = 400, 25
# Ratings times factors, past which rounds that the tolerance does not need take seconds.
_SLOW_SWEEP = 3e7


def solve(
    observed: Observed,
    penalties: Penalties,
    start: Factorisation,
    most_rank: int,
    tol: float | None,
) -> tuple[Factorisation, Certificate, Status]:
    """By default, aim at a tight gap while it falls fast, and otherwise at a loose one."""
    has_factors = math.isfinite(penalties.nuclear)
    tight, loose = (tol or _TIGHT, tol or _LOOSE) if has_factors else (tol or DEFAULT_TOL,) * 2
    can_prove = not has_factors or is_provable(observed)
    if tol is None and observed.is_large and not can_prove:
        loose = _ROUGHLY_STATIONARY
    objective = objective_of(penalties, start, start.residuals(observed))
    # A proof can cost many rounds, so it waits until the solver's own progress promises one.
    due = loose / 5 if can_prove else loose
    fall = gap = math.inf
    for count, step in enumerate(Alternation(observed, most_rank).rounds(start, penalties), 1):
        is_fast, fall = step.fall < fall / 4, step.fall
        is_capped = step.model.rank == most_rank < min(observed.shape)
        # At a binding rank only stationarity can be shown, and that comes sooner than a gap.
        is_early = is_capped and gap == math.inf and len(observed) * most_rank > _SLOW_SWEEP
        is_waiting = step.is_growing or fall > (loose if is_early else due) ** 2 * objective
        if is_waiting and count % _LONGEST_WAIT:
            continue
        proof = certify(observed, penalties, step.model, tight)
        if proof.optimal:
            return step.model, proof, verdict(proof)
        is_fast = is_fast and can_prove and proof.gap < gap / 2
        proof, gap, objective = replace(proof, tol=loose), proof.gap, proof.objective
        is_bound = is_capped and not (is_early and gap < 10 * loose)
        is_local = has_factors and proof.stationary and (is_bound or not can_prove)
        if count >= MOST_ROUNDS or (not is_fast and (proof.optimal or is_local)):
            break
        due = 0.6 * math.sqrt(fall / objective)
    # Where the optimum can be proved, a stationary point is only on the way to it.
    return step.model, proof, verdict(proof, is_finished=proof.optimal or is_local)
