"""Surv() in a regression, rows that enter late, and the bands of survival curves."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import DATA
from scipy import stats
from scipy.special import logsumexp
from statsmodels.duration.hazard_regression import PHReg

import fitproof as fp
from fitproof.cli import main
from fitproof.functions.late_entry import LateEntryLikelihood
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design

LATE = "Surv(start, stop, event) ~ x + z"


def spells(n=90, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(size=n)})
    data["start"] = rng.integers(12, size=n) * 1.0
    data["stop"] = data.start + np.ceil(rng.exponential(5 * np.exp(-data.x / 2)))
    data["event"], data["g"] = rng.binomial(1, 0.7, n), rng.integers(2, size=n)
    return data.assign(w=rng.uniform(0.5, 2, n), id=np.arange(n))


def terms_of(data, eta):
    """For each event by Efron's rule: its time and count, and the log risks in its set."""
    start, stop, event, g, w = (
        data[name].to_numpy() for name in ("start", "stop", "event", "g", "w")
    )
    for time, stratum in sorted({*zip(stop[event > 0], g[event > 0], strict=True)}):
        tied = (stop == time) & (event > 0) & (g == stratum)
        at_risk = (start < time) & (stop >= time) & (g == stratum)
        for gone in range(tied.sum()):
            with np.errstate(divide="ignore"):
                yield time, w[tied].mean(), eta + np.log(w * (at_risk - tied * gone / tied.sum()))


@pytest.mark.parametrize("spread", [1, 40, 900])
def test_late_risk_sets_keep_their_digits_beside_huge_risks(spread):
    data, X = spells(), np.random.default_rng(1).normal(size=(90, 3))
    eta, observed = spread * data.z.to_numpy(), (data.w * data.event).to_numpy()
    value, slope, hessian = -observed @ eta, -observed, 0
    for _, count, logs in terms_of(data, eta):
        p = np.exp(logs - logsumexp(logs))
        value, slope = value + count * logsumexp(logs), slope + count * p
        hessian += count * (X - p @ X).T * p @ (X - p @ X)
    function = LateEntryLikelihood(
        *(data[c].to_numpy() for c in ("stop", "event", "g", "w", "start"))
    )
    assert function.evaluate(eta)[0] + function.constant == pytest.approx(value, rel=1e-12)
    assert_allclose(function.evaluate(eta)[1], slope, atol=1e-11)
    risks, design = function.curvature(eta), Design.of(DenseMatrix(X))
    root = risks.root(design)
    for found in risks.gram(design), root.T @ root, risks.times(X.T) @ X:
        assert_allclose(found, hessian, atol=1e-10)


def test_late_entry_is_statsmodels():
    data = spells()
    fit = fp.regress(LATE + " + strata(g)", data)
    roles = {"entry": data.start + 0.5, "strata": data.g, "ties": "efron"}
    known = PHReg(data.stop, data[["x", "z"]], data.event, **roles).fit()
    assert (fit.family.name, fit.solution.status) == ("cox", "optimal")
    assert_allclose([fit.coef, fit.std_error], [known.params, known.bse], rtol=1e-6)


