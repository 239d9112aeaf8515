"""Cox's partial likelihood of many predictions at once, against Efron's formula itself."""

import numpy as np
import pytest
from scipy.special import logsumexp

from fitproof.functions.risk_sets import PartialLikelihood


def efron(eta, time, event, strata, weights):
    total = 0.0
    for stratum, moment in set(zip(strata[event], time[event], strict=True)):
        at_risk = (strata == stratum) & (time >= moment)
        dies = at_risk & event & (time == moment)
        for k in range(count := dies.sum()):
            shares = (weights * (1 - dies * k / count))[at_risk]
            total += weights[dies].mean() * logsumexp(eta[at_risk], b=shares)
        total -= weights[dies] @ eta[dies]
    return total


@pytest.mark.parametrize("spread", [1, 400])
@pytest.mark.parametrize(("moments", "groups"), [(10**6, 1), (8, 1), (8, 3)])
def test_many_predictions_at_once(moments, groups, spread):
    random, n = np.random.default_rng(moments + groups), 40
    time, event = 1.0 * random.integers(moments, size=n), random.random(n) < 0.7
    given = time, event, random.integers(groups, size=n), random.uniform(0.5, 2, n)
    function, etas = PartialLikelihood(*given), spread * random.normal(size=(3, n))
    values, slopes = function.evaluate_each(etas)
    np.testing.assert_allclose(values + function.constant, [efron(e, *given) for e in etas], 1e-12)
    way = random.normal(size=n)
    rises = [(efron(e + 1e-5 * way, *given) - efron(e - 1e-5 * way, *given)) / 2e-5 for e in etas]
    np.testing.assert_allclose(slopes @ way, rises, atol=1e-6)
    np.testing.assert_array_equal(function.slopes(etas.copy()), slopes)
