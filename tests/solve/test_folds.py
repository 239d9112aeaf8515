import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.solve.folds import least_and_one_se, pool_folds, score_folds

FOLDS = [(np.delete(np.arange(4), k), np.array([k])) for k in range(4)]


@pytest.mark.parametrize("side_by_side", [False, True])
def test_folds_of_one_row_pool_to_the_mean_and_its_standard_error(side_by_side):
    losses = np.array([[1.0, 5], [2, 3], [4, 4], [9, 0]])
    scored = score_folds(lambda fold: losses[fold[1][0]], FOLDS, side_by_side=side_by_side)
    error, std_error = pool_folds(scored, np.ones(4))
    assert_allclose(error, losses.mean(axis=0))
    assert_allclose(std_error, losses.std(axis=0, ddof=1) / 2)


@pytest.mark.parametrize(("folds", "rows"), [(FOLDS, "3 training"), (range(4), "training")])
def test_a_failure_names_its_fold_and_keeps_its_cause(folds, rows):
    def score(fold):
        if fold is folds[2]:
            raise fp.UnboundedError("The classes are separated.")
        return 0.0

    with pytest.raises(fp.InputError, match=rf"Fold 3 .* its {rows} rows.* are separated"):
        score_folds(score, folds)


def test_both_rules_take_the_simplest_of_their_candidates_in_any_order():
    error = np.array([1.0, np.nan, 1.4, 1.0 + 1e-12, 1.6])
    simplicity, std_error = np.array([1.0, 9, 3, 2, 4]), np.full(5, 0.5)
    assert least_and_one_se(error, std_error, simplicity) == (0, 2)
    assert least_and_one_se(error, std_error, simplicity, rounding=1e-9) == (3, 2)