@pytest.mark.parametrize(
    "options", [{"cluster": "id"}, {"select": "both"}, {"penalty": "lasso", "alpha": 0.02}], ids=str
)
def test_a_row_in_two_spells_is_the_same_row(options):
    data = spells().assign(start=0.0)
    middle = data.stop // 2
    halves = pd.concat([data.assign(stop=middle, event=0), data.assign(start=middle)])
    whole = fp.regress("Surv(stop, event) ~ x + z + strata(g)", data, weights="w", **options)
    if "alpha" in options:  # The loss is a mean over twice the weight.
        options = options | {"alpha": 0.01}
    split = fp.regress(LATE + " + strata(g)", halves, weights="w", **options)
    assert_allclose([split.coef, split.std_error], [whole.coef, whole.std_error], rtol=1e-5)
    assert split.concordance == pytest.approx(whole.concordance)
    assert_allclose(split.residuals.groupby(level=0).sum(), whole.residuals, atol=1e-5)
    assert_allclose(split.survival(data[:3]), whole.survival(data[:3]), atol=1e-5)
    if "alpha" not in options:
        assert_allclose(split.proportional_hazards(), whole.proportional_hazards(), rtol=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_the_escapes_of_late_entry_are_those_of_all_pairs(seed):
    data = spells(25, seed)
    function = LateEntryLikelihood(
        *(data[c].to_numpy() for c in ("stop", "event", "g", "w", "start"))
    )
    escapes, above = function.escapes(), np.eye(25, dtype=bool)
    pairs = above.copy()
    for i in np.flatnonzero(data.event):
        pairs[i] |= (
            (data.start < data.stop[i]) & (data.stop >= data.stop[i]) & (data.g == data.g[i])
        )
    for row, level in zip(escapes.M.toarray(), escapes.level, strict=True):
        above[row.argmax(), row.argmin()] = True
        above[row.argmin(), row.argmax()] |= level
    assert (np.linalg.matrix_power(above, 25) == np.linalg.matrix_power(pairs, 25)).all()


def test_separation_among_late_rows_is_refused():
    data = spells().assign(z=lambda d: d.event, stop=lambda d: d.stop + d.id / 1000)
    with pytest.raises(fp.UnboundedError, match="z"):
        fp.regress(LATE, data)


@pytest.mark.parametrize("family", [fp.families.Cox, fp.families.Weibull])
def test_surv_is_the_event_column_by_another_name(family, tmp_path):
    data = spells().assign(status=lambda d: d.event + 1)
    fit = fp.regress("Surv(stop, status) ~ x", data, family)
    assert fit.coef.equals(fp.regress("stop ~ x", data, family("event")).coef)
    fit.save(tmp_path / "model.json")
    assert "status = 2" in fp.load(tmp_path / "model.json").summary()


@pytest.mark.parametrize(
    ("formula", "family", "cause"),
    [
        ("stop ~ x", "cox", "Surv.time, status"),
        ("Surv(stop, event + g) ~ x", "cox", "0.*1.*2"),
        ("Surv(stop, start, event) ~ x", "cox", "later than"),
        ("Surv(stop, event) ~ 1", None, "kaplan_meier"),
        (LATE, "weibull", "no use for Surv.start"),
        ("Surv(stop, event) ~ x + strata(g)", "weibull", "no use for strata"),
        (LATE + " + g + strata(g)", None, "no information on g"),
    ],
)
def test_refusals_name_the_cause(formula, family, cause):
    with pytest.raises(fp.InputError, match=cause):
        fp.regress(formula, spells(), family)


@pytest.mark.parametrize("left", ["Surv(stop, event)", "Surv(start, stop, event)"])
def test_the_bands_of_cox_are_by_tsiatis(left, tmp_path):
    data = spells() if "start" in left else spells().assign(start=0.0)
    fit = fp.regress(left + " ~ x + z + strata(g)", data, weights="w")
    new, own = pd.DataFrame({"x": [0.7], "z": 0.2, "g": 1}), data[data.g == 1]
    X = own[["x", "z"]].to_numpy() - [0.7, 0.2]
    hazard = noise = slope = 0
    for time, count, logs in terms_of(own, X @ fit.coef.to_numpy()):
        step = count * np.exp(-logsumexp(logs)) * (time <= 8)
        hazard, noise = hazard + step, noise + step**2 / count
        slope += step * np.exp(logs - logsumexp(logs)) @ X
    half = stats.norm.ppf(0.9) * np.sqrt(noise + slope @ fit.covariance.to_numpy() @ slope)
    found = fit.survival(new, [0, 8, 999], "confidence", 0.8)
    assert_allclose(found, [[1] * 3, np.exp(-hazard + np.array([0, -half, half])), [np.nan] * 3])
    fit.save(tmp_path / "model.json", bands=True)
    assert fp.load(tmp_path / "model.json").survival(new, [0, 8, 999], "log", 0.8).equals(found)
    fit.save(tmp_path / "model.json")
    bare = fp.load(tmp_path / "model.json")
    with pytest.raises(fp.InputError, match="--save-bands"):
        bare.survival(new, [8], "confidence")
    assert [len(f.plot("survival", new=new).axes[0].collections) for f in (fit, bare)] == [1, 0]


def test_the_bands_of_weibull_are_by_the_delta_method():
    fit = fp.regress("Surv(stop, event) ~ x", spells(), "weibull")
    scale, row = np.exp(fit.parameters[-1]), np.array([1, 0.7])
    z = (np.log(8) - row @ fit.coef) / scale
    slope = np.append(row / scale, z)
    half = stats.norm.ppf(0.975) * np.sqrt(slope @ fit.covariance.to_numpy() @ slope)
    found = fit.survival({"x": [0.7, np.nan]}, [0, 8], "confidence")
    assert_allclose(
        found.xs(0, axis=1, level=1), [[1] * 3, np.exp(-np.exp([z, z + half, z - half]))]
    )
    assert found.xs(1, axis=1, level=1).isna().all(axis=None)


def test_bands_are_refused_with_the_cause():
    old = fp.load(DATA / "models" / "cox.json")
    new = {name: [np.nan] for name in (*old.encoder.variables, *old.family.roles().values())}
    with pytest.raises(fp.InputError, match="bands=True"):
        old.survival(new, 1, "confidence")
    with pytest.raises(fp.InputError, match="penalised"):
        fp.regress(LATE, spells(), penalty="ridge", alpha=0.1).survival(spells(), 1, "confidence")
    with pytest.raises(fp.InputError, match="log-log"):
        fp.regress(LATE, spells()).survival(spells(), 1, "prediction")


def test_the_commands_fit_surv_and_predict_its_bands(tmp_path, capsys):
    file, model = str(tmp_path / "spells.csv"), str(tmp_path / "model.json")
    spells().to_csv(file, index=False)
    assert main(["regress", file, LATE, "--save", model, "--save-bands"]) == 0
    assert "Cox regression" in capsys.readouterr().out
    assert main(["predict", model, file, "--times", "5,9", "--interval", "confidence"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    known = fp.regress(LATE, spells()).survival(spells(), [5, 9], "confidence")
    assert_allclose(printed["S(9)"], known["fit"].loc[9])
    assert_allclose(printed["S(5) upper"], known["upper"].loc[5])
