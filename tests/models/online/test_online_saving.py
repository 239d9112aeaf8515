"""Saved online state resumes with the bits of an unbroken run."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models.online.objectives import sample
from scipy import sparse
from sklearn.base import clone

import fitproof as fp
from fitproof.estimators import OnlineLinearRegression, SGDClassifier, SGDRegressor
from fitproof.models.saving.file import _digest

SAVED = Path(__file__).parents[2] / "data" / "online"
MODELS = {
    "regressor": SGDRegressor(
        "huber",
        penalty="elasticnet",
        alpha=0.01,
        average=150,
        random_state=np.random.RandomState(3),
    ),
    "classifier": SGDClassifier("log_loss", class_weight={"甲": 2.0}, average=False),
    "least_squares": OnlineLinearRegression(),
}


def learn(model, batch, form=np.asarray):
    X, y = sample("huber", 100, seed=batch)
    if isinstance(model, SGDClassifier):
        labels = np.array(["甲", "乙", "丙"])
        return model.partial_fit(form(X + batch), labels[np.digitize(y, [0, 1.5])], labels)
    return model.partial_fit(form(X + batch), y)


def frame(X):
    return pd.DataFrame(X, columns=list("abcde宽"))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, frame])
def test_resuming_gives_the_same_bits(name, form, tmp_path):
    unbroken, resumed = clone(MODELS[name]), clone(MODELS[name])
    for batch in range(4):
        learn(unbroken, batch, form)
        learn(resumed, batch, form).save(tmp_path / "state.json")
        resumed = fp.load(tmp_path / "state.json")
        np.testing.assert_array_equal(resumed.coef_, unbroken.coef_)
        np.testing.assert_array_equal(resumed.intercept_, unbroken.intercept_)
    X = form(sample("huber")[0])
    np.testing.assert_array_equal(resumed.predict(X), unbroken.predict(X))


@pytest.mark.parametrize("name", MODELS)
def test_files_of_a_release_still_resume(name):
    expected = learn(learn(clone(MODELS[name]), 0), 1)
    np.testing.assert_allclose(
        learn(fp.load(SAVED / f"{name}.json"), 1).coef_, expected.coef_, atol=1e-9
    )


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "change",
    [
        {"columns": 5},
        {"estimator": "Lasso"},
        {"parameters": {"fit_intercept": 3}},
        {"state": {}},
        {"names": ["a"]},
    ],
)
def test_parts_that_disagree_are_refused(name, change, tmp_path):
    document = json.loads((SAVED / f"{name}.json").read_text("utf-8"))
    document["model"] |= change
    document["sha256"] = _digest(document["model"])
    (tmp_path / "state.json").write_text(json.dumps(document))
    with pytest.raises(fp.InputError, match="is damaged"):
        fp.load(tmp_path / "state.json")
