"""A small result of every kind, and a table whose text would break a careless report."""

from pathlib import Path

import numpy as np
import pandas as pd

import fitproof as fp
from fitproof.models.denoising.signals import denoise_signal

GLUCOSE = Path(__file__).parent.parent / "examples" / "glucose.csv"
HOSTILE = [
    "</text><script>alert(1)</script>",
    r"\input{x} 50% $a_b^c$ #1 & ~",
    "[a](b) *c* _d_ |e| `f` &amp; --g",
    "血糖 χ² ≤ μ ‖x‖₁ Привет",
    "bell\x07\uffff",
]


def measured(rows=60):
    random = np.random.default_rng(0)
    groups = np.repeat(np.eye(3, 5) * 8, rows // 3, axis=0)
    values = groups + random.normal(size=(rows, 5))
    return pd.DataFrame(values.round(2), columns=["身高", "体重", "age", "pulse", "score"])


def hostile():
    frame = measured(24).set_axis(HOSTILE, axis=1)
    return frame.assign(kind=np.resize(HOSTILE, 24))


def _ratings():
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((30, 20)) < 0.6)
    stars = (3 + np.sin(users) + np.cos(items) + random.normal(0, 0.4, len(users))).round()
    return fp.fit_ratings(data={"user": users, "item": items, "rating": stars})


def _phase():
    A = np.random.default_rng(0).normal(size=(60, 6))
    return fp.retrieve_phase(A, np.abs(A @ np.arange(1, 7)))


def _side_by_side():
    data = measured()
    formulas = "身高 ~ 体重", "身高 ~ 体重 + age", "身高 ~ ."
    return fp.side_by_side([fp.regress(formula, data) for formula in formulas])


RESULTS = {
    "regress": lambda: fp.regress("glucose ~ .", GLUCOSE, select="both"),
    "distribution": lambda: fp.maximum_likelihood("norm", "glucose", data=GLUCOSE),
    "pca": lambda: fp.pca(measured(), scale=True),
    "robust_pca": lambda: fp.robust_pca(measured()),
    "completion": lambda: fp.complete_matrix(measured().mask(np.eye(60, 5) > 0), 2.0),
    "ratings": _ratings,
    "network": lambda: fp.graphical_lasso(measured(), 0.1),
    "phase": _phase,
    "clustering": lambda: fp.spectral_clustering(measured(), 3),
    "denoise": lambda: denoise_signal(measured()["age"], "tv", 3.0),
    "plan": lambda: fp.read_problem(GLUCOSE.with_name("production.lp")).solve(),
    "side_by_side": _side_by_side,
}
