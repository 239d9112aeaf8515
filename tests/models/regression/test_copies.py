"""Every kind of fit survives pickle and deepcopy, whatever has been read from it so far."""

import copy
import pickle
from contextlib import suppress
from dataclasses import fields

import numpy as np
import pytest
from family_oracle import FAMILIES, simulate

import fitproof as fp

COUNTS = {"family": "poisson"}
# The data, the right side and the options.
FITS = {name: (name, "a + b", {"family": family}) for name, family in FAMILIES.items()} | {
    "wide factor": ("gaussian", "a + C(id)", {}),
    "weights": ("gaussian", "a + b", {"weights": "w"}),
    "lasso": ("gaussian", "a + b", {"penalty": "lasso"}),
    "stepwise": ("gaussian", "a + b + o", {"select": "both"}),
    "best": ("gaussian", "a + b + o", {"select": "best"}),
    "overdispersed": ("negative_binomial", "a", COUNTS),
    "absorbed": ("gaussian", "a | id", {}),
    "twice absorbed": ("gaussian", "a | id + w", {}),
    "absorbed counts": ("negative_binomial", "a | g", COUNTS),
    "absorbed probit": ("probit", "a | w", {"family": FAMILIES["probit"]}),
    "instruments": ("gaussian", "a | b ~ z", {}),
    "absorbed instruments": ("gaussian", "a | g | b ~ z", {}),
    "random": ("gaussian", "a + (1 | id)", {}),
    "random counts": ("negative_binomial", "a + (1 | id)", COUNTS),
    "smooth": ("gaussian", "s(a) + b", {}),
    "smooth counts": ("poisson", "s(a) + b", COUNTS),
    "streamed": ("gaussian", "a + b", {"stream": True}),
    "streamed lasso": ("gaussian", "a + b", {"penalty": "lasso", "stream": True}),
    "streamed counts": ("negative_binomial", "a + b", COUNTS | {"stream": True}),
}
ERRORS = [
    *({"cov": cov} for cov in ("classical", "robust", "HC0", "HC1", "HC2", "HC3", "HAC")),
    {"cluster": "g"},
    {"cluster": ["g", "id"]},
]


def copies(fit):
    return pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit)


@pytest.mark.parametrize("case", FITS)
def test_a_fit_is_copied_before_and_after_it_is_read(case, tmp_path):
    name, right, options = FITS[case]
    data = simulate(name).assign(id=np.arange(120) // 3, z=lambda t: t.b + t.o)
    data.to_csv(path := tmp_path / "a.csv", index=False)
    source = path if "stream" in options else data
    fits = [fp.regress(f"y ~ {right}", source, **options)]
    for errors in ERRORS:
        with suppress(fp.InputError):  # Not every model has every kind.
            fits.append(fp.regress(f"y ~ {right}", source, **options, **errors))
    for fit in fits:
        unread = copies(fit)
        for field in fields(fit):
            getattr(fit, field.name)
        for reading in (fit.summary, fit.diagnostics, fit.term_tests):
            with suppress(fp.InputError):
                reading()
        for other in (*unread, *copies(fit)):
            assert other.table().equals(fit.table())
            np.testing.assert_equal(other.statistics, fit.statistics)
