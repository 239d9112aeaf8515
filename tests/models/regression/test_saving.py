"""Saved models: they come back whole, old files stay readable, and damaged ones are refused."""

import copy
import hashlib
import json
import os
import pickle
import random
from contextlib import suppress
from dataclasses import astuple, fields

import numpy as np
import pytest
from family_oracle import FAMILIES, F, simulate
from numpy.testing import assert_allclose, assert_equal
from oracle import DATA

import fitproof as fp

MODELS = DATA / "models"
KNOWN = json.loads((MODELS / "predictions.json").read_text())
MODELS_3 = DATA / "models_3"
KNOWN_3 = json.loads((MODELS_3 / "predictions.json").read_text())
CASES = {name: (name, {"family": family}) for name, family in FAMILIES.items()} | {
    "weights": ("huber", {"family": "huber", "weights": "w"}),
    "clusters": ("gaussian", {"cluster": "g"}),
    "exposure": ("poisson", {"family": F.NegativeBinomial("w"), "cov": "HC1"}),
    "strata": ("cox", {"family": F.Cox("event", "g")}),
    "lasso": ("multinomial", {"family": "multinomial", "penalty": "lasso", "alpha": 0.02}),
    "stepwise": ("binomial", {"family": "binomial", "select": fp.Stepwise("both", "p")}),
    "best": ("gaussian", {"select": "best"}),
}


def answers(fit, new):
    """Every kind of prediction that the fit gives."""
    found = {}
    for interval in (None, "confidence", "prediction"):
        with suppress(fp.InputError):
            found[interval or "fit"] = fit.predict(new, interval).to_numpy().tolist()
    with suppress(fp.InputError):
        found["survival"] = fit.survival(new, [0.1, 0.5]).to_numpy().tolist()
        found["bands"] = fit.survival(new, [0.1, 0.5], "confidence").to_numpy().tolist()
    return found


def sealed(document):
    text = json.dumps(document["model"], sort_keys=True, separators=(",", ":"))
    return json.dumps(document | {"sha256": hashlib.sha256(text.encode()).hexdigest()})


@pytest.mark.parametrize("case", CASES)
def test_a_fit_comes_back_whole(case, tmp_path):
    name, options = CASES[case]
    data = simulate(name).assign(组=lambda t: np.where(t.index % 5 < 2, "甲", "=乙\n丙"))
    formula = "y ~ poly(a, 2) + b + 组" + " + I(2*b)" * (case in ("gaussian", "cox"))
    fit, file = fp.regress(formula, data, **options), tmp_path / "model.json"
    fit.save(file, bands=True)
    json.loads(file.read_bytes(), parse_constant=pytest.fail)
    for other in (fp.load(file), pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit)):
        assert other.summary() == fit.summary()
        assert other.table().equals(fit.table())
        assert (other.family, other.selection) == (fit.family, fit.selection)
        assert (other.penalty, other.formula) == (fit.penalty, fit.formula)
        assert_equal(other.statistics, fit.statistics)
        assert_equal(astuple(other.solution.certificate), astuple(fit.solution.certificate))
        assert_equal(other.solution.x, fit.solution.x)
        assert_equal(other.solution.intercept, fit.solution.intercept)
        assert "fit" in answers(other, data)
        assert_equal(answers(other, data), answers(fit, data))
    fp.load(file).save(tmp_path / "again.json", bands=True)
    assert (tmp_path / "again.json").read_bytes() == file.read_bytes()


@pytest.mark.parametrize("name", FAMILIES)
def test_the_format_has_an_entry_for_every_field(name, tmp_path):
    fit = fp.regress("y ~ a", simulate(name), FAMILIES[name])
    fit.save(tmp_path / "model.json")
    model = json.loads((tmp_path / "model.json").read_bytes())["model"]
    names = {each.name.replace("prediction_state", "outlook") for each in fields(fit)}
    assert names - {"kept_training"} == set(model)
    assert {each.name for each in fields(fit.family) if each.init} | {"name"} == set(
        model["family"]
    )


@pytest.mark.parametrize("name", KNOWN["models"])
def test_files_of_version_1_still_predict_the_same(name):
    found = answers(fp.load(MODELS / f"{name}.json"), KNOWN["rows"])
    for kind, expected in KNOWN["models"][name].items():
        assert_allclose(found[kind], expected, rtol=1e-10)


@pytest.mark.parametrize("name", KNOWN_3["models"])
def test_files_of_version_3_still_predict_the_same(name):
    found = answers(fp.load(MODELS_3 / f"{name}.json"), KNOWN_3["rows"])
    for kind, expected in KNOWN_3["models"][name].items():
        assert_allclose(found[kind], expected, rtol=1e-10)


def test_every_family_has_a_kept_file():
    files = [MODELS / name for name in KNOWN["models"]] + [MODELS_3 / n for n in KNOWN_3["models"]]
    kept = {fp.load(f"{file}.json").family.name for file in files}
    assert kept == set(F.BY_NAME)


@pytest.mark.parametrize("name", FAMILIES)
def test_no_row_is_saved(name, tmp_path):
    data, file = simulate(name), tmp_path / "model.json"
    fp.regress("y ~ a + b", data, FAMILIES[name]).save(file)
    assert not any(repr(value) in file.read_text("utf-8") for value in data.a.tolist())
    with pytest.raises(fp.InputError, match="needs the rows"):
        _ = fp.load(file).residuals


GOOD = (MODELS / "gaussian.json").read_text("utf-8")
BAD_FILES = {
    "empty": ("", "not a saved"),
    "foreign": ('{"version": 1}', "not a saved"),
    "pickle": ("cos\nsystem\n(S'true'\ntR.", "not a saved"),
    "cut": (GOOD[:-99], "cut short"),
    "one digit": (GOOD.replace('"n": 40', '"n": 41'), "checksum"),
    "newer": (GOOD.replace('"version": 1', '"version": 99', 1), "version 99.*Upgrade"),
    "nested": ('{"format": "fitproof model", "model": ' + "[" * 10**6, "nested"),
    "list": ('["fitproof model"]', "must be an object"),
    "code": (sealed(json.loads(GOOD.replace('"source": "a"', '"source": "exit(a)"'))), "exit"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_is_refused_by_its_cause(case, tmp_path):
    content, cause = BAD_FILES[case]
    (tmp_path / "m").write_text(content, "utf-8")
    with pytest.raises(fp.InputError, match=f"m' .*{cause}"):
        fp.load(tmp_path / "m")


def test_a_huge_or_absent_file_is_refused(tmp_path):
    with pytest.raises(fp.InputError, match="Cannot read"):
        fp.load(tmp_path / "m")
    (tmp_path / "m").write_text(GOOD, "utf-8")
    os.truncate(tmp_path / "m", 2**28 + 1)
    with pytest.raises(fp.InputError, match="256 MiB"):
        fp.load(tmp_path / "m")


def places(node):
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(min(len(node), 3)):
            yield node, key
            yield from places(node[key])


JUNK = [None, True, 0, -1, 3, 0.5, 1e308, 10**30, "nan", "-inf", "", "a", [], [[]], [1], {}, "gone"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", KNOWN["models"])
def test_a_mutated_file_with_a_true_checksum_raises_only_our_errors(name, tmp_path):
    chance, file, refused = random.Random(name), tmp_path / "m", 0
    for _ in range(40):
        document = json.loads((MODELS / f"{name}.json").read_bytes())
        node, key = chance.choice(list(places(document["model"])))
        node[key] = chance.choice(JUNK)
        if node[key] == "gone":
            del node[key]
        file.write_text(sealed(document))
        try:
            answers(fp.load(file), KNOWN["rows"])
        except fp.InputError:
            refused += 1
    assert refused > 10


def test_a_changed_byte_is_refused_or_changes_nothing(tmp_path):
    chance, file = random.Random(0), tmp_path / "m"
    expected = answers(fp.load(MODELS / "gaussian.json"), KNOWN["rows"])
    for _ in range(300):
        content = bytearray(GOOD.encode())
        content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        file.write_bytes(content)
        with suppress(fp.InputError):
            assert answers(fp.load(file), KNOWN["rows"]) == expected


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    fit, file = fp.load(MODELS / "gaussian.json"), tmp_path / "m"
    file.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(fp.InputError, match="No space"):
        fit.save(file)
    with pytest.raises(fp.InputError, match="folder"):
        fit.save(tmp_path)
    assert (file.read_text(), list(tmp_path.iterdir())) == ("old", [file])


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_saving_keeps_a_files_permissions_and_links(tmp_path):
    file, link = tmp_path / "m", tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    fp.load(MODELS / "gaussian.json").save(link)
    assert (link.is_symlink(), file.stat().st_mode & 0o777) == (True, 0o600)
    assert fp.load(file).n == 40
